//! Costs by source line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wavetap_profile::Instruction;

use super::{InstructionCost, LineCost, share};

/// The source locations of an instruction: its own, then each call that it was inlined through.
fn places(row: &Instruction) -> impl Iterator<Item = (&str, u32)> + Clone {
    let calls = row.inlined_at.as_deref().unwrap_or("").lines().filter_map(|call| {
        let (file, line) = call.rsplit_once(':')?;
        Some((file, line.parse().ok()?))
    });
    row.source_file.as_deref().zip(row.source_line).into_iter().chain(calls)
}

pub fn program_place(row: &Instruction) -> Option<(&str, u32)> {
    outside_toolchain(places(row))
}

/// The innermost location that is not in a toolchain header: where the programmer wrote
/// `__syncthreads()`, not where HIP defines it.
pub fn outside_toolchain<'a>(
    mut places: impl Iterator<Item = (&'a str, u32)> + Clone,
) -> Option<(&'a str, u32)> {
    const TOOLCHAIN: [&str; 9] = [
        "/triton/language/",
        "/include/hip/",
        "/lib/clang/",
        "/include/c++/",
        "/amdgcn/",
        "/device-libs/",
        "/usr/include/",
        "/include/crt/",
        "-linux/include/",
    ];
    let is_own = |(file, _): &(&str, u32)| !TOOLCHAIN.iter().any(|part| file.contains(part));
    places.clone().find(is_own).or_else(|| places.next())
}

/// The lines that have any cost, costliest first.
pub fn of(rows: &[Instruction], costs: &[InstructionCost], total: u64) -> Vec<LineCost> {
    let mut lines = BTreeMap::<(&str, u32), LineCost>::new();
    for (row, cost) in rows.iter().zip(costs) {
        let own = program_place(row);
        let mut around: Vec<_> = places(row).skip_while(|place| Some(*place) != own).collect();
        around.sort_unstable();
        around.dedup();
        for (file, number) in around {
            let line = lines.entry((file, number)).or_insert_with(|| LineCost {
                trace: cost.trace,
                file: file.to_owned(),
                line: number,
                ..LineCost::default()
            });
            line.inclusive_cost = line.inclusive_cost.saturating_add(cost.cost);
            if Some((file, number)) == own {
                line.cost = line.cost.saturating_add(cost.cost);
                line.instructions.push(cost.position);
            }
        }
    }
    let mut lines: Vec<_> = lines.into_values().filter(|line| line.inclusive_cost > 0).collect();
    for line in &mut lines {
        line.share = share(line.cost, total);
        line.inclusive_share = share(line.inclusive_cost, total);
    }
    lines.sort_by_key(|line| Reverse((line.cost, line.inclusive_cost)));
    lines
}
