// What is known of the selected node, kernel or edge.

const detailsView = (() => {
  const line = (...children) => html("p", {}, children);
  const section = (title, rows) =>
    rows.length > 0 && [
      html("h3", {}, title),
      html("table", {}, rows.map((cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell))))),
    ];
  const names = (title, list) => list.length > 0 && line(faint(title, " "), mono(list.join(", ")));
  const kernelRow = (kernel) => [chip(kernel.number), costText(kernel), faint(kernel.work), kernel.label];

  /** The tensors that pass through memory from the kernels of one end of `edge` to those of the other. */
  function crossings(edge) {
    const reads = boxes[edge.to].kernels.flatMap((number) => kernels[number].reads);
    const own = reads.filter((read) => read.box === edge.from);
    if (own.length > 0 || edge.shared.length > 0) return own;
    return reads.filter((read) => boxes[edge.from].kernels.includes(read.kernel));
  }

  function verdict(edge) {
    const apart = crossings(edge);
    const findings = [...Map.groupBy(apart, (read) => read.not_fused)].map(([reason, reads]) => {
      const chips = (key) => separated([...new Set(reads.map((read) => read[key]))].map(chip), " ");
      return [chips("kernel"), " → ", chips("reader"), " not fused: ", reason];
    });
    if (edge.shared.length > 0) findings.unshift(["fused in ", separated(edge.shared.map(chip), " ")]);
    if (findings.length > 0) return findings.map((finding) => html("div", {}, finding));
    const idle = [boxes[edge.from], boxes[edge.to]].find((box) => box.kernels.length === 0);
    return faint(idle ? `nothing to fuse: ${idle.title} takes no kernel` : "after simplifying, neither reads the other");
  }

  function aboutBox(box) {
    const node = box.phase === "forward" && report.nodes.find((one) => one.node === box.name);
    const neighbours = (end, other) =>
      box.edges.filter((edge) => edge[end] === box.id).map((edge) => [boxLink(boxes[edge[other]]), verdict(edge)]);
    const facts = [
      node && node.parameters > 0 && `${countText(node.parameters)} parameters`,
      node && (node.requires_grad ? "requires grad" : "requires no grad"),
      node && (node.is_leaf ? "a leaf" : "not a leaf"),
      box.backward && ["its gradient is ", boxLink(box.backward)],
      box.source !== null && ["the backward pass of ", boxLink(boxes[box.source])],
    ];
    return [
      html("h2", {}, box.title, " ", faint(box.op, " ", mono(box.type))),
      line(separated(facts.filter(Boolean), " · ")),
      names("Gives", box.outputs),
      box.phase !== "update" && [names("Reads", box.reads), names("Writes", box.writes)],
      box.kernels.length === 0 && box.op !== "input" && line(faint("No kernel: it is a view, or was simplified away.")),
      section("Computed in", box.kernels.map((number) => kernelRow(kernels[number]))),
      section("Takes from", neighbours("to", "from")),
      section("Gives to", neighbours("from", "to")),
    ];
  }

  function aboutKernel(kernel) {
    const crossing = (key) => (read) => [
      chip(read[key]),
      [read.box >= 0 && [boxLink(boxes[read.box]), " "], faint(mono(read.type))],
      ["not fused: ", read.not_fused],
    ];
    const facts = [
      flopsText(kernel.flops),
      `moves ${bytesText(kernel.bytes)}`,
      kernel.tasks > 1 && `${kernel.tasks} tasks`,
      kernel.runs > 1 && `runs ${kernel.runs} times in a call`,
      kernel.function && mono(kernel.function),
    ];
    return [
      html("h2", {}, "Kernel ", chip(kernel.number), " ", faint(kernel.work)),
      line(separated(facts.filter(Boolean), " · ")),
      kernel.seconds &&
        line(
          html("b", {}, timeText(kernel.seconds)),
          ` · ${kernel.gflops.toFixed(1)} GFLOP/s · ${kernel.gb_per_second.toFixed(1)} GB/s · `,
          `${percentText(kernel.ofLimit)} of this machine's limit on ${kernel.bound === "flops" ? "arithmetic" : "memory"}`,
        ),
      line(faint("Computes "), separated(kernel.boxes.map(boxLink), ", ")),
      names("Updates", kernel.update),
      section("Takes from", kernel.reads.map(crossing("kernel"))),
      section("Gives to", kernel.readers.map(crossing("reader"))),
    ];
  }

  const aboutEdge = (edge) => [
    html("h2", {}, boxLink(boxes[edge.from]), " → ", boxLink(boxes[edge.to])),
    line(verdict(edge)),
  ];

  function overview() {
    const costliest = kernels.toSorted((a, b) => costOf(b) - costOf(a)).slice(0, 8);
    const limits = profile?.limits;
    return [
      html("h2", {}, "Select a node, an arrow or a kernel"),
      line(
        faint(
          "Each colour is a kernel, and a thick arrow is fused. Values run down; gradients run up in red, ",
          "each beside its node. Drag to pan, and scroll with Ctrl to zoom.",
        ),
      ),
      limits && line(`The limit was ${Math.round(limits.gflops)} GFLOP/s, on ${limits.threads} of its threads.`),
      section(profile ? "The slowest kernels" : "The kernels with the most arithmetic", costliest.map(kernelRow)),
    ];
  }

  function show({ box, kernel, edge }) {
    const pane = byId("details");
    replace(pane, box ? aboutBox(box) : kernel ? aboutKernel(kernel) : edge ? aboutEdge(edge) : overview());
    pane.scrollTop = 0;
  }

  return { show };
})();
