// The top of the overview: how long a step takes, what it waits for, and what each fix would save.

import { html } from "./dom.js";
import { counted, duration, percent, shortName, sourcePlace } from "./format.js";
import { adviceItem, adviceList, card, prose } from "./parts.js";
import { href } from "./state.js";

/** @type {Record<PartKind, [phrase: string, colour: string]>} */
const PARTS = {
  kernel: ["kernels", "series-0"],
  communication: ["communication", "series-3"],
  transfer: ["copies", "series-1"],
  host: ["host code", "hot"],
  launch: ["launching", "warning"],
  call: ["runtime calls", "series-4"],
  queue: ["queueing", "dim"],
  unknown: ["unknown", "line"],
};
/** The CSS variable for each part of the critical path, by its display name. */
export const PART_COLOURS = new Map(Object.values(PARTS));
const LEAST_SHARE = 0.005;
const SLOW_STEPS = 3;
const KERNEL_ADVICE = 5;

/** @param {Profile} profile */
export function answer(profile) {
  const { step, critical_path: path, advice, advice_withheld, with_all_advice } = profile.summary;
  if (!step || !path) return null;
  const { repeats, count, range, mean_ns, typical, offset_ns, is_excerpt } = step;
  const about = [
    repeats && counted(count, "step"),
    range && `marked by “${range}”`,
    step.capture &&
      `capture ${step.capture.number} of ${step.capture.count}, which has the most work`,
    is_excerpt && `from ${duration(offset_ns)} on`,
    profile.summary.gpus.length > 1 &&
      "for the process with the most work, regardless of the GPU filter",
  ];
  const onTimeline = (/** @type {number} */ offset, /** @type {number} */ length) => {
    const start = profile.timeline.origin_ns + offset;
    return href("timeline", { time: `${start}_${start + length}`, path: "highlighted" });
  };
  const oneStep = onTimeline(typical.offset_ns, typical.duration_ns);
  const slow = step.slow
    .slice(0, SLOW_STEPS)
    .map(({ cause, ...it }) =>
      html(
        "p",
        "hint",
        html("a", { href: onTimeline(it.offset_ns, it.duration_ns) }, `Step ${it.step}`),
        ` took ${duration(it.duration_ns)}, with ${duration(cause.ns)} more in ${causeName(cause)}.`,
      ),
    );
  const usual =
    mean_ns > 2 * step.median_ns ? ` on average, but typically ${duration(step.median_ns)}` : "";
  const subject = repeats ? "a step" : "the work";
  const element = card(
    `${repeats ? "A step" : "The work has no steps, and"} takes ${duration(mean_ns)}${usual}`,
    html("p", "hint", about.filter(Boolean).join(" · ")),
    advice_withheld ? html("p", {}, prose(advice_withheld)) : parts(path),
    advice.length > 0
      ? html(
          "ol",
          "advice",
          advice.map((it) => entry(it, oneStep, profile)),
        )
      : !advice_withheld &&
          html("p", {}, !profile.has_counters && "No advice. ", prose(path.bound)),
    advice.length > 1 &&
      with_all_advice &&
      html(
        "p",
        {},
        `With all of these, ${subject} would take ${duration(with_all_advice.new_step_ns)}.`,
      ),
    !advice_withheld && slow,
  );
  element.classList.add("answer");
  return element;
}

/** @param {Pick<Cause, "name" | "source">} cause */
export function causeName({ name, source }) {
  return shortName(name).slice(0, 100) + (source ? ` at ${sourcePlace(source)}` : "");
}

/** @param {CriticalPath} path */
function parts({ parts: all, total_ns }) {
  const shown = all
    .filter(({ ns }) => ns >= LEAST_SHARE * total_ns)
    .map(({ kind, ns }) => {
      const [phrase, colour] = PARTS[kind];
      return { phrase, share: ns / total_ns, background: `var(--${colour})` };
    });
  const pieces = shown.map(({ phrase, share, background }) =>
    html("i", { title: phrase, style: { flex: `${share}`, background } }),
  );
  const legend = shown.map(({ phrase, share, background }) =>
    html(
      "span",
      {},
      html("i", { class: "swatch", style: { background } }),
      `${phrase} `,
      html("b", {}, percent(share)),
    ),
  );
  return [
    html("div", "causes", pieces),
    html("div", "legend", html("span", {}, "Critical path:"), legend),
  ];
}

/**
 * One piece of advice, with links to its evidence.
 * @param {StepAdvice} advice
 * @param {string} oneStep
 * @param {Profile} profile
 */
function entry(advice, oneStep, profile) {
  const { has_stacks, has_counters, summary } = profile;
  const { kernel, source, range, saving_per_step_ns } = advice;
  const line = source && sourcePlace(source);
  const link = (/** @type {string} */ target, /** @type {string} */ text) =>
    html("a", { class: "button", href: target }, `${text} →`);
  const evidence = html(
    "div",
    "links",
    line &&
      (has_stacks
        ? link(href("flames", { of: kernel ? "gpu" : "idle", frame: line }), line)
        : html("code", {}, line)),
    !line && range && link(href("timeline", { find: range }), shortName(range).slice(0, 60)),
    kernel && link(href(has_counters ? "metrics" : "kernels", { pick: kernel }), "The kernel"),
    !summary.advice_withheld &&
      link(oneStep, summary.step?.repeats ? "A typical step" : "The critical path"),
  );
  return adviceItem({ ...advice, saving_ns: Math.abs(saving_per_step_ns) }, null, [
    source && sourceLines(profile, source, 0),
    evidence,
  ]);
}

/**
 * The text of a line that some advice names, with `around` lines before and after it.
 * @param {Profile} profile
 * @param {HostSource} place
 * @param {number} around
 */
export function sourceLines({ sources }, { file, line }, around) {
  const all = sources.find((it) => it.file === file)?.lines ?? [];
  const near = all.filter((it) => it.text !== null && Math.abs(it.line - (line ?? 0)) <= around);
  const row = (/** @type {ExcerptLine} */ it) =>
    html(
      "div",
      { "aria-current": around > 0 && it.line === line && "true" },
      html("span", "hint", it.line),
      around > 0 ? it.text : it.text?.trim(),
    );
  return near.length > 0 && html("div", "excerpt", near.map(row));
}

/**
 * Advice from the counters and instruction traces, with a link to each kernel's diagnosis.
 * @param {Context} context
 */
export async function kernelAdvice({ profile, source, filter }) {
  const { advice } = await source.get(
    "kernels/diagnosis",
    {},
    { text: filter.kernel ?? "", ...(filter.gpu && { gpu: filter.gpu }) },
  );
  const kept = advice.filter(
    (it) => filter.keepsKernel(it.kernel) && filter.keepsGpu(it.gpu ?? ""),
  );
  const least = LEAST_SHARE * (profile.summary.totals.kernel_ns ?? 0);
  const worthwhile = kept.filter((it) => (it.saving_ns ?? least) >= least);
  const link = (/** @type {KernelAdvice} */ { kernel, gpu }) => {
    const target = href(profile.has_counters ? "metrics" : "isa", { pick: kernel, on: gpu });
    const name = shortName(kernel ?? "The kernel").slice(0, 80);
    return html("div", "links", html("a", { class: "button", href: target }, `${name} →`));
  };
  const list = adviceList(worthwhile.slice(0, KERNEL_ADVICE), profile, link);
  return (
    list && card("Advice on kernels, with the share of the kernel's time that each fix saves", list)
  );
}
