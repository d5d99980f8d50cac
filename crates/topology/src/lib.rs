//! The GPUs of a machine, and every number they go by.
//!
//! - A [`Machine`] lists the GPUs of this host or of a saved topology.
//! - [`Visibility`] says which of them each runtime shows in an [`Environment`], and why.
//! - A [`Selector`] picks among [`Candidate`]s, which may come from a machine or a profile.
//! - A [`Selection`] gives the variables that make every runtime show just what was picked.
//!
//! Only [`Machine`], [`sensors`] and [`Environment::current`] touch the system; the rest are pure
//! functions.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod amd;
mod device;
mod environment;
mod gpu;
mod load;
mod machine;
mod numbering;
mod nvidia;
mod pci;
mod rocm;
mod selection;
mod selector;
pub mod sensors;
mod shape;
mod system;
mod text_file;
mod uuid;
mod visibility;

pub use amd::SdkAgent;
pub use device::{Access, Device, Features, Link, LinkKind, LinkPeer, MigInstance};
pub use environment::{Change, Environment};
pub use gpu::{Gpu, GpuKey, Vendor};
pub use load::{FormatError, LoadError};
pub use machine::{CpuNode, Machine, NvidiaDriver, Source};
pub use numbering::{
    CudaOrdinal, HipOrdinal, HsaAgent, KfdGpuId, KfdNode, LogicalNode, OpenClIndex, RenderMinor,
    RuntimeNode, SmiIndex,
};
pub use pci::{InvalidPciAddress, PciAddress};
pub use rocm::{
    HsaRuntime, Python, rocm_libraries, rocm_library_folders, rocm_release, rocm_roots,
};
pub use selection::{Confinement, Selection};
pub use selector::{Candidate, InvalidSelector, SelectError, Selector};
pub use shape::Shape;
pub use system::host_name;
pub use text_file::read_text;
pub use uuid::GpuUuid;
pub use visibility::{DeviceView, Entry, Outcome, Problem, Severity, Step, Visibility};
