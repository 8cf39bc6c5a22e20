// What stands around the picture: summary, timeline, legend, matches and details.

const MOST_ROWS = 8;
const MOST_MATCHES = 100;

// element("p.note", "text", child...). Children that are null, false or empty are left out.
function element(description, ...children) {
  const [tag, ...classes] = description.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const child of children.flat().filter(Boolean)) {
    if (typeof child !== "string") {
      made.append(child);
      continue;
    }
    // A long name breaks between its parts.
    for (const part of printable(child).split(/(?<=[/+=])/)) {
      made.append(part, document.createElement("wbr"));
    }
  }
  return made;
}

// A line of a list: a title, a figure at the right, and notes below. With `action`, a button.
function row({ colour, title, figure, notes = [], share, action }) {
  const swatch = colour && element(`i.swatch.${colour}`);
  const bar = share !== undefined && element(`i.bar.${colour}`);
  if (bar) bar.style.setProperty("--share", share);
  const made = element(
    action ? "button.row" : "div.row",
    element("span.line", swatch, element("b", title), element("span.figure", figure)),
    notes.filter(Boolean).map((note) => element("span.note", note)),
    bar,
  );
  if (action) made.addEventListener("click", action);
  return made;
}

// A heading and a row for each item. A long list shows its start until the rest is asked for.
function section(heading, items, rowOf, most = MOST_ROWS) {
  if (items.length === 0) return null;
  const shown = items.length > most + 1 ? most : items.length;
  const made = element("section", element("h2", heading), items.slice(0, shown).map(rowOf));
  if (shown === items.length) return made;
  const more = made.appendChild(element("button.more", `Show ${items.length - shown} more`));
  more.addEventListener("click", () => {
    const rest = element("div", items.slice(shown).map(rowOf));
    more.replaceWith(rest);
    rest.querySelector("button")?.focus();
  });
  return made;
}

function fill(id, ...children) {
  document.getElementById(id).replaceChildren(...children.flat().filter(Boolean));
}

class Panels {
  // `actions` has showStep(index), showNode(index) and list(heading, nodeIndices).
  constructor(report, graph, actions) {
    Object.assign(this, { report, graph, actions });
  }

  nodesWhere(test) {
    return [...this.report.nodes.keys()].filter((index) => test(this.report.nodes[index]));
  }

  stepsWhere(test) {
    return [...this.report.steps.keys()].filter((index) => test(this.report.steps[index]));
  }

  nodeRow(index) {
    const node = this.report.nodes[index];
    return row({
      colour: colourOf(this.report, node.provider),
      title: node.operator,
      figure: node.provider ?? node.fate,
      notes: [node.name],
      action: () => this.actions.showNode(index),
    });
  }

  stepRow(index, mostMs) {
    const step = this.report.steps[index];
    const isCopy = step.role === "copy";
    const first = this.report.nodes[step.nodes[0]];
    const more = isPartition({ step }) ? ` and ${step.nodes.length - 1} more` : "";
    return row({
      colour: colourOf(this.report, step.provider, step.role),
      title: isCopy ? `${step.from_memory} \u2192 ${step.to_memory}` : step.kind,
      figure: timeText(step.ms),
      notes: [first ? first.name + more : step.inputs[0]],
      share: mostMs ? step.ms / mostMs : undefined,
      action: () => this.actions.showStep(index),
    });
  }

  totalRow({ role, provider, node_count, step_count, ms }) {
    const { report } = this;
    const title = provider ?? ROLES.get(role);
    const nodes = this.nodesWhere((node) => node.fate === role && node.provider === provider);
    const counts = [role !== "copy" && counted(node_count, "node"), counted(step_count, "step")];
    return row({
      colour: colourOf(report, provider, role),
      title,
      figure: ms ? `${timeText(ms)} \u00b7 ${shareText(report, ms)}` : "",
      notes: [counts.filter(Boolean).join(" in ")],
      action: nodes.length > 0 && (() => this.actions.list(title, nodes)),
    });
  }

  refusalRow({ provider, operator, reason, nodes }) {
    return row({
      title: operator,
      figure: counted(nodes.length, "node"),
      notes: [reason],
      action: () => this.actions.list(`${operator}, refused by ${provider}`, nodes),
    });
  }

  fusionRow({ provider, kind, steps, node_count }) {
    const nodes = steps.flatMap((step) => this.report.steps[step].nodes);
    return row({
      colour: colourOf(this.report, provider),
      title: kind,
      figure: `${node_count} \u2192 ${steps.length}`,
      action: () => this.actions.list(`Fused as ${kind}`, nodes),
    });
  }

