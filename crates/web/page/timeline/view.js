// The timeline: what is shown, selected and searched for, and its place in the URL.

import { html, show } from "../dom.js";
import { count, counted, duration } from "../format.js";
import { findingList, noData, problem } from "../parts.js";
import { numbers, rememberSoon, setting } from "../state.js";
import { TimeChart } from "./chart.js";
import { attachControls } from "./controls.js";
import { rangeDetails, sliceDetails } from "./details.js";
import { ROW_HEIGHT } from "./lanes.js";

/** @type {View} */
export async function timeline(context) {
  const { work_span_ns, unfinished } = context.profile.summary.totals;
  const { calls, ranges } = context.profile.summary;
  const { length_ns } = context.profile.timeline;
  if (
    length_ns <= 1 ||
    (work_span_ns === null && unfinished + calls.length + ranges.length === 0)
  ) {
    return noData(
      "This profile has no timeline",
      "Its input has no start and end times. Record them with:",
      "wavetap record -- PROGRAM",
    );
  }
  return new Timeline(context).element;
}

export class Timeline {
  field = html("input", {
    type: "search",
    placeholder: "Search slices  ( / )",
    "aria-label": "Search slices",
  });
  #matches = html("span", { class: "hint", role: "status" });
  #extent = html("span", "extent");
  #panel = html("section", { class: "panel", "aria-label": "Selection", hidden: true });
  /** Counts selections, so that the response for an earlier selection is dropped. */
  #turn = 0;
  #awaited = 0;
  /** Searches run in sequence, since each starts from the previous match. */
  #searches = Promise.resolve();

  /** @param {Context} context */
  constructor(context) {
    this.source = context.source;
    this.chart = new TimeChart(context, (error) => this.#display(problem(error)));
    const { layout, ruler, scroller } = this.chart;
    const caveat = (/** @type {string} */ message) => ({ severity: "warning", message });
    this.element = html(
      "div",
      "timeline",
      this.#toolbar(),
      findingList(layout.caveats.map(caveat)),
      html("div", "rule", this.#extent, ruler),
      scroller,
      this.#panel,
      attachControls(this),
    );
    scroller.addEventListener("scroll", () => this.#noteSoon());
    this.#restore();
  }

  #toolbar() {
    const button = (
      /** @type {string} */ text,
      /** @type {string} */ title,
      /** @type {() => unknown} */ onclick,
    ) => html("button", { class: "button", title, "aria-label": title, onclick }, text);
    this.field.addEventListener("input", () => {
      this.chart.highlight(this.field.value);
      show(this.#matches);
      this.#noteSoon();
    });
    this.field.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.#find(event.shiftKey ? "previous" : "next");
      if (event.key !== "Escape") return;
      // Escape would empty the field, and leave the slices dimmed.
      event.preventDefault();
      this.chart.scroller.focus();
    });
    const key = (/** @type {string} */ text) => html("kbd", {}, text);
    return html(
      "div",
      "toolbar",
      this.field,
      button("‹", "Previous match", () => this.#find("previous")),
      button("›", "Next match", () => this.#find("next")),
      this.#matches,
      [...this.chart.lanes.kinds].map((kind) => kind.control?.(this.chart.context)),
      html(
        "span",
        "hint keys",
        key("W"),
        key("S"),
        " zoom ",
        key("A"),
        key("D"),
        " pan ",
        "· drag for totals",
      ),
      button("Show all", "Show all", () => this.show(0, this.chart.layout.length_ns)),
    );
  }

  #restore() {
    const [time, range, spot] = [numbers("time", 2), numbers("range", 2), numbers("slice", 2)];
    const [from, to] = time ?? [0, this.chart.layout.length_ns];
    this.field.value = setting("find") ?? "";
    this.chart.highlight(this.field.value);
    const [top] = numbers("top", 1) ?? [0];
    this.show(from, to);
    // An element cannot be scrolled before it has a size.
    this.chart.onFirstShown = () => {
      this.chart.scroller.scrollTop = top;
      if (range) this.selectRange([Math.round(range[0]), Math.round(range[1])]);
      else if (spot) this.select([spot[0], spot[1], 0]);
      else if (!time && (this.field.value || this.chart.context.filter.isWhole)) this.#find("next");
    };
  }

  #noteSoon() {
    const { time, span, range, selected, layout, scroller, context } = this.chart;
    if (context.signal.aborted) return;
    rememberSoon({
      time: span < layout.length_ns ? time.map(Math.round).join("_") : null,
      find: this.field.value,
      ...(this.#awaited === 0 &&
        scroller.isConnected && {
          range: range?.join("_") ?? null,
          slice: selected?.spot.slice(0, 2).join("_") ?? null,
          top: Math.round(scroller.scrollTop) || null,
        }),
    });
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    this.chart.show(from, to);
    show(this.#extent, `${duration(Math.round(this.chart.span))} in view`);
    this.#noteSoon();
  }

  /** @param {Stretch} stretch */
  fit([from, to]) {
    this.show(from - (to - from) / 4, to + (to - from) / 4);
  }

  /** @returns {Stretch | null} */
  selection() {
    const slice = this.chart.selected?.slice;
    return slice ? [slice.start_ns, slice.start_ns + slice.length_ns] : this.chart.range;
  }

  fitSelection() {
    const selection = this.selection();
    if (selection) this.fit(selection);
  }

  /** @param {import("../dom.js").Child} content */
  #display(content) {
    this.#panel.hidden = !content;
    show(this.#panel, content);
    this.chart.update();
    this.#noteSoon();
  }

  /**
   * Passes the result of `asked` to `take`, unless something else has been selected by then.
   * @template Answer
   * @param {Promise<Answer>} asked
   * @param {(answer: Answer) => unknown} take
   */
  async #when(asked, take) {
    const turn = ++this.#turn;
    this.#panel.ariaBusy = String(++this.#awaited > 0);
    try {
      const answer = await asked;
      if (turn === this.#turn && !this.chart.context.signal.aborted) await take(answer);
    } catch (error) {
      this.#display(problem(error));
    }
    this.#panel.ariaBusy = String(--this.#awaited > 0);
    this.#noteSoon();
  }

  /** @param {Stretch | null} range */
  selectRange(range) {
    const { chart } = this;
    Object.assign(chart, { range, selected: null });
    this.#turn++;
    this.#display(range && html("p", "hint", "Adding up…"));
    if (!range) return;
    const totals = this.source.totals(chart.lanes.recordedRows(), range);
    this.#when(totals, (answer) => this.#display(rangeDetails(chart, range, answer)));
  }

  /** @param {Spot} spot */
  select([row, ordinal], reveals = false) {
    const { chart } = this;
    return this.#when(this.source.slice(row, ordinal), (slice) => {
      if (!slice || !chart.lanes.owners.has(row)) return;
      chart.selected = { spot: [row, ordinal, slice.start_ns], slice };
      chart.range = null;
      this.#display(sliceDetails(chart, chart.selected, (end) => this.follow(end)));
      if (reveals) this.#reveal(slice);
      this.#scrollTo(row);
    });
  }

