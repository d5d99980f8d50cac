// Flame graphs: GPU time, idle time and host time by the host's stack.

import { sourceLines } from "./answer.js";
import { html } from "./dom.js";
import { duration, moment, percent, shortName, sourcePlace } from "./format.js";
import { card, chooser, noData, prose } from "./parts.js";
import { go, href, numbers, setting } from "./state.js";

/** @type {[keyof Flames, string][]} */
const WEIGHTS = [
  ["gpu", "GPU time, by the stack that launched the work"],
  ["idle", "Idle time, by the stack that caused it"],
  ["host", "Host time"],
];
const ROW_HEIGHT = 20;
const LINES_AROUND = 5;
/** Frames narrower than this share of the width are left out. */
const NARROWEST = 0.001;

/** @type {View} */
export async function flames({ profile, source, filter }) {
  if (!profile.has_stacks) {
    const advice = "Pass with_stack=True to PyTorch's profiler, or record them with:";
    return noData("This profile has no host stacks", advice, "wavetap record -- PROGRAM");
  }
  const stretch = numbers("stretch", 2);
  const part = {
    ...(filter.gpu && { gpu: filter.gpu }),
    ...(stretch && { from: stretch[0], to: stretch[1] }),
  };
  const graphs = await source.get("flames", {}, part);
  const [weight] = WEIGHTS.find(([key]) => key === setting("of")) ?? WEIGHTS[0];
  const isOfAll = source.isStored && Object.keys(part).length > 0;
  const toolbar = html(
    "div",
    "toolbar",
    chooser("Show", "of", WEIGHTS, weight),
    stretch &&
      !isOfAll && [
        html("span", "hint", `from ${moment(stretch[0])} to ${moment(stretch[1])}`),
        html("a", { class: "button", href: href("flames", { stretch: null }) }, "Whole profile"),
      ],
    isOfAll &&
      html(
        "span",
        "hint",
        prose(
          "This file has flame graphs of the whole profile only. `wavetap view` can filter them.",
        ),
      ),
    filter.kernel !== null && html("span", "hint", "The kernel filter does not apply here."),
  );
  const all = graphs[weight];
  const places = profile.summary.advice.flatMap((advice) => advice.source ?? []);
  const place = places.find((it) => sourcePlace(it) === setting("frame"));
  const lines = place && sourceLines(profile, place, LINES_AROUND);
  return html(
    "div",
    "page",
    card(
      null,
      toolbar,
      all.length > 0 ? graph(all) : html("p", "hint", "No time of this kind was recorded."),
    ),
    lines && card(place.file, lines),
  );
}

/**
 * The frame that the setting `frame` names fills the width, below its callers. Of several, the one
 * with the most time is taken.
 * @param {Flame[]} all
 */
function graph(all) {
  const end = (/** @type {Flame} */ { left_ns, total_ns }) => left_ns + total_ns;
  const whole = all.reduce((most, flame) => Math.max(most, end(flame)), 1);
  const named = all.filter(({ name }) => name === setting("frame"));
  const spot = (/** @type {Flame} */ { depth, left_ns }) => `${depth}_${left_ns}`;
  const focus =
    named.find((flame) => spot(flame) === setting("at")) ??
    named.toSorted((a, b) => b.total_ns - a.total_ns).at(0);
  const [from, to] = focus ? [focus.left_ns, end(focus)] : [0, whole];
  const across = (/** @type {number} */ time) =>
    Math.min(1, Math.max(0, (time - from) / (to - from)));
  const shown = all.filter((flame) => across(end(flame)) - across(flame.left_ns) >= NARROWEST);
  const figures = (/** @type {number} */ time) => `${duration(time)}, ${percent(time / whole)}`;
  const box = (/** @type {Flame} */ flame) => {
    const { name, depth, left_ns, total_ns } = flame;
    const isLeaf = name.startsWith("[");
    const style = {
      top: `${depth * ROW_HEIGHT}px`,
      left: `${100 * across(left_ns)}%`,
      width: `${100 * (across(end(flame)) - across(left_ns))}%`,
    };
    const attributes = {
      class: isLeaf ? "leaf" : null,
      style,
      title: `${name}\n${figures(total_ns)}`,
      "aria-current": flame === focus && "true",
      onclick: () => go({ frame: name, at: spot(flame) }),
    };
    return html("button", attributes, isLeaf ? shortName(name.slice(1, -1)) : name);
  };
  const rows = shown.reduce((most, { depth }) => Math.max(most, depth + 1), 0);
  const showAll = href("flames", { frame: null, at: null });
  return [
    html(
      "p",
      { role: "status" },
      focus
        ? [
            html("code", {}, focus.name),
            ` ${figures(focus.total_ns)} `,
            html("a", { href: showAll }, "Show all"),
          ]
        : [
            setting("frame") && `${setting("frame")} has no time here. `,
            `${duration(whole)} in all. Click a frame to enlarge it.`,
          ],
    ),
    html("div", { class: "flames", style: { height: `${rows * ROW_HEIGHT}px` } }, shown.map(box)),
  ];
}
