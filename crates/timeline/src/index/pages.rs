//! Nodes on disk: pages of differences in variable-length integers, at about 8 bytes a slice.
//!
//! Pages are read and not mapped, so that browsing does not grow the resident memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::tree::Node;

/// Where a page is: its offset, its length and its CRC-32.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Page(u64, u32, u32);

/// The gap before a node, its length, its label, and the step to its lowest correlation.
type Head = (u64, u64, u32, Option<i64>);
/// Above the slices: its idle time, its longest slice, and the spread of its correlations.
type Tail = (u64, u64, u64);

pub struct Writer {
    file: BufWriter<File>,
    length: u64,
}

impl Writer {
    pub fn new(file: File) -> Self {
        Self { file: BufWriter::with_capacity(256 << 10, file), length: 0 }
    }

    pub fn write(&mut self, nodes: &[Node], are_slices: bool) -> io::Result<Page> {
        let (mut bytes, mut end, mut correlation) = (Vec::with_capacity(4096), 0, 0);
        for node in nodes {
            let length = node.end - node.start;
            let step = (node.correlations)
                .map(|(low, _)| low.wrapping_sub(std::mem::replace(&mut correlation, low)) as i64);
            let head: Head = (node.start.wrapping_sub(end), length, node.label, step);
            bytes = postcard::to_extend(&head, bytes).map_err(io::Error::other)?;
            if !are_slices {
                let spread = node.correlations.map_or(0, |(low, high)| high - low);
                let tail: Tail = (length - node.busy, node.longest, spread);
                bytes = postcard::to_extend(&tail, bytes).map_err(io::Error::other)?;
            }
            end = node.end;
        }
        self.file.write_all(&bytes)?;
        let page = Page(self.length, bytes.len() as u32, crc32fast::hash(&bytes));
        self.length += bytes.len() as u64;
        Ok(page)
    }

    pub fn finish(self) -> io::Result<File> {
        Ok(self.file.into_inner()?)
    }
}

/// Replaces `nodes` with those of a page.
pub fn read(file: &File, page: Page, are_slices: bool, nodes: &mut Vec<Node>) -> io::Result<()> {
    let Page(offset, length, checksum) = page;
    let mut bytes = vec![0; length as usize];
    if file.read_exact_at(&mut bytes, offset).is_err() || crc32fast::hash(&bytes) != checksum {
        return Err(io::Error::other(
            "the timeline's index is damaged. Delete the folder `caches` of the profile, and open \
             it again",
        ));
    }
    nodes.clear();
    decode(&bytes, are_slices, nodes).map_err(io::Error::other)
}

fn decode(mut bytes: &[u8], are_slices: bool, nodes: &mut Vec<Node>) -> postcard::Result<()> {
    let (mut end, mut correlation) = (0_u64, 0_u64);
    while !bytes.is_empty() {
        let ((gap, length, label, step), rest) = postcard::take_from_bytes::<Head>(bytes)?;
        let ((idle, longest, spread), rest) = match are_slices {
            true => ((0, length, 0), rest),
            false => postcard::take_from_bytes::<Tail>(rest)?,
        };
        let start = end.wrapping_add(gap);
        end = start + length;
        correlation = correlation.wrapping_add_signed(step.unwrap_or(0));
        let correlations = step.map(|_| (correlation, correlation + spread));
        nodes.push(Node { start, end, busy: length - idle, label, longest, correlations });
        bytes = rest;
    }
    Ok(())
}
