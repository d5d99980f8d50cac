//! Compact storage for rows of integers that are kept until a scan ends.

/// Each value is stored as a varint of its delta from the previous row.
pub struct Packed<const COLUMNS: usize> {
    /// The first row of each chunk is a delta from zero.
    chunks: Vec<Vec<u8>>,
    last: [i64; COLUMNS],
}

impl<const COLUMNS: usize> Default for Packed<COLUMNS> {
    fn default() -> Self {
        Self { chunks: vec![Vec::new()], last: [0; COLUMNS] }
    }
}

impl<const COLUMNS: usize> Packed<COLUMNS> {
    #[inline]
    pub fn push(&mut self, row: [i64; COLUMNS]) {
        let Some(chunk) = self.chunks.last_mut() else { return };
        for (value, last) in row.into_iter().zip(&mut self.last) {
            let difference = value.wrapping_sub(std::mem::replace(last, value));
            // Ten bytes hold any value.
            if let Ok(bytes) = postcard::to_slice(&difference, &mut [0; 10]) {
                chunk.extend_from_slice(bytes);
            }
        }
    }

    pub fn append(&mut self, later: Self) {
        self.chunks.extend(later.chunks);
        self.last = later.last;
    }

    /// In the order in which they were pushed.
    pub fn rows(&self) -> impl Iterator<Item = [i64; COLUMNS]> {
        self.chunks.iter().flat_map(|chunk| {
            let (mut rest, mut row) = (&chunk[..], [0_i64; COLUMNS]);
            std::iter::from_fn(move || {
                for value in &mut row {
                    let difference;
                    (difference, rest) = postcard::take_from_bytes(rest).ok()?;
                    *value = value.wrapping_add(difference);
                }
                Some(row)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_back_as_they_were() {
        let rows = [[0, i64::MIN], [-1, i64::MAX], [1 << 60, 0], [(1 << 60) + 5, 0]];
        let (mut packed, mut later) = (Packed::default(), Packed::default());
        rows[..2].iter().for_each(|row| packed.push(*row));
        later.push(rows[2]);
        packed.append(later);
        packed.push(rows[3]);
        assert_eq!(Vec::from_iter(packed.rows()), rows);
    }
}
