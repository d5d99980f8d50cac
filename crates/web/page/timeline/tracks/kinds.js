// The kinds of lane, by the `kind` that the server gives each. A new one is a file and a line here.

import { criticalPath } from "./critical_path.js";
import { recorded } from "./recorded.js";
import { sensor } from "./sensor.js";
import { stack } from "./stack.js";
import { steps } from "./steps.js";

const KINDS = new Map([
  ["critical_path", criticalPath],
  ["sensor", sensor],
  ["stack", stack],
  ["steps", steps],
]);

/** @param {Lane | undefined} lane */
export function kindOf(lane) {
  return KINDS.get(lane?.kind ?? "") ?? recorded;
}
