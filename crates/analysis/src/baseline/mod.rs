//! Compares a result with a baseline: the result of `--baseline` for `metrics`, `roofline` and
//! `isa`. Its fields are the keys of the JSON.

mod sheets;

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;

use crate::diff::pair_names;

/// The name in a comparison of a kernel whose trace does not give one.
pub const UNNAMED_KERNEL: &str = "(kernel not named)";

/// The kernels that two results have in common.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// In the order of the new result.
    pub kernels: Vec<ComparedKernel>,
    /// The names of the kernels that only the baseline has.
    pub removed: Vec<String>,
    /// The names of the kernels that only the new result has.
    pub added: Vec<String>,
}

/// A kernel that is in both the baseline and the new result.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ComparedKernel {
    pub old: Standing,
    pub new: Standing,
    /// In the order of the new result, followed by the figures that only the baseline has.
    pub figures: Vec<ComparedFigure>,
}

/// The verdict and advice for a kernel in one of the two results.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Standing {
    pub kernel: String,
    /// The key of its GPU.
    pub gpu: String,
    /// What limits the kernel, in a sentence.
    pub verdict: Option<String>,
    /// The codes of its advice.
    pub advice: Vec<&'static str>,
}

/// One figure, with its value in the baseline and in the new result.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ComparedFigure {
    #[serde(flatten)]
    pub label: Label,
    pub old: Option<f64>,
    pub new: Option<f64>,
    /// The relative change: `new / old - 1`.
    pub change: Option<f64>,
}

/// Identifies a figure.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "FigureLabel"))]
pub struct Label {
    /// The heading of the figure's table.
    pub table: String,
    /// A metric's id, a source line or a loop.
    pub id: String,
    /// The display name, if it differs from `id`.
    pub name: Option<String>,
    pub unit: String,
}

/// The figures of one kernel on one GPU, from any view.
pub struct Sheet {
    standing: Standing,
    figures: IndexMap<Label, f64>,
}

impl Comparison {
    /// Kernels are paired by name, as `diff` pairs them. If exactly one kernel is left over on each
    /// side, it is assumed to have been renamed.
    pub fn of(old: &[Sheet], new: &[Sheet]) -> Self {
        fn names(sheets: &[Sheet]) -> BTreeSet<&str> {
            sheets.iter().map(|sheet| &*sheet.standing.kernel).collect()
        }
        let pairs = pair_names(&names(old), &names(new));
        let alone = |side: usize| {
            Vec::from_iter(
                pairs.iter().filter(|it| it[1 - side].is_none()).filter_map(|it| it[side]),
            )
        };
        let (mut removed, mut added) = (alone(0), alone(1));
        let mut old_names =
            BTreeMap::from_iter(pairs.iter().filter_map(|[old, new]| new.zip(*old)));
        if removed.len() == 1 && added.len() == 1 {
            old_names.extend(added.drain(..).zip(removed.drain(..)));
        }
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        old.iter()
            .for_each(|sheet| by_name.entry(&*sheet.standing.kernel).or_default().push(sheet));
        let compare = |new: &Sheet| {
            let alike = &by_name[old_names.get(&*new.standing.kernel)?];
            let on_same_gpu = alike.iter().find(|old| old.standing.gpu == new.standing.gpu);
            Some(ComparedKernel::of(on_same_gpu.unwrap_or(&alike[0]), new))
        };
        let [removed, added] =
            [removed, added].map(|names| names.into_iter().map(str::to_owned).collect());
        Self { kernels: new.iter().filter_map(compare).collect(), removed, added }
    }
}

impl ComparedKernel {
    fn of(old: &Sheet, new: &Sheet) -> Self {
        let only_old = old.figures.keys().filter(|label| !new.figures.contains_key(*label));
        let figures = new.figures.keys().chain(only_old).map(|label| {
            let [old, new] = [old, new].map(|sheet| sheet.figures.get(label).copied());
            let change = old.zip(new).map(|(old, new)| new / old - 1.0).filter(|it| it.is_finite());
            ComparedFigure { label: label.clone(), old, new, change }
        });
        Self { old: old.standing.clone(), new: new.standing.clone(), figures: figures.collect() }
    }
}
