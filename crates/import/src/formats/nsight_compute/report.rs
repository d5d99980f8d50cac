//! The `.ncu-rep` file: a header, and blocks of protobuf messages that each have their length in
//! front.
//!
//! A block's header adds to the names of the metrics. Its payload has cubins, and then results.

use std::io::{self, BufRead, BufReader, Read};

use prost::Message;
use prost::bytes::Bytes;
use rustc_hash::FxHashMap;
use wavetap_profile::units::counted;
use wavetap_profile::{InstructionTrace, NameId, TraceMethod};

use super::messages::{BlockHeader, ProcessInfo, ProfileResult, SourceData, Uint64x3};
use super::samples::{Module, Samples};
use super::{Launches, METRICS, Metric, ProfiledLaunch, TOOL};
use crate::formats::csv::simplified;
use crate::frame::{Claim, Format, Import, Input, Richness, Stop};

pub const FORMAT: Format = Format { recognise, read };

const MAGIC: &[u8] = b"NVR\0";

fn recognise(input: &Input) -> Option<Claim> {
    input.head().starts_with(MAGIC).then(|| Claim::whole_run(TOOL, input, Richness::Records))
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let mut report = Report::default();
    let mut blocks = 0;
    let mut read_blocks = || {
        let mut content = BufReader::with_capacity(256 << 10, input.open()?);
        content.read_exact(&mut [0; MAGIC.len()])?;
        next::<()>(&mut content)?;
        while !content.fill_buf()?.is_empty() {
            report.read_block(&mut content, import)?;
            blocks += 1;
        }
        io::Result::Ok(())
    };
    let outcome = read_blocks();
    if report.other_results > 0 {
        let results = counted(report.other_results, "range or graph", "ranges or graphs");
        import.report_unread_work(&format!("{results} profiled as a whole"));
    }
    report.launches.finish(import);
    outcome.map_err(|error| Stop::Damaged(format!("in block {} ({error})", blocks + 1)))
}

fn next<T: Message + Default>(content: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    content.read_exact(&mut length)?;
    let (length, mut encoded) = (u32::from_le_bytes(length), Vec::new());
    if content.take(length.into()).read_to_end(&mut encoded)? < length as usize {
        return Err(io::Error::other("it ends within a message"));
    }
    T::decode(Bytes::from(encoded)).map_err(|_| io::Error::other("a message is corrupt"))
}

#[derive(Default)]
struct Report {
    /// Metric names by id, each with the launch property that it gives, if any.
    names: Vec<(String, NameId, Option<Metric>)>,
    /// By process and reference.
    modules: FxHashMap<(Option<u32>, u64), Module>,
    launches: Launches,
    count: u64,
    other_results: u64,
}

impl Report {
    fn read_block(
        &mut self,
        content: &mut impl Read,
        import: &mut Import<'_, '_>,
    ) -> io::Result<()> {
        let header: BlockHeader = next(content)?;
        for name in header.string_table.into_iter().flat_map(|table| table.strings) {
            let plain = simplified(name.as_bytes());
            let metric = METRICS.iter().find(|(_, names)| names.contains(&&*plain));
            let id = import.name(&name);
            self.names.push((name, id, metric.map(|(metric, _)| *metric)));
        }
        let (process, mut payload) =
            (header.process.as_ref(), content.take(header.payload_size.into()));
        for _ in 0..header.num_sources {
            let source: SourceData = next(&mut payload)?;
            let key = (process.map(|it| it.process_id), source.reference);
            self.modules.insert(key, Module::of(source));
        }
        for _ in 0..header.num_results {
            self.add_result(&next(&mut payload)?, process, import);
        }
        let others =
            [header.num_range_results, header.num_cmdlist_results, header.num_graph_results];
        self.other_results += others.into_iter().map(u64::from).sum::<u64>();
        io::copy(&mut payload, &mut io::sink()).map(drop)
    }

    fn add_result(
        &mut self,
        result: &ProfileResult,
        process: Option<&ProcessInfo>,
        import: &mut Import<'_, '_>,
    ) {
        let sizes = |sizes: &Option<Uint64x3>| sizes.as_ref().map(|it| [it.x, it.y, it.z]);
        let text = |bytes: &Bytes| {
            Some(String::from_utf8_lossy(bytes).trim().to_owned()).filter(|it| !it.is_empty())
        };
        let mut launch = ProfiledLaunch {
            number: self.count,
            pid: process.map(|it| it.process_id),
            host: process.and_then(|it| it.hostname.clone()),
            command: process.and_then(|it| text(&it.process_name)),
            kernel: result.kernel_mangled_name.clone(),
            block: sizes(&result.block_size),
            grid: sizes(&result.grid_size),
            ..ProfiledLaunch::default()
        };
        launch.metrics.extend(result.stream_id.map(|stream| (Metric::Stream, stream.into())));
        let mut samples = Samples::default();
        for measured in &result.metric_results {
            let Some((name, id, metric)) = self.names.get(measured.name_id as usize) else {
                continue;
            };
            samples.add(name, measured);
            let Some(value) = &measured.metric_value else { continue };
            launch.metrics.extend(metric.zip(value.whole()));
            if name == "device__attribute_display_name" {
                launch.product = text(&value.string_value);
            } else if name.contains("__") && import.wants_counters() {
                launch.values.extend(value.real().map(|value| (*id, value)));
            }
        }
        let key = result.source.as_ref().map(|source| (launch.pid, source.reference));
        let module = key.and_then(|key| self.modules.get(&key));
        let dispatch = self.launches.add(&launch, import);
        let trace = InstructionTrace {
            process: dispatch.lane.process,
            gpu: dispatch.lane.gpu,
            kernel: Some(dispatch.kernel),
            dispatch: Some(self.count),
            start_ns: dispatch.start_ns,
            method: TraceMethod::PcSampling,
            arch: import.catalog()[dispatch.lane.gpu].gpu.arch.clone(),
            ..InstructionTrace::default()
        };
        samples.finish(trace, module, &result.kernel_mangled_name, import);
        self.count += 1;
    }
}
