// The overview's cards for a job: ranks, collectives and clocks, and PyTorch's operators and steps.

import { html } from "./dom.js";
import { bytes, count, difference, duration, percent, rate, UNKNOWN } from "./format.js";
import { card, gpuTitle, shareCell } from "./parts.js";
import { href } from "./state.js";
import { bounded, eventCount, figures, table } from "./table.js";

/** @import { Column } from "./table.js" */

/** @param {Context} context */
export function jobCards({ profile, filter }) {
  const { job } = profile.summary;
  if (!job) return [];
  const ranks = job.ranks.filter(({ gpu }) => filter.keepsGpu(gpu));
  /** @type {Column<RankSummary>[]} */
  const columns = [
    figures("Rank", (row) => row.rank, count),
    {
      title: "GPU",
      kind: "name",
      cell: ({ gpu }) => html("a", { href: href("timeline", { gpu }) }, gpuTitle(profile, gpu)),
    },
    figures("Compute", (row) => row.compute_ns, duration),
    figures("Communication", (row) => row.communication_ns, duration),
    figures("Overlap", (row) => row.overlap_share, percent),
    bounded(
      figures("Idle", (row) => row.idle_ns, duration),
      (row) => !row.reliable && "≤",
    ),
    figures("Waited", (row) => row.wait_ns, duration),
    figures("Late", (row) => row.late_ns, duration),
  ];
  const straggler =
    job.straggler &&
    html("p", "straggler", html("b", "warning", "Straggler. "), job.straggler.sentence);
  return [
    ranks.length > 0 && card("Ranks", straggler, table(ranks, columns, { rowsAtOnce: 16 })),
    html("div", "columns", operations(job.operations), clocks(job.clocks)),
  ];
}

/** @param {OperationSummary[]} rows */
function operations(rows) {
  /** @type {Column<OperationSummary>[]} */
  const columns = [
    { title: "Operation", kind: "name", cell: (row) => row.operation },
    figures("Ranks", (row) => row.size, count),
    figures("Count", (row) => row.count, count),
    figures("Size", (row) => row.bytes, bytes),
    figures("Wait", (row) => row.wait_ns, duration),
    figures("Transfer", (row) => row.transfer_ns, duration),
    bounded(
      figures("Bus rate", (row) => row.bus_bytes_per_second, rate),
      (row) => row.matched < row.count && "≥",
    ),
  ];
  return rows.length > 0 && card("Collectives", table(rows, columns));
}

/** @param {ClockSummary[]} rows */
function clocks(rows) {
  const ranks = (/** @type {ClockSummary} */ row) => row.ranks.join(", ") || UNKNOWN;
  /** @type {Column<ClockSummary>[]} */
  const columns = [
    { title: "Ranks", kind: "name", cell: ranks },
    { title: "Host", cell: (row) => row.host ?? UNKNOWN },
    figures("Collectives", (row) => row.collectives, count),
    figures("Moved by", (row) => row.correction_ns, difference),
    figures("Error at most", (row) => row.error_ns, duration),
  ];
  return rows.length > 1 && card("Clocks", table(rows, columns, { rowsAtOnce: 8 }));
}

/** @param {Summary} summary */
export function callerCards({ operators, steps }) {
  /** @type {Column<OperatorSummary>[]} */
  const ofOperators = [
    { title: "Operator", kind: "name", cell: (row) => row.name },
    eventCount("Calls", (row) => row.count),
    figures("Total", (row) => row.total_ns, duration),
    figures("Share", (row) => row.share, shareCell),
  ];
  /** @type {Column<StepSummary>[]} */
  const ofSteps = [
    { title: "Step", kind: "name", cell: (row) => row.step },
    figures("Span", (row) => row.span_ns, duration),
    figures("Compute", (row) => row.compute_ns, duration),
    figures("Communication", (row) => row.communication_ns, duration),
    figures("Transfers", (row) => row.transfer_ns, duration),
  ];
  return [
    operators.length > 0 && card("Work by operator, all GPUs", table(operators, ofOperators)),
    steps.length > 0 && card("Work by step, all GPUs", table(steps, ofSteps, { rowsAtOnce: 10 })),
  ];
}
