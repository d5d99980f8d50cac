//! `wavetap kernels`: the resources and the occupancy of each kernel, and its disassembly.

use std::fmt::{self, Display, Formatter};

use wavetap_analysis::diagnosis::Words;
use wavetap_analysis::resources::{Disassembly, KernelList, ListedKernel};
use wavetap_profile::units::{duration, grouped};

use crate::kernel_names::shortened;
use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell};
use crate::text::{clipped, left_out, paragraph, plain};
use crate::{advice, findings};

/// How many pieces of advice are shown.
const ADVICE: usize = 5;

pub struct KernelsText<'a> {
    pub list: &'a KernelList,
    /// How many kernels are listed.
    pub top: usize,
    pub width: usize,
}

impl Display for KernelsText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let KernelList { kernels, advice, findings } = self.list;
        let shown = &kernels[..kernels.len().min(self.top)];
        match shown {
            [] => writeln!(
                f,
                "The options select no kernel, or the input has no launches and no code."
            )?,
            _ => self.table(shown).write_within(f, self.width)?,
        }
        left_out(f, shown.len(), kernels.len(), "more")?;
        advice::on_kernels(f, &advice[..advice.len().min(ADVICE)], true, self.width)?;
        if let more @ 1.. = advice.len().saturating_sub(ADVICE) {
            writeln!(f, "and {} more; --kernel picks a kernel", grouped(more as u64))?;
        }
        for kernel in shown {
            kernel.disassembly.as_ref().map_or(Ok(()), |it| self.disassembly(f, kernel, it))?;
        }
        findings::write_all(f, findings, true, self.width)
    }
}

fn count(value: Option<u32>) -> Option<String> {
    value.map(|value| grouped(value.into()))
}

fn is_nvidia(kernel: &ListedKernel) -> bool {
    kernel.arch.as_ref().is_some_and(|arch| arch.starts_with("sm_"))
}

impl KernelsText<'_> {
    /// A column is left out if no kernel has a value for it.
    fn table(&self, kernels: &[ListedKernel]) -> Table {
        type Cell = fn(&ListedKernel) -> Option<String>;
        let [registers, lds, scratch, waves] = match kernels.iter().all(is_nvidia) {
            true => ["Registers", "Shared", "Local", "Warps/SM"],
            false => ["VGPRs", "LDS", "Scratch", "Waves/CU"],
        };
        let columns: [(_, Cell); 11] = [
            (Right("Time"), |it| it.total_ns.map(duration)),
            (Left("Arch"), |it| it.arch.clone()),
            (Right(registers), |it| count(it.launch.resources.vgprs)),
            (Right("AGPRs"), |it| count(it.launch.resources.agprs.filter(|count| *count > 0))),
            (Right("SGPRs"), |it| count(it.launch.resources.sgprs)),
            (Right(lds), |it| count(it.launch.resources.lds_bytes)),
            (Right(scratch), |it| count(it.launch.resources.scratch_bytes)),
            (Right("Spills"), |it| {
                count(it.launch.resources.vgpr_spills)
                    .or(it.spills.map(|it| if it { "yes" } else { "0" }.into()))
            }),
            (Right(waves), |it| {
                Some(format!("{} of {}", it.launch.waves_per_cu?, it.launch.max_waves_per_cu?))
            }),
            (Left("Limited by"), |it| {
                Some(advice::limiter(it.launch.limited_by?, Words::of(is_nvidia(it))))
            }),
            (Left("Operator"), |it| Some(clipped(&advice::operator(&it.launch)?, 32))),
        ];
        let columns = Vec::from_iter(
            columns.into_iter().filter(|(_, own)| kernels.iter().any(|it| own(it).is_some())),
        );
        let mut table =
            Table::new(&Vec::from_iter(columns.iter().map(|it| it.0).chain([Left("Kernel")])));
        let widest = |(Left(title) | Right(title), own): &(_, Cell)| {
            2 + kernels
                .iter()
                .filter_map(own)
                .map(|it| it.chars().count())
                .fold(title.len(), usize::max)
        };
        let room = self.width.saturating_sub(columns.iter().map(widest).sum()).max(24);
        let names = Vec::from_iter(self.list.kernels.iter().map(|it| &*it.name));
        for (kernel, name) in kernels.iter().zip(shortened(&names, kernels.len(), room)) {
            table.row(columns.iter().map(|(_, own)| cell(own(kernel))).chain([name]));
        }
        table
    }

    fn disassembly(
        &self,
        f: &mut Formatter<'_>,
        kernel: &ListedKernel,
        code: &Disassembly,
    ) -> fmt::Result {
        writeln!(f, "\n{} ({}):", plain(&kernel.name), plain(&cell(kernel.arch.as_ref())))?;
        if let Some(reason) = &code.missing {
            return paragraph(f, &format!("No disassembly. {reason}"), "  ", self.width);
        }
        let mut last = None;
        for row in &code.instructions {
            if let Some(place) = row.source.as_deref().filter(|it| Some(*it) != last) {
                let text = row.source_text.as_deref().unwrap_or_default().replace('\t', " ");
                let line = format!("; {}  {text}", place.rsplit('/').next().unwrap_or(place));
                writeln!(f, "{}", plain(line.trim_end()))?;
                last = Some(place);
            }
            writeln!(f, "{:>#10x}  {}", row.address, plain(&row.text))?;
        }
        Ok(())
    }
}
