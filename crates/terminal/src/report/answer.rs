//! The top of the report: how long a step takes, why, and what each fix is worth.

use std::fmt::{self, Formatter};

use wavetap_analysis::explain::{
    Advice, Capture, CriticalPath, Explanation, PartKind, Step, WhatIf, short_name,
};
use wavetap_analysis::host::Source;
use wavetap_profile::units::{counted, duration, grouped};

use super::Report;
use crate::advice::{self, Entry};
use crate::text::{left_out, paragraph};

/// Parts of a step below this share are not mentioned.
const LEAST_SHARE: f64 = 0.02;

/// A cause with its line: `load_batch at step (train.py:12)`.
pub fn named(name: &str, source: Option<&Source>) -> String {
    short_name(name) + &source.map(|source| format!(" at {source}")).unwrap_or_default()
}

impl Report<'_> {
    pub(super) fn answer(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Explanation {
            step: Some(step),
            critical_path: Some(path),
            advice_withheld,
            what_if,
            ..
        } = &self.summary.explanation
        else {
            return Ok(());
        };
        writeln!(f)?;
        step.capture.iter().try_for_each(|it| self.paragraph(f, &chosen_capture(it)))?;
        if let Some(reason) = advice_withheld {
            let has_some = !self.summary.explanation.advice.is_empty();
            let scope = if has_some {
                "Advice is given only on single kernels."
            } else {
                "No advice is given."
            };
            self.paragraph(f, &format!("{} {scope} {reason}", length_of(step)))?;
            return if has_some { self.advice(f, step, path) } else { Ok(()) };
        }
        let share = |ns: u64| ns as f64 / path.total_ns as f64;
        let waits_ns = step.idle_ns.min(path.host_ns() / step.count);
        let of_what = if step.is_uneven() { "on average" } else { "of it" };
        let waits = (share(waits_ns * step.count) >= LEAST_SHARE)
            .then(|| format!(" The GPU waits for the host for {} {of_what}.", duration(waits_ns)));
        self.paragraph(f, &(length_of(step) + &waits.unwrap_or_default()))?;
        let parts = path.parts.iter().filter(|part| share(part.ns) >= LEAST_SHARE);
        let parts = Vec::from_iter(
            parts.map(|it| format!("{} {:.0}%", it.kind.phrase(), 100.0 * share(it.ns))),
        );
        let flop =
            step.flop_utilisation.map(|it| format!(" FLOP utilisation: {:.1}%.", 100.0 * it));
        self.paragraph(
            f,
            &format!("Critical path: {}.{}", parts.join(", "), flop.unwrap_or_default()),
        )?;
        self.slow_steps(f, step)?;
        match what_if {
            Some(what_if) => self.paragraph(f, &supposed(what_if, step))?,
            None => self.advice(f, step, path)?,
        }
        match (&path.assumptions[..], self.top) {
            ([], _) => Ok(()),
            (all, Some(_)) | (all @ [_], _) => {
                all.iter().try_for_each(|it| self.paragraph(f, &format!("Assumed: {it}")))
            }
            _ => writeln!(f, "Some waits are not recorded; `--top 10` lists what was assumed."),
        }
    }

    fn paragraph(&self, f: &mut Formatter<'_>, text: &str) -> fmt::Result {
        paragraph(f, text, "  ", self.width)
    }

    fn slow_steps(&self, f: &mut Formatter<'_>, step: &Step) -> fmt::Result {
        let whole_ns = step.mean_ns.saturating_mul(step.count) as f64;
        let grave = step
            .slow
            .iter()
            .filter(|it| self.top.is_some() || it.cause.ns as f64 >= LEAST_SHARE * whole_ns);
        for (slow, index) in grave.take(self.top.unwrap_or(1)).zip(0..) {
            let others = (index == 0 && step.slow_count > 1)
                .then(|| format!(", the slowest of {} slow ones,", grouped(step.slow_count)));
            let [time, offset, extra] =
                [slow.duration_ns, slow.offset_ns, slow.cause.ns].map(duration);
            let (number, others, cause) = (
                slow.step,
                others.unwrap_or_default(),
                named(&slow.cause.name, slow.cause.source.as_ref()),
            );
            self.paragraph(
                f,
                &format!(
                    "Step {number} (at {offset}){others} took {time}, with {extra} more in {cause}."
                ),
            )?;
        }
        Ok(())
    }

    fn without_advice(&self, step: &Step, path: &CriticalPath) -> String {
        let bound = &path.bound;
        let mut text = match path.parts.first().map(|part| part.kind) {
            Some(PartKind::Kernel) => format!(
                "{bound} To see why, run `wavetap metrics`, which needs counters (`record --counters full`)."
            ),
            Some(PartKind::Transfer) => {
                format!("{bound} Keep the data on the GPU, or overlap the copies with kernels.")
            }
            _ => format!("No advice. {bound}"),
        };
        // Healthy steps say nothing about a run that is mostly something else.
        let totals = &self.summary.totals;
        let rest_ns = totals.work_span_ns.unwrap_or(0).saturating_sub(path.total_ns);
        if step.repeats && !step.is_excerpt && totals.paused_ns == 0 && rest_ns > path.total_ns / 2
        {
            let rest = duration(rest_ns);
            text += &format!(" Another {rest} is outside these steps, such as set-up and warm-up.");
        }
        text
    }

    fn advice(&self, f: &mut Formatter<'_>, step: &Step, path: &CriticalPath) -> fmt::Result {
        let Explanation { advice: all, with_all_advice, .. } = &self.summary.explanation;
        if all.is_empty() {
            return self.paragraph(f, &self.without_advice(step, path));
        }
        let shown = &all[..all.len().min(self.top.unwrap_or(4))];
        let entry = |advice: &Advice| {
            let range = advice.range.as_deref().map(short_name);
            let range = range.filter(|it| !advice.message.contains(&format!("\"{it}\"")));
            let range = range.map(|it| format!("In {it}. "));
            let place = advice.source.as_ref().map(|it| format!("At {it}. ")).or(range);
            Entry {
                saving_ns: Some(advice.saving.saving_per_step_ns.unsigned_abs()),
                saving_share: Some(advice.saving.saving_share),
                sentences: [
                    format!("{}.", advice.message),
                    format!("{}{}.", place.unwrap_or_default(), advice.fix),
                ],
            }
        };
        self.table(f, &advice::table(shown.iter().map(entry), self.width))?;
        left_out(f, shown.len(), all.len(), "more")?;
        match with_all_advice.filter(|_| all.len() > 1) {
            Some(all) => writeln!(
                f,
                "With all of these, {} would take {}.",
                subject(step),
                duration(all.new_step_ns)
            ),
            None => Ok(()),
        }
    }
}

