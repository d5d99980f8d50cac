//! Text to tree, by recursive descent.

use std::ops::RangeInclusive;
use std::str::FromStr;

use super::{Argument, Expr, ListItem, Operator};

/// How deep parentheses, calls and signs may nest.
pub const MAX_NESTING: usize = 64;

/// How many operands a formula may have. A long sum is a deep tree, so this also bounds recursion.
pub const MAX_OPERANDS: usize = 512;

/// Why text is not a formula.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    /// The text has `found` where the grammar requires `expected`.
    #[error("at character {position}: expected {expected}, found {found}")]
    Unexpected {
        /// Counted from 1.
        position: usize,
        expected: &'static str,
        found: String,
    },
    /// See [`MAX_NESTING`].
    #[error(
        "it is nested more than {MAX_NESTING} deep; move part of it into a separate definition"
    )]
    TooDeep,
    /// See [`MAX_OPERANDS`].
    #[error("it has more than {MAX_OPERANDS} operands; move part of it into a separate definition")]
    TooLong,
}

type Parsed<T> = Result<T, ParseError>;

impl FromStr for Expr {
    type Err = ParseError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut parser = Parser { text, rest: text.trim_start(), nesting: 0, operands: 0 };
        let expr = parser.sum()?;
        if parser.rest.is_empty() { Ok(expr) } else { Err(parser.unexpected("an operator")) }
    }
}

struct Parser<'t> {
    text: &'t str,
    /// What is left to read. It never starts with a blank.
    rest: &'t str,
    nesting: usize,
    operands: usize,
}

impl<'t> Parser<'t> {
    fn sum(&mut self) -> Parsed<Expr> {
        self.chain([Operator::Add, Operator::Subtract], Self::product)
    }

    fn product(&mut self) -> Parsed<Expr> {
        self.chain([Operator::Multiply, Operator::Divide], Self::factor)
    }

    fn chain(
        &mut self,
        operators: [Operator; 2],
        operand: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let mut left = operand(self)?;
        while let Some(operator) = operators.into_iter().find(|each| self.eat(each.symbol())) {
            left = Expr::binary(operator, left, operand(self)?);
        }
        Ok(left)
    }

