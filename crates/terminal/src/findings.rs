//! Findings, as every command prints them.

use wavetap_analysis::findings::FindingSummary;
use wavetap_profile::Severity;

use crate::text::plain;

/// One finding on one line: `warning: ...`.
pub fn text(severity: Severity, message: &str) -> String {
    /// A C++ kernel's name can be pages long. The JSON has the full message.
    const LONGEST: usize = 700;
    let mut message = plain(message);
    if let Some((cut, _)) = message.char_indices().nth(LONGEST) {
        // Cut from the middle, since the advice is at the end.
        let tail = message.char_indices().rev().nth(LONGEST / 3).map_or(cut, |(index, _)| index);
        let head = message.char_indices().nth(LONGEST / 2).map_or(cut, |(index, _)| index);
        message.replace_range(head..tail, "…");
    }
    format!("{}: {message}", severity.word())
}

/// Like [`text`], wrapped to `width` with a hanging indent.
pub fn wrapped(severity: Severity, message: &str, width: usize) -> String {
    let options = textwrap::Options::new(width)
        .subsequent_indent("  ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&text(severity, message), options)
}

/// Writes the findings that end a result. With `follows_text` an empty line comes before them.
pub(crate) fn write_all(
    f: &mut std::fmt::Formatter<'_>,
    findings: &[FindingSummary],
    follows_text: bool,
    width: usize,
) -> std::fmt::Result {
    if follows_text && !findings.is_empty() {
        writeln!(f)?;
    }
    findings.iter().try_for_each(|it| writeln!(f, "{}", wrapped(it.severity, &it.message, width)))
}
