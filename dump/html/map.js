// The memory maps.

/** @typedef {{text: string, left: number, right: number, y: number, colour: string}} Label */

/**
 * A MemoryMap shows one plan. It fills in the pixels itself, which is many times quicker than
 * a canvas call for each region, and remembers whose each pixel is, for the pointer.
 */
class MemoryMap extends StepChart {
  static bandWidth = 18;

  /** @param {Plan} plan */
  constructor(plan) {
    super(`${plan}-map`, report);
    this.plan = plan;
    this.bytes = report.activations[`${plan}_bytes`];
    this.bands = report.bands[plan] ?? [];
    this.arena = plan === "runtime" ? report.arena : null;
    // Both maps keep the same room for the names of bands, so that their steps are of one width.
    this.right += MemoryMap.bandWidth * [report.bands.runtime, report.arena].filter(Boolean).length;
    this.image = new ImageData(1, 1);
    this.owners = new Int32Array(1); // a piece's index, or -1
    /** @type {Piece[]} what is drawn: during a search every region, faded, and then in any case the hits */
    this.pieces = [];
    this.corners = new Float64Array(); // four for each piece
    this.shades = new Uint8Array(); // its series, or faded
    /** @type {Piece[]} */
    this.roomy = []; // large enough for a label
    /** @type {Label[]} */
    this.labels = [];
    this.reused = regions.filter((r) => r.held.length > 1);
    this.painted = "";
  }

  /** Takes in a search's hits. The arrays that every frame reads are made here. */
  takeHits() {
    const behind = sought ? regions.map(({ start, end, held }, region) => ({ region, start, end, held })) : [];
    this.pieces = behind.concat(hits);
    this.corners = new Float64Array(4 * this.pieces.length);
    this.shades = new Uint8Array(this.pieces.length);
    this.pieces.forEach(({ region, start, end }, i) => {
      const r = regions[region];
      this.corners.set([start, end, r[this.plan] + r.bytes, r[this.plan]], 4 * i);
      this.shades[i] = i < behind.length ? faded : r.series;
    });
    this.painted = "";
  }

  paint() {
    this.drawSteps(view.steps, view.bytes, () => {
      const state = JSON.stringify([view.steps, view.bytes, this.canvas.width, this.canvas.height, colour("card")]);
      if (state !== this.painted) {
        this.painted = state;
        this.rasterise();
        this.colourPixels();
      }
      this.pen.putImageData(this.image, this.left * devicePixelRatio, this.top * devicePixelRatio);
      if (this.plan === "runtime") this.drawBlocks();
      for (const band of this.bands.slice(1)) this.rule(band.offset, "ink");
      this.drawOverlaps();
      this.drawHandovers();
      this.drawLabels();
      if (this.arena) this.drawArena(this.arena);
      this.rule(this.bytes, this.plan, 2);
      this.markStep();
      this.outline(regions[view.selected], "peak");
      this.outline(regions[view.region], "ink");
    });
    for (const band of this.bands) this.nameBand(band, 0);
    if (this.arena) this.nameBand(this.arena, 1);
  }

  rasterise() {
    const [width, height] = [this.width, this.height].map((n) => Math.ceil(n * devicePixelRatio));
    if (width !== this.image.width || height !== this.image.height) {
      this.image = new ImageData(width, height);
      this.owners = new Int32Array(width * height);
    }
    this.owners.fill(-1);
    this.roomy = [];
    // Search results go on top, and get at least three pixels each way.
    const firstHit = this.pieces.length - hits.length;
    this.fill(0, firstHit, 1);
    this.fill(firstHit, this.pieces.length, sought ? 3 : 1);
  }

  /**
   * Hands out pixels to some of the pieces.
   * @param {number} first
   * @param {number} end
   * @param {number} least the fewest pixels each way
   */
  fill(first, end, least) {
    const { owners, xs, ys, corners, shades } = this;
    const { width, height } = this.image;
    const [perStep, perByte] = [width / (xs.to - xs.from), height / (ys.to - ys.from)];
    const [labelWidth, labelHeight] = [56 * devicePixelRatio, 14 * devicePixelRatio];
    // If each of thousands of thin regions took a whole row of pixels, empty space would look full.
    const sampling = least === 1 && end - first > 10 * height;
    for (let i = first; i < end; i++) {
      const x0 = (corners[4 * i] - xs.from) * perStep;
      const x1 = (corners[4 * i + 1] - xs.from) * perStep;
      const y0 = (ys.to - corners[4 * i + 2]) * perByte;
      const y1 = (ys.to - corners[4 * i + 3]) * perByte;
      if (x1 <= 0 || x0 >= width || y1 <= 0 || y0 >= height || y0 === y1) continue;
      if (sampling && Math.round(y0) === Math.round(y1)) continue;
      const left = firstPixel(x0, least, width);
      const right = endPixel(x0, x1, left + least, width);
      const top = firstPixel(y0, least, height);
      const bottom = endPixel(y0, y1, top + least, height);
      for (let row = top * width; row < bottom * width; row += width) {
        if (right - left === 1)
          owners[row + left] = i; // the usual case in a crowd, and much quicker
        else owners.fill(i, row + left, row + right);
      }
      const roomy = (right - left > labelWidth && bottom - top > labelHeight) || namesEveryHit();
      if (roomy && shades[i] !== faded) this.roomy.push(this.pieces[i]);
    }
  }

