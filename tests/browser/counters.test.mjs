// The roofline and the metrics.

import assert from "node:assert/strict";
import * as browser from "./harness.mjs";

const { cells, click, drawn, EXAMPLE, HOSTILE, inBoth, inFile, press, shared } = browser;

// Their counters say GPU 2, which is KFD's node. Its ceilings are those of HIP's device 0.
for (const [workload, roofs] of Object.entries({
  mi200_gpu_id_not_in_roofline: ["HBM 1,389 GB/s", "L2 5,016 GB/s", "L1 9,226 GB/s"],
  mi200_vcopy_kfd_node_id: ["HBM 1,389 GB/s", "L2 5,018 GB/s", "L1 9,227 GB/s"],
})) {
  const input = shared(`workloads/${workload}`);
  inBoth(`${workload} has the ceilings of its GPU`, input, "#roofline", async (page) => {
    assert.deepEqual((await page.locator(".roof text").allTextContents()).slice(0, 3), roofs);
    assert.match(await page.innerText(".ceilings"), /device 0 of roofline\.csv/);
  });
}

const mixbench = shared("workloads/omniperf1_mi200_mixbench");
inBoth("a click leads from a point to its metrics", mixbench, "#roofline", async (page) => {
  const [{ kernels }] = browser.wavetapJson("roofline", mixbench ?? "").gpus;
  const points = kernels.flatMap((/** @type {{points: unknown[]}} */ it) => it.points);
  assert.equal(await page.locator(".kernel path").count(), points.length);
  const before = await page.innerText(".side .full-name");
  await page.locator(".kernel:not(.picked) path").last().dispatchEvent("click");
  const name = await page.innerText(".side .full-name");
  assert.notEqual(name, before);
  assert.equal(await page.getAttribute("[aria-selected=true] .name span", "title"), name);
  await click(page, "Metrics →");
  assert.equal(await page.innerText(".full-name"), name);
  assert.match(await page.innerText(".limit"), /\w+.*\./);
});

const vcopy = shared("workloads/mi300x_vcopy");
inBoth("the memory chart has every level", vcopy, "#metrics", async (page) => {
  const blocks = await page.locator(".memory h3:first-child").allInnerTexts();
  const near = ["LDS", "Vector L1", "Scalar L1", "Instruction cache"];
  assert.deepEqual(blocks, ["Compute units", ...near, "L2", "Fabric", "Memory"]);
});

const damaged = shared("workloads/mi200_multikernel_bad_counters");
inFile("impossible values stand out", damaged, "#metrics", async (page) => {
  assert.match(await page.locator(".light b.error").first().innerText(), /^! /);
});

/** Two GPUs. On the first, the first kernel does 128,000,000 FLOP in 100 µs, and moves 89.6 MB. */
const small = browser.folderWith({
  "sysinfo.csv": `hostname,workload_name,gpu_model,gpu_arch,cu_per_gpu,se_per_gpu,max_sclk,max_mclk,total_l2_chan,num_xcd,num_hbm_channels
host,small,MI210,gfx90a,100,8,1000,1000,2,1,32\n`,
  "pmc_perf.csv": `Kernel_Name,Dispatch_ID,GPU_ID,Grid_Size,Workgroup_Size,Start_Timestamp,End_Timestamp,\
GRBM_GUI_ACTIVE,SQ_WAVES,SQ_ACTIVE_INST_VALU,SQ_INSTS_VALU_FMA_F64,SQ_INSTS_VALU_ADD_F64,SQ_INSTS_VALU_MUL_F64,\
SQ_INSTS_VALU_TRANS_F64,TCC_EA_RDREQ_sum,TCC_EA_RDREQ_32B_sum,TCC_EA_WRREQ_sum,TCC_EA_WRREQ_64B_sum
${HOSTILE},0,0,65536,256,1000,101000,100000,1000,1000000,1000000,0,0,0,700000,0,700000,700000
spin,1,0,65536,256,201000,251000,50000,1000,4500000,0,0,0,0,0,0,0,0
spin,2,1,65536,256,301000,401000,100000,1000,7000000,0,0,0,0,100000,0,0,0\n`,
  "roofline.csv": "device,HBMBw,FP64Flops\n0,1000,9000\n1,1100,9900\n",
});

/**
 * @param {browser.Page} page
 * @param {string} name
 * @param {string | {index: number}} option
 */
