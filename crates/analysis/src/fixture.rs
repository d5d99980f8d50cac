//! A made-up program for tests: one process whose thread gives work to the streams of one GPU.
//!
//! Times are in microseconds. A call takes 5, and work starts 5 after its call at the earliest.

use std::collections::BTreeMap;

use wavetap_profile::*;
use wavetap_query::Selection;

use crate::summary::{GroupBy, Summarizer, Summary};

pub const CALL: i64 = 5;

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
    stack: Option<u32>,
    numbers: StackNumbers,
    busy_until: BTreeMap<Option<u32>, i64>,
}

impl Program {
    pub fn new() -> Self {
        let mut catalog = Catalog::default();
        let gpu = catalog.add_gpu(GpuEntry { key: "a".into(), ..GpuEntry::default() });
        let process = Process { key: "p".into(), pid: Some(1), ..Process::default() };
        let lane =
            Lane { gpu, process: catalog.add_process(process), stream: Some(0), queue: None };
        Self { catalog, lane, thread: 1, ..Self::default() }
    }

    /// What follows happens in a framework's function, which this line of `main.py` has called.
    pub fn at(&mut self, line: u32) -> &mut Self {
        let frames = [("main.py", "step", line, Origin::Own), ("lib.py", "op", 1, Origin::Runtime)];
        self.stack = frames.into_iter().fold(None, |parent, (file, function, line, origin)| {
            let [file, function] = [file, function].map(|it| Some(self.catalog.names.intern(it)));
            let frame = Frame { file, function, line: Some(line), origin, ..Frame::default() };
            Some(self.numbers.of(self.lane.process, parent, frame, &mut self.catalog.stacks))
        });
        self
    }

    /// Spends time outside of calls, of which there is no sample.
    pub fn pass(&mut self, time: i64) -> &mut Self {
        self.now += time * 1000;
        self
    }

    /// The same with a sample.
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

    /// The times and the correlation id of work that the last call has asked for.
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

    /// Waits for the stream.
    pub fn synchronize(&mut self) -> &mut Self {
        let until = self.busy_until.get(&self.lane.stream).copied().unwrap_or(0);
        self.call("hipStreamSynchronize", CallKind::Other, (until - self.now).max(0) / 1000 + CALL)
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
        let end_ns = self.busy_until.values().fold(self.now, |a, b| a.max(*b));
        self.catalog.windows = vec![Window { process: self.lane.process, start_ns: 0, end_ns }];
        let mut filter = Selection::default().settle(&self.catalog).unwrap();
        let mut summarizer = Summarizer::grouping(by);
        let batches = [
            Batch::Dispatches(&self.kernels),
            Batch::Transfers(&self.transfers),
            Batch::Calls(&self.calls),
            Batch::Ranges(&self.ranges),
            Batch::ThreadSamples(&self.samples),
        ];
        // Each goes to a fork of its own, as each stored file does.
        for batch in batches {
            let mut fork = summarizer.fork();
            filter.feed(&[batch], &self.catalog, &mut fork).unwrap();
            summarizer.merge(fork).unwrap();
        }
        summarizer.finish(&self.catalog, &filter, 2)
    }
}
