//! Computes the value of a counter from the hardware's event counts.

use std::collections::{BTreeMap, HashMap};

use crate::counter::EventKey;
use crate::expr::Operator;
use crate::term::{Fold, Kind, Term};
use crate::{BlockInstance, Catalogue, Event, NameError};

/// What the events of one pass counted, for one dispatch or one interval.
#[derive(Clone, Debug, Default)]
pub struct Readings(HashMap<EventKey, Reading>);

#[derive(Clone, Debug)]
enum Reading {
    Each(Vec<(BlockInstance, f64)>),
    Total(f64),
}

impl Readings {
    /// Adds the count of one instance. Counts for the same instance are summed.
    pub fn add(&mut self, event: &Event, place: BlockInstance, value: f64) {
        match self.0.entry(event.key()).or_insert(Reading::Each(Vec::new())) {
            Reading::Each(values) => values.push((place, value)),
            Reading::Total(total) => *total += value,
        }
    }

    /// Adds the counts of an event in aqlprofile's order: by die, and within a die by block index.
    /// `extents` has the number of dies and of block indices.
    pub fn add_listed(&mut self, event: &Event, extents: [u32; 2], counts: &[u64]) {
        let [dies, indices] = extents.map(|extent| extent.max(1));
        // Formulas reduce engines, arrays and workgroup processors together, so one index covers
        // all three.
        let engines = (counts.len() as u32 / dies / indices).max(1);
        for (count, position) in counts.iter().zip(0..) {
            let place = BlockInstance {
                die: position / engines / indices,
                instance: position / engines % indices,
                engine: position % engines,
                ..BlockInstance::default()
            };
            self.add(event, place, *count as f64);
        }
    }

    /// Sets the count of each instance of an event, replacing earlier counts.
    pub fn set_each(
        &mut self,
        event: &Event,
        values: impl IntoIterator<Item = (BlockInstance, f64)>,
    ) {
        self.0.insert(event.key(), Reading::Each(values.into_iter().collect()));
    }

    /// Sets an event's total over all instances, which is enough for any formula that sums them.
    pub fn set_total(&mut self, event: &Event, total: f64) {
        self.0.insert(event.key(), Reading::Total(total));
    }
}

