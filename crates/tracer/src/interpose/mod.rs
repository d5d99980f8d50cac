//! Interposes on the functions of a vendor's library.
//!
//! Exporting functions of the same names would do harm: a program that checks whether it has NCCL
//! would be told yes. It would also miss callers that look a function up in the library itself, as
//! `ctypes` does. So the tracer waits until a library is loaded, and then redirects that library's
//! own symbols to [wrappers](wrap).

mod object;
mod wrapper;

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use object::Object;
pub use wrapper::{Bypass, Invocation, wrap, wrapped_by};

/// A function whose export identifies a library, and a handler to run once that library is loaded.
/// The handler must redirect this function too, which marks the library as done.
pub type Target = (&'static CStr, fn(&Object));

static FAILURE: OnceLock<String> = OnceLock::new();

/// Why some library's functions could not be wrapped.
pub fn failure() -> Option<&'static str> {
    FAILURE.get().map(String::as_str)
}

/// Attaches to the targets that have been loaded since the last call.
pub fn find(targets: &[Target]) {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    let mut has_news = None;
    object::for_each(|object, loads| {
        let has_news = *has_news.get_or_insert_with(|| LOADS.swap(loads, Relaxed) != loads);
        for (marker, attach) in targets.iter().filter(|_| has_news) {
            if failure().is_none() && object.function(marker).is_some_and(|it| object.holds(it)) {
                attach(object);
            }
        }
        has_news
    });
}

impl Object {
    /// Calls `replacement` with the name and address of each exported function. If it returns an
    /// address, both existing bindings and later lookups of the function resolve to that address.
    pub fn redirect(&self, mut replacement: impl FnMut(&str, usize) -> Option<usize>) {
        let (mut symbols, mut addresses) = (Vec::new(), Vec::new());
        for (name, symbol) in self.exported_functions() {
            let original = self.address_of(symbol);
            let name = name.to_str().ok().filter(|_| self.holds(original));
            if let Some(ours) = name.and_then(|name| replacement(name, original)) {
                symbols.push(self.symbol_change(symbol, ours));
                addresses.push((original, ours));
            }
        }
        addresses.sort_unstable();
        let mut outcome = self.write(&symbols);
        object::for_each(|importer, _| {
            let changes = importer.bound_addresses().filter_map(|(place, address)| {
                let found = addresses.binary_search_by_key(&address, |(original, _)| *original);
                Some((place, addresses[found.ok()?].1))
            });
            if outcome.is_ok() {
                outcome = importer.write(&changes.collect::<Vec<_>>());
            }
            outcome.is_ok()
        });
        if let Err(error) = outcome {
            let _ =
                FAILURE.set(format!("the symbols of {} cannot be changed ({error})", self.path()));
        }
    }
}
