// A program that compiles its kernels as it runs: no answer may grow with their number.

import assert from "node:assert/strict";
import { cells, click, filter, folderWith, inServer, press, text } from "./harness.mjs";

const KERNELS = Number(process.env.KERNELS ?? 20_000);

/** @param {number} slower Kernel `n` takes this many times `n + 1` nanoseconds. */
function trace(slower) {
  const rows = Array.from({ length: KERNELS }, (_, n) => {
    const start = 1e6 * (n + 1);
    return `KERNEL_DISPATCH,Agent ${n % 2},${n + 1},fused_${n}_x,${start},${start + slower * (n + 1)}\n`;
  });
  const header = "Kind,Agent_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n";
  return folderWith({ "1_kernel_trace.csv": header + rows.join("") });
}

inServer(
  "every view fetches little, and any kernel can be reached",
  [trace(2), "--baseline", trace(1)],
  "#overview",
  async (page) => {
    await press(page, "2", "8", "3");
    const first = async () => (await cells(page, ".table"))[0][0];
    assert.equal(await first(), `fused_${KERNELS - 1}_x`);
    assert.equal(await text(page, ".card h2"), `${KERNELS.toLocaleString("en-US")} kernels`);
    await click(page, "Total");
    assert.equal(await first(), "fused_0_x");
    await click(page, /^Show more/);
    assert.equal((await cells(page, ".table")).length, 1000);
    await filter(page, "fused_7777_");
    assert.equal(await first(), "fused_7777_x");
    const largest = await page.evaluate(() => {
      const requests = /** @type {PerformanceResourceTiming[]} */ (
        performance.getEntriesByType("resource")
      );
      return Math.max(...requests.map((it) => it.decodedBodySize));
    });
    assert(largest > 0 && largest < 1e6, `${largest} bytes`);
  },
);
