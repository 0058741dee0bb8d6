// A chart of a sweep. A run is the points that differ only in the dimension along the bottom.
// One run gets all of the chart's curves. Several get one curve each, so that a dot belongs to one point.

/**
 * @typedef {{dims: Record<string, number>, activations: Activations, kv_cache?: {bytes: number},
 *   ram?: {bytes: number, limit_bytes: number, limit_name?: string, accuracy: string},
 *   total_bytes: number, total_accuracy: string}} Point
 * @typedef {{point: Point, x: number, run: number}} Stop a point, its place along the bottom, and its run's index
 * @typedef {{name: string, colour: string, width: number, dashes?: number[], bytes: (p: Point) => number}} Curve
 */

/** @type {{swept: string[] | null, replay: boolean, points: Point[]}} */
const sweep = JSON.parse(byId("data").textContent);
const swept = sweep.swept ?? [];

/**
 * @param {Point} point
 * @param {string[]} dims
 */
const describePoint = (point, dims) => dims.map((dim) => `${dim}=${point.dims[dim]}`).join(" ");

// The fastest dimension runs along the bottom, with its values evenly spaced.
// In a replay the order matters, so the requests do.
const across = sweep.replay ? undefined : swept.at(-1);
const values = sweep.points.map((point, i) => (across ? point.dims[across] : i + 1));
const ticks = [...new Set(values)].sort((a, b) => a - b);
const places = new Map(ticks.map((value, x) => [value, x]));

/** Each setting of the slower dimensions is a run. */
const runs = Array.from(
  Map.groupBy(sweep.points.keys(), (i) => (across ? describePoint(sweep.points[i], swept.slice(0, -1)) : "")),
  ([name, indices], run) => {
    const stops = indices.map((i) => ({ point: sweep.points[i], x: places.get(values[i]) ?? 0, run }));
    return { name, stops: stops.sort((a, b) => a.x - b.x), colour: `series-${run % 9}` };
  },
);
const stops = runs.flatMap((run) => run.stops);

/** @type {Stop | undefined} the one whose figures are shown */
let chosen;

function clearChoice() {
  chosen = undefined;
  hideTooltip();
  repaintCurves();
}

/** The height of a line of text, in pixels. */
const labelHeight = 12;

class CurveChart extends Plot {
  /** A chart grows until it can name so many runs. Of more it names some, evenly spread. */
  static mostLabels = 64;

  /** Where the highest figure is so many times the lowest, the scale starts at 0 or is logarithmic. */
  static wideRange = 4;

  /**
   * @param {string} id
   * @param {Curve[]} curves
   * @param {(p: Point) => string} accuracy
   */
  constructor(id, curves, accuracy) {
    super(id);
    this.curves = curves;
    this.accuracy = accuracy;
    this.shown = runs.length > 1 ? curves.slice(0, 1) : curves;
    this.logarithmic = false;
    this.tickGap = 8;
    this.scaleNote = element("li");
    if (runs.length > 1) {
      this.right += 6.5 * runs.reduce((most, run) => Math.max(most, run.name.length), 0) + 12;
      this.canvas.style.minHeight = `${Math.min(runs.length, CurveChart.mostLabels) * labelHeight + 48}px`;
      if (curves.length > 1) byId(`${id}-legend`).append(...curves.map((curve) => this.choiceOf(curve)));
    } else {
      const entries = curves.map((c) => [c.name, c.colour]);
      legend(`${id}-legend`, entries);
    }
    byId(`${id}-legend`).append(this.scaleNote);
    this.canvas.onpointermove = (event) => {
      if (event.pointerType !== "touch") this.hover(event);
    };
    this.canvas.onclick = (event) => this.hover(event);
    this.canvas.onkeydown = (event) => this.pressKey(event);
    dismissOnLeaving(this.canvas, clearChoice);
  }

