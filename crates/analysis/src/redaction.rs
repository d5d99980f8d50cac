//! Removes the program's arguments and the user's folders from results that are meant to be shared.
//! Paths are reduced to their file names.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::{Captures, Regex};
use rustc_hash::FxHashMap;
use wavetap_profile::program_of;
use wavetap_wire::secrets::mask_secrets;

/// Redacts the texts of one export. A path always gets the same name, and different paths get
/// different names.
#[derive(Default)]
pub struct Redactor {
    /// The folders of the inputs, with a trailing slash, longest first. They are the only way to
    /// tell a relative folder from other words that contain a slash.
    input_folders: Vec<String>,
    /// For each file name, the folders in which it was seen.
    folders: FxHashMap<String, IndexSet<String>>,
}

/// The kind of a text, which decides how paths are found in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Text {
    /// A command line.
    Command,
    /// One path, optionally followed by a line number.
    Path,
    /// A process key. For an imported process it is the file's path, `#` and a number.
    Process,
    /// A message written by wavetap.
    Message,
    /// A name chosen by the program. Here `/encoder/MatMul` is not a path.
    Name,
    /// Source code, or an instruction.
    Code,
}

impl Text {
    /// The kind of text stored under a JSON key, a column name or a slice argument.
    pub fn under(key: &str) -> Self {
        match key {
            "command" => Self::Command,
            "process" => Self::Process,
            "clock" | "file" | "source" | "program_source" | "inlined_at" => Self::Path,
            "message" | "identity_reason" | "description" | "left_out" => Self::Message,
            "text" => Self::Code,
            _ => Self::Name,
        }
    }
}

impl Redactor {
    /// `inputs` are the files and folders that are being exported.
    pub fn new<'a>(inputs: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let forms = |path: &PathBuf| [Some(path.clone()), std::path::absolute(path).ok()];
        let folder = |path: PathBuf| {
            let folder = path.parent().filter(|folder| folder.file_name().is_some())?;
            Some(format!("{}/", folder.display()))
        };
        let mut input_folders: Vec<_> =
            inputs.into_iter().flat_map(forms).flatten().filter_map(folder).collect();
        input_folders.sort_by(|a, b| (b.len(), a).cmp(&(a.len(), b)));
        input_folders.dedup();
        Self { input_folders, ..Self::default() }
    }

    pub fn redact<'t>(&mut self, kind: Text, text: &'t str) -> Cow<'t, str> {
        match kind {
            Text::Command => program_of(text).unwrap_or_default().into(),
            _ if kind == Text::Code || !text.contains('/') => text.into(),
            Text::Process if text.contains('#') => self.file_name(text).into(),
            // The `source` of a roofline peak is a sentence, not a path.
            Text::Path if text.contains(": ") => self.within(Text::Message, text).into(),
            Text::Path => self.file_name(text).into(),
            _ if text.contains("://") => self.within(kind, &mask_secrets(text)).into(),
            _ => self.within(kind, text).into(),
        }
    }

    /// Redacts every string in compact JSON, choosing the kind of text by its key.
    pub fn redact_json<'t>(&mut self, json: &'t str) -> Cow<'t, str> {
        static STRING: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*":?"#).expect("a valid pattern"));
        let (mut kind, mut is_in_finding) = (Text::Name, false);
        let (mut redacted, mut copied) = (String::new(), 0);
        for found in STRING.find_iter(json) {
            let literal = found.as_str();
            if let Some(key) = literal.strip_suffix(':') {
                kind = Text::under(key.trim_matches('"'));
            } else if json[..found.start()].ends_with(r#""category":"#) {
                // On a timeline, a finding's message is the name of its slice.
                is_in_finding = literal == r#""finding""#;
            } else if kind == Text::Command || literal.contains('/') {
                // The arguments of a slice are pairs of a name and a value.
                let kind =
                    if json[..found.start()].ends_with(r#"["file","#) { Text::Path } else { kind };
                let kind = if is_in_finding { Text::Message } else { kind };
                let text: String = serde_json::from_str(literal).unwrap_or_default();
                redacted += &json[copied..found.start()];
                redacted += &serde_json::Value::from(self.redact(kind, &text)).to_string();
                copied = found.end();
            }
        }
        if copied == 0 { json.into() } else { (redacted + &json[copied..]).into() }
    }

    fn within(&mut self, kind: Text, text: &str) -> String {
        /// Matches a word that contains a slash. An absolute path may also contain a few spaces
        /// before its file name.
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            let word = r#"[^\s"'`()\[\]<>=,]"#;
            let file = format!(r"{word}*\.[A-Za-z][A-Za-z0-9]*");
            let more = format!(r"(?: [{word}&&[^/]]{word}*)");
            let rooted = format!(r"/{word}+?(?:/{file}|{more}{{1,3}}?/{file})\b{word}*");
            Regex::new(&format!("{rooted}|{word}*/{word}*")).expect("a valid pattern")
        });
        let mut text = text.to_owned();
        for folder in &self.input_folders {
            // Make the folder absolute and remove its spaces, so that `PATH` is sure to match it.
            let plain = format!("/home/{}", folder.trim_start_matches('/').replace(is_break, "_"));
            let starts = text.match_indices(folder).map(|(start, _)| start);
            let is_own = |start: &usize| text[..*start].chars().last().is_none_or(is_break);
            for start in starts.filter(is_own).collect::<Vec<_>>().into_iter().rev() {
                text.replace_range(start..start + folder.len(), &plain);
            }
        }
        let shorten = |found: &Captures<'_>| match &found[0] {
            path if is_path(kind, path) => self.file_name(path),
            other => other.to_owned(),
        };
        PATH.replace_all(&text, shorten).into_owned()
    }

    /// Reduces a path to its file name. A second file with the same name becomes `[2]/name`.
    fn file_name(&mut self, path: &str) -> String {
        let (folder, name) = path.trim_end_matches('/').rsplit_once('/').unwrap_or(("", path));
        let file = name.split([':', '#']).next().unwrap_or(name).trim_end_matches(['.', ';']);
        let folders = self.folders.entry(file.to_owned()).or_default();
        match folders.get_index_of(folder).unwrap_or_else(|| folders.insert_full(folder.into()).0) {
            0 => name.to_owned(),
            index => format!("[{}]/{name}", index + 1),
        }
    }
}

