// The curves of a sweep.

/**
 * @typedef {{dims: Record<string, number>, activations: Activations, kv_cache?: {bytes: number},
 *   ram?: {bytes: number, limit_bytes: number, limit_name?: string, accuracy: string},
 *   total_bytes: number, total_accuracy: string}} Point
 * @typedef {{stop: typeof stops[number], curve: Curve, bytes: number}} Dot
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

// The fastest dimension runs along the bottom. In a replay the order matters, so the requests do.
const across = sweep.replay ? undefined : swept.at(-1);
const stops = sweep.points
  .map((point, i) => ({ point, x: across ? point.dims[across] : i + 1 }))
  .sort((a, b) => a.x - b.x);

// Each setting of the slower dimensions has curves of its own.
const runs = Map.groupBy(stops, ({ point }) => (sweep.replay ? "" : describePoint(point, swept.slice(0, -1))));

/** @type {Dot | undefined} the one whose figures are shown */
let chosen;

function clearChoice() {
  chosen = undefined;
  hideTooltip();
  repaintCurves();
}

/** The height of a line of text, in pixels. */
const labelHeight = 12;

class CurveChart extends Plot {
  /**
   * @param {string} id
   * @param {Curve[]} curves
   * @param {(p: Point) => string} accuracy
   */
  constructor(id, curves, accuracy) {
    super(id);
    this.curves = curves;
    this.accuracy = accuracy;
    /** @type {Dot[]} */
    this.allDots = stops.flatMap((stop) => curves.map((curve) => ({ stop, curve, bytes: curve.bytes(stop.point) })));
    this.highest = this.allDots.reduce((most, dot) => Math.max(most, dot.bytes), 1);
    this.labelled = runs.size > 1 && runs.size <= 12;
    if (this.labelled) this.right += 6.5 * Math.max(...Array.from(runs.keys(), (name) => name.length)) + 12;
    legend(
      `${id}-legend`,
      curves.map((c) => [c.name, c.colour]),
    );
    this.canvas.onpointermove = (event) => {
      if (event.pointerType !== "touch") this.hover(event);
    };
    this.canvas.onclick = (event) => this.hover(event);
    this.canvas.onkeydown = (event) => this.pressKey(event);
    dismissTooltip(this.canvas, clearChoice);
  }

  /** @param {Place} place */
  hover(place) {
    const { x, y } = this.valueAt(place);
    /** @param {Dot} dot */
    const distance = (dot) => Math.hypot(this.x(dot.stop.x) - this.x(x), this.y(dot.bytes) - this.y(y));
    const nearest = this.allDots.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    this.explain(place, nearest);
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
    const all = [...runs.values()];
    let stop = stops[0];
    if (chosen) {
      const from = chosen.stop;
      const index = all.findIndex((run) => run.includes(from));
      const run = all[clamp(index + move[1], 0, all.length - 1)];
      stop = run[clamp(all[index].indexOf(from) + move[0], 0, run.length - 1)];
    }
    const [curve] = this.curves;
    const bytes = curve.bytes(stop.point);
    this.explain(this.placeOf(stop.x, bytes), { stop, curve, bytes });
  }

  /**
   * Shows the figures of a dot's point, and those of other points' dots that it hides.
   * @param {Place} place
   * @param {Dot} dot
   */
  explain(place, dot) {
    const { point, x } = dot.stop;
    const facts = this.curves.map((c) => [c.name, fullSize(c.bytes(point), this.accuracy(point))]);
    /** @param {Dot} other */
    const coincides = (other) => other.stop.x === x && Math.abs(this.y(other.bytes) - this.y(dot.bytes)) < 2;
    const hidden = this.allDots.filter((other) => other.stop !== dot.stop && coincides(other));
    const mostListed = 8;
    for (const other of hidden.slice(0, mostListed)) {
      facts.push(["also here", `${describePoint(other.stop.point, swept)}: ${other.curve.name} ${size(other.bytes)}`]);
    }
    chosen = dot;
    showTooltip(place, describePoint(point, swept), facts);
    repaintCurves();
  }

