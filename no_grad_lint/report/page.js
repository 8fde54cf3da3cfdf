"use strict";

// The *view* is all that the reader has chosen, and it lives in the address, after the "#":
//
//   q=mul          words that a name must have       sort=-in:npu   the grid's order; "-" reverses it
//   level=loose    a filter, as often as it has      all=1          the grid's optional rows too
//   in=npu         values; so for the others         open=ID        the cell or the card that is open
//
// A control only changes the address, and `show` then draws the page from it. So a link, a reload and Back agree.
//
// It reads these of the page. `data-words` is what a search finds, and `data-cases` what the filters go by. A section
// that is `.counted` has items, each with a `data-name`. One with a `data-row` follows that row of the grid, and is
// shown while the row's overall level is in the section's `data-overall`. A cell has its `data-level`.

const MAX_UPRIGHT_HEADINGS = 12;
const FEW_COLUMNS = 4; // which stay beside the names, and do not spread over the page
const MAX_NAMES_IN_A_PREVIEW = 5;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const dialog = document.querySelector("dialog");
const controls = document.querySelector(".controls");
const filterKeys = all(".picker").map((picker) => picker.dataset.key);
const casesOf = new Map(all("[data-cases]").map((element) => [element, JSON.parse(element.dataset.cases)]));

function readView() {
  const hash = location.hash.slice(1);
  return new URLSearchParams(hash && !hash.includes("=") ? `open=${hash}` : hash);
}

// An old link to a fault may have the id of another of its triggers.
function find(id) {
  return document.getElementById(id ?? "") ?? all("[data-other-ids]").find((card) => id && card.dataset.otherIds.split(" ").includes(id));
}

// A change is a step in the history, unless it only continues the last one.
function changeView(changes, { continues = false, scrolls = false, state = null } = {}) {
  const view = readView();
  for (const [key, values] of Object.entries(changes)) {
    view.delete(key);
    for (const value of [values].flat().filter(Boolean)) view.append(key, value);
  }
  if (`${view}` !== `${readView()}`) history[continues ? "replaceState" : "pushState"](state, "", `#${view}`);
  show(scrolls);
}

function hasWords(element, view) {
  const names = element.dataset.words.toLowerCase();
  return (view.get("q") ?? "").toLowerCase().split(/\s+/).every((word) => names.includes(word));
}

function passes(element, view) {
  const chosen = filterKeys.filter((key) => view.has(key));
  return !chosen.length || casesOf.get(element).some((each) => chosen.every((key) => view.getAll(key).includes(each[key])));
}

// A table whose rows have a name, an overall level, and a cell for each column.
class Grid {
  constructor(root) {
    this.root = root;
    this.table = root.querySelector("table");
    this.headings = [...this.table.tHead.rows[0].cells];
    this.body = this.table.tBodies[0];
    this.rows = [...this.body.rows];
    this.levels = JSON.parse(this.table.dataset.levels);
    this.precedence = JSON.parse(this.table.dataset.precedence);

    for (const heading of this.headings) {
      const key = heading.dataset.sort;
      heading.addEventListener("click", () => changeView({ sort: heading.ariaSort === "ascending" ? `-${key}` : key }));
    }
    this.body.addEventListener("click", (event) => {
      const button = event.target.closest("button");
      if (button) changeView({ open: button.parentElement.id }, { state: "opened" });
    });
    this.body.addEventListener("keydown", (event) => this.move(event));
    this.body.addEventListener("focusin", (event) => event.target.scrollIntoView({ block: "nearest", inline: "nearest" }));
  }

