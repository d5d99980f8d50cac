//! Profiles in the formats of other tools. `docs/export.md` describes the results.
//!
//! Each format is one module. The two timeline formats only encode what [`wavetap_timeline`] lays
//! out.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod chrome;
mod csv;
mod folded;
pub mod metrics;
mod perfetto;
mod redacted;
mod rgp;
pub mod roofline;

use std::io::{self, BufWriter, Write};
use std::ops::RangeInclusive;
use std::panic::resume_unwind;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use wavetap_analysis::redaction::Redactor;
use wavetap_analysis::summary::Weight;
use wavetap_profile::{Catalog, Finding};
use wavetap_query::{Filter, Query};
use wavetap_timeline::Events;

pub use crate::csv::Table;
use crate::redacted::Redacted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A timeline as Perfetto's protobuf.
    Perfetto,
    /// A timeline as Chrome's trace JSON.
    Chrome,
    /// One event table.
    Csv(Table),
    /// Time by stack, for a flame graph.
    Folded(Weight),
    /// One thread trace, for the Radeon GPU Profiler.
    Rgp {
        /// Whether its code objects keep their debug information.
        with_source: bool,
    },
}

/// Writes what `query` asks for to `out`, and gives its findings with those of the export itself.
/// `waves` is for [`Events::draw`].
pub fn export(
    query: &Query,
    format: Format,
    waves: &[RangeInclusive<u64>],
    redactor: Redactor,
    mut out: impl Write,
) -> io::Result<Vec<Finding>> {
    // Writing takes about as long as formatting, so each has a thread.
    let (sender, blocks) = sync_channel(4);
    thread::scope(|scope| {
        let encode = move || encode(query, format, waves, redactor, Blocks(sender));
        let encoder = thread::Builder::new().spawn_scoped(scope, encode)?;
        let written = blocks.into_iter().try_for_each(|block| out.write_all(&block));
        let findings = encoder.join().unwrap_or_else(|panic| resume_unwind(panic));
        written.and_then(|()| out.flush()).and(findings)
    })
}

struct Blocks(SyncSender<Vec<u8>>);

impl Write for Blocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.to_vec()).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn encode(
    query: &Query,
    format: Format,
    waves: &[RangeInclusive<u64>],
    redactor: Redactor,
    out: Blocks,
) -> io::Result<Vec<Finding>> {
    let mut out = BufWriter::with_capacity(256 << 10, out);
    let timeline = || {
        let (events, mut catalog, filter) = query.fold(Events::default())?;
        catalog.findings.extend(filter.no_name_matches(&catalog));
        io::Result::Ok((events, kept_of(catalog, &filter)))
    };
    let findings = match format {
        Format::Csv(table) => csv::write(query, table, redactor, &mut out)?,
        Format::Folded(weight) => folded::write(query, weight, redactor, &mut out)?,
        Format::Perfetto => {
            let (events, catalog) = timeline()?;
            events.draw(catalog, Redacted(perfetto::Trace::start(&mut out)?, redactor), waves)?
        }
        Format::Chrome => {
            let (events, catalog) = timeline()?;
            events.draw(catalog, Redacted(chrome::Trace::start(&mut out)?, redactor), waves)?
        }
        Format::Rgp { with_source } => rgp::write(query, with_source, &mut out)?,
    };
    out.flush()?;
    Ok(findings)
}

/// The part of `catalog` that `filter` keeps, with a finding if the filter's time range was not
/// recorded.
fn kept_of(mut catalog: Catalog, filter: &Filter) -> Catalog {
    filter.thin_out(&mut catalog);
    catalog.findings.extend(filter.time_not_recorded(&catalog));
    catalog
}
