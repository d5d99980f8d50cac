//! Writes the types of the routes' answers as TypeScript, so that the page is checked against them.

use std::any::TypeId;
use std::collections::{BTreeMap, HashSet};
use std::fs;

use regex::Regex;
use ts_rs::{Config, TS, TypeVisitor};
use wavetap_analysis::diagnosis::Diagnosis;
use wavetap_analysis::diff::Change;
use wavetap_analysis::metrics::{Metrics, Reading};
use wavetap_analysis::roofline::Roofline;
use wavetap_analysis::summary::{Durations, Flames};
use wavetap_timeline::index::{Found, Frame, Label, RangeTotals, Slice};

use crate::{baseline, isa, kernels, routes};

const FILE: &str = "page/results.d.ts";
const HEADING: &str = "// Generated from the Rust types, which have the comments. To write it again:\n\
    //     WAVETAP_UPDATE_DOCS=1 cargo test -p wavetap-web --features ts\n\n";

struct Declarations {
    config: Config,
    visited: HashSet<TypeId>,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        if !self.visited.insert(TypeId::of::<T>()) {
            return;
        }
        // Only types with a name of their own have a path.
        if T::output_path().is_some() {
            let (name, text) = (T::ident(&self.config), T::decl(&self.config));
            let other = self.by_name.insert(name.clone(), text);
            assert!(other.is_none(), "two types are called {name}: give one `ts(rename)`");
        }
        T::visit_dependencies(self);
        T::visit_generics(self);
    }
}

fn declarations() -> String {
    let config = Config::new().with_large_int("number");
    let mut all = Declarations { config, visited: HashSet::new(), by_name: BTreeMap::new() };
    all.visit::<(routes::Profile<'_>, baseline::ChosenDiff<'_>, Flames)>();
    all.visit::<(kernels::KernelTable<'_>, kernels::Diagnoses<'_>)>();
    all.visit::<(Frame, Label, Slice, Found, RangeTotals)>();
    all.visit::<(Roofline, Metrics, Reading)>();
    all.visit::<(isa::Contents<'_>, isa::Listing<'_>, isa::Waves)>();
    // These are flattened into others.
    all.visit::<(Change, Diagnosis, Durations)>();
    let comment = Regex::new(r"(?s)\n?/\*\*.*?\*/\n").unwrap();
    let lines = all.by_name.values().map(|text| comment.replace_all(text, "").into_owned() + "\n");
    HEADING.to_owned() + &String::from_iter(lines)
}

#[test]
fn the_page_has_the_types_of_the_answers() {
    let text = declarations();
    if std::env::var_os("WAVETAP_UPDATE_DOCS").is_some() {
        fs::write(FILE, &text).unwrap();
    }
    assert!(
        fs::read_to_string(FILE).unwrap() == text,
        "{FILE} is out of date: see its first lines"
    );
}
