// Opens profiles in a real browser, from `wavetap view` and from an exported file.
//
// crates/cli/tests/view.rs runs each *.test.mjs. So does `node tests/browser/NAME.test.mjs`, with
// the binary in $WAVETAP or else the debug build.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { drawn, launchBrowser, ROOT, serve } from "./driver.mjs";

export { drawn };

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {(page: Page, how: {isFile: boolean}) => Promise<void>} Steps */

export const WAVETAP = process.env.WAVETAP ?? join(ROOT, "target/debug/wavetap");
export const EXAMPLE = join(ROOT, "examples/pipeline.wavetap");
/** A name that must stay text. A test fails if it ever becomes an element. */
export const HOSTILE = "</script><img src=x onerror=alert(1)><!--";

const scratch = mkdtempSync(join(tmpdir(), "wavetap-browser-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

/**
 * Real data, or `null` where there is none.
 * @param {string} relative Within shared/data.
 */
export function shared(relative) {
  const path = join(ROOT, "../shared/data", relative);
  const maySkip = process.env.CI !== "true" || process.env.WAVETAP_TEST_WITHOUT_DATA;
  assert(existsSync(path) || maySkip, `CI may skip nothing: ${path} is missing`);
  return existsSync(path) ? path : null;
}

/**
 * Writes files into a folder of their own, and gives that.
 * @param {Record<string, string>} files
 */
export function folderWith(files) {
  const folder = mkdtempSync(join(scratch, "input-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

/**
 * What a command prints with --json.
 * @param {string[]} words
 */
export function wavetapJson(...words) {
  const options = { encoding: /** @type {const} */ ("utf8"), maxBuffer: 1 << 28 };
  return JSON.parse(execFileSync(WAVETAP, [...words, "--json"], options));
}

/**
 * Two tests: the same steps on the served page and on the file.
 * @param {string} name
 * @param {string | string[] | null} input With any options. The tests are skipped without it.
 * @param {string} fragment Where they start, as `#kernels`.
 * @param {Steps} steps
 */
export function inBoth(name, input, fragment, steps) {
  inServer(name, input, fragment, steps);
  inFile(name, input, fragment, steps);
}

/** @type {typeof inBoth} */
export function inServer(name, input, fragment, steps) {
  test(`${name} (served)`, { skip: !input && "the real data is missing" }, async () => {
    const { url, stop } = await serve(WAVETAP, [input ?? "", "--port", "0"].flat());
    await visit(url, fragment, steps).finally(stop);
  });
}

/** @type {typeof inBoth} */
export function inFile(name, input, fragment, steps) {
  test(`${name} (file)`, { skip: !input && "the real data is missing" }, async () => {
    const file = join(folderWith({}), "profile.html");
    const words = ["export", input ?? "", "--source", "-o", file].flat();
    execFileSync(WAVETAP, words, { stdio: "pipe" });
    await visit(pathToFileURL(file).href, fragment, steps);
  });
}

/** @type {ReturnType<typeof launchBrowser> | undefined} */
let browser;
after(async () => (await browser)?.close());

/**
 * Fails if the page throws, logs an error, asks anyone but its own server, or makes markup of a name.
 * @param {string} url
 * @param {string} fragment
 * @param {Steps} steps
 */
async function visit(url, fragment, steps) {
  browser ??= launchBrowser();
  const page = await (await browser).newPage({ viewport: { width: 1440, height: 900 } });
  const isFile = url.startsWith("file:");
  const own = isFile ? url : new URL("/", url).href;
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("console", (it) => it.type() === "error" && faults.push(it.text()));
  page.on("request", (it) => it.url().startsWith(own) || faults.push(`asked for ${it.url()}`));
  try {
    await page.goto(new URL(fragment, url).href);
    await drawn(page);
    await steps(page, { isFile });
    assert.equal(await page.locator("img").count(), 0);
  } finally {
    await page.close();
    assert.deepEqual(faults, []);
  }
}

/**
 * Clicks a link or button by its name, and waits for what that draws.
 * @param {Page} page
 * @param {string | RegExp} name
 */
export async function click(page, name) {
  const options = { name, exact: true };
  await page.getByRole("link", options).or(page.getByRole("button", options)).first().click();
  await drawn(page);
}

/**
 * Presses keys one after the other, and waits for what each draws.
 * @param {Page} page
 * @param {string[]} keys
 */
export async function press(page, ...keys) {
  for (const key of keys) {
    await page.keyboard.press(key);
    await drawn(page);
  }
}

/**
 * The texts of the cells of each row.
 * @param {Page} page
 * @param {string} selector Of what holds one table.
 */
export function cells(page, selector) {
  const rows = page.locator(selector).first().locator("tbody tr");
  return rows.evaluateAll((all) => all.map((row) => [...row.children].map((it) => it.textContent)));
}

/**
 * Clicks in the first row of a lane of the timeline.
 * @param {Page} page
 * @param {string} selector
 * @param {number} across A share of the width.
 */
export async function clickLane(page, selector, across) {
  const lane = await page.locator(selector).first().boundingBox();
  const canvas = await page.locator(".sticky canvas").boundingBox();
  assert(lane && canvas);
  await page.mouse.click(canvas.x + across * canvas.width, lane.y + 12);
  await drawn(page);
}

/**
 * The text of the first element that fits.
 * @param {Page} page
 * @param {string} selector
 */
export function text(page, selector) {
  return page.locator(selector).first().innerText();
}

/**
 * Types into the kernel filter, and leaves the field.
 * @param {Page} page
 * @param {string} typed
 */
export async function filter(page, typed) {
  await page.getByLabel("Filter kernels").fill(typed);
  await press(page, "Escape");
}

/**
 * Whether nothing hides the middle of an element, such as the edge of a pane or of the window.
 * @param {Page} page
 * @param {string} selector
 */
export function isInSight(page, selector) {
  return page.locator(selector).evaluate((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  });
}
