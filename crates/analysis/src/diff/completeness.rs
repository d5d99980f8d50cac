//! Checks whether the new runs did all their work. A run that did less work also has less kernel
//! time, which must not be mistaken for an improvement.

use wavetap_profile::units::{counted, duration};
use wavetap_profile::{Catalog, Finding, Severity, missing_ranks};

use super::run::Run;
use super::{Figures, KernelChange};

/// Work counts as missing once kernels with this share of the old kernel time have not run.
const LARGEST_LOSS: f64 = 0.10;
/// Added kernels are assumed to replace the missing kernels, unless that implies a speedup above
/// this factor.
const LARGEST_SPEEDUP: f64 = 10.0;

/// A reason not to trust the figures of the new side.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Flaw {
    /// The code of the finding that reports it.
    pub code: String,
    pub message: String,
    /// Whether the flaw is excused if the old side has it too. A program may always lack a rank, or
    /// always be ended by a signal.
    #[serde(skip)]
    may_be_usual: bool,
}

impl Flaw {
    /// The flaws of one run.
    pub(super) fn all(catalog: &Catalog) -> Vec<Self> {
        const LOSSES: [&str; 5] =
            ["unfinished", "times_missing", "rank_missing", "nothing_recorded", "processes_left"];
        let of_finding = |finding: &Finding| {
            let is_broken = finding.severity == Severity::Error
                || matches!(&*finding.code, "cut_short" | "still_recording");
            let is_loss = finding.hides_gpu_work() || LOSSES.contains(&&*finding.code);
            let (code, message) = (finding.code.clone(), finding.message.clone());
            (is_broken || is_loss).then_some(Self { code, message, may_be_usual: !is_broken })
        };
        let endings = catalog.runs.iter().filter_map(|run| {
            let message = match (run.signal, run.exit_code) {
                (Some(signal), _) => format!("Signal {signal} ended the program."),
                (_, Some(status @ 1..)) => format!("The program exited with status {status}."),
                _ => return None,
            };
            Some(Self { code: PROGRAM_FAILED.to_owned(), message, may_be_usual: true })
        });
        let missing = missing_ranks(catalog.processes().map(|(_, process)| process));
        catalog.findings.iter().chain(&missing).filter_map(of_finding).chain(endings).collect()
    }

    /// Whether the comparison itself found the flaw, so that neither profile has a finding for it.
    pub(super) fn is_of_comparison(&self) -> bool {
        [PROGRAM_FAILED, WORK_MISSING].contains(&&*self.code)
    }

    fn is_in_all(&self, runs: &[Run]) -> bool {
        runs.iter().all(|run| run.flaws.iter().any(|flaw| flaw.is_like(self)))
    }

    fn is_like(&self, other: &Self) -> bool {
        self.code == other.code && (self.code != PROGRAM_FAILED || self.message == other.message)
    }
}

const PROGRAM_FAILED: &str = "program_failed";
const WORK_MISSING: &str = "work_missing";

/// The flaws of the new side, at most one for each code.
pub fn flaws(old: &[Run], new: &[Run], kernels: &[KernelChange]) -> Vec<Flaw> {
    let is_usual = |flaw: &Flaw| flaw.may_be_usual && flaw.is_in_all(old);
    let mut flaws = Vec::<Flaw>::new();
    for flaw in new.iter().flat_map(|run| &run.flaws).filter(|flaw| !is_usual(flaw)) {
        if flaws.iter().all(|known| known.code != flaw.code) {
            flaws.push(flaw.clone());
        }
    }
    flaws.extend(missing_work(kernels));
    flaws
}

/// The flaws that only some of the old runs have. Such a run would pass for noise, and widen the
/// spread until it hid any slowdown.
pub fn odd_old_flaws(old: &[Run]) -> Vec<Flaw> {
    old.iter().flat_map(|run| &run.flaws).filter(|flaw| !flaw.is_in_all(old)).cloned().collect()
}

fn missing_work(kernels: &[KernelChange]) -> Option<Flaw> {
    let time = |side: Option<Figures>| side.and_then(|it| it.total_ns).unwrap_or(0) as f64;
    let timed = |side: Option<Figures>| side.map_or(0, |it| it.timed);
    // The time of the dispatches that `side` has in excess of `other`.
    let surplus = |side, other| {
        time(side) * timed(side).saturating_sub(timed(other)) as f64 / timed(side).max(1) as f64
    };
    let loss = |kernel: &KernelChange| surplus(kernel.old, kernel.new);
    let lost: f64 = kernels.iter().map(loss).sum();
    let added: f64 = kernels.iter().map(|kernel| surplus(kernel.new, kernel.old)).sum();
    let whole: f64 = kernels.iter().map(|kernel| time(kernel.old)).sum();
    let main = kernels.iter().max_by(|a, b| time(a.old).total_cmp(&time(b.old)))?;
    let is_much = lost >= LARGEST_LOSS * whole || timed(main.new) == 0;
    (is_much && lost > LARGEST_SPEEDUP * added).then_some(())?;

    let worst = kernels.iter().max_by(|a, b| loss(a).total_cmp(&loss(b)))?;
    let message = format!(
        "Work that took {} before ({:.0}% of the kernel time) is missing, and no new kernels \
         replace it. The largest loss is {}, with {} instead of {}.",
        duration(lost as u64),
        100.0 * lost / whole,
        worst.name.chars().take(80).collect::<String>(),
        counted(timed(worst.new), "timed dispatch", "timed dispatches"),
        timed(worst.old),
    );
    Some(Flaw { code: WORK_MISSING.to_owned(), message, may_be_usual: false })
}