/// Why a counter has no value. A missing value is never treated as 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotMeasured {
    /// The name is not a counter.
    #[error(transparent)]
    Name(#[from] NameError),
    /// A required event, or a required instance of it, was not read.
    #[error("{0} was not counted")]
    Missing(String),
    /// The formula needs individual instances, but only their sum is known.
    #[error("it needs the value of each instance, and only their sum was given")]
    OnlyTotal,
    /// The formula needs a size of the GPU that the catalogue was not given.
    #[error("the GPU's {0} is unknown")]
    UnknownSize(&'static str),
    /// For example, the hit rate of a cache that had no requests.
    #[error("its formula divides by zero")]
    DivisionByZero,
}

/// The value of a term. Each instance may fail by itself.
enum Values {
    Each(BTreeMap<BlockInstance, Value>),
    /// The sum over instances whose own values are unknown.
    Total(f64),
}

type Value = Result<f64, NotMeasured>;

impl Catalogue {
    /// The value of `name`, summed over the dimensions that it still has. Profiles store this.
    pub fn total(&self, name: &str, readings: &Readings) -> Result<f64, NotMeasured> {
        match self.values(&self.resolve(name)?, readings)? {
            Values::Each(values) => values.into_values().sum(),
            Values::Total(total) => Ok(total),
        }
    }

    /// The value of `name` for each instance along [`Catalogue::extents`].
    pub fn evaluate(
        &self,
        name: &str,
        readings: &Readings,
    ) -> Result<BTreeMap<BlockInstance, Result<f64, NotMeasured>>, NotMeasured> {
        self.values(&self.resolve(name)?, readings)?.each()
    }

    fn values(&self, term: &Term, readings: &Readings) -> Result<Values, NotMeasured> {
        match &term.kind {
            Kind::Number(number) => Ok(Values::single(*number)),
            Kind::Property(property) => match (property.value)(&self.shape) {
                Some(value) => Ok(Values::single(value.into())),
                None => Err(NotMeasured::UnknownSize(property.names[0])),
            },
            Kind::Event(event) | Kind::Integral { accumulator: event, .. } => {
                self.read(term, event, readings)
            }
            Kind::Binary(operator, left, right) => {
                let sides = [self.values(left, readings)?, self.values(right, readings)?];
                combine(*operator, [left, right], sides)
            }
            Kind::Reduce(fold, operand) => match self.values(operand, readings)? {
                Values::Total(total) if *fold == Fold::Sum && term.dimensions.is_empty() => {
                    Ok(Values::single(total))
                }
                values => Ok(gather(values.each()?, term, *fold)),
            },
            Kind::Select(chosen, operand) => {
                let mut values = self.values(operand, readings)?.each()?;
                values.retain(|&(mut place), _| {
                    chosen.iter().all(|(dimension, indices)| {
                        indices.iter().any(|range| range.contains(place.along(*dimension)))
                    })
                });
                match values.is_empty() {
                    true => Err(NotMeasured::Missing(term.to_expr().to_string())),
                    false => Ok(gather(values, term, Fold::Sum)),
                }
            }
        }
    }

    fn read(&self, term: &Term, event: &Event, readings: &Readings) -> Result<Values, NotMeasured> {
        let missing = || NotMeasured::Missing(event.name.clone());
        let counted = |value: f64| if value.is_finite() { Ok(value) } else { Err(missing()) };
        let is_alone = || {
            let size = |dimension| self.block(&event.block)?.size(dimension, &self.shape);
            term.dimensions.iter().all(|dimension| size(*dimension) == Some(1))
        };
        Ok(match readings.0.get(&event.key()).ok_or_else(missing)? {
            Reading::Total(total) if is_alone() => Values::single(counted(*total)?),
            Reading::Total(total) => Values::Total(counted(*total)?),
            Reading::Each(values) if values.is_empty() => return Err(missing()),
            Reading::Each(values) => {
                gather(values.iter().map(|(at, value)| (*at, counted(*value))), term, Fold::Sum)
            }
        })
    }
}

impl Values {
    fn single(value: f64) -> Self {
        Self::Each([(BlockInstance::default(), Ok(value))].into())
    }

    fn each(self) -> Result<BTreeMap<BlockInstance, Value>, NotMeasured> {
        match self {
            Self::Each(values) => Ok(values),
            Self::Total(_) => Err(NotMeasured::OnlyTotal),
        }
    }
}

/// Reduces the values that have the same indices along the dimensions of `term`.
fn gather(
    values: impl IntoIterator<Item = (BlockInstance, Value)>,
    term: &Term,
    fold: Fold,
) -> Values {
    let mut groups: BTreeMap<BlockInstance, Vec<Value>> = BTreeMap::new();
    for (place, value) in values {
        groups.entry(place.keeping(&term.dimensions)).or_default().push(value);
    }
    let folded = |group: Vec<Value>| {
        let (count, mut group) = (group.len() as f64, group.into_iter());
        match fold {
            Fold::Sum => group.sum(),
            Fold::Mean => Ok(group.sum::<Value>()? / count),
            Fold::Least => group.try_fold(f64::INFINITY, |least, value| Ok(least.min(value?))),
            Fold::Most => group.try_fold(f64::NEG_INFINITY, |most, value| Ok(most.max(value?))),
        }
    };
    Values::Each(groups.into_iter().map(|(place, group)| (place, folded(group))).collect())
}

fn combine(
    operator: Operator,
    terms: [&Term; 2],
    sides: [Values; 2],
) -> Result<Values, NotMeasured> {
    let apply = |left, right| operator.apply(left, right).ok_or(NotMeasured::DivisionByZero);
    let at = |side: usize, values: &BTreeMap<BlockInstance, Value>, place: BlockInstance| {
        let missing = || NotMeasured::Missing(format!("an instance of {}", terms[side].to_expr()));
        values.get(&place.keeping(&terms[side].dimensions)).ok_or_else(missing)?.clone()
    };
    let is_scalar = |side: usize| terms[side].dimensions.is_empty();
    let is_sum = matches!(operator, Operator::Add | Operator::Subtract);
    // A total can be used only if the operator commutes with the sum over instances.
    let total = match sides {
        [Values::Each(left), Values::Each(right)] => {
            let most = terms[0].dimensions.len().max(terms[1].dimensions.len());
            let full = [&left, &right].into_iter().zip(terms);
            let places = full.filter(|(_, term)| term.dimensions.len() == most);
            let value = |place| apply(at(0, &left, place)?, at(1, &right, place)?);
            let values = places.flat_map(|(side, _)| side.keys()).map(|at| (*at, value(*at)));
            return Ok(Values::Each(values.collect()));
        }
        [Values::Total(left), Values::Total(right)]
            if is_sum && terms[0].dimensions == terms[1].dimensions =>
        {
            apply(left, right)
        }
        [Values::Total(left), Values::Each(right)] if !is_sum && is_scalar(1) => {
            apply(left, at(1, &right, BlockInstance::default())?)
        }
        [Values::Each(left), Values::Total(right)]
            if operator == Operator::Multiply && is_scalar(0) =>
        {
            apply(at(0, &left, BlockInstance::default())?, right)
        }
        _ => Err(NotMeasured::OnlyTotal),
    };
    total.map(Values::Total)
}