  colourPixels() {
    const { owners, shades } = this;
    const out = new Uint32Array(this.image.data.buffer);
    const palette = Uint32Array.from({ length: faded + 1 }, (_, i) => pixel(i === faded ? "faded" : `series-${i}`));
    const held = this.arena ? arenaEnd : this.bytes;
    const arenaTop = clamp(Math.round((this.y(held) - this.top) * devicePixelRatio), 0, this.image.height);
    out.fill(pixel("card")).fill(pixel("arena"), arenaTop * this.image.width);
    for (let p = 0; p < out.length; p++) {
      if (owners[p] >= 0) out[p] = palette[shades[owners[p]]];
    }
  }

  /** Draws the borders between the runtime's blocks, where they are far enough apart to see. */
  drawBlocks() {
    for (const [, offset, bytes] of report.blocks) {
      const inView = offset > this.ys.from && offset < this.ys.to;
      if (inView && this.y(offset) - this.y(offset + bytes) >= 4) this.rule(offset, "muted", 1, [1, 3]);
    }
  }

  /**
   * Frames the arena that holds the plan, and says what the rest of it is.
   * @param {Band} arena
   */
  drawArena(arena) {
    const { pen } = this;
    const { left, top, width, height } = this.box(whole.steps.from, whole.steps.to, arena.offset, arena.bytes);
    pen.strokeStyle = colour("ink");
    pen.lineWidth = 1;
    pen.strokeRect(left + 0.5, top, width - 1, height);
    if (Math.min(this.y(this.bytes), top + height) - top < 20) return;
    pen.fillStyle = colour("muted");
    const rest = `${size(arenaEnd - this.bytes)} more: the first run’s buffers, scratch, or unused`;
    pen.fillText(rest, left + 8, top + 11, width - 16);
  }

  /**
   * Draws a band's bracket beside the map, with as much of its name and size as there is room for.
   * @param {Band} band
   * @param {number} level 0 is next to the map
   */
  nameBand(band, level) {
    const { pen } = this;
    const ends = [band.offset + band.bytes, band.offset];
    const [top, bottom] = ends.map((bytes) => clamp(this.y(bytes), this.top, this.top + this.height));
    const room = bottom - top - 2;
    if (room <= 0) return;
    const x = this.left + this.width + 4 + level * MemoryMap.bandWidth;
    pen.fillStyle = colour("line");
    pen.fillRect(x, top + 1, MemoryMap.bandWidth - 2, room);

    const text = [`${band.name} ${size(band.bytes)}`, band.name].find((t) => pen.measureText(t).width < room * 1.15);
    if (!text) return;
    pen.save();
    pen.translate(x + MemoryMap.bandWidth / 2 - 1, (top + bottom) / 2);
    pen.rotate(-Math.PI / 2);
    pen.textAlign = "center";
    pen.fillStyle = colour("ink");
    pen.fillText(text, 0, 0, room - 2);
    pen.restore();
  }

  /** Hatches the bytes that two regions share, and outlines both, as one hides part of the other. */
  drawOverlaps() {
    if (overlaps[this.plan].length === 0) return;
    this.pen.fillStyle = this.pen.createPattern(hatching(), "repeat") ?? colour("label");
    for (const { start, end, offset, bytes, pair } of overlaps[this.plan]) {
      const { left, top, width, height } = this.box(start, end, offset, bytes);
      this.pen.fillRect(left, top, width, height);
      if (width >= 4) for (const r of pair) this.outline(r, "label", 1);
    }
  }

