// The chart of live bytes.

/** @typedef {{steps: Float64Array, bytes: Float64Array}} Profile the steps where a sum changes, and its new values */

/**
 * @param {{start: number, end: number, bytes: number}[]} spans
 * @returns {Profile}
 */
function profileOf(spans) {
  /** @type {Map<number, number>} */
  const changes = new Map();
  for (const span of spans) {
    changes.set(span.start, (changes.get(span.start) ?? 0) + span.bytes);
    changes.set(span.end, (changes.get(span.end) ?? 0) - span.bytes);
  }
  const steps = Float64Array.from(changes.keys()).sort();
  const bytes = steps.map((step) => changes.get(step) ?? 0);
  for (let i = 1; i < bytes.length; i++) bytes[i] += bytes[i - 1];
  return { steps, bytes };
}

/** @param {{bytes: number}[]} items */
const sumOf = (items) => items.reduce((sum, item) => sum + item.bytes, 0);

/** A StepChart has the steps along the bottom. */
class StepChart extends Plot {
  markSteps() {
    if (report.peak >= 0) this.marker(report.peak + 0.5, "peak", [4, 3]);
    if (view.step >= 0) this.marker(view.step + 0.5, "muted");
  }

  /**
   * Returns the step under the pointer. The peak's line can be hit even where a step is thinner than a pixel.
   * @param {Place} place
   */
  stepAt(place) {
    const reach = 3; // pixels
    const { x } = this.valueAt(place);
    const onPeak = report.peak >= 0 && Math.abs(this.x(x) - this.x(report.peak + 0.5)) <= reach;
    return onPeak ? report.peak : Math.floor(x);
  }
}

class LiveChart extends StepChart {
  constructor() {
    super("live");
    this.live = profileOf(regions);
    const shared = overlaps.runtime.map((overlap) => ({ ...overlap, bytes: -overlap.bytes }));
    this.occupied = shared.length > 0 ? profileOf([...regions, ...shared]) : this.live;
    this.highest = this.live.bytes.reduce((a, b) => Math.max(a, b), Math.max(1, report.activations.runtime_bytes));
  }

  paint() {
    const { activations, peak } = report;
    this.draw(view.steps, { from: 0, to: this.highest * 1.16 }, commas, () => {
      if (this.occupied !== this.live) this.fill(this.live, "40");
      this.fill(this.occupied, "b0");
      this.rule(activations.runtime_bytes, "runtime", 2);
      this.rule(activations.best_bytes, "best", 2, [7, 5]);
      this.markSteps();
      if (peak >= 0) this.labelPeak();
    });
  }

  /**
   * @param {Profile} profile
   * @param {string} opacity two hex digits
   */
  fill(profile, opacity) {
    this.pen.beginPath();
    this.columns(profile).forEach((bytes, c) => {
      this.pen.rect(this.left + c, this.y(bytes), 1, this.y(0) - this.y(bytes));
    });
    this.pen.fillStyle = colour("bound") + opacity;
    this.pen.fill();
  }

  labelPeak() {
    const { pen } = this;
    const text = `peak ${size(report.peakBytes)}`;
    const width = pen.measureText(text).width + 8;
    const x = this.x(report.peak + 0.5);
    const left = x > this.left + this.width / 2 ? x - width - 2 : x + 2;
    pen.fillStyle = colour("card");
    pen.fillRect(left, this.top, width, 13);
    pen.fillStyle = colour("peak");
    pen.fillText(text, left + 4, this.top + 6);
  }

  /**
   * Returns the most bytes within each column of pixels, so that no spike is lost.
   * @param {Profile} profile
   */
  columns({ steps, bytes }) {
    const { from, to } = this.xs;
    const columns = new Float64Array(Math.ceil(this.width));
    const perColumn = (to - from) / this.width;
    for (let c = 0, i = 0; c < columns.length; c++) {
      const left = from + c * perColumn;
      while (i + 1 < steps.length && steps[i + 1] <= left) i++;
      for (let j = i; j < steps.length && steps[j] < left + perColumn; j++) columns[c] = Math.max(columns[c], bytes[j]);
    }
    return columns;
  }

  /** @param {Place} place */
  hover(place) {
    this.explain(place, this.stepAt(place));
  }

  /**
   * @param {Place} place
   * @param {number} step
   */
  explain(place, step) {
    const alive = regions.filter((r) => isLive(r, step));
    const shared = sumOf(overlaps.runtime.filter((overlap) => overlap.start <= step && step < overlap.end));
    const largest = alive.reduce((a, b) => (b.bytes > a.bytes ? b : a), alive[0]);
    view.step = step;
    showTooltip(place, `Step ${commas(step)}${step === report.peak ? ", the peak" : ""}`, [
      ["Node", describeStep(step)],
      ["Live, padded", fullSize(sumOf(alive) - shared, report.activations.accuracy)],
      ["Shared", shared > 0 ? `${fullSize(shared)}, counted once` : ""],
      ["Regions", commas(alive.length)],
      ["Largest", largest && `${shortName(heldAt(largest, step).name)}, ${size(largest.bytes)}`],
    ]);
  }
}
