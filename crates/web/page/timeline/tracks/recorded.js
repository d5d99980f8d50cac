// Threads, streams and notes: slices coloured by their category and name.

import { isDark } from "../../dom.js";

/** Hues that are easy to tell apart, without the red of unfinished work or the amber of copies. */
const HUES = [255, 165, 300, 205, 135, 335, 230, 280, 185, 110];

/**
 * @param {number} lightness
 * @param {number} chroma
 * @param {number} hue
 * @returns {ReturnType<TrackKind["colour"]>}
 */
export function shade(lightness, chroma, hue) {
  return [`oklch(${lightness} ${chroma} ${hue})`, lightness <= 0.55];
}

/**
 * A colour that stays in the background in either theme.
 * @param {number} chroma
 * @param {number} hue
 */
export function soft(chroma, hue) {
  return shade(isDark() ? 0.42 : 0.86, chroma, hue);
}

/** @param {string} name */
export function hueOf(name) {
  let hash = 0;
  for (let index = 0; index < name.length; index++) {
    hash = (hash * 31 + name.charCodeAt(index)) >>> 0;
  }
  return HUES[hash % HUES.length];
}

/** @type {TrackKind} */
export const recorded = {
  isRecorded: true,
  colour({ category, name }) {
    const hue = hueOf(name);
    if (category === "call" && name.startsWith("MPI_")) return shade(0.72, 0.17, 320);
    const colours = {
      kernel: shade(0.73, 0.13, hue),
      gpu_memcpy: shade(0.8, 0.14, 75),
      gpu_memset: shade(0.8, 0.1, 55),
      unfinished: shade(0.68, 0.19, 25),
      call: shade(isDark() ? 0.62 : 0.76, 0.055, hue),
      range: soft(0.055, hue),
      mark: shade(0.6, 0.15, hue),
    };
    return new Map(Object.entries(colours)).get(category) ?? soft(0, 0);
  },
};
