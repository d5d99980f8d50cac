//! `wavetap metrics`: what limits the kernels, the speed of light, and then each panel.

use std::fmt::{self, Display, Formatter};

use wavetap_analysis::metrics::{GpuMetrics, KernelMetrics, LimitKind, Metric, Metrics, Reading};
use wavetap_profile::Identity;
use wavetap_profile::units::{counted, duration, figure, grouped, listed};

use crate::findings;
use crate::table::Heading::{self, Left, Right};
use crate::table::{Table, cell};
use crate::text::{bar, clipped, plain};

/// Metrics as text.
pub struct MetricsText<'a> {
    /// What to show.
    pub metrics: &'a Metrics,
    /// How many kernels of each GPU are listed.
    pub listed: usize,
    /// Whether the panels are shown for each of those, and not for the GPU.
    pub by_kernel: bool,
    /// Whether the metrics were asked for by name. Then those that were not collected get a row
    /// too, and so does each L2 channel.
    pub is_selected: bool,
    /// The columns of the terminal.
    pub width: usize,
}

type Row<'a> = (&'a Metric, &'a Reading);

const SPEED_OF_LIGHT: &str = "sol";

impl Display for MetricsText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Metrics { gpus, findings, .. } = self.metrics;
        for (place, gpu) in gpus.iter().enumerate() {
            if place > 0 {
                writeln!(f)?;
            }
            self.gpu(f, gpu)?;
        }
        if !gpus.is_empty() && !findings.is_empty() {
            writeln!(f)?;
        }
        findings.iter().try_for_each(|finding| {
            writeln!(f, "{}", findings::wrapped(finding.severity, &finding.message, self.width))
        })
    }
}

fn shown(value: Option<f64>) -> String {
    cell(value.map(figure))
}

/// A value that cannot be true stands out.
fn marked(reading: &Reading) -> String {
    format!("{}{}", if reading.impossible.is_some() { "! " } else { "" }, shown(reading.value))
}

fn work(dispatches: u64, time: Option<u64>) -> String {
    let time = time.map(|time| format!(", {}", duration(time))).unwrap_or_default();
    counted(dispatches, "dispatch", "dispatches") + &time
}

