//! One JSON value as text, decoded only when asked.

use std::borrow::Cow;
use std::iter;

use super::Cursor;

/// The text of a value that a [`Cursor`] has stepped over. It is empty for one that is absent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Value<'a>(pub &'a [u8]);

impl<'a> Value<'a> {
    pub fn is_present(self) -> bool {
        !self.0.is_empty()
    }

    /// This value, or `other` if it is absent.
    pub fn or(self, other: Self) -> Self {
        if self.is_present() { self } else { other }
    }

    /// A string's raw text without its quotes. Any other value is returned unchanged.
    #[inline]
    pub fn unquoted(self) -> &'a [u8] {
        match self.0 {
            [b'"', text @ .., b'"'] => text,
            other => other,
        }
    }

    /// The decoded text, if the value is a non-empty string.
    pub fn text(self) -> Option<String> {
        let text = decode(self.unquoted());
        (self.0.starts_with(b"\"") && !text.is_empty()).then(|| text.into_owned())
    }

    /// A whole number that is not negative, in quotes or not. pandas writes 8 as `8.0`.
    #[inline]
    pub fn number<T: TryFrom<u64>>(self) -> Option<T> {
        let text = self.unquoted();
        digits(text.strip_suffix(b".0").unwrap_or(text))?.try_into().ok()
    }

    /// Any finite number, rounded to the nearest float.
    pub fn real(self) -> Option<f64> {
        str::from_utf8(self.unquoted()).ok()?.parse().ok().filter(|real: &f64| real.is_finite())
    }

    /// Converts a number of microseconds, quoted or not, to the nearest nanosecond.
    #[inline]
    pub fn microseconds(self) -> Option<i64> {
        let text = self.unquoted();
        if let [whole @ .., b'.', a, b, c] = text
            && let (Some(whole), Some(fraction)) = (digits(whole), digits(&[*a, *b, *c]))
        {
            return whole.checked_mul(1000)?.checked_add(fraction)?.try_into().ok();
        }
        match text {
            [b'-', magnitude @ ..] => thousandfold(magnitude).map(|magnitude| -magnitude),
            _ => thousandfold(text),
        }
    }

    pub fn members(self) -> impl Iterator<Item = (&'a [u8], Self)> {
        let mut cursor = Cursor::new(self.0, 0);
        let mut key = cursor.first_key();
        iter::from_fn(move || {
            let member = (key.ok()??, cursor.value().ok()?);
            key = cursor.next_key();
            Some(member)
        })
    }

    pub fn get(self, key: &str) -> Self {
        self.members().find(|(own, _)| *own == key.as_bytes()).unwrap_or_default().1
    }

    pub fn elements(self) -> impl Iterator<Item = Self> {
        let mut cursor = Cursor::new(self.0, 0);
        let mut has_more = cursor.take(b'[');
        iter::from_fn(move || {
            let element = has_more.ok()?.then(|| cursor.value().ok())??;
            has_more = cursor.take(b',');
            Some(element)
        })
    }
}

#[inline]
fn digits(text: &[u8]) -> Option<u64> {
    let (first, rest) = text.split_at(text.len().min(u64::MAX.ilog10() as usize));
    let digit = |byte: &u8| byte.is_ascii_digit().then(|| u64::from(byte - b'0'));
    let number = first.iter().try_fold(0, |number, byte| Some(number * 10 + digit(byte)?))?;
    (rest.iter().try_fold(number, |number, byte| number.checked_mul(10)?.checked_add(digit(byte)?)))
        .filter(|_| !text.is_empty())
}

/// A decimal number times 1000, rounded.
fn thousandfold(text: &[u8]) -> Option<i64> {
    let (mantissa, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => (&text[..at], str::from_utf8(&text[at + 1..]).ok()?.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let mut parts = mantissa.splitn(2, |byte| *byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().unwrap_or_default());
    if whole.is_empty() || !whole.iter().chain(fraction).all(u8::is_ascii_digit) {
        return None;
    }
    let Some(kept) = whole.len().checked_add_signed(isize::from(exponent) + 3) else {
        return Some(0);
    };
    let mut digits = whole.iter().chain(fraction).map(|byte| byte - b'0').chain(iter::repeat(0));
    let number = (digits.by_ref().take(kept))
        .try_fold(0_i64, |number, digit| number.checked_mul(10)?.checked_add(digit.into()))?;
    number.checked_add((digits.next()? >= 5).into())
}

/// Decodes the text between a string's quotes. Unknown escapes are kept, and invalid UTF-8 becomes
/// U+FFFD.
pub fn decode(unquoted: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(unquoted);
    if !text.contains('\\') {
        return text;
    }
    let (mut decoded, mut rest) = (String::new(), &*text);
    while let Some((before, escape)) = rest.split_once('\\') {
        let (character, length) = unescape(escape).unwrap_or(('\\', 0));
        decoded.push_str(before);
        decoded.push(character);
        rest = &escape[length..];
    }
    Cow::Owned(decoded + rest)
}

/// The character that the text after a backslash stands for, and how much of the text it takes.
fn unescape(escape: &str) -> Option<(char, usize)> {
    let character = match escape.chars().next()? {
        same @ ('"' | '\\' | '/') => same,
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'u' => {
            let unit = |hex: &str| u16::from_str_radix(hex.get(..4)?, 16).ok();
            let second = escape.get(5..).and_then(|after| unit(after.strip_prefix("\\u")?));
            let character = char::decode_utf16(iter::once(unit(&escape[1..])?).chain(second))
                .next()?
                .unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((character, 6 * character.len_utf16() - 1));
        }
        _ => return None,
    };
    Some((character, 1))
}
