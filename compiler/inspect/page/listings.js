// The selection's lines at each stage of the compiler.

async function makeListingView() {
  const bytes = Uint8Array.from(atob(byId("listings").textContent), (letter) => letter.charCodeAt(0));
  const stages = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  const pane = byId("listing");
  // Past this many lines, colouring would make a click slow.
  const mostColoured = 1500;
  const kinds = {
    quoted: /"(?:[^"\\]|\\.)*"/,
    value: /%[\w.#]+/,
    type: /(?:tensor|vector)<[^>]*>/,
    op: /\b(?:graph|llvm|arith|vector|scf|math|nvvm)\.[\w.]+|^\t[a-z][\w.]*/,
  };
  const tokens = new RegExp(Object.values(kinds).map(({ source }) => `(${source})`).join("|"), "g");

  function coloured(text) {
    const parts = [];
    let done = 0;
    for (const match of text.matchAll(tokens)) {
      const kind = Object.keys(kinds)[match.findLastIndex(Boolean) - 1];
      parts.push(text.slice(done, match.index), html("span", { class: kind }, match[0]));
      done = match.index + match[0].length;
    }
    return [parts, text.slice(done)];
  }

  /** The selection's own lines, within the whole of their kernels once there are any. */
  function graphLines(stage, selection) {
    const lines = stage.text.split("\n");
    const fused = stage.kernels.length > 0;
    const own = selection.kernel && !fused ? new Set(selection.kernel.boxes.map(({ id }) => id)) : selection.boxes;
    const inKernels = new Set();
    for (const number of fused ? selection.kernels : []) {
      for (let [i, last] = stage.kernels[number]; i <= last; ++i) inKernels.add(i);
    }
    const whole = byId("whole").checked || own.size + selection.kernels.size === 0;
    const isMarked = (i) => own.has(stage.boxes[i]) || (whole && selection.kernel && inKernels.has(i));
    const shown = [...lines.keys()].filter((i) => whole || isMarked(i) || inKernels.has(i));
    if (shown.length === 0) return html("p", { class: "faint" }, "It has no ops at this stage.");
    const draw = (i, place) => {
      const box = boxes[stage.boxes[i]];
      const marked = (whole || fused) && isMarked(i);
      return [
        place > 0 && shown[place - 1] < i - 1 && html("div", { class: "gap" }, "  ⋮"),
        html(
          "div",
          { class: marked ? "own" : "", ...(box && { title: box.title, "data-box": box.id }) },
          shown.length > mostColoured ? lines[i] : coloured(lines[i]),
        ),
      ];
    };
    return html("pre", {}, shown.map(draw));
  }

  function functionLines(stage, selection) {
    if (selection.kernels.size === 0) return html("p", { class: "faint" }, "Select a kernel, or a node that has one.");
    const users = Map.groupBy(selection.kernels, (number) => kernels[number].function);
    // The function of a parallel loop calls others.
    for (const name of users.keys()) {
      for (const [called] of stage.functions[name]?.matchAll(/\bkernel\d+\w*/g) ?? []) {
        if (called in stage.functions && !users.has(called)) users.set(called, []);
      }
    }
    let room = mostColoured;
    return [...users].map(([name, numbers]) => {
      const text = stage.functions[name] ?? "";
      const lines = text.split("\n");
      room -= lines.length;
      return [
        html("p", {}, separated(numbers.map(chip), " "), " ", mono(name)),
        html("pre", {}, room < 0 ? html("div", {}, text) : lines.map((line) => html("div", {}, coloured(line)))),
      ];
    });
  }

  const tabs = stages.map((stage, i) => {
    const unchanged = stage.text && stage.text === stages[i - 1]?.text;
    const tab = html("button", { class: unchanged ? "unchanged" : "", title: report.stages[stage.name] }, stage.name);
    tab.onclick = () => change({ stage: stage.name });
    return tab;
  });
  replace(byId("stages"), tabs);
  pane.onclick = ({ target }) => {
    const box = boxes[target.closest("[data-box]")?.dataset.box];
    if (box && getSelection().isCollapsed) select(placeOfBox(box));
  };

  function show(selection) {
    const place = Math.max(stages.findIndex(({ name }) => name === selection.stage), 0);
    const stage = stages[place];
    for (const [i, tab] of tabs.entries()) tab.classList.toggle("chosen", i === place);
    replace(byId("stage-summary"), report.stages[stage.name], tabs[place].matches(".unchanged") && " (no change here)");
    byId("whole").parentElement.hidden = !stage.text;
    replace(pane, (stage.text ? graphLines : functionLines)(stage, selection));
    const first = pane.querySelector(".own");
    pane.scrollTo(0, 0);
    if (first?.getBoundingClientRect().bottom > pane.getBoundingClientRect().bottom) {
      first.scrollIntoView({ block: "center", inline: "start" });
    }
  }

  return { show };
}
