//! Detects an import or export that is given as input together with the files it was made from. It
//! does not record its origin, so it is recognised by its contents.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use wavetap_import::frame::agree;
use wavetap_import::{Found, Progress};
use wavetap_profile::store::Store;
use wavetap_profile::{
    Batch, Builder, Catalog, Columns, Discard, Dispatch, Event, Finding, Severity, Sink, Span,
    Window,
};
use wavetap_topology::Machine;

use super::profile_folder;
use crate::Error;

/// Identifies a part of a profile, both in another tool's files and in an import of those files.
enum Mark {
    Window(Recorded),
    /// A run without timestamps, identified by its tool and the path of its files.
    Untimed(String, PathBuf),
}

/// An interval in which a process was recorded.
struct Recorded {
    pid: Option<u32>,
    rank: Option<u32>,
    /// The labels of the process's GPUs in the files, sorted.
    gpu_labels: Vec<String>,
    /// By the host's own clock, before alignment.
    start_ns: i64,
    duration_ns: u64,
    /// The possible error in the start and the duration, if collectives have corrected the clock.
    tolerance_ns: u64,
}

/// Removes from `found` the inputs that duplicate other inputs, and returns findings about them.
pub fn leave_out(
    found: &mut Found,
    paths: &[PathBuf],
    machine: Option<&Machine>,
) -> Result<Vec<Finding>, Error> {
    let mut findings = leave_out_exports(found)?;
    findings.extend(leave_out_imports(found, paths, machine)?);
    Ok(findings)
}

fn left_out(path: &Path) -> Finding {
    let message =
        format!("{} was left out, since another input holds the same events.", path.display());
    Finding::new(Severity::Info, "counted_once", message)
}

/// An export counts time from 0 and does not tie GPU work to processes, so it is compared by its
/// kernels' durations and correlation ids.
fn leave_out_exports(found: &mut Found) -> Result<Vec<Finding>, Error> {
    let files = found.files().map(|(path, is_export)| (is_export, path.to_owned()));
    let (exports, others): (Vec<_>, Vec<_>) = files.partition(|(is_export, _)| *is_export);
    let others = others.into_iter().map(|(_, path)| path);
    let others: Vec<_> = others.chain(found.stores.clone()).chain(found.logs.clone()).collect();
    if exports.is_empty() || others.is_empty() {
        return Ok(Vec::new());
    }
    let mut findings = Vec::new();
    for (_, path) in exports {
        let mut unmatched = HashSet::new();
        let exported =
            visit_kernels(std::slice::from_ref(&path), |kernel| _ = unmatched.insert(kernel))?;
        let original = visit_kernels(&others, |kernel| _ = unmatched.remove(&kernel))?;
        if original.count > 0 && exported == original {
            found.leave_out(std::slice::from_ref(&path));
            findings.push(left_out(&path));
        } else if exported.count > 0 && unmatched.is_empty() {
            let message = format!(
                "Every kernel in {} is also in another input, and so counts twice. The file may \
                 be a filtered export of that input. Name only one of them.",
                path.display()
            );
            findings.push(Finding::new(Severity::Warning, "counted_twice", message));
        }
    }
    Ok(findings)
}

/// Totals over the kernels that have timestamps.
#[derive(Default, PartialEq)]
struct KernelSums {
    count: u64,
    total_ns: u64,
}

/// Calls `visit` with the duration and correlation id of each kernel that has timestamps.
fn visit_kernels(
    paths: &[PathBuf],
    visit: impl FnMut((u64, Option<u64>)),
) -> Result<KernelSums, Error> {
    struct Visitor<F>(KernelSums, F);
    impl<F: FnMut((u64, Option<u64>))> Sink for Visitor<F> {
        fn columns(&self) -> Columns {
            Columns::NONE.and::<Dispatch>(&["start_ns", "end_ns", "correlation"])
        }

        fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
            let (Self(sums, visit), Batch::Dispatches(rows)) = (self, batch) else { return Ok(()) };
            for row in rows {
                let Some(duration) = row.span().map(Span::duration) else { continue };
                sums.count += 1;
                sums.total_ns = sums.total_ns.wrapping_add(duration);
                visit((duration, row.correlation));
            }
            Ok(())
        }
    }
    let mut visitor = Visitor(KernelSums::default(), visit);
    crate::read(paths, &mut visitor).map(|_| visitor.0)
}

