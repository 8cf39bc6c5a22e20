// Draws the boxes and wires, and lets the user pan, zoom and walk through them.

const MOST_TEXT_WIDTH = 250;
const TITLE_FONT = "600 13px system-ui, sans-serif";
const NOTE_FONT = "11px system-ui, sans-serif";
const [LEAST_ZOOM, LEAST_READABLE_ZOOM, MOST_ZOOM] = [0.02, 0.75, 3];

// Adds an SVG element. All text from a model goes through here or element(), and never as markup.
function shape(parent, tag, attributes, text) {
  const made = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== undefined) made.textContent = printable(text);
  return parent.appendChild(made);
}

const ruler = document.createElement("canvas").getContext("2d");

// The text, with its middle left out if it is too long, and its width.
function fitted(whole, font) {
  ruler.font = font;
  let text = printable(whole);
  const letters = [...text];
  for (let half = Math.min(letters.length >> 1, 32); ; --half) {
    const width = Math.ceil(ruler.measureText(text).width);
    if (width <= MOST_TEXT_WIDTH || half < 2) return { text, width };
    text = [...letters.slice(0, half), "\u2026", ...letters.slice(-half)].join("");
  }
}

function pathOf({ points, arrives }) {
  let [x, y] = points[0];
  let path = `M${x} ${y}`;
  for (const [nextX, nextY] of points.slice(1)) {
    const middle = (y + nextY) / 2;
    path += nextX === x ? `V${nextY}` : `C${x} ${middle} ${nextX} ${middle} ${nextX} ${nextY}`;
    [x, y] = [nextX, nextY];
  }
  return arrives ? `${path}m-3 -5l3 4.5l3 -4.5` : path;
}

class Picture {
  // `onSelect(box)` is called when the user picks a box, or null; `onDraw()` after each drawing.
  constructor(report, graph, { onSelect, onDraw }) {
    Object.assign(this, { report, graph, onSelect, onDraw });
    this.svg = document.getElementById("picture");
    this.scene = document.getElementById("scene");
    this.view = { x: 0, y: 0, zoom: 1 };
    this.boxOf = new WeakMap();
    this.selected = null;
    this.marked = new Set();
    this.listenToPointer();
    this.svg.addEventListener("keydown", (event) => this.onKey(event));
  }

  labelOf(box) {
    const { ms, refused } = box.tally;
    const hasFlag = refused > 0 && !box.open;
    const flag = !hasFlag ? "" : box.type === "group" ? `\u25b2 ${refused}` : "\u25b2";
    return {
      title: fitted(titleOf(box), TITLE_FONT),
      note: fitted(isEnd(box) ? this.typeOfEnd(box) : noteOf(this.report, box), NOTE_FONT),
      time: fitted(timeText(ms), NOTE_FONT),
      flag: fitted(flag, NOTE_FONT),
    };
  }

  typeOfEnd(box) {
    return this.graph.types.get(box.name) ?? "";
  }

  widthOf(box) {
    const { title, note, time, flag } = (box.label = this.labelOf(box));
    const marker = box.children.length > 0 ? 14 : 0;
    const line = (...parts) =>
      parts.reduce((sum, part) => sum + (part.text ? part.width + 10 : 0), 0);
    if (isPill(box)) return line(title, note, time) + 18;
    const width = isOneLine(box)
      ? marker + line(title, note, flag, time)
      : Math.max(marker + line(title, time), line(note, flag));
    return Math.max(120, Math.ceil((width + 22) / 20) * 20);
  }

  draw() {
    const { root, edges } = this.graph;
    const widthOf = (box) => (box === root ? 0 : this.widthOf(box));
    ({ boxes: this.boxes, wires: this.wires } = layOut(root, edges, widthOf));
    const timed = this.boxes.filter((box) => this.showsOwnTime(box));
    this.mostMs = timed.reduce((most, box) => Math.max(most, box.tally.ms), 0);

    this.scene.replaceChildren();
    const [frames, wires, fronts] = [1, 2, 3].map(() => shape(this.scene, "g", {}));
    for (const wire of this.wires) {
      wire.element = shape(wires, "path", { class: "wire", d: pathOf(wire) });
      const names = [...new Set(wire.edges.map((edge) => edge.value))].filter(Boolean);
      const lines = names.slice(0, 8).map((name) => `${name}: ${this.graph.types.get(name)}`);
      shape(wire.element, "title", {}, lines.join(", "));
    }
    this.boxes.forEach((box, i) => this.drawBox(box, `box-${i}`, frames, fronts));
    this.highlight();
    this.onDraw();
  }

  // An open group leaves its time to its children. Those of an open step have none.
  showsOwnTime(box) {
    return box.tally.ms !== null && (!box.open || box.byNode !== undefined);
  }

