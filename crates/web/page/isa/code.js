// The instructions of one dispatch, and the picked instruction, which every pane follows.

import { html } from "../dom.js";
import { figure, percent, UNKNOWN } from "../format.js";

export class Code {
  /** @type {((isShown: boolean) => void)[]} */
  #followers = [];

  /**
   * @param {DispatchCost} dispatch
   * @param {IsaListing} listing
   * @param {number} [position] The one to pick, if not the costliest.
   */
  constructor(dispatch, listing, position = -1) {
    this.dispatch = dispatch;
    this.listing = listing;
    this.ranked = listing.instructions.filter(({ cost }) => cost > 0);
    /** By position. */
    this.rows = listing.instructions.toSorted((a, b) => a.position - b.position);
    this.picked = this.rows[position] ?? listing.instructions[0];
    this.isTimed = dispatch.unit === "cycles";
  }

  /** @param {(isShown: boolean) => void} follower */
  follow(follower) {
    this.#followers.push(follower);
  }

  /**
   * @param {Maybe<number> | undefined} position
   * @param {boolean} [isShown] Whether it was picked in the listing, which then does not jump.
   */
  pick(position, isShown = false) {
    this.picked = this.rows[position ?? -1] ?? this.picked;
    for (const follower of this.#followers) follower(isShown);
  }

  /**
   * The waits for an instruction, the costliest first.
   * @param {InstructionCost} row
   */
  waitsOf({ position }) {
    return this.listing.instructions.filter(({ waits_for }) => waits_for.includes(position));
  }

  /**
   * The instructions that a wait waits for, newest first.
   * @param {InstructionCost} wait
   */
  awaitedBy({ waits_for, position }) {
    const age = (/** @type {number} */ at) => (position - at + this.rows.length) % this.rows.length;
    return waits_for.toSorted((a, b) => age(a) - age(b)).map((at) => this.rows[at]);
  }

  /** @param {Maybe<string>} cause */
  describe(cause) {
    return this.dispatch.causes.find((it) => it.cause === cause)?.description;
  }
}

/** @param {InstructionCost} row */
export function nameOf({ text, outline }) {
  return text ?? outline ?? "(unknown)";
}

/** @param {InstructionCost} row */
export function addressOf({ address }) {
  return address === null ? "" : `0x${address.toString(16)}`;
}

/** @param {string} path */
export function withoutFolder(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * @param {Maybe<number>} sum
 * @param {Maybe<number>} count
 */
export function mean(sum, count) {
  return sum === null || !count ? UNKNOWN : figure(sum / count);
}

/**
 * The variable of the style sheet that has a cause's colour.
 * @param {Maybe<string>} cause
 */
export function colourOf(cause) {
  return `var(--cause-${cause ?? "other"}, var(--cause-other))`;
}

/**
 * A share, with a bar that is full for the greatest share in the list.
 * @param {number} share
 * @param {number} greatest
 */
export function heat(share, greatest, colour = "var(--hot)") {
  const style = { width: `${(100 * share) / greatest}%`, background: colour };
  const text = share > 0 && percent(share);
  const kind = share >= greatest / 10 ? "heat" : "heat cool";
  return html("span", kind, html("span", {}, share > 0 && html("i", { style })), text);
}

/**
 * An instruction, with its name in bold.
 * @param {InstructionCost} row
 */
export function assembly(row) {
  const [, name = "", operands = ""] = nameOf(row).match(/^((?:@\S+ +)?\S*)(.*)/s) ?? [];
  return [html("b", {}, name), operands];
}
