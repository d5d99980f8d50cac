//! Conversion between the fields of rows and Arrow arrays.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, DictionaryArray, Float64Array,
    PrimitiveArray, StringArray,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use wavetap_topology::{
    CudaOrdinal, GpuUuid, HipOrdinal, HsaAgent, KfdGpuId, KfdNode, PciAddress, RenderMinor,
    RuntimeNode, SmiIndex, Vendor,
};

use crate::{
    CallKind, Catalog, Finding, GpuEntry, GpuId, Identity, NameId, Process, ProcessId, Severity,
    TotalOf, TransferKind,
};

/// A type that a column can hold.
pub trait Value: Clone + 'static {
    fn write(cells: &[Option<&Self>], catalog: &Catalog) -> ArrayRef;
    /// Whether the array has this type, and only values that it can hold.
    fn fits(array: &dyn Array) -> bool;
    /// Reads `rows` of an array that `fits`. A null gives an arbitrary value. `texts` is the
    /// array's decoded dictionary.
    fn read(
        array: &dyn Array,
        texts: &[Option<Self>],
        rows: Range<usize>,
    ) -> impl Iterator<Item = Option<Self>>;
    /// Registers in the catalog the name, GPU or process that a dictionary string refers to.
    fn learn(_text: &str, _catalog: &mut Catalog) {}
    /// Decodes a dictionary string. `learn` must have been called for it.
    fn from_text(_text: &str, _keys: Keys<'_>) -> Option<Self> {
        None
    }
}

/// Resolves the strings of a file to ids.
#[derive(Clone, Copy)]
pub struct Keys<'a> {
    pub catalog: &'a Catalog,
    /// The processes of the file's own part. Another profile may have used their keys too.
    pub processes: Option<&'a FxHashMap<String, ProcessId>>,
}

impl Keys<'_> {
    fn process(self, key: &str) -> Option<ProcessId> {
        let own = self.processes.and_then(|processes| processes.get(key).copied());
        own.or_else(|| self.catalog.process_id(key))
    }
}

/// A field of a row: a [`Value`], or an optional one.
pub trait Cell: Clone + Default + 'static {
    type Value: Value;
    const NULLABLE: bool;
    fn get(&self) -> Option<&Self::Value>;
    /// A null gives the default.
    fn new(value: Option<Self::Value>) -> Self;
}

impl<T: Value + Default> Cell for T {
    type Value = T;
    const NULLABLE: bool = false;
    fn get(&self) -> Option<&T> {
        Some(self)
    }
    fn new(value: Option<T>) -> Self {
        value.unwrap_or_default()
    }
}

impl<T: Value> Cell for Option<T> {
    type Value = T;
    const NULLABLE: bool = true;
    fn get(&self) -> Option<&T> {
        self.as_ref()
    }
    fn new(value: Option<T>) -> Self {
        value
    }
}

impl Value for bool {
    fn write(cells: &[Option<&Self>], _: &Catalog) -> ArrayRef {
        Arc::new(cells.iter().map(|cell| cell.copied()).collect::<BooleanArray>())
    }
    fn fits(array: &dyn Array) -> bool {
        array.as_boolean_opt().is_some()
    }
    fn read(
        array: &dyn Array,
        _: &[Option<Self>],
        rows: Range<usize>,
    ) -> impl Iterator<Item = Option<Self>> {
        let array = array.as_boolean();
        rows.map(|row| Some(array.value(row)))
    }
}

impl Value for f64 {
    fn write(cells: &[Option<&Self>], _: &Catalog) -> ArrayRef {
        Arc::new(cells.iter().map(|cell| cell.copied()).collect::<Float64Array>())
    }
    fn fits(array: &dyn Array) -> bool {
        array.as_primitive_opt::<Float64Type>().is_some()
    }
    fn read(
        array: &dyn Array,
        _: &[Option<Self>],
        rows: Range<usize>,
    ) -> impl Iterator<Item = Option<Self>> {
        array.as_primitive::<Float64Type>().values()[rows].iter().copied().map(Some)
    }
}

