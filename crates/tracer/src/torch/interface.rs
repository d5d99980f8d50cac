//! PyTorch's `at::RecordFunction` (`ATen/record_function.h`), through the symbols of libtorch.
//!
//! Its accessors for inputs and sizes are inline, and the offsets that they read change between
//! releases. So each offset is found in the running library, and checked against one of the
//! library's own functions.

use std::ffi::{c_char, c_void};
use std::slice;

use crate::library::{Library, functions};
use crate::system::field;

/// An `at::RecordFunction`.
pub type Function = *const c_void;

// `at::RecordScope`.
pub const OPERATOR_SCOPES: &[usize] = &[0, 2];
pub const BACKWARD_SCOPES: &[usize] = &[1];
pub const USER_SCOPES: &[usize] = &[7];
const SCOPES: usize = 10;
/// `c10::IValue::Tag::Tensor`.
const TENSOR: u32 = 1;
/// `C10_SIZES_AND_STRIDES_MAX_INLINE_SIZE`.
const INLINE_SIZES: usize = 5;
/// Far more than a `RecordFunction` takes.
const FUNCTION_WORDS: usize = 256;

/// The callback returns a `std::unique_ptr`. On x86-64 the caller passes a pointer to the result as
/// the first argument, and expects that pointer back.
pub type Start = unsafe extern "C" fn(*mut usize, Function) -> *mut usize;
pub type End = unsafe extern "C" fn(Function, usize);

/// `at::RecordFunctionCallback`.
#[repr(C)]
pub struct Callback {
    start: Start,
    end: End,
    sampling: f64,
    scopes: [bool; SCOPES],
    needs_inputs: bool,
    needs_others: [bool; 5],
}

/// `c10::IValue`.
#[repr(C)]
struct Input {
    payload: *const c_void,
    tag: u32,
}

/// `c10::IntArrayRef`.
#[repr(C)]
pub struct Sizes(*const i64, usize);

functions! {
    Functions {
        add = c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE": extern "C" fn(Callback) -> u64,
        disable = c"_ZN2at15disableCallbackEm": extern "C" fn(u64),
        enable = c"_ZN2at16reenableCallbackEm": extern "C" fn(u64),
        construct = c"_ZN2at14RecordFunctionC1ENS_11RecordScopeE": unsafe extern "C" fn(*mut usize, u8),
        destroy = c"_ZN2at14RecordFunctionD1Ev": unsafe extern "C" fn(*mut usize),
        name = c"_ZNK2at14RecordFunction4nameEv": unsafe extern "C" fn(Function) -> *const c_char,
        input_count = c"_ZNK2at14RecordFunction10num_inputsEv": unsafe extern "C" fn(Function) -> usize,
        is_async = c"_ZNK2at14RecordFunction7isAsyncEv": unsafe extern "C" fn(Function) -> bool,
        thread = c"_ZN2at14RecordFunction15currentThreadIdEv": extern "C" fn() -> u64,
        sizes = c"_ZNK3c1010TensorImpl12sizes_customEv": unsafe extern "C" fn(*const c_void) -> Sizes,
        undefined = c"_ZN3c1019UndefinedTensorImpl10_singletonE": usize,
    }
}

pub struct Interface {
    functions: Functions,
    /// The offset of the inputs in a `RecordFunction`, and of the sizes in a `TensorImpl`.
    places: Option<(usize, usize)>,
    /// The offset of the element type in a `TensorImpl`.
    type_at: Option<usize>,
    /// The offset of the forward operator's thread id in a backward function.
    forward_thread_at: Option<usize>,
}

impl Interface {
    /// Fails with a description of what is missing.
    pub fn new(library: Library) -> Result<Self, String> {
        if !cfg!(target_arch = "x86_64") {
            return Err("it needs an x86-64 processor".to_owned());
        }
        let functions = Functions::load(library).map_err(|symbol| {
            format!("this PyTorch has no {symbol}; releases from 2.1 on have it")
        })?;
        let places = functions.inputs_place().zip(functions.sizes_place());
        let type_at = places.and_then(|(_, sizes_at)| functions.type_place(sizes_at));
        Ok(Self { places, type_at, forward_thread_at: functions.forward_thread_place(), functions })
    }

    pub fn knows_shapes(&self) -> bool {
        self.places.is_some()
    }

    /// Registers `start` and `end` as callbacks on every thread, and returns their handle.
    pub fn observe(&self, scopes: &[usize], needs_inputs: bool, start: Start, end: End) -> u64 {
        let scopes = std::array::from_fn(|scope| scopes.contains(&scope));
        let needs_others = [false; _];
        (self.functions.add)(Callback {
            start,
            end,
            sampling: 1.0,
            scopes,
            needs_inputs,
            needs_others,
        })
    }

    pub fn set_observing(&self, handle: u64, is_on: bool) {
        (if is_on { self.functions.enable } else { self.functions.disable })(handle);
    }

