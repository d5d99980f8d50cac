//! From a thread's registers to its native frames, by the libraries' unwind tables.

use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, UnwindRegsNative, Unwinder};

use crate::libraries::Lookup;
use crate::{Libraries, Memory, frame_pointer};

/// A deeper stack loses its outer frames.
const MOST_FRAMES: usize = 512;
/// Stands for a frame pointer that is not known. No memory has this address.
const UNKNOWN: u64 = 1 << 62;

/// What unwinding starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    /// The next instruction.
    pub instruction: u64,
    /// The stack pointer.
    pub stack: u64,
    /// The frame pointer. The kernel does not report it for a blocked thread.
    pub frame: Option<u64>,
    /// AArch64's link register.
    pub link: u64,
}

impl Registers {
    /// The registers of the calling function.
    #[inline(always)]
    pub fn here() -> Self {
        let (instruction, stack, frame, link);
        // SAFETY: it only reads registers.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", "xor esi, esi",
                out("rax") instruction, out("rcx") stack, out("rdx") frame, out("rsi") link,
                options(nomem, nostack),
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!(
                "adr x0, .", "mov x1, sp", "mov x2, x29", "mov x3, x30",
                out("x0") instruction, out("x1") stack, out("x2") frame, out("x3") link,
                options(nomem, nostack),
            );
        }
        Self { instruction, stack, frame: Some(frame), link }
    }

    fn for_unwinder(self) -> UnwindRegsNative {
        let frame = self.frame.unwrap_or(UNKNOWN);
        #[cfg(target_arch = "x86_64")]
        return UnwindRegsNative::new(self.instruction, self.stack, frame);
        #[cfg(target_arch = "aarch64")]
        return UnwindRegsNative::new(self.link, self.stack, frame);
    }
}

/// A native function on a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NativeFrame {
    /// An address within the function's current instruction.
    pub address: u64,
    /// The frame's stack pointer.
    pub stack: u64,
}

/// The native frames of the stack that was last unwound.
#[derive(Default)]
pub struct NativeStack {
    /// Innermost first.
    pub frames: Vec<NativeFrame>,
    /// Whether the frames reach the start of the thread.
    pub is_whole: bool,
    rules: CacheNative<MayAllocateDuringUnwind>,
}

impl NativeStack {
    pub fn clear(&mut self) {
        self.frames.clear();
        self.is_whole = false;
    }

    /// Unwinds with the libraries that are already open. Fails with the address that
    /// [`Libraries::learn`] must be given before unwinding can go on.
    pub fn try_unwind(
        &mut self,
        start: Registers,
        libraries: &Libraries,
        memory: &mut impl Memory,
    ) -> Result<(), u64> {
        self.clear();
        let mut registers = start.for_unwinder();
        let mut next = FrameAddress::from_instruction_pointer(start.instruction);
        let mut lacks_frame_pointer = start.frame.is_none();
        while self.frames.len() < MOST_FRAMES {
            let frame = NativeFrame { address: next.address_for_lookup(), stack: registers.sp() };
            let library = match libraries.lookup(frame.address) {
                Lookup::Code(library) => library,
                Lookup::Unlearnt => return Err(frame.address),
                Lookup::NoCode => break,
            };
            self.frames.push(frame);
            let mut step = |registers: &mut _, memory: &mut _| {
                let mut read = |address| Memory::word(memory, address).ok_or(());
                libraries.unwinder.unwind_frame(next, registers, &mut self.rules, &mut read)
            };
            let mut caller = step(&mut registers, memory);
            if caller.is_err()
                && std::mem::take(&mut lacks_frame_pointer)
                && let Some(found) =
                    library.and_then(|it| frame_pointer::find(frame, it, libraries, memory))
            {
                let (instruction, stack) = (next.address(), frame.stack);
                registers =
                    Registers { instruction, stack, frame: Some(found), ..start }.for_unwinder();
                caller = step(&mut registers, memory);
            }
            self.is_whole = caller == Ok(None);
            let Some(caller) = caller.ok().flatten().and_then(FrameAddress::from_return_address)
            else {
                break;
            };
            next = caller;
        }
        Ok(())
    }

    /// Unwinds, and opens the libraries on the way.
    pub fn unwind(
        &mut self,
        start: Registers,
        libraries: &mut Libraries,
        memory: &mut impl Memory,
    ) {
        while self.try_unwind(start, libraries, memory).is_err_and(|it| libraries.learn(it)) {}
    }

    /// Drops the inner frames that have returned since the stack was copied. A frame has returned
    /// if `memory` no longer holds its return address.
    pub fn keep_current(&mut self, memory: &mut impl Memory) {
        let has_moved_on = |frame: &NativeFrame| {
            memory.word(frame.stack.wrapping_sub(8)) != Some(frame.address.wrapping_add(1))
        };
        if let Some(index) = self.frames.get(1..).and_then(|it| it.iter().rposition(has_moved_on)) {
            self.frames.drain(..=index + 1);
        }
    }
}