fn subject(step: &Step) -> &'static str {
    if step.repeats { "a step" } else { "the work" }
}

fn length_of(step: &Step) -> String {
    let time = duration(step.mean_ns);
    let excerpt = if step.is_excerpt {
        format!(", from {} on", duration(step.offset_ns))
    } else {
        String::new()
    };
    if !step.repeats {
        return format!("The work has no repeating steps, and takes {time}{excerpt}.");
    }
    let warm_up = (step.warm_up > 0 && !step.is_excerpt)
        .then(|| format!(", after {} of warm-up", step.warm_up));
    let marks = step
        .range
        .as_ref()
        .map(|range| format!(", marked by \"{}\"", crate::text::clipped(range, 40)));
    let count = counted(step.count, "step", "steps");
    let usual = step
        .is_uneven()
        .then(|| format!(" on average, but typically {}", duration(step.median_ns)));
    format!(
        "A step takes {time}{} ({count}{}{excerpt}{}).",
        usual.unwrap_or_default(),
        marks.unwrap_or_default(),
        warm_up.unwrap_or_default()
    )
}

/// Which capture the steps are from, and how to see another.
fn chosen_capture(&Capture { number, count, other_ns }: &Capture) -> String {
    let [from, to] = other_ns.map(|ns| ns as f64 / 1e9);
    format!(
        "This is capture {number} of {count}, which has the most work. For another, add --from \
         {from:.3} --to {to:.3}."
    )
}

fn supposed(what_if: &WhatIf, step: &Step) -> String {
    let WhatIf { suppositions, description, unmatched, saving } = what_if;
    let mut sentences =
        Vec::from_iter(unmatched.iter().map(|it| format!("Nothing in the steps matches {it}.")));
    if unmatched.len() < suppositions.len() {
        let direction = if saving.saving_ns < 0 { "more" } else { "less" };
        let (gain, share) =
            (duration(saving.saving_per_step_ns.unsigned_abs()), 100.0 * saving.saving_share.abs());
        sentences.push(format!(
            "{}, {} would take {}: {gain} {direction} ({share:.0}%).",
            description.replacen('w', "W", 1),
            subject(step),
            duration(saving.new_step_ns)
        ));
        sentences.extend((step.recording_cost_ns > 0).then(|| {
            format!("That leaves out the {} that recording adds.", duration(step.recording_cost_ns))
        }));
    }
    sentences.join(" ")
}
