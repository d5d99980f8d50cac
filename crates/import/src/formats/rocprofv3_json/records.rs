//! The records of the document, as rocprofiler-sdk's `cxx/serialization/save.hpp` writes them.
//! Each is known by its own keys, so it is found even if the key of its array is destroyed.

use wavetap_profile::{Dispatch, Span};

use crate::json::{Cursor, Dialect, Fault, Opening, Parsed, Role, TextRange, Value, members};

pub struct Results;

pub enum Record {
    Symbol {
        id: u64,
        name: TextRange,
        registers: Registers,
    },
    Counter {
        id: u64,
        name: TextRange,
    },
    /// The text of a marker.
    Message {
        correlation: u64,
        text: TextRange,
    },
    Event(Event),
}

#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub vgprs: Option<u32>,
    pub agprs: Option<u32>,
    pub sgprs: Option<u32>,
}

pub enum Event {
    Kernel(Box<Kernel>),
    Copy(Box<Copy>),
    /// A call, a marker or something else, as the table of kinds will tell.
    Operation(Operation),
    Sample,
}

pub struct Kernel {
    pub agent: u64,
    pub symbol: u64,
    pub dispatch_id: Option<u64>,
    /// Whether it comes with counters, rather than from the kernel trace.
    pub is_counted: bool,
    /// The id and the value of each instance of its counters.
    pub values: Vec<(u64, f64)>,
    /// Without the GPU, the process and the kernel.
    pub row: Dispatch,
}

pub struct Copy {
    pub source: u64,
    pub destination: u64,
    pub stream: Option<u32>,
    pub correlation: Option<u64>,
    pub span: Span,
    pub bytes: Option<u64>,
}

pub struct Operation {
    pub kind: usize,
    pub operation: usize,
    pub thread: u32,
    pub correlation: Option<u64>,
    pub span: Span,
}

members! {
    Members {
        kind: b"kind",
        operation: b"operation",
        thread: b"thread_id",
        correlation: b"correlation_id",
        start: b"start_timestamp",
        end: b"end_timestamp",
        stream: b"stream_id",
        dispatch_info: b"dispatch_info",
        dispatch_data: b"dispatch_data",
        agent: b"agent_id",
        queue: b"queue_id",
        kernel_id: b"kernel_id",
        dispatch_id: b"dispatch_id",
        scratch: b"private_segment_size",
        lds: b"group_segment_size",
        workgroup: b"workgroup_size",
        grid: b"grid_size",
        source: b"src_agent_id",
        destination: b"dst_agent_id",
        bytes: b"bytes",
        symbol: b"kernel_name",
        formatted_name: b"formatted_kernel_name",
        vgprs: b"arch_vgpr_count",
        agprs: b"accum_vgpr_count",
        sgprs: b"sgpr_count",
        key: b"key",
        value: b"value",
        instruction: b"inst_index",
        records: b"records",
        id: b"id",
        name: b"name",
        is_derived: b"is_derived",
    }
}

impl Dialect for Results {
    type Record = Record;

    fn parse(cursor: &mut Cursor<'_>) -> Result<Parsed<Record>, Fault> {
        let mut members = Members::default();
        let mut next = cursor.first_key()?;
        while let Some(key) = next {
            if matches!(key, b"rocprofiler-sdk-tool" | b"metadata" | b"agents" | b"buffer_records")
            {
                return Ok(Parsed::Container);
            }
            // A key that comes twice is the start of one record joined to the end of another.
            if members.set(key, cursor.value()?) {
                return Err(Fault::Malformed);
            }
            next = cursor.next_key()?;
        }
        members.interpret(cursor).ok_or(Fault::Malformed)
    }

    fn role(key: &[u8], value: Opening) -> Role {
        match (key, value) {
            (b"rocprofiler-sdk-tool" | b"strings", _) => Role::Enter,
            (b"buffer_records" | b"callback_records", Opening::Object) => Role::Enter,
            // Under `strings`, `buffer_records` is the table of kinds.
            (b"metadata" | b"agents" | b"buffer_records", _) => Role::Keep,
            (_, Opening::ArrayOfObjects) => Role::Enter,
            _ => Role::Skip,
        }
    }

