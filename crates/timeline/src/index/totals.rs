//! Totals by name for a time range.

use std::cmp::Reverse;
use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::tree::Node;
use super::{Index, Label};
use crate::subject::TRACK;

/// The slices that overlap a time range, by name.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct RangeTotals {
    /// GPU work before host work, then by descending time.
    pub names: Vec<NameTotal>,
    /// How many more names there are.
    pub more: usize,
}

/// The slices of one name in one group.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct NameTotal {
    /// An index into the layout's groups.
    pub group: usize,
    pub category: String,
    pub name: String,
    /// How many slices overlap the range.
    pub count: u64,
    /// The total time of the slices within the range.
    pub total_ns: u64,
    /// `total_ns` as a share of the range. It can exceed 1 if slices run concurrently.
    pub share: f64,
}

impl Index {
    /// Lists up to `most` names. It reads only the slices of the sections at the ends of `time`.
    pub fn totals(&self, rows: &[usize], time: Range<u64>, most: usize) -> io::Result<RangeTotals> {
        let of_rows = self.of_rows(if time.is_empty() { &[] } else { rows }, |mut reader| {
            let mut by_label = FxHashMap::<usize, (u64, u64)>::default();
            let mut add = |(label, count, total)| {
                let sum = by_label.entry(label).or_default();
                *sum = (sum.0 + count, sum.1 + total);
            };
            for stretch in &reader.row.tree.stretches {
                if stretch.time.start >= time.start && stretch.time.end < time.end {
                    stretch.totals().for_each(&mut add);
                } else if stretch.time.start < time.end && stretch.time.end >= time.start {
                    for ordinal in stretch.ordinals.clone() {
                        let Node { start, end, label, .. } = reader.slice(ordinal)?;
                        if start < time.end && (start >= time.start || end > time.start) {
                            add((label as usize, 1, end.min(time.end) - start.max(time.start)));
                        }
                    }
                }
            }
            Ok((reader.row.group, by_label))
        })?;
        let mut sums = FxHashMap::<_, (u64, u64)>::default();
        for (group, by_label) in of_rows {
            for (label, (count, total)) in by_label {
                let Label { category, name, .. } = &self.labels[label];
                if category != TRACK {
                    let sum = sums.entry((group, category, name)).or_default();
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
                category: category.to_string(),
                name: name.clone(),
                count,
                total_ns,
                share: total_ns as f64 / (time.end - time.start) as f64,
            });
        Ok(RangeTotals { names: names.collect(), more })
    }
}
