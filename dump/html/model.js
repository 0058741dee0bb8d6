// The report's data, from the rows that dump/html.go writes, and what the user has chosen to see of it.

/**
 * @typedef {{name: string, offset: number, bytes: number}} Band a named stretch of a map's offsets
 * @typedef {"runtime" | "best"} Plan
 */

/**
 * @type {{
 *   activations: Activations,
 *   arena: Band | null,
 *   bands: Record<Plan, Band[] | null>,
 *   peak: number,
 *   peakBytes: number,
 *   atPeak: [region: number, bytes: number][],
 *   blocks: [manager: string, offset: number, bytes: number][],
 *   steps: [node: string, op: string][],
 *   regions: [name: string, start: number, end: number, bytes: number, caveat: string,
 *     block: number, offset: number, bestOffset: number, tensors: number[] | null][],
 *   tensors: [name: string, kind: string, type: string, bytes: number, caveat: string,
 *     producer: number, lastReader: number, storage: string][],
 * }}
 */
const report = JSON.parse(byId("data").textContent);

/** @param {number} step */
const opAt = (step) => report.steps[step]?.[1] ?? "";

/** @param {number} step */
const nodeAt = (step) => report.steps[step]?.[0] ?? "";

const tensors = report.tensors.map(([name, kind, type, bytes, caveat, producer, lastReader, storage]) => {
  return { name, kind, type, bytes, caveat, producer, lastReader, storage, region: -1, found: true };
});

const regions = report.regions.map(([name, start, end, bytes, caveat, block, runtime, best, indices], region) => {
  const held = (indices ?? []).map((i) => tensors[i]);
  if (held.length === 0) {
    // A kernel's scratch, or a row of a lifetime list: it stands for itself in the table.
    held.push({
      name,
      kind: "",
      type: "",
      bytes,
      caveat,
      producer: start,
      lastReader: end - 1,
      storage: "",
      region,
      found: true,
    });
    tensors.push(held[0]);
  }
  for (const tensor of held) tensor.region = region;
  const op = held[0].kind === "input" ? "input" : opAt(held[0].producer);
  return { name, start, end, bytes, caveat, block, runtime, best, held, op, series: region % 7 };
});

/**
 * @typedef {typeof tensors[number]} Tensor
 * @typedef {typeof regions[number]} Region
 */

/** @type {(r: Region, step: number) => boolean} */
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
 * Returns the tensor that a region holds at a step.
 * @param {Region} r
 * @param {number} step
 */
function heldAt(r, step) {
  return r.held.reduce((strongest, t) => {
    const [a, b] = [claim(t, step), claim(strongest, step)];
    return (a[0] - b[0] || a[1] - b[1] || a[2] - b[2]) > 0 ? t : strongest;
  });
}

/** The tensor that each region holds at the peak, and the bytes that the region adds to the peak. */
const atPeak = new Map(report.atPeak.map(([region, bytes]) => [heldAt(regions[region], report.peak), bytes]));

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

const overlaps = { runtime: findOverlaps("runtime"), best: findOverlaps("best") };

/** The colour of each region: its series, or faded if the search has left it out. Every frame reads this. */
const shades = new Uint8Array(regions.length);
const faded = 8;

const arenaEnd = report.arena ? report.arena.offset + report.arena.bytes : 0;

/** Returns the highest offset to show. An arena that would dwarf the plan in it is cut short. */
function highestOffset() {
  const plan = Math.max(1, report.activations.runtime_bytes);
  return arenaEnd > 2.5 * plan ? 1.25 * plan : 1.04 * Math.max(plan, arenaEnd);
}

/** Everything there is to see. */
const whole = {
  steps: {
    from: regions.reduce((first, r) => Math.min(first, r.start), Infinity),
    to: regions.reduce((last, r) => Math.max(last, r.end), 0),
  },
  bytes: { from: 0, to: highestOffset() },
};

/** What all charts show. The region and the step under the pointer are -1 if there is none. */
const view = { ...whole, region: -1, step: -1, selected: -1 };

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

/**
 * Marks the tensors and regions that have the text in a name, in any letter case.
 * @param {string} text
 */
function find(text) {
  const wanted = text.trim().toLowerCase();
  /** @param {string} name */
  const has = (name) => name.toLowerCase().includes(wanted);
  for (const t of tensors) t.found = has(t.name) || has(nodeAt(t.producer)) || has(opAt(t.producer));
  regions.forEach((r, i) => {
    shades[i] = has(r.name) || r.held.some((t) => t.found) ? r.series : faded;
  });
}

/** @param {number} step */
const stepAndNode = (step) => (step < 0 ? "" : [`step ${commas(step)}`, describeStep(step)].filter(Boolean).join(", "));

/** @param {number} step */
function describeStep(step) {
  const node = shortName(nodeAt(step));
  const op = opAt(step);
  return node && op && node !== op ? `${node} (${op})` : node || op;
}
