// Starts a browser and `wavetap view`, for tests and benchmarks.

import { execFileSync, spawn } from "node:child_process";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const TOOLS = process.env.WAVETAP_TEST_TOOLS || join(homedir(), ".cache/wavetap-tests");

/** The `chromium` on the PATH or in $CHROMIUM. With BROWSER=firefox, the `firefox-esr` on the PATH. */
export function launchBrowser() {
  /** @type {import("playwright-core")} */
  const { chromium, firefox } = createRequire(join(TOOLS, "playwright-1.58/"))("playwright-core");
  const find = (/** @type {string} */ name) =>
    execFileSync("which", [name], { encoding: "utf8" }).trim();
  if (process.env.BROWSER === "firefox") {
    // This channel drives an ordinary Firefox, over WebDriver BiDi.
    return firefox.launch({ channel: "moz-firefox", executablePath: find("firefox-esr") });
  }
  const executablePath = process.env.CHROMIUM ?? find("chromium");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Gives the URL as soon as it is printed. `stop` gives what went to standard error.
 * @param {string} wavetap
 * @param {string[]} words
 */
export async function serve(wavetap, words) {
  const server = spawn(wavetap, ["view", ...words]);
  let notes = "";
  server.stderr.on("data", (text) => {
    notes += text;
  });
  /** @type {Promise<string>} */
  const ended = new Promise((resolve) => server.on("close", () => resolve(notes)));
  const stop = () => {
    server.kill();
    return ended;
  };
  for await (const url of createInterface(server.stdout)) return { url, pid: server.pid, stop };
  throw new Error(`wavetap view ended: ${await ended}`);
}

/**
 * Waits until the view is drawn and nothing in it is marked `aria-busy`.
 * @param {import("playwright-core").Page} page
 */
export function drawn(page) {
  return page.evaluate(async () => {
    const deadline = performance.now() + 60_000;
    do {
      await new Promise(requestAnimationFrame);
      // A change of the URL is announced in a task of its own.
      await new Promise((resolve) => setTimeout(resolve));
      if (performance.now() > deadline)
        throw new Error(`not drawn: ${document.querySelector("main")?.textContent}`);
    } while (!document.querySelector("main") || document.querySelector("[aria-busy=true]"));
  });
}
