// What limits a kernel, its speed of light, the memory chart, and then every panel.

import { signed } from "../diff.js";
import { html, show, svg } from "../dom.js";
import { count, counted, duration, figure, shortName } from "../format.js";
import {
  card,
  chooser,
  chosenGpu,
  diagnosis,
  gpuTitle,
  insteadOfPick,
  kernelChoice,
  kernelLinks,
  moreKernels,
  noCounters,
  ownFindings,
  prose,
  shareCell,
  toggle,
} from "../parts.js";
import { remember, setting } from "../state.js";
import { figures, table } from "../table.js";
import { memoryChart } from "./memory.js";

/** @import { Column } from "../table.js" */

/** A metric with what the page adds to it. @typedef {Omit<Metric, "samples"> & {samples?: number, before?: Maybe<number>}} MetricRow */

/** The most kernels of each GPU in the chooser. */
const MOST_KERNELS = 500;
const PER = ["kernel", "wave", "cycle", "second"];
/** The value of the setting `pick` for the mean of all kernels. No kernel has this name. */
const ALL = "*";

/** @type {View} */
export async function metrics(context) {
  const { profile, source, filter } = context;
  if (!profile.has_counters) return noCounters(context, "full");
  const per = PER.find((word) => word === setting("per")) ?? PER[0];
  const { gpus, panels, findings, more } = await source.get(
    "metrics",
    { per },
    kernelChoice(MOST_KERNELS),
  );
  const { gpu, chooser: gpuChooser } = chosenGpu(gpus, context);
  if (!gpu) return noCounters(context, "full");

  const kernels = gpu.kernels.filter(({ name }) => filter.keepsKernel(name));
  const hasMean = gpu.kernels.length > 1 && filter.kernel === null;
  const picked = kernels.find(({ name }) => name === setting("pick")) ?? kernels[0];
  const kernel = hasMean && setting("pick") === ALL ? null : picked;
  /** @type {[string, string][]} */
  const options = kernels.map(({ name, total_ns }) => [
    name,
    `${shortName(name).slice(0, 60)} · ${duration(total_ns)}`,
  ]);
  if (hasMean) options.push([ALL, "Mean of all kernels"]);
  const field = html("input", {
    type: "search",
    id: "find-metric",
    placeholder: "Find a metric",
    "aria-label": "Find a metric",
    value: setting("find"),
  });
  const toolbar = html(
    "div",
    "toolbar",
    gpuChooser,
    options.length > 1 && chooser("Kernel", "pick", options, kernel?.name ?? ALL),
    chooser(
      "Counts per",
      "per",
      PER.map((word) => [word, word]),
      per,
    ),
    field,
    toggle("Meanings", "meanings", setting("meanings") === "on"),
    moreKernels(more),
  );
  const own = findings.filter((finding) => (finding.gpu ?? gpu.gpu) === gpu.gpu);
  /** @type {Maybe<[Record<string, string | number>, Record<string, string>]>} */
  const which = kernel && [
    { per, gpu: gpus.indexOf(gpu), kernel: gpu.kernels.indexOf(kernel) },
    { name: kernel.name },
  ];
  const old = which && profile.has_diff ? await source.get("metrics/baseline", ...which) : null;
  const top = [
    ownFindings(own, context),
    toolbar,
    kernel && insteadOfPick(kernel.name, context),
    verdict(kernel, old, gpu, profile),
  ];

  /** @type {MetricRow[]} */
  let rows = gpu.metrics;
  if (which && (gpu.kernels.length > 1 || !source.isStored)) {
    const readings = await source.get("metrics/kernel", ...which);
    const absent = `This file does not include this kernel's metrics per ${per}. \`wavetap view\` shows them.`;
    if (!readings) return html("div", "page", top, html("p", "hint", prose(absent)));
    // Channel values cover all kernels together.
    const isAlone = gpu.kernels.length === 1 && gpu.dispatches === gpu.kernels[0].dispatches;
    const notOwn = isAlone ? {} : { impossible: undefined, channels: undefined };
    rows = rows.map((metric, index) => ({ ...metric, ...notOwn, ...readings[index] }));
  }
  if (old) {
    const before = new Map(old.metrics.map((it) => [it.id, it.impossible ? null : it.value]));
    rows = rows.map((metric) => ({ ...metric, before: before.get(metric.id) ?? null }));
  }
  // The sample count differs from the number of runs only if the counters were rotated.
  if (!own.some(({ code }) => code === "rotated")) {
    rows = rows.map((metric) => ({ ...metric, samples: undefined }));
  }

  const body = html("div", "stack");
  const fill = () => {
    const text = field.value.trim().toLowerCase();
    body.classList.toggle("with-meanings", text !== "" || setting("meanings") === "on");
    show(body, text ? found(rows, panels, text) : everything(rows, panels, gpu, kernel));
  };
  field.addEventListener("input", () => {
    remember({ find: field.value });
    fill();
  });
  field.addEventListener("keydown", ({ key }) => key === "Escape" && field.blur());
  fill();
  return html("div", "page", top, body);
}

