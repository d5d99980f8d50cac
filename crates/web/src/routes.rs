//! The routes that the page may request. Every response is a result of `analysis`, as JSON.

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wavetap_analysis::isa::Excerpt;
use wavetap_analysis::summary::Summary;
use wavetap_query::Selection;
use wavetap_timeline::index::{Direction, Label, Layout, Spot, Window};

use crate::Viewer;
use crate::choice::searchable;
use crate::survey::Has;

/// More pixels than any screen has across, with the margins that the page asks for.
pub const MOST_STEPS: u64 = 32 << 10;
const MOST_ROWS: usize = 1024;
/// More than this would hide the slices.
const MOST_ARROWS: usize = 300;
const MOST_TOTALS: usize = 2000;

/// Why a request failed.
#[derive(Debug)]
pub enum Refusal {
    NotFound,
    BadQuestion(String),
    Failed(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Profile<'a> {
    title: &'a str,
    summary: &'a Summary,
    timeline: &'a Layout,
    #[serde(flatten)]
    has: Has,
    has_diff: bool,
    /// The name of the baseline profile.
    baseline: Option<&'a str>,
    /// The options that left a part of the profile out.
    filters: Vec<String>,
    /// The source code around the lines that the advice names.
    pub sources: Vec<Excerpt<'a>>,
    /// What an HTML file lacks, in whole sentences.
    left_out: &'a [String],
}

#[derive(Deserialize)]
struct FrameQuestion {
    rows: Numbers,
    from: u64,
    to: u64,
    resolution: u64,
}

#[derive(Deserialize)]
struct LabelsQuestion {
    ids: Numbers,
}

#[derive(Deserialize)]
struct SliceQuestion {
    row: usize,
    ordinal: u64,
}

#[derive(Deserialize)]
struct SearchQuestion {
    rows: Numbers,
    text: String,
    row: usize,
    ordinal: u64,
    start: u64,
    direction: Direction,
    /// Only kernels that match the page's kernel filter are found. If it is set and `text` is
    /// empty, no other slice is found.
    #[serde(default)]
    kernel: String,
    /// Whether `kernel` is a whole name.
    #[serde(default)]
    whole: bool,
}

impl SearchQuestion {
    fn wanted(&self) -> impl Fn(&Label) -> bool + use<> {
        let (text, part) = (searchable(&self.text), searchable(&self.kernel));
        let whole = self.whole.then(|| self.kernel.clone());
        move |label| {
            let name = searchable(&label.name);
            let is_kept = match &whole {
                _ if label.category != "kernel" => part.is_empty() || !text.is_empty(),
                Some(whole) => label.name == *whole,
                None => name.contains(&part),
            };
            is_kept && name.contains(&text)
        }
    }
}

#[derive(Deserialize)]
struct TotalsQuestion {
    rows: Numbers,
    from: u64,
    to: u64,
}

impl Viewer {
    pub(crate) fn profile<'a>(&'a self, left_out: &'a [String], with_source: bool) -> Profile<'a> {
        let (summary, timeline) = (&self.survey.summary, self.survey.timeline.layout());
        let places = summary.explanation.advice.iter().filter_map(|advice| advice.source.as_ref());
        let lines = places.filter_map(|place| place.file.as_deref().zip(place.line));
        Profile {
            sources: Excerpt::of(lines, with_source),
            title: &self.title,
            summary,
            timeline,
            has: self.survey.has,
            has_diff: self.baseline.is_some(),
            baseline: self.baseline.as_ref().map(|baseline| &*baseline.title),
            filters: self.filters(),
            left_out,
        }
    }

    fn filters(&self) -> Vec<String> {
        let Selection { gpus, kernel, from, to, .. } = &self.query.selection;
        let options = [
            gpus.as_ref().map(|gpus| format!("--gpu {gpus}")),
            kernel.as_ref().map(|kernel| format!("--kernel {kernel}")),
            from.map(|from| format!("--from {from:?}")),
            to.map(|to| format!("--to {to:?}")),
        ];
        options.into_iter().flatten().collect()
    }

    pub(crate) fn answer(&self, route: &str, query: &str) -> Result<String, Refusal> {
        let timeline = &self.survey.timeline;
        match route {
            "profile" => json(self.profile(&[], true)),
            "kernels" | "kernels/diagnosis" => self.answer_about_kernels(route, query),
            "diff" => self.answer_with_diff(query),
            "flames" => self.answer_with_flames(query),
            "timeline/frame" => {
                let FrameQuestion { rows, from, to, resolution } = parse(query)?;
                let rows = rows.below(timeline.row_count());
                if rows.len() > MOST_ROWS
                    || to.saturating_sub(from) / resolution.max(1) > MOST_STEPS
                {
                    return Err(Refusal::BadQuestion(format!(
                        "a frame has at most {MOST_ROWS} rows and {MOST_STEPS} steps of time"
                    )));
                }
                let window =
                    Window { time: from..to, resolution_ns: resolution, most_arrows: MOST_ARROWS };
                json(timeline.frame(&rows, &window)?)
            }
            "timeline/labels" => {
                let (LabelsQuestion { ids }, labels) = (parse(query)?, timeline.labels());
                json(ids.below(labels.len()).iter().map(|id| &labels[*id]).collect::<Vec<_>>())
            }
            "timeline/slice" => {
                let SliceQuestion { row, ordinal } = parse(query)?;
                json(timeline.slice(row, ordinal)?)
            }
            "timeline/search" => {
                let question: SearchQuestion = parse(query)?;
                let wanted = question.wanted();
                let SearchQuestion { rows, row, ordinal, start, direction, .. } = question;
                let rows = rows.below(timeline.row_count());
                json(timeline.search(&rows, wanted, Spot(row, ordinal, start), direction)?)
            }
            "timeline/totals" => {
                let TotalsQuestion { rows, from, to } = parse(query)?;
                json(timeline.totals(&rows.below(timeline.row_count()), from..to, MOST_TOTALS)?)
            }
            "roofline" | "metrics" | "metrics/kernel" | "metrics/baseline" => {
                self.answer_from_counters(route, query)
            }
            "isa" | "isa/listing" | "isa/waves" => self.instructions()?.answer(route, query),
            _ => Err(Refusal::NotFound),
        }
    }
}

pub fn parse<T: DeserializeOwned>(query: &str) -> Result<T, Refusal> {
    serde_urlencoded::from_str(query).map_err(|error| Refusal::BadQuestion(error.to_string()))
}

pub fn json(result: impl Serialize) -> Result<String, Refusal> {
    Ok(serde_json::to_string(&result).map_err(io::Error::from)?)
}

/// Numbers and ranges of numbers, written as `0-3.7.9-12`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Numbers(Vec<(usize, usize)>);

impl TryFrom<String> for Numbers {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let stretches = text.split_terminator('.').map(|it| it.split_once('-').unwrap_or((it, it)));
        let parsed = stretches.map(|(first, last)| Ok((first.parse()?, last.parse()?)));
        parsed.collect::<Result<_, _>>().map(Self)
    }
}

impl Numbers {
    /// The distinct numbers below `limit`, sorted.
    fn below(mut self, limit: usize) -> Vec<usize> {
        self.0.sort_unstable();
        let mut numbers = Vec::new();
        for (first, last) in self.0 {
            let next = numbers.last().map_or(0, |number| number + 1);
            numbers.extend(first.max(next)..last.saturating_add(1).min(limit));
        }
        numbers
    }
}
