// What the charts that have the steps along the bottom share: the peak's line, and the loops.

/** The height of the bars that mark loops, in pixels. */
const loopHeight = 14;

class StepChart extends Plot {
  /**
   * @param {string} id
   * @param {ReportData} data
   */
  constructor(id, data, roomForLoops = data.loops.length > 0) {
    super(id);
    this.data = data;
    if (roomForLoops) this.top += loopHeight;
  }

  /**
   * Draws the axes, the content, and the marks of the loops and the peak.
   * @param {Span} steps
   * @param {Span} bytes
   * @param {() => void} content
   */
  drawSteps(steps, bytes, content) {
    const { data } = this;
    /** @param {number} step */
    const label = (step) => stepText(step, data);
    this.draw(steps, bytes, label, () => {
      content();
      for (const loop of this.loopsToDraw()) {
        for (const step of [loop.start, loop.end]) this.marker(step, "loop", [2, 2]);
      }
      if (data.peak >= 0) this.marker(data.peak + 0.5, "peak", [4, 3]);
    });
    for (const loop of this.loopsToDraw()) this.nameLoop(loop);
  }

  /** Returns the outermost loops that are in view. */
  loopsToDraw() {
    const loops = [];
    let outerEnd = 0;
    for (const [i, [start, end]] of this.data.loops.entries()) {
      if (end > outerEnd && end > this.xs.from && start < this.xs.to) loops.push({ start, end, number: i + 1 });
      outerEnd = Math.max(outerEnd, end);
    }
    return loops;
  }

  /**
   * Draws a loop's bar above the chart, with as much of its name as there is room for.
   * @param {{start: number, end: number, number: number}} loop
   */
  nameLoop({ start, end, number }) {
    const { pen } = this;
    const [left, right] = [start, end].map((step) => clamp(this.x(step), this.left, this.left + this.width));
    const top = this.top - loopHeight - 2;
    pen.fillStyle = colour("loop");
    pen.fillRect(left, top, Math.max(1, right - left - 1), loopHeight);
    const text = [`loop ${number}`, String(number)].find((t) => pen.measureText(t).width + 6 < right - left);
    pen.fillStyle = colour("card");
    if (text) pen.fillText(text, left + 3, top + loopHeight / 2);
  }

  /** Marks the step under the pointer. */
  markStep() {
    if (view.step >= 0) this.marker(view.step + 0.5, "muted");
  }

  /**
   * Returns the step under the pointer. The peak's line can be hit even where a step is thinner than a pixel.
   * @param {Place} place
   */
  stepAt(place) {
    const reach = 3; // pixels
    const { peak } = this.data;
    const { x } = this.valueAt(place);
    const onPeak = peak >= 0 && Math.abs(this.x(x) - this.x(peak + 0.5)) <= reach;
    return onPeak ? peak : Math.floor(x);
  }
}
