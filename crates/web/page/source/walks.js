// Search and totals for an HTML file. It has no index, so it scans its pieces. Tests compare the
// results with the server's.

import { searchable } from "../format.js";

/** @import { Pieces } from "../timeline/pieces.js" */

/**
 * @param {Pieces[]} rows
 * @param {Map<number, Label>} labels
 * @param {string} text
 * @param {Filter} filter
 * @param {Spot} from
 * @param {"next" | "previous"} direction
 * @returns {Found & Partly}
 */
export function searchPieces(rows, labels, text, filter, from, direction) {
  const part = searchable(text);
  const fitting = [...labels].filter(
    ([, { category, name }]) =>
      searchable(name).includes(part) &&
      (category === "kernel" ? filter.keepsKernel(name) : part || filter.kernel === null),
  );
  const ids = new Set(fitting.map(([id]) => id));
  const spots = rows.flatMap((pieces) =>
    pieces.labels.flatMap((label, index) =>
      pieces.counts[index] === 1 && ids.has(label) ? [pieces.spot(index)] : [],
    ),
  );
  const order = (/** @type {Spot} */ a, /** @type {Spot} */ b) =>
    (a[2] - b[2] || a[0] - b[0] || a[1] - b[1]) * (direction === "next" ? 1 : -1);
  const nearest = Math.max(
    0,
    spots.sort(order).findIndex((spot) => order(spot, from) > 0),
  );
  return {
    matches: spots.length,
    before: direction === "next" ? nearest : spots.length - 1 - nearest,
    slice: spots.at(nearest) ?? null,
    is_partial: rows.some(({ counts }) => counts.some((count) => count > 1)),
  };
}

/**
 * @param {Pieces[]} rows
 * @param {Map<number, Label>} labels
 * @param {Layout} layout
 * @param {Stretch} time
 * @returns {RangeTotals & Partly}
 */
export function totalsOfPieces(rows, labels, { groups }, [from, to]) {
  /** @type {Map<string, NameTotal>} */
  const totals = new Map();
  let isPartial = false;
  for (const pieces of rows) {
    const group = groups.findIndex(({ lanes }) => lanes.some((it) => it.rows.includes(pieces.row)));
    let index = pieces.first((it) => pieces.starts[it] >= from || pieces.end(it) > from);
    for (; index < pieces.size && pieces.starts[index] < to; index++) {
      const label = pieces.counts[index] === 1 && labels.get(pieces.labels[index]);
      isPartial ||= !label;
      if (!label) continue;
      const { category, name } = label;
      const key = `${group} ${category} ${name}`;
      const total = totals.get(key) ?? { group, category, name, count: 0, total_ns: 0, share: 0 };
      total.count++;
      total.total_ns += Math.min(to, pieces.end(index)) - Math.max(from, pieces.starts[index]);
      total.share = total.total_ns / (to - from);
      totals.set(key, total);
    }
  }
  const isHost = (/** @type {NameTotal} */ { group }) => Number(groups[group].gpu === null);
  const names = [...totals.values()].sort(
    (a, b) => isHost(a) - isHost(b) || b.total_ns - a.total_ns,
  );
  return { names, more: 0, is_partial: isPartial };
}
