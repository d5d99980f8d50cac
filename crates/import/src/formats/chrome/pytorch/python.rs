//! The Python functions and the modules that `with_stack=True` traces, as stacks.

use rustc_hash::FxHashMap;
use wavetap_profile::{Call, Frame, FrameKind, NameId, ProcessId, Span};

use crate::formats::common::nested_frames::NestedFrames;
use crate::frame::Import;
use crate::json::NameCache;
use crate::stack_frames;

#[derive(Default)]
pub struct Python {
    known: NameCache<Frame>,
    frames: NestedFrames,
    /// When the threads of each process wait for a backward pass, and which thread does.
    backward_passes: FxHashMap<ProcessId, Vec<(Span, u32)>>,
    run_backward: Option<NameId>,
    /// Caches joined stacks: a stack that waits for the backward pass, plus a forward operator's
    /// modules.
    joined: FxHashMap<(ProcessId, u32, u32), u32>,
}

impl Python {
    /// `name` is `train.py(12): step`, `nn.Module: Linear_0` or `<built-in function sum>`.
    pub fn add(
        &mut self,
        process: ProcessId,
        thread: u32,
        span: Span,
        name: &[u8],
        import: &mut Import<'_, '_>,
    ) {
        let frame = self.known.get(name, |name| {
            let frame = frame_named(name, import);
            self.run_backward =
                frame.function.filter(|_| name.contains(" run_backward ")).or(self.run_backward);
            frame
        });
        if frame.function == self.run_backward {
            let passes = self.backward_passes.entry(process).or_default();
            passes.insert(passes.partition_point(|it| it.0.start < span.start), (span, thread));
        }
        self.frames.add(process, thread, span, frame);
    }

    /// The stack of `call`. A call in the backward pass gets the stack that waits for that pass,
    /// plus the modules of its forward operator if `forward` gives that operator's thread and time.
    pub fn stack_of(
        &mut self,
        call: &Call,
        forward: impl FnOnce() -> Option<(u32, i64)>,
        import: &mut Import<'_, '_>,
    ) -> Option<u32> {
        let (process, time) = (call.process, call.start_ns);
        let own = self.frames.at(process, call.thread, time, import);
        let waiting =
            self.backward_passes.get(&process).filter(|_| own.is_none()).and_then(|passes| {
                passes[..passes.partition_point(|it| it.0.start <= time)]
                    .last()
                    .filter(|it| time < it.0.end)
            });
        let Some(caller) = waiting.and_then(|it| self.frames.at(process, it.1, time, import))
        else {
            return own;
        };
        let forward =
            forward().and_then(|(thread, time)| self.frames.at(process, thread, time, import));
        let Some(forward) = forward else { return Some(caller) };
        Some(*self.joined.entry((process, caller, forward)).or_insert_with(|| {
            let frames = import.catalog().stacks.frames(process, Some(forward));
            let modules: Vec<_> = frames.filter(|frame| frame.kind == FrameKind::Module).collect();
            modules
                .into_iter()
                .rfold(caller, |parent, module| import.stack(process, Some(parent), module))
        }))
    }

    pub fn finish(self, import: &mut Import<'_, '_>) {
        self.frames.finish(import);
    }
}

fn frame_named(name: &str, import: &mut Import<'_, '_>) -> Frame {
    let names = &mut import.catalog().names;
    if let Some(module) = name.strip_prefix("nn.Module: ") {
        return stack_frames::module(module, names);
    }
    if let Some((place, function)) = name.split_once("): ")
        && let Some((file, line)) = place.rsplit_once('(')
    {
        return stack_frames::python_in_trace(function, file, line.parse().ok(), names);
    }
    // The name of a built-in method is followed by its object's address.
    let builtin = name.strip_prefix("<built-in ").and_then(|rest| rest.split([' ', '>']).nth(1));
    Frame { function: Some(names.intern(builtin.unwrap_or(name))), ..Frame::default() }
}