  fateRow(fate) {
    const nodes = this.nodesWhere((node) => node.fate === fate);
    return row({
      title: fate,
      figure: counted(nodes.length, "node"),
      notes: [FATES.get(fate)],
      action: () => this.actions.list(fate, nodes),
    });
  }

  drawSummary() {
    const { report } = this;
    const { steps, timing } = report;
    const slowest = this.stepsWhere((step) => step.ms > 0 && step.role !== "control");
    slowest.sort((a, b) => steps[b].ms - steps[a].ms);
    const fates = new Set(report.nodes.map((node) => node.fate));
    const takenOut = [...fates].filter((fate) => fate !== "provider" && !ROLES.has(fate));
    const refusalsBy = (provider) => report.refusals.filter((group) => group.provider === provider);
    const inputRow = ({ name, element_type, shape, kind, file }) => {
      const type = shape ? `${element_type}[${shape.join(", ")}]` : kind;
      return row({ title: name, figure: type, notes: [file ?? "random"] });
    };
    fill(
      "summary",
      report.error &&
        element(
          "p.notice.error",
          element("b", "This session cannot be made. "),
          `${report.error}. `,
          element("b", "This page shows it with fallback allowed."),
        ),
      element(report.refusals.length > 0 ? "p.notice.warning" : "p.notice", report.verdict),
      !timing && element("p.notice.warning", `No times: ${report.untimed_reason}`),
      section("Where it runs", report.totals, (total) => this.totalRow(total)),
      report.providers.map((provider) =>
        section(`Refused by ${provider}`, refusalsBy(provider), (g) => this.refusalRow(g), 5),
      ),
      section("Copies", this.stepsWhere((step) => step.role === "copy"), (i) => this.stepRow(i), 3),
      section("Slowest steps", slowest, (i) => this.stepRow(i, steps[slowest[0]].ms), 5),
      section("Fused: nodes \u2192 steps", report.fusions, (group) => this.fusionRow(group)),
      section("Nodes taken out", takenOut, (fate) => this.fateRow(fate)),
      section("Timed on", timing?.inputs ?? [], inputRow, 4),
    );
  }

  // One run from left to right, a stretch for each step. Keyboards have the lists instead.
  drawTimeline() {
    const { report } = this;
    const indices = this.stepsWhere((step) => step.role !== "control" && step.ms > 0);
    const sum = indices.reduce((total, index) => total + report.steps[index].ms, 0);
    const ticks = indices.map((index) => {
      const { provider, role, kind, ms } = report.steps[index];
      const tick = element(`i.${colourOf(report, provider, role)}`);
      tick.style.setProperty("--share", ms / sum);
      tick.title = printable(`${kind} ${this.graph.stepBoxes[index]?.name ?? ""}: ${timeText(ms)}`);
      tick.addEventListener("click", () => this.actions.showStep(index));
      return tick;
    });
    document.getElementById("timeline").hidden = ticks.length === 0;
    fill("timeline", element("span", "A run, step by step"), element("div", ticks));
  }

  // `mostMs` is the time of the slowest box that is shown.
  drawLegend(byTime, mostMs) {
    const { report } = this;
    const entry = (mark, text) => element("div", mark, text);
    const swatch = ({ provider, role }) => element(`i.swatch.${colourOf(report, provider, role)}`);
    const drawn = report.totals.filter((total) => total.role !== "shape" && total.step_count > 0);
    const hasParts = this.graph.stepBoxes.some((box) => box?.byNode && box.open);
    fill(
      "legend",
      byTime
        ? element("div", "0", element("i.ramp"), timeText(mostMs))
        : drawn.map((total) => entry(swatch(total), total.provider ?? ROLES.get(total.role))),
      byTime && element("span.note", `The middle is ${timeText(mostMs / 4)}.`),
      byTime && hasParts && entry(element("i.swatch.untimed"), "timed only with its step"),
      report.refusals.length > 0 && entry(element("span.flag", "\u25b2"), "refused by a provider"),
      element("p.note", "Double-click opens a box.", element("br"), "Drag pans; Ctrl+wheel zooms."),
    );
  }

  drawMatches(heading, nodes, onClose) {
    const count = counted(nodes.length, "node");
    const list = section(count, nodes, (i) => this.nodeRow(i), MOST_MATCHES);
    fill("results", this.titleBar(heading, onClose), list ?? element("p.note", "No node matches."));
  }

