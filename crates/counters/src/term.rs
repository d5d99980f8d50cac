//! A counter with every name in it resolved.

use std::ops::RangeInclusive;

use crate::expr::{Argument, Expr, ListItem, Operator};
use crate::{Dimension, Event, Shape};

/// A validated formula over events.
#[derive(Debug)]
pub(crate) struct Term {
    pub kind: Kind,
    /// The dimensions along which it has values, outermost first.
    pub dimensions: Vec<Dimension>,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Number(f64),
    Property(&'static Property),
    Event(Event),
    Integral {
        level: Event,
        accumulator: Event,
        high_resolution: bool,
    },
    Binary(Operator, Box<Term>, Box<Term>),
    /// Folds the dimensions of the operand that the term does not have.
    Reduce(Fold, Box<Term>),
    Select(Vec<(Dimension, Vec<RangeInclusive<u32>>)>, Box<Term>),
}

/// How the values of several instances become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fold {
    Sum,
    Mean,
    Least,
    Most,
}

/// A size of the GPU that a formula may name.
#[derive(Debug)]
pub(crate) struct Property {
    /// KFD's name, then rocprof's.
    pub names: &'static [&'static str],
    pub value: fn(&Shape) -> Option<u32>,
}

pub(crate) static PROPERTIES: [Property; 8] = [
    Property { names: &["cu_count", "CU_NUM"], value: |gpu| gpu.compute_units },
    Property { names: &["num_shader_banks", "SE_NUM"], value: |gpu| gpu.shader_engines },
    Property { names: &["num_xcc", "XCC_NUM"], value: |gpu| gpu.dies },
    Property { names: &["wave_front_size", "MAX_WAVE_SIZE"], value: |gpu| gpu.wave_size },
    Property { names: &["simd_per_cu"], value: |gpu| gpu.simds_per_cu },
    Property { names: &["simd_arrays_per_engine"], value: |gpu| gpu.arrays_per_engine },
    Property {
        names: &["simd_count", "SIMD_NUM"],
        value: |gpu| gpu.compute_units?.checked_mul(gpu.simds_per_cu?),
    },
    Property {
        names: &["array_count"],
        value: |gpu| gpu.shader_engines?.checked_mul(gpu.arrays_per_engine?),
    },
];

impl Fold {
    const ALL: [Self; 4] = [Self::Sum, Self::Mean, Self::Least, Self::Most];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|fold| fold.name() == name)
    }

    pub fn name(self) -> &'static str {
        ["sum", "avr", "min", "max"][self as usize]
    }
}

impl Term {
    pub fn scalar(kind: Kind) -> Self {
        Self { kind, dimensions: Vec::new() }
    }

    /// Each event that it needs, once. An accumulator comes right after its level.
    pub fn events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        self.add_events(&mut events);
        events
    }

    fn add_events(&self, events: &mut Vec<Event>) {
        let mut place_of = |event: &Event| {
            events.iter().position(|other| other.key() == event.key()).unwrap_or_else(|| {
                events.push(event.clone());
                events.len() - 1
            })
        };
        match &self.kind {
            Kind::Number(_) | Kind::Property(_) => {}
            Kind::Event(event) => drop(place_of(event)),
            Kind::Integral { level, accumulator, .. } => {
                let (level, accumulator) = (place_of(level), place_of(accumulator));
                events[level + 1..=accumulator].rotate_right(1);
            }
            Kind::Binary(_, left, right) => {
                left.add_events(events);
                right.add_events(events);
            }
            Kind::Reduce(_, operand) | Kind::Select(_, operand) => operand.add_events(events),
        }
    }

    /// Whether its value can have a fraction.
    pub fn is_floating(&self) -> bool {
        let is_property = |term: &Self| matches!(term.kind, Kind::Property(_));
        match &self.kind {
            Kind::Number(number) => number.fract() != 0.0,
            Kind::Property(_) | Kind::Event(_) | Kind::Integral { .. } => false,
            // The parts of a GPU divide evenly into one another.
            Kind::Binary(Operator::Divide, left, right) => {
                !(is_property(left) && is_property(right))
            }
            Kind::Binary(_, left, right) => left.is_floating() || right.is_floating(),
            Kind::Reduce(Fold::Mean, _) => true,
            Kind::Reduce(_, operand) | Kind::Select(_, operand) => operand.is_floating(),
        }
    }

    /// In the language of `counter_defs.yaml`.
    pub fn to_expr(&self) -> Expr {
        let call = |function: &str, arguments| Expr::Call { function: function.into(), arguments };
        let word = |word: &str| Argument::Value(Expr::name(word));
        let item = |dimension: &Dimension, indices: &[RangeInclusive<u32>]| ListItem {
            name: dimension.rocm_name().to_owned(),
            indices: indices.to_vec(),
        };
        match &self.kind {
            Kind::Number(number) => Expr::Number(*number),
            Kind::Property(property) => Expr::name(property.names[0]),
            Kind::Event(event) => Expr::name(&event.name),
            Kind::Integral { level, high_resolution, .. } => {
                let resolution = if *high_resolution { "HIGH_RES" } else { "LOW_RES" };
                call("accumulate", vec![word(&level.name), word(resolution)])
            }
            Kind::Binary(operator, left, right) => {
                Expr::binary(*operator, left.to_expr(), right.to_expr())
            }
            Kind::Reduce(fold, operand) => {
                let mut arguments = vec![Argument::Value(operand.to_expr()), word(fold.name())];
                let folded = operand.dimensions.iter().filter(|d| !self.dimensions.contains(d));
                match folded.map(|dimension| item(dimension, &[])).collect::<Vec<_>>() {
                    _ if self.dimensions.is_empty() => {}
                    folded if folded.is_empty() => return operand.to_expr(),
                    folded => arguments.push(Argument::List(folded)),
                }
                call("reduce", arguments)
            }
            Kind::Select(chosen, operand) => {
                let items = chosen.iter().map(|(dimension, indices)| item(dimension, indices));
                let list = Argument::List(items.collect());
                call("select", vec![Argument::Value(operand.to_expr()), list])
            }
        }
    }
}
