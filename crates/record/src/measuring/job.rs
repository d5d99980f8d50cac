//! What a user wants measured.

use std::ops::Range;
use std::str::FromStr;

use regex::Regex;

/// One thing to measure, on some dispatches.
#[derive(Clone, Debug)]
pub struct Job {
    pub measure: Measure,
    pub scope: Scope,
}

/// Counters or instructions, which cannot share a run.
#[derive(Clone, Debug)]
pub enum Measure {
    /// The names of counters and of sets.
    Counters(Vec<String>),
    /// A thread trace on AMD, and PC samples on NVIDIA.
    Instructions(TraceOptions),
}

/// How to record instructions. `None` for the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TraceOptions {
    /// The compute unit of each engine whose instructions are traced.
    pub compute_unit: Option<u32>,
    /// A bit for each shader engine to trace.
    pub shader_engines: Option<u32>,
    /// A bit mask of SIMDs on gfx9, and the index of one SIMD on later architectures.
    pub simds: Option<u32>,
    pub buffer_bytes: Option<u64>,
    /// Cycles between two PC samples.
    pub sample_period: Option<u64>,
}

/// Which dispatches a [`Job`] is about.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The kernel name must match this.
    pub include: Option<Regex>,
    /// The kernel name must not match this.
    pub exclude: Option<Regex>,
    /// Indices among all the dispatches of a process.
    pub dispatches: Option<Numbers>,
    /// Indices among the launches of each kernel on each GPU.
    pub launches: Option<Numbers>,
    /// Indices among the GPUs of the program's HSA runtime.
    pub gpus: Option<Vec<usize>>,
}

impl Scope {
    pub(crate) fn has_kernel(&self, name: &str) -> bool {
        self.include.as_ref().is_none_or(|pattern| pattern.is_match(name))
            && !self.exclude.as_ref().is_some_and(|pattern| pattern.is_match(name))
    }

    pub(crate) fn names_kernels(&self) -> bool {
        self.include.is_some() || self.exclude.is_some()
    }

    /// Fills each unset field from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            include: self.include.or(other.include),
            exclude: self.exclude.or(other.exclude),
            dispatches: self.dispatches.or(other.dispatches),
            launches: self.launches.or(other.launches),
            gpus: self.gpus.or(other.gpus),
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        let patterns =
            |it: &Self| [&it.include, &it.exclude].map(|it| it.as_ref().map(Regex::to_string));
        patterns(self) == patterns(other)
            && (&self.dispatches, &self.launches, &self.gpus)
                == (&other.dispatches, &other.launches, &other.gpus)
    }
}

/// Merges the counter jobs that have the same scope, so that they can share passes.
pub(crate) fn merged(jobs: &[Job]) -> Vec<Job> {
    let mut all = Vec::<Job>::new();
    for Job { measure, scope } in jobs.iter().cloned() {
        let counts = |job: &&mut Job| {
            matches!(job.measure, Measure::Counters(_)) && job.scope.is_same(&scope)
        };
        match (all.iter_mut().find(counts), measure) {
            (Some(Job { measure: Measure::Counters(words), .. }), Measure::Counters(more)) => {
                words.extend(more)
            }
            (_, measure @ Measure::Counters(_)) => all.push(Job { measure, scope }),
            // Trace only the first launch by default: a trace takes megabytes, and launches are
            // mostly alike.
            (_, measure) if scope.dispatches.is_none() && scope.launches.is_none() => {
                all.push(Job {
                    measure,
                    scope: Scope { launches: Some(Numbers::from(0..1)), ..scope },
                });
            }
            (_, measure) => all.push(Job { measure, scope }),
        }
    }
    all
}

/// Zero-based ranges of dispatch indices. Users write them from 1, as in `2,5-8,20-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbers(pub(crate) Vec<Range<u64>>);

impl From<Range<u64>> for Numbers {
    fn from(range: Range<u64>) -> Self {
        Self(vec![range])
    }
}

impl FromStr for Numbers {
    type Err = String;

    /// Also accepts rocprofv3's brackets around the ranges.
    fn from_str(text: &str) -> Result<Self, String> {
        let range = |word: &str| {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            let last = if last.trim().is_empty() { u64::MAX } else { last.trim().parse().ok()? };
            Some(first.trim().parse::<u64>().ok()?.checked_sub(1)?..last)
                .filter(|it| !it.is_empty())
        };
        let words = text.split(['[', ']', ',']).filter(|word| !word.trim().is_empty());
        let ranges: Option<Vec<_>> = words.map(range).collect();
        ranges.filter(|all| !all.is_empty()).map(Self).ok_or_else(|| {
            format!("{text:?} is not a list of numbers from 1 on, such as 3, 2-5, 10- or 1,4-6")
        })
    }
}

/// A number or a mask, in decimal or after `0x`.
pub fn parse_number(text: &str) -> Result<u32, String> {
    let number = match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => text.parse(),
    };
    number.map_err(|_| format!("{text:?} is not a 32-bit number, such as 3 or 0xf"))
}

/// The size of a trace buffer, such as `64MiB`.
pub fn parse_buffer_size(text: &str) -> Result<u64, String> {
    let size = parse_number(text).map(u64::from).or_else(|_| parse_size::parse_size(text));
    size.ok()
        .filter(|size| (1_000_000..1 << 32).contains(size))
        .ok_or_else(|| format!("{text:?} is not a size from 1MB to under 4GiB, such as 512MB"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_count_from_one_and_include_their_end() {
        assert_eq!("2, 5-8,20-".parse(), Ok(Numbers(vec![1..2, 4..8, 19..u64::MAX])));
        assert_eq!("[1, [3-4]]".parse(), Ok(Numbers(vec![0..1, 2..4])));
        for wrong in ["", "0", "5-3", "-3", "a", "1-2-3"] {
            assert!(wrong.parse::<Numbers>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_buffer_has_a_unit_or_is_given_as_to_rocprofv3() {
        assert_eq!(["0x6000000", "96MiB"].map(parse_buffer_size), [Ok(96 << 20), Ok(96 << 20)]);
        assert!(parse_buffer_size("256").is_err() && parse_buffer_size("4GiB").is_err());
    }
}
