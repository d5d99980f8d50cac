// Every kernel in a table, and the picked one's durations and launch resources beside it.

import { outcome } from "./diff.js";
import { html, show, svg } from "./dom.js";
import { bytes, count, counted, duration, shortName, UNKNOWN } from "./format.js";
import {
  card,
  diagnosis,
  facts,
  filteredOut,
  gpuTitle,
  kernelChoice,
  kernelLinks,
  kernelName,
  later,
  noData,
  prose,
  shareCell,
} from "./parts.js";
import { currentView, go, numbers, remember, setting } from "./state.js";
import { eventCount, figures, table } from "./table.js";

/** @import { Column } from "./table.js" */

/** Further kernels are fetched when the user filters, sorts or asks for more. */
const KERNELS_AT_ONCE = 500;

/**
 * @param {Source} source
 * @param {boolean} isTop Whether the settings are left aside.
 */
export function kernelTable(source, isTop) {
  if (isTop) return source.get("kernels", {}, { most: KERNELS_AT_ONCE, gpu: "" });
  const order = currentView() === "kernels" ? setting("sort") : null;
  const [, minus, column] = order?.match(/^(-?)(Kernel|Runs|Total|Share|Mean|Min|Max)$/) ?? [];
  const part = {
    ...kernelChoice(mostKernels()),
    gpu: setting("gpu") ?? "",
    ...(column && { sort: column.toLowerCase(), rising: `${!minus}` }),
  };
  return source.get("kernels", {}, part);
}

function mostKernels() {
  return Math.round(numbers("most", 1)?.[0] ?? KERNELS_AT_ONCE);
}

/**
 * The rows that the filters keep.
 * @param {Context} context
 */
export function kernelsOf({ kernels: { all, by_gpu }, filter }) {
  const own = new Map(Object.entries(by_gpu)).get(filter.gpu ?? "");
  const rows = own ?? all.filter(({ gpus }) => gpus.some(filter.keepsGpu));
  return rows.filter(({ name }) => filter.keepsKernel(name));
}

/** @type {View} */
export async function kernels(context) {
  const { all, more, more_that_fit } = context.kernels;
  const canAskForMore = more_that_fit > 0 && !context.source.isStored;
  if (all.length === 0 && !more) {
    return noData(
      "This profile has no kernels",
      "Record a program that launches some:",
      "wavetap record -- PROGRAM",
    );
  }
  const rows = kernelsOf(context);
  if (rows.length === 0) return filteredOut("kernels");

  const side = html("div", "side");
  const picked = rows.find(({ name }) => name === setting("pick")) ?? rows[0];
  show(side, details(picked, context));
  /** @type {Column<KernelRow>[]} */
  const columns = [
    {
      title: "Kernel",
      kind: "name",
      cell: (row) => kernelName(row.name),
      order: (row) => shortName(row.name),
    },
    eventCount("Runs", (row) => row.dispatches),
    figures("Total", (row) => row.total_ns, duration),
    figures("Share", (row) => row.share, shareCell),
    figures("Mean", (row) => row.mean_ns, duration),
    figures("Min", (row) => row.min_ns, duration),
    figures("Max", (row) => row.max_ns, duration),
    { title: "Durations", cell: (row) => (row.histogram ? bins(row.histogram, "spark") : UNKNOWN) },
  ];
  const list = table(rows, columns, {
    picked,
    sort: setting("sort") ?? "-Total",
    onSort: (sort) => (canAskForMore ? go : remember)({ sort }),
    rowsAtOnce: canAskForMore ? rows.length : undefined,
    onPick(row) {
      remember({ pick: row.name });
      show(side, details(row, context));
    },
  });
  const onclick = () => go({ most: mostKernels() + KERNELS_AT_ONCE });
  const rest = canAskForMore
    ? html("div", "more", html("button", { onclick }, `Show more (${count(more_that_fit)} left)`))
    : more_that_fit > 0 &&
      html("p", "hint", `This file lacks ${counted(more_that_fit, "kernel")}.`);
  const title = counted(rows.length + (canAskForMore ? more_that_fit : 0), "kernel");
  return html("div", "page split", card(title, list, rest), side);
}

/**
 * What limits a kernel, its occupancy, what to try, and what has changed since the baseline.
 * @param {string} name
 * @param {Context} context
 */
