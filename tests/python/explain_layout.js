// Checks the picture of each report that standard input lists. test_explain_page.py runs this after
// those of the page's scripts that touch no document. Prints what each picture first shows.
const assert = require("node:assert");

function overlap(a, b) {
  const across = Math.abs(a.x - b.x) < (a.width + b.width) / 2;
  return across && a.y < b.y + b.height && b.y < a.y + a.height;
}

function checkPicture({ root, edges }) {
  const { boxes, wires } = layOut(root, edges, (box) => 60 + 7 * titleOf(box).length);
  for (const box of boxes) {
    const { parent } = box;
    assert(Math.abs(box.x - parent.x) <= (parent.width - box.width) / 2, "a box sticks out");
    assert(box.y > parent.y && box.y + box.height < parent.y + parent.height, "a box sticks out");
    assert(!parent.children.some((other) => other !== box && overlap(box, other)), "boxes overlap");
  }
  for (const { points } of wires) {
    for (let i = 1; i < points.length; ++i) {
      const [[x, top], [nextX, bottom]] = [points[i - 1], points[i]];
      assert(bottom >= top, "a wire runs upwards");
      const swept = { x: (x + nextX) / 2, width: Math.abs(x - nextX), y: top + 0.01 };
      swept.height = bottom - top - 0.02;
      assert(!boxes.some((box) => !box.open && overlap(box, swept)), "a wire crosses a box");
    }
  }
  for (const edge of edges) {
    const [from, to] = [shownFor(edge.from), shownFor(edge.to)];
    if (pathTo(from).includes(to) || pathTo(to).includes(from)) continue;
    const ends = (wire) => wire.arrives && wire.edges.some(({ target }) => target === to);
    assert(wires.some((wire) => wire.source === from && ends(wire)), "an edge is not drawn");
  }
  return boxes;
}

const results = JSON.parse(require("node:fs").readFileSync(0, "utf8")).map((report) => {
  const graph = buildTree(report);
  const first = checkPicture(graph).map(titleOf);
  for (const opens of [opensWithAll, (box) => box.children.length > 0]) {
    forEachBox(graph.root, (box) => (box.open = opens(box)));
    const drawn = checkPicture(graph).filter((box) => box.step);
    assert.equal(drawn.length, report.steps.filter((step) => step.role !== "shape").length);
  }
  const label = (box) => (box.step?.role === "copy" ? `${titleOf(box)} ${box.name}` : box.name);
  const timedNodes = graph.nodeBoxes.flat().filter((box) => box.node && box.tally.ms !== null);
  assert.equal(timedNodes.length, 0, "a part of a step has a time");
  return { first, edges: graph.edges.map(({ from, to }) => [label(from), label(to)]) };
});
console.log(JSON.stringify(results));
