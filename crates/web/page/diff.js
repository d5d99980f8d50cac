// What changed since the baseline: the kernels by the time that they gained or lost, then metrics.

import { causeName } from "./answer.js";
import { html, show } from "./dom.js";
import { count, difference, duration, figure, percent, searchable, UNKNOWN } from "./format.js";
import { card, findingList, gpuTitle, kernelChoice, kernelName, later } from "./parts.js";
import { href, remember, setting } from "./state.js";
import { figures, table } from "./table.js";

/** @import { Column } from "./table.js" */

/** The most kernels, and the most metrics, to ask for. */
const ROWS = 500;
/** @type {Record<string, string>} */
const TONES = { slower: "error", added: "warning", more_often: "warning", same: "hint" };

/** @param {number | null} change */
export function signed(change) {
  return change === null ? UNKNOWN : `${change < 0 ? "−" : "+"}${percent(Math.abs(change))}`;
}

/** @param {number | null} share */
function spread(share) {
  return share === null ? UNKNOWN : `±${percent(share)}`;
}

/** @type {View} */
export async function diff({ source, profile, filter }) {
  const request = (metric = "") => source.get("diff", {}, { ...kernelChoice(ROWS), metric });
  const whole = request();
  const ask = (metric = "") => (metric ? request(metric) : whole);
  const { step, total, kernels, metrics, findings, more_kernels } = await whole;
  const kept = kernels.filter(({ name }) => filter.keepsKernel(name));
  const tiles = (filter.kernel === null ? ofAll(total) : ofSome(kept, more_kernels)).map(
    ([name, value]) => html("div", {}, html("b", {}, value), name),
  );
  return html(
    "div",
    "page",
    findingList(findings),
    card(
      `${profile.baseline} → ${profile.title}`,
      html("div", "tiles", tiles),
      filter.kernel === null && total.change !== null && outcome("Kernel time", total),
      step && stepChange(step),
    ),
    kernelCard(kept, more_kernels, profile),
    metrics.some(({ kernel }) => filter.keepsKernel(kernel)) && metricCard(ask, filter),
  );
}

/** @param {Diff["total"]} total */
function ofAll(total) {
  return [
    ["Kernel time before", duration(total.old_ns)],
    ["After", duration(total.new_ns)],
    ["Change", signed(total.change)],
    ["Spread", spread(total.spread)],
    ["Runs", total.runs.join(" and ")],
  ];
}

/**
 * @param {KernelChange[]} kernels
 * @param {number} more
 */
function ofSome(kernels, more) {
  const sum = (/** @type {"old" | "new"} */ side) =>
    kernels.reduce((time, it) => time + (it[side]?.total_ns ?? 0), 0);
  return [
    [more > 0 ? "The listed kernels before" : "The filtered kernels before", duration(sum("old"))],
    ["After", duration(sum("new"))],
    ["Change", signed(sum("old") > 0 ? sum("new") / sum("old") - 1 : null)],
  ];
}

/**
 * @param {string} what
 * @param {Change} change
 */
export function outcome(what, { verdict, change, spread: width }) {
  const where = Math.abs(change ?? 0) > (width ?? 0) ? "beyond" : "within";
  const word = html("b", TONES[verdict] ?? "", verdict.replace("_", " "));
  return html(
    "p",
    "outcome",
    `${what}: `,
    word,
    change !== null && `, ${signed(change)}, ${where} the spread (${spread(width)})`,
  );
}

/** @param {StepChange} step */
function stepChange(step) {
  const moved = (/** @type {keyof StepChange["old"]} */ key) =>
    `${duration(step.old[key])} → ${duration(step.new[key])}`;
  /** @type {Column<StepChange["causes"][0]>[]} */
  const columns = [
    { title: "On the critical path", kind: "name", cell: causeName },
    figures("Time", (row) => row.new_ns - row.old_ns, difference),
    figures("Old", (row) => row.old_ns, duration),
    figures("New", (row) => row.new_ns, duration),
  ];
  return [
    outcome(`${step.repeats ? "A step" : "All work"}, ${moved("step_ns")}`, step),
    html("p", "hint", `Of that, idle: ${moved("idle_ns")}; copies: ${moved("transfer_ns")}`),
    step.verdict !== "same" &&
      step.causes.length > 0 &&
      table(step.causes, columns, { rowsAtOnce: 5 }),
  ];
}

/**
 * @param {KernelChange[]} rows
 * @param {number} more
 * @param {Profile} profile
 */
function kernelCard(rows, more, profile) {
  const name = (/** @type {KernelChange} */ { name, new: after }) =>
    after
      ? html("a", { href: href("kernels", { pick: name }) }, kernelName(name))
      : kernelName(name);
  const verdict = (/** @type {KernelChange} */ { verdict, outlier }) => [
    html("b", TONES[verdict] ?? "", verdict.replace("_", " ")),
    outlier &&
      ` ${signed(outlier.change)} on ` +
        (outlier.rank === null ? gpuTitle(profile, outlier.gpu) : `rank ${outlier.rank}`),
  ];
  /** @type {Column<KernelChange>[]} */
  const columns = [
    { title: "Kernel", kind: "name", cell: name },
    { title: "Verdict", cell: verdict },
    figures("Time", (row) => row.delta_ns, difference),
    figures("Old count", (row) => row.old?.dispatches ?? null, count),
    figures("New count", (row) => row.new?.dispatches ?? null, count),
    figures("Old mean", (row) => row.old?.mean_ns ?? null, duration),
    figures("New mean", (row) => row.new?.mean_ns ?? null, duration),
    figures("Change", (row) => row.change, signed),
    figures("Spread", (row) => row.spread, spread),
  ];
  return card("Kernels, all GPUs", table(rows, columns, { rowsAtOnce: 30 }), unlisted(more));
}

/** @param {number} more */
function unlisted(more) {
  const text = `${count(more)} more with smaller changes. Narrow the filter to see them.`;
  return more > 0 && html("p", "hint", text);
}

/**
 * @param {(metric: string) => Promise<Diff>} ask
 * @param {Filter} filter
 */
function metricCard(ask, filter) {
  /** @type {Column<MetricChange>[]} */
  const columns = [
    { title: "Kernel", kind: "name", cell: (row) => kernelName(row.kernel) },
    { title: "Metric", cell: (row) => html("span", { title: row.id }, row.name) },
    figures("Old", (row) => row.old, figure),
    figures("New", (row) => row.new, figure),
    { title: "Unit", cell: (row) => row.unit },
    figures("Change", (row) => row.change, signed),
  ];
  const label = "Find a metric";
  const field = html("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value: setting("find"),
  });
  const list = html("div");
  const found = async (/** @type {string} */ text) => {
    const { metrics, more_metrics } = await ask(text);
    const fitting = metrics.filter(
      ({ kernel, id, name }) =>
        filter.keepsKernel(kernel) && searchable(`${id} ${name}`).includes(searchable(text)),
    );
    return [table(fitting, columns, { rowsAtOnce: 30 }), unlisted(more_metrics)];
  };
  const fill = () => show(list, later(found(field.value)));
  field.addEventListener("input", () => {
    remember({ find: field.value });
    fill();
  });
  fill();
  return card("Metrics that changed", html("div", "toolbar", field), list);
}
