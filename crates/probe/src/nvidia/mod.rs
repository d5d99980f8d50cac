//! The benchmarks for NVIDIA GPUs, as PTX that the driver compiles. Each is a module of its own, so
//! a driver that is too old for one instruction loses only that roof.

mod arithmetic;
mod instructions;
#[cfg(test)]
#[path = "../../tests/ptx/mod.rs"]
mod tests;

use wavetap_profile::Roof;

use crate::Error;
use crate::benchmark::{Benchmark, Kernel, Shape, Suite};

pub fn suite(arch: &str, shape: Shape) -> Result<Suite, Error> {
    let capability = arch.strip_prefix("sm_").and_then(|number| number.parse().ok());
    let capability: u32 = (capability.filter(|capability| *capability >= 60))
        .ok_or_else(|| Error::Unsupported(arch.into()))?;
    // A large L2 is two halves, and each keeps its own copy of what its multiprocessors read.
    let mut benchmarks = Benchmark::reads(shape, shape.l2_bytes / 4, None, reader);
    for instruction in instructions::of(capability) {
        let (roof, body) = (instruction.roof, instruction.body());
        let kernel = kernel(roof.word(), instruction.target, &body);
        benchmarks.push(Benchmark::arithmetic(roof, kernel, shape, instruction.work()));
    }
    Ok(Suite { fill: fill(), benchmarks, missing: instructions::out_of_reach(capability) })
}

pub fn fill() -> Kernel {
    kernel("fill", "sm_60", include_str!("fill.ptx"))
}

fn reader(roof: Roof) -> Kernel {
    let (name, setup, load) = match roof {
        Roof::Lds => ("read_shared", include_str!("stage.ptx"), "ld.shared"),
        Roof::L1 => ("read_cached", "", "ld.global.ca"),
        _ => ("read_global", "", "ld.global.cg"),
    };
    let round = |round| include_str!("round.ptx").replace("$N", &format!("{round}"));
    let rounds = (0..4).map(round).collect::<String>().replace("$LOAD", load);
    let body = include_str!("read.ptx").replace("$SETUP", setup).replace("$ROUNDS", &rounds);
    kernel(name, "sm_60", &body)
}

fn kernel(name: &str, target: &str, body: &str) -> Kernel {
    // PTX 8.0 came with CUDA 12.0. FP8 for `mma` came with PTX 8.4.
    let version = if target == "sm_89" { "8.4" } else { "8.0" };
    let text = include_str!("kernel.ptx")
        .replace("$VERSION", version)
        .replace("$TARGET", target)
        .replace("$NAME", name)
        .replace("$BODY", body);
    Kernel { image: (text + "\0").into_bytes().into(), name: name.into() }
}
