//! An open profile, whose events are in pieces that can be read independently.

use std::convert::Infallible;
use std::io;

use wavetap_profile::store::{Contents, EventFile};
use wavetap_profile::{
    Call, Catalog, Columns, Dispatch, EventTable, Fold, Pool, Sink, Ties, Transfer,
};

use crate::clocks::{self, Rounds};
use crate::filter::{Filter, Seen};
use crate::spool::{Block, Spool};

const POOL: Pool = Pool { most_threads: usize::MAX, results_ahead: 4 };

/// A profile whose catalog is read, clocks are aligned and filter is resolved.
pub struct Profile {
    /// The small tables, with every name that the events use.
    pub catalog: Catalog,
    pub filter: Filter,
    /// Whether some events have gone straight to a sink, and are in no piece.
    pub(crate) has_streamed: bool,
    pieces: Vec<Piece>,
    spool: Spool,
}

/// Some rows of one table: a stored file, or a batch from another tool's file.
pub struct Piece {
    pub table: EventTable,
    /// The dictionaries and statistics of the rows. Empty for a batch from another tool's file.
    pub contents: Contents,
    source: Source,
}

enum Source {
    Stored(Box<EventFile>),
    Spooled(Block),
}

impl Profile {
    /// Checks the files, and keeps those whose tables `spool` wants. A damaged file becomes a
    /// finding.
    pub(crate) fn new(mut catalog: Catalog, mut files: Vec<EventFile>, mut spool: Spool) -> Self {
        let spooled = |block: Block| Piece {
            table: block.table,
            contents: Contents::default(),
            source: Source::Spooled(block),
        };
        let mut pieces: Vec<_> = spool.blocks.drain(..).map(spooled).collect();
        let columns = spool.columns();
        // If only clock alignment needs events, skip checking the files of other tables.
        if !files
            .iter()
            .any(|it| !Rounds::default().columns().has(it.table) && columns.has(it.table))
        {
            files.retain(|file| columns.has(file.table));
        }
        let check = |file: EventFile| file.check(columns).map(|checked| (file, checked));
        let Ok(()) = POOL.in_order(
            files.into_iter(),
            || check,
            |checked| {
                match checked {
                    Ok((file, _)) if !columns.has(file.table) => {}
                    Ok((file, checked)) => pieces.push(Piece {
                        table: file.table,
                        contents: file.learn(checked, &mut catalog),
                        source: Source::Stored(file.into()),
                    }),
                    Err(damage) => catalog.findings.push(damage),
                }
                Ok::<_, Infallible>(())
            },
        );
        Self { catalog, filter: Filter::default(), has_streamed: false, pieces, spool }
    }

    /// Aligns the clocks by the collectives. `rounds` holds the collectives that are in no piece.
    /// Returns whether any timestamp changes.
    pub(crate) fn align(&mut self, rounds: Rounds) -> io::Result<bool> {
        let keys: Vec<_> = self.catalog.processes().map(|(_, it)| it.clock_key()).collect();
        if keys.iter().all(|key| *key == keys[0]) {
            return Ok(false);
        }
        let filter = std::mem::take(&mut self.filter);
        let alignment = clocks::align(&self.fold(rounds)?, &self.catalog);
        self.filter = filter;
        alignment.clocks.into_iter().for_each(|clock| self.catalog.place_clock(clock));
        Ok(alignment.moves_times)
    }

    /// Adds the events that the filter keeps to `fold`, on all cores.
    pub fn fold<F: Fold>(&mut self, mut fold: F) -> io::Result<F> {
        if !self.may_have_operators() {
            fold.expect_no_operators();
        }
        let (columns, empty) = (self.columns_for(&fold), fold.fork());
        let (wanted, mut seen) = self.choose(columns);
        let read = |piece| {
            let mut fork = empty.fork();
            self.read_columns(piece, columns, &mut fork).map(|seen| (fork, seen))
        };
        POOL.in_order(
            wanted.into_iter(),
            || read,
            |result| {
                let (fork, more) = result?;
                seen.merge(more);
                fold.merge(fork)
            },
        )?;
        self.note(seen);
        Ok(fold)
    }

    /// Feeds the events that the filter keeps to `sink`, piece after piece.
    pub fn scan(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        let columns = self.columns_for(sink);
        let (wanted, mut seen) = self.choose(columns);
        for piece in wanted {
            seen.merge(self.read_columns(piece, columns, sink)?);
        }
        self.note(seen);
        Ok(())
    }

    /// All pieces of the tables that the profile was opened for.
    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// Feeds the events of one piece that the filter keeps to `sink`. Unlike a scan, it adds no
    /// findings.
    pub fn read(&self, piece: &Piece, sink: &mut dyn Sink) -> io::Result<()> {
        self.read_columns(piece, self.columns_for(sink), sink).map(drop)
    }

    fn may_have_operators(&self) -> bool {
        let may_have =
            |it: &Piece| it.contents.has_operators || matches!(it.source, Source::Spooled(_));
        self.has_streamed || self.pieces.iter().any(may_have)
    }

    fn columns_for(&self, sink: &dyn Sink) -> Columns {
        let columns = self.filter.selection().with_needs(sink.columns());
        let is_tied = match columns.ties {
            Ties::WithOperators => self.may_have_operators(),
            ties => ties == Ties::Always,
        };
        if !is_tied {
            return columns.with_ties(Ties::Never);
        }
        (columns.widened::<Dispatch>(&["correlation"]).widened::<Transfer>(&["correlation"]))
            .widened::<Call>(&["correlation", "thread", "start_ns"])
    }

    /// The pieces that must be read, and what the statistics of the skipped pieces show.
    fn choose(&self, columns: Columns) -> (Vec<&Piece>, Seen) {
        let mut sieve = self.filter.before(());
        let is_wanted = |piece: &&Piece| {
            columns.has(piece.table) && !sieve.passes_over(piece, columns.ties, &self.catalog)
        };
        (self.pieces.iter().filter(is_wanted).collect(), sieve.finish().1)
    }

    fn read_columns(
        &self,
        piece: &Piece,
        columns: Columns,
        sink: &mut dyn Sink,
    ) -> io::Result<Seen> {
        let mut sieve = self.filter.before(sink);
        let damage = match &piece.source {
            Source::Stored(file) => file.read(&self.catalog, columns, &mut sieve)?,
            Source::Spooled(block) => {
                self.spool.read(block, &self.catalog, &mut sieve).map(|()| None)?
            }
        };
        Ok(Seen { findings: Vec::from_iter(damage), ..sieve.finish().1 })
    }

    /// Stores what a scan has learned. Findings that an earlier scan reported are not added again.
    pub(crate) fn note(&mut self, seen: Seen) {
        for finding in seen.findings.into_iter().chain(seen.waits.findings(&self.catalog)) {
            if !self.catalog.findings.contains(&finding) {
                self.catalog.findings.push(finding);
            }
        }
        self.filter.users.merge(seen.users);
    }
}
