// The table of tensors: filtered by the search, sorted by any column, a page at a time.

/** @typedef {{title: string, key: (t: Tensor) => string | number, text?: (t: Tensor) => string}} Column */

/** @param {number} step */
const stepText = (step) => (step < 0 ? "" : commas(step));

class TensorTable {
  static pageRows = 20;

  /** @param {(region: number) => void} select is called with the region of a row that is chosen */
  constructor(select) {
    /** @type {Column} */
    const bytes = { title: "Bytes", key: (t) => t.bytes, text: (t) => commas(t.bytes) };
    /** @type {Column[]} those with a text function hold numbers */
    const all = [
      { title: "Tensor", key: (t) => t.name },
      { title: "Kind", key: (t) => t.kind },
      { title: "Type", key: (t) => t.type },
      { title: "Size", key: (t) => t.bytes, text: (t) => size(t.bytes) },
      bytes,
      { title: "Accuracy", key: (t) => t.caveat },
      { title: "Written", key: (t) => t.producer, text: (t) => stepText(t.producer) },
      { title: "Last read", key: (t) => t.lastReader, text: (t) => stepText(t.lastReader) },
      { title: "Operator", key: (t) => opAt(t.producer) },
      { title: "Storage", key: (t) => t.storage },
    ];
    this.columns = all.filter((column) => tensors.some((t) => column.key(t) !== ""));
    this.select = select;
    this.table = /** @type {HTMLTableElement} */ (byId("tensors"));
    this.headings = this.columns.map((column) => {
      const heading = element("th", element("button", column.title));
      heading.classList.toggle("number", Boolean(column.text));
      heading.onclick = () => this.sortBy(column);
      return heading;
    });
    this.table.tHead?.append(element("tr", ...this.headings));
    this.sorted = tensors;
    this.rows = tensors;
    this.first = 0;
    byId("at-peak").onchange = () => this.filter();
    byId("constants").onchange = () => this.filter();
    byId("previous").onclick = () => this.show(this.first - TensorTable.pageRows);
    byId("next").onclick = () => this.show(this.first + TensorTable.pageRows);
    this.sortBy(bytes);
  }

  /**
   * Sorts numbers downwards and text upwards, and the other way round when asked again.
   * @param {Column} column
   */
  sortBy(column) {
    const heading = this.headings[this.columns.indexOf(column)];
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : Boolean(column.text);
    for (const h of this.headings) h.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    this.sorted = tensors.toSorted((a, b) => {
      const [x, y] = descending ? [column.key(b), column.key(a)] : [column.key(a), column.key(b)];
      return x < y ? -1 : Number(x > y);
    });
    this.filter();
  }

  filter() {
    const [atPeak, constants] = ["at-peak", "constants"].map((id) => inputById(id).checked);
    /** @param {Tensor} t */
    const livesAtPeak = (t) => t.region >= 0 && isAtPeak(regions[t.region]);
    this.rows = this.sorted.filter((t) => t.found && (t.kind === "constant" ? constants : !atPeak || livesAtPeak(t)));
    this.show(0);
  }

  /** @param {number} first */
  show(first) {
    const page = this.rows.slice(first, first + TensorTable.pageRows);
    const end = first + page.length;
    this.first = first;
    this.table.tBodies[0].replaceChildren(...page.map((t) => this.row(t)));
    byId("rows").textContent = end ? `${commas(first + 1)} to ${commas(end)} of ${commas(this.rows.length)}` : "none";
    byId("previous").toggleAttribute("disabled", first === 0);
    byId("next").toggleAttribute("disabled", end === this.rows.length);
  }

  /** @param {Tensor} t */
  row(t) {
    const row = element("tr");
    for (const { key, text } of this.columns) {
      const cell = row.appendChild(element("td", String((text ?? key)(t))));
      if (text) cell.className = "number";
      else cell.title = cell.textContent;
    }
    if (t.region >= 0) {
      row.tabIndex = 0;
      row.onclick = () => this.select(t.region);
      row.onkeydown = (event) => {
        if (event.key === "Enter") row.click();
      };
    }
    return row;
  }
}
