// Moves a report's charts by mouse and by touch.

/** How far a finger or the mouse may slip, in pixels, before a tap or a click becomes a drag. */
const slip = 6;

/**
 * Zooms the steps with Ctrl, which a touchpad's pinch also sends, and the offsets with Shift.
 * The wheel alone is left to scroll the page.
 * @param {Chart} chart
 * @param {WheelEvent} event
 */
function wheel(chart, event) {
  const { x, y, inside } = chart.valueAt(event);
  const steps = event.ctrlKey || event.metaKey;
  const offsets = event.shiftKey && chart instanceof MemoryMap;
  if (!inside || !(steps || offsets)) return;
  event.preventDefault();
  const pixels = (event.deltaY || event.deltaX) * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
  const factor = Math.exp(clamp(pixels * 0.01, -0.5, 0.5));
  if (steps) zoom("steps", factor, x);
  if (offsets) zoom("bytes", factor, y);
  clearHover();
}

/**
 * Returns the middle of the pointers that are down, and how far apart the first two are.
 * @param {Map<number, Place>} pointers
 */
function gripOf(pointers) {
  const [a, b = a] = pointers.values();
  return {
    clientX: (a.clientX + b.clientX) / 2,
    clientY: (a.clientY + b.clientY) / 2,
    spread: Math.max(1, Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY)),
  };
}

/**
 * Keeps what was under the pointers under them: one pointer pans, and two also zoom.
 * @param {Chart} chart
 * @param {ReturnType<typeof gripOf>} before
 * @param {ReturnType<typeof gripOf>} after
 */
function follow(chart, before, after) {
  const { x, y } = chart.valueAt(before);
  const factor = before.spread / after.spread;
  zoom("steps", factor, x);
  pan("steps", (before.clientX - after.clientX) / chart.width);
  if (chart instanceof MemoryMap) {
    zoom("bytes", factor, y);
    pan("bytes", (after.clientY - before.clientY) / chart.height);
  }
}

/** @param {Chart} chart */
function listenToPointers(chart) {
  const { canvas } = chart;
  /** @type {Map<number, Place>} those that are down */
  const pointers = new Map();
  let travelled = 0;
  /** @param {Place} place */
  const hover = (place) => {
    clearHover();
    if (chart.valueAt(place).inside) chart.hover(place);
  };

  canvas.addEventListener("wheel", (event) => wheel(chart, event), { passive: false });
  canvas.ondblclick = reset;
  canvas.onclick = (event) => {
    if (travelled <= slip) hover(event);
  };
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    travelled = 0;
    pointers.set(event.pointerId, event);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onlostpointercapture = (event) => pointers.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) {
      hover(event);
      return;
    }
    travelled += Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY);
    const before = gripOf(pointers);
    pointers.set(event.pointerId, event);
    follow(chart, before, gripOf(pointers));
  };
}
