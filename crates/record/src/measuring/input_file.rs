//! The input files of rocprof and rocprofv3: text with `pmc:` lines, or jobs in JSON or YAML.
//!
//! A group of counters in the file is not kept as a pass. All counters are planned together.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use regex::Regex;
use serde_json::{Map, Value};

use super::job::{Job, Measure, Scope, TraceOptions, parse_buffer_size, parse_number};

/// Listing every counter of an MI350, channel by channel, takes a tenth of this.
const MOST_BYTES: u64 = 1 << 20;

/// What an input file asks for.
#[derive(Debug, Default)]
pub struct InputFile {
    /// Never empty.
    pub jobs: Vec<Job>,
    /// The names of the settings that wavetap ignores.
    pub ignored: Vec<String>,
}

impl InputFile {
    /// Detects the format from the contents.
    pub fn read(path: &Path) -> Result<Self, String> {
        let read = || {
            let (file, mut text) = (File::open(path).map_err(|it| it.to_string())?, String::new());
            let decoded =
                encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
            decoded.take(MOST_BYTES).read_to_string(&mut text).map_err(|it| it.to_string())?;
            if text.len() as u64 == MOST_BYTES {
                return Err("it is over 1 MiB, too large for a list of counters".to_owned());
            }
            Self::parse(&text)
        };
        read().map_err(|reason| format!("cannot use {}: {reason}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let starts_jobs =
            |line: &str| line.trim_start().starts_with(['{', '[']) || line.starts_with("jobs");
        let file = if text.lines().any(starts_jobs) {
            Self::of_jobs(text)?
        } else {
            Self::of_lines(text)?
        };
        if file.jobs.is_empty() {
            return Err("it names no counters; add a line such as `pmc: SQ_WAVES`".to_owned());
        }
        Ok(file)
    }

    /// `gpu:`, `range:` and `kernel:` are as in rocprof's `test/tool/tool.cpp`.
    fn of_lines(text: &str) -> Result<Self, String> {
        let (mut counters, mut scope) = (Vec::new(), Scope::default());
        for (line, number) in text.lines().zip(1..) {
            let line = line.split('#').next().unwrap_or_default().trim();
            let wrong = |example: &str| format!("line {number} should be like {example}");
            let (key, value) = line.split_once(':').unwrap_or((line, ""));
            match (&*key.trim().to_ascii_lowercase(), value.trim()) {
                ("" | "pmc" | "gpu" | "range" | "kernel", "") => {}
                ("pmc", value) => counters.extend(words(value).map(str::to_owned)),
                ("gpu", value) => {
                    let indices: Result<_, _> = words(value).map(str::parse).collect();
                    scope.gpus = Some(indices.map_err(|_| wrong("`gpu: 0 2`"))?);
                }
                ("range", value) => {
                    let range = range_from_zero(value).ok_or_else(|| wrong("`range: 0:4`"))?;
                    scope.dispatches = Some(range.into());
                }
                ("kernel", value) => {
                    let parts: Vec<_> = words(value).map(regex::escape).collect();
                    scope.include = Some(pattern(&parts.join("|"))?);
                }
                _ => return Err(wrong("`pmc: SQ_WAVES`, or start with gpu:, range: or kernel:")),
            }
        }
        let job =
            (!counters.is_empty()).then_some(Job { measure: Measure::Counters(counters), scope });
        Ok(Self { jobs: job.into_iter().collect(), ignored: Vec::new() })
    }

    /// The keys are the options of `rocprofv3.py`.
    fn of_jobs(text: &str) -> Result<Self, String> {
        let root: Value = match text.trim_start().starts_with('{') {
            true => serde_json::from_str(text).map_err(|it| it.to_string())?,
            false => serde_yaml_ng::from_str(text).map_err(|it| it.to_string())?,
        };
        let mut file = Self::default();
        for job in root["jobs"].as_array().ok_or("it has no list called `jobs`")? {
            file.add_job(job.as_object().ok_or("each job must be a table of settings")?)?;
        }
        file.ignored.sort();
        file.ignored.dedup();
        Ok(file)
    }

    fn add_job(&mut self, settings: &Map<String, Value>) -> Result<(), String> {
        let (mut counters, mut scope) = (Vec::new(), Scope::default());
        let (mut traces, mut options) = (false, TraceOptions::default());
        for (key, value) in settings.iter().map(|(key, value)| (key, flattened(value))) {
            let mut set = || {
                match &*key.to_ascii_lowercase() {
                    _ if value.is_empty() => {}
                    "pmc" | "pmc_groups" => counters.extend(words(&value).map(str::to_owned)),
                    "kernel_include_regex" => scope.include = Some(pattern(&value)?),
                    "kernel_exclude_regex" => scope.exclude = Some(pattern(&value)?),
                    "kernel_iteration_range" => scope.launches = Some(value.parse()?),
                    "advanced_thread_trace" => traces = value == "true",
                    "att_target_cu" => options.compute_unit = Some(parse_number(&value)?),
                    "att_shader_engine_mask" => {
                        options.shader_engines = Some(parse_number(&value)?)
                    }
                    "att_simd_select" => options.simds = Some(parse_number(&value)?),
                    "att_buffer_size" => options.buffer_bytes = Some(parse_buffer_size(&value)?),
                    _ => self.ignored.push(key.clone()),
                }
                Ok(())
            };
            set().map_err(|reason: String| format!("{key}: {reason}"))?;
        }
        let counts = (!counters.is_empty()).then_some(Measure::Counters(counters));
        let measures = counts.into_iter().chain(traces.then_some(Measure::Instructions(options)));
        self.jobs.extend(measures.map(|measure| Job { measure, scope: scope.clone() }));
        Ok(())
    }
}

/// The names in a list of counters or sets.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| it.is_whitespace() || it == ',' || it == ';').filter(|it| !it.is_empty())
}

fn pattern(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| error.to_string())
}

