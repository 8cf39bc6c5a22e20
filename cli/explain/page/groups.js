// Sorts a graph's boxes into groups that open and close. It touches no document.
//
// Groups follow the scopes in names, such as "/encoder/layer.3/attention". What names do not group
// is cut into sections where the graph is narrowest. No group is left and entered again by any
// path, so that each can be drawn as one box.

const LEAST_IN_GROUP = 3;
const LEAST_IN_LOOSE_GROUP = 5;
const MOST_CHILDREN = 40;
const MOST_ARGUMENTS_OUTSIDE = 8;
const MOST_NODES_IN_FUSION = 24;
const MOST_BOXES_AT_FIRST = 36;
const MOST_LAYERS_AT_FIRST = 4;
const MOST_DEPTH = 24;

function scopeOf(name) {
  const parts = name.split(name.includes("/") ? "/" : /\.(?!\d)/).filter(Boolean);
  return parts.slice(0, Math.min(parts.length - 1, MOST_DEPTH));
}

function commonScope(scopes) {
  return scopes.reduce((common, scope) => {
    const end = common.findIndex((part, depth) => part !== scope[depth]);
    return end < 0 ? common : common.slice(0, end);
  }, scopes[0] ?? []);
}

// Whether a step is a subgraph that a provider compiled whole, and not a fusion with a name.
function isPartition({ step }) {
  if (!step?.provider || step.nodes.length < 2) return false;
  const isNamedAfterProvider = step.kind.toLowerCase().startsWith(step.provider);
  return isNamedAfterProvider || step.nodes.length > MOST_NODES_IN_FUSION;
}

// Gives each of `boxes` the sets `before` and `after`, of its neighbours among them. Returns, for
// each, the edges that lie wholly inside it.
function linkSiblings(boxes, edges) {
  const inner = new Map(boxes.map((box) => [box, []]));
  for (const box of boxes) Object.assign(box, { before: new Set(), after: new Set() });
  const among = (box) => {
    while (box && !inner.has(box)) box = box.parent;
    return box;
  };
  for (const edge of edges) {
    const [from, to] = [among(edge.from), among(edge.to)];
    if (!from || !to) continue;
    if (from === to) {
      inner.get(from).push(edge);
    } else {
      from.after.add(to);
      to.before.add(from);
    }
  }
  return inner;
}

// Copies, and inputs and outputs if there are many, go where their neighbours are.
function assignScopes(boxes) {
  for (const box of boxes) {
    const names = isPartition(box) ? box.children.map((child) => child.name) : [box.name];
    if (box.node || box.step?.nodes.length > 0) box.scope = commonScope(names.map(scopeOf));
  }
  const join = (box, others) => (box.scope = commonScope([...others].map((other) => other.scope)));
  const isCopy = (box) => box.step?.role === "copy";
  const isInner = (box) => box.step && !isCopy(box);
  for (const box of boxes.filter(isCopy)) {
    const [before, after] = [[...box.before].filter(isInner), [...box.after].filter(isInner)];
    if (before.length > 0 && after.length > 0) join(box, [...before, ...after]);
    if (before.length === 0 && box.parent.parent) join(box, after);
  }
  const ends = boxes.filter(isEnd);
  if (ends.length <= MOST_ARGUMENTS_OUTSIDE) return;
  for (const end of ends) {
    const neighbours = [...end.before, ...end.after];
    for (const copy of neighbours.filter(isCopy)) {
      join(copy, [...copy.before, ...copy.after].filter(isInner));
    }
    join(end, neighbours);
  }
}

// Returns runs of boxes that share a key, in an order that respects every edge. A key whose boxes
// can all go at once is preferred, so a key is split only where a path leaves it and comes back.
function runsOf(boxes, keyOf) {
  const keys = new Map(boxes.map((box) => [box, keyOf(box)]));
  const waits = new Map();
  const states = new Map();
  const stateOf = (box) => getOrAdd(states, keys.get(box), () => ({ ready: [], blockers: 0 }));
  for (const box of boxes) {
    const before = [...box.before].filter((other) => keys.has(other));
    waits.set(box, before.length);
    stateOf(box).blockers += before.filter((other) => keys.get(other) !== keys.get(box)).length;
    if (before.length === 0) stateOf(box).ready.push(box);
  }
  const runs = [];
  const active = new Set([...states.values()].filter((state) => state.ready.length > 0));
  while (active.size > 0) {
    // Boxes without a key go first: they belong to no group that could be split.
    const rank = (s) => (keys.get(s.ready[0]) === undefined ? 0 : s.blockers === 0 ? 1 : 2);
    const isSooner = (a, b) => (rank(a) - rank(b) || a.ready[0].order - b.ready[0].order) < 0;
    const state = [...active].reduce((best, other) => (isSooner(other, best) ? other : best));
    for (const box of state.ready) {
      for (const next of box.after) {
        if (!keys.has(next)) continue;
        if (stateOf(next) !== state) stateOf(next).blockers -= 1;
        waits.set(next, waits.get(next) - 1);
        if (waits.get(next) > 0) continue;
        stateOf(next).ready.push(next);
        active.add(stateOf(next));
      }
    }
    active.delete(state);
    runs.push(state.ready.splice(0).sort((a, b) => a.order - b.order));
  }
  return runs;
}

