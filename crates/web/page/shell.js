// The bar above every view: tabs, the two filters, the theme and the list of keys.

import { html, isDark, isShortcut } from "./dom.js";
import { counted } from "./format.js";
import { gpuTitle } from "./parts.js";
import { go, href, resumed, setting } from "./state.js";

const KEYS = [
  ["1 … 8", "Open a view"],
  ["G, K", "Choose a GPU, filter kernels"],
  ["T", "Light or dark"],
  ["↑ ↓", "Pick a row of a table, or scroll the timeline"],
  ["W, S", "Zoom in, out. Also Ctrl + wheel"],
  ["A, D", "Pan left, right. Also Shift + drag"],
  ["F, 0", "Fit the selection, show all"],
  ["/", "Search. Enter for the next match, Shift + Enter for the one before"],
  [", .", "Select the previous, next slice"],
  ["[ ]", "Follow the arrow to the launch, to the GPU work"],
  ["M", "Totals for the selected slice's time. Also drag"],
  ["Esc", "Clear the selection"],
  [", .", "Instructions: the next costlier, the next cheaper"],
  ["[ ]", "Instructions: from a wait to its load, and back"],
  ["M", "Instructions: show only the picked instruction in the waves"],
];

const PREFERS_DARK = matchMedia("(prefers-color-scheme: dark)");
const TYPING_DELAY_MS = 250;

/**
 * Returns the bar, and a function that updates it from the URL.
 * @param {Profile} profile
 * @param {Map<string, {title: string}>} views
 * @param {() => void} redraw
 */
export function shell(profile, views, redraw) {
  const tabs = [...views].map(([name, { title }]) => {
    const link = html("a", {}, title);
    // A view may have changed its settings in the URL without a redraw.
    link.addEventListener("click", () => link.setAttribute("href", resumed(name)));
    return { name, link };
  });
  // What tells GPUs apart comes first, since the list is narrow.
  const listed = (/** @type {string} */ key) =>
    gpuTitle(profile, key).split(" · ").reverse().join(" · ");
  /** @type {HTMLSelectElement} */
  const gpus = html(
    "select",
    { "aria-label": "GPU", onchange: () => go({ gpu: gpus.value }) },
    html("option", { value: "" }, "All GPUs"),
    profile.summary.gpus.map(({ gpu }) => html("option", { value: gpu }, listed(gpu))),
  );
  let typing = 0;
  const oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => go({ kernel: kernel.value }), TYPING_DELAY_MS);
  };
  const kernel = html("input", {
    type: "search",
    placeholder: "Filter kernels",
    "aria-label": "Filter kernels",
    oninput,
  });
  // Leaving the field lets the keyboard shortcuts work again.
  kernel.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    // Escape would empty the field.
    event.preventDefault();
    clearTimeout(typing);
    go({ kernel: kernel.value });
    kernel.blur();
  });
  gpus.addEventListener("keydown", (event) => {
    const isLetter = /^\S$/.test(event.key) && isShortcut(event);
    // A letter would choose the GPU that begins with it.
    if (isLetter) event.preventDefault();
    if (isLetter || event.key === "Escape") gpus.blur();
  });
  const grave = profile.summary.findings.filter(({ severity }) => severity !== "info");
  const alert =
    grave.length > 0 && html("a", `alert ${grave[0].severity}`, counted(grave.length, "finding"));
  const help = keyList();
  const toggleTheme = () => go({ theme: isDark() ? "light" : "dark" });

  /** @type {Record<string, () => unknown>} */
  const keys = {
    g: () => gpus.focus(),
    k: () => kernel.select(),
    t: toggleTheme,
    "?": () => help.showModal(),
    ...Object.fromEntries(tabs.map(({ link }, index) => [index + 1, () => link.click()])),
  };
  document.addEventListener("keydown", (event) => {
    const action = isShortcut(event) && keys[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  });
  PREFERS_DARK.addEventListener("change", redraw);

  const element = html(
    "header",
    {},
    html("b", "brand", "wavetap"),
    html(
      "nav",
      {},
      tabs.map(({ link }) => link),
    ),
    html("h1", { title: profile.title }, profile.title),
    alert,
    gpus,
    kernel,
    html(
      "button",
      {
        class: "button",
        "aria-label": "Light or dark",
        title: "Light or dark",
        onclick: toggleTheme,
      },
      "◐",
    ),
    html(
      "button",
      { class: "button", "aria-label": "Keys", title: "Keys", onclick: keys["?"] },
      "?",
    ),
    help,
  );

  /** @param {string} view */
  function update(view) {
    document.documentElement.dataset.theme =
      setting("theme") ?? (PREFERS_DARK.matches ? "dark" : "light");
    for (const { name, link } of tabs) {
      link.href = resumed(name);
      link.ariaCurrent = name === view ? "page" : null;
    }
    if (alert) alert.href = href("overview", { gpu: null });
    gpus.value = setting("gpu") ?? "";
    if (document.activeElement !== kernel) kernel.value = setting("kernel") ?? "";
    gpus.classList.toggle("active", setting("gpu") !== null);
    kernel.classList.toggle("active", setting("kernel") !== null);
  }
  const options = html("code", {}, profile.filters.join(" "));
  const part = html("p", "partial", "Only a part of the profile was opened: ", options);
  return { elements: profile.filters.length > 0 ? [element, part] : [element], update };
}

function keyList() {
  const rows = KEYS.map(([keys, use]) =>
    html("tr", {}, html("td", {}, html("kbd", {}, keys)), html("td", {}, use)),
  );
  /** @type {HTMLDialogElement} */
  const dialog = html(
    "dialog",
    { "aria-label": "Keys", onclick: () => dialog.close() },
    html("h2", {}, "Keys"),
    html("table", {}, rows),
  );
  return dialog;
}
