// A GPU's clock, power, temperature or memory: each slice is as high as its value.

import { soft } from "./recorded.js";

/** @type {TrackKind} */
export const sensor = {
  isRecorded: false,
  colour: ({ args }) => soft(0.09, args[0]?.[1] === "throttled_percent" ? 25 : 230),
  level: ({ args }, { peak }) =>
    Number(args.find(([key]) => key === "value")?.[1]) / Math.max(1, peak ?? 0),
};
