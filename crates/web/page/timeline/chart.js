// The drawn part of the timeline: the visible time range, and the frame that was fetched for it.

import { html } from "../dom.js";
import { searchable } from "../format.js";
import { Lanes, ROW_HEIGHT } from "./lanes.js";
import { begin, lookOf, paintArrow, paintRow, paintTicks, themed } from "./paint.js";
import { kindOf } from "./tracks/kinds.js";

/** @import { Look } from "./paint.js" */

/** The width of the lanes' names, as in the style sheet. */
const NAMES_WIDTH = 170;
const SHORTEST_NS = 50;
/** The extra share fetched on each side of the view, so that a short pan needs no new frame. */
const MARGIN = 0.25;
const MOST_ARROWS = 150;
const RULER_HEIGHT = 24;

export class TimeChart {
  canvas = html("canvas", { role: "img", "aria-label": "Slices over time", "aria-busy": "true" });
  ruler = html("canvas", "ruler");
  /** @type {{spot: Spot, slice: Slice} | null} */
  selected = null;
  /** @type {Stretch | null} */
  range = null;
  /** @type {Stretch} */
  time = [0, 1];
  /** @type {Held | null} */
  #held = null;
  /** @type {Map<number, Look>} */
  #looks = new Map();
  /** @type {(() => void) | null} */
  onFirstShown = null;
  #search = "";
  #isAsking = false;
  #isDue = false;

  /**
   * @param {Context} context
   * @param {(error: unknown) => void} onError
   */
  constructor(context, onError) {
    this.context = context;
    this.onError = onError;
    this.layout = context.profile.timeline;
    this.lanes = new Lanes(context, kindOf, () => this.update());
    this.scroller = html(
      "div",
      { class: "scroller", tabindex: 0, "aria-label": "Timeline", onscroll: () => this.update() },
      html("div", "sticky", this.canvas),
      this.lanes.element,
    );
    const observer = new ResizeObserver(() => {
      if (!this.scroller.isConnected) return;
      this.onFirstShown?.();
      this.onFirstShown = null;
      this.update();
    });
    observer.observe(this.scroller);
    context.signal.addEventListener("abort", () => observer.disconnect());
  }

  get width() {
    return Math.max(1, this.scroller.clientWidth - NAMES_WIDTH);
  }

  get span() {
    return this.time[1] - this.time[0];
  }

  /** @param {number} x Pixels from the canvas's left edge. */
  timeAt(x) {
    return this.time[0] + (x / this.width) * this.span;
  }

  /**
   * Shows a time range, moved to lie within the timeline.
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    const length = Math.max(SHORTEST_NS, this.layout.length_ns);
    // Far into a long timeline, floating point cannot tell close times apart.
    const span = Math.min(length, Math.max(SHORTEST_NS, from / 2 ** 44, to - from));
    const start = Math.max(0, Math.min(length - span, (from + to - span) / 2));
    this.time = [start, start + span];
    this.update();
  }

  /** @param {string} text Slices whose names lack it are dimmed. */
  highlight(text) {
    this.#search = searchable(text);
    this.#looks.clear();
    this.update();
  }

  /**
   * The piece at or near a point of the canvas.
   * @param {number} x
   * @param {number} y
   */
  pieceAt(x, y) {
    const down = y + this.scroller.scrollTop;
    const pieces = this.#held?.rows.get(this.lanes.between(down, down)[0]);
    if (!pieces) return null;
    const time = this.timeAt(x);
    const next = pieces.first((index) => pieces.end(index) >= time);
    const distance = (/** @type {number} */ index) =>
      Math.max(pieces.starts[index] - time, time - pieces.end(index));
    const near = [next, next - 1].filter((it) => distance(it) <= (3 * this.span) / this.width);
    const index = near.sort((a, b) => distance(a) - distance(b)).at(0);
    return index === undefined ? null : { pieces, index };
  }

  /** Whether zooming in shows more of a run of slices. */
  get hasFinerFrames() {
    return this.#held?.resolution !== null;
  }

  /** Schedules a redraw, and fetches a new frame if the current one does not cover the view. */
  update() {
    this.canvas.ariaBusy = "true";
    if (!this.scroller.isConnected) return;
    if (!this.#isAsking && !this.#isHeld()) this.#ask();
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#paint();
      this.canvas.ariaBusy = String(!this.#isHeld());
    });
  }

