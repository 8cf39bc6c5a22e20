// Places the boxes of a tree (groups.js) and routes its edges. It touches no document.
//
// Each open box is laid out by itself, innermost first, with its children in rows from top to
// bottom. All that leaves one box is a net. A net that passes rows runs down one straight trunk,
// which its branches leave where they are needed, so a mask that every layer reads is one line.

const BOX_HEIGHT = 40;
const LINE_HEIGHT = 28;
const HEADER_HEIGHT = 28;
const PADDING = 14;
const BOX_GAP = 16;
const ROW_GAP = 18;
const TRUNK_GAP = 11;
// A net with this many branches says little about where each of them belongs.
const MANY_BRANCHES = 4;

const isPill = (box) => isEnd(box) || box.step?.role === "copy";
const isOneLine = (box) => box.open || isPill(box) || !(box.step || box.node);

// The box itself, or the outermost closed one that hides it.
function shownFor(box) {
  let shown = box;
  for (let outer = box.parent; outer; outer = outer.parent) if (!outer.open) shown = outer;
  return shown;
}

// From the root down to the box.
function pathTo(box) {
  const path = [];
  for (; box; box = box.parent) path.push(box);
  return path.reverse();
}

// Cuts each edge into one piece for every open box that it runs through. Returns, by open box and
// then by source, nets of {source, from, branches}. `from` is a child, or null for a net that
// comes in at the top. `branches` maps a child, or null for the bottom, to the edges that go there.
function cutIntoNets(edges) {
  const nets = new Map();
  for (const edge of edges) {
    const [source, target] = [shownFor(edge.from), shownFor(edge.to)];
    const [up, down] = [pathTo(source), pathTo(target)];
    const fork = up.findIndex((box, depth) => box !== down[depth]);
    if (fork < 0 || fork === down.length) continue;
    const add = (frame, from, to) => {
      const bySource = getOrAdd(nets, frame, () => new Map());
      const net = getOrAdd(bySource, source, () => ({ source, from, branches: new Map() }));
      getOrAdd(net.branches, to, () => []).push({ target, value: edge.value });
    };
    add(up[fork - 1], up[fork], down[fork]);
    for (let depth = fork + 1; depth < up.length; ++depth) add(up[depth - 1], up[depth], null);
    for (let depth = fork + 1; depth < down.length; ++depth) {
      add(down[depth - 1], null, down[depth]);
    }
  }
  return nets;
}

// Where a net leaves or enters a child, from the child's centre.
const portOf = (child, net) => child.ports.get(net.source) ?? 0;

function linkChildren(children, nets) {
  for (const child of children) Object.assign(child, { above: [], below: [] });
  for (const net of nets) {
    for (const to of net.branches.keys()) {
      if (!net.from || !to) continue;
      const weight = net.branches.size < MANY_BRANCHES ? 1 : 0.1;
      const shift = portOf(net.from, net) - portOf(to, net);
      to.above.push({ other: net.from, shift, weight });
      net.from.below.push({ other: to, shift: -shift, weight });
    }
  }
}

// Children are in an order that they can run in.
function assignRows(children) {
  for (const child of children) {
    child.row = child.above.reduce((row, link) => Math.max(row, link.other.row + 1), 0);
  }
  // A side branch sinks until it is just above its first reader.
  for (const child of [...children].reverse()) {
    if (child.below.length === 0 || child.below.length < child.above.length) continue;
    child.row = child.below.reduce((row, link) => Math.min(row, link.other.row - 1), Infinity);
  }
  const rows = [];
  for (const child of children) (rows[child.row] ??= []).push(child);
  const filled = rows.filter(Boolean);
  filled.forEach((row, index) => row.forEach((child) => (child.row = index)));
  return filled;
}

