//! A table of texts that events refer to by id.

use rustc_hash::FxHashMap;
use wavetap_profile::NameId;

use super::database::{Database, Index};
use crate::formats::NAME_LOST;
use crate::frame::Import;

/// Reads only the texts that are asked for: others may be a process's environment.
pub struct Strings<'db, T> {
    index: Index<'db, 1>,
    known: FxHashMap<Option<i64>, T>,
}

impl<'db, T: Copy> Strings<'db, T> {
    /// The strings in `column` of `table`, whose key is `id`.
    pub fn new(database: &'db Database<'db>, table: &str, column: &str) -> Self {
        Self { index: database.index(table, "id", [column]), known: FxHashMap::default() }
    }

    pub fn text(&mut self, id: Option<i64>) -> Option<String> {
        self.index.get(id, |[text]| text.string())
    }

    /// Interprets a string. `interpret` is called once for each id.
    pub fn meaning(&mut self, id: Option<i64>, interpret: impl FnOnce(&str) -> T) -> T {
        if let Some(meaning) = self.known.get(&id) {
            return *meaning;
        }
        let meaning = interpret(self.text(id).as_deref().unwrap_or(NAME_LOST));
        self.known.insert(id, meaning);
        meaning
    }
}

impl Strings<'_, NameId> {
    pub fn name(&mut self, id: Option<i64>, import: &mut Import<'_, '_>) -> NameId {
        self.meaning(id, |text| import.name(text))
    }

    pub fn kernel_name(&mut self, id: Option<i64>, import: &mut Import<'_, '_>) -> NameId {
        self.meaning(id, |text| import.kernel_name(text))
    }
}
