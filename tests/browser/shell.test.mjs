// The overview, the table of kernels, and what all views share.

import assert from "node:assert/strict";
import * as browser from "./harness.mjs";

const { cells, click, drawn, EXAMPLE, HOSTILE, inBoth, inFile, inServer, press, shared } = browser;

inBoth("a click leads from a GPU to a kernel", EXAMPLE, "", async (page) => {
  assert.equal(await page.locator("main .page > *").first().getAttribute("class"), "card answer");
  assert.match(await page.innerText(".gpu"), /H200.*00:06\.0.*CUDA 0.*17\.7% busy.*41 kernels/s);
  await click(page, /H200/);
  assert.match(page.url(), /#kernels\?gpu=/);
  const figures = async () => (await cells(page, ".table")).map((row) => row.slice(0, 4));
  const rows = [
    ["iterate(float const*, float*, int)", "21", "242 ms", "99.9%"],
    ["normalize(float*)", "20", "229 µs", "0.1%"],
  ];
  assert.deepEqual(await figures(), rows);
  await click(page, "Total");
  await page.getByRole("cell", { name: "normalize" }).click();
  await page.reload();
  await drawn(page);
  assert.deepEqual(await figures(), rows.reverse());
  const bins = await page.locator(".histogram title").allTextContents();
  assert.equal(
    bins.reduce((sum, text) => sum + Number.parseInt(text, 10), 0),
    20,
  );
  assert.deepEqual((await cells(page, ".side .table"))[0].slice(0, 3), ["20", "4194304", "256"]);
});

const ranks = shared("profiles/kineto/v100-8ranks-dlrm");
inServer("one filter holds in all views, and keys set it", ranks, "#kernels", async (page) => {
  const runs = async () =>
    (await cells(page, ".table")).reduce((sum, row) => sum + Number(row[1]), 0);
  assert.equal(await runs(), 2104);
  await press(page, "g", "ArrowDown", "ArrowDown", "Escape");
  assert.equal(await runs(), 310);
  await press(page, "k");
  await page.keyboard.type("NCCL");
  await press(page, "Enter");
  const names = (await cells(page, ".table")).map((row) => row[0]);
  assert(names.length > 0 && names.every((name) => name?.startsWith("nccl")));
  await press(page, "2");
  assert.equal(await page.locator(".group.on-gpu").count(), 1);
  await press(page, "1");
  assert.equal(await page.locator(".gpu").count(), 1);
  assert.match(page.url(), /#overview\?gpu=.*&kernel=NCCL$/);
  await page.goBack();
  assert.match(page.url(), /#timeline/);
});

inFile("the theme follows the system until it is chosen", EXAMPLE, "", async (page) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  // The browser tells the page in a frame of its own choosing.
  await page.waitForSelector("html[data-theme=dark]");
  assert.notEqual(await background(), light);
  await press(page, "t", "3");
  assert.deepEqual([await background(), page.url().split("#")[1]], [light, "kernels?theme=light"]);
});

const idle = shared("profiles/rocprof-v1/mi300a-no-kernels/results.json");
inFile("a view without data names the command", idle, "#kernels", async (page) => {
  assert.equal(await page.innerText(".empty pre"), "wavetap record -- PROGRAM");
});

inFile(
  "a filter that leaves nothing can be cleared",
  EXAMPLE,
  "#kernels?kernel=x",
  async (page) => {
    await click(page, "Clear the filter");
    assert.equal((await cells(page, ".table")).length, 2);
  },
);

const event = { ph: "X", name: HOSTILE, pid: 1, tid: 1, ts: 10, dur: 50 };
const trace = {
  schemaVersion: 1,
  deviceProperties: [{ id: 0, name: HOSTILE }],
  traceEvents: [
    { ph: "M", name: "process_name", pid: 1, tid: 0, args: { name: HOSTILE } },
    { ph: "M", name: "thread_name", pid: 1, tid: 1, args: { name: HOSTILE } },
    { ...event, cat: "user_annotation" },
    { ...event, cat: "cuda_runtime", args: { correlation: 1 } },
    { ...event, cat: "kernel", pid: 0, ts: 70, args: { device: 0, stream: 7, correlation: 1 } },
  ],
};
const file = "<img src=x onerror=alert(1)>.json";
const hostile = `${browser.folderWith({ [file]: JSON.stringify(trace) })}/${file}`;
inBoth("names stay text", hostile, `#overview?kernel=${encodeURI(HOSTILE)}`, async (page) => {
  assert.equal(await page.innerText("h1"), file);
  assert.equal(await page.innerText(".gpu h2 a"), HOSTILE);
  await press(page, "3");
  assert.equal(await page.innerText(".full-name"), HOSTILE);
  await press(page, "2", "/");
  await page.keyboard.type("onerror");
  await press(page, "Enter");
  assert.equal(await page.innerText(".panel .full-name"), HOSTILE);
});
