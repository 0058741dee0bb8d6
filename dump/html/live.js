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

/**
 * Returns the bytes that some region has at each step. Each counts once, however many regions share it.
 * @param {{start: number, end: number, offset: number, bytes: number}[]} spans
 * @param {Float64Array} steps at which a span starts or ends
 * @returns {Profile}
 */
function occupiedBy(spans, steps) {
  const upwards = spans.toSorted((a, b) => a.offset - b.offset);
  const bytes = steps.map((step) => {
    let [sum, counted] = [0, 0]; // every byte below the offset "counted" is in the sum already, or is free
    for (const span of upwards) {
      if (!isLive(span, step)) continue;
      const top = span.offset + span.bytes;
      sum += Math.max(0, top - Math.max(counted, span.offset));
      counted = Math.max(counted, top);
    }
    return sum;
  });
  return { steps, bytes };
}

/** @type {(profile: Profile, step: number) => number} */
const bytesAt = ({ steps, bytes }, step) => bytes[steps.findLastIndex((change) => change <= step)] ?? 0;

/** A ProfileChart draws the live bytes of any report, whether or not that is the one whose maps are shown. */
class ProfileChart extends StepChart {
  /**
   * @param {string} id
   * @param {ReportData} data
   * @param {boolean} [roomForLoops]
   */
  constructor(id, data, roomForLoops) {
    super(id, data, roomForLoops);
    const spans = data.regions.map(([, start, end, bytes, , , offset]) => ({ start, end, offset, bytes }));
    const gaps = data.gaps.map(([region, start, end, kept]) => ({ start, end, bytes: kept - spans[region].bytes }));
    this.live = profileOf([...spans, ...gaps]);
    this.occupied = data.activations.overlapped ? occupiedBy(spans, this.live.steps) : this.live;
  }

  /**
   * @param {Span} steps
   * @param {number} highest the most bytes to leave room for
   * @param {() => void} more draws over the bytes
   */
  drawProfile(steps, highest, more) {
    this.drawSteps(steps, { from: 0, to: Math.max(1, highest) * 1.16 }, () => {
      this.fill(this.occupied, "b0");
      this.rule(this.data.activations.runtime_bytes, "runtime", 2);
      more();
    });
    const { peak } = this.data;
    if (steps.from <= peak + 0.5 && peak + 0.5 <= steps.to) this.labelPeak();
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
    const text = `peak ${size(this.data.peakBytes)}`;
    const width = pen.measureText(text).width + 8;
    const x = this.x(this.data.peak + 0.5);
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
}

/** A LiveChart is the profile of the report that is shown, which follows the view and the pointer. */
class LiveChart extends ProfileChart {
  constructor() {
    super("live", report);
    this.highest = this.live.bytes.reduce((a, b) => Math.max(a, b), report.activations.runtime_bytes);
  }

  paint() {
    this.drawProfile(view.steps, this.highest, () => {
      if (this.occupied !== this.live) this.fill(this.live, "40");
      this.rule(report.activations.best_bytes, "best", 2, [7, 5]);
      this.markStep();
    });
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
    const emptyGaps = report.gaps.filter(([, start, end, kept]) => kept === 0 && isLive({ start, end }, step));
    const idle = new Set(emptyGaps.map(([region]) => region));
    const alive = regions.filter((r, i) => isLive(r, step) && !idle.has(i));
    const occupied = bytesAt(this.occupied, step);
    const shared = bytesAt(this.live, step) - occupied;
    const largest = alive.reduce((a, b) => (b.bytes > a.bytes ? b : a), alive[0]);
    const tensor = largest && heldAt(largest.held, step);
    const couldShareMore = step === report.peak && occupied > report.peakBytes;
    view.step = step;
    showTooltip(place, `Step ${stepText(step)}${step === report.peak ? ", the peak" : ""}`, [
      ["Node", describeStep(step)],
      ["In", loopsAt(step)],
      ["Live, padded", fullSize(occupied, report.activations.accuracy)],
      ["Shared", shared > 0 ? `${fullSize(shared)}, counted once` : ""],
      ["The peak", couldShareMore ? `${fullSize(report.peakBytes)}, if they shared all that they may` : ""],
      ["Regions", commas(alive.length)],
      ["Largest", tensor && `${shortName(tensor.name)}, ${size(tensor.bytes)}`],
    ]);
  }
}

/** Draws every pane's profile on one scale of bytes, if the page sets them side by side. */
function showOverviews() {
  if (!byId("overview-0")) return [];
  const roomForLoops = reports.some((data) => data.loops.length > 0);
  const overviews = reports.map((data, i) => new ProfileChart(`overview-${i}`, data, roomForLoops));
  const highest = Math.max(...reports.map((data) => data.activations.runtime_bytes));
  const paintAll = () => {
    for (const chart of overviews) chart.drawProfile(stepsOf(chart.data), highest, () => {});
  };
  oncePerFrame(paintAll)();
  return overviews;
}
