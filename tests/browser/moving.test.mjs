// The overview's answer, and moving between the views: what each keeps, and where links land.

import assert from "node:assert/strict";
import { join } from "node:path";
import {
  cells,
  click,
  drawn,
  filter,
  folderWith,
  inBoth,
  inFile,
  press,
  text,
} from "./harness.mjs";
import { plantedTrace } from "./planted.mjs";

const folder = folderWith({ "new.json": plantedTrace(900), "old.json": plantedTrace(450) });
const [planted, baseline] = ["new.json", "old.json"].map((name) => join(folder, name));

inBoth(
  "the overview opens with the answer, and one click reaches the line",
  planted,
  "#overview",
  async (page) => {
    assert.equal(await text(page, ".answer h2"), "A step takes 10.0 ms");
    assert.match(await text(page, ".answer .legend"), /host code 8\d\.\d%/);
    await click(page, "load_batch (train.py:12) →");
    assert.match(
      await text(page, "[role=status]"),
      /^load_batch \(train\.py:12\) 8\d\.\d ms, 9\d\.\d%/,
    );
    await page.getByLabel("Show").selectOption("gpu");
    await drawn(page);
    await click(page, "forward (train.py:20)");
    assert.match(await text(page, "[role=status]"), /21\.6 ms, 100\.0%/);
    await press(page, "1");
    await click(page, "A typical step →");
    assert.equal(await text(page, ".extent"), "10.0 ms in view");
  },
);

inBoth(
  "a selection has a sum, and flame graphs of its own",
  planted,
  "#timeline?range=0_30000000",
  async (page, { isFile }) => {
    assert.match(await text(page, ".sum"), /In all, 6 kernels and 5\.40 ms/);
    await filter(page, "nothing");
    assert.equal(await text(page, ".sum"), "The filter hides 6 kernels.");
    if (isFile) return;
    await click(page, "Flames →");
    assert.match(await text(page, "[role=status]"), /^5\.40 ms in all/);
  },
);

inBoth("each view keeps its state", planted, "#kernels", async (page) => {
  await click(page, "Mean");
  await press(page, "2", "w", "w");
  await page.getByLabel("Search slices").fill("gemm");
  await press(page, "Enter", "Escape");
  const shown = () =>
    Promise.all([
      text(page, ".extent"),
      text(page, ".panel"),
      page.getByLabel("Search slices").inputValue(),
    ]);
  const before = await shown();
  await press(page, "3");
  assert.equal(await text(page, "th[aria-sort]"), "Mean");
  await press(page, "2");
  assert.deepEqual(await shown(), before);
  await press(page, "t");
  assert.deepEqual(await shown(), before);
});

inBoth(
  "the way to the timeline lands on a launch, and each Enter counts",
  planted,
  "#kernels?pick=gemm",
  async (page) => {
    await click(page, "Timeline →");
    assert.equal(await text(page, ".panel .full-name"), "gemm");
    assert.equal(await text(page, "[role=status]"), "1 of 12 matches");
    await page.route(/timeline\/search/, (route) => setTimeout(() => route.continue(), 100));
    await page.getByLabel("Search slices").fill("gem");
    for (let count = 0; count < 4; count++) await page.keyboard.press("Enter");
    await drawn(page);
    assert.equal(await text(page, "[role=status]"), "5 of 12 matches");
    await page.getByLabel("Search slices").fill("scale");
    await press(page, "Enter");
    assert.equal(await text(page, "[role=status]"), "0 matches");
  },
);

inBoth(
  "the filter takes a name as shown, and agrees with its field",
  planted,
  "#kernels",
  async (page) => {
    for (const typed of ["scale<Half>(float*)", " scale<half> ", "gemm "]) {
      await filter(page, typed);
      assert.equal(await page.getByLabel("Filter kernels").inputValue(), typed);
      assert.equal((await cells(page, ".table")).length, 1);
    }
  },
);

inFile(
  "a letter after G is a key of the view",
  planted,
  "#timeline?time=0_10000000",
  async (page) => {
    await press(page, "g", "0");
    assert.equal(await page.getByLabel("GPU", { exact: true }).inputValue(), "");
    assert.match(await text(page, ".extent"), /^1\d\d ms/);
  },
);

inBoth(
  "a filter of the command is on every view",
  [planted, "--kernel", "gem", "--from", "20ms"],
  "#overview",
  async (page) => {
    for (const key of "123") {
      await press(page, key);
      assert.match(await text(page, ".partial"), /--kernel gem --from 20ms$/);
    }
  },
);

inBoth(
  "the diff names its baseline and follows the filter",
  [planted, "--baseline", baseline],
  "#diff",
  async (page) => {
    assert.equal(await text(page, ".card h2"), "old.json → new.json");
    assert.match(await text(page, ".outcome"), /^Kernel time: slower, \+100\.0%, beyond/);
    await filter(page, "gemm");
    assert.deepEqual(await page.locator(".tiles b").allInnerTexts(), [
      "5.40 ms",
      "10.8 ms",
      "+100.0%",
    ]);
  },
);

inBoth(
  "the kernels show their diagnosis and the baseline",
  [planted, "--baseline", baseline],
  "#kernels?pick=gemm",
  async (page) => {
    assert.match(await text(page, ".side .outcome"), /^Mean, 450 µs → 900 µs: slower, \+100\.0%/);
  },
);

const script = join(
  folderWith({ "train.py": `${"\n".repeat(11)}    batch = read(next(files))\n` }),
  "train.py",
);
const withSource = join(folderWith({ "trace.json": plantedTrace(900, script) }), "trace.json");
inBoth("the advice shows the text of its line", withSource, "#overview", async (page) => {
  assert.equal(await page.textContent(".answer .excerpt"), "12batch = read(next(files))");
  await click(page, "load_batch (train.py:12) →");
  assert.equal(
    await page.textContent(".excerpt [aria-current]"),
    "12    batch = read(next(files))",
  );
});