/// `3` is one dispatch, `3:` all from there on, and `3:5` ends before 5.
fn range_from_zero(text: &str) -> Option<std::ops::Range<u64>> {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let range = match text.split_once(':') {
        None => number(text)?..number(text)?.checked_add(1)?,
        Some((first, "")) => number(first)?..u64::MAX,
        Some((first, end)) => number(first)?..number(end)?,
    };
    Some(range).filter(|range| !range.is_empty())
}

/// Lists may be given as text, and text as a list.
fn flattened(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(flattened).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measuring::job::merged;

    fn counters(job: &Job) -> &[String] {
        match &job.measure {
            Measure::Counters(words) => words,
            Measure::Instructions(_) => &[],
        }
    }

    #[test]
    fn rocprofs_lines_are_one_job() {
        let text = "# waves\r\nPMC : A, B  # two\r\n\r\npmc:C[3]\r\nrange: 1 : 4\r\ngpu: 0 2\r\nkernel: f(int) g\r\n";
        let [job] = &InputFile::parse(text).unwrap().jobs[..] else { panic!() };
        assert_eq!(counters(job), ["A", "B", "C[3]"]);
        assert_eq!(
            (&job.scope.dispatches, &job.scope.gpus),
            (&Some((1..4).into()), &Some(vec![0, 2]))
        );
        assert!(job.scope.has_kernel("void f(int)") && !job.scope.has_kernel("fint"));
        assert_eq!(["3", "3:", "3:3"].map(range_from_zero), [Some(3..4), Some(3..u64::MAX), None]);
    }

    #[test]
    fn rocprof_computes_empty_filters_filter_nothing() {
        let jobs = InputFile::parse("pmc: A\n\ngpu:\nrange:\nkernel:\n").unwrap().jobs;
        assert!(!jobs[0].scope.names_kernels() && jobs[0].scope.dispatches.is_none());
    }

    #[test]
    fn json_and_yaml_say_the_same() {
        let json = r#"{"jobs": [{"pmc": ["A", "B"]}, {"pmc": ["C"], "output_format": ["csv"]},
            {"pmc": ["D"], "kernel_exclude_regex": "x", "kernel_iteration_range": "[1,[3-4]]"},
            {"advanced_thread_trace": true, "att_shader_engine_mask": "0x3"}]}"#;
        let yaml = "---\njobs:\n- pmc: [A, B]\n- pmc: C\n  output_format: csv\n- pmc:\n  - D\n  \
            kernel_exclude_regex: x\n  kernel_iteration_range: [1, 3-4]\n\
            - advanced_thread_trace: true\n  att_shader_engine_mask: 3\n";
        for file in [json, yaml].map(|text| InputFile::parse(text).unwrap()) {
            let [all, some, trace] = &merged(&file.jobs)[..] else { panic!("{file:?}") };
            assert_eq!([all, some].map(|job| counters(job).join(" ")), ["A B C", "D"]);
            assert_eq!(some.scope.launches, "1,3-4".parse().ok());
            assert!(!some.scope.has_kernel("x"));
            assert!(
                matches!(trace.measure, Measure::Instructions(it) if it.shader_engines == Some(3))
            );
            assert_eq!(file.ignored, ["output_format"]);
        }
    }

    #[test]
    fn what_is_wrong_is_named() {
        for (text, words) in [
            ("", "names no counters"),
            ("pmc: A\nSQ_WAVES", "line 2"),
            ("pmc: A\nrange: 4:2", "line 2"),
            ("{\"jobs\": [", "line 1"),
            ("jobs: 3", "no list"),
            ("jobs:\n- kernel_include_regex: '('", "kernel_include_regex"),
        ] {
            let reason = InputFile::parse(text).unwrap_err();
            assert!(reason.contains(words), "{text}: {reason}");
        }
    }
}
