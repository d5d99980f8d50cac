//! A virtual AMD machine on which tests run the real ROCm runtimes. Internal to wavetap, and only
//! ever a dev-dependency. `docs/virtual-node.md` says what it proves and how to use it.
//!
//! This is test code: where something goes wrong it panics with the reason.

mod compile;
#[allow(dead_code, reason = "the driver uses the other half")]
#[path = "../driver/contract.rs"]
mod contract;
mod gpu;
mod library;
mod model;
mod node;
mod perfetto;
mod prerequisites;
mod rocm;
mod sysfs;

pub use compile::{Build, LINKER};
pub use contract::Dispatch;
pub use gpu::{Fault, Gpu, GpuBuilder, Withheld};
pub use library::Library;
pub use model::Arch;
pub use node::{Node, NodeBuilder};
pub use perfetto::Perfetto;
pub use prerequisites::{shared_data, skip, system_tool, test_tool, tools_folder};
pub use rocm::Rocm;
