//! What `/proc` says of a thread.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use wavetap_stacks::Registers;

/// A thread's folder in `/proc`. No file stays open, since a job may have thousands of threads.
pub struct Task(PathBuf);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running,
    Blocked {
        /// `None` if the kernel does not report the registers.
        registers: Option<Registers>,
        /// The address of the futex that it sleeps on.
        futex: Option<u64>,
    },
}

impl Task {
    /// The ids of a process's threads.
    pub fn ids_in(process: &Path) -> Vec<u32> {
        let entries = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    pub fn new(process: &Path, id: u32) -> Self {
        Self(process.join(format!("task/{id}")))
    }

    fn parse<T>(&self, file: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let mut bytes = [0; 256];
        let length = File::open(self.0.join(file)).ok()?.read(&mut bytes).ok()?;
        parse(String::from_utf8_lossy(&bytes[..length]).trim_end())
    }

    pub fn is_tracers(&self) -> bool {
        self.parse("comm", |name| {
            Some(name.as_bytes() == wavetap_wire::TRACER_THREAD_NAME.to_bytes())
        }) == Some(true)
    }

    /// How many times the thread has been scheduled on a CPU.
    pub fn turns(&self) -> Option<u64> {
        self.parse("schedstat", |text| {
            text.split(' ').nth(2)?.parse().ok().filter(|turns| *turns > 0)
        })
    }

    /// `None` once the thread has exited.
    pub fn activity(&self) -> Option<Activity> {
        self.parse("syscall", in_system_call).or_else(|| {
            self.parse("stat", |text| match text.rsplit_once(") ")?.1.chars().next()? {
                'R' => Some(Activity::Running),
                'Z' | 'X' => None,
                _ => Some(Activity::Blocked { registers: None, futex: None }),
            })
        })
    }
}

/// Parses `/proc/PID/task/TID/syscall`: either `running`, or the system call's number and
/// arguments, the stack pointer and the instruction pointer.
fn in_system_call(text: &str) -> Option<Activity> {
    let Some((number, rest)) = text.split_once(' ') else {
        return (text == "running").then_some(Activity::Running);
    };
    let mut words =
        rest.split(' ').filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (instruction, stack) = (words.next_back().filter(|it| *it != 0)?, words.next_back()?);
    Some(Activity::Blocked {
        registers: Some(Registers { instruction, stack, frame: None, link: 0 }),
        futex: words.next().filter(|_| number.parse() == Ok(libc::SYS_futex)),
    })
}
