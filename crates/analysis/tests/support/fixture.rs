//! A synthetic program for tests, whose threads launch work on the streams of an MI210.
//!
//! Times are in microseconds. A call takes 5, and work starts no earlier than its call returns.

use std::collections::BTreeMap;

use wavetap_profile::*;
use wavetap_query::{Filter, Selection};

use crate::explain::Supposition;
use crate::summary::{GroupBy, Summarizer, Summary};

const CALL: i64 = 5;

/// The code, the line and the percentage saved of each advice for a loop of these steps.
pub fn advice(step: impl Fn(&mut Program)) -> Vec<(String, Option<u32>, u32)> {
    let advice = Program::of_steps(step).summary().explanation.advice.into_iter();
    advice
        .map(|it| {
            (
                it.code,
                it.source.and_then(|it| it.line),
                (100.0 * it.saving.saving_share).round() as u32,
            )
        })
        .collect()
}

#[derive(Default)]
pub struct Program {
    pub catalog: Catalog,
    pub lane: Lane,
    pub thread: u32,
    pub now: i64,
    pub calls: Vec<Call>,
    pub kernels: Vec<Dispatch>,
    pub transfers: Vec<Transfer>,
    pub ranges: Vec<Range>,
    pub samples: Vec<ThreadSample>,
    pub what_if: Vec<Supposition>,
    /// If there are none, the whole run is recorded.
    pub captures: Vec<Window>,
    collectives: Vec<Collective>,
    messages: Vec<Message>,
    stack: Option<u32>,
    numbers: StackNumbers,
    busy_until: BTreeMap<Option<u32>, i64>,
}

impl Program {
    pub fn new() -> Self {
        let mut program = Self::default();
        program.start_rank(0);
        program
    }

    /// A program that runs `step` 200 times, without ranges.
    pub fn of_steps(step: impl Fn(&mut Self)) -> Self {
        let mut program = Self::new();
        (0..200).for_each(|_| step(&mut program));
        program
    }

    /// Starts a new process with its own GPU, at time 0.
    pub fn start_rank(&mut self, rank: u32) {
        let (key, host) = (rank.to_string(), Some("n1".to_owned()));
        let gpu = self.gpu(rank);
        let process = self.catalog.add_process(Process {
            key,
            host,
            pid: Some(1),
            rank: Some(rank),
            ..Process::default()
        });
        self.lane = Lane { gpu, process, stream: Some(0), queue: None };
        (self.thread, self.now, self.stack) = (1, 0, None);
        (self.numbers, self.busy_until) = Default::default();
    }

    fn gpu(&mut self, number: u32) -> GpuId {
        let (name, arch) = (Some("MI210".to_owned()), Some("gfx90a".to_owned()));
        let gpu = wavetap_topology::Gpu { name, arch, ..Default::default() };
        self.catalog.add_gpu(GpuEntry { key: number.to_string(), gpu, ..GpuEntry::default() })
    }

    /// Continues on a stream of another GPU.
    pub fn on_gpu(&mut self, number: u32) -> &mut Self {
        self.lane.gpu = self.gpu(number);
        self.on(number)
    }

    pub fn on(&mut self, stream: u32) -> &mut Self {
        self.lane.stream = Some(stream);
        self
    }

    /// Sets the stack of later events: a framework function, called from this line of `main.py`.
    pub fn at(&mut self, line: u32) -> &mut Self {
        let frames = [("main.py", "step", line, Origin::Own), ("lib.py", "op", 1, Origin::Runtime)];
        self.stack = frames.into_iter().fold(None, |parent, (file, function, line, origin)| {
            let [file, function] = [file, function].map(|it| Some(self.catalog.names.intern(it)));
            let frame = Frame { file, function, line: Some(line), origin, ..Frame::default() };
            Some(self.numbers.of(self.lane.process, parent, frame, &mut self.catalog.stacks))
        });
        self
    }

    /// Spends time outside any call, without a thread sample.
    pub fn pass(&mut self, time: i64) -> &mut Self {
        self.now += time * 1000;
        self
    }

    /// Spends time outside any call, with a thread sample.
    pub fn spend(&mut self, time: i64, state: ThreadState) -> &mut Self {
        let (start_ns, end_ns) = (self.now, self.pass(time).now);
        let (process, thread, stack) = (self.lane.process, self.thread, self.stack);
        let sample = ThreadSample { process, thread, start_ns, end_ns, ..Default::default() };
        self.samples.push(ThreadSample { state, stack, ..sample });
        self
    }

    pub fn call(&mut self, name: &str, kind: CallKind, time: i64) -> &mut Self {
        let call = Call {
            process: self.lane.process,
            thread: self.thread,
            name: self.catalog.names.intern(name),
            kind,
            start_ns: self.now,
            end_ns: self.pass(time).now,
            correlation: Some(self.calls.len() as u64 + 1),
            stream: self.lane.stream,
            stack: self.stack,
            ..Call::default()
        };
        self.calls.push(call);
        self
    }

    /// Queues work for the last call, and returns its start, end and correlation id.
    fn queue(&mut self, time: i64) -> (Option<i64>, Option<i64>, Option<u64>) {
        let until = self.busy_until.entry(self.lane.stream).or_default();
        let start = (*until).max(self.now);
        *until = start + time * 1000;
        (Some(start), Some(*until), Some(self.calls.len() as u64))
    }

    pub fn launch(&mut self, name: &str, time: i64) -> &mut Self {
        self.call("hipLaunchKernel", CallKind::Launch, CALL);
        let ((start_ns, end_ns, correlation), lane) = (self.queue(time), self.lane);
        let kernel = self.catalog.names.intern(name);
        self.kernels.push(Dispatch {
            lane,
            kernel,
            start_ns,
            end_ns,
            correlation,
            ..Dispatch::default()
        });
        self
    }

