//! NVTX, which asks a tool to fill in its table of functions. Their ids are from `nvtxTypes.h`.

use std::ffi::{c_char, c_int};

pub use wavetap_gpu_sys::nvtx::GetExportTable;
use wavetap_gpu_sys::nvtx::{self, CALLBACKS_TABLE, CORE_MODULE, Callbacks, DOMAINS_MODULE};

use super::Domain::Nvtx;
use crate::system;

/// A domain or a registered string. NVTX leaves it to the tool what the handles are.
type Handle = Option<&'static String>;
type Attributes = *const nvtx::Attributes;

/// Pairs callback ids with functions.
macro_rules! functions {
    ($($id:literal: ($($argument:tt: $type:ty),*) -> $result:ty $body:block)*) => {[$(
        ($id, {
            #[allow(unused_unsafe)]
            unsafe extern "C" fn function($($argument: $type),*) -> $result {
                // SAFETY: NVTX passes the program's arguments, which its header describes.
                unsafe { $body }
            }
            function as *const () as usize
        }),
    )*]};
}

/// Called once by each library that has NVTX compiled in.
///
/// # Safety
/// `get_table` is NVTX's.
pub unsafe fn attach(get_table: GetExportTable) -> bool {
    let core = functions! {
        1: (event: Attributes) -> () { super::mark(message(None, event)) }
        2: (text: *const c_char) -> () { super::mark(narrow(text)) }
        3: (text: *const u32) -> () { super::mark(wide(text)) }
        4: (event: Attributes) -> u64 { start(message(None, event)) }
        5: (text: *const c_char) -> u64 { start(narrow(text)) }
        6: (text: *const u32) -> u64 { start(wide(text)) }
        7: (id: u64) -> () { super::stop(Nvtx(0), id) }
        8: (event: Attributes) -> c_int { push(None, message(None, event)) }
        9: (text: *const c_char) -> c_int { push(None, narrow(text)) }
        10: (text: *const u32) -> c_int { push(None, wide(text)) }
        11: () -> c_int { pop(None) }
    };
    let domains = functions! {
        1: (domain: Handle, event: Attributes) -> () { super::mark(message(domain, event)) }
        2: (domain: Handle, event: Attributes) -> u64 { start(message(domain, event)) }
        3: (_: Handle, id: u64) -> () { super::stop(Nvtx(0), id) }
        4: (domain: Handle, event: Attributes) -> c_int { push(domain, message(domain, event)) }
        5: (domain: Handle) -> c_int { pop(domain) }
        10: (_: Handle, text: *const c_char) -> Handle { keep(narrow(text)) }
        11: (_: Handle, text: *const u32) -> Handle { keep(wide(text)) }
        12: (name: *const c_char) -> Handle { keep(narrow(name)) }
        13: (name: *const u32) -> Handle { keep(wide(name)) }
    };
    // SAFETY: the table and the slots that it gives are NVTX's.
    unsafe {
        let table = get_table(CALLBACKS_TABLE);
        if table.is_null() {
            return false;
        }
        for (module, functions) in [(CORE_MODULE, &core[..]), (DOMAINS_MODULE, &domains[..])] {
            let (mut slots, mut last) = (std::ptr::null(), 0);
            if ((*table.cast::<Callbacks>()).functions_of)(module, &mut slots, &mut last) != 0 {
                for (id, function) in functions.iter().filter(|(id, _)| *id <= last) {
                    **slots.add(*id as usize) = *function;
                }
            }
        }
    }
    true
}

/// Ids are unique across domains, so these ranges need none.
fn start(name: String) -> u64 {
    super::start(Nvtx(0), name, None)
}

fn push(domain: Handle, name: String) -> c_int {
    super::push(domain_of(domain), name).unwrap_or(0).cast_signed()
}

fn pop(domain: Handle) -> c_int {
    super::pop(domain_of(domain)).map_or(-1, u32::cast_signed)
}

fn domain_of(handle: Handle) -> super::Domain {
    Nvtx(handle.map_or(0, |name| std::ptr::from_ref(name).addr()))
}

fn keep(text: String) -> Handle {
    Some(Box::leak(Box::new(text)))
}

/// The text of an event, after the name of its domain.
unsafe fn message(domain: Handle, event: Attributes) -> String {
    // SAFETY: the message is read only if the structure is long enough to have one.
    let text = unsafe {
        let is_whole =
            !event.is_null() && usize::from((*event).size) >= size_of::<nvtx::Attributes>();
        match is_whole.then(|| ((*event).message_type, (*event).message)) {
            Some((nvtx::NARROW, text)) => narrow(text.cast()),
            Some((nvtx::WIDE, text)) => wide(text.cast()),
            Some((nvtx::REGISTERED, text)) => {
                text.cast::<String>().as_ref().cloned().unwrap_or_default()
            }
            _ => String::new(),
        }
    };
    match domain {
        Some(domain) => format!("{domain}: {text}"),
        None => text,
    }
}

unsafe fn narrow(text: *const c_char) -> String {
    // SAFETY: the callers pass null or a C string.
    unsafe { system::text(text) }.unwrap_or_default()
}

unsafe fn wide(text: *const u32) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the callers pass a `wchar_t` string, and reading stops at its NUL.
    let units = (0..).map(|index| unsafe { *text.add(index) }).take_while(|unit| *unit != 0);
    units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}
