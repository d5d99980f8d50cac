//! `wavetap roofline`: for each GPU a chart, its kernels, and where its roofs come from.

mod plot;

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

use wavetap_analysis::roofline::{GpuRoofline, Kernel, Level, Roofline};
use wavetap_profile::Roof;
use wavetap_profile::units::{counted, duration, figure};

use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell};
use crate::text::{clipped, plain};
use crate::{advice, findings};

/// How many pieces of advice follow the kernels of a GPU.
const ADVICE: usize = 3;

pub struct RooflineText<'a> {
    pub roofline: &'a Roofline,
    pub width: usize,
}

impl Display for RooflineText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Roofline { gpus, findings, advice } = self.roofline;
        for (place, gpu) in gpus.iter().enumerate() {
            if place > 0 {
                writeln!(f)?;
            }
            let identity = crate::text::identity_remark(gpu.identity);
            let identity = identity.map(|it| format!(" {it}")).unwrap_or_default();
            self.paragraph(f, &format!("{}{identity}", gpu.label), "")?;
            // Without counters the chart and the table would be empty, and a finding says why.
            let is_counted = |it: &Kernel| it.measured_dispatches > 0;
            if gpu.kernels.is_empty() || gpu.kernels.iter().any(is_counted) {
                plot::write(f, gpu, self.width)?;
                self.roofs(f, gpu)?;
                self.kernels(f, gpu)?;
            }
            let listed = HashSet::<_>::from_iter(gpu.kernels.iter().map(|it| Some(&it.name)));
            let own = advice.iter().filter(|it| {
                it.gpu.as_ref() == Some(&gpu.gpu) && listed.contains(&it.kernel.as_ref())
            });
            advice::on_kernels(f, &Vec::from_iter(own.take(ADVICE).cloned()), true, self.width)?;
        }
        findings::write_all(f, findings, !gpus.is_empty(), self.width)
    }
}

impl RooflineText<'_> {
    fn paragraph(&self, f: &mut Formatter<'_>, text: &str, indent: &str) -> fmt::Result {
        let options = textwrap::Options::new(self.width)
            .initial_indent(indent)
            .subsequent_indent(indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        writeln!(f, "{}", textwrap::fill(&plain(text), options).replace('\u{a0}', " "))
    }

    fn roofs(&self, f: &mut Formatter<'_>, gpu: &GpuRoofline) -> fmt::Result {
        for source in &gpu.sources {
            // A benchmark result without kernels shows all its roofs.
            let lines = gpu.lines.iter().filter(|line| line.shown || gpu.kernels.is_empty());
            let labels: Vec<_> = (lines.filter(|line| source.roofs.contains(&line.roof)))
                .map(|line| line.label.replace(' ', "\u{a0}"))
                .collect();
            if !labels.is_empty() {
                writeln!(f)?;
                self.paragraph(f, &format!("Roofs {}", source.description), "")?;
                self.paragraph(f, &labels.join(", "), "  ")?;
            }
        }
        Ok(())
    }

    fn kernels(&self, f: &mut Formatter<'_>, gpu: &GpuRoofline) -> fmt::Result {
        /// The approximate width of the other columns.
        const FIGURES: usize = 85;
        if gpu.kernels.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(&[
            Right("#"),
            Right("Time"),
            Left("Type"),
            Right("GFLOP/s"),
            Right("L1 F/B"),
            Right("L2 F/B"),
            Right("HBM F/B"),
            Right("HBM GB/s"),
            Left("Nearest roof"),
            Left("Kernel"),
        ]);
        let mut notes = Vec::<(&str, Vec<usize>)>::new();
        for (kernel, number) in gpu.kernels.iter().zip(1..) {
            let name = clipped(&kernel.name, self.width.saturating_sub(FIGURES).max(24));
            let name = name
                + &advice::operator(&kernel.diagnosis.launch)
                    .map(|it| format!("  {}", clipped(&it, 48)))
                    .unwrap_or_default();
            table.row([number.to_string()].into_iter().chain(figures(kernel)).chain([name]));
            if let Some(note) = &kernel.note {
                match notes.iter_mut().find(|(known, _)| known == note) {
                    Some((_, numbers)) => numbers.push(number),
                    None => notes.push((note, vec![number])),
                }
            }
        }
        write!(f, "\n{table}")?;
        if gpu.unlisted_kernels > 0 {
            let more = counted(gpu.unlisted_kernels as u64, "more kernel", "more kernels");
            writeln!(f, "and {more}")?;
        }
        notes.iter().try_for_each(|(note, numbers)| {
            let numbers = wavetap_profile::units::listed(numbers, 8);
            self.paragraph(f, &format!("#{numbers}: {note}"), "")
        })
    }
}

fn figures(kernel: &Kernel) -> [String; 8] {
    let shown = |value: Option<f64>| cell(value.map(figure));
    let [l1, l2, hbm] = Level::DRAWN.map(|level| shown(kernel.drawn_intensity(level)));
    let doubt = if kernel.impossible.is_some() { "! " } else { "" };
    [
        cell(kernel.total_ns.map(duration)),
        cell(kernel.compute_roof.map(Roof::label)),
        shown(kernel.drawn_rate()),
        l1,
        l2,
        hbm,
        shown(kernel.gbps[&Level::Hbm]),
        format!("{doubt}{}", cell(kernel.nearness())),
    ]
}