async function verdicts(name, { source, profile, filter }) {
  const { kernels, advice, changes } = await source.get("kernels/diagnosis", {}, { kernel: name });
  const arch = profile.summary.gpus.find(({ gpu }) => gpu === filter.gpu)?.arch;
  const alike = kernels.filter((it) => it.name === name);
  const kernel = alike.find((it) => it.arch === arch) ?? alike.at(0);
  const ranOn = profile.summary.gpus.find((it) => it.arch === kernel?.arch)?.gpu;
  const own = advice.filter((it) => it.kernel === name && filter.keepsGpu(it.gpu ?? ""));
  const change = changes.find((it) => it.name === name);
  const measure = "`wavetap record --counters full` measures what limits it.";
  return [
    kernel &&
      card(
        alike.length > 1 ? `Diagnosis on ${kernel.arch}` : "Diagnosis",
        diagnosis({ ...kernel, advice: own }, ranOn, profile),
        !kernel.limit && html("p", "hint", prose(measure)),
      ),
    change &&
      card(
        `Against ${profile.baseline}`,
        change.old
          ? outcome(
              `Mean, ${duration(change.old.mean_ns)} → ${duration(change.new?.mean_ns)}`,
              change,
            )
          : html("p", {}, "The baseline does not have this kernel."),
      ),
  ];
}

/**
 * @param {KernelRow} row
 * @param {Context} context
 */
function details(row, context) {
  const { profile, filter } = context;
  const { histogram, launches, other_launches } = row;
  const edges = histogram?.edges_ns ?? [];
  const marks = edges.length > 2 ? [0, edges.length >> 1, edges.length - 1] : [0, 1];
  const others = `${counted(other_launches, "other run")} had different or unknown resources.`;
  return [
    card(
      null,
      html("p", "full-name", row.name),
      kernelLinks(row.name, filter.gpu),
      facts([
        [
          row.gpus.length > 1 ? "GPUs" : "GPU",
          row.gpus.map((key) => html("div", {}, gpuTitle(profile, key))),
        ],
      ]),
    ),
    later(verdicts(row.name, context)),
    card(
      `Durations of ${counted(row.dispatches, "run")}`,
      histogram
        ? [
            bins(histogram, "histogram"),
            html(
              "div",
              "axis",
              marks.map((mark) => html("span", {}, duration(edges[mark]))),
            ),
          ]
        : html("p", "hint", "The input has no durations for individual runs."),
    ),
    card(
      "Launch resources",
      launches.length > 0 && resources(launches),
      other_launches > 0 && html("p", "hint", others),
    ),
  ];
}

/** @param {Launches[]} launches */
function resources(launches) {
  /**
   * @param {string} title
   * @param {"vgprs" | "agprs" | "sgprs" | "lds_bytes" | "scratch_bytes"} key
   * @returns {Column<Launches> | false}
   */
  const known = (title, key) =>
    launches.some((row) => row[key] !== null) &&
    figures(title, (row) => row[key], key.endsWith("bytes") ? bytes : count);
  return [
    table(launches, [
      figures("Runs", (row) => row.dispatches, count),
      { title: "Grid", cell: (row) => dimensions(row.grid) },
      { title: "Group", cell: (row) => dimensions(row.workgroup) },
      known("VGPR", "vgprs"),
      known("AGPR", "agprs"),
      known("SGPR", "sgprs"),
      known("LDS", "lds_bytes"),
      known("Scratch", "scratch_bytes"),
      launches.some((row) => row.operator !== null) && {
        title: "Operator",
        cell: ({ operator, shapes }) => html("span", { title: shapes }, operator ?? UNKNOWN),
      },
      figures("Mean", (row) => row.mean_ns, duration),
    ]),
    html("p", "hint", "Grid and workgroup are in work-items (threads)."),
  ];
}

/** @param {(number | null)[]} sizes */
function dimensions(sizes) {
  if (sizes.every((size) => size === null)) return UNKNOWN;
  const last = sizes.findLastIndex((size) => size !== null && size !== 1);
  return sizes
    .slice(0, Math.max(0, last) + 1)
    .map((size) => size ?? "?")
    .join("×");
}

/**
 * @param {Histogram} histogram
 * @param {"spark" | "histogram"} kind
 */
function bins({ edges_ns, counts }, kind) {
  const tallest = Math.max(...counts);
  // A histogram with few bins keeps them narrow, and one run among thousands stays visible.
  const margin = Math.max(0, 12 - counts.length) / 2;
  const height = (/** @type {number} */ runs) =>
    Math.max(kind === "spark" ? 8 : 2, (100 * runs) / tallest);
  const bin = (/** @type {number} */ runs, /** @type {number} */ index) =>
    runs > 0 &&
    svg(
      "rect",
      { x: index + 0.06, width: 0.88, y: 100 - height(runs), height: height(runs) },
      kind === "histogram" &&
        svg(
          "title",
          {},
          `${counted(runs, "run")} from ${duration(edges_ns[index])} to ${duration(edges_ns[index + 1])}`,
        ),
    );
  const viewBox = `${-margin} 0 ${counts.length + 2 * margin} 100`;
  const about = { role: "img", "aria-label": "Histogram of durations" };
  return svg(
    "svg",
    { class: kind, viewBox, preserveAspectRatio: "none", ...about },
    counts.map(bin),
  );
}
