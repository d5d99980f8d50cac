// Where each row is on the page, and the headings beside the rows.

import { html, show } from "../dom.js";

export const ROW_HEIGHT = 20;
const HEADING_HEIGHT = 28;
const LANE_PADDING = 3;

export class Lanes {
  element = html("div", "lanes");
  /** The top of each row that is shown, from the top down. @type {Map<number, number>} */
  tops = new Map();
  /** The group and lane of each row that the filter keeps. @type {Map<number, [Group, Lane]>} */
  owners = new Map();
  /** @type {Set<Group>} */
  #folded = new Set();

  /**
   * @param {Context} context
   * @param {(lane: Lane | undefined) => TrackKind} kindOf
   * @param {() => void} onChange
   */
  constructor(context, kindOf, onChange) {
    const all = arranged(context.profile, context.filter);
    const lanes = all.flatMap((group) => group.lanes);
    const overlaying = lanes.filter((lane) => kindOf(lane).overlay);
    const isShown = (/** @type {Lane} */ lane) =>
      ![lane, ...overlaying].some((own) => kindOf(own).hides?.(lane, own, context));
    this.groups = all
      .map((group) => ({ ...group, lanes: group.lanes.filter(isShown) }))
      .filter((group) => group.lanes.length > 0);
    /** Includes the kinds whose lanes are hidden. */
    this.kinds = new Set(lanes.map(kindOf));
    this.overlaying = overlaying.map((lane) => lane.rows[0]);
    this.kindOf = (/** @type {number} */ row) => kindOf(this.owners.get(row)?.[1]);
    this.onChange = onChange;
    for (const group of this.groups) {
      for (const lane of group.lanes) {
        for (const row of lane.rows) this.owners.set(row, [group, lane]);
      }
    }
    this.#arrange();
  }

  /** The rows that searches and totals cover. */
  recordedRows() {
    return [...this.owners.keys()].filter((row) => this.kindOf(row).isRecorded);
  }

  /**
   * The rows that overlap a vertical range of pixels.
   * @param {number} from
   * @param {number} to
   */
  between(from, to) {
    const inside = [...this.tops].filter(([, top]) => top + ROW_HEIGHT > from && top <= to);
    return inside.map(([row]) => row);
  }

  /** @param {number} row */
  unfold(row) {
    const group = this.owners.get(row)?.[0];
    if (group && this.#folded.delete(group)) this.#arrange();
  }

  #arrange() {
    this.tops.clear();
    let top = 0;
    const hasHosts = new Set(this.groups.flatMap(({ host }) => host ?? [])).size > 1;
    /** @type {HTMLElement[]} */
    const parts = [];
    const add = (/** @type {HTMLElement} */ part, /** @type {number} */ height) => {
      part.style.height = `${height}px`;
      parts.push(part);
      top += height;
    };
    this.groups.forEach((group, index) => {
      if (hasHosts && !isAnalysis(group) && group.host !== this.groups[index - 1]?.host) {
        add(html("div", "host", group.host ?? "unknown host"), HEADING_HEIGHT);
      }
      add(this.#heading(group, index), HEADING_HEIGHT);
      for (const { name, rows } of this.#folded.has(group) ? [] : group.lanes) {
        for (const [depth, row] of rows.entries()) {
          this.tops.set(row, top + LANE_PADDING + depth * ROW_HEIGHT);
        }
        const lane = html(
          "div",
          group.gpu ? "lane on-gpu" : "lane",
          html("span", { title: name }, name),
        );
        add(lane, rows.length * ROW_HEIGHT + 2 * LANE_PADDING);
      }
    });
    show(this.element, parts);
  }

  /**
   * @param {Group} group
   * @param {number} index
   */
  #heading(group, index) {
    const onclick = () => {
      if (!this.#folded.delete(group)) this.#folded.add(group);
      this.#arrange();
      this.element.querySelectorAll("button")[index].focus();
      this.onChange();
    };
    const isOpen = String(!this.#folded.has(group));
    const kind = group.gpu ? "group on-gpu" : "group";
    return html("button", { class: kind, "aria-expanded": isOpen, onclick }, group.name);
  }
}

/** @param {Group} group */
function isAnalysis({ gpu, process }) {
  return gpu === null && process === null;
}

/**
 * The groups that the filter keeps, by host. GPUs come first, since the stacks of one Python thread
 * can fill a screen, but the threads of a rank follow its GPU.
 * @param {Profile} profile
 * @param {Filter} filter
 */
function arranged({ timeline: { groups }, summary }, filter) {
  const seats = summary.job?.ranks ?? [];
  const ranks = new Set(seats.map(({ process }) => process));
  const lastGpus = new Map(
    seats.filter((it) => filter.keepsGpu(it.gpu)).map((it) => [it.process, it.gpu]),
  );
  // In a job, the GPUs follow the order of their ranks.
  const gpus = [...seats, ...groups].map(({ gpu }) => gpu);
  const places = new Map([...new Set(gpus)].map((gpu, index) => [gpu, index]));
  const place = (/** @type {Group} */ group) => {
    if (isAnalysis(group)) return -1;
    const { gpu, process } = group;
    const own = gpu ?? lastGpus.get(process ?? "");
    return (own ? (places.get(own) ?? groups.length) : groups.length) + (gpu ? 0 : 0.5);
  };
  const isKept = (/** @type {Group} */ { gpu, process }) =>
    gpu ? filter.keepsGpu(gpu) : !process || !ranks.has(process) || lastGpus.has(process);
  return groups
    .filter(isKept)
    .sort((a, b) => (a.host ?? "").localeCompare(b.host ?? "") || place(a) - place(b));
}