    fn factor(&mut self) -> Parsed<Expr> {
        if self.eat('-') {
            return Ok(Expr::Negate(Box::new(self.nested(Self::factor)?)));
        }
        if self.eat('(') {
            let inner = self.nested(Self::sum)?;
            return self.expect(')', "an operator or `)`").map(|()| inner);
        }
        self.operands += 1;
        if self.operands > MAX_OPERANDS {
            return Err(ParseError::TooLong);
        }
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return self.number();
        }
        let name = self.name("a number, a name or `(`")?;
        if self.eat('(') {
            let arguments = match self.eat(')') {
                true => Vec::new(),
                false => self.nested(|parser| parser.separated(Self::argument, ')'))?,
            };
            return Ok(Expr::Call { function: name, arguments });
        }
        let mut instance = None;
        if self.eat('[') {
            instance = Some(self.integer()?);
            self.expect(']', "`]`")?;
        }
        Ok(Expr::Name { name, instance })
    }

    fn argument(&mut self) -> Parsed<Argument> {
        match self.eat('[') {
            true => self.separated(Self::list_item, ']').map(Argument::List),
            false => self.sum().map(Argument::Value),
        }
    }

    fn list_item(&mut self) -> Parsed<ListItem> {
        let name = self.name("a name")?;
        let mut indices = Vec::new();
        if self.eat('=') {
            self.expect('[', "`[`")?;
            indices = self.separated(Self::range, ']')?;
        }
        Ok(ListItem { name, indices })
    }

    fn range(&mut self) -> Parsed<RangeInclusive<u32>> {
        let first = self.integer()?;
        Ok(first..=if self.eat(':') { self.integer()? } else { first })
    }

    /// One or more items with commas between them, and then `end`.
    fn separated<T>(&mut self, item: fn(&mut Self) -> Parsed<T>, end: char) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(',') {
            items.push(item(self)?);
        }
        self.expect(end, if end == ')' { "`,` or `)`" } else { "`,` or `]`" })?;
        Ok(items)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return Err(ParseError::TooDeep);
        }
        self.nesting += 1;
        let result = parse(self);
        self.nesting -= 1;
        result
    }

    fn number(&mut self) -> Parsed<Expr> {
        let mut previous = ' ';
        let text = self.leading(|c| {
            let exponent_sign = matches!((previous, c), ('e' | 'E', '+' | '-'));
            previous = c;
            c.is_ascii_alphanumeric() || c == '.' || exponent_sign
        });
        let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
        let number = number.ok_or_else(|| self.unexpected("a number"))?;
        self.skip(text);
        Ok(Expr::Number(number))
    }

    fn integer(&mut self) -> Parsed<u32> {
        let text = self.leading(|c| c.is_ascii_digit());
        let integer = text.parse().map_err(|_| self.unexpected("an index"))?;
        self.skip(text);
        Ok(integer)
    }

    fn name(&mut self, expected: &'static str) -> Parsed<String> {
        let body = self.rest.strip_prefix('$').unwrap_or(self.rest);
        if !body.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            return Err(self.unexpected(expected));
        }
        let after = body.trim_start_matches(is_in_name);
        let name = &self.rest[..self.rest.len() - after.len()];
        self.skip(name);
        Ok(name.to_owned())
    }

    fn leading(&self, belongs: impl FnMut(char) -> bool) -> &'t str {
        &self.rest[..self.rest.len() - self.rest.trim_start_matches(belongs).len()]
    }

    fn skip(&mut self, token: &str) {
        self.rest = self.rest[token.len()..].trim_start();
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expect(&mut self, symbol: char, expected: &'static str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn unexpected(&self, expected: &'static str) -> ParseError {
        let word = self.leading(|c| is_in_name(c) || c == '.');
        let found = match self.rest.chars().next() {
            None => "the end".to_owned(),
            Some(first) if word.is_empty() => format!("`{}`", first.escape_debug()),
            Some(_) => format!("`{word:.40}`"),
        };
        let position = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        ParseError::Unexpected { position, expected, found }
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(expr: &Expr) -> Option<f64> {
        match expr {
            Expr::Number(number) => Some(*number),
            Expr::Negate(operand) => Some(-value(operand)?),
            Expr::Binary { operator, left, right } => operator.apply(value(left)?, value(right)?),
            _ => None,
        }
    }

    #[test]
    fn operators_group_from_the_left_and_fractions_are_kept() {
        for (text, expected) in [
            ("10-3-2", 5.0),
            ("100/10/5", 2.0),
            ("8/2*4", 16.0),
            ("2+3*4", 14.0),
            ("-(2+3)*-4", 20.0),
            ("0.5*.5 + 1e-2*25 + 1E+1", 10.5),
        ] {
            assert_eq!(value(&text.parse().unwrap()), Some(expected), "{text}");
        }
        assert_eq!(value(&"1/(2-2)".parse().unwrap()), None);
    }

    #[test]
    fn printing_gives_the_same_tree() {
        for text in [
            "a - (b - c) / -(d + $e) * TCC_HIT[17]",
            "reduce(select(x, [DIMENSION_XCC=[0:3, 7], B=[1]]), sum, [DIMENSION_XCC]) + f()",
        ] {
            assert_eq!(text.parse::<Expr>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn errors_say_where_and_what() {
        let error = |text: &str| text.parse::<Expr>().unwrap_err().to_string();
        assert_eq!(error("a +"), "at character 4: expected a number, a name or `(`, found the end");
        assert_eq!(error("a b"), "at character 3: expected an operator, found `b`");
        assert_eq!(error("2*1e999"), "at character 3: expected a number, found `1e999`");
        assert_eq!(error("a[é]"), "at character 3: expected an index, found `é`");
    }

    #[test]
    fn size_and_depth_are_limited() {
        let error = |text: String| text.parse::<Expr>().unwrap_err();
        for opening in ["(", "-", "f("] {
            assert_eq!(error(opening.repeat(100_000)), ParseError::TooDeep);
        }
        assert_eq!(error("1+".repeat(100_000)), ParseError::TooLong);
    }
}
