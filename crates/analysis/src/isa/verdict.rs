//! What holds a kernel back, in a sentence.

use wavetap_profile::units::figure;

use super::causes::Cause;
use super::{CauseCost, InstructionCost};

/// A second cause is named if the first has less than this share, and the second has at least a
/// fifth of the first's.
const CLEAR_SHARE: f64 = 0.6;

/// With fewer samples, the shares are off by ten points or more in one run of twenty.
const FEW_SAMPLES: u64 = 100;

/// `causes` are sorted costliest first. `worst` is the index in `rows` of the instruction that
/// contributes most to the first cause, and `part` is its contribution.
pub fn sentence(
    causes: &[CauseCost],
    (worst, part): (usize, u64),
    rows: &[InstructionCost],
    (total, unit): (u64, &str),
) -> String {
    let (first, row) = (&causes[0], &rows[worst]);
    let (phrase, share) = (first.cause.phrase(), part as f64 / total as f64);
    let mut text = phrase[..1].to_uppercase() + &phrase[1..];
    text += &format!(" takes {} of the {unit}", percent(first.share));
    let place = if [Cause::Idle, Cause::Start].contains(&first.cause) { "before" } else { "at" };
    text += &if first.cause == Cause::Arbitration {
        ".".to_owned()
    } else if share >= first.share * 0.995 {
        format!(", all {place} `{}`", row.name())
    } else if share >= first.share / 10.0 {
        format!(", {} {place} `{}`", percent(share), row.name())
    } else {
        ", spread over many instructions.".to_owned()
    };
    if !text.ends_with('.') {
        if let Some(source) = &row.program_source {
            text += &format!(" ({})", source.rsplit('/').next().unwrap_or(source));
        }
        text += &awaited(worst, rows).filter(|_| place == "at").unwrap_or_default();
        text += ".";
    }
    if let Some(second) = causes.get(1)
        && first.share < CLEAR_SHARE
        && second.share >= first.share / 5.0
    {
        text += &format!(" Next is {}, at {}.", second.cause.phrase(), percent(second.share));
    }
    if unit == "samples" && total < FEW_SAMPLES {
        text += &format!(" The sample count is only {total}, so the shares are rough.");
    }
    text
}

fn awaited(wait: usize, rows: &[InstructionCost]) -> Option<String> {
    let row = &rows[wait];
    let slowest = row.waits_for.iter().map(|at| rows[*at].kind).min()?;
    let tied: Vec<_> = row.waits_for.iter().filter(|at| rows[**at].kind == slowest).collect();
    // The wait lasts until the most recently issued instruction finishes.
    let last = tied.iter().rfind(|at| ***at < wait).or(tied.last())?;
    let each = row.hits.filter(|hits| *hits > 0 && row.latency.is_some());
    let each = each.map(|hits| format!(" {} cycles", figure(row.cost as f64 / hits as f64)));
    let each = each.unwrap_or_default();
    let others = match tied.len() - 1 {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Some(format!(", which waits{each} for `{}`{others}", rows[**last].name()))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
