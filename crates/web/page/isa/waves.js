// The wave timeline: a lane for each slot, coloured by what its wave was spending time on.

import { html, show } from "../dom.js";
import { count, counted } from "../format.js";
import { chooser, problem, prose } from "../parts.js";
import { numbers, remember, setting } from "../state.js";
import { addressOf, nameOf } from "./code.js";
import { Chart, NAMES_WIDTH, paintWaves } from "./paint.js";

/** @import { Code } from "./code.js" */

const ZOOM_STEP = 1.6;
const PAN_STEP = 0.2;
const FEWEST_CYCLES = 40;
/** A press that moves fewer pixels is a click. */
const DRAG_FROM = 4;

export class Waves {
  /** @type {WaveLane[]} */
  #lanes = [];
  #isStored = false;
  #isAsking = false;
  #singlesOut = false;
  /** Where the pointer is, if it is over the lanes. @type {Maybe<number>} */
  #pointer = null;
  #canvas = html("canvas", { role: "img", "aria-label": "Waves over time" });
  #frame = html("div", "chart", this.#canvas);
  #tooltip = html("div", { class: "tooltip", hidden: true });
  #toggle = html("button", { class: "button", "aria-pressed": "false" }, "Only the picked");
  #fit = html(
    "button",
    { class: "button", "aria-pressed": `${setting("lanes") === "fit"}` },
    "Fit all",
  );
  /** The indices of the lanes that were enlarged. @type {Set<number>} */
  #enlarged = new Set();

  /**
   * @param {Code} code
   * @param {Context} context
   */
  constructor(code, context) {
    const { engines } = code.listing;
    this.code = code;
    this.context = context;
    this.engine = engines.find((it) => `${it.shader_engine}` === setting("engine")) ?? engines[0];
    const { shader_engine, begin_cycle, end_cycle, waves, has_stream } = this.engine;
    /** @type {Stretch} */
    this.whole = [begin_cycle, Math.max(end_cycle, begin_cycle + FEWEST_CYCLES)];
    const [trace, engine, from, to] = numbers("cycles", 4) ?? [];
    const isKept = trace === code.dispatch.trace && engine === shader_engine;
    this.time = isKept ? this.#within(from, to) : this.whole;

    /** @type {[number, string][]} */
    const options = engines.map((it) => [it.shader_engine, `${it.shader_engine}`]);
    const raw = "Open the folder with the `.att` files to see their instructions.";
    const heading = html(
      "div",
      "toolbar",
      html("h2", {}, `${counted(waves, "wave")} over ${count(end_cycle - begin_cycle)} cycles`),
      engines.length > 1 && chooser("Shader engine", "engine", options, shader_engine),
      html(
        "span",
        "hint",
        has_stream ? "A thin line is a stall. Click a slot's name to enlarge it" : prose(raw),
      ),
      has_stream && this.#toggle,
      waves > 1 && this.#fit,
      html("button", { class: "button", onclick: () => this.showAll() }, "Zoom out"),
    );
    this.element = html("section", "card waves", heading, this.#frame, this.#tooltip);
    this.#toggle.addEventListener("click", () => this.singleOut());
    this.#fit.addEventListener("click", () => {
      const fits = setting("lanes") !== "fit";
      remember({ lanes: fits ? "fit" : null });
      this.#fit.ariaPressed = String(fits);
      this.#paint();
    });
    this.#frame.addEventListener("scroll", () => this.#paint());
    code.follow(() => this.#singlesOut && this.#paint());
    this.#listen();
  }

  /** Gets the first lanes, so that the view has its final layout when it appears. */
  async load() {
    await this.#ask(innerWidth);
    this.#canvas.style.height = `${this.#chart().height}px`;
    const observer = new ResizeObserver(() => this.#paint());
    observer.observe(this.#frame);
    this.context.signal.addEventListener("abort", () => observer.disconnect());
    return this;
  }

  showAll() {
    this.#show(...this.whole);
  }

  singleOut() {
    this.#singlesOut = !this.#singlesOut;
    this.#toggle.ariaPressed = String(this.#singlesOut);
    this.#paint();
  }

  /** @param {number} steps Inwards. */
  zoom(steps) {
    const [from, to] = this.time;
    const at = this.#pointer === null ? (from + to) / 2 : this.#chart().cycleAt(this.#pointer);
    const factor = Math.max(ZOOM_STEP ** -steps, FEWEST_CYCLES / (to - from));
    this.#show(at - (at - from) * factor, at + (to - at) * factor);
  }

  /** @param {number} steps To the right. */
  pan(steps, [from, to] = this.time) {
    this.#show(from + steps * PAN_STEP * (to - from), to + steps * PAN_STEP * (to - from));
  }

  /**
   * @param {number} from
   * @param {number} to
   * @returns {Stretch}
   */
  #within(from, to) {
    const [first, last] = this.whole;
    const length = Math.round(Math.max(FEWEST_CYCLES, Math.min(last - first, to - from)));
    const start = Math.round(Math.max(first, Math.min(last - length, from)));
    return [start, start + length];
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  #show(from, to) {
    this.time = this.#within(from, to);
    const place = [this.code.dispatch.trace, this.engine.shader_engine, ...this.time];
    remember({ cycles: `${this.time}` === `${this.whole}` ? null : place.join("_") });
    this.#tooltip.hidden = true;
    this.#paint();
    if (!this.#isStored && !this.#isAsking) this.#refine();
  }

  /** Only one request is in flight at a time, since each decodes a stream. */
  async #refine() {
    this.#isAsking = true;
    this.element.ariaBusy = "true";
    for (let asked = null; asked !== this.time && !this.context.signal.aborted; this.#paint()) {
      asked = this.time;
      await this.#ask(this.#frame.clientWidth);
    }
    this.#isAsking = false;
    this.element.ariaBusy = "false";
  }

  /** @param {number} pixels */
  async #ask(pixels) {
    const [[from, to], { source }] = [this.time, this.context];
    const which = { trace: this.code.dispatch.trace, engine: this.engine.shader_engine };
    const resolution = Math.floor((to - from) / Math.max(1, pixels));
    try {
      const answer = await source.get("isa/waves", which, { from, to, resolution });
      this.#lanes = answer?.lanes ?? [];
      this.#isStored = answer?.is_stored ?? true;
      const absent = "This file does not include these waves. `wavetap view` shows them.";
      show(this.#frame, answer ? this.#canvas : html("p", "hint", prose(absent)));
    } catch (error) {
      show(this.#frame, problem(error));
    }
  }

  #chart() {
    const sizes = { fits: setting("lanes") === "fit", enlarged: this.#enlarged };
    return new Chart(this.#lanes, this.time, this.#frame.clientWidth, sizes);
  }

  #paint() {
    const scene = {
      origin: this.whole[0],
      singlesOut: this.#singlesOut,
      scrolled: this.#frame.scrollTop,
    };
    paintWaves(this.#canvas, this.#chart(), this.code, scene);
  }

  #listen() {
    const canvas = this.#canvas;
    /** @type {Maybe<{x: number, time: Stretch, hasMoved: boolean}>} */
    let drag = null;
    const onWheel = (/** @type {WheelEvent} */ event) => {
      // Over the names, the wheel scrolls the lanes.
      if (event.offsetX < NAMES_WIDTH) return;
      event.preventDefault();
      const steps = (/** @type {number} */ delta) => Math.max(-1, Math.min(1, delta / 100));
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(steps(event.deltaX));
      else this.zoom(-steps(event.deltaY));
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      drag = { x: event.offsetX, time: this.time, hasMoved: false };
    });
    canvas.addEventListener("pointermove", (event) => {
      this.#pointer = event.offsetX;
      if (!drag) return this.#describe(event);
      drag.hasMoved ||= Math.abs(event.offsetX - drag.x) >= DRAG_FROM;
      const share = (drag.x - event.offsetX) / this.#chart().steps;
      if (drag.hasMoved) this.pan(share / PAN_STEP, drag.time);
    });
    canvas.addEventListener("pointerup", ({ offsetX, offsetY }) => {
      const found = drag && !drag.hasMoved && this.#chart().pieceAt(offsetX, offsetY);
      if (found) this.code.pick(found.lane.positions[found.index]);
      if (drag && !drag.hasMoved && offsetX < NAMES_WIDTH) {
        const lane = this.#chart().laneAt(offsetY);
        if (!this.#enlarged.delete(lane)) this.#enlarged.add(lane);
        this.#paint();
      }
      drag = null;
    });
    canvas.addEventListener("pointerleave", () => {
      this.#pointer = null;
      this.#tooltip.hidden = true;
    });
  }

  /** @param {PointerEvent} event */
  #describe({ offsetX, offsetY, clientX, clientY }) {
    const [found, tooltip] = [this.#chart().pieceAt(offsetX, offsetY), this.#tooltip];
    tooltip.hidden = !found;
    if (!found) return;
    const { lane, index } = found;
    const row = this.code.rows[lane.positions[index] ?? -1];
    const many =
      lane.counts[index] > 1 && ` for ${count(lane.counts[index])} instructions, such as`;
    const cycle = count(lane.starts[index] - this.whole[0]);
    show(
      tooltip,
      html("b", {}, counted(lane.lengths[index], "cycle")),
      many,
      " ",
      html("code", {}, row ? `${nameOf(row)} at ${addressOf(row)}` : "an unknown instruction"),
      html("div", "hint", `SIMD ${lane.simd}, slot ${lane.slot}, from cycle ${cycle}`),
    );
    tooltip.style.left = `${Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${clientY - tooltip.offsetHeight - 10}px`;
  }
}
