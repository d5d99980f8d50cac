//! `wavetap metrics`: the diagnosis and the key metrics, or the speed of light and each panel.

use std::fmt::{self, Display, Formatter};

use wavetap_analysis::diagnosis::LimitKind;
use wavetap_analysis::metrics::{GpuMetrics, KernelMetrics, Metric, Metrics, RAW_PANEL, Reading};
use wavetap_profile::units::{counted, duration, figure, grouped, listed};

use crate::advice::{self, KernelDiagnosis};
use crate::findings;
use crate::kernel_names::shortened;
use crate::table::Heading::{self, Left, Right};
use crate::table::{Table, cell};
use crate::text::{bar, clipped, paragraph};

pub struct MetricsText<'a> {
    pub metrics: &'a Metrics,
    /// How many kernels of each GPU are listed.
    pub listed: usize,
    /// Whether the panels are shown for each listed kernel, instead of for the whole GPU.
    pub by_kernel: bool,
    /// Whether the metrics were requested by name. If so, uncollected metrics and each L2 channel
    /// get a row too.
    pub is_selected: bool,
    /// Whether all panels are shown, and not only the key metrics.
    pub is_full: bool,
    pub width: usize,
}

type MetricReading<'a> = (&'a Metric, &'a Reading);

const SPEED_OF_LIGHT: &str = "sol";
/// With no more metrics than this, the user picked the counters, so all metrics are shown.
const FEW_METRICS: usize = 24;

impl Display for MetricsText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Metrics { gpus, findings, .. } = self.metrics;
        for (place, gpu) in gpus.iter().enumerate() {
            if place > 0 {
                writeln!(f)?;
            }
            self.gpu(f, gpu)?;
        }
        findings::write_all(f, findings, !gpus.is_empty(), self.width)
    }
}

fn shown(value: Option<f64>) -> String {
    cell(value.map(figure))
}

/// Marks an impossible value with `!`.
fn marked(reading: &Reading) -> String {
    format!("{}{}", if reading.impossible.is_some() { "! " } else { "" }, shown(reading.value))
}

fn work(dispatches: u64, time: Option<u64>) -> String {
    let time = time.map(|time| format!(", {}", duration(time))).unwrap_or_default();
    counted(dispatches, "dispatch", "dispatches") + &time
}