function makeGroup(name, children, scope = []) {
  const group = makeBox("group", { name, children, scope, order: children[0].order });
  for (const child of children) child.parent = group;
  return group;
}

const leavesOf = (box) => (box.type === "group" ? box.children.flatMap(leavesOf) : [box]);

// For each gap between two of the boxes, how many of them have an edge across it.
function crossingsOf(boxes) {
  const places = new Map(boxes.flatMap((box, i) => leavesOf(box).map((leaf) => [leaf, i])));
  const reach = boxes.map((box, i) => i);
  for (const [leaf, i] of places) {
    for (const next of leaf.after) reach[i] = Math.max(reach[i], places.get(next) ?? i);
  }
  const change = boxes.map(() => 0);
  for (const [start, end] of reach.entries()) {
    change[start] += 1;
    change[end] -= 1;
  }
  let open = 0;
  return change.map((delta) => (open += delta));
}

// Cuts too long a list into sections, each time at the narrowest place within reach.
function cutIntoSections(boxes) {
  const inner = boxes.filter((box) => !isEnd(box));
  if (inner.length <= MOST_CHILDREN) return boxes;
  const size = Math.min(MOST_CHILDREN / 2, Math.ceil(Math.sqrt(inner.length)));
  const crossings = crossingsOf(inner);
  const sections = [];
  for (let start = 0; start < inner.length; ) {
    let end = inner.length;
    if (end - start > 1.6 * size) {
      const cost = (cut) => crossings[cut - 1] + Math.abs(cut - start - size) / (2 * size);
      end = start + size;
      const last = Math.min(start + 1.6 * size, inner.length - LEAST_IN_GROUP);
      for (let cut = start + Math.ceil(size / 2); cut <= last; ++cut) {
        if (cost(cut) < cost(end)) end = cut;
      }
    }
    sections.push(makeGroup("", inner.slice(start, end)));
    start = end;
  }
  const ofType = (type) => boxes.filter((box) => box.type === type);
  return cutIntoSections([...ofType("input"), ...sections, ...ofType("output")]);
}

// Returns the boxes, some of them in groups. They share the first `depth` parts of their scopes.
function groupByScope(boxes, depth) {
  const sizes = new Map();
  for (const { scope } of boxes) sizes.set(scope[depth], (sizes.get(scope[depth]) ?? 0) + 1);
  const keyOf = ({ scope }) =>
    sizes.get(scope[depth]) >= LEAST_IN_GROUP ? scope[depth] : undefined;
  const runs = runsOf(boxes, keyOf);
  // Beside large groups, the boxes that belong to none would take most of the room.
  const looseCount = boxes.filter((box) => keyOf(box) === undefined).length;
  const tidiesLoose = looseCount < boxes.length / 4;
  return cutIntoSections(
    runs.flatMap((run) => {
      if (keyOf(run[0]) === undefined) {
        const inner = run.filter((box) => !isEnd(box));
        if (!tidiesLoose || inner.length < LEAST_IN_LOOSE_GROUP) return run;
        const ofType = (type) => run.filter((box) => box.type === type);
        const rest = makeGroup("", cutIntoSections(inner), run[0].scope.slice(0, depth));
        return [...ofType("input"), rest, ...ofType("output")];
      }
      if (run.length < LEAST_IN_GROUP) return run;
      const scope = commonScope(run.map((box) => box.scope));
      const children = groupByScope(run, scope.length);
      return [makeGroup(scope.slice(depth).join("/"), children, scope)];
    }),
  );
}