  /**
   * Moves and zooms no more than it takes to see a slice.
   * @param {Slice} slice
   */
  #reveal({ start_ns, length_ns }) {
    const { time, span, width } = this.chart;
    const wanted = (length_ns / span) * width < 4 ? Math.min(span, length_ns * 30 || span) : span;
    if (wanted < span || start_ns < time[0] || start_ns > time[1] - span / 20) {
      const middle = start_ns + Math.min(length_ns, wanted / 2) / 2;
      this.show(middle - wanted / 2, middle + wanted / 2);
    }
  }

  /** @param {number} row */
  #scrollTo(row) {
    const { lanes, scroller } = this.chart;
    lanes.unfold(row);
    const top = lanes.tops.get(row) ?? 0;
    if (top < scroller.scrollTop || top + ROW_HEIGHT > scroller.scrollTop + scroller.clientHeight) {
      scroller.scrollTop = top - scroller.clientHeight / 2;
    }
  }

  /** @param {-1 | 1} step To the neighbour in the row. */
  step(step) {
    const spot = this.chart.selected?.spot;
    if (spot && spot[1] + step >= 0) this.select([spot[0], spot[1] + step, 0], true);
  }

  /** @param {0 | 1} end To the call, or to the work. */
  follow(end) {
    const arrow = this.chart.selected?.slice.arrows.at(0);
    if (arrow) this.select(arrow[end], true);
  }

  /** @param {"next" | "previous"} direction */
  #find(direction) {
    this.#searches = this.#searches.then(() => this.#findNow(direction));
  }

  /** @param {"next" | "previous"} direction */
  async #findNow(direction) {
    const { selected, lanes, time, layout, context } = this.chart;
    if (!this.field.value && context.filter.kernel === null) return;
    // Past the last match, the search goes round to the first.
    const start = time[0] === 0 ? layout.length_ns + 1 : Math.floor(time[0]);
    const [rows, from] = [lanes.recordedRows(), selected?.spot ?? [0, 0, start]];
    const found = this.source.search(
      rows,
      this.field.value,
      context.filter,
      /** @type {Spot} */ (from),
      direction,
    );
    await this.#when(found, ({ matches, before, slice, is_partial }) => {
      show(
        this.#matches,
        slice && `${count(before + 1)} of `,
        counted(matches, "match", "matches"),
        is_partial && ", not counting slices that this file has merged",
      );
      return slice && this.select(slice, true);
    });
  }
}