  #rows(margin = 0) {
    const { scrollTop, clientHeight } = this.scroller;
    return this.lanes.between(scrollTop - margin, scrollTop + clientHeight + margin);
  }

  /** The visible rows, and the rows that draw overlays on them. */
  #neededRows(margin = 0) {
    return [...new Set([...this.lanes.overlaying, ...this.#rows(margin)])];
  }

  /** About a pixel, rounded to a power of two so that nearby zoom levels share a frame. */
  #resolution() {
    return Math.floor(2 ** Math.round(Math.log2(this.span / this.width)));
  }

  #isHeld() {
    const held = this.#held;
    return (
      held !== null &&
      (held.resolution ?? this.#resolution()) === this.#resolution() &&
      held.time[0] <= this.time[0] &&
      held.time[1] >= this.time[1] &&
      this.#neededRows().every((row) => held.rows.has(row))
    );
  }

  async #ask() {
    const margin = MARGIN * this.span;
    const [from, to] = [
      Math.max(0, Math.floor(this.time[0] - margin)),
      Math.ceil(this.time[1] + margin),
    ];
    this.#isAsking = true;
    try {
      this.#held = await this.context.source.frame(
        this.#neededRows(100),
        [from, to],
        this.#resolution(),
      );
    } catch (error) {
      return this.onError(error);
    } finally {
      this.#isAsking = false;
    }
    this.update();
  }

  /**
   * @param {number} id
   * @param {Lane} lane
   */
  #look(id, lane) {
    let look = this.#looks.get(id);
    if (!look) {
      const { source, filter } = this.context;
      const label = source.labels.get(id) ?? { category: "", name: "", args: [], about: [] };
      const isKept = label.category !== "kernel" || filter.keepsKernel(label.name);
      const isDim = !isKept || !searchable(label.name).includes(this.#search);
      look = lookOf(label, lane, kindOf(lane), isDim);
      this.#looks.set(id, look);
    }
    return look;
  }

  #paint() {
    const { time, width, range, selected } = this;
    const { scrollTop, clientHeight: height } = this.scroller;
    const [pen, ruler] = [
      begin(this.canvas, width, height),
      begin(this.ruler, width, RULER_HEIGHT),
    ];
    const x = (/** @type {number} */ at) => ((at - time[0]) / this.span) * width;
    const y = (/** @type {number} */ row) => (this.lanes.tops.get(row) ?? Number.NaN) - scrollTop;
    const across = (/** @type {number[]} */ stretch) => {
      const [left, right] = stretch.map((at) => Math.max(-4, Math.min(width + 4, x(at))));
      return [left, Math.max(1, right - left)];
    };
    paintTicks(ruler, pen, { time, origin: this.layout.origin_ns, width, height });
    const tops = new Map(this.#rows().map((row) => [row, y(row)]));
    for (const [row, top] of tops) {
      const [pieces, lane] = [this.#held?.rows.get(row), this.lanes.owners.get(row)?.[1]];
      if (!pieces || !lane) continue;
      paintRow(pen, pieces, { time, width, top, look: (id) => this.#look(id, lane) });
    }
    for (const row of this.lanes.overlaying) {
      const [pieces, { labels }, { lanes }] = [
        this.#held?.rows.get(row),
        this.context.source,
        this,
      ];
      if (pieces) lanes.kindOf(row).overlay?.(pen, { pieces, labels, time, width, tops, lanes });
    }

    const arrows = (
      /** @type {Arrow[]} */ all,
      /** @type {number} */ alpha,
      /** @type {number} */ lineWidth,
    ) => {
      Object.assign(pen, {
        globalAlpha: alpha,
        lineWidth,
        strokeStyle: themed("text"),
        fillStyle: themed("text"),
      });
      const point = (/** @type {Spot} */ [row, , start]) => [x(start), y(row) + ROW_HEIGHT / 2];
      for (const [call, work] of all) paintArrow(pen, point(call), point(work));
    };
    const isInView = (/** @type {Spot} */ spot) => spot[2] >= time[0] && spot[2] <= time[1];
    const inView = this.#held?.arrows?.filter((ends) => ends.every(isInView)) ?? [];
    if (inView.length <= MOST_ARROWS) arrows(inView, 0.28, 1);
    if (selected) {
      const { start_ns, length_ns } = selected.slice;
      arrows(selected.slice.arrows, 1, 1.5);
      const [left, length] = across([start_ns, start_ns + length_ns]);
      pen.lineWidth = 2;
      pen.strokeRect(left, y(selected.spot[0]), length, ROW_HEIGHT - 1);
    }
    if (range) {
      const [left, length] = across(range);
      for (const it of [pen, ruler]) {
        Object.assign(it, { globalAlpha: 0.14, fillStyle: themed("accent") });
        it.fillRect(left, 0, length, height);
        it.globalAlpha = 1;
        for (const edge of [left, left + length]) it.fillRect(Math.round(edge), 0, 1, height);
      }
    }
    pen.globalAlpha = 1;
  }
}
