//! Formats numbers for people, in findings and in every output.

/// A duration to three digits: `950 ns`, `1.25 ms`, `312 s`.
pub fn duration(nanoseconds: u64) -> String {
    scaled(nanoseconds, &["ns", "µs", "ms", "s"])
}

/// A size to three digits, in powers of 1000: `4.19 MB`.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB"])
}

/// A count with its digits grouped: `40,008`.
pub fn grouped(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// A count with its noun: `1 launch`, `2 launches`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", grouped(count), if count == 1 { one } else { many })
}

/// A measured value, to three digits (`35.1`, `0.177`), or as a grouped integer from 100 up.
pub fn figure(value: f64) -> String {
    let sign = if value < 0.0 { "-" } else { "" };
    match value.abs() {
        size if size >= 1e15 || (size > 0.0 && size < 1e-4) => format!("{value:.2e}"),
        size if size >= 99.95 || size.fract() == 0.0 => {
            sign.to_owned() + &grouped(size.round() as u64)
        }
        size => format!("{value:.*}", (2.0 - size.log10().floor()) as usize),
    }
}

/// The first `most` items as in a sentence: `a, b and c`, `a, b and 5 more`.
pub fn listed(items: &[impl ToString], most: usize) -> String {
    let mut words: Vec<_> = items.iter().take(most).map(ToString::to_string).collect();
    words.extend((items.len() > most).then(|| format!("{} more", items.len() - most)));
    match words.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

fn scaled(amount: u64, units: &[&str]) -> String {
    let (mut value, mut unit) = (amount as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let shown = [0, 999, 1000, 9996, 999_600, 4_000_000_000_000].map(duration);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "1.00 ms", "4000 s"]);
        assert_eq!(bytes(4 << 20), "4.19 MB");
    }

    #[test]
    fn measured_values_are_short_and_never_round_to_zero() {
        let shown = [0.0, 4.0, 0.17731, -27.06, 1952.1, 0.00002].map(figure);
        assert_eq!(shown, ["0", "4", "0.177", "-27.1", "1,952", "2.00e-5"]);
    }

    #[test]
    fn lists_read_as_a_sentence() {
        let shown = [1, 2, 3, 5].map(|count| listed(&[1, 2, 3, 4, 5][..count], 3));
        assert_eq!(shown, ["1", "1 and 2", "1, 2 and 3", "1, 2, 3 and 2 more"]);
    }

    #[test]
    fn counts_agree_with_their_noun() {
        assert_eq!(counted(1, "launch", "launches"), "1 launch");
        assert_eq!(counted(1_040_008, "launch", "launches"), "1,040,008 launches");
    }
}
