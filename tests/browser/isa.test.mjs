// The view of instructions.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  click,
  drawn,
  EXAMPLE,
  folderWith,
  HOSTILE,
  inBoth,
  inServer,
  isInSight,
  press,
  shared,
  wavetapJson,
} from "./harness.mjs";

/** @typedef {import("playwright-core").Page} Page */

const PICKED = "#listing [aria-selected=true]";

/** @param {Page} page */
const picked = (page) => page.locator(`${PICKED} .text`).textContent();

/** Two sampled dispatches of `hot` and one of `cold`, with source, and a kernel without samples. */
function sampled() {
  const source = join(folderWith({}), "k.hip");
  writeFileSync(source, `float x = from[i];\n  to[i] = x; // ${HOSTILE}\n}\n`);
  const kernels = ["hot", "hot", `cold${HOSTILE}`, "unsampled"].map(
    (name, row) =>
      `KERNEL_DISPATCH,Agent 2,${row + 1},"${name}",${1000 * row + 1},${1000 * row + 9}`,
  );
  const samples = [
    `1,s_waitcnt vmcnt(0),${source}:2`,
    `2,s_waitcnt vmcnt(0),${source}:2`,
    `2,"global_load_dword v0, v1, off",${source}:1`,
    `3,s_nop ${HOSTILE},/${HOSTILE}.h:7`,
  ].map((row) => `5,${row}`);
  return folderWith({
    "1_kernel_trace.csv": ["Kind,Agent_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp"]
      .concat(kernels, "")
      .join("\n"),
    "1_pc_sampling_host_trap.csv": ["Sample_Timestamp,Dispatch_Id,Instruction,Instruction_Comment"]
      .concat(samples, "")
      .join("\n"),
  });
}

/** A listing of 20,000 instructions, with its wait near the end and a stretch that never ran. */
function long() {
  const rows = Array.from({ length: 20_000 }, (_, at) => {
    const hits = at >= 10 && at < 60 ? 0 : 1;
    const text = { 19000: "global_load_dword v0", 19900: "s_waitcnt vmcnt(0)" }[at];
    return `1,${4 * at},${text ?? `v_mov_b32 v${at}`},${hits},${at === 19900 ? 9e5 : 4 * hits},0,0,`;
  });
  const header = "CodeObj,Vaddr,Instruction,Hitcount,Latency,Stall,Idle,Source";
  return folderWith({ "stats.csv": [header, ...rows, ""].join("\n") });
}

const MI100 = shared("thread-traces/gfx908_rocprofv2_csv");
inBoth("the MI100 table opens at its stall, with no scrolling", MI100, "", async (page) => {
  await page.setViewportSize({ width: 1280, height: 640 });
  await page.reload();
  await drawn(page);
  assert.match((await page.locator(".verdict").textContent()) ?? "", /96% .* s_waitcnt vmcnt\(0\)/);
  assert.match((await page.locator(PICKED).textContent()) ?? "", /^96\.2%.*s_waitcnt vmcnt\(0\)/);
  assert.match((await page.locator(".tied").textContent()) ?? "", /global_load_dwordx2.*96\.2%/);
  for (const selector of [".verdict", PICKED, ".tied"]) assert(await isInSight(page, selector));

  const [arrow, load, wait] = await Promise.all(
    [".arrow.own", ".tied", PICKED].map((selector) => page.locator(selector).boundingBox()),
  );
  assert(arrow && load && wait);
  assert(arrow.y > load.y && arrow.y < load.y + load.height);
  assert(arrow.y + arrow.height > wait.y && arrow.y + arrow.height < wait.y + wait.height);
});

inBoth(
  "keys walk the listing and its ties, and the URL keeps the pick",
  MI100,
  "#isa",
  async (page) => {
    await press(page, "[");
    assert.match((await picked(page)) ?? "", /^global_load_dwordx2/);
    await press(page, "]", "ArrowDown");
    assert.match((await picked(page)) ?? "", /^global_store_dwordx2/);
    await press(page, "ArrowUp", ".");
    await page.reload();
    await drawn(page);
    assert.equal(await picked(page), "s_waitcnt lgkmcnt(0)");
  },
);

inBoth("a click leads from a kernel to its hottest line", sampled(), "#kernels", async (page) => {
  await page.locator("tr.pickable", { hasText: "hot" }).click();
  await click(page, "Instructions →");
  assert.equal(await picked(page), "s_waitcnt vmcnt(0)");
  const line = await page.locator(".source [aria-current]").textContent();
  assert.equal(line, `66.7%2  to[i] = x; // ${HOSTILE}`);
  await click(page, /float x/);
  assert.equal(await picked(page), "global_load_dword v0, v1, off");

  await click(page, "Kernels →");
  await page.getByLabel("Filter kernels").fill("unsampled");
  await page.waitForURL(/unsampled/);
  await click(page, "Instructions →");
  assert.match((await page.locator(".empty pre").textContent()) ?? "", /--kernel unsampled --/);
});

