//! One small kernel whose results and waves are known, for `wavetap doctor` to record.

use std::fs;
use std::path::Path;
use std::time::Duration;

use wavetap_topology::{Gpu, HipOrdinal, Vendor};

use crate::benchmark::{FILL_FACTOR, Kernel, THREADS};
use crate::runtime::{BenchmarkLaunch, Compiler, Device, Runtime};
use crate::{Error, amd, nvidia};

/// The kernel's name.
pub const KERNEL: &str = "fill";
/// Enough to reach the traced compute unit of any GPU, and to last for many PC samples.
const BLOCKS: u32 = 1 << 14;

/// The name of `gpu`'s wave counter, and its expected value for the kernel.
pub fn waves(gpu: &Gpu) -> (&'static str, u64) {
    let (counter, lanes) = match gpu.vendor {
        Some(Vendor::Nvidia) => ("sm__warps_launched.sum", 32),
        _ if gpu.arch.as_ref().is_some_and(|arch| arch.starts_with("gfx9")) => ("SQ_WAVES", 64),
        _ => ("SQ_WAVES", 32),
    };
    (counter, (BLOCKS * THREADS / lanes).into())
}

/// Launches the kernel once. `code` is a file that caches the compiled kernel for later calls.
///
/// There is no other way out of a hung GPU or tracer, so `SIGALRM` ends the process after
/// `patience`.
pub fn run(
    gpu: &Gpu,
    hip: Option<HipOrdinal>,
    code: &Path,
    patience: Duration,
) -> Result<(), Error> {
    // SAFETY: it only sets a timer.
    unsafe { libc::alarm(patience.as_secs().clamp(1, 86_400) as u32) };
    let vendor = gpu.vendor.ok_or_else(|| Error::Unsupported("a GPU of unknown vendor".into()))?;
    let runtime = Runtime::start(vendor)?;
    let device = Device::open(&runtime, gpu, hip)?;
    let kernel = match vendor {
        Vendor::Amd => Kernel { image: compiled(&runtime, code)?.into(), name: KERNEL.into() },
        Vendor::Nvidia => nvidia::fill(),
    };
    let mut words = vec![0; (BLOCKS * THREADS) as usize];
    let data = device.allocate(size_of_val(&words[..]) as u64)?;
    let arguments = [FILL_FACTOR.into(), 0];
    let launch = BenchmarkLaunch { blocks: BLOCKS, buffers: [&data, &data], rounds: 1, arguments };
    device.load(&kernel)?.launch(launch)?;
    data.read(&mut words)?;
    let is_wrong = |(index, word): &(u32, u32)| *word != index.wrapping_mul(FILL_FACTOR);
    match (0..).zip(words).find(is_wrong) {
        None => Ok(()),
        Some((index, _)) => Err(Error::WrongWord(index)),
    }
}

fn compiled(runtime: &Runtime, kept: &Path) -> Result<Vec<u8>, Error> {
    fs::read(kept).or_else(|_| {
        let image = Compiler::beside(&runtime.path)?.compile(amd::SOURCE, None)?;
        fs::write(kept, &image).map_err(|error| Error::Runtime(error.to_string()))?;
        Ok(image)
    })
}