    fn starts_record(key: &[u8]) -> bool {
        matches!(key, b"size" | b"thread_id" | b"dispatch_data" | b"record")
    }
}

impl<'a> Members<'a> {
    fn of(object: Value<'a>) -> Self {
        let mut members = Self::default();
        object.members().for_each(|(key, value)| _ = members.set(key, value));
        members
    }

    fn interpret(&self, cursor: &Cursor<'a>) -> Option<Parsed<Record>> {
        let record = if self.dispatch_info.is_present() {
            Record::Event(Event::Kernel(self.kernel(self.stream)?.into()))
        } else if self.dispatch_data.is_present() {
            let kernel = Self::of(self.dispatch_data).kernel(self.stream)?;
            let value = |record: Value<'_>| {
                // The first releases wrap the value in the SDK's own record.
                let wrapped = || record.get("record_counter").get("counter_value").real();
                Some((
                    handle(record.get("counter_id"))?,
                    record.get("value").real().or_else(wrapped)?,
                ))
            };
            let values = self.records.elements().filter_map(value).collect();
            Record::Event(Event::Kernel(Kernel { values, ..kernel }.into()))
        } else if let Some(id) = handle(self.id).filter(|_| self.is_derived.is_present()) {
            Record::Counter { id, name: cursor.place(self.name.unquoted()) }
        } else if self.source.is_present() && self.destination.is_present() {
            Record::Event(Event::Copy(Box::new(Copy {
                source: handle(self.source)?,
                destination: handle(self.destination)?,
                stream: handle(self.stream),
                correlation: self.correlation(),
                span: self.span()?,
                bytes: self.bytes.number(),
            })))
        } else if self.start.is_present() {
            Record::Event(Event::Operation(Operation {
                kind: self.kind.number()?,
                operation: self.operation.number().unwrap_or(0),
                thread: self.thread.number().unwrap_or(0),
                correlation: self.correlation(),
                span: self.span()?,
            }))
        } else if self.instruction.is_present() {
            Record::Event(Event::Sample)
        } else if self.symbol.is_present() {
            let (vgprs, agprs, sgprs) =
                (self.vgprs.number(), self.agprs.number(), self.sgprs.number());
            Record::Symbol {
                id: self.kernel_id.number()?,
                name: cursor.place(self.formatted_name.or(self.symbol).unquoted()),
                registers: Registers { vgprs, agprs, sgprs },
            }
        } else if let Some(correlation) = self.key.number() {
            Record::Message { correlation, text: cursor.place(self.value.unquoted()) }
        } else {
            return Some(Parsed::Unknown);
        };
        Some(Parsed::Record(record))
    }

    fn kernel(&self, stream: Value<'_>) -> Option<Kernel> {
        let info = Self::of(self.dispatch_info);
        let mut row = Dispatch {
            start_ns: self.start.number(),
            end_ns: self.end.number(),
            correlation: self.correlation(),
            grid: ["x", "y", "z"].map(|axis| info.grid.get(axis).number()),
            workgroup: ["x", "y", "z"].map(|axis| info.workgroup.get(axis).number()),
            lds_bytes: info.lds.number(),
            scratch_bytes: info.scratch.number(),
            ..Dispatch::default()
        };
        (row.lane.stream, row.lane.queue) = (handle(stream), handle(info.queue));
        Some(Kernel {
            agent: handle(info.agent)?,
            symbol: info.kernel_id.number()?,
            dispatch_id: info.dispatch_id.number(),
            is_counted: !self.kind.is_present(),
            values: Vec::new(),
            row,
        })
    }

    fn span(&self) -> Option<Span> {
        Some(Span { start: self.start.number()?, end: self.end.number()? })
    }

    fn correlation(&self) -> Option<u64> {
        self.correlation.get("internal").number()
    }
}

/// The number in `{"handle": 16}`.
pub fn handle<T: TryFrom<u64>>(id: Value<'_>) -> Option<T> {
    id.get("handle").number()
}
