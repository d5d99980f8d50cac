//! What is known of the clocks of a job's ranks.

use indexmap::IndexMap;
use wavetap_profile::units::{counted, listed};
use wavetap_profile::{Catalog, Finding, Severity};

use super::ClockSummary;
use super::ranks::Member;

/// Summarises each clock, and returns findings for the clocks whose error is unknown.
pub fn summarize(members: &[Member<'_>], catalog: &Catalog) -> (Vec<ClockSummary>, Vec<Finding>) {
    let mut clocks = IndexMap::<&str, ClockSummary>::new();
    for Member { process, summary, .. } in members {
        let key = catalog[*process].clock_key();
        let own = clocks.entry(key).or_insert_with(|| {
            let clock = catalog.clock_of(*process).cloned().unwrap_or_default();
            ClockSummary {
                clock: key.to_owned(),
                host: catalog[*process].host.clone(),
                ranks: Vec::new(),
                collectives: clock.collectives,
                correction_ns: clock.correction_ns,
                drift_ppb: clock.drift_ppb,
                error_ns: clock.error_ns,
            }
        });
        own.ranks.extend(summary.seat.rank.filter(|rank| own.ranks.last() != Some(rank)));
    }
    let clocks: Vec<_> = clocks.into_values().collect();
    let finding = |was_checked: bool, severity, code, reason: &str| {
        let unsure = clocks
            .iter()
            .filter(|it| it.error_ns.is_none() && it.collectives.is_some() == was_checked);
        let names: Vec<_> = unsure.map(ClockSummary::label).collect();
        let message = format!(
            "{} aligned only by the hosts' wall-clock time, and may be off by any amount: {}. \
             {reason}",
            counted(names.len() as u64, "clock is", "clocks are"),
            listed(&names, 4),
        );
        (clocks.len() > 1 && !names.is_empty()).then(|| Finding::new(severity, code, message))
    };
    let findings = [
        finding(
            true,
            Severity::Warning,
            "clocks_disagree",
            "No offset or drift makes the collectives line up: a clock jumped, or these ranks are \
             from different runs.",
        ),
        finding(
            false,
            Severity::Info,
            "clocks_unaligned",
            "Too few collectives connect these ranks to the others.",
        ),
    ];
    (clocks, findings.into_iter().flatten().collect())
}

impl ClockSummary {
    /// The name shown in reports: the rank if the clock has only one, or else the host.
    pub fn label(&self) -> String {
        match (&self.ranks[..], &self.host) {
            ([rank], None) => format!("rank {rank}"),
            ([rank], Some(host)) => format!("rank {rank} on {host}"),
            (_, Some(host)) => host.clone(),
            _ => self.clock.clone(),
        }
    }
}
