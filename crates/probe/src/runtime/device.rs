//! A device that is current on this thread, with its memory and kernels. All work goes to the
//! default stream.

use std::ffi::{CString, c_int, c_void};

use wavetap_topology::{Gpu, HipOrdinal, Vendor};

use super::{Address, Handle, Runtime, call};
use crate::Error;
use crate::benchmark::{Kernel, Shape, THREADS};

const DEFAULT_STREAM: Handle = 0;

pub struct Device<'r> {
    runtime: &'r Runtime,
    device: c_int,
}

impl<'r> Device<'r> {
    pub fn open(runtime: &'r Runtime, gpu: &Gpu, hip: Option<HipOrdinal>) -> Result<Self, Error> {
        let ordinal = runtime.ordinal_of(gpu, hip)?;
        let (mut device, mut context) = (0, 0);
        // SAFETY: each is given what the one before it wrote.
        unsafe {
            call!(runtime, device(&mut device, ordinal))?;
            call!(runtime, retain_context(&mut context, device))?;
            let opened = Self { runtime, device };
            let current = if runtime.vendor == Vendor::Amd { ordinal as Handle } else { context };
            call!(runtime, make_current(current)).map(|()| opened)
        }
    }

    pub fn shape(&self) -> Result<Shape, Error> {
        // `hipDeviceAttribute_t` and `CUdevice_attribute`.
        let (processor_count, l2_size) = match self.runtime.vendor {
            Vendor::Amd => (63, 19),
            Vendor::Nvidia => (16, 38),
        };
        let (mut processors, mut l2_bytes, mut free, mut total) = (0, 0, 0, 0);
        // SAFETY: they only write numbers.
        unsafe {
            call!(self.runtime, attribute(&mut processors, processor_count, self.device))?;
            call!(self.runtime, attribute(&mut l2_bytes, l2_size, self.device))?;
            call!(self.runtime, memory(&mut free, &mut total))?;
        }
        Ok(Shape {
            processors: processors.max(1).cast_unsigned(),
            l2_bytes: l2_bytes.try_into().unwrap_or(0),
            free_bytes: free as u64,
        })
    }

    pub fn allocate(&self, bytes: u64) -> Result<Buffer<'_>, Error> {
        let mut address = 0;
        // SAFETY: it writes one address.
        unsafe { call!(self.runtime, allocate(&mut address, bytes as usize)) }?;
        Ok(Buffer { runtime: self.runtime, address, bytes: bytes as usize })
    }

    pub fn load(&self, kernel: &Kernel) -> Result<Loaded<'_>, Error> {
        let name = CString::new(&*kernel.name).unwrap_or_default();
        let (runtime, mut module) = (self.runtime, 0);
        // SAFETY: the image is a whole ELF file or ends in a NUL, and `Loaded` keeps it.
        unsafe {
            call!(runtime, load_module(&mut module, kernel.image.as_ptr()))?;
            let mut loaded = Loaded { runtime, module, function: 0, _kernel: kernel.clone() };
            call!(runtime, function(&mut loaded.function, module, name.as_ptr()))?;
            Ok(loaded)
        }
    }

    /// The seconds that the device spends on what `submit` queues, by its own clock.
    pub fn time(&self, submit: impl FnOnce() -> Result<(), Error>) -> Result<f64, Error> {
        let start = Event::record(self.runtime)?;
        submit()?;
        let end = Event::record(self.runtime)?;
        let mut milliseconds = 0.0;
        // SAFETY: both events exist.
        unsafe {
            call!(self.runtime, await_event(end.handle))?;
            call!(self.runtime, elapsed_ms(&mut milliseconds, start.handle, end.handle))?;
        }
        if milliseconds > 0.0 {
            Ok(f64::from(milliseconds) / 1e3)
        } else {
            Err(Error::Runtime(format!("the device's clock gave {milliseconds} ms for a kernel")))
        }
    }
}