// A crowd of inputs, or of outputs, becomes one group.
function bundleEnds(boxes) {
  const bundle = (type) => {
    const ends = boxes.filter((box) => box.type === type);
    if (ends.length <= MOST_ARGUMENTS_OUTSIDE) return ends;
    return [makeGroup(`${ends.length} ${type}s`, ends)];
  };
  return [...bundle("input"), ...boxes.filter((box) => !isEnd(box)), ...bundle("output")];
}

// Groups the children of a box from graph.js, and theirs.
function groupChildren(box, edges) {
  const members = box.children.sort((a, b) => a.order - b.order);
  const innerEdges = linkSiblings(members, edges);
  assignScopes(members);
  for (const member of members) {
    if (member.children.length > 0) groupChildren(member, innerEdges.get(member));
  }
  if (box.byNode && !isPartition(box)) return;
  const scopes = members.filter((member) => !isEnd(member)).map((member) => member.scope);
  box.children = bundleEnds(groupByScope(members, box.parent ? commonScope(scopes).length : 0));
  for (const child of box.children) child.parent = box;
}

// Gives each box its `tally`: the nodes of each provider, and its steps, copies, refusals and `ms`.
// That is null where nothing was measured, as for a part of a step.
function addTallies(box, report) {
  const tally = { providers: new Map(), nodes: 0, steps: 0, copies: 0, refused: 0, ms: null };
  const count = (provider, nodes) => {
    tally.providers.set(provider, (tally.providers.get(provider) ?? 0) + nodes);
    tally.nodes += nodes;
  };
  for (const child of box.children) {
    const inner = addTallies(child, report);
    if (box.byNode) continue;
    for (const [provider, nodes] of inner.providers) count(provider, nodes);
    for (const field of ["steps", "copies", "refused"]) tally[field] += inner[field];
    if (inner.ms !== null) tally.ms += inner.ms;
  }
  // A node counts once, in the last of its steps.
  const indices = box.step?.nodes.filter((i) => report.nodes[i].steps.at(-1) === box.index);
  for (const node of box.node ? [box.node] : (indices ?? []).map((i) => report.nodes[i])) {
    if (node.provider) count(node.provider, 1);
    if (node.refusals.length > 0) tally.refused += 1;
  }
  if (box.step) {
    if (box.step.provider) count(box.step.provider, 0);
    tally[box.step.role === "copy" ? "copies" : "steps"] += 1;
    tally.ms = box.step.ms;
  }
  return (box.tally = tally);
}

function forEachBox(box, visit) {
  for (const child of box.children) {
    visit(child);
    forEachBox(child, visit);
  }
}

// Everything down to the steps. A fusion stays one box.
const opensWithAll = (box) => box.children.length > 0 && (!box.byNode || isPartition(box));

// A small box opens all the way, which shows a whole layer at once.
function openBox(box) {
  box.open = true;
  if ((box.tally.steps || box.tally.nodes) + box.tally.copies > MOST_BOXES_AT_FIRST) return;
  forEachBox(box, (inner) => (inner.open ||= opensWithAll(inner)));
}

// Opens the largest boxes while the picture stays small. Siblings whose names differ only in their
// numbers are layers: they open together, and not if there are many. So do an If's branches.
function openOverview(root) {
  forEachBox(root, (box) => (box.open = false));
  const stem = (box) => (box.type === "body" ? "" : box.name.replace(/\d+/g, ""));
  const size = (box) => box.tally.nodes;
  let shown = root.children.length;
  for (const queue = root.children.filter(opensWithAll); queue.length > 0; ) {
    const box = queue.sort((a, b) => size(a) - size(b)).pop();
    if (box.open || box.children.every(isEnd)) continue;
    const isAlike = (other) => other.type === box.type && stem(other) === stem(box);
    const layers = box.step ? [box] : box.parent.children.filter(isAlike);
    const added = layers.flatMap((layer) => layer.children);
    const fits = shown + added.length <= MOST_BOXES_AT_FIRST;
    const isDetail = layers.length > MOST_LAYERS_AT_FIRST || size(box) < size(root) / 8;
    const isMost = layers.length === 1 && size(box) > size(root) / 2;
    if (!isMost && (!fits || (isDetail && size(root) > MOST_BOXES_AT_FIRST))) continue;
    for (const layer of layers) layer.open = true;
    shown += added.length;
    queue.push(...added.filter(opensWithAll));
  }
}

// The graph of graph.js, with its boxes grouped and tallied, and opened for a first look.
function buildTree(report) {
  const graph = buildGraph(report);
  groupChildren(graph.root, graph.edges);
  addTallies(graph.root, report);
  openOverview(graph.root);
  return graph;
}
