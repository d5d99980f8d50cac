// The critical path. On request, everything off the path is faded or hidden.

import { PART_COLOURS } from "../../answer.js";
import { isDark } from "../../dom.js";
import { chooser } from "../../parts.js";
import { setting } from "../../state.js";
import { ROW_HEIGHT } from "../lanes.js";
import { themed } from "../paint.js";
import { soft } from "./recorded.js";

/** @type {[string, string][]} */
const MODES = [
  ["lane", "as a lane"],
  ["highlighted", "highlighted"],
  ["alone", "alone"],
];
/** How much of its colour a slice off the path loses. */
const FADING = new Map([
  ["highlighted", 0.72],
  ["alone", 1],
]);

/** @type {TrackKind} */
export const criticalPath = {
  isRecorded: false,
  colour({ args }) {
    const colour = PART_COLOURS.get(`${args.find(([key]) => key === "part")?.[1]}`);
    return colour ? [themed(colour), !isDark() && colour !== "line"] : soft(0, 0);
  },
  control: () => chooser("Critical path", "path", MODES, setting("path") ?? "lane"),
  hides: (lane, own) =>
    setting("path") === "alone" &&
    lane !== own &&
    lane.kind !== "steps" &&
    !own.about.includes(lane.rows[0]),

  overlay(pen, { pieces, labels, time: [from, to], width, tops, lanes }) {
    const fading = FADING.get(setting("path") ?? "");
    if (!fading) return;
    const x = (/** @type {number} */ at) =>
      Math.round(Math.max(0, Math.min(width, ((at - from) / (to - from)) * width)));
    // For each row, the x position up to which it has been processed.
    const reached = new Map(
      [...tops.keys()].filter((row) => lanes.kindOf(row).isRecorded).map((row) => [row, 0]),
    );
    const keep = (/** @type {number} */ row, /** @type {number[]} */ [left, right]) => {
      const start = reached.get(row);
      if (start === undefined) return;
      if (left > start) pen.fillRect(start, tops.get(row) ?? 0, left - start, ROW_HEIGHT);
      reached.set(row, Math.max(start, right));
    };
    Object.assign(pen, { globalCompositeOperation: "destination-out", globalAlpha: fading });
    let index = pieces.first((it) => pieces.end(it) >= from);
    for (; index < pieces.size && pieces.starts[index] <= to; index++) {
      const label = labels.get(pieces.labels[index]);
      const left = x(pieces.starts[index]);
      const across = [left, Math.max(left + 1, x(pieces.end(index)))];
      // A merged piece does not say which lanes its shorter slices ran on, so all of the path's stay.
      const own = pieces.counts[index] > 1 ? lanes.owners.get(pieces.row)?.[1] : label;
      const rows = label?.category === "not_analysed" ? reached.keys() : (own?.about ?? []);
      for (const row of rows) keep(row, across);
    }
    for (const row of reached.keys()) keep(row, [width, width]);
    Object.assign(pen, { globalCompositeOperation: "source-over", globalAlpha: 1 });
  },
};
