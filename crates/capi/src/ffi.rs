//! Arguments from C, and text for it.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use crate::status::{Failure, Outcome};

/// No struct grows this large, so a greater `size` means that the caller did not set it.
const MAX_STRUCT_BYTES: usize = 4096;

pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Outcome<T> {
    argument.ok_or_else(|| Failure::invalid(format!("{name} is NULL")))
}

/// Checks an output pointer, and stores `on_failure` in it until there is a result.
pub(crate) fn output<T>(place: Option<&mut MaybeUninit<T>>, on_failure: T) -> Outcome<&mut T> {
    Ok(required(place, "the output pointer")?.write(on_failure))
}

pub(crate) fn item<'l, T>(list: &'l [T], index: usize, what: &str) -> Outcome<&'l T> {
    let count = list.len();
    list.get(index).ok_or_else(|| Failure::invalid(format!("no {what} {index}: there are {count}")))
}

/// # Safety
/// `pointer` is null, or a C string that lives for `'t`.
pub(crate) unsafe fn c_text<'t>(pointer: *const c_char) -> Option<&'t CStr> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

/// # Safety
/// As for [`c_text`].
pub(crate) unsafe fn text<'t>(pointer: *const c_char, name: &str) -> Outcome<&'t str> {
    // SAFETY: the caller's promise.
    let text = required(unsafe { c_text(pointer) }, name)?;
    text.to_str().map_err(|_| Failure::invalid(format!("{name} is not UTF-8")))
}

/// # Safety
/// `pointer` is null, or points to `count` items that live for `'a`.
pub(crate) unsafe fn array<'a, T>(pointer: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    // SAFETY: the caller's promise.
    required((!pointer.is_null()).then(|| unsafe { slice::from_raw_parts(pointer, count) }), name)
}

/// # Safety
/// `tagged` is null, or points to a struct that starts with its size.
unsafe fn size_of_struct<T>(tagged: *const T) -> Outcome<usize> {
    // SAFETY: the caller's promise.
    let size = *required(unsafe { tagged.cast::<usize>().as_ref() }, "the struct")?;
    let is_set = (size_of::<usize>() + 1..=MAX_STRUCT_BYTES).contains(&size);
    let unset = || Failure::invalid(format!("the struct's size is {size}; set it to its sizeof"));
    is_set.then_some(size).ok_or_else(unset)
}

/// Writes as much of `value` as the caller's version of the struct has, and zeros for what only
/// that has. Its size stays as it is.
///
/// # Safety
/// `T` starts with its size, and `tagged` is null or points to as many bytes as its own says.
pub(crate) unsafe fn fill<T>(tagged: *mut T, value: T) -> Outcome {
    // SAFETY: the caller's promise, and no more is read of `value` than it has.
    unsafe {
        let size = size_of_struct(tagged)?;
        let bytes = tagged.cast::<u8>();
        bytes.write_bytes(0, size);
        bytes.copy_from_nonoverlapping((&raw const value).cast(), size.min(size_of::<T>()));
        tagged.cast::<usize>().write(size);
    }
    Ok(())
}

/// The caller's struct, with zeros for what it lacks. Null gives all zeros.
///
/// # Safety
/// As for [`fill`], and zeros are a valid `T`.
pub(crate) unsafe fn read<T>(tagged: *const T) -> Outcome<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise, and no more is written to `value` than it has.
    unsafe {
        if !tagged.is_null() {
            let size = size_of_struct(tagged)?;
            let (bytes, known) = (tagged.cast::<u8>(), size.min(size_of::<T>()));
            if slice::from_raw_parts(bytes.add(known), size - known).iter().any(|byte| *byte != 0) {
                return Err(Failure::invalid("an option is set that needs a newer libwavetap"));
            }
            value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes, known);
        }
        Ok(value.assume_init())
    }
}

/// Replaces control characters, since names come from files and callers print them.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}"))
        .unwrap_or_default()
}

/// Text that C may keep a pointer to. Unknown text is null.
pub(crate) struct Text(Option<CString>);

impl Text {
    pub fn new(text: impl AsRef<str>) -> Self {
        Self::optional(Some(text))
    }

    pub fn optional(text: Option<impl AsRef<str>>) -> Self {
        Self(text.filter(|text| !text.as_ref().is_empty()).map(|text| c_string(text.as_ref())))
    }

    pub fn as_ptr(&self) -> *const c_char {
        self.0.as_deref().map_or(ptr::null(), CStr::as_ptr)
    }
}

/// An array for C, and the texts that its items point to.
pub(crate) struct List<T> {
    items: Vec<T>,
    _texts: Vec<CString>,
}

// SAFETY: the pointers in `items` lead only to `_texts`, and neither ever changes.
unsafe impl<T> Send for List<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for List<T> {}

pub(crate) type Texts = List<*const c_char>;

impl<T> List<T> {
    /// One item for each text, made from its index and a pointer to it.
    pub fn around(
        texts: impl IntoIterator<Item = impl AsRef<str>>,
        item: impl Fn(usize, *const c_char) -> T,
    ) -> Self {
        let texts: Vec<_> = texts.into_iter().map(|text| c_string(text.as_ref())).collect();
        let items = texts.iter().enumerate().map(|(at, text)| item(at, text.as_ptr())).collect();
        Self { items, _texts: texts }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn as_ptr(&self) -> *const T {
        if self.items.is_empty() { ptr::null() } else { self.items.as_ptr() }
    }
}

impl Texts {
    pub fn new(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::around(texts, |_, text| text)
    }
}