impl Drop for Device<'_> {
    fn drop(&mut self) {
        // SAFETY: the context was retained, and all that borrows from it is gone.
        let _ = unsafe { call!(self.runtime, release_context(self.device)) };
    }
}

/// Memory on a [`Device`].
pub struct Buffer<'d> {
    runtime: &'d Runtime,
    address: Address,
    bytes: usize,
}

impl Buffer<'_> {
    pub fn bytes(&self) -> u64 {
        self.bytes as u64
    }

    pub fn write(&self, words: &[u32]) -> Result<(), Error> {
        let bytes = size_of_val(words).min(self.bytes);
        // SAFETY: both sides have that many bytes.
        unsafe { call!(self.runtime, write(self.address, words.as_ptr(), bytes)) }
    }

    /// Waits for earlier work to finish.
    pub fn read(&self, words: &mut [u32]) -> Result<(), Error> {
        let bytes = size_of_val(words).min(self.bytes);
        // SAFETY: both sides have that many bytes.
        unsafe { call!(self.runtime, read(words.as_mut_ptr(), self.address, bytes)) }
    }

    pub fn copy_first_half_to_second(&self) -> Result<(), Error> {
        let (first, half) = (self.address, self.bytes / 2);
        // SAFETY: both halves are within the buffer.
        unsafe { call!(self.runtime, copy(first + half as u64, first, half, DEFAULT_STREAM)) }
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: it was allocated, and the runtime waits for the work that uses it.
        let _ = unsafe { call!(self.runtime, free(self.address)) };
    }
}

/// A kernel on a [`Device`].
pub struct Loaded<'d> {
    runtime: &'d Runtime,
    module: Handle,
    function: Handle,
    /// HIP may read the image as late as the first launch.
    _kernel: Kernel,
}

/// The size and the parameters of a launch.
pub struct BenchmarkLaunch<'b> {
    pub blocks: u32,
    pub buffers: [&'b Buffer<'b>; 2],
    pub rounds: u32,
    pub arguments: [u64; 2],
}

impl Loaded<'_> {
    pub fn launch(&self, launch: BenchmarkLaunch) -> Result<(), Error> {
        let BenchmarkLaunch { blocks, buffers, mut rounds, arguments: [mut first, mut second] } =
            launch;
        let [mut data, mut results] = buffers.map(|buffer| buffer.address);
        let mut parameters: [*mut c_void; 5] = [
            (&raw mut data).cast(),
            (&raw mut results).cast(),
            (&raw mut rounds).cast(),
            (&raw mut first).cast(),
            (&raw mut second).cast(),
        ];
        let (kernel, list, stream) = (self.function, parameters.as_mut_ptr(), DEFAULT_STREAM);
        // SAFETY: every kernel has these parameters, which the runtime copies before it returns.
        unsafe {
            call!(self.runtime, launch(kernel, blocks, 1, 1, THREADS, 1, 1, 0, stream, list, 0))
        }
    }
}

impl Drop for Loaded<'_> {
    fn drop(&mut self) {
        // The kernel may still be running.
        if let Ok(idle) = Event::record(self.runtime) {
            // SAFETY: the event and the module exist.
            unsafe {
                let _ = call!(self.runtime, await_event(idle.handle));
                let _ = call!(self.runtime, unload_module(self.module));
            }
        }
    }
}

struct Event<'d> {
    runtime: &'d Runtime,
    handle: Handle,
}

impl<'d> Event<'d> {
    fn record(runtime: &'d Runtime) -> Result<Self, Error> {
        let mut handle = 0;
        // SAFETY: the second is given what the first wrote.
        unsafe {
            call!(runtime, create_event(&mut handle, 0))?;
            let event = Self { runtime, handle };
            call!(runtime, record_event(handle, DEFAULT_STREAM)).map(|()| event)
        }
    }
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        // SAFETY: it was created.
        let _ = unsafe { call!(self.runtime, destroy_event(self.handle)) };
    }
}
