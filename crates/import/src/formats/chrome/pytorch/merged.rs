//! Traces that were merged from those of several ranks. Each merger marks the rank in the `pid`.

use memchr::memmem;

use crate::json::{Value, has_key};

/// TraceLens and Triton-distributed add this times the rank. Linux has no pid above 2^22.
const RANK_STRIDE: u64 = 100_000_000;

/// The process and rank that an event belongs to.
#[derive(Clone, Copy)]
pub struct Origin {
    /// Only in a merged trace.
    pub label: Option<RankLabel>,
    /// The pid without the merger's rank marking. For GPU work it is the device number.
    pub pid: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RankLabel {
    /// The first number in the label. For SGLang that is the rank in its tensor-parallel group.
    pub rank: u32,
    /// The other numbers, which tell such groups apart.
    group: u32,
}

impl Origin {
    /// From `4100`, `100004100`, SGLang's `"[TP01-DP00] 4100"` or `"rank 1: 4100"`.
    #[inline]
    pub fn of(pid: Value<'_>) -> Self {
        match pid.number::<u64>() {
            Some(pid) if pid < RANK_STRIDE => Self { label: None, pid: Some(pid as u32) },
            Some(pid) => {
                Self::in_rank((pid / RANK_STRIDE).try_into().ok(), Some((pid % RANK_STRIDE) as u32))
            }
            None => Self::labelled(pid.unquoted()).unwrap_or(Self { label: None, pid: None }),
        }
    }

    pub fn in_rank(rank: Option<u32>, pid: Option<u32>) -> Self {
        Self { label: rank.map(|rank| RankLabel { rank, group: 0 }), pid }
    }

    fn labelled(text: &[u8]) -> Option<Self> {
        if let Some(bracketed) = text.strip_prefix(b"[") {
            let (label, rest) = bracketed.split_at(memchr::memchr(b']', bracketed)?);
            let mut parts = numbers(label);
            let rank = parts.next()?;
            let group =
                parts.fold(0_u32, |group, part| group.wrapping_mul(1024).wrapping_add(part));
            return Some(Self {
                label: Some(RankLabel { rank, group }),
                pid: numbers(rest).next(),
            });
        }
        let word = text.windows(4).position(|word| word.eq_ignore_ascii_case(b"rank"))?;
        let mut after = numbers(&text[word..]);
        Some(Self::in_rank(Some(after.next()?), after.next().or(numbers(&text[..word]).next())))
    }
}

/// Whether the start of a trace shows that it was merged.
pub fn is_merged(head: &[u8]) -> bool {
    let is_labelled = |at: usize| {
        let value = head[at..].splitn(2, |byte| *byte == b':').nth(1).unwrap_or_default();
        let value = value.split(|byte| matches!(byte, b',' | b'}')).next().unwrap_or_default();
        Origin::of(Value(value.trim_ascii())).label.is_some()
    };
    has_key(head, "pid_raw") || memmem::find_iter(head, "\"pid\"").take(64).any(is_labelled)
}

fn numbers(text: &[u8]) -> impl Iterator<Item = u32> {
    text.split(|byte| !byte.is_ascii_digit())
        .filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok())
}
