//! NCCL loads only one profiler plugin, and the user's takes precedence over the tracer.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

pub const VARIABLE: &str = "NCCL_PROFILER_PLUGIN";

/// If no profiler plugin is named, NCCL looks for one in its network plugin.
const VARIABLES: [&str; 2] = [VARIABLE, "NCCL_NET_PLUGIN"];
const LIBRARIES: [&str; 4] =
    ["libnccl-profiler.so", "librccl-profiler.so", "libnccl-net.so", "librccl-net.so"];
const SYSTEM_FOLDERS: [&str; 5] = [
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
];

/// Whether the tracer can be named in [`VARIABLE`] without displacing the user's plugin.
pub fn is_free() -> bool {
    is_free_with(|name| env::var_os(name))
}

fn is_free_with(variable: impl Fn(&str) -> Option<OsString>) -> bool {
    let own_settings = variable("NCCL_CONF_FILE").map(PathBuf::from);
    let own_settings =
        own_settings.or_else(|| Some(PathBuf::from(variable("HOME")?).join(".nccl.conf")));
    let files = own_settings.into_iter().chain(["/etc/nccl.conf".into()]);
    let settings: Vec<_> = files.filter_map(|file| fs::read_to_string(file).ok()).collect();
    let is_set = |name: &&str| {
        variable(name).is_some()
            || settings.iter().flat_map(|it| it.lines()).any(|it| it.starts_with(name))
    };
    let search_path = variable("LD_LIBRARY_PATH").unwrap_or_default();
    let mut folders = env::split_paths(&search_path).chain(SYSTEM_FOLDERS.map(PathBuf::from));
    !VARIABLES.iter().any(is_set)
        && !folders.any(|it| LIBRARIES.iter().any(|name| it.join(name).exists()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_of_the_users_is_found_in_each_place_where_nccl_looks() {
        let folder = tempfile::tempdir().unwrap();
        let is_free = |set| is_free_with(|name| (name == set).then(|| folder.path().into()));
        let as_installed = is_free("nothing");
        assert_eq!([is_free("HOME"), is_free("LD_LIBRARY_PATH")], [as_installed; 2]);
        fs::write(folder.path().join(".nccl.conf"), "NCCL_DEBUG=WARN\nNCCL_PROFILER_PLUGIN=own\n")
            .unwrap();
        fs::write(folder.path().join("libnccl-profiler.so"), "").unwrap();
        assert_eq!([VARIABLE, "HOME", "LD_LIBRARY_PATH"].map(is_free), [false; 3]);
    }
}
