//! The page: one document with its style and script inside, so that it loads nothing.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

macro_rules! sources {
    ($($name:literal,)*) => { [$(($name, include_str!(concat!("../page/", $name))),)*] };
}

/// Each module comes after those that it imports.
const MODULES: &[(&str, &str)] = &sources![
    "dom.js",
    "format.js",
    "table.js",
    "state.js",
    "parts.js",
    "timeline/pieces.js",
    "source/server.js",
    "source/walks.js",
    "source/stored.js",
    "answer.js",
    "diff.js",
    "kernels.js",
    "job.js",
    "overview.js",
    "flames.js",
    "timeline/lanes.js",
    "timeline/paint.js",
    "timeline/tracks/recorded.js",
    "timeline/tracks/critical_path.js",
    "timeline/tracks/sensor.js",
    "timeline/tracks/stack.js",
    "timeline/tracks/steps.js",
    "timeline/tracks/kinds.js",
    "timeline/chart.js",
    "timeline/details.js",
    "timeline/controls.js",
    "timeline/view.js",
    "roofline/zoom.js",
    "roofline/chart.js",
    "roofline/view.js",
    "metrics/memory.js",
    "metrics/view.js",
    "isa/code.js",
    "isa/arrows.js",
    "isa/listing.js",
    "isa/side.js",
    "isa/source.js",
    "isa/paint.js",
    "isa/waves.js",
    "isa/view.js",
    "shell.js",
    "main.js",
];

const STYLES: &[(&str, &str)] =
    &sources!["style/base.css", "style/views.css", "style/counters.css", "style/isa.css",];

pub struct Page {
    style: String,
    script: String,
}

impl Page {
    pub fn new() -> Self {
        Self { style: STYLES.iter().map(|(_, text)| *text).collect(), script: bundle(MODULES) }
    }

    /// The Content-Security-Policy: our own style and script, and no text ever parsed as markup.
    pub fn policy(&self) -> String {
        let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
        format!(
            "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; img-src data:; \
             connect-src 'self'; base-uri 'none'; form-action 'none'; \
             require-trusted-types-for 'script'",
            hash(&self.script),
            hash(&self.style),
        )
    }

    /// `data` is markup that goes before the script.
    pub fn html(&self, data: &str) -> String {
        let (Self { style, script }, policy) = (self, self.policy());
        format!(
            include_str!("../page/page.html"),
            policy = policy,
            style = style,
            data = data,
            script = script
        )
    }
}

/// Joins modules into one script, each in a scope of its own. A file that is opened from disk
/// cannot import. They may use only `import { a, b } from "./x.js"` and `export` on a declaration.
fn bundle(modules: &[(&str, &str)]) -> String {
    let pattern = |text| Regex::new(text).expect("a valid pattern");
    let import = pattern(r#"(?m)^import (\{[^}]*\}) from "([^"]+)";"#);
    let export =
        pattern(r"(?m)^export ((?:async function|function|class|const) ([\w&&[:ascii:]]+))");
    let mut script = "const modules = {};\n".to_owned();
    for (name, text) in modules {
        let text = import.replace_all(text, |found: &Captures| {
            format!("const {} = modules[{:?}];", &found[1], resolve(name, &found[2]))
        });
        let names: Vec<_> = export.captures_iter(&text).map(|found| found[2].to_owned()).collect();
        let (body, names) = (export.replace_all(&text, "$1"), names.join(", "));
        _ = writeln!(script, "modules[{name:?}] = (() => {{\n{body}return {{ {names} }};\n}})();");
    }
    script
}

/// The name of the module that `importer` calls `relative`.
fn resolve(importer: &str, relative: &str) -> String {
    let mut path = Vec::from_iter(importer.split('/'));
    path.pop();
    for part in relative.split('/') {
        match part {
            "." => {}
            ".." => _ = path.pop(),
            name => path.push(name),
        }
    }
    path.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_comes_after_those_that_it_imports() {
        let script = bundle(MODULES);
        for used in Regex::new(r#"= (modules\["[^"]+"\]);"#).unwrap().captures_iter(&script) {
            let before = &script[..used.get_match().start()];
            assert!(before.contains(&format!("{} = ", &used[1])), "{}", &used[1]);
        }
    }

    #[test]
    fn imports_become_look_ups() {
        let text = "import { a } from \"../a.js\";\nimport {\n b } from \"./b.js\";\nexport const c = 1;\n";
        let expected = "const modules = {};\nmodules[\"x/c.js\"] = (() => {\n\
            const { a } = modules[\"a.js\"];\nconst {\n b } = modules[\"x/b.js\"];\nconst c = 1;\n\
            return { c };\n})();\n";
        assert_eq!(bundle(&[("x/c.js", text)]), expected);
    }
}
