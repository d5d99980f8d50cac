// Arrows in the listing's gutter, from loads to the wait for them.

import { svg } from "../dom.js";

/** @import { Code } from "./code.js" */

export const ROW = 20;
export const GUTTER = 44;
const TRACKS = 4;
const TRACK_WIDTH = 8;
/** Waits with a smaller share have an arrow only when they or their loads are picked. */
const SHOWN_FROM = 0.002;

/**
 * The arrows that touch some rows. Those of the picked instruction are bold.
 * @param {Code} code
 * @param {number[]} places The row of each position.
 * @param {Stretch} rows
 */
export function arrows(code, places, [first, last]) {
  const own = [code.picked, ...code.waitsOf(code.picked)];
  const costly = code.ranked.filter((row) => row.share >= SHOWN_FROM);
  const waits = [...new Set([...costly, ...own])].filter((row) => row.waits_for.length > 0);
  /** The row ranges that each track has taken. @type {Stretch[][]} */
  const tracks = Array.from({ length: TRACKS }, () => []);
  const drawn = waits.map((wait) => {
    const ends = [wait.position, ...wait.waits_for].map((position) => places[position]);
    const [top, bottom] = [Math.min, Math.max].map((pick) => ends.reduce((a, b) => pick(a, b)));
    const isOwn = own.includes(wait);
    const free = tracks.findIndex((taken) => taken.every(([a, b]) => b < top || a > bottom));
    tracks[free]?.push([top, bottom]);
    if ((free < 0 && !isOwn) || bottom < first || top > last) return null;

    const x = GUTTER - 13.5 - TRACK_WIDTH * (free < 0 ? TRACKS - 0.5 : free);
    const y = (/** @type {number} */ row) =>
      (Math.max(first - 1, Math.min(last + 1, row)) - first + 0.5) * ROW + 0.5;
    const [head, ...tails] = ends.map(y);
    const tip = GUTTER - 3;
    const ticks = [...new Set(tails)].map((tail) => `M${x} ${tail}H${tip}`).join("");
    return svg(
      "g",
      isOwn ? "arrow own" : "arrow",
      svg("path", { d: `M${x} ${y(top)}V${y(bottom)}${ticks}M${x} ${head}H${tip - 4}` }),
      svg("path", { class: "head", d: `M${tip + 1} ${head}l-7 -4v8z` }),
    );
  });
  const size = { width: GUTTER, height: (last - first) * ROW, style: { top: `${first * ROW}px` } };
  // The bold ones come last, and so lie on top.
  const isBold = (/** @type {Maybe<Element>} */ arrow) => Number(arrow?.matches(".own") ?? 0);
  const ordered = drawn.toSorted((a, b) => isBold(a) - isBold(b));
  return svg("svg", { class: "arrows", "aria-hidden": "true", ...size }, ordered);
}
