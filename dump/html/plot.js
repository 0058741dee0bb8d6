// What every chart needs: a canvas with axes, a tooltip, and sizes in words.
// The scripts of a page share one scope. Names from a model are only ever set as text.

/**
 * @typedef {{from: number, to: number}} Span
 * @typedef {{clientX: number, clientY: number}} Place on the screen
 * @typedef {{lower_bound_bytes: number, best_bytes: number, runtime_bytes: number, accuracy: string,
 *   overlapped?: boolean}} Activations
 */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @param {string} tag
 * @param {...(string | Node)} children
 */
function element(tag, ...children) {
  const e = document.createElement(tag);
  e.append(...children);
  return e;
}

/** @param {string} name a colour of page.css */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** @param {number} n */
const commas = (n) => n.toLocaleString("en-US");

/** @type {(n: number, low: number, high: number) => number} */
const clamp = (n, low, high) => Math.max(low, Math.min(n, high));

/**
 * Spells a size as package bytesize does, which rounds a tie to the even digit.
 * @param {number} bytes
 */
function size(bytes, decimals = 2, like = bytes) {
  const power = clamp(Math.floor(Math.log2(like) / 10), 0, 6);
  if (power === 0) return `${bytes} B`;
  const number = (bytes / 1024 ** power).toLocaleString("en-US", {
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
    roundingMode: "halfEven",
    useGrouping: false,
  });
  return `${number} ${" KMGTPE"[power]}iB`;
}

/**
 * Shortens a long name in the middle, as names may differ at either end. TFLite's list every node that was fused.
 * @param {string} name
 */
function shortName(name) {
  if (name.length <= 40) return name;
  const brief = name.replace(/;.*[;/]/, ";…");
  return brief.length > 80 ? `${brief.slice(0, 38)}…${brief.slice(-38)}` : brief;
}

/** @param {number} bytes */
function fullSize(bytes, accuracy = "") {
  const text = bytes < 1024 ? size(bytes) : `${size(bytes)} (${commas(bytes)} bytes)`;
  return accuracy && accuracy !== "exact" ? `${text}, ${accuracy}` : text;
}

/**
 * @param {string} id
 * @param {string[][]} entries each a name and a colour
 */
function legend(id, entries) {
  for (const [name, swatch] of entries) {
    const mark = element("i");
    mark.style.background = `var(--${swatch})`;
    byId(id).append(element("li", mark, name));
  }
}

/** How far the page was scrolled when the tooltip was placed. */
let tooltipScroll = 0;

/**
 * @param {Place} at
 * @param {string} title
 * @param {string[][]} facts each a term and its value; those without a value are left out
 */
function showTooltip(at, title, facts) {
  const tip = byId("tooltip");
  const items = facts.flatMap(([term, value]) => (value ? [element("dt", term), element("dd", value)] : []));
  tip.replaceChildren(element("b", title), element("dl", ...items));
  tip.hidden = false;
  tooltipScroll = scrollY;
  tip.style.left = "0"; // let it take its natural width before it is measured
  /** @type {(pointer: number, extent: number, room: number) => string} */
  const place = (pointer, extent, room) =>
    `${pointer + extent + 32 > room ? Math.max(4, pointer - extent - 14) : pointer + 14}px`;
  tip.style.top = place(at.clientY, tip.offsetHeight, innerHeight);
  tip.style.left = place(at.clientX, tip.offsetWidth, innerWidth);
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/**
 * Calls dismiss when the pointer or the focus leaves a chart. A finger leaves as soon as it is lifted,
 * so what a tap has shown stays until the next touch.
 * @param {HTMLElement} canvas
 * @param {() => void} dismiss
 */
function dismissOnLeaving(canvas, dismiss) {
  canvas.onpointerleave = (event) => {
    if (event.pointerType !== "touch") dismiss();
  };
  canvas.onblur = dismiss;
}

/**
 * Calls dismiss at a touch or a click anywhere, and when the charts move from under the tooltip.
 * @param {() => void} dismiss
 */
function dismissOnMoving(dismiss) {
  addEventListener("pointerdown", dismiss, { capture: true });
  addEventListener("resize", dismiss);
  addEventListener("scroll", () => {
    if (scrollY !== tooltipScroll && !byId("tooltip").hidden) dismiss();
  });
}

/** The way that each arrow key goes, to the right and up. */
const arrows = new Map([
  ["ArrowLeft", [-1, 0]],
  ["ArrowRight", [1, 0]],
  ["ArrowUp", [0, 1]],
  ["ArrowDown", [0, -1]],
]);

/**
 * Reports whether a key is meant for the browser.
 * @param {KeyboardEvent} event
 */
const isShortcut = (event) => event.altKey || event.ctrlKey || event.metaKey;

/**
 * Returns a function that asks for one call of draw before the next frame.
 * A change of size or colour scheme asks for one too.
 * @param {() => void} draw
 */
function oncePerFrame(draw) {
  let frame = 0;
  const request = () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      draw();
    });
  };
  addEventListener("resize", request);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", request);
  return request;
}

