// Ties the charts, the search and the table of a report to the user's hands.

/** @type {TensorTable} */
let table;

/** @type {HTMLElement | undefined} the row that the keys came from, and that Escape goes back to */
let chosenRow;

/**
 * Finds a row's tensor in the maps. The focus goes along, so that it stays in view.
 * @param {Tensor} t
 * @param {HTMLElement} row
 * @param {boolean} byKey
 */
function goToTensor(t, row, byKey) {
  const r = regions[t.region];
  const [map] = maps;
  view.selected = t.region;
  focusOn(r.start, r.end);
  map.canvas.focus({ preventScroll: true });
  byId("search").scrollIntoView({ block: "nearest" });
  map.canvas.scrollIntoView({ block: "nearest" });
  chosenRow = byKey ? row : undefined;
  if (byKey) {
    view.region = t.region;
    pointAt(map, clamp(t.producer, r.start, r.end - 1), 0);
  }
}

function search() {
  find(inputById("search").value);
  const found = new Set(hits.map((hit) => hit.region)).size;
  byId("found").textContent = sought && `${commas(found)} of ${commas(regions.length)} regions`;
  for (const map of maps) map.takeHits();
  table.filter();
  showHits(false);
  repaint();
}

/** @param {Chart} chart */
function listenToKeys(chart) {
  chart.canvas.onkeydown = (event) => {
    pressKey(chart, event);
    if (event.key !== "Escape") return;
    chosenRow?.focus();
    chosenRow = undefined;
  };
}

/**
 * Brings the pane that is in the document to life.
 * @param {ReportData} data
 */
function start(data) {
  readReport(data);
  legend("operators", colourByOperator());
  liveChart = new LiveChart();
  maps = [new MemoryMap("runtime"), new MemoryMap("best")];
  charts = [liveChart, ...maps];
  table = new TensorTable(goToTensor);
  for (const chart of charts) {
    listenToPointers(chart);
    listenToKeys(chart);
    dismissOnLeaving(chart.canvas, clearHover);
  }
  byId("zoom").onkeydown = (event) => moveView(liveChart, event);
  byId("search").oninput = search;
  byId("search").onkeydown = (event) => {
    if (event.key === "Enter") showHits(true);
  };
  byId("zoom-in").onclick = () => zoom("steps", 0.5);
  byId("zoom-out").onclick = () => zoom("steps", 2);
  byId("zoom-peak").onclick = () => focusOn(report.peak, report.peak + 1);
  byId("zoom-reset").onclick = reset;
  search();
  paint();
}

/** The buttons of a page that has several panes. */
const tabs = [...document.querySelectorAll("#tabs button")];

/**
 * Puts another pane in the document. The search goes with the user.
 * @param {number} index
 */
function openPane(index) {
  const template = /** @type {HTMLTemplateElement} */ (document.querySelectorAll("template.pane")[index]);
  const text = inputById("search")?.value ?? "";
  byId("pane").replaceWith(template.content.cloneNode(true));
  inputById("search").value = text;
  byId("pane-subject").textContent = template.dataset.subject ?? "";
  for (const [i, tab] of tabs.entries()) tab.ariaPressed = String(i === index);
  start(reports[index]);
}

const overviews = showOverviews();
for (const [i, tab] of tabs.entries()) tab.addEventListener("click", () => openPane(i));
if (tabs.length > 0) openPane(Number(byId("pane").dataset.shown));
else start(reports[0]);
dismissOnMoving(clearHover);
addEventListener("pageshow", search); // on going back, a browser restores the controls after the scripts have run
