//! The offsets of the CPython fields that wavetap reads, on 64-bit Linux.
//!
//! They come from `pycore_runtime.h`, `pycore_interp.h`, `cpython/pystate.h`, `pycore_frame.h` and
//! `cpython/code.h`. From 3.13 on, fields of the two largest structures may move within a release,
//! so their offsets are read from the `_Py_DebugOffsets` at the start of `_PyRuntime`.

use crate::Memory;

/// `PyObject.ob_type`. This and the next four come after [`Layout::extra_header`].
pub const TYPE: u64 = 8;
/// The length of a string or of bytes.
pub const LENGTH: u64 = 16;
/// `PyTypeObject.tp_name`.
pub const TYPE_NAME: u64 = 24;
/// `PyASCIIObject.state`.
pub const STRING_STATE: u64 = 32;
/// `PyBytesObject.ob_sval`.
pub const BYTES: u64 = 32;
/// `PyThreadState.next`.
pub const NEXT_THREAD: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub minor: u8,
    /// The extra bytes in every object's header in a free-threaded build.
    pub extra_header: u64,
    /// The number of bits before the width, the compactness and the ASCII flag in a string's state.
    pub string_flags: u32,
    /// The offset in a frame of the index of the thread-local bytecode, and the offset in a code
    /// object of the array of those copies.
    pub thread_instructions: Option<(u64, u64)>,
    /// An offset in `_PyRuntime`.
    pub main_interpreter: u64,
    /// An offset in the interpreter state.
    pub first_thread: u64,
    pub is_collecting: u64,
    pub gil: Gil,
    /// The offset in a thread state of the kernel's thread id, or up to 3.10 of the `pthread_t`.
    pub thread_id: u64,
    /// The pointers that lead from a thread state to its innermost frame.
    pub current_frame: &'static [u64],
    pub frame: FrameLayout,
    pub code: CodeLayout,
    /// The offset of an ASCII string's characters. In other strings they start 16 or 24 bytes
    /// later.
    pub ascii: u64,
}

/// How to find the thread that holds the global interpreter lock (GIL).
#[derive(Clone, Copy, Debug)]
pub enum Gil {
    /// The pointer at this offset in `_PyRuntime` points to the holder's thread state.
    Holder(u64),
    /// The holder's thread state has the `active` bit set in the `_status` at this offset.
    Status(u64),
    /// A free-threaded build has no GIL.
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct FrameLayout {
    pub previous: u64,
    pub code: u64,
    /// An index up to 3.10, and then a pointer.
    pub instruction: u64,
    /// `is_entry` in 3.11, and then `owner`.
    pub entry: u64,
    pub locals: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct CodeLayout {
    pub first_line: u64,
    pub file: u64,
    /// From 3.11 on, the qualified name, which includes the class.
    pub name: u64,
    pub lines: u64,
    pub instructions: u64,
}

const V3_9: Layout = Layout {
    minor: 9,
    extra_header: 0,
    string_flags: 2,
    thread_instructions: None,
    main_interpreter: 40,
    first_thread: 8,
    is_collecting: 816,
    gil: Gil::Holder(if cfg!(target_arch = "aarch64") { 616 } else { 568 }),
    thread_id: 176,
    current_frame: &[24],
    frame: FrameLayout { previous: 24, code: 32, instruction: 104, entry: 0, locals: 360 },
    code: CodeLayout { first_line: 40, file: 104, name: 112, lines: 120, instructions: 0 },
    ascii: 48,
};
const V3_10: Layout =
    Layout { minor: 10, frame: FrameLayout { instruction: 96, locals: 352, ..V3_9.frame }, ..V3_9 };
const V3_11: Layout = Layout {
    minor: 11,
    main_interpreter: 48,
    first_thread: 16,
    is_collecting: 848,
    gil: Gil::Holder(if cfg!(target_arch = "aarch64") { 624 } else { 576 }),
    thread_id: 160,
    current_frame: &[56, 8],
    frame: FrameLayout { previous: 48, code: 32, instruction: 56, entry: 68, locals: 72 },
    code: CodeLayout { first_line: 72, file: 112, name: 128, lines: 136, instructions: 184 },
    ascii: 48,
    ..V3_9
};
const V3_12: Layout = Layout {
    minor: 12,
    main_interpreter: 48,
    first_thread: 72,
    is_collecting: 312,
    gil: Gil::Status(24),
    thread_id: 144,
    current_frame: &[56, 0],
    frame: FrameLayout { previous: 8, code: 0, instruction: 56, entry: 70, locals: 72 },
    code: CodeLayout { first_line: 68, instructions: 192, ..V3_11.code },
    ascii: 40,
    ..V3_9
};
const V3_13: Layout = Layout {
    minor: 13,
    gil: Gil::Status(32),
    thread_id: 160,
    current_frame: &[72],
    code: CodeLayout { instructions: 200, ..V3_12.code },
    ..V3_12
};
const V3_14: Layout = Layout {
    minor: 14,
    frame: FrameLayout { entry: 74, locals: 80, ..V3_13.frame },
    code: CodeLayout { instructions: 208, ..V3_13.code },
    ..V3_13
};

const FREE_THREADED_3_13: Layout = Layout {
    extra_header: 16,
    gil: Gil::None,
    code: CodeLayout { first_line: 84, file: 128, name: 144, lines: 152, instructions: 216 },
    ..V3_13
};
const FREE_THREADED_3_14: Layout = Layout {
    minor: 14,
    string_flags: 8,
    thread_instructions: Some((72, 224)),
    frame: FrameLayout { entry: 78, ..V3_14.frame },
    ..FREE_THREADED_3_13
};

impl Layout {
    /// The layout of Python 3.`minor`, whose `_PyRuntime` is at `runtime`. `None` for an
    /// unsupported release.
    pub fn of(minor: u8, runtime: u64, memory: &mut impl Memory) -> Option<Self> {
        let layout =
            [V3_9, V3_10, V3_11, V3_12, V3_13, V3_14].into_iter().find(|it| it.minor == minor)?;
        let (gc, collecting, free_threaded) = match minor {
            ..13 => return Some(layout),
            13 => (80, 576, FREE_THREADED_3_13),
            _ => (88, 656, FREE_THREADED_3_14),
        };
        let mut offset = |place| memory.word(runtime + place);
        let layout = if offset(16)? != 0 { free_threaded } else { layout };
        Some(Self {
            main_interpreter: offset(40)?.checked_add(8)?,
            first_thread: offset(72)?,
            is_collecting: offset(gc)?.checked_add(offset(collecting)?)?,
            ..layout
        })
    }
}
