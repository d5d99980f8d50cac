//! The thread trace of one GPU.

use std::ffi::c_void;

use super::Subject;
use crate::amd::Runtime;
use crate::amd::agents::Agent;
use crate::amd::hsa::{SUCCESS, Status};
use crate::amd::packet::Packet;
use crate::aqlprofile::Aqlprofile;
use crate::aqlprofile::functions::{Att, List, Marker, too_old};
use crate::aqlprofile::memory::{self, Memory};
use crate::assignment::Instructions;
use crate::log::ThreadTrace;
use crate::session::Session;

// `hsa_ven_amd_aqlprofile_parameter_name_t`.
const COMPUTE_UNIT: u32 = 0;
const SHADER_ENGINES: u32 = 5;
const SIMDS: u32 = 8;
const BUFFER_BYTES: u32 = 10;
/// `HSA_STATUS_ERROR_OUT_OF_RESOURCES`, with which a full buffer is still handed over.
const BUFFER_FULL: Status = 0x1008;
/// `HSA_EXTENSION_AMD_AQLPROFILE`.
const AQLPROFILE_EXTENSION: u16 = 0x202;
/// `fromStart` in `aqlprofile_att_codeobj_data_t`.
const LOADED_BEFORE_TRACE: u32 = 1 << 1;

pub struct ThreadTracer {
    functions: Att,
    pub agent: &'static Agent,
    memory: &'static Memory,
    handle: u64,
    /// Start and stop.
    packets: [Packet; 2],
}

impl ThreadTracer {
    pub fn new(
        runtime: &'static Runtime,
        agent: &'static Agent,
        library: Aqlprofile,
        settings: &Instructions,
    ) -> Result<Self, String> {
        let functions = Att::load(library.0).map_err(too_old)?;
        // aqlprofile asks the runtime for aqlprofile's own function table, and aborts if that
        // fails.
        let mut first_function = 0_usize;
        let (size, table) = (size_of::<usize>(), (&raw mut first_function).cast());
        // SAFETY: the runtime copies no more of the table than `size`.
        if unsafe { (runtime.hsa.get_extension_table)(AQLPROFILE_EXTENSION, 1, size, table) }
            != SUCCESS
        {
            return Err("its HSA runtime does not find aqlprofile. Add that library's folder to LD_LIBRARY_PATH".to_owned());
        }
        let memory = Memory::new(runtime.hsa.for_aqlprofile(), agent.handle)?;
        let parameters = [
            [COMPUTE_UNIT, settings.compute_unit],
            [SHADER_ENGINES, settings.shader_engines],
            [SIMDS, settings.simds],
            [BUFFER_BYTES, settings.buffer_bytes.try_into().unwrap_or(u32::MAX)],
        ];
        let (mut handle, mut packets) = (0, [Packet::default(); 2]);
        let (profile, allocate) = (List::new(agent.handle, &parameters), memory::allocate);
        // SAFETY: the parameters outlive the call.
        let status = unsafe {
            (functions.create_packets)(
                &mut handle,
                &mut packets,
                profile,
                allocate,
                memory::release,
                memory::copy,
                memory,
            )
        };
        if status != SUCCESS {
            return Err(format!(
                "aqlprofile refused the thread trace (status {status:#x}). --trace-buffer must fit \
                 into free memory and give each engine at least 128 KiB, on gfx11 less than 512 MiB"
            ));
        }
        Ok(Self { functions, agent, memory, handle, packets: packets.map(|it| it.as_commands()) })
    }

    /// The packet that records a code object's load address in the trace.
    pub fn marker(&self, id: u64, address: u64, size: u64) -> Option<Packet> {
        let marker =
            Marker { id, address, size, agent: self.agent.handle, flags: LOADED_BEFORE_TRACE };
        let (mut packet, create) = (Packet::default(), self.functions.create_marker);
        let status =
            create(&mut packet, &mut 0, marker, memory::allocate, memory::release, self.memory);
        (status == SUCCESS).then(|| packet.as_commands())
    }

    /// The packets before a kernel, and those after it.
    pub fn packets(&self, marker: Option<Packet>) -> (Vec<Packet>, Vec<Packet>) {
        let [start, stop] = self.packets;
        ([start].into_iter().chain(marker).collect(), vec![stop])
    }

    pub fn log(&self, runtime: &Runtime, Subject { dispatch, code_object, .. }: Subject) {
        struct Streams {
            session: &'static Session,
            by_engine: Vec<(u32, u64)>,
            bytes: u64,
        }
        unsafe extern "C" fn add(
            engine: u32,
            data: *const u8,
            bytes: u64,
            all: *mut c_void,
        ) -> Status {
            // SAFETY: `all` is the value below, and the library passes its own copy of the stream.
            let (all, stream) = unsafe {
                (&mut *all.cast::<Streams>(), std::slice::from_raw_parts(data, bytes as usize))
            };
            all.by_engine.push((engine, all.session.log_blob(stream)));
            all.bytes += bytes;
            SUCCESS
        }
        let session = runtime.session;
        let mut all = Streams { session, by_engine: Vec::new(), bytes: 0 };
        // SAFETY: `all` outlives the call.
        let status =
            unsafe { (self.functions.iterate_data)(self.handle, add, (&raw mut all).cast()) };
        if ![SUCCESS, BUFFER_FULL].contains(&status) {
            let message = format!(
                "The GPU reported an error while it wrote a thread trace (status {status:#x}), so \
                 the trace may be incomplete."
            );
            session.notice("not_measured", message);
        }
        let is_full = status == BUFFER_FULL;
        for (shader_engine, stream) in all.by_engine {
            session.log(ThreadTrace { dispatch, code_object, shader_engine, stream, is_full });
        }
        // Flush now, or traces would pile up in memory faster than the disk takes them.
        if all.bytes > 4 << 20 {
            session.flush();
        }
    }
}
