// The timeline, by mouse and by keys.

import assert from "node:assert/strict";
import * as browser from "./harness.mjs";

const { cells, drawn, EXAMPLE, inBoth, inServer, press, shared } = browser;

/** @param {import("playwright-core").Page} page */
async function selection(page) {
  return [await page.innerText(".panel .tag"), await page.innerText(".panel .full-name")];
}

/**
 * Drags from one share of the width to another.
 * @param {import("playwright-core").Page} page
 * @param {number} from
 * @param {number} to
 */
async function drag(page, from, to) {
  const box = await page.locator(".sticky canvas").boundingBox();
  assert(box);
  await page.mouse.move(box.x + from * (box.width - 1), box.y + box.height - 20);
  await page.mouse.down();
  await page.mouse.move(box.x + to * (box.width - 1), box.y + box.height - 20, { steps: 3 });
  await page.mouse.up();
  await drawn(page);
}

inBoth(
  "a search leads to a kernel, and its arrow to the launch",
  EXAMPLE,
  "#timeline",
  async (page) => {
    await press(page, "/");
    await page.keyboard.type("NORMAL");
    await press(page, "Enter", "Escape");
    assert.equal(await page.getByRole("status").innerText(), "1 of 20 matches");
    assert.deepEqual(await selection(page), ["kernel", "normalize(float*)"]);
    await press(page, "[");
    assert.deepEqual(await selection(page), ["call", "cudaLaunchKernel"]);
    await press(page, "]", ",");
    assert.deepEqual(await selection(page), ["gpu memcpy", "host_to_device"]);
    await press(page, ".", ".", "f");
    assert.deepEqual(await selection(page), ["kernel", "iterate(float const*, float*, int)"]);

    await page.waitForURL(/time=.*slice=/);
    await page.waitForTimeout(300);
    const before = [await page.innerText(".extent"), await page.innerText(".panel")];
    await page.reload();
    await drawn(page);
    assert.deepEqual([await page.innerText(".extent"), await page.innerText(".panel")], before);

    await press(page, "Escape");
    assert(await page.isHidden(".panel"));
    await browser.clickLane(page, ".lane.on-gpu", 0.5);
    assert.deepEqual(await selection(page), ["kernel", "iterate(float const*, float*, int)"]);
  },
);

inServer(
  "Perfetto's keys zoom and pan",
  EXAMPLE,
  "#timeline?time=600000000_1500000000",
  async (page) => {
    await press(page, "w");
    assert.equal(await page.innerText(".extent"), "600 ms in view");
    await press(page, "d", "d", "a");
    await page.waitForURL(/time=840000000_1440000000/);
    await press(page, "s");
    assert.equal(await page.innerText(".extent"), "900 ms in view");
    await press(page, "0");
    assert.equal(await page.innerText(".extent"), "1.82 s in view");
  },
);

inBoth("a selected stretch has its totals", EXAMPLE, "#timeline", async (page) => {
  await drag(page, 0, 1.01);
  assert.deepEqual(
    (await cells(page, ".panel")).slice(0, 3).map((row) => row.slice(2, 5)),
    [
      ["iterate(float const*, float*, int)", "21", "242 ms"],
      ["host_to_device", "20", "77.1 ms"],
      ["normalize(float*)", "20", "229 µs"],
    ],
  );
});

const twoGpus = shared("profiles/nsys/h100x2-trimmed/h100_2gpu_1s.sqlite");
inServer("the totals of a real trace have every kernel", twoGpus, "#timeline", async (page) => {
  assert.equal(await page.locator(".group.on-gpu").count(), 2);
  await drag(page, 0, 1.01);
  const kernels = (await cells(page, ".panel")).filter((row) => row[1] === "kernel");
  assert.equal(
    kernels.reduce((sum, row) => sum + Number(row[3]?.replace(",", "")), 0),
    3442,
  );
});
