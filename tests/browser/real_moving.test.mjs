// Moving through the viewer on real profiles: what each view keeps, and where links land.

import assert from "node:assert/strict";
import {
  click,
  clickLane,
  drawn,
  filter,
  inFile,
  inServer,
  isInSight,
  press,
  shared,
  text,
  wavetapJson,
} from "./harness.mjs";

const llama = shared("profiles/rocpd/r9700x4-llamacpp");
inServer(
  "the timeline keeps its state, and says what the filter hides",
  llama,
  "#timeline",
  async (page) => {
    await page.getByLabel("Search slices").fill("mul_mat");
    await press(page, "Enter", "Escape", "s", "s");
    const shown = () =>
      Promise.all([
        text(page, ".extent"),
        text(page, ".panel"),
        page.locator(".scroller").evaluate((it) => it.scrollTop),
      ]);
    const before = await shown();
    await press(page, "3", "2", "t");
    assert.deepEqual(await shown(), before);

    await press(page, "Escape", "0");
    await filter(page, "no such kernel");
    const box = await page.locator(".sticky canvas").boundingBox();
    assert(box);
    await page.mouse.move(box.x + 1, box.y + 40);
    await page.mouse.down();
    await page.mouse.move(box.x + box.width + 5, box.y + 40);
    await page.mouse.up();
    await drawn(page);
    // All but those in the first pixel.
    assert.match(await text(page, ".sum"), /^The filter hides 5,6\d\d kernels\.$/);
  },
);

const train100 = shared("nvidia/train100.json.gz");
inServer(
  "the way to the timeline lands on a launch of that kernel",
  train100,
  "#kernels",
  async (page) => {
    const [name, runs] = [await text(page, ".full-name"), await text(page, "tbody td.number")];
    await click(page, "Timeline →");
    assert.equal(await text(page, ".panel .full-name"), name);
    assert.equal(await text(page, "[role=status]"), `1 of ${runs} matches`);
  },
);

inFile(
  "a file says that its count of matches lacks the merged slices",
  train100,
  "#timeline?find=nvjet",
  async (page) => {
    assert.match(
      await text(page, "[role=status]"),
      /matches, not counting slices that this file has merged$/,
    );
    await press(page, "1");
    assert.match(await text(page, ".left-out"), /Searches and totals do not count merged slices/);
  },
);

const dlrm = shared("profiles/kineto/v100-8ranks-dlrm");
inServer(
  "a rank's link shows its GPU and threads, and the GPU has its own gaps",
  dlrm,
  "#overview",
  async (page) => {
    const { gpu } = wavetapJson("report", dlrm ?? "").job.ranks[7];
    await page.locator(".card:has(h2:text-is('Ranks')) a").nth(7).click();
    await drawn(page);
    const groups = await page.locator(".lanes .group").allInnerTexts();
    assert.match(groups[2], /rank 7/i);
    assert(!groups.some((name) => /rank [0-6]/i.test(name)));
    await press(page, "1");
    const gaps = wavetapJson("report", dlrm ?? "", "--gpu", gpu, "--top", "10").idle_gaps;
    const links = await page
      .locator(".card:has(h2:text-is('Longest idle gaps')) a")
      .evaluateAll((all) =>
        all.map((link) => link.getAttribute("href")?.match(/range=(\d+)_(\d+)/) ?? []),
      );
    assert.deepEqual(
      links.map(([, from, to]) => Number(to) - Number(from)),
      gaps.map((/** @type {{duration_ns: number}} */ gap) => gap.duration_ns),
    );
  },
);

inFile(
  "a bound is marked as one",
  shared("profiles/kineto/mi300x8-rank0-rccl"),
  "#overview",
  async (page) => {
    assert.match(await text(page, "main"), /≥ 2\.60 GB\/s/);
  },
);

inFile(
  "a pick follows to the metrics, which every kernel has",
  shared("workloads/omniperf1_mi200_mixbench"),
  "#roofline",
  async (page) => {
    const rows = page.locator(".listed tbody tr");
    const all = await rows.count();
    await rows.nth(all - 5).click();
    const chart = await page.locator(".roofline").boundingBox();
    assert(chart && chart.y > 0);
    const name = await text(page, ".full-name");
    await click(page, "Zoom to the kernel");
    assert.equal(await page.locator(".roofline .picked path").count(), 3);
    await press(page, "5");
    assert.equal(await text(page, ".full-name"), name);
    assert.equal(await page.locator(".memory").count(), 1);
    await click(page, "Roofline →");
    assert.equal(await rows.count(), all);
  },
);

inServer(
  "a gap's link and a reload land on the GPU and the slice",
  dlrm,
  "#overview",
  async (page) => {
    await page.getByLabel("GPU", { exact: true }).selectOption({ index: 5 });
    await drawn(page);
    await page.locator(".card:has(h2:text-is('Longest idle gaps')) a").first().click();
    await drawn(page);
    assert.match(await text(page, ".group.on-gpu"), /device 4/);
    assert(await isInSight(page, ".group.on-gpu"));

    await page.getByLabel("GPU", { exact: true }).selectOption("");
    await page.getByLabel("Search slices").fill("ProfilerStep");
    await press(page, "Enter", "Enter", "Enter", "Enter");
    const selected = await text(page, ".panel");
    const thread = selected.match(/thread \d+/)?.[0];
    await page.waitForURL(/slice=/);
    await page.waitForTimeout(300);
    await page.reload();
    await drawn(page);
    assert.equal(await text(page, ".panel"), selected);
    const [lane, scroller] = await Promise.all(
      [`.lane :text-is('${thread}')`, ".scroller"].map((it) => page.locator(it).boundingBox()),
    );
    assert(lane && scroller && lane.y >= scroller.y - 3 && lane.y < scroller.y + scroller.height);
  },
);

inServer("the panel does not cover a slice near the bottom", dlrm, "#timeline", async (page) => {
  const lane = ".lane :text-is('thread 59811')";
  const top = async () => (await page.locator(lane).boundingBox())?.y ?? 0;
  await page.setViewportSize({ width: 1280, height: Math.round(await top()) + 30 });
  await drawn(page);
  await clickLane(page, lane, 0.6);
  assert.match(await text(page, ".panel .full-name"), /^ProfilerStep/);
  assert((await top()) + 20 <= ((await page.locator(".panel").boundingBox())?.y ?? 0));
});

inFile(
  "an idle time that may be less is marked",
  shared("profiles/kineto/rocm-4ranks-merged"),
  "#overview",
  async (page) => {
    assert.match(await text(page, "main"), /≤ 87\.4 ms/);
  },
);

inServer(
  "on a planted case, two clicks reach the line to blame",
  shared("planted/hidden_sync.json.gz"),
  "#overview",
  async (page) => {
    await click(page, "step (planted.py:40) →");
    assert.match(await text(page, ".flames [aria-current]"), /planted\.py:40/);
  },
);
