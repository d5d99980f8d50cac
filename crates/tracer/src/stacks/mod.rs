//! The stack from which the program makes a call.
//!
//! Each thread caches its stack ids by hash. So a call from a known location costs one walk of the
//! frames, and takes no lock that another thread writes.

pub mod backward;

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use wavetap_stacks::python::{Interpreter, Reader};
use wavetap_stacks::{Libraries, LibraryOrigin, NativeStack, OwnMemory, Registers, Tree};

use crate::call::Role;
use crate::log::StackUsed;
use crate::session::Session;
use crate::system::lock;

/// Any call that takes this long has a stack.
const SLOW_NS: u64 = 100_000;
/// In a Python program, a thread that launches only from a framework's native code is unwound once
/// in this many launches, to check that this is still so.
const RECHECK_PERIOD: u32 = 64;
/// How many stacks a thread remembers.
const MOST_KNOWN: usize = 1 << 16;

/// How much of its stack a call is recorded with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The whole stack, but only if the call was slow.
    IfSlow,
    /// Enough to find the user's source line. Under Python, the frameworks' native frames are left
    /// out.
    Line,
    Whole,
}

impl Detail {
    /// For a function of HIP or CUDA.
    pub fn of(function: &str, role: Role) -> Self {
        const WHOLE: [&str; 8] = [
            "Memcpy",
            "Synchronize",
            "Malloc",
            "Alloc",
            "Free",
            "HostRegister",
            "MemCreate",
            "MemMap",
        ];
        if role.launches() || function.contains("Memset") {
            Self::Line
        } else if WHOLE.iter().any(|word| function.contains(word)) {
            Self::Whole
        } else {
            Self::IfSlow
        }
    }
}

/// What a session knows of stacks.
pub struct Stacks {
    code: RwLock<Code>,
    /// The stack tree, and the ids of the stacks that calls have referred to.
    tree: Mutex<(Tree, FxHashSet<u32>)>,
    backward: backward::Backward,
}

struct Code {
    libraries: Libraries,
    /// The value of [`LOADS`] when the libraries were last listed.
    loads: u64,
    interpreter: Option<Interpreter>,
}

impl Default for Stacks {
    fn default() -> Self {
        let code =
            Code { libraries: Libraries::of("/proc/self".into()), loads: 0, interpreter: None };
        Self { code: RwLock::new(code), tree: Mutex::default(), backward: Default::default() }
    }
}

/// Rises with each library that is loaded.
static LOADS: AtomicU64 = AtomicU64::new(1);

pub fn library_loaded() {
    LOADS.fetch_add(1, Relaxed);
}

#[derive(Default)]
struct Thread {
    /// The session's address and the value of [`LOADS`] for which the other fields are valid.
    valid_for: (usize, u64),
    bounds: Range<u64>,
    native: NativeStack,
    python: Option<Reader>,
    /// Stack ids by hash. `None` for a Python stack that calls the user's own native code, and so
    /// must be unwound.
    known: FxHashMap<u64, Option<u32>>,
    /// How many more launches go without a stack.
    skipped_launches: u32,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

/// The id of the calling thread's stack, for a call that took `duration`.
#[inline]
pub fn of_call(session: &Session, detail: Detail, duration: u64) -> Option<u32> {
    match detail {
        _ if !session.wants_stacks() => None,
        Detail::IfSlow if duration < SLOW_NS => None,
        Detail::Line => with_thread(session, |thread| thread.line(session)),
        _ => with_thread(session, |thread| thread.whole(session)),
    }
}

/// The id of the calling thread's Python frames, if it has any.
fn of_python(session: &Session) -> Option<u32> {
    with_thread(session, |thread| {
        thread.native.clear();
        let hash = thread.python_hash().map(|hash| !hash)?;
        thread.id_of(hash, session)
    })
}

/// Gives `None` on a thread that is ending, and in a signal handler that has interrupted `body`.
fn with_thread(session: &Session, body: impl FnOnce(&mut Thread) -> Option<u32>) -> Option<u32> {
    let run = |thread: &RefCell<Thread>| {
        let thread = &mut *thread.try_borrow_mut().ok()?;
        let state = (std::ptr::from_ref(session).addr(), LOADS.load(Relaxed));
        if thread.valid_for != state {
            thread.renew(state, session);
        }
        thread.read_python();
        body(thread)
    };
    THREAD.try_with(run).ok()?
}

impl Stacks {
    fn code(&self) -> RwLockReadGuard<'_, Code> {
        self.code.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change_code<T>(&self, change: impl FnOnce(&mut Code) -> T) -> T {
        change(&mut self.code.write().unwrap_or_else(PoisonError::into_inner))
    }

