//! Finds the candidates that one term means.

use super::{Candidate, Condition, Numbering, SelectError, Term};
use crate::{GpuUuid, PciAddress};

impl Term {
    /// The indices of the candidates that match the term.
    pub(super) fn matches(&self, candidates: &[Candidate]) -> Result<Vec<usize>, SelectError> {
        let called = filter(candidates, 0..candidates.len(), |c| c.is_called(&self.text));
        if !called.is_empty() {
            self.refuse_unless(called.len() == 1, &called, candidates)?;
            return Ok(called);
        }
        let mut matched: Vec<_> = (0..candidates.len()).collect();
        for condition in &self.conditions {
            matched = condition.narrow(matched, candidates);
        }
        // A job script may exclude a kind of GPU that this host lacks. Any other term that matches
        // nothing may be a typo.
        let may_be_absent = self.excludes && self.conditions.iter().all(Condition::is_a_kind);
        if matched.is_empty() && !may_be_absent {
            return Err(SelectError::no_match(&self.text, candidates));
        }
        for condition in &self.conditions {
            self.check(condition, &matched, candidates)?;
        }
        Ok(matched)
    }

    /// Whether it names particular GPUs, rather than a kind.
    pub(super) fn names_gpus(&self, candidates: &[Candidate]) -> bool {
        let is_name = |condition: &Condition| {
            !condition.is_a_kind() && !matches!(condition, Condition::Text(_))
        };
        self.conditions.iter().any(is_name) || candidates.iter().any(|c| c.is_called(&self.text))
    }

    /// Fails if `condition` is ambiguous among `matched`.
    fn check(
        &self,
        condition: &Condition,
        matched: &[usize],
        candidates: &[Candidate],
    ) -> Result<(), SelectError> {
        let gpu = |at: usize| candidates[at].gpu;
        // An address, a UUID or an SMI index may stand for all partitions of one device.
        let one_device = |places: &[usize]| {
            places.windows(2).all(|pair| {
                let (a, b) = (gpu(pair[0]), gpu(pair[1]));
                a.partition != b.partition
                    && a.host == b.host
                    && a.pci == b.pci
                    && (a.pci.is_some() || a.uuid == b.uuid)
            })
        };
        match condition {
            Condition::Uuid(_) | Condition::Pci { .. } => {
                self.refuse_unless(one_device(matched), matched, candidates)
            }
            Condition::BareNumber(_) => self.refuse_unless(matched.len() == 1, matched, candidates),
            Condition::Model(_) | Condition::Text(_) => {
                let one_model =
                    matched.windows(2).all(|pair| gpu(pair[0]).name == gpu(pair[1]).name);
                self.refuse_unless(one_model, matched, candidates)
            }
            Condition::Numbers(numbering, numbers) if !condition.is_a_kind() => {
                // This ends at the first number that is missing, however long the range.
                numbers.clone().try_for_each(|number| {
                    let places = filter(candidates, matched.iter().copied(), |c| {
                        c.numbers(*numbering).contains(&number)
                    });
                    if places.is_empty() {
                        return Err(SelectError::no_match(
                            &format!("{}:{number}", numbering.prefix()),
                            candidates,
                        ));
                    }
                    let is_clear =
                        places.len() == 1 || *numbering == Numbering::Smi && one_device(&places);
                    self.refuse_unless(is_clear, &places, candidates)
                })
            }
            _ => Ok(()),
        }
    }

    fn refuse_unless(
        &self,
        is_clear: bool,
        places: &[usize],
        candidates: &[Candidate],
    ) -> Result<(), SelectError> {
        if is_clear {
            return Ok(());
        }
        let gpus = places.iter().map(|at| candidates[*at].to_string()).collect();
        Err(SelectError::Ambiguous { term: self.text.clone(), gpus })
    }
}

impl Condition {
    fn is_a_kind(&self) -> bool {
        match self {
            Self::All
            | Self::Display
            | Self::Vendor(_)
            | Self::Arch(_)
            | Self::Model(_)
            | Self::Host(_) => true,
            Self::Numbers(numbering, _) => {
                matches!(numbering, Numbering::Numa | Numbering::Partition | Numbering::Die)
            }
            Self::Uuid(_) | Self::Pci { .. } | Self::BareNumber(_) | Self::Text(_) => false,
        }
    }

