//! A GPU selection as settings for a shell, a container engine or systemd.

use wavetap_topology::{Change, Confinement};

/// Lines for a POSIX shell.
pub fn for_shell(changes: &[Change]) -> String {
    changes.iter().map(|change| shell_command(change) + "\n").collect()
}

pub(crate) fn shell_command(Change { name, value }: &Change) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ",.-_".contains(c);
    match value {
        None => format!("unset {name}"),
        Some(value) if value.chars().all(is_plain) => format!("export {name}={value}"),
        Some(value) => format!("export {name}='{}'", value.replace('\'', r"'\''")),
    }
}

/// Options for `docker run $(...)`.
pub fn for_docker(confinement: &Confinement) -> String {
    let uuids: Vec<_> = confinement.nvidia_uuids.iter().map(|uuid| uuid.as_str()).collect();
    let gpus = match uuids[..] {
        [] => None,
        [uuid] => Some(format!("--gpus device={uuid}")),
        // Docker reads the value as a line of CSV, so these quotes are meant for it.
        _ => Some(format!("--gpus \"device={}\"", uuids.join(","))),
    };
    container_options(confinement, gpus)
}

/// Options for `podman run $(...)`, which knows NVIDIA GPUs by their CDI names.
pub fn for_podman(confinement: &Confinement) -> String {
    let gpus =
        confinement.nvidia_uuids.iter().map(|uuid| format!("--device nvidia.com/gpu={uuid}"));
    container_options(confinement, gpus)
}

/// A container inherits no variables, so there are none to unset.
fn container_options(
    confinement: &Confinement,
    nvidia: impl IntoIterator<Item = String>,
) -> String {
    let files = confinement.amd_files.iter().map(|file| format!("--device {file}"));
    let variables = confinement
        .changes
        .iter()
        .filter_map(|Change { name, value }| Some(format!("--env {name}={}", value.as_ref()?)));
    files.chain(nvidia).chain(variables).collect::<Vec<_>>().join(" ") + "\n"
}

/// The `[Service]` section of a unit, or `None` if device files cannot tell the GPUs from others.
pub fn for_systemd(confinement: &Confinement) -> Option<String> {
    let files = confinement.amd_files.iter().chain(confinement.nvidia_files.as_ref()?);
    let files = files.map(|file| format!("DeviceAllow={file} rw\n"));
    let variables = confinement.changes.iter().map(|Change { name, value }| match value {
        Some(value) => format!("Environment={name}={value}\n"),
        None => format!("UnsetEnvironment={name}\n"),
    });
    Some(
        "[Service]\nDevicePolicy=closed\n".to_owned() + &files.chain(variables).collect::<String>(),
    )
}

#[cfg(test)]
mod tests {
    use wavetap_topology::GpuUuid;

    use super::*;

    #[test]
    fn a_value_stays_one_word_in_the_shell() {
        let change = Change { name: "A".into(), value: Some("0 '$(x)".into()) };
        assert_eq!(shell_command(&change), r"export A='0 '\''$(x)'");
    }

    #[test]
    fn each_engine_names_nvidia_gpus_in_its_own_way() {
        let nvidia_uuids =
            ["GPU-a1", "MIG-b2"].map(|text| GpuUuid::from_text(text).unwrap()).to_vec();
        let confinement = Confinement { nvidia_uuids, ..Confinement::default() };
        assert_eq!(for_docker(&confinement), "--gpus \"device=GPU-a1,MIG-b2\"\n");
        assert_eq!(
            for_podman(&confinement),
            "--device nvidia.com/gpu=GPU-a1 --device nvidia.com/gpu=MIG-b2\n"
        );
        assert_eq!(for_systemd(&confinement), None);
    }
}
