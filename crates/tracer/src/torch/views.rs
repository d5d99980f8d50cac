//! The operators that PyTorch need not report, since they only describe or reserve memory.
//!
//! They are four in ten of a transformer's. PyTorch asks once for each operator, as it loads, whether
//! it is to be observed (`ATen/core/dispatch/ObservedOperators.h`), and we stand in front of that.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use crate::library::{self, Library};
use crate::lifecycle;

const IS_OBSERVED: &CStr = c"_ZN3c1017ObservedOperators10isObservedERKNS_12OperatorNameE";
/// Its tag says that strings are libstdc++'s, which begin with a pointer to their text.
const WITH_KNOWN_STRINGS: &CStr = c"_ZN3c1017ObservedOperators25getUnobservedOperatorListB5cxx11Ev";

/// Where one of these does give work, as for a sparse tensor, it is through other operators.
const VIEWS: [&CStr; 19] = [
    c"aten::_reshape_alias",
    c"aten::_unsafe_view",
    c"aten::alias",
    c"aten::as_strided",
    c"aten::detach",
    c"aten::empty",
    c"aten::empty_like",
    c"aten::empty_strided",
    c"aten::expand",
    c"aten::narrow",
    c"aten::permute",
    c"aten::select",
    c"aten::slice",
    c"aten::squeeze",
    c"aten::t",
    c"aten::transpose",
    c"aten::unflatten",
    c"aten::unsqueeze",
    c"aten::view",
];

/// A `c10::OperatorName`, which begins with the name.
pub type OperatorName = *const *const c_char;

/// PyTorch's own answer, but for the views when operators are recorded.
///
/// # Safety
/// `operator` is what PyTorch passes.
pub unsafe fn is_observed(operator: OperatorName) -> bool {
    /// The function of the first copy of PyTorch, if that is to skip them.
    static SKIPPING: OnceLock<Option<usize>> = OnceLock::new();
    let Some(address) = library::meant_by_caller(IS_OBSERVED) else { return true };
    let skipping = SKIPPING.get_or_init(|| {
        lifecycle::settings().filter(|settings| settings.torch)?;
        // SAFETY: only the address is taken.
        unsafe { Library::with_code(address)?.function::<usize>(WITH_KNOWN_STRINGS) }?;
        Some(address)
    });
    // SAFETY: the caller's promise, the tag above, and the function's type in its header.
    unsafe {
        let original: unsafe extern "C" fn(OperatorName) -> bool = std::mem::transmute(address);
        let is_skipped = *skipping == Some(address) && VIEWS.contains(&CStr::from_ptr(*operator));
        !is_skipped && original(operator)
    }
}
