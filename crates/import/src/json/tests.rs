//! The reader on documents of `{"id": N, ...}` records, cut into chunks of every size.

use super::integrity::Integrity;
use super::stream::{Chunks, read_chunks};
use super::*;
use crate::frame::{Stop, limits};

#[derive(Default)]
struct Collected(Vec<(u32, String)>);

impl Dialect for Collected {
    type Record = (u32, TextRange);

    fn parse(cursor: &mut Cursor<'_>) -> Result<Parsed<Self::Record>, Fault> {
        let (mut id, mut name, mut next) = (None, TextRange::default(), cursor.first_key()?);
        while let Some(key) = next {
            if key == b"records" {
                return Ok(Parsed::Container);
            }
            let value = cursor.value()?;
            match key {
                b"id" => id = value.number(),
                b"name" => name = cursor.place(value.unquoted()),
                _ => {}
            }
            next = cursor.next_key()?;
        }
        id.map(|id| Parsed::Record((id, name))).ok_or(Fault::Malformed)
    }

    fn role(key: &[u8], _: Opening) -> Role {
        if key == b"records" { Role::Enter } else { Role::Skip }
    }
}

impl Consumer for Collected {
    type Dialect = Self;

    fn member(&mut self, _: &[u8], _: Value<'_>) {}

    fn record(&mut self, (id, name): (u32, TextRange), bytes: &[u8]) {
        self.0.push((id, decode(name.of(bytes)).into_owned()));
    }
}

fn read_in_chunks(mut text: &[u8], size: usize) -> Result<(Vec<(u32, String)>, Integrity), Stop> {
    let mut records = Collected::default();
    let integrity = read_chunks(Chunks::new(&mut text, size, size), &mut records)?;
    Ok((records.0, integrity))
}

/// The result, which must be the same wherever the chunks are cut.
fn read_every_way(text: &[u8]) -> (Vec<(u32, String)>, Integrity) {
    let whole = read_in_chunks(text, text.len() + 1).unwrap();
    for size in 1..text.len() {
        assert_eq!(read_in_chunks(text, size).unwrap(), whole, "in chunks of {size}");
    }
    whole
}

fn ids(records: &[(u32, String)]) -> Vec<u32> {
    records.iter().map(|(id, _)| *id).collect()
}

#[test]
fn a_cut_inside_a_string_or_a_record_changes_nothing() {
    let text = br#"{"before": [{"id": 90}, {"id": 91}], "records": [
        {"id": 0, "name": "},{\"id\": 92},{\"id\": 93}"},
        {"id": 1, "name": "},{", ":": 1, "inner": [{"id": 94}, {"id": 95}, {"id": 96}]},
        {"id": 2, "name": "\\", "numbers": [-1.5e-3, 12345678901234567890123, NaN, null]},
        {"id": 3}], "after": [{"id": 97}, {"id": 98}], "last": 12}"#;
    let (records, integrity) = read_every_way(text);
    assert_eq!(ids(&records), [0, 1, 2, 3]);
    assert_eq!(records[0].1, r#"},{"id": 92},{"id": 93}"#);
    assert!(integrity.is_whole(), "{integrity:?}");
}

#[test]
fn damage_loses_only_the_records_that_it_touches() {
    for stump in [r#"{"id": 9, "name": "cu"#, r#"{"id": 9, "dims": [["#, "\0\0\0", r#"d": 9},"#] {
        let text = format!(r#"{{"records": [{{"id": 0}}, {stump}{{"id": 1}}, {{"id": 2}}]}}"#);
        let (records, integrity) = read_every_way(text.as_bytes());
        assert_eq!(ids(&records), [0, 1, 2], "{text}");
        assert!(!integrity.is_whole(), "{text}");
    }
}

#[test]
fn a_document_cut_anywhere_gives_its_complete_records_and_is_not_whole() {
    let text = r#"{"records": [{"id": 0, "name": "a\"é"}, {"id": 1, "x": [1.5]}], "after": 10}"#;
    for length in 1..text.len() {
        let start = &text.as_bytes()[..length];
        let (records, integrity) = read_in_chunks(start, 16).unwrap();
        let complete = start.iter().filter(|byte| **byte == b'}').count();
        assert_eq!((records.len(), integrity.is_whole()), (complete, false), "{length}");
    }
}

#[test]
fn a_record_counts_whatever_its_strings_hold() {
    let cases: [(&[u8], &str); 7] = [
        (b"a\xff\xc3", "a\u{fffd}\u{fffd}"),
        (b"a\n\t\0", "a\n\t\0"),
        (br"C:\x\u12", r"C:\x\u12"),
        (br"\q\ud83d\ude00\ud83d", "\\q\u{1f600}\u{fffd}"),
        (br"C:\data\", r"C:\data\"),
        (br#"f("a", "b")"#, r#"f("a", "b")"#),
        (br#"say "}" twice"#, r#"say "}" twice"#),
    ];
    for (name, expected) in cases {
        let text = [br#"[{"name": ""#, name, br#"", "id": 0}, {"id": 1}]"#].concat();
        let (records, integrity) = read_every_way(&text);
        assert_eq!(records, [(0, expected.to_owned()), (1, String::new())]);
        assert!(!integrity.is_whole(), "{expected}");
    }
}

#[test]
fn recovery_passes_a_long_string_of_escaped_quotes() {
    let text = format!(r#"[{{"id": 0, ?: "{}"}}, {{"id": 1}}]"#, r#"\""#.repeat(200_000));
    assert_eq!(ids(&read_in_chunks(text.as_bytes(), 1 << 20).unwrap().0), [1]);
}

#[test]
fn the_limits_are_where_they_are_said_to_be() {
    let nested = |depth| format!(r#"[{{"id":0,"x":{}{}}}]"#, "[".repeat(depth), "]".repeat(depth));
    let long = |length| format!(r#"[{{"id":0,"x":"{}"}}]"#, "a".repeat(length));
    let is_refused = |text: String| match read_in_chunks(text.as_bytes(), 32 << 20) {
        Ok((records, _)) => {
            assert_eq!(records.len(), 1, "neither read nor refused");
            false
        }
        Err(stop) => matches!(stop, Stop::PastLimit(_)),
    };
    assert!(!is_refused(nested(limits::NESTING)));
    assert!(is_refused(nested(limits::NESTING + 1)));
    assert!(is_refused("[".repeat(1000)));
    assert!(!is_refused(long(limits::STRING_BYTES)));
    assert!(is_refused(long(limits::STRING_BYTES + 1)));
}

#[test]
fn microseconds_become_exact_nanoseconds() {
    let cases = [
        ("1790857026000000.001", Some(1_790_857_026_000_000_001)),
        ("1623212388426902", Some(1_623_212_388_426_902_000)),
        ("\"12.5\"", Some(12_500)),
        ("2.7199999999999998", Some(2720)),
        ("1.5e3", Some(1_500_000)),
        ("5e-4", Some(1)),
        ("1e-30", Some(0)),
        ("-1.250", Some(-1250)),
        ("1e30", None),
        ("9223372036854775.808", None),
        ("1.2.3", None),
        ("null", None),
        ("", None),
    ];
    for (text, expected) in cases {
        assert_eq!(Value(text.as_bytes()).microseconds(), expected, "{text}");
    }
    assert_eq!(Value(b"18446744073709551615").number(), Some(u64::MAX));
    assert_eq!(Value(b"18446744073709551616").number::<u64>(), None);
}
