//! The rows of every table. `docs/store.md` describes them as columns.

/// Declares an enum whose variants are stored and shown as fixed words.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "ts", derive(ts_rs::TS))]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The variant's name in the store, in JSON and in exports.
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            /// The variant whose [`word`](Self::word) this is.
            pub fn from_word(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

mod ceiling;
mod collective;
mod counters;
mod events;
mod finding;
mod gpu;
mod instructions;
mod link;
mod message;
mod process;
mod sample;
mod stack;
mod time;
mod total;

pub use ceiling::{Basis, Ceiling, Roof};
pub use collective::{Collective, Operation};
pub use counters::{CountedDispatch, CounterColumn, Counters, Property};
pub use events::{
    Call, CallKind, Caller, Dispatch, Event, Executor, Lane, Range, Transfer, TransferKind,
    Unfinished,
};
pub use finding::{Finding, Severity};
pub use gpu::{Aliases, GpuEntry, Identity, place};
pub use instructions::{
    CodeObject, Instruction, InstructionTrace, RawStream, StallReason, TraceMethod, Wave,
};
pub use link::{FarEnd, Link, LinkKind};
pub use message::Message;
pub use process::{Process, Run, program_of};
pub use sample::{Quantity, Sample};
pub use stack::{Frame, FrameKind, Origin, Stack, ThreadSample, ThreadState};
pub use time::{Clock, Pause, Span, Window};
pub use total::{Total, TotalOf};
