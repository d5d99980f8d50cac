//! The stacks of a log, and the recorder's samples beside it. Their symbols are looked up here.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_host::Symbols;
use wavetap_profile::units::listed;
use wavetap_profile::{
    Catalog, Finding, Frame, FrameKind, Origin, ProcessId, Severity, Span, Stack, StackNumbers,
    ThreadSample, ThreadState, readable_kernel_name,
};
use wavetap_wire::log::{self, CodeKind, Record, SAMPLES_EXTENSION};

use super::passes::read_log;
use super::{Recording, finding_of, time};
use crate::stack_frames;

/// The stack definitions in a log. They are resolved at its end, so that a slice needs no symbols.
#[derive(Default)]
pub struct Logged {
    pub codes: Vec<log::Code>,
    pub frames: Vec<log::Frame>,
    pub used: Vec<u32>,
}

/// Turns the frames of a process's logs into stacks.
struct Resolver {
    process: ProcessId,
    numbers: StackNumbers,
    /// A kernel's name is also that of the host function through which nvcc launches it.
    kernels: FxHashSet<String>,
    /// The frame of each PyTorch module by class and address, and the instance count of each class.
    modules: FxHashMap<(String, u64), Frame>,
    instances: FxHashMap<String, u32>,
    /// The user's libraries that are gone or have changed.
    missing: BTreeSet<String>,
    /// These three maps belong to the log that is being read.
    codes: FxHashMap<u32, Code>,
    places: FxHashMap<(u32, u64), Rc<[Frame]>>,
    stacks: FxHashMap<u32, u32>,
}

enum Code {
    Library(Frame, Option<Rc<Symbols>>),
    Python(log::Code),
    Module(String),
}

impl Resolver {
    fn add_code(&mut self, code: log::Code, catalog: &mut Catalog) {
        let (id, path) = (code.id, &code.file);
        let code = match code.kind {
            CodeKind::Python => Code::Python(code),
            CodeKind::Module => Code::Module(code.name),
            CodeKind::Library => {
                let frame = stack_frames::in_library(path, &mut catalog.names);
                let symbols = Symbols::open(path, &code.name, frame.origin != Origin::Runtime);
                if symbols.is_none() && frame.origin == Origin::Own {
                    self.missing.insert(path.clone());
                }
                Code::Library(frame, symbols)
            }
        };
        self.codes.insert(id, code);
    }

    fn add_frame(&mut self, logged: log::Frame, catalog: &mut Catalog) -> Option<()> {
        let key = (logged.code, logged.position);
        if !self.places.contains_key(&key) {
            let frames = self.frames_at(key, catalog)?;
            self.places.insert(key, frames.into());
        }
        let mut stack =
            logged.parent.map_or(Some(None), |id| self.stacks.get(&id).copied().map(Some))?;
        for frame in &*self.places[&key] {
            // Consecutive unknown functions of one library become one frame.
            let caller = stack.and_then(|id| catalog.stacks.get(self.process, id));
            if frame.function.is_some() || caller.is_none_or(|caller| caller.frame != *frame) {
                stack = Some(self.numbers.of(self.process, stack, *frame, &mut catalog.stacks));
            }
        }
        self.stacks.insert(logged.id, stack?);
        Some(())
    }

    /// The frames at one code position, outermost first. There is always at least one.
    fn frames_at(
        &mut self,
        (code, position): (u32, u64),
        catalog: &mut Catalog,
    ) -> Option<Vec<Frame>> {
        let names = &mut catalog.names;
        Some(match self.codes.get(&code)? {
            Code::Python(log::Code { name, file, .. }) => {
                let line = position.try_into().ok().filter(|line| *line > 0);
                vec![stack_frames::python(name, file, line, names)]
            }
            Code::Module(class) => {
                vec![*self.modules.entry((class.clone(), position)).or_insert_with(|| {
                    let count = self.instances.entry(class.clone()).or_default();
                    *count += 1;
                    stack_frames::module(&format!("{class}_{}", *count - 1), names)
                })]
            }
            Code::Library(library, symbols) => {
                let found = symbols.iter().flat_map(|symbols| symbols.at(position)).enumerate();
                let frames = found.map(|(depth, it)| {
                    let kind = if depth == 0 { FrameKind::Native } else { FrameKind::Inlined };
                    let is_stub = self.kernels.contains(&*readable_kernel_name(&it.function));
                    let origin = if is_stub { Origin::Runtime } else { library.origin };
                    let library = Frame { kind, origin, ..*library };
                    stack_frames::native(library, &it.function, it.file.as_deref(), it.line, names)
                });
                Some(Vec::from_iter(frames)).filter(|it| !it.is_empty()).unwrap_or(vec![*library])
            }
        })
    }
}

