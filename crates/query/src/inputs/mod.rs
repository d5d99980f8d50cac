//! From paths to a catalog, with each event counted once.

mod profile_folder;
mod repeats;

use std::collections::HashSet;

use wavetap_import::{Found, tracer_log};
use wavetap_profile::store::{EventFile, Store};
use wavetap_profile::{Builder, Catalog, Sink};

use crate::{Error, Query};

/// Returns the catalog and the files of stored events. All other events go to `sink`.
pub fn read(
    query: &Query,
    sink: &mut dyn Sink,
    keeps_own_clocks: bool,
) -> Result<(Catalog, Vec<EventFile>), Error> {
    let machine = query.machine.as_ref();
    let mut found = Found::under(&query.paths, (query.progress)())?;
    let repeats = repeats::leave_out(&mut found, &query.paths, machine)?;
    let mut builder = Builder::new(Catalog::default(), sink);
    builder.keeps_own_clocks = keeps_own_clocks;
    builder.catalog.findings = [found.findings(), repeats].concat();
    let (mut parts_read, mut files) = (HashSet::new(), Vec::new());
    for path in &found.stores {
        files.extend(profile_folder::read(&Store::open(path)?, &mut builder, &mut parts_read));
    }
    found.logs.retain(|path| parts_read.insert(tracer_log::part_name(path)));
    found.read(machine, &mut builder, |_, _, _| {})?;
    builder.catalog.mask_secrets();
    Ok((builder.finish()?, files))
}