  drawBox(box, id, frames, fronts) {
    const { width, height, tally, label } = box;
    const providers = [...tally.providers.keys()];
    const colour = colourOf(this.report, providers.length === 1 && providers[0], box.step?.role);
    const kind = isEnd(box) ? "end" : box.step?.role === "copy" ? "copy" : box.type;
    // By the square root, or one slow box would leave all the others pale.
    const heat = this.showsOwnTime(box) ? Math.sqrt(tally.ms / (this.mostMs || 1)) : 0;
    const layer = (parent, part) => {
      const transform = `translate(${box.x - width / 2} ${box.y})`;
      const made = shape(parent, "g", { transform, class: `${part} ${kind} ${colour}` });
      made.style.setProperty("--heat", heat);
      made.classList.toggle("timed", this.showsOwnTime(box));
      made.classList.toggle("whole", box.open && box.byNode !== undefined);
      made.classList.toggle("hot", !box.open && heat > 0.75);
      this.boxOf.set(made, box);
      return made;
    };
    const front = layer(fronts, box.open ? "header" : "box");
    box.elements = box.open ? [front, layer(frames, "frame")] : [front];
    front.id = id;
    front.setAttribute("role", "button");
    front.setAttribute("aria-label", `${label.title.text} ${label.note.text} ${label.time.text}`);
    if (box.children.length > 0) front.setAttribute("aria-expanded", box.open);

    const outline = { class: "outline", width, height, rx: isPill(box) ? height / 2 : 6 };
    if (box.type === "group" && !box.open) {
      shape(front, "rect", { ...outline, class: "outline behind", x: 3, y: 3 });
    }
    shape(box.elements.at(-1), "rect", outline);
    if (!box.open && !isPill(box)) this.drawStripe(front, box);
    this.drawText(front, box);
  }

  // Down the left edge: each provider's share of the box's nodes.
  drawStripe(parent, { tally, height }) {
    const weights = [...tally.providers].map(([name, n]) => [name, n + tally.nodes / 12 || 1]);
    const sum = weights.reduce((total, [, weight]) => total + weight, 0);
    let y = 5;
    for (const [provider, weight] of weights) {
      const length = ((height - 10) * weight) / sum;
      const classes = `stripe ${colourOf(this.report, provider)}`;
      shape(parent, "rect", { class: classes, x: 5, y, width: 4, height: length, rx: 1 });
      y += length;
    }
  }

  drawText(parent, box) {
    const { title, note, time, flag } = box.label;
    const write = (classes, x, y, { text, width }) => {
      if (!text) return;
      // Wires pass behind the text of a frame.
      const left = (classes.includes("right") ? x - width : x) - 3;
      const backing = { class: "backing", x: left, y: y - 12, width: width + 6, height: 16 };
      if (box.open) shape(parent, "rect", backing);
      shape(parent, "text", { class: classes, x, y }, text);
    };
    const [first, second] = [18.5, 32.5];
    let x = box.open ? 10 : isPill(box) ? 14 : 16;
    const right = box.width - (isPill(box) ? 14 : 10);
    write("note right", right, first, time);
    if (isOneLine(box)) {
      write("note", x + title.width + (box.children.length > 0 ? 24 : 10), first, note);
      write("note right flag", right - (time.text ? time.width + 10 : 0), first, flag);
    } else {
      write("note", x, second, note);
      write("note right flag", right, second, flag);
    }
    if (box.children.length > 0) {
      const d = box.open ? `M${x} 12l4 4l4 -4` : `M${x + 2} 10l4 4l-4 4`;
      shape(parent, "path", { class: "chevron", d });
      shape(parent, "rect", { class: "toggle", x: x - 10, width: 24, height: 26 });
      x += 14;
    }
    write("title", x, first, title);
  }

  // Shows the selection with its wires, and the marked boxes or the closed ones that hide them.
  highlight() {
    const selected = this.selected && shownFor(this.selected);
    const marked = new Set([...this.marked].map(shownFor));
    this.svg.classList.toggle("has-marks", marked.size > 0);
    for (const box of this.boxes) {
      for (const element of box.elements) {
        element.classList.toggle("selected", box === selected);
        element.classList.toggle("marked", marked.has(box));
      }
    }
    for (const { source, edges, element } of this.wires) {
      const touches = source === selected || edges.some((edge) => edge.target === selected);
      if (element.classList.toggle("selected", touches)) element.parentNode.append(element);
    }
    this.svg.setAttribute("aria-activedescendant", selected?.elements[0].id ?? "");
  }

  mark(boxes) {
    this.marked = new Set(boxes);
    this.highlight();
  }

  select(box) {
    this.selected = box;
    this.highlight();
  }

  // Opens what hides the box, and selects it in the middle of the view.
  reveal(box) {
    for (let outer = box.parent; outer; outer = outer.parent) outer.open = true;
    this.selected = box;
    this.draw();
    this.view.zoom = Math.max(this.view.zoom, LEAST_READABLE_ZOOM);
    const { width, height } = this.room();
    this.pin(box, width / 2, box.open ? height / 5 : height / 2);
  }

