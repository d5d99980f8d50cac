//! `wavetap report`: a summary on one screen.

pub(crate) mod answer;
mod efficiency;
mod groups;
mod host;
mod job;
mod tracks;

use std::fmt::{self, Display, Formatter};

use wavetap_analysis::summary::{
    AliasSummary, Durations, GpuSummary, IdleGap, KernelSummary, NamedTime, Summary,
};
use wavetap_profile::Identity;
use wavetap_profile::units::{bytes, counted, duration, grouped};

use crate::findings;
use crate::kernel_names::shortened;
use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell, percent, time};
use crate::text::{clipped, left_out};

pub struct Report<'a> {
    pub summary: &'a Summary,
    /// How many rows each list may have. By default, as many as make the whole fit a screen.
    pub top: Option<usize>,
    pub width: usize,
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let totals = &self.summary.totals;
        // A thread trace alone says nothing of how busy a GPU was.
        if totals.instruction_traces == 0 || totals.dispatches + totals.transfers > 0 {
            self.heading(f)?;
            if self.summary.by.is_none() {
                self.answer(f)?;
            }
            self.gpus(f)?;
        } else {
            writeln!(f, "This profile has no timeline of kernels.")?;
        }
        if let Some((by, groups)) = self.summary.by.zip(self.summary.groups.as_ref()) {
            self.groups(by, groups, f)?;
            return self.findings(f);
        }
        self.tracks(f)?;
        self.job(f)?;
        self.idle(f)?;
        self.python(f)?;
        self.kernels(f)?;
        self.efficiency(f)?;
        self.operators(f)?;
        if !self.is_brief() {
            self.steps(f)?;
        }
        self.transfers(f)?;
        self.named_times(f, "API calls", &self.summary.calls)?;
        self.named_times(f, "Ranges", &self.summary.ranges)?;
        if !self.is_brief() {
            self.gaps(f)?;
        }
        if totals.instruction_traces > 0 {
            let count = counted(totals.instruction_traces, "dispatch", "dispatches");
            writeln!(f, "\n`wavetap isa` shows the instructions of {count} by cost.")?;
        }
        self.findings(f)
    }
}

