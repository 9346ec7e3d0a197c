// The graph, at the places that Graphviz gave it, with zooming and panning.

const graphView = (() => {
  const pane = byId("graph");
  const margin = 24;
  const narrowestBand = 23;
  const [, , width, height] = report.layout.bb.split(",").map(Number);
  const pointAt = (text) => {
    const [x, y] = text.split(",").slice(-2).map(Number);
    return { x, y: height - y };
  };

  const frames = [];
  for (const placed of report.layout.objects ?? []) {
    if (!placed.pos) continue;
    frames[placed.name.slice(1)] = { ...pointAt(placed.pos), w: 72 * placed.width, h: 72 * placed.height };
  }

  const clipped = (text, room) => (text.length <= room ? text : `…${text.slice(1 - room)}`);

  function drawBox(box) {
    const { x, y, w, h } = frames[box.id];
    // If there is not room for all its kernels, the costliest show, and a last band counts the others.
    const room = Math.floor(w / narrowestBand);
    const others = box.kernels.length > room ? box.kernels.length - room + 1 : 0;
    const byCost = box.kernels.toSorted((a, b) => costOf(kernels[b]) - costOf(kernels[a]));
    const bands = byCost.slice(0, byCost.length - others).sort((a, b) => a - b);
    const labels = others ? [...bands, `+${others}`] : bands;
    const step = w / labels.length;
    const caption = [box.op, box.type].join(" ").trim();
    return svg(
      "g",
      {
        class: `box ${box.phase} ${box.outputs.length ? "output" : ""}`,
        transform: `translate(${x - w / 2} ${y - h / 2})`,
        selects: placeOfBox(box),
      },
      svg("title", {}, box.title),
      svg(
        "g",
        { "clip-path": "inset(0 round 6px)" },
        svg("rect", { class: "plain", width: w, height: h }),
        bands.map((number, i) => svg("rect", { class: "band", hue: number, x: i * step, width: step, height: h })),
      ),
      svg("rect", { class: "frame", width: w, height: h, rx: 6 }),
      svg("text", { class: "title", x: w / 2, y: bands.length ? 16 : 21 }, clipped(box.title, Math.floor(w / 7.3) - 1)),
      svg("text", { x: w / 2, y: bands.length ? 29 : 35 }, clipped(caption, Math.floor(w / 6.1) - 1)),
      labels.map((label, i) => svg("text", { class: "numbers", x: (i + 0.5) * step, y: 42 }, label)),
    );
  }

  const pathThrough = (points) => points.map(({ x, y }, i) => `${["M", "C"][i] ?? ""}${x} ${y}`).join(" ");

  /** `points` are those of Bézier curves, from the tail to the head. */
  function drawEdge(edge, points, kind) {
    const tip = points.at(-1);
    const before = points.findLast(({ x, y }) => Math.hypot(x - tip.x, y - tip.y) > 3) ?? points[0];
    const angle = (Math.atan2(tip.y - before.y, tip.x - before.x) * 180) / Math.PI;
    return svg(
      "g",
      { class: `edge ${kind} ${edge.shared.length ? "fused" : ""}`, selects: { edge: edge.id } },
      svg("path", { class: "line", d: pathThrough(points) }),
      svg("polygon", { points: "2,0 -7,-4.5 -7,4.5", transform: `translate(${tip.x} ${tip.y}) rotate(${angle})` }),
      svg("path", { class: "target", d: pathThrough(points) }),
    );
  }

  /** An edge that the layout left out, drawn from side to side while one of its ends is selected. */
  function drawLooseEdge(edge) {
    const [from, to] = [frames[edge.from], frames[edge.to]];
    const side = to.x > from.x ? 1 : -1;
    const start = { x: from.x + (side * from.w) / 2, y: from.y + 8 };
    const end = { x: to.x - (side * to.w) / 2, y: to.y - 8 };
    const bend = side * Math.max(30, Math.abs(end.x - start.x) / 2);
    return drawEdge(edge, [start, { ...start, x: start.x + bend }, { ...end, x: end.x - bend }, end], "loose");
  }

  const drawnEdges = new Map();
  const origins = [];
  for (const placed of report.layout.edges ?? []) {
    if (!placed.pos) continue;
    const points = placed.pos.split(" ").filter((word) => !/^[se],/.test(word)).map(pointAt);
    const edge = edges[placed.id?.slice(1)];
    if (edge) drawnEdges.set(edge, drawEdge(edge, edge.kind === "gradient" ? points.reverse() : points, edge.kind));
    else origins.push(svg("path", { class: "origin", d: pathThrough(points) }));
  }
  const drawnBoxes = boxes.map(drawBox);
  const looseEdges = svg("g");
  const size = { x: width + 2 * margin, y: height + 2 * margin };
  const picture = svg(
    "svg",
    { viewBox: `${-margin} ${-margin} ${size.x} ${size.y}` },
    origins,
    [...drawnEdges.values()],
    looseEdges,
    drawnBoxes,
  );
  pane.append(picture);

  let scale = 1;

  /** Keeps the point of the picture that is at `x` and `y` of the pane in place. */
  function zoomTo(wanted, x = pane.clientWidth / 2, y = pane.clientHeight / 2) {
    const next = Math.min(Math.max(wanted, 0.02), 3);
    const [left, top] = [((pane.scrollLeft + x) * next) / scale - x, ((pane.scrollTop + y) * next) / scale - y];
    scale = next;
    fill(picture, { width: size.x * scale, height: size.y * scale }, []);
    pane.scrollTo(left, top);
  }

  const fittingWidth = () => (pane.clientWidth - 20) / size.x;
  zoomTo(Math.min(Math.max(fittingWidth(), 0.9), 1.15), 0, 0);
  drawnBoxes[0]?.scrollIntoView({ block: "nearest", inline: "center" });
  pane.scrollTop = 0;
  byId("zoom-in").onclick = () => zoomTo(scale * 1.3);
  byId("zoom-out").onclick = () => zoomTo(scale / 1.3);
  byId("zoom-fit").onclick = () => zoomTo(Math.min(fittingWidth(), (pane.clientHeight - 4) / size.y, 1.5));
  pane.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = pane.getBoundingClientRect();
    zoomTo(scale * Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
  });

  let dragged = 0;
  pane.onpointerdown = () => (dragged = 0);
  pane.onpointermove = (event) => {
    if (event.buttons !== 1 || event.pointerType !== "mouse") return;
    dragged += Math.hypot(event.movementX, event.movementY);
    pane.scrollBy(-event.movementX, -event.movementY);
  };
  pane.addEventListener("click", (event) => dragged > 4 && event.stopPropagation(), { capture: true });
  pane.onclick = () => select({});

  /** Brings one of the boxes into the middle, beside its gradient if both fit, unless one is in view already. */
  function reveal(some) {
    const room = pane.getBoundingClientRect();
    const placeOf = (box) => drawnBoxes[box.id].getBoundingClientRect();
    const inView = ({ top, bottom, left, right }) =>
      top >= room.top && bottom <= room.bottom && left >= room.left && right <= room.right;
    if (some.length === 0 || some.map(placeOf).some(inView)) return;
    const box = some.at(-1);
    const [own, twin] = [placeOf(box), placeOf(box.backward ?? boxes[box.source] ?? box)];
    const both = { left: Math.min(own.left, twin.left), right: Math.max(own.right, twin.right) };
    const { left, right } = both.right - both.left < pane.clientWidth ? both : own;
    pane.scrollBy((left + right - room.left - room.right) / 2, (own.top + own.bottom - room.top - room.bottom) / 2);
  }

  function show({ box, kernel, edge, boxes: chosen }) {
    const related = kernel?.boxes ?? [box?.backward, boxes[box?.source]];
    for (const [id, drawn] of drawnBoxes.entries()) {
      drawn.classList.toggle("selected", chosen.has(id));
      drawn.classList.toggle("related", related.includes(boxes[id]));
    }
    for (const [one, drawn] of drawnEdges) drawn.classList.toggle("selected", one === edge);
    const isLoose = ({ kind, from, to }) =>
      kind === "saved" ? boxes[to].source !== from : kind === "update" && chosen.has(to);
    replace(looseEdges, (edge ? [edge] : (box?.edges ?? [])).filter(isLoose).map(drawLooseEdge));
    reveal(kernel?.boxes.filter(({ phase }) => phase !== "update") ?? [...chosen].map((id) => boxes[id]));
  }

  return { show };
})();
