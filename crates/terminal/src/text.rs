//! Names from files and programs, made safe to print.

use wavetap_profile::Identity;

/// `text` with terminal control characters written as escapes, such as `\u{1b}`.
pub fn plain(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for character in text.chars() {
        // The two ranges are Unicode's bidirectional overrides and isolates.
        if character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            result.extend(character.escape_default());
        } else {
            result.push(character);
        }
    }
    result
}

/// [`plain`] text of at most `width` characters, ending in `…` where it was cut.
pub fn clipped(text: &str, width: usize) -> String {
    let text = plain(text);
    if text.chars().count() <= width {
        return text;
    }
    text.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

/// Writes [`plain`] text wrapped to `width`, with `indent` before every line but the first.
pub(crate) fn paragraph(
    f: &mut std::fmt::Formatter<'_>,
    text: &str,
    indent: &str,
    width: usize,
) -> std::fmt::Result {
    writeln!(
        f,
        "{}",
        textwrap::fill(&plain(text), textwrap::Options::new(width).subsequent_indent(indent))
    )
}

/// What follows a GPU's name in a heading, unless the profile says exactly which GPU it is.
pub(crate) fn identity_remark(identity: Identity) -> Option<&'static str> {
    match identity {
        Identity::Exact => None,
        Identity::Inferred => Some("(identity inferred)"),
        Identity::Unresolved => Some("(physical GPU unknown)"),
    }
}

/// A difference in time: `+1.25 ms`.
pub fn signed(nanoseconds: i64) -> String {
    let sign = if nanoseconds < 0 { '-' } else { '+' };
    format!("{sign}{}", wavetap_profile::units::duration(nanoseconds.unsigned_abs()))
}

/// A share from 0 to 1 as a bar of `width` characters. Anything above 0 shows.
pub fn bar(share: f64, width: usize) -> String {
    const EIGHTHS: [char; 9] = ['·', '▏', '▎', '▍', '▌', '▋', '▊', '▉', '█'];
    let eighths = (share * 8.0 * width as f64).ceil() as usize;
    (0..width).map(|cell| EIGHTHS[eighths.saturating_sub(8 * cell).min(8)]).collect()
}

/// Says how many rows of a list are not shown, if any. `what` describes them, such as "more".
pub(crate) fn left_out(
    f: &mut std::fmt::Formatter<'_>,
    shown: usize,
    all: usize,
    what: &str,
) -> std::fmt::Result {
    match all.saturating_sub(shown) {
        0 => Ok(()),
        others => writeln!(f, "and {others} {what}; --top {all} lists all"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_stay_text() {
        assert_eq!(plain("a\x1b[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(clipped("éééé", 4), "éééé");
        assert_eq!(clipped("ééééé", 4), "ééé…");
    }
}
