// Draws the lanes of waves on a canvas.

import { count } from "../format.js";
import { begin, fitted, themed, ticks } from "../timeline/paint.js";
import { nameOf } from "./code.js";

/** @import { Code } from "./code.js" */

export const NAMES_WIDTH = 96;
const RULER = 18;
const LANE = 12;
const ENLARGED_LANE = 28;
/**
 * The causes in which a wave executes nothing. They are drawn as a thin line, and other causes fill
 * the lane.
 */
const STALLS = new Set([
  "memory",
  "stores",
  "scalar_memory",
  "lds",
  "lds_or_scalar_memory",
  "memory_issue",
  "lds_issue",
  "barrier",
  "dependency",
  "fetch",
  "arbitration",
  "pause",
  "idle",
]);
const SIMD_GAP = 4;
const NARROWEST_TEXT = 36;

/** Maps lanes and cycles to pixels. */
export class Chart {
  /**
   * @param {WaveLane[]} lanes
   * @param {Stretch} time
   * @param {number} width
   * @param {{fits: boolean, enlarged: Set<number>}} sizes With `fits`, all lanes share the room.
   */
  constructor(lanes, time, width, { fits, enlarged }) {
    this.lanes = lanes;
    this.time = time;
    this.width = width;
    this.steps = Math.max(1, width - NAMES_WIDTH);
    this.scale = this.steps / (time[1] - time[0]);
    const room = Math.floor((innerHeight * 0.17) / lanes.length);
    const usual = Math.max(fits ? 3 : LANE, Math.min(18, room));
    this.heights = lanes.map((_, index) => (enlarged.has(index) ? ENLARGED_LANE : usual));
    let bottom = RULER;
    this.tops = this.heights.map((height, index) => {
      bottom += height + (this.startsSimd(index) ? SIMD_GAP : 0);
      return bottom - height;
    });
    this.height = bottom;
  }

  /** @param {number} y */
  laneAt(y) {
    return this.tops.findIndex((top, index) => y >= top && y < top + this.heights[index]);
  }

  /** @param {number} index */
  startsSimd(index) {
    const [lane, before] = [this.lanes[index], this.lanes[index - 1]];
    return lane.simd !== before?.simd || lane.compute_unit !== before.compute_unit;
  }

  /** @param {number} cycle */
  x(cycle) {
    const x = NAMES_WIDTH + (cycle - this.time[0]) * this.scale;
    return Math.round(Math.max(NAMES_WIDTH, Math.min(this.width, x)));
  }

  /** @param {number} x */
  cycleAt(x) {
    return this.time[0] + Math.max(0, x - NAMES_WIDTH) / this.scale;
  }

  /**
   * The piece at a point, or one that is within a pixel of it.
   * @param {number} x
   * @param {number} y
   */
  pieceAt(x, y) {
    const lane = this.lanes[this.laneAt(y)];
    const index = lane?.starts.findLastIndex((start) => start <= this.cycleAt(x + 0.5)) ?? -1;
    if (index < 0 || x < NAMES_WIDTH) return null;
    return lane.starts[index] + lane.lengths[index] >= this.cycleAt(x - 1) ? { lane, index } : null;
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Chart} chart
 * @param {Code} code
 * @param {{origin: number, singlesOut: boolean, scrolled: number}} scene
 */
export function paintWaves(canvas, chart, code, { origin, singlesOut, scrolled }) {
  const pen = begin(canvas, chart.width, chart.height);
  const [from, to] = chart.time;
  const [dim, stay, other] = ["dim", "line", "cause-other"].map(themed);
  const marks = ticks([from - origin, to - origin], chart.steps / 110).values;
  pen.fillStyle = stay;
  for (const cycle of marks) pen.fillRect(chart.x(cycle + origin), 2, 1, chart.height);
  const colours = new Map(
    code.dispatch.causes.map((it) => [it.cause, themed(`cause-${it.cause}`)]),
  );
  chart.lanes.forEach((lane, place) => {
    const [top, height] = [chart.tops[place], chart.heights[place] - 1];
    pen.globalAlpha = 1;
    pen.fillStyle = dim;
    if (chart.startsSimd(place))
      pen.fillText(`SIMD ${lane.simd}`, 0, top + Math.max(5, height / 2));
    if (height >= LANE - 1) pen.fillText(`slot ${lane.slot}`, 50, top + height / 2);
    pen.globalAlpha = 0.5;
    pen.fillStyle = stay;
    for (const [start, end] of lane.stays) {
      if (end <= from || start >= to) continue;
      pen.fillRect(chart.x(start), top, Math.max(1, chart.x(end) - chart.x(start)), height);
    }
    lane.starts.forEach((start, index) => {
      const length = lane.lengths[index];
      if (start + length <= from || start >= to) return;
      const row = code.rows[lane.positions[index] ?? -1];
      const left = chart.x(start);
      const width = chart.x(start + length) - left;
      const isFaded = singlesOut && row !== code.picked;
      // If several pieces share a pixel, the one that covers its middle is drawn.
      if (width === 0 && (isFaded || !singlesOut)) return;
      const busy = 1 - lane.idle[index] / Math.max(1, length);
      pen.globalAlpha = isFaded ? 0.22 : 0.4 + 0.6 * busy;
      pen.fillStyle = colours.get(row?.cause ?? "other") || other;
      const gap = width > 5 && height > 8 ? 1 : 0;
      const isStall = STALLS.has(row?.cause ?? "");
      const filled = isStall ? Math.max(1, Math.round(height / 4)) : height;
      pen.fillRect(left, top + height - filled, Math.max(1, width - gap), filled);
      if (row && width >= NARROWEST_TEXT && height >= 16 && lane.counts[index] === 1) {
        pen.globalAlpha = 1;
        pen.fillStyle = isFaded || isStall ? dim : "#10151c";
        pen.fillText(
          fitted(pen, nameOf(row), width - 8),
          left + 4,
          top + height / 2 - (isStall ? 2 : 0),
        );
      }
    });
  });
  // The ruler stays in sight while the lanes scroll.
  Object.assign(pen, { globalAlpha: 1, fillStyle: themed("card") });
  pen.fillRect(0, scrolled, chart.width, RULER);
  pen.fillStyle = dim;
  for (const cycle of marks) {
    pen.fillRect(chart.x(cycle + origin), scrolled + 4, 1, RULER - 4);
    pen.fillText(count(cycle), chart.x(cycle + origin) + 4, scrolled + RULER / 2);
  }
}
