//! What wavetap runs on a GPU itself: the benchmarks that find its ceilings, [`live`] counters and
//! a [`self_test`].
//!
//! [`measure`] runs the benchmarks. Each is a kernel with a launch and a known answer, which each
//! vendor's module writes for the architecture: HIP source for hipRTC, or PTX for the CUDA driver.
//! A time counts only if every thread gave its answer.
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
    /// The rates, in 10^9 bytes or operations a second.
    pub ceilings: BTreeMap<Roof, f64>,
    /// The rate of the runtime's own copy within the device's memory, reads and writes added.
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
        /// Which one.
        what: &'static str,
        /// What the loader said.
        cause: String,
        /// What to install.
        advice: &'static str,
    },
    /// The runtime has no device, or several, with the GPU's address and UUID.
    #[error("{0}; `wavetap devices --explain` shows which GPUs the runtime can use")]
    NotFound(String),
    /// There are no benchmarks for the GPU.
    #[error("there are no benchmarks for {0}")]
    Unsupported(String),
    /// A call into the runtime failed.
    #[error("{0}")]
    Runtime(String),
    /// The kernels ended without having done their work, so their times mean nothing.
    #[error("it did not compute the benchmarks' results, so their times are no ceilings: {0}")]
    WrongResult(String),
    /// The same of the self-test's kernel.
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
