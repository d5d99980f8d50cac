// Pieces that several views are made of.

import { html, show } from "./dom.js";
import { count, counted, duration, percent, shortName } from "./format.js";
import { currentView, go, href, setting } from "./state.js";

/** @import { Child } from "./dom.js" */

/**
 * @param {Child} title
 * @param {Child[]} content
 */
export function card(title, ...content) {
  return html("section", "card", title && html("h2", {}, title), ...content);
}

/**
 * A view without data, and the command that would collect it.
 * @param {string} title
 * @param {string} advice
 * @param {string} command
 */
export function noData(title, advice, command) {
  return html(
    "div",
    "empty",
    html("h2", {}, title),
    html("p", {}, advice),
    html("pre", {}, command),
  );
}

/**
 * A view whose data the filters hide.
 * @param {string} what
 */
export function filteredOut(what) {
  const clear = href(currentView(), { gpu: null, kernel: null });
  return html(
    "div",
    "empty",
    html("h2", {}, `No ${what} for this filter`),
    html("p", {}, "The profile has some for other GPUs or kernels."),
    html("a", { class: "button", href: clear }, "Clear the filter"),
  );
}

/**
 * The view of a profile, or of a filtered part of it, that has no counters.
 * @param {Context} context
 * @param {string} set Those that the view needs.
 */
export function noCounters({ profile, filter }, set) {
  const command = `wavetap record --counters ${set} -- PROGRAM`;
  if (!profile.has_counters) {
    return noData("This profile has no hardware counters", "Collect them:", command);
  }
  const view = filteredOut("counters");
  if (filter.kernel !== null)
    view.append(html("p", {}, "Or collect them:"), html("pre", {}, command));
  return view;
}

/**
 * For a view of one GPU at a time: the chosen GPU among those that the filters keep, and the
 * chooser.
 * @template {{gpu: string, kernels: {name: string}[]}} Gpu
 * @param {Gpu[]} all
 * @param {Context} context
 */
export function chosenGpu(all, { profile, filter }) {
  const kept = all.filter(
    ({ gpu, kernels }) => filter.keepsGpu(gpu) && kernels.some((it) => filter.keepsKernel(it.name)),
  );
  const withPick = kept.filter(({ kernels }) => kernels.some((it) => it.name === setting("pick")));
  const gpu = kept.find((it) => it.gpu === setting("on")) ?? withPick.at(0) ?? kept.at(0);
  /** @type {[string, string][]} */
  const options = kept.map((it) => [it.gpu, gpuTitle(profile, it.gpu)]);
  return { gpu, chooser: kept.length > 1 && chooser("GPU", "on", options, gpu?.gpu ?? "") };
}

/**
 * What limits a kernel, how it was launched, and what to try.
 * @param {Diagnosis} kernel
 * @param {string | null | undefined} gpu The GPU that it ran on, whose vendor's terms are used.
 * @param {Profile} profile
 */
export function diagnosis(kernel, gpu, profile) {
  const { limit, advice, operator, shapes, waves_per_cu, max_waves_per_cu, limited_by } = kernel;
  const { gpus } = profile.summary;
  const isNvidia = (gpus.find((it) => it.gpu === gpu) ?? gpus.at(0))?.vendor === "nvidia";
  const limiters = {
    vgprs: "registers",
    sgprs: "scalar registers",
    lds: isNvidia ? "shared memory" : "LDS",
    workgroup: isNvidia ? "block size" : "workgroup size",
  };
  const launch = [
    operator && `${operator} ${shapes ?? ""}`,
    waves_per_cu !== null &&
      `${count(waves_per_cu)} of ${count(max_waves_per_cu)} ${isNvidia ? "warps fit on an SM" : "waves fit on a CU"}${
        limited_by ? `, limited by ${limiters[limited_by]}` : ""
      }`,
  ].filter(Boolean);
  return [
    limit && html("p", "limit", prose(limit.sentence)),
    launch.length > 0 && html("p", "hint", launch.join(" · ")),
    adviceList(advice, profile),
  ];
}

/**
 * @param {KernelAdvice[]} advice
 * @param {Profile} profile
 * @param {(advice: KernelAdvice) => Child} [evidence]
 */
export function adviceList(advice, { has_instructions }, evidence) {
  const item = (/** @type {KernelAdvice} */ it) => {
    const { file, line } = it.source ?? {};
    const text = file && html("code", {}, `${file.split("/").at(-1)}:${line}`);
    const target = href("isa", { pick: it.kernel, line: `${file}:${line}`, at: null });
    const place = text && has_instructions ? html("a", { href: target }, text) : text;
    return adviceItem(it, place, evidence?.(it));
  };
  return advice.length > 0 && html("ol", "advice", advice.map(item));
}

/**
 * @param {Pick<KernelAdvice, "code" | "message" | "fix" | "saving_ns" | "saving_share">} advice
 * @param {Maybe<Node | string> | undefined} place
 * @param {Child} evidence
 */
export function adviceItem({ code, message, fix, saving_ns, saving_share }, place, evidence) {
  const saving = html("b", {}, saving_share === null ? "" : percent(saving_share));
  return html(
    "li",
    { title: code },
    html("span", "saving", saving, saving_ns !== null && html("span", "hint", duration(saving_ns))),
    html(
      "span",
      {},
      html("p", {}, prose(`${message}.`)),
      html("p", "hint", place && [place, " "], prose(`${fix}.`)),
      evidence,
    ),
  );
}

/** @typedef {{severity: string, message: string, code?: string}} Notice */

