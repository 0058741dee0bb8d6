// What part of the plans the charts show.

/** @typedef {LiveChart | MemoryMap} Chart */

const liveChart = new LiveChart();
const charts = [liveChart, new MemoryMap("runtime"), new MemoryMap("best")];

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
 * Moves along one axis.
 * @param {"steps" | "bytes"} axis
 * @param {number} share of the stretch that is shown
 */
function pan(axis, share) {
  const { from, to } = view[axis];
  look(axis, from + share * (to - from), to - from);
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
