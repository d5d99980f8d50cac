//! Reads the files of each run so that its events count once.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::path::{Path, PathBuf};

use wavetap_profile::units::counted;
use wavetap_profile::{Builder, Catalog, Finding, Identity, Severity};
use wavetap_topology::Machine;

use super::grouping::{self, RunFiles, WORKLOAD_TOOL};
use super::import::{Role, Shared, Tables};
use super::side_files::SideFiles;
use super::walk::Recognised;
use super::{Holds, Import, Richness, Stop};
use crate::Error;

/// Reads `files`. If no file yielded anything and one was damaged, returns the first damage.
///
/// After each run, `on_run` gets its files, the catalog, and the index of its first window there.
pub fn read(
    files: Vec<Recognised>,
    topology: Option<&Machine>,
    builder: &mut Builder<'_>,
    mut on_run: impl FnMut(Vec<PathBuf>, &Catalog, usize),
) -> Result<Option<Error>, Error> {
    let has_instructions = files.iter().any(|file| file.claim.holds == Holds::Instructions);
    let mut reader = Reader { has_instructions, ..Reader::default() };
    let (first_file, file_count) =
        (files.first().map(|it| it.input.path().to_owned()), files.len());
    let mut side_files = SideFiles::new(topology);
    // For each folder of passes: the pass that supplied kernels, and the passes that were left out.
    let mut replays = BTreeMap::<(PathBuf, bool), (u32, BTreeSet<u32>)>::new();
    // The folder whose passes are being joined. A workload's passes are already joined.
    let mut joining = None;
    let mut runs = VecDeque::from(grouping::into_runs(files));
    while let Some(run) = reader.other_run.take().or_else(|| runs.pop_front()) {
        let pass = run.pass.clone();
        if let Some(pass) = &pass
            && let Some((counted, left_out)) =
                replays.get_mut(&(pass.folder.clone(), pass.is_host_only))
            && pass.number != *counted
        {
            left_out.insert(pass.number);
            if builder.wants_counters() && joining.as_ref() == Some(&pass.folder) {
                reader.read_run(run, true, &mut side_files, builder)?;
            } else {
                run.files.iter().for_each(|file| file.input.advance_to(1, 1));
            }
            continue;
        }
        let folder = pass.clone().filter(|_| run.tool != WORKLOAD_TOOL).map(|pass| pass.folder);
        if folder.is_none() || folder != joining {
            mem::take(&mut reader.shared.passes).finish(builder);
        }
        joining = folder;
        let (paths, windows) = (
            run.files.iter().map(|it| it.input.path().to_owned()).collect(),
            builder.catalog.windows.len(),
        );
        let had_kernels = reader.read_run(run, false, &mut side_files, builder)?;
        on_run(paths, &builder.catalog, windows);
        let had_events = builder.catalog.windows.len() > windows;
        if let Some(pass) = pass.filter(|pass| had_kernels || (pass.is_host_only && had_events)) {
            replays
                .entry((pass.folder, pass.is_host_only))
                .or_insert((pass.number, BTreeSet::new()));
        }
    }
    mem::take(&mut reader.shared.passes).finish(builder);
    let catalog = &mut builder.catalog;
    mem::take(&mut reader.shared.recorded).add_pauses(catalog);
    for ((folder, _), (_, left_out)) in replays.iter().filter(|(_, (_, rest))| !rest.is_empty()) {
        let message = format!(
            "The program ran once for each counter pass in {}. Events come from the first pass: {} \
             left out, except for the counters. To see another pass, open its folder.",
            Path::new(".").join(folder).components().collect::<PathBuf>().display(),
            counted(left_out.len() as u64, "replay was", "replays were"),
        );
        catalog.findings.push(Finding::new(Severity::Info, "replay_passes", message));
    }
    reader.report_repeats(catalog);
    reader.report_shared_numbers(catalog);
    if reader.gave_events {
        return Ok(None);
    }
    if let Some(first) = first_file {
        let others = if file_count > 1 { ", nor does any file read with it" } else { "" };
        let mut message =
            format!("{} holds no kernels, copies, calls or ranges{others}.", first.display());
        if reader.has_whole_file {
            message +=
                " The program may have done no GPU work, or the profiler may not have recorded it.";
        }
        catalog.findings.push(Finding::new(Severity::Warning, "no_events", message));
    }
    Ok(reader.first_damage.filter(|_| !reader.has_whole_file))
}

#[derive(Default)]
struct Reader {
    shared: Shared,
    first_damage: Option<Error>,
    gave_events: bool,
    has_whole_file: bool,
    has_instructions: bool,
    /// Files that share the last run's name but turned out to belong to another run.
    other_run: Option<RunFiles>,
}

