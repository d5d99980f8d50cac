// Mouse and keys on the timeline. The keys are Perfetto's.

import { html, isShortcut, show } from "../dom.js";
import { counted, duration } from "../format.js";
import { captionOf } from "./paint.js";

/** @import { TimeChart } from "./chart.js" */
/** @import { Timeline } from "./view.js" */

const ZOOM_STEP = 1.5;
const PAN_STEP = 0.15;
/** A press that moves fewer pixels is a click. */
const DRAG_FROM = 4;

/**
 * Returns the tooltip, which the caller must add to the view.
 * @param {Timeline} timeline
 */
export function attachControls(timeline) {
  const { chart } = timeline;
  const { canvas, scroller, context } = chart;
  const tooltip = html("div", { class: "tooltip", hidden: true });
  /** Where the pointer is, if it is over the rows. @type {number | null} */
  let pointer = null;
  /** @type {{x: number, time: Stretch, pans: boolean, hasMoved: boolean} | null} */
  let drag = null;

  const zoom = (/** @type {number} */ factor) => {
    const [from, to] = chart.time;
    const start = chart.selected?.slice.start_ns ?? -1;
    const centre = start >= from && start <= to ? start : (from + to) / 2;
    const at = pointer === null ? centre : chart.timeAt(pointer);
    timeline.show(at - (at - from) * factor, at + (to - at) * factor);
  };
  const pan = (/** @type {number} */ share, [from, to] = chart.time) =>
    timeline.show(from + share * (to - from), to + share * (to - from));

  /** @type {Record<string, () => unknown>} */
  const keys = {
    w: () => zoom(1 / ZOOM_STEP),
    s: () => zoom(ZOOM_STEP),
    a: () => pan(-PAN_STEP),
    d: () => pan(PAN_STEP),
    arrowleft: () => pan(-PAN_STEP),
    arrowright: () => pan(PAN_STEP),
    0: () => timeline.show(0, chart.layout.length_ns),
    f: () => timeline.fitSelection(),
    m: () => timeline.selectRange(timeline.selection()),
    ",": () => timeline.step(-1),
    ".": () => timeline.step(1),
    "[": () => timeline.follow(0),
    "]": () => timeline.follow(1),
    "/": () => timeline.field.select(),
    escape: () => timeline.selectRange(null),
  };
  const onKey = (/** @type {KeyboardEvent} */ event) => {
    const action = isShortcut(event) && keys[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    tooltip.hidden = true;
    action();
  };
  document.addEventListener("keydown", onKey, { signal: context.signal });

  const onWheel = (/** @type {WheelEvent} */ event) => {
    const sideways = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey)
      zoom(Math.exp(Math.max(-0.4, Math.min(0.4, event.deltaY / 100))));
    else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY))
      pan(sideways / chart.width);
    else return;
    event.preventDefault();
  };
  scroller.addEventListener("wheel", onWheel, { passive: false });

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button > 1) return;
    canvas.setPointerCapture(event.pointerId);
    const pans = event.shiftKey || event.button === 1;
    drag = { x: event.offsetX, time: chart.time, pans, hasMoved: false };
  });
  canvas.addEventListener("pointermove", (event) => {
    pointer = event.offsetX;
    if (!drag) return describe(chart, tooltip, event);
    tooltip.hidden = true;
    drag.hasMoved ||= Math.abs(pointer - drag.x) >= DRAG_FROM;
    if (drag.hasMoved && drag.pans) pan((drag.x - pointer) / chart.width, drag.time);
    else if (drag.hasMoved) {
      const [a, b] = [drag.x, pointer].map((x) =>
        Math.round(chart.timeAt(Math.max(0, Math.min(chart.width, x)))),
      );
      chart.range = [Math.min(a, b), Math.max(a, b)];
      chart.update();
    }
  });
  canvas.addEventListener("pointerup", (event) => {
    if (drag && !drag.hasMoved) click(timeline, event);
    else if (drag && !drag.pans) timeline.selectRange(chart.range);
    drag = null;
  });
  canvas.addEventListener("dblclick", () => timeline.fitSelection());
  canvas.addEventListener("pointerleave", () => {
    pointer = null;
    tooltip.hidden = true;
  });
  return tooltip;
}

/**
 * @param {Timeline} timeline
 * @param {PointerEvent} event
 */
function click(timeline, { offsetX, offsetY }) {
  const found = timeline.chart.pieceAt(offsetX, offsetY);
  if (!found) return timeline.selectRange(null);
  const { pieces, index } = found;
  if (pieces.counts[index] === 1) return timeline.select(pieces.spot(index));
  timeline.fit([pieces.starts[index], pieces.end(index)]);
}

/**
 * @param {TimeChart} chart
 * @param {HTMLElement} tooltip
 * @param {PointerEvent} event
 */
function describe(chart, tooltip, { offsetX, offsetY, clientX, clientY }) {
  const found = chart.pieceAt(offsetX, offsetY);
  const label = found && chart.context.source.labels.get(found.pieces.labels[found.index]);
  tooltip.hidden = !label;
  if (!found || !label) return;
  const [slices, length] = [found.pieces.counts[found.index], found.pieces.lengths[found.index]];
  const name = captionOf(label);
  const advice = chart.hasFinerFrames ? "Click to zoom in." : "They are merged in this file.";
  show(
    tooltip,
    slices === 1
      ? [html("b", {}, duration(length)), ` ${name}`]
      : [
          html("b", {}, `${counted(slices, "slice")} in ${duration(length)}. `),
          `${advice} Longest: ${name}`,
        ],
  );
  tooltip.style.left = `${Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${clientY + 16}px`;
}
