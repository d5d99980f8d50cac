// The instruction listing with its cost bars. Only visible rows are in the DOM, so a kernel may be
// of any size.

import { html, show } from "../dom.js";
import { count, counted, percent } from "../format.js";
import { arrows, GUTTER, ROW } from "./arrows.js";
import { addressOf, assembly, colourOf, heat, mean, nameOf, withoutFolder } from "./code.js";

/** @import { Code } from "./code.js" */
/** @typedef {InstructionCost | {note: string, hidden?: InstructionCost[]}} Entry */

/** Shorter runs of unexecuted instructions are not folded. */
const FOLD_FROM = 4;
const MARGIN_ROWS = 8;
const MOST_MARKS = 200;

export class Listing {
  /** @type {Entry[]} */
  #entries = [];
  /** For each instruction position, its index in the entries. @type {number[]} */
  #places = [];
  /** The first positions of the folds that were opened. @type {Set<number>} */
  #opened = new Set();
  #sheet = html("div", "sheet");
  #marks = html("div", { class: "marks", "aria-hidden": "true" });

  /**
   * @param {Code} code
   * @param {AbortSignal} signal
   */
  constructor(code, signal) {
    this.code = code;
    const about = { role: "listbox", "aria-label": "Instructions", tabindex: 0 };
    this.scroller = html("div", { id: "listing", ...about }, this.#sheet);
    this.scroller.addEventListener("scroll", () => this.#draw());
    const widest = (/** @type {(row: InstructionCost) => string} */ text, least = 0) =>
      `${code.rows.reduce((most, row) => Math.max(most, text(row).length), least)}ch`;
    const hasPlaces = code.rows.some((row) => row.address !== null);
    const style = {
      "--count": widest((row) => count(this.#counted(row)), code.isTimed ? 4 : 7),
      "--address": hasPlaces ? widest(addressOf, 7) : "0px",
      "--gutter": code.rows.some((row) => row.waits_for.length > 0) ? `${GUTTER}px` : "10px",
      "--timed": code.isTimed ? "1" : "0",
    };
    const headings = html(
      "div",
      "row headings",
      html("span", "heat", "Share"),
      html("span", "count", code.isTimed ? "Hits" : "Samples"),
      code.isTimed && html("span", "each", "Cycles/hit"),
      html("span", "address", hasPlaces && "Address"),
      html("span", "text", code.dispatch.is_listing ? "Instruction" : "Instruction, by cost"),
    );
    const body = html("div", "body", this.scroller, this.#marks);
    this.element = html("section", { class: "card listing", style }, headings, body);

    this.#arrange();
    code.follow((isShown) => this.#reveal(isShown));
    let isFirst = true;
    const observer = new ResizeObserver(() => {
      if (!this.scroller.isConnected) return;
      if (isFirst) this.#reveal(false);
      else this.#draw();
      isFirst = false;
    });
    observer.observe(this.scroller);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** How many rows are visible. */
  get page() {
    return Math.floor(this.scroller.clientHeight / ROW);
  }

  /** @param {number} rows How far to move the pick, downwards. */
  step(rows) {
    const shown = this.#entries.filter((entry) => "position" in entry);
    const next = Math.max(0, Math.min(shown.length - 1, shown.indexOf(this.code.picked) + rows));
    this.code.pick(shown[next].position, true);
  }

  /** @param {InstructionCost} row */
  #counted(row) {
    return this.code.isTimed ? row.hits : row.cost;
  }

  #arrange() {
    const { rows, dispatch, listing } = this.code;
    const order = dispatch.is_listing ? rows : listing.instructions;
    const hasFunctions = dispatch.is_listing && rows.filter(({ symbol }) => symbol).length > 1;
    this.#entries = [];
    for (let start = 0, end = 1; start < order.length; start = end++) {
      const { ran, symbol, position } = order[start];
      while (!ran && end < order.length && !order[end].ran && !order[end].symbol) end++;
      if (symbol && hasFunctions) this.#entries.push({ note: `${symbol}:` });
      const some = order.slice(start, end);
      const isFolded = some.length >= FOLD_FROM && !this.#opened.has(position);
      const note = `${counted(some.length, "instruction")} not run`;
      if (isFolded) this.#entries.push({ note, hidden: some });
      for (const row of some) {
        if (!isFolded) this.#entries.push(row);
        this.#places[row.position] = this.#entries.length - 1;
      }
    }
    this.#sheet.style.height = `${this.#entries.length * ROW}px`;
    const mark = (/** @type {InstructionCost} */ { position, share, cause }) => {
      const top = `${(100 * (this.#places[position] + 0.5)) / this.#entries.length}%`;
      const width = `${30 + (70 * share) / this.code.ranked[0].share}%`;
      const style = { top, width, background: colourOf(cause) };
      return html("i", { style, onclick: () => this.code.pick(position) });
    };
    const hot = this.code.ranked.filter(({ share }) => share >= this.code.ranked[0].share / 20);
    show(this.#marks, hot.slice(0, MOST_MARKS).toReversed().map(mark));
  }

  /** @param {InstructionCost[]} hidden */
  #open([{ position }]) {
    this.#opened.add(position);
    this.#arrange();
    this.#draw();
  }

  /** @param {boolean} isShown */
  #reveal(isShown) {
    const { picked } = this.code;
    const entry = this.#entries[this.#places[picked.position]];
    if ("note" in entry && entry.hidden) this.#open(entry.hidden);
    const { scrollTop, clientHeight } = this.scroller;
    const top = this.#places[picked.position] * ROW;
    const nearest = Math.max(top + 2 * ROW - clientHeight, Math.min(top - ROW, scrollTop));
    // What leads up to an instruction says more than what follows it.
    const jump = top - Math.floor(0.66 * this.page) * ROW;
    this.scroller.scrollTop = isShown || nearest === scrollTop ? nearest : jump;
    this.#draw();
  }

  #draw() {
    const { scrollTop, clientHeight, scrollHeight } = this.scroller;
    const first = Math.max(0, Math.floor(scrollTop / ROW) - MARGIN_ROWS);
    const last = first + this.page + 2 * MARGIN_ROWS;
    const { picked } = this.code;
    const tied = new Set([...picked.waits_for, ...this.code.waitsOf(picked).map(positionOf)]);
    const rows = this.#entries.slice(first, last).map((entry, index) => {
      const element = "note" in entry ? this.#note(entry) : this.#row(entry, first + index, tied);
      element.style.top = `${(first + index) * ROW}px`;
      return element;
    });
    show(this.#sheet, rows, arrows(this.code, this.#places, [first, last]));
    this.scroller.setAttribute("aria-activedescendant", `instruction-${picked.position}`);
    this.#marks.hidden = scrollHeight <= clientHeight;
  }

  /** @param {{note: string, hidden?: InstructionCost[]}} entry */
  #note({ note, hidden }) {
    const onclick = hidden && (() => this.#open(hidden));
    const kind = hidden ? "row note fold" : "row note";
    return html("div", { class: kind, role: "presentation", title: note, onclick }, note);
  }

  /**
   * @param {InstructionCost} row
   * @param {number} place
   * @param {Set<number>} tied
   */
  #row(row, place, tied) {
    const { picked, ranked, isTimed, dispatch, rows } = this.code;
    const { position, program_source: source, target } = row;
    const previous = this.#entries[place - 1];
    const isNewLine = !(previous && "position" in previous && previous.program_source === source);
    const waited = (row.waited_cost ?? 0) / dispatch.cost;
    const kinds = [
      "row",
      !row.ran && "unused",
      tied.has(position) && "tied",
      source && source === picked.program_source && "same-line",
    ];
    const attributes = {
      id: `instruction-${position}`,
      class: kinds.filter(Boolean).join(" "),
      role: "option",
      "aria-selected": String(row === picked),
      onclick: () => this.code.pick(position, true),
    };
    return html(
      "div",
      attributes,
      heat(row.share, ranked[0].share, colourOf(row.cause)),
      html("span", "count", (this.#counted(row) ?? 0) > 0 && count(this.#counted(row))),
      isTimed && html("span", "each", (row.hits ?? 0) > 0 && mean(row.cost, row.hits)),
      html("span", "address", addressOf(row)),
      html(
        "span",
        { class: "text", title: nameOf(row) },
        html("i", { class: "loops", style: { "--depth": String(Math.min(8, row.loop_depth)) } }),
        assembly(row),
        target !== null && html("small", {}, `→ ${addressOf(rows[target])}`),
      ),
      waited >= 0.005 && html("small", "waited", `${percent(waited)} waiting for this`),
      source && isNewLine && html("small", "place", withoutFolder(source)),
    );
  }
}

/** @param {InstructionCost} row */
function positionOf(row) {
  return row.position;
}
