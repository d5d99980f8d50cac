//! Why a file could not be read.

use std::io;
use std::path::PathBuf;

/// A file that could not be read, and why.
#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub fault: Fault,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Io(#[from] io::Error),
    /// A folder, a pipe or a device.
    #[error("not a regular file; name a program, a library or a file of GPU code")]
    NotAFile,
    /// A file that starts with `#!`.
    #[error(
        "a script has no GPU code of its own; name the program or the library that it uses, such \
         as libtorch_hip.so"
    )]
    Script,
    /// None of the formats that hold GPU code.
    #[error("not a Linux program, a library, an object file or a file of GPU code")]
    UnknownFormat,
    /// A known format, in a form that is not read.
    #[error("{0}")]
    Unsupported(String),
    /// A known format whose fields contradict each other or the size of the file.
    #[error("{0}; the file is damaged or cut short, so copy or build it again")]
    Damaged(String),
}

impl From<object::Error> for Fault {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;