  /**
   * Returns the legend's button that shows a curve.
   * @param {Curve} curve
   */
  choiceOf(curve) {
    const radio = document.createElement("input");
    Object.assign(radio, {
      type: "radio",
      name: this.canvas.id,
      autocomplete: "off",
      checked: curve === this.shown[0],
    });
    radio.onchange = () => {
      this.shown = [curve];
      repaintCurves();
    };
    return element("li", element("label", radio, ` ${curve.name}`));
  }

  /** @param {number} bytes */
  y(bytes) {
    if (!this.logarithmic) return super.y(bytes);
    const { from, to } = this.ys;
    return this.top + (this.height * Math.log(to / bytes)) / Math.log(to / from);
  }

  /**
   * Returns where a dot is, in CSS pixels. The runs stand a little apart, so that equal figures do not hide one another.
   * @param {Stop} stop
   * @param {Curve} curve
   */
  dot(stop, curve) {
    const apart = Math.min(6, (0.6 * (this.x(1) - this.x(0))) / runs.length);
    return [this.x(stop.x) + (stop.run - (runs.length - 1) / 2) * apart, this.y(curve.bytes(stop.point))];
  }

  /** @param {Place} place */
  hover(place) {
    const box = this.canvas.getBoundingClientRect();
    /** @type {(dot: number[]) => number} */
    const away = ([x, y]) => Math.hypot(box.left + x - place.clientX, box.top + y - place.clientY);
    const distances = stops.map((stop) => Math.min(...this.shown.map((curve) => away(this.dot(stop, curve)))));
    const least = distances.reduce((a, b) => Math.min(a, b));
    this.explain(place, stops[distances.indexOf(least)]);
  }

  /**
   * Left and right go along a run, and up and down from one run to the next.
   * @param {KeyboardEvent} event
   */
  pressKey(event) {
    if (event.key === "Escape") clearChoice();
    const move = event.key === "Enter" ? [0, 0] : arrows.get(event.key);
    if (!move || isShortcut(event)) return;
    event.preventDefault();
    let stop = stops[0];
    if (chosen) {
      const next = runs[clamp(chosen.run + move[1], 0, runs.length - 1)].stops;
      stop = next[clamp(runs[chosen.run].stops.indexOf(chosen) + move[0], 0, next.length - 1)];
    }
    const box = this.canvas.getBoundingClientRect();
    const [x, y] = this.dot(stop, this.shown[0]);
    this.explain({ clientX: box.left + x, clientY: box.top + y }, stop);
  }

  /**
   * Shows the figures of a point, and those of other runs' dots that its own still hides.
   * @param {Place} place
   * @param {Stop} stop
   */
  explain(place, stop) {
    const facts = this.curves.map((c) => [c.name, fullSize(c.bytes(stop.point), this.accuracy(stop.point))]);
    const [curve] = this.shown;
    const [x, y] = this.dot(stop, curve);
    /** @type {(dot: number[]) => boolean} */
    const coincides = (dot) => Math.hypot(dot[0] - x, dot[1] - y) < 2;
    const hidden = stops.filter((other) => other.run !== stop.run && coincides(this.dot(other, curve)));
    const mostListed = 8;
    for (const { point } of hidden.slice(0, mostListed)) {
      facts.push(["also here", `${describePoint(point, swept)}: ${curve.name} ${size(curve.bytes(point))}`]);
    }
    chosen = stop;
    showTooltip(place, describePoint(stop.point, swept), facts);
    repaintCurves();
  }

  /** Reports whether the curves' ends are more evenly spread by ratio than by difference, as for 1, 2, 4 and 8. */
  endsMultiply() {
    const ends = runs.map((run) => this.shown[0].bytes(run.stops[run.stops.length - 1].point)).sort((a, b) => a - b);
    const [low, high] = [ends[0], ends[ends.length - 1]];
    const median = (ends[(ends.length - 1) >> 1] + ends[ends.length >> 1]) / 2;
    return Math.abs(median - Math.sqrt(low * high)) < Math.abs(median - (low + high) / 2);
  }

