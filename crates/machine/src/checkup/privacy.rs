//! Removes from a message whatever identifies the machine or its user.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Folder names may contain spaces, so a match runs to the last slash within the same clause.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(^|[\s"'`(=:])(/(?:[^/:;,"'`()\n]*[^/:;,"'`()\s]/)+)"#).expect("a valid pattern")
});
static UUID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b((?:GPU|MIG)-)[0-9a-f][0-9a-f-]*|\b[0-9a-f]{8}-[0-9a-f-]{27}\b")
        .expect("a valid pattern")
});
/// Paths that are the same on everyone's machine.
const PUBLIC: [&str; 6] = ["/dev/", "/sys/", "/opt/rocm", "/usr/lib", "/usr/local/cuda", "/lib"];

pub struct Censor {
    names: Option<Regex>,
}

impl Censor {
    /// `names` are the host and user names to hide.
    pub fn new(names: impl IntoIterator<Item = String>) -> Self {
        // "root" appears in advice, and identifies nobody.
        let names = names.into_iter().filter(|name| !name.is_empty() && name != "root");
        let words = |name: String| {
            let first = name.split('.').next().unwrap_or_default();
            [regex::escape(&name), regex::escape(first)]
        };
        let words: Vec<_> = names.flat_map(words).filter(|word| !word.is_empty()).collect();
        let pattern = format!(r"\b(?:{})\b", words.join("|"));
        Self { names: Regex::new(&pattern).ok().filter(|_| !words.is_empty()) }
    }

    /// `text` without the host and user names, GPU UUIDs, or private folders.
    pub fn apply(&self, text: &str) -> String {
        let text = PATH.replace_all(text, |path: &Captures| {
            let folder = &path[2];
            let is_public = PUBLIC.iter().any(|it| folder.starts_with(it)) && !folder.contains(' ');
            format!("{}{}", &path[1], if is_public { folder } else { "…/" })
        });
        let text = UUID.replace_all(&text, "${1}…");
        self.names.as_ref().map_or(text.to_string(), |it| it.replace_all(&text, "…").into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_folders_and_uuids_go_and_the_rest_stays() {
        let censor = Censor::new(["node7.lab.example", "ada", "root", ""].map(str::to_owned));
        for (private, public) in [
            ("ada on node7.lab.example, node7/0000:03:00.0", "… on …, …/0000:03:00.0"),
            ("Run as root, with an adapter", "Run as root, with an adapter"),
            ("(/work/new model/lib/libhip.so: no file)", "(…/libhip.so: no file)"),
            ("/dev/kfd and /opt/rocm-7.2/lib/a.so", "/dev/kfd and /opt/rocm-7.2/lib/a.so"),
            ("A=/secret/a.so:/other/b.so", "A=…/a.so:…/b.so"),
            ("GPU-095386f54b016a9b,MIG-ab-cd or GPU 3", "GPU-…,MIG-… or GPU 3"),
            ("e8d055fb-86e7-5a5e-cffc-87260317c411", "…"),
        ] {
            assert_eq!(censor.apply(private), public);
        }
        assert_eq!(Censor::new([]).apply("a word"), "a word");
    }
}