impl MetricsText<'_> {
    fn paragraph(&self, f: &mut Formatter<'_>, text: &str, indent: &str) -> fmt::Result {
        paragraph(f, text, indent, self.width)
    }

    fn gpu(&self, f: &mut Formatter<'_>, gpu: &GpuMetrics) -> fmt::Result {
        let mut names = vec![gpu.label.clone()];
        names.extend(gpu.device.name.clone());
        names.extend(gpu.device.host.as_ref().map(|host| format!("on {host}")));
        names.extend(crate::text::identity_remark(gpu.identity).map(str::to_owned));
        let heading = format!("{}: {}", names.join(" "), work(gpu.dispatches, gpu.kernel_ns));
        self.paragraph(f, &heading, "")?;
        let is_of_counters = |it: &&Metric| it.reading.value.is_some() && it.panel != RAW_PANEL;
        let collected =
            gpu.metrics.iter().filter(is_of_counters).filter(|it| it.table != "wave.launch");
        let is_brief = !self.is_full
            && !self.is_selected
            && collected.clone().count() > FEW_METRICS
            && collected.clone().any(|it| it.is_key);
        if self.by_kernel {
            for kernel in gpu.kernels.iter().take(self.listed) {
                writeln!(f, "\n{}", "─".repeat(self.width))?;
                self.verdict(f, gpu, kernel, &work(kernel.dispatches, kernel.total_ns))?;
                let readings: Vec<_> = kernel.metrics.iter().collect();
                self.figures(f, "", &Vec::from_iter(gpu.metrics.iter().zip(&readings)), is_brief)?;
            }
            self.unlisted(f, gpu)?;
        } else {
            let rows: Vec<_> = gpu.metrics.iter().map(|metric| (metric, &metric.reading)).collect();
            match &gpu.kernels[..] {
                [] => {}
                [only] => self.verdict(f, gpu, only, "")?,
                [first, ..] => {
                    let which = if gpu.kernel_ns.is_some() { "the longest" } else { "one" };
                    self.verdict(
                        f,
                        gpu,
                        first,
                        &format!("{which} of {} kernels", gpu.kernels.len()),
                    )?;
                    self.kernels(f, gpu)?;
                }
            }
            self.figures(
                f,
                if gpu.kernels.len() > 1 { " of all kernels" } else { "" },
                &rows,
                is_brief,
            )?;
            if self.is_selected {
                self.channels(f, gpu)?;
            }
        }
        match is_brief {
            true => writeln!(
                f,
                "--full shows all {} metrics, --panel shows a selection, and --explain ID \
                 describes a metric.",
                grouped(collected.count() as u64)
            ),
            false => Ok(()),
        }
    }

    fn verdict(
        &self,
        f: &mut Formatter<'_>,
        gpu: &GpuMetrics,
        kernel: &KernelMetrics,
        about: &str,
    ) -> fmt::Result {
        let about = if about.is_empty() { String::new() } else { format!(": {about}") };
        writeln!(f, "{}{about}", clipped(&kernel.name, self.width.saturating_sub(about.len())))?;
        let KernelMetrics { limit, advice, launch, .. } = kernel;
        let diagnosis = KernelDiagnosis {
            limit: Some(limit),
            advice,
            launch,
            arch: gpu.device.arch.as_deref(),
        };

        diagnosis.write(f, self.width)
    }

    /// `scope` follows the title of the first table.
    fn figures(
        &self,
        f: &mut Formatter<'_>,
        scope: &str,
        rows: &[MetricReading<'_>],
        is_brief: bool,
    ) -> fmt::Result {
        let those = |is_kept: fn(&MetricReading<'_>) -> bool| {
            Vec::from_iter(rows.iter().copied().filter(is_kept))
        };
        if is_brief {
            let key = those(|(metric, reading)| {
                metric.is_key && reading.value.is_some_and(|it| it != 0.0)
            });
            self.speed_of_light(f, &format!("Key metrics{scope}"), &key)?;
            return self.panels(f, &those(|(metric, _)| metric.panel == RAW_PANEL));
        }
        self.speed_of_light(
            f,
            &format!("Speed of light{scope}"),
            &those(|(metric, _)| metric.panel == SPEED_OF_LIGHT),
        )?;
        self.panels(f, rows)
    }

    fn speed_of_light(
        &self,
        f: &mut Formatter<'_>,
        title: &str,
        rows: &[MetricReading<'_>],
    ) -> fmt::Result {
        let headings = [
            Left(title),
            Right("Value"),
            Left(""),
            Right("Peak"),
            Right("%"),
            Left(""),
            Left("Id"),
        ];
        self.table(f, &headings, rows, |(metric, reading)| {
            let percent = reading.percent_of_peak;
            let peak = metric.peak.filter(|_| metric.unit != "%");
            vec![
                peak.map(figure).unwrap_or_default(),
                percent.map(|percent| format!("{percent:.1}")).unwrap_or_default(),
                percent.map(|it| bar(it / 100.0, (self.width / 8).min(20))).unwrap_or_default(),
            ]
        })
    }

    fn panels(&self, f: &mut Formatter<'_>, rows: &[MetricReading<'_>]) -> fmt::Result {
        for panel in self.metrics.panels.iter().filter(|panel| panel.id != SPEED_OF_LIGHT) {
            for table in &panel.tables {
                let title = self.metrics.title_of(table.id);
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
        rows: &[MetricReading<'_>],
        middle: impl Fn(MetricReading<'_>) -> Vec<String>,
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
                (None, Some(why)) => Some(format!("No value: {why}")),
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
            Left("Advice"),
            Left("Kernel (--kernel picks one)"),
        ]);
        let names = Vec::from_iter(gpu.kernels.iter().map(|it| &*it.name));
        let names = shortened(&names, self.listed, self.width.saturating_sub(84).max(30));
        for (KernelMetrics { dispatches, total_ns, share, limit, advice, launch, .. }, name) in
            gpu.kernels.iter().zip(names)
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
                cell(advice.first().map(|it| it.code)),
                name + &advice::operator(launch).map(|it| format!("  {it}")).unwrap_or_default(),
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
