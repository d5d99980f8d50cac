//! Wrappers for functions of any signature.
//!
//! A wrapper takes more integers and floats than any function of a GPU library has, and passes
//! them all on. A callee ignores those that it does not have. That suits every function that is not
//! variadic and returns nothing, an integer or a pointer.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// HIP has about 500 functions, and may be wrapped twice. HSA has 200.
const MOST: usize = 4096;
const WRAPPER_BYTES: usize = 32;

struct Hook {
    name: CString,
    original: usize,
    handler: Box<dyn Fn(&Invocation) -> usize + Send + Sync>,
}

static HOOKS: [OnceLock<Hook>; MOST] = [const { OnceLock::new() }; MOST];
/// The address that each wrapper jumps to in place of its handler, or 0.
static BYPASSES: [AtomicUsize; MOST] = [const { AtomicUsize::new(0) }; MOST];
static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// The address of a function that calls `handler` in place of the one at `original`.
/// `None` if all wrappers are in use.
pub fn wrap(
    name: &str,
    original: usize,
    handler: impl Fn(&Invocation) -> usize + Send + Sync + 'static,
) -> Option<usize> {
    let (name, number) = (CString::new(name).ok()?, TAKEN.fetch_add(1, Relaxed));
    let Some(place) = HOOKS.get(number) else {
        let _ = super::FAILURE.set(format!("its GPU libraries have over {MOST} functions"));
        return None;
    };
    place.set(Hook { name, original, handler: Box::new(handler) }).ok()?;
    Some(first_wrapper() + number * WRAPPER_BYTES)
}

/// The name and the address of the function that the wrapper at `address` stands for.
pub fn wrapped_by(address: usize) -> Option<(&'static CStr, usize)> {
    let hook = HOOKS.get(address.checked_sub(first_wrapper())? / WRAPPER_BYTES)?.get()?;
    Some((&hook.name, hook.original))
}

/// One call of a wrapped function.
pub struct Invocation {
    words: [usize; WORDS],
    floats: [f64; 2],
    original: usize,
    number: usize,
}

/// Until this is dropped, a wrapper jumps straight to the original function.
pub struct Bypass(usize);

impl Drop for Bypass {
    fn drop(&mut self) {
        BYPASSES[self.0].store(0, SeqCst);
    }
}

impl Invocation {
    /// Only x86-64 has the jump. On other architectures the handler is still called.
    pub fn bypass_from_now_on(&self) -> Bypass {
        BYPASSES[self.number].store(self.original, SeqCst);
        Bypass(self.number)
    }

    /// The same call with another value for one argument.
    pub fn with_word(&self, position: usize, value: usize) -> Self {
        let mut changed = Self { ..*self };
        changed.words[position] = value;
        changed
    }

    /// An integer or pointer argument, by its position among such arguments. The upper half of an
    /// `int` is arbitrary. On x86-64, a structure of over 16 bytes is passed on the stack, so it
    /// follows the first six positions. A smaller one takes a position for each 8 bytes.
    pub fn word(&self, position: usize) -> usize {
        self.words[position]
    }
}

macro_rules! signature {
    ($($word:ident)*) => {
        const WORDS: usize = [$(stringify!($word)),*].len();

        /// C++ exceptions and the cancellation of a thread unwind through these.
        type Function = unsafe extern "C-unwind" fn($($word: usize,)* f64, f64) -> usize;

        #[allow(clippy::too_many_arguments)]
        extern "C-unwind" fn enter($($word: usize,)* x: f64, y: f64, number: f64) -> usize {
            // An address is only given out once its hook is there.
            let number = number.to_bits() as usize % MOST;
            let Some(hook) = HOOKS[number].get() else { std::process::abort() };
            (hook.handler)(&Invocation { words: [$($word),*], floats: [x, y], original: hook.original, number })
        }

        impl Invocation {
            /// Calls the original function, and returns its result.
            #[inline]
            pub fn pass_on(&self) -> usize {
                let ([$($word),*], [x, y]) = (self.words, self.floats);
                // SAFETY: the caller's own arguments, each where the caller put it.
                unsafe { std::mem::transmute::<usize, Function>(self.original)($($word,)* x, y) }
            }
        }
    };
}
// The longest list has an `ncclUniqueId`, of 16 words.
signature!(a b c d e f g h i j k l m n o p q r s t u v);

/// All wrappers, one after the other. Each passes its number to `enter` as the bits of a third
/// float, and leaves every other register and the stack as its caller has set them.
#[unsafe(naked)]
extern "C" fn wrappers() {
    macro_rules! repeated {
        ($($instruction:literal),*; $($operands:tt)*) => {
            std::arch::naked_asm!(
                ".set wrapper_number, 0",
                ".rept {count}",
                ".balign {bytes}",
                $($instruction,)*
                ".set wrapper_number, wrapper_number + 1",
                ".endr",
                count = const MOST,
                bytes = const WRAPPER_BYTES,
                enter = sym enter,
                $($operands)*
            )
        };
    }
    #[cfg(target_arch = "x86_64")]
    repeated!(
        "endbr64",
        "mov rax, [rip + {bypasses} + 8 * wrapper_number]",
        "test rax, rax",
        "jz 2f",
        "jmp rax",
        "2: mov eax, offset wrapper_number",
        "movd xmm2, eax",
        "jmp {enter}";
        bypasses = sym BYPASSES
    );
    #[cfg(target_arch = "aarch64")]
    repeated!("hint #34", "mov x9, #wrapper_number", "fmov d2, x9", "b {enter}";);
}

fn first_wrapper() -> usize {
    (wrappers as extern "C" fn() as usize).next_multiple_of(WRAPPER_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_floats_and_a_large_structure_arrive_as_they_were_passed() {
        #[repr(C)]
        struct Id([u8; 128]);
        type Mixed = extern "C" fn(usize, f32, Id, i32, f32) -> usize;
        extern "C" fn mixed(first: usize, x: f32, id: Id, last: i32, y: f32) -> usize {
            first + (x * y) as usize + usize::from(id.0[127]) + last as usize
        }
        let original = mixed as Mixed as usize;
        let address = wrap("mixed", original, |call| call.word(0) + call.pass_on()).unwrap();
        // SAFETY: a wrapper has the type of what it wraps.
        let wrapper = unsafe { std::mem::transmute::<usize, Mixed>(address) };
        assert_eq!(wrapper(1000, 4.0, Id([7; 128]), 300, 5.0), 2327);
        let second = wrap("mixed", original, |_| 0).unwrap();
        // SAFETY: as above.
        let second = unsafe { std::mem::transmute::<usize, Mixed>(second) };
        assert_eq!(second(1, 0.0, Id([0; 128]), 1, 0.0), 0);
        assert_eq!((wrapped_by(address), wrapped_by(original)), (Some((c"mixed", original)), None));
    }
}
