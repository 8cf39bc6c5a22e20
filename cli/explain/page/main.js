// Reads the report, and connects the picture, the panels and the controls.

const byId = (id) => document.getElementById(id);

class Page {
  constructor(report) {
    this.report = report;
    this.graph = buildTree(report);
    this.byTime = false;
    this.panels = new Panels(report, this.graph, this);
    this.picture = new Picture(report, this.graph, {
      onSelect: (box) => this.select(box),
      onDraw: () => this.panels.drawLegend(this.byTime, this.picture.mostMs),
    });
  }

  start() {
    const { report } = this;
    const file = printable(report.model.split("/").slice(-2).join("/"));
    document.title = `${file}: tenon explain`;
    byId("model").textContent = file;
    byId("model").title = printable(report.model);
    const facts = [
      report.providers.join(", then "),
      counted(report.threads, "thread"),
      counted(report.nodes.length, "node"),
      report.timing && `${timeText(report.timing.latency_ms)} a run`,
    ];
    byId("session").textContent = printable(facts.filter(Boolean).join(" \u00b7 "));
    byId("by-time").disabled = !report.timing;
    this.panels.drawSummary();
    this.panels.drawTimeline();
    this.redraw();
    this.colourBy(false);
    this.listen();
  }

  redraw() {
    this.picture.draw();
    this.picture.fit(LEAST_READABLE_ZOOM);
  }

  colourBy(byTime) {
    this.byTime = byTime;
    document.body.classList.toggle("by-time", byTime);
    byId("by-time").setAttribute("aria-pressed", byTime);
    byId("by-provider").setAttribute("aria-pressed", !byTime);
    this.panels.drawLegend(byTime, this.picture.mostMs);
  }

  showDetails(subject) {
    const details = byId("details");
    const hadFocus = details.contains(document.activeElement);
    details.hidden = !subject;
    if (subject) this.panels.drawDetails(subject, () => this.select(null));
    if (hadFocus) (subject ? details.querySelector("button") : byId("picture")).focus();
  }

  select(box) {
    this.picture.select(box);
    this.showDetails(box);
  }

  show(subject, box) {
    this.showDetails(subject);
    if (box) this.picture.reveal(box);
    else this.picture.select(null);
  }

  showStep(index) {
    this.show({ step: this.report.steps[index], index }, this.graph.stepBoxes[index]);
  }

  showNode(index) {
    // A fusion stays one box, unless the user has opened it.
    const box = this.graph.nodeBoxes[index].at(-1);
    const isInFusion = box?.holder && !box.holder.open && !isPartition(box.holder);
    this.show({ node: this.report.nodes[index], index }, isInFusion ? box.holder : box);
  }

  // Puts a list of nodes in the summary's place, and marks them in the picture.
  list(heading, nodes) {
    this.panels.drawMatches(heading, nodes, () => this.closeList());
    this.picture.mark(nodes.flatMap((node) => this.graph.nodeBoxes[node]));
    const isFromButton = document.activeElement.matches("button");
    if (byId("summary").contains(document.activeElement)) this.opener = document.activeElement;
    byId("summary").hidden = true;
    byId("results").hidden = false;
    if (isFromButton) byId("results").querySelector("button").focus();
  }

  closeList() {
    const hadFocus = byId("results").contains(document.activeElement);
    byId("search").value = "";
    byId("summary").hidden = false;
    byId("results").hidden = true;
    this.picture.mark([]);
    if (hadFocus) (this.opener ?? byId("search")).focus();
  }

  // A node matches if every word is somewhere in what is known of it.
  search(query) {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length === 0) return this.closeList();
    const matches = (node) => {
      const text = [
        [node.name, node.operator, node.provider ?? node.fate],
        node.outputs.map((value) => value?.name),
        node.inputs.filter((value) => value?.constant).map((value) => value.name),
        node.refusals.map((refusal) => refusal.reason),
        node.steps.map((step) => this.report.steps[step].kind),
      ].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    this.list(`Search: ${query}`, this.panels.nodesWhere(matches));
  }

  switchTheme() {
    const { dataset } = document.documentElement;
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    dataset.theme = (dataset.theme ?? preferred) === "dark" ? "light" : "dark";
  }

  listen() {
    const { picture, graph } = this;
    const clicks = {
      "by-provider": () => this.colourBy(false),
      "by-time": () => this.colourBy(true),
      theme: () => this.switchTheme(),
      "zoom-in": () => picture.zoomBy(1.25),
      "zoom-out": () => picture.zoomBy(0.8),
      fit: () => picture.fit(),
      "open-all": () => {
        forEachBox(graph.root, (box) => (box.open ||= opensWithAll(box)));
        this.redraw();
      },
      reset: () => {
        openOverview(graph.root);
        this.redraw();
      },
    };
    for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);

    const search = byId("search");
    search.addEventListener("input", () => this.search(search.value));
    search.addEventListener("keydown", (event) => {
      const first = byId("results").querySelector("button.row");
      if (event.key === "Enter" && search.value) first?.click();
      if (event.key === "ArrowDown" && search.value) first?.focus();
    });
    document.addEventListener("keydown", (event) => {
      if (event.key === "/" && event.target !== search) {
        event.preventDefault();
        search.select();
      } else if (event.key === "Escape") {
        if (byId("details").hidden) this.closeList();
        else this.select(null);
      }
    });
  }
}

new Page(JSON.parse(byId("report").textContent)).start();
