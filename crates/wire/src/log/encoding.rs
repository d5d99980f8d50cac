//! The bytes of a field.

/// A value that can be part of a record.
pub trait Field: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// Declares structures whose fields are written in order.
macro_rules! structures {
    ($($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl $crate::log::encoding::Field for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $($crate::log::encoding::Field::put(&self.$field, out);)*
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::log::encoding::Field::take(input)?,)* })
            }
        }
    )*};
}
pub(crate) use structures;

/// Reads a LEB128 integer. `None` if it has more than 64 bits.
pub fn read_integer<E>(mut next_byte: impl FnMut() -> Result<u8, E>) -> Result<Option<u64>, E> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = next_byte()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

/// Appends a frame whose fields `put` writes.
pub fn put_frame(kind: u8, out: &mut Vec<u8>, put: impl FnOnce(&mut Vec<u8>)) {
    out.extend([kind, 0]);
    let start = out.len();
    put(out);
    match out.len() - start {
        length @ ..0x80 => out[start - 1] = length as u8,
        length => {
            let mut prefix = Vec::new();
            (length as u64).put(&mut prefix);
            out.splice(start - 1..start, prefix);
        }
    }
}

impl Field for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        read_integer(|| input.split_off_first().copied().ok_or(())).ok()?
    }
}

impl Field for u32 {
    fn put(&self, out: &mut Vec<u8>) {
        u64::from(*self).put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        u64::take(input)?.try_into().ok()
    }
}

impl Field for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
    /// Reads as false at the end of a frame, so a record can gain flags and optional fields at its
    /// end.
    fn take(input: &mut &[u8]) -> Option<Self> {
        [false, true].get(usize::from(*input.split_off_first().unwrap_or(&0))).copied()
    }
}

impl Field for String {
    /// Text past 1 MiB is cut, so that a reader does not mistake a long frame for corruption.
    fn put(&self, out: &mut Vec<u8>) {
        let bytes = &self.as_bytes()[..self.len().min(1 << 20)];
        (bytes.len() as u64).put(out);
        out.extend_from_slice(bytes);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        let length = u64::take(input)?.try_into().ok()?;
        Some(String::from_utf8_lossy(input.split_off(..length)?).into_owned())
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<T: Field + Copy + Default, const N: usize> Field for [T; N] {
    fn put(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|value| value.put(out));
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut values = [T::default(); N];
        for value in &mut values {
            *value = T::take(input)?;
        }
        Some(values)
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        self.iter().for_each(|value| value.put(out));
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        let length = u64::take(input).filter(|length| *length <= input.len() as u64)?;
        (0..length).map(|_| T::take(input)).collect()
    }
}

impl Field for std::ops::Range<u64> {
    fn put(&self, out: &mut Vec<u8>) {
        self.start.put(out);
        self.end.put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(u64::take(input)?..u64::take(input)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_of_every_width_are_read_back_from_the_fewest_bytes() {
        for bits in 1..=64 {
            for value in
                [u64::MAX >> (64 - bits), 1 << (bits - 1), 0x9e37_79b9_7f4a_7c15 >> (64 - bits)]
            {
                let mut bytes = Vec::new();
                u64::put(&value, &mut bytes);
                assert_eq!(
                    (u64::take(&mut &bytes[..]), bytes.len()),
                    (Some(value), usize::div_ceil(bits, 7))
                );
            }
        }
    }
}
