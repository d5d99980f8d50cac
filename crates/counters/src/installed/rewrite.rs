//! Makes the implicit sums and integrals in the formulas of ROCm's older profilers explicit.

use crate::expr::{Argument, Expr, ListItem};
use crate::resolve::{accumulator_suffix, suffix_formula};
use crate::term::Fold;
use crate::{Catalogue, Dimension};

/// `formula` in the language of `counter_defs.yaml`.
///
/// In rocprof's files, where `sums_by_itself`, a hardware counter stands for its sum, and
/// `max(COUNTER, n)` folds the first n instances, each summed over dies and shader engines. In any
/// file, `SQ_ACCUM_PREV_HIRES` integrates the SQ counter that the formula names before it.
pub(super) fn make_explicit(formula: Expr, catalogue: &Catalogue, sums_by_itself: bool) -> Expr {
    Rewriter { catalogue, sums_by_itself, level: None }.rewrite(formula)
}

struct Rewriter<'c> {
    catalogue: &'c Catalogue,
    sums_by_itself: bool,
    level: Option<String>,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, expr: Expr) -> Expr {
        match expr {
            Expr::Name { name, instance: None } => self.name(name),
            Expr::Negate(operand) => Expr::Negate(Box::new(self.rewrite(*operand))),
            Expr::Binary { operator, left, right } => {
                Expr::binary(operator, self.rewrite(*left), self.rewrite(*right))
            }
            Expr::Call { function, mut arguments } => {
                if let Some(folded) = first_instances(&function, &arguments) {
                    return folded;
                }
                if let Some(Argument::Value(operand)) = arguments.first_mut() {
                    *operand = self.rewrite(operand.clone());
                }
                Expr::Call { function, arguments }
            }
            other => other,
        }
    }

    fn name(&mut self, name: String) -> Expr {
        let Some((event, _)) = self.catalogue.hardware(&name) else { return Expr::name(name) };
        let suffix = accumulator_suffix(&name);
        let integral =
            suffix.zip(self.level.as_ref()).and_then(|(s, level)| suffix_formula(level, s));
        if suffix.is_none() && event.block == "SQ" {
            self.level = Some(event.name);
        }
        let value = integral.unwrap_or_else(|| Expr::name(name));
        if self.sums_by_itself { reduce(value, "sum", None) } else { value }
    }
}

fn first_instances(function: &str, arguments: &[Argument]) -> Option<Expr> {
    let [counter, Argument::Value(Expr::Number(count))] = arguments else { return None };
    let (fold, last) = (Fold::named(function)?, (*count as u32).checked_sub(1)?);
    let item =
        |dimension: Dimension, indices| ListItem { name: dimension.rocm_name().into(), indices };
    let chosen = Argument::List(vec![item(Dimension::Instance, vec![0..=last])]);
    let mut value =
        Expr::Call { function: "select".into(), arguments: vec![counter.clone(), chosen] };
    if fold != Fold::Sum {
        let others = Dimension::ALL.into_iter().filter(|each| *each != Dimension::Instance);
        value = reduce(value, "sum", Some(others.map(|each| item(each, Vec::new())).collect()));
    }
    Some(reduce(value, function, None))
}

fn reduce(value: Expr, fold: &str, over: Option<Vec<ListItem>>) -> Expr {
    let arguments = [value, Expr::name(fold)].map(Argument::Value).into_iter();
    let arguments = arguments.chain(over.map(Argument::List)).collect();
    Expr::Call { function: "reduce".into(), arguments }
}
