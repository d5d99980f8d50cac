//! Decodes each name of a document once.

use rustc_hash::FxHashMap;

use super::decode;

/// Caches a value for each name, keyed by the name's raw text between the quotes.
pub struct NameCache<T>(FxHashMap<Box<[u8]>, T>);

impl<T> Default for NameCache<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Copy> NameCache<T> {
    #[inline]
    pub fn get(&mut self, unquoted: &[u8], make: impl FnOnce(&str) -> T) -> T {
        if let Some(known) = self.0.get(unquoted) {
            return *known;
        }
        *self.0.entry(unquoted.into()).or_insert(make(&decode(unquoted)))
    }
}
