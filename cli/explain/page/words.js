// What boxes, times and fates are called, and the colours of providers. It touches no document.

const PROVIDER_COLOURS = 6;
const ROLES = new Map([
  ["copy", "copies"],
  ["control", "control flow"],
  ["shape", "shape arithmetic"],
]);
const FATES = new Map([
  ["control", "control flow, which the core runs"],
  ["shape", "a size, which the core works out"],
  ["folded", "computed once, while the model loaded"],
  ["absorbed", "worked out from the shapes of the inputs"],
  ["merged", "repeated its input or another node"],
  ["expanded", "replaced by its function, or by the branch that it always takes"],
  ["unused", "no output depends on it"],
]);

// Controls and direction marks are spelled out, so that a name cannot hide or reorder other text.
function printable(text) {
  const spell = (c) => `\\u{${c.codePointAt(0).toString(16)}}`;
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spell);
}

function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

function timeText(ms) {
  if (ms === null) return "";
  if (ms === 0) return "not run";
  const [size, unit] =
    ms >= 1000 ? [ms / 1000, "s"] : ms >= 1 ? [ms, "ms"] : [ms * 1000, "\u00b5s"];
  return `${size.toFixed(size >= 100 ? 0 : size >= 10 || unit === "\u00b5s" ? 1 : 2)} ${unit}`;
}

const runTime = (report) => report.totals.reduce((sum, total) => sum + total.ms, 0);
const shareText = (report, ms) => `${((100 * ms) / (runTime(report) || 1)).toFixed(1)}%`;

// A class of page.css. The CPU has the same colour in every report.
function colourOf(report, provider, role) {
  if (!provider) return role === "copy" ? "colour-copy" : "colour-core";
  if (provider === "cpu") return "colour-cpu";
  const others = report.providers.filter((name) => name !== "cpu");
  return `colour-${others.indexOf(provider) % PROVIDER_COLOURS}`;
}

// A name without the scopes that the frames around it show.
function localName(box) {
  let around = box.parent;
  while (around && around.scope.length === 0) around = around.parent;
  const outer = commonScope([around?.scope ?? [], box.scope]);
  let rest = box.name;
  for (const part of outer) rest = rest.slice(rest.indexOf(part) + part.length + 1);
  return rest.replace(/^\//, "");
}

// A group without a name goes by what it is mostly made of.
function contentsOf(group) {
  const counts = new Map();
  for (const leaf of leavesOf(group)) {
    const kind = leaf.node?.operator ?? (leaf.step?.role === "copy" ? undefined : leaf.step?.kind);
    if (kind) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  }
  const kinds = [...counts].sort((a, b) => b[1] - a[1]).map(([kind]) => kind);
  return kinds.slice(0, 2).join(", ") + (kinds.length > 2 ? ", \u2026" : "");
}

function titleOf(box) {
  if (box.node) return box.node.operator;
  if (box.step?.role === "copy") return `copy to ${box.step.to_memory}`;
  if (box.step) return box.step.kind;
  return box.name || contentsOf(box);
}

// The second line of a box. It names providers too, for those who cannot tell the colours apart.
function noteOf(report, box) {
  const { tally, step } = box;
  if (isPill(box) || (!step && !box.node && box.children.every(isEnd))) return "";
  const parts = [];
  if (report.providers.length > 1 && !box.open) parts.push([...tally.providers.keys()].join(" + "));
  if (isPartition(box)) parts.push(`one step of ${counted(box.byNode.size, "node")}`);
  else if (box.node || step) parts.push(localName(box));
  else parts.push(tally.steps > 0 ? counted(tally.steps, "step") : counted(tally.nodes, "node"));
  if (tally.copies > 0) parts.push(counted(tally.copies, "copy", "copies"));
  const isSection = box.type === "group" && !box.name && box.scope.length === 0;
  if (isSection) parts.push(`from ${leavesOf(box)[0].name}`);
  return parts.filter(Boolean).join(" \u00b7 ");
}
