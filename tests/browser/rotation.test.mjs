// A recording whose two passes took turns over four launches of one kernel.

import assert from "node:assert/strict";
import { cells, inBoth } from "./harness.mjs";

const [input, fragment] = [process.env.RECORDING ?? null, "#metrics?find=SQ_WAVES"];
inBoth("a metric says how many samples it has", input, fragment, async (page) => {
  assert.match(await page.locator(".masonry .table").first().innerText(), /Samples/);
  const [first] = await cells(page, ".masonry .table");
  assert.equal(first.at(-1), "2");
});
