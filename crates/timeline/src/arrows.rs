//! Arrows from a call to each piece of work that it caused.
//!
//! Viewers chain the slices that share an id, so a graph launch needs one id for each kernel.

use std::collections::BTreeMap;

use wavetap_profile::ProcessId;

use super::canvas::ArrowEnd;

/// One side of an arrow. Correlations hold within a process.
#[derive(Clone, Copy)]
pub enum Party {
    Call(ProcessId),
    Work(ProcessId),
}

/// The correlation of each call and each piece of work.
#[derive(Default)]
pub struct Correlations {
    calls: BTreeMap<ProcessId, Vec<u64>>,
    work: BTreeMap<ProcessId, Vec<u64>>,
}

impl Correlations {
    pub fn add(&mut self, party: Party, correlation: u64) {
        match party {
            Party::Call(process) => self.calls.entry(process).or_default().push(correlation),
            Party::Work(process) => self.work.entry(process).or_default().push(correlation),
        }
    }

    /// Keeps the arrows that have both ends: viewers report any other as an error.
    pub fn into_arrows(mut self) -> Arrows {
        let mut next_id = 1;
        let by_process = self.work.into_iter().map(|(process, mut correlations)| {
            let mut calls = self.calls.remove(&process).unwrap_or_default();
            calls.sort_unstable();
            correlations.sort_unstable();
            correlations.retain(|correlation| calls.binary_search(correlation).is_ok());
            let (first_id, drawn) = (next_id, vec![Drawn::default(); correlations.len()]);
            next_id += correlations.len() as u64;
            (process, OfProcess { first_id, correlations, drawn })
        });
        Arrows { by_process: by_process.collect(), ends: Vec::new() }
    }
}

pub struct Arrows {
    by_process: BTreeMap<ProcessId, OfProcess>,
    ends: Vec<ArrowEnd>,
}

/// The arrows of a process, sorted by correlation and numbered in that order.
struct OfProcess {
    first_id: u64,
    correlations: Vec<u64>,
    drawn: Vec<Drawn>,
}

#[derive(Clone, Copy, Default)]
struct Drawn {
    call: bool,
    work: bool,
}

impl Arrows {
    /// The arrow ends of the next slice.
    ///
    /// Viewers let an arrow point only forward in time. So its head is at the later slice, which
    /// is the call if the GPU's clock runs behind.
    pub fn ends(&mut self, slice: Option<(Party, u64)>) -> &[ArrowEnd] {
        self.ends.clear();
        if let Some((party @ (Party::Call(process) | Party::Work(process)), correlation)) = slice
            && let Some(arrows) = self.by_process.get_mut(&process)
        {
            let first = arrows.correlations.partition_point(|other| *other < correlation);
            let count = arrows.correlations[first..].partition_point(|other| *other == correlation);
            let drawn = &mut arrows.drawn[first..][..count];
            let id = |index: usize| arrows.first_id + (first + index) as u64;
            match party {
                // A runtime call and the driver call within it share a correlation.
                Party::Call(_) if drawn.first().is_some_and(|arrow| arrow.call) => {}
                Party::Call(_) => {
                    for (index, arrow) in drawn.iter_mut().enumerate() {
                        arrow.call = true;
                        self.ends.push(ArrowEnd { id: id(index), is_head: arrow.work });
                    }
                }
                Party::Work(_) => {
                    let index = drawn.partition_point(|arrow| arrow.work);
                    if let Some(arrow) = drawn.get_mut(index) {
                        arrow.work = true;
                        self.ends.push(ArrowEnd { id: id(index), is_head: arrow.call });
                    }
                }
            }
        }
        &self.ends
    }
}
