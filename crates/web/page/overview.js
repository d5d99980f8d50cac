// The overview: step time and findings, then each GPU with all its numbers, then where the time
// went.

import { answer, kernelAdvice } from "./answer.js";
import { html } from "./dom.js";
import { bytes, count, counted, duration, moment, percent, rate, UNKNOWN } from "./format.js";
import { callerCards, jobCards } from "./job.js";
import { kernelsOf } from "./kernels.js";
import {
  bar,
  card,
  findingList,
  gpuPlace,
  gpuTitle,
  kernelName,
  later,
  prose,
  shareCell,
} from "./parts.js";
import { href } from "./state.js";
import { bounded, eventCount, figures, table } from "./table.js";

/** @import { Column } from "./table.js" */

const TOP_KERNELS = 10;
const TOP_GAPS = 10;
const FINDINGS_AT_ONCE = 6;
const LINK_KINDS = { pcie: "PCIe", xgmi: "xGMI", nvlink: "NVLink", other: "Link" };

/** @type {View} */
export async function overview(context) {
  const { profile, filter } = context;
  const { summary } = profile;
  const gpus = summary.gpus.filter(({ gpu }) => filter.keepsGpu(gpu));
  const gaps = summary.idle_gaps.filter(({ gpu }) => filter.keepsGpu(gpu)).slice(0, TOP_GAPS);
  const kept = summary.findings.filter(({ gpu }) => !gpu || filter.keepsGpu(gpu));
  const isError = (/** @type {Finding} */ { severity }) => severity === "error";
  return html(
    "div",
    "page",
    findings(kept.filter(isError)),
    answer(profile),
    (profile.has_counters || profile.has_instructions) && later(kernelAdvice(context)),
    findings(kept.filter((it) => !isError(it))),
    totals(summary),
    groups(summary),
    jobCards(context),
    html(
      "div",
      "gpus",
      gpus.map((gpu) => gpuCard(gpu, profile)),
    ),
    html(
      "div",
      "columns",
      topKernels(context),
      callerCards(summary),
      gaps.length > 0 && idleGaps(gaps, profile),
      transfers(summary.transfers),
      namedTimes("Runtime calls", summary.calls),
      namedTimes("Ranges", summary.ranges),
      processes(summary.processes),
    ),
    profile.left_out.length > 0 &&
      card(
        "Left out to keep this file small",
        html(
          "ul",
          "left-out",
          profile.left_out.map((text) => html("li", {}, prose(text))),
        ),
        html("p", "hint", prose("`wavetap view` on the profile shows all of it.")),
      ),
  );
}

/** @param {Finding[]} all */
function findings(all) {
  const rest = all.slice(FINDINGS_AT_ONCE);
  const title = html("summary", {}, counted(rest.length, "more finding"));
  return [
    findingList(all.slice(0, FINDINGS_AT_ONCE)),
    rest.length > 0 && html("details", {}, title, findingList(rest)),
  ];
}

/** @param {Summary} summary */
function totals({ totals, runs, gpus }) {
  const tiles = [
    ["Kernels run", count(totals.dispatches)],
    ["Launches", count(totals.launches)],
    ["Kernel time", duration(totals.kernel_ns)],
    ["Transfers", count(totals.transfers)],
    ["First to last work", duration(totals.work_span_ns)],
    ["Recorded", duration(totals.recorded_ns)],
    ...(totals.paused_ns > 0 ? [["Paused in between", duration(totals.paused_ns)]] : []),
  ].map(([name, value]) => html("div", {}, html("b", {}, value), name));
  const tools = [...new Set(runs.map(({ tool }) => tool))].join(", ");
  const command = runs.find((run) => run.command)?.command;
  const about = [gpus.length > 1 && `All ${gpus.length} GPUs`, tools && `Recorded by ${tools}`];
  return card(
    null,
    html("div", "tiles", tiles),
    html("p", "hint", about.filter(Boolean).join(" · "), " ", command && html("code", {}, command)),
  );
}

/**
 * @param {GpuSummary} gpu
 * @param {Profile} profile
 */
