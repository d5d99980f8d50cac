//! rocprofiler-register, through which AMD's libraries offer their dispatch tables to profilers.

use std::ffi::{CStr, c_void};

/// Its arguments are the library's name, two values, the tables, their count, and an output pointer
/// for an id.
pub const REGISTER_TABLES: &CStr = c"rocprofiler_register_library_api_table";

/// A table of functions that starts with its size in bytes, and only ever grows at its end.
pub struct DispatchTable<'library>(&'library mut [usize]);

impl DispatchTable<'_> {
    /// # Safety
    /// `start` is such a table, which nothing else uses meanwhile.
    pub unsafe fn at(start: *mut c_void) -> Self {
        let start = start.cast::<usize>();
        // SAFETY: the caller's promise.
        unsafe {
            let functions = (*start / size_of::<usize>()).saturating_sub(1);
            Self(std::slice::from_raw_parts_mut(start.add(1), functions))
        }
    }

    /// The table's non-null functions, with their names. `names` lists the table's functions in
    /// order.
    pub fn named(
        &mut self,
        names: &'static str,
    ) -> impl Iterator<Item = (&'static str, &mut usize)> {
        names.split(' ').zip(self.0.iter_mut()).filter(|(_, function)| **function != 0)
    }
}
