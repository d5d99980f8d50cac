//! The benchmarks for AMD GPUs: `kernels.hip`, and the instructions that each architecture has.

mod instructions;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;

use wavetap_profile::Roof;

use crate::Error;
use crate::benchmark::{Benchmark, Kernel, Shape, Suite};

/// The architectures with an Infinity Cache, which is at least four times their L2.
const WITH_LAST_LEVEL_CACHE: [&str; 12] = [
    "gfx942", "gfx950", "gfx1030", "gfx1031", "gfx1032", "gfx1034", "gfx1100", "gfx1101",
    "gfx1102", "gfx1151", "gfx1200", "gfx1201",
];

/// The kernels that every architecture has.
pub const SOURCE: &str = include_str!("kernels.hip");

pub fn suite(
    arch: &str,
    shape: Shape,
    compile: impl FnOnce(&str) -> Result<Vec<u8>, Error>,
) -> Result<Suite, Error> {
    let instructions = instructions::of(arch);
    let definitions: String = instructions.iter().map(|it| it.definition()).collect();
    let image: Rc<[u8]> = compile(&[SOURCE, &definitions].concat())?.into();
    let kernel = |name: &str| Kernel { image: image.clone(), name: name.into() };

    // Each compute die has an L2 of its own, and the runtime gives the size of one.
    let dies = match arch {
        "gfx942" => shape.processors.div_ceil(38),
        "gfx950" => shape.processors.div_ceil(32),
        _ => 1,
    };
    let has_llc = WITH_LAST_LEVEL_CACHE.contains(&arch);
    let llc_span = has_llc.then(|| 4 * shape.l2_bytes * u64::from(dies)).filter(|span| *span > 0);
    let reader = |roof| kernel(if roof == Roof::Lds { "read_shared" } else { "read_global" });
    let mut benchmarks = Benchmark::reads(shape, shape.l2_bytes / 2, llc_span, reader);
    benchmarks.extend(
        instructions
            .iter()
            .map(|it| Benchmark::arithmetic(it.roof, kernel(it.name()), shape, it.work())),
    );

    let mut missing = BTreeMap::new();
    for roof in [Roof::L2].into_iter().chain(has_llc.then_some(Roof::Llc)) {
        if benchmarks.iter().all(|benchmark| benchmark.roof != roof) {
            missing
                .insert(roof, "HIP gives no size for its L2 cache, or its memory is full".into());
        }
    }
    if arch == "gfx950" {
        missing.insert(Roof::MatrixFp6, "there is no benchmark for 6-bit operands".into());
    }
    Ok(Suite { fill: kernel("fill"), benchmarks, missing })
}