impl MetricsText<'_> {
    fn paragraph(&self, f: &mut Formatter<'_>, text: &str, indent: &str) -> fmt::Result {
        let options = textwrap::Options::new(self.width).subsequent_indent(indent);
        writeln!(f, "{}", textwrap::fill(&plain(text), options))
    }

    fn gpu(&self, f: &mut Formatter<'_>, gpu: &GpuMetrics) -> fmt::Result {
        let mut names = vec![gpu.label.clone()];
        names.extend(gpu.device.name.clone());
        names.extend(gpu.device.host.as_ref().map(|host| format!("on {host}")));
        names.extend(
            (gpu.identity != Identity::Exact).then(|| format!("({})", gpu.identity.word())),
        );
        let heading = format!("{}: {}", names.join(" "), work(gpu.dispatches, gpu.kernel_ns));
        self.paragraph(f, &heading, "")?;
        if self.by_kernel {
            for kernel in gpu.kernels.iter().take(self.listed) {
                writeln!(f, "\n{}", "─".repeat(self.width))?;
                self.verdict(f, kernel, &work(kernel.dispatches, kernel.total_ns))?;
                let readings: Vec<_> = kernel.metrics.iter().collect();
                let rows: Vec<_> = gpu.metrics.iter().zip(&readings).collect();
                self.speed_of_light(f, "Speed of light", &rows)?;
                self.panels(f, &rows)?;
            }
            return self.unlisted(f, gpu);
        }

        let rows: Vec<_> = gpu.metrics.iter().map(|metric| (metric, &metric.reading)).collect();
        match &gpu.kernels[..] {
            [] => {}
            [only] => {
                self.verdict(f, only, "")?;
                self.speed_of_light(f, "Speed of light", &rows)?;
            }
            [longest, ..] => {
                self.verdict(f, longest, &format!("the longest of {} kernels", gpu.kernels.len()))?;
                self.speed_of_light(f, "Speed of light, mean of all kernels", &rows)?;
                self.kernels(f, gpu)?;
            }
        }
        self.panels(f, &rows)?;
        if self.is_selected { self.channels(f, gpu) } else { Ok(()) }
    }

    fn verdict(&self, f: &mut Formatter<'_>, kernel: &KernelMetrics, about: &str) -> fmt::Result {
        let about = if about.is_empty() { String::new() } else { format!(": {about}") };
        writeln!(f, "{}{about}", clipped(&kernel.name, self.width.saturating_sub(about.len())))?;
        self.paragraph(f, &kernel.limit.sentence, "")
    }

    fn speed_of_light(&self, f: &mut Formatter<'_>, title: &str, rows: &[Row<'_>]) -> fmt::Result {
        let rows: Vec<_> =
            rows.iter().filter(|row| row.0.panel == SPEED_OF_LIGHT).copied().collect();
        let headings = [
            Left(title),
            Right("Value"),
            Left(""),
            Right("Peak"),
            Right("%"),
            Left(""),
            Left("Id"),
        ];
        self.table(f, &headings, &rows, |(metric, reading)| {
            let percent = reading.percent_of_peak;
            let peak = metric.peak.filter(|_| metric.unit != "%");
            vec![
                peak.map(figure).unwrap_or_default(),
                percent.map(|percent| format!("{percent:.1}")).unwrap_or_default(),
                percent.map(|it| bar(it / 100.0, (self.width / 8).min(20))).unwrap_or_default(),
            ]
        })
    }

    fn panels(&self, f: &mut Formatter<'_>, rows: &[Row<'_>]) -> fmt::Result {
        for panel in self.metrics.panels.iter().filter(|panel| panel.id != SPEED_OF_LIGHT) {
            for table in &panel.tables {
                let title = match table.id == panel.id {
                    true => panel.title.to_owned(),
                    false => format!("{}: {}", panel.title, table.title),
                };
                let rows: Vec<_> =
                    rows.iter().filter(|row| row.0.table == table.id).copied().collect();
                let headings =
                    [Left(&title), Right("Mean"), Left(""), Right("Min"), Right("Max"), Left("Id")];
                self.table(f, &headings, &rows, |(_, reading)| {
                    vec![shown(reading.min), shown(reading.max)]
                })?;
            }
        }
        Ok(())
    }

    /// Prints the rows that were collected, with `middle` between unit and id, and notes below.
    fn table(
        &self,
        f: &mut Formatter<'_>,
        headings: &[Heading<'_>],
        rows: &[Row<'_>],
        middle: impl Fn(Row<'_>) -> Vec<String>,
    ) -> fmt::Result {
        if rows.iter().all(|(metric, _)| metric.uncollected) && !self.is_selected || rows.is_empty()
        {
            return Ok(());
        }
        let has_rotated = self.metrics.findings.iter().any(|finding| finding.code == "rotated");
        let mut headings = headings.to_vec();
        if has_rotated {
            headings.insert(headings.len() - 1, Right("Samples"));
        }
        let mut table = Table::new(&headings);
        let mut notes: Vec<(String, Vec<&str>)> = Vec::new();
        for &(metric, reading) in rows {
            let note = match (&reading.impossible, &metric.missing) {
                (Some(why), _) => Some(format!("! Impossible, since {why}")),
                _ if metric.uncollected && !self.is_selected => Some("Not collected".to_owned()),
                (None, Some(why)) => Some(format!("No value, {why}")),
                (None, None) => metric.note.as_ref().map(|it| it.trim_end_matches('.').to_owned()),
            };
            match (notes.iter_mut().find(|(known, _)| Some(known) == note.as_ref()), note) {
                (Some((_, ids)), _) => ids.push(&reading.id),
                (None, note) => notes.extend(note.map(|note| (note, vec![&*reading.id]))),
            }
            if !metric.uncollected || self.is_selected {
                let first = [metric.name.clone(), marked(reading), metric.unit.clone()];
                table.row(
                    first
                        .into_iter()
                        .chain(middle((metric, reading)))
                        .chain(has_rotated.then(|| grouped(reading.samples)))
                        .chain([reading.id.to_string()]),
                );
            }
        }
        self.clipped(f, &table)?;
        notes.iter().try_for_each(|(note, ids)| {
            self.paragraph(f, &format!("  {note} ({})", listed(ids, 3)), "    ")
        })
    }

    fn clipped(&self, f: &mut Formatter<'_>, table: &Table) -> fmt::Result {
        writeln!(f)?;
        table.write_within(f, self.width)
    }

    fn kernels(&self, f: &mut Formatter<'_>, gpu: &GpuMetrics) -> fmt::Result {
        let mut table = Table::new(&[
            Right("Time"),
            Right("%"),
            Right("Count"),
            Left("Limit"),
            Left("Nearest to its peak"),
            Left("Kernel (--kernel or --by-kernel shows its own)"),
        ]);
        for KernelMetrics { name, dispatches, total_ns, share, limit, .. } in
            gpu.kernels.iter().take(self.listed)
        {
            let kind = match limit.kind {
                LimitKind::Compute => "compute",
                LimitKind::Memory => "memory",
                LimitKind::Latency => "latency",
                LimitKind::TooLittleWork => "too little work",
                LimitKind::Unknown => "not known",
            };
            let nearest = limit.nearest.zip(limit.percent);
            table.row([
                cell(total_ns.map(duration)),
                cell(share.map(|share| format!("{:.1}", 100.0 * share))),
                grouped(*dispatches),
                kind.to_owned(),
                cell(nearest.map(|(what, percent)| format!("{percent:.0}% {what}"))),
                clipped(name, self.width),
            ]);
        }
        self.clipped(f, &table)?;
        self.unlisted(f, gpu)
    }

    fn unlisted(&self, f: &mut Formatter<'_>, gpu: &GpuMetrics) -> fmt::Result {
        crate::text::left_out(f, self.listed, gpu.kernels.len(), "more")
    }

    /// The mean of each channel, for as many metrics side by side as fit.
    fn channels(&self, f: &mut Formatter<'_>, gpu: &GpuMetrics) -> fmt::Result {
        let measured = gpu.metrics.iter().filter(|metric| metric.reading.value.is_some());
        let columns: Vec<_> =
            measured.filter_map(|it| Some((&it.name, it.channels.as_ref()?))).collect();
        for columns in columns.chunks((self.width / 24).max(1)) {
            let names = columns.iter().map(|(name, _)| Right(name));
            let mut table =
                Table::new(&[Right("L2 channel")].into_iter().chain(names).collect::<Vec<_>>());
            for number in 0..columns[0].1.len() {
                let values = columns.iter().map(|(_, channels)| shown(channels[number].value));
                table.row([number.to_string()].into_iter().chain(values));
            }
            self.clipped(f, &table)?;
        }
        Ok(())
    }
}