  titleBar(title, onClose) {
    const close = element("button.close", "\u00d7");
    close.setAttribute("aria-label", "Close");
    close.addEventListener("click", onClose);
    return element("div.title-bar", element("h2", title), close);
  }

  facts(pairs) {
    const known = pairs.filter(([, value]) => value);
    const parts = known.flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
    return element("dl", parts);
  }

  timeFact(ms) {
    return ["Time", ms ? `${timeText(ms)}, ${shareText(this.report, ms)} of a run` : timeText(ms)];
  }

  valueSections(inputs, outputs) {
    const valueRow = ({ name, type, constant }) =>
      row({ title: type, figure: constant && "constant", notes: [name] });
    return [
      section("Reads", inputs.filter(Boolean), valueRow),
      section("Makes", outputs.filter(Boolean), valueRow),
    ];
  }

  refusalSection(indices) {
    const within = new Set(indices);
    const groups = this.report.refusals
      .map((group) => ({ ...group, nodes: group.nodes.filter((node) => within.has(node)) }))
      .filter((group) => group.nodes.length > 0);
    const rowOf = (group) =>
      this.refusalRow({ ...group, reason: `${group.provider}: ${group.reason}` });
    return section("Refused", groups, rowOf);
  }

  nodeDetails(index) {
    const node = this.report.nodes[index];
    const parent = this.report.nodes[node.parent];
    return [
      this.facts([
        ["Node", node.name],
        ["Provider", node.provider],
        ["Library", node.library],
        ["Fate", node.provider && node.steps.length === 0 ? "needs no work" : FATES.get(node.fate)],
        ["Inside", parent && `${node.body} of ${parent.name}`],
      ]),
      this.refusalSection([index]),
      section("Runs in", node.steps, (step) => this.stepRow(step)),
      ...this.valueSections(node.inputs, node.outputs),
    ];
  }

  stepDetails(index) {
    const step = this.report.steps[index];
    const nodes = step.nodes.map((node) => this.report.nodes[node]);
    const byName = (values) => new Map(values.filter(Boolean).map((value) => [value.name, value]));
    const [read, made] = ["inputs", "outputs"].map((side) => byName(nodes.flatMap((n) => n[side])));
    const heading = nodes.length > 1 ? `${nodes.length} nodes in one step` : "Node";
    const leaves = ({ name }) => !read.has(name) || step.outputs.includes(name);
    const isCopy = step.role === "copy";
    return [
      this.facts([
        ["Step", `${index}`],
        ["Provider", step.provider ?? "the core"],
        ["Value", isCopy && step.inputs[0]],
        ["Type", isCopy && this.graph.types.get(step.inputs[0])],
        ["Memory", isCopy ? `${step.from_memory} \u2192 ${step.to_memory}` : step.to_memory],
        this.timeFact(step.ms),
      ]),
      this.refusalSection(step.nodes),
      section(heading, step.nodes, (i) => this.nodeRow(i)),
      ...this.valueSections(
        [...read.values()].filter(({ name }) => !made.has(name)),
        [...made.values()].filter(leaves),
      ),
    ];
  }

  groupDetails(group) {
    const [steps, nodes] = [[], []];
    forEachBox(group, (box) => {
      if (box.step) steps.push(box.index);
      if (box.step || box.node) nodes.push(box.step?.nodes ?? box.index);
    });
    const msOf = (index) => this.report.steps[index].ms;
    steps.sort((a, b) => msOf(b) - msOf(a));
    const { providers, ms, copies } = group.tally;
    return [
      this.facts([
        ["Scope", group.scope.join("/")],
        ...[...providers].map(([provider, count]) => [provider, counted(count, "node")]),
        ["Copies", copies > 0 && `${copies}`],
        this.timeFact(ms),
      ]),
      this.refusalSection(nodes.flat()),
      section(ms ? "Steps, slowest first" : "Steps", steps, (i) => this.stepRow(i, msOf(steps[0]))),
    ];
  }

  // `subject` is a box, or like one that stands for a node or step that is not drawn.
  drawDetails(subject, onClose) {
    let parts;
    if (subject.node) parts = this.nodeDetails(subject.index);
    else if (subject.step) parts = this.stepDetails(subject.index);
    else if (!isEnd(subject)) parts = this.groupDetails(subject);
    else parts = this.facts([["Role", subject.type], ["Type", this.graph.types.get(subject.name)]]);
    fill("details", this.titleBar(titleOf(subject), onClose), parts);
  }
}
