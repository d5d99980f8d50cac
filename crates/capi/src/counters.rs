//! The counters and named sets of a GPU.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::{Arc, OnceLock};

use wavetap_counters::{Catalogue, Counter, Definition, Shape, Sources};

use crate::ffi::{self, List, Text, Texts, fill, item, output, required};
use crate::machine::Gpu;
use crate::numbers::WAVETAP_NO_NUMBER;
use crate::status::*;

/// A dimension along which a counter has several values. This struct never grows.
#[repr(C)]
pub struct Extent {
    /// "die", "engine", "array", "wgp" or "instance".
    pub name: *const c_char,
    /// The number of values, or -1 if unknown.
    pub length: i32,
}

/// One counter of one GPU.
#[repr(C)]
pub struct CounterInfo {
    /// The `sizeof` of this struct.
    pub size: usize,
    /// The vendor's name for the counter. Store this, since ids change with the GPU and the
    /// version.
    pub name: *const c_char,
    /// What the counter counts.
    pub description: *const c_char,
    /// What one count stands for.
    pub unit: *const c_char,
    /// The hardware block that counts it. NULL if it needs several blocks.
    pub block: *const c_char,
    /// How a derived counter is computed.
    pub formula: *const c_char,
    /// The counter's dimensions, outermost first.
    pub dimensions: *const Extent,
    /// The length of `dimensions`: 0 for a single value, -1 if they are unknown.
    pub dimension_count: i32,
    /// Whether it is computed from other counters.
    pub derived: bool,
    /// Whether its value can have a fraction.
    pub floating: bool,
}

/// A name for several counters, such as "roofline".
#[repr(C)]
pub struct NamedSetInfo {
    /// The `sizeof` of this struct.
    pub size: usize,
    /// The name to pass to `wavetap_plan_create`.
    pub name: *const c_char,
    /// What the set is for.
    pub description: *const c_char,
    /// The length of `counters`.
    pub counter_count: usize,
    /// The names of the set's counters on this GPU.
    pub counters: *const *const c_char,
}

/// The counters and sets that GPUs of one architecture and layout share. Each part is computed on
/// first use.
pub(crate) struct Offer {
    sources: Arc<Sources>,
    arch: Option<String>,
    shape: Shape,
    catalogue: OnceLock<Outcome<Arc<Catalogue>>>,
    counters: OnceLock<Vec<ListedCounter>>,
    sets: OnceLock<Vec<ListedSet>>,
}

struct ListedCounter {
    name: Text,
    description: Text,
    unit: Text,
    block: Text,
    formula: Text,
    dimensions: Option<List<Extent>>,
    derived: bool,
    floating: bool,
}

struct ListedSet {
    name: Text,
    description: Text,
    counters: Texts,
}

impl Offer {
    pub fn new(sources: Arc<Sources>, arch: Option<String>, shape: Shape) -> Self {
        let (catalogue, counters, sets) = Default::default();
        Self { sources, arch, shape, catalogue, counters, sets }
    }

    pub fn catalogue(&self) -> Outcome<Arc<Catalogue>> {
        let load = || {
            let unread = || Failure::new(WAVETAP_UNKNOWN, "the GPU's architecture cannot be read");
            let found = self.sources.catalogue(self.arch.as_deref().ok_or_else(unread)?);
            let found = found.map_err(|error| Failure::new(WAVETAP_UNKNOWN, error))?;
            Ok(Arc::new(found.with_shape(self.shape)))
        };
        self.catalogue.get_or_init(load).clone()
    }

    fn counters(&self) -> Outcome<&[ListedCounter]> {
        let catalogue = self.catalogue()?;
        let listed = |counter| ListedCounter::new(counter, &catalogue);
        Ok(self.counters.get_or_init(|| catalogue.counters().map(listed).collect()))
    }

    fn sets(&self) -> Outcome<&[ListedSet]> {
        let catalogue = self.catalogue()?;
        let listed = |set: wavetap_counters::Set| ListedSet {
            name: Text::new(set.name),
            description: Text::new(set.description),
            counters: Texts::new(set.counters),
        };
        Ok(self.sets.get_or_init(|| catalogue.sets().into_iter().map(listed).collect()))
    }
}

