//! The calling convention of CUPTI's profilers: each function takes one structure, which starts
//! with its own size and a reserved pointer.

/// The name of a CUPTI function that failed, and its status.
pub struct Failed(pub &'static std::ffi::CStr, pub crate::cuda::Status);

/// Declares CUPTI profiler functions with their parameter structures, and a table of them. The
/// table's `load` resolves the functions or names the missing one. Each structure ends with the
/// last field that every release has.
macro_rules! profiler_functions {
    ($table:ident { $($method:ident = $symbol:literal ($parameters:ident { $($field:ident: $type:ty),* $(,)? }),)* }) => {
        $(
            #[repr(C)]
            #[derive(Default)]
            pub struct $parameters {
                pub head: [usize; 2],
                $(pub $field: $type,)*
            }
        )*

        pub struct $table {
            $($method: unsafe extern "C" fn(*mut $parameters) -> $crate::cuda::Status,)*
        }

        impl $table {
            pub fn load(library: $crate::library::Library) -> Result<Self, &'static std::ffi::CStr> {
                // SAFETY: each structure is written beside its symbol, from the vendor's header.
                Ok(Self { $($method: unsafe { library.function($symbol) }.ok_or($symbol)?,)* })
            }

            $(
                /// # Safety
                /// The pointers in `parameters` are valid as the header demands.
                pub unsafe fn $method(&self, mut parameters: $parameters) -> Result<$parameters, $crate::cupti::parameters::Failed> {
                    // The size leaves out the padding after the last field.
                    let ends = [16, $(std::mem::offset_of!($parameters, $field) + size_of::<$type>()),*];
                    parameters.head = [ends[ends.len() - 1], 0];
                    // SAFETY: the caller's promise.
                    match unsafe { (self.$method)(&mut parameters) } {
                        $crate::cuda::SUCCESS => Ok(parameters),
                        status => Err($crate::cupti::parameters::Failed($symbol, status)),
                    }
                }
            )*
        }
    };
}
pub(super) use profiler_functions;

/// Builds a parameter structure, with all unnamed fields set to zero.
#[macro_export]
macro_rules! with {
    ($name:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $name { $($field $(: $value)?,)* ..Default::default() }
    };
}
pub use crate::with;
