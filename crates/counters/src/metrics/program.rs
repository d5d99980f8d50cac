//! Formulas compiled to one list of steps with common subexpressions shared, and run over whole
//! columns.

use std::collections::BTreeSet;

/// The metrics of a set, compiled for the properties of one GPU.
#[derive(Debug, Default)]
pub struct Program {
    /// The columns that it reads.
    pub inputs: Vec<Input>,
    /// One for each metric that it was compiled for.
    pub outputs: Vec<Output>,
    /// Each step comes after the steps that it uses.
    pub(super) steps: Vec<(Step, Stage)>,
    /// The step of each series.
    pub(super) series: Vec<usize>,
}

/// A column with a value for each dispatch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// A hardware counter.
    Counter {
        /// Its name, without `_sum` or an instance.
        name: String,
        /// Which of its instances.
        part: Part,
        /// Prefer a pass that also has these counters.
        beside: Vec<String>,
    },
    /// A figure of the dispatch itself.
    Launch(LaunchFact),
}

impl Input {
    /// Whether the two differ at most in the pass that they are read from.
    pub fn is_same_figure(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Counter { name, part, .. }, Self::Counter { name: other, part: its, .. }) => {
                (name, part) == (other, its)
            }
            _ => self == other,
        }
    }
}

/// Which counters are read from one pass, where several passes measured them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pairing {
    /// An integrated level and the count that divides it, as in rocprof-compute.
    Levels,
    /// All counters of a metric.
    Metrics,
}

/// Which instances of a counter are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// All together.
    Total,
    /// All instances, summed from the per-channel columns if there are any.
    AllChannels,
    /// One L2 channel.
    Channel(u32),
}

/// What is known of a dispatch without counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LaunchFact {
    /// In nanoseconds.
    Duration,
    /// In work-items.
    GridSize,
    /// In work-items.
    WorkgroupSize,
    /// Vector registers of a work-item.
    Vgprs,
    /// Accumulation registers of a work-item.
    Agprs,
    /// Scalar registers of a wave.
    Sgprs,
    /// LDS of a workgroup.
    LdsBytes,
    /// Scratch of a work-item.
    ScratchBytes,
}

/// How one metric is read from a program.
#[derive(Debug)]
pub struct Output {
    /// Where its value is.
    pub value: Value,
    /// Its peak, if it has one and the GPU's properties give it.
    pub peak: Option<f64>,
    /// The indices in [`Program::inputs`] of what it reads.
    pub inputs: Vec<usize>,
    /// The GPU properties that the value depends on, known or not.
    pub properties: Vec<String>,
    /// The GPU properties that the peak depends on.
    pub peak_properties: Vec<String>,
}

/// Where the value of a metric is.
#[derive(Debug)]
pub enum Value {
    /// In this series, for each dispatch.
    Series(usize),
    /// In a series for each L2 channel.
    Channels(Vec<usize>),
    /// [`Program::overall`] gives it, from the means of series.
    Overall(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    /// The bits of an `f64`, which can be hashed.
    Number(u64),
    Property(String),
    Input(usize),
    /// The mean of a series.
    Mean(usize),
    /// A unary function is given its operand twice.
    Apply(Function, usize, usize),
}

/// When the value of a step is known.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    /// From the start. NaN if it needs a property that is unknown.
    Constant(f64),
    EachDispatch,
    AfterAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Function {
    Add,
    Subtract,
    Multiply,
    Divide,
    DivideOrZero,
    Min,
    Max,
    Mod,
    First,
    Round,
    Floor,
    Ceil,
}

impl Function {
    /// NaN is "no value", and passes through all but [`Function::First`].
    #[inline(always)]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide if b == 0.0 => f64::NAN,
            Self::DivideOrZero if b == 0.0 => a * 0.0,
            Self::Divide | Self::DivideOrZero => a / b,
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Mod => a % b,
            Self::First if a.is_nan() => b,
            Self::First => a,
            Self::Round => a.round_ties_even(),
            Self::Floor => a.floor(),
            Self::Ceil => a.ceil(),
        }
    }

    fn apply_to_columns(self, a: &[f64], b: &[f64], result: &mut Vec<f64>) {
        let pairs = a.iter().zip(b);
        // A separate loop for each function lets the compiler vectorize it.
        match self {
            Self::Add => result.extend(pairs.map(|(a, b)| Self::Add.apply(*a, *b))),
            Self::Subtract => result.extend(pairs.map(|(a, b)| Self::Subtract.apply(*a, *b))),
            Self::Multiply => result.extend(pairs.map(|(a, b)| Self::Multiply.apply(*a, *b))),
            Self::Divide => result.extend(pairs.map(|(a, b)| Self::Divide.apply(*a, *b))),
            _ => result.extend(pairs.map(|(a, b)| self.apply(*a, *b))),
        }
    }
}

