//! The options of every command that reads a profile.

use std::cell::OnceCell;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, ensure};
use regex::Regex;
use wavetap_analysis::filter::Filter;
use wavetap_analysis::job::{Aligner, Alignment};
use wavetap_import::Progress;
use wavetap_profile::store::Store;
use wavetap_profile::{Both, Catalog, Clock, Sink};
use wavetap_topology::{Machine, Selector};

use crate::values::{parse_range, parse_time};
use crate::{output, progress};

#[derive(Default, clap::Args)]
pub struct Input {
    /// Profiles, read as one [default: the newest in this folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    scope: Scope,
    #[arg(skip)]
    counted: Vec<RangeInclusive<u64>>,
    #[arg(skip)]
    newest: OnceCell<[PathBuf; 1]>,
    #[arg(skip)]
    resolved: OnceCell<Resolved>,
}

/// Which part of a profile to read, and how.
#[derive(Clone, Default, clap::Args)]
pub struct Scope {
    /// Only the work of these GPUs, such as hip:1, node:8, e3:00.0 or gfx90a
    #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
    gpu: Option<Selector>,
    /// Only the kernels whose names match
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,
    /// Only from this time on, counted from the start of the profile, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Duration>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Duration>,
    /// Count the kernels whose names match as communication, like NCCL's and RCCL's
    #[arg(long, value_name = "REGEX")]
    communication: Vec<Regex>,
    /// The machine that was profiled: a KFD topology folder, rocminfo output or agent_info.csv
    #[arg(long, value_name = "PATH")]
    pub topology: Option<PathBuf>,
}

impl Scope {
    /// This part of other profiles.
    pub fn of(&self, paths: Vec<PathBuf>) -> Input {
        Input { paths, scope: self.clone(), ..Input::default() }
    }
}

/// The options of the commands that read counters or instructions, whose dispatches have numbers.
#[derive(clap::Args)]
pub struct CountedInput {
    #[command(flatten)]
    input: Input,
    /// Only the dispatches with these ids, such as 3, 10-19 or 100-
    #[arg(short, long, value_name = "IDS", value_delimiter = ',', value_parser = parse_range)]
    pub dispatch: Vec<RangeInclusive<u64>>,
}

impl From<CountedInput> for Input {
    fn from(options: CountedInput) -> Self {
        Self { counted: options.dispatch, ..options.input }
    }
}

/// What the options come to for these inputs.
#[derive(Clone)]
struct Resolved {
    paths: Vec<PathBuf>,
    machine: Option<Machine>,
    filter: Filter,
    /// Those that collectives have corrected, once that has been worked out.
    clocks: OnceLock<Vec<Clock>>,
}

impl Input {
    /// All of one profile.
    pub fn of(path: PathBuf) -> Self {
        Self { paths: vec![path], ..Self::default() }
    }

    /// The same part of another profile.
    pub fn beside(&self, path: PathBuf) -> Self {
        self.scope.of(vec![path])
    }

    /// Feeds the events that the options ask for to `sink`. Each call gives the same ids. The
    /// ranks of a job are on one timeline only after [`align`](Self::align).
    pub fn scan(&self, sink: &mut dyn Sink) -> anyhow::Result<Catalog> {
        let resolved = self.resolved()?;
        resolved.read(&mut resolved.filter.before(sink))
    }

    /// Puts the clocks of a job on one timeline, for all later scans.
    pub fn align(&self) -> anyhow::Result<()> {
        self.resolved()?.align().map(drop)
    }

    /// Feeds all that the options ask for to a `new` sink, on one timeline. Other tools' files
    /// take long to read, so they are read a second time only if a clock turns out to be off.
    pub fn fold<S: Sink>(
        &self,
        mut new: impl FnMut() -> anyhow::Result<S>,
    ) -> anyhow::Result<(S, Catalog)> {
        let resolved = self.resolved()?;
        if resolved.paths.iter().all(|path| Store::is_at(path)) {
            self.align()?;
        } else if resolved.clocks.get().is_none() {
            let (mut sink, mut aligner) = (new()?, Aligner::default());
            let mut catalog =
                resolved.read(&mut Both(&mut resolved.filter.before(&mut sink), &mut aligner))?;
            if !resolved.settle(aligner, &mut catalog) {
                return Ok((sink, catalog));
            }
        }
        let mut sink = new()?;
        self.scan(&mut sink).map(|catalog| (sink, catalog))
    }

    /// The small tables, with the clocks aligned.
    #[cfg(feature = "sql")]
    pub fn aligned_catalog(&self) -> anyhow::Result<Catalog> {
        self.resolved()?.align()?.map_or_else(|| self.scan(&mut wavetap_profile::Discard), Ok)
    }

