// The panel under the timeline: the selected slice, or the totals of the selected time range.

import { html } from "../dom.js";
import { bytes, count, counted, duration, moment } from "../format.js";
import { facts, gpuTitle, kernelLinks, kernelName, prose, shareCell } from "../parts.js";
import { href } from "../state.js";
import { figures, table } from "../table.js";

/** @import { TimeChart } from "./chart.js" */

/**
 * @param {TimeChart} chart
 * @param {{spot: Spot, slice: Slice}} selected
 * @param {(step: 0 | 1) => void} follow Goes to the call, or to the work.
 */
export function sliceDetails({ context, lanes, layout }, { spot, slice }, follow) {
  const label = context.source.labels.get(slice.label);
  const [group, lane] = lanes.owners.get(spot[0]) ?? [];
  if (!label) return null;
  const isWork = Boolean(group?.gpu);
  const args = label.args.filter(([name]) => !["gpu", "uuid", "stream", "queue"].includes(name));
  const way = isWork ? "Go to its launch" : "Go to its GPU work";
  return [
    html(
      "div",
      "heading",
      html("span", "tag", label.category.replaceAll("_", " ")),
      html("span", { class: "full-name", title: label.name }, label.name),
    ),
    facts([
      ["start", moment(slice.start_ns - layout.origin_ns)],
      [label.category === "unfinished" ? "seen waiting" : "duration", moment(slice.length_ns)],
      ["on", `${group?.gpu ? gpuTitle(context.profile, group.gpu) : group?.name}, ${lane?.name}`],
      ...args.map(argument),
    ]),
    html(
      "div",
      "links",
      slice.arrows.length > 0 &&
        html("button", { class: "button", onclick: () => follow(isWork ? 0 : 1) }, way),
      label.category === "kernel" && kernelLinks(label.name, context.filter.gpu),
    ),
  ];
}

/**
 * @param {[string, string | number]} argument
 * @returns {[string, string]}
 */
function argument([name, value]) {
  const text =
    typeof value === "string" || name === "line"
      ? `${value}`
      : (name.endsWith("bytes") ? bytes : count)(value);
  return [name.replace(/_bytes$/, "").replaceAll("_", " "), text];
}

/**
 * @param {TimeChart} chart
 * @param {Stretch} range
 * @param {RangeTotals & Partly} totals
 */
export function rangeDetails({ context: { profile, filter }, layout }, range, totals) {
  const [from, to] = range.map((time) => time - layout.origin_ns);
  const heading = html(
    "div",
    "heading",
    html("span", "tag", "selection"),
    html("b", {}, duration(to - from)),
    html("span", "hint", `from ${moment(from)} to ${moment(to)}`),
    profile.has_stacks &&
      html("a", { href: href("flames", { stretch: `${Math.max(0, from)}_${to}` }) }, "Flames →"),
  );
  const place = (/** @type {NameTotal} */ total) => {
    const { gpu, name } = layout.groups[total.group];
    return gpu ? gpuTitle(profile, gpu) : name;
  };
  const rows = totals.names.filter((it) => it.category !== "kernel" || filter.keepsKernel(it.name));
  const kernelsIn = (/** @type {NameTotal[]} */ all) => {
    const own = all.filter(({ category }) => category === "kernel");
    const sum = (/** @type {"count" | "total_ns"} */ key) =>
      own.reduce((sum, it) => sum + it[key], 0);
    return { runs: sum("count"), time: sum("total_ns") };
  };
  const kept = kernelsIn(rows);
  const hidden = kernelsIn(totals.names).runs - kept.runs;
  const least = totals.more > 0 || totals.is_partial ? "at least " : "";
  const sums = html(
    "p",
    "hint sum",
    kept.runs > 0 && `In all, ${least}${counted(kept.runs, "kernel")} and ${duration(kept.time)}. `,
    hidden > 0 && `The filter hides ${least}${counted(hidden, "kernel")}.`,
    totals.is_partial
      ? prose(
          " This file has merged slices here, which are not counted. `wavetap view` counts all.",
        )
      : totals.names.length === 0 && "Nothing ran in the selection.",
  );
  return [
    heading,
    sums,
    rows.length > 0 &&
      table(rows, [
        { title: "On", cell: place, order: place },
        {
          title: "Kind",
          cell: (row) => row.category.replaceAll("_", " "),
          order: (row) => row.category,
        },
        {
          title: "Name",
          kind: "name",
          cell: (row) => (row.category === "kernel" ? kernelName(row.name) : row.name),
        },
        figures("Count", (row) => row.count, count),
        figures("Time inside", (row) => row.total_ns, duration),
        figures("Of the selection", (row) => row.share, shareCell),
      ]),
    totals.more > 0 &&
      html(
        "p",
        "hint",
        `${counted(totals.more, "more name")}: select a shorter range to see them.`,
      ),
  ];
}
