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
      // Each column of pixels shows its highest step, so no spike is lost.
      const columns = new Float64Array(Math.ceil(this.width));
      for (let i = 0; i + 1 < live.steps.length; i++) {
        const first = Math.max(0, Math.floor(this.x(live.steps[i]) - this.left));
        const end = Math.min(columns.length, Math.ceil(this.x(live.steps[i + 1]) - this.left));
        for (let c = first; c < end; c++) columns[c] = Math.max(columns[c], live.bytes[i]);
      }
      this.pen.beginPath();
      columns.forEach((bytes, c) => {
        this.pen.rect(this.left + c, this.y(bytes), 1, this.y(0) - this.y(bytes));
      });
      this.pen.fillStyle = `${colour("bound")}b0`;
      this.pen.fill();
      this.rule(activations.runtime_bytes, "runtime", 2);
      this.rule(activations.best_bytes, "best", 2, [7, 5]);
      markSteps(this);

      const x = this.x(peak + 0.5);
      const onLeft = x > this.left + this.width / 2;
      this.pen.fillStyle = colour("peak");
      this.pen.textAlign = onLeft ? "right" : "left";
      const text = [`peak ${size(activations.lower_bound_bytes)} at step ${commas(peak)}`, describeStep(peak)];
      if (peak >= 0) this.pen.fillText(text.filter(Boolean).join(", "), x + (onLeft ? -6 : 6), this.top + 6);
    });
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
    const ratio = devicePixelRatio;
    const [width, height] = [Math.ceil(this.width * ratio), Math.ceil(this.height * ratio)];
    if (width !== this.image.width || height !== this.image.height) {
      this.image = new ImageData(width, height);
      this.owners = new Int32Array(width * height);
    }
    const { owners, xs, ys } = this;
    const [perStep, perByte] = [width / (xs.to - xs.from), height / (ys.to - ys.from)];
    owners.fill(-1);
    this.roomy = [];
    // Search results go on top, and get at least three pixels each way.
    for (const found of [false, true]) {
      const least = found && regions.some((r) => !r.found) ? 3 : 1;
      for (let i = 0; i < regions.length; i++) {
        const r = regions[i];
        const offset = r[this.plan];
        if (r.found !== found || r.bytes === 0) continue;
        if (r.end <= xs.from || r.start >= xs.to || offset >= ys.to || offset + r.bytes <= ys.from) continue;
        const [left, right] = pixels((r.start - xs.from) * perStep, (r.end - xs.from) * perStep, least, width);
        const [top, bottom] = pixels((ys.to - offset - r.bytes) * perByte, (ys.to - offset) * perByte, least, height);
        for (let row = top; row < bottom; row++) owners.fill(i, row * width + left, row * width + right);
        if (found && right - left > 56 * ratio && bottom - top > 14 * ratio) this.roomy.push(r);
      }
    }
  }

  colourPixels() {
    const out = new Uint32Array(this.image.data.buffer);
    const series = Array.from({ length: 8 }, (_, i) => pixel(`series-${i}`));
    const [faded, arena, card] = ["faded", "arena", "card"].map(pixel);
    const arenaStart = Math.round((this.y(this.bytes) - this.top) * devicePixelRatio) * this.image.width;
    for (let p = 0; p < out.length; p++) {
      const owner = this.owners[p];
      if (owner < 0) out[p] = p < arenaStart ? card : arena;
      else out[p] = regions[owner].found ? series[regions[owner].series] : faded;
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
      const text = r.name.length > fits ? `…${r.name.slice(1 - fits)}` : r.name; // names differ at the end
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

/**
 * Rounds a stretch to whole pixels within a limit. A long one leaves a pixel to part it from the next.
 * @type {(from: number, to: number, least: number, limit: number) => [number, number]}
 */
const pixels = (from, to, least, limit) => {
  const first = Math.max(0, Math.min(Math.round(from), limit - least));
  const end = Math.round(to) - (to - from >= 4 ? 1 : 0);
  return [first, Math.min(Math.max(end, first + least), limit)];
};

/**
 * Returns a colour as it lies in an ImageData.
 * @param {string} name
 */
function pixel(name) {
  const rgb = Number.parseInt(colour(name).slice(1), 16);
  return new Uint32Array(Uint8Array.of(rgb >> 16, rgb >> 8, rgb, 255).buffer)[0];
}
