//! Findings about wrong timestamps, repaired or not.

use std::collections::BTreeMap;

use wavetap_profile::units::{counted, duration};
use wavetap_profile::{Catalog, Finding, GpuId, NameId, Severity};

use super::Held;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    /// A kernel whose end time enclosed later kernels. It was shortened.
    Stretched,
    /// A kernel that overlaps another on its lane, with no sign of which timestamp is wrong.
    Overlap,
    /// Work that ended before its launch, and was moved.
    Moved,
    /// Work that ended before its launch, and for which the lane had no room to move it.
    EndsEarly,
    /// Work that starts before its launch and ends after it.
    StartsEarly,
}

#[derive(Default)]
pub struct Faults(BTreeMap<(GpuId, Fault), Tally>);

#[derive(Default)]
struct Tally {
    count: u64,
    total_ns: u64,
    /// The largest error, and the kernel that it concerns. A transfer has no name.
    worst: (u64, Option<NameId>),
    /// How many later kernels lay within the worst kernel.
    swallowed: u64,
}

impl Faults {
    pub(super) fn add_cut(&mut self, held: &Held, excess_ns: u64, swallowed: u64) {
        let tally = self.add(held, Fault::Stretched, excess_ns, name_of(held));
        if tally.worst.0 == excess_ns {
            tally.swallowed = swallowed;
        }
    }

    pub(super) fn add_moved(&mut self, held: &Held) {
        self.add(held, Fault::Moved, held.early_ns().unwrap_or(0), name_of(held));
    }

    #[inline]
    pub(super) fn add_unrepaired(&mut self, held: &Held) {
        if let Some((shared_ns, earlier_kernel)) = held.overlap {
            self.add(held, Fault::Overlap, shared_ns, Some(earlier_kernel));
        }
        if let Some(early_ns) = held.early_ns() {
            let fault =
                if held.ends_before_launch() { Fault::EndsEarly } else { Fault::StartsEarly };
            self.add(held, fault, early_ns, name_of(held));
        }
    }

    fn add(
        &mut self,
        held: &Held,
        fault: Fault,
        error_ns: u64,
        name: Option<NameId>,
    ) -> &mut Tally {
        let tally = self.0.entry((held.lane().gpu, fault)).or_default();
        tally.count += 1;
        tally.total_ns = tally.total_ns.saturating_add(error_ns);
        tally.worst = tally.worst.max((error_ns, name));
        tally
    }

    pub fn findings(&self, run: &str, catalog: &Catalog) -> Vec<Finding> {
        let finding = |(&(gpu, fault), tally): (&(GpuId, Fault), &Tally)| {
            let code = match fault {
                Fault::Stretched | Fault::Overlap => "impossible_overlap",
                Fault::Moved | Fault::EndsEarly | Fault::StartsEarly => "impossible_start",
            };
            let message = format!("In {run}, {}", tally.describe(fault, catalog));
            Finding::new(Severity::Warning, code, message).on(gpu)
        };
        self.0.iter().map(finding).collect()
    }
}

impl Tally {
    fn describe(&self, fault: Fault, catalog: &Catalog) -> String {
        let name = self.worst.1.map_or("a copy or fill".into(), |it| short(&catalog.names[it]));
        let (worst, total) = (duration(self.worst.0), duration(self.total_ns));
        let others = match self.count - 1 {
            0 => String::new(),
            more => format!(" The same is true of {}.", counted(more, "other", "others")),
        };
        let early = format!("{name} starts {worst} before its launch.{others}");
        match fault {
            Fault::Stretched => format!(
                "{name} ends {worst} after the next kernel of its stream or queue starts, and at \
                 least {} later kernels lie within it.{others} The tracer's end time is wrong, so \
                 each such kernel now ends where the next starts. That removed {total} of kernel \
                 time.",
                self.swallowed
            ),
            Fault::Overlap => format!(
                "{} at the same time as another on the same in-order stream or queue. The longest \
                 overlap is {worst}, with {name}. Unless the program allowed out-of-order \
                 launches, those times are wrong, and {total} of kernel time may be counted \
                 twice.",
                counted(self.count, "kernel runs", "kernels run")
            ),
            Fault::Moved => format!(
                "{early} The tracer's timestamps are wrong, so such work keeps its duration and is \
                 shown at the earliest time it could have run."
            ),
            Fault::EndsEarly => format!(
                "{early} The GPU's timestamps are not on the host's clock. Durations are valid, \
                 but GPU work cannot be compared with the calls around it."
            ),
            Fault::StartsEarly => format!("{early} At least {total} of the GPU time is not real."),
        }
    }
}

fn name_of(held: &Held) -> Option<NameId> {
    held.kernel().map(|row| row.kernel)
}

/// The name of a template instance can fill a screen.
fn short(name: &str) -> String {
    const LONGEST: usize = 120;
    let mut short: String = name.chars().take(LONGEST).collect();
    if short.len() < name.len() {
        short.push('…');
    }
    short
}