  paint() {
    const [first, last] = [stops[0].x, stops[stops.length - 1].x];
    const margin = (last - first) / 40 || 0.5;
    const xs = { from: Math.max(first - margin, -0.5), to: last + margin };
    /** @param {number} x */
    const label = (x) => (across ? `${across}=${x}` : x > 0 ? `request ${x}` : "");
    this.draw(xs, { from: 0, to: this.highest * 1.08 }, label, () => {
      if (chosen) this.marker(chosen.stop.x, "muted");
      for (const run of runs.values()) {
        this.pen.globalAlpha = chosen && !run.includes(chosen.stop) ? 0.25 : 1;
        for (const curve of this.curves) {
          const points = run.map(({ x, point }) => [this.x(x), this.y(curve.bytes(point))]);
          this.line(points, curve.colour, curve.width, curve.dashes);
          if (run.length <= 40) this.dots(points, curve);
        }
      }
    });
    if (this.labelled) this.nameRuns();
  }

  /** Names the end of every curve after its run. Curves of one run that end together share a label. */
  nameRuns() {
    const labels = [...runs].flatMap(([name, run]) => {
      const { point } = run[run.length - 1];
      const ends = this.curves.map((curve) => ({ name, colour: curve.colour, y: this.y(curve.bytes(point)) }));
      return ends.filter((end, i) => ends.slice(0, i).every((earlier) => Math.abs(earlier.y - end.y) >= labelHeight));
    });
    labels.sort((a, b) => b.y - a.y);

    // From the bottom up, each label clears the one below it, and leaves room for those above.
    const edge = this.left + this.width;
    let below = this.top + this.height + labelHeight;
    labels.forEach(({ name, colour: shade, y }, i) => {
      const roomAbove = this.top + (labels.length - 1 - i) * labelHeight;
      below = Math.min(Math.max(y, roomAbove), below - labelHeight);
      const leader = [
        [edge, y],
        [edge + 10, below],
      ];
      this.line(leader, shade);
      this.pen.fillStyle = colour(shade);
      this.pen.fillText(name, edge + 12, below, this.right - 12);
    });
  }

  /**
   * @param {number[][]} points in CSS pixels
   * @param {Curve} curve
   */
  dots(points, curve) {
    this.pen.fillStyle = colour(curve.colour);
    for (const [x, y] of points) {
      this.pen.beginPath();
      this.pen.arc(x, y, 1.5 + curve.width * 0.7, 0, 2 * Math.PI);
      this.pen.fill();
    }
  }
}

/** @type {Curve[]} drawn so that all three can be seen where they coincide */
const activationCurves = [
  {
    name: sweep.replay ? "held so far" : "runtime’s plan",
    colour: "runtime",
    width: 4.5,
    bytes: (p) => p.activations.runtime_bytes,
  },
  { name: "lower bound", colour: "bound", width: 2, bytes: (p) => p.activations.lower_bound_bytes },
  { name: "best plan", colour: "best", width: 2, dashes: [6, 6], bytes: (p) => p.activations.best_bytes },
];

/** @type {Curve[]} */
const totalCurves = [{ name: "total", colour: "ink", width: 2, bytes: (p) => p.total_bytes }];
if (sweep.points.some((p) => p.kv_cache)) {
  totalCurves.push({
    name: "KV cache of one request",
    colour: "series-3",
    width: 2,
    bytes: (p) => p.kv_cache?.bytes ?? 0,
  });
}

const curveCharts = [
  new CurveChart("activations", activationCurves, (p) => p.activations.accuracy),
  new CurveChart("total", totalCurves, (p) => p.total_accuracy),
];

const firstRAM = sweep.points[0].ram;
if (firstRAM) {
  /** @type {Curve[]} */
  const ramCurves = [
    { name: "RAM", colour: "bound", width: 3, bytes: (p) => p.ram?.bytes ?? 0 },
    {
      name: firstRAM.limit_name ?? "limit to set",
      colour: "peak",
      width: 2,
      dashes: [6, 6],
      bytes: (p) => p.ram?.limit_bytes ?? 0,
    },
  ];
  curveCharts.push(new CurveChart("ram", ramCurves, (p) => p.ram?.accuracy ?? ""));
}

function paintCurves() {
  for (const chart of curveCharts) chart.paint();
}

const repaintCurves = oncePerFrame(paintCurves);
paintCurves();