  /** Notches a region's edges at each step where a further tensor takes over its bytes. A search shows its hits alone. */
  drawHandovers() {
    const depth = 4;
    if (sought || this.x(1) - this.x(0) < depth) return;
    this.pen.fillStyle = colour("label");
    for (const r of this.reused) {
      if (r.end <= this.xs.from || r.start >= this.xs.to) continue;
      const { top, height } = this.boxOf(r);
      if (height < 3 * depth) continue;
      for (const { producer } of r.held) {
        if (producer <= r.start) continue;
        this.pen.fillRect(Math.round(this.x(producer)), top, 1, depth);
        this.pen.fillRect(Math.round(this.x(producer)), top + height - depth - 1, 1, depth);
      }
    }
  }

  /**
   * Returns the part of a rectangle that is in view.
   * @param {number} start
   * @param {number} end
   * @param {number} offset
   * @param {number} bytes
   */
  box(start, end, offset, bytes) {
    const [left, right] = [start, end].map((step) => clamp(this.x(step), this.left - 2, this.left + this.width + 2));
    const [bottom, top] = [offset, offset + bytes].map((n) =>
      clamp(this.y(n), this.top - 2, this.top + this.height + 2),
    );
    return { left, top, width: right - left, height: bottom - top };
  }

  /** @param {Region} r */
  boxOf(r) {
    return this.box(r.start, r.end, r[this.plan], r.bytes);
  }

  /** Names each large region after what it holds at the peak, or else at the step in view that is nearest to it. */
  drawLabels() {
    const step = clamp(report.peak, Math.floor(this.xs.from), Math.ceil(this.xs.to) - 1);
    this.labels = [];
    for (const piece of this.roomy.toReversed()) {
      const label = this.labelFor(piece, foundName(heldAt(piece.held, clamp(step, piece.start, piece.end - 1))));

      // Of two labels in one place, that of the box which was drawn last stays.
      /** @param {Label} other */
      const collides = (other) =>
        Math.abs(other.y - label.y) < 11 && other.left < label.right && label.left < other.right;
      if ((sought || report.activations.overlapped) && this.labels.some(collides)) continue;
      this.labels.push(label);
      this.pen.fillStyle = colour(label.colour);
      this.pen.fillText(label.text, label.left, label.y, label.right - label.left);
    }
  }

  /**
   * Puts a name inside its box or, if a hit's would not fit there, on the side that has more room.
   * @param {Piece} piece
   * @param {string} name
   * @returns {Label}
   */
  labelFor({ region, start, end }, name) {
    const { left, top, width, height } = this.box(start, end, regions[region][this.plan], regions[region].bytes);
    const y = top + height / 2;
    const fits = Math.floor((width - 12) / 6.4);
    const fitsBeside = 28; // characters
    const beside = namesEveryHit() && (height < 12 || fits < Math.min(name.length, fitsBeside));
    const text = fitName(name, beside ? fitsBeside : fits);
    const length = this.pen.measureText(text).width;
    if (!beside) return { text, left: left + 6, right: left + Math.min(6 + length, width - 4), y, colour: "label" };
    const from = left + width / 2 < this.left + this.width / 2 ? left + width + 4 : left - 4 - length;
    return { text, left: from, right: from + length, y, colour: "ink" };
  }

  /**
   * @param {Region | undefined} r
   * @param {string} name a colour
   */
  outline(r, name, thickness = 2) {
    if (!r) return;
    const { left, top, width, height } = this.boxOf(r);
    this.pen.strokeStyle = colour(name);
    this.pen.lineWidth = thickness;
    this.pen.strokeRect(left, top, Math.max(width, 1), Math.max(height, 1));
  }

  /** @param {Place} place */
  hover(place) {
    const { x, y } = this.valueAt(place);
    const step = this.stepAt(place);
    const column = Math.floor((this.x(x) - this.left) * devicePixelRatio);
    const row = Math.floor((this.y(y) - this.top) * devicePixelRatio);
    const drawn = this.pieces[this.owners[row * this.image.width + column] ?? -1];
    if (drawn && (step !== report.peak || isLive(drawn, step))) {
      this.explain(place, clamp(step, drawn.start, drawn.end - 1), drawn.region);
      return;
    }
    // A pixel may span many steps, or part two regions. What counts then is the step itself.
    const { plan } = this;
    const there = regions.findIndex((r) => isLive(r, step) && r[plan] <= y && y < r[plan] + r.bytes);
    if (there >= 0) this.explain(place, step, there);
  }

