//! Links each kernel of a graph replay to the call that was captured for it.
//!
//! A packet does not name its graph node. But nodes captured on one stream run in capture order, so
//! the n-th packet with a given kernel and size is the n-th such node. If identical nodes were
//! captured on several streams, their order is unknown and they are not linked.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::amd::origin::AskedCopy;
use crate::log::{GraphNode, Kernel, Transfer};
use crate::system::lock;

/// A kernel's symbol, as a hash.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Symbol(u64);

impl Symbol {
    pub fn new(name: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        name.strip_suffix(".kd").unwrap_or(name).hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// A kernel with its grid and workgroup.
pub type Shape = (Symbol, [u64; 3], [u32; 3]);

pub enum Node {
    Kernel(Shape),
    Transfer(AskedCopy),
}

#[derive(Default)]
struct Graph {
    /// For each shape: the stream it was captured on (`None` if several), and its calls in order.
    kernels: FxHashMap<Shape, (Option<u32>, Vec<u64>)>,
    kernel_count: u64,
    /// Keyed by the number of kernels captured before the transfer. `None` if several transfers
    /// have the same key.
    transfers: FxHashMap<u64, Option<(u64, AskedCopy)>>,
    has_branches: bool,
    launches: AtomicU64,
}

struct Capture {
    streams: Vec<u32>,
    /// A stream that waits for one of these events joins the capture.
    events: Vec<u64>,
    graph: Graph,
}

#[derive(Default)]
pub struct Graphs {
    captures: Mutex<Vec<Capture>>,
    is_capturing: AtomicBool,
    /// By `hipGraph_t` and by `hipGraphExec_t`.
    known: Mutex<FxHashMap<usize, Arc<Graph>>>,
}

impl Graphs {
    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.is_capturing.load(Acquire)
    }

    fn with_capture_of<T>(&self, stream: u32, body: impl FnOnce(&mut Capture) -> T) -> Option<T> {
        self.is_capturing().then_some(())?;
        lock(&self.captures).iter_mut().find(|it| it.streams.contains(&stream)).map(body)
    }

    pub fn captures(&self, stream: u32) -> bool {
        self.with_capture_of(stream, |_| ()).is_some()
    }

    pub fn begin_capture(&self, stream: u32) {
        let captures = &mut *lock(&self.captures);
        captures.push(Capture {
            streams: vec![stream],
            events: Vec::new(),
            graph: Graph::default(),
        });
        self.is_capturing.store(true, Release);
    }

    /// `graph` is null if the capture has failed.
    pub fn end_capture(&self, stream: u32, graph: usize) {
        let captures = &mut *lock(&self.captures);
        for capture in captures.extract_if(.., |it| it.streams[0] == stream).filter(|_| graph != 0)
        {
            lock(&self.known).insert(graph, Arc::new(capture.graph));
        }
        self.is_capturing.store(!captures.is_empty(), Release);
    }

    pub fn event_recorded(&self, event: u64, stream: u32) {
        self.with_capture_of(stream, |capture| capture.events.push(event));
    }

    pub fn stream_waits(&self, stream: u32, event: u64) {
        let captures = &mut *lock(&self.captures);
        if let Some(capture) = captures.iter_mut().find(|it| it.events.contains(&event))
            && !capture.streams.contains(&stream)
        {
            capture.streams.push(stream);
            capture.graph.has_branches = true;
        }
    }

    pub fn add(&self, stream: u32, call: u64, node: Node) {
        self.with_capture_of(stream, |Capture { graph, .. }| match node {
            Node::Kernel(shape) => {
                let (only_stream, calls) =
                    graph.kernels.entry(shape).or_insert((Some(stream), Vec::new()));
                *only_stream = only_stream.filter(|only| *only == stream);
                calls.push(call);
                graph.kernel_count += 1;
            }
            Node::Transfer(copy) => {
                // The pieces of this copy cannot be merged by their call, since all nodes of a
                // replay share one call.
                let copy =
                    AskedCopy { transfer: Transfer { whole_call: false, ..copy.transfer }, ..copy };
                let place = graph.transfers.entry(graph.kernel_count);
                place.and_modify(|earlier| *earlier = None).or_insert(Some((call, copy)));
            }
        });
    }

    /// `new` is a clone or an instance of `graph`, or has been updated to it.
    pub fn derive(&self, new: usize, graph: usize) {
        let known = &mut *lock(&self.known);
        match known.get(&graph).cloned() {
            Some(graph) => known.insert(new, graph),
            None => known.remove(&new),
        };
    }

    pub fn forget(&self, handle: usize) {
        lock(&self.known).remove(&handle);
    }

    /// Counts a launch, so that all ranks agree on its number whenever they began to record.
    pub fn launch(&self, instance: usize, is_recorded: bool) -> Option<Arc<Replay>> {
        let graph = lock(&self.known).get(&instance).cloned()?;
        let number = graph.launches.fetch_add(1, Relaxed);
        is_recorded.then(|| Arc::new(Replay { graph, number, progress: Mutex::default() }))
    }
}

/// One launch of a graph.
pub struct Replay {
    graph: Arc<Graph>,
    number: u64,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    by_shape: FxHashMap<Shape, usize>,
    kernels: u64,
    /// Whether a transfer has come since the last kernel.
    has_transfer: bool,
}

impl Replay {
    pub fn next_kernel(&self, symbol: Symbol, kernel: &Kernel) -> Option<GraphNode> {
        let (shape, progress) =
            ((symbol, kernel.grid, kernel.workgroup), &mut *lock(&self.progress));
        (progress.kernels, progress.has_transfer) = (progress.kernels + 1, false);
        let (only_stream, calls) = self.graph.kernels.get(&shape)?;
        let seen = progress.by_shape.entry(shape).or_default();
        *seen += 1;
        let captured = *calls.get(*seen - 1).filter(|_| only_stream.is_some())?;
        Some(GraphNode { captured, replay: self.number })
    }

