// One traced dispatch: what holds it back, its instructions beside their source, and its waves.

import { html, isShortcut } from "../dom.js";
import { count, counted, percent, shortName } from "../format.js";
import {
  chooser,
  diagnosis,
  filteredOut,
  findingList,
  gpuTitle,
  kernelLinks,
  noData,
  prose,
} from "../parts.js";
import { href, numbers, remember, setting } from "../state.js";
import { addressOf, Code, colourOf, mean, nameOf } from "./code.js";
import { Listing } from "./listing.js";
import { sidePane, swatch } from "./side.js";
import { sourcePane } from "./source.js";
import { Waves } from "./waves.js";

const NO_NAME = "(kernel not named)";

/** @type {View} */
export async function isa(context) {
  const { source, filter, signal, kernels } = context;
  const { dispatches, findings } = await source.get("isa");
  const kept = dispatches.filter((it) => filter.keepsGpu(it.gpu) && filter.keepsKernel(it.kernel));
  const named = filter.isWhole ? filter.kernel : setting("pick");
  const wanted = kernels.all.find((it) => it.name === named && filter.keepsKernel(named))?.name;
  if (dispatches.length > 0 && kept.length === 0 && !wanted) return filteredOut("instructions");
  const chosen = kept.find(({ trace }) => `${trace}` === setting("trace"));
  const dispatch = chosen ?? kept.find((it) => !wanted || (it.kernel ?? wanted) === wanted);
  if (!dispatch) {
    const name = wanted && shortName(wanted).match(/^\w+/)?.[0];
    const view = noData(
      `This ${name ? "kernel" : "profile"} has no instruction trace`,
      "Trace it on AMD, or sample it on NVIDIA:",
      `wavetap record --instructions --kernel ${name || "REGEX"} -- PROGRAM`,
    );
    const others = href("isa", { pick: null, kernel: null });
    if (dispatches.length > 0)
      view.append(html("a", { class: "button", href: others }, "Show the traced kernels"));
    return view;
  }
  if (chosen) remember({ pick: chosen.kernel });

  // Losses in a trace change what its figures mean, so they are shown here as well.
  const grave = findings.filter(
    ({ severity, gpu }) => severity !== "info" && (gpu ?? dispatch.gpu) === dispatch.gpu,
  );
  const top = [heading(dispatch, kept, context), findingList(grave)];
  const listing = dispatch.cost > 0 && (await source.get("isa/listing", { trace: dispatch.trace }));
  if (!listing) {
    const absent = "This file does not include the listing. `wavetap view` shows it.";
    return html("div", "page isa", top, listing === null && html("p", "hint", prose(absent)));
  }

  const [trace, position] = numbers("at", 2) ?? [];
  const line = setting("line");
  const ofLine = line ? listing.instructions.find((it) => it.program_source === line) : undefined;
  const code = new Code(dispatch, listing, trace === dispatch.trace ? position : ofLine?.position);
  code.follow(() => remember({ at: `${dispatch.trace}_${code.picked.position}` }));
  const rows = new Listing(code, signal);
  const waves = listing.engines.length > 0 ? await new Waves(code, context).load() : null;
  const field = finder(code, rows);
  rows.element.querySelector(".headings")?.append(field);
  document.addEventListener("keydown", keys(code, rows, waves, field), { signal });
  const beside = listing.lines.length > 0 && sourcePane(code);
  const panes = html("div", "panes", beside, rows.element, sidePane(code, context.profile));
  return html("div", "page isa", top, panes, waves?.element);
}

/**
 * @param {DispatchCost} dispatch
 * @param {DispatchCost[]} all
 * @param {Context} context
 */
