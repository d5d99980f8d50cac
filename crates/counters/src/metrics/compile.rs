//! From formulas to a [`Program`].

use std::collections::HashMap;

use super::program::{Function, Stage, Step};
use super::{
    Input, LaunchFact, Metric, MetricSet, Normalization, Output, PRECOMPUTED, Pairing, Part,
    Program, Value,
};
use crate::expr::{Argument, Expr, Operator};

/// Eight times what any GPU has. A damaged property must not decide how much memory is used.
const MOST_CHANNELS: f64 = 1024.0;

const LAUNCH_NAMES: [(&str, LaunchFact); 8] = [
    ("duration_ns", LaunchFact::Duration),
    ("grid_size", LaunchFact::GridSize),
    ("workgroup_size", LaunchFact::WorkgroupSize),
    ("vgprs", LaunchFact::Vgprs),
    ("agprs", LaunchFact::Agprs),
    ("sgprs", LaunchFact::Sgprs),
    ("lds_bytes", LaunchFact::LdsBytes),
    ("scratch_bytes", LaunchFact::ScratchBytes),
];

impl MetricSet {
    /// Compiles `metrics`, which are of this set, for a GPU whose properties `property` gives.
    pub fn compile<'m>(
        &self,
        metrics: impl IntoIterator<Item = &'m Metric>,
        normalization: Normalization,
        pairing: Pairing,
        property: &dyn Fn(&str) -> Option<f64>,
    ) -> Program {
        let mut compiler = Compiler {
            terms: &self.terms,
            metrics: self.metrics.iter().map(|metric| (&*metric.id, metric)).collect(),
            normalization,
            property,
            program: Program::default(),
            steps: HashMap::new(),
            inputs: HashMap::new(),
            series: HashMap::new(),
        };
        for metric in metrics {
            let together = match pairing {
                Pairing::Levels => Vec::new(),
                Pairing::Metrics => {
                    let alone =
                        self.compile([metric], Normalization::PerKernel, Pairing::Levels, property);
                    alone.counters_of(&alone.outputs[0])
                }
            };
            let output = compiler.output(metric, &together);
            let output = output.expect("the tests compile the definitions of every family");
            compiler.program.outputs.push(output);
        }
        compiler.program
    }
}

struct Compiler<'a> {
    terms: &'a HashMap<&'static str, Expr>,
    metrics: HashMap<&'a str, &'a Metric>,
    normalization: Normalization,
    property: &'a dyn Fn(&str) -> Option<f64>,
    program: Program,
    /// The indices of the steps, inputs and series that the program already has.
    steps: HashMap<Step, usize>,
    inputs: HashMap<Input, usize>,
    series: HashMap<usize, usize>,
}

/// How a subformula is compiled, which depends on the enclosing expression.
#[derive(Clone, Copy)]
struct Context<'e> {
    part: Part,
    divide: Function,
    /// The counters of the whole metric, if they should be read from the same pass.
    together: &'e [String],
    /// The integrated level counter (`X_ACCUM`) that this subformula is the divisor of.
    level: Option<&'e str>,
}

const PLAIN: Context<'_> =
    Context { part: Part::Total, divide: Function::Divide, together: &[], level: None };

type Compiled = Result<usize, String>;

