//! The environment variables that affect which GPUs a process sees.

use std::collections::BTreeMap;
use std::process::Command;

use serde::Serialize;

pub(crate) const ROCR_MASK: &str = "ROCR_VISIBLE_DEVICES";
pub(crate) const HIP_MASK: &str = "HIP_VISIBLE_DEVICES";
pub(crate) const CUDA_MASK: &str = "CUDA_VISIBLE_DEVICES";
pub(crate) const OPENCL_MASK: &str = "GPU_DEVICE_ORDINAL";
pub(crate) const CUDA_ORDER: &str = "CUDA_DEVICE_ORDER";

/// The variables in which launchers put a process's rank within its host. An inner launcher comes
/// before an outer one, whose inherited variable is the same for every rank.
pub(crate) const LOCAL_RANK_VARIABLES: [&str; 8] = [
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "FLUX_TASK_LOCAL_ID",
    "PMI_LOCAL_RANK",
    "SLURM_LOCALID",
];

/// A set of environment variables. Collect one from pairs, or take [`Environment::current`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// This process's variables that affect GPUs. Others may hold secrets, and are left out.
    pub fn current() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
            .filter(|(name, _)| bears_on_gpus(name))
            .map(|(name, value)| (name, value.to_string_lossy().into_owned()))
            .collect()
    }

    /// The value of a variable, which may be set and empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Every variable, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// This process's rank among those on its host, if a launcher gave it one.
    pub fn local_rank(&self) -> Option<u32> {
        LOCAL_RANK_VARIABLES.iter().find_map(|name| self.get(name)?.trim().parse().ok())
    }

    /// This environment after `changes`.
    pub fn with(&self, changes: &[Change]) -> Self {
        let mut changed = self.clone();
        for Change { name, value } in changes {
            match value {
                Some(value) => changed.0.insert(name.clone(), value.clone()),
                None => changed.0.remove(name),
            };
        }
        changed
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

fn bears_on_gpus(name: &str) -> bool {
    const OTHERS: [&str; 7] = [
        OPENCL_MASK,
        CUDA_ORDER,
        "HSA_XNACK",
        "HSA_ENABLE_SRAMECC",
        "SLURM_JOB_GPUS",
        "SLURM_STEP_GPUS",
        "SLURM_JOB_ID",
    ];
    name.contains("_VISIBLE_DEVICE")
        || name.starts_with("HSA_OVERRIDE_GFX_VERSION")
        || OTHERS.contains(&name)
        || LOCAL_RANK_VARIABLES.contains(&name)
}

/// One variable to set or unset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub name: String,
    /// Its new value, or `None` to unset it.
    pub value: Option<String>,
}

impl Change {
    pub(crate) fn set(name: &str, value: impl Into<String>) -> Self {
        Self { name: name.to_owned(), value: Some(value.into()) }
    }

    pub(crate) fn unset(name: &str) -> Self {
        Self { name: name.to_owned(), value: None }
    }

    /// Makes the change in the environment that `command` will get.
    pub fn apply(&self, command: &mut Command) {
        match &self.value {
            Some(value) => command.env(&self.name, value),
            None => command.env_remove(&self.name),
        };
    }
}

/// Joins the entries of a mask.
pub(crate) fn mask_of<T: ToString>(entries: impl IntoIterator<Item = T>) -> String {
    entries.into_iter().map(|entry| entry.to_string()).collect::<Vec<_>>().join(",")
}
