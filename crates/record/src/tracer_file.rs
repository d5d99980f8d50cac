//! The embedded tracer as files that the loader can map, and a link to aqlprofile beside them.

use std::ffi::{CString, OsString};
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, mem};

use wavetap_topology::HsaRuntime;

static LIBRARY: &[u8] = include_bytes!(env!("TRACER_LIBRARY"));
static PRELOAD: &[u8] = include_bytes!(env!("PRELOAD_LIBRARY"));

/// The library that is preloaded, and finds the tracer by its own name.
pub fn preload_of(tracer: &Path) -> PathBuf {
    let mut name = tracer.with_extension("").into_os_string();
    name.push("-preload.so");
    name.into()
}

/// The tracer's path, or what is wrong with each place that was tried.
///
/// The file stays after the recording, since processes that outlive the recorder still need it.
pub fn unpack() -> Result<PathBuf, String> {
    // SAFETY: geteuid takes no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    let under = |variable, folder| env::var_os(variable).map(|base| Path::new(&base).join(folder));
    let own = [
        under("XDG_CACHE_HOME", "wavetap"),
        under("HOME", ".cache/wavetap"),
        under("XDG_RUNTIME_DIR", "wavetap"),
    ];
    let shared = [env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()];
    let folders =
        own.into_iter().flatten().chain(shared.map(|base| base.join(format!("wavetap-{user}"))));
    let mut problems = Vec::new();
    for folder in folders.filter(|folder| folder.is_absolute()) {
        match unpack_in(&folder, user) {
            Ok(path) => return Ok(path),
            Err(problem) => problems.push(format!("  {}: {problem}", folder.display())),
        }
    }
    Err(problems.join("\n"))
}

fn unpack_in(folder: &Path, user: u32) -> io::Result<PathBuf> {
    // LD_PRELOAD and HSA_TOOLS_LIB are lists, with no way to escape all of these.
    if folder.as_os_str().as_bytes().iter().any(|byte| b" :$\"\\".contains(byte)) {
        return Err(io::Error::other(
            "the loader cannot take a path with a blank, colon, quote or $",
        ));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = fs::symlink_metadata(folder)?;
    if !metadata.is_dir() || metadata.uid() != user || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users could write there"));
    }
    if forbids_execution(folder)? {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let version = crc32fast::hash(LIBRARY) ^ crc32fast::hash(PRELOAD);
    let path = folder.join(format!("{}{version:08x}.so", wavetap_wire::TRACER_FILE_PREFIX));
    for (path, library) in [(path.clone(), LIBRARY), (preload_of(&path), PRELOAD)] {
        if fs::read(&path).ok().as_deref() != Some(library) {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(library)?;
            file.persist(&path)?;
        }
    }
    Ok(path)
}

/// The `LD_LIBRARY_PATH` with which the HSA runtime finds `aqlprofile`, unless it does anyway.
///
/// For thread traces the runtime loads aqlprofile by its unversioned name, which Debian ships only
/// in the development package.
pub fn library_path_for(aqlprofile: &Path, tracer: &Path) -> Option<OsString> {
    const NAME: &str = "libhsa-amd-aqlprofile64.so";
    if aqlprofile.with_file_name(NAME).exists() && HsaRuntime::beside(aqlprofile).is_some() {
        return None;
    }
    let hash = crc32fast::hash(aqlprofile.as_os_str().as_bytes());
    let folder = tracer.with_file_name(format!("aqlprofile-{hash:08x}"));
    // Both may exist from an earlier recording. If they cannot be made, the tracer reports what is
    // missing.
    let _ = fs::create_dir(&folder);
    let _ = symlink(aqlprofile, folder.join(NAME));
    let listed = env::var_os("LD_LIBRARY_PATH").filter(|list| !list.is_empty());
    env::join_paths(listed.iter().flat_map(env::split_paths).chain([folder])).ok()
}

fn forbids_execution(folder: &Path) -> io::Result<bool> {
    let path = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: the structure is plain integers, and the path ends in a NUL.
    unsafe {
        let mut mount: libc::statvfs = mem::zeroed();
        match libc::statvfs(path.as_ptr(), &mut mount) {
            0 => Ok(mount.f_flag & libc::ST_NOEXEC != 0),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn private_folder() -> (tempfile::TempDir, u32) {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o700)).unwrap();
        let user = folder.path().metadata().unwrap().uid();
        (folder, user)
    }

    #[test]
    fn a_copy_that_was_changed_is_replaced() {
        let (folder, user) = private_folder();
        let path = unpack_in(folder.path(), user).unwrap();
        fs::write(&path, "cut").unwrap();
        assert_eq!(unpack_in(folder.path(), user).unwrap(), path);
        assert!(fs::read(path).unwrap() == LIBRARY);
    }

    #[test]
    fn folders_that_are_unsafe_or_unusable_are_passed_over() {
        let (folder, user) = private_folder();
        assert!(unpack_in(&folder.path().join("a b"), user).is_err());
        assert!(unpack_in(folder.path(), user + 1).is_err());
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        assert!(unpack_in(folder.path(), user).is_err());
    }
}
