// What part of the plans the charts show.

/** @typedef {LiveChart | MemoryMap} Chart */

/** @type {LiveChart} */
let liveChart;

/** @type {MemoryMap[]} the runtime's and the best */
let maps;

/** @type {Chart[]} */
let charts;

function paint() {
  for (const chart of charts) chart.paint();
  byId("range").textContent = `steps ${stepsText(Math.floor(view.steps.from), Math.ceil(view.steps.to))}`;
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

/**
 * Goes to the hits of a search.
 * @param {boolean} always even if they are all in view already
 */
function showHits(always) {
  if (!sought || hits.length === 0) return;
  const start = hits.reduce((first, hit) => Math.min(first, hit.start), Infinity);
  const end = hits.reduce((last, hit) => Math.max(last, hit.end), 0);
  const inView = view.steps.from <= start && end <= view.steps.to && view.bytes === whole.bytes;
  if (always || !inView) focusOn(start, end);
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