impl Report<'_> {
    /// The rows to show of a list, and a title that says how many there are in all.
    pub(crate) fn first<'r, T>(
        &self,
        title: &str,
        rows: &'r [T],
        usual: usize,
    ) -> (&'r [T], String) {
        let usual = if self.is_brief() { usual - usual / 3 } else { usual };
        let shown = &rows[..rows.len().min(self.top.unwrap_or(usual))];
        if shown.len() == rows.len() {
            (shown, title.to_owned())
        } else {
            (shown, format!("{title} (top {} of {})", shown.len(), grouped(rows.len() as u64)))
        }
    }

    /// Whether to shorten the tables to make room for the step summary, which covers some of them.
    fn is_brief(&self) -> bool {
        let explanation = &self.summary.explanation;
        let has_steps =
            explanation.step.as_ref().is_some_and(|step| step.repeats && step.count > 1);
        self.top.is_none() && has_steps && explanation.advice_withheld.is_none()
    }

    /// Prints a table after an empty line, with its last column cut to the width.
    pub(crate) fn table(&self, f: &mut Formatter<'_>, table: &Table) -> fmt::Result {
        writeln!(f)?;
        table.write_within(f, self.width)
    }

    fn heading(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Summary { runs, totals, gpus, processes, .. } = self.summary;
        if let Some(command) = runs.iter().find_map(|run| run.command.as_deref()) {
            writeln!(f, "{}", clipped(command, self.width))?;
        }
        let busy = gpus.iter().filter(|gpu| gpu.dispatches > 0).count();
        let mut parts = vec![format!(
            "{} on {busy} of {}",
            counted(totals.dispatches, "kernel", "kernels"),
            counted(gpus.len() as u64, "GPU", "GPUs")
        )];
        parts.extend(
            (totals.unfinished > 0).then(|| format!("{} unfinished", grouped(totals.unfinished))),
        );
        parts.extend((processes.len() > 1).then(|| format!("{} processes", processes.len())));
        parts.extend(totals.recorded_ns.map(|recorded| format!("{} recorded", duration(recorded))));
        let paused = Some(totals.paused_ns).filter(|paused| *paused > 0);
        parts.extend(paused.map(|paused| format!("{} paused in between", duration(paused))));
        parts.extend(
            totals
                .work_span_ns
                .filter(|_| paused.is_none())
                .map(|span| format!("{} from first to last GPU work", duration(span))),
        );
        writeln!(f, "{}", clipped(&parts.join(", "), self.width))
    }

    /// The shortest name that tells a GPU from the others and that `--gpu` takes.
    fn short_name<'g>(&self, gpu: &'g GpuSummary) -> &'g str {
        let gpus = &self.summary.gpus;
        if gpus.iter().any(|other| other.device.host != gpu.device.host) {
            &gpu.gpu
        } else if gpus.iter().all(|other| other.place.starts_with("0000:")) {
            &gpu.place["0000:".len()..]
        } else {
            &gpu.place
        }
    }

    pub(crate) fn name_of<'k>(&'k self, key: &'k str) -> &'k str {
        self.summary.gpus.iter().find(|gpu| gpu.gpu == key).map_or(key, |gpu| self.short_name(gpu))
    }

    fn gpus(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = &self.summary.gpus;
        if all.is_empty() {
            return Ok(());
        }
        let mut shown: Vec<_> = all.iter().enumerate().collect();
        shown.sort_by_key(|(_, gpu)| {
            std::cmp::Reverse((gpu.unfinished > 0, gpu.busy_ns, gpu.dispatches))
        });
        shown.truncate(self.top.unwrap_or(0).max(16));
        shown.sort_by_key(|(place, _)| *place);

        let headings = [
            Left("GPU"),
            Left("Model"),
            Right("Kernels"),
            Right("Busy"),
            Right("%"),
            Left("Also known as"),
        ];
        let mut table = Table::new(&headings);
        for (_, gpu) in &shown {
            let name = gpu
                .device
                .name
                .as_deref()
                .map(|name| name.trim_start_matches("AMD ").trim_start_matches("NVIDIA "));
            let model: Vec<_> = name
                .map(|name| clipped(name, 18))
                .into_iter()
                .chain(gpu.device.arch.clone())
                .collect();
            let unfinished = if gpu.unfinished > 0 {
                format!(" + {} unfinished", grouped(gpu.unfinished))
            } else {
                String::new()
            };
            let (busy, share) = match gpu.busy_ns {
                _ if gpu.idle => ("idle".to_owned(), String::new()),
                Some(_) => (time(gpu.busy_ns), percent(gpu.busy_share)),
                None => ("unknown".to_owned(), String::new()),
            };
            let kernels = grouped(gpu.dispatches) + &unfinished;
            table.row([
                self.short_name(gpu),
                &model.join(" "),
                &kernels,
                &busy,
                &share,
                &aliases(gpu),
            ]);
        }
        self.table(f, &table)?;
        left_out(f, shown.len(), all.len(), "less busy")?;
        let unresolved = shown.iter().filter(|(_, gpu)| gpu.identity == Identity::Unresolved);
        let names = Vec::from_iter(unresolved.map(|(_, gpu)| self.short_name(gpu)));
        let which = match names.len() {
            0 => return Ok(()),
            1 if shown.len() == 1 => "GPU this is".to_owned(),
            1 => format!("GPU {} is", names[0]),
            count if count == shown.len() => "GPUs these are".to_owned(),
            _ => format!("GPUs these are: {}", wavetap_profile::units::listed(&names, 4)),
        };
        let note = format!("The file does not say which physical {which}.");
        crate::text::paragraph(f, &note, "  ", self.width)
    }

    fn kernels(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (kernels, title) = self.first("Kernels", &self.summary.kernels, 8);
        if kernels.is_empty() {
            return Ok(());
        }
        let place = |kernel: &KernelSummary| match &kernel.gpus[..] {
            [only] => self.name_of(&only.gpu).to_owned(),
            several => format!("{} GPUs", several.len()),
        };
        let mut table = Table::new(&[
            Right("Time"),
            Right("%"),
            Right("Count"),
            Right("Mean"),
            Left("GPU"),
            Left(&title),
        ]);
        let used = kernels
            .iter()
            .map(|kernel| place(kernel).len() + grouped(kernel.dispatches).len().max(5));
        let width = self.width.saturating_sub(used.max().unwrap_or(0) + 30).max(30);
        let names = Vec::from_iter(self.summary.kernels.iter().map(|kernel| &*kernel.name));
        for (kernel, name) in kernels.iter().zip(shortened(&names, kernels.len(), width)) {
            let (total, mean) = (time(kernel.time.total_ns), time(kernel.time.mean_ns));
            table.row([
                total,
                percent(kernel.share),
                count(kernel.dispatches, 0, &kernel.time),
                mean,
                place(kernel),
                name,
            ]);
        }
        self.table(f, &table)
    }

    fn operators(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (operators, title) = self.first("GPU work by operator", &self.summary.operators, 5);
        if operators.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(&[Right("Time"), Right("%"), Right("Calls"), Left(&title)]);
        for operator in operators {
            let (total, name) = (time(operator.time.total_ns), clipped(&operator.name, self.width));
            table.row([
                total,
                percent(operator.share),
                count(operator.count, 0, &operator.time),
                name,
            ]);
        }
        self.table(f, &table)
    }

    fn steps(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = &self.summary.steps;
        let shown = all.len().min(self.top.unwrap_or(4));
        if shown == 0 {
            return Ok(());
        }
        let mut table =
            Table::new(&["Step", "Span", "Kernels", "Compute", "Comm.", "Copies"].map(Right));
        for step in &all[..shown] {
            table.row([
                step.step.to_string(),
                time(step.span_ns),
                grouped(step.dispatches),
                time(step.compute_ns),
                time(step.communication_ns),
                time(step.transfer_ns),
            ]);
        }
        self.table(f, &table)?;
        left_out(f, shown, all.len(), "more")
    }

    fn transfers(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.summary.transfers.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(&[
            Right("Time"),
            Right("Count"),
            Right("Size"),
            Right("Rate"),
            Left("Copies and fills"),
        ]);
        for transfers in &self.summary.transfers {
            let at_least = if transfers.without_size > 0 { "≥ " } else { "" };
            table.row([
                time(transfers.time.total_ns),
                count(transfers.count, 0, &transfers.time),
                cell(transfers.bytes.map(|size| format!("{at_least}{}", bytes(size)))),
                cell(transfers.bytes_per_second.map(|rate| bytes(rate) + "/s")),
                transfers.kind.phrase(),
            ]);
        }
        self.table(f, &table)
    }

    fn named_times(&self, f: &mut Formatter<'_>, title: &str, rows: &[NamedTime]) -> fmt::Result {
        let (rows, title) = self.first(title, rows, 4);
        if rows.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(&[
            Right("Time"),
            Right("Count"),
            Right("Mean"),
            Right("Longest"),
            Left(&title),
        ]);
        for NamedTime { name, count: all, nested, time: times } in rows {
            table.row([
                time(times.total_ns),
                count(*all, *nested, times),
                time(times.mean_ns),
                time(times.max_ns),
                clipped(name, self.width),
            ]);
        }
        self.table(f, &table)
    }

    fn gaps(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (gaps, _) = self.first("", &self.summary.idle_gaps, 3);
        if gaps.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(&[
            Right("Idle"),
            Right("At"),
            Left("GPU"),
            Left("Longest gaps: the host was"),
        ]);
        for gap in gaps {
            let (length, offset) = (duration(gap.duration_ns), duration(gap.offset_ns));
            table.row([&length, &offset, self.name_of(&gap.gpu), &self.host_activity(gap)]);
        }
        self.table(f, &table)
    }

    fn host_activity(&self, gap: &IdleGap) -> String {
        let doubt = if gap.reliable { "" } else { "(work is missing) " };
        let call = match &gap.call {
            _ if gap.source.is_some() => {
                format!("at {}", clipped(&cell(gap.source.as_ref()), self.width))
            }
            Some(call) => format!("in {} for {}", call.name, duration(call.overlap_ns)),
            None if !gap.has_calls => "not recorded".to_owned(),
            None if gap.ignored_below_ns > 0 => {
                format!("in its own code or calls under {}", duration(gap.ignored_below_ns))
            }
            None => "in its own code".to_owned(),
        };
        let range = gap
            .range
            .as_ref()
            .map(|range| format!(", in range \"{}\"", clipped(&range.name, self.width)));
        format!("{doubt}{call}{}", range.unwrap_or_default())
    }

    fn findings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = &self.summary.findings;
        writeln!(f)?;
        if all.is_empty() {
            return writeln!(f, "No findings.");
        }
        // Take one finding of each code first, so that many with one code do not hide the others.
        let mut shown: Vec<_> = all.iter().enumerate().collect();
        let mut codes = std::collections::HashSet::new();
        shown.sort_by_cached_key(|(_, finding)| !codes.insert(&finding.code));
        shown.truncate(self.top.unwrap_or(0).max(5).max(codes.len()));
        shown.sort_by_key(|(place, _)| *place);
        shown.iter().try_for_each(|(_, finding)| {
            writeln!(f, "{}", findings::wrapped(finding.severity, &finding.message, self.width))
        })?;
        left_out(f, shown.len(), all.len(), "more of these kinds")
    }
}