    /// # Safety
    /// `function` has started and not ended, and the name is not kept past that.
    pub unsafe fn name<'a>(&self, function: Function) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { std::ffi::CStr::from_ptr((self.functions.name)(function)) }.to_bytes()
    }

    /// Whether it may end on another thread.
    ///
    /// # Safety
    /// `function` has started and not ended.
    pub unsafe fn is_async(&self, function: Function) -> bool {
        // SAFETY: the caller's promise.
        unsafe { (self.functions.is_async)(function) }
    }

    /// The thread and sequence number of `function`, or of its forward operator if `is_backward`.
    /// Operators without a gradient have no number.
    ///
    /// # Safety
    /// `function` is starting.
    pub unsafe fn forward_operator(
        &self,
        function: Function,
        is_backward: bool,
    ) -> Option<(u64, u64)> {
        // SAFETY: the caller's promise, and both places have been checked.
        unsafe {
            let number = field::<i64>(function, self.places?.0 - 8).try_into().ok()?;
            let thread = match is_backward {
                true => field(function, self.forward_thread_at?),
                false => (self.functions.thread)(),
            };
            Some((thread, number))
        }
    }

    /// The sizes and the `c10::ScalarType` of each input. Only tensors have those.
    ///
    /// # Safety
    /// `function` is starting, and the sizes are not kept past its callback.
    #[inline]
    pub unsafe fn inputs<'a>(
        &self,
        function: Function,
    ) -> impl Iterator<Item = (&'a [i64], Option<u16>)> {
        let type_at = self.type_at;
        let (undefined, (inputs_at, sizes_at)) =
            (self.functions.undefined, self.places.unwrap_or_default());
        // SAFETY: the caller's promise, and both places have been checked.
        let inputs: &[Input] = unsafe {
            match self.places.map(|_| field::<usize>(function, inputs_at + 8)) {
                None | Some(0) => &[],
                Some(count) => slice::from_raw_parts(field(function, inputs_at), count),
            }
        };
        inputs.iter().map(move |&Input { payload, tag }| {
            if tag != TENSOR || payload.addr() == undefined {
                return (&[][..], None);
            }
            // SAFETY: `SizesAndStrides` has their number, and then the sizes or a pointer to them.
            unsafe {
                let count: usize = field(payload, sizes_at - 8);
                let inline = payload.byte_add(sizes_at).cast();
                let sizes = if count <= INLINE_SIZES { inline } else { field(payload, sizes_at) };
                (slice::from_raw_parts(sizes, count), type_at.map(|place| field(payload, place)))
            }
        })
    }
}

impl Functions {
    /// The inputs follow the sequence number, which is the first field that starts as -1.
    fn inputs_place(&self) -> Option<usize> {
        const PLANTED: usize = 7;
        let mut words = [0_usize; FUNCTION_WORDS];
        let function = words.as_mut_ptr();
        // SAFETY: the object has room and is never started. Its count is 0 again before it ends.
        unsafe {
            (self.construct)(function, OPERATOR_SCOPES[0] as u8);
            let sequence = (0..FUNCTION_WORDS - 2).find(|word| *function.add(*word) == usize::MAX);
            let found = sequence.map(|word| word + 1).filter(|inputs| {
                let count = function.add(inputs + 1);
                *count == 0 && {
                    *count = PLANTED;
                    ((self.input_count)(function.cast()) == PLANTED, *count = 0).0
                }
            });
            (self.destroy)(function);
            found.map(|word| word * size_of::<usize>())
        }
    }

    /// The forward thread id lies two words before the flag that `isAsync` reads.
    fn forward_thread_place(&self) -> Option<usize> {
        let mut words = [0_usize; FUNCTION_WORDS];
        let is_flag = |word: &usize| {
            words[*word] = 1;
            // SAFETY: it only reads that flag.
            (unsafe { (self.is_async)(words.as_ptr().cast()) }, words[*word] = 0).0
        };
        (2..FUNCTION_WORDS).find(is_flag).map(|word| (word - 2) * size_of::<usize>())
    }

    /// The sizes and strides are followed by the storage offset, the number of elements, and the
    /// type. In the undefined tensor the first two are 0, and the type is the last of a few dozen
    /// enum values.
    fn type_place(&self, sizes_at: usize) -> Option<usize> {
        let tensor = std::ptr::with_exposed_provenance(self.undefined);
        let offset_at = sizes_at + 2 * INLINE_SIZES * size_of::<i64>();
        let place = offset_at + 2 * size_of::<i64>();
        // SAFETY: a `TensorImpl` goes on after its strides for longer than this.
        let (counts, kind): ([i64; 2], u16) =
            unsafe { (field(tensor, offset_at), field(tensor, place)) };
        (counts == [0, 0] && (16..256).contains(&kind)).then_some(place)
    }

    /// The library's one undefined tensor has a single size, which it keeps inline.
    fn sizes_place(&self) -> Option<usize> {
        let tensor = std::ptr::with_exposed_provenance(self.undefined);
        // SAFETY: it is a `TensorImpl` that no Python object customises, and the place lies in it.
        unsafe {
            let Sizes(sizes, count) = (self.sizes)(tensor);
            let place = sizes.addr().wrapping_sub(self.undefined);
            ((8..256).contains(&place) && count == 1 && field::<usize>(tensor, place - 8) == 1)
                .then_some(place)
        }
    }
}
