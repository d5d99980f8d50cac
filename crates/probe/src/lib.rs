//! What wavetap runs on a GPU itself: the benchmarks that find its ceilings, [`live`] counters and
//! a [`self_test`].
//!
//! [`measure`] runs the benchmarks. Each is a kernel with a launch configuration and a known
//! result, which each vendor's module generates for the architecture: HIP source for hipRTC, or PTX
//! for the CUDA driver. A time counts only if every thread wrote the right result.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod amd;
mod benchmark;
pub mod ceilings;
pub mod live;
mod nvidia;
mod runtime;
pub mod self_test;
mod timing;

use std::collections::BTreeMap;

use wavetap_profile::Roof;
use wavetap_topology::{Gpu, HipOrdinal, Vendor};

use runtime::{Compiler, Device, Runtime};

/// What [`measure`] found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurement {
    /// The rates, in 10^9 bytes or operations per second.
    pub ceilings: BTreeMap<Roof, f64>,
    /// The rate of the runtime's device-to-device copy, counting both reads and writes.
    pub copy_gbps: Option<f64>,
    /// The roofs that the GPU has and that were not measured, each with the reason.
    pub missing: BTreeMap<Roof, String>,
}

/// Why nothing could be measured.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A vendor's library is absent or too old.
    #[error("{what} cannot be loaded ({cause}); {advice}")]
    Library {
        what: &'static str,
        /// What the loader said.
        cause: String,
        /// What to install.
        advice: &'static str,
    },
    /// The runtime has no device, or several, with the GPU's address and UUID.
    #[error("{0}; `wavetap devices --explain` shows which GPUs the runtime can use")]
    NotFound(String),
    #[error("there are no benchmarks for {0}")]
    Unsupported(String),
    #[error("{0}")]
    Runtime(String),
    /// The kernels ended without having done their work, so their times mean nothing.
    #[error("the benchmark gave wrong results, so its time cannot be trusted: {0}")]
    WrongResult(String),
    /// The self-test's kernel wrote a wrong value at this index.
    #[error("the kernel ran, but word {0} of its result is wrong")]
    WrongWord(u32),
}

/// Benchmarks a GPU of this host, which takes a few seconds and up to 4 GiB of its memory.
///
/// The device is found by its PCI address and UUID. `hip` only chooses among AMD partitions that
/// share both.
pub fn measure(gpu: &Gpu, hip: Option<HipOrdinal>) -> Result<Measurement, Error> {
    let (Some(vendor), Some(arch)) = (gpu.vendor, gpu.arch.as_deref()) else {
        return Err(Error::Unsupported("a GPU of unknown architecture".into()));
    };
    let runtime = Runtime::start(vendor)?;
    let device = Device::open(&runtime, gpu, hip)?;
    let suite = match vendor {
        Vendor::Amd => {
            let compiler = Compiler::beside(&runtime.path)?;
            amd::suite(arch, device.shape()?, |source| compiler.compile(source, None))?
        }
        Vendor::Nvidia => nvidia::suite(arch, device.shape()?)?,
    };
    timing::run(&device, suite)
}
