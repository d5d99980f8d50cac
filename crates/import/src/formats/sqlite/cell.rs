//! One value of a row. SQLite lets any column hold any type.

use std::borrow::Cow;

use rusqlite::types::ValueRef;

#[derive(Clone, Copy)]
pub struct Cell<'row>(ValueRef<'row>);

impl<'row> Cell<'row> {
    pub const NULL: Self = Self(ValueRef::Null);

    /// The value as an integer, if it fits. A float too large to be exact gives `None`.
    pub fn number<T: TryFrom<i64>>(self) -> Option<T> {
        const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        let number = match self.0 {
            ValueRef::Integer(number) => number,
            ValueRef::Real(real) if real.fract() == 0.0 && real.abs() <= EXACT => real as i64,
            ValueRef::Text(text) => str::from_utf8(text).ok()?.trim().parse().ok()?,
            _ => return None,
        };
        number.try_into().ok()
    }

    /// Any finite number, rounded to the nearest float.
    pub fn real(self) -> Option<f64> {
        match self.0 {
            ValueRef::Integer(number) => Some(number as f64),
            ValueRef::Real(real) => Some(real),
            _ => self.text()?.trim().parse().ok(),
        }
        .filter(|real: &f64| real.is_finite())
    }

    pub fn id(self) -> Option<i64> {
        self.number()
    }

    /// Its text, unless that is empty.
    pub fn text(self) -> Option<Cow<'row, str>> {
        match self.0 {
            ValueRef::Text(text) | ValueRef::Blob(text) if !text.is_empty() => {
                Some(String::from_utf8_lossy(text))
            }
            _ => None,
        }
    }

    pub fn string(self) -> Option<String> {
        self.text().map(Cow::into_owned)
    }
}

impl<'row> From<ValueRef<'row>> for Cell<'row> {
    fn from(value: ValueRef<'row>) -> Self {
        Self(value)
    }
}
