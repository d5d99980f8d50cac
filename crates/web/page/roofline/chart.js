// Draws the roofs of one GPU and the points of its kernels, on two logarithmic axes.

import { html, svg } from "../dom.js";
import { figure, shortName } from "../format.js";
import { clipped, isWithin } from "./zoom.js";

const [WIDTH, HEIGHT] = [900, 390];
const [LEFT, RIGHT, TOP, BOTTOM] = [70, WIDTH - 12, 12, HEIGHT - 44];
/** The least distance between the labels of two roofs. */
const LABEL_HEIGHT = 14;
/** The room that a letter of a roof's label takes along it. */
const LETTER_WIDTH = 7.5;
const MOST_TICKS = 10;

/** Shapes as well as colours tell the levels apart. */
const SHAPES = { l1: "M0-6.5 6 4.5H-6Z", l2: "M-4.5-4.5h9v9h-9Z", hbm: "M-5 0a5 5 0 1 0 0-.01Z" };

/** @param {Level} level */
function shape(level) {
  return SHAPES[level === "l1" || level === "l2" ? level : "hbm"];
}

/**
 * The name of a level's points. No counter measures the hits of the last-level cache.
 * @param {Level} level
 * @param {GpuRoofline} gpu
 */
export function levelName(level, gpu) {
  return level === "hbm" && gpu.ceilings.llc_gbps !== null ? "LLC and HBM" : level.toUpperCase();
}

/** @param {Level} level */
export function levelMark(level) {
  const mark = svg("path", { d: shape(level) });
  return svg("svg", { class: `mark level-${level}`, viewBox: "-7 -7 14 14" }, mark);
}

/**
 * Returns the chart, and a function that highlights one kernel in it.
 * @param {GpuRoofline} gpu
 * @param {Axes} axes
 * @param {RoofKernel[]} kernels
 * @param {(kernel: RoofKernel) => void} onPick
 */
export function chart(gpu, axes, kernels, onPick) {
  const x = scale(axes.intensity, LEFT, RIGHT);
  const y = scale(axes.gflops, BOTTOM, TOP);
  /** @type {(point: Point) => [number, number]} */
  const place = ({ intensity, gflops }) => [x(intensity), y(gflops)];
  const lines = gpu.lines.filter(({ shown }) => shown).flatMap((line) => clipped(line, axes));
  const roofs = drawRoofs(lines, place);
  const marks = kernels.map((kernel) => {
    // When not zoomed, points outside the axes are drawn at the edge.
    const points = kernel.points.filter((point) => axes === gpu.axes || isWithin(point, axes));
    return drawKernel({ ...kernel, points }, gpu, place, () => onPick(kernel));
  });
  const layer = svg("g", {}, marks.toReversed());
  const about = { role: "img", "aria-label": `Roofline of ${gpu.label}` };
  const element = svg(
    "svg",
    { class: "roofline", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, ...about },
    drawAxes(axes, x, y),
    roofs,
    layer,
  );

  /** @param {RoofKernel} picked */
  function highlight(picked) {
    kernels.forEach((kernel, index) => {
      marks[index].classList.toggle("picked", kernel === picked);
      if (kernel === picked) layer.append(marks[index]);
    });
    lines.forEach(({ roof }, index) => {
      const bears = roof === picked.compute_roof || roof === picked.nearest_roof;
      roofs[index].classList.toggle("picked", bears);
    });
  }
  const levels = /** @type {Level[]} */ (Object.keys(SHAPES));
  const key = html(
    "div",
    "key",
    levels.map((level) => html("span", {}, levelMark(level), levelName(level, gpu))),
    lines.some(({ basis }) => basis === "data_sheet") &&
      html("span", "hint", "Dashed roofs are from the data sheet."),
  );
  return { element: html("div", {}, element, key), highlight };
}

/**
 * @param {Stretch} ends
 * @param {number} from
 * @param {number} to
 */
function scale([least, most], from, to) {
  return (/** @type {number} */ value) => {
    const share = Math.log(value / least) / Math.log(most / least);
    return from + (to - from) * Math.min(1, Math.max(0, share));
  };
}

