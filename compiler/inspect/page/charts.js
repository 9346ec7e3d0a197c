// The kernels in run order: as a table, and along the foot of the page with the arena above them.

const kernelTable = (() => {
  const figure = (title, value, text) => ({ title, value, text, class: "number" });
  const measured = (title, key, text) => figure(title, (kernel) => kernel[key] ?? 0, text);
  const columns = [
    { title: "Kernel", value: (kernel) => kernel.number, text: chip, class: "" },
    ...(profile
      ? [
          measured("Time", "seconds", timeText),
          measured("GFLOP/s", "gflops", (rate) => rate.toFixed(1)),
          measured("GB/s", "gb_per_second", (rate) => rate.toFixed(1)),
          measured("Of limit", "ofLimit", percentText),
        ]
      : [figure("Arithmetic", costOf, flopsText), figure("Moves", (kernel) => kernel.runs * kernel.bytes, bytesText)]),
    { title: "Work", value: (kernel) => kernel.work, text: faint, class: "" },
    { title: "Nodes", value: (kernel) => kernel.label, text: String, class: "" },
  ];
  const rows = kernels.map((kernel) =>
    html(
      "tr",
      { selects: { kernel: kernel.number } },
      columns.map((column) => html("td", { class: column.class }, column.text(column.value(kernel)))),
    ),
  );
  const body = html("tbody", {}, rows);

  function heading(column) {
    const cell = html("th", { class: column.class, title: "Sort by this" }, column.title);
    const direction = column.class === "number" ? -1 : 1;
    const compare = (a, b) => direction * ((column.value(a) > column.value(b)) - (column.value(a) < column.value(b)));
    cell.onclick = () => replace(body, kernels.toSorted(compare).map(({ number }) => rows[number]));
    return cell;
  }
  byId("kernels").append(html("table", {}, html("thead", {}, html("tr", {}, columns.map(heading))), body));

  function show(selection) {
    for (const [number, row] of rows.entries()) row.classList.toggle("selected", selection.kernels.has(number));
    rows[[...selection.kernels][0]]?.scrollIntoView({ block: "nearest" });
  }

  return { show };
})();

const timeline = (() => {
  // Sizes are shares of this height, as SVG loses precision in large numbers.
  const height = 100;
  const chart = (id, ...children) =>
    svg("svg", { id, viewBox: `0 0 ${kernels.length} ${height}`, preserveAspectRatio: "none" }, children);
  const drawColumns = () =>
    kernels.map((kernel) =>
      svg(
        "rect",
        { class: "column", x: kernel.number, width: 1, height, selects: { kernel: kernel.number } },
        svg("title", {}, `Kernel ${kernel.number}: ${kernel.label}\n${costText(kernel)}`),
      ),
    );

  const tensors = entry.arena.map(({ offset, bytes, first, last, type, box }) =>
    svg(
      "rect",
      {
        class: "block",
        hue: first,
        x: first,
        width: last - first + 1,
        y: height * (1 - (offset + bytes) / entry.arena_bytes),
        height: (height * bytes) / entry.arena_bytes,
        selects: box >= 0 ? placeOfBox(boxes[box]) : { kernel: first },
      },
      svg("title", {}, boxes[box]?.title, ` ${type}\n${bytesText(bytes)} at ${offset}, kernels ${first} to ${last}`),
    ),
  );
  const highest = kernels.reduce((most, kernel) => Math.max(most, costOf(kernel)), Number.MIN_VALUE);
  const bars = kernels.map((kernel) => {
    const [x, tall] = [kernel.number, (height * costOf(kernel)) / highest];
    return svg("rect", { class: "block", hue: x, x, width: 1, y: height - tall, height: tall });
  });
  const columns = [drawColumns(), drawColumns()];
  replace(
    byId("timeline"),
    html("div", {}, html("h3", {}, "Arena"), faint("Each tensor's place, from its writer to its last reader")),
    chart("arena", columns[0], tensors),
    html("div", {}, html("h3", {}, profile ? "Time" : "Arithmetic"), faint("of each kernel")),
    chart("costs", bars, columns[1]),
  );

  function show(selection) {
    for (const row of columns) {
      for (const [number, column] of row.entries()) column.classList.toggle("selected", selection.kernels.has(number));
    }
    for (const [i, { box, first }] of entry.arena.entries()) {
      tensors[i].classList.toggle("selected", selection.boxes.has(box) || selection.kernel?.number === first);
    }
  }

  return { show };
})();
