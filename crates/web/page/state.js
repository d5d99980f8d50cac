// The URL's fragment holds the state: `#kernels?gpu=KEY&kernel=TEXT&sort=-Mean`.

import { searchable, shortName } from "./format.js";

/** @typedef {Record<string, string | number | null>} Changes `null` removes a setting. */

/** The settings that hold across all views. */
const SHARED = ["gpu", "kernel", "theme", "pick", "on"];
/** Browsers refuse more than a few changes of the URL a second. */
const URL_DELAY_MS = 200;

/** The settings that each view had last. @type {Map<string, URLSearchParams>} */
const lastSettings = new Map();
/** @type {Changes | null} */
let unwritten = null;
let urlTimer = 0;

export function currentView() {
  return location.hash.slice(1).split("?")[0] ?? "";
}

function settings() {
  return new URLSearchParams(location.hash.slice(currentView().length + 1));
}

/** @param {string} name */
export function setting(name) {
  return settings().get(name);
}

/**
 * A setting that is a list of numbers, if it has `length` of them.
 * @param {string} name
 * @param {number} length
 */
export function numbers(name, length) {
  const all = setting(name)?.split("_").map(Number);
  return all?.length === length && all.every((it) => it >= 0 && it < 2 ** 63) ? all : null;
}

/**
 * The fragment of a view. Of another view's settings only the shared ones are kept.
 * @param {string} view
 * @param {Changes} changes
 */
export function href(view, changes = {}) {
  const kept = [...settings()].filter(([name]) => view === currentView() || SHARED.includes(name));
  const next = new URLSearchParams(kept);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === "") next.delete(name);
    else next.set(name, String(value));
  }
  return next.size ? `#${view}?${next}` : `#${view}`;
}

/**
 * Changes settings and draws the view again. The browser's Back undoes it.
 * @param {Changes} changes
 */
export function go(changes) {
  writeNow();
  location.hash = href(currentView(), changes);
}

/**
 * Records settings in the URL without a redraw, because the view already shows them.
 * @param {Changes} changes
 */
export function remember(changes) {
  history.replaceState(null, "", href(currentView(), changes));
  lastSettings.set(currentView(), settings());
}

/**
 * Like `remember`, but delayed, for settings that change many times a second.
 * @param {Changes} changes
 */
export function rememberSoon(changes) {
  unwritten = changes;
  clearTimeout(urlTimer);
  urlTimer = setTimeout(writeNow, URL_DELAY_MS);
}

/** Writes any delayed settings. Call this before following a link. */
export function writeNow() {
  if (unwritten) remember(unwritten);
  unwritten = null;
}

/** Handles a new URL. Returns whether its view has the same settings as when it was left. */
export function arrive() {
  const own = (/** @type {Iterable<[string, string]>} */ all) =>
    JSON.stringify([...all].filter(([name]) => !SHARED.includes(name)));
  const isAsLeft = own(lastSettings.get(currentView()) ?? []) === own(settings());
  unwritten = null;
  lastSettings.set(currentView(), settings());
  return isAsLeft;
}

/**
 * The fragment of a view as it was left, with the current shared settings.
 * @param {string} view
 */
export function resumed(view) {
  const last = lastSettings.get(view);
  // If another kernel has been picked since, the old trace no longer applies.
  const isStale = (/** @type {string} */ name) =>
    SHARED.includes(name) || (name === "trace" && last?.get("pick") !== setting("pick"));
  return href(view, Object.fromEntries([...(last ?? [])].filter(([name]) => !isStale(name))));
}

/**
 * A kernel's full or displayed name selects exactly that kernel. Any other text selects the kernels
 * whose names contain it.
 * @param {KernelTable} kernels
 * @returns {Filter}
 */
export function currentFilter({ all }) {
  const [gpu, text] = [setting("gpu"), setting("kernel")];
  const part = searchable(text ?? "");
  const alike = part ? all.filter(({ name }) => shortName(name).trim() === text?.trim()) : [];
  const whole =
    all.find(({ name }) => name.trim() === text?.trim()) ?? (alike.length === 1 ? alike[0] : null);
  return {
    gpu,
    kernel: whole?.name ?? (part ? text : null),
    isWhole: whole !== null,
    keepsGpu: (key) => gpu === null || key === gpu,
    keepsKernel: (name) => (whole ? name === whole.name : searchable(name ?? "").includes(part)),
  };
}
