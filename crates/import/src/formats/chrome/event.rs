//! What the events of all writers have in common.

use std::hash::BuildHasher;
use std::marker::PhantomData;

use rustc_hash::FxBuildHasher;
use wavetap_profile::Span;

use crate::json::{Cursor, Dialect, Fault, Opening, Parsed, Role, TextRange, Value};

/// How one tool's Chrome trace events are interpreted.
pub trait Writer {
    /// The members of `args` that it uses.
    type Arguments<'a>: Default;
    type Record: Send;

    /// The members beside `traceEvents` that are wanted.
    const HEADER: &[&str];

    /// Stores one argument. Returns true for a duplicate of a key that this writer never repeats.
    fn set_argument<'a>(arguments: &mut Self::Arguments<'a>, key: &[u8], value: Value<'a>) -> bool;

    /// `None` if the event lacks something that the writer always gives.
    fn interpret<'a>(
        event: &Event<'a>,
        arguments: &Self::Arguments<'a>,
        cursor: &Cursor<'a>,
    ) -> Option<Parsed<Self::Record>>;
}

/// The fields of an event, undecoded.
#[derive(Default)]
pub struct Event<'a> {
    pub phase: Value<'a>,
    pub category: Value<'a>,
    pub name: Value<'a>,
    pub pid: Value<'a>,
    pub tid: Value<'a>,
    pub start: Value<'a>,
    pub duration: Value<'a>,
    /// The whole `args` object, for the few events that need more of it.
    pub arguments: TextRange,
}

impl Event<'_> {
    #[inline]
    pub fn span(&self) -> Option<Span> {
        let start = self.start.microseconds()?;
        Some(Span { start, end: start.checked_add(self.duration.microseconds()?)? })
    }

    /// The thread id. A thread named by text or by an address gets a hash of that name.
    #[inline]
    pub fn thread(&self) -> u32 {
        self.tid.number().unwrap_or_else(|| FxBuildHasher.hash_one(self.tid.unquoted()) as u32)
    }
}

/// The documents of the writer `W`.
pub struct Trace<W>(PhantomData<W>);

impl<W: Writer> Dialect for Trace<W> {
    type Record = W::Record;

    #[inline]
    fn parse(cursor: &mut Cursor<'_>) -> Result<Parsed<W::Record>, Fault> {
        let (mut event, mut arguments) = (Event::default(), W::Arguments::default());
        let mut next = cursor.first_key()?;
        if next.is_none() {
            return Ok(Parsed::Unknown);
        }
        while let Some(key) = next {
            let mut unwanted = Value::default();
            let field = match key {
                b"ph" => &mut event.phase,
                b"cat" => &mut event.category,
                b"name" => &mut event.name,
                b"pid" => &mut event.pid,
                b"tid" => &mut event.tid,
                b"ts" => &mut event.start,
                b"dur" => &mut event.duration,
                b"traceEvents" => return Ok(Parsed::Container),
                b"args" if cursor.peek()? == b'{' => {
                    let start = cursor.position();
                    let mut argument = cursor.first_key()?;
                    while let Some(key) = argument {
                        if W::set_argument(&mut arguments, key, cursor.value()?) {
                            return Err(Fault::Malformed);
                        }
                        argument = cursor.next_key()?;
                    }
                    event.arguments = cursor.place_since(start);
                    next = cursor.next_key()?;
                    continue;
                }
                _ => &mut unwanted,
            };
            // A field that comes twice is the start of one event joined to the end of another.
            if field.is_present() {
                return Err(Fault::Malformed);
            }
            *field = cursor.value()?;
            next = cursor.next_key()?;
        }
        if !matches!(event.phase.0, [b'"', phase, b'"'] if PHASES.contains(phase)) {
            return Err(Fault::Malformed);
        }
        W::interpret(&event, &arguments, cursor).ok_or(Fault::Malformed)
    }

    fn role(key: &[u8], _: Opening) -> Role {
        match key {
            b"traceEvents" => Role::Enter,
            _ if W::HEADER.iter().any(|wanted| wanted.as_bytes() == key) => Role::Keep,
            _ => Role::Skip,
        }
    }
}

/// Every phase of the Trace Event Format, the frequent ones first.
const PHASES: &[u8] = b"XfstiMCBEIbneSTpFPNODVvRc()=";
