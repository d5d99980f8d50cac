//! Turns the text of a selector into terms.

use std::ops::RangeInclusive;
use std::str::FromStr;

use super::{Condition, Numbering, Selector, Term};
use crate::Vendor;

/// Text that is not a selector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSelector(String);

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut selector =
            Self { text: text.trim().to_owned(), terms: Vec::new(), by_local_rank: false };
        for part in text.split(',').map(str::trim) {
            if part.eq_ignore_ascii_case("local-rank") {
                selector.by_local_rank = true;
            } else {
                let term = parse_term(part)?;
                selector.terms.push(continue_list(selector.terms.last(), &term).unwrap_or(term));
            }
        }
        Ok(selector)
    }
}

/// In `hip:2,0`, the 0 is a HIP number too.
fn continue_list(previous: Option<&Term>, term: &Term) -> Option<Term> {
    let mut continued = previous?.clone();
    let Some(Condition::Numbers(numbering, numbers)) = continued.conditions.last_mut() else {
        return None;
    };
    *numbers = parse_numbers(&term.text)?;
    continued.text = format!("{}:{}", numbering.prefix(), term.text);
    continued.excludes |= term.excludes;
    Some(continued)
}

fn parse_term(part: &str) -> Result<Term, InvalidSelector> {
    let excluded = part.strip_prefix(['-', '!']);
    let text = excluded.unwrap_or(part).trim();
    let mut conditions = Vec::new();
    for condition in text.split('+') {
        conditions.extend(parse_conditions(&condition.trim().to_lowercase())?);
    }
    Ok(Term { text: text.to_owned(), excludes: excluded.is_some(), conditions })
}

fn parse_conditions(text: &str) -> Result<Vec<Condition>, InvalidSelector> {
    let invalid = |expected: &str| InvalidSelector(format!("expected {expected}, found {text:?}"));
    let (prefix, value) =
        text.split_once(':').map_or(("", text), |(prefix, value)| (prefix, value.trim()));
    if value.is_empty() {
        return Err(invalid("a GPU, such as hip:0, gfx90a, a UUID or a PCI address"));
    }
    if let Some(numbering) =
        Numbering::ALL.into_iter().find(|numbering| numbering.prefix() == prefix)
    {
        let numbers = parse_numbers(value)
            .ok_or_else(|| invalid(&format!("{prefix}:N or {prefix}:FIRST-LAST")))?;
        return Ok(vec![Condition::Numbers(numbering, numbers)]);
    }
    let condition = match (prefix, value) {
        ("pci", _) => {
            return parse_key(value).ok_or_else(|| invalid("an address such as pci:0000:e3:00.0"));
        }
        ("uuid", _) => {
            parse_uuid(value, 1).ok_or_else(|| invalid("hexadecimal digits after uuid:"))?
        }
        ("arch", _) => Condition::Arch(value.to_owned()),
        ("model", _) => Condition::Model(value.to_owned()),
        ("host", _) => Condition::Host(value.to_owned()),
        ("", "all") => Condition::All,
        ("", "display") => Condition::Display,
        ("", "amd") => Condition::Vendor(Vendor::Amd),
        ("", "nvidia") => Condition::Vendor(Vendor::Nvidia),
        ("", "local-rank") => return Err(invalid("local-rank on its own between commas")),
        ("", _) if is_arch(value) => Condition::Arch(value.to_owned()),
        _ => match (text.parse(), parse_key(text)) {
            (Ok(number), _) => Condition::BareNumber(number),
            (_, Some(conditions)) => return Ok(conditions),
            _ => Condition::Text(text.to_owned()),
        },
    };
    Ok(vec![condition])
}

fn is_arch(text: &str) -> bool {
    let digits = text.strip_prefix("gfx").or(text.strip_prefix("sm_"));
    digits.is_some_and(|digits| !digits.is_empty() && digits.chars().all(|c| c.is_ascii_hexdigit()))
}

/// `[HOST/]DEVICE[/pN]`, where the device is a PCI address or a UUID.
fn parse_key(text: &str) -> Option<Vec<Condition>> {
    let partition =
        text.rsplit_once("/p").and_then(|(rest, number)| Some((rest, number.parse().ok()?)));
    let rest = partition.map_or(text, |(rest, _)| rest);
    let (host, device) =
        rest.split_once('/').map_or((None, rest), |(host, device)| (Some(host), device));
    let device = match device.parse() {
        Ok(address) => Condition::Pci { address, has_domain: device.matches(':').count() == 2 },
        // Without GPU- before them, fewer digits could be a model, such as a100.
        Err(_) => parse_uuid(device, 8)?,
    };
    let host = host.map(|host| Condition::Host(host.to_owned()));
    let partition = partition.map(|(_, n)| Condition::Numbers(Numbering::Partition, n..=n));
    Some(host.into_iter().chain([device]).chain(partition).collect())
}

fn parse_uuid(text: &str, least_bare_digits: usize) -> Option<Condition> {
    let marked = ["gpu-", "mig-", "0x"].iter().find_map(|mark| text.strip_prefix(mark));
    let digits = marked.unwrap_or(text).replace('-', "");
    let least = if marked.is_some() { 1 } else { least_bare_digits };
    (digits.len() >= least && digits.chars().all(|c| c.is_ascii_hexdigit()))
        .then_some(Condition::Uuid(digits))
}

fn parse_numbers(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|numbers| !numbers.is_empty())
}

impl Numbering {
    const ALL: [Self; 11] = [
        Self::Hip,
        Self::Cuda,
        Self::OpenCl,
        Self::Agent,
        Self::Smi,
        Self::Node,
        Self::Render,
        Self::GpuId,
        Self::Numa,
        Self::Partition,
        Self::Die,
    ];

    /// The numberings that people may mean by "GPU 1".
    pub(super) const COMMON: [Self; 4] = [Self::Hip, Self::Cuda, Self::Smi, Self::Node];

    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Hip => "hip",
            Self::Cuda => "cuda",
            Self::OpenCl => "opencl",
            Self::Agent => "agent",
            Self::Smi => "smi",
            Self::Node => "node",
            Self::Render => "render",
            Self::GpuId => "gpu_id",
            Self::Numa => "numa",
            Self::Partition => "partition",
            Self::Die => "die",
        }
    }
}
