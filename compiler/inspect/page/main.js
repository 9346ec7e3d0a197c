// The header, and keeping every view in step with the address.

function showHeader() {
  const total = (figure, what) => html("span", {}, html("b", {}, figure), " ", what);
  document.title = `${report.name}: ${report.entry}`;
  replace(byId("title"), report.name, " ", faint(report.entry));
  replace(
    byId("totals"),
    profile && total(timeText(profile.seconds), "a call"),
    total(countText(kernels.length), "kernels"),
    total(flopsText(entry.flops), ""),
    total(countText(report.parameters), "parameters"),
    total(bytesText(entry.arena_bytes), "arena"),
    Object.entries(report.dims).map(([name, size]) => html("span", {}, `${name} = ${size}`)),
    html("span", {}, report.target),
  );
}

function offerSearch() {
  const search = byId("search");
  replace(byId("names"), boxes.map((box) => html("option", { value: box.title })));
  search.onchange = () => {
    const found = boxes.filter(({ title }) => title.toLowerCase().includes(search.value.toLowerCase()));
    if (search.value && found[0]) select(placeOfBox(found.find(({ title }) => title === search.value) ?? found[0]));
  };
  document.onkeydown = (event) => {
    if (event.target === search || event.ctrlKey || event.metaKey || event.altKey) return;
    const step = { "[": -1, "]": 1 }[event.key];
    const next = step && kernels[([...readSelection().kernels][0] ?? -1) + step];
    if (next) select({ kernel: next.number });
    if (event.key === "Escape") select({});
    if (event.key === "/") {
      event.preventDefault();
      search.select();
    }
  };
}

async function start() {
  showHeader();
  offerSearch();
  const views = [graphView, kernelTable, timeline, detailsView, await makeListingView()];
  const show = () => {
    const selection = readSelection();
    for (const view of ["graph", "kernels"]) {
      byId(view).hidden = selection.view !== view;
      byId(`show-${view}`).classList.toggle("chosen", selection.view === view);
      byId(`show-${view}`).onclick = () => change({ view });
    }
    byId("zoom").hidden = selection.view !== "graph";
    for (const view of views) view.show(selection);
  };
  addEventListener("hashchange", show);
  byId("whole").onchange = show;
  show();
}

const started = start();