/// Every integer is stored as a signed 64-bit one, which all readers of Parquet handle.
macro_rules! integers {
    ($($type:ty: |$value:ident| $store:expr, |$stored:ident| $load:expr;)*) => {$(
        impl Value for $type {
            fn write(cells: &[Option<&Self>], _: &Catalog) -> ArrayRef {
                Arc::new(numbers::<Int64Type>(cells.iter().map(|cell| cell.map(|&$value| $store))))
            }
            fn fits(array: &dyn Array) -> bool {
                let fits = |&$stored: &i64| Option::<Self>::is_some(&$load);
                array.as_primitive_opt::<Int64Type>().is_some_and(|it| it.values().iter().all(fits))
            }
            fn read(array: &dyn Array, _: &[Option<Self>], rows: Range<usize>) -> impl Iterator<Item = Option<Self>> {
                array.as_primitive::<Int64Type>().values()[rows].iter().map(|&$stored| $load)
            }
        }
    )*};
}

integers! {
    i64: |value| value, |stored| Some(stored);
    u64: |value| value.cast_signed(), |stored| Some(stored.cast_unsigned());
    u32: |value| i64::from(value), |stored| u32::try_from(stored).ok();
}

macro_rules! numberings {
    ($($type:ident)*) => {
        integers! {
            $($type: |value| i64::from(value.0), |stored| stored.try_into().ok().map($type);)*
        }
    };
}
numberings!(CudaOrdinal HipOrdinal HsaAgent KfdGpuId KfdNode RenderMinor RuntimeNode SmiIndex);

/// Most columns have no nulls or only nulls, so the null mask is built only when needed.
fn numbers<T: ArrowPrimitiveType>(
    cells: impl Iterator<Item = Option<T::Native>>,
) -> PrimitiveArray<T> {
    let (values, are_valid): (Vec<_>, Vec<_>) =
        cells.map(|cell| (cell.unwrap_or_default(), cell.is_some())).unzip();
    match are_valid.iter().filter(|is_valid| **is_valid).count() {
        0 => PrimitiveArray::new_null(values.len()),
        valid => {
            PrimitiveArray::new(values.into(), (valid < are_valid.len()).then(|| are_valid.into()))
        }
    }
}

/// Each distinct value is turned into text once.
fn write_texts<'a, T: Eq + Hash + 'a>(
    cells: &[Option<&'a T>],
    to_text: impl Fn(&'a T) -> String,
) -> ArrayRef {
    let mut texts = Vec::new();
    let mut known = HashMap::with_hasher(FxBuildHasher);
    let mut key_of = |value: &'a T| {
        *known.entry(value).or_insert_with(|| {
            texts.push(to_text(value));
            texts.len() as i32 - 1
        })
    };
    let mut last = None;
    let mut key_of_run = |value: &'a T| match last {
        Some((known, key)) if known == value => key,
        _ => last.insert((value, key_of(value))).1,
    };
    let keys = numbers::<Int32Type>(cells.iter().map(|cell| cell.map(&mut key_of_run)));
    Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::from(texts))))
}

macro_rules! texts {
    ($($type:ty: |$value:ident, $known:pat_param| $store:expr, |$text:ident, $keys:pat_param| $load:expr $(, $learn:expr)?;)*) => {$(
        impl Value for $type {
            fn write(cells: &[Option<&Self>], $known: &Catalog) -> ArrayRef {
                write_texts(cells, |$value| $store.into())
            }
            fn fits(array: &dyn Array) -> bool {
                dictionary_of(array).is_some()
            }
            fn read(array: &dyn Array, texts: &[Option<Self>], rows: Range<usize>) -> impl Iterator<Item = Option<Self>> {
                let keys = &array.as_dictionary::<Int32Type>().keys().values()[rows];
                keys.iter().map(|key| texts.get(*key as usize)?.clone())
            }
            $(fn learn(text: &str, catalog: &mut Catalog) {
                $learn(text, catalog);
            })?
            fn from_text($text: &str, $keys: Keys<'_>) -> Option<Self> {
                $load
            }
        }
    )*};
}

