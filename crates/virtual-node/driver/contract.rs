//! What the test library and the driver tell each other. Both compile this file.

use std::{fmt, str::FromStr};

/// Names the node's folder. Without it the driver changes no path.
pub const FOLDER_VARIABLE: &std::ffi::CStr = c"WAVETAP_VIRTUAL_NODE";
/// In the node's folder: one [`GpuSettings`] a line, for the GPUs that a process may use.
pub const SETTINGS_FILE: &str = "gpus";
/// In the node's folder: one [`Dispatch`] a line. The driver appends only if the file exists.
pub const LEDGER_FILE: &str = "ledger";
/// The sticky bit, which on a file of the node's folder means "a device cgroup denies this".
pub const DENIED_BY_CGROUP: u32 = 0o1000;

/// In the node's folder: the file whose bytes a shader engine gives as its thread trace.
pub fn stream_file(gpu_id: u32, shader_engine: u32) -> String {
    format!("streams/{gpu_id}-{shader_engine}")
}

/// What a counter's register reads after kernels with a total of `workgroups` workgroups. `channel`
/// is the block's index plus 16 times the die's index. Every engine reads the same value.
pub fn planted_count(render_minor: u32, event: u32, channel: u32, workgroups: u64) -> u64 {
    let of_gpu = 1000 * u64::from(render_minor - 127);
    workgroups * (of_gpu + u64::from(event) + u64::from(channel))
}

/// How one GPU behaves.
#[derive(Debug, Clone)]
pub struct GpuSettings {
    pub gpu_id: u32,
    pub render_minor: u32,
    pub family: u32,
    pub vram_bytes: u64,
    /// What the GPU's clock read when the host booted.
    pub clock_origin_ns: u64,
    /// `None` if kernels never finish.
    pub kernel_ns: Option<u64>,
    /// The dispatch that faults, counted from 1 in each process.
    pub faulting_dispatch: Option<u64>,
    /// The address of a memory fault. Without one the fault is an illegal instruction.
    pub fault_address: Option<u64>,
    pub marketing_name: String,
}

/// A kernel that a GPU started.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dispatch {
    /// The process that launched it.
    pub pid: u32,
    /// KFD's `gpu_id` of the GPU that ran it.
    pub gpu_id: u32,
    /// KFD's number for the hardware queue, unique within the process.
    pub queue_id: u32,
    /// The size of the grid in work-items, which is HIP's blocks times threads.
    pub grid: [u32; 3],
    /// The size of a workgroup in work-items.
    pub workgroup: [u16; 3],
    /// When the kernel started, on `CLOCK_BOOTTIME`.
    pub start_ns: u64,
    /// When it was due to end, even if the process ended first. `None` if it hangs or faults.
    pub end_ns: Option<u64>,
    /// Its mangled name. Those of HIP's own copy and fill kernels start with `__amd_rocclr_`.
    pub name: String,
}

impl fmt::Display for GpuSettings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { gpu_id, render_minor, family, vram_bytes, clock_origin_ns, .. } = self;
        write!(out, "{gpu_id}\t{render_minor}\t{family}\t{vram_bytes}\t{clock_origin_ns}\t")?;
        for field in [self.kernel_ns, self.faulting_dispatch, self.fault_address] {
            write!(out, "{}\t", BlankIfNone(field))?;
        }
        out.write_str(&self.marketing_name)
    }
}

impl GpuSettings {
    pub fn parse(line: &str) -> Option<Self> {
        let mut fields = Fields(line.split('\t'));
        Some(Self {
            gpu_id: fields.parse()?,
            render_minor: fields.parse()?,
            family: fields.parse()?,
            vram_bytes: fields.parse()?,
            clock_origin_ns: fields.parse()?,
            kernel_ns: fields.parse(),
            faulting_dispatch: fields.parse(),
            fault_address: fields.parse(),
            marketing_name: fields.parse()?,
        })
    }
}

impl fmt::Display for Dispatch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}\t{}\t{}\t", self.pid, self.gpu_id, self.queue_id)?;
        for size in self.grid.into_iter().chain(self.workgroup.map(u32::from)) {
            write!(out, "{size}\t")?;
        }
        write!(out, "{}\t{}\t{}", self.start_ns, BlankIfNone(self.end_ns), self.name)
    }
}

impl Dispatch {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let mut fields = Fields(line.split('\t'));
        Some(Self {
            pid: fields.parse()?,
            gpu_id: fields.parse()?,
            queue_id: fields.parse()?,
            grid: [fields.parse()?, fields.parse()?, fields.parse()?],
            workgroup: [fields.parse()?, fields.parse()?, fields.parse()?],
            start_ns: fields.parse()?,
            end_ns: fields.parse(),
            name: fields.parse()?,
        })
    }
}

struct Fields<'line>(std::str::Split<'line, char>);

impl Fields<'_> {
    fn parse<T: FromStr>(&mut self) -> Option<T> {
        self.0.next()?.parse().ok()
    }
}

struct BlankIfNone(Option<u64>);

impl fmt::Display for BlankIfNone {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.map_or(Ok(()), |number| number.fmt(out))
    }
}