    /// Logs the stack that `add` adds, before any other thread can have its id.
    fn define(&self, session: &Session, add: impl FnOnce(&mut Tree) -> Option<u32>) -> Option<u32> {
        let (tree, used) = &mut *lock(&self.tree);
        let id = add(tree);
        tree.definitions
            .extend(id.filter(|id| used.insert(*id)).map(|frame| StackUsed { frame }.into()));
        session.log_all(&mut tree.definitions);
        if tree.is_full() {
            session.notice("stacks_incomplete", wavetap_stacks::TOO_MANY_STACKS);
        }
        id
    }
}

impl Thread {
    #[cold]
    fn renew(&mut self, state: (usize, u64), session: &Session) {
        let interpreter = session.stacks.change_code(|code| {
            if std::mem::replace(&mut code.loads, state.1) != state.1 {
                code.libraries.refresh();
                // SAFETY: only the interpreter's own variables are read.
                let found = code.libraries.interpreter(&mut unsafe { OwnMemory::new(0..u64::MAX) });
                let report = |reason: &String| session.notice("stacks_incomplete", reason);
                code.interpreter = found.and_then(|found| found.inspect_err(report).ok());
            }
            code.interpreter.clone()
        });
        if self.bounds.is_empty() {
            self.bounds = crate::system::stack_bounds();
        }
        (self.valid_for, self.python) = (state, interpreter.map(Reader::new));
        self.known.clear();
    }

    fn read_python(&mut self) {
        let Some(python) = &mut self.python else { return };
        python.frames.clear();
        let Interpreter { is_initialized, this_thread_state, .. } = python.interpreter;
        // SAFETY: both functions take nothing and need no lock. Until the interpreter ends, only a
        // thread itself changes its frames, and they keep all that is read alive.
        unsafe {
            let call = |address| std::mem::transmute::<u64, extern "C" fn() -> u64>(address)();
            if call(is_initialized) as u32 != 0 {
                python.read(call(this_thread_state), &mut OwnMemory::new(4096..u64::MAX));
            }
        }
    }

    fn python_hash(&self) -> Option<u64> {
        let frames = &self.python.as_ref()?.frames;
        (!frames.is_empty()).then(|| FxBuildHasher.hash_one(frames))
    }

    fn line(&mut self, session: &Session) -> Option<u32> {
        let Some(hash) = self.python_hash() else { return self.line_without_python(session) };
        match self.known.get(&hash) {
            Some(Some(id)) => return Some(*id),
            Some(None) => return self.whole(session),
            None => self.unwind(session),
        }
        if self.has_own_code(session) {
            self.known.insert(hash, None);
            return self.id_of_unwound(session);
        }
        self.native.clear();
        self.id_of(hash, session)
    }

    fn line_without_python(&mut self, session: &Session) -> Option<u32> {
        if self.python.is_none() {
            return self.whole(session);
        }
        if let Some(left) = self.skipped_launches.checked_sub(1) {
            self.skipped_launches = left;
            return backward::stack(session);
        }
        self.unwind(session);
        if self.has_own_code(session) {
            return self.id_of_unwound(session);
        }
        self.skipped_launches = RECHECK_PERIOD;
        backward::stack(session)
    }

    fn whole(&mut self, session: &Session) -> Option<u32> {
        self.unwind(session);
        let is_frameworks =
            self.python.is_some() && self.python_hash().is_none() && !self.has_own_code(session);
        is_frameworks
            .then(|| backward::stack(session))
            .flatten()
            .or_else(|| self.id_of_unwound(session))
    }

    #[inline(never)]
    fn unwind(&mut self, session: &Session) {
        let start = Registers::here();
        // The size of a coroutine's stack is not known, so that cannot be read safely.
        if !self.bounds.contains(&start.stack) {
            return self.native.clear();
        }
        // SAFETY: it is the part of this thread's stack that is in use.
        let mut stack = unsafe { OwnMemory::new(start.stack..self.bounds.end) };
        let outcome = self.native.try_unwind(start, &session.stacks.code().libraries, &mut stack);
        if outcome.is_err() {
            session
                .stacks
                .change_code(|code| self.native.unwind(start, &mut code.libraries, &mut stack));
        }
    }

    fn has_own_code(&self, session: &Session) -> bool {
        let libraries = &session.stacks.code().libraries;
        let mut used = self.native.frames.iter().filter_map(|frame| libraries.at(frame.address));
        used.any(|library| library.origin == LibraryOrigin::Own)
    }

    fn id_of_unwound(&mut self, session: &Session) -> Option<u32> {
        let step = |hash, frame: &wavetap_stacks::NativeFrame| {
            FxBuildHasher.hash_one((hash, frame.address))
        };
        let hash = self.native.frames.iter().fold(self.python_hash().unwrap_or(1), step);
        self.id_of(hash, session)
    }

    /// The id of the frames that have been read, which have this hash.
    fn id_of(&mut self, hash: u64, session: &Session) -> Option<u32> {
        self.known.get(&hash).copied().flatten().or_else(|| {
            if self.known.len() >= MOST_KNOWN {
                self.known.clear();
            }
            let (stacks, python) = (&session.stacks, self.python.as_ref().map(|it| &it.frames[..]));
            let libraries = &stacks.code().libraries;
            let id = stacks.define(session, |tree| {
                tree.add(&self.native, python.unwrap_or_default(), libraries)
            })?;
            self.known.insert(hash, Some(id));
            Some(id)
        })
    }
}
