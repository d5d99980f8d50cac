//! Reads our own definitions. `data/architectures/README.md` describes their format.

mod glossary;

pub(crate) use glossary::describe;

use crate::block::Accumulators;
use crate::catalogue::Dies;
use crate::{Block, Catalogue, Counter, Definition, Dimension};

const FILES: &[&str] = include!(concat!(env!("OUT_DIR"), "/architectures.rs"));

/// The AMD processors that we have counters for, oldest first.
pub fn architectures() -> Vec<&'static str> {
    let mut all: Vec<_> = FILES.iter().flat_map(|file| targets(file)).collect();
    all.sort_by_key(|arch| (arch.len(), *arch));
    all
}

/// The catalogue of `arch`, whose derived counters have yet to be completed.
pub(crate) fn read(arch: &str) -> Option<Catalogue> {
    let mut reader = Reader::default();
    reader.catalogue.arch = arch.to_owned();
    reader.file(arch)?;
    Some(reader.catalogue)
}

fn targets(file: &str) -> impl Iterator<Item = &str> {
    file.lines().find_map(|line| line.strip_prefix("targets ")).unwrap_or("").split_whitespace()
}

#[derive(Default)]
struct Reader {
    catalogue: Catalogue,
    open_block: Option<&'static str>,
    renamed_unit: Option<(&'static str, &'static str)>,
    accumulators: Option<(&'static str, Accumulators)>,
}

impl Reader {
    fn file(&mut self, arch: &str) -> Option<()> {
        let file = FILES.iter().find(|file| targets(file).any(|target| target == arch))?;
        for line in file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let understood = self.line(line);
            debug_assert!(understood.is_some(), "cannot read this line of {arch}: {line}");
        }
        Some(())
    }

    fn line(&mut self, line: &'static str) -> Option<()> {
        let number = |word: &str| word.parse().ok();
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["targets", ..] => {}
            ["extends", arch] => self.file(arch)?,
            ["dies", most, engines] => {
                let dies = Dies { most: number(most)?, engines_each: number(engines)? };
                self.catalogue.dies = Some(dies);
            }
            ["unit", from, to] => self.renamed_unit = Some((from, to)),
            ["accumulators", block, low, high] => {
                let (low_resolution, high_resolution) = (number(low)?, number(high)?);
                self.accumulators = Some((block, Accumulators { low_resolution, high_resolution }));
            }
            ["block", name, slots, ref dimensions @ ..] => {
                self.block(name, number(slots)?, dimensions)?;
            }
            ["derived", name, "=", ..] => self.derived(name, line.split_once('=')?.1)?,
            ["derived", ref names @ ..] => {
                for name in names {
                    self.derived(name, glossary::formula(name)?)?;
                }
            }
            [event, name, ref suffixes @ ..] => {
                self.add(name, Definition::Event(number(event)?))?;
                for suffix in suffixes {
                    let formula = crate::resolve::suffix_formula(name, suffix)?;
                    self.add(&format!("{name}_{suffix}"), Definition::Formula(formula))?;
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn block(&mut self, name: &'static str, slots: u32, words: &[&str]) -> Option<()> {
        let (mut dimensions, mut instances, mut wgps) = (Vec::new(), 1, None);
        let is_known = words != ["?"];
        for word in words.iter().filter(|_| is_known) {
            dimensions.push(match word.split_once('=') {
                Some(("wgp", count)) => {
                    wgps = Some(count.parse().ok()?);
                    Dimension::Wgp
                }
                Some(("instance" | "cu", count)) => {
                    instances = count.parse().ok()?;
                    Dimension::Instance
                }
                _ => Dimension::ALL.into_iter().find(|dimension| dimension.name() == *word)?,
            });
        }
        let block = Block {
            name: name.to_owned(),
            slots,
            instances: is_known.then_some(instances),
            dimensions: is_known.then_some(dimensions),
            wgps,
            per_compute_unit: words.iter().any(|word| word.starts_with("cu=")),
            accumulators: self.accumulators.filter(|(of, _)| *of == name).map(|(_, events)| events),
        };
        self.catalogue.blocks.insert(block.name.clone(), block);
        self.open_block = Some(name);
        Some(())
    }

    fn derived(&mut self, name: &str, formula: &str) -> Option<()> {
        self.add(name, Definition::Formula(formula.parse().ok()?))
    }

    fn add(&mut self, name: &str, definition: Definition) -> Option<()> {
        let (unit, description) = describe(name)?;
        let unit = self.renamed_unit.filter(|(from, _)| *from == unit).map_or(unit, |(_, to)| to);
        self.catalogue.add(Counter {
            name: name.to_owned(),
            block: self.open_block.map(str::to_owned),
            unit: unit.to_owned(),
            description,
            floating: false,
            definition,
        });
        Some(())
    }
}