function gpuCard(gpu, profile) {
  const each = (/** @type {"hip" | "cuda" | "hsa_agent" | "label"} */ key) =>
    [...new Set(gpu.aliases.flatMap((aliases) => aliases[key] ?? []))].join(" or ");
  const names = Object.entries({
    HIP: each("hip"),
    CUDA: each("cuda"),
    "KFD node": gpu.kfd_node,
    "HSA agent": each("hsa_agent"),
    SMI: gpu.smi,
    die: gpu.die,
    partition: gpu.partition,
    "in the file": each("label"),
  }).filter(([, value]) => value !== null && value !== "");
  const size = [
    gpu.arch,
    gpu.compute_units && `${gpu.compute_units} ${gpu.vendor === "nvidia" ? "SMs" : "CUs"}`,
    gpu.memory_bytes && bytes(gpu.memory_bytes),
    gpu.host,
  ];
  const work = [
    counted(gpu.dispatches, "kernel"),
    gpu.dispatches > 0 && duration(gpu.kernel_ns),
    gpu.transfers > 0 && counted(gpu.transfers, "transfer"),
  ];
  const link = { href: href("kernels", { gpu: gpu.gpu }), title: gpuTitle(profile, gpu.gpu) };
  return html(
    "section",
    { class: `card gpu${gpu.idle ? " idle" : ""}` },
    html("h2", {}, html("a", link, gpu.name ?? gpu.arch ?? "GPU"), html("code", {}, gpuPlace(gpu))),
    html("p", "hint", size.filter(Boolean).join(" · ")),
    html(
      "div",
      "chips",
      names.map(([name, value]) => html("span", {}, `${name} `, html("b", {}, value))),
    ),
    gpu.uuid && html("p", "hint", html("code", {}, gpu.uuid)),
    links(gpu.links, profile),
    tracks(gpu.tracks),
    gpu.identity !== "exact" &&
      html(
        "p",
        "hint",
        html("b", "warning", `Identity ${gpu.identity}. `),
        prose(gpu.identity_reason ?? ""),
      ),
    html(
      "div",
      "busy",
      bar(gpu.busy_share),
      html(
        "b",
        {},
        gpu.busy_share === null ? "busy time not measured" : `${percent(gpu.busy_share)} busy`,
      ),
    ),
    html(
      "p",
      {},
      work.filter(Boolean).join(" · "),
      gpu.unfinished > 0 && html("b", "error", ` · ${count(gpu.unfinished)} unfinished`),
    ),
  );
}

/** @param {TrackSummary[]} all */
function tracks(all) {
  const whole = (/** @type {number} */ value) => count(Math.round(value));
  /** @type {[string, "mean" | "max", (value: number) => string][]} */
  const figures = [
    ["clock_mhz", "mean", (value) => `${whole(value)} MHz`],
    ["power_w", "mean", (value) => `${whole(value)} W`],
    ["temperature_c", "max", (value) => `up to ${whole(value)} °C`],
    ["throttled_percent", "mean", (value) => `throttled ${percent(value / 100)} of the time`],
    ["memory_bytes", "max", (value) => `up to ${bytes(value)} in use`],
    ["allocated_bytes", "max", (value) => `up to ${bytes(value)} allocated`],
  ];
  const texts = figures.flatMap(([quantity, figure, text]) => {
    const own = all.filter((track) => track.quantity === quantity);
    // Each process has a track of its own allocations, and their peaks need not coincide.
    const most = own.reduce((most, track) => Math.max(most, track[figure]), 0);
    return most > 0 ? text(most) + (own.length > 1 ? " by one process" : "") : [];
  });
  return texts.length > 0 && html("p", "hint tracks", texts.join(" · "));
}

/**
 * One line for each kind and rate: `xGMI 50.0 GB/s to 0000:c3:00.0, 0000:83:00.0`.
 * @param {LinkSummary[]} all
 * @param {Profile} profile
 */
function links(all, { summary }) {
  /** @type {Map<string, string[]>} */
  const ends = new Map();
  for (const { kind, far_end, peer, megabytes_per_second: speed } of all) {
    const way = [LINK_KINDS[kind], speed && rate(speed * 1e6)].filter(Boolean).join(" ");
    const gpu = summary.gpus.find((it) => it.gpu === peer);
    const end = gpu ? gpuPlace(gpu) : far_end === "cpu" ? "the CPU" : "a switch or a hidden GPU";
    ends.set(way, [...(ends.get(way) ?? []), end.replace(/^0000:/, "")]);
  }
  return [...ends].map(([way, to]) =>
    html("p", "hint link", html("b", {}, way), ` to ${to.join(", ")}`),
  );
}

/** @param {Summary} summary */
function groups({ by, groups: rows }) {
  const size = (/** @type {GroupedWork["grid"]} */ axes) =>
    axes?.filter((axis) => axis !== null).join(" × ") || UNKNOWN;
  /** @type {(Column<GroupedWork> | false)[]} */
  const columns = [
    {
      title: "Name",
      kind: "name",
      cell: ({ name, shapes, transfer }) => [
        name ?? `(in no ${by})`,
        transfer && ` (${transfer.replaceAll("_", " ")})`,
        shapes && html("span", { class: "hint", title: shapes }, ` ${shapes}`),
      ],
    },
    by === "grid" && { title: "Grid", cell: (row) => size(row.grid) },
    by === "grid" && { title: "Workgroup", cell: (row) => size(row.workgroup) },
    eventCount(by === "operator" ? "Calls" : "Count", (row) => row.count),
    figures("Total", (row) => row.total_ns, duration),
    figures("Mean", (row) => row.mean_ns, duration),
    figures("Share", (row) => row.share, shareCell),
    rows?.some((row) => row.idle_ns !== null) === true &&
      figures("Idle time caused", (row) => row.idle_ns, duration),
  ];
  return rows && card(`Top work by ${by}, all GPUs`, table(rows, columns, { rowsAtOnce: 16 }));
}

