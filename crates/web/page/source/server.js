// The data source of `wavetap view`.

import { hold } from "../timeline/pieces.js";

const LABELS_AT_ONCE = 2000;

/** @returns {Source} */
export function serverSource() {
  /** @type {Map<number, Label>} */
  const labels = new Map();

  /** @param {number[]} ids */
  async function learn(ids) {
    const unknown = [...new Set(ids)].filter((id) => !labels.has(id)).sort((a, b) => a - b);
    while (unknown.length > 0) {
      const some = unknown.splice(0, LABELS_AT_ONCE);
      /** @type {Label[]} */
      const answers = await ask("timeline/labels", { ids: listed(some) });
      for (const [index, id] of some.entries()) labels.set(id, answers[index]);
    }
  }

  return {
    isStored: false,
    labels,
    get: (route, question, part) => ask(route, { ...question, ...part }),
    async frame(rows, [from, to], resolution) {
      /** @type {Frame} */
      const frame = await ask("timeline/frame", { rows: listed(rows), from, to, resolution });
      await learn(frame.rows.flatMap((row) => row.labels));
      return hold(frame, [from, to], resolution);
    },
    async slice(row, ordinal) {
      /** @type {Slice | null} */
      const slice = await ask("timeline/slice", { row, ordinal });
      if (slice) await learn([slice.label]);
      return slice;
    },
    search(rows, text, filter, [row, ordinal, start], direction) {
      const kernel = { kernel: filter.kernel ?? "", whole: String(filter.isWhole) };
      return ask("timeline/search", {
        rows: listed(rows),
        text,
        ...kernel,
        row,
        ordinal,
        start,
        direction,
      });
    },
    totals: (rows, [from, to]) => ask("timeline/totals", { rows: listed(rows), from, to }),
  };
}

/**
 * @param {string} route
 * @param {Record<string, string | number>} question
 */
async function ask(route, question = {}) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(question)) query.set(name, String(value));
  const response = await fetch(`api/${route}?${query}`).catch(() => {
    throw new Error("The server does not answer. Run `wavetap view` again, and open its new URL.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * Encodes numbers as ranges, as the routes expect: `0-3.7`.
 * @param {number[]} numbers
 */
function listed(numbers) {
  const part = (/** @type {number} */ number, /** @type {number} */ index) => {
    if (numbers[index - 1] !== number - 1) return `.${number}`;
    return numbers[index + 1] === number + 1 ? "" : `-${number}`;
  };
  return numbers.map(part).join("").slice(1);
}
