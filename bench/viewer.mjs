// Times the viewer in Chromium: opening a trace against Perfetto's engine, and zooming at two sizes.
//
//     cargo build --release --bins --examples && node bench/viewer.mjs target/release
//
// Needs ../shared, scripts/setup-tests, and 6 GB in the temporary folder.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { gunzipSync } from "node:zlib";
import { drawn, launchBrowser, ROOT, serve, TOOLS } from "../tests/browser/driver.mjs";

const ROUNDS = 5;
const SHARED = join(ROOT, "../shared");
const BUILD = resolve(process.argv[2] ?? join(ROOT, "target/release"));
const WAVETAP = join(BUILD, "wavetap");
/** Each profile is zoomed from its whole length down to this, where about 15 kernels of a GPU show. */
const CLOSEST = /^(\d\d?|1\d\d)(\.\d+)? µs/;

const scratch = mkdtempSync(join(tmpdir(), "wavetap-bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));
const browser = await launchBrowser();

/** @param {() => unknown} work */
async function seconds(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** @param {number[]} values */
function quantile(values, share = 0.5) {
  return values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];
}

/**
 * The browser is running already, as a user's is.
 * @param {string} input
 */
async function openTimeline(input) {
  const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
  const start = performance.now();
  const { url, pid, stop } = await serve(WAVETAP, [input, "--port", "0"]);
  await page.goto(`${url}#timeline?stacks=on&path=highlighted`);
  await drawn(page);
  const openSeconds = (performance.now() - start) / 1000;
  assert((await page.locator(".lane.on-gpu").count()) > 0);
  const close = async () => {
    const peak = readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/);
    await Promise.all([page.close(), stop()]);
    return { openSeconds, megabytes: (Number(peak?.[1]) * 1024) / 1e6 };
  };
  return { page, close };
}

async function opening() {
  const trace = join(scratch, "trace.json");
  writeFileSync(trace, gunzipSync(readFileSync(join(SHARED, "data/nvidia/train100.json.gz"))));
  const perfetto = [join(SHARED, "peers/perfetto.js"), join(TOOLS, "viztracer-1.1.1"), trace];
  const [ours, theirs] = /** @type {number[][]} */ ([[], []]);
  for (let round = 0; round < ROUNDS; round++) {
    theirs.push(await seconds(() => execFileSync("node", perfetto, { stdio: "pipe" })));
    ours.push((await (await openTimeline(trace)).close()).openSeconds);
  }
  const [own, peer] = [quantile(ours), quantile(theirs)];
  console.log(`From the command to a drawn timeline: ${own.toFixed(2)} s`);
  console.log(`Perfetto's engine loads it in ${peer.toFixed(2)} s`);
  console.log(`Ratio ${(own / peer).toFixed(3)} (target: 0.2)\n`);
  return own <= peer / 5;
}

/**
 * Gives the milliseconds from each key to the drawn frame, and those of each request for a frame.
 * @param {string} profile
 */
async function browse(profile) {
  const { page, close } = await openTimeline(profile);
  assert((await page.locator(".lane :text('stack of')").count()) > 0);
  assert.equal(await page.getByLabel("Critical path").inputValue(), "highlighted");
  const steps = [];
  while (!CLOSEST.test(await page.innerText(".extent"))) {
    // A zoom and a pan.
    for (const key of "wd") {
      steps.push(1000 * (await seconds(() => page.keyboard.press(key).then(() => drawn(page)))));
    }
  }
  const requests = await page.evaluate(() =>
    performance
      .getEntriesByType("resource")
      .flatMap(({ name, duration }) => (name.includes("timeline/frame") ? [duration] : [])),
  );
  return { steps, requests, ...(await close()) };
}

async function zooming() {
  const sizes = [];
  for (const events of [1e6, 1e8]) {
    const profile = join(scratch, `${events}.wavetap`);
    execFileSync(join(BUILD, "examples/generate"), [profile, String(events), "stacks"]);
    const first = await (await openTimeline(profile)).close();
    /** @type {Awaited<ReturnType<typeof browse>>[]} */
    const runs = [];
    sizes.push({ events, profile, first, runs });
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const { profile, runs } of sizes) runs.push(await browse(profile));
  }
  const [small, large] = sizes.map(({ events, first, runs }) => {
    const [steps, requests] = [runs.flatMap((it) => it.steps), runs.flatMap((it) => it.requests)];
    const megabytes = Math.max(...runs.map((it) => it.megabytes));
    const spread = (/** @type {number[]} */ all) =>
      `${quantile(all).toFixed(1)} ms, ${quantile(all, 0.95).toFixed(1)} ms at the 95th percentile`;
    console.log(`${events / 1e6} million generated events, with stacks and the critical path
  first opened in ${first.openSeconds.toFixed(2)} s, with ${first.megabytes.toFixed(0)} MB
  opened again in ${quantile(runs.map((it) => it.openSeconds)).toFixed(2)} s, with ${megabytes.toFixed(0)} MB
  a zoom or pan: ${spread(steps)}
  of that, a request: ${spread(requests)}`);
    return { first, step: quantile(steps), megabytes: Math.max(megabytes, first.megabytes) };
  });
  console.log(`Ratio ${(large.step / small.step).toFixed(2)} (target: 1.5, and under 2,000 MB)`);
  return large.step <= 1.5 * small.step && large.megabytes < 2000;
}

const areMet = [await opening(), await zooming()];
await browser.close();
process.exitCode = areMet.every(Boolean) ? 0 : 1;