/**
 * @param {Maybe<KernelMetrics>} kernel
 * @param {Maybe<KernelMetrics>} old The same kernel in the baseline.
 * @param {GpuMetrics} gpu
 * @param {Profile} profile
 */
function verdict(kernel, old, gpu, profile) {
  const work = [
    gpuTitle(profile, gpu.gpu),
    counted((kernel ?? gpu).dispatches, "counted run"),
    duration(kernel ? kernel.total_ns : gpu.kernel_ns),
  ];
  const about = html("p", "hint", work.join(" · "));
  if (!kernel) return card(`Mean of ${counted(gpu.kernels.length, "kernel")}`, about);
  return card(
    null,
    html(
      "div",
      "toolbar spread",
      html("p", "full-name", kernel.name),
      kernelLinks(kernel.name, gpu.gpu),
    ),
    about,
    diagnosis(kernel, gpu.gpu, profile),
    old &&
      html(
        "p",
        "baseline",
        html("b", {}, `In ${profile.baseline}: `),
        `${meanTime(old)} per run, against ${meanTime(kernel)} now. `,
        prose(old.limit.sentence),
      ),
  );
}

/** @param {KernelMetrics} kernel */
function meanTime({ total_ns, dispatches }) {
  return duration(total_ns === null ? null : total_ns / dispatches);
}

/**
 * @param {MetricRow[]} rows
 * @returns {(Column<MetricRow> | false)[]}
 */
function baselineColumns(rows) {
  const change = (/** @type {MetricRow} */ { value, before }) =>
    value === before ? 0 : value !== null && before ? value / before - 1 : null;
  const isShown = rows.some(({ before }) => before !== undefined);
  return [
    isShown && figures("Before", (row) => row.before ?? null, figure),
    isShown && figures("Change", change, (share) => share !== 0 && signed(share)),
  ];
}

/**
 * @param {MetricRow[]} rows
 * @param {Panel[]} panels
 * @param {GpuMetrics} gpu
 * @param {Maybe<KernelMetrics>} kernel
 */
function everything(rows, panels, gpu, kernel) {
  const of = (/** @type {string} */ id) => rows.filter(({ panel }) => panel === id);
  const chart = memoryChart(of("chart"), gpu.vendor === "nvidia");
  const light = of("sol").filter(isMeasured);
  const hasRoom = innerWidth >= 1400 && rows.every(({ before }) => before === undefined);
  const parts = hasRoom ? [0, 1, 2] : [0, 1];
  const size = Math.ceil(light.length / parts.length);
  const columns = parts.map((index) => light.slice(index * size, (index + 1) * size));
  const rest = panels.filter(({ id }) => id !== "sol" && id !== "chart");
  const absent = rows.filter((row) => !isMeasured(row)).length;
  const hint = `${counted(absent, "metric")} without a value: find one by name to see why.`;
  return [
    light.length > 0 &&
      card(
        "Speed of light",
        html(
          "div",
          "light",
          columns.map((part) => part.length > 0 && speedOfLight(part, kernel)),
        ),
      ),
    chart && card("Memory chart", chart),
    tables(rows.filter(isMeasured), rest),
    absent > 0 && html("p", "hint", hint),
  ];
}

/**
 * The metrics with `text` in their name, their id or rocprof-compute's name, measured or not.
 * @param {MetricRow[]} rows
 * @param {Panel[]} panels
 * @param {string} text
 */