function heading(dispatch, all, { profile, kernels }) {
  const { kernel, gpu, unit, cost, waves, arch, verdict, causes } = dispatch;
  const which = (/** @type {DispatchCost} */ it) =>
    it.dispatches.length > 1
      ? counted(it.dispatches.length, "dispatch", "dispatches")
      : it.dispatch !== null && `dispatch ${it.dispatch}`;
  /** @type {[number, string][]} */
  const options = all.map((it) => {
    const name = shortName(it.kernel ?? NO_NAME).slice(0, 60);
    const parts = [name, which(it), `${count(it.cost)} ${it.unit}`];
    return [it.trace, parts.filter(Boolean).join(" · ")];
  });
  const isKnown = profile.summary.gpus.some((it) => it.gpu === gpu && it.identity !== "unresolved");
  const about = [
    unit === "cycles" ? "Thread trace" : "PC sampling",
    all.length === 1 && which(dispatch),
    isKnown ? gpuTitle(profile, gpu) : arch,
    unit === "samples" && counted(cost, "sample"),
    unit === "cycles" && waves && `${counted(waves, "wave")} of ${mean(cost, waves)} cycles`,
  ];
  const part = (/** @type {DispatchCost["causes"][0]} */ { cause, description, share }) => {
    const style = { flex: `${share}`, background: colourOf(cause) };
    return html("i", { title: `${description} ${percent(share)}`, style });
  };
  const legend = causes
    .filter(({ share }) => share >= 0.005)
    .map(({ cause, description, share }) =>
      html("span", {}, swatch(cause), `${description} `, html("b", {}, percent(share))),
    );
  return html(
    "section",
    "card",
    html(
      "div",
      "toolbar",
      all.length > 1
        ? chooser(`${count(all.length)} traced`, "trace", options, dispatch.trace)
        : html("h2", { title: kernel }, shortName(kernel ?? NO_NAME)),
      html("span", "hint", about.filter(Boolean).join(" · ")),
      kernel !== null && kernels.all.some((it) => it.name === kernel) && kernelLinks(kernel, gpu),
    ),
    diagnosis(dispatch.diagnosis, gpu, profile),
    html("p", "verdict", prose(verdict)),
    causes.length > 0 && [html("div", "causes", causes.map(part)), html("div", "legend", legend)],
  );
}

/**
 * A search field. The browser's own search sees only the visible rows.
 * @param {Code} code
 * @param {Listing} listing
 */
function finder(code, listing) {
  const field = html("input", { type: "search", placeholder: "Find", "aria-label": "Find" });
  field.addEventListener("keydown", ({ key, shiftKey }) => {
    if (key === "Escape") listing.scroller.focus();
    if (key !== "Enter") return;
    const part = field.value.toLowerCase();
    const fitting = code.rows.filter((row) =>
      `${addressOf(row)} ${nameOf(row)}`.toLowerCase().includes(part),
    );
    const { position } = code.picked;
    const next = shiftKey
      ? (fitting.findLast((row) => row.position < position) ?? fitting.at(-1))
      : (fitting.find((row) => row.position > position) ?? fitting.at(0));
    field.ariaInvalid = String(!next);
    code.pick(next?.position);
  });
  return field;
}

/**
 * @param {Code} code
 * @param {Listing} listing
 * @param {Maybe<Waves>} waves
 * @param {HTMLInputElement} field
 */
function keys(code, listing, waves, field) {
  const rank = (/** @type {number} */ step) =>
    code.pick(code.ranked[Math.max(0, code.ranked.indexOf(code.picked) + step)]?.position);
  /** @type {Record<string, () => unknown>} */
  const actions = {
    arrowdown: () => listing.step(1),
    arrowup: () => listing.step(-1),
    pagedown: () => listing.step(listing.page),
    pageup: () => listing.step(-listing.page),
    home: () => listing.step(-Infinity),
    end: () => listing.step(Infinity),
    ".": () => rank(1),
    ",": () => rank(-1),
    "[": () => code.pick(code.awaitedBy(code.picked).at(0)?.position),
    "]": () => code.pick(code.waitsOf(code.picked).at(0)?.position ?? code.picked.target),
    "/": () => field.select(),
    w: () => waves?.zoom(1),
    s: () => waves?.zoom(-1),
    a: () => waves?.pan(-1),
    d: () => waves?.pan(1),
    0: () => waves?.showAll(),
    m: () => waves?.singleOut(),
  };
  return (/** @type {KeyboardEvent} */ event) => {
    const action = isShortcut(event) && actions[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  };
}
