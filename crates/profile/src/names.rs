//! The names of kernels, calls and ranges, each held once.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::demangle::demangle;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct NameId(u32);

impl NameId {
    /// Names are numbered from 0, so this can index a list.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Every name in a profile. Names come from programs and files, so every output format must escape
/// them.
#[derive(Clone, Debug, Default)]
pub struct Names {
    texts: Vec<Arc<str>>,
    ids: FxHashMap<Arc<str>, NameId>,
}

impl Names {
    /// The id of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> NameId {
        if let Some(id) = self.ids.get(text) {
            return *id;
        }
        let id = NameId(self.texts.len() as u32);
        let text = Arc::<str>::from(text);
        self.texts.push(text.clone());
        self.ids.insert(text, id);
        id
    }

    /// The id of `text`, if it is among the names.
    pub fn find(&self, text: &str) -> Option<NameId> {
        self.ids.get(text).copied()
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|text| &**text)
    }
}

impl std::ops::Index<NameId> for Names {
    type Output = str;

    fn index(&self, id: NameId) -> &str {
        &self.texts[id.0 as usize]
    }
}

/// Escapes text that a spreadsheet would run as a formula. Quotes alone do not prevent that.
pub fn inert(text: &str) -> Cow<'_, str> {
    match text.starts_with(['=', '+', '-', '@', '\t', '\r', '\n']) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}

/// A kernel's symbol as the programmer wrote it: demangled, and without AMD's `.kd` suffix.
pub fn readable_kernel_name(symbol: &str) -> Cow<'_, str> {
    // The first two suffixes are how demanglers print the third.
    let suffixes = [" [clone .kd]", " (.kd)", ".kd"];
    let symbol = suffixes.iter().find_map(|suffix| symbol.strip_suffix(suffix)).unwrap_or(symbol);
    // Without the prefix, a kernel named `f` would be read as the type `float`.
    let demangled = symbol.starts_with("_Z").then(|| demangle(symbol)).flatten();
    demangled.map_or(Cow::Borrowed(symbol), Cow::Owned)
}

/// A function's symbol or demangled name without its return type, parameters and template
/// arguments: `at::native::fill<>`.
pub fn short_function_name(name: &str) -> String {
    let name = readable_kernel_name(name).replace("(anonymous namespace)::", "");
    let (mut short, mut depth, mut rest) = (String::new(), 0_u32, name.as_str());
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        if let Some(after) = rest.strip_prefix("operator").filter(|_| depth == 0) {
            let sign = ["()", "<<", "<=>", "<", "->", ">>", ">", " "];
            let sign = sign.into_iter().find(|sign| after.starts_with(sign));
            length = "operator".len() + sign.map_or(0, str::len);
            short += &rest[..length];
        } else {
            match (next, depth) {
                ('<', 0) => short += "<>",
                // The text so far is the return type, unless a qualifier or a clone's name follows.
                (' ', 0) if !name[..name.len() - rest.len()].ends_with(')') => short.clear(),
                (' ', 0) => length = rest.find("::").unwrap_or(rest.len()),
                ('(', _) | (_, 1..) => {}
                _ => short.push(next),
            }
            match next {
                '<' | '(' => depth += 1,
                '>' | ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        rest = &rest[length..];
    }
    if short.is_empty() { name } else { short }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_held_once() {
        let mut names = Names::default();
        let (first, second) = (names.intern("a"), names.intern("b"));
        assert_eq!((names.intern("a"), &names[second]), (first, "b"));
    }

    #[test]
    fn a_function_keeps_only_its_name() {
        for (name, short) in [
            ("_Z9pack_halod", "pack_halo"),
            ("main", "main"),
            ("void a::(anonymous namespace)::f<std::pair<int, int> >(int (*)(int))", "a::f<>"),
            ("f(int)::{lambda(int)#1}::operator()(int) const", "f::{lambda#1}::operator()"),
            ("S::get() const::{lambda()#2}::operator()() const", "S::get::{lambda#2}::operator()"),
            ("std::ostream& operator<<(std::ostream&, S const&) [clone .cold]", "operator<<"),
            ("operator new(unsigned long)", "operator new"),
        ] {
            assert_eq!(short_function_name(name), short);
        }
    }

    #[test]
    fn symbols_become_source_names() {
        assert_eq!(readable_kernel_name("_Z12first_kernelPf.kd"), "first_kernel(float*)");
        assert_eq!(readable_kernel_name("_Z4tinyPf"), "tiny(float*)");
        assert_eq!(readable_kernel_name("_Z1fILm3EEvv"), "void f<3ul>()");
        let lambda = "void f<g()::{lambda(float)#1}>(g()::{lambda(float)#1} const&)";
        assert_eq!(readable_kernel_name("_Z1fIZ1gvEUlfE_EvRKT_"), lambda);
        assert_eq!(readable_kernel_name("f.kd"), "f");
        assert_eq!(readable_kernel_name("f(int) [clone .kd]"), "f(int)");
        assert_eq!(readable_kernel_name("f(int) (.kd)"), "f(int)");
        assert_eq!(readable_kernel_name("_Z99cut"), "_Z99cut");
    }
}
