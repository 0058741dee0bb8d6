// The report's data, from the rows that dump/html.go writes, and what the user has chosen to see of it.

/**
 * @type {{
 *   activations: Activations,
 *   peak: number,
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

/** The colour of each region: its series, or faded if the search has left it out. Every frame reads this. */
const shades = new Uint8Array(regions.length);
const faded = 8;

/** Everything there is to see. */
const whole = {
  steps: {
    from: regions.reduce((first, r) => Math.min(first, r.start), Infinity),
    to: regions.reduce((last, r) => Math.max(last, r.end), 0),
  },
  bytes: { from: 0, to: Math.max(1, report.activations.runtime_bytes) * 1.04 },
};

/** What all charts show. The region and the step under the pointer are -1 if there is none. */
const view = { ...whole, region: -1, step: -1, selected: -1 };

/** The steps at which the live bytes change, and the bytes from each of them on. */
const live = (() => {
  /** @type {Map<number, number>} */
  const changes = new Map();
  for (const r of regions) {
    changes.set(r.start, (changes.get(r.start) ?? 0) + r.bytes);
    changes.set(r.end, (changes.get(r.end) ?? 0) - r.bytes);
  }
  const steps = Float64Array.from(changes.keys()).sort();
  const bytes = steps.map((step) => changes.get(step) ?? 0);
  for (let i = 1; i < bytes.length; i++) bytes[i] += bytes[i - 1];
  return { steps, bytes };
})();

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
function describeStep(step) {
  const [node, op] = [nodeAt(step), opAt(step)];
  return node && op && node !== op ? `${node} (${op})` : node || op;
}
