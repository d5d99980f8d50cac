// The memory chart: each level as a block, with the traffic on the links between them.

import { html } from "../dom.js";
import { compact } from "../format.js";
import { bar } from "../parts.js";

/**
 * The caches beside the compute units. Each has a title and three tables: the incoming link, the
 * cache itself, and the link to L2.
 */
const NEAR = [
  ["LDS", "cu_lds", "lds", null],
  ["Vector L1", "cu_l1", "l1", "l1_l2"],
  ["Scalar L1", "cu_sl1", "sl1", "sl1_l2"],
  ["Instruction cache", "cu_il1", "il1", "il1_l2"],
];

/**
 * Gives nothing if none of its metrics was measured.
 * @param {Omit<Metric, "samples">[]} metrics Those of the panel `chart`.
 * @param {boolean} isNvidia
 */
export function memoryChart(metrics, isNvidia) {
  if (metrics.every(({ value }) => value === null)) return null;
  const of = (/** @type {(string | null)[]} */ ...tables) =>
    metrics.filter(({ table }) => tables.some((name) => table === `chart.${name}`));
  const near = NEAR.filter(([, ...tables]) => tables[1] === "l1" || of(...tables).length > 0);
  const whole = `1 / span ${near.length}`;
  let column = 0;
  const at = (/** @type {number} */ left, /** @type {string | number} */ row) => ({
    "grid-column": `${left}`,
    "grid-row": `${row}`,
  });
  const next = () => at(++column, whole);

  const units = block(isNvidia ? "SMs" : "Compute units", of("waves"), next());
  if (of("issue").length > 0)
    units.append(html("h3", {}, "Instructions"), ...of("issue").map(line));
  const caches = near.flatMap(([title, into, own, onward], index) => [
    link(of(into), at(2, index + 1)),
    block(isNvidia ? "L1" : (title ?? ""), of(own), at(3, index + 1)),
    onward && link(of(onward), at(4, index + 1)),
  ]);
  column = 4;
  const far = [block("L2", of("l2"), next())];
  if (of("fabric").length > 0) {
    far.push(link(of("l2_fabric"), next()), block("Fabric", of("fabric"), next()));
    far.push(link(of("fabric_hbm"), next()));
  } else {
    far.push(link(of("l2_fabric", "fabric_hbm"), next()));
  }
  far.push(block("Memory", [], next()));
  return html("div", "memory", units, caches, far);
}

/**
 * @param {string} title
 * @param {Omit<Metric, "samples">[]} metrics
 * @param {Record<string, string>} style
 */
function block(title, metrics, style) {
  return html("div", { class: "block", style }, html("h3", {}, title), metrics.map(line));
}

/**
 * A link that nothing used is faint, so that the path of the data shows.
 * @param {Omit<Metric, "samples">[]} metrics
 * @param {Record<string, string>} style
 */
function link(metrics, style) {
  const isIdle = metrics.length > 0 && metrics.every(({ value }) => value === 0);
  const rates = metrics.filter(({ unit }) => unit === "GB/s");
  return html(
    "div",
    { class: `link${isIdle ? " idle" : ""}`, style },
    html("div", {}, metrics.filter((it) => !rates.includes(it)).map(line)),
    html("hr"),
    html("div", {}, rates.map(line)),
  );
}

/** @param {Omit<Metric, "samples">} metric */
function line({ id, name, unit, value, percent_of_peak, impossible, missing }) {
  const suffix = value === null ? "" : { "%": "%", "GB/s": " GB/s", cycles: " cyc" }[unit];
  const title = [`${name}, in ${unit}`, id, impossible, value === null && missing];
  return html(
    "div",
    { class: "figure", title: title.filter(Boolean).join("\n") },
    html("span", {}, name.replace(/\s*bandwidth$/i, "")),
    html("b", impossible ? "error" : "", compact(value), suffix),
    percent_of_peak !== null && bar(percent_of_peak / 100),
  );
}
