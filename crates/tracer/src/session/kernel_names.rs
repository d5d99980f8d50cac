//! Names that keep different kernels apart. Triton gives every specialisation of a kernel the
//! same symbol, each in a code object of its own.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use super::Session;
use crate::system::lock;

/// Tells a code object from others, and is the same in every process that loads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    /// A library's code objects run to hundreds of megabytes, so only their ends are read.
    /// Those hold the metadata and the symbols, with the size of every kernel.
    pub fn of(file: &[u8]) -> Self {
        let end = file.len().min(512 << 10);
        let mut hasher = DefaultHasher::new();
        (file.len(), &file[..end], &file[end.max(file.len() - end)..]).hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// By architecture and symbol: the code objects that have it, in the order of their first launch.
#[derive(Default)]
pub struct Namesakes(Mutex<HashMap<(String, String), Vec<Fingerprint>>>);

impl Namesakes {
    fn distinct(&self, symbol: &str, arch: &str, code_object: Fingerprint) -> String {
        // A C++ symbol holds the template's arguments, and many code objects have a copy of it.
        if symbol.starts_with("_Z") {
            return symbol.to_owned();
        }
        let mut all = lock(&self.0);
        let known = all.entry((arch.to_owned(), symbol.to_owned())).or_default();
        let earlier = known.iter().position(|it| *it == code_object).unwrap_or_else(|| {
            known.push(code_object);
            known.len() - 1
        });
        match earlier {
            0 => symbol.to_owned(),
            _ => format!("{} #{}", symbol.strip_suffix(".kd").unwrap_or(symbol), earlier + 1),
        }
    }
}

impl Session {
    /// The symbol, with ` #2` and so on if a kernel in another code object had it first. This name
    /// identifies the kernel both in the log and when choosing what to measure.
    pub fn distinct_symbol(&self, symbol: &str, arch: &str, code_object: Fingerprint) -> String {
        self.namesakes.distinct(symbol, arch, code_object)
    }

    /// The value for [`Work::code_object`](crate::log::Work::code_object).
    pub fn code_object_name(&self, code_object: Fingerprint) -> u32 {
        self.name(format!("{:016x}", code_object.0).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_code_for_the_same_architecture_gets_a_number() {
        let all = Namesakes::default();
        let name =
            |symbol, arch, file: &str| all.distinct(symbol, arch, Fingerprint::of(file.as_bytes()));
        assert_eq!(name("matmul.kd", "gfx942", "small"), "matmul.kd");
        assert_eq!(name("matmul.kd", "gfx942", "large"), "matmul #2");
        assert_eq!(name("matmul.kd", "gfx942", "small"), "matmul.kd");
        assert_eq!(name("matmul.kd", "gfx950", "other"), "matmul.kd");
        assert_eq!([name("_Z1kv", "gfx942", "a"), name("_Z1kv", "gfx942", "b")], ["_Z1kv"; 2]);
    }
}
