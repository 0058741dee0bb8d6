// The curves of a sweep.

/**
 * @typedef {{dims: Record<string, number>, activations: Activations, kv_cache?: {bytes: number},
 *   total_bytes: number, total_accuracy: string}} Point
 * @typedef {{name: string, colour: string, dashes?: number[], bytes: (p: Point) => number}} Curve
 */

/** @type {{swept: string[] | null, replay: boolean, points: Point[]}} */
const sweep = JSON.parse(byId("data").textContent);
const swept = sweep.swept ?? [];

/**
 * @param {Point} point
 * @param {string[]} dims
 */
const describePoint = (point, dims) => dims.map((dim) => `${dim}=${point.dims[dim]}`).join(" ");

// One dimension makes a true axis. Otherwise, and where their order matters, the points stand in a row.
const byValue = swept.length === 1 && !sweep.replay;
const stops = sweep.points
  .map((point, i) => ({ point, x: byValue ? point.dims[swept[0]] : i }))
  .sort((a, b) => a.x - b.x);

// A curve breaks wherever a slower dimension moves on.
const runs = Map.groupBy(stops, ({ point }) => (sweep.replay ? "" : describePoint(point, swept.slice(0, -1))));

/** @type {typeof stops[number] | undefined} */
let hovered;

class CurveChart extends Plot {
  /**
   * @param {string} id
   * @param {Curve[]} curves
   * @param {(p: Point) => string} accuracy
   */
  constructor(id, curves, accuracy) {
    super(id);
    this.curves = curves;
    this.highest = sweep.points.reduce((most, p) => Math.max(most, ...curves.map((c) => c.bytes(p))), 1);
    legend(
      `${id}-legend`,
      curves.map((c) => [c.name, c.colour]),
    );
    this.canvas.onpointermove = (event) => {
      const { x } = this.valueAt(event);
      hovered = stops.reduce((a, b) => (Math.abs(b.x - x) < Math.abs(a.x - x) ? b : a));
      const { point } = hovered;
      showTooltip(
        event,
        describePoint(point, swept),
        curves.map((c) => [c.name, fullSize(c.bytes(point), accuracy(point))]),
      );
      repaintCurves();
    };
    this.canvas.onpointerleave = () => {
      hovered = undefined;
      hideTooltip();
      repaintCurves();
    };
  }

  paint() {
    const [first, last] = [stops[0].x, stops[stops.length - 1].x];
    const margin = (last - first) / 40 || 0.5;
    /** @param {number} x */
    const label = (x) => (byValue ? `${swept[0]}=${x}` : stops[x] ? describePoint(stops[x].point, swept) : "");
    this.draw(
      { from: Math.max(first - margin, -0.5), to: last + margin },
      { from: 0, to: this.highest * 1.05 },
      label,
      () => {
        if (hovered) this.marker(hovered.x, "muted");
        for (const curve of this.curves) {
          for (const run of runs.values()) {
            const points = run.map(({ x, point }) => [this.x(x), this.y(curve.bytes(point))]);
            this.line(points, curve.colour, 2, curve.dashes);
            if (stops.length <= 40 || run.length === 1) this.dots(points, curve.colour);
          }
        }
      },
    );
  }

  /**
   * @param {number[][]} points in CSS pixels
   * @param {string} name a colour
   */
  dots(points, name) {
    this.pen.fillStyle = colour(name);
    for (const [x, y] of points) {
      this.pen.beginPath();
      this.pen.arc(x, y, 3, 0, 2 * Math.PI);
      this.pen.fill();
    }
  }
}

/** @type {Curve[]} */
const activationCurves = [
  {
    name: sweep.replay ? "held so far" : "runtime’s plan",
    colour: "runtime",
    bytes: (p) => p.activations.runtime_bytes,
  },
  { name: "lower bound", colour: "bound", bytes: (p) => p.activations.lower_bound_bytes },
  { name: "best plan", colour: "best", dashes: [6, 6], bytes: (p) => p.activations.best_bytes },
];

/** @type {Curve[]} */
const totalCurves = [{ name: "total", colour: "ink", bytes: (p) => p.total_bytes }];
if (sweep.points.some((p) => p.kv_cache)) {
  totalCurves.push({ name: "KV cache of one stream", colour: "series-3", bytes: (p) => p.kv_cache?.bytes ?? 0 });
}

const curveCharts = [
  new CurveChart("activations", activationCurves, (p) => p.activations.accuracy),
  new CurveChart("total", totalCurves, (p) => p.total_accuracy),
];

function paintCurves() {
  for (const chart of curveCharts) chart.paint();
}

const repaintCurves = oncePerFrame(paintCurves);
paintCurves();
