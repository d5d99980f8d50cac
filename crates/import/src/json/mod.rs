//! Reads JSON documents of any size as a stream of records, on several cores.
//!
//! No library does what is needed here: accept strings that are not valid JSON, continue after
//! damage, and start in the middle of a document. The layers, from the bytes up:
//!
//! - [`simd`] finds the next byte that matters.
//! - [`Cursor`] steps over values, and a [`Value`] decodes one when asked.
//! - [`scan`] turns a range of bytes into records, with the help of a format's [`Dialect`].
//! - [`stream`] splits a file into such ranges and puts their results in order.
//! - [`integrity`] decides from those results whether the document is complete.

mod cursor;
mod integrity;
mod names;
mod scan;
mod simd;
mod stream;
mod value;

#[cfg(test)]
mod tests;

pub use cursor::{Cursor, Fault, TextRange};
pub use names::NameCache;
pub use scan::{Dialect, Opening, Parsed, Role};
pub use stream::{Consumer, read, trailing_members};
pub use value::{Value, decode};

use crate::frame::Input;

/// The start of `input`, if it may be a JSON document or what is left of one.
pub fn head(input: &Input) -> Option<&[u8]> {
    let head = input.head();
    let text = without_mark(head).trim_ascii_start();
    // If a trace's start is destroyed, only its name distinguishes it from a web page or script
    // that embeds a trace.
    (matches!(text.first(), Some(b'{' | b'[' | b',')) || input.name().ends_with(".json"))
        .then_some(head)
}

/// `text` after its byte order mark.
pub fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(stream::BYTE_ORDER_MARK).unwrap_or(text)
}

/// Whether `head` has a member called `key`, at any depth.
pub fn has_key(head: &[u8], key: &str) -> bool {
    let quoted = format!("\"{key}\"");
    memchr::memmem::find_iter(head, &quoted)
        .any(|at| head[at + quoted.len()..].trim_ascii_start().starts_with(b":"))
}

/// The value of the first member called `key` in `head`, at any depth.
pub fn first_value<'a>(head: &'a [u8], key: &str) -> Option<Value<'a>> {
    let mut cursor =
        Cursor::new(head, memchr::memmem::find(head, format!("\"{key}\"").as_bytes())?);
    cursor.key().ok()?;
    cursor.value().ok()
}

/// Declares a struct with a [`Value`] for each key that is wanted of an object.
macro_rules! members {
    ($(#[$meta:meta])* $visibility:vis $name:ident { $($field:ident: $($key:literal)|+,)* }) => {
        $(#[$meta])*
        #[derive(Default)]
        $visibility struct $name<'a> {
            $($field: $crate::json::Value<'a>,)*
        }

        impl<'a> $name<'a> {
            /// Stores `value` if `key` is wanted. Returns whether the key is a duplicate.
            #[inline(always)]
            fn set(&mut self, key: &[u8], value: $crate::json::Value<'a>) -> bool {
                match key {
                    $($($key)|+ => ::std::mem::replace(&mut self.$field, value).is_present(),)*
                    _ => false,
                }
            }
        }
    };
}
pub(crate) use members;
