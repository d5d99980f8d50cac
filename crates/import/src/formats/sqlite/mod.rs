//! The SQLite databases of rocprof, rocprofv3 and rocprof-sys (rocpd), rpd, rocprof-compute and
//! Nsight Systems.

mod cell;
mod compute_analysis;
mod database;
mod file;
mod nsight_devices;
mod nsight_mpi;
mod nsight_stacks;
mod nsight_systems;
mod rocpd;
mod rocpd_agents;
mod rocprof;
mod rpd;
mod strings;
mod write_ahead_log;

use self::database::Database;
use self::file::DatabaseFile;
use crate::frame::{Claim, Format, Import, Input, Richness, Stop};

pub const FORMAT: Format = Format { recognise, read };

/// One tool's way to lay out a database.
struct Layout {
    recognise: fn(&Database, &Input) -> Option<Claim>,
    read: fn(&Database, &mut Import<'_, '_>),
}

/// rpd comes before rocpd, since its tables have the same prefix.
const LAYOUTS: [Layout; 5] =
    [rpd::LAYOUT, rocpd::LAYOUT, nsight_systems::LAYOUT, compute_analysis::LAYOUT, rocprof::LAYOUT];

/// How many of a database's faults its finding names.
const MOST_FAULTS_NAMED: usize = 4;

fn recognise(input: &Input) -> Option<Claim> {
    if !input.head().starts_with(file::MAGIC) {
        return None;
    }
    // A database too damaged to identify must still be reported.
    let damaged = || Claim::whole_run("SQLite", input, Richness::Records);
    let Ok(database) = open(input) else { return Some(damaged()) };
    let claim = LAYOUTS.iter().find_map(|layout| (layout.recognise)(&database, input));
    claim.or_else(|| (!database.damage().is_empty()).then(damaged))
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let database = open(input)?;
    if let Some(layout) = LAYOUTS.iter().find(|it| (it.recognise)(&database, input).is_some()) {
        (layout.read)(&database, import);
    }
    let mut faults = database.damage();
    if faults.len() > MOST_FAULTS_NAMED {
        let more = faults.split_off(MOST_FAULTS_NAMED).len();
        faults.push(format!("and {more} more"));
    }
    if faults.is_empty() {
        return Ok(());
    }
    Err(Stop::Damaged(format!("short of the whole: {}", faults.join("; "))))
}

fn open(input: &Input) -> Result<Database<'_>, Stop> {
    let file = DatabaseFile::open(input)?;
    let cut = file.damage.first().cloned();
    Database::open(file, input).map_err(|problem| {
        Stop::Damaged(format!("at its header: {}", cut.unwrap_or_else(|| problem.to_string())))
    })
}

/// A grid of `blocks`, in work-items.
fn work_items(blocks: [Option<u64>; 3], workgroup: [Option<u32>; 3]) -> [Option<u64>; 3] {
    [0, 1, 2].map(|axis| blocks[axis]?.checked_mul(workgroup[axis]?.into()))
}
