//! Python's strings, bytes, classes and code objects.

use std::sync::Arc;

use wavetap_wire::log::{Code, CodeKind};

use super::layout::{BYTES, LENGTH, Layout, STRING_STATE, TYPE, TYPE_NAME};
use super::lines;
use crate::Memory;

/// A longer name or line table is treated as a bad read.
const LONGEST_NAME: u64 = 4 << 10;
const LONGEST_TABLE: u64 = 4 << 20;

/// What a code object says of its function.
pub struct Function {
    pub code: Arc<Code>,
    pub identity: Identity,
    /// Unique among the functions of one reader.
    pub serial: u64,
    /// Whether this is the function through which PyTorch calls every module.
    pub calls_module: bool,
    /// Whether this is an internal function of the interpreter, with no source.
    pub is_trampoline: bool,
    minor: u8,
    line_table: Vec<u8>,
}

/// Distinguishes a code object from a later one at the same address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    first_line: i32,
    name: u64,
    file: u64,
    lines: u64,
}

impl Identity {
    #[inline]
    pub fn read(code: u64, layout: &Layout, memory: &mut impl Memory) -> Option<Self> {
        let (first_line, fields) =
            (memory.int(code.checked_add(layout.code.first_line)?)?, &layout.code);
        let mut field = |offset| memory.word(code.checked_add(offset)?);
        Some(Self {
            first_line,
            name: field(fields.name)?,
            file: field(fields.file)?,
            lines: field(fields.lines)?,
        })
    }
}

impl Function {
    pub fn read(
        code: u64,
        identity: Identity,
        serial: u64,
        layout: &Layout,
        memory: &mut impl Memory,
    ) -> Option<Self> {
        (c_string(class_of(code, layout, memory)?.1, memory)? == "code").then_some(())?;
        let (name, file) =
            (string(identity.name, layout, memory)?, string(identity.file, layout, memory)?);
        let table = identity.lines.checked_add(layout.extra_header)?;
        let length = memory.word(table.checked_add(LENGTH)?).filter(|it| *it <= LONGEST_TABLE)?;
        Some(Self {
            line_table: bytes(table + BYTES, length, memory)?,
            calls_module: name.ends_with("_wrapped_call_impl") && file.ends_with("module.py"),
            is_trampoline: name == file,
            code: Arc::new(Code { id: 0, kind: CodeKind::Python, name, file }),
            identity,
            serial,
            minor: layout.minor,
        })
    }

    pub fn line_at(&self, offset: i64) -> u32 {
        lines::line_at(self.minor, &self.line_table, self.identity.first_line, offset)
    }
}

/// The addresses of an object's class and of its name.
pub fn class_of(object: u64, layout: &Layout, memory: &mut impl Memory) -> Option<(u64, u64)> {
    let class = memory.word(object.checked_add(layout.extra_header + TYPE)?)?;
    Some((class, memory.word(class.checked_add(layout.extra_header + TYPE_NAME)?)?))
}

pub fn c_string(start: u64, memory: &mut impl Memory) -> Option<String> {
    let byte = |address| memory.array(address).map(|[byte]| byte);
    let addresses = start..start.checked_add(LONGEST_NAME)?;
    let text: Vec<_> =
        addresses.map(byte).take_while(|byte| *byte != Some(0)).collect::<Option<_>>()?;
    String::from_utf8(text).ok()
}

/// A string has one, two or four bytes for each character.
fn string(object: u64, layout: &Layout, memory: &mut impl Memory) -> Option<String> {
    let object = object.checked_add(layout.extra_header)?;
    let state =
        memory.int(object.checked_add(STRING_STATE)?)?.cast_unsigned() >> layout.string_flags;
    let (width, is_compact, is_ascii) = (state as u8 & 7, state & 8 != 0, state & 16 != 0);
    // An instance of a subclass of `str` has its characters elsewhere.
    if !is_compact {
        return Some("?".to_owned());
    }
    let length = memory
        .word(object + LENGTH)
        .filter(|it| *it <= LONGEST_NAME && [1, 2, 4].contains(&width))?;
    let start = layout.ascii
        + if is_ascii {
            0
        } else if layout.minor < 12 {
            24
        } else {
            16
        };
    let character = |bytes: &[u8]| {
        let value = bytes.iter().rfold(0, |value, byte| value << 8 | u32::from(*byte));
        char::from_u32(value).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Some(
        bytes(object + start, length * u64::from(width), memory)?
            .chunks(width.into())
            .map(character)
            .collect(),
    )
}

fn bytes(start: u64, length: u64, memory: &mut impl Memory) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    memory.read(start, &mut bytes).map(|()| bytes)
}
