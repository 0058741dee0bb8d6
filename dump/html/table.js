// The table of tensors: filtered by the search, sorted by any column, a page at a time.

/**
 * A column sorts by its key, and shows its text or else its key.
 * @typedef {{title: string, key: (t: Tensor) => string | number, text?: (t: Tensor) => string,
 *   style?: "name" | "number"}} Column
 */

/** It puts "layer2" before "layer10". */
const collator = new Intl.Collator("en", { numeric: true });

/** @type {(a: string | number, b: string | number) => number} */
const compare = (a, b) => (typeof a === "number" ? a - Number(b) : collator.compare(a, String(b)));

/** @param {Tensor} t */
const isConstant = (t) => t.kind === "constant";

/**
 * An activation that a pass has replaced, as with one of another layout, takes no memory either.
 * @param {Tensor} t
 */
const isFused = (t) => t.storage === "fused away" || (t.kind === "activation" && t.region < 0 && t.producer < 0);

/** @type {Column} */
const bytesColumn = { title: "Bytes", key: (t) => t.bytes, text: (t) => commas(t.bytes), style: "number" };

/** @type {Column} shown only at the peak */
const shareColumn = {
  title: "Of the peak",
  key: (t) => atPeak.get(t) ?? 0,
  text: (t) => commas(atPeak.get(t) ?? 0),
  style: "number",
};

/** @type {Column[]} */
const allColumns = [
  { title: "Tensor", key: (t) => t.name, text: (t) => shortName(t.name), style: "name" },
  { title: "Size", key: (t) => t.bytes, text: (t) => size(t.bytes), style: "number" },
  bytesColumn,
  shareColumn,
  { title: "Accuracy", key: (t) => t.caveat },
  { title: "Type", key: (t) => t.type },
  { title: "Kind", key: (t) => t.kind },
  { title: "Producer", key: (t) => t.producer, text: (t) => stepAndNode(t.producer), style: "name" },
  { title: "Last reader", key: (t) => t.lastReader, text: (t) => stepAndNode(t.lastReader), style: "name" },
  { title: "Storage", key: (t) => t.storage, style: "name" },
];

class TensorTable {
  static pageRows = 20;

  /** @param {(t: Tensor, row: HTMLElement, byKey: boolean) => void} select is called with a row that is chosen */
  constructor(select) {
    this.columns = allColumns.filter((column) => tensors.some((t) => column.key(t) !== ""));
    this.select = select;
    this.table = /** @type {HTMLTableElement} */ (byId("tensors"));
    this.headings = this.columns.map((column) => {
      const heading = element("th", element("button", column.title));
      heading.classList.toggle("number", column.style === "number");
      heading.onclick = () => this.sortBy(column);
      return heading;
    });
    this.table.tHead?.append(element("tr", ...this.headings));
    this.sorted = tensors;
    this.rows = tensors;
    this.first = 0;
    for (const id of ["at-peak", "constants", "fused"]) byId(id).onchange = () => this.filter();
    byId("constants").parentElement?.toggleAttribute("hidden", !tensors.some(isConstant));
    byId("fused").parentElement?.toggleAttribute("hidden", !tensors.some(isFused));
    byId("previous").onclick = () => this.show(this.first - TensorTable.pageRows);
    byId("next").onclick = () => this.show(this.first + TensorTable.pageRows);
    this.sortBy(bytesColumn);
  }

  /**
   * Sorts sizes downwards and the rest upwards, and the other way round when asked again.
   * @param {Column} column
   */
  sortBy(column) {
    const heading = this.headings[this.columns.indexOf(column)];
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : column.style === "number";
    for (const h of this.headings) h.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    const direction = descending ? -1 : 1;
    this.sorted = tensors.toSorted((a, b) => direction * compare(column.key(a), column.key(b)));
    this.filter();
  }

  filter() {
    const [peakOnly, constants, fused] = ["at-peak", "constants", "fused"].map((id) => inputById(id).checked);
    const shareHeading = this.headings[this.columns.indexOf(shareColumn)];
    if (!peakOnly && shareHeading.ariaSort) {
      this.sortBy(bytesColumn); // not by a column that is gone
      return;
    }
    /** @param {Tensor} t */
    const wanted = (t) => (peakOnly ? atPeak.has(t) : (constants || !isConstant(t)) && (fused || !isFused(t)));
    this.rows = this.sorted.filter((t) => t.found && wanted(t));
    inputById("constants").disabled = peakOnly;
    inputById("fused").disabled = peakOnly;
    shareHeading.hidden = !peakOnly;
    byId("sizes").textContent = peakOnly ? this.explainPeak() : this.explainSizes();
    this.show(0);
  }

  explainSizes() {
    const hidden = tensors.filter((t) => t.found).length - this.rows.length;
    const more = hidden > 0 ? ` The boxes above the table would show ${commas(hidden)} more.` : "";
    return `These sizes are the tensors’ own. The charts show regions, which are padded to the alignment.${more}`;
  }

  explainPeak() {
    const sum = this.rows.reduce((bytes, t) => bytes + (atPeak.get(t) ?? 0), 0);
    const meaning = "That column is each tensor’s whole region, padded, with bytes that regions share counted once.";
    if (this.rows.length === 0 && sought) return "Nothing that matches the search is held at the peak.";
    const all = this.rows.length === atPeak.size;
    const total = all ? fullSize(sum) : `${fullSize(sum)} in the rows that match, out of ${fullSize(report.peakBytes)}`;
    return `“${shareColumn.title}” adds up to ${total}. ${meaning}`;
  }

  /** @param {number} first */
  show(first) {
    if (first < 0 || (first > 0 && first >= this.rows.length)) return;
    const page = this.rows.slice(first, first + TensorTable.pageRows);
    const end = first + page.length;
    this.first = first;
    this.table.tBodies[0].replaceChildren(...page.map((t) => this.row(t)));
    byId("rows").textContent = end ? `${commas(first + 1)} to ${commas(end)} of ${commas(this.rows.length)}` : "none";
    // A button that was truly disabled would drop the focus.
    byId("previous").ariaDisabled = String(first === 0);
    byId("next").ariaDisabled = String(end === this.rows.length);
  }

  /** @param {Tensor} t */
  row(t) {
    const row = element("tr");
    this.columns.forEach(({ key, text, style }, i) => {
      if (this.headings[i].hidden) return;
      const cell = row.appendChild(element("td", String((text ?? key)(t))));
      cell.className = style ?? "";
    });
    row.title = t.name;
    if (t.region >= 0) {
      row.tabIndex = 0;
      row.onclick = () => this.select(t, row, false);
      row.onkeydown = (event) => {
        if (event.key === "Enter") this.select(t, row, true);
      };
    }
    return row;
  }
}
