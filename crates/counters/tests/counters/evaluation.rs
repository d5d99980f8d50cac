//! From readings to values.

use proptest::prelude::*;
use wavetap_counters::{BlockInstance, Catalogue, NotMeasured, Readings};

use crate::{FAMILIES, mi210, mi300x, of, seeded, shape};

/// Gives each instance of an event the value for its index, and returns their sum.
pub fn count(
    catalogue: &Catalogue,
    readings: &mut Readings,
    name: &str,
    value: impl Fn(u32) -> f64,
) -> f64 {
    // A block of unknown dimensions gets one instance.
    let extents = catalogue.extents(name).unwrap_or_default();
    let sizes: Vec<_> = extents.iter().map(|extent| (extent.name, extent.size.unwrap())).collect();
    let indices = 0..sizes.iter().map(|(_, size)| size).product();
    let values =
        indices.clone().map(|index| (BlockInstance::in_array(&sizes, index), value(index)));
    readings.set_each(&catalogue.event(name).unwrap().unwrap(), values);
    indices.map(value).sum()
}

fn totals(catalogue: &Catalogue, totals: &[(&str, f64)]) -> Readings {
    let mut readings = Readings::default();
    for (name, total) in totals {
        readings.set_total(&catalogue.event(name).unwrap().unwrap(), *total);
    }
    readings
}

#[test]
fn instances_are_folded_and_numbered_from_die_to_die() {
    let (gpu, mut readings) = (mi300x(), Readings::default());
    count(&gpu, &mut readings, "TCC_HIT", |index| f64::from(index + 1));
    let names = ["TCC_HIT", "TCC_HIT_sum", "TCC_HIT_avr", "TCC_HIT_min", "TCC_HIT_max"];
    let values = names.map(|name| gpu.total(name, &readings).unwrap());
    assert_eq!(values, [8256.0, 8256.0, 64.5, 1.0, 128.0]);
    assert_eq!(gpu.total("TCC_HIT[17]", &readings), Ok(18.0));
    let place = BlockInstance { die: 1, instance: 1, ..BlockInstance::default() };
    assert_eq!(gpu.evaluate("TCC_HIT", &readings).unwrap()[&place], Ok(18.0));
}

#[test]
fn derived_counters_use_the_sizes_of_the_gpu() {
    let counts = [("SQ_ACTIVE_INST_VALU", 26_000.0), ("GRBM_GUI_ACTIVE", 1000.0)];
    let readings = totals(&mi210(), &counts);
    assert_eq!(mi210().total("VALUBusy", &readings), Ok(25.0));
    assert_eq!(
        of("gfx90a").total("VALUBusy", &readings),
        Err(NotMeasured::UnknownSize("simd_count"))
    );
}

#[test]
fn what_was_not_measured_is_never_zero() {
    let gpu = mi210();
    let hit_rate = |counts: &[_]| gpu.total("L2CacheHit", &totals(&gpu, counts));
    let missing = Err(NotMeasured::Missing("TCC_MISS".into()));
    assert_eq!(hit_rate(&[("TCC_HIT", 30.0), ("TCC_MISS", 10.0)]), Ok(75.0));
    assert_eq!(hit_rate(&[("TCC_HIT", 0.0), ("TCC_MISS", 10.0)]), Ok(0.0));
    assert_eq!(hit_rate(&[("TCC_HIT", 30.0)]), missing);
    assert_eq!(hit_rate(&[("TCC_HIT", 30.0), ("TCC_MISS", f64::NAN)]), missing);
    assert_eq!(hit_rate(&[("TCC_HIT", 0.0), ("TCC_MISS", 0.0)]), Err(NotMeasured::DivisionByZero));

    let mut readings = totals(&gpu, &[("TCC_HIT", 30.0)]);
    assert_eq!(gpu.total("TCC_HIT_max", &readings), Err(NotMeasured::OnlyTotal));
    readings.set_each(&gpu.event("TCC_MISS").unwrap().unwrap(), []);
    assert_eq!(gpu.total("TCC_MISS_sum", &readings), missing);
}

proptest! {
    #![proptest_config(seeded(24))]

    /// Every derived counter has a value, and totals give that same value or none.
    #[test]
    fn totals_never_contradict_instances(
        arch in prop::sample::select(FAMILIES.to_vec()),
        counts in prop::collection::vec(1..100_000u32, 61),
    ) {
        let gpu = of(arch).with_shape(shape(8, 32));
        for counter in gpu.counters().filter(|counter| counter.is_derived()) {
            let (mut each, mut sums) = (Readings::default(), Readings::default());
            for event in gpu.events(&counter.name).unwrap() {
                let value = |index| counts[(index + event.id) as usize % counts.len()].into();
                sums.set_total(&event, count(&gpu, &mut each, &event.name, value));
            }
            let name = &counter.name;
            match (gpu.total(name, &each), gpu.total(name, &sums)) {
                (Ok(exact), Ok(summed)) => {
                    prop_assert!((exact - summed).abs() <= exact.abs() * 1e-9, "{name}");
                    prop_assert!(counter.floating || exact.fract() == 0.0, "{name}");
                }
                (Ok(_), Err(NotMeasured::OnlyTotal)) | (Err(NotMeasured::DivisionByZero), Err(_)) => {}
                other => prop_assert!(false, "{name}: {other:?}"),
            }
        }
    }
}

#[test]
fn bytes_read_count_each_request_at_its_size() {
    let counts = [("32B", 32.0), ("64B", 16.0), ("128B", 8.0), ("256B", 4.0)];
    for (arch, block, sizes) in [
        ("gfx950", "TCC_EA0", 3),
        ("gfx1200", "GL2C_EA", 4),
        ("gfx1201", "GL2C_EA", 4),
        ("gfx1250", "GL2C_EA", 4),
    ] {
        let names = counts.map(|(size, count)| (format!("{block}_RDREQ_{size}"), count));
        let named: Vec<_> = names[..sizes].iter().map(|(name, count)| (&**name, *count)).collect();
        assert_eq!(of(arch).total("FETCH_SIZE", &totals(&of(arch), &named)), Ok(sizes as f64));
    }
}

#[test]
fn channels_on_two_base_dies_stay_apart() {
    let gpu = of("gfx1250").with_shape(shape(16, 256));
    let (mut readings, counts) = (Readings::default(), Vec::from_iter(1..=192));
    readings.add_listed(&gpu.event("GL2C_HIT").unwrap().unwrap(), [8, 96], &counts);
    let totals = ["GL2C_HIT_sum", "GL2C_HIT_max"].map(|name| gpu.total(name, &readings));
    assert_eq!(totals, [Ok(18_528.0), Ok(192.0)]);
    assert_eq!(gpu.formula("GL2C_REQ_sum").unwrap().to_string(), "reduce(GL2C_REQ, sum)");
}
