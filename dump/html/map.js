// The memory maps.

/**
 * A MemoryMap shows one plan. It fills in the pixels itself, which is many times quicker than
 * a canvas call for each region, and remembers whose each pixel is, for the pointer.
 */
class MemoryMap extends StepChart {
  static bandWidth = 18;

  /** @param {Plan} plan */
  constructor(plan) {
    super(`${plan}-map`);
    this.plan = plan;
    this.bytes = report.activations[`${plan}_bytes`];
    this.bands = report.bands[plan] ?? [];
    this.arena = plan === "runtime" ? report.arena : null;
    // Both maps keep the same room for the names of bands, so that their steps are of one width.
    this.right += MemoryMap.bandWidth * [report.bands.runtime, report.arena].filter(Boolean).length;
    this.corners = Float64Array.from(regions.flatMap((r) => [r.start, r.end, r[plan] + r.bytes, r[plan]]));
    this.image = new ImageData(1, 1);
    this.owners = new Int32Array(1); // a region's index, or -1
    /** @type {Region[]} */
    this.roomy = []; // large enough for a label
    this.reused = regions.filter((r) => r.held.length > 1);
    this.painted = "";
  }

  paint() {
    this.draw(view.steps, view.bytes, commas, () => {
      const state = JSON.stringify([
        view.steps,
        view.bytes,
        this.canvas.width,
        this.canvas.height,
        colour("card"),
        inputById("search").value,
      ]);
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
      this.markSteps();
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
    const searching = shades.includes(faded);
    if (searching) this.fill(false, 1);
    this.fill(true, searching ? 3 : 1);
  }

  /**
   * Hands out pixels to the regions that the search found, or to the others.
   * @param {boolean} found
   * @param {number} least the fewest pixels each way
   */
  fill(found, least) {
    const { owners, xs, ys, corners } = this;
    const { width, height } = this.image;
    const [perStep, perByte] = [width / (xs.to - xs.from), height / (ys.to - ys.from)];
    const [labelWidth, labelHeight] = [56 * devicePixelRatio, 14 * devicePixelRatio];
    // If each of thousands of thin regions took a whole row of pixels, empty space would look full.
    const sampling = least === 1 && shades.length > 10 * height;
    for (let i = 0; i < shades.length; i++) {
      if ((shades[i] !== faded) !== found) continue;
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
      if (found && right - left > labelWidth && bottom - top > labelHeight) this.roomy.push(regions[i]);
    }
  }

  colourPixels() {
    const { owners } = this;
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

  /** Notches a region's edges at each step where a further tensor takes over its bytes. */
  drawHandovers() {
    const depth = 4;
    if (this.x(1) - this.x(0) < depth) return;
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
    this.pen.fillStyle = colour("label");
    for (const r of this.roomy) {
      const { left, top, width, height } = this.boxOf(r);
      const fits = Math.floor((width - 12) / 6.4);
      const name = heldAt(r, clamp(step, r.start, r.end - 1)).name.replace(noise, "");
      const text = name.length > fits ? `…${name.slice(1 - fits)}` : name; // names differ at the end
      this.pen.fillText(text, left + 6, top + height / 2, width - 10);
    }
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
    const drawn = this.owners[row * this.image.width + column] ?? -1;
    if (drawn >= 0 && (step !== report.peak || isLive(regions[drawn], step))) {
      this.explain(place, clamp(step, regions[drawn].start, regions[drawn].end - 1), drawn);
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
    const tensor = heldAt(r, step);
    const others = r.held.filter((t) => t !== tensor);
    const sharing = overlaps[this.plan].filter((o) => o.pair.includes(r) && o.start <= step && step < o.end);
    const partners = sharing.flatMap(({ pair }) => pair.filter((other) => other !== r));
    const [manager, blockOffset] = report.blocks[r.block];
    const band = report.bands.runtime?.findLast(({ offset }) => offset <= r.runtime);
    const spansPeak = isLive(r, report.peak) ? ", live at the peak" : "";
    view.step = step;
    view.region = region;
    showTooltip(place, shortName(tensor.name), [
      ["At", `step ${commas(step)}${step === report.peak ? ", the peak" : ""}`],
      ["Size", fullSize(tensor.bytes, tensor.caveat)],
      ["Type", tensor.type],
      ["Producer", stepAndNode(tensor.producer)],
      ["Last reader", stepAndNode(tensor.lastReader)],
      ["Region", r.bytes === tensor.bytes ? "" : `${fullSize(r.bytes, r.caveat)}, ${whyLarger(r, tensor)}`],
      ["Region’s steps", `${commas(r.start)} to ${commas(r.end - 1)}${spansPeak}`],
      ["Also holds", listNames(others)],
      ["Overlaps", listNames(partners.map((other) => heldAt(other, step)))],
      ["Runtime’s plan", `offset ${commas(r.runtime - blockOffset)} in block ${r.block}, ${band?.name ?? manager}`],
      ["Best plan", `offset ${commas(r.best)}`],
    ]);
  }
}

/** Endings that tell nothing: that of PyTorch's exporter, onnxruntime's layout, and TFLite's fused nodes. */
const noise = /_output_0(\/nchwc)?$|;.*/;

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
  pen.fillStyle = colour("label");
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