  /**
   * Shows what a region holds at a step.
   * @param {Place} place
   * @param {number} step
   * @param {number} region
   */
  explain(place, step, region) {
    const r = regions[region];
    const tensor = shownAt(region, step);
    const others = r.held.filter((t) => t !== tensor);
    const sharing = overlaps[this.plan].filter((o) => o.pair.includes(r) && o.start <= step && step < o.end);
    const partners = sharing.flatMap(({ pair }) => pair.filter((other) => other !== r));
    const spansPeak = isLive(r, report.peak) ? ", live at the peak" : "";
    view.step = step;
    view.region = region;
    showTooltip(place, shortName(tensor.name), [
      ["At", `step ${stepText(step)}${step === report.peak ? ", the peak" : ""}`],
      ["In", loopsAt(step)],
      ["Size", fullSize(tensor.bytes, tensor.caveat)],
      ["Type", tensor.type],
      ["Producer", stepAndNode(tensor.producer)],
      ["Last reader", stepAndNode(tensor.lastReader)],
      ["Region", r.bytes === tensor.bytes ? "" : `${fullSize(r.bytes, r.caveat)}, ${whyLarger(r, tensor)}`],
      ["Region’s steps", `${stepsText(r.start, r.end)}${spansPeak}`],
      ["Also holds", listNames(others)],
      ["Overlaps", listNames(partners.map((other) => heldAt(other.held, step)))],
      ["Runtime’s plan", describeOffset(r, "runtime")],
      ["Best plan", describeOffset(r, "best")],
    ]);
  }
}

/** Endings that tell nothing: that of PyTorch's exporter, onnxruntime's layout, and TFLite's fused nodes. */
const noise = /(_output_0)?\/nchwc$|_output_0$|;.*/;

/** A search with few hits names them all, beside those that are too small to hold a name. */
const namesEveryHit = () => sought !== "" && hits.length <= 40;

/** The shade of what a search has left out. The series come before it. */
const faded = 8;

/**
 * Cuts a name to so many characters. It keeps the end, where names differ, unless that would lose what was sought.
 * @param {string} name
 * @param {number} fits
 */
function fitName(name, fits) {
  const brief = name.replace(noise, "");
  const text = matches(brief) ? brief : name;
  if (text.length <= fits) return text;
  const at = sought ? text.toLowerCase().lastIndexOf(sought) : -1;
  const tail = text.length - (fits - 1);
  return at < 0 || at >= tail ? `…${text.slice(tail)}` : `${text.slice(at, at + fits - 1)}…`;
}

/**
 * Gives a region's offset as its map shows it, and then within its pool or block if that starts higher up.
 * @param {Region} r
 * @param {Plan} plan
 */
function describeOffset(r, plan) {
  const [manager, blockOffset] = report.blocks[r.block];
  const block = plan === "runtime" ? { name: `block ${r.block}, ${manager}`, offset: blockOffset } : undefined;
  const home = report.bands[plan]?.findLast(({ offset }) => offset <= r[plan]) ?? block;
  const text = `offset ${commas(r[plan])}`;
  if (!home) return text;
  return home.offset > 0 ? `${text}, or ${commas(r[plan] - home.offset)} in ${home.name}` : `${text} in ${home.name}`;
}

/** @type {(r: Region, tensor: Tensor) => string} */
const whyLarger = (r, tensor) => (r.held.some((t) => t.bytes > tensor.bytes) ? "sized for a larger tensor" : "padded");

/** @param {Tensor[]} list */
function listNames(list) {
  const shown = 2;
  const names = list.slice(0, shown).map((t) => shortName(t.name));
  return names.join(", ") + (list.length > shown ? ` and ${commas(list.length - shown)} more` : "");
}

/** Returns a tile of slanting lines. */
function hatching() {
  const side = 5;
  const tile = new OffscreenCanvas(side, side);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.fillStyle = `${colour("label")}60`; // pale enough to read a name over it
  for (let i = 0; i < side; i++) pen.fillRect(i, side - 1 - i, 1, 1);
  return tile;
}

/** @type {(from: number, least: number, limit: number) => number} */
const firstPixel = (from, least, limit) => clamp(Math.round(from), 0, limit - least) | 0;

/**
 * A long stretch ends a pixel early, to part it from the next.
 * @type {(from: number, to: number, earliest: number, limit: number) => number}
 */
const endPixel = (from, to, earliest, limit) => clamp(Math.round(to) - (to - from >= 4 ? 1 : 0), earliest, limit) | 0;

/**
 * Returns a colour as it lies in an ImageData.
 * @param {string} name
 */
function pixel(name) {
  const rgb = Number.parseInt(colour(name).slice(1), 16);
  return new Uint32Array(Uint8Array.of(rgb >> 16, rgb >> 8, rgb, 255).buffer)[0];
}
