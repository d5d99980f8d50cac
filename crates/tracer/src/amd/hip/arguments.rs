//! What a call of HIP asks for, read from its arguments (`hip_runtime_api.h`).
//!
//! The work of a function that is not listed is recorded without a stream, and a copy that a kernel
//! does for it without a size.

use wavetap_gpu_sys::hip::PER_THREAD;

use crate::interpose::Invocation;
use crate::system::field;

#[derive(Default)]
pub struct Arguments {
    pub stream: Option<usize>,
    pub event: Option<usize>,
    pub launch: Option<HipLaunch>,
    pub transfer: Option<AskedTransfer>,
}

#[derive(Clone, Copy)]
pub struct HipLaunch {
    pub kernel: Kernel,
    /// The grid size in work-items.
    pub grid: [u64; 3],
    pub workgroup: [u32; 3],
}

#[derive(Clone, Copy)]
pub enum Kernel {
    /// The address of a `__global__` function.
    Host(usize),
    /// A `hipFunction_t`.
    Module(usize),
}

#[derive(Clone, Copy)]
pub struct AskedTransfer {
    pub is_fill: bool,
    /// `None` for a symbol, which is in the memory of the GPU that does the copy.
    pub source: Option<usize>,
    pub destination: Option<usize>,
    pub bytes: u64,
}

/// The positions of the arguments that matter, as [`Invocation::word`] counts on x86-64.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    stream: Stream,
    event: Option<usize>,
    launch: Option<fn(&Invocation) -> Option<HipLaunch>>,
    transfer: Option<TransferLayout>,
    /// Whether this is an `_spt` variant, for which the null stream means the per-thread stream.
    is_per_thread: bool,
}

#[derive(Clone, Copy, Default)]
enum Stream {
    #[default]
    Unknown,
    /// The function has no such argument, and uses the null stream.
    Null,
    At(usize),
    /// In the `hipLaunchConfig_t` or `HIP_LAUNCH_CONFIG` that is the first argument.
    InConfig,
}

#[derive(Clone, Copy)]
struct TransferLayout {
    is_fill: bool,
    source: Option<usize>,
    destination: Option<usize>,
    width: usize,
    height: Option<usize>,
    element_bytes: u64,
}

impl Layout {
    /// `function` is the name after `hip`, without `_spt`.
    pub fn of(function: &str, is_per_thread: bool) -> Self {
        use Stream::{At, InConfig, Null};
        let on = |stream| Self { stream, is_per_thread, ..Self::default() };
        let launch = |read: fn(&Invocation) -> _, stream| Self { launch: Some(read), ..on(stream) };
        let transfer = |layout, stream| Self { transfer: Some(layout), ..on(stream) };
        let event = |position, stream| Self { event: Some(position), ..on(stream) };
        let copy = TransferLayout {
            is_fill: false,
            source: Some(1),
            destination: Some(0),
            width: 2,
            height: None,
            element_bytes: 1,
        };
        let peer = TransferLayout { source: Some(2), width: 4, ..copy };
        let rectangle = TransferLayout { height: Some(5), ..peer };
        let fill =
            |element_bytes| TransferLayout { is_fill: true, source: None, element_bytes, ..copy };
        let fill_2d =
            |element_bytes| TransferLayout { width: 3, height: Some(4), ..fill(element_bytes) };
        // Most functions have an `Async` variant that takes a stream as its last argument.
        let (stem, is_async) =
            function.strip_suffix("Async").map_or((function, false), |it| (it, true));
        let last = |position| if is_async { At(position) } else { Null };

        match stem {
            _ if !cfg!(target_arch = "x86_64") => Self::default(),
            "LaunchKernel" | "LaunchCooperativeKernel" => launch(of_host_function, At(7)),
            "ModuleLaunchKernel" | "ModuleLaunchCooperativeKernel" => {
                launch(of_module::<false>, At(8))
            }
            // These also record an event when the kernel ends.
            "ExtLaunchKernel" => Self { event: Some(9), ..launch(of_host_function, At(7)) },
            "ExtModuleLaunchKernel" | "HccModuleLaunchKernel" => {
                Self { event: Some(12), ..launch(of_module::<true>, At(8)) }
            }
            "LaunchKernelExC" => launch(|call| of_config(call, Kernel::Host), InConfig),
            "DrvLaunchKernelEx" => launch(|call| of_config(call, Kernel::Module), InConfig),
            "GraphLaunch" => on(At(1)),

            "StreamWaitEvent" => event(1, At(0)),
            "EventRecord" | "EventRecordWithFlags" => event(0, At(1)),
            "EventSynchronize" | "EventQuery" | "EventDestroy" => event(0, Stream::Unknown),
            "StreamSynchronize"
            | "StreamQuery"
            | "StreamDestroy"
            | "StreamAddCallback"
            | "LaunchHostFunc"
            | "StreamBeginCapture"
            | "StreamBeginCaptureToGraph"
            | "StreamEndCapture"
            | "StreamWaitValue32"
            | "StreamWaitValue64"
            | "StreamWriteValue32"
            | "StreamWriteValue64"
            | "StreamBatchMemOp" => on(At(0)),
            "Free" if is_async => on(At(1)),
            "Malloc" if is_async => on(At(2)),
            "MallocFromPool"
            | "MemPrefetch"
            | "WaitExternalSemaphores"
            | "SignalExternalSemaphores" => on(At(3)),

            "Memcpy" => transfer(copy, last(4)),
            "MemcpyWithStream" => transfer(copy, At(4)),
            "MemcpyHtoD" | "MemcpyDtoH" | "MemcpyDtoD" => transfer(copy, last(3)),
            "MemcpyPeer" => transfer(peer, last(5)),
            "Memcpy2D" => transfer(rectangle, last(7)),
            "MemcpyToSymbol" => transfer(TransferLayout { destination: None, ..copy }, last(5)),
            "MemcpyFromSymbol" => transfer(TransferLayout { source: None, ..copy }, last(5)),
            "Memcpy3D" | "DrvMemcpy3D" | "Memcpy3DPeer" | "MemcpyParam2D" | "Memset3D" => {
                on(last(1))
            }
            "MemcpyAtoH" | "MemcpyHtoA" | "Memcpy3DBatch" => on(last(4)),
            "Memcpy2DToArray" | "Memcpy2DFromArray" | "MemcpyBatch" => on(last(8)),

            "Memset" | "MemsetD8" => transfer(fill(1), last(3)),
            "MemsetD16" => transfer(fill(2), last(3)),
            "MemsetD32" => transfer(fill(4), last(3)),
            "Memset2D" | "MemsetD2D8" => transfer(fill_2d(1), last(5)),
            "MemsetD2D16" => transfer(fill_2d(2), last(5)),
            "MemsetD2D32" => transfer(fill_2d(4), last(5)),
            _ => Self::default(),
        }
    }

