//! Between the fields of rows and Arrow arrays.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, DictionaryArray, Float64Array, Int32Array, Int64Array,
    StringArray,
};
use rustc_hash::FxBuildHasher;
use wavetap_topology::{
    CudaOrdinal, GpuUuid, HipOrdinal, HsaAgent, KfdGpuId, KfdNode, PciAddress, RenderMinor,
    RuntimeNode, SmiIndex, Vendor,
};

use crate::{
    CallKind, Catalog, Finding, GpuEntry, GpuId, Identity, NameId, Process, ProcessId, Severity,
    TotalOf, TransferKind,
};

/// A type that a column can hold.
pub trait Value: Sized + 'static {
    fn write<'a>(cells: impl Iterator<Item = Option<&'a Self>>, catalog: &Catalog) -> ArrayRef;
    /// `None` if the array has another type, or a value that this type cannot hold.
    fn read(array: &dyn Array, catalog: &mut Catalog) -> Option<Vec<Option<Self>>>;
}

/// A field of a row: a [`Value`], or an optional one.
pub trait Cell: Sized {
    type Value: Value;
    const NULLABLE: bool;
    fn get(&self) -> Option<&Self::Value>;
    fn new(value: Option<Self::Value>) -> Option<Self>;
}

impl<T: Value> Cell for T {
    type Value = T;
    const NULLABLE: bool = false;
    fn get(&self) -> Option<&T> {
        Some(self)
    }
    fn new(value: Option<T>) -> Option<Self> {
        value
    }
}

impl<T: Value> Cell for Option<T> {
    type Value = T;
    const NULLABLE: bool = true;
    fn get(&self) -> Option<&T> {
        self.as_ref()
    }
    fn new(value: Option<T>) -> Option<Self> {
        Some(value)
    }
}

impl Value for bool {
    fn write<'a>(cells: impl Iterator<Item = Option<&'a Self>>, _: &Catalog) -> ArrayRef {
        Arc::new(cells.map(|cell| cell.copied()).collect::<BooleanArray>())
    }
    fn read(array: &dyn Array, _: &mut Catalog) -> Option<Vec<Option<Self>>> {
        Some(array.as_boolean_opt()?.iter().collect())
    }
}

impl Value for f64 {
    fn write<'a>(cells: impl Iterator<Item = Option<&'a Self>>, _: &Catalog) -> ArrayRef {
        Arc::new(cells.map(|cell| cell.copied()).collect::<Float64Array>())
    }
    fn read(array: &dyn Array, _: &mut Catalog) -> Option<Vec<Option<Self>>> {
        Some(array.as_primitive_opt::<Float64Type>()?.iter().collect())
    }
}

/// Every integer is stored as a signed 64-bit one, which all readers of Parquet handle.
macro_rules! integers {
    ($($type:ty: |$value:ident| $store:expr, |$stored:ident| $load:expr;)*) => {$(
        impl Value for $type {
            fn write<'a>(cells: impl Iterator<Item = Option<&'a Self>>, _: &Catalog) -> ArrayRef {
                Arc::new(cells.map(|cell| cell.map(|&$value| $store)).collect::<Int64Array>())
            }
            fn read(array: &dyn Array, _: &mut Catalog) -> Option<Vec<Option<Self>>> {
                let mut cells = Vec::with_capacity(array.len());
                for cell in array.as_primitive_opt::<Int64Type>()? {
                    cells.push(match cell {
                        Some($stored) => Some($load?),
                        None => None,
                    });
                }
                Some(cells)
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

/// A value that is stored as text. Each distinct one is converted once a batch.
trait Text: Clone + Eq + Hash + 'static {
    fn to_text<'a>(&'a self, catalog: &'a Catalog) -> Cow<'a, str>;
    fn from_text(text: &str, catalog: &mut Catalog) -> Option<Self>;
}

fn write_texts<'a, T: Text>(
    cells: impl Iterator<Item = Option<&'a T>>,
    catalog: &Catalog,
) -> ArrayRef {
    let mut texts = Vec::new();
    let mut known = HashMap::with_hasher(FxBuildHasher);
    let mut key_of = |value: &'a T| {
        *known.entry(value).or_insert_with(|| {
            texts.push(value.to_text(catalog).into_owned());
            texts.len() as i32 - 1
        })
    };
    let keys: Int32Array = cells.map(|cell| cell.map(&mut key_of)).collect();
    Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::from(texts))))
}

