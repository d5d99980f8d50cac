//! The names in a table, each decoded once however often it occurs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::cells;

/// A text in [`Texts`]. Threads race for the numbers, so no result may depend on their order.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct TextId(u32);

/// What all threads share.
#[derive(Default)]
pub struct Texts(Mutex<Known>);

#[derive(Default)]
struct Known {
    ids: FxHashMap<Arc<[u8]>, TextId>,
    cells: Vec<Arc<[u8]>>,
}

impl Texts {
    /// The text, without blanks around it.
    pub fn get(&self, id: TextId) -> String {
        cells::unescape(&self.known().cells[id.0 as usize]).into_owned()
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One thread's cache of [`Texts`], which takes the lock only for new texts.
pub struct Interner<'a> {
    shared: &'a Texts,
    ids: FxHashMap<Arc<[u8]>, TextId>,
}

impl<'a> Interner<'a> {
    pub fn new(shared: &'a Texts) -> Self {
        Self { shared, ids: FxHashMap::default() }
    }

    pub fn intern(&mut self, cell: &[u8]) -> TextId {
        if let Some(id) = self.ids.get(cell) {
            return *id;
        }
        let mut known = self.shared.known();
        let (cell, id) = match known.ids.get_key_value(cell) {
            Some((cell, id)) => (cell.clone(), *id),
            None => {
                let (cell, id) = (Arc::<[u8]>::from(cell), TextId(known.cells.len() as u32));
                known.cells.push(cell.clone());
                known.ids.insert(cell.clone(), id);
                (cell, id)
            }
        };
        self.ids.insert(cell, id);
        id
    }
}

/// Caches a reader's interpretation of each text.
pub struct Meanings<T>(Vec<Option<T>>);

impl<T> Default for Meanings<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> Meanings<T> {
    /// `meaning` is called once for each text.
    pub fn of(&mut self, id: TextId, texts: &Texts, meaning: impl FnOnce(&str) -> T) -> T {
        let index = id.0 as usize;
        if index >= self.0.len() {
            self.0.resize(index + 1, None);
        }
        *self.0[index].get_or_insert_with(|| meaning(&texts.get(id)))
    }
}
