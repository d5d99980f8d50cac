//! Samples all threads of one process.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use wavetap_stacks::python::Reader;
use wavetap_stacks::{Libraries, NativeStack, ProcessMemory, TOO_MANY_STACKS, Tree};
use wavetap_wire::log::{Notice, Record, Sampled};
use wavetap_wire::now;

use crate::stretches::Stretch;
use crate::task::{Activity, Task};
use crate::timer::{AsItWas, Snapshot, Timer};

/// How often the process's threads are listed, and how often its libraries.
const THREADS_PERIOD_NS: u64 = 10_000_000;
const LIBRARIES_PERIOD_NS: u64 = 2_000_000_000;
/// A sleeping thread is checked again after 1/`SLEEP_DIVISOR` of the time it has slept, and after
/// at most `MOST_SKIPPED_PERIODS` periods. Most threads of a large program sleep nearly always.
const SLEEP_DIVISOR: u64 = 16;
const MOST_SKIPPED_PERIODS: u64 = 16;
/// A thread that has slept this long gives up its timer.
const TIMER_KEPT_NS: u64 = 500_000_000;
/// How many times to try reading a running thread's Python frames, which may change during a read.
const PYTHON_TRIES: usize = 3;

pub struct Sampler {
    threads: BTreeMap<u32, Thread>,
    process: Process,
    next_round: u64,
    next_listing: u64,
    next_libraries: u64,
}

struct Process {
    folder: PathBuf,
    period: u64,
    memory: ProcessMemory,
    libraries: Libraries,
    python: Option<Reader>,
    native: NativeStack,
    /// The stack tree. Its `definitions` also hold all other records that wait to be logged.
    tree: Tree,
    /// Whether the system forbids timers.
    lacks_timers: bool,
    notices: Vec<String>,
}

struct Thread {
    id: u32,
    task: Task,
    is_tracers: bool,
    /// The address of the thread's `PyThreadState`.
    python_state: Option<u64>,
    timer: Option<Timer>,
    /// When the timer last fired.
    fired: u64,
    /// When to check the thread next. `asleep_since` is when it went to sleep.
    next_look: u64,
    asleep_since: u64,
    /// [`Task::turns`] at the last check, if the thread was asleep then.
    turns: Option<u64>,
    stretch: Stretch,
}

impl Sampler {
    /// Fails if this user may not read the memory of the process.
    pub fn attach(pid: u32, period: Duration) -> io::Result<Self> {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let process = Process {
            period: period.as_nanos().clamp(1, 1 << 40) as u64,
            memory: ProcessMemory::open(&folder)?,
            libraries: Libraries::of(folder.clone()),
            folder,
            python: None,
            native: NativeStack::default(),
            tree: Tree::default(),
            lacks_timers: false,
            notices: Vec::new(),
        };
        Ok(Self {
            threads: BTreeMap::new(),
            process,
            next_round: 0,
            next_listing: 0,
            next_libraries: 0,
        })
    }

    /// Samples for one period.
    pub fn run_once(&mut self) {
        // A timer's sample is joined with Python's frames, which must be read before they change.
        while let Some(rest) = self.next_round.checked_sub(now()) {
            let in_python = || self.threads.values().filter(|thread| thread.python_state.is_some());
            Timer::wait_for_any(
                in_python().filter_map(|it| it.timer.as_ref()),
                Duration::from_nanos(rest),
            );
            let in_python = self.threads.values_mut().filter(|it| it.python_state.is_some());
            in_python.for_each(|thread| self.process.take_snapshots(thread));
        }
        let (started, period) = (now(), self.process.period);
        if started >= self.next_listing {
            self.list(started);
        }
        for thread in self.threads.values_mut().filter(|thread| !thread.is_tracers) {
            self.process.take_snapshots(thread);
            if now() >= thread.next_look {
                self.process.look_at(thread);
            }
        }
        if self.process.tree.is_full() {
            self.process.notice(TOO_MANY_STACKS.to_owned());
        }
        // With very many threads, sample less often, so that the sampler uses at most half a core.
        let due =
            if started < self.next_round + period { self.next_round } else { started } + period;
        self.next_round = due.max(2 * now() - started);
    }

