// The timeline's tracks: steps, the critical path, stacks and MPI. And a job on several hosts.

import assert from "node:assert/strict";
import { join } from "node:path";
import { cells, click, clickLane, drawn, folderWith, inBoth, text } from "./harness.mjs";
import { plantedTrace } from "./planted.mjs";

/** @typedef {import("./harness.mjs").Page} Page */

const planted = join(folderWith({ "trace.json": plantedTrace(900) }), "trace.json");
const lane = (/** @type {string} */ name) => `.lane :text-is('${name}')`;
const laneNames = (/** @type {Page} */ page) => page.locator(".lane").allInnerTexts();

/**
 * How opaque the first row of a lane is, from 0 to 255.
 * @param {Page} page
 * @param {string} name
 * @param {number} across A share of the width.
 */
async function opacity(page, name, across) {
  const top = (await page.locator(lane(name)).boundingBox())?.y ?? 0;
  return page.locator(".sticky canvas").evaluate(
    (/** @type {HTMLCanvasElement} */ canvas, [x, y]) => {
      const at = [x * canvas.width, y - canvas.getBoundingClientRect().y];
      return canvas.getContext("2d")?.getImageData(at[0], at[1], 1, 1).data[3] ?? 0;
    },
    [across, top + 5],
  );
}

inBoth("a typical step shows its critical path", planted, "#overview", async (page) => {
  await click(page, "A typical step →");
  await clickLane(page, lane("steps"), 0.5);
  assert.match(await text(page, ".panel"), /step \d+.*duration\s+10\.000 000 ms/s);
  await clickLane(page, lane("critical path"), 0.4);
  assert.match(await text(page, ".panel"), /load_batch.*host code.*train\.py\s+line\s+12/s);

  // The host loads a batch on the path. The last kernel ends before the host does, so it is off it.
  const seen = () =>
    Promise.all([opacity(page, "thread 1", 0.41), opacity(page, "stream 7", 0.96)]);
  const [on, off] = await seen();
  assert(on === 255 && off > 0 && off < 100, `${on} ${off}`);
  await page.getByLabel("Critical path").selectOption("alone");
  await drawn(page);
  assert(!(await laneNames(page)).includes("stream 7"));
  assert.equal(await opacity(page, "thread 1", 0.41), 255);
  await page.getByLabel("Critical path").selectOption("lane");
  await drawn(page);
  assert.deepEqual(await seen(), [255, 255]);
});

inBoth("stacks can be switched off", planted, "#timeline", async (page) => {
  const always = ["steps", "critical path", "stream 7", "thread 1"];
  assert.deepEqual(await laneNames(page), [...always, "stack of thread 1"]);
  await click(page, "Stacks");
  assert.deepEqual(await laneNames(page), always);
});

inBoth(
  "totals count only what was recorded",
  planted,
  "#timeline?range=8500000_20000000",
  async (page) => {
    const rows = (await cells(page, ".panel .table")).map((row) => row.slice(2, 5).join(" "));
    assert.deepEqual(rows, [
      "scale<Half>(float*) 2 1.80 ms",
      "gemm 2 1.31 ms",
      "ProfilerStep#1 1 10.0 ms",
      "load_batch 1 7.99 ms",
      "forward 2 1.70 ms",
      "ProfilerStep#0 1 1.50 ms",
      "cudaLaunchKernel 3 15.0 µs",
    ]);
  },
);

/** @param {number} rank Two are on each host. */
function rankTrace(rank) {
  const [pid, device] = [100 + rank, rank % 2];
  const traceEvents = [
    {
      ph: "X",
      cat: "kernel",
      name: "gemm",
      pid: device,
      tid: 7,
      ts: 10,
      dur: 40,
      args: { device, stream: 7 },
    },
    {
      ph: "X",
      cat: "cuda_runtime",
      name: "MPI_Allreduce",
      pid,
      tid: pid,
      ts: 50,
      dur: 50,
      args: {},
    },
  ];
  const distributedInfo = { rank, world_size: 4 };
  return JSON.stringify({ host_name: `node${rank >> 1}`, distributedInfo, traceEvents });
}

const job = folderWith(Object.fromEntries([0, 1, 2, 3].map((it) => [`${it}.json`, rankTrace(it)])));
inBoth(
  "each host has its GPUs, each with its rank and that rank's MPI",
  job,
  "#timeline",
  async (page) => {
    const headings = await page.locator(".lanes .host, .lanes .group").allInnerTexts();
    const short = headings.map((it) => it.match(/^node\d|device \d|rank \d/)?.[0]).filter(Boolean);
    assert.equal(
      short.join(),
      "node0,device 0,rank 0,device 1,rank 1,node1,device 0,rank 2,device 1,rank 3",
    );
    assert.equal(await page.getByLabel("GPU", { exact: true }).locator("option").count(), 5);
    await clickLane(page, lane("thread 102"), 0.7);
    assert.equal(await text(page, ".panel .full-name"), "MPI_Allreduce");
  },
);
