//! What fills a stretch of time.

use std::cmp::Reverse;
use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Index;
use crate::subject::TRACK;

/// The slices that reach into a stretch of time, by name.
#[derive(Debug, Serialize)]
pub struct RangeTotals {
    /// GPU work before host work, then by falling time.
    pub names: Vec<NameTotal>,
    /// How many more names there are.
    pub more: usize,
}

/// The slices of one name in one group.
#[derive(Debug, Serialize)]
pub struct NameTotal {
    /// The group, by its place in the layout.
    pub group: usize,
    /// What kind of event they are.
    pub category: String,
    /// Their name.
    pub name: String,
    /// How many reach into the stretch.
    pub count: u64,
    /// The sum of their parts that lie in it.
    pub total_ns: u64,
    /// That as a share of the stretch. Slices that run side by side can pass 1.
    pub share: f64,
}

impl Index {
    /// Reads every slice of `rows` in `time`, and lists up to `most` names.
    pub fn totals(&self, rows: &[usize], time: Range<u64>, most: usize) -> io::Result<RangeTotals> {
        let mut sums = FxHashMap::<_, (u64, u64)>::default();
        let mut by_label = vec![(0, 0); self.labels().len()];
        for number in self.known(rows).filter(|_| !time.is_empty()) {
            let (row, mut reader) = (&self.directory.rows[number], self.reader(number));
            let first = reader.count_before(time.start)?.saturating_sub(1);
            for ordinal in first..reader.count_before(time.end)? {
                let slice = reader.node(0, ordinal)?;
                if slice.start >= time.start || slice.end > time.start {
                    let (count, total) = &mut by_label[slice.label as usize];
                    *count += 1;
                    *total += slice.end.min(time.end) - slice.start.max(time.start);
                }
            }
            for label in row.uses.iter().map(|it| it.label as usize) {
                let (count, total) = std::mem::take(&mut by_label[label]);
                let label = &self.labels()[label];
                if count > 0 && label.category != TRACK {
                    let sum = sums.entry((row.group, &label.category, &label.name)).or_default();
                    *sum = (sum.0 + count, sum.1.saturating_add(total));
                }
            }
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        let is_host = |group: usize| self.layout().groups[group].gpu.is_none();
        sums.sort_by_key(|(key, (_, total))| (is_host(key.0), Reverse(*total), *key));
        let more = sums.drain(most.min(sums.len())..).count();
        let names =
            sums.into_iter().map(|((group, category, name), (count, total_ns))| NameTotal {
                group,
                category: category.clone(),
                name: name.clone(),
                count,
                total_ns,
                share: total_ns as f64 / (time.end - time.start) as f64,
            });
        Ok(RangeTotals { names: names.collect(), more })
    }
}