impl Reader {
    /// Returns whether the run had kernels. From a replay, only counters and raw thread traces are
    /// read.
    fn read_run(
        &mut self,
        RunFiles { folder, name, tool, host, mut files, pass }: RunFiles,
        is_replay: bool,
        side_files: &mut SideFiles<'_>,
        builder: &mut Builder<'_>,
    ) -> Result<bool, Error> {
        let topology = side_files.topology(&folder, (tool, &name), &mut builder.catalog.findings);
        let may_be_two = pass.is_none() && tool != WORKLOAD_TOOL;
        let mut other_run = RunFiles {
            folder: folder.clone(),
            name: name.clone(),
            tool,
            host: host.clone(),
            pass: None,
            files: Vec::new(),
        };
        let tables = self.has_instructions.then(|| Tables::new(&folder, &name));
        let main_file =
            files.iter().find(|file| file.claim.holds != Holds::HostEvents).unwrap_or(&files[0]);
        let key =
            if name.is_empty() { main_file.input.path().to_owned() } else { folder.join(name) };
        let (is_workload, wants_counters) = (tool == WORKLOAD_TOOL, builder.wants_counters());
        let is_pass = |file: &Recognised| file.claim.richness == Richness::Counters;
        let is_joined = is_workload && !is_pass(&files[0]);
        let is_level =
            |file: &Recognised| is_joined && is_pass(file) && file.input.stem().starts_with("SQ");
        if wants_counters {
            // The joined table is too large to hold in memory, so the level files are read before
            // it.
            files.sort_by_key(|file| !is_level(file));
        }
        let passes = &mut self.shared.passes;
        passes.are_apart = if is_workload { !is_joined } else { pass.is_some() };
        passes.label = pass.filter(|_| !is_workload).map(|pass| pass.label());
        let mut import = Import::new(builder, &mut self.shared, (&key, tool), host, topology);
        let has_streams = files.iter().any(|file| crate::formats::att::is_stream(&file.input));
        import.tables = tables;
        if is_replay {
            import.replay();
        } else if wants_counters && !is_workload && files.iter().skip(1).any(is_pass) {
            import.keep_times();
        }
        for file in files {
            if may_be_two && import.is_of_another_run(&file.input, &file.claim) {
                other_run.files.push(file);
                continue;
            }
            let path = file.input.path().to_owned();
            let is_read = if is_replay || (wants_counters && is_level(&file)) {
                let may_count = is_pass(&file) || file.claim.richness == Richness::Records;
                (may_count || has_streams) && import.start_file_for(Role::Replay, &path)
            } else {
                let role = if is_workload { Role::Replay } else { Role::Counters };
                import.start_file(&path, &file.claim)
                    || (is_pass(&file) && !is_joined && import.start_file_for(role, &path))
            };
            let Recognised { input, format, claim } = file;
            if !is_read {
                input.advance_to(1, 1);
                continue;
            }
            let outcome = (format.read)(&input, &mut import);
            input.advance_to(1, 1);
            let damage = match outcome {
                _ if input.is_past_limit() => return Err(Error::expands_too_far(&path)),
                Err(Stop::PastLimit(limit)) => return Err(Error::PastLimit { path, limit }),
                Err(Stop::Damaged(damage)) => Some(damage),
                Err(Stop::Unsupported(reason)) => {
                    let error = Error::Unsupported { path, reason };
                    import.report(error.file_skipped());
                    self.gave_events |= import.end_file(&claim);
                    self.first_damage.get_or_insert(error);
                    continue;
                }
                Ok(()) => input.unpacking_damage().map(str::to_owned),
            };
            if let Some(damage) = &damage {
                import.report_damage(&format!("reading stopped {damage}"));
            }
            self.gave_events |= import.end_file(&claim);
            self.has_whole_file |=
                damage.is_none() && !matches!(claim.holds, Holds::Other | Holds::Instructions);
            if let Some(damage) = damage {
                self.first_damage.get_or_insert(Error::Damaged { path, damage });
            }
        }
        crate::formats::att::decode_held(&mut import);
        self.other_run = Some(other_run).filter(|run| !run.files.is_empty());
        Ok(import.finish())
    }

    fn report_repeats(&self, catalog: &mut Catalog) {
        const SHOWN: usize = 4;
        let repeats = &self.shared.repeats;
        if repeats.is_empty() {
            return;
        }
        let mut names: Vec<_> =
            repeats.iter().take(SHOWN).map(|it| it.display().to_string()).collect();
        if repeats.len() > SHOWN {
            names.push(format!("{} more", repeats.len() - SHOWN));
        }
        let message = format!(
            "Events that appear in several files count once. The duplicates in {} were left out.",
            names.join(", ")
        );
        catalog.findings.push(Finding::new(Severity::Info, "counted_once", message));
    }

    fn report_shared_numbers(&self, catalog: &mut Catalog) {
        for (gpu, processes) in &self.shared.users_by_private_number {
            if processes.len() > 1 && catalog[*gpu].identity != Identity::Exact {
                let message = format!(
                    "{} processes are shown on {} because they use the same device number. That \
                     number depends on the GPUs visible to each process, so they may have run on \
                     different GPUs.",
                    processes.len(),
                    catalog[*gpu].label(),
                );
                catalog
                    .findings
                    .push(Finding::new(Severity::Info, "gpu_maybe_shared", message).on(*gpu));
            }
        }
    }
}
