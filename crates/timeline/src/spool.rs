//! The slices of each lane, spooled in blocks to a temporary file.
//!
//! Each block is sorted, but a lane's blocks may overlap, since they come from several tables and
//! files. A lane is read one time section at a time, by merging the blocks that overlap it.

use std::cmp::Reverse;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavetap_profile::{Sink, Span};

use crate::Events;
use crate::pages::{OnDemand, Page, Scratch, pack, unpack};

/// Tests have small sizes, to cross their limits with few events.
pub const BLOCK: usize = if cfg!(test) { 16 } else { 4096 };
const SECTION: usize = 8 * BLOCK;

/// One slice to draw.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Occurrence {
    pub span: Span,
    /// Of two slices with the same span, the one with the lower level encloses the other.
    pub level: u16,
    /// The index of the slice's subject.
    pub label: u32,
    pub correlation: Option<u64>,
}

impl Occurrence {
    /// The slices must be sorted by start time.
    pub fn pack(all: &[Self]) -> Vec<u8> {
        pack(all.iter().map(|&Self { span, level, label, correlation }| {
            let flags = u64::from(level) << 1 | u64::from(correlation.is_some());
            [span.start as u64, span.duration(), label.into(), flags, correlation.unwrap_or(0)]
        }))
    }

    pub fn unpack(bytes: &[u8]) -> impl Iterator<Item = Self> {
        unpack(bytes).map(|[start, length, label, flags, correlation]| Self {
            span: Span { start: start as i64, end: start.wrapping_add(length) as i64 },
            level: (flags >> 1) as u16,
            label: label as u32,
            correlation: (flags & 1 == 1).then_some(correlation),
        })
    }
}

/// Where the slices of a lane are.
#[derive(Default, Serialize, Deserialize)]
pub struct Lane {
    /// Sorted by first start time once all events have been added.
    pub blocks: Vec<Block>,
    /// The slices that are added last, because they depend on the whole profile.
    pub late: Vec<Occurrence>,
}

#[derive(Serialize, Deserialize)]
pub struct Block {
    pub source: usize,
    /// An index into the pages of the source.
    pub page: usize,
    pub count: usize,
    pub starts: RangeInclusive<i64>,
}

/// The blocks that one fork of [`Events`] wrote, which come from one stored file.
#[derive(Default, Serialize, Deserialize)]
pub struct Source {
    /// Maps the fork's subject indices to those of the whole timeline.
    pub labels: Vec<u32>,
    /// The checksum of all pages.
    pub checksum: u32,
    /// A timeline that was loaded from a cache rebuilds the pages when they are needed.
    #[serde(skip)]
    pub pages: OnDemand<Vec<Page>>,
}

/// Feeds a sink the same events that the fork with this index got. Forks count from 0, in merge
/// order.
pub type Reread = Box<dyn Fn(usize, &mut dyn Sink) -> io::Result<()> + Send + Sync>;

#[derive(Serialize, Deserialize)]
pub struct Spool {
    /// The first source holds the events that went to no fork.
    pub sources: Vec<Source>,
    #[serde(skip)]
    pub scratch: Arc<Scratch>,
    #[serde(skip)]
    pub reread: Option<Reread>,
}

impl Lane {
    pub fn slices(&self) -> usize {
        self.blocks.iter().map(|block| block.count).sum::<usize>() + self.late.len()
    }

    /// The range of start times of the section after `last`, or of the first section. It is
    /// extended to hold at least `least` slices.
    pub fn section_after(
        &self,
        last: Option<&RangeInclusive<i64>>,
        least: usize,
    ) -> Option<RangeInclusive<i64>> {
        let from = last.map_or(Some(i64::MIN), |last| last.end().checked_add(1))?;
        let later = self.blocks.partition_point(|block| *block.starts.start() <= from);
        let mut count = 0;
        let next = self.blocks[later..].iter().find(|block| {
            count += block.count;
            count > least.max(SECTION)
        });
        Some(from..=next.map_or(i64::MAX, |block| block.starts.start() - 1))
    }
}

impl Spool {
    /// Fills `slices` with the slices that start in `starts`, sorted by start, outer before inner.
    pub fn read(
        &self,
        lane: &Lane,
        starts: &RangeInclusive<i64>,
        slices: &mut Vec<Occurrence>,
    ) -> io::Result<()> {
        let is_inside = |slice: &Occurrence| starts.contains(&slice.span.start);
        slices.clear();
        let begun = lane.blocks.iter().take_while(|block| block.starts.start() <= starts.end());
        for block in begun.filter(|block| block.starts.end() >= starts.start()) {
            let source = &self.sources[block.source];
            let page = source.pages.get(|| self.write_again(block.source))?[block.page];
            Occurrence::unpack(&self.scratch.read(page)?).filter(is_inside).for_each(|slice| {
                slices.push(Occurrence { label: source.labels[slice.label as usize], ..slice });
            });
        }
        slices.extend(lane.late.iter().copied().filter(is_inside));
        let tie = |it: &Occurrence| (Reverse(it.span.end), it.level, it.label, it.correlation);
        // This sort is fast on input that consists of sorted runs.
        slices.sort_by(|a, b| a.span.start.cmp(&b.span.start).then_with(|| tie(a).cmp(&tie(b))));
        Ok(())
    }

    /// Hands over every slice of a lane, in order.
    pub fn each(
        &self,
        lane: &Lane,
        mut take: impl FnMut(&Occurrence) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut last, mut slices) = (None, Vec::new());
        while let Some(starts) = lane.section_after(last.as_ref(), 0) {
            self.read(lane, last.insert(starts), &mut slices)?;
            slices.iter().try_for_each(&mut take)?;
        }
        Ok(())
    }

    fn write_again(&self, source: usize) -> io::Result<Vec<Page>> {
        let mut events = Events::writing_to(self.scratch.clone());
        if let Some((reread, fork)) = self.reread.as_ref().zip(source.checked_sub(1)) {
            reread(fork, &mut events)?;
        }
        let (pages, checksum) = events.flush()?;
        match checksum == self.sources[source].checksum {
            true => Ok(pages),
            false => {
                Err(io::Error::other("the profile has changed since it was opened. Open it again"))
            }
        }
    }
}