impl ListedCounter {
    fn new(counter: &Counter, catalogue: &Catalogue) -> Self {
        let dimensions = catalogue.extents(&counter.name).map(|extents| {
            let length = |at: usize| extents[at].size.and_then(|size| size.try_into().ok());
            let names = extents.iter().map(|extent| extent.name.name());
            List::around(names, |at, name| Extent { name, length: length(at).unwrap_or(-1) })
        });
        let formula = match &counter.definition {
            Definition::Formula(formula) => Some(formula.to_string()),
            _ => None,
        };
        Self {
            name: Text::new(&counter.name),
            description: Text::new(&counter.description),
            unit: Text::new(&counter.unit),
            block: Text::optional(counter.block.as_ref()),
            formula: Text::optional(formula),
            dimensions,
            derived: counter.is_derived(),
            floating: counter.floating,
        }
    }
}

pub(crate) fn no_counter(catalogue: &Catalogue, name: &str) -> Failure {
    let near = catalogue.suggest(name).filter(|near| near != name);
    let hint = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
    Failure::new(WAVETAP_NOT_FOUND, format!("{} lists no counter {name:?}{hint}", catalogue.arch()))
}

/// Gets the number of counters of this GPU. Their ids run from 0, hardware counters first.
/// `WAVETAP_UNKNOWN` means that there are no counter definitions for the GPU.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_counter_count(
    gpu: Option<&Gpu>,
    count: Option<&mut MaybeUninit<u32>>,
) -> Status {
    guard(|| {
        let count = output(count, 0)?;
        *count = required(gpu, "gpu")?.offer.catalogue()?.counters().len() as u32;
        Ok(())
    })
}

/// Describes a counter of this GPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_counter_describe(
    gpu: Option<&Gpu>,
    id: u32,
    info: *mut CounterInfo,
) -> Status {
    guard(|| {
        let counter = item(required(gpu, "gpu")?.offer.counters()?, id as usize, "counter")?;
        let dimensions = counter.dimensions.as_ref();
        let value = CounterInfo {
            size: 0,
            name: counter.name.as_ptr(),
            description: counter.description.as_ptr(),
            unit: counter.unit.as_ptr(),
            block: counter.block.as_ptr(),
            formula: counter.formula.as_ptr(),
            dimensions: dimensions.map_or(ptr::null(), List::as_ptr),
            dimension_count: dimensions.map_or(-1, |list| list.len() as i32),
            derived: counter.derived,
            floating: counter.floating,
        };
        // SAFETY: the header's rules for structs.
        unsafe { fill(info, value) }
    })
}

/// Gets the id of a counter on this GPU from its name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_counter_find(
    gpu: Option<&Gpu>,
    name: *const c_char,
    id: Option<&mut MaybeUninit<u32>>,
) -> Status {
    guard(|| {
        let id = output(id, WAVETAP_NO_NUMBER)?;
        // SAFETY: it is null or a C string.
        let name = unsafe { ffi::text(name, "name") }?;
        let catalogue = required(gpu, "gpu")?.offer.catalogue()?;
        *id = catalogue.position(name).ok_or_else(|| no_counter(&catalogue, name))? as u32;
        Ok(())
    })
}

/// Gets the number of named sets that have counters on this GPU.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_named_set_count(
    gpu: Option<&Gpu>,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    guard(|| {
        let count = output(count, 0)?;
        *count = required(gpu, "gpu")?.offer.sets()?.len();
        Ok(())
    })
}

/// Describes a named set of this GPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_named_set_describe(
    gpu: Option<&Gpu>,
    index: usize,
    info: *mut NamedSetInfo,
) -> Status {
    guard(|| {
        let set = item(required(gpu, "gpu")?.offer.sets()?, index, "named set")?;
        let value = NamedSetInfo {
            size: 0,
            name: set.name.as_ptr(),
            description: set.description.as_ptr(),
            counter_count: set.counters.len(),
            counters: set.counters.as_ptr(),
        };
        // SAFETY: the header's rules for structs.
        unsafe { fill(info, value) }
    })
}
