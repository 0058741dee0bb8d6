// Moves a report's charts by the keyboard. The arrows pan, or else move the tooltip while there is one.

/** The share of the view that an arrow key pans by. */
const panShare = 0.2;

/** The factor by which each key zooms. */
const zoomKeys = new Map([
  ["+", 0.5],
  ["=", 0.5],
  ["-", 2],
]);

/**
 * @param {Chart} chart
 * @param {KeyboardEvent} event
 */
function pressKey(chart, event) {
  if (isShortcut(event)) return;
  const arrow = arrows.get(event.key);
  if (event.key === "Escape") {
    clearHover();
  } else if (event.key === "Enter") {
    const { from, to } = view.steps;
    const peakInView = from <= report.peak + 0.5 && report.peak + 0.5 < to;
    pointAt(chart, peakInView ? report.peak : Math.floor((from + to) / 2), 0);
  } else if (arrow && view.step >= 0) {
    event.preventDefault();
    pointAt(chart, clamp(view.step + arrow[0], whole.steps.from, whole.steps.to - 1), arrow[1]);
  } else {
    moveView(chart, event);
  }
}

/**
 * Zooms or pans. Up and down scroll the page while every offset is in view.
 * @param {Chart} chart
 * @param {KeyboardEvent} event
 */
function moveView(chart, event) {
  if (isShortcut(event)) return;
  const [right, up] = arrows.get(event.key) ?? [0, 0];
  const factor = zoomKeys.get(event.key);
  const hasOffsets = chart instanceof MemoryMap;
  if (factor) {
    zoom("steps", factor);
    if (hasOffsets) zoom("bytes", factor);
  } else if (right) {
    pan("steps", right * panShare);
  } else if (up && hasOffsets && view.bytes !== whole.bytes) {
    pan("bytes", up * panShare);
  } else if (event.key === "0") {
    reset();
  } else {
    return;
  }
  event.preventDefault();
  clearHover();
}

/**
 * Shows the tooltip of a step, and on a map that of a region there.
 * @param {Chart} chart
 * @param {number} step
 * @param {number} rise how many regions to go up from the one that was shown
 */
function pointAt(chart, step, rise) {
  reveal("steps", step + 0.5);
  if (chart instanceof MemoryMap) {
    const region = nextRegion(chart.plan, step, rise);
    if (region) {
      const middle = region[chart.plan] + region.bytes / 2;
      reveal("bytes", middle);
      chart.paint(); // for its new scales
      chart.explain(chart.placeOf(step + 0.5, middle), step, regions.indexOf(region));
      return;
    }
  }
  clearHover();
  chart.paint();
  liveChart.explain(chart.placeOf(step + 0.5, chart.ys.from), step);
}

/**
 * Picks among the regions at a step: the one that was shown or else the largest, and then so many up from it.
 * @param {Plan} plan
 * @param {number} step
 * @param {number} rise
 * @returns {Region | undefined}
 */
function nextRegion(plan, step, rise) {
  const alive = regions.filter((r) => isLive(r, step)).sort((a, b) => a[plan] - b[plan]);
  const shown = regions[view.region];
  const start = alive.includes(shown) ? shown : alive.reduce((a, b) => (b.bytes > a.bytes ? b : a), alive[0]);
  return alive[clamp(alive.indexOf(start) + rise, 0, alive.length - 1)];
}

/**
 * Pans to a value, if it is out of view.
 * @param {"steps" | "bytes"} axis
 * @param {number} value
 */
function reveal(axis, value) {
  const { from, to } = view[axis];
  if (value < from || value > to) look(axis, value - (to - from) / 2, to - from);
  repaint();
}
