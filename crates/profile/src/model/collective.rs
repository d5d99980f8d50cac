//! Communication between GPUs, as NCCL and RCCL do it.

use serde::{Deserialize, Serialize};

use crate::{Dispatch, Event, GpuId, NameId, ProcessId, Span};

/// One rank's part in a collective: the call, the kernel that carried it out, or both.
///
/// Grouped calls may share one kernel, and then have the same times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collective {
    pub process: ProcessId,
    pub gpu: Option<GpuId>,
    pub operation: Operation,
    /// The size of the larger buffer, which is how nccl-tests counts.
    pub bytes: Option<u64>,
    /// A name that is the same in all ranks of the communicator.
    pub communicator: Option<NameId>,
    /// How many ranks the communicator has.
    pub size: Option<u32>,
    /// Its index among the collectives on the communicator. Sends and receives are numbered
    /// separately, for each peer.
    pub sequence: Option<u64>,
    /// If a graph launched it, the number of earlier launches of that graph. The other fields then
    /// describe the captured call.
    pub replay: Option<u64>,
    /// The root or the peer, as a rank of the communicator.
    pub peer: Option<u32>,
    pub called_ns: Option<i64>,
    /// When the kernel began.
    pub start_ns: Option<i64>,
    /// When the kernel ended.
    pub end_ns: Option<i64>,
    /// The correlation id of the kernel and of its launch.
    pub correlation: Option<u64>,
}

impl Collective {
    /// This call, with the GPU, the times and the correlation id of its kernel.
    pub fn carried_out_by(self, kernel: &Dispatch) -> Self {
        let Dispatch { lane, start_ns, end_ns, correlation, collective, .. } = *kernel;
        let operation = match self.operation {
            Operation::Unknown => collective.unwrap_or_default(),
            known => known,
        };
        let (process, gpu) = (lane.process, Some(lane.gpu));
        Self { process, gpu, operation, start_ns, end_ns, correlation, ..self }
    }
}

words! {
    /// What a [`Collective`] does.
    Operation {
        /// Every rank gets the sum of all.
        AllReduce = "all_reduce",
        /// Every rank gets the pieces of all.
        AllGather = "all_gather",
        /// Every rank gets one piece of the sum.
        ReduceScatter = "reduce_scatter",
        /// Every rank sends a piece to every other.
        AllToAll = "all_to_all",
        /// Every rank waits for all.
        Barrier = "barrier",
        /// Every rank gets the root's buffer.
        Broadcast = "broadcast",
        /// The root gets the sum of all.
        Reduce = "reduce",
        /// The root gets the pieces of all.
        Gather = "gather",
        /// Every rank gets one piece of the root's buffer.
        Scatter = "scatter",
        /// To one peer.
        Send = "send",
        /// From one peer.
        Receive = "recv",
        /// Sends or receives, in one kernel.
        SendReceive = "send_recv",
        /// Calls of several kinds, in one kernel.
        Group = "group",
        /// Only the kernel is known, and its name does not tell.
        #[default]
        Unknown = "unknown",
    }
}

impl Operation {
    /// Infers the operation from the name of a kernel, a function or a PyTorch collective.
    pub fn in_name(name: &str) -> Self {
        // A longer word comes before the words that it contains.
        const WORDS: [(&str, Operation); 15] = [
            ("allreduce", Operation::AllReduce),
            ("crossdevicereduce", Operation::AllReduce),
            ("allgather", Operation::AllGather),
            ("reducescatter", Operation::ReduceScatter),
            ("alltoall", Operation::AllToAll),
            ("barrier", Operation::Barrier),
            ("broadcast", Operation::Broadcast),
            ("bcast", Operation::Broadcast),
            ("sendrecv", Operation::SendReceive),
            ("coalesced", Operation::Group),
            ("reduce", Operation::Reduce),
            ("gather", Operation::Gather),
            ("scatter", Operation::Scatter),
            ("send", Operation::Send),
            ("recv", Operation::Receive),
        ];
        let name = name.replace("(anonymous namespace)", "");
        let name = name.split('(').next().unwrap_or_default().replace('_', "").to_lowercase();
        WORDS.iter().find(|(word, _)| name.contains(word)).map_or(Self::Unknown, |(_, it)| *it)
    }

    /// The operation of a kernel that carries out both `self` and `other`.
    pub fn with(self, other: Self) -> Self {
        match (self.is_between_peers(), other.is_between_peers()) {
            _ if self == other => self,
            (true, true) => Self::SendReceive,
            _ => Self::Group,
        }
    }

    /// Whether only two ranks take part, so that the other ranks have no matching operation.
    pub fn is_between_peers(self) -> bool {
        matches!(self, Self::Send | Self::Receive | Self::SendReceive)
    }

    /// Whether no rank can finish it before all have begun.
    pub fn waits_for_all(self) -> bool {
        use Operation::*;
        matches!(self, AllReduce | AllGather | ReduceScatter | AllToAll | Barrier)
    }

    /// The share of [`Collective::bytes`] that must cross the busiest link among `ranks`. These
    /// are the factors of nccl-tests (`doc/PERFORMANCE.md`), which make the rates of all
    /// operations comparable with the links' own.
    pub fn bus_factor(self, ranks: Option<u32>) -> Option<f64> {
        use Operation::*;
        let others = || ranks.filter(|n| *n > 1).map(|n| f64::from(n - 1) / f64::from(n));
        match self {
            AllReduce => others().map(|share| 2.0 * share),
            AllGather | ReduceScatter | AllToAll | Gather | Scatter => others(),
            Broadcast | Reduce | Send | Receive | SendReceive => (ranks != Some(1)).then_some(1.0),
            Barrier | Group | Unknown => None,
        }
    }
}

impl Event for Collective {
    fn process(&self) -> ProcessId {
        self.process
    }
    #[inline]
    fn span(&self) -> Option<Span> {
        Some(Span { start: self.start_ns?, end: self.end_ns? })
    }
    fn map_times(&mut self, map: impl Fn(i64) -> i64) {
        for time in [&mut self.called_ns, &mut self.start_ns, &mut self.end_ns] {
            *time = time.map(&map);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Operation::{self, *};

    #[test]
    fn names_tell_the_operation_where_they_can() {
        for (name, operation) in [
            ("ncclKernel_AllReduce_RING_LL_Sum_float(ncclDevComm*)", AllReduce),
            ("ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL", ReduceScatter),
            ("ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t", SendReceive),
            ("ncclDevKernel_Generic(ncclDevComm*, ReduceArguments)", Unknown),
            ("_allgather_base", AllGather),
            ("allgather_into_tensor_coalesced", AllGather),
            ("nccl:all_to_all", AllToAll),
            ("ncclBcast", Broadcast),
        ] {
            assert_eq!(Operation::in_name(name), operation, "{name}");
        }
    }

    #[test]
    fn bus_factors_are_those_of_nccl_tests() {
        let factors = [AllReduce, AllGather, Broadcast, Barrier].map(|it| it.bus_factor(Some(8)));
        assert_eq!(factors, [Some(1.75), Some(0.875), Some(1.0), None]);
        assert_eq!([Some(1), None].map(|ranks| AllReduce.bus_factor(ranks)), [None, None]);
    }
}
