//! Extracts the records from a chunk of a document.
//!
//! The only state between records is whether the scan has lost synchronisation: brackets are just
//! reported, and a record is recognised by its own keys. So the scan yields the same items whether
//! it starts at the top of a document or at any record. Parallel reading and recovery rely on this.

use super::{Cursor, Fault, TextRange};

/// What the documents of one format look like.
pub trait Dialect {
    /// What is taken from one record.
    type Record: Send;

    /// Reads the object that the cursor is at.
    fn parse(cursor: &mut Cursor<'_>) -> Result<Parsed<Self::Record>, Fault>;

    /// What to do with a member that is not part of a record.
    fn role(key: &[u8], value: Opening) -> Role;

    /// Whether an object in an array that starts with this key is likely to be a record. A wrong
    /// answer costs only time.
    fn starts_record(_key: &[u8]) -> bool {
        true
    }
}

/// What an object turned out to be.
pub enum Parsed<R> {
    Record(R),
    /// Certainly a record, but with nothing to import.
    Ignored,
    /// Valid JSON, but not distinctive enough to resume at after damage.
    Unknown,
    /// It has records inside. The cursor need not have reached its end.
    Container,
}

/// How a value starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    Object,
    ArrayOfObjects,
    Other,
}

/// What becomes of a member.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is passed to the consumer whole.
    Keep,
    /// It has records inside.
    Enter,
    Skip,
}

pub enum Item<R> {
    Record(R),
    Member {
        key: TextRange,
        value: TextRange,
    },
    /// A structural mark, and its offset in the chunk.
    Mark(Mark, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Opened,
    Closed,
    /// Unparsable bytes start here.
    Lost,
    /// Parsing resumes here.
    Found,
    /// The record here was read by guessing where its strings end.
    Mended,
    /// The strings of the record here have this many bytes that JSON does not allow.
    InvalidText(usize),
    /// The scan ended at a limit.
    Refused(Fault),
}

pub struct Scan<R> {
    pub items: Vec<Item<R>>,
    /// The offset of the first incomplete item, or else the chunk's length.
    pub end: usize,
    pub is_lost: bool,
}

/// The longest record that is read by guessing.
const MENDED_BYTES: usize = 1 << 20;

/// Scans `bytes`. An incomplete last item is left for the next scan if it is shorter than
/// `patience` bytes, and is otherwise treated as damage.
pub fn scan<D: Dialect>(bytes: &[u8], is_lost: bool, patience: usize) -> Scan<D::Record> {
    let mut scan = Scan { items: Vec::with_capacity(bytes.len() / 256), end: 0, is_lost };
    while let Some(first) = scan.next_start(bytes) {
        let start = scan.end;
        let mut result = scan.step::<D>(Cursor::new(bytes, start), first);
        let is_damage = |result| {
            result == Err(Fault::Malformed)
                || (result == Err(Fault::Cut) && bytes.len() - start >= patience)
        };
        if is_damage(result) && first == b'{' && !scan.is_lost {
            result = scan.mend::<D>(bytes);
        }
        match result {
            Ok(()) => {}
            _ if is_damage(result) => {
                if !scan.is_lost {
                    scan.mark(Mark::Lost);
                }
                (scan.is_lost, scan.end) = (true, start + 1);
            }
            Err(Fault::Cut) => break,
            Err(limit) => {
                scan.mark(Mark::Refused(limit));
                break;
            }
        }
    }
    scan
}

impl<R> Scan<R> {
    /// Moves to where the next item may start, and gives its first byte.
    #[inline]
    fn next_start(&mut self, bytes: &[u8]) -> Option<u8> {
        let rest = &bytes[self.end..];
        let skipped = if self.is_lost {
            // No key starts at an escaped quote, and each would be scanned to its string's end.
            let is_escaped = |at| rest[at] == b'"' && bytes[..self.end + at].ends_with(b"\\");
            memchr::memchr2_iter(b'{', b'"', rest).find(|at| !is_escaped(*at))
        } else {
            rest.iter().position(|byte| !matches!(byte, b',' | b' ' | b'\n' | b'\r' | b'\t'))
        };
        self.end += skipped.unwrap_or(rest.len());
        bytes.get(self.end).copied()
    }

