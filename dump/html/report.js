// Ties the charts, the search and the table of a report to the user's hands.

const table = new TensorTable((region) => {
  view.selected = region;
  focusOn(regions[region].start, regions[region].end);
  byId("search").scrollIntoView({ block: "nearest" });
});

function search() {
  const text = inputById("search").value;
  find(text);
  const found = shades.filter((shade) => shade !== faded).length;
  byId("found").textContent = text.trim() && `${commas(found)} of ${commas(regions.length)} regions`;
  table.filter();
  repaint();
}

for (const chart of charts) {
  listenToPointers(chart);
  dismissTooltip(chart.canvas, clearHover);
  chart.canvas.onkeydown = (event) => pressKey(chart, event);
}
byId("zoom").onkeydown = (event) => moveView(liveChart, event);
byId("search").oninput = search;
byId("zoom-in").onclick = () => zoom("steps", 0.5);
byId("zoom-out").onclick = () => zoom("steps", 2);
byId("zoom-peak").onclick = () => focusOn(report.peak, report.peak + 1);
byId("zoom-reset").onclick = reset;
legend("operators", colourByOperator());
addEventListener("pageshow", search); // on going back, a browser restores the controls after the scripts have run
search();
paint();