    /// Stops the timers and ends all open stretches, until the next [`run_once`](Self::run_once).
    pub fn pause(&mut self) {
        std::mem::take(&mut self.threads).into_values().for_each(|it| self.process.finish(it));
        self.next_listing = 0;
    }

    /// False once the process has ended, or runs another program.
    pub fn is_alive(&self) -> bool {
        self.process.memory.exists()
    }

    /// The records since the last call.
    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.process.tree.definitions)
    }

    fn list(&mut self, time: u64) {
        let process = &mut self.process;
        process.memory.forget();
        if time >= self.next_libraries {
            self.next_libraries = time + LIBRARIES_PERIOD_NS;
            process.libraries.refresh();
            if process.python.is_none() {
                // The tracer reports an interpreter that cannot be read.
                let interpreter = process.libraries.interpreter(&mut process.memory);
                process.python = interpreter.and_then(Result::ok).map(Reader::new);
            }
        }
        let python = process.python.as_ref().map(|it| it.interpreter.threads(&mut process.memory));
        // A starting thread's state still has its parent's id. It comes first in the list, so the
        // parent's own entry replaces it.
        let states = BTreeMap::from_iter(python.unwrap_or_default());
        let mut known = std::mem::take(&mut self.threads);
        for id in Task::ids_in(&process.folder) {
            let mut thread = known.remove(&id).unwrap_or_else(|| Thread::new(id, process));
            thread.python_state = states.get(&id).copied();
            self.threads.insert(id, thread);
        }
        known.into_values().for_each(|ended| process.finish(ended));
        self.next_listing = time + THREADS_PERIOD_NS.max(50 * (now() - time));
    }
}

impl Thread {
    fn new(id: u32, process: &Process) -> Self {
        let task = Task::new(&process.folder, id);
        let (python_state, timer, turns, stretch) = Default::default();
        let is_tracers = task.is_tracers();
        Self {
            id,
            task,
            is_tracers,
            python_state,
            timer,
            fired: 0,
            next_look: 0,
            asleep_since: 0,
            turns,
            stretch,
        }
    }
}

impl Process {
    fn finish(&mut self, mut thread: Thread) {
        thread.stretch.finish(self.period, &mut self.tree.definitions);
    }

    fn notice(&mut self, message: String) {
        if !self.notices.contains(&message) {
            self.notices.push(message.clone());
            self.tree.definitions.push(Notice { code: "stacks_incomplete".into(), message }.into());
        }
    }

    fn take_snapshots(&mut self, thread: &mut Thread) {
        while let Some(snapshot) = thread.timer.as_mut().and_then(Timer::take) {
            (thread.fired, thread.turns, thread.next_look) = (snapshot.time, None, 0);
            self.add_running(thread, Some(&snapshot));
        }
    }

    fn look_at(&mut self, thread: &mut Thread) {
        let (time, turns) = (now(), thread.stretch.asleep_for().and_then(|_| thread.task.turns()));
        if turns.is_some() && turns == thread.turns {
            thread.stretch.extend(time, self.period, &mut self.tree.definitions);
        } else {
            match thread.task.activity() {
                Some(Activity::Running) => return self.found_running(thread, time),
                Some(blocked) => self.add_blocked(thread, blocked, time),
                None => return,
            }
            // A thread that wakes briefly and sleeps again still counts as sleeping.
            if thread.stretch.asleep_for().is_none_or(|slept| slept == 0) {
                thread.asleep_since = time;
            }
            thread.turns = turns;
        }
        let slept = time.saturating_sub(thread.asleep_since);
        let skipped = (slept / SLEEP_DIVISOR).min(MOST_SKIPPED_PERIODS * self.period);
        thread.next_look = if thread.turns.is_some() { time + skipped } else { 0 };
        thread.timer.take_if(|_| slept > TIMER_KEPT_NS);
    }

