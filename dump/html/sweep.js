// The curves of a sweep.

/**
 * @typedef {{dims: Record<string, number>, activations: Activations, kv_cache?: {bytes: number},
 *   total_bytes: number, total_accuracy: string}} Point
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
      const { x, y } = this.valueAt(event);
      /** @param {Point} p */
      const gap = (p) => Math.abs(curves[0].bytes(p) - y);
      hovered = stops.reduce((a, b) =>
        (Math.abs(b.x - x) - Math.abs(a.x - x) || gap(b.point) - gap(a.point)) < 0 ? b : a,
      );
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
    const label = (x) => (across ? `${across}=${x}` : x > 0 ? `request ${x}` : "");
    this.draw(
      { from: Math.max(first - margin, -0.5), to: last + margin },
      { from: 0, to: this.highest * 1.08 },
      label,
      () => {
        if (hovered) this.marker(hovered.x, "muted");
        for (const curve of this.curves) {
          for (const run of runs.values()) {
            const points = run.map(({ x, point }) => [this.x(x), this.y(curve.bytes(point))]);
            this.line(points, curve.colour, curve.width, curve.dashes);
            if (run.length <= 40) this.dots(points, curve);
          }
        }
        if (runs.size <= 12) this.nameRuns();
      },
    );
  }

  nameRuns() {
    this.pen.fillStyle = colour("ink");
    this.pen.textAlign = "right";
    for (const [name, run] of runs) {
      const { x, point } = run[run.length - 1];
      this.pen.fillText(name, this.x(x) - 8, this.y(this.curves[0].bytes(point)) - 9);
    }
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
    name: "KV cache of one stream",
    colour: "series-3",
    width: 2,
    bytes: (p) => p.kv_cache?.bytes ?? 0,
  });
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