fn is_break(character: char) -> bool {
    character.is_whitespace() || "\"'`()[]<>=,".contains(character)
}

fn is_path(kind: Text, word: &str) -> bool {
    const HOMES: [&str; 5] = ["/home/", "/Users/", "/root/", "~/", "file://"];
    /// These paths are the same on every machine, and a message may tell the user to read or set
    /// one.
    const SYSTEM: [&str; 3] = ["/sys/", "/dev/", "/proc/"];
    let file = word.rsplit('/').next().and_then(|name| name.split([':', '#']).next());
    let ending = Path::new(file.unwrap_or_default().trim_end_matches(['.', ';'])).extension();
    let is_file =
        ending.is_some_and(|it| it.as_encoded_bytes().first().is_some_and(u8::is_ascii_alphabetic));
    let is_rooted = ["/", "./", "../"].iter().any(|root| word.starts_with(root)) && word.len() > 1;
    let is_system = SYSTEM.iter().any(|it| word.starts_with(it)) && !word.starts_with("/dev/shm/");
    match kind {
        _ if HOMES.iter().any(|home| word.starts_with(home)) => true,
        _ if is_system || word.contains("://") => false,
        Text::Message => is_rooted || is_file,
        _ => is_rooted && is_file,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(kind: Text, text: &str) -> String {
        Redactor::new([&PathBuf::from("secret plans/runs/job")]).redact(kind, text).into_owned()
    }

    #[test]
    fn a_path_in_a_message_is_left_with_its_file() {
        for (message, shared) in [
            ("/data/me/t.json is damaged: see /x/y.log.", "t.json is damaged: see y.log."),
            ("/data/Jane Doe/my runs/t.json (3 GB/s)", "t.json (3 GB/s)"),
            ("Of runs/a/t.json, ../b/t.json and `/mnt/me/out`", "Of t.json, [2]/t.json and `out`"),
            ("The passes in secret plans/runs/job differ.", "The passes in job differ."),
            ("/mnt/me is at 5 GB/s", "me is at 5 GB/s"),
            ("At postgres://me:abc@db/x.y", "At postgres://me:***@db/x.y"),
        ] {
            assert_eq!(redacted(Text::Message, message), shared);
        }
        let plain = "GPU n1/0000:c1:00.0 reads and/or writes 1 / 2 of /sys/class/drm/card0/level.";
        assert_eq!(redacted(Text::Message, plain), plain);
    }

    #[test]
    fn a_name_loses_only_what_is_surely_a_path() {
        assert_eq!(redacted(Text::Name, "/scratch/me/train.py(12): main"), "train.py(12): main");
        assert_eq!(redacted(Text::Name, "load /home/me/data"), "load data");
        for name in ["/encoder/layer.0/MatMul", "GET /v1/chat", "torch/nn/module.py(3): call"] {
            assert_eq!(redacted(Text::Name, name), name);
        }
    }

    #[test]
    fn each_string_of_json_is_redacted_by_its_key() {
        let json = r#"{"command":"A=1 \"/my tools/app\" --in /a/b","inlined_at":["/a b/k.h:1","c/k.h:2","/a b/k.h:3"],"text":"x /a/b.c","unit":"GB/s"}"#;
        let shared = r#"{"command":"app","inlined_at":["k.h:1","[2]/k.h:2","k.h:3"],"text":"x /a/b.c","unit":"GB/s"}"#;
        assert_eq!(Redactor::default().redact_json(json), shared);
        let slice = r#"{"args":[["file","plans/a.py"],["operator","a/b.c"]]}"#;
        assert_eq!(Redactor::default().redact_json(slice), slice.replace("plans/", ""));
    }
}
