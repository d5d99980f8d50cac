//! From a name to a [`Term`]: follows formulas down to events, and checks them on the way.

use std::ops::RangeInclusive;

use crate::expr::{Argument, Expr, ListItem, Operator};
use crate::term::{Fold, Kind, PROPERTIES, Term};
use crate::{Block, Catalogue, Definition, Dimension, Event};

/// The limits on a formula's depth and size once all names in it are expanded.
const MAX_DEPTH: usize = 160;
const MAX_NODES: usize = 4096;

/// Why a name is not a counter of a [`Catalogue`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("there is no counter {0:?}")]
    Unknown(String),
    /// `X[n]` lies outside the block.
    #[error("{name} has instances 0 to {}, but not {instance}", count - 1)]
    NoInstance { name: String, instance: u32, count: u32 },
    /// The counter's formula is invalid.
    #[error("{0}")]
    BadFormula(String),
}

type Resolved = Result<Term, NameError>;

impl Catalogue {
    pub(crate) fn resolve(&self, name: &str) -> Resolved {
        let mut resolver = Resolver { catalogue: self, open: Vec::new(), depth: 0, nodes: 0 };
        match name.parse() {
            Ok(expr @ Expr::Name { .. }) => resolver.term(&expr),
            _ => Err(NameError::Unknown(name.to_owned())),
        }
    }

    /// The hardware counter `name`, with its block. L2's port to the fabric is `TCC_EA_` before
    /// MI300 and `TCC_EA0_` from then on, and MI100 has some of each, so either finds the other.
    pub(crate) fn hardware(&self, name: &str) -> Option<(Event, &Block)> {
        let spellings = [("", ""), ("TCC_EA_", "TCC_EA0_"), ("TCC_EA0_", "TCC_EA_")];
        let counter = spellings.iter().find_map(|(a, b)| self.get(&name.replacen(a, b, 1)))?;
        let Definition::Event(id) = counter.definition else { return None };
        let block = self.block(counter.block.as_ref()?)?;
        let name = counter.name.clone();
        Some((Event { name, block: block.name.clone(), id, integrates: None }, block))
    }
}

/// What `{counter}_{suffix}` stands for.
pub(crate) fn suffix_formula(counter: &str, suffix: &str) -> Option<Expr> {
    let (function, keyword) = match suffix {
        "ACCUM" => ("accumulate", "HIGH_RES"),
        "ACCUM_LOW_RES" => ("accumulate", "LOW_RES"),
        fold => ("reduce", Fold::named(fold)?.name()),
    };
    let arguments = [counter, keyword].map(|word| Argument::Value(Expr::name(word))).into();
    Some(Expr::Call { function: function.to_owned(), arguments })
}

/// The suffix that a level gets from the accumulator called `name`.
pub(crate) fn accumulator_suffix(name: &str) -> Option<&'static str> {
    match name {
        "SQ_ACCUM_PREV_HIRES" => Some("ACCUM"),
        "SQ_ACCUM_PREV" => Some("ACCUM_LOW_RES"),
        _ => None,
    }
}

struct Resolver<'c> {
    catalogue: &'c Catalogue,
    /// The derived counters whose formulas are being read.
    open: Vec<&'c str>,
    depth: usize,
    nodes: usize,
}

