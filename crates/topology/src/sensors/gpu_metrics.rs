//! Throttling, from amdgpu's binary `gpu_metrics` file. Its layouts are the `gpu_metrics_v1_*` of
//! the kernel's `kgd_pp_interface.h`. A field that the firmware does not fill has all bits set.

use super::{HEAT, OTHER, POWER, Throttling};

/// `SMU_THROTTLER_*_BIT` in `amdgpu_smu.h`: power and current, then temperatures.
const CAUSES: [(u64, &str); 3] = [(0xffff << 32, HEAT), (0xffff_ffff, POWER), (u64::MAX, OTHER)];
/// `SMU_THROTTLER_TEMP_HOTSPOT_BIT`, which RDNA 3 and 4 have set even when idle and cold.
const HOTSPOT: u64 = 1 << 36;
/// The throttling cause for each residency counter that follows the accumulation counter.
const RESIDENCIES: [&str; 5] = [OTHER, POWER, HEAT, HEAT, HEAT];

pub struct Throttle {
    false_bits: u64,
    /// The accumulation counter and the residencies at the last reading.
    last: Option<[u32; 6]>,
}

impl Throttle {
    pub fn new(arch: &str) -> Self {
        let is_late_rdna = arch.starts_with("gfx11") || arch.starts_with("gfx12");
        Self { false_bits: if is_late_rdna { HOTSPOT } else { 0 }, last: None }
    }

    pub fn read(&mut self, table: &[u8]) -> Option<Throttling> {
        let word = |at: usize| Some(u32::from_le_bytes(*table.get(at..)?.first_chunk()?));
        // The meaning of the status bits differs from chip to chip.
        let status = |at| {
            let status = word(at).filter(|status| *status != u32::MAX)?;
            Some(Throttling::of_bits(status.into(), &[(u64::MAX, OTHER)]))
        };
        match table.get(2..4)? {
            [1, 0..=2] => status(68),
            [1, 3] => match u64::from_le_bytes(*table.get(112..)?.first_chunk()?) {
                u64::MAX => status(68),
                status => Some(Throttling::of_bits(status & !self.false_bits, &CAUSES)),
            },
            [1, 4] => status(40),
            [1, 5] => status(104),
            &[1, revision @ 6..=8] => {
                let first = if revision == 6 { 32 } else { 40 };
                let counts: Option<Vec<_>> = (0..6).map(|index| word(first + 4 * index)).collect();
                self.since_last(counts?.try_into().ok()?)
            }
            [1, 9] => self.since_last(listed_counts(table)?),
            _ => None,
        }
    }

    fn since_last(&mut self, counts: [u32; 6]) -> Option<Throttling> {
        let last = self.last.replace(counts)?;
        let grown = |index: usize| counts[index].wrapping_sub(last[index]);
        let (held, cause) = (1..).map(grown).take(RESIDENCIES.len()).zip(RESIDENCIES).max()?;
        let percent = (100 * u64::from(held)).checked_div(grown(0).into())?.min(100);
        Some(Throttling { percent: percent as f64, cause: (percent > 0).then_some(cause) })
    }
}

/// From revision 1.9 on, the table is a packed list. Each entry starts with `AMDGPU_METRICS_ENC_ATTR`:
/// ten bits for the number of its values, ten for its id, and four for their type.
fn listed_counts(table: &[u8]) -> Option<[u32; 6]> {
    /// `AMDGPU_METRICS_ATTR_ID_ACCUMULATION_COUNTER`, which the residencies follow.
    const FIRST_ID: usize = 9;
    let (mut rest, mut counts) = (table.get(8..)?, [None; 6]);
    while counts.contains(&None) {
        let (code, values) = rest.split_first_chunk::<8>()?;
        let code = u64::from_le_bytes(*code) as usize;
        if let Some(count) = counts.get_mut((code >> 10 & 0x3ff).wrapping_sub(FIRST_ID)) {
            *count = Some(u32::from_le_bytes(*values.first_chunk()?));
        }
        rest = values.get((code & 0x3ff) << (code >> 21 & 3)..)?;
    }
    Some(counts.map(Option::unwrap_or_default))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(revision: u8, at: usize, words: &[u32]) -> Vec<u8> {
        let mut table = vec![0xff; 200];
        table[2..4].copy_from_slice(&[1, revision]);
        table.splice(at..at + 4 * words.len(), words.iter().flat_map(|word| word.to_le_bytes()));
        table
    }

    #[test]
    fn any_bytes_are_read_or_passed_over() {
        use proptest::prelude::*;
        let bytes = prop::collection::vec(prop_oneof![0..4_u8, any::<u8>()], 0..400);
        let tables = prop::collection::vec((0..10_u8, bytes), 2);
        let outcome = proptest::test_runner::TestRunner::deterministic().run(&tables, |tables| {
            let mut throttle = Throttle::new("gfx942");
            for (revision, rest) in tables {
                let read = throttle.read(&[&[0, 0, 1, revision], &rest[..]].concat());
                prop_assert!(read.is_none_or(|it| it.percent <= 100.0));
            }
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn each_layout_gives_its_cause_and_an_unfilled_field_nothing() {
        let cause = |arch, table: Vec<u8>| Throttle::new(arch).read(&table).map(|it| it.cause);
        assert_eq!(cause("gfx90a", table(3, 112, &[1, 0])), Some(Some(POWER)));
        assert_eq!(cause("gfx90a", table(3, 112, &[0, 1 << 4])), Some(Some(HEAT)));
        assert_eq!(cause("gfx1100", table(3, 112, &[0, 1 << 4])), Some(None));
        assert_eq!(cause("gfx908", table(1, 68, &[8])), Some(Some(OTHER)));
        assert_eq!(cause("gfx942", table(5, 0, &[])), None);
        assert_eq!(cause("gfx90a", table(3, 112, &[1, 0])[..100].to_vec()), None);
    }

    #[test]
    fn a_list_of_attributes_is_walked_whatever_their_widths() {
        let mut table = vec![0, 0, 1, 9, 7, 0, 0, 0];
        let (half_words, words, long_words) = (2, 4, 6);
        table.extend((half_words << 20 | 3_u64).to_le_bytes().into_iter().chain([0xff; 6]));
        for id in 9..15_u64 {
            let (kind, width) = if id == 9 { (long_words, 8) } else { (words, 4) };
            table.extend((kind << 20 | id << 10 | 1).to_le_bytes());
            table.extend(&id.to_le_bytes()[..width]);
        }
        assert_eq!(listed_counts(&table), Some([9, 10, 11, 12, 13, 14]));
        assert_eq!(listed_counts(&table[..table.len() - 1]), None);
    }

    #[test]
    fn residencies_give_the_part_of_the_time_since_the_last_reading() {
        let mut throttle = Throttle::new("gfx942");
        assert_eq!(throttle.read(&table(7, 40, &[u32::MAX - 99, 0, 50, 0, 0, 0])), None);
        let later = throttle.read(&table(7, 40, &[100, 0, 100, 10, 0, 0]));
        assert_eq!(later, Some(Throttling { percent: 25.0, cause: Some(POWER) }));
    }
}
