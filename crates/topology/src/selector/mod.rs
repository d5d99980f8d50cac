//! The `--gpu` selector: one language for the GPUs of a machine and those of a profile.

mod candidate;
mod matching;
mod parse;

use std::fmt;
use std::ops::RangeInclusive;

pub use candidate::Candidate;
pub use parse::InvalidSelector;

use crate::environment::LOCAL_RANK_VARIABLES;
use crate::{PciAddress, Vendor};

/// A parsed selector, such as `gfx90a,-display` or `hip:2,0`. `docs/devices.md` has the grammar.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    text: String,
    terms: Vec<Term>,
    by_local_rank: bool,
}

/// One comma-separated part: the GPUs that meet all of its conditions.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    text: String,
    excludes: bool,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Condition {
    All,
    Display,
    Vendor(Vendor),
    Arch(String),
    Model(String),
    Host(String),
    /// Lower-case digits without dashes, from the start of any spelling.
    Uuid(String),
    Pci {
        address: PciAddress,
        has_domain: bool,
    },
    Numbers(Numbering, RangeInclusive<u32>),
    /// A number without a prefix, which is accepted only if all numberings agree on the GPU.
    BareNumber(u32),
    /// A model name, or the label of a GPU that a profile could not identify.
    Text(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Numbering {
    Hip,
    Cuda,
    OpenCl,
    Agent,
    Smi,
    Node,
    Render,
    GpuId,
    Numa,
    Partition,
    Die,
}

impl Selector {
    /// The indices in `candidates` of the selected GPUs, in the selector's order. Never empty.
    ///
    /// `local_rank` is for the term `local-rank`. Pass `None` when filtering a profile.
    pub fn select(
        &self,
        candidates: &[Candidate],
        local_rank: Option<u32>,
    ) -> Result<Vec<usize>, SelectError> {
        let mut selected = self.select_for_all_ranks(candidates)?;
        if self.by_local_rank {
            let rank = local_rank.ok_or(SelectError::NoLocalRank)?;
            selected = vec![selected[rank as usize % selected.len()]];
        }
        Ok(selected)
    }

    pub(crate) fn select_for_all_ranks(
        &self,
        candidates: &[Candidate],
    ) -> Result<Vec<usize>, SelectError> {
        // A key or label may hold any of the characters that separate terms.
        let whole = Term { text: self.text.clone(), excludes: false, conditions: Vec::new() };
        let terms = if candidates.iter().any(|c| c.is_called(&self.text)) {
            &[whole][..]
        } else {
            &self.terms
        };
        let is_available = |at: &usize| candidates[*at].withheld.is_none();

        let mut selected = Vec::new();
        if terms.iter().all(|term| term.excludes) {
            selected.extend((0..candidates.len()).filter(is_available));
        }
        for term in terms.iter().filter(|term| !term.excludes) {
            let matched = term.matches(candidates)?;
            // A kind of GPU selects only the granted GPUs of that kind. A name must be granted.
            let is_refused = term.names_gpus(candidates) || !matched.iter().any(is_available);
            let withheld =
                matched.iter().find_map(|at| Some((&candidates[*at], candidates[*at].withheld?)));
            if let Some((candidate, reason)) = withheld.filter(|_| is_refused) {
                let (term, gpu, reason) =
                    (term.text.clone(), candidate.to_string(), reason.to_owned());
                return Err(SelectError::Withheld { term, gpu, reason });
            }
            for at in matched.into_iter().filter(is_available) {
                if !selected.contains(&at) {
                    selected.push(at);
                }
            }
        }
        for term in terms.iter().filter(|term| term.excludes) {
            let excluded = term.matches(candidates)?;
            selected.retain(|at| !excluded.contains(at));
        }
        let avoids_display =
            terms.iter().any(|term| term.excludes && term.conditions.contains(&Condition::Display));
        let in_doubt = selected.iter().map(|at| &candidates[*at]).find(|c| c.display.is_none());
        if let Some(candidate) = in_doubt.filter(|_| avoids_display) {
            return Err(SelectError::DisplayUnknown { gpu: candidate.to_string() });
        }
        if selected.is_empty() {
            return Err(SelectError::no_match(&self.text, candidates));
        }
        Ok(selected)
    }

    /// Whether it has the term `local-rank`.
    pub fn is_by_local_rank(&self) -> bool {
        self.by_local_rank
    }

    pub(crate) fn uses_cuda_numbers(&self) -> bool {
        let mut conditions = self.terms.iter().flat_map(|term| &term.conditions);
        conditions
            .any(|c| matches!(c, Condition::Numbers(Numbering::Cuda, _) | Condition::BareNumber(_)))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

/// Why a selector gives no selection. Each GPU is described as by [`Candidate`]'s `Display`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectError {
    /// The term matches no GPU.
    #[error("{term:?} selects no GPU; {}{}", if gpus.is_empty() { "none was found" } else { "there are:" }, indented(gpus))]
    NoMatch { term: String, gpus: Vec<String> },
    /// The term should name one GPU or model, but matches several.
    #[error("{term:?} is ambiguous; it could mean:{}{}", indented(gpus), which_numbering(term))]
    Ambiguous {
        term: String,
        /// The GPUs that match.
        gpus: Vec<String>,
    },
    /// The term names a GPU that the process was not granted.
    #[error("{term:?} is {gpu}, which is out of reach: {reason}")]
    Withheld {
        term: String,
        gpu: String,
        /// What hides the GPU.
        reason: String,
    },
    /// The selector excludes the display GPU, but it is unknown which GPU that is.
    #[error(
        "cannot tell whether this GPU drives a display: {gpu}; leave the display GPU out by its address instead"
    )]
    DisplayUnknown {
        /// The first GPU in doubt.
        gpu: String,
    },
    /// The selector uses `local-rank`, but the process has no local rank.
    #[error(
        "local-rank needs a launcher that sets one of {}",
        LOCAL_RANK_VARIABLES.join(", ")
    )]
    NoLocalRank,
    /// The GPUs are clear, but the runtimes cannot be made to show exactly those.
    #[error("{0}")]
    Unattainable(String),
}

impl SelectError {
    fn no_match(term: &str, candidates: &[Candidate]) -> Self {
        Self::NoMatch {
            term: term.to_owned(),
            gpus: candidates.iter().map(Candidate::to_string).collect(),
        }
    }
}

fn which_numbering(term: &str) -> String {
    let hint = |number: u32| {
        format!(
            "\nTools number GPUs differently, so say which you mean, as in hip:{number} or smi:{number}"
        )
    };
    term.parse().map(hint).unwrap_or_default()
}

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  {line}")).collect()
}
