//! HIP's compiler for source text (`hiprtc.h`).

use std::ffi::{CStr, CString, c_int};
use std::path::Path;

use libloading::Library;
use wavetap_gpu_sys::hiprtc::{Bytes, Compile, Create, Destroy, Size};

use super::{Handle, open_first};
use crate::Error;

pub struct Compiler(&'static Library);

impl Compiler {
    /// The hipRTC that belongs to a HIP library. In early releases it was part of that library.
    pub fn beside(hip: &Path) -> Result<Self, Error> {
        let name = hip.file_name().unwrap_or_default().to_string_lossy();
        let own = hip.with_file_name(name.replace("amdhip64", "hiprtc"));
        Ok(Self(open_first(vec![own, hip.to_owned()]).map_err(unavailable)?.0))
    }

    /// A code object for `arch`, or else for the current device as the runtime sees it.
    pub fn compile(&self, source: &str, arch: Option<&str>) -> Result<Vec<u8>, Error> {
        let text = |text: String| CString::new(text).unwrap_or_default();
        let (source, target) =
            (text(source.into()), arch.map(|it| text(format!("--offload-arch={it}"))));
        let options: Vec<_> = [c"-O3", c"-std=c++17"]
            .into_iter()
            .chain(target.as_deref())
            .map(CStr::as_ptr)
            .collect();
        // SAFETY: the types are those of the header, the strings end in a NUL, and each buffer has
        // the size that was asked for.
        unsafe {
            let mut program = 0;
            let (create, compile, destroy): (Create, Compile, Destroy) = (
                self.function("hiprtcCreateProgram")?,
                self.function("hiprtcCompileProgram")?,
                self.function("hiprtcDestroyProgram")?,
            );
            match create(&mut program, source.as_ptr(), c"ceilings.hip".as_ptr(), 0, 0, 0) {
                0 => {}
                status => return Err(Error::Runtime(format!("hipRTC gave error {status}"))),
            }
            let outcome = match compile(program, options.len() as c_int, options.as_ptr()) {
                0 => self.output(program, "hiprtcGetCode"),
                status => self.output(program, "hiprtcGetProgramLog").and_then(|log| {
                    let log = String::from_utf8_lossy(&log);
                    Err(Error::Runtime(format!(
                        "hipRTC cannot compile wavetap's kernels (error {status}); this ROCm may be \
                         older than the GPU:\n{}",
                        log.trim_end_matches(['\0', '\n'])
                    )))
                }),
            };
            destroy(&mut program);
            outcome
        }
    }

    /// Calls `getter` with a buffer of the size that `{getter}Size` reports, and returns the bytes.
    unsafe fn output(&self, program: Handle, getter: &str) -> Result<Vec<u8>, Error> {
        let mut size = 0;
        // SAFETY: the caller names such a pair, and passes a program.
        unsafe {
            self.function::<Size>(&format!("{getter}Size"))?(program, &mut size);
            let mut bytes = vec![0; size + 1];
            self.function::<Bytes>(getter)?(program, bytes.as_mut_ptr());
            Ok(bytes)
        }
    }

    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, Error> {
        // SAFETY: the caller gives the type, and the library is never closed.
        let found = unsafe { self.0.get::<F>(name.as_bytes()) };
        found.map(|function| *function).map_err(|error| unavailable(error.to_string()))
    }
}

fn unavailable(cause: String) -> Error {
    Error::Library { what: "hipRTC", cause, advice: "install it with ROCm's HIP runtime" }
}
