//! The interfaces of the GPU vendors' libraries, each declared once.
//!
//! Nothing is linked: libraries are found at run time, through [`library`]. Each layout and
//! constant names the header that defines it.
//!
//! This crate is internal to wavetap: its API may change in any release.

pub mod aqlprofile;
pub mod c;
pub mod cuda;
pub mod cupti;
pub mod hip;
pub mod hiprtc;
pub mod hsa;
pub mod kfd;
pub mod library;
pub mod module_api;
pub mod mpi;
pub mod nccl;
pub mod nccl_profiler;
pub mod nvtx;
pub mod rocprofiler;
