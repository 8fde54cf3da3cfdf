"use strict";

const MAX_UPRIGHT_HEADINGS = 12;
const dialog = document.querySelector("dialog");

// A table whose rows have names, then an overall level, then a cell for each column. A lower rank is worse.
class Grid {
  constructor(root) {
    this.root = root;
    this.form = root.querySelector("form");
    this.table = root.querySelector("table");
    this.headings = [...this.table.tHead.rows[0].cells];
    this.nameCount = root.querySelectorAll("thead .name").length;
    this.firstColumn = this.nameCount + 1;
    this.body = this.table.tBodies[0];
    this.originalRows = [...this.body.rows];

    this.form.addEventListener("input", () => this.filter());
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.headings.forEach((heading, index) => heading.addEventListener("click", () => this.sort(index)));
    this.body.addEventListener("click", (event) => this.open(event.target.closest("button")));
    this.body.addEventListener("keydown", (event) => this.move(event));
    this.filter();
  }

  filter() {
    const { text, level, column, optional } = this.form.elements;
    const words = text.value.toLowerCase().split(/\s+/);
    const wantsOptional = Boolean(optional?.checked);
    let optionalMatches = 0;
    for (const row of this.originalRows) {
      const cells = [...row.cells];
      const names = cells.slice(0, this.nameCount).map((cell) => cell.textContent).join(" ").toLowerCase();
      const candidates = column.value ? [cells[this.firstColumn + Number(column.value)]] : cells.slice(this.firstColumn);
      const hasLevel = candidates.some((cell) => cell.dataset.rank && (!level.value || cell.dataset.rank === level.value));
      const matches = hasLevel && words.every((word) => names.includes(word));
      const isWithheld = "optional" in row.dataset && !wantsOptional;
      row.hidden = !matches || isWithheld;
      if (matches && isWithheld) optionalMatches += 1;
    }
    const rows = this.visibleRows();
    const count = `${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
    this.form.querySelector("output").value = optionalMatches ? `${count}, and ${optionalMatches} hidden` : count;
    this.root.querySelector(".no-match").hidden = rows.length > 0;
    this.hideEmptyColumns(rows);
    this.refresh();
  }

  hideEmptyColumns(rows) {
    let shown = 0;
    for (let index = this.firstColumn; index < this.headings.length; index++) {
      const isEmpty = !rows.some((row) => row.cells[index].dataset.rank);
      if (!isEmpty) shown += 1;
      if (this.headings[index].hidden === isEmpty) continue;
      this.headings[index].hidden = isEmpty;
      for (const row of this.originalRows) row.cells[index].hidden = isEmpty;
    }
    this.table.classList.toggle("crowded", shown > MAX_UPRIGHT_HEADINGS);
  }

  // Rows without a cell in the column come last, in either direction.
  sort(index) {
    const heading = this.headings[index];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of this.headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compare = (first, second) => {
      if (index < this.nameCount) return sign * first.textContent.localeCompare(second.textContent);
      if (!first.dataset.rank || !second.dataset.rank) return Number(!first.dataset.rank) - Number(!second.dataset.rank);
      return sign * (first.dataset.rank - second.dataset.rank);
    };
    this.body.append(...[...this.originalRows].sort((first, second) => compare(first.cells[index], second.cells[index])));
    this.refresh();
  }

  visibleRows() {
    return [...this.body.rows].filter((row) => !row.hidden);
  }

  // Dims a name that repeats the one above, and makes the first cell the one that Tab leads to.
  refresh() {
    const rows = this.visibleRows();
    rows.forEach((row, index) => {
      row.classList.toggle("repeat", row.cells[0].textContent === rows[index - 1]?.cells[0].textContent);
    });
    this.makeTabStop(rows[0]?.querySelector("button"));
  }

  makeTabStop(button) {
    if (this.tabStop) this.tabStop.tabIndex = -1;
    this.tabStop = button;
    if (button) button.tabIndex = 0;
  }

  // Up and down go to the nearest cell of the next row, since most rows have few cells.
  move(event) {
    const cell = event.target.closest("td");
    const buttonsOf = (row) => [...(row?.querySelectorAll("button") ?? [])];
    let next;
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") {
      const buttons = buttonsOf(cell.parentElement);
      next = buttons[buttons.indexOf(event.target) + (event.key === "ArrowLeft" ? -1 : 1)];
    } else if (event.key === "ArrowUp" || event.key === "ArrowDown") {
      const rows = this.visibleRows();
      const row = rows[rows.indexOf(cell.parentElement) + (event.key === "ArrowUp" ? -1 : 1)];
      const distance = (button) => Math.abs(button.parentElement.cellIndex - cell.cellIndex);
      next = buttonsOf(row).sort((first, second) => distance(first) - distance(second))[0];
    } else {
      return;
    }
    event.preventDefault();
    if (!next) return;
    this.makeTabStop(next);
    next.focus();
  }

  open(button) {
    if (!button) return;
    const cell = button.parentElement;
    const names = [...cell.parentElement.cells].slice(0, this.nameCount);
    const title = [...names, this.headings[cell.cellIndex]].map((part) => part.textContent).join(" \u00b7 ");
    dialog.querySelector("h2").textContent = title;
    dialog.querySelector("div").replaceChildren(cell.querySelector("template").content.cloneNode(true));
    this.makeTabStop(button);
    dialog.showModal();
  }
}

// The text is selected first, so that it can be copied by hand where the browser denies the clipboard.
async function copy(button) {
  const code = button.parentElement.querySelector("code");
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function followLink(link) {
  dialog.close();
  const target = document.getElementById(link.hash.slice(1));
  target.open = true;
  target.querySelector("summary").focus();
}

for (const root of document.querySelectorAll(".grid")) new Grid(root);
for (const button of document.querySelectorAll(".copy")) button.addEventListener("click", () => copy(button));
dialog.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link) followLink(link);
});
