//! Whether a profile has all the ranks of its job.

use std::collections::BTreeSet;

use crate::units::{counted, grouped, listed};
use crate::{Finding, Process, Severity};

/// A finding for the ranks that are not among `processes`. It is not stored with the profile, since
/// the other ranks may later be opened along with it.
pub fn missing_ranks<'a>(processes: impl Iterator<Item = &'a Process>) -> Option<Finding> {
    let (mut present, mut size, mut is_recording) = (BTreeSet::new(), 0, false);
    for process in processes {
        present.extend(process.rank);
        size = process.world_size.unwrap_or(0).max(size);
        is_recording |= process.environment.is_some();
    }
    present.retain(|rank| *rank < size);
    // The gaps between the ranks that are present.
    let firsts = [0].into_iter().chain(present.iter().map(|rank| rank + 1));
    let gaps = firsts.zip(present.iter().copied().chain([size])).filter(|(first, end)| first < end);
    let words: Vec<_> = gaps
        .map(|(first, end)| match end - first {
            1 => first.to_string(),
            _ => format!("{first}-{}", end - 1),
        })
        .collect();
    if words.is_empty() || present.is_empty() {
        return None;
    }
    let missing = u64::from(size) - present.len() as u64;
    let advice = match is_recording {
        true => {
            "A missing rank used no GPU, was not started under wavetap, or could not reach \
             the profile's folder."
        }
        false => "Name the files of all ranks to see the whole job.",
    };
    let message = format!(
        "The job has {}, and the profile lacks {}: {} {}. {advice}",
        counted(size.into(), "rank", "ranks"),
        grouped(missing),
        if missing == 1 { "rank" } else { "ranks" },
        listed(&words, 10),
    );
    // Whoever opens the trace of one rank knows that there are others.
    let is_meant = present.len() == 1 && !is_recording && size > 2;
    let severity = if is_meant { Severity::Info } else { Severity::Warning };
    Some(Finding::new(severity, "rank_missing", message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(ranks: &[u32], size: u32) -> Option<Finding> {
        let process = |rank: &u32| Process {
            rank: Some(*rank),
            world_size: Some(size),
            ..Process::default()
        };
        missing_ranks(Vec::from_iter(ranks.iter().map(process)).iter())
    }

    #[test]
    fn the_ranks_that_are_not_there_are_named() {
        assert_eq!(finding(&[1, 0, 1], 2), None);
        let some = finding(&[0, 2, 3, 7], 8).unwrap();
        assert!(some.message.contains("lacks 4: ranks 1 and 4-6."), "{}", some.message);
        assert_eq!(some.severity, Severity::Warning);
        let all_but_one = finding(&[0], u32::MAX).unwrap();
        assert!(all_but_one.message.contains("ranks 1-4294967294."));
        assert_eq!(all_but_one.severity, Severity::Info);
    }
}
