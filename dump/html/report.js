// Ties the charts, the search and the table of a report to the user's hands.

const charts = [new LiveChart("live"), new MemoryMap("runtime"), new MemoryMap("best")];

function paint() {
  for (const chart of charts) chart.paint();
  byId("range").textContent = `steps ${commas(Math.floor(view.steps.from))} to ${commas(Math.ceil(view.steps.to) - 1)}`;
}

const repaint = oncePerFrame(paint);

/**
 * Shows a stretch of one axis, as far as there is something to see.
 * @param {"steps" | "bytes"} axis
 * @param {number} from
 * @param {number} length
 */
function look(axis, from, length) {
  const all = whole[axis];
  const shown = Math.min(length, all.to - all.from);
  const first = clamp(from, all.from, all.to - shown);
  view[axis] = shown < all.to - all.from ? { from: first, to: first + shown } : all;
  repaint();
}

/**
 * Scales one axis about a point that stays where it is.
 * @param {"steps" | "bytes"} axis
 * @param {number} factor below 1 to zoom in
 */
function zoom(axis, factor, about = (view[axis].from + view[axis].to) / 2) {
  const { from, to } = view[axis];
  const shortest = Math.max(axis === "steps" ? 2 : 16, to * 2 ** -40); // beyond that, numbers lose their precision
  const length = Math.max((to - from) * factor, shortest);
  look(axis, about - ((about - from) * length) / (to - from), length);
}

/**
 * Shows some steps with their surroundings, at every offset.
 * @param {number} start
 * @param {number} end
 */
function focusOn(start, end) {
  const margin = Math.max(8, (end - start) / 2);
  view.bytes = whole.bytes;
  look("steps", start - margin, end - start + 2 * margin);
}

function reset() {
  Object.assign(view, whole, { selected: -1 });
  repaint();
}

function clearHover() {
  view.region = -1;
  view.step = -1;
  hideTooltip();
  repaint();
}

/**
 * @param {LiveChart | MemoryMap} chart
 * @param {WheelEvent} event
 */
function wheel(chart, event) {
  const { x, y, inside } = chart.valueAt(event);
  const delta = (event.deltaY || event.deltaX) * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
  const offsets = chart instanceof MemoryMap && (event.shiftKey || event.ctrlKey);
  const nothingToZoomOut = view.steps === whole.steps && !offsets && delta > 0;
  if (!inside || nothingToZoomOut) return; // let the page scroll
  event.preventDefault();
  const factor = Math.exp(clamp(delta * (event.ctrlKey ? 0.01 : 0.003), -0.5, 0.5)); // a pinch comes as Ctrl, in small steps
  if (offsets) zoom("bytes", factor, y);
  if (!offsets || event.ctrlKey) zoom("steps", factor, x);
  clearHover();
}

/** @param {LiveChart | MemoryMap} chart */
function listen(chart) {
  const { canvas } = chart;
  /** @type {{x: number, y: number} | null} the point that is being dragged */
  let grip = null;
  canvas.addEventListener("wheel", (event) => wheel(chart, event), { passive: false });
  canvas.ondblclick = reset;
  canvas.onpointerleave = clearHover;
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    grip = chart.valueAt(event);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onlostpointercapture = () => {
    grip = null;
  };
  canvas.onpointermove = (event) => {
    const { xs, ys } = chart;
    const at = chart.valueAt(event);
    clearHover();
    if (grip) {
      look("steps", xs.from + grip.x - at.x, xs.to - xs.from);
      if (chart instanceof MemoryMap) look("bytes", ys.from + grip.y - at.y, ys.to - ys.from);
    } else if (at.inside) {
      chart.hover(event);
    }
  };
}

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

charts.forEach(listen);
byId("search").oninput = search;
byId("zoom-in").onclick = () => zoom("steps", 0.5);
byId("zoom-out").onclick = () => zoom("steps", 2);
byId("zoom-peak").onclick = () => focusOn(report.peak, report.peak + 1);
byId("zoom-reset").onclick = reset;
legend("operators", colourByOperator());
search(); // a browser may have restored the text
paint();