// Where a child's neighbours on one side would have it. Those in the next row decide, if any.
function wishOf(child, links) {
  const near = links.filter((link) => Math.abs(link.other.row - child.row) === 1);
  let [sum, weight] = [0, 0];
  for (const link of near.length > 0 ? near : links) {
    sum += link.weight * (link.other.x + link.shift);
    weight += link.weight;
  }
  if (weight === 0) return { child, x: child.x, weight: 0.001 };
  return { child, x: sum / weight, weight: weight * (near.length > 0 ? 1 : 0.01) };
}

// Meets the wishes as closely as it can without overlap: boxes that collide move as one run.
function placeRow(wishes) {
  wishes.sort((a, b) => a.x - b.x);
  const runs = [];
  for (const { child, x, weight } of wishes) {
    let run = { members: [child], left: x - child.width / 2, width: child.width + BOX_GAP, weight };
    while (runs.length > 0 && runs.at(-1).left + runs.at(-1).width > run.left) {
      const last = runs.pop();
      const total = last.weight + run.weight;
      last.left = (last.left * last.weight + (run.left - last.width) * run.weight) / total;
      for (const member of run.members) last.members.push(member);
      run = Object.assign(last, { width: last.width + run.width, weight: total });
    }
    runs.push(run);
  }
  for (let { members, left } of runs) {
    for (const child of members) {
      child.x = Math.round(left + child.width / 2);
      left += child.width + BOX_GAP;
    }
  }
}

function placeAcross(rows) {
  for (const child of rows.flat()) child.x = 0;
  for (const side of ["above", "below", "above", "below", "above"]) {
    for (const row of side === "above" ? rows : [...rows].reverse()) {
      placeRow(row.map((child) => wishOf(child, child[side])));
    }
  }
}

// The position nearest to `wish` that lies in none of the intervals.
function nearestFree(wish, intervals) {
  intervals.sort((a, b) => a[0] - b[0]);
  let [low, high] = [-Infinity, -Infinity];
  for (const [start, end] of intervals) {
    if (start >= high) {
      if (high > wish || start >= wish) break;
      low = start;
    }
    high = Math.max(high, end);
  }
  if (wish >= high) return wish;
  return wish - low < high - wish ? low : high;
}

// Gives each net the rows that it passes, `first` to `last`, and the `x` of its trunk. The frame's
// top and bottom count as rows. Short trunks go first, so that long ones run outside them.
function placeTrunks(rows, nets) {
  const around = (x, half) => [x - half - TRUNK_GAP, x + half + TRUNK_GAP];
  const taken = [[], ...rows.map((row) => row.map((c) => around(c.x, c.width / 2))), []];
  for (const net of nets) {
    const ends = [...net.branches.keys()];
    net.first = net.from ? net.from.row + 1 : -1;
    net.last = ends.reduce((row, to) => Math.max(row, to ? to.row - 1 : rows.length), -1);
    const end = net.from ?? ends.reduce((a, b) => (b.row < a.row ? b : a));
    net.x = end.x + portOf(end, net);
  }
  for (const net of [...nets].sort((a, b) => a.last - a.first - (b.last - b.first))) {
    const passed = taken.slice(net.first + 1, net.last + 2);
    net.x = nearestFree(net.x, passed.flat());
    for (const row of passed) row.push(around(net.x, 0));
  }
}

// Where a net that is at `x` meets the top of a child. It leans to the side that it comes from.
function entryOf(child, net, x) {
  if (child.ports.has(net.source)) return child.x + portOf(child, net);
  const [reach, offset] = [child.width / 2 - PADDING, x - child.x];
  return child.x + (reach * offset) / (reach + Math.abs(offset));
}

