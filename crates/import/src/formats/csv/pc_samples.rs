//! rocprofv3's PC samples, host trap or stochastic: a row for each, with its text and no address.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetap_profile::{Instruction, InstructionTrace, Process, StallReason, TraceMethod};
use wavetap_topology::{Gpu, Vendor};

use super::table::{Shape, Table, TextId, Texts};
use super::{names, open, rocprofv3};
use crate::frame::{DeviceId, Import, Stop};
use crate::instructions::listing::Sources;

/// The samples of one dispatch, by the number of their instruction in the [`Listing`].
#[derive(Default)]
struct Sampled {
    correlation: Option<u64>,
    rows: FxHashMap<usize, (u64, Vec<StallReason>)>,
}

/// The instructions of the file, each held once. Only their source and text tell them apart.
#[derive(Default)]
struct Listing {
    by_cells: FxHashMap<[TextId; 2], usize>,
    by_texts: FxHashMap<[String; 2], usize>,
}

impl Listing {
    fn number(&mut self, cells: [TextId; 2], texts: &Texts) -> usize {
        *self.by_cells.entry(cells).or_insert_with(|| {
            let next = self.by_texts.len();
            *self.by_texts.entry(cells.map(|cell| texts.get(cell))).or_insert(next)
        })
    }

    /// The instructions by number, each with its index when sorted by source and text.
    fn finish(self) -> Vec<(usize, Instruction)> {
        let (mut sorted, mut sources) = (Vec::from_iter(self.by_texts), Sources::default());
        sorted.sort_unstable();
        let mut all = vec![(0, Instruction::default()); sorted.len()];
        for (index, ([source, text], number)) in sorted.into_iter().enumerate() {
            let (order, row) = &mut all[number];
            (*order, row.text) = (index, (!text.is_empty()).then(|| text.into()));
            sources.place(&source, row);
        }
        all
    }
}

pub fn read(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let column = |name: &str| table.header.column(&[name]);
    let (dispatch, correlation) = (column("dispatchid"), column("correlationid"));
    let (text, source) = (column("instruction"), column("instructioncomment"));
    let (issued, reason) = (column("waveissuedinstruction"), column("stallreason"));
    let time = column("sampletimestamp");

    let mut dispatches = BTreeMap::<Option<u64>, Sampled>::new();
    let (mut listing, mut words) = (Listing::default(), FxHashMap::<_, Arc<str>>::default());
    let outcome = table.read(
        import,
        Shape::default(),
        |row| {
            row.bytes(time).iter().any(u8::is_ascii_digit).then_some(())?;
            // A sample that the driver could not tie to a dispatch has 0 for both.
            let ids = [dispatch, correlation].map(|id| row.integer(id).filter(|id: &u64| *id > 0));
            let state = match row.integer::<u8>(issued) {
                Some(1) => Some(None),
                _ => row.optional_text(reason).map(Some),
            };
            Some((ids, [row.text(source), row.text(text)], state))
        },
        |_, texts, ([dispatch, correlation], cells, state)| {
            let sampled = dispatches.entry(dispatch).or_default();
            sampled.correlation = correlation;
            let (samples, reasons) = sampled.rows.entry(listing.number(cells, texts)).or_default();
            *samples += 1;
            // A wave that issued also has a stall reason, which is meaningless.
            let Some(state) = state else { return };
            let reason = words.entry(state).or_insert_with(|| {
                state.map_or(StallReason::ISSUED.into(), |it| word(&texts.get(it)).into())
            });
            match reasons.iter_mut().find(|known| known.reason == *reason) {
                Some(known) => known.samples += 1,
                None => reasons.push(StallReason { reason: reason.clone(), samples: 1 }),
            }
        },
    );

    let (launches, listing) = (launches(table, import), listing.finish());
    for (dispatch, Sampled { correlation, rows }) in dispatches {
        let launch = dispatch.and_then(|dispatch| launches.get(&dispatch));

        let known = Gpu { vendor: Some(Vendor::Amd), ..Gpu::default() };
        let (id, label) = launch.map_or((DeviceId::Unstated, ""), |it| (it.agent, &it.label));
        let in_other_tables =
            launch.is_none().then(|| import.place_of_trace(None, dispatch, &known));
        let (process, gpu) = in_other_tables.flatten().unwrap_or_else(|| {
            let process = import.process(Process::default());
            (process, import.gpu(process, id, label, &known))
        });
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_cached_key(|(number, _)| listing[*number].0);
        let instructions = rows.into_iter().map(|(number, (samples, stall_reasons))| Instruction {
            samples: Some(samples),
            stall_reasons,
            ..listing[number].1.clone()
        });
        let trace = InstructionTrace {
            process,
            gpu,
            kernel: launch.map(|launch| import.kernel_name(&launch.kernel)),
            dispatch,
            correlation,
            start_ns: launch.and_then(|launch| launch.start_ns),
            method: TraceMethod::PcSampling,
            instructions: instructions.collect(),
            ..InstructionTrace::default()
        };
        import.add_trace(trace);
    }
    outcome
}

/// `waitcnt`, from `ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT`.
fn word(reason: &str) -> String {
    let reason = reason.to_ascii_lowercase();
    reason.rsplit("_reason_").next().filter(|word| !word.is_empty()).unwrap_or("none").to_owned()
}

/// What the kernel trace of the run says of a dispatch.
struct SampledDispatch {
    kernel: String,
    agent: DeviceId,
    label: String,
    start_ns: Option<i64>,
}

/// The samples name neither kernel nor GPU. The kernel trace beside them does, by dispatch.
fn launches(samples: &Table<'_>, import: &mut Import<'_, '_>) -> HashMap<u64, SampledDispatch> {
    let mut launches = HashMap::new();
    let name = match names::split("rocprofv3", samples.input.stem()) {
        Some(("", _)) | None => "kernel_trace.csv".to_owned(),
        Some((run, _)) => format!("{run}_kernel_trace.csv"),
    };
    let Some(input) = samples.input.beside(&name) else { return launches };
    let Some((table, _)) = open(&input) else { return launches };
    let column = |name: &str| table.header.column(&[name]);
    let (dispatch, kernel) = (column("dispatchid"), column("kernelname"));
    let (agent, start) = (column("agentid"), column("starttimestamp"));
    // The kernel trace's damage is reported when it is imported itself, under its own name.
    let findings = import.catalog().findings.len();
    let _ = table.read(
        import,
        Shape { name: kernel, fewest_cells: None },
        |row| {
            let agent = (rocprofv3::agent(row, agent)?, row.text(agent));
            Some((row.integer(dispatch)?, row.text(kernel), agent, row.integer(start)))
        },
        |_, texts, (dispatch, kernel, (agent, label), start_ns)| {
            let (kernel, label) = (texts.get(kernel), texts.get(label));
            launches.insert(dispatch, SampledDispatch { kernel, agent, label, start_ns });
        },
    );
    import.catalog().findings.truncate(findings);
    launches
}
