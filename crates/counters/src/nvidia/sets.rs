//! Named sets and plans on NVIDIA. CUPTI replays each kernel as often as its metrics need, so a
//! plan is one run of the program whatever it holds.

use indexmap::IndexSet;

use super::capability;
use crate::plan::sets::{self, Content, Metric};
use crate::{Catalogue, Pass, Plan, PlanError, metrics};

const SETS: &str = include_str!("../../data/nvidia/sets.txt");
const AVAILABILITY: &str = include_str!("../../data/nvidia/availability.txt");
/// Rates are over the time that CUPTI measured, so every plan has it.
const DURATION: &str = "gpu__time_duration.sum";

fn lines(file: &'static str) -> impl Iterator<Item = &'static str> {
    file.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// `a{b,c}` is `ab` and `ac`.
fn expand(pattern: &str) -> Vec<String> {
    let parts =
        pattern.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)));
    let Some((start, (choices, end))) = parts else { return vec![pattern.to_owned()] };
    choices.split(',').flat_map(|choice| expand(&format!("{start}{choice}{end}"))).collect()
}

/// `dram__bytes` of `dram__bytes.sum`.
fn base(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

impl Catalogue {
    /// Whether a metric of our sets can be collected on this architecture. A metric without a
    /// suffix exists only in Nsight Compute.
    fn has_on_nvidia(&self, name: &str) -> bool {
        // sm_101 and sm_110 are the same chip.
        let own = capability(&self.arch).map(|number| if number == 101 { 110 } else { number });
        let rules_out = |line: &str| {
            let mut words = line.split_whitespace();
            expand(words.next().unwrap_or_default()).iter().any(|it| it == base(name))
                && words.all(|number| number.parse().ok() != own)
        };
        match self.counters.is_empty() {
            _ if base(name) == name => false,
            true => !lines(AVAILABILITY).any(rules_out),
            false => self.listed_as(name).is_some(),
        }
    }

    /// The listed metric that differs from `name` at most in its suffix.
    fn listed_as(&self, name: &str) -> Option<&str> {
        self.counters.keys().map(String::as_str).find(|listed| base(listed) == base(name))
    }

    /// The metrics of `wavetap metrics`, each with those of its alternatives that the chip has.
    pub(crate) fn nvidia_metrics(&self) -> Vec<Metric> {
        let definitions = metrics::MetricSet::for_arch("sm_90").unwrap_or_default();
        let metric = |mut need: metrics::Need| {
            need.counters.retain(|name| self.has_on_nvidia(name));
            let table = definitions.get(&need.id)?.table;
            (!need.counters.is_empty()).then(|| Metric::new(need, table, Vec::new()))
        };
        metrics::needs("sm_90").into_iter().filter_map(metric).collect()
    }

    pub(crate) fn nvidia_set(
        &self,
        name: &str,
        content: Content,
        metrics: &[Metric],
    ) -> Vec<String> {
        let wanted = metrics.iter().filter(|metric| content.has(metric));
        let mut names: IndexSet<_> = wanted.flat_map(|metric| metric.counters.clone()).collect();
        let mut is_inside = false;
        for line in lines(SETS) {
            match line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                Some(set) => is_inside = set == name || matches!(content, Content::AllMetrics),
                None if is_inside => {
                    names.extend(expand(line).into_iter().filter(|it| self.has_on_nvidia(it)))
                }
                None => {}
            }
        }
        if !names.is_empty() {
            names.insert(DURATION.to_owned());
        }
        names.into_iter().collect()
    }

    pub(crate) fn nvidia_plan(&self, words: &[impl AsRef<str>]) -> Result<Plan, PlanError> {
        let (metrics, mut names) = (self.nvidia_metrics(), IndexSet::new());
        for word in words.iter().map(|word| word.as_ref().trim()).filter(|word| !word.is_empty()) {
            let Some(content) = Content::named(word, &metrics) else {
                names.insert(self.nvidia_name(word)?);
                continue;
            };
            let set = self.nvidia_set(&word.to_ascii_lowercase(), content, &metrics);
            if set.is_empty() {
                let reason = match content {
                    Content::AllHardware => {
                        "the GPU has thousands of counters; use `full` for those that wavetap uses"
                    }
                    _ => "the GPU has none of the counters in that set",
                };
                return Err(self.impossible_on_nvidia(word, reason));
            }
            names.extend(set);
        }
        if names.is_empty() {
            return Err(PlanError::Empty);
        }
        names.insert(DURATION.to_owned());
        let pass = Pass { events: Vec::new(), values: names.into_iter().collect() };
        Ok(Plan { passes: vec![pass], fewest_possible: 1, split: Vec::new() })
    }

    /// The full name of a metric. CUPTI checks the suffix later, inside the profiled program.
    fn nvidia_name(&self, word: &str) -> Result<String, PlanError> {
        if super::is_nsights_own(word) {
            return Err(
                self.impossible_on_nvidia(word, "only Nsight Compute has it, and CUPTI does not")
            );
        }
        let may_exist = self.counters.is_empty() && word.contains("__");
        match (self.listed_as(word), base(word) == word) {
            (Some(listed), true) => Ok(listed.to_owned()),
            (Some(_), false) => Ok(word.to_owned()),
            (None, false) if may_exist => Ok(word.to_owned()),
            (None, true) if may_exist => {
                Err(self.impossible_on_nvidia(word, "add a suffix, such as .sum or .ratio"))
            }
            (None, _) => {
                let known = self.counters.keys().map(|name| base(name)).chain(sets::names());
                let near = |name: &&str| name.len().abs_diff(base(word).len()) < 8;
                let distances =
                    known.filter(near).map(|name| (strsim::osa_distance(base(word), name), name));
                let nearest = distances
                    .min()
                    .filter(|(distance, _)| *distance <= base(word).len().div_ceil(4));
                let suggestion =
                    nearest.map(|(_, name)| format!("{name}{}", &word[base(word).len()..]));
                Err(PlanError::Unknown {
                    name: word.to_owned(),
                    arch: self.arch.clone(),
                    suggestion,
                })
            }
        }
    }

    fn impossible_on_nvidia(&self, word: &str, reason: &str) -> PlanError {
        PlanError::Impossible { name: word.into(), arch: self.arch.clone(), reason: reason.into() }
    }
}
