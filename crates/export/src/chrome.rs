//! A timeline as JSON in Chrome's Trace Event Format, one event a line.
//!
//! The format knows only processes and threads, so each group is a process and each row a thread.

use std::fmt;
use std::io::{self, Write};

use wavetap_timeline::{Canvas, Curve, Description, Group, Row, Slice, Value};

pub struct Trace<W> {
    out: W,
    /// What goes before the next event.
    separator: &'static str,
}

impl<W: Write> Trace<W> {
    pub fn start(mut out: W) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { out, separator: "\n" })
    }

    /// Names and places a `process` or a `thread`.
    fn metadata(&mut self, kind: &str, ids: &str, name: &str, rank: u32) -> io::Result<()> {
        let name = quoted(name);
        self.event(format_args!(
            r#"{{"ph":"M",{ids},"name":"{kind}_name","args":{{"name":{name}}}}}"#
        ))?;
        self.event(format_args!(
            r#"{{"ph":"M",{ids},"name":"{kind}_sort_index","args":{{"sort_index":{rank}}}}}"#
        ))
    }

    fn event(&mut self, event: impl fmt::Display) -> io::Result<()> {
        write!(self.out, "{}{event}", std::mem::replace(&mut self.separator, ",\n"))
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

    fn row(&mut self, row: &Row) -> io::Result<()> {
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
        let (pid, tid) = (slice.pid, slice.tid);
        let (start, length) = (Microseconds(slice.start), Microseconds(slice.length));
        self.event(format_args!(
            r#"{{"ph":"X","pid":{pid},"tid":{tid},"ts":{start},"dur":{length},{label}"#
        ))?;
        if let Some(correlation) = slice.correlation {
            let comma = if label.ends_with('{') { "" } else { "," };
            write!(self.out, r#"{comma}"correlation":{correlation}"#)?;
        }
        self.out.write_all(b"}}")?;
        for arrow in slice.arrows {
            // Without `bp`, an arrow would end at the next slice and not at this one.
            let phase = if arrow.is_head { r#""f","bp":"e""# } else { r#""s""# };
            self.event(format_args!(
                r#"{{"ph":{phase},"pid":{pid},"tid":{tid},"ts":{start},"cat":"launch","name":"launch","id":{}}}"#,
                arrow.id
            ))?;
        }
        Ok(())
    }

    fn curve(&mut self, Curve { pid, name, statistic, points, .. }: &Curve) -> io::Result<()> {
        let name = quoted(name);
        points.iter().try_for_each(|&(time, value)| {
            let time = Microseconds(time);
            self.event(format_args!(
                r#"{{"ph":"C","pid":{pid},"ts":{time},"name":{name},"args":{{"{statistic}":{value}}}}}"#
            ))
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

/// Nanoseconds, shown as exact decimal microseconds.
struct Microseconds(u64);

impl fmt::Display for Microseconds {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}