async function choose(page, name, option) {
  await page.selectOption(`#choose-${name}`, option);
  await drawn(page);
}

inBoth("each GPU has its own roofs, and every kernel a row", small, "#roofline", async (page) => {
  const hbm = () => page.textContent(".roof.level-hbm text");
  assert.equal(await hbm(), "HBM 1,000 GB/s");
  assert.equal(await page.innerText(".side .full-name"), HOSTILE);
  assert.match(
    (await page.textContent(".kernel .level-hbm title")) ?? "",
    /1\.43 ops\/byte, 1,280/,
  );
  const names = (await cells(page, ".page > .card .table")).map((row) => row[0]);
  assert.deepEqual(names, [HOSTILE, "spin"]);
  await choose(page, "on", { index: 1 });
  assert.equal(await hbm(), "HBM 1,100 GB/s");
});

inBoth("metrics follow the GPU, the kernel and the unit", small, "#metrics", async (page) => {
  const row = async (/** @type {string} */ name) =>
    page.locator("tr", { hasText: name }).first().locator("td").nth(1).innerText();
  assert.equal(await page.innerText(".full-name"), HOSTILE);
  assert.match(await page.innerText(".limit"), /^Memory-bound: HBM bandwidth is at 88%/);
  assert.equal(await row("Vector ALU busy"), "10 %");
  await choose(page, "pick", "spin");
  assert.equal(await row("Vector ALU busy"), "90 %");
  await choose(page, "pick", "*");
  assert.equal(await row("Vector ALU busy"), "36.7 %");

  await choose(page, "on", { index: 1 });
  await page.fill("#find-metric", "chart.fabric_reads");
  assert.equal(await row("Reads"), "100,000");
  await choose(page, "per", "wave");
  assert.equal(await row("Reads"), "100");
  await page.fill("#find-metric", "2.1/IPC");
  assert.match((await cells(page, ".table"))[0].join(" "), /– .*SQ_INSTS/);
});

inBoth("without counters, each view names its set", EXAMPLE, "#roofline", async (page) => {
  assert.equal(await page.innerText(".empty pre"), "wavetap record --counters roofline -- PROGRAM");
  await press(page, "5");
  assert.equal(await page.innerText(".empty pre"), "wavetap record --counters full -- PROGRAM");
});

inBoth(
  "metrics have their meanings, and the baseline beside them",
  [small, "--baseline", small],
  "#metrics",
  async (page) => {
    assert.match(await page.innerText(".baseline"), /100 µs per run, against 100 µs now/);
    const [row] = await cells(page, ".light .table");
    assert(row[1]?.startsWith(`${row[3]} `), `${row}`);
    assert.equal(await page.locator(".meaning").first().isVisible(), false);
    await click(page, "Meanings");
    assert.match(await page.locator(".meaning").first().innerText(), /^[A-Z].{20,}\.$/);
    await press(page, "3");
    assert.match(await page.innerText(".side .limit"), /bound/i);
  },
);

const mi100 = shared("workloads/omniperf1_mi100_mixbench");
browser.inServer(
  "the diff's metrics can be searched by name",
  mixbench && mi100 && [mixbench, "--baseline", mi100],
  "#diff",
  async (page) => {
    await page.getByLabel("Find a metric").fill("L2 hit rate");
    await drawn(page);
    const names = (await cells(page, ".later .table")).map((row) => row[1]?.toLowerCase());
    assert.deepEqual([...new Set(names)], ["l2 hit rate"]);
  },
);

inBoth(
  "the overview's advice on kernels follows the filter",
  shared("more-profiles/compute-uncoalesced"),
  "#overview",
  async (page) => {
    const links = () => page.locator(".later .links a").allInnerTexts();
    assert((await links()).length > 0);
    await browser.filter(page, "no such kernel");
    assert.deepEqual(await links(), []);
  },
);

const nsight = shared("nvidia/mix_raw.csv");
const mixed = vcopy && nsight && [vcopy, nsight];
browser.inServer("each GPU has its vendor's terms", mixed, "#metrics", async (page) => {
  const terms = [];
  for (const index of [0, 1]) {
    await page.selectOption("#choose-on", { index });
    await drawn(page);
    terms.push((await page.innerText("main")).match(/\w+ fit on an? \w+/)?.[0]);
  }
  assert.deepEqual(terms.sort(), ["warps fit on an SM", "waves fit on a CU"]);
});