impl Compiler<'_> {
    fn output(&mut self, metric: &Metric, together: &[String]) -> Result<Output, String> {
        let (mut inputs, mut properties, mut peak_properties) = Default::default();
        let value = if metric.per_channel {
            let count = self.name("l2_channels", PLAIN)?;
            self.trace(count, &mut inputs, &mut properties);
            let mut series = Vec::new();
            for channel in 0..self.constant(count).map_or(0, |n| n.min(MOST_CHANNELS) as u32) {
                let step = self.normalized(
                    metric,
                    Context { part: Part::Channel(channel), together, ..PLAIN },
                )?;
                self.trace(step, &mut inputs, &mut properties);
                series.push(self.series(step));
            }
            Value::Channels(series)
        } else {
            let step = self.normalized(metric, Context { together, ..PLAIN })?;
            self.trace(step, &mut inputs, &mut properties);
            match self.program.steps[step].1 {
                Stage::EachDispatch => Value::Series(self.series(step)),
                Stage::Constant(_) | Stage::AfterAll => Value::Overall(step),
            }
        };
        let peak = metric.peak.as_ref().map(|peak| self.expr(peak, PLAIN)).transpose()?;
        if let Some(peak) = peak {
            self.trace(peak, &mut Vec::new(), &mut peak_properties);
        }
        let peak = peak.and_then(|peak| self.constant(peak));
        Ok(Output { value, peak, inputs, properties, peak_properties })
    }

    fn normalized(&mut self, metric: &Metric, context: Context<'_>) -> Compiled {
        let count = self.defined(&metric.id, &metric.formula, context)?;
        let divisor = match self.normalization {
            _ if !metric.normalized => return Ok(count),
            Normalization::PerKernel => return Ok(count),
            Normalization::PerWave => self.name("waves", PLAIN)?,
            Normalization::PerCycle => self.name("cycles", PLAIN)?,
            Normalization::PerSecond => {
                let (nanoseconds, in_a_second) = (self.name("ns", PLAIN)?, self.number(1e9));
                self.apply(Function::Divide, nanoseconds, in_a_second)
            }
        };
        Ok(self.apply(Function::Divide, count, divisor))
    }

    /// The value of the metric or the term that is called `name`.
    fn defined(&mut self, name: &str, formula: &Expr, context: Context<'_>) -> Compiled {
        let computed = self.expr(formula, context)?;
        let varies = matches!(self.program.steps[computed].1, Stage::EachDispatch);
        if !varies || context.part != Part::Total || (self.property)(PRECOMPUTED).is_none() {
            return Ok(computed);
        }
        let given = Input::Counter { name: name.to_owned(), part: Part::Total, beside: Vec::new() };
        let given = self.input(given);
        Ok(self.apply(Function::First, given, computed))
    }

    fn input(&mut self, input: Input) -> usize {
        let place = place_in(&mut self.program.inputs, &mut self.inputs, input);
        self.step(Step::Input(place), Stage::EachDispatch)
    }

    fn expr(&mut self, expr: &Expr, context: Context<'_>) -> Compiled {
        match expr {
            Expr::Number(value) => Ok(self.number(*value)),
            Expr::Name { name, instance: None } => self.name(name, context),
            Expr::Binary { operator, left, right } => {
                let level = match &**left {
                    Expr::Name { name, .. } if name.ends_with("_ACCUM") => Some(name.as_str()),
                    _ => None,
                };
                let (a, b) =
                    (self.expr(left, context)?, self.expr(right, Context { level, ..context })?);
                let function = match operator {
                    Operator::Add => Function::Add,
                    Operator::Subtract => Function::Subtract,
                    Operator::Multiply => Function::Multiply,
                    Operator::Divide => context.divide,
                };
                Ok(self.apply(function, a, b))
            }
            Expr::Call { function, arguments } => {
                let arguments: Vec<_> = arguments.iter().filter_map(Argument::value).collect();
                self.call(function, &arguments, context)
            }
            _ => Err(format!("`{expr}` has no meaning in a metric")),
        }
    }

    fn name(&mut self, name: &str, context: Context<'_>) -> Compiled {
        let metric = self.metrics.get(name).map(|metric| &metric.formula);
        if let Some(formula) = metric.or(self.terms.get(name)) {
            // A term has one value throughout, as rocprof-compute's variables have.
            return self.defined(name, formula, Context { level: None, ..context });
        }
        if let Some(name) = name.strip_prefix('$') {
            let value = (self.property)(name).unwrap_or(f64::NAN);
            return Ok(self.step(Step::Property(name.to_owned()), Stage::Constant(value)));
        }
        let input = match LAUNCH_NAMES.iter().find(|(own, _)| *own == name) {
            Some((_, field)) => Input::Launch(*field),
            // AMD's counters are in capitals, and NVIDIA's have two underscores after the unit.
            None if name.starts_with(char::is_uppercase) || name.contains("__") => {
                let beside = match context.level {
                    Some(level) => vec![level.to_owned()],
                    None => context.together.to_vec(),
                };
                Input::Counter { name: name.to_owned(), part: context.part, beside }
            }
            None => return Err(format!("`{name}` is not defined")),
        };
        Ok(self.input(input))
    }

    fn call(&mut self, function: &str, arguments: &[&Expr], context: Context<'_>) -> Compiled {
        let context = match function {
            "or_zero" => Context { divide: Function::DivideOrZero, ..context },
            "all_channels" => Context { part: Part::AllChannels, ..context },
            _ => context,
        };
        let steps: Vec<_> =
            arguments.iter().map(|it| self.expr(it, context)).collect::<Result<_, _>>()?;
        Ok(match (function, &steps[..]) {
            ("or_zero" | "all_channels", &[x]) => x,
            ("round", &[x]) => self.apply(Function::Round, x, x),
            ("floor", &[x]) => self.apply(Function::Floor, x, x),
            ("ceil", &[x]) => self.apply(Function::Ceil, x, x),
            ("min", &[a, b]) => self.apply(Function::Min, a, b),
            ("max", &[a, b]) => self.apply(Function::Max, a, b),
            ("mod", &[a, b]) => self.apply(Function::Mod, a, b),
            ("mean", &[x]) => {
                let series = self.series(x);
                self.step(Step::Mean(series), Stage::AfterAll)
            }
            ("share", &[a, b]) => {
                let whole = self.apply(Function::Add, a, b);
                self.percent(a, whole, context)
            }
            ("percent_of_peak", &[x]) => {
                let metric = self.metrics.get(arguments[0].to_string().as_str());
                let peak = metric.and_then(|metric| metric.peak.as_ref());
                let peak =
                    self.expr(peak.ok_or(format!("`{}` has no peak", arguments[0]))?, PLAIN)?;
                self.percent(x, peak, context)
            }
            ("first", &[first, ref others @ ..]) => {
                others.iter().fold(first, |a, &b| match self.program.steps[a].1 {
                    Stage::Constant(value) if value.is_nan() => b,
                    Stage::Constant(_) => a,
                    _ => self.apply(Function::First, a, b),
                })
            }
            _ => return Err(format!("there is no `{function}` of {} values", steps.len())),
        })
    }

    fn percent(&mut self, part: usize, whole: usize, context: Context<'_>) -> usize {
        let hundred = self.number(100.0);
        let scaled = self.apply(Function::Multiply, hundred, part);
        self.apply(context.divide, scaled, whole)
    }

    fn number(&mut self, value: f64) -> usize {
        self.step(Step::Number(value.to_bits()), Stage::Constant(value))
    }

    fn apply(&mut self, function: Function, a: usize, b: usize) -> usize {
        let stage = match (self.program.steps[a].1, self.program.steps[b].1) {
            (Stage::Constant(a), Stage::Constant(b)) => Stage::Constant(function.apply(a, b)),
            (Stage::AfterAll, _) | (_, Stage::AfterAll) => Stage::AfterAll,
            _ => Stage::EachDispatch,
        };
        self.step(Step::Apply(function, a, b), stage)
    }

    fn step(&mut self, step: Step, stage: Stage) -> usize {
        let steps = &mut self.program.steps;
        *self.steps.entry(step).or_insert_with_key(|step| {
            steps.push((step.clone(), stage));
            steps.len() - 1
        })
    }

    fn series(&mut self, step: usize) -> usize {
        place_in(&mut self.program.series, &mut self.series, step)
    }

    fn constant(&self, step: usize) -> Option<f64> {
        match self.program.steps[step].1 {
            Stage::Constant(value) if value.is_finite() => Some(value),
            _ => None,
        }
    }

    /// Collects the inputs and properties that a step depends on. For `first(a, b)`, only those of
    /// `a`.
    fn trace(&self, step: usize, inputs: &mut Vec<usize>, properties: &mut Vec<String>) {
        match &self.program.steps[step].0 {
            Step::Property(name) if !properties.contains(name) => properties.push(name.clone()),
            Step::Input(input) if !inputs.contains(input) => inputs.push(*input),
            Step::Mean(series) => self.trace(self.program.series[*series], inputs, properties),
            Step::Apply(function, a, b) => {
                self.trace(*a, inputs, properties);
                if *function != Function::First {
                    self.trace(*b, inputs, properties);
                }
            }
            _ => {}
        }
    }
}

/// The index of `item` in `list`, to which it is added if it is new.
fn place_in<T>(list: &mut Vec<T>, places: &mut HashMap<T, usize>, item: T) -> usize
where
    T: Clone + Eq + std::hash::Hash,
{
    *places.entry(item).or_insert_with_key(|item| {
        list.push(item.clone());
        list.len() - 1
    })
}
