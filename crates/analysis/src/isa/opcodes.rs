//! Costs by opcode.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{InstructionCost, OpcodeCost, share, total};

/// The opcodes that ran, costliest first.
pub fn of(rows: &[InstructionCost], all: u64) -> Vec<OpcodeCost> {
    let mut opcodes = BTreeMap::<_, OpcodeCost>::new();
    for row in rows.iter().filter(|row| row.ran) {
        let opcode = row.opcode();
        let new = || OpcodeCost {
            trace: row.trace,
            opcode: opcode.to_owned(),
            kind: row.kind,
            ..OpcodeCost::default()
        };
        let own = opcodes.entry(opcode).or_insert_with(new);
        own.instructions += 1;
        own.hits = total([own.hits, row.hits]);
        own.cost = own.cost.saturating_add(row.cost);
        own.share = share(own.cost, all);
    }
    let mut opcodes = Vec::from_iter(opcodes.into_values());
    opcodes.sort_by_key(|it| Reverse(it.cost));
    opcodes
}
