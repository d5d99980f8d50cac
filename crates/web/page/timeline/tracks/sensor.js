// A GPU's clock, power, temperature or memory: each slice is as high as its value.

import { toggle } from "../../parts.js";
import { setting } from "../../state.js";
import { soft } from "./recorded.js";

/** Off by default while the critical path is singled out, since they would push its lanes apart. */
function isOn() {
  return (setting("sensors") ?? (setting("path") === "highlighted" ? "off" : "on")) === "on";
}

/** @type {TrackKind} */
export const sensor = {
  isRecorded: false,
  control: () => toggle("Sensors", "sensors", isOn()),
  hides: () => !isOn(),
  colour: ({ args }) => soft(0.09, args[0]?.[1] === "throttled_percent" ? 25 : 230),
  level: ({ args }, { peak }) =>
    Number(args.find(([key]) => key === "value")?.[1]) / Math.max(1, peak ?? 0),
};