/// The distinct texts of an array of texts.
pub fn dictionary_of(array: &dyn Array) -> Option<&StringArray> {
    array.as_dictionary_opt::<Int32Type>()?.values().as_string_opt()
}

texts! {
    String: |value, _| value.as_str(), |text, _| Some(text.to_owned());
    Arc<str>: |value, _| &**value, |text, _| Some(text.into());
    crate::TraceMethod: |method, _| method.word(), |text, _| crate::TraceMethod::from_word(text);
    NameId: |id, catalog| &catalog.names[*id], |text, keys| keys.catalog.names.find(text), learn_name;
    GpuId: |id, catalog| &catalog[*id].key, |key, keys| keys.catalog.gpu_id(key), learn_gpu;
    ProcessId: |id, catalog| &catalog[*id].key, |key, keys| keys.process(key), learn_process;
    GpuUuid: |uuid, _| uuid.as_str(), |text, _| GpuUuid::from_text(text);
    PciAddress: |address, _| address.to_string(), |text, _| text.parse().ok();
    Vendor: |vendor, _| vendor_word(*vendor), |text, _| vendor_by_word(text);
    crate::Operation: |it, _| it.word(), |text, _| crate::Operation::from_word(text);
    crate::Quantity: |it, _| it.word(), |text, _| crate::Quantity::from_word(text);
    crate::Basis: |basis, _| basis.word(), |text, _| crate::Basis::from_word(text);
    crate::Roof: |roof, _| roof.word(), |text, _| crate::Roof::from_word(text);
    crate::LinkKind: |kind, _| kind.word(), |text, _| crate::LinkKind::from_word(text);
    crate::FarEnd: |end, _| end.word(), |text, _| crate::FarEnd::from_word(text);
    crate::FrameKind: |kind, _| kind.word(), |text, _| crate::FrameKind::from_word(text);
    crate::Origin: |origin, _| origin.word(), |text, _| crate::Origin::from_word(text);
    crate::ThreadState: |state, _| state.word(), |text, _| crate::ThreadState::from_word(text);
    CallKind: |kind, _| kind.word(), |text, _| CallKind::from_word(text);
    Identity: |identity, _| identity.word(), |text, _| Identity::from_word(text);
    Severity: |severity, _| severity.word(), |text, _| Severity::from_word(text);
    TotalOf: |of, _| of.word(), |text, _| TotalOf::from_word(text);
    TransferKind: |kind, _| kind.word(), |text, _| TransferKind::from_word(text);
}

fn learn_name(text: &str, catalog: &mut Catalog) {
    catalog.names.intern(text);
}

/// Events stay readable if the table `gpus` is lost: a key that has no row gets one.
fn learn_gpu(key: &str, catalog: &mut Catalog) {
    if catalog.gpu_id(key).is_none() {
        let message = format!(
            "The table `gpus` has no row for {key}, which the profile uses. Copy the profile again \
             from its source."
        );
        catalog.findings.push(Finding::new(Severity::Error, "damaged", message));
        catalog.add_gpu(GpuEntry {
            key: key.to_owned(),
            identity: Identity::Unresolved,
            reason: Some("The profile's table of GPUs has no row for it.".to_owned()),
            ..GpuEntry::default()
        });
    }
}

fn learn_process(key: &str, catalog: &mut Catalog) {
    catalog.add_process(Process { key: key.to_owned(), ..Process::default() });
}

fn vendor_word(vendor: Vendor) -> &'static str {
    match vendor {
        Vendor::Amd => "amd",
        Vendor::Nvidia => "nvidia",
    }
}

fn vendor_by_word(word: &str) -> Option<Vendor> {
    [Vendor::Amd, Vendor::Nvidia].into_iter().find(|vendor| vendor_word(*vendor) == word)
}