    /// A running thread is normally sampled by its timer. The timer does not fire while the thread
    /// is in the kernel or waiting for a CPU, so those samples are taken here.
    fn found_running(&mut self, thread: &mut Thread, time: u64) {
        (thread.turns, thread.next_look) = (None, 0);
        if time > thread.fired + 2 * self.period {
            self.add_running(thread, None);
        }
        if thread.timer.is_some() || self.lacks_timers {
            return;
        }
        let error = match Timer::start(thread.id, Duration::from_nanos(self.period)) {
            Ok(timer) => return thread.timer = Some(timer),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return,
            Err(error) => error,
        };
        self.lacks_timers = error.raw_os_error().is_some_and(|code| code != libc::EMFILE);
        self.notice(match self.lacks_timers {
            true => format!(
                "Samples of running threads have no native frames, because perf_event_open failed: \
                 {error}. Python frames, blocked threads and the stacks of calls are still \
                 recorded. For native frames, set the sysctl kernel.perf_event_paranoid to 2 or \
                 less, and start a container with --cap-add=PERFMON."
            ),
            false => format!(
                "Samples of some running threads have no native frames: {error}. Raise `ulimit -l` \
                 or `ulimit -n`, or record fewer processes."
            ),
        });
    }

    fn add_running(&mut self, thread: &mut Thread, snapshot: Option<&Snapshot>) {
        let mut sample = self.read_python(thread);
        self.native.clear();
        if let Some(snapshot) = snapshot {
            let mut memory = AsItWas(snapshot, &mut self.memory);
            self.native.unwind(snapshot.registers, &mut self.libraries, &mut memory);
            match thread.python_state {
                Some(_) => self.native.keep_current(&mut self.memory),
                None => sample.start = snapshot.time,
            }
        }
        self.add(thread, sample);
    }

    fn add_blocked(&mut self, thread: &mut Thread, activity: Activity, time: u64) {
        let Activity::Blocked { registers, futex } = activity else { return };
        let sample = self.read_python(thread);
        self.native.clear();
        if let Some(registers) = registers {
            self.native.unwind(registers, &mut self.libraries, &mut self.memory);
            // The thread woke up during unwinding, so the frames may belong to another call.
            if thread.task.activity() != Some(activity) {
                self.native.clear();
            }
        }
        let python = self.python.as_ref().filter(|_| sample.holds_gil.is_some());
        let waits_for_gil =
            python.zip(futex).is_some_and(|(it, futex)| it.interpreter.is_gil(futex));
        let (holds_gil, is_collecting) = (sample.holds_gil.map(|it| it && !waits_for_gil), false);
        self.add(
            thread,
            Sampled {
                start: time,
                is_blocked: true,
                waits_for_gil,
                holds_gil,
                is_collecting,
                ..sample
            },
        );
    }

    /// Reads the thread's Python frames into the reader, and returns a sample with its GIL and
    /// garbage collector state.
    fn read_python(&mut self, thread: &Thread) -> Sampled {
        let mut sample = Sampled { thread: thread.id, start: now(), ..Sampled::default() };
        self.memory.forget();
        let Some(python) = &mut self.python else { return sample };
        python.frames.clear();
        let Some(state) = thread.python_state else { return sample };
        let memory = &mut self.memory;
        for _ in 0..PYTHON_TRIES {
            if python.interpreter.thread_of(state, memory) != Some(thread.id) {
                break;
            }
            sample.holds_gil = python.interpreter.holds_gil(state, memory);
            if python.read(state, memory).is_some() {
                break;
            }
            memory.forget();
        }
        sample.is_collecting =
            sample.holds_gil == Some(true) && python.interpreter.is_collecting(memory);
        sample
    }

    fn add(&mut self, thread: &mut Thread, sample: Sampled) {
        let python = self.python.as_ref().map_or(&[][..], |python| &python.frames);
        let stack = self.tree.add(&self.native, python, &self.libraries);
        thread.stretch.add(Sampled { stack, ..sample }, self.period, &mut self.tree.definitions);
    }
}
