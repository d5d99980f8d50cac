// The frames of a host thread. They can fill a screen, so they can be switched off.

import { toggle } from "../../parts.js";
import { setting } from "../../state.js";
import { hueOf, soft } from "./recorded.js";

/**
 * Stacks are off by default in a job, since they would push the ranks far apart.
 * @param {Context} context
 */
function isOn({ profile, filter }) {
  const isJob = (profile.summary.job?.ranks.length ?? 0) > 1 && filter.gpu === null;
  return (setting("stacks") ?? (isJob ? "off" : "on")) === "on";
}

/** @type {TrackKind} */
export const stack = {
  isRecorded: true,
  colour: ({ name }) => soft(0.03, hueOf(name)),
  control: (context) => toggle("Stacks", "stacks", isOn(context)),
  hides: (_lane, _own, context) => !isOn(context),
};
