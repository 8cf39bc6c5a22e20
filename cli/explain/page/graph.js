// Turns a report into boxes and the edges between them. It touches no document.
//
// A box has a `type`:
//   "input", "output"  a value that enters or leaves a graph;
//   "step"             one step. Its children, if any, are its nodes or its bodies;
//   "node"             a node inside a step that stands for several;
//   "body"             a graph of an If, Loop or Scan;
//   "group"            what groups.js makes.
// Shape arithmetic and constants get no box. Names come from the model, so they key only Maps.

// A box's `order` is its place in a run, so every edge leads to a greater one.
function makeBox(type, fields) {
  return { type, children: [], parent: null, open: false, scope: [], name: "", ...fields };
}

function getOrAdd(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

const isEnd = (box) => box.type === "input" || box.type === "output";
const namesOf = (values) => values.filter((v) => v && !v.constant).map((v) => v.name);

// The values of one graph: which boxes hold each. A body sees those of the graphs around it.
class Values {
  constructor(outer, box) {
    Object.assign(this, { outer, box, own: new Map(), copies: new Map(), bodies: new Map() });
  }

  find(name) {
    return this.own.get(name) ?? this.outer?.find(name);
  }

  // The copy that has brought the value into that memory before `order`, if any.
  copyOf(name, memory, order) {
    const fits = (copy) => copy.step.to_memory === memory && copy.order < order;
    const copy = this.copies.get(name)?.findLast(fits);
    return copy ?? (this.own.has(name) ? undefined : this.outer?.copyOf(name, memory, order));
  }
}

class GraphBuilder {
  constructor(report) {
    this.report = report;
    this.root = makeBox("body", { open: true, order: -1 });
    this.main = new Values(null, this.root);
    this.edges = [];
    this.stepBoxes = [];
    this.nodeBoxes = [];
    this.types = new Map();
  }

  build() {
    const { inputs, outputs, nodes, steps } = this.report;
    for (const input of inputs) this.addInput(this.main, input.name);
    steps.forEach((step, index) => this.addStep(step, index));
    nodes.forEach((node, index) => this.addNode(node, index));
    for (const value of [...inputs, ...outputs]) this.types.set(value.name, value.type);

    nodes.forEach((node, index) => this.connectNode(node, index));
    for (const box of this.stepBoxes) {
      if (box?.step.role !== "copy") continue;
      this.connect(box.values, box.name, [box], box.step.from_memory);
    }
    for (const { name } of outputs) {
      const box = this.adopt(this.root, makeBox("output", { name, order: steps.length }));
      this.connect(this.main, name, [box], "host");
    }
    const { root, stepBoxes, nodeBoxes, types } = this;
    return { root, edges: this.withoutCaptures(), stepBoxes, nodeBoxes, types };
  }

  adopt(parent, box) {
    parent.children.push(box);
    return Object.assign(box, { parent });
  }

  addInput(values, name) {
    const box = this.adopt(values.box, makeBox("input", { name, order: values.box.order + 0.25 }));
    return getOrAdd(values.own, name, () => ({ boxes: [box] }));
  }

  valuesOfBody(parentStep, body) {
    const holder = this.stepBoxes[parentStep];
    if (!holder) return null;
    return getOrAdd(holder.values.bodies, `${parentStep} ${body}`, () => {
      const box = this.adopt(holder, makeBox("body", { name: body, order: holder.order }));
      return new Values(holder.values, box);
    });
  }

  // Null for a node in a body that no step runs.
  valuesOfNode(node) {
    if (node.parent === null) return this.main;
    return this.valuesOfBody(this.report.nodes[node.parent].steps[0], node.body);
  }

  addStep(step, index) {
    if (step.role === "shape") return;
    const values = step.parent === null ? this.main : this.valuesOfBody(step.parent, step.body);
    const nodes = step.nodes.map((node) => this.report.nodes[node]);
    const name = nodes[0]?.name ?? step.inputs[0] ?? "";
    const box = this.adopt(values.box, makeBox("step", { step, index, name, values }));
    box.order = index;
    this.stepBoxes[index] = box;
    if (step.role === "copy") getOrAdd(values.copies, name, () => []).push(box);
    if (step.role !== "provider" || nodes.length < 2) return;
    box.byNode = new Map();
    for (const [i, node] of nodes.entries()) {
      if (node.fate !== "provider") continue;
      const fields = { node, index: step.nodes[i], name: node.name, holder: box };
      const inner = this.adopt(box, makeBox("node", fields));
      inner.order = index + (i + 1) / (nodes.length + 1);
      box.byNode.set(inner.index, inner);
    }
  }

  addNode(node, index) {
    const steps = node.steps.map((step) => this.stepBoxes[step]).filter(Boolean);
    const boxes = node.fate === "shape" ? [] : steps.map((box) => box.byNode?.get(index) ?? box);
    this.nodeBoxes[index] = boxes;
    for (const value of [...node.inputs, ...node.outputs]) {
      if (value && !this.types.has(value.name)) this.types.set(value.name, value.type);
    }
    // What a node that needs no work makes is, to its readers, what it was given.
    const aliases = node.fate === "provider" && boxes.length === 0 ? namesOf(node.inputs) : [];
    const values = this.valuesOfNode(node);
    for (const name of namesOf(node.outputs)) values?.own.set(name, { boxes, alias: aliases[0] });
  }

  connectNode(node, index) {
    const boxes = this.nodeBoxes[index];
    if (boxes.length === 0) return;
    const { values, step } = boxes[0].holder ?? boxes[0];
    for (const name of namesOf(node.inputs)) this.connect(values, name, boxes, step.to_memory);
    // A node's steps, such as a change of layout and a convolution, follow each other.
    for (let i = 1; i < boxes.length; ++i) {
      const [from, to] = [boxes[i - 1], boxes[i]].map((box) => box.holder ?? box);
      this.edges.push({ from, to, value: null });
    }
  }

  // Adds the edge by which a value reaches one of `readers`, the steps of one node.
  connect(values, name, readers, memory) {
    let origin = values.find(name) ?? this.addInput(values, name);
    let from = values.copyOf(name, memory, readers.at(-1).order);
    for (let hops = 0; !from && origin?.alias && hops < this.report.nodes.length; ++hops) {
      from = values.copyOf(origin.alias, memory, readers.at(-1).order);
      origin = values.find(origin.alias);
    }
    const makers = from ? [from] : (origin?.boxes ?? []);
    const stepOf = (box) => box.holder ?? box;
    let linked = false;
    for (const to of readers) {
      // Inside a step, nodes read each other. From outside, the first step that can reads it.
      const isBeside = (box) => box.holder && box.holder === to.holder && box.order < to.order;
      const inside = makers.find(isBeside);
      const outside = makers.findLast((box) => stepOf(box).order < stepOf(to).order);
      const shared = makers.some((box) => readers.some((other) => stepOf(other) === stepOf(box)));
      from = inside ?? (linked || shared ? undefined : outside);
      if (from) this.edges.push({ from, to, value: name });
      linked ||= from !== undefined;
    }
  }

  // A value that a body reads from outside needs no second edge to the step around that body.
  withoutCaptures() {
    const captured = new Map();
    for (const { to, value } of this.edges) {
      for (let outer = to.parent; outer; outer = outer.parent) {
        if (outer.step?.role === "control") getOrAdd(captured, outer, () => new Set()).add(value);
      }
    }
    return this.edges.filter(({ to, value }) => !captured.get(to)?.has(value));
  }
}

// Returns {root, edges, stepBoxes, nodeBoxes, types}. `stepBoxes` has a box for each step that is
// drawn, `nodeBoxes` a list for each node, and `types` the type of each value by its name.
function buildGraph(report) {
  return new GraphBuilder(report).build();
}
