//! The catalogue, its formulas and its plans.

mod catalogue;
mod evaluation;
mod installed;
mod language;
mod plans;
mod workloads;

use proptest::test_runner::{Config, RngSeed};
use wavetap_counters::{Catalogue, Shape};

/// One processor for each file of definitions.
const FAMILIES: [&str; 13] = [
    "gfx900", "gfx906", "gfx908", "gfx90a", "gfx940", "gfx942", "gfx950", "gfx1030", "gfx1100",
    "gfx1150", "gfx1200", "gfx1201", "gfx1250",
];

fn of(arch: &str) -> Catalogue {
    Catalogue::for_arch(arch).unwrap()
}

fn shape(shader_engines: u32, compute_units: u32) -> Shape {
    Shape {
        shader_engines: Some(shader_engines),
        arrays_per_engine: Some(1),
        compute_units: Some(compute_units),
        simds_per_cu: Some(4),
        wave_size: Some(64),
        ..Shape::default()
    }
}

fn mi210() -> Catalogue {
    of("gfx90a").with_shape(shape(8, 104))
}

fn mi300x() -> Catalogue {
    of("gfx942").with_shape(shape(32, 304))
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
