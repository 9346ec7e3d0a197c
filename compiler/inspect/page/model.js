// The report, the selection, and what every view builds with. Names reach the page only as text nodes.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const entry = report.entries[report.entry];
const { boxes, edges } = entry.graph;
const { kernels } = entry;
const { profile } = report;

for (const [id, box] of boxes.entries()) Object.assign(box, { id, edges: [] });
for (const kernel of kernels) Object.assign(kernel, { boxes: [], readers: [] });
for (const { number, seconds, gflops, gb_per_second, limit_seconds, bound } of profile?.kernels ?? []) {
  Object.assign(kernels[number], { seconds, gflops, gb_per_second, ofLimit: limit_seconds / seconds, bound });
}
for (const box of boxes) {
  for (const number of box.kernels) kernels[number].boxes.push(box);
  if (box.source !== null) boxes[box.source].backward = box;
}
for (const kernel of kernels) {
  for (const read of kernel.reads) kernels[read.kernel].readers.push(Object.assign(read, { reader: kernel.number }));
}
for (const [id, edge] of edges.entries()) {
  const [from, to] = [boxes[edge.from], boxes[edge.to]];
  Object.assign(edge, { id, shared: from.kernels.filter((number) => to.kernels.includes(number)) });
  from.edges.push(edge);
  to.edges.push(edge);
}

/** What a kernel costs: its time if that was measured, or else its arithmetic. */
const costOf = (kernel) => (profile ? (kernel.seconds ?? 0) : kernel.runs * kernel.flops);
const costText = (kernel) => (profile ? timeText(costOf(kernel)) : flopsText(costOf(kernel)));

// The address holds the selection, so that links can be shared and the browser's Back button works.

const placeOfBox = (box) => ({ node: box.name, phase: box.phase });

function readSelection() {
  const words = new URLSearchParams(location.hash.slice(1));
  const box = boxes.find((box) => box.name === words.get("node") && box.phase === (words.get("phase") ?? "forward"));
  const [kernel, edge] = [kernels[words.get("kernel")], edges[words.get("edge")]];
  const chosenBoxes = box ? [box] : edge ? [boxes[edge.from], boxes[edge.to]] : [];
  const chosenKernels = kernel ? [kernel.number] : chosenBoxes.flatMap((box) => box.kernels);
  return {
    box,
    kernel,
    edge,
    boxes: new Set(chosenBoxes.map((box) => box.id)),
    kernels: new Set(chosenKernels.toSorted((a, b) => a - b)),
    stage: words.get("stage") ?? "fuse",
    view: words.get("view") ?? "graph",
  };
}

/** Changes only the given words of the address. */
function change(changes, without = []) {
  const words = new URLSearchParams(location.hash.slice(1));
  for (const key of without) words.delete(key);
  for (const [key, value] of Object.entries(changes)) words.set(key, value);
  location.hash = words.toString();
}

const select = (place) => change(place, ["node", "phase", "kernel", "edge"]);

// Elements. `attributes` may have `hue` for a kernel's colour, and `selects` for a place that a click selects.

function fill(element, { hue, selects, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (hue !== undefined) element.style.setProperty("--hue", 360 * report.hues[hue]);
  if (selects) {
    element.addEventListener("click", (event) => {
      event.preventDefault();
      event.stopPropagation();
      select(selects);
    });
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const replace = (element, ...children) => (element.replaceChildren(), fill(element, {}, children));

const faint = (...children) => html("span", { class: "faint" }, children);
const mono = (...children) => html("span", { class: "mono" }, children);
const separated = (items, separator) => items.map((item, i) => [i > 0 && separator, item]);
const link = (place, attributes, text) =>
  html("a", { href: `#${new URLSearchParams(place)}`, selects: place, ...attributes }, text);
const boxLink = (box) => link(placeOfBox(box), { class: "mono" }, box.title);
const chip = (number) => link({ kernel: number }, { class: "chip", hue: number, title: kernels[number].label }, number);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; ++unit) value /= step;
  return `${Number(value.toPrecision(3))} ${units[unit]}`;
}

const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);
const flopsText = (flops) => scaled(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const timeText = (seconds) => scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]);
const percentText = (share) => `${Math.round(100 * share)}%`;
const countText = (count) => count.toLocaleString("en");
