// This file shows a table that can be sorted, filtered, grouped and downloaded. A row is known by
// its position in the columns, and only the rows that are in use become elements.

const ROWS_STEP = 100;
/** A browser cannot lay out many more rows than this for the printer. Every check has fewer. */
const MAX_PRINTED_ROWS = 20_000;
const COLLATOR = new Intl.Collator("en", { numeric: true });

class Table {
  /**
   * `count` is the true number of rows, which may be more than the columns hold. `targets` names
   * the column to group by at first, and has the true number of rows of each row's target.
   */
  constructor({ name, columns, count, targets }, noun, firstRows) {
    Object.assign(this, { name, columns, count, targets, noun, firstRows });
    this.held = columns[0]?.values.length ?? 0;
    this.filled = columns.filter((column) => column.values.some((value) => value !== null && value !== ""));
    this.target = targets && columns[targets.column];
    this.groupedBy = targets?.count < count && this.filled.includes(this.target) ? this.target : undefined;
    this.sortedBy = undefined;
    this.isDescending = false;
    this.isPrinting = false;
    this.status = make("span", { className: "status muted", role: "status" });
    this.grid = make("table", {});
    const scroller = make("div", { className: "scroller" }, this.grid);
    this.element = make("div", { className: "table" }, this.#tools(), this.#limitNotice(), scroller);
    this.update();
  }

  /** Choose and order the rows again, and show the first of them. */
  update() {
    const words = wordsOf(this.filter.value);
    this.rows = [...Array(this.held).keys()];
    if (words.length) {
      this.texts ??= this.rows.map((row) => this.#searchText(row));
      this.rows = this.rows.filter((row) => words.every((word) => this.texts[row].includes(word)));
    }
    if (this.sortedBy) this.rows.sort(this.#comparison());
    this.isFiltered = words.length > 0;
    this.groups = this.groupedBy && this.#groups();
    // These say how many rows or groups are shown, and how many rows of each group that is open.
    this.shown = this.firstRows;
    this.opened = new Map();
    this.render();
  }

  render() {
    const columns = this.groupedBy ? [this.groupedBy, ...this.filled.filter((each) => each !== this.groupedBy)] : this.filled;
    // A table that is too long for the printer is printed without its groups, and says where it ends.
    const groups = this.isPrinting && this.rows.length > MAX_PRINTED_ROWS ? undefined : this.groups;
    const items = groups ?? this.rows;
    const shown = this.isPrinting ? MAX_PRINTED_ROWS : this.shown;
    const body = make("tbody", {});
    for (const item of items.slice(0, shown)) {
      for (const line of groups ? this.#groupLines(item, columns) : [this.#line(item, columns)]) body.append(line);
    }
    if (items.length > shown) body.append(this.#moreLine(items.length - shown, "more", () => (this.shown += ROWS_STEP)));
    const focused = this.grid.contains(document.activeElement) && document.activeElement.name;
    this.grid.replaceChildren(make("thead", {}, make("tr", {}, ...columns.map((column) => this.#heading(column)))), body);
    // The button that was pressed has been replaced, and the keyboard should stay on it.
    if (focused) this.grid.querySelector(`button[name="${focused}"]`)?.focus({ preventScroll: true });
    this.status.textContent = this.#summary();
  }

  #tools() {
    this.filter = make("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the rows", oninput: () => this.update() });
    const options = this.filled.map((column) => make("option", { selected: column === this.groupedBy }, `Group by ${labelOf(column.name)}`));
    const grouping = make("select", { ariaLabel: "Group the rows" }, make("option", {}, "No groups"), ...options);
    grouping.onchange = () => {
      this.groupedBy = this.filled[grouping.selectedIndex - 1];
      this.update();
    };
    const onclick = () => downloadCsv(`${crawl.name}-${this.name}.csv`, this.columns, this.rows);
    return make("div", { className: "tools" }, this.filter, grouping, make("button", { className: "csv", onclick }, "Download CSV"), this.status);
  }

  #limitNotice() {
    if (this.held === this.count) return null;
    const heldTargets = this.target && new Set(this.target.values).size;
    const spread = this.targets?.count > 1 ? `, spread over ${share(heldTargets, this.targets.count, labelOf(this.target.name))}` : "";
    return make("p", { className: "limit" },
      `This report and its CSV hold ${share(this.held, this.count, this.noun)}${spread}. `,
      make("code", {}, `wavecrawl export DIR csv FILE --table ${this.name}`), " writes all.");
  }

  #summary() {
    const rows = share(this.rows.length, this.count, this.noun);
    const groups = this.groups ? ` in ${plural(this.groups.length, "group")}` : "";
    return rows + groups + (this.isFiltered ? `, filtered by “${this.filter.value.trim()}”` : "");
  }

  #searchText(row) {
    const text = this.filled.map((column) => textOf(column.values[row])).join(" ");
    return (text.includes("%") ? `${text} ${text.split(" ").map(readable).join(" ")}` : text).toLowerCase();
  }

  /** Return the function that orders two rows. Empty cells come last in both directions. */
  #comparison() {
    const { values } = this.sortedBy;
    const sign = this.isDescending ? -1 : 1;
    return (rowA, rowB) => {
      const [a, b] = [values[rowA], values[rowB]];
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "number" && typeof b === "number" ? a - b : COLLATOR.compare(textOf(a), textOf(b)));
    };
  }

  /** Return the groups with their true sizes. The largest come first, unless a column is sorted. */
  #groups() {
    const isSizeKnown = this.groupedBy === this.target && !this.isFiltered;
    const grouped = groupBy(this.rows, (row) => textOf(this.groupedBy.values[row]));
    const groups = [...grouped.values()].map((rows, id) => ({ id, rows, size: isSizeKnown ? this.targets.sizes[rows[0]] : rows.length }));
    return this.sortedBy ? groups : groups.sort((a, b) => b.size - a.size);
  }

  #heading(column) {
    const isSorted = column === this.sortedBy;
    const onclick = () => {
      this.isDescending = isSorted && !this.isDescending;
      this.sortedBy = column;
      this.update();
    };
    const order = this.isDescending ? "descending" : "ascending";
    const button = make("button", { name: `sort${this.filled.indexOf(column)}`, onclick }, labelOf(column.name));
    return make("th", { scope: "col", ariaSort: isSorted ? order : null }, button);
  }

