//! The code that waves have reached, as a graph that holds the totals.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use super::Code;
use crate::code::{Instruction, Kind};
use crate::{Category, Family, Header, Location, Totals};

/// The longest run of untraced instructions that is skipped. A compiler emits only a few in a row.
const MAX_SILENT_RUN: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NodeId(pub(super) u32);

impl NodeId {
    /// The wave is in code that is not known.
    pub const NOWHERE: Self = Self(0);
    /// The wave has executed `s_endpgm`.
    pub(super) const ENDED: Self = Self(1);
    /// The wave's records are being held back.
    pub(super) const HELD: Self = Self(2);
    pub(super) const FIRST: Self = Self(3);

    pub(super) fn is_instruction(self) -> bool {
        self.0 >= Self::FIRST.0
    }
}

/// An instruction that appears in the trace.
#[repr(align(64))]
pub(crate) struct Node {
    pub(super) totals: Totals,
    /// The next instruction, and the target of a taken branch.
    successors: [NodeId; 2],
    /// The record categories that need no special handling. Empty until the node is linked.
    pub(super) plain: Categories,
    pub(super) kind: Kind,
    is_linked: bool,
    pub(super) location: Location,
}

impl Node {
    fn new(kind: Kind, location: Location) -> Self {
        let (totals, plain, successors) = (Totals::default(), Categories(0), [NodeId::NOWHERE; 2]);
        Self { totals, successors, plain, kind, is_linked: false, location }
    }

    pub(super) fn after(&self, category: Category) -> NodeId {
        self.successors[usize::from(category == Category::Taken)]
    }
}

pub(crate) struct Graph<'a> {
    pub(super) header: Header,
    code: &'a [Code<'a>],
    /// The index of each id in `code`.
    objects: FxHashMap<u64, usize>,
    nodes: Vec<Node>,
    by_location: FxHashMap<Location, NodeId>,
    /// How many more steps may be spent on searching for lost waves.
    pub(super) search_budget: usize,
}

impl<'a> Graph<'a> {
    pub fn new(header: Header, code: &'a [Code<'a>]) -> Self {
        let stand_in =
            |_| Node { is_linked: true, ..Node::new(Kind::Unknown, Location::default()) };
        Self {
            header,
            code,
            objects: code.iter().enumerate().map(|(index, code)| (code.id, index)).collect(),
            nodes: (0..NodeId::FIRST.0).map(stand_in).collect(),
            by_location: FxHashMap::default(),
            search_budget: 50_000_000,
        }
    }

    pub fn has_code_object(&self, id: u64) -> bool {
        self.objects.contains_key(&id)
    }

    /// The code at a memory address. `loaded` is the id and load address of the code object there,
    /// if the stream's markers give them.
    pub fn locate(&self, address: u64, loaded: Option<(u64, u64)>) -> Option<Location> {
        let within = |code: &Code<'_>, load_address| {
            let address = address.checked_sub(load_address)?;
            code.from(address).map(|_| Location { code_object: code.id, address })
        };
        match loaded {
            Some((id, load_address)) => within(&self.code[*self.objects.get(&id)?], load_address),
            None => self.code.iter().find_map(|code| within(code, code.load_address?)),
        }
    }

    /// The first instruction at or after `location` that appears in the trace.
    pub fn node(&mut self, mut location: Location) -> NodeId {
        for _ in 0..MAX_SILENT_RUN {
            if let Some(known) = self.by_location.get(&location) {
                return *known;
            }
            let Some(instruction) = self.instruction(location) else { break };
            if !matches!(instruction.kind, Kind::Silent | Kind::Export) {
                let id = NodeId(self.nodes.len() as u32);
                self.nodes.push(Node::new(instruction.kind, location));
                self.by_location.insert(location, id);
                return id;
            }
            location.address = location.address.wrapping_add(instruction.len.into());
        }
        NodeId::NOWHERE
    }

    fn instruction(&self, at: Location) -> Option<Instruction> {
        self.code[*self.objects.get(&at.code_object)?].instruction(self.header.family, at.address)
    }

    /// The node, after decoding its successors if necessary.
    pub(super) fn linked(&mut self, id: NodeId) -> &Node {
        let Node { is_linked, location, kind, .. } = self[id];
        if !is_linked && let Some(instruction) = self.instruction(location) {
            let mut node_at = |address| self.node(Location { address, ..location });
            let target = instruction.target.map_or(NodeId::NOWHERE, &mut node_at);
            let next = match kind {
                Kind::End => NodeId::ENDED,
                Kind::Jump | Kind::Call | Kind::SetPc | Kind::Unknown => target,
                _ => node_at(location.address.wrapping_add(instruction.len.into())),
            };
            let is_special = match kind {
                Kind::Barrier | Kind::End | Kind::ScaledMatrix => self.is_gfx9(),
                Kind::BarrierWait => self.header.skips_barrier_waits,
                _ => false,
            };
            let node = &mut self[id];
            node.plain = if is_special { Categories(0) } else { Categories::possible(kind) };
            (node.successors, node.is_linked) = ([next, target], true);
        }
        &self[id]
    }

    pub(super) fn is_gfx9(&self) -> bool {
        self.header.family == Family::Gfx9
    }

    pub(super) fn len(&self) -> u32 {
        self.nodes.len() as u32
    }

    pub fn totals(&self) -> BTreeMap<Location, Totals> {
        let executed = self.nodes.iter().filter(|node| node.totals.hits > 0);
        executed.map(|node| (node.location, node.totals)).collect()
    }
}

impl Index<NodeId> for Graph<'_> {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl IndexMut<NodeId> for Graph<'_> {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Categories(u16);

impl Categories {
    /// The categories that an instruction of this kind is usually traced as.
    pub fn usual(kind: Kind) -> Self {
        use Category::*;
        Self::of(match kind {
            Kind::Salu => &[Salu],
            Kind::Smem => &[Smem],
            Kind::Valu | Kind::ScaledMatrix => &[Valu],
            Kind::Vmem | Kind::Flat => &[Vmem, Flat, Bvh],
            Kind::Lds => &[Lds, Bvh],
            Kind::Branch | Kind::Jump => &[Taken, NotTaken],
            Kind::SetPc | Kind::Call => &[Salu, Taken],
            Kind::Wait | Kind::Immediate | Kind::BarrierWait => &[Immediate],
            Kind::Barrier => &[Immediate, Message],
            Kind::Message | Kind::End => &[Message],
            Kind::Export | Kind::Silent | Kind::Unknown => &[],
        })
    }

    /// The usual categories, plus the rare ones. An instruction with no active lane is traced as an
    /// immediate.
    pub fn possible(kind: Kind) -> Self {
        use Category::*;
        let others = Self::of(match kind {
            Kind::Jump | Kind::SetPc | Kind::Call | Kind::Unknown => &[],
            // gfx10's subvector loops.
            Kind::Branch => &[Salu],
            // `s_ttracedata`, `s_setprio` and their like.
            Kind::Immediate => &[Message, Salu],
            Kind::Message => &[Immediate, Salu],
            _ => &[Immediate],
        });
        Self(Self::usual(kind).0 | others.0)
    }

    fn of(categories: &[Category]) -> Self {
        Self(categories.iter().map(|category| 1 << *category as u16).sum())
    }

    pub fn contains(self, category: Category) -> bool {
        self.0 >> category as u16 & 1 == 1
    }
}
