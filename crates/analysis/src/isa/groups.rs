//! Dispatches whose figures are added up.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use wavetap_profile::{Instruction, InstructionTrace, TraceMethod};

use super::Grouping;

/// Dispatches of one kernel on one GPU, in the order of the profile.
pub fn of<'a>(
    traces: impl Iterator<Item = &'a InstructionTrace>,
    grouping: Grouping,
) -> Vec<Vec<&'a InstructionTrace>> {
    let (mut groups, mut places) = (Vec::<Vec<_>>::new(), FxHashMap::default());
    for trace in traces {
        let is_joined = match grouping {
            Grouping::Dispatch => false,
            Grouping::SamplesByKernel => trace.method == TraceMethod::PcSampling,
            Grouping::Kernel => true,
        };
        let alone = (!is_joined).then_some(groups.len());
        // Kernels with the same name may differ in code, and an unnamed kernel is known only by its
        // code.
        let code: Vec<_> = (trace.instructions.iter().filter(|_| is_joined && is_listing(trace)))
            .map(|row| (row.encoding, row.text.as_deref().and_then(|it| it.split(' ').next())))
            .collect();
        let key = (trace.gpu, trace.kernel, trace.method, is_listing(trace), code, alone);
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(trace);
    }
    groups
}

/// Whether the trace's instructions are in program order. Those of a PC-sampling CSV are not.
pub fn is_listing(trace: &InstructionTrace) -> bool {
    trace.method == TraceMethod::ThreadTrace
        || trace.instructions.iter().all(|row| row.address.is_some() && row.text.is_some())
}

/// The instructions of a group, each with its totals.
pub fn instructions<'a>(group: &[&'a InstructionTrace]) -> Cow<'a, [Instruction]> {
    let [first, others @ ..] = group else { return Cow::Borrowed(&[]) };
    if others.is_empty() {
        return Cow::Borrowed(&first.instructions);
    }
    let mut sums = FxHashMap::<_, Instruction>::default();
    for trace in group {
        let is_listing = is_listing(trace);
        for (position, row) in trace.instructions.iter().enumerate() {
            let place = (row.code_object, row.address, &row.source_file, row.source_line);
            let key =
                if is_listing { Ok(position) } else { Err((place, &row.inlined_at, &row.text)) };
            sums.entry(key).and_modify(|sum| add(sum, row)).or_insert_with(|| row.clone());
        }
    }
    let mut sums = Vec::from_iter(&sums);
    sums.sort_unstable_by_key(|(key, _)| *key);
    sums.into_iter().map(|(_, sum)| sum.clone()).collect()
}

fn add(sum: &mut Instruction, row: &Instruction) {
    macro_rules! add {
        ($($field:ident)*) => { $(sum.$field = super::total([sum.$field, row.$field]);)* };
    }
    add!(hits latency stall idle samples transactions ideal_transactions);
    for reason in &row.stall_reasons {
        match sum.stall_reasons.iter_mut().find(|known| known.reason == reason.reason) {
            Some(known) => known.samples = known.samples.saturating_add(reason.samples),
            None => sum.stall_reasons.push(reason.clone()),
        }
    }
}
