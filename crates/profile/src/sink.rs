//! What takes the events of a profile: an analysis, an export or a store.

use std::io;

use crate::{Batch, Catalog, Columns};

/// Consumes the events of a profile, which may come in any order.
pub trait Sink {
    /// Takes one batch. `catalog` has every row that the batch refers to.
    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()>;

    /// The columns that the sink needs. It may be given more.
    fn columns(&self) -> Columns {
        Columns::EVENTS
    }

    /// Takes the calls and ranges that a filter leaves out, if it asks for [`Ties`](crate::Ties).
    fn accept_filtered_out(&mut self, _batch: Batch<'_>) {}
}

/// A sink that can run in parallel. Each stored file goes to its own fork, and the forks are merged
/// in file order, so the result does not depend on the number of threads.
pub trait Fold: Sink + Send + Sync + Sized {
    /// A new sink with the same settings and no events.
    fn fork(&self) -> Self;

    /// Takes over the events of a fork.
    fn merge(&mut self, later: Self) -> io::Result<()>;

    /// Called before forking if no work in the profile names an operator.
    fn expect_no_operators(&mut self) {}
}

impl<S: Sink + ?Sized> Sink for &mut S {
    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        S::accept(self, catalog, batch)
    }

    fn columns(&self) -> Columns {
        S::columns(self)
    }

    fn accept_filtered_out(&mut self, batch: Batch<'_>) {
        S::accept_filtered_out(self, batch);
    }
}

impl<A: Sink, B: Sink> Sink for (A, B) {
    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        self.0.accept(catalog, batch)?;
        self.1.accept(catalog, batch)
    }

    fn columns(&self) -> Columns {
        self.0.columns() | self.1.columns()
    }

    fn accept_filtered_out(&mut self, batch: Batch<'_>) {
        self.0.accept_filtered_out(batch);
        self.1.accept_filtered_out(batch);
    }
}

impl<A: Fold, B: Fold> Fold for (A, B) {
    fn fork(&self) -> Self {
        (self.0.fork(), self.1.fork())
    }

    fn merge(&mut self, later: Self) -> io::Result<()> {
        self.0.merge(later.0)?;
        self.1.merge(later.1)
    }

    fn expect_no_operators(&mut self) {
        self.0.expect_no_operators();
        self.1.expect_no_operators();
    }
}

/// The sink for reading only the catalog.
pub struct Discard;

impl Sink for Discard {
    fn accept(&mut self, _: &Catalog, _: Batch<'_>) -> io::Result<()> {
        Ok(())
    }

    fn columns(&self) -> Columns {
        Columns::NONE
    }
}
