//! The formula language. It only builds a syntax tree: each caller defines its own functions.
//!
//! ```text
//! sum      = product { ("+" | "-") product }
//! product  = factor { ("*" | "/") factor }
//! factor   = "-" factor | number | name [ "[" integer "]" ] | name "(" [ argument { "," argument } ] ")" | "(" sum ")"
//! argument = sum | "[" item { "," item } "]"
//! item     = name [ "=" "[" range { "," range } "]" ]
//! range    = integer [ ":" integer ]
//! ```
//!
//! A name is letters, digits, `_` and `.`, and may start with `$`. Operators group from left to
//! right.

mod display;
mod parse;

use std::ops::RangeInclusive;

pub use parse::{MAX_NESTING, MAX_OPERANDS, ParseError};

/// A formula. Get one with [`str::parse`]; printing it gives text that parses to the same tree.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// `64`, `0.5`, `1e9`. Finite and never negative.
    Number(f64),
    /// `SQ_WAVES`, `TCC_HIT[17]`, `$wave_size`.
    Name {
        /// The name, with its `$` if it has one.
        name: String,
        /// The number in brackets.
        instance: Option<u32>,
    },
    /// `-x`.
    Negate(Box<Expr>),
    /// `left + right` and the like.
    Binary { operator: Operator, left: Box<Expr>, right: Box<Expr> },
    /// `reduce(x, sum, [DIMENSION_XCC])`. A keyword such as `sum` is an [`Expr::Name`].
    Call {
        /// The function's name as it was written.
        function: String,
        arguments: Vec<Argument>,
    },
}

/// One of the four operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// A formula or a keyword.
    Value(Expr),
    /// `[DIMENSION_XCC, DIMENSION_INSTANCE=[0:3,7]]`.
    List(Vec<ListItem>),
}

/// A name in a list, and the indices that follow it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListItem {
    /// Such as `DIMENSION_XCC`.
    pub name: String,
    /// Empty where the name stands alone.
    pub indices: Vec<RangeInclusive<u32>>,
}

impl Expr {
    /// A name without an instance.
    pub fn name(name: impl Into<String>) -> Self {
        Self::Name { name: name.into(), instance: None }
    }

    /// `left operator right`.
    pub fn binary(operator: Operator, left: Self, right: Self) -> Self {
        Self::Binary { operator, left: Box::new(left), right: Box::new(right) }
    }

    /// Calls `visit` with this node and then all below it, from left to right.
    pub fn walk<'e>(&'e self, visit: &mut impl FnMut(&'e Self)) {
        visit(self);
        match self {
            Self::Number(_) | Self::Name { .. } => {}
            Self::Negate(operand) => operand.walk(visit),
            Self::Binary { left, right, .. } => {
                left.walk(visit);
                right.walk(visit);
            }
            Self::Call { arguments, .. } => {
                arguments.iter().filter_map(Argument::value).for_each(|value| value.walk(visit));
            }
        }
    }
}

impl Argument {
    /// The formula, unless this is a list.
    pub fn value(&self) -> Option<&Expr> {
        match self {
            Self::Value(value) => Some(value),
            Self::List(_) => None,
        }
    }

    /// The word, if this is nothing but a name.
    pub fn keyword(&self) -> Option<&str> {
        match self {
            Self::Value(Expr::Name { name, instance: None }) => Some(name),
            _ => None,
        }
    }
}

impl Operator {
    /// The result, or `None` for a division by zero.
    pub fn apply(self, left: f64, right: f64) -> Option<f64> {
        match self {
            Self::Add => Some(left + right),
            Self::Subtract => Some(left - right),
            Self::Multiply => Some(left * right),
            Self::Divide => (right != 0.0).then(|| left / right),
        }
    }

    /// How it is written.
    pub fn symbol(self) -> char {
        match self {
            Self::Add => '+',
            Self::Subtract => '-',
            Self::Multiply => '*',
            Self::Divide => '/',
        }
    }
}