inBoth("each dispatch can be chosen, and names stay text", sampled(), "#isa", async (page) => {
  await page.locator("#choose-trace").selectOption({ index: 1 });
  await drawn(page);
  assert.equal(await picked(page), `s_nop ${HOSTILE}`);
  assert.match((await page.locator(".source .hint").textContent()) ?? "", /could not be read/);
});

inServer(
  "a long listing is folded, searched and never built whole",
  long(),
  "#isa",
  async (page) => {
    assert(await isInSight(page, PICKED));
    assert((await page.locator("#listing .row").count()) < 100);
    await press(page, "Home");
    await page.getByText("50 instructions not run").click();
    assert(await isInSight(page, "#instruction-12"));
    await press(page, "/");
    await page.keyboard.type("v12345");
    await press(page, "Enter");
    assert.equal(await picked(page), "v_mov_b32 v12345");
    assert(await isInSight(page, PICKED));
  },
);

inServer("a profile without instructions says how to get them", EXAMPLE, "#isa", async (page) => {
  assert.match((await page.locator(".empty pre").textContent()) ?? "", /record --instructions/);
});

const RAW = shared("thread-traces/gfx950_rocprofv3_fill");
inBoth(
  "waves are zoomed down to one instruction, which a click picks",
  RAW,
  "#isa",
  async (page) => {
    const { dispatches, instructions } = wavetapJson("isa", RAW ?? "");
    assert.equal(await picked(page), instructions[0].text ?? instructions[0].outline);
    assert.match((await page.locator(".waves h2").textContent()) ?? "", /^4 waves over/);
    assert.equal(dispatches[0].waves, 4);

    const box = await page.locator(".waves canvas").boundingBox();
    assert(box);
    const point = /** @type {const} */ ([box.x + 0.6 * box.width, box.y + box.height - 5]);
    await page.mouse.move(...point);
    await press(page, ..."wwwwwwwwwwww");
    await page.locator(".waves[aria-busy=true]").waitFor({ state: "detached" });
    assert.match(page.url(), /cycles=/);
    const tooltip = page.locator(".waves .tooltip");
    for (let x = point[0]; !(await tooltip.isVisible()) && x > box.x; x -= 10) {
      await page.mouse.move(x, point[1]);
    }
    const [, address] =
      (await tooltip.textContent())?.match(/^\d+ cycles? \S.* at (0x\w+?)SIMD 3/) ?? [];
    await page.mouse.down();
    await page.mouse.up();
    assert.equal(await page.locator(`${PICKED} .address`).textContent(), address);
    await press(page, "0");
    assert.doesNotMatch(page.url(), /cycles=/);
  },
);

inBoth("source lines are ranked, and a link to one picks it", sampled(), "#isa", async (page) => {
  const ranking = page.locator("aside div:has(> h3:text-is('Source lines')) .row");
  assert.deepEqual(await ranking.allTextContents(), ["66.7%k.hip:2", "33.3%k.hip:1"]);
  const line = (await page.locator(".source h2").first().getAttribute("title")) ?? "";
  await page.goto(new URL(`#isa?line=${encodeURIComponent(line)}:1`, page.url()).href);
  await drawn(page);
  assert.equal(await picked(page), "global_load_dword v0, v1, off");
});

inBoth(
  "the baseline stands beside the instructions",
  [sampled(), "--baseline", sampled()],
  "#isa",
  async (page) => {
    const rows = page.locator("aside div:has(> h3:has-text('Against')) .row");
    assert.deepEqual((await rows.allTextContents()).slice(0, 1), ["all1.50 → 1.50"]);
  },
);

inBoth(
  "at 1280 × 720 no heading overprints and no source is cut",
  sampled(),
  "#isa",
  async (page) => {
    await page.setViewportSize({ width: 1280, height: 720 });
    const overflowing = await page
      .locator(".headings > span, .source .text")
      .evaluateAll((all) =>
        all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.textContent),
      );
    assert.deepEqual(overflowing, []);
  },
);

inServer(
  "32 waves have readable lanes, and one can be enlarged",
  shared("thread-traces/gfx1200_tg_gemm1024"),
  "#isa",
  async (page) => {
    await page.setViewportSize({ width: 1280, height: 720 });
    await drawn(page);
    const canvas = page.locator(".waves canvas");
    const height = async () => (await canvas.boundingBox())?.height ?? 0;
    const before = await height();
    assert(before >= 16 * 12);
    await canvas.click({ position: { x: 70, y: 28 } });
    assert.equal(await height(), before + 16);
    // It waits for memory nearly all the time, which is drawn as a line along the lane's bottom.
    const orange = await canvas.evaluate((/** @type {HTMLCanvasElement} */ element) =>
      [28, 46].map((y) => {
        const { data } = element.getContext("2d")?.getImageData(200, y, 800, 1) ?? { data: [] };
        return [...data].filter((red, at) => at % 4 === 0 && red - data[at + 2] > 100).length;
      }),
    );
    assert(orange[0] < 100 && orange[1] > 500, `${orange}`);
    await click(page, "Fit all");
    assert((await height()) < before);
  },
);