fn leave_out_imports(
    found: &mut Found,
    paths: &[PathBuf],
    machine: Option<&Machine>,
) -> Result<Vec<Finding>, Error> {
    let has_company = found.stores.len() > 1 || found.files().next().is_some();
    if !has_company || !found.stores.iter().any(|path| Store::is_import(path)) {
        return Ok(Vec::new());
    }
    let runs = marks_of_runs(paths, machine)?;
    let mut stores = Vec::new();
    for path in &found.stores {
        stores.push((Store::is_import(path), marks_of_store(path)?, path.clone()));
    }
    // Recordings come first, and then imports from the largest down.
    stores.sort_by_key(|(is_imported, marks, _)| (*is_imported, std::cmp::Reverse(marks.len())));

    let (mut findings, mut kept) = (Vec::new(), Vec::<&Mark>::new());
    for (is_imported, marks, path) in &stores {
        let is_in_stores = |mark: &Mark| kept.iter().any(|other| mark.is(other));
        let is_in_files =
            |mark: &Mark| runs.iter().flat_map(|run| &run.marks).any(|it| mark.is(it));
        if *is_imported
            && !marks.is_empty()
            && marks.iter().all(|it| is_in_stores(it) || is_in_files(it))
        {
            found.stores.retain(|store| store != path);
            findings.push(left_out(path));
            continue;
        }
        if *is_imported && marks.iter().any(is_in_stores) {
            let message = format!(
                "{} shares some processes with another input profile, so they count twice. Name \
                 the files that the profiles were imported from instead.",
                path.display()
            );
            findings.push(Finding::new(Severity::Warning, "counted_twice", message));
        }
        kept.extend(marks);
    }
    let is_stored =
        |run: &&Run| run.marks.iter().all(|mark| kept.iter().any(|other| mark.is(other)));
    // A run without marks only duplicates another run, and would be counted in its place, so it is
    // left out too.
    if runs.iter().filter(is_stored).any(|run| !run.marks.is_empty()) {
        for Run { files, .. } in runs.iter().filter(is_stored) {
            found.leave_out(files);
            findings.push(left_out(&files[0]));
        }
    }
    Ok(findings)
}

struct Run {
    files: Vec<PathBuf>,
    marks: Vec<Mark>,
}

/// Reads the files of other tools once, for their catalog alone.
fn marks_of_runs(paths: &[PathBuf], machine: Option<&Machine>) -> Result<Vec<Run>, Error> {
    let (mut found, mut all) = (Found::under(paths, Progress::default())?, Vec::new());
    found.logs.clear();
    let mut discard = Discard;
    let mut builder = Builder::new(Catalog::default(), &mut discard);
    found.read(machine, &mut builder, |files, catalog, first_window| {
        let mut marks: Vec<_> =
            catalog.windows[first_window..].iter().map(|it| Mark::of_window(it, catalog)).collect();
        if marks.is_empty() {
            let last_process = catalog.processes().last().and_then(|(_, it)| it.run.as_ref());
            let run = catalog.runs.last().filter(|run| Some(&run.key) == last_process);
            marks.extend(run.map(Mark::of_untimed));
        }
        all.push(Run { files, marks });
    })?;
    Ok(all)
}

fn marks_of_store(path: &Path) -> Result<Vec<Mark>, Error> {
    let mut discard = Discard;
    let mut builder = Builder::new(Catalog::default(), &mut discard);
    profile_folder::read(&Store::open(path)?, &mut builder, &mut HashSet::new());
    let catalog = &builder.catalog;
    let run_of = |window: &Window| catalog[window.process].run.as_ref();
    let timed: HashSet<_> = catalog.windows.iter().filter_map(run_of).collect();
    let with_process: HashSet<_> =
        catalog.processes().filter_map(|(_, it)| it.run.as_ref()).collect();
    let untimed =
        catalog.runs.iter().filter(|it| with_process.contains(&it.key) && !timed.contains(&it.key));
    let windows = catalog.windows.iter().map(|window| Mark::of_window(window, catalog));
    Ok(windows.chain(untimed.map(Mark::of_untimed)).collect())
}

impl Mark {
    fn of_window(window: &Window, catalog: &Catalog) -> Self {
        let (process, clock) = (&catalog[window.process], catalog.clock_of(window.process));
        let aliases = catalog.aliases.iter().filter(|it| it.process == window.process);
        let mut gpu_labels: Vec<_> = aliases.filter_map(|it| it.label.clone()).collect();
        gpu_labels.sort();
        let correction = clock.and_then(|clock| clock.correction_ns);
        let base = clock.and_then(|clock| clock.unix_offset_ns).unwrap_or(0);
        let duration_ns = window.end_ns.abs_diff(window.start_ns);
        Self::Window(Recorded {
            pid: process.pid,
            rank: process.rank,
            gpu_labels,
            start_ns: window.start_ns.saturating_add(base).saturating_sub(correction.unwrap_or(0)),
            duration_ns,
            // No clock drifts by a thousandth.
            tolerance_ns: correction.map_or(0, |_| duration_ns / 1000),
        })
    }

    fn of_untimed(run: &wavetap_profile::Run) -> Self {
        Self::Untimed(run.tool.clone(), Path::new(".").join(&run.key).components().collect())
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Untimed(tool, name), Self::Untimed(other_tool, other_name)) => {
                (tool, name) == (other_tool, other_name)
            }
            (Self::Window(one), Self::Window(other)) => {
                let tolerance = one.tolerance_ns.max(other.tolerance_ns);
                agree(&one.pid, &other.pid)
                    && agree(&one.rank, &other.rank)
                    && one.start_ns.abs_diff(other.start_ns) <= tolerance
                    && one.duration_ns.abs_diff(other.duration_ns) <= tolerance
                    && one.gpu_labels == other.gpu_labels
            }
            _ => false,
        }
    }
}
