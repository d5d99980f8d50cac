// The program's steps. The slow ones stand out.

import { shade, soft } from "./recorded.js";

/** @type {TrackKind} */
export const steps = {
  isRecorded: false,
  colour({ category }) {
    if (category === "slow_step") return shade(0.72, 0.16, 30);
    return soft(category === "warm_up" ? 0 : 0.06, 255);
  },
};
