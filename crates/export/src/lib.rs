//! Profiles in the formats of other tools. `docs/export.md` describes the results.
//!
//! Each format is one module. The two timeline formats only spell out what
//! [`wavetap_timeline`] lays out.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod chrome;
mod csv;
pub mod metrics;
mod perfetto;
mod redacted;
mod rgp;
pub mod roofline;

use std::io::{self, BufWriter, Write};
use std::ops::RangeInclusive;

use wavetap_analysis::redaction::Redactor;
use wavetap_profile::{Catalog, Finding, Sink};
use wavetap_timeline::Timeline;

pub use crate::csv::Table;
use crate::redacted::Redacted;

/// What to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A timeline as Perfetto's protobuf.
    Perfetto,
    /// A timeline as Chrome's trace JSON.
    Chrome,
    /// One event table.
    Csv(Table),
    /// One thread trace, for the Radeon GPU Profiler.
    Rgp {
        /// Whether its code objects keep their debug information.
        with_source: bool,
    },
}

/// Writes a profile to `out`, and gives its findings with those of the export itself.
///
/// `scan` feeds the profile to a sink. It may be called twice, and must give the same ids each time.
/// `waves` is for [`Timeline::draw`].
pub fn export<E: From<io::Error>>(
    mut scan: impl FnMut(&mut dyn Sink) -> Result<Catalog, E>,
    format: Format,
    waves: &[RangeInclusive<u64>],
    redactor: Redactor,
    out: impl Write,
) -> Result<Vec<Finding>, E> {
    let mut out = BufWriter::with_capacity(256 << 10, out);
    let findings = match format {
        Format::Csv(table) => csv::write(scan, table, redactor, &mut out)?,
        Format::Perfetto => Timeline::read(&mut scan)?
            .draw(Redacted(perfetto::Trace::start(&mut out)?, redactor), waves)?,
        Format::Chrome => Timeline::read(&mut scan)?
            .draw(Redacted(chrome::Trace::start(&mut out)?, redactor), waves)?,
        Format::Rgp { with_source } => rgp::write(scan, with_source, &mut out)?,
    };
    out.flush()?;
    Ok(findings)
}
