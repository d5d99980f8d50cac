//! The runs of a program, and the processes in them.

/// A process that used a GPU or marked ranges.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    /// The name that events refer to it by. Unlike a pid it is never used twice.
    pub key: String,
    pub host: Option<String>,
    pub pid: Option<u32>,
    pub parent_pid: Option<u32>,
    pub command: Option<String>,
    /// The [`Run`] that it is part of.
    pub run: Option<String>,
    /// Its rank in a parallel job.
    pub rank: Option<u32>,
    /// How many ranks that job has.
    pub world_size: Option<u32>,
    /// The [`Clock`](crate::Clock) of its times.
    pub clock: Option<String>,
    /// The GPU runtimes that it used, with their versions.
    pub runtimes: Option<String>,
    /// The variables that affect GPUs and ranks, one `NAME=value` per line. Other variables are
    /// left out, since they may hold secrets.
    pub environment: Option<String>,
    /// Whether the recording ends before the process did.
    pub cut_short: bool,
}

impl Process {
    /// How messages name it: `process 4711 (train.py)`.
    pub fn label(&self) -> String {
        let id = self.pid.map_or_else(|| file_name(&self.key).to_owned(), |pid| pid.to_string());
        match self.program() {
            Some(program) => format!("process {id} ({program})"),
            None => format!("process {id}"),
        }
    }

    /// The key of the process's clock. If the file names no clock, each host is assumed to have its
    /// own, or each run if the host is unknown.
    pub fn clock_key(&self) -> &str {
        self.clock.as_ref().or(self.host.as_ref()).or(self.run.as_ref()).unwrap_or(&self.key)
    }

    /// The file name of its program.
    pub fn program(&self) -> Option<&str> {
        program_of(self.command.as_deref()?)
    }
}

/// The file name of the program in a command line, which may begin with variable assignments.
pub fn program_of(command: &str) -> Option<&str> {
    let mut rest = command.trim_start();
    loop {
        let word = match rest.chars().next()? {
            quote @ ('"' | '\'') => rest[1..].split(quote).next()?,
            _ => rest.split_whitespace().next()?,
        };
        match word.split_once('=').filter(|(name, _)| !name.contains('/')) {
            Some(_) => rest = rest.split_once(char::is_whitespace)?.1.trim_start(),
            // A process may have rewritten its whole command line as one argument.
            None => return file_name(word.split(" -").next()?).split_whitespace().next(),
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// One start of a program. Each replay pass is a run of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// The name that processes refer to it by.
    pub key: String,
    /// The tool that recorded it, with its version.
    pub tool: String,
    pub command: Option<String>,
    pub exit_code: Option<u32>,
    pub signal: Option<u32>,
}