function found(rows, panels, text) {
  const fitting = rows.filter(({ name, id, peer_name }) =>
    [name, id, peer_name].some((it) => it?.toLowerCase().includes(text)),
  );
  return fitting.length > 0
    ? tables(fitting, panels)
    : html("p", "hint", "No metric has that name.");
}

/** @param {MetricRow} metric */
function isMeasured({ value }) {
  return value !== null;
}

/**
 * @param {MetricRow[]} rows
 * @param {Maybe<KernelMetrics>} kernel
 */
function speedOfLight(rows, kernel) {
  const isLimit = (/** @type {MetricRow} */ { id }) => id === kernel?.limit.metric;
  return table(rows, [
    {
      title: "Metric",
      kind: "name",
      cell: (row) => (isLimit(row) ? html("b", {}, named(row)) : named(row)),
    },
    {
      title: "Value",
      kind: "number",
      cell: (row) => [marked(row), " ", html("span", "hint", row.unit)],
    },
    {
      title: "Of peak",
      kind: "number",
      cell: ({ percent_of_peak }) => percent_of_peak !== null && shareCell(percent_of_peak / 100),
    },
    ...baselineColumns(rows),
    samples(rows),
  ]);
}

/**
 * @param {MetricRow[]} rows
 * @param {Panel[]} panels
 */
function tables(rows, panels) {
  const cards = panels.flatMap((panel) =>
    panel.tables.map(({ id, title }) => {
      const own = rows.filter((row) => row.table === id);
      const heading = id === panel.id ? panel.title : `${panel.title}: ${title}`;
      return own.length > 0 && card(heading, table(own, columns(own)));
    }),
  );
  return html("div", "masonry", cards);
}

/**
 * @param {MetricRow[]} rows
 * @returns {(Column<MetricRow> | false)[]}
 */
function columns(rows) {
  const varies = rows.some(({ min, max, before }) => min !== max && before === undefined);
  return [
    { title: "Metric", kind: "name", cell: named },
    rows.some(({ channels }) => channels) && { title: "Channels", cell: channelBars },
    { title: "Mean", kind: "number", cell: marked },
    ...baselineColumns(rows),
    varies && figures("Min", (row) => row.min, figure),
    varies && figures("Max", (row) => row.max, figure),
    {
      title: "",
      cell: (row) => html("span", "hint", isMeasured(row) ? row.unit : (row.missing ?? row.unit)),
    },
    samples(rows),
  ];
}

/**
 * @param {MetricRow[]} rows
 * @returns {Column<MetricRow> | false}
 */
function samples(rows) {
  const isShown = rows.some((row) => row.samples !== undefined);
  return isShown && figures("Samples", (row) => row.samples ?? null, count);
}

/** @param {MetricRow} metric */
function named({ name, description, id, unit, peak, peer_name, note }) {
  const lines = [
    `${name} (${id})`,
    description,
    peak !== null && `Peak: ${figure(peak)} ${unit}`,
    peer_name && `rocprof-compute: ${peer_name}`,
    note,
  ];
  const meaning = html("small", "meaning", description);
  return html("span", { title: lines.filter(Boolean).join("\n") }, html("span", {}, name), meaning);
}

/**
 * Marks a value that is physically impossible.
 * @param {MetricRow} metric
 */
function marked({ value, impossible }) {
  return impossible
    ? html("b", { class: "error", title: impossible }, `! ${figure(value)}`)
    : figure(value);
}

/** @param {MetricRow} metric */
function channelBars(metric) {
  const channels = metric.channels ?? [];
  const most = Math.max(0, ...channels.map(({ value }) => value ?? 0));
  const bars = channels.map(({ value }, index) => {
    const height = most > 0 ? (100 * Math.max(0, value ?? 0)) / most : 0;
    const title = svg("title", {}, `Channel ${index}: ${figure(value)}`);
    return svg("rect", { x: index, width: 0.8, y: 100 - height, height }, title);
  });
  const viewBox = `0 0 ${channels.length} 100`;
  return svg("svg", { class: "spark", viewBox, preserveAspectRatio: "none" }, bars);
}