/// Buffers that are reused between runs of a program.
#[derive(Default)]
pub struct Workspace {
    /// For each step. An empty column has no value in any row.
    columns: Vec<Vec<f64>>,
}

impl Program {
    /// How many series it has. Each has a value for each dispatch.
    pub fn series_count(&self) -> usize {
        self.series.len()
    }

    /// The series that an output is read from. Their order is the same under every [`Pairing`].
    pub fn series_of(&self, output: &Output) -> Vec<usize> {
        match &output.value {
            Value::Series(one) => vec![*one],
            Value::Channels(each) => each.clone(),
            Value::Overall(step) => self.means_in(*step),
        }
    }

    fn means_in(&self, step: usize) -> Vec<usize> {
        match self.steps[step] {
            (Step::Mean(series), _) => vec![series],
            (Step::Apply(_, a, b), Stage::AfterAll) => {
                [self.means_in(a), self.means_in(b)].concat()
            }
            _ => Vec::new(),
        }
    }

    /// The names of the counters that one of its outputs reads, each once and in order.
    pub(super) fn counters_of(&self, output: &Output) -> Vec<String> {
        let name = |input: &usize| match &self.inputs[*input] {
            Input::Counter { name, .. } => Some(name.clone()),
            Input::Launch(_) => None,
        };
        BTreeSet::from_iter(output.inputs.iter().filter_map(name)).into_iter().collect()
    }

    /// Evaluates `rows` dispatches.
    ///
    /// `read` is given the index of an input and an empty column. It fills in a value for each row,
    /// NaN where there is none, or leaves the column empty.
    pub fn run(
        &self,
        rows: usize,
        workspace: &mut Workspace,
        mut read: impl FnMut(usize, &mut Vec<f64>),
    ) {
        workspace.columns.resize(self.steps.len(), Vec::new());
        for (place, (step, stage)) in self.steps.iter().enumerate() {
            let (earlier, rest) = workspace.columns.split_at_mut(place);
            let column = &mut rest[0];
            column.clear();
            match (step, stage) {
                (_, Stage::Constant(value)) => column.resize(rows, *value),
                (Step::Input(input), _) => read(*input, column),
                (&Step::Apply(function, a, b), Stage::EachDispatch) => {
                    match (function, &earlier[a][..], &earlier[b][..]) {
                        (Function::First, [], only) | (Function::First, only, []) => {
                            column.extend_from_slice(only);
                        }
                        (_, a, b) => function.apply_to_columns(a, b, column),
                    }
                }
                _ => {}
            }
        }
    }

    /// A series of the last run: NaN where a row has no value, or empty if one of its inputs was
    /// empty.
    pub fn series<'w>(&self, series: usize, workspace: &'w Workspace) -> &'w [f64] {
        &workspace.columns[self.series[series]]
    }

    /// A [`Value::Overall`], given the mean of each series.
    pub fn overall(&self, step: usize, mean: &impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let value = match &self.steps[step] {
            (_, Stage::Constant(value)) => *value,
            (Step::Mean(series), _) => mean(*series)?,
            (Step::Apply(function, a, b), _) => {
                function.apply(self.overall(*a, mean)?, self.overall(*b, mean)?)
            }
            _ => return None,
        };
        value.is_finite().then_some(value)
    }
}
