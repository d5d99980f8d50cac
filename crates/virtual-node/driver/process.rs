//! The driver's state for one process.

use std::collections::BTreeMap;
use std::ffi::{OsStr, c_int};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::contract::{Dispatch, GpuSettings, LEDGER_FILE, SETTINGS_FILE};
use crate::events::Events;
use crate::files::node_folder;
use crate::gpu::Gpu;
use crate::memory::Memory;
use crate::queues::Queues;
use crate::system::Errno;

pub struct Process {
    pub pid: u32,
    pub folder: &'static Path,
    pub gpus: Vec<Gpu>,
    pub events: Events,
    pub memory: Memory,
    pub queues: Queues,
    /// The render minor behind each descriptor that was opened on a render node.
    pub render_minors: Mutex<BTreeMap<c_int, u32>>,
    ledger: Option<File>,
}

/// Null or a leaked `Process`. A forked child leaves its parent's alone, since another thread may
/// have held its locks, and KFD too gives a child nothing of its parent's.
static LATEST: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

impl Process {
    /// The state of this process, if it has opened a device itself.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: see `LATEST`.
        unsafe { LATEST.load(Ordering::Acquire).as_ref() }
            .filter(|process| process.pid == std::process::id())
    }

    pub fn current_or_new() -> &'static Self {
        loop {
            let before = LATEST.load(Ordering::Acquire);
            if let Some(process) = Self::current() {
                return process;
            }
            let new = Box::into_raw(Box::new(Self::read_from_node_folder()));
            // If another thread was quicker, the next round returns its state.
            let _ = LATEST.compare_exchange(before, new, Ordering::AcqRel, Ordering::Acquire);
        }
    }

    pub fn gpu(&self, gpu_id: u32) -> Result<&Gpu, Errno> {
        self.gpus.iter().find(|gpu| gpu.settings.gpu_id == gpu_id).ok_or(Errno::INVALID)
    }

    pub fn append_to_ledger(&self, dispatch: &Dispatch) {
        if let Some(mut ledger) = self.ledger.as_ref() {
            // One write, so that the lines of several processes do not mix.
            let line = format!("{dispatch}\n");
            ledger.write_all(line.as_bytes()).expect("the virtual node's ledger should have room");
        }
    }

    fn read_from_node_folder() -> Self {
        let folder = Path::new(OsStr::from_bytes(node_folder().expect("a virtual node")));
        let settings = fs::read_to_string(folder.join(SETTINGS_FILE))
            .expect("the virtual node should outlive its programs");
        let gpu = |line| Gpu::new(GpuSettings::parse(line).expect("a GPU's settings"));
        Self {
            pid: std::process::id(),
            folder,
            gpus: settings.lines().map(gpu).collect(),
            events: Events::default(),
            memory: Memory::default(),
            queues: Queues::default(),
            render_minors: Mutex::default(),
            ledger: File::options().append(true).open(folder.join(LEDGER_FILE)).ok(),
        }
    }
}