  // The box stays where it is on the screen.
  toggle(box) {
    if (box.children.length === 0) return;
    const [x, y] = this.onScreen(box);
    if (box.open) box.open = false;
    else openBox(box);
    this.draw();
    this.pin(box, x, y);
  }

  // The part of the stage that no panel covers.
  room() {
    const { width, height } = this.svg.getBoundingClientRect();
    const covered = document.getElementById("details").offsetWidth;
    return { width: covered < width / 2 ? width - covered : width, height };
  }

  onScreen(box) {
    return [this.view.x + box.x * this.view.zoom, this.view.y + box.y * this.view.zoom];
  }

  // Moves the view so that the point {x, y} of the picture is at that place of the screen.
  pin(point, x, y) {
    const { zoom } = this.view;
    this.view = { x: x - point.x * zoom, y: y - point.y * zoom, zoom };
    this.scene.setAttribute("transform", `translate(${this.view.x} ${this.view.y}) scale(${zoom})`);
  }

  pan(dx, dy) {
    this.pin({ x: 0, y: 0 }, this.view.x + dx, this.view.y + dy);
  }

  zoomBy(factor, x = this.room().width / 2, y = this.room().height / 2) {
    const { view } = this;
    const point = { x: (x - view.x) / view.zoom, y: (y - view.y) / view.zoom };
    view.zoom = Math.max(LEAST_ZOOM, Math.min(MOST_ZOOM, view.zoom * factor));
    this.pin(point, x, y);
  }

  // Shows everything, or if that takes less than `leastZoom`, the top.
  fit(leastZoom = LEAST_ZOOM) {
    const { root } = this.graph;
    const { width, height } = this.room();
    const whole = Math.min((width - 24) / root.width, (height - 8) / root.height);
    this.view.zoom = Math.max(leastZoom, Math.min(1.15, whole));
    this.pin(root, width / 2, Math.max(4, (height - root.height * this.view.zoom) / 2));
  }

  listenToPointer() {
    const { svg } = this;
    const boxAt = (event) => this.boxOf.get(event.target.parentNode) ?? null;
    let drag = null;
    svg.addEventListener("pointerdown", (event) => {
      drag = { x: event.clientX, y: event.clientY, moved: false };
    });
    svg.addEventListener("pointermove", (event) => {
      if (!drag || event.buttons !== 1 || !event.isPrimary) return;
      const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
      if (!drag.moved && Math.hypot(dx, dy) < 4) return;
      drag = { x: event.clientX, y: event.clientY, moved: true };
      svg.setPointerCapture(event.pointerId);
      this.pan(dx, dy);
    });
    svg.addEventListener("click", (event) => {
      const box = boxAt(event);
      if (drag?.moved) return;
      const isOnToggle = event.target.classList.contains("toggle");
      if (box && event.detail === (isOnToggle ? 1 : 2)) this.toggle(box);
      else if (event.detail < 2) this.onSelect(box);
    });
    const onWheel = (event) => {
      event.preventDefault();
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
      const zooms = event.ctrlKey || event.metaKey;
      if (!zooms) return this.pan(-event.deltaX * unit, -event.deltaY * unit);
      const { left, top } = svg.getBoundingClientRect();
      const delta = Math.max(-30, Math.min(30, event.deltaY * unit));
      this.zoomBy(Math.exp(-delta / 120), event.clientX - left, event.clientY - top);
    };
    svg.addEventListener("wheel", onWheel, { passive: false });
  }

  // Selects the box that the user walked to, and brings it into view.
  walkTo(box) {
    if (!box) return;
    this.onSelect(box);
    const { width, height } = this.room();
    const [x, y] = this.onScreen(box);
    const within = (value, least, most) => Math.max(least, Math.min(most, value));
    this.pin(box, within(x, width / 4, (3 * width) / 4), within(y, 60, height - 120));
  }

  // The keys of a tree view: up and down go through the boxes, right opens and left closes.
  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const box = this.selected && shownFor(this.selected);
    const place = this.boxes.indexOf(box);
    const outer = box?.parent === this.graph.root ? null : box?.parent;
    const actions = new Map([
      ["ArrowDown", () => this.walkTo(this.boxes[place + 1])],
      ["ArrowUp", () => this.walkTo(this.boxes[Math.max(place - 1, 0)])],
      ["ArrowRight", () => box && (box.open ? this.walkTo(box.children[0]) : this.toggle(box))],
      ["ArrowLeft", () => (box?.open ? this.toggle(box) : this.walkTo(outer))],
      ["Enter", () => box && this.toggle(box)],
      ["PageDown", () => this.pan(0, -0.8 * this.room().height)],
      ["PageUp", () => this.pan(0, 0.8 * this.room().height)],
      ["+", () => this.zoomBy(1.25)],
      ["=", () => this.zoomBy(1.25)],
      ["-", () => this.zoomBy(0.8)],
      ["0", () => this.fit()],
    ]);
    if (!actions.has(event.key)) return;
    event.preventDefault();
    actions.get(event.key)();
  }
}
