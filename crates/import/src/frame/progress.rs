//! Progress reporting while files are read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counts the bytes of the files on disk as they are read, and tells a listener.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Listener>>);

struct Listener {
    done: AtomicU64,
    total: AtomicU64,
    tell: Box<dyn Fn(u64, u64) + Send + Sync>,
}

impl Progress {
    /// `tell` receives the bytes done and the total bytes. It is called often, from any thread.
    pub fn new(tell: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        let (done, total) = Default::default();
        Self(Some(Arc::new(Listener { done, total, tell: Box::new(tell) })))
    }

    pub(crate) fn start(&self, total: u64) {
        if let Some(listener) = &self.0 {
            listener.done.store(0, Relaxed);
            listener.total.store(total, Relaxed);
        }
    }

    pub(crate) fn advance(&self, bytes: u64) {
        let Some(listener) = &self.0 else { return };
        let (done, total) =
            (listener.done.fetch_add(bytes, Relaxed) + bytes, listener.total.load(Relaxed));
        if total > 0 {
            (listener.tell)(done.min(total), total);
        }
    }
}
