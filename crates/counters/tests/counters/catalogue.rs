//! Our own definitions.

use wavetap_counters::{Catalogue, Definition, NameError, Shape, architectures};

use crate::{FAMILIES, mi210, mi300x, of, shape};

#[test]
fn every_counter_is_described_and_resolves() {
    for arch in architectures() {
        let catalogue = of(arch);
        assert!(catalogue.counters().any(|counter| counter.is_derived()), "{arch}");
        for (position, counter) in catalogue.counters().enumerate() {
            let name = &counter.name;
            assert!(!counter.unit.is_empty(), "{arch} {name}");
            assert!(counter.description.ends_with('.'), "{arch} {name}");
            assert!(counter.is_derived() || counter.block.is_some(), "{arch} {name}");
            let is_on_base_dies = arch == "gfx1250" && name.starts_with("GL2C_");
            assert!(catalogue.extents(name).is_some() || is_on_base_dies, "{arch} {name}");
            assert_eq!(catalogue.position(name), Some(position));
        }
    }
}

#[test]
fn an_event_has_the_number_of_its_own_architecture() {
    let event = |arch, name| of(arch).get(name).map(|counter| counter.definition.clone());
    assert_eq!(event("gfx90a", "TCC_HIT"), Some(Definition::Event(17)));
    assert_eq!(event("gfx950", "TCC_HIT"), Some(Definition::Event(21)));
    assert_eq!(event("gfx1100", "TCC_HIT"), None);
    assert_eq!(event("gfx1200", "GL2C_HIT"), Some(Definition::Event(41)));
    assert_eq!(event("gfx1151", "GL2C_HIT"), Some(Definition::Event(42)));
    assert_eq!(event("gfx1250", "GL2C_HIT"), Some(Definition::Event(84)));
}

#[test]
fn no_architecture_stands_in_for_another() {
    assert!(FAMILIES.iter().all(|arch| architectures().contains(arch)));
    assert_eq!(of("GFX90A:sramecc+:xnack-").arch(), "gfx90a");
    for unknown in ["gfx803", "gfx9", "gfx1300", ""] {
        let message = Catalogue::for_arch(unknown).unwrap_err().to_string();
        assert!(message.contains(&format!("{unknown:?}")) && message.contains("gfx942"));
    }
}

fn sizes(catalogue: &Catalogue, name: &str) -> Vec<(&'static str, Option<u32>)> {
    let extents = catalogue.extents(name).unwrap();
    extents.iter().map(|extent| (extent.name.name(), extent.size)).collect()
}

#[test]
fn dimensions_follow_the_gpu() {
    assert_eq!(sizes(&mi210(), "SQ_WAVES"), [("engine", Some(8))]);
    assert_eq!(sizes(&of("gfx90a"), "SQ_WAVES"), [("engine", None)]);
    assert_eq!(sizes(&mi300x(), "SQ_WAVES"), [("die", Some(8)), ("engine", Some(4))]);
    assert_eq!(sizes(&mi300x(), "TCC_HIT"), [("die", Some(8)), ("instance", Some(16))]);
    assert_eq!(sizes(&mi300x(), "TCC_HIT_sum"), []);
    assert_eq!(sizes(&mi300x(), "TCC_HIT[17]"), []);
    assert_eq!(sizes(&of("gfx1151"), "GL2C_HIT"), [("instance", Some(8))]);
    let mi455x = of("gfx1250").with_shape(Shape { arrays_per_engine: Some(2), ..shape(16, 256) });
    let expected = [("die", Some(8)), ("engine", Some(2)), ("array", Some(2)), ("wgp", Some(9))];
    assert_eq!(sizes(&mi455x, "SQ_WAVES"), expected);
}

#[test]
fn a_partition_has_only_its_own_channels() {
    let one_die = of("gfx942").with_shape(shape(4, 38));
    assert!(one_die.events("TCC_HIT[15]").is_ok() && mi300x().events("TCC_HIT[127]").is_ok());
    let refusal = NameError::NoInstance { name: "TCC_HIT".into(), instance: 16, count: 16 };
    assert_eq!(one_die.events("TCC_HIT[16]"), Err(refusal));
}

#[test]
fn only_what_is_counted_directly_is_an_event() {
    let event = |name| mi210().event(name).unwrap().map(|event| event.integrates);
    assert_eq!(event("SQ_WAVES"), Some(None));
    assert_eq!(event("SQ_LEVEL_WAVES_ACCUM"), Some(Some("SQ_LEVEL_WAVES".into())));
    assert_eq!(event("SQ_WAVES_sum"), None);
}
