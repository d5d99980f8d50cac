// A table that sorts by a click on a heading, and whose rows can be picked by mouse or keys.

import { html, show } from "./dom.js";
import { count } from "./format.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {(row: Row) => number | string | null} [order] Makes it sortable.
 * @property {"number" | "name"} [kind] A name takes the width that is left, and is cut to it.
 */

/**
 * @template Row
 * @typedef {object} Options
 * @property {(row: Row) => void} [onPick]
 * @property {Row} [picked]
 * @property {string | null} [sort] A column's title, after a minus for falling order.
 * @property {(sort: string) => void} [onSort]
 * @property {number} [rowsAtOnce]
 */

/**
 * A column of figures.
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | null} value
 * @param {(value: number | null) => Child} format
 * @returns {Column<Row>}
 */
export function figures(title, value, format) {
  return { title, cell: (row) => format(value(row)), order: value, kind: "number" };
}

/**
 * A column in which some figures are only bounds.
 * @template Row
 * @param {Column<Row>} column
 * @param {(row: Row) => "≥" | "≤" | false} sign
 * @returns {Column<Row>}
 */
export function bounded(column, sign) {
  const cell = (/** @type {Row} */ row) =>
    sign(row) && column.order?.(row) !== null
      ? html("span", {}, `${sign(row)} `, column.cell(row))
      : column.cell(row);
  return { ...column, cell };
}

/**
 * A column of counts. It lists nested and untimed events separately, since the row's times leave
 * them out.
 * @template {Durations & {nested?: number}} Row
 * @param {string} title
 * @param {(row: Row) => number} value
 * @returns {Column<Row>}
 */
export function eventCount(title, value) {
  const cell = (/** @type {Row} */ row) => {
    const [nested, untimed] = [row.nested ?? 0, row.mean_ns === null ? 0 : row.untimed];
    return [
      count(value(row) - nested - untimed),
      nested > 0 && ` + ${count(nested)} nested`,
      untimed > 0 && ` + ${count(untimed)} untimed`,
    ];
  };
  return { title, cell, order: value, kind: "number" };
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(Column<Row> | false)[]} someColumns
 * @param {Options<Row>} [options]
 */
export function table(rows, someColumns, options = {}) {
  const columns = someColumns.filter((column) => column !== false);
  const { onPick, rowsAtOnce = 200 } = options;
  let { picked, sort } = options;
  let shown = Math.max(rowsAtOnce, picked ? rows.indexOf(picked) + 1 : 0);
  const [body, more] = [html("tbody"), html("div", "more")];

  const headings = columns.map(({ title, order, kind }) => {
    const onclick = () => {
      const first = kind === "number" ? `-${title}` : title;
      sort = sort !== first ? first : kind === "number" ? title : `-${title}`;
      options.onSort?.(sort);
      fill();
    };
    const isSortable = order && rows.length > 1;
    return html("th", kind, isSortable ? html("button", { onclick }, title) : title);
  });

  /** @param {Row} row */
  function line(row) {
    const cells = columns.map((column) => html("td", column.kind, column.cell(row)));
    if (!onPick) return html("tr", {}, cells);
    const pick = () => {
      picked = row;
      for (const other of body.rows) {
        other.ariaSelected = String(other === element);
        other.tabIndex = other === element ? 0 : -1;
      }
      onPick(row);
    };
    const element = html(
      "tr",
      { class: "pickable", "aria-selected": String(row === picked), tabindex: -1, onclick: pick },
      cells,
    );
    element.addEventListener("keydown", (event) => {
      const { nextElementSibling: ArrowDown, previousElementSibling: ArrowUp } = element;
      const target = { ArrowDown, ArrowUp, Enter: element }[event.key];
      if (!(target instanceof HTMLElement) || event.target !== element) return;
      event.preventDefault();
      target.focus();
      target.click();
    });
    return element;
  }

  function fill() {
    const isFalling = sort?.startsWith("-") ?? false;
    const column = columns.find(({ title }) => title === sort?.slice(isFalling ? 1 : 0));
    headings.forEach((heading, index) => {
      const direction = isFalling ? "descending" : "ascending";
      heading.ariaSort = columns[index] === column ? direction : null;
    });
    const ordered = column?.order ? sorted(rows, column.order, isFalling) : rows;
    show(body, ordered.slice(0, shown).map(line));
    const entry = body.querySelector("[aria-selected=true]") ?? body.querySelector(".pickable");
    entry?.setAttribute("tabindex", "0");
    const onclick = () => {
      shown += 1000;
      fill();
    };
    const rest = rows.length - shown;
    show(more, rest > 0 && html("button", { onclick }, `Show more (${count(rest)} left)`));
  }

  fill();
  const head = html("thead", {}, html("tr", {}, headings));
  return html("div", "table", html("table", {}, head, body), more);
}

/**
 * What was not measured comes last in either direction.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => number | string | null} order
 * @param {boolean} isFalling
 */
function sorted(rows, order, isFalling) {
  return rows.toSorted((one, other) => {
    const [a, b] = [order(one), order(other)];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return (a < b ? -1 : a > b ? 1 : 0) * (isFalling ? -1 : 1);
  });
}
