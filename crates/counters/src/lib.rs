//! What each GPU can count, and what follows from the counts.
//!
//! - A [`Catalogue`] has the [`Counter`]s of one architecture. [`Sources`] gives it. Start here.
//! - [`Catalogue::plan`] spreads counters and named sets over the fewest passes.
//! - [`Catalogue::total`] turns the [`Readings`] of a pass into the value of a counter.
//! - [`expr`] is the language of derived counters and metrics.
//! - [`metrics`] defines and evaluates the figures of `wavetap metrics`.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod block;
mod builtin;
mod catalogue;
mod counter;
mod evaluate;
pub mod expr;
mod installed;
pub mod metrics;
pub mod nvidia;
mod plan;
mod products;
mod resolve;
mod sources;
mod term;

pub use block::{Block, BlockInstance, Dimension, Extent};
pub use builtin::architectures;
pub use catalogue::{Catalogue, UnknownArch};
pub use counter::{Counter, Definition, Event};
pub use evaluate::{NotMeasured, Readings};
pub use installed::DefinitionsError;
pub use plan::{Pass, Plan, PlanError, Set, Split};
pub use products::Product;
pub use resolve::NameError;
pub use sources::{NoCounters, Sources};
pub use wavetap_topology::Shape;
