// The picked instruction in detail, and the costliest instructions and loops.

import { html, show } from "../dom.js";
import { compact, count, counted, percent } from "../format.js";
import { facts, prose } from "../parts.js";
import { addressOf, assembly, colourOf, heat, mean, nameOf, withoutFolder } from "./code.js";

/** @import { Child } from "../dom.js" */
/** @import { Code } from "./code.js" */

const MOST_HOT = 6;
const MOST_LINES = 5;
const MOST_LOOPS = 4;
const MOST_CHANGES = 4;
const MOST_TIED = 3;
const NO_LINES = "For source lines, compile with `-g` on AMD, or `-lineinfo` on NVIDIA.";

/**
 * @param {Code} code
 * @param {Profile} profile
 */
export function sidePane(code, profile) {
  const { ranked, listing, rows, dispatch } = code;
  const hot = ranked.slice(0, MOST_HOT).map((row) => {
    const bar = heat(row.share, ranked[0].share, colourOf(row.cause));
    return link(code, row, bar, html("span", "text", assembly(row)));
  });
  const loops = listing.loops.slice(0, MOST_LOOPS).map((loop) => {
    const rounds = loop.iterations && dispatch.waves && mean(loop.iterations, dispatch.waves);
    const place = loop.source ? withoutFolder(loop.source) : addressOf(rows[loop.first]);
    const size = `${counted(loop.instructions, "instruction")}${rounds ? ` × ${rounds}` : ""}`;
    const text = html("span", "text", html("b", {}, place), ` ${size}`);
    return link(code, rows[loop.first], heat(loop.share, 1), text);
  });
  const lines = listing.lines.slice(0, MOST_LINES).map(({ file, line, share, instructions }) => {
    const place = `${file}:${line}`;
    const row = ranked.find((it) => it.program_source === place) ?? rows[instructions[0]];
    const text = html("span", "text", withoutFolder(place));
    return row && share > 0 && link(code, row, heat(share, listing.lines[0].share), text);
  });
  const noLines = listing.lines.length === 0 && html("p", "hint", prose(NO_LINES));
  const details = html("div", { class: "details", "aria-live": "polite" });
  const follow = () => {
    show(details, describe(code));
    hot.forEach((element, index) => {
      element.ariaCurrent = ranked[index] === code.picked ? "true" : null;
    });
  };
  code.follow(follow);
  follow();
  return html(
    "aside",
    "card",
    details,
    listing.baseline && comparison(listing.baseline, profile),
    section("Costliest", hot),
    section(
      "Source lines",
      lines.filter((it) => !!it),
    ),
    section("Loops", loops),
    noLines,
  );
}

/**
 * The causes and the source lines whose cost has changed most.
 * @param {ComparedKernel} compared
 * @param {Profile} profile
 */
function comparison({ figures }, { baseline }) {
  const size = (/** @type {ComparedFigure} */ it) => Math.abs((it.new ?? 0) - (it.old ?? 0));
  const rows = ["Spent on", "Source line"].flatMap((heading) =>
    figures
      .filter((it) => it.table === heading)
      .sort((a, b) => Number(b.id === "all") - Number(a.id === "all") || size(b) - size(a))
      .slice(0, MOST_CHANGES),
  );
  const row = (/** @type {ComparedFigure} */ it) =>
    html(
      "div",
      { class: "row", title: it.id },
      html("span", "text", it.id),
      `${compact(it.old)} → ${compact(it.new)}`,
    );
  return section(`Against ${baseline}, in ${rows[0]?.unit}`, rows.map(row));
}

/** @param {Code} code */
function describe(code) {
  const { picked: row, isTimed } = code;
  const each = (/** @type {Maybe<number>} */ sum) =>
    sum !== null && !!row.hits && mean(sum, row.hits);
  const cause = code.describe(row.cause);
  const reasons = row.stall_reasons
    .filter(({ share }) => share >= 0.005)
    .map(({ reason, share }) => html("div", "row", heat(share, 1), html("span", "text", reason)));
  const places = [row.source, ...row.inlined_at]
    .filter((place) => place !== null)
    .map((place, index) =>
      html(
        "div",
        { class: "hint", title: place },
        index > 0 && "inlined at ",
        withoutFolder(place),
      ),
    );
  return [
    html("p", "full-name", assembly(row)),
    cause && html("p", "legend", swatch(row.cause), cause),
    facts([
      ["Share", percent(row.share)],
      [isTimed ? "Cycles" : "Samples", count(row.cost)],
      [isTimed ? "Hits" : "Executed", (isTimed || row.hits !== row.cost) && count(row.hits)],
      ["Latency", each(row.latency)],
      ["Stall", each(row.stall)],
      ["Idle", each(row.idle)],
    ]),
    ...places,
    tied(code, "Waits for", code.awaitedBy(row)),
    tied(code, "Waited for at", code.waitsOf(row)),
    section("Stall reasons", reasons),
  ];
}

/** @param {Maybe<string>} cause */
export function swatch(cause) {
  return html("i", { class: "swatch", style: { background: colourOf(cause) } });
}

/**
 * @param {Code} code
 * @param {string} title
 * @param {InstructionCost[]} rows
 */
function tied(code, title, rows) {
  const links = rows
    .slice(0, MOST_TIED)
    .map((row) => link(code, row, html("span", "text", assembly(row))));
  return section(
    rows.length > MOST_TIED ? `${title} (${MOST_TIED} of ${count(rows.length)})` : title,
    links,
  );
}

/**
 * @param {string} title
 * @param {HTMLElement[]} rows
 */
function section(title, rows) {
  return rows.length > 0 && html("div", {}, html("h3", {}, title), rows);
}

/**
 * @param {Code} code
 * @param {InstructionCost} row
 * @param {Child[]} content
 */
function link(code, row, ...content) {
  const title = `${addressOf(row)} ${nameOf(row)}`.trim();
  return html(
    "button",
    { class: "row", title, onclick: () => code.pick(row.position) },
    ...content,
  );
}