/**
 * @param {Axes} axes
 * @param {(value: number) => number} x
 * @param {(value: number) => number} y
 */
function drawAxes(axes, x, y) {
  const ticks = (/** @type {Stretch} */ ends) => {
    const [first, last] = ends.map((end) => Math.round(Math.log10(end)));
    const step = Math.ceil((last - first) / MOST_TICKS);
    const length = Math.floor((last - first) / step) + 1;
    return Array.from({ length }, (_, index) => Number(`1e${first + index * step}`));
  };
  const text = (/** @type {number} */ tick) => (tick < 1 ? String(tick) : figure(tick));
  const anchored = (/** @type {number} */ at) => (at > RIGHT - 20 ? "end" : "middle");
  return svg(
    "g",
    "axes",
    ticks(axes.intensity).map((tick) => [
      svg("path", { d: `M${x(tick)} ${TOP}V${BOTTOM}` }),
      svg("text", { x: x(tick), y: BOTTOM + 17, "text-anchor": anchored(x(tick)) }, text(tick)),
    ]),
    ticks(axes.gflops).map((tick) => [
      svg("path", { d: `M${LEFT} ${y(tick)}H${RIGHT}` }),
      svg("text", { x: LEFT - 7, y: y(tick) + 4, "text-anchor": "end" }, text(tick)),
    ]),
    svg(
      "text",
      { x: (LEFT + RIGHT) / 2, y: HEIGHT - 6, "text-anchor": "middle" },
      "Arithmetic intensity, operations per byte",
    ),
    svg(
      "text",
      { transform: `translate(11 ${(TOP + BOTTOM) / 2}) rotate(-90)`, "text-anchor": "middle" },
      "GFLOP/s",
    ),
  );
}

/**
 * Roofs that lie close together have their labels side by side, above the highest.
 * @param {RoofLine[]} lines
 * @param {(point: Point) => [number, number]} place
 */
function drawRoofs(lines, place) {
  const placed = lines.map((line) => {
    const [[x1, y1], [x2, y2]] = line.points.map(place);
    const angle = Math.atan2(y2 - y1, x2 - x1);
    const depth = y1 * Math.cos(angle) - x1 * Math.sin(angle);
    return { ...line, ends: { x1, y1, x2, y2 }, angle, depth };
  });
  return placed.map((own) => {
    const { level, label, basis, ends, angle, depth } = own;
    const near = placed.filter(
      (other) => !other.level === !level && Math.abs(other.depth - depth) < LABEL_HEIGHT,
    );
    const along = near
      .slice(0, near.indexOf(own))
      .reduce((sum, it) => sum + it.label.length * LETTER_WIDTH, 0);
    const above = 5 + depth - Math.min(...near.map((other) => other.depth));
    const turned = `translate(${ends.x1} ${ends.y1}) rotate(${(angle * 180) / Math.PI})`;
    const at = level
      ? { transform: turned, x: 22 + along, y: -above }
      : { x: ends.x2 - 4 - along, y: ends.y2 - above, "text-anchor": "end" };
    const kind = `roof ${basis} level-${level ?? "compute"}`;
    return svg("g", kind, svg("line", ends), svg("text", at, label));
  });
}

/**
 * @param {RoofKernel} kernel
 * @param {GpuRoofline} gpu
 * @param {(point: Point) => [number, number]} place
 * @param {() => void} onclick
 */
function drawKernel({ name, points, impossible }, gpu, place, onclick) {
  const mark = (/** @type {RoofKernel["points"][0]} */ point) => {
    const figures = `${figure(point.intensity)} ops/byte, ${figure(point.gflops)} × 10⁹ ops/s`;
    return svg(
      "path",
      {
        class: `level-${point.level}`,
        d: shape(point.level),
        transform: `translate(${place(point).join(" ")})`,
      },
      svg("title", {}, `${shortName(name)}\n${levelName(point.level, gpu)}: ${figures}`),
    );
  };
  return svg(
    "g",
    { class: `kernel${impossible ? " impossible" : ""}`, onclick },
    svg("polyline", { points: points.map(place).join(" ") }),
    points.map(mark),
  );
}
