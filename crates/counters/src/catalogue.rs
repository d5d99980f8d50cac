//! The counters of one architecture.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::expr::Expr;
use crate::term::Kind;
use crate::{Block, Counter, Definition, Dimension, Event, Extent, NameError, Shape, builtin};

/// The counters of one architecture, and the blocks that count them.
///
/// Besides the listed counters, it resolves these names for every hardware counter `X`: `X_sum`,
/// `X_avr`, `X_min` and `X_max` over all instances, `X[n]` for one instance, numbered across all
/// dies, and `X_ACCUM` for its integral over time.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    pub(crate) arch: String,
    pub(crate) blocks: IndexMap<String, Block>,
    pub(crate) counters: IndexMap<String, Counter>,
    pub(crate) dies: Option<Dies>,
    pub(crate) shape: Shape,
    pub(crate) from_rocm: HashSet<String>,
    pub(crate) left_out: Vec<(String, String)>,
}

/// The die layout that all GPUs of a multi-die architecture share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dies {
    pub most: u32,
    pub engines_each: u32,
}

/// We have no counters for this architecture.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "no counters are known for {:?}; set ROCM_PATH to a ROCm that defines them, or name one of {}",
    .0, builtin::architectures().join(", ")
)]
pub struct UnknownArch(pub String);

impl Catalogue {
    /// Our own definitions for an AMD processor. Features, as in `gfx90a:xnack-`, are ignored.
    pub fn for_arch(arch: &str) -> Result<Self, UnknownArch> {
        let mut catalogue = builtin::read(&processor(arch)).ok_or(UnknownArch(arch.to_owned()))?;
        let unresolved = catalogue.complete();
        debug_assert_eq!(unresolved, []);
        Ok(catalogue.with_shape(Shape::default()))
    }

    /// Specializes the catalogue for one GPU, which gives sizes to the dimensions and values to
    /// `CU_NUM` and the like.
    pub fn with_shape(mut self, mut shape: Shape) -> Self {
        shape.dies = shape.dies.or(match self.dies {
            Some(dies) => shape.shader_engines.map(|engines| engines.div_ceil(dies.engines_each)),
            None => self.blocks().any(|block| block.dimensions.is_some()).then_some(1),
        });
        self.shape = shape;
        self
    }

    pub fn arch(&self) -> &str {
        &self.arch
    }

    /// Hardware counters by block, then derived ones. The order is the same every time.
    pub fn counters(&self) -> impl ExactSizeIterator<Item = &Counter> {
        self.counters.values()
    }

    /// A counter that is listed.
    pub fn get(&self, name: &str) -> Option<&Counter> {
        self.counters.get(name)
    }

    /// The index of a counter in [`Catalogue::counters`].
    pub fn position(&self, name: &str) -> Option<usize> {
        self.counters.get_index_of(name)
    }

    /// Whether a counter's definition comes from ROCm's files rather than ours.
    pub fn is_from_rocm(&self, name: &str) -> bool {
        self.from_rocm.contains(name)
    }

    /// The invalid definitions in ROCm's file, each with the reason.
    pub fn left_out(&self) -> &[(String, String)] {
        &self.left_out
    }

    /// How the GPU is built, as far as that is known.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The blocks that have counters.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values()
    }

    pub fn block(&self, name: &str) -> Option<&Block> {
        self.blocks.get(name)
    }

    /// The events that must be counted in one pass for `name`. An accumulator comes right after the
    /// level counter that it integrates.
    pub fn events(&self, name: &str) -> Result<Vec<Event>, NameError> {
        Ok(self.resolve(name)?.events())
    }

    /// The event behind `name`, or `None` if `name` is computed from events.
    pub fn event(&self, name: &str) -> Result<Option<Event>, NameError> {
        Ok(match self.resolve(name)?.kind {
            Kind::Event(event) | Kind::Integral { accumulator: event, .. } => Some(event),
            _ => None,
        })
    }

    /// `name` in terms of hardware counters alone, as rocprofv3 reads formulas.
    pub fn formula(&self, name: &str) -> Option<Expr> {
        Some(self.resolve(name).ok()?.to_expr())
    }

    /// The dimensions along which `name` has values. Empty for a single value, and `None` if
    /// unknown.
    pub fn extents(&self, name: &str) -> Option<Vec<Extent>> {
        let term = self.resolve(name).ok()?;
        let events = term.events();
        let blocks: Vec<_> = events.iter().filter_map(|event| self.block(&event.block)).collect();
        let extent = |dimension: &Dimension| {
            let block =
                blocks.iter().find(|block| block.possible_dimensions().contains(dimension))?;
            self.block_extents(block)?.into_iter().find(|extent| extent.name == *dimension)
        };
        term.dimensions.iter().map(extent).collect()
    }

    /// The dimensions along which `block` is repeated, if they are known.
    pub fn block_extents(&self, block: &Block) -> Option<Vec<Extent>> {
        let extent = |&name| {
            let always = self.dies.filter(|_| name == Dimension::Engine).map(|d| d.engines_each);
            Extent { name, size: block.size(name, &self.shape).or(always) }
        };
        Some(block.dimensions.as_ref()?.iter().map(extent).collect())
    }

    /// How many indices `X[n]` takes in `block`: on this GPU, or else on the largest of its kind.
    pub(crate) fn channels(&self, block: &Block) -> Option<u32> {
        let most = self.dies.map_or(1, |dies| dies.most);
        block.instances?.checked_mul(self.shape.dies.unwrap_or(most).min(most))
    }

    pub(crate) fn add(&mut self, counter: Counter) {
        self.counters.insert(counter.name.clone(), counter);
    }

    /// Gives each derived counter its block and type. Removes and returns those that cannot be
    /// resolved.
    pub(crate) fn complete(&mut self) -> Vec<(String, NameError)> {
        self.counters.sort_by(|_, a, _, b| a.is_derived().cmp(&b.is_derived()));
        let derived = self.counters().filter(|c| matches!(c.definition, Definition::Formula(_)));
        let terms: Vec<_> = derived.map(|c| (c.name.clone(), self.resolve(&c.name))).collect();
        let mut unresolved = Vec::new();
        for (name, term) in terms {
            match term {
                Ok(term) => {
                    let mut blocks: Vec<_> = term.events().into_iter().map(|e| e.block).collect();
                    blocks.dedup();
                    let counter = &mut self.counters[&name];
                    counter.block = blocks.pop().filter(|_| blocks.is_empty());
                    counter.floating = term.is_floating();
                }
                Err(error) => unresolved.push((name, error)),
            }
        }
        let names: HashSet<_> = unresolved.iter().map(|(name, _)| name).collect();
        self.counters.retain(|name, _| !names.contains(name));
        unresolved
    }
}

/// `gfx90a` from `GFX90A:sramecc+:xnack-`.
pub(crate) fn processor(arch: &str) -> String {
    arch.split(':').next().unwrap_or(arch).trim().to_ascii_lowercase()
}
