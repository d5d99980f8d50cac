//! CUDA graphs: each node's kernel, and the call that was captured to create the node.
//!
//! A server captures its graphs at start-up, so they are tracked even while recording is paused.

use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetap_gpu_sys::cuda::{
    CAPTURING, DEVICE_LAUNCH, KERNEL_NODE, KernelNode, SUCCESS, THREADS_STREAM,
};

use super::Cuda;
use super::functions::Function;

use crate::call::{Captures, Role};
use crate::log::{Call, Launches};
use crate::system::{lock, now, thread_id};

/// Captured calls get correlation ids from a separate range, since CUPTI may not be attached to
/// assign any.
const FIRST_CAPTURED_CALL: u64 = 1 << 62;
#[derive(Default)]
pub struct Graphs {
    pub captures: Captures,
    captured_calls: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The streams on which a capture has begun.
    capturing: Vec<Stream>,
    /// By `CUgraph`.
    graphs: FxHashMap<usize, Captured>,
    /// By `CUgraphExec`.
    executables: FxHashMap<usize, Executable>,
}

/// A `CUstream` and, for the per-thread stream, the thread's id.
type Stream = (usize, u32);

#[derive(Default)]
struct Captured {
    /// The correlation id for each `CUgraphNode`.
    calls: FxHashMap<usize, u64>,
    /// The launch count, shared by all executables instantiated from the graph.
    launches: Arc<AtomicU64>,
}

struct Executable {
    nodes: Arc<[Node]>,
    launches: Arc<AtomicU64>,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub function: Option<Function>,
    pub captured_call: Option<u64>,
}

/// The legacy default stream cannot be captured, so here a null stream is the thread's own.
fn stream_of(handle: usize) -> Stream {
    match handle {
        0 | THREADS_STREAM => (THREADS_STREAM, thread_id()),
        _ => (handle, 0),
    }
}

impl Graphs {
    pub fn forget_graph(&self, graph: usize) {
        lock(&self.state).graphs.remove(&graph);
    }

    pub fn forget_executable(&self, executable: usize) {
        lock(&self.state).executables.remove(&executable);
    }

    pub fn count_launch(&self, executable: usize) {
        lock(&self.state).executables.get(&executable).map(|it| it.launches.fetch_add(1, Relaxed));
    }

    /// An executable graph's nodes in creation order, and how often they have been launched.
    pub fn nodes_of(&self, executable: usize) -> Option<(Arc<[Node]>, u64)> {
        let state = lock(&self.state);
        state.executables.get(&executable).map(|it| (it.nodes.clone(), it.launches.load(Relaxed)))
    }
}

impl Cuda {
    /// Whether any stream is being captured. Some driver queries would abort a capture.
    pub(super) fn is_capturing(&self) -> bool {
        self.graphs.captures.any() || self.calls.captures.any()
    }

    pub(super) fn capture_began(&self, stream: usize) {
        lock(&self.graphs.state).capturing.push(stream_of(stream));
        self.graphs.captures.observe(Role::BeginCapture);
        crate::torch::count_capture(self.session, 1);
    }

    /// Also called when `cuStreamEndCapture` fails, since that ends the capture too.
    pub(super) fn capture_ended(&self, stream: usize) {
        let stream = stream_of(stream);
        if lock(&self.graphs.state).capturing.extract_if(.., |it| *it == stream).next().is_some() {
            self.graphs.captures.observe(Role::EndCapture);
            crate::torch::count_capture(self.session, -1);
        }
    }

    /// A launch, a copy or a fill has been accepted while some stream is being captured.
    pub(super) fn submitted(&self, stream: usize) {
        let Some((graph, node)) = self.latest_node(stream_of(stream).0) else { return };
        let correlation = FIRST_CAPTURED_CALL + self.graphs.captured_calls.fetch_add(1, Relaxed);
        lock(&self.graphs.state).graphs.entry(graph).or_default().calls.insert(node, correlation);
        if self.session.wants_operators() {
            crate::torch::log_caller(self.session, correlation, now(), true);
        }
        if self.kernel_of(node).is_some() {
            let call = Call {
                launches: Launches::UnlessCaptured,
                thread: thread_id(),
                correlation: Some(correlation),
                device: self.current_device().map(|known| known.description.id),
                ..Call::default()
            };
            crate::collectives::observe(self.session, &call, true);
        }
    }

    /// The graph that a stream is being captured into, and the node that was just added to it.
    fn latest_node(&self, stream: usize) -> Option<(usize, usize)> {
        let (mut status, mut graph, mut nodes, mut count) = (0, 0, ptr::null(), 0);
        let ask = self.newer_driver.capture_info?;
        let outcome = ask(stream, &mut status, &mut 0, &mut graph, &mut nodes, &mut count);
        // SAFETY: the driver gives that many nodes, which are what the next one will depend on.
        ((outcome, status, count) == (SUCCESS, CAPTURING, 1)).then(|| (graph, unsafe { *nodes }))
    }

    /// The `CUkernel` or the `CUfunction` of a node.
    fn kernel_of(&self, node: usize) -> Option<usize> {
        let (driver, mut kind, mut launch) = (&self.newer_driver, 0, KernelNode::default());
        (driver.node_type?(node, &mut kind) == SUCCESS && kind == KERNEL_NODE).then_some(())?;
        (driver.node_kernel?(node, &mut launch) == SUCCESS).then_some(())?;
        [launch.kernel, launch.function].into_iter().find(|handle| *handle != 0)
    }

    fn nodes_in(&self, graph: usize) -> Option<Vec<usize>> {
        let (list, mut count) = (self.newer_driver.graph_nodes?, 0);
        // SAFETY: without an array it only counts, and then it is given room for that many.
        unsafe {
            (list(graph, ptr::null_mut(), &mut count) == SUCCESS && count > 0).then_some(())?;
            let mut nodes = vec![0; count];
            (list(graph, nodes.as_mut_ptr(), &mut count) == SUCCESS).then_some(nodes)
        }
    }

    /// `executable` has been made from `graph`, or updated from it.
    pub(super) fn instantiated(&self, executable: usize, graph: usize, flags: usize) {
        if flags & DEVICE_LAUNCH != 0 {
            self.session.notice(
                "kernels_missing",
                "The program has made a CUDA graph that kernels can launch. CUPTI reports its kernels \
                 only when the host launches it.",
            );
        }
        let handles = self.nodes_in(graph).unwrap_or_default();
        // SAFETY: the kernel of a node is valid.
        let function = |node: &usize| unsafe { self.function(self.kernel_of(*node)?, ptr::null()) };
        let functions: Vec<_> = handles.iter().map(function).collect();
        let State { graphs, executables, .. } = &mut *lock(&self.graphs.state);
        let Captured { calls, launches } = graphs.entry(graph).or_default();
        let node =
            |(handle, function)| Node { function, captured_call: calls.get(handle).copied() };
        let nodes = handles.iter().zip(functions).map(node).collect();
        executables.insert(executable, Executable { nodes, launches: launches.clone() });
    }
}
