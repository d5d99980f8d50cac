//! The stacks of all processes, as trees in which a stack is named by its innermost frame.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::{Frame, Origin, ProcessId, Stack};

/// A deeper stack loses its outer frames. This also ends the walk of a damaged table with a cycle.
pub const MOST_FRAMES: usize = 1024;

/// A stack's parent and its innermost frame.
type Node = (Option<u32>, Frame);

#[derive(Clone, Debug, Default)]
pub struct Stacks(BTreeMap<ProcessId, FxHashMap<u32, Node>>);

impl Stacks {
    /// Adds a stack, replacing any with the same id.
    pub fn add(&mut self, Stack { process, id, parent, frame }: Stack) {
        self.0.entry(process).or_default().insert(id, (parent, frame));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a process has any.
    pub fn has(&self, process: ProcessId) -> bool {
        self.0.contains_key(&process)
    }

    pub fn get(&self, process: ProcessId, id: u32) -> Option<Stack> {
        let &(parent, frame) = self.0.get(&process)?.get(&id)?;
        Some(Stack { process, id, parent, frame })
    }

    /// All stacks, sorted by process and id.
    pub fn rows(&self) -> Vec<Stack> {
        let mut rows = Vec::new();
        for (&process, nodes) in &self.0 {
            rows.extend(nodes.iter().map(|(&id, &(parent, frame))| Stack {
                process,
                id,
                parent,
                frame,
            }));
        }
        rows.sort_unstable_by_key(|row| (row.process, row.id));
        rows
    }

    /// The frames of a stack, from the innermost.
    pub fn frames(&self, process: ProcessId, id: Option<u32>) -> impl Iterator<Item = Frame> {
        let node = move |id: Option<u32>| self.0.get(&process)?.get(&id?);
        std::iter::successors(node(id), move |(parent, _)| node(*parent))
            .take(MOST_FRAMES)
            .map(|(_, frame)| *frame)
    }

    /// The user's own frames of a stack, innermost first. If there are none, the frames of other
    /// packages are returned, since the user may be running someone else's program.
    pub fn source(&self, process: ProcessId, id: Option<u32>) -> Vec<Frame> {
        let nearest = self.frames(process, id).map(|it| it.origin).max().max(Some(Origin::Package));
        self.frames(process, id).filter(|frame| Some(frame.origin) == nearest).collect()
    }

    /// Whether [`source`](Self::source) would return any frame.
    pub fn has_source(&self, process: ProcessId, id: Option<u32>) -> bool {
        self.frames(process, id).any(|frame| frame.origin != Origin::Runtime)
    }
}

/// Numbers the stacks of one process as they are added, so that each is in the table once.
#[derive(Default)]
pub struct StackNumbers {
    known: FxHashMap<Node, u32>,
    last: u32,
}

impl StackNumbers {
    /// Assigns ids above `reserved`. The caller may use the lower ids.
    pub fn above(reserved: u32) -> Self {
        Self { last: reserved, ..Self::default() }
    }

    /// The id of the stack in which `parent` called `frame`. The stack is added if it is new.
    pub fn of(
        &mut self,
        process: ProcessId,
        parent: Option<u32>,
        frame: Frame,
        stacks: &mut Stacks,
    ) -> u32 {
        *self.known.entry((parent, frame)).or_insert_with(|| {
            self.last = self.last.wrapping_add(1);
            stacks.add(Stack { process, id: self.last, parent, frame });
            self.last
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_source_is_the_users_frames_or_else_a_packages() {
        let (mut stacks, mut numbers, process) = Default::default();
        let mut lines_of = |origins: &[Origin]| {
            let frames = origins.iter().zip(1..);
            let id = frames.fold(None, |parent, (&origin, line)| {
                let frame = Frame { origin, line: Some(line), ..Frame::default() };
                Some(StackNumbers::of(&mut numbers, process, parent, frame, &mut stacks))
            });
            Vec::from_iter(Stacks::source(&stacks, process, id).iter().filter_map(|it| it.line))
        };
        use Origin::*;
        assert_eq!(lines_of(&[Runtime, Own, Package, Own, Runtime]), [4, 2]);
        assert_eq!(lines_of(&[Runtime, Package, Runtime]), [2]);
        assert_eq!(lines_of(&[Runtime, Runtime]), [0; 0]);
    }

    #[test]
    fn a_cycle_ends() {
        let mut stacks = Stacks::default();
        stacks.add(Stack { id: 1, parent: Some(1), ..Stack::default() });
        assert_eq!(stacks.frames(ProcessId::default(), Some(1)).count(), MOST_FRAMES);
    }
}