  #cell(value) {
    const length = textOf(value).length;
    // A short value never wraps, and a long one wraps anywhere, so that every column keeps its room.
    return make("td", { className: length > 24 ? "long" : length > 10 ? "medium" : "" }, cellOf(value));
  }

  #line(row, columns) {
    return make("tr", {}, ...columns.map((column) => this.#cell(column.values[row])));
  }

  /** Return a group's own line, with the values that all its rows share, and its open rows. */
  #groupLines({ id, rows, size }, columns) {
    if (size === 1) return [this.#line(rows[0], columns)];
    const shown = this.isPrinting ? MAX_PRINTED_ROWS : (this.opened.get(id) ?? 0);
    const isShared = columns.map(({ values }) => rows.every((row) => textOf(values[row]) === textOf(values[rows[0]])));
    const cells = columns.map(({ values }, at) => this.#cell(isShared[at] ? values[rows[0]] : null));
    const toggle = this.#button(`group${id}`, plural(size, this.noun), () => this.opened.set(id, shown ? 0 : ROWS_STEP));
    toggle.ariaExpanded = shown > 0;
    cells[Math.max(0, isShared.indexOf(false))].append(toggle);
    const lines = [make("tr", { className: "group" }, ...cells)];
    for (const row of rows.slice(0, shown)) {
      const own = columns.map(({ values }, at) => this.#cell(at ? values[row] : null));
      lines.push(make("tr", { className: "member" }, ...own));
    }
    if (shown && rows.length > shown) {
      lines.push(this.#moreLine(rows.length - shown, `more${id}`, () => this.opened.set(id, shown + ROWS_STEP)));
    } else if (shown && size > rows.length) {
      lines.push(this.#wideLine(`${number(size - rows.length)} more are not in this report.`));
    }
    return lines;
  }

  #moreLine(left, name, change) {
    if (this.isPrinting) return this.#wideLine(`${number(left)} more are too many to print. The CSV has them.`);
    return this.#wideLine(this.#button(name, `Show more (${number(left)} left)`, change));
  }

  #wideLine(content) {
    return make("tr", { className: "more" }, make("td", { colSpan: this.filled.length }, content));
  }

  /** Return a button that makes a change and then shows the table again. */
  #button(name, text, change) {
    const onclick = () => {
      change();
      this.render();
    };
    return make("button", { name, onclick }, text);
  }
}
