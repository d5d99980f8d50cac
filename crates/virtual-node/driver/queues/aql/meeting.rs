//! RCCL's kernels wait for each other across GPUs and processes, and all end together.
//!
//! Each rank appends the start times of its kernels to a file in the node's folder. Among
//! communicators of one size, the n-th kernels of all ranks meet.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::packet::Kernel;
use crate::process::Process;

/// How long the kernels keep running once all ranks have arrived.
const TRANSFER_NS: u64 = 1_000_000;

/// The start of `ncclDevComm` in RCCL's `src/include/device.h`. A kernel's arguments begin with a
/// pointer to it.
#[repr(C)]
struct Communicator {
    rank: u32,
    size: u32,
}

pub struct Meeting {
    /// The files of the ranks that have not arrived yet.
    awaited: Vec<PathBuf>,
    /// The offset of this collective's start time in each rank's file.
    offset: u64,
    latest_start_ns: u64,
}

impl Meeting {
    /// RCCL's kernels are known by the type of their argument, which is in their mangled names.
    pub fn is_held_by(kernel_name: &str) -> bool {
        kernel_name.contains("ncclDevKernelArgs")
    }

    /// # Safety
    /// The kernel is one of RCCL's, and is running.
    pub unsafe fn join(process: &Process, kernel: &Kernel, start_ns: u64) -> Self {
        // SAFETY: promised by the caller.
        let Communicator { rank, size } = unsafe {
            let address = process.memory.host_pointer::<u64>(kernel.arguments_address).read();
            process.memory.host_pointer::<Communicator>(address).read()
        };
        assert!(rank < size, "RCCL's kernel is rank {rank} of {size}: has its layout changed?");
        let file_of = |rank| process.folder.join(format!("collectives-{size}-{rank}"));
        let append = || {
            let mut file = File::options().create(true).append(true).open(file_of(rank))?;
            file.write_all(&start_ns.to_le_bytes())?;
            file.stream_position()
        };
        let offset = append().expect("a writable node") - size_of::<u64>() as u64;
        Self { awaited: (0..size).map(file_of).collect(), offset, latest_start_ns: start_ns }
    }

    /// The collective's end time, once all ranks have arrived.
    pub fn end_ns(&mut self) -> Option<u64> {
        while let Some(path) = self.awaited.last() {
            let mut start = [0; 8];
            File::open(path).and_then(|file| file.read_exact_at(&mut start, self.offset)).ok()?;
            self.latest_start_ns = self.latest_start_ns.max(u64::from_le_bytes(start));
            self.awaited.pop();
        }
        Some(self.latest_start_ns + TRANSFER_NS)
    }
}
