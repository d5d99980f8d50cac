//! Matches the processes of a later run to those of the first run.
//!
//! Two processes match if they have the same program, rank and visible GPUs, and the same position
//! in start order among such processes. Arguments may differ, since launchers put ports and
//! temporary files there.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use wavetap_import::log_folder::files_in;
use wavetap_import::tracer_log::passes::Survey;
use wavetap_wire::log;

/// The logs of the processes that found a GPU, in the order that they were started.
#[derive(Clone, Default)]
pub struct Processes(BTreeMap<(String, String), VecDeque<PathBuf>>);

/// What a run measured, according to its logs.
#[derive(Default)]
pub struct Yield {
    pub has_measurements: bool,
    pub has_refusal: bool,
    /// Processes that measured something and have no counterpart.
    pub strangers: u64,
}

fn surveyed(logs: &Path) -> Vec<(PathBuf, Survey)> {
    let survey = |path: PathBuf| (path.clone(), Survey::of(&path));
    let mut all: Vec<_> = files_in(logs, log::EXTENSION).into_iter().map(survey).collect();
    // Sort by fork order, which repeats between runs. The order of first GPU use does not.
    all.sort_by_key(|(_, survey)| (survey.process.pid, survey.process.time));
    all
}

fn kind(survey: &Survey) -> (String, String) {
    let program = survey.process.command.split(' ').next().unwrap_or_default();
    (program.to_owned(), survey.process.environment.clone())
}

impl Processes {
    pub fn of_first_run(logs: &Path) -> Self {
        let mut all = Self::default();
        for (path, survey) in surveyed(logs).into_iter().filter(|(_, it)| it.has_gpus) {
            all.0.entry(kind(&survey)).or_default().push_back(path);
        }
        all
    }

    /// Gives each log in the folder `logs` the name of its counterpart.
    pub fn rename(&self, logs: &Path) -> Yield {
        let (mut free, mut all) = (self.clone(), Yield::default());
        for (path, survey) in surveyed(logs).into_iter().filter(|(_, it)| it.has_gpus) {
            all.has_measurements |= survey.has_measurements;
            all.has_refusal |= survey.has_refusal;
            let counterpart = free.0.get_mut(&kind(&survey)).and_then(VecDeque::pop_front);
            let rename = |first: PathBuf| fs::rename(&path, logs.join(first.file_name()?)).ok();
            if counterpart.and_then(rename).is_none() && survey.has_measurements {
                all.strangers += 1;
            }
        }
        all
    }
}
