//! Advice as a table, and the diagnosis of a kernel around it.

use std::fmt::{self, Formatter};

use wavetap_analysis::diagnosis::{KernelAdvice, Limit, Words, plural};
use wavetap_analysis::explain::short_name;
use wavetap_analysis::kernels::TypicalLaunch;
use wavetap_codeobj::{Limiter, Resources};
use wavetap_profile::units::{duration, grouped};

use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell};
use crate::text::{paragraph, plain};

pub(crate) struct Entry {
    pub saving_ns: Option<u64>,
    pub saving_share: Option<f64>,
    /// The cause, and then what to try.
    pub sentences: [String; 2],
}

pub(crate) fn table(entries: impl IntoIterator<Item = Entry>, width: usize) -> Table {
    let mut table = Table::new(&[Right("Saves"), Right("%"), Left("Cause, and what to try")]);
    let options = textwrap::Options::new(width.saturating_sub(16).max(20));
    for Entry { saving_ns, saving_share, sentences } in entries {
        let share = saving_share.map(|share| format!("{:.0}%", 100.0 * share));
        let mut figures = [cell(saving_ns.map(duration)), cell(share)];
        for text in sentences {
            for line in textwrap::wrap(&plain(&text), &options) {
                table.row(std::mem::take(&mut figures).into_iter().chain([line.into_owned()]));
            }
        }
    }
    table
}

/// Writes advice on kernels after an empty line. With `names_kernels`, each entry names its kernel.
pub(crate) fn on_kernels(
    f: &mut Formatter<'_>,
    advice: &[KernelAdvice],
    names_kernels: bool,
    width: usize,
) -> fmt::Result {
    let entry = |it: &KernelAdvice| {
        let kernel = it
            .kernel
            .as_ref()
            .filter(|_| names_kernels)
            .map(|name| format!("{}: ", short_name(name)));
        let place = it.source.as_ref().map(|source| format!("At {}. ", source.place()));
        let sentences = [
            format!("{}{}.", kernel.unwrap_or_default(), it.message),
            format!("{}{}.", place.unwrap_or_default(), it.fix),
        ];
        Entry { saving_ns: it.saving_ns, saving_share: it.saving_share, sentences }
    };
    if advice.is_empty() {
        return Ok(());
    }
    writeln!(f)?;
    table(advice.iter().map(entry), width).write_within(f, width)
}

/// What is known of one kernel.
pub(crate) struct KernelDiagnosis<'a> {
    pub limit: Option<&'a Limit>,
    pub advice: &'a [KernelAdvice],
    pub launch: &'a TypicalLaunch,
    pub arch: Option<&'a str>,
}

impl KernelDiagnosis<'_> {
    pub fn write(&self, f: &mut Formatter<'_>, width: usize) -> fmt::Result {
        self.limit.map_or(Ok(()), |limit| paragraph(f, &limit.sentence, "", width))?;
        let launch = Vec::from_iter(operator(self.launch).into_iter().chain(self.resources()));
        if !launch.is_empty() {
            paragraph(f, &format!("Launch: {}.", launch.join("; ")), "  ", width)?;
        }
        on_kernels(f, self.advice, false, width)
    }

    fn resources(&self) -> Option<String> {
        let TypicalLaunch {
            resources, workgroups, waves_per_cu, max_waves_per_cu, limited_by, ..
        } = self.launch;
        let Resources { vgprs, agprs, lds_bytes, scratch_bytes, workgroup_size, .. } = *resources;
        let words = Words::of(self.arch.is_some_and(|arch| arch.starts_with("sm_")));
        let Words { wave, workgroup, cu, lds, scratch } = words;
        let bytes = |count: Option<u32>, of: &str| {
            Some(format!("{} B of {of}", grouped(count.filter(|it| *it > 0)?.into())))
        };
        let parts = [
            workgroups.zip(workgroup_size).map(|(count, size)| {
                format!("{} of {}", plural(count, workgroup), plural(size, "thread"))
            }),
            vgprs.map(|count| plural(count.saturating_add(agprs.unwrap_or(0)), "register")),
            bytes(lds_bytes, lds),
            bytes(scratch_bytes, scratch),
        ];
        let parts = Vec::from_iter(parts.into_iter().flatten()).join(", ");
        let limiter =
            limited_by.map(|it| format!(", limited by {}", limiter(it, words))).unwrap_or_default();
        let fit = waves_per_cu.zip(*max_waves_per_cu).map(|(own, most)| {
            format!("; {own} of {} fit on each {cu}{limiter}", plural(most, wave))
        });
        (!parts.is_empty()).then(|| parts + &fit.unwrap_or_default())
    }
}

/// `aten::mm [[64, 32], [32, 8]]`
pub(crate) fn operator(launch: &TypicalLaunch) -> Option<String> {
    let shapes = launch.shapes.as_ref().map(|shapes| format!(" {shapes}"));
    Some(launch.operator.clone()? + &shapes.unwrap_or_default())
}

pub(crate) fn limiter(limiter: Limiter, words: Words) -> String {
    match limiter {
        Limiter::Vgprs => "registers".to_owned(),
        Limiter::Sgprs => "scalar registers".to_owned(),
        Limiter::Lds => words.lds.to_owned(),
        Limiter::Workgroup => format!("{} size", words.workgroup),
    }
}