// Returns each row's {top, bottom}. A gap grows with how far the edges in it move sideways.
function stackRows(rows, nets, top) {
  const sideways = new Array(rows.length + 1).fill(0);
  const note = (row, a, b) => (sideways[row] = Math.max(sideways[row], Math.abs(a - b)));
  for (const net of nets) {
    const start = net.from ? net.from.x + portOf(net.from, net) : net.x;
    if (net.from) note(net.first, start, net.x);
    for (const to of net.branches.keys()) {
      if (!to) continue;
      const x = to.row === net.first ? start : net.x;
      note(to.row, x, entryOf(to, net, x));
    }
  }
  const extra = (row) => Math.min(44, Math.round(Math.max(sideways[row] - 50, 0) / 8));
  const bands = [];
  for (const row of rows) {
    top += extra(bands.length) + (bands.length > 0 ? ROW_GAP : PADDING / 2);
    const height = row.reduce((most, child) => Math.max(most, child.height), 0);
    for (const child of row) child.y = top + (child.open ? 0 : (height - child.height) / 2);
    bands.push({ top, bottom: (top += height) });
  }
  bands.push({ top: top + extra(rows.length) + PADDING });
  return bands;
}

// A wire is a list of [x, y], each lower than the last, to be joined by smooth curves.
function wiresOf(net, bands) {
  const { from, source } = net;
  const start = from ? from.x + portOf(from, net) : net.x;
  return [...net.branches].map(([to, edges]) => {
    const row = to ? to.row : bands.length - 1;
    const points = [[start, from ? from.y + from.height : 0]];
    if (from) points.push([start, bands[from.row].bottom]);
    if (from && (row > net.first || !to)) points.push([net.x, bands[net.first].top]);
    if (!to) {
      points.push([net.x, bands[row].top]);
    } else {
      const x = points.at(-1)[0];
      if (row > net.first) points.push([x, row > 0 ? bands[row - 1].bottom : HEADER_HEIGHT - 4]);
      const entry = entryOf(to, net, x);
      points.push([entry, bands[row].top - 5], [entry, to.y]);
    }
    return { source, edges, points, arrives: edges.some((edge) => edge.target === to) };
  });
}

// Sets the size of the box. If it is open, also its children's places, its wires and its ports.
function layOutBox(box, netsByFrame, widthOf) {
  box.ports = new Map();
  box.width = widthOf(box);
  box.height = isOneLine(box) ? LINE_HEIGHT : BOX_HEIGHT;
  if (!box.open) return;

  for (const child of box.children) layOutBox(child, netsByFrame, widthOf);
  // Closed groups in one frame look like a list if they are equally wide.
  const closed = box.children.filter((child) => child.type === "group" && !child.open);
  const widest = closed.reduce((most, child) => Math.max(most, child.width), 0);
  for (const child of closed) child.width = widest;

  const nets = [...(netsByFrame.get(box)?.values() ?? [])];
  linkChildren(box.children, nets);
  const rows = assignRows(box.children);
  placeAcross(rows);
  placeTrunks(rows, nets);

  let [left, right] = rows.length > 0 ? [Infinity, -Infinity] : [0, 0];
  for (const { x, width = 0 } of [...box.children, ...nets]) {
    [left, right] = [Math.min(left, x - width / 2), Math.max(right, x + width / 2)];
  }
  box.width = Math.max(box.width, right - left + 2 * PADDING);
  for (const item of [...box.children, ...nets]) item.x -= (left + right) / 2;

  const bands = stackRows(rows, nets, box.parent ? HEADER_HEIGHT : 0);
  box.height = bands.at(-1).top;
  box.wires = nets.flatMap((net) => wiresOf(net, bands));
  for (const net of nets) if (!net.from || net.branches.has(null)) box.ports.set(net.source, net.x);
}

// Gives every shown box its `x` (of its centre), `y` (of its top), `width` and `height`. Returns
// those boxes, outer ones first, and the wires. `widthOf(box)` is the room that its text needs.
function layOut(root, edges, widthOf) {
  layOutBox(root, cutIntoNets(edges), widthOf);
  Object.assign(root, { x: root.width / 2, y: 0 });
  const [boxes, wires] = [[], []];
  const visit = (frame) => {
    for (const wire of frame.wires) {
      wires.push({ ...wire, points: wire.points.map(([x, y]) => [frame.x + x, frame.y + y]) });
    }
    for (const child of frame.children) {
      child.x += frame.x;
      child.y += frame.y;
      boxes.push(child);
      if (child.open) visit(child);
    }
  };
  visit(root);
  return { boxes, wires };
}