impl Recording<'_, '_> {
    /// Adds the stacks of the log at `path`, and the samples beside it.
    pub(super) fn finish_stacks(&mut self, path: &Path) {
        let (Logged { codes, frames, used }, catalog) =
            (std::mem::take(&mut self.stacks), &mut self.builder.catalog);
        let kernels =
            self.names.values().map(|name| &catalog.names[*name]).filter(|it| it.ends_with(')'));
        let (modules, instances, missing, own_codes, places, stacks) = Default::default();
        let mut resolver = Resolver {
            process: self.process,
            // Stored calls already use the log's stack ids, so new ids start above them.
            numbers: StackNumbers::above(used.iter().max().copied().unwrap_or(0)),
            kernels: kernels.map(str::to_owned).collect(),
            modules,
            instances,
            missing,
            codes: own_codes,
            places,
            stacks,
        };
        codes.into_iter().for_each(|code| resolver.add_code(code, catalog));
        frames.into_iter().for_each(|frame| _ = resolver.add_frame(frame, catalog));
        for id in used {
            let stack =
                resolver.stacks.get(&id).and_then(|it| catalog.stacks.get(self.process, *it));
            stack.into_iter().for_each(|stack| catalog.stacks.add(Stack { id, ..stack }));
        }

        (resolver.codes, resolver.places, resolver.stacks) = Default::default();
        let samples = path.with_extension(SAMPLES_EXTENSION);
        match self.add_samples(&samples, &mut resolver) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                let message = format!(
                    "Its samples end early: {} cannot be read ({error}).",
                    samples.display()
                );
                self.report(Finding::new(Severity::Warning, "stacks_incomplete", message));
            }
            _ => {}
        }
        if !resolver.missing.is_empty() {
            let message = format!(
                "Its stacks lack function names for {}, which changed or disappeared before the \
                 symbols were looked up.",
                listed(&Vec::from_iter(resolver.missing), 4)
            );
            self.report(Finding::new(Severity::Info, "symbols_missing", message));
        }
    }

    fn add_samples(&mut self, path: &Path, resolver: &mut Resolver) -> io::Result<()> {
        // The latest sample of each thread, which the next may extend.
        let mut latest = BTreeMap::new();
        let outcome = read_log(path, |record, _| {
            let catalog = &mut self.builder.catalog;
            match record {
                Record::Code(code) => resolver.add_code(code, catalog),
                Record::Frame(frame) => _ = resolver.add_frame(frame, catalog),
                Record::Notice(notice) => self.report(finding_of(notice)),
                Record::Sampled(sampled) => {
                    let stack = sampled.stack.and_then(|id| resolver.stacks.get(&id).copied());
                    let mut next =
                        ThreadSample { process: self.process, stack, ..sample_of(sampled) };
                    if let Some(earlier) = latest.remove(&sampled.thread) {
                        match joined(earlier, next) {
                            Some(both) => next = both,
                            None => self.add_sample(earlier),
                        }
                    }
                    latest.insert(sampled.thread, next);
                }
                _ => {}
            }
            Ok(())
        });
        latest.into_values().for_each(|sample| self.add_sample(sample));
        outcome
    }

    /// Adds the parts of `sample` that fall within recording windows.
    fn add_sample(&mut self, sample: ThreadSample) {
        let windows = self.windows.within(Span { start: sample.start_ns, end: sample.end_ns });
        windows
            .filter_map(|it| sample.within(it))
            .for_each(|it| self.builder.add_thread_sample(it));
    }
}

fn sample_of(sampled: log::Sampled) -> ThreadSample {
    let state = match sampled {
        log::Sampled { waits_for_gil: true, .. } => ThreadState::WaitingForGil,
        log::Sampled { is_blocked: true, .. } => ThreadState::Blocked,
        log::Sampled { is_collecting: true, .. } => ThreadState::Collecting,
        _ => ThreadState::Running,
    };
    ThreadSample {
        thread: sampled.thread,
        start_ns: time(sampled.start),
        end_ns: time(sampled.start.saturating_add(sampled.duration)),
        samples: Some(sampled.samples),
        state,
        holds_gil: sampled.holds_gil,
        ..ThreadSample::default()
    }
}

fn joined(earlier: ThreadSample, next: ThreadSample) -> Option<ThreadSample> {
    let is_same = (earlier.stack, earlier.state, earlier.holds_gil)
        == (next.stack, next.state, next.holds_gil);
    let samples = Some(earlier.samples?.checked_add(next.samples?)?);
    (is_same && earlier.end_ns == next.start_ns).then_some(ThreadSample {
        end_ns: next.end_ns,
        samples,
        ..earlier
    })
}
