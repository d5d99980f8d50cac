//! A timeline as JSON in Chrome's Trace Event Format, one event a line.
//!
//! The format knows only processes and threads, so each group is a process and each row a thread.

use std::io::{self, Write};
use std::mem;

use wavetap_timeline::{Canvas, Curve, Description, Group, LaneRow, Slice, Value};

pub struct Trace<W> {
    out: W,
    /// What goes before the next event.
    separator: &'static str,
    /// A buffer, kept to save allocations.
    text: String,
}

impl<W: Write> Trace<W> {
    pub fn start(mut out: W) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { out, separator: "\n", text: String::new() })
    }

    /// Sets the name and sort index of a `process` or a `thread`.
    fn metadata(&mut self, kind: &str, ids: &str, name: &str, rank: u32) -> io::Result<()> {
        let name = quoted(name);
        let start = format!(r#"{{"ph":"M",{ids},"name":"{kind}"#);
        self.event(&[&start, r#"_name","args":{"name":"#, &name, "}}"])?;
        self.event(&[&start, r#"_sort_index","args":{"sort_index":"#, &rank.to_string(), "}}"])
    }

    /// Writes an event from string fragments, since `write!` would take most of the export's time.
    fn event(&mut self, texts: &[&str]) -> io::Result<()> {
        self.out.write_all(mem::replace(&mut self.separator, ",\n").as_bytes())?;
        texts.iter().try_for_each(|text| self.out.write_all(text.as_bytes()))
    }
}

impl<W: Write> Canvas for Trace<W> {
    /// The end of an event, from its category on, with its `args` still open.
    type Label = String;

    // Viewers hold microseconds in a double, and round their product with 1000.
    const EXACT_NS: u64 = 1 << 51;

    fn group(&mut self, group: &Group) -> io::Result<()> {
        self.metadata("process", &format!(r#""pid":{}"#, group.pid), &group.name, group.rank)
    }

    fn row(&mut self, row: &LaneRow) -> io::Result<()> {
        let ids = format!(r#""pid":{},"tid":{}"#, row.pid, row.tid);
        self.metadata("thread", &ids, &row.name(), row.lane_rank)
    }

    fn label(&mut self, description: Description) -> String {
        let args = description.args.iter().map(|(name, value)| match value {
            Value::Number(number) => format!(r#""{name}":{number}"#),
            Value::Text(text) => format!(r#""{name}":{}"#, quoted(text)),
        });
        let args = args.collect::<Vec<_>>().join(",");
        let (category, name) = (description.category, quoted(&description.name));
        format!(r#""cat":"{category}","name":{name},"args":{{{args}"#)
    }

    fn slice(&mut self, slice: &Slice, label: &String) -> io::Result<()> {
        let ([mut pid, mut tid, mut id], mut text) =
            ([itoa::Buffer::new(); 3], mem::take(&mut self.text));
        text.clear();
        text.extend([
            r#""pid":"#,
            pid.format(slice.pid),
            r#","tid":"#,
            tid.format(slice.tid),
            r#","ts":"#,
        ]);
        let place = add_microseconds(&mut text, slice.start).len();
        text += r#","dur":"#;
        add_microseconds(&mut text, slice.length);
        let (key, correlation) = match slice.correlation {
            Some(it) if label.ends_with('{') => (r#""correlation":"#, id.format(it)),
            Some(it) => (r#","correlation":"#, id.format(it)),
            None => ("", ""),
        };
        self.event(&[r#"{"ph":"X","#, &text, ",", label, key, correlation, "}}"])?;
        for arrow in slice.arrows {
            // Without `bp`, an arrow would end at the next slice and not at this one.
            let phase = if arrow.is_head { r#"{"ph":"f","bp":"e","# } else { r#"{"ph":"s","# };
            let names = r#","cat":"launch","name":"launch","id":"#;
            self.event(&[phase, &text[..place], names, id.format(arrow.id), "}"])?;
        }
        self.text = text;
        Ok(())
    }

    fn curve(&mut self, Curve { pid, name, statistic, points, .. }: &Curve) -> io::Result<()> {
        let name = quoted(name);
        points.iter().try_for_each(|&(time, value)| {
            let mut start = format!(r#"{{"ph":"C","pid":{pid},"ts":"#);
            let end = format!(r#","name":{name},"args":{{"{statistic}":{value}}}}}"#);
            self.event(&[add_microseconds(&mut start, time), &end])
        })
    }

    fn finish(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")
    }
}

/// `text` as a JSON string.
fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    // Perfetto 52 takes any quote after a backslash for an escaped one, and then loads nothing.
    match json.strip_suffix(r#"\\""#) {
        Some(before) if text.ends_with('\\') => format!(r#"{before}\u005c""#),
        _ => json,
    }
}

/// Appends nanoseconds as exact decimal microseconds, and returns all of `text`.
fn add_microseconds(text: &mut String, ns: u64) -> &str {
    let [mut whole, mut part] = [itoa::Buffer::new(); 2];
    text.extend([whole.format(ns / 1000), ".", &part.format(1000 + ns % 1000)[1..]]);
    text
}