    /// Gives the last kernel an operator with two inputs of one type.
    pub fn by(&mut self, operator: &str, shapes: &str, kind: &str) -> &mut Self {
        let [operator, shapes, inputs] = [operator, shapes, &format!("{:?}", [kind; 2])]
            .map(|it| Some(self.catalog.names.intern(it)));
        self.kernels.last_mut().unwrap().caller = Caller { operator, shapes, inputs, step: None };
        self
    }

    pub fn all_reduce(&mut self, time: i64) -> &mut Self {
        let kernel = self.launch("ncclDevKernel", time).kernels.last_mut().unwrap();
        kernel.collective = Some(Operation::AllReduce);
        let Dispatch { lane: Lane { gpu, process, .. }, start_ns, end_ns, .. } = *kernel;
        let operation = Operation::AllReduce;
        self.collectives.push(Collective {
            gpu: Some(gpu),
            process,
            operation,
            start_ns,
            end_ns,
            ..Collective::default()
        });
        self
    }

    /// An `MPI_Barrier` of three ranks, which returns at the time `until`.
    pub fn barrier(&mut self, until: i64) -> &mut Self {
        let (process, thread, start_ns) = (self.lane.process, self.thread, self.now);
        let end_ns = self.call("MPI_Barrier", CallKind::Other, until - start_ns / 1000).now;
        let earlier = self.messages.iter().filter(|it| it.process == process).count();
        self.messages.push(Message {
            process,
            thread,
            operation: Operation::Barrier,
            communicator: Some(self.catalog.names.intern("world")),
            size: Some(3),
            rank: self.catalog[process].rank,
            sequence: Some(earlier as u64),
            called_ns: start_ns,
            start_ns,
            end_ns,
            ..Message::default()
        });
        self
    }

    /// From pageable memory, the call waits for the copy.
    pub fn upload(&mut self, bytes: u64, pageable: bool, time: i64) -> &mut Self {
        self.call("hipMemcpyAsync", CallKind::Other, CALL);
        let ((start_ns, end_ns, correlation), lane) = (self.queue(time), self.lane);
        let (kind, bytes) = (TransferKind::HostToDevice, Some(bytes));
        let copy =
            Transfer { lane, kind, start_ns, end_ns, correlation, bytes, ..Transfer::default() };
        self.transfers.push(Transfer { pageable: Some(pageable), ..copy });
        self.now = end_ns.filter(|_| pageable).unwrap_or(self.now);
        self.calls.last_mut().unwrap().end_ns = self.now;
        self
    }

    /// Makes the current stream wait for the work queued so far on stream `other`.
    pub fn await_stream(&mut self, other: u32) -> &mut Self {
        let (own, event) = (self.lane.stream, Some(self.calls.len() as u64));
        for (function, stream) in [("hipEventRecord", Some(other)), ("hipStreamWaitEvent", own)] {
            let call = self.call(function, CallKind::Other, 1).calls.last_mut().unwrap();
            (call.stream, call.event) = (stream, event);
        }
        let until = self.busy_until.get(&own).max(self.busy_until.get(&Some(other))).copied();
        self.busy_until.extend(until.map(|until| (own, until)));
        self
    }

    /// A call that waits for the stream, and then takes some time.
    pub fn wait(&mut self, function: &str, time: i64) -> &mut Self {
        let until = self.busy_until.get(&self.lane.stream).copied().unwrap_or(0);
        self.call(function, CallKind::Other, (until - self.now).max(0) / 1000 + time)
    }

    pub fn synchronize(&mut self) -> &mut Self {
        self.wait("hipStreamSynchronize", CALL)
    }

    pub fn range(&mut self, name: &str, body: impl FnOnce(&mut Self)) -> &mut Self {
        let (name, start_ns) = (self.catalog.names.intern(name), self.now);
        body(self);
        let (process, thread, end_ns) = (self.lane.process, self.thread, self.now);
        self.ranges.push(Range { process, thread, name, start_ns, end_ns, depth: Some(0) });
        self
    }

    pub fn summary(&mut self) -> Summary {
        self.summary_by(None)
    }

    pub fn summary_by(&mut self, by: Option<GroupBy>) -> Summary {
        let mut summarizer = Summarizer::grouping(by);
        let filter = self.feed(&mut summarizer);
        summarizer.what_if = self.what_if.clone();
        summarizer.finish(&self.catalog, &filter, 2)
    }

    pub fn feed(&mut self, fold: &mut impl Fold) -> Filter {
        let end_ns = self.busy_until.values().fold(self.now, |a, b| a.max(*b));
        let whole = |(process, _)| Window { process, start_ns: 0, end_ns };
        self.catalog.windows = match self.captures.is_empty() {
            true => self.catalog.processes().map(whole).collect(),
            false => self.captures.clone(),
        };
        let mut filter = Selection::default().settle(&self.catalog).unwrap();
        let batches = [
            Batch::Dispatches(&self.kernels),
            Batch::Transfers(&self.transfers),
            Batch::Collectives(&self.collectives),
            Batch::Messages(&self.messages),
            Batch::Calls(&self.calls),
            Batch::Ranges(&self.ranges),
            Batch::ThreadSamples(&self.samples),
        ];
        // Each batch goes to its own fork, as each stored file does.
        for batch in batches {
            let mut fork = fold.fork();
            filter.feed(&[batch], &self.catalog, &mut fork).unwrap();
            fold.merge(fork).unwrap();
        }
        filter
    }
}
