//! From the words that a user gave to the names of counters.

use indexmap::IndexSet;

use super::PlanError;
use super::sets::{self, Content, Metric};
use crate::Catalogue;
use crate::resolve::accumulator_suffix;

/// What was asked for.
pub(super) struct Request<'w> {
    /// Each counter once, in the order given, with sets expanded.
    pub names: IndexSet<String>,
    pub sets: Vec<Content<'w>>,
}

pub(super) fn read<'w>(
    catalogue: &Catalogue,
    words: &'w [impl AsRef<str>],
    metrics: &[Metric],
) -> Result<Request<'w>, PlanError> {
    let (mut names, mut sets) = (IndexSet::new(), Vec::new());
    let mut previous = "";
    for word in words.iter().map(|word| word.as_ref().trim()).filter(|word| !word.is_empty()) {
        let impossible = |reason: &str| PlanError::Impossible {
            name: word.to_owned(),
            arch: catalogue.arch.clone(),
            reason: reason.to_owned(),
        };
        if let Some(suffix) = accumulator_suffix(word) {
            // rocprof's way to integrate a level: this counter, right after it.
            let level = catalogue.hardware(previous).filter(|(level, _)| level.block == "SQ");
            if level.is_none() || accumulator_suffix(previous).is_some() {
                return Err(impossible(
                    "it must come right after the SQ counter that it integrates",
                ));
            }
            names.insert(format!("{previous}_{suffix}"));
        } else if catalogue.get(word).is_none()
            && let Some(set) = Content::named(word, metrics)
        {
            let counters = catalogue.set_counters(set, metrics);
            if counters.is_empty() {
                return Err(impossible("the GPU has none of the counters in that set"));
            }
            names.extend(counters);
            sets.push(set);
        } else {
            names.insert(word.to_owned());
        }
        previous = word;
    }
    if names.is_empty() { Err(PlanError::Empty) } else { Ok(Request { names, sets }) }
}

impl Catalogue {
    /// The counter or set that `word` is most likely a typo for.
    pub fn suggest(&self, word: &str) -> Option<String> {
        const LONGEST_NAME: usize = 200;
        if word.len() > LONGEST_NAME {
            return None;
        }
        let (word, instance) = word.split_at(word.find('[').unwrap_or(word.len()));
        let word = word.to_ascii_uppercase();
        let names = self.counters().map(|counter| counter.name.as_str()).chain(sets::names());
        let distance = |name: &str| strsim::osa_distance(&word, &name.to_ascii_uppercase());
        let (distance, name) = names.map(|name| (distance(name), name)).min()?;
        let instance = if self.hardware(name).is_some() { instance } else { "" };
        (distance <= word.len().div_ceil(4)).then(|| format!("{name}{instance}"))
    }
}
