// The data source of an HTML file, which looks up stored copies of the server's responses.

import { hold } from "../timeline/pieces.js";
import { searchPieces, totalsOfPieces } from "./walks.js";

export function hasStoredAnswers() {
  return document.getElementById("profile") !== null;
}

/** @returns {Source} */
export function storedSource() {
  /** @type {Map<number, Label>} */
  const labels = new Map();
  /** @type {Promise<Held> | undefined} */
  let whole;

  function frame() {
    whole ??= Promise.all([unpack("timeline/frame"), unpack("timeline/labels")]).then(
      ([stored, entries]) => {
        for (const [id, label] of entries) labels.set(id, label);
        return hold(stored, [0, Infinity], null);
      },
    );
    return whole;
  }

  /** @param {number[]} rows */
  async function piecesOf(rows) {
    const held = await frame();
    return rows.flatMap((row) => held.rows.get(row) ?? []);
  }

  /** @type {Map<string, ReturnType<typeof unpack>>} */
  const answers = new Map();
  /** @param {string} id */
  function answer(id) {
    const known = answers.get(id) ?? unpack(id);
    answers.set(id, known);
    return known;
  }

  return {
    isStored: true,
    labels,
    frame,
    get: (route, question = {}) => answer([route, ...Object.values(question)].join("/")),
    async slice(row, ordinal) {
      const { rows, arrows } = await frame();
      const pieces = rows.get(row);
      const index = pieces?.first((it) => pieces.ordinals[it] >= ordinal) ?? 0;
      if (pieces?.ordinals[index] !== ordinal || pieces.counts[index] !== 1) return null;
      const isOwn = (/** @type {Spot} */ spot) => spot[0] === row && spot[1] === ordinal;
      return {
        start_ns: pieces.starts[index],
        length_ns: pieces.lengths[index],
        label: pieces.labels[index],
        arrows: arrows?.filter((ends) => ends.some(isOwn)) ?? [],
      };
    },
    search: async (rows, ...question) => searchPieces(await piecesOf(rows), labels, ...question),
    async totals(rows, time) {
      /** @type {Profile} */
      const { timeline } = await answer("profile");
      return totalsOfPieces(await piecesOf(rows), labels, timeline, time);
    },
  };
}

/**
 * The answer that is stored under `id`, or `null` if it was left out.
 * @param {string} id
 */
async function unpack(id) {
  const text = document.getElementById(id)?.textContent;
  if (!text) return null;
  const characters = atob(text);
  const packed = new Uint8Array(characters.length).map((_, index) => characters.charCodeAt(index));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}