/** @param {Notice[]} findings */
export function findingList(findings) {
  const item = (/** @type {Notice} */ { severity, message, code }) =>
    html(
      "li",
      { class: severity, title: code },
      html("b", {}, severity),
      html("span", {}, prose(message)),
    );
  return findings.length > 0 && html("ul", "findings", findings.map(item));
}

/**
 * The findings of a view's own result that the overview does not have.
 * @param {Finding[]} findings
 * @param {Context} context
 */
export function ownFindings(findings, { profile, filter }) {
  const known = new Set(profile.summary.findings.map(({ message }) => message));
  const isOwn = (/** @type {Finding} */ { message, gpu }) =>
    !known.has(message) && (!gpu || filter.keepsGpu(gpu));
  return findingList(findings.filter(isOwn));
}

/**
 * A sentence in which `backquotes` mark code.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

/**
 * @param {number | null} share From 0 to 1.
 * @param {string} [kind]
 */
export function bar(share, kind = "") {
  const width = `${Math.min(100, 100 * (share ?? 0))}%`;
  return html("span", `bar ${kind}`, html("span", { style: { width } }));
}

/** @param {number | null} share */
export function shareCell(share) {
  return html("span", "share", bar(share), html("span", {}, percent(share)));
}

/**
 * Names and values. Those without a value are left out.
 * @param {[string, Child][]} entries
 */
export function facts(entries) {
  const known = entries.filter(([, value]) => value || value === 0);
  const entry = (/** @type {[string, Child]} */ [name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return html("dl", "facts", known.map(entry));
}

/** @param {string} name */
export function kernelName(name) {
  return html("span", { title: name }, shortName(name));
}

/**
 * A GPU's key without its host.
 * @param {GpuSummary} gpu
 */
export function gpuPlace({ gpu, host }) {
  return host && gpu.startsWith(`${host}/`) ? gpu.slice(host.length + 1) : gpu;
}

/**
 * `AMD Instinct MI210 · 0000:e3:00.0`
 * @param {Profile} profile
 * @param {string} key
 */
export function gpuTitle({ summary: { gpus } }, key) {
  const gpu = gpus.find((it) => it.gpu === key);
  if (!gpu) return key;
  const place = gpus.some(({ host }) => host !== gpu.host) ? key : gpuPlace(gpu);
  return [gpu.name ?? gpu.arch, place].filter(Boolean).join(" · ");
}

/**
 * Links from a kernel to the other views.
 * @param {string} kernel
 * @param {string | null} gpu
 */
export function kernelLinks(kernel, gpu) {
  const views = ["Timeline", "Kernels", "Roofline", "Metrics", "Instructions"].map((title) => ({
    title,
    view: title === "Instructions" ? "isa" : title.toLowerCase(),
  }));
  // Only the timeline needs the filter, to set the kernel's launches apart.
  const link = (/** @type {{title: string, view: string}} */ { title, view }) => {
    const target = href(view, { pick: kernel, on: gpu, ...(view === "timeline" && { kernel }) });
    return view !== currentView() && html("a", { class: "button", href: target }, `${title} →`);
  };
  return html("div", "links", views.map(link));
}

/**
 * A note for when a view cannot show the kernel that was picked in another view.
 * @param {string} shown
 * @param {Context} context
 */
export function insteadOfPick(shown, { filter }) {
  const pick = setting("pick");
  if (!pick || pick === shown || !filter.keepsKernel(pick)) return null;
  const name = shortName(pick).slice(0, 80);
  return html(
    "p",
    "hint",
    html("code", {}, name),
    " has no counters here, so another kernel is shown.",
  );
}

/**
 * A list that changes a setting.
 * @param {string} label
 * @param {string} name
 * @param {[string | number, string][]} options Values and their texts.
 * @param {string | number} chosen
 */
export function chooser(label, name, options, chosen) {
  /** @type {HTMLSelectElement} */
  const select = html(
    "select",
    { id: `choose-${name}`, onchange: () => go({ [name]: select.value }) },
    options.map(([value, text]) => html("option", { value, selected: value === chosen }, text)),
  );
  return html("label", "chooser", label, select);
}

/**
 * A button that switches a setting between `on` and `off`.
 * @param {string} label
 * @param {string} name
 * @param {boolean} isOn
 */
export function toggle(label, name, isOn) {
  const onclick = () => go({ [name]: isOn ? "off" : "on" });
  const attributes = { class: "button", id: `toggle-${name}`, "aria-pressed": `${isOn}`, onclick };
  return html("button", attributes, label);
}

/**
 * A part of a view that is filled in when its data arrives, so that the rest need not wait.
 * @param {Promise<Child>} content
 */
export function later(content) {
  const element = html("div", { class: "later", "aria-busy": "true" });
  content.catch(problem).then((children) => {
    show(element, children);
    element.ariaBusy = "false";
  });
  return element;
}

/**
 * What to ask the server for, so that it sends no more kernels than the page shows.
 * @param {number} most
 */
export function kernelChoice(most) {
  return { most, text: setting("kernel") ?? "", pick: setting("pick") ?? "" };
}

/** @param {number | undefined} more */
export function moreKernels(more) {
  const text = `${counted(more ?? 0, "kernel")} with less time not shown. Use the filter to find them.`;
  return !!more && html("p", "hint", text);
}

/** @param {unknown} error */
export function problem(error) {
  const message = error instanceof Error ? error.message : String(error);
  return findingList([{ severity: "error", message }]);
}
