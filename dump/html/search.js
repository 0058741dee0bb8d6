// What a search finds. A region may hold the tensors of many layers in turn, so only some of its steps may be a hit.

/** @typedef {{region: number, start: number, end: number, held: Tensor[]}} Piece some steps of a region */

/** @type {Piece[]} in the order of their regions; with no search, each is a whole region */
let hits = [];

/** The text that is sought, in lower case. */
let sought = "";

/** @param {string} name */
const matches = (name) => name.toLowerCase().includes(sought);

/**
 * Finds the tensors that have the text in their own name or in their producer's, in any letter case.
 * @param {string} text
 */
function find(text) {
  sought = text.trim().toLowerCase();
  for (const t of tensors) t.found = matches(t.name) || matches(nodeAt(t.producer)) || matches(opAt(t.producer));
  hits = regions.flatMap(hitsIn);
}

/**
 * @param {Region} r
 * @param {number} region its index
 * @returns {Piece[]}
 */
function hitsIn(r, region) {
  const found = r.held.filter((t) => t.found);
  if (found.length === r.held.length) return [{ region, start: r.start, end: r.end, held: r.held }];

  // Each tensor has the steps from its producer to its last reader. Those that overlap become one piece.
  /** @type {Piece[]} */
  const pieces = [];
  for (const t of found.sort((a, b) => a.producer - b.producer)) {
    const start = clamp(t.producer, r.start, r.end - 1);
    const end = t.kind === "output" ? r.end : clamp(t.lastReader + 1, start + 1, r.end);
    const last = pieces.at(-1);
    if (last && start < last.end) {
      last.end = Math.max(last.end, end);
      last.held.push(t);
    } else {
      pieces.push({ region, start, end, held: [t] });
    }
  }
  return pieces;
}

/**
 * Returns the tensor that a region holds at a step. Where a hit shares the step with another, it is the hit.
 * @param {number} region
 * @param {number} step
 */
function shownAt(region, step) {
  const hit = hits.find((piece) => piece.region === region && isLive(piece, step));
  return heldAt((hit ?? regions[region]).held, step);
}

/**
 * Returns the name that a search found a tensor by: its own, or else its producer's.
 * @param {Tensor} t
 */
const foundName = (t) => [t.name, nodeAt(t.producer)].find(matches) ?? t.name;