    /// The same as [`scan`](Self::scan), on one timeline, for other threads and without a progress
    /// bar. Nothing is read until it is called.
    pub fn scanner(&self) -> anyhow::Result<wavetap_web::Scan> {
        let resolved = self.resolved()?.clone();
        Ok(Box::new(move |sink| {
            let unseen = Progress::default();
            (resolved.align_with(&unseen))
                .and_then(|_| resolved.read_with(&mut resolved.filter.before(sink), &unseen))
                .map_err(std::io::Error::other)
        }))
    }

    /// Everything that is read, and so must not be written to.
    pub fn files(&self) -> anyhow::Result<impl Iterator<Item = &PathBuf>> {
        Ok(self.paths()?.iter().chain(&self.scope.topology))
    }

    /// The profile, if the options ask for all of one and nothing else.
    pub fn whole_store(&self) -> anyhow::Result<Option<Store>> {
        let Resolved { paths, filter, .. } = self.resolved()?;
        Ok(match &paths[..] {
            [path] if filter.keeps_all() => Store::open(path).ok(),
            _ => None,
        })
    }

    /// `--gpu`, if no other option and no profile is given.
    pub fn selector_alone(&self) -> Option<Option<&Selector>> {
        let has_filter = self.scope.kernel.is_some() || self.scope.from.or(self.scope.to).is_some();
        let has_more = has_filter || self.scope.topology.is_some() || !self.counted.is_empty();
        (self.paths.is_empty() && !has_more).then_some(self.scope.gpu.as_ref())
    }

    pub fn filter(&self) -> anyhow::Result<&Filter> {
        Ok(&self.resolved()?.filter)
    }

    /// The profiles that are read.
    pub fn paths(&self) -> anyhow::Result<&[PathBuf]> {
        if self.paths.is_empty() && self.newest.get().is_none() {
            _ = self.newest.set([newest_profile()?]);
        }
        Ok(self.newest.get().map_or(&self.paths[..], |newest| newest))
    }

    fn resolved(&self) -> anyhow::Result<&Resolved> {
        match self.resolved.get() {
            Some(resolved) => Ok(resolved),
            None => self.resolve().map(|resolved| self.resolved.get_or_init(|| resolved)),
        }
    }

    fn resolve(&self) -> anyhow::Result<Resolved> {
        ensure!(
            self.scope.from.zip(self.scope.to).is_none_or(|(from, to)| from < to),
            "--from must be before --to"
        );
        let mut resolved = Resolved {
            paths: self.paths()?.to_vec(),
            machine: self.scope.topology.as_deref().map(Machine::load).transpose()?,
            filter: Filter::default()
                .with_kernel(self.scope.kernel.clone())
                .with_communication(self.scope.communication.clone())
                .with_counted(self.counted.clone()),
            clocks: OnceLock::new(),
        };
        let has_time = self.scope.from.is_some() || self.scope.to.is_some();
        if (self.scope.gpu.is_some() || has_time)
            && let Some(catalog) = resolved.align()?
        {
            if let Some(selector) = &self.scope.gpu {
                resolved.filter = resolved.filter.with_gpus(selector, &catalog)?;
            }
            if has_time {
                resolved.filter =
                    resolved.filter.with_time(self.scope.from, self.scope.to, &catalog);
            }
        }
        Ok(resolved)
    }
}

impl Resolved {
    fn read(&self, sink: &mut dyn Sink) -> anyhow::Result<Catalog> {
        Ok(progress::with_bar(|progress| self.read_with(sink, progress))?)
    }

    fn read_with(
        &self,
        sink: &mut dyn Sink,
        progress: &Progress,
    ) -> Result<Catalog, wavetap_import::Error> {
        let clocks = self.clocks.get().map_or(&[][..], Vec::as_slice);
        wavetap_import::read_with(&self.paths, self.machine.as_ref(), clocks, sink, progress)
    }

    /// Gives the catalog, if it had to be read for this.
    fn align(&self) -> anyhow::Result<Option<Catalog>> {
        Ok(progress::with_bar(|progress| self.align_with(progress))?)
    }

    fn align_with(&self, progress: &Progress) -> Result<Option<Catalog>, wavetap_import::Error> {
        if self.clocks.get().is_some() {
            return Ok(None);
        }
        let mut aligner = Aligner::default();
        let mut catalog = self.read_with(&mut aligner, progress)?;
        self.settle(aligner, &mut catalog);
        Ok(Some(catalog))
    }

    /// Keeps the clocks that `aligner` finds. Gives whether they move any time.
    fn settle(&self, aligner: Aligner, catalog: &mut Catalog) -> bool {
        let Alignment { clocks, moves_times } = aligner.finish(catalog);
        self.clocks.get_or_init(|| clocks).iter().for_each(|it| catalog.place_clock(it.clone()));
        moves_times
    }
}

fn newest_profile() -> anyhow::Result<PathBuf> {
    let here = Path::new(".");
    let newest = if Store::is_at(here) { Some(here.to_owned()) } else { Store::newest_in(here) };
    let path = newest.context(
        "this folder has no profile; name one, or make one with `wavetap record -- PROGRAM`",
    )?;
    output::note(format_args!("reading {}", path.display()));
    Ok(path)
}