    fn narrow(&self, places: Vec<usize>, candidates: &[Candidate]) -> Vec<usize> {
        let keep =
            |test: &dyn Fn(&Candidate) -> bool| filter(candidates, places.iter().copied(), test);
        // Each test is looser than the one before, and is used only if that found nothing.
        let first_of = |tests: &[&dyn Fn(&Candidate) -> bool]| {
            tests.iter().map(|test| keep(test)).find(|found| !found.is_empty()).unwrap_or_default()
        };
        let equals = |known: &Option<String>, text: &str| {
            known.as_ref().is_some_and(|k| k.eq_ignore_ascii_case(text))
        };
        match self {
            Self::All => places,
            Self::Display => keep(&|c| c.display == Some(true)),
            Self::Vendor(vendor) => keep(&|c| c.gpu.vendor == Some(*vendor)),
            Self::Arch(arch) => keep(&|c| equals(&c.gpu.arch, arch)),
            Self::Host(host) => keep(&|c| {
                let short =
                    c.gpu.host.as_ref().and_then(|name| name.split('.').next()).map(str::to_owned);
                equals(&c.gpu.host, host) || equals(&short, host)
            }),
            Self::Uuid(digits) => keep(&|c| {
                c.gpu.uuid.iter().chain(c.parent_uuid).any(|uuid| is_spelling_of(uuid, digits))
            }),
            Self::Pci { address, has_domain } => {
                let is_at = |pci: PciAddress| {
                    *address
                        == PciAddress { domain: if *has_domain { pci.domain } else { 0 }, ..pci }
                };
                // HIP reports a partition at a function that does not exist.
                let as_hip_reports = |c: &Candidate| {
                    Some(PciAddress { function: c.gpu.partition?.try_into().ok()?, ..c.gpu.pci? })
                };
                first_of(&[&|c| c.gpu.pci.is_some_and(is_at), &|c| {
                    as_hip_reports(c).is_some_and(is_at)
                }])
            }
            Self::Numbers(numbering, numbers) => {
                let first =
                    |c: &Candidate| c.numbers(*numbering).into_iter().find(|n| numbers.contains(n));
                let mut found = keep(&|c| first(c).is_some());
                found.sort_by_key(|at| first(&candidates[*at]));
                found
            }
            Self::BareNumber(number) => keep(&|c| {
                c.labels.contains(&number.to_string().as_str())
                    || Numbering::COMMON
                        .iter()
                        .any(|numbering| c.numbers(*numbering).contains(number))
            }),
            Self::Model(text) | Self::Text(text) => {
                let wanted = words(text);
                let name = |c: &Candidate| words(c.gpu.name.as_deref().unwrap_or_default());
                let is_word_start =
                    |c: &Candidate| wanted.trim() != "" && name(c).contains(wanted.trim_end());
                first_of(&[
                    &|c| c.is_called(text),
                    &|c| is_word_start(c) && name(c) == wanted,
                    &|c| is_word_start(c) && name(c).contains(&wanted),
                    &is_word_start,
                ])
            }
        }
    }
}

fn filter(
    candidates: &[Candidate],
    places: impl Iterator<Item = usize>,
    test: impl Fn(&Candidate) -> bool,
) -> Vec<usize> {
    places.filter(|at| test(&candidates[*at])).collect()
}

/// Lower-case words, each with one blank before and after it.
fn words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.fold(" ".to_owned(), |all, word| all + &word.to_lowercase() + " ")
}

/// Whether `digits` begin the UUID, or are the whole of it as HIP or amd-smi spell it.
fn is_spelling_of(uuid: &GpuUuid, digits: &str) -> bool {
    let plain = |text: &str| text.replace('-', "");
    // Digits 2 to 7 of amd-smi's spelling are the partition and the model, not part of the serial.
    let serial = |text: &str| Some(format!("{}{}", text.get(..2)?, text.get(8..)?));
    plain(uuid.digits()).starts_with(digits)
        || uuid.hip_spelling().is_some_and(|hip| plain(&hip) == digits)
        || uuid.amd_smi_spelling(0, false).is_some_and(|smi| serial(&plain(&smi)) == serial(digits))
}
