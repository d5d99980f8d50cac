//! The routes for the instruction view, and what an HTML file stores for it.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use wavetap_analysis::baseline::{ComparedKernel, Comparison, UNNAMED_KERNEL};
use wavetap_analysis::findings::FindingSummary;
use wavetap_analysis::isa::lanes::{Engine, Lane};
use wavetap_analysis::isa::{DispatchCost, Excerpt, Grouping, Isa, Options, Part};
use wavetap_profile::InstructionTrace;
use wavetap_profile::units::{counted, grouped};

use crate::file::Answers;
use crate::routes::{MOST_STEPS, Refusal, json, parse};
use crate::{Viewer, once};

/// The most instructions in an HTML file: about 2 MB.
const MOST_INSTRUCTIONS: usize = 100_000;
/// The most pieces of wave timelines in an HTML file: about 1 MB.
const MOST_PIECES: usize = 300_000;
/// An HTML file keeps the wave timelines of the costliest dispatches.
const MOST_WAVE_TIMELINES: usize = 12;

/// The instruction traces of a profile, and their costs.
#[derive(Default)]
pub struct Instructions {
    isa: Isa,
    traces: Vec<InstructionTrace>,
    compared: Vec<ComparedKernel>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "IsaContents"))]
pub struct Contents<'a> {
    dispatches: &'a [DispatchCost],
    findings: &'a [FindingSummary],
}

#[derive(Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "IsaListing"))]
pub struct Listing<'a> {
    #[serde(flatten)]
    part: Part<'a>,
    sources: Vec<Excerpt<'a>>,
    /// Whether source files were looked for.
    with_source: bool,
    engines: Vec<Engine>,
    /// All traced dispatches of the kernel, compared with the baseline's.
    baseline: Option<&'a ComparedKernel>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "WaveLanes"))]
pub struct Waves {
    lanes: Vec<Lane>,
    /// Whether the lanes come from an HTML file, which has no finer detail.
    is_stored: bool,
}

#[derive(Deserialize)]
struct ListingQuestion {
    trace: usize,
}

#[derive(Deserialize)]
struct WavesQuestion {
    trace: usize,
    engine: u32,
    from: u64,
    to: u64,
    resolution: u64,
}

impl Viewer {
    /// Reads the instruction traces on first use.
    pub(crate) fn instructions(&self) -> io::Result<&Instructions> {
        once(&self.instructions, || {
            if !self.survey.has.instructions {
                return Ok(Instructions::default());
            }
            let (isa, catalog) = Isa::read(&self.unaligned(), &Options::default())?;
            let mut compared = Vec::new();
            if let Some(baseline) = &self.baseline {
                let by_kernel = Options { grouping: Grouping::Kernel, read_sources: false };
                let sheets = |query| Isa::read(query, &by_kernel).map(|(isa, _)| isa.sheets());
                compared =
                    Comparison::of(&sheets(&baseline.query)?, &sheets(&self.unaligned())?).kernels;
            }
            Ok(Instructions { isa, traces: catalog.traces, compared })
        })
    }
}

impl Instructions {
    pub fn answer(&self, route: &str, query: &str) -> Result<String, Refusal> {
        let dispatch = |trace| self.isa.dispatches.get(trace).ok_or(Refusal::NotFound);
        match route {
            "isa" => json(self.contents()),
            "isa/listing" => {
                json(self.listing(dispatch(parse::<ListingQuestion>(query)?.trace)?, true))
            }
            "isa/waves" => {
                let WavesQuestion { trace, engine, from, to, resolution } = parse(query)?;
                if to.saturating_sub(from) / resolution.max(1) > MOST_STEPS {
                    let message = format!("waves have at most {MOST_STEPS} steps of time");
                    return Err(Refusal::BadQuestion(message));
                }
                let lanes = self.lanes(dispatch(trace)?, engine, from..to, resolution)?;
                json(Waves { lanes, is_stored: false })
            }
            _ => Err(Refusal::NotFound),
        }
    }

    pub fn store(&self, file: &mut Answers) -> io::Result<()> {
        file.add("isa", &self.contents())?;
        let (mut stored, mut rows, mut timelines) = (0, 0, Vec::new());
        for dispatch in &self.isa.dispatches {
            let listing = self.listing(dispatch, file.with_source);
            rows += listing.part.instructions.len();
            if rows > MOST_INSTRUCTIONS && stored > 0 {
                break;
            }
            file.add(&format!("isa/listing/{}", dispatch.trace), &listing)?;
            file.note_sources(&listing.sources);
            timelines.extend((0..).zip(listing.engines).map(|(turn, it)| (turn, dispatch, it)));
            stored += 1;
        }
        if let count @ 1.. = self.isa.dispatches.len() - stored {
            let dispatches = counted(count as u64, "traced dispatch has", "traced dispatches have");
            file.left_out.push(format!("{dispatches} a verdict but no listing."));
        }
        // Each dispatch gets one shader engine before any gets a second.
        timelines.sort_by_key(|(turn, ..)| *turn);
        if let count @ 1.. = timelines.len().saturating_sub(MOST_WAVE_TIMELINES) {
            let all = grouped(timelines.len() as u64);
            file.left_out.push(format!("{count} of the {all} wave timelines are missing."));
        }
        timelines.truncate(MOST_WAVE_TIMELINES);
        let mut coarsest = 0;
        for (_, dispatch, engine) in &timelines {
            let resolution = engine.resolution_for((MOST_PIECES / timelines.len()) as u64);
            let time = 0..engine.end_cycle.saturating_add(1);
            let lanes = match self.lanes(dispatch, engine.shader_engine, time, resolution) {
                Ok(lanes) => lanes,
                Err(error) => {
                    file.left_out.push(format!("A wave timeline is missing: {error}."));
                    continue;
                }
            };
            coarsest = coarsest.max(resolution);
            let route = format!("isa/waves/{}/{}", dispatch.trace, engine.shader_engine);
            file.add(&route, &Waves { lanes, is_stored: true })?;
        }
        file.left_out.extend((coarsest > 0).then(|| {
            let cycles = grouped(coarsest);
            format!("In the wave timelines, instructions within up to {cycles} cycles are merged.")
        }));
        Ok(())
    }

    fn contents(&self) -> Contents<'_> {
        Contents { dispatches: &self.isa.dispatches, findings: &self.isa.findings }
    }

    fn listing(&self, dispatch: &DispatchCost, with_source: bool) -> Listing<'_> {
        let part = self.isa.part(dispatch.trace);
        let engines = Engine::all(&self.traces[dispatch.origin]);
        let sources = Excerpt::of(part.lines.iter().map(|it| (&*it.file, it.line)), with_source);
        let is_own = |it: &&ComparedKernel| {
            it.new.gpu == dispatch.gpu
                && dispatch.kernel.as_deref().unwrap_or(UNNAMED_KERNEL) == it.new.kernel
        };
        Listing { part, sources, with_source, engines, baseline: self.compared.iter().find(is_own) }
    }

    fn lanes(
        &self,
        dispatch: &DispatchCost,
        engine: u32,
        time: Range<u64>,
        resolution: u64,
    ) -> io::Result<Vec<Lane>> {
        let costs = self.isa.part(dispatch.trace).instructions;
        Lane::all((&self.traces[dispatch.origin], costs), engine, time, resolution)
    }
}
