//! The events of rocprof: each is a row of one of its tables, with the columns as `args`.

use wavetap_profile::{Dispatch, Span};
use wavetap_topology::RuntimeNode;

use super::super::event::{Event, Writer};
use crate::frame::DeviceId;
use crate::json::{Cursor, Parsed, TextRange, Value, members};

pub struct Rocprof;

pub struct TableEvent {
    pub table: Table,
    pub name: TextRange,
    pub pid: Option<u32>,
    pub thread: u32,
    pub span: Option<Span>,
    pub submitted_ns: Option<i64>,
    pub device: Option<u32>,
    pub stream: Option<u32>,
    pub queue: Option<u32>,
    /// What `device` means.
    pub numbering: fn(u32) -> DeviceId,
}

pub enum Table {
    Markers,
    Calls,
    Copies,
    /// What HIP's runtime says of its commands, kernels among them.
    Operations,
    /// What the profiler says of each kernel: its sizes and registers.
    Kernels(Box<Dispatch>),
}

/// The `pid` of each lane, from rocprofiler's `bin/tblextr.py`.
const MARKER_LANE: u32 = 0;
const COPY_LANE: u32 = 1;
const FIRST_GPU_LANE: u32 = 6;
const FIRST_BARRIER_LANE: u32 = FIRST_GPU_LANE + 512;

members! {
    pub Arguments {
        submitted: b"DispatchNs",
        begin: b"BeginNs",
        end: b"EndNs",
        kernel_name: b"KernelName",
        name: b"Name",
        barriers: b"fbar",
        device: b"gpu-id" | b"dev-id",
        queue: b"queue-id",
        stream: b"stream-id",
        pid: b"pid",
        proc_id: b"proc-id",
        grid: b"grd",
        workgroup: b"wgr",
        lds: b"lds",
        scratch: b"scr",
        vgprs: b"vgpr" | b"arch_vgpr",
        agprs: b"accum_vgpr",
        sgprs: b"sgpr",
    }
}

impl Writer for Rocprof {
    type Arguments<'a> = Arguments<'a>;
    /// `None` for the label of a lane, which is declared whether or not there is such a GPU.
    type Record = Option<TableEvent>;

    const HEADER: &[&str] = &["otherData"];

    #[inline(always)]
    fn set_argument<'a>(arguments: &mut Arguments<'a>, key: &[u8], value: Value<'a>) -> bool {
        arguments.set(key, value)
    }

    fn interpret<'a>(
        event: &Event<'a>,
        arguments: &Arguments<'a>,
        cursor: &Cursor<'a>,
    ) -> Option<Parsed<Option<TableEvent>>> {
        match event.phase.unquoted() {
            b"X" => {}
            b"M" => return Some(Parsed::Record(None)),
            _ => return Some(Parsed::Ignored),
        }
        let lane: u32 = event.pid.number()?;
        let table = match lane {
            _ if arguments.kernel_name.is_present() => Table::Kernels(arguments.dispatch().into()),
            MARKER_LANE => Table::Markers,
            COPY_LANE => Table::Copies,
            FIRST_GPU_LANE..FIRST_BARRIER_LANE => Table::Operations,
            FIRST_BARRIER_LANE.. => return Some(Parsed::Ignored),
            _ => Table::Calls,
        };
        let exact = arguments.begin.number().zip(arguments.end.number());
        let span = exact.map(|(start, end)| Span { start, end });
        if span.is_none() && matches!(table, Table::Markers | Table::Calls) {
            return None;
        }
        let device = arguments.device.number().or(lane.checked_sub(FIRST_GPU_LANE));
        if device.is_none() && matches!(table, Table::Kernels(_)) {
            return None;
        }
        // Older tables have the lane in `pid`.
        let pid = arguments.proc_id.or(arguments.pid).number();
        Some(Parsed::Record(Some(TableEvent {
            name: cursor.place(arguments.kernel_name.or(arguments.name).or(event.name).unquoted()),
            pid: pid.filter(|pid| {
                *pid != lane || arguments.kernel_name.or(arguments.stream).is_present()
            }),
            thread: event.thread(),
            span,
            submitted_ns: arguments.submitted.number(),
            device,
            stream: match table {
                Table::Operations => arguments.stream.or(event.tid).number(),
                _ => arguments.stream.number(),
            },
            queue: arguments.queue.number(),
            numbering: arguments.numbering(),
            table,
        })))
    }
}

impl Arguments<'_> {
    /// rocprof switched from ordinals to nodes at about the time these columns changed. Node 0 is a
    /// CPU.
    fn numbering(&self) -> fn(u32) -> DeviceId {
        if self.barriers.is_present() {
            DeviceId::Ordinal
        } else if self.agprs.or(self.stream).is_present() && self.device.number() != Some(0_u32) {
            |number| DeviceId::RuntimeNode(RuntimeNode(number))
        } else {
            DeviceId::OrdinalOrNode
        }
    }

    /// rocprof gives only the product of the three dimensions.
    fn dispatch(&self) -> Dispatch {
        Dispatch {
            grid: [self.grid.number(), None, None],
            workgroup: [self.workgroup.number(), None, None],
            lds_bytes: self.lds.number(),
            scratch_bytes: self.scratch.number(),
            vgprs: self.vgprs.number(),
            agprs: self.agprs.number(),
            sgprs: self.sgprs.number(),
            ..Dispatch::default()
        }
    }
}
