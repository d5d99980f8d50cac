//! The operators that PyTorch need not report, since they only describe or reserve memory.
//!
//! They are four in ten of a transformer's. PyTorch asks once for each operator, as it loads, whether
//! it is to be observed (`ATen/core/dispatch/ObservedOperators.h`), and we wrap that function.

use std::ffi::{CStr, c_char};

use crate::interpose::{Object, wrap};
use crate::lifecycle;

pub const IS_OBSERVED: &CStr = c"_ZN3c1017ObservedOperators10isObservedERKNS_12OperatorNameE";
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

/// Has PyTorch give its own answer, but for the views when operators are recorded.
pub fn attach(torch: &Object) {
    let skips_views = lifecycle::settings().is_some_and(|settings| settings.torch)
        && torch.function(WITH_KNOWN_STRINGS).is_some();
    if !skips_views {
        return;
    }
    torch.redirect(|name, original| {
        (name.as_bytes() == IS_OBSERVED.to_bytes()).then_some(())?;
        wrap(name, original, |call| {
            // SAFETY: it takes a `c10::OperatorName`, which begins with a string of libstdc++.
            let operator = unsafe { CStr::from_ptr(*(call.word(0) as *const *const c_char)) };
            if VIEWS.contains(&operator) { false.into() } else { call.pass_on() }
        })
    });
}