    /// `call` must be a call of the function that this layout describes.
    pub fn read(&self, call: &Invocation) -> Arguments {
        let at = |position| call.word(position);
        let stream = match self.stream {
            Stream::Unknown => None,
            Stream::Null => Some(0),
            Stream::At(position) => Some(at(position)),
            // SAFETY: both structures have the stream there.
            Stream::InConfig => (at(0) != 0).then(|| unsafe { field(at(0) as _, 32) }),
        };
        Arguments {
            stream: stream.map(|it| if it == 0 && self.is_per_thread { PER_THREAD } else { it }),
            event: self.event.map(at).filter(|event| *event != 0),
            launch: self.launch.and_then(|read| read(call)),
            transfer: self.transfer.map(|layout| AskedTransfer {
                is_fill: layout.is_fill,
                source: layout.source.map(at),
                destination: layout.destination.map(at),
                bytes: (at(layout.width) as u64)
                    .saturating_mul(layout.height.map_or(1, at) as u64)
                    .saturating_mul(layout.element_bytes),
            }),
        }
    }
}

fn launch(
    kernel: fn(usize) -> Kernel,
    address: usize,
    blocks: [u32; 3],
    workgroup: [u32; 3],
) -> Option<HipLaunch> {
    let grid = [0, 1, 2].map(|axis| u64::from(blocks[axis]) * u64::from(workgroup[axis]));
    (address != 0).then(|| HipLaunch { kernel: kernel(address), grid, workgroup })
}

/// A `dim3` takes two positions.
fn of_host_function(call: &Invocation) -> Option<HipLaunch> {
    let dim3 = |at| [call.word(at), call.word(at) >> 32, call.word(at + 1)].map(|it| it as u32);
    launch(Kernel::Host, call.word(0), dim3(1), dim3(3))
}

fn of_module<const GRID_IS_IN_WORK_ITEMS: bool>(call: &Invocation) -> Option<HipLaunch> {
    let sizes = |first: usize| [0, 1, 2].map(|axis| call.word(first + axis) as u32);
    let launch = launch(Kernel::Module, call.word(0), sizes(1), sizes(4))?;
    Some(if GRID_IS_IN_WORK_ITEMS {
        HipLaunch { grid: sizes(1).map(u64::from), ..launch }
    } else {
        launch
    })
}

fn of_config(call: &Invocation, kernel: fn(usize) -> Kernel) -> Option<HipLaunch> {
    // SAFETY: both structures start with the grid and the workgroup.
    let [blocks, workgroup] = unsafe { (call.word(0) as *const [[u32; 3]; 2]).as_ref() }?;
    launch(kernel, call.word(1), *blocks, *workgroup)
}
