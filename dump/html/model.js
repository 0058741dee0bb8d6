// The data of the report that is shown, from the rows that dump/html_maps.go writes, and what the user sees of it.

/**
 * @typedef {{name: string, offset: number, bytes: number}} Band a named stretch of a map's offsets
 * @typedef {"runtime" | "best"} Plan
 * @typedef {{
 *   activations: Activations,
 *   arena: Band | null,
 *   bands: Record<Plan, Band[] | null>,
 *   peak: number,
 *   peakBytes: number,
 *   atPeak: [region: number, bytes: number][],
 *   blocks: [manager: string, offset: number, bytes: number][],
 *   steps: [node: string, op: string][],
 *   stepNames: string[] | null,
 *   gaps: [region: number, start: number, end: number, bytes: number][],
 *   loops: [start: number, end: number][],
 *   regions: [name: string, start: number, end: number, bytes: number, caveat: string,
 *     block: number, offset: number, bestOffset: number, tensors: number[] | null][],
 *   tensors: [name: string, kind: string, type: string, bytes: number, caveat: string,
 *     producer: number, lastReader: number, storage: string][],
 * }} ReportData
 * @typedef {{name: string, kind: string, type: string, bytes: number, caveat: string, producer: number,
 *   lastReader: number, storage: string, region: number, found: boolean}} Tensor
 * @typedef {{name: string, start: number, end: number, bytes: number, caveat: string, block: number,
 *   runtime: number, best: number, held: Tensor[], op: string, series: number}} Region
 */

/** @type {ReportData[]} one for each pane */
const reports = Array.from(document.querySelectorAll("script.data"), (script) => JSON.parse(script.textContent));

// The rest is of the pane that is shown. readReport sets it all.

/** @type {ReportData} */
let report;

/** @type {Tensor[]} */
let tensors;

/** @type {Region[]} */
let regions;

/** @type {Map<Tensor, number>} the tensor that each region holds at the peak, and what the region adds to the peak */
let atPeak;

/** @type {Record<Plan, ReturnType<typeof findOverlaps>>} */
let overlaps;

/** @type {number} */
let arenaEnd;

/** @type {{steps: Span, bytes: Span}} everything there is to see */
let whole;

/**
 * What all charts show. The region and the step under the pointer are -1 if there is none.
 * @type {{steps: Span, bytes: Span, region: number, step: number, selected: number}}
 */
let view;

/** @param {ReportData} data */
function readReport(data) {
  report = data;
  tensors = data.tensors.map(([name, kind, type, bytes, caveat, producer, lastReader, storage]) => {
    return { name, kind, type, bytes, caveat, producer, lastReader, storage, region: -1, found: true };
  });
  regions = data.regions.map(readRegion);
  atPeak = new Map(data.atPeak.map(([region, bytes]) => [heldAt(regions[region].held, data.peak), bytes]));
  overlaps = { runtime: findOverlaps("runtime"), best: findOverlaps("best") };
  arenaEnd = data.arena ? data.arena.offset + data.arena.bytes : 0;
  whole = { steps: stepsOf(data), bytes: { from: 0, to: highestOffset() } };
  view = { ...whole, region: -1, step: -1, selected: -1 };
}

/**
 * @param {ReportData["regions"][number]} row
 * @param {number} region its index
 * @returns {Region}
 */
function readRegion([name, start, end, bytes, caveat, block, runtime, best, indices], region) {
  const held = (indices ?? []).map((i) => tensors[i]);
  if (held.length === 0) {
    // A kernel's scratch, or a row of a lifetime list: it stands for itself in the table.
    const life = { producer: start, lastReader: end - 1 };
    held.push({ name, kind: "", type: "", bytes, caveat, ...life, storage: "", region, found: true });
    tensors.push(held[0]);
  }
  for (const tensor of held) tensor.region = region;
  const op = held[0].kind === "input" ? "input" : opAt(held[0].producer);
  return { name, start, end, bytes, caveat, block, runtime, best, held, op, series: region % 7 };
}

/**
 * @param {ReportData} data
 * @returns {Span}
 */
const stepsOf = (data) => ({
  from: data.regions.reduce((first, [, start]) => Math.min(first, start), Infinity),
  to: data.regions.reduce((last, [, , end]) => Math.max(last, end), 0),
});

