//! Copies, fills and barriers that a tracer has listed among the kernels.

use wavetap_profile::{Dispatch, TransferKind};

use super::copies::transfer_kind;
use super::rocprof::is_barrier;

/// What a kernel's name suggests that it really is.
#[derive(Clone, Copy)]
pub enum Disguise {
    Transfer {
        kind: TransferKind,
        /// Whether no program would give a kernel this name.
        is_certain: bool,
    },
    Barrier,
}

/// The names of HIP's commands, which are also plausible names for kernels.
const COMMANDS: [&str; 10] = [
    "CopyHostToDevice",
    "CopyDeviceToHost",
    "CopyDeviceToDevice",
    "CopyHostToHost",
    "CopyHostToDevice2D",
    "CopyDeviceToHost2D",
    "CopyDeviceToDevice2D",
    "CopyBuffer",
    "FillBuffer",
    "FillImage",
];

impl Disguise {
    #[inline]
    pub fn in_name(name: &str) -> Option<Self> {
        // rocprofiler-sdk's operations, and the words of Kineto and nvprof.
        let is_certain = ["MEMORY_COPY_", "Memcpy ", "Memset (", "[CUDA mem"]
            .iter()
            .any(|start| name.starts_with(start));
        if is_certain || COMMANDS.contains(&name) {
            return Some(Self::Transfer { kind: transfer_kind(name)?, is_certain });
        }
        is_barrier(name.as_bytes()).then_some(Self::Barrier)
    }

    /// A row with a grid or a workgroup is a kernel, unless its name leaves no doubt.
    pub fn fits(self, row: &Dispatch) -> bool {
        let has_size =
            row.grid[0].is_some_and(|it| it > 0) || row.workgroup[0].is_some_and(|it| it > 0);
        matches!(self, Self::Transfer { is_certain: true, .. }) || !has_size
    }
}
