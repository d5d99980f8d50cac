// The part of a roofline's chart around one kernel.

/** At least this factor lies between a kernel's points and the edges. */
const ROOM = 2;

/**
 * Axes around the points of a kernel, whose ends are powers of ten.
 * @param {Point[]} points
 * @returns {Axes}
 */
export function around(points) {
  /** @type {(key: keyof Axes) => Stretch} */
  const ends = (key) => [
    10 ** Math.floor(Math.log10(Math.min(...points.map((it) => it[key])) / ROOM)),
    10 ** Math.ceil(Math.log10(Math.max(...points.map((it) => it[key])) * ROOM)),
  ];
  return { intensity: ends("intensity"), gflops: ends("gflops") };
}

/**
 * @param {Point} point
 * @param {Axes} axes
 */
export function isWithin(point, axes) {
  return KEYS.every((key) => point[key] >= axes[key][0] && point[key] <= axes[key][1]);
}

const KEYS = /** @type {const} */ (["intensity", "gflops"]);

/**
 * The part of a roof that lies within the axes, if any. Roofs never slope downwards.
 * @param {RoofLine} line
 * @param {Axes} axes
 * @returns {RoofLine[]}
 */
export function clipped(line, axes) {
  const [a, b] = line.points;
  // The fraction of the line at which a value is reached. A flat line gives ±Infinity or 0.
  const along = (/** @type {keyof Axes} */ key, /** @type {number} */ value) =>
    Math.log(value / a[key]) / Math.log(b[key] / a[key]) || 0;
  const from = Math.max(0, ...KEYS.map((key) => along(key, axes[key][0])));
  const to = Math.min(1, ...KEYS.map((key) => along(key, axes[key][1])));
  const at = (/** @type {number} */ share) => ({
    intensity: a.intensity * (b.intensity / a.intensity) ** share,
    gflops: a.gflops * (b.gflops / a.gflops) ** share,
  });
  return from < to ? [{ ...line, points: [at(from), at(to)] }] : [];
}
