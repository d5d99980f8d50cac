// The kernels of one GPU under its roofs, and where those roofs come from.

import { html, show } from "../dom.js";
import { count, counted, duration, figure, percent, UNKNOWN } from "../format.js";
import {
  card,
  chosenGpu,
  diagnosis,
  facts,
  findingList,
  insteadOfPick,
  kernelChoice,
  kernelLinks,
  kernelName,
  moreKernels,
  noCounters,
  ownFindings,
  prose,
  shareCell,
} from "../parts.js";
import { go, remember, setting } from "../state.js";
import { figures, table } from "../table.js";
import { chart, levelMark, levelName } from "./chart.js";
import { around } from "./zoom.js";

/** @import { Column } from "../table.js" */

/** The most kernels of each GPU. More would only cover each other in the chart. */
const MOST_KERNELS = 500;

/** @type {View} */
export async function roofline(context) {
  const { profile, source, filter } = context;
  if (!profile.has_counters) return noCounters(context, "roofline");
  const { gpus, findings, more } = await source.get("roofline", {}, kernelChoice(MOST_KERNELS));
  const { gpu, chooser } = chosenGpu(gpus, context);
  if (!gpu) return noCounters(context, "roofline");

  const kernels = gpu.kernels.filter(({ name }) => filter.keepsKernel(name));
  const first =
    kernels.find(({ name }) => name === setting("pick")) ??
    kernels.find(({ points }) => points.length > 0) ??
    kernels[0];
  const isZoomed = setting("zoom") !== null && first.points.length > 0;
  const drawn =
    gpu.axes && chart(gpu, isZoomed ? around(first.points) : gpu.axes, kernels, pickInChart);
  const [about, list] = [html("div"), html("div")];
  const pick = (/** @type {RoofKernel} */ kernel) => {
    drawn?.highlight(kernel);
    show(about, insteadOfPick(kernel.name, context), details(kernel, gpu, profile));
  };
  const onPick = (/** @type {RoofKernel} */ kernel) => {
    (isZoomed ? go : remember)({ pick: kernel.name, on: gpus.length > 1 ? gpu.gpu : null });
    pick(kernel);
  };
  const listWith = (/** @type {RoofKernel} */ picked) => {
    const onSort = (/** @type {string} */ sort) => remember({ sort });
    const sort = setting("sort") ?? "-Total";
    show(list, table(kernels, columns(gpu), { picked, sort, onSort, onPick }));
  };
  /** @param {RoofKernel} kernel */
  function pickInChart(kernel) {
    onPick(kernel);
    listWith(kernel);
  }
  pick(first);
  listWith(first);

  const own = findings.filter((finding) => (finding.gpu ?? gpu.gpu) === gpu.gpu);
  const onclick = () => go({ zoom: isZoomed ? null : "kernel" });
  const zoom = html(
    "button",
    { class: "button", onclick },
    isZoomed ? "Show all" : "Zoom to the kernel",
  );
  const heading = html("div", "toolbar spread", html("h2", {}, gpu.label), chooser, drawn && zoom);
  const listed = card(counted(kernels.length, "kernel"), list, moreKernels(more));
  listed.classList.add("listed");
  return html(
    "div",
    "page roofs",
    ownFindings(own, context),
    html(
      "div",
      "split",
      card(null, heading, drawn?.element),
      html("div", "side", about, ceilings(gpu)),
    ),
    listed,
  );
}

/**
 * @param {GpuRoofline} gpu
 * @param {Maybe<string>} roof
 */
function roofName(gpu, roof) {
  return gpu.lines.find((line) => line.roof === roof)?.name ?? roof ?? UNKNOWN;
}

/** @param {RoofKernel} kernel */
function isInteger(kernel) {
  return kernel.compute_roof?.endsWith("_gops") ?? false;
}

/** @param {RoofKernel} kernel */
function nearness({ percent_of_roof }) {
  return percent_of_roof === null ? null : percent_of_roof / 100;
}

/**
 * @param {GpuRoofline} gpu
 * @returns {Column<RoofKernel>[]}
 */
function columns(gpu) {
  const intensity = (/** @type {Level} */ level) =>
    figures(
      `Ops/B at ${level.toUpperCase()}`,
      (/** @type {RoofKernel} */ row) =>
        row.points.find((point) => point.level === level)?.intensity ?? null,
      figure,
    );
  return [
    {
      title: "Kernel",
      kind: "name",
      cell: (row) => [row.impossible && html("b", "error", "! "), kernelName(row.name)],
      order: (row) => row.name,
    },
    figures("Runs", (row) => row.dispatches, count),
    figures("Total", (row) => row.total_ns, duration),
    { title: "Type", cell: (row) => roofName(gpu, row.compute_roof) },
    figures("Gop/s", (row) => (isInteger(row) ? row.giops : row.gflops), figure),
    intensity("l1"),
    intensity("l2"),
    intensity("hbm"),
    figures("HBM GB/s", (row) => row.gbps.hbm ?? null, figure),
    { title: "Nearest roof", cell: (row) => roofName(gpu, row.nearest_roof) },
    figures("Reached", nearness, shareCell),
  ];
}

/**
 * @param {RoofKernel} kernel
 * @param {GpuRoofline} gpu
 * @param {Profile} profile
 */
function details(kernel, gpu, profile) {
  const { name, impossible, note, nearest_roof, compute_roof, points } = kernel;
  const rate = isInteger(kernel) ? kernel.giops : kernel.gflops;
  return card(
    null,
    html("p", "full-name", name),
    kernelLinks(name, gpu.gpu),
    diagnosis(kernel, gpu.gpu, profile),
    facts([
      [
        "Nearest roof",
        nearest_roof && `${roofName(gpu, nearest_roof)}, ${percent(nearness(kernel))}`,
      ],
      ["Type", compute_roof && roofName(gpu, compute_roof)],
      [isInteger(kernel) ? "GOP/s" : "GFLOP/s", figure(rate)],
      ["Time", duration(kernel.total_ns)],
    ]),
    points.length > 0 &&
      table(points, [
        {
          title: "Level",
          kind: "name",
          cell: ({ level }) => [levelMark(level), levelName(level, gpu)],
        },
        figures("Ops/B", (point) => point.intensity, figure),
        figures("GB/s", (point) => kernel.gbps[point.level] ?? null, figure),
      ]),
    impossible && findingList([{ severity: "error", message: impossible }]),
    note && html("p", "hint", prose(note)),
  );
}

/** @param {GpuRoofline} gpu */
function ceilings({ sources, lines }) {
  const chip = (/** @type {RoofLine} */ { label, shown }) =>
    html("span", {}, shown ? html("b", {}, label) : label);
  const source = (/** @type {GpuRoofline["sources"][0]} */ { description, roofs }) => [
    html("p", {}, "Roofs ", prose(description)),
    html("div", "chips", lines.filter(({ roof }) => roofs.includes(roof)).map(chip)),
  ];
  return sources.length > 0 && card("Ceilings", html("div", "ceilings", sources.map(source)));
}