/// A count that lists nested and untimed events separately, since the time and the mean exclude
/// them.
fn count(all: u64, nested: u64, time: &Durations) -> String {
    let untimed = if time.mean_ns.is_some() { time.untimed } else { 0 };
    let others = [(nested, "nested"), (untimed, "untimed")].into_iter().filter(|it| it.0 > 0);
    let others = others.map(|(count, word)| format!(" + {} {word}", grouped(count)));
    grouped(all.saturating_sub(nested).saturating_sub(untimed)) + &String::from_iter(others)
}

/// The GPU's other names, in the form that `--gpu` accepts.
fn aliases(gpu: &GpuSummary) -> String {
    fn distinct<T: Ord + Display>(prefix: &str, values: impl Iterator<Item = T>) -> Option<String> {
        let values: Vec<_> =
            values.collect::<std::collections::BTreeSet<_>>().iter().map(T::to_string).collect();
        (!values.is_empty()).then(|| format!("{prefix}{}", values.join(",")))
    }
    let device = &gpu.device;
    // A bare GPU number from the file usually repeats one that is shown with a prefix, such as
    // `hip:0`.
    let is_shown = |label: &str| {
        let is_number = |number: Option<u32>| number.is_some() && number == label.parse().ok();
        let is_ordinal = |it: &AliasSummary| {
            is_number(it.hip.map(|it| it.0)) || is_number(it.cuda.map(|it| it.0))
        };
        gpu.place == label
            || gpu.place.rsplit(' ').next() == Some(label)
            || is_number(device.kfd_node.map(|node| node.0))
            || gpu.aliases.iter().any(is_ordinal)
    };
    let labels = gpu
        .aliases
        .iter()
        .filter_map(|aliases| aliases.label.as_ref())
        .filter(|label| !is_shown(label))
        .map(|label| {
            if label.parse::<u64>().is_ok() {
                format!("\"{label}\" in the file")
            } else {
                label.clone()
            }
        });
    let names = [
        (gpu.identity == Identity::Inferred).then(|| "(identity inferred)".to_owned()),
        distinct("hip:", gpu.aliases.iter().filter_map(|aliases| aliases.hip)),
        distinct("cuda:", gpu.aliases.iter().filter_map(|aliases| aliases.cuda)),
        device.kfd_node.map(|node| format!("node:{node}")),
        device.smi.map(|index| format!("smi:{index}")),
        distinct("", labels),
        device.uuid.as_ref().map(ToString::to_string),
    ];
    names.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
