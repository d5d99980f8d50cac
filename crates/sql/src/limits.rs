//! Rejects oversized queries before planning, whose time grows with the square of their depth.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, SetExpr, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::Error;

pub const LONGEST_QUERY: usize = 64 << 10;
/// The most operators or unions in a row. The parser has its own, lower limit for parentheses.
pub const DEEPEST_CHAIN: usize = 256;

pub fn check(text: &str) -> Result<(), Error> {
    if text.len() > LONGEST_QUERY {
        return Err(Error::TooLong(text.len()));
    }
    // The planner reports parse errors.
    let statements = Parser::parse_sql(&GenericDialect, text).unwrap_or_default();
    statements.visit(&mut Depth(0)).continue_value().ok_or(Error::TooDeep)
}

struct Depth(usize);

fn allow(depth: usize) -> ControlFlow<()> {
    if depth > DEEPEST_CHAIN { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let chain = std::iter::successors(Some(&*query.body), |body| match body {
            SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        allow(chain.count())
    }

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 += 1;
        allow(self.0)
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}
