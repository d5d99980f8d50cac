//! Counters and instructions on AMD GPUs. The real aqlprofile builds the commands, and the virtual
//! GPUs answer them with planted counts and with streams.

mod choice_of_rocm;
mod counters;
mod instructions;
mod passes;
mod refusals;
mod rocprofv3;
mod rotation;

use std::io;
use std::path::PathBuf;

use serde_json::Value;
use wavetap_profile::{Batch, Catalog, Columns, CountedDispatch, Counters, Sink};
use wavetap_virtual_node::{Arch, Gpu, Node, Rocm, test_tool};

use crate::harness::*;

// Events, and what one GPU has of their blocks.
const SQ_WAVES: u32 = 4;
const TCC_HIT: u32 = 17;
const TCC_MISS: u32 = 19;
const ENGINES: u64 = 8;
const CHANNELS: u32 = 32;

/// One more than a pass of the L2 cache holds.
const TWO_PASSES: &str = "SQ_WAVES,TCC_HIT_sum,TCC_MISS_sum,TCC_REQ_sum,TCC_READ_sum,TCC_WRITE_sum";

fn waves(gpu: &Gpu, workgroups: u64) -> Option<f64> {
    Some((ENGINES * gpu.planted_count(SQ_WAVES, 0, workgroups)) as f64)
}

fn all_channels(gpu: &Gpu, event: u32, workgroups: u64) -> f64 {
    (0..CHANNELS).map(|channel| gpu.planted_count(event, channel, workgroups)).sum::<u64>() as f64
}

/// The program that does what its arguments say, unless there is no aqlprofile to test with.
fn launches() -> Option<PathBuf> {
    Some(source("launches.hip", Rocm::with_aqlprofile()?).executable())
}

fn launches_for(arch: Arch) -> Option<PathBuf> {
    Some(source("launches.hip", Rocm::with_aqlprofile()?).archs([arch]).executable())
}

fn with_tracer(node: &Node, options: &str) -> Recorder {
    Recorder::on(node).with_recent_llvm().options(&["--backend", "tracer"]).options(&words(options))
}

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

/// What a recording has stored.
#[derive(Default)]
pub struct Measured {
    pub catalog: Catalog,
    batches: Vec<Counters>,
}

impl Sink for Measured {
    fn columns(&self) -> Columns {
        Columns::EVENTS.and_counters()
    }

    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        if let Batch::Counters(counters) = batch {
            self.batches.push(counters.clone());
        }
        Ok(())
    }
}

impl Measured {
    /// Each counted dispatch with its value of a counter, by the dispatch's number and GPU.
    fn rows(&self, counter: &str) -> Vec<(CountedDispatch, Option<f64>)> {
        let name = self.catalog.names.find(counter);
        let mut rows = Vec::new();
        for batch in &self.batches {
            let column = name.and_then(|name| batch.column(name));
            let value = |row: usize| column.map(|it| it.values[row]).filter(|it| !it.is_nan());
            rows.extend(batch.dispatches.iter().enumerate().map(|(row, it)| (*it, value(row))));
        }
        rows.sort_by_key(|(row, _)| (row.number, self.catalog[row.dispatch.lane.gpu].gpu.kfd_node));
        rows
    }

    pub fn values(&self, counter: &str) -> Vec<Option<f64>> {
        self.rows(counter).into_iter().map(|(_, value)| value).collect()
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.rows("").into_iter().map(|(row, _)| row.number).collect()
    }
}

impl Recorder {
    /// Debian's cannot disassemble gfx950, which would be a finding.
    fn with_recent_llvm(self) -> Self {
        self.env("WAVETAP_DISASSEMBLER", test_tool("llvm-22/bin/llvm-objdump").unwrap_or_default())
    }
}

impl Recording {
    pub fn measured(&self) -> Measured {
        let (mut all, profile) = (Measured::default(), self.folder.path().join("profile"));
        all.catalog = wavetap_query::read(&[profile], &mut all).unwrap();
        all
    }

    /// What an analysis gives as JSON.
    pub fn analysis(&self, command: &str) -> Value {
        serde_json::from_str(&self.wavetap(&[command, "profile", "--json"])).unwrap()
    }
}

/// The entry of a list whose `key` is `value`.
#[track_caller]
fn entry<'a>(list: &'a Value, key: &str, value: impl Into<Value>) -> &'a Value {
    let value = value.into();
    let found = list.as_array().unwrap().iter().find(|entry| entry[key] == value);
    found.unwrap_or_else(|| panic!("no {key} is {value} in {list:#}"))
}