  show(view) {
    const chosen = filterKeys.includes("in") ? view.getAll("in") : [];
    const columns = this.headings.slice(2).filter((each) => !chosen.length || chosen.includes(each.dataset.column));
    let withheld = 0;
    for (const row of this.rows) {
      const cells = columns.map((heading) => row.cells[heading.cellIndex]).filter((cell) => cell.dataset.level);
      const matches = hasWords(row, view) && cells.some((cell) => passes(cell, view));
      const isWithheld = "optional" in row.dataset && !view.has("all");
      row.hidden = !matches || isWithheld;
      if (matches && isWithheld) withheld += 1;
      if (matches) this.setOverall(row, this.precedence.find((name) => cells.some((cell) => cell.dataset.level === name)));
    }
    const rows = this.sort(view.get("sort") ?? "overall");
    const count = `${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
    this.root.querySelector("output").value = withheld ? `${count}, and ${withheld} hidden` : count;
    this.root.querySelector(".no-match").hidden = rows.length + withheld > 0;
    this.showColumns(columns.filter((heading) => rows.some((row) => row.cells[heading.cellIndex].dataset.level)));
    if (!this.tabStop?.checkVisibility()) this.makeTabStop(this.buttonsOf(rows[0])[0]);
  }

  setOverall(row, name) {
    const cell = row.cells[1];
    if (cell.dataset.level === name) return;
    const { symbol, tone } = this.levels.find((level) => level.name === name);
    cell.dataset.level = cell.lastChild.textContent = name;
    Object.assign(cell.firstChild, { textContent: symbol, className: `mark ${tone}` });
  }

  // Returns the visible rows. Those without a cell in the column come last, in either direction.
  sort(order) {
    const sign = order.startsWith("-") ? -1 : 1;
    const heading = this.headings.find((each) => each.dataset.sort === order.replace(/^-/, "")) ?? this.headings[1];
    for (const each of this.headings) each.ariaSort = each !== heading ? null : sign > 0 ? "ascending" : "descending";
    const rank = (row) => this.levels.findIndex((level) => level.name === row.cells[heading.cellIndex].dataset.level);
    const compare = (first, second) => {
      if (heading.cellIndex === 0) return sign * first.dataset.words.localeCompare(second.dataset.words);
      const [one, other] = [rank(first), rank(second)];
      return one < 0 || other < 0 ? Number(one < 0) - Number(other < 0) : sign * (one - other);
    };
    const rows = this.rows.filter((row) => !row.hidden).sort(compare);
    const before = this.visibleRows();
    if (rows.some((row, index) => row !== before[index])) this.body.append(...rows); // which would drop the focus
    return rows;
  }

  showColumns(shown) {
    for (const heading of this.headings.slice(2)) {
      if (heading.hidden === !shown.includes(heading)) continue;
      heading.hidden = !heading.hidden;
      for (const row of this.rows) row.cells[heading.cellIndex].hidden = heading.hidden;
    }
    this.table.classList.toggle("crowded", shown.length > MAX_UPRIGHT_HEADINGS);
    this.table.classList.toggle("few", shown.length <= FEW_COLUMNS);
    // The heading and the names stay in place, so what has the focus must stop short of them.
    const { offsetHeight, offsetWidth } = this.headings[0];
    this.table.parentElement.style.scrollPadding = `${offsetHeight + 6}px 6px 6px ${offsetWidth + 6}px`;
  }

  visibleRows() {
    return [...this.body.rows].filter((row) => !row.hidden);
  }

  buttonsOf(row) {
    return row ? all("td:not([hidden]) > button", row) : [];
  }

  makeTabStop(button) {
    if (this.tabStop) this.tabStop.tabIndex = -1;
    this.tabStop = button;
    if (button) button.tabIndex = 0;
  }

  // Up and down go to the nearest cell of the next row, since most rows have few cells.
  move(event) {
    const cell = event.target.closest("td");
    let next;
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") {
      const buttons = this.buttonsOf(cell.parentElement);
      next = buttons[buttons.indexOf(event.target) + (event.key === "ArrowLeft" ? -1 : 1)];
    } else if (event.key === "ArrowUp" || event.key === "ArrowDown") {
      const rows = this.visibleRows();
      const row = rows[rows.indexOf(cell.parentElement) + (event.key === "ArrowUp" ? -1 : 1)];
      const distance = (button) => Math.abs(button.parentElement.cellIndex - cell.cellIndex);
      next = this.buttonsOf(row).sort((first, second) => distance(first) - distance(second))[0];
    } else {
      return;
    }
    event.preventDefault();
    if (!next) return;
    this.makeTabStop(next);
    next.focus();
  }

  open(cell) {
    const names = [...cell.parentElement.cells[0].children, this.headings[cell.cellIndex]];
    dialog.querySelector("h2").textContent = names.map((part) => part.textContent).join(" \u00b7 ");
    dialog.querySelector("div").replaceChildren(cell.querySelector("template").content.cloneNode(true));
    if (dialog.open) return;
    this.makeTabStop(cell.firstChild);
    cell.firstChild.focus(); // to which the dialog gives it back
    dialog.showModal();
  }
}

const grid = all(".grid").map((root) => new Grid(root))[0];

function showControls(view) {
  for (const box of all("[type=checkbox]")) box.checked = view.getAll(box.name).includes(box.value);
  if (controls.elements.q.value !== (view.get("q") ?? "")) controls.elements.q.value = view.get("q") ?? "";
  for (const picker of all(".picker")) picker.querySelector("b").textContent = view.getAll(picker.dataset.key).join(", ") || "any";
  controls.querySelector(".clear").hidden = !["q", ...filterKeys].some((key) => view.has(key));
  const offered = (key, value) => all(`[name=${key}]`).some((box) => box.value === value);
  const missing = filterKeys.flatMap((key) => view.getAll(key).filter((value) => !offered(key, value)));
  if (view.get("open") && !find(view.get("open"))) missing.push(view.get("open"));
  const notice = document.querySelector(".missing");
  notice.hidden = !missing.length;
  notice.textContent = `The address names what this page does not have: ${missing.join(", ")}.`;
  const isSticky = getComputedStyle(controls).position === "sticky";
  document.documentElement.style.scrollPaddingTop = `${isSticky ? controls.offsetHeight + 8 : 8}px`;
}

// An item that stands for a row of the grid follows that row, so that the two cannot disagree.
function showItems(section, view) {
  const items = all("[data-name]", section);
  for (const item of items) {
    const row = document.getElementById(item.dataset.row ?? "");
    const isShown = row && !row.hidden && JSON.parse(section.dataset.overall).includes(row.cells[1].dataset.level);
    item.hidden = !(row ? isShown : (hasWords(item, view) && passes(item, view)) || item === find(view.get("open")));
  }
  const shown = items.filter((item) => !item.hidden);
  const names = [...new Set(shown.map((item) => item.dataset.name))];
  const more = names.length > MAX_NAMES_IN_A_PREVIEW ? " \u2026" : "";
  const isNarrowed = shown.length < items.length && !items[0].dataset.row;
  section.querySelector(".count").textContent = isNarrowed ? `${shown.length} of ${items.length}` : shown.length;
  section.classList.toggle("empty", !shown.length);
  for (const preview of all(".preview", section)) preview.textContent = names.slice(0, MAX_NAMES_IN_A_PREVIEW).join(", ") + more;
}

function showOpen(target, scrolls) {
  if (target?.matches(".grid td")) return grid.open(target);
  dialog.close();
  if (target?.matches("details")) target.open = true;
  if (target && scrolls) {
    target.scrollIntoView();
    const heading = target.querySelector(":scope > summary") ?? Object.assign(target, { tabIndex: -1 });
    heading.focus({ preventScroll: true });
  }
}

function show(scrolls) {
  const view = readView();
  showControls(view);
  grid?.show(view);
  for (const section of all(".counted")) showItems(section, view);
  history.scrollRestoration = view.has("open") ? "manual" : "auto";
  showOpen(find(view.get("open")), scrolls);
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

function closePickersWithout(element) {
  for (const picker of all(".picker")) picker.open &&= picker.contains(element);
}

function onClick(event) {
  closePickersWithout(event.target);
  const link = event.target.closest("a[href^='#']");
  const card = event.target.closest("summary")?.closest("details[id]");
  if (link) {
    event.preventDefault();
    changeView({ open: link.hash.slice(1) }, { scrolls: true });
  } else if (card) {
    event.preventDefault();
    card.open = !card.open;
    if (card.open || readView().get("open") === card.id) changeView({ open: card.open && card.id }, { continues: true });
  } else if (event.target.matches(".copy")) {
    copy(event.target);
  } else if (event.target.matches(".clear")) {
    changeView(Object.fromEntries(["q", ...filterKeys].map((key) => [key, null])));
    controls.elements.q.focus();
  }
}

function onInput({ target: { name, value } }) {
  if (name === "q") return changeView({ q: value }, { continues: Boolean(value) && readView().has("q") });
  changeView({ [name]: all(`[name=${name}]:checked`).map((box) => box.value) });
}

document.addEventListener("click", onClick);
document.addEventListener("input", onInput);
controls.addEventListener("submit", (event) => event.preventDefault());
controls.addEventListener("keyup", ({ target }) => closePickersWithout(target));
controls.addEventListener("keydown", ({ key, target }) => key === "Escape" && target.closest(".picker[open]")?.firstChild.click());
dialog.addEventListener("close", () => {
  if (dialog.open || !find(readView().get("open"))?.matches(".grid td")) return;
  if (history.state === "opened") history.back(); // so that a look at a cell leaves no step behind
  else changeView({ open: null }, { continues: true });
});
addEventListener("popstate", () => show(!document.activeElement.matches(".grid td button")));
addEventListener("resize", () => show(false));
show(true);
