//! The debug annotations that wavetap imports, under each tool's name for them.

use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Begin,
    End,
    Thread,
    Correlation,
    Agent,
    SourceAgent,
    DestinationAgent,
    /// roctracer's number for the GPU.
    Device,
    Queue,
    Stream,
    Operation,
    Bytes,
    Grid,
    Workgroup,
    Lds,
    Scratch,
    Vgprs,
    Agprs,
    Sgprs,
    /// `File` and `Line` describe a sampled frame. `Line` may have the function before an `@`.
    File,
    Line,
    /// `Shapes` and `Types` describe the inputs of a PyTorch operator.
    Shapes,
    Types,
    /// These are only in what wavetap exports.
    Gpu,
    Uuid,
    Graph,
    Code,
}

impl Key {
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"begin_ns" => Self::Begin,
            b"end_ns" => Self::End,
            b"tid" => Self::Thread,
            b"corr_id" | b"correlation" => Self::Correlation,
            b"agent" | b"node_id" => Self::Agent,
            b"src_agent" | b"src_agent_id" => Self::SourceAgent,
            b"dst_agent" | b"dst_agent_id" => Self::DestinationAgent,
            b"device" | b"Agent ID" => Self::Device,
            b"queue" | b"Queue ID" => Self::Queue,
            b"stream_ID" | b"stream_id" | b"stream" => Self::Stream,
            b"op" => Self::Operation,
            b"copy_bytes" | b"bytes" => Self::Bytes,
            b"grid_size" | b"GRD" | b"grid_work_items" => Self::Grid,
            b"workgroup_size" | b"WGR" | b"workgroup" => Self::Workgroup,
            b"group_segment_size" | b"LDS_Block_Size" | b"LDS" | b"lds_bytes" => Self::Lds,
            b"private_segment_size" | b"Scratch_Size" | b"SCR" | b"scratch_bytes" => Self::Scratch,
            b"VGPR_Count" | b"Arch. VGPR" | b"vgprs" => Self::Vgprs,
            b"Accum_VGPR_Count" | b"Accumulation Vgpr" | b"agprs" => Self::Agprs,
            b"SGPR_Count" | b"SGPR" | b"sgprs" => Self::Sgprs,
            b"file" => Self::File,
            b"lineinfo" | b"lineinfo-0" => Self::Line,
            b"Input Dims" => Self::Shapes,
            b"Input type" => Self::Types,
            b"gpu" => Self::Gpu,
            b"uuid" => Self::Uuid,
            b"graph" => Self::Graph,
            b"code" => Self::Code,
            _ => return None,
        })
    }
}

#[derive(Clone)]
pub enum Value {
    Number(i64),
    Text(Rc<str>),
}

#[derive(Default)]
pub struct Arguments(pub Vec<(Key, Value)>);

impl Arguments {
    pub fn get(&self, key: Key) -> Option<&Value> {
        self.0.iter().find(|(own, _)| *own == key).map(|(_, value)| value)
    }

    pub fn number<T: TryFrom<i64>>(&self, key: Key) -> Option<T> {
        match self.get(key)? {
            Value::Number(number) => (*number).try_into().ok(),
            Value::Text(text) => text.parse::<i64>().ok()?.try_into().ok(),
        }
    }

    pub fn text(&self, key: Key) -> Option<&str> {
        match self.get(key)? {
            Value::Number(_) => None,
            Value::Text(text) => Some(text),
        }
    }

    /// A size, which is a total, `8 x 8 x 1`, `(8,8,1)` or `64 (x=8, y=8, z=1)`.
    pub fn dimensions<T: TryFrom<i64> + std::str::FromStr>(&self, key: Key) -> [Option<T>; 3] {
        let Some(text) = self.text(key) else { return [self.number(key), None, None] };
        let axes =
            text.split_once('(').map_or_else(|| text.split('x'), |(_, axes)| axes.split(','));
        let mut sizes = axes.map(|axis| axis.trim_matches(|it: char| !it.is_ascii_digit()));
        std::array::from_fn(|_| sizes.next()?.parse().ok())
    }
}
