// Draws pieces, arrows and the ruler on canvases.

import { counted, moment, shortName } from "../format.js";
import { ROW_HEIGHT } from "./lanes.js";

/** @import { Pieces } from "./pieces.js" */
/** @typedef {{fill: string, ink: string, text: string, isDim: boolean, level?: number}} Look */

const NARROWEST_TEXT = 28;

/**
 * Clears a canvas and sizes it for the screen, so that it is drawn on in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function begin(canvas, width, height) {
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.font = `11px ${themed("font")}`;
  pen.textBaseline = "middle";
  return pen;
}

/** @param {string} name A variable of the style sheet. */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * @param {Label} label
 * @param {Lane} lane
 * @param {TrackKind} kind
 * @param {boolean} isDim
 * @returns {Look}
 */
export function lookOf(label, lane, kind, isDim) {
  const [fill, isDeep] = kind.colour(label);
  return {
    fill: asHex(fill),
    ink: isDeep ? "#f4f6fa" : "#10151c",
    text: captionOf(label).slice(0, 200),
    isDim,
    level: kind.level?.(label, lane),
  };
}

/** @param {Label} label */
export function captionOf({ category, name }) {
  return category === "kernel" || category === "critical_path" ? shortName(name) : name;
}

/** @type {Map<string, string>} */
const HEX = new Map();

/**
 * A canvas parses the fill colour for each piece, and parses hex many times faster than other
 * notations.
 * @param {string} colour
 */
function asHex(colour) {
  if (!HEX.has(colour)) {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    if (!pen) return colour;
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const channels = [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    HEX.set(colour, `#${channels.map((it) => it.toString(16).padStart(2, "0")).join("")}`);
  }
  return HEX.get(colour) ?? colour;
}

/**
 * Pieces that share a pixel are drawn in the colour of the longest, paler if they fill less of it.
 * @param {CanvasRenderingContext2D} pen
 * @param {Pieces} pieces
 * @param {{time: Stretch, width: number, top: number, look: (label: number) => Look}} scene
 */
export function paintRow(pen, pieces, { time: [from, to], width, top, look }) {
  const { starts, lengths, idle, counts, labels, size } = pieces;
  const scale = width / (to - from);
  const pixel = (/** @type {number} */ time) => Math.round((time - from) * scale);
  let index = pieces.first((it) => pieces.end(it) >= from);
  for (let painted = -1; index < size && starts[index] <= to; ) {
    const left = Math.max(painted, Math.min(width - 1, pixel(starts[index])));
    const right = Math.min(width + 1, Math.max(left + 1, pixel(pieces.end(index))));
    let [longest, busy, slices] = [index, 0, 0];
    do {
      if (lengths[index] > lengths[longest]) longest = index;
      busy += lengths[index] - idle[index];
      slices += counts[index];
      index++;
    } while (
      right - left < 2 &&
      index < size &&
      pixel(starts[index]) <= left &&
      pixel(pieces.end(index)) <= right
    );
    const { fill, ink, text, isDim, level } = look(labels[longest]);
    const filled = slices === 1 ? 1 : Math.min(1, (busy * scale) / (right - left));
    pen.globalAlpha = (isDim ? 0.16 : 1) * (0.35 + 0.65 * filled);
    pen.fillStyle = fill;
    const isValue = level !== undefined;
    const height = Math.max(1, Math.round((level ?? 1) * (ROW_HEIGHT - 1)));
    const seam = !isValue && right - left > 4 ? 1 : 0;
    pen.fillRect(left, top + ROW_HEIGHT - 1 - height, right - left - seam, height);
    if (right - left >= NARROWEST_TEXT) {
      pen.globalAlpha = isDim ? 0.45 : 1;
      pen.fillStyle = isDim || isValue ? themed("text") : ink;
      const caption = slices === 1 || isValue ? text : counted(slices, "slice");
      pen.fillText(
        fitted(pen, caption, right - left - 8),
        Math.max(0, left) + 4,
        top + ROW_HEIGHT / 2,
      );
    }
    painted = right;
  }
  pen.globalAlpha = 1;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} room
 */
export function fitted(pen, text, room) {
  const width = pen.measureText(text).width;
  if (width <= room) return text;
  return `${text.slice(0, Math.max(0, Math.floor((text.length * room) / width) - 2))}…`;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {number[]} tail
 * @param {number[]} head
 */
export function paintArrow(pen, [x0, y0], [x1, y1]) {
  // A canvas gives up on curves that are millions of pixels long.
  const [from, to] = [x0, x1].map((x) => Math.max(-1e4, Math.min(1e4, x)));
  const bend = Math.max(14, Math.min(60, Math.abs(to - from) / 2));
  pen.beginPath();
  pen.moveTo(from, y0);
  pen.bezierCurveTo(from, (y0 + y1) / 2, to - bend, y1, to - 4, y1);
  pen.stroke();
  pen.beginPath();
  pen.moveTo(to + 1, y1);
  pen.lineTo(to - 6, y1 - 3.5);
  pen.lineTo(to - 6, y1 + 3.5);
  pen.fill();
}

/**
 * About `count` round values within a range.
 * @param {Stretch} stretch
 * @param {number} count
 */
export function ticks([from, to], count) {
  const least = Math.max(1, (to - from) / count);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil(from / step);
  const length = Math.floor(to / step) - first + 1;
  return { step, values: Array.from({ length }, (_, index) => (first + index) * step) };
}

/**
 * Draws the ruler, and its lines across the rows.
 * @param {CanvasRenderingContext2D} ruler
 * @param {CanvasRenderingContext2D} pen
 * @param {{time: Stretch, origin: number, width: number, height: number}} scene
 */
export function paintTicks(ruler, pen, { time, origin, width, height }) {
  const [from, to] = time.map((it) => it - origin);
  const { step, values } = ticks([from, to], width / 120);
  ruler.fillStyle = themed("dim");
  pen.fillStyle = themed("grid");
  for (const value of values) {
    const x = Math.round(((value - from) / (to - from)) * width);
    ruler.fillRect(x, 16, 1, 8);
    ruler.fillText(moment(value, step, to), x + 5, 13);
    pen.fillRect(x, 0, 1, height);
  }
}