/** @param {Context} context */
function topKernels(context) {
  const rows = kernelsOf(context).slice(0, TOP_KERNELS);
  /** @type {Column<KernelRow>[]} */
  const columns = [
    {
      title: "Kernel",
      kind: "name",
      cell: ({ name }) => html("a", { href: href("kernels", { pick: name }) }, kernelName(name)),
    },
    eventCount("Runs", (row) => row.dispatches),
    figures("Total", (row) => row.total_ns, duration),
    figures("Share", (row) => row.share, shareCell),
  ];
  return rows.length > 0 && card("Top kernels", table(rows, columns));
}

/**
 * @param {IdleGap[]} gaps
 * @param {Profile} profile
 */
function idleGaps(gaps, profile) {
  const link = (/** @type {IdleGap} */ { gpu, offset_ns, duration_ns }) => {
    const start = profile.timeline.origin_ns + offset_ns;
    const time = `${Math.max(0, start - duration_ns)}_${start + 2 * duration_ns}`;
    const target = href("timeline", {
      time,
      range: `${start}_${start + duration_ns}`,
      gpu: profile.summary.gpus.length > 1 ? gpu : null,
    });
    return html("a", { href: target }, moment(offset_ns, Math.max(1, offset_ns / 1000)));
  };
  const place = (/** @type {IdleGap} */ gap) =>
    profile.summary.gpus.filter(({ gpu }) => gpu === gap.gpu).map(gpuPlace);
  const host = (/** @type {IdleGap} */ { call, range, reliable }) =>
    [!reliable && "work may be missing", call?.name, range?.name].filter(Boolean).join(" · ");
  return card(
    "Longest idle gaps",
    table(gaps, [
      { title: "At", cell: link },
      profile.summary.gpus.length > 1 && { title: "GPU", cell: place },
      { title: "The host was in", kind: "name", cell: (gap) => host(gap) || UNKNOWN },
      figures("Idle", (gap) => gap.duration_ns, duration),
    ]),
  );
}

/** @param {TransferSummary[]} rows */
function transfers(rows) {
  /** @type {Column<TransferSummary>[]} */
  const columns = [
    { title: "Kind", kind: "name", cell: ({ kind }) => kind.replaceAll("_", " ") },
    eventCount("Count", (row) => row.count),
    figures("Total", (row) => row.total_ns, duration),
    bounded(
      figures("Size", (row) => row.bytes, bytes),
      (row) => row.without_size > 0 && "≥",
    ),
    figures("Rate", (row) => row.bytes_per_second, rate),
  ];
  return rows.length > 0 && card("Transfers, all GPUs", table(rows, columns));
}

/**
 * @param {string} title
 * @param {NamedTime[]} rows
 */
function namedTimes(title, rows) {
  const link = (/** @type {NamedTime} */ { name }) =>
    html("a", { href: href("timeline", { find: name }), title: name }, name);
  /** @type {Column<NamedTime>[]} */
  const columns = [
    { title: "Name", kind: "name", cell: link },
    eventCount("Count", (row) => row.count),
    figures("Total", (row) => row.total_ns, duration),
    figures("Mean", (row) => row.mean_ns, duration),
  ];
  return rows.length > 0 && card(title, table(rows, columns));
}

/** @param {ProcessSummary[]} rows */
function processes(rows) {
  /** @type {(Column<ProcessSummary> | false)[]} */
  const columns = [
    { title: "Process", kind: "name", cell: (row) => row.command ?? row.process },
    rows.some(({ host }) => host) && { title: "Host", cell: (row) => row.host ?? UNKNOWN },
    figures(
      "Pid",
      (row) => row.pid,
      (pid) => pid ?? UNKNOWN,
    ),
    rows.some(({ rank }) => rank !== null) && figures("Rank", (row) => row.rank, count),
    figures("Kernels", (row) => row.dispatches, count),
    rows.some((row) => row.cut_short) && {
      title: "Record",
      cell: (row) => (row.cut_short ? html("b", "warning", "cut short") : "whole"),
    },
  ];
  return rows.length > 0 && card("Processes", table(rows, columns, { rowsAtOnce: 16 }));
}
