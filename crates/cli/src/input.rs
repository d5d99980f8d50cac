//! The options of every command that reads a profile.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use regex::Regex;
use wavetap_profile::store::Store;
use wavetap_query::{Query, Selection};
use wavetap_topology::{Machine, Selector};

use crate::values::{parse_range, parse_time};
use crate::{output, progress};

#[derive(Default, clap::Args)]
pub struct Input {
    /// One or more profiles, read as one [default: the newest in this folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    scope: Scope,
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
    /// Treat the kernels whose names match as communication, like those of NCCL and RCCL
    #[arg(long, value_name = "REGEX")]
    communication: Vec<Regex>,
    /// The machine that was profiled: a KFD topology folder, rocminfo output or agent_info.csv
    #[arg(long, value_name = "PATH")]
    pub topology: Option<PathBuf>,
}

/// The options of the commands that read counters or instructions, whose dispatches have numbers.
#[derive(clap::Args)]
pub struct CountedInput {
    #[command(flatten)]
    pub input: Input,
    /// Only the dispatches with these ids, such as 3, 10-19 or 100-
    #[arg(short, long, value_name = "IDS", value_delimiter = ',', value_parser = parse_range)]
    pub dispatch: Vec<RangeInclusive<u64>>,
}

impl Scope {
    /// A query for this part of the profiles at `paths`.
    pub fn of(self, paths: Vec<PathBuf>) -> anyhow::Result<Query> {
        let Self { gpu: gpus, kernel, from, to, communication, topology } = self;
        ensure!(from.zip(to).is_none_or(|(from, to)| from < to), "--from must be before --to");
        let mut query = Query::new(paths);
        query.machine = topology.as_deref().map(Machine::load).transpose()?;
        query.selection = Selection { gpus, kernel, from, to, communication, counted: Vec::new() };
        query.progress = progress::bar;
        Ok(query)
    }
}

impl Input {
    pub fn query(&self) -> anyhow::Result<Query> {
        let paths =
            if self.paths.is_empty() { vec![newest_profile()?] } else { self.paths.clone() };
        self.scope.clone().of(paths)
    }

    /// Everything that `query` reads, and so must not be written to.
    pub fn files<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = &'a PathBuf> {
        query.paths.iter().chain(&self.scope.topology)
    }
}

impl CountedInput {
    pub fn query(&self) -> anyhow::Result<Query> {
        let mut query = self.input.query()?;
        query.selection.counted.clone_from(&self.dispatch);
        Ok(query)
    }

    pub fn has_paths(&self) -> bool {
        !self.input.paths.is_empty()
    }

    /// `Some` if no profile and no filter but `--gpu` is given. The inner option is `--gpu` itself.
    pub fn selector_alone(&self) -> Option<Option<&Selector>> {
        let Input { paths, scope } = &self.input;
        let has_filter = scope.kernel.is_some() || scope.from.or(scope.to).is_some();
        let has_more = has_filter || scope.topology.is_some() || !self.dispatch.is_empty();
        (paths.is_empty() && !has_more).then_some(scope.gpu.as_ref())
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