  /** Chooses a scale on which the curves fill the chart, and says so unless it is a plain one from 0. */
  fitBytes() {
    const all = stops.flatMap(({ point }) => this.shown.map((curve) => curve.bytes(point)));
    const low = all.reduce((a, b) => Math.min(a, b));
    const high = all.reduce((a, b) => Math.max(a, b), 1);
    const wide = high >= CurveChart.wideRange * low;
    const margin = 0.06;
    this.logarithmic = wide && low > 0 && this.endsMultiply();
    if (this.logarithmic) {
      const factor = (high / low) ** margin;
      this.scaleNote.textContent = "logarithmic scale";
      return { from: low / factor, to: high * factor };
    }
    const from = wide || low === high ? 0 : Math.max(0, low - margin * (high - low));
    this.scaleNote.textContent = from > 0 ? "the scale does not start at 0" : "";
    return { from, to: high + margin * (high - from) };
  }

  /** On a logarithmic scale the ticks are powers of two. */
  drawBytesAxis() {
    if (!this.logarithmic) {
      super.drawBytesAxis();
      return;
    }
    const powers = { from: Math.max(0, Math.log2(this.ys.from)), to: Math.log2(this.ys.to) };
    this.pen.textAlign = "right";
    for (const power of multiples(Math.ceil(((powers.to - powers.from) * 28) / this.height), powers)) {
      this.tickBytes(2 ** power, size(2 ** power, 0));
    }
  }

  /**
   * Every swept value has its tick, as far as there is room.
   * @param {number} least
   */
  roundTicks(least) {
    return Math.ceil(least);
  }

  paint() {
    const margin = runs.length > 1 ? 0.4 : Math.min(0.9, Math.max(0.25, ticks.length / 40));
    /** @param {number} x */
    const label = (x) => `${across ? `${across}=` : "request "}${ticks[x]}`;
    this.draw({ from: -margin, to: ticks.length - 1 + margin }, this.fitBytes(), label, () => {
      for (const [i, run] of runs.entries()) {
        this.pen.globalAlpha = chosen && chosen.run !== i ? 0.25 : 1;
        for (const curve of this.shown) {
          const style = runs.length > 1 ? { colour: run.colour, width: 2, dashes: [] } : curve;
          const dots = run.stops.map((stop) => this.dot(stop, curve));
          this.line(dots, style.colour, style.width, style.dashes);
          if (dots.length <= 40) this.drawDots(dots, style.colour, 1.5 + style.width * 0.7);
        }
      }
      this.pen.globalAlpha = 1;
      const stop = chosen;
      if (stop) {
        const dots = this.shown.map((curve) => this.dot(stop, curve));
        this.drawDots(dots, "ink", 4);
      }
    });
    if (runs.length > 1) this.nameRuns();
  }

  /** Names the end of each run's curve. */
  nameRuns() {
    const ends = runs.map((run) => ({ run, dot: this.dot(run.stops[run.stops.length - 1], this.shown[0]) }));
    ends.sort((a, b) => b.dot[1] - a.dot[1]);
    const count = Math.min(ends.length, CurveChart.mostLabels);

    // From the bottom up, each label clears the one below it, and leaves room for those above.
    const edge = this.left + this.width;
    let below = this.top + this.height + labelHeight;
    for (let i = 0; i < count; i++) {
      const { run, dot } = ends[Math.round((i * (ends.length - 1)) / (count - 1))];
      const roomAbove = this.top + (count - 1 - i) * labelHeight;
      below = Math.min(Math.max(dot[1], roomAbove), below - labelHeight);
      this.line([dot, [edge + 10, below]], run.colour, 1, [2, 2]);
      this.pen.fillStyle = colour("ink");
      this.pen.fillText(run.name, edge + 12, below, this.right - 12);
    }
  }

  /**
   * @param {number[][]} dots in CSS pixels
   * @param {string} name a colour
   * @param {number} radius
   */
  drawDots(dots, name, radius) {
    this.pen.fillStyle = colour(name);
    for (const [x, y] of dots) {
      this.pen.beginPath();
      this.pen.arc(x, y, radius, 0, 2 * Math.PI);
      this.pen.fill();
    }
  }
}