fn read_texts<T: Text>(array: &dyn Array, catalog: &mut Catalog) -> Option<Vec<Option<T>>> {
    let array = array.as_dictionary_opt::<Int32Type>()?;
    let texts = array.values().as_string_opt::<i32>()?;
    let mut known: Vec<Option<T>> = vec![None; texts.len()];
    let mut cells = Vec::with_capacity(array.len());
    for key in array.keys_iter() {
        let Some(key) = key else {
            cells.push(None);
            continue;
        };
        let value = known.get_mut(key)?;
        if value.is_none() {
            *value = Some(T::from_text(texts.value(key), catalog)?);
        }
        cells.push(value.clone());
    }
    Some(cells)
}

macro_rules! texts {
    ($($type:ty: |$value:ident, $known:pat_param| $store:expr, |$text:ident, $catalog:pat_param| $load:expr;)*) => {$(
        impl Text for $type {
            fn to_text<'a>(&'a self, $known: &'a Catalog) -> Cow<'a, str> {
                let $value = self;
                $store.into()
            }
            fn from_text($text: &str, $catalog: &mut Catalog) -> Option<Self> {
                $load
            }
        }

        impl Value for $type {
            fn write<'a>(cells: impl Iterator<Item = Option<&'a Self>>, catalog: &Catalog) -> ArrayRef {
                write_texts(cells, catalog)
            }
            fn read(array: &dyn Array, catalog: &mut Catalog) -> Option<Vec<Option<Self>>> {
                read_texts(array, catalog)
            }
        }
    )*};
}

texts! {
    String: |value, _| value.as_str(), |text, _| Some(text.to_owned());
    Arc<str>: |value, _| &**value, |text, _| Some(text.into());
    crate::TraceMethod: |method, _| method.word(), |text, _| crate::TraceMethod::from_word(text);
    NameId: |id, catalog| &catalog.names[*id], |text, catalog| Some(catalog.names.intern(text));
    GpuId: |id, catalog| &catalog[*id].key, |key, catalog| Some(gpu_by_key(key, catalog));
    ProcessId: |id, catalog| &catalog[*id].key, |key, catalog| Some(process_by_key(key, catalog));
    GpuUuid: |uuid, _| uuid.as_str(), |text, _| GpuUuid::from_text(text);
    PciAddress: |address, _| address.to_string(), |text, _| text.parse().ok();
    Vendor: |vendor, _| vendor_word(*vendor), |text, _| vendor_by_word(text);
    crate::Operation: |it, _| it.word(), |text, _| crate::Operation::from_word(text);
    crate::Quantity: |it, _| it.word(), |text, _| crate::Quantity::from_word(text);
    crate::Basis: |basis, _| basis.word(), |text, _| crate::Basis::from_word(text);
    crate::Roof: |roof, _| roof.word(), |text, _| crate::Roof::from_word(text);
    crate::LinkKind: |kind, _| kind.word(), |text, _| crate::LinkKind::from_word(text);
    crate::FarEnd: |end, _| end.word(), |text, _| crate::FarEnd::from_word(text);
    CallKind: |kind, _| kind.word(), |text, _| CallKind::from_word(text);
    Identity: |identity, _| identity.word(), |text, _| Identity::from_word(text);
    Severity: |severity, _| severity.word(), |text, _| Severity::from_word(text);
    TotalOf: |of, _| of.word(), |text, _| TotalOf::from_word(text);
    TransferKind: |kind, _| kind.word(), |text, _| TransferKind::from_word(text);
}

/// Events outlive the loss of a small table: a key that has no row gets one.
fn gpu_by_key(key: &str, catalog: &mut Catalog) -> GpuId {
    catalog.gpu_id(key).unwrap_or_else(|| {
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
        })
    })
}

fn process_by_key(key: &str, catalog: &mut Catalog) -> ProcessId {
    catalog.add_process(Process { key: key.to_owned(), ..Process::default() })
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