    /// HIP may split a copy into several pieces. The first piece is given all the bytes.
    pub fn next_transfer(&self, is_fill: bool) -> Option<(GraphNode, AskedCopy)> {
        let progress = &mut *lock(&self.progress);
        let (captured, mut copy) = (*self.graph.transfers.get(&progress.kernels)?)?;
        (!self.graph.has_branches && copy.transfer.fill == is_fill).then_some(())?;
        if std::mem::replace(&mut progress.has_transfer, true) {
            copy.transfer.bytes = Some(0);
        }
        Some((GraphNode { captured, replay: self.number }, copy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_kernels_are_told_apart_by_order_unless_they_are_on_several_streams() {
        let (graphs, kernel) = (Graphs::default(), Kernel::default());
        let node = |name| Node::Kernel((Symbol::new(name), kernel.grid, kernel.workgroup));
        graphs.begin_capture(1);
        graphs.event_recorded(9, 1);
        graphs.stream_waits(2, 9);
        for (stream, call, name) in
            [(1, 10, "a"), (2, 11, "b"), (1, 12, "a"), (1, 13, "c"), (2, 14, "c"), (3, 15, "a")]
        {
            graphs.add(stream, call, node(name));
        }
        graphs.end_capture(1, 100);
        graphs.derive(200, 100);
        graphs.forget(100);
        assert!(!graphs.is_capturing() && graphs.launch(200, false).is_none());

        let replay = graphs.launch(200, true).unwrap();
        let nodes = ["b.kd", "a.kd", "c.kd", "a.kd", "a.kd"]
            .map(|name| replay.next_kernel(Symbol::new(name), &kernel));
        assert_eq!(
            nodes.map(|it| it.map(|it| it.captured)),
            [Some(11), Some(10), None, Some(12), None]
        );
        assert_eq!(nodes[0].unwrap().replay, 1);
    }
}
