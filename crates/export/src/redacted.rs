//! A timeline without the user's folders.

use std::io;

use wavetap_analysis::redaction::{Redactor, Text};
use wavetap_timeline::{Canvas, Curve, Description, Group, LaneRow, Slice, Value};

/// A canvas that passes labels through a [`Redactor`]. Headings name no file, and are not changed.
pub struct Redacted<C>(pub C, pub Redactor);

impl<C: Canvas> Canvas for Redacted<C> {
    type Label = C::Label;

    const EXACT_NS: u64 = C::EXACT_NS;

    fn group(&mut self, group: &Group) -> io::Result<()> {
        self.0.group(group)
    }

    fn row(&mut self, row: &LaneRow) -> io::Result<()> {
        self.0.row(row)
    }

    fn label(&mut self, mut description: Description) -> C::Label {
        let kind = if description.category == "finding" { Text::Message } else { Text::Name };
        description.name = self.1.redact(kind, &description.name).into_owned();
        for (key, value) in &mut description.args {
            if let Value::Text(text) = value {
                *text = self.1.redact(Text::under(key), text).into_owned();
            }
        }
        self.0.label(description)
    }

    fn slice(&mut self, slice: &Slice, label: &C::Label) -> io::Result<()> {
        self.0.slice(slice, label)
    }

    fn curve(&mut self, curve: &Curve) -> io::Result<()> {
        self.0.curve(curve)
    }

    fn finish(self) -> io::Result<()> {
        self.0.finish()
    }
}
