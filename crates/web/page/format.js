// Figures as people read them, like `units` in the terminal. What was not measured is a dash.

export const UNKNOWN = "–";

/** @typedef {number | null | undefined} Figure */

const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {Figure} value */
export function count(value) {
  return typeof value === "number" ? GROUPED.format(value) : UNKNOWN;
}

/**
 * @param {number} value
 * @param {string} one
 */
export function counted(value, one, many = `${one}s`) {
  return `${count(value)} ${value === 1 ? one : many}`;
}

/**
 * Three significant digits, or the whole integer part if that is longer.
 * @param {Figure} value
 */
export function figure(value) {
  if (typeof value !== "number") return UNKNOWN;
  const size = Math.abs(value);
  if (size >= 99.95 || Number.isInteger(value)) return count(value);
  return size < 0.001 ? value.toExponential(1) : value.toPrecision(3);
}

const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

/**
 * Like `figure`, for narrow cells: `1.05M`.
 * @param {Figure} value
 */
export function compact(value) {
  return typeof value === "number" && Math.abs(value) >= 1e4
    ? COMPACT.format(value)
    : figure(value);
}

/** @param {Figure} nanoseconds */
export function duration(nanoseconds) {
  return scaled(nanoseconds, ["ns", "µs", "ms", "s"]);
}

/** @param {Figure} nanoseconds */
export function difference(nanoseconds) {
  if (typeof nanoseconds !== "number") return UNKNOWN;
  return `${nanoseconds < 0 ? "−" : "+"}${duration(Math.abs(nanoseconds))}`;
}

/** @param {Figure} bytesPerSecond */
export function rate(bytesPerSecond) {
  return typeof bytesPerSecond === "number" ? `${bytes(bytesPerSecond)}/s` : UNKNOWN;
}

/** @param {Figure} value */
export function bytes(value) {
  return scaled(value, ["B", "kB", "MB", "GB", "TB"]);
}

/** @param {Figure} share From 0 to 1. */
export function percent(share) {
  if (typeof share !== "number") return UNKNOWN;
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
}

/**
 * A timestamp, with enough digits to tell it from one that is `step` later.
 * @param {number} nanoseconds
 * @param {number} [largest] The moment that sets the unit.
 */
export function moment(nanoseconds, step = 1, largest = nanoseconds) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, Math.abs(largest))) / 3));
  const digits = Math.max(0, 3 * power - Math.floor(Math.log10(step)));
  const text = (nanoseconds / 1000 ** power).toFixed(digits);
  return `${text.replace(/(?<=\.(\d{3})+)(?=\d)/g, " ")} ${["ns", "µs", "ms", "s"][power]}`;
}

/**
 * A kernel's name without its return type and leading namespaces.
 * @param {string} name
 */
export function shortName(name) {
  return name
    .replaceAll("(anonymous namespace)::", "")
    .replace(/^(void |std::enable_if<.*?>::type )/, "")
    .replace(/^(\w+::)+/, "");
}

/**
 * Normalises a name or a search text, dropping what `shortName` removes from the middle of names.
 * @param {string} text
 */
export function searchable(text) {
  return text.trim().replaceAll("(anonymous namespace)::", "").toLowerCase();
}

/**
 * `step (train.py:12)`, as the terminal and the flame graphs have it.
 * @param {HostSource} source
 */
export function sourcePlace({ file, line, function: name, library }) {
  const place = `${file?.split("/").at(-1) ?? library ?? "?"}${line === null ? "" : `:${line}`}`;
  if (!name || name === "<module>") return place;
  return file || library ? `${name} (${place})` : name;
}

/**
 * @param {Figure} amount
 * @param {string[]} units
 */
function scaled(amount, units) {
  if (typeof amount !== "number") return UNKNOWN;
  let [value, unit] = [amount, 0];
  while (value >= 999.5 && unit + 1 < units.length) [value, unit] = [value / 1000, unit + 1];
  const decimals = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}
