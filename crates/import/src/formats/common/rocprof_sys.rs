//! What the two formats of rocprof-sys, which was once called Omnitrace, have in common.

use rustc_hash::FxHashMap;
use wavetap_profile::{Call, Frame, Message, Operation, Origin, ProcessId, Span};

use super::nested_frames::NestedFrames;
use crate::frame::{Claim, Import, Input, Richness};
use crate::stack_frames;

/// How the names of the runtimes' functions begin, for frames that name no library.
const RUNTIME_FUNCTIONS: &str = "hip hsa_ amd:: rocr:: roc:: MPI_ PMPI_ MPID MPIR ompi_ opal_ rocprofsys omnitrace start_thread clone";

/// The CPU samples and MPI calls of a rocprof-sys profile.
#[derive(Default)]
pub struct Host {
    frames: NestedFrames,
    known: FxHashMap<(String, String), Frame>,
    /// The calls of collectives that wait for all ranks.
    collectives: Vec<(Call, Operation)>,
}

impl Host {
    /// Adds a frame of a sample. `location` is a library or a source file, perhaps with a line.
    pub fn add_frame(
        &mut self,
        (process, thread): (ProcessId, u32),
        span: Span,
        function: &str,
        location: &str,
        import: &mut Import<'_, '_>,
    ) {
        // A slice of this name encloses all samples of a thread.
        if function.starts_with("samples [") {
            return;
        }
        let frame =
            *self.known.entry((function.to_owned(), location.to_owned())).or_insert_with(|| {
                let names = &mut import.catalog().names;
                let (file, line) = location
                    .rsplit_once(':')
                    .map_or((location, None), |(file, line)| (file, line.parse().ok()));
                let file = Some(file).filter(|file| !["", "??"].contains(file));
                let library = match file {
                    _ if RUNTIME_FUNCTIONS.split(' ').any(|start| function.starts_with(start)) => {
                        Frame::default()
                    }
                    Some(path) if line.is_none() => stack_frames::in_library(path, names),
                    Some(path) => {
                        Frame { origin: stack_frames::origin_of_library(path), ..Frame::default() }
                    }
                    None => Frame { origin: Origin::Package, ..Frame::default() },
                };
                let file = file.filter(|_| line.is_some());
                stack_frames::native(library, function, file, line.filter(|line| *line > 0), names)
            });
        self.frames.add(process, thread, span, frame);
    }

    /// Adds a region as a call if it is an MPI function, and returns whether it was.
    pub fn add_if_mpi(&mut self, call: Call, import: &mut Import<'_, '_>) -> bool {
        let name = &import.catalog().names[call.name];
        let Some(function) =
            name.strip_prefix('P').unwrap_or(name).strip_prefix("MPI_").map(str::to_owned)
        else {
            return false;
        };
        let (call, operation) = (
            Call { name: import.name(&format!("MPI_{function}")), ..call },
            Operation::in_name(&function),
        );
        if operation.waits_for_all()
            && !function.starts_with(['I', 'N'])
            && !function.ends_with("_init")
        {
            self.collectives.push((call, operation));
        }
        import.add_call(call);
        true
    }

    /// The files name no communicators, so collectives are matched by their order among calls of
    /// the same function.
    pub fn finish(mut self, import: &mut Import<'_, '_>) {
        self.frames.finish(import);
        self.collectives.sort_by_key(|(call, _)| (call.process, call.name, call.start_ns));
        for calls in
            self.collectives.chunk_by(|a, b| (a.0.process, a.0.name) == (b.0.process, b.0.name))
        {
            for (&(Call { process, thread, name, start_ns, end_ns, .. }, operation), number) in
                calls.iter().zip(0..)
            {
                let (communicator, sequence, rank) =
                    (Some(name), Some(number), import.catalog()[process].rank);
                let times = Message { called_ns: start_ns, start_ns, end_ns, ..Message::default() };
                import.add_message(Message {
                    process,
                    thread,
                    operation,
                    communicator,
                    sequence,
                    rank,
                    ..times
                });
            }
        }
    }
}

/// A process writes `perfetto-trace-N.proto` and `rocpd-N.db`, where `N` is its pid or its rank.
pub fn claim(input: &Input, richness: Richness) -> Claim {
    let claim = Claim::whole_run("rocprof-sys", input, richness);
    match claim.run.strip_prefix("rocpd") {
        Some(number) => Claim { run: format!("perfetto-trace{number}"), ..claim },
        None => claim,
    }
}
