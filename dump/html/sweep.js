// The charts of a sweep, and their curves.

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
dismissOnMoving(clearChoice);
paintCurves();