/** @param {number} step */
const opAt = (step) => report.steps[step]?.[1] ?? "";

/** @param {number} step */
const nodeAt = (step) => report.steps[step]?.[0] ?? "";

/**
 * Spells a step. Where they are too high for a script's numbers, a step here is only an index among their names.
 * @param {number} step
 */
const stepText = (step, data = report) => (data.stepNames ? (data.stepNames[step] ?? "") : commas(step));

/** @type {(start: number, end: number) => string} */
const stepsText = (start, end) => `${stepText(start)} to ${stepText(end - 1)}`;

/** @type {(r: {start: number, end: number}, step: number) => boolean} */
const isLive = (r, step) => r.start <= step && step < r.end;

/**
 * Ranks the tensors of one region at a step, by the rule of claim in stats/peak.go.
 * @param {Tensor} t
 * @param {number} step
 */
function claim(t, step) {
  const [unwritten, dead, keptByCaller, needed] = [0, 1, 2, 3];
  if (t.producer > step) return [unwritten, -t.producer, t.bytes];
  if (t.producer === step || t.lastReader >= step || t.kind === "output") return [needed, t.bytes, t.producer];
  if (t.kind === "input" || t.kind === "state") return [keptByCaller, t.bytes, t.producer];
  return [dead, t.producer, t.bytes];
}

/**
 * Returns which of a region's tensors it holds at a step.
 * @param {Tensor[]} held
 * @param {number} step
 */
function heldAt(held, step) {
  return held.reduce((strongest, t) => {
    const [a, b] = [claim(t, step), claim(strongest, step)];
    return (a[0] - b[0] || a[1] - b[1] || a[2] - b[2]) > 0 ? t : strongest;
  });
}

/**
 * Returns the steps and bytes that two regions both have, which only a plan that overlaps on purpose allows.
 * @param {Plan} plan
 */
function findOverlaps(plan) {
  if (!report.activations.overlapped) return [];
  const found = [];
  /** @type {Region[]} */
  let alive = [];
  for (const r of regions.toSorted((a, b) => a.start - b.start)) {
    alive = alive.filter((older) => older.end > r.start);
    for (const older of alive) {
      const offset = Math.max(r[plan], older[plan]);
      const bytes = Math.min(r[plan] + r.bytes, older[plan] + older.bytes) - offset;
      if (bytes > 0) found.push({ start: r.start, end: Math.min(r.end, older.end), offset, bytes, pair: [older, r] });
    }
    alive.push(r);
  }
  return found;
}

/** Returns the highest offset to show. An arena that would dwarf the plan in it is cut short. */
function highestOffset() {
  const plan = Math.max(1, report.activations.runtime_bytes);
  return arenaEnd > 1.5 * plan ? 1.25 * plan : 1.04 * Math.max(plan, arenaEnd);
}

/** Gives the operators that write the most a colour each, and returns the legend. */
function colourByOperator() {
  /** @type {Map<string, number>} */
  const areas = new Map();
  for (const r of regions) {
    if (r.op) areas.set(r.op, (areas.get(r.op) ?? 0) + r.bytes * (r.end - r.start));
  }
  if (areas.size === 0) return [];
  const other = 7;
  const ranked = [...areas].sort((a, b) => b[1] - a[1]).slice(0, other);
  const series = new Map(ranked.map(([op], i) => [op, i]));
  for (const r of regions) r.series = series.get(r.op) ?? other;
  if (regions.some((r) => r.series === other)) series.set("other", other);
  return [...series].map(([op, i]) => [op, `series-${i}`]);
}

/** @param {number} step */
const stepAndNode = (step) =>
  step < 0 ? "" : [`step ${stepText(step)}`, describeStep(step)].filter(Boolean).join(", ");

/**
 * Names the loops that a step is in, from the outermost.
 * @param {number} step
 */
function loopsAt(step) {
  const named = report.loops.map(([start, end], i) => ({ start, end, name: `loop ${i + 1}` }));
  const around = named.filter((loop) => isLive(loop, step));
  return around.map(({ start, end, name }) => `${name}, steps ${stepsText(start, end)}`).join("; ");
}

/** @param {number} step */
function describeStep(step) {
  const node = shortName(nodeAt(step));
  const op = opAt(step);
  return node && op && node !== op ? `${node} (${op})` : node || op;
}
