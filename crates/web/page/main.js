// Picks the data source, and draws the view that the URL names whenever that changes.

import { diff } from "./diff.js";
import { html, show } from "./dom.js";
import { flames } from "./flames.js";
import { isa } from "./isa/view.js";
import { kernels, kernelTable } from "./kernels.js";
import { metrics } from "./metrics/view.js";
import { overview } from "./overview.js";
import { problem } from "./parts.js";
import { roofline } from "./roofline/view.js";
import { shell } from "./shell.js";
import { serverSource } from "./source/server.js";
import { hasStoredAnswers, storedSource } from "./source/stored.js";
import { arrive, currentFilter, currentView, setting, writeNow } from "./state.js";
import { timeline } from "./timeline/view.js";

const VIEWS = new Map([
  ["overview", { title: "Overview", draw: overview }],
  ["timeline", { title: "Timeline", draw: timeline }],
  ["kernels", { title: "Kernels", draw: kernels }],
  ["roofline", { title: "Roofline", draw: roofline }],
  ["metrics", { title: "Metrics", draw: metrics }],
  ["isa", { title: "Instructions", draw: isa }],
  ["flames", { title: "Flames", draw: flames }],
]);

async function start() {
  const source = hasStoredAnswers() ? storedSource() : serverSource();
  const [profile, top] = await Promise.all([source.get("profile"), kernelTable(source, true)]);
  if (profile.has_diff) VIEWS.set("diff", { title: "Diff", draw: diff });
  const main = html("main");
  const bar = shell(profile, VIEWS, draw);
  let leaving = new AbortController();
  /** How far down each view was left. @type {Map<string | undefined, number>} */
  const scrolls = new Map();

  async function draw() {
    if (!VIEWS.has(currentView())) {
      const first = profile.has_instructions && top.all.length === 0 ? "#isa" : "#overview";
      history.replaceState(null, "", location.hash.replace(/^[^?]*/, first));
    }
    const isAsLeft = arrive();
    scrolls.set(main.dataset.view, main.scrollTop);
    leaving.abort();
    leaving = new AbortController();
    const [name, { signal }] = [currentView(), leaving];
    document.title = `${profile.title} · ${VIEWS.get(name)?.title} · wavetap`;
    bar.update(name);
    main.ariaBusy = "true";
    const drawView = async () => {
      const isEnough = source.isStored || (!top.more && setting("gpu") === null);
      const table = isEnough ? top : await kernelTable(source, false);
      const context = { source, profile, kernels: table, filter: currentFilter(table), signal };
      return VIEWS.get(name)?.draw(context);
    };
    const content = await drawView().catch((error) => html("div", "page", problem(error)));
    if (signal.aborted) return;
    const focused = main.contains(document.activeElement) && document.activeElement?.id;
    show(main, content);
    if (isAsLeft || main.dataset.view === name) main.scrollTop = scrolls.get(name) ?? 0;
    else main.scrollTop = 0;
    if (focused) document.getElementById(focused)?.focus();
    main.dataset.view = name;
    main.ariaBusy = "false";
  }

  document.body.prepend(...bar.elements, main);
  addEventListener("click", writeNow, { capture: true });
  addEventListener("hashchange", draw);
  await draw();
}

start().catch((error) => document.body.prepend(html("div", "page", problem(error))));
