//! Rows of integers packed into few bytes, and a temporary file to keep them in.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{array, env, mem};

use tempfile::SpooledTempFile;

/// Packs each column as offsets from its minimum, in as few bytes as the largest offset needs. The
/// first column should increase, and is stored as deltas. This is several times as fast as varints.
pub fn pack<const N: usize>(rows: impl ExactSizeIterator<Item = [u64; N]> + Clone) -> Vec<u8> {
    let (count, first) = (rows.len(), rows.clone().next().map_or(0, |row| row[0]));
    let with_step = |mut row: [u64; N], last: &mut u64| {
        row[0] = row[0].wrapping_sub(mem::replace(last, row[0]));
        row
    };
    let (mut bounds, mut last) = ([(u64::MAX, 0); N], first);
    for row in rows.clone() {
        let row = with_step(row, &mut last);
        for at in 0..N {
            bounds[at] = (row[at].min(bounds[at].0), row[at].max(bounds[at].1));
        }
    }
    let width = |spread: u64| (u64::BITS - spread.leading_zeros()).div_ceil(8) as usize;
    let columns = bounds.map(|(low, high)| (low, width(high.saturating_sub(low))));
    let mut bytes = postcard::to_stdvec(&(count, first, &columns[..])).unwrap_or_default();
    let mut end = bytes.len();
    // Each value is written and read as eight bytes, so the last one needs room after it.
    let length = end + count * columns.iter().map(|it| it.1).sum::<usize>() + 8;
    bytes.reserve_exact(length - end);
    bytes.resize(length, 0);
    last = first;
    for row in rows {
        let row = with_step(row, &mut last);
        for at in 0..N {
            let (low, width) = columns[at];
            bytes[end..end + 8].copy_from_slice(&(row[at] - low).to_le_bytes());
            end += width;
        }
    }
    bytes
}

/// The rows that [`pack`] was given.
pub fn unpack<const N: usize>(bytes: &[u8]) -> impl Iterator<Item = [u64; N]> {
    type Header = (usize, u64, Vec<(u64, usize)>);
    let ((count, mut last, columns), bytes) =
        postcard::take_from_bytes::<Header>(bytes).expect("a page is unpacked as it was packed");
    let mut length = 0;
    let columns: [_; N] = array::from_fn(|at| {
        let (low, width) = columns[at];
        length += width;
        (length - width, u64::MAX.unbounded_shr(64 - 8 * width as u32), low)
    });
    (0..count).map(move |number| {
        let (mut row, bytes) = ([0; N], &bytes[number * length..]);
        for (value, (offset, mask, low)) in row.iter_mut().zip(&columns) {
            let word = bytes[*offset..].first_chunk().copied().unwrap_or_default();
            *value = (u64::from_le_bytes(word) & mask) + low;
        }
        last = last.wrapping_add(row[0]);
        row[0] = last;
        row
    })
}

/// A nameless temporary file, which stays in memory while it is small. It is read and not mapped,
/// so that browsing does not grow the resident memory.
pub struct Scratch(Mutex<SpooledTempFile>);

/// The offset and the length of something in a [`Scratch`].
#[derive(Clone, Copy)]
pub struct Page(u64, usize);

impl Default for Scratch {
    fn default() -> Self {
        Self(Mutex::new(SpooledTempFile::new(4 << 20)))
    }
}

impl Scratch {
    pub fn write(&self, bytes: &[u8]) -> io::Result<Page> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes).map_err(|error| {
            io::Error::other(format!(
                "cannot write the timeline's temporary file in {} ({error}). Set TMPDIR to a \
                 folder with free space",
                env::temp_dir().display()
            ))
        })?;
        Ok(Page(offset, bytes.len()))
    }

    pub fn read(&self, Page(offset, length): Page) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes).map(|()| bytes)
    }
}

/// A value that the first thread to ask for it computes, while other threads wait. A failure is not
/// cached.
pub struct OnDemand<T>(OnceLock<T>, Mutex<()>);

impl<T> Default for OnDemand<T> {
    fn default() -> Self {
        Self(OnceLock::new(), Mutex::default())
    }
}

impl<T> OnDemand<T> {
    /// Wraps a value that already exists.
    pub fn made(value: T) -> Self {
        Self(value.into(), Mutex::default())
    }

    /// The cached value, or else the result of `make`.
    pub fn get(&self, make: impl FnOnce() -> io::Result<T>) -> io::Result<&T> {
        let _turn = self.0.get().is_none().then(|| self.1.lock());
        match self.0.get() {
            Some(made) => Ok(made),
            None => make().map(|made| self.0.get_or_init(|| made)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::cases(64))]

        #[test]
        fn columns_of_any_width_come_back(rows: Vec<[u64; 3]>, shifts in [0..65_u32, 0..65, 0..65]) {
            let narrow = |row: &[u64; 3]| array::from_fn(|at| row[at].unbounded_shr(shifts[at]));
            let bytes = pack::<3>(rows.iter().map(narrow));
            prop_assert!(unpack(&bytes).eq(rows.iter().map(narrow)));
        }
    }
}
