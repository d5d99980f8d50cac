// The source beside the instructions, with the cost of each line.

import { html } from "../dom.js";
import { percent } from "../format.js";
import { heat, withoutFolder } from "./code.js";

/** @import { Code } from "./code.js" */

/** @param {Code} code */
export function sourcePane(code) {
  const { lines, sources, with_source } = code.listing;
  const costs = new Map(lines.map((line) => [`${line.file}:${line.line}`, line]));
  /** @type {Map<Maybe<string>, HTMLElement>} */
  const elements = new Map();

  /**
   * @param {string} file
   * @param {number} line
   * @param {Maybe<string>} text
   */
  function row(file, line, text) {
    const place = `${file}:${line}`;
    const cost = costs.get(place);
    const isCall = cost && cost.inclusive_share > cost.share;
    const onclick = () => {
      const found = code.ranked.find((it) => it.program_source === place);
      code.pick((found ?? code.ranked.find((it) => it.inlined_at.includes(place)))?.position);
    };
    const element = html(
      cost ? "button" : "div",
      { class: "row", onclick: cost && onclick },
      heat(cost?.share ?? 0, lines[0].share),
      html("span", "number", line),
      html("span", { class: "text", title: text }, text),
      isCall && html("small", {}, `${percent(cost.inclusive_share)} with calls`),
    );
    elements.set(place, element);
    return element;
  }

  const files = sources.map(({ file, lines: some }) => {
    const isRead = some.some(({ text }) => text !== null);
    const rows = some.flatMap(({ line, text }, index) => [
      isRead && index > 0 && some[index - 1].line < line - 1 && html("div", "row note", "⋮"),
      row(file, line, text),
    ]);
    const absent = with_source
      ? `${file} could not be read where wavetap ran, so there are only line numbers.`
      : "This file was exported without --source, so there are only line numbers.";
    const heading = html("h2", { title: file }, withoutFolder(file));
    return html("div", {}, heading, !isRead && html("p", "hint", absent), rows);
  });
  const pane = html("section", { class: "card source", "aria-label": "Source" }, files);

  /** @type {HTMLElement | undefined} */
  let current;
  function follow() {
    current?.removeAttribute("aria-current");
    current = elements.get(code.picked.program_source);
    if (!current) return;
    current.ariaCurrent = "true";
    const top = current.offsetTop - pane.scrollTop;
    if (top < 40 || top > pane.clientHeight - 30) pane.scrollTop += top - pane.clientHeight / 2;
  }
  code.follow(follow);
  const observer = new ResizeObserver(() => {
    follow();
    observer.disconnect();
  });
  observer.observe(pane);
  return pane;
}