    /// Parses one item. On error, the scan is unchanged.
    #[inline]
    fn step<D: Dialect<Record = R>>(&mut self, mut cursor: Cursor, first: u8) -> Result<(), Fault> {
        let start = self.end;
        let bracket = |mark| (Some(Item::Mark(mark, start)), start + 1, 0);
        let (item, end, invalid_bytes) = match first {
            b'{' => match D::parse(&mut cursor)? {
                Parsed::Record(record) => {
                    (Some(Item::Record(record)), cursor.position(), cursor.invalid_bytes)
                }
                Parsed::Container => bracket(Mark::Opened),
                Parsed::Unknown if self.is_lost => return Err(Fault::Malformed),
                Parsed::Ignored | Parsed::Unknown => {
                    (None, cursor.position(), cursor.invalid_bytes)
                }
            },
            b'[' => bracket(Mark::Opened),
            b']' | b'}' => bracket(Mark::Closed),
            _ => (self.member::<D>(&mut cursor)?, cursor.position(), cursor.invalid_bytes),
        };
        if self.is_lost {
            self.is_lost = false;
            self.mark(Mark::Found);
        }
        if invalid_bytes > 0 {
            self.mark(Mark::InvalidText(invalid_bytes));
        }
        if let Some(item) = item {
            self.items.push(item);
        }
        self.end = end;
        Ok(())
    }

    fn member<D: Dialect>(&self, cursor: &mut Cursor) -> Result<Option<Item<R>>, Fault> {
        let key = cursor.key()?;
        let (first, mut ahead) = (cursor.peek()?, *cursor);
        let opening = match first {
            b'{' => Opening::Object,
            b'[' if ahead.take(b'[')? && ahead.peek()? == b'{' => Opening::ArrayOfObjects,
            _ => Opening::Other,
        };
        match D::role(key, opening) {
            Role::Enter if matches!(first, b'{' | b'[') => {
                cursor.take(first).map(|_| Some(Item::Mark(Mark::Opened, self.end)))
            }
            Role::Keep => {
                let value = cursor.value()?;
                Ok(Some(Item::Member { key: cursor.place(key), value: cursor.place(value.0) }))
            }
            _ if self.is_lost => Err(Fault::Malformed),
            _ => cursor.value().map(|_| None),
        }
    }

    /// Parses a record whose strings were not escaped.
    #[cold]
    fn mend<D: Dialect<Record = R>>(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let (start, most) = (self.end, self.end + MENDED_BYTES);
        let mut cursor = Cursor::forgiving(&bytes[..most.min(bytes.len())], start);
        let record = match D::parse(&mut cursor) {
            Ok(Parsed::Record(record)) => Some(record),
            Ok(Parsed::Ignored) => None,
            Err(Fault::Cut) if bytes.len() < most => return Err(Fault::Cut),
            _ => return Err(Fault::Malformed),
        };
        // A truncated record must not swallow the next one.
        let inside = &bytes[start + 1..cursor.position()];
        let is_record = |at| {
            matches!(
                D::parse(&mut Cursor::new(inside, at)),
                Ok(Parsed::Record(_) | Parsed::Ignored)
            )
        };
        if memchr::memchr_iter(b'{', inside).any(is_record) {
            return Err(Fault::Malformed);
        }
        self.mark(Mark::Mended);
        self.items.extend(record.map(Item::Record));
        self.end = cursor.position();
        Ok(())
    }

    fn mark(&mut self, mark: Mark) {
        self.items.push(Item::Mark(mark, self.end));
    }
}
