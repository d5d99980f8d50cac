//! Reads a process's rank from the environment variables of its launcher.

/// A process's place in a parallel job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    /// The rank, counted from 0.
    pub number: u32,
    /// How many ranks the job has.
    pub size: Option<u32>,
    /// The variables whose values together tell the job from others.
    pub job_variables: &'static [&'static str],
}

/// The variables of the rank, the size and the job, the innermost launcher first: torchrun may be
/// started by mpirun, and either by srun.
const LAUNCHERS: [(&str, &str, &[&str]); 4] = [
    (
        "RANK",
        "WORLD_SIZE",
        &["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"],
    ),
    (
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"],
    ),
    ("PMI_RANK", "PMI_SIZE", &["PMI_JOBID", "PMI_KVSNAME", "SLURM_JOB_ID", "SLURM_STEP_ID"]),
    // A batch script has `SLURM_NTASKS` too, though it is one process.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", &["SLURM_JOB_ID", "SLURM_STEP_ID"]),
];

impl Rank {
    /// Finds the rank of a process. `variable` looks up a name in that process's environment.
    pub fn find(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name)?.trim().parse().ok();
        LAUNCHERS.into_iter().find_map(|(rank, size, job_variables)| {
            Some(Self { number: number(rank)?, size: number(size), job_variables })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(variables: &[(&str, &str)]) -> Option<(u32, Option<u32>)> {
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        Rank::find(variable).map(|rank| (rank.number, rank.size))
    }

    #[test]
    fn the_innermost_launcher_counts() {
        let srun = [("SLURM_PROCID", "1"), ("SLURM_STEP_NUM_TASKS", "2")];
        assert_eq!(find(&srun), Some((1, Some(2))));
        assert_eq!(
            find(&[srun, [("RANK", "9"), ("WORLD_SIZE", "16")]].concat()),
            Some((9, Some(16)))
        );
        assert_eq!(find(&[("SLURM_PROCID", "0"), ("SLURM_NTASKS", "8")]), Some((0, None)));
        assert_eq!(find(&[("RANK", "first")]), None);
    }
}
