//! The activity buffers that CUPTI fills.
//!
//! CUPTI returns buffers in order, and only once all their work has finished, so one long kernel
//! holds up every later buffer. Buffers are small when launches are rare, and their total size is
//! limited.

use std::collections::VecDeque;
use std::ptr;
use std::sync::Mutex;

use wavetap_gpu_sys::cuda::{Context, SUCCESS};

use super::activity::Reading;
use super::{CUDA, own_profiler, with_cuda};
use crate::system::{lock, now};

/// Buffer sizes are in 8-byte words, since CUPTI needs that alignment. A kernel's record takes 27
/// words.
const SMALL: usize = 512;
const MEDIUM: usize = 16 << 10;
/// Each request holds a launch up: with medium buffers, launches take 2% longer.
const LARGE: usize = 128 << 10;
/// Each thread that launches gets a buffer of its own, so only the first few are large.
const MOST_FOR_LARGE: usize = 6 << 20;
/// Two requests this close together mean that launches come fast.
const FAST_NS: u64 = 40_000_000;
/// When CUPTI holds more than `PILING_UP` bytes we force a flush. Past `MOST` bytes it gets no more
/// buffers.
const PILING_UP: usize = 16 << 20;
const MOST: usize = 24 << 20;
/// Records are logged in batches of this size, which fit the CPU cache.
const RECORDS_AT_ONCE: usize = 256;

#[derive(Default)]
pub struct Buffers(Mutex<State>);

#[derive(Default)]
struct State {
    /// The buffers that CUPTI holds, each with the time it was requested.
    lent: VecDeque<(Vec<u64>, u64)>,
    lent_bytes: usize,
    spare: Vec<Vec<u64>>,
    last_request: u64,
}

impl Buffers {
    /// When the oldest buffer that CUPTI holds was requested. All work launched before then has
    /// been logged.
    pub fn oldest(&self) -> Option<u64> {
        lock(&self.0).lent.front().map(|(_, requested)| *requested)
    }

    pub fn are_piling_up(&self) -> bool {
        lock(&self.0).lent_bytes > PILING_UP
    }

    fn lend(&self, may_refuse: bool) -> Option<(*mut u8, usize)> {
        let (state, time) = (&mut *lock(&self.0), now());
        (!may_refuse || state.lent_bytes < MOST).then_some(())?;
        let mut buffer = match time - std::mem::replace(&mut state.last_request, time) {
            FAST_NS.. => vec![0; SMALL],
            _ if state.lent_bytes >= MOST_FOR_LARGE => vec![0; MEDIUM],
            _ => state.spare.pop().unwrap_or_else(|| vec![0; LARGE]),
        };
        let lent = (buffer.as_mut_ptr().cast(), size_of_val(&buffer[..]));
        state.lent_bytes += lent.1;
        state.lent.push_back((buffer, time));
        Some(lent)
    }

    /// Gives up on the buffers that a forced flush has not brought back.
    pub fn write_off(&self) {
        let state = &mut *lock(&self.0);
        // CUPTI may yet write to them.
        state.lent.drain(..).for_each(std::mem::forget);
        (state.lent_bytes, state.spare) = (0, Vec::new());
    }

    fn is_lent(&self, address: *mut u8) -> bool {
        lock(&self.0).lent.iter().any(|(buffer, _)| buffer.as_ptr().addr() == address.addr())
    }

    /// Returns false if the buffer belongs to another CUPTI client.
    fn take_back(&self, address: *mut u8) -> bool {
        let state = &mut *lock(&self.0);
        let position =
            state.lent.iter().position(|(buffer, _)| buffer.as_ptr().addr() == address.addr());
        let Some((buffer, _)) = position.and_then(|position| state.lent.remove(position)) else {
            return false;
        };
        state.lent_bytes -= size_of_val(&buffer[..]);
        if buffer.len() == LARGE && state.spare.len() < 4 {
            state.spare.push(buffer);
        }
        true
    }
}

/// Without a buffer, CUPTI drops records and counts them.
pub extern "C" fn requested(address: &mut *mut u8, bytes: &mut usize, most_records: &mut usize) {
    /// The CUPTI API version of CUDA 12.9, whose release notes list a fix for a crash when no
    /// buffer is given.
    const SURVIVES_REFUSAL: u32 = 27;
    let cuda = CUDA.get().filter(|cuda| !cuda.session.is_abandoned());
    let lent = cuda.and_then(|cuda| cuda.buffers.lend(cuda.cupti()?.version >= SURVIVES_REFUSAL));
    (*address, *bytes) = lent.unwrap_or((ptr::null_mut(), 0));
    *most_records = 0;
}

/// # Safety
/// `buffer` starts with `used` bytes of activity records.
pub unsafe extern "C" fn completed(
    context: Context,
    stream: u32,
    buffer: *mut u8,
    bytes: usize,
    used: usize,
) {
    let Some(cuda) = CUDA.get().filter(|cuda| !cuda.session.is_abandoned()) else { return };
    if !cuda.buffers.is_lent(buffer) {
        // SAFETY: the caller's promise.
        own_profiler::buffer_handler()
            .inspect(|it| unsafe { it(context, stream, buffer, bytes, used) });
        return;
    }
    with_cuda(|cuda| {
        let Some(cupti) = cuda.cupti() else { return };
        let (mut record, mut reading) = (ptr::null(), Reading::default());
        // SAFETY: the caller's promise.
        unsafe {
            while used > 0 && (cupti.api.next_record)(buffer, used, &mut record) == SUCCESS {
                cuda.read_activity(record, &mut reading);
                if reading.records.len() >= RECORDS_AT_ONCE {
                    cuda.session.log_all(&mut reading.records);
                }
            }
        }
        cuda.session.log_all(&mut reading.records);
        cuda.calls.storm.count(reading.launched_kernels);
        let mut dropped = 0;
        if (cupti.api.dropped_records)(context, stream, &mut dropped) == SUCCESS && dropped > 0 {
            let message =
                "CUPTI had no room for some kernels and copies, and dropped their records.";
            cuda.session.notice("records_dropped", message);
        }
    });
    // SAFETY: it is ours again. Another profiler may have told CUPTI that buffers come zeroed.
    unsafe { buffer.write_bytes(0, used) };
    cuda.buffers.take_back(buffer);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_more_is_lent_past_the_limit_until_some_comes_back() {
        let buffers = Buffers::default();
        let lent: Vec<_> = std::iter::from_fn(|| buffers.lend(true)).collect();
        let bytes: usize = lent.iter().map(|(_, bytes)| bytes).sum();
        assert!((MOST..MOST + LARGE * 8).contains(&bytes) && buffers.are_piling_up());
        assert!(buffers.take_back(buffers.lend(false).unwrap().0));
        assert!(lent.iter().all(|(address, _)| buffers.take_back(*address)));
        assert_eq!(buffers.oldest(), None);
        assert!(buffers.lend(true).is_some());
    }
}
