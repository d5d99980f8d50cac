//! The metrics of a result that have a value for each instruction, by its address on the GPU.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;
use wavetap_profile::{Blob, CodeObject, Instruction, InstructionTrace, StallReason};

use super::messages::{ListElement, MetricResult, SourceData};
use crate::frame::Import;
use crate::instructions::sass;

/// A cubin, and where its functions were loaded.
pub struct Module {
    code: CodeObject,
    functions: BTreeMap<u64, Arc<str>>,
}

impl Module {
    pub fn of(source: SourceData) -> Self {
        let functions = source.relocation_data.into_iter().flat_map(|it| it.functions);
        let content = Blob::in_memory(&source.binary[..]);
        Self {
            code: CodeObject { id: source.reference, load_address: None, content },
            functions: functions.map(|it| (it.address, it.symbol_name.into())).collect(),
        }
    }
}

/// An instruction, and its value of each of [`TRANSACTIONS`].
type SampledInstruction = (Instruction, [Option<u64>; 4]);

#[derive(Default)]
pub struct Samples {
    rows: BTreeMap<u64, SampledInstruction>,
    period_cycles: Option<u64>,
}

const TRANSACTIONS: [&str; 4] = [
    "memory_l2_theoretical_sectors_global",
    "memory_l2_theoretical_sectors_global_ideal",
    "memory_l1_wavefronts_shared",
    "memory_l1_wavefronts_shared_ideal",
];

impl Samples {
    pub fn add(&mut self, name: &str, measured: &MetricResult) {
        let values = measured.metric_value_list.iter().filter_map(|encoded| {
            let element = ListElement::decode(encoded.clone()).ok()?;
            Some((element.correlation_id?.whole()?, element.element_value?.whole()?))
        });
        let mut set = |set: &dyn Fn(&mut SampledInstruction, u64)| {
            values
                .clone()
                .for_each(|(address, value)| set(self.rows.entry(address).or_default(), value));
        };
        let reason = name.strip_prefix("smsp__pcsamp_warps_issue_stalled_");
        match (name, reason.filter(|reason| !reason.ends_with("_not_issued"))) {
            ("inst_executed", _) => set(&|(row, _), hits| row.hits = Some(hits)),
            ("smsp__pcsamp_sample_count", _) => set(&|(row, _), count| row.samples = Some(count)),
            ("smsp__pcsamp_interval_cycles", _) => {
                self.period_cycles = measured.metric_value.as_ref().and_then(|it| it.whole());
            }
            (_, Some(reason)) => {
                let reason = Arc::<str>::from(if reason == "selected" {
                    StallReason::ISSUED
                } else {
                    reason
                });
                set(&|(row, _), samples| {
                    row.stall_reasons.extend(
                        (samples > 0).then(|| StallReason { reason: reason.clone(), samples }),
                    );
                });
            }
            _ => {
                if let Some(index) = TRANSACTIONS.iter().position(|known| *known == name) {
                    set(&|(_, transactions), count| transactions[index] = Some(count));
                }
            }
        }
    }

    /// Adds `trace` with these instructions, if any was sampled.
    pub fn finish(
        self,
        mut trace: InstructionTrace,
        module: Option<&Module>,
        kernel: &str,
        import: &mut Import<'_, '_>,
    ) {
        let Some(&first) = self.rows.keys().next() else { return };
        if self.rows.values().all(|(row, _)| row.samples.is_none()) {
            return;
        }
        let has_hits = self.rows.values().any(|(row, _)| row.hits.is_some());
        let kernel = Arc::<str>::from(kernel);
        for (address, (row, [global, ideal_global, shared, ideal_shared])) in self.rows {
            let function = module.and_then(|it| it.functions.range(..=address).next_back());
            let (start, symbol) = function.unwrap_or((&first, &kernel));
            // A copy from global to shared memory has both, and counts as a load.
            let (transactions, ideal_transactions) = match global > Some(0) || shared.is_none() {
                true => (global, ideal_global),
                false => (shared, ideal_shared),
            };
            trace.instructions.push(Instruction {
                code_object: module.map(|it| it.code.id),
                address: Some(address - start),
                symbol: Some(symbol.clone()),
                samples: row.samples.or(Some(0)),
                hits: row.hits.or(has_hits.then_some(0)),
                transactions,
                ideal_transactions,
                ..row
            });
        }
        trace.sample_period = self.period_cycles;
        trace.code_objects.extend(module.map(|it| it.code.clone()));
        sass::place(import.catalog(), &mut trace);
        import.add_trace(trace);
    }
}