impl Resolver<'_> {
    fn term(&mut self, expr: &Expr) -> Resolved {
        (self.depth, self.nodes) = (self.depth + 1, self.nodes + 1);
        if self.depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return bad(format!(
                "when expanded, it is over {MAX_DEPTH} levels deep or {MAX_NODES} terms long"
            ));
        }
        let term = match expr {
            Expr::Number(number) => Ok(Term::scalar(Kind::Number(*number))),
            Expr::Name { name, instance: None } => self.name(name),
            Expr::Name { name, instance: Some(instance) } => self.instance(name, *instance),
            Expr::Negate(operand) => {
                binary(Operator::Subtract, Term::scalar(Kind::Number(0.0)), self.term(operand)?)
            }
            Expr::Binary { operator, left, right } => {
                binary(*operator, self.term(left)?, self.term(right)?)
            }
            Expr::Call { function, arguments } => self.call(function, arguments),
        };
        self.depth -= 1;
        term
    }

    fn name(&mut self, name: &str) -> Resolved {
        let catalogue = self.catalogue;
        if let Some((event, block)) = catalogue.hardware(name) {
            return Ok(counted(Kind::Event(event), block));
        }
        if let Some(counter) = catalogue.get(name)
            && let Definition::Formula(formula) = &counter.definition
        {
            if self.open.contains(&name) {
                return bad(format!("{name} is defined in terms of itself"));
            }
            self.open.push(&counter.name);
            let term = self.term(formula);
            self.open.pop();
            return term;
        }
        if let Some(property) = PROPERTIES.iter().find(|property| property.names.contains(&name)) {
            return Ok(Term::scalar(Kind::Property(property)));
        }
        let mut cuts =
            name.rmatch_indices('_').take(3).map(|(at, _)| (&name[..at], &name[at + 1..]));
        let implied = cuts.find_map(|(counter, suffix)| {
            catalogue.hardware(counter).and_then(|_| suffix_formula(counter, suffix))
        });
        self.term(&implied.ok_or_else(|| NameError::Unknown(name.to_owned()))?)
    }

    fn instance(&mut self, name: &str, instance: u32) -> Resolved {
        let unknown = || NameError::Unknown(format!("{name}[{instance}]"));
        let (event, block) = self.catalogue.hardware(name).ok_or_else(unknown)?;
        if let Some(count) = self.catalogue.channels(block).filter(|count| instance >= *count) {
            return Err(NameError::NoInstance { name: name.to_owned(), instance, count });
        }
        let each = block.instances.unwrap_or(u32::MAX);
        let chosen = [(Dimension::Die, instance / each), (Dimension::Instance, instance % each)];
        let chosen = chosen.map(|(dimension, index)| (dimension, vec![index..=index]));
        let selected = select(counted(Kind::Event(event), block), chosen.into())?;
        Ok(reduce(selected, Fold::Sum, &Dimension::ALL))
    }

    fn call(&mut self, function: &str, arguments: &[Argument]) -> Resolved {
        let keyword = arguments.get(1).and_then(Argument::keyword);
        match (function, arguments, keyword.and_then(Fold::named)) {
            ("reduce", [Argument::Value(operand), _], Some(fold)) => {
                Ok(reduce(self.term(operand)?, fold, &Dimension::ALL))
            }
            ("reduce", [Argument::Value(operand), _, Argument::List(over)], Some(fold)) => {
                let over: Vec<_> = dimensions(over)?.into_iter().map(|(each, _)| each).collect();
                Ok(reduce(self.term(operand)?, fold, &over))
            }
            ("select", [Argument::Value(operand), Argument::List(chosen)], _) => {
                select(self.term(operand)?, dimensions(chosen)?)
            }
            ("accumulate", [level, _], _) => match (level.keyword(), keyword) {
                (Some(level), Some("NONE")) => self.name(level),
                (Some(level), Some("HIGH_RES")) => self.integral(level, true),
                (Some(level), Some("LOW_RES")) => self.integral(level, false),
                _ => bad("expected accumulate(COUNTER, HIGH_RES, LOW_RES or NONE)"),
            },
            ("reduce", ..) => bad("expected reduce(VALUE, sum, avr, min or max, [DIMENSIONS])"),
            ("select", ..) => bad("expected select(VALUE, [DIMENSION=[INDICES]])"),
            _ => bad(format!("there is no function {function} with these arguments")),
        }
    }

    fn integral(&self, level: &str, high_resolution: bool) -> Resolved {
        let found = self.catalogue.hardware(level);
        let (level, block) = found.ok_or_else(|| NameError::Unknown(level.to_owned()))?;
        let Some(ids) = block.accumulators else {
            return bad(format!("{} has no accumulator to integrate {}", block.name, level.name));
        };
        let id = if high_resolution { ids.high_resolution } else { ids.low_resolution };
        let suffix = if id == ids.high_resolution { "ACCUM" } else { "ACCUM_LOW_RES" };
        let accumulator = Event {
            name: format!("{}_{suffix}", level.name),
            block: block.name.clone(),
            id,
            integrates: Some(level.name.clone()),
        };
        Ok(counted(Kind::Integral { level, accumulator, high_resolution }, block))
    }
}

fn bad<T>(problem: impl Into<String>) -> Result<T, NameError> {
    Err(NameError::BadFormula(problem.into()))
}

fn counted(kind: Kind, block: &Block) -> Term {
    Term { kind, dimensions: block.possible_dimensions().to_vec() }
}

/// An operand with fewer dimensions is broadcast along the others.
fn binary(operator: Operator, left: Term, right: Term) -> Resolved {
    let covers = |a: &Term, b: &Term| b.dimensions.iter().all(|each| a.dimensions.contains(each));
    let dimensions = match (covers(&left, &right), covers(&right, &left)) {
        (true, _) => left.dimensions.clone(),
        (_, true) => right.dimensions.clone(),
        _ => return bad(format!("the sides of a {} differ in dimensions", operator.symbol())),
    };
    Ok(Term { kind: Kind::Binary(operator, Box::new(left), Box::new(right)), dimensions })
}

fn reduce(operand: Term, fold: Fold, over: &[Dimension]) -> Term {
    let dimensions = operand.dimensions.iter().copied().filter(|d| !over.contains(d)).collect();
    Term { kind: Kind::Reduce(fold, Box::new(operand)), dimensions }
}

type Chosen = Vec<(Dimension, Vec<RangeInclusive<u32>>)>;

/// Selecting a single index removes that dimension. A dimension that the operand lacks has only
/// index 0.
fn select(operand: Term, mut chosen: Chosen) -> Resolved {
    for (dimension, indices) in &chosen {
        let has_it = operand.dimensions.contains(dimension);
        if !indices.iter().any(|range| !range.is_empty() && (has_it || range.contains(&0))) {
            return bad(format!("select() finds nothing along {}", dimension.rocm_name()));
        }
    }
    chosen.retain(|(dimension, _)| operand.dimensions.contains(dimension));
    if chosen.is_empty() {
        return Ok(operand);
    }
    let is_fixed = |dimension: &Dimension| {
        let is_one =
            |indices: &[RangeInclusive<u32>]| matches!(indices, [r] if r.start() == r.end());
        chosen.iter().any(|(each, indices)| each == dimension && is_one(indices))
    };
    let dimensions = operand.dimensions.iter().copied().filter(|d| !is_fixed(d)).collect();
    Ok(Term { kind: Kind::Select(chosen, Box::new(operand)), dimensions })
}

fn dimensions(items: &[ListItem]) -> Result<Chosen, NameError> {
    // ROCm names these two, but none of the blocks that have counters lies along them.
    let items =
        items.iter().filter(|item| !matches!(&*item.name, "DIMENSION_AID" | "DIMENSION_AGENT"));
    let dimension = |item: &ListItem| match Dimension::ALL
        .into_iter()
        .find(|each| each.rocm_name() == item.name)
    {
        Some(dimension) => Ok((dimension, item.indices.clone())),
        None => bad(format!("there is no dimension {}", item.name)),
    };
    items.map(dimension).collect()
}
