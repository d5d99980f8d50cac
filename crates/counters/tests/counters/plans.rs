//! Passes and named sets.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use wavetap_counters::{Catalogue, Event, Plan, PlanError};

use crate::{FAMILIES, of, seeded};

fn fits<'e>(catalogue: &Catalogue, events: impl IntoIterator<Item = &'e Event>) -> bool {
    let mut used = BTreeMap::<_, BTreeSet<_>>::new();
    for event in events {
        used.entry(&event.block).or_default().insert((event.id, &event.integrates));
    }
    used.iter().all(|(block, used)| used.len() <= catalogue.block(block).unwrap().slots as usize)
}

/// Checks that the hardware can count each pass, and that each of `names` comes from one of them.
#[track_caller]
pub fn assert_sound(catalogue: &Catalogue, plan: &Plan, names: &[String]) {
    let is_same =
        |a: &Event, b: &Event| (&a.block, a.id, &a.integrates) == (&b.block, b.id, &b.integrates);
    for pass in &plan.passes {
        assert!(!pass.values.is_empty() && fits(catalogue, &pass.events), "{pass:?}");
        for (slot, event) in pass.events.iter().enumerate() {
            assert!(event.integrates.iter().all(|level| *level == pass.events[slot - 1].name));
        }
        for name in &pass.values {
            let is_counted = |needed| pass.events.iter().any(|event| is_same(event, needed));
            assert!(catalogue.events(name).unwrap().iter().all(is_counted), "{name}");
        }
    }
    let given: BTreeSet<_> = plan.passes.iter().flat_map(|pass| &pass.values).collect();
    assert_eq!(names.iter().find(|name| !given.contains(name)), None);
}

#[test]
fn every_set_has_a_sound_plan() {
    for catalogue in FAMILIES.map(of) {
        let sets = catalogue.sets();
        for wanted in ["roofline", "memory", "full", "all"] {
            let expected = (catalogue.arch(), wanted) != ("gfx1250", "roofline");
            let found = sets.iter().any(|set| set.name == wanted);
            assert_eq!(found, expected, "{} {wanted}", catalogue.arch());
        }
        for set in sets {
            assert_sound(&catalogue, &catalogue.plan(&[set.name]).unwrap(), &set.counters);
        }
    }
}

#[test]
fn the_sides_of_a_ratio_share_a_pass() {
    // Filled in this order, the first pass would end between the hits and the misses.
    let words = ["TCC_READ", "TCC_WRITE", "TCC_ATOMIC", "TCC_HIT", "TCC_MISS"];
    let plan = of("gfx90a").plan(&words).unwrap();
    let with_hits = plan.passes.iter().filter(|pass| pass.values.contains(&"TCC_HIT".into()));
    assert_eq!(plan.passes.len(), 2);
    assert!(with_hits.into_iter().any(|pass| pass.values.contains(&"TCC_MISS".into())));
}

#[test]
fn a_full_plan_splits_only_the_metrics_that_fit_in_no_pass() {
    for catalogue in FAMILIES.map(of) {
        for split in catalogue.plan(&["full"]).unwrap().split {
            assert!(split.reason.contains("slots of"), "{}: {split}", catalogue.arch());
        }
    }
}

#[test]
fn channels_and_sums_of_one_event_share_a_slot() {
    let plan = of("gfx942").plan(&["TCC_HIT[0]", "TCC_HIT[127]", "TCC_HIT_sum"]).unwrap();
    assert_eq!((plan.passes.len(), plan.passes[0].events.len()), (1, 1));
}

#[test]
fn rocprofs_accumulator_integrates_the_counter_before_it() {
    let plan = of("gfx90a").plan(&["SQ_WAVES", "SQ_LEVEL_WAVES", "SQ_ACCUM_PREV_HIRES"]).unwrap();
    assert_eq!(plan.passes[0].values, ["SQ_WAVES", "SQ_LEVEL_WAVES", "SQ_LEVEL_WAVES_ACCUM"]);
}

#[test]
fn refusals_name_the_counter_and_the_way_out() {
    let refusal = |arch, words: &[&str]| of(arch).plan(words).unwrap_err().to_string();
    assert_eq!(of("gfx90a").plan(&[" "]), Err(PlanError::Empty));
    for (arch, word, part) in [
        ("gfx90a", "sq_wave", "did you mean SQ_WAVES?"),
        ("gfx90a", "rooflin", "did you mean roofline?"),
        ("gfx1100", "TCC_HIT_sum", "gfx1100 has no counter or set \"TCC_HIT_sum\""),
        ("gfx90a", "TCC_HIT[32]", "has instances 0 to 31"),
        ("gfx90a", "SQ_ACCUM_PREV_HIRES", "right after the SQ counter"),
        ("gfx90a", "TCC_HIT_ACCUM", "TCC has no accumulator"),
    ] {
        assert!(refusal(arch, &[word]).contains(part), "{}", refusal(arch, &[word]));
    }
}

/// Whether `bundles` can be added to `passes`, by trying every way.
fn can_place<'e>(
    gpu: &Catalogue,
    bundles: &'e [Vec<Event>],
    passes: &mut [Vec<&'e Event>],
) -> bool {
    let [bundle, rest @ ..] = bundles else { return true };
    (0..passes.len()).any(|pass| {
        let before = passes[pass].len();
        passes[pass].extend(bundle);
        let is_done = fits(gpu, passes[pass].iter().copied()) && can_place(gpu, rest, passes);
        passes[pass].truncate(before);
        is_done
    })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn no_plan_of_a_few_counters_has_fewer_passes(
        arch in prop::sample::select(FAMILIES.to_vec()),
        picks in prop::collection::vec(any::<prop::sample::Index>(), 4..12),
    ) {
        let gpu = of(arch);
        // Counters that need several events are the hard ones to place.
        let events = |name: &String| gpu.events(name).unwrap();
        let names = gpu.counters().map(|counter| &counter.name);
        let names: Vec<_> = names.filter(|n| events(n).len() > 1 && fits(&gpu, &events(n))).collect();
        let words: Vec<_> = picks.iter().map(|pick| (*pick.get(&names)).clone()).collect();

        let plan = gpu.plan(&words).unwrap();

        assert_sound(&gpu, &plan, &words);
        let bundles: Vec<_> = words.iter().map(events).collect();
        prop_assert!(!can_place(&gpu, &bundles, &mut vec![Vec::new(); plan.passes.len() - 1]));
    }

    #[test]
    fn hardware_counters_take_what_the_busiest_block_needs(
        arch in prop::sample::select(FAMILIES.to_vec()),
        picks in prop::collection::vec(any::<prop::sample::Index>(), 1..80),
    ) {
        let gpu = of(arch);
        let hardware = gpu.counters().filter(|c| !c.is_derived() && !c.name.contains("ACCUM"));
        let names: Vec<_> = hardware.map(|counter| &counter.name).collect();
        let words: Vec<_> = picks.iter().map(|pick| (*pick.get(&names)).clone()).collect();

        let plan = gpu.plan(&words).unwrap();

        assert_sound(&gpu, &plan, &words);
        let events: Vec<_> = words.iter().flat_map(|name| gpu.events(name).unwrap()).collect();
        let needs = gpu.blocks().map(|block| {
            let ids = events.iter().filter(|event| event.block == block.name).map(|event| event.id);
            ids.collect::<BTreeSet<_>>().len().div_ceil(block.slots as usize)
        });
        prop_assert_eq!(Some(plan.passes.len()), needs.max());
    }
}
