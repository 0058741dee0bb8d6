// The chart of live bytes, and the memory maps.

/** @param {Plot} plot */
function markSteps(plot) {
  if (report.peak >= 0) plot.marker(report.peak + 0.5, "peak", [4, 3]);
  if (view.step >= 0) plot.marker(view.step + 0.5, "muted");
}

class LiveChart extends Plot {
  paint() {
    const { activations, peak } = report;
    this.draw(view.steps, { from: 0, to: whole.bytes.to * 1.1 }, commas, () => {
      this.pen.beginPath();
      this.columns().forEach((bytes, c) => {
        this.pen.rect(this.left + c, this.y(bytes), 1, this.y(0) - this.y(bytes));
      });
      this.pen.fillStyle = `${colour("bound")}b0`;
      this.pen.fill();
      this.rule(activations.runtime_bytes, "runtime", 2);
      this.rule(activations.best_bytes, "best", 2, [7, 5]);
      markSteps(this);
      if (peak >= 0) this.labelPeak();
    });
  }

  labelPeak() {
    const { pen } = this;
    const where = `peak ${size(report.activations.lower_bound_bytes)} at step ${commas(report.peak)}`;
    const text = [where, describeStep(report.peak)].filter(Boolean).join(", ");
    const width = pen.measureText(text).width + 8;
    const x = this.x(report.peak + 0.5);
    const left = x > this.left + this.width / 2 ? x - width - 2 : x + 2;
    pen.fillStyle = colour("card");
    pen.fillRect(left, this.top, width, 13);
    pen.fillStyle = colour("peak");
    pen.fillText(text, left + 4, this.top + 6);
  }

  /** Returns the most bytes within each column of pixels, so that no spike is lost. */
  columns() {
    const { steps, bytes } = live;
    const { from, to } = this.xs;
    const columns = new Float64Array(Math.ceil(this.width));
    const perColumn = (to - from) / this.width;
    for (let c = 0, i = 0; c < columns.length; c++) {
      const left = from + c * perColumn;
      while (i + 1 < steps.length && steps[i + 1] <= left) i++;
      for (let j = i; j < steps.length && steps[j] < left + perColumn; j++) columns[c] = Math.max(columns[c], bytes[j]);
    }
    return columns;
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const step = Math.floor(this.valueAt(event).x);
    const alive = regions.filter((r) => r.start <= step && step < r.end);
    const bytes = alive.reduce((sum, r) => sum + r.bytes, 0);
    const largest = alive.reduce((a, b) => (b.bytes > a.bytes ? b : a), alive[0]);
    view.step = step;
    showTooltip(event, `Step ${commas(step)}${step === report.peak ? ", the peak" : ""}`, [
      ["Node", describeStep(step)],
      ["Live", fullSize(bytes, report.activations.accuracy)],
      ["Regions", commas(alive.length)],
      ["Largest", largest && `${largest.name}, ${size(largest.bytes)}`],
    ]);
  }
}

/**
 * A MemoryMap shows one plan. It fills in the pixels itself, which is many times quicker than
 * a canvas call for each region, and remembers whose each pixel is, for the pointer.
 */
class MemoryMap extends Plot {
  /** @param {"runtime" | "best"} plan */
  constructor(plan) {
    super(`${plan}-map`);
    this.plan = plan;
    this.bytes = report.activations[`${plan}_bytes`];
    this.corners = Float64Array.from(regions.flatMap((r) => [r.start, r.end, r[plan] + r.bytes, r[plan]]));
    this.image = new ImageData(1, 1);
    this.owners = new Int32Array(1); // a region's index, or -1
    /** @type {Region[]} */
    this.roomy = []; // large enough for a label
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
      this.drawLabels();
      this.rule(this.bytes, this.plan, 2);
      markSteps(this);
      this.outline(regions[view.selected], "peak");
      this.outline(regions[view.region], "ink");
    });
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
    const arenaTop = clamp(Math.round((this.y(this.bytes) - this.top) * devicePixelRatio), 0, this.image.height);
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
   * Returns the part of a region's rectangle that is in view.
   * @param {Region} r
   */
  box(r) {
    const [left, right] = [r.start, r.end].map((step) =>
      clamp(this.x(step), this.left - 2, this.left + this.width + 2),
    );
    const [bottom, top] = [0, r.bytes].map((n) =>
      clamp(this.y(r[this.plan] + n), this.top - 2, this.top + this.height + 2),
    );
    return { left, top, width: right - left, height: bottom - top };
  }

  drawLabels() {
    this.pen.fillStyle = colour("label");
    for (const r of this.roomy) {
      const { left, top, width, height } = this.box(r);
      const fits = Math.floor((width - 12) / 6.4);
      const name = r.name.replace(/_output_0$/, ""); // PyTorch's exporter ends nearly every name so
      const text = name.length > fits ? `…${name.slice(1 - fits)}` : name; // names differ at the end
      this.pen.fillText(text, left + 6, top + height / 2, width - 10);
    }
  }

  /**
   * @param {Region | undefined} r
   * @param {string} name a colour
   */
  outline(r, name) {
    if (!r) return;
    const { left, top, width, height } = this.box(r);
    this.pen.strokeStyle = colour(name);
    this.pen.lineWidth = 2;
    this.pen.strokeRect(left, top, Math.max(width, 1), Math.max(height, 1));
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const { x, y } = this.valueAt(event);
    const column = Math.floor((this.x(x) - this.left) * devicePixelRatio);
    const row = Math.floor((this.y(y) - this.top) * devicePixelRatio);
    view.region = this.owners[row * this.image.width + column] ?? -1;
    const r = regions[view.region];
    if (!r) return;
    const [first, ...others] = r.held;
    const [manager, blockOffset] = report.blocks[r.block];
    const more = others.length > 3 ? ` and ${commas(others.length - 3)} more` : "";
    showTooltip(event, r.name, [
      ["Size", fullSize(r.bytes, r.caveat)],
      ["Type", first.type],
      ["Steps", `${commas(r.start)} to ${commas(r.end - 1)}${isAtPeak(r) ? ", live at the peak" : ""}`],
      ["Written by", describeStep(first.producer)],
      ["Last needed by", describeStep(r.end - 1)],
      [
        "Also holds",
        others
          .slice(0, 3)
          .map((t) => t.name)
          .join(", ") + more,
      ],
      ["Runtime’s plan", `offset ${commas(r.runtime - blockOffset)} in block ${r.block}, ${manager}`],
      ["Best plan", `offset ${commas(r.best)}`],
    ]);
  }
}

/** @param {Region} r */
const isAtPeak = (r) => r.start <= report.peak && report.peak < r.end;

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
