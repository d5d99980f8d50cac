//! The routes for the kernels view: the table, and the diagnosis of one kernel.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};
use std::io;

use serde::{Deserialize, Serialize};
use wavetap_analysis::diagnosis::KernelAdvice;
use wavetap_analysis::diff::KernelChange;
use wavetap_analysis::kernels::KernelRow;
use wavetap_analysis::resources::{KernelList, ListedKernel, Request};
use wavetap_profile::units::counted;

use crate::choice::Choice;
use crate::file::Answers;
use crate::routes::{Refusal, json, parse};
use crate::{Viewer, once};

/// The most kernels in an HTML file: about 2 MB.
const MOST_IN_A_FILE: usize = 10_000;
/// How much advice the overview gets, over all kernels.
const TOP_ADVICE: usize = 5;

#[derive(Default, Deserialize)]
struct TableQuestion {
    /// The only key of `by_gpu` that is wanted.
    gpu: Option<String>,
    sort: Option<Column>,
    /// By default the greatest come first.
    #[serde(default)]
    rising: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Column {
    Kernel,
    Runs,
    #[serde(alias = "share")]
    Total,
    Mean,
    Min,
    Max,
}

#[derive(Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelTable<'a> {
    all: Vec<&'a KernelRow>,
    by_gpu: BTreeMap<&'a str, Vec<&'a KernelRow>>,
    /// How many kernels are not in `all`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    more: Option<usize>,
    /// How many kernels match the text but are left out of the requested list.
    more_that_fit: usize,
}

#[derive(Deserialize)]
struct DiagnosisQuestion {
    /// Without a kernel, the response has only the advice that saves the most.
    kernel: Option<String>,
    gpu: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Diagnoses<'a> {
    /// One for each architecture that a kernel ran on.
    kernels: Vec<&'a ListedKernel>,
    /// Sorted by saving, largest first.
    advice: Vec<&'a KernelAdvice>,
    /// The changes since the baseline.
    changes: Vec<&'a KernelChange>,
}

impl Column {
    /// What was not measured comes last in either direction.
    fn compare(self, a: &KernelRow, b: &KernelRow, is_rising: bool) -> Ordering {
        let figure = |row: &KernelRow| match self {
            Self::Kernel => Some(0),
            Self::Runs => Some(row.dispatches),
            Self::Total => row.time.total_ns,
            Self::Mean => row.time.mean_ns,
            Self::Min => row.time.min_ns,
            Self::Max => row.time.max_ns,
        };
        let order = match self {
            Self::Kernel => a.name.cmp(&b.name),
            _ => figure(a).cmp(&figure(b)),
        };
        (figure(a).is_none().cmp(&figure(b).is_none())).then(if is_rising {
            order
        } else {
            order.reverse()
        })
    }
}

impl Viewer {
    pub(crate) fn answer_about_kernels(&self, route: &str, query: &str) -> Result<String, Refusal> {
        if route == "kernels" {
            return json(self.table(&parse(query)?, &parse(query)?));
        }
        let DiagnosisQuestion { kernel, gpu } = parse(query)?;
        let mut diagnoses = self.diagnoses(|name| kernel.as_deref() == Some(name))?;
        if kernel.is_none() {
            let choice = Choice { most: Some(TOP_ADVICE), ..parse(query)? };
            let on_gpu =
                self.kernel_list()?.advice.iter().filter(|it| gpu.is_none() || it.gpu == gpu);
            (diagnoses.advice, _) =
                choice.among(on_gpu, |it| it.kernel.as_deref().unwrap_or_default());
        }
        json(diagnoses)
    }

    pub(crate) fn store_kernels(&self, file: &mut Answers) -> io::Result<()> {
        let table = self.table(&Choice::first(MOST_IN_A_FILE), &TableQuestion::default());
        file.left_out.extend(table.more.map(|more| {
            let more = counted(more as u64, "kernel", "kernels");
            format!("The table of kernels lacks {more}: those with the least time.")
        }));
        let rows = table.by_gpu.values().chain([&table.all]).flatten();
        let names: HashSet<_> = rows.map(|row| &*row.name).collect();
        file.add("kernels", &table)?;
        file.add("kernels/diagnosis", &self.diagnoses(|name| names.contains(name))?)
    }

    fn table(&self, choice: &Choice, question: &TableQuestion) -> KernelTable<'_> {
        let table = &self.survey.kernels;
        let choose = |rows| {
            let mut rows: Vec<&KernelRow> = Vec::from_iter(rows);
            if let Some(column) = question.sort {
                rows.sort_by(|a, b| column.compare(a, b, question.rising));
            }
            choice.among(rows, |row| &row.name)
        };
        let ((all, mut more_that_fit), mut by_gpu) = (choose(&table.all), BTreeMap::new());
        for (gpu, rows) in &table.by_gpu {
            if question.gpu.as_ref().is_none_or(|wanted| wanted == gpu) {
                let (rows, more) = choose(rows);
                more_that_fit = if question.gpu.is_some() { more } else { more_that_fit };
                by_gpu.insert(gpu.as_str(), rows);
            }
        }
        let more = Some(table.all.len() - all.len()).filter(|more| *more > 0);
        KernelTable { all, by_gpu, more, more_that_fit }
    }

    pub(crate) fn kernel_list(&self) -> io::Result<&KernelList> {
        once(&self.survey.kernel_list, || {
            Ok(KernelList::of_profile(&self.unaligned(), &Request::default())?)
        })
    }

    fn diagnoses(&self, is_wanted: impl Fn(&str) -> bool) -> io::Result<Diagnoses<'_>> {
        let KernelList { kernels, advice, .. } = self.kernel_list()?;
        let changes = self.baseline.iter().flat_map(|baseline| &baseline.diff.kernels);
        Ok(Diagnoses {
            kernels: kernels.iter().filter(|it| is_wanted(&it.name)).collect(),
            advice: advice
                .iter()
                .filter(|it| it.kernel.as_deref().is_some_and(&is_wanted))
                .collect(),
            changes: changes.filter(|it| is_wanted(&it.name)).collect(),
        })
    }
}
