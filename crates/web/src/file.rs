//! The viewer as one HTML file: the page, with the server's responses stored inside.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use wavetap_analysis::isa::Excerpt;
use wavetap_analysis::redaction::Redactor;
use wavetap_profile::units::{duration, grouped};
use wavetap_timeline::index::{Frame, Index, Window};

use crate::Viewer;
use crate::page::Page;

/// The most timeline pieces in an HTML file: about 2 MB, which still draws without a lag.
const MOST_PIECES: usize = 250_000;
/// The most slices with arrows in an HTML file: about 1 MB.
const MOST_WITH_ARROWS: usize = 120_000;

/// What the user must know of a file before sharing it.
pub struct Contents {
    /// What the file left out to stay small, in whole sentences.
    pub left_out: Vec<String>,
    /// For each source file, the numbers of the lines that are included.
    pub source_lines: BTreeMap<String, BTreeSet<u32>>,
}

/// Writes the HTML file. Source files are read only if `with_source` is set.
pub fn write_file(
    viewer: &Viewer,
    redactor: Redactor,
    with_source: bool,
    mut out: impl Write,
) -> io::Result<Contents> {
    let mut file = Answers { redactor, with_source, ..Answers::default() };
    viewer.store_kernels(&mut file)?;
    viewer.store_diff(&mut file)?;
    file.add_timeline(&viewer.survey.timeline)?;
    if viewer.survey.has.stacks {
        file.add("flames", viewer.whole_flames()?)?;
    }
    if viewer.survey.has.counters {
        viewer.store_from_counters(&mut file)?;
    }
    viewer.instructions()?.store(&mut file)?;
    let left_out = std::mem::take(&mut file.left_out);
    let profile = viewer.profile(&left_out, with_source);
    file.note_sources(&profile.sources);
    file.add("profile", &profile)?;
    out.write_all(Page::new().html(&file.markup).as_bytes())?;
    Ok(Contents { left_out, source_lines: file.source_lines })
}

#[derive(Default)]
pub struct Answers {
    markup: String,
    redactor: Redactor,
    pub with_source: bool,
    source_lines: BTreeMap<String, BTreeSet<u32>>,
    pub left_out: Vec<String>,
}

impl Answers {
    /// Stores a response compressed, so that the file is small and no name from the profile appears
    /// in its markup.
    pub fn add(&mut self, route: &str, answer: &impl Serialize) -> io::Result<()> {
        let mut packer = GzEncoder::new(Vec::new(), Compression::new(3));
        packer.write_all(self.redactor.redact_json(&serde_json::to_string(answer)?).as_bytes())?;
        let text = BASE64_STANDARD.encode(packer.finish()?);
        _ = writeln!(
            self.markup,
            r#"<script type="application/gzip" id="{route}">{text}</script>"#
        );
        Ok(())
    }

    /// Records which source lines the file includes, so that the user can be told.
    pub fn note_sources(&mut self, sources: &[Excerpt<'_>]) {
        for Excerpt { file, lines } in sources {
            for line in lines.iter().filter(|line| line.text.is_some()) {
                self.source_lines.entry((*file).to_owned()).or_default().insert(line.line);
            }
        }
    }

    fn add_timeline(&mut self, timeline: &Index) -> io::Result<()> {
        let (frame, resolution_ns) = finest_frame(timeline)?;
        let slices = timeline.layout().slices;
        if frame.pieces() as u64 != slices {
            self.left_out.push(format!(
                "The timeline's {} slices are stored as {} pieces: neighbours shorter than {} are \
                 merged. Searches and totals do not count merged slices.",
                grouped(slices),
                grouped(frame.pieces() as u64),
                duration(resolution_ns),
            ));
        }
        if frame.arrows.is_none() {
            self.left_out.push("The timeline has no arrows from launches to their work.".into());
        }
        let used: BTreeSet<_> = frame.rows.iter().flat_map(|row| &row.labels).collect();
        let labels = used.into_iter().map(|id| (id, &timeline.labels()[*id as usize]));
        self.add("timeline/labels", &labels.collect::<Vec<_>>())?;
        self.add("timeline/frame", &frame)
    }
}

/// All of the timeline at the finest resolution that fits, and that resolution.
fn finest_frame(timeline: &Index) -> io::Result<(Frame, u64)> {
    let rows: Vec<_> = (0..timeline.row_count()).collect();
    let frame = |resolution_ns, most_arrows| {
        timeline.frame(&rows, &Window { time: 0..u64::MAX, resolution_ns, most_arrows })
    };
    let mut resolution_ns = 0;
    if timeline.layout().slices > MOST_PIECES as u64 {
        // Halving the resolution at most doubles the pieces, so no trial frame is far too large.
        resolution_ns = timeline.layout().length_ns.next_power_of_two();
        while resolution_ns > 1 && frame(resolution_ns / 2, 0)?.pieces() <= MOST_PIECES {
            resolution_ns /= 2;
        }
    }
    Ok((frame(resolution_ns, MOST_WITH_ARROWS)?, resolution_ns))
}