/** A Plot is a canvas with bytes going up. */
class Plot {
  /** @param {string} id */
  constructor(id) {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId(id));
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.left = 60;
    this.right = 8;
    this.top = 10;
    this.tickGap = 40; // the fewest pixels between two labels along the bottom
    this.width = 1;
    this.height = 1;
    this.xs = { from: 0, to: 1 };
    this.ys = { from: 0, to: 1 };
  }

  /** @param {number} value */
  x(value) {
    return this.left + (this.width * (value - this.xs.from)) / (this.xs.to - this.xs.from);
  }

  /** @param {number} bytes */
  y(bytes) {
    return this.top + (this.height * (this.ys.to - bytes)) / (this.ys.to - this.ys.from);
  }

  /**
   * Returns the values under the pointer.
   * @param {Place} event
   */
  valueAt(event) {
    const box = this.canvas.getBoundingClientRect();
    const across = (event.clientX - box.left - this.left) / this.width;
    const down = (event.clientY - box.top - this.top) / this.height;
    return {
      x: this.xs.from + across * (this.xs.to - this.xs.from),
      y: this.ys.to - down * (this.ys.to - this.ys.from),
      inside: across >= 0 && across < 1 && down >= 0 && down < 1,
    };
  }

  /**
   * Returns where on the screen some values are.
   * @param {number} value
   * @param {number} bytes
   * @returns {Place}
   */
  placeOf(value, bytes) {
    const box = this.canvas.getBoundingClientRect();
    return { clientX: box.left + this.x(value), clientY: box.top + this.y(bytes) };
  }

  /**
   * Draws the axes, and then the content, clipped to the area between them.
   * @param {Span} xs
   * @param {Span} ys
   * @param {(x: number) => string} label
   * @param {() => void} content
   */
  draw(xs, ys, label, content) {
    const { canvas, pen } = this;
    this.xs = xs;
    this.ys = ys;
    this.width = Math.max(1, canvas.clientWidth - this.left - this.right);
    this.height = Math.max(1, canvas.clientHeight - this.top - 22);
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio); // also clears it
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    pen.fillStyle = colour("muted");
    this.drawBytesAxis();
    this.drawBottomAxis(label);
    pen.textAlign = "left";
    pen.save();
    pen.beginPath();
    pen.rect(this.left, this.top, this.width, this.height);
    pen.clip();
    content();
    pen.restore();
  }

  drawBytesAxis() {
    const { from, to } = this.ys;
    const unit = 1024 ** Math.max(0, Math.floor(Math.log2(to) / 10));
    const step = unit * roundStep(Math.max(1, ((to - from) * 28) / this.height) / unit);
    const decimals = Math.max(0, -Math.floor(Math.log10(step / unit)));
    this.pen.textAlign = "right";
    for (const bytes of multiples(step, this.ys)) this.tickBytes(bytes, bytes ? size(bytes, decimals, to) : "0");
  }

  /**
   * @param {number} bytes
   * @param {string} text
   */
  tickBytes(bytes, text) {
    this.rule(bytes, "line");
    this.pen.fillText(text, this.left - 7, this.y(bytes), this.left - 8);
  }

  /**
   * Returns how far apart the ticks along the bottom are.
   * @param {number} least
   */
  roundTicks(least) {
    return roundStep(least);
  }

  /** @param {(x: number) => string} label */
  drawBottomAxis(label) {
    const room = this.tickGap + this.pen.measureText(label(Math.floor(this.xs.to))).width;
    const step = this.roundTicks(Math.max(1, ((this.xs.to - this.xs.from) * room) / this.width));
    this.pen.textAlign = "center";
    for (const value of multiples(step, this.xs)) {
      const text = label(value);
      const half = this.pen.measureText(text).width / 2;
      this.pen.fillText(text, clamp(this.x(value), half, this.canvas.clientWidth - half), this.top + this.height + 13);
    }
  }

  /**
   * @param {number[][]} points in CSS pixels
   * @param {string} name a colour
   * @param {number[]} dashes
   */
  line(points, name, width = 1, dashes = []) {
    const { pen } = this;
    pen.strokeStyle = colour(name);
    pen.lineWidth = width;
    pen.setLineDash(dashes);
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(x, y);
    pen.stroke();
    pen.setLineDash([]);
  }

  /**
   * Draws a level line.
   * @param {number} bytes
   * @param {string} name a colour
   * @param {number[]} dashes
   */
  rule(bytes, name, width = 1, dashes = []) {
    const y = Math.round(this.y(bytes)) - (width % 2) / 2;
    const ends = [this.left, this.left + this.width].map((x) => [x, y]);
    this.line(ends, name, width, dashes);
  }

  /**
   * Draws an upright line.
   * @param {number} value
   * @param {string} name a colour
   * @param {number[]} dashes
   */
  marker(value, name, dashes = []) {
    const x = Math.floor(this.x(value)) + 0.5;
    const ends = [this.top, this.top + this.height].map((y) => [x, y]);
    this.line(ends, name, 1, dashes);
  }
}

/**
 * @param {number} step
 * @param {Span} span
 */
function multiples(step, { from, to }) {
  const first = Math.ceil(from / step) || 0; // never -0
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}

/**
 * Rounds up to 1, 2 or 5 times a power of ten.
 * @param {number} least
 */
function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * ([1, 2, 5].find((n) => n * decade >= least) ?? 10);
}
