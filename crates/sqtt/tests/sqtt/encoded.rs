//! Targets of which there is no real trace: code that was compiled for them, and streams that the
//! tests encode for it.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavetap_sqtt::{Announcement, Family, Losses, Totals, with_rgp_markers};

use crate::compiled::{Executed, Kernel, LOAD_ADDRESS};
use crate::encoder::{Encoder, IDLE, STALL, WAIT, is_immediate};
use crate::support::{Everything, decode};

static KERNELS: LazyLock<Vec<(&str, Kernel)>> = LazyLock::new(|| {
    let targets = ["gfx908", "gfx90a", "gfx942", "gfx1010", "gfx1030"];
    targets.into_iter().filter_map(|target| Some((target, Kernel::compile(target)?))).collect()
});

fn stream(target: &str, kernel: &Kernel, way: &[Executed<'_>]) -> Vec<u8> {
    let mut encoder = Encoder::new(target);
    encoder.user_data(7);
    encoder.begin(kernel.entry);
    way.iter().for_each(|executed| encoder.execute(*executed));
    encoder.finish()
}

fn addresses(found: &Everything) -> Vec<Option<u64>> {
    found.records.values().flatten().map(|(_, at)| at.map(|at| at.address)).collect()
}

fn addresses_of(way: &[Executed<'_>]) -> Vec<Option<u64>> {
    way.iter().map(|executed| Some(executed.address)).collect()
}

#[test]
fn instructions_have_the_lengths_and_targets_that_llvm_lists() {
    for (target, kernel) in &*KERNELS {
        let [code] = kernel.code();
        let ours = Family::of_target(target).unwrap().walk(code.from(0).unwrap(), 0);
        let listed = kernel.listing.iter().map(|(address, (_, target))| (*address, *target));
        assert!(ours.map(|it| (it.address, it.target)).eq(listed), "{target}");
        let has = |start| kernel.listing.values().any(|(mnemonic, _)| mnemonic.starts_with(start));
        assert!(has("s_swappc") && has("s_barrier") && has("v_mfma") == target.starts_with("gfx9"));
    }
}

/// The stream is longer than what the decoder holds at once.
#[test]
fn a_wave_is_followed_through_its_loop_and_its_call() {
    for (target, kernel) in &*KERNELS {
        let way = kernel.way(1000);
        let stream = stream(target, kernel, &way);
        let (decoded, found) = decode(&stream, &kernel.code());
        assert_eq!(decoded.losses, Losses::default(), "{target}");
        assert!(stream.len() > 300_000 && addresses(&found) == addresses_of(&way), "{target}");
        let own = if target.starts_with("gfx9") { 4 } else { 1 };
        for (at, totals) in decoded.totals {
            let hits = way.iter().filter(|it| it.address == at.address).count() as u64;
            let [latency, stall, idle] = match &*kernel.listing[&at.address].0 {
                "s_barrier" | "s_endpgm" => continue,
                name if !is_immediate(name) => [STALL + own, STALL, IDLE],
                _ if own == 4 => [WAIT + 4, WAIT + 4, 0],
                // Before the first record, there is no end for an immediate to start at.
                _ if at.address == kernel.entry => [1, 0, WAIT],
                _ => [WAIT + 1, WAIT, 0],
            }
            .map(|cycles| cycles * hits);
            assert_eq!(totals, Totals { hits, latency, stall, idle }, "{target} {at:?}");
        }
    }
}

#[test]
fn a_wave_is_found_again_after_lost_packets() {
    for (target, kernel) in &*KERNELS {
        let (way, mut encoder) = (kernel.way(20), Encoder::new(target));
        let (before, after) = (&way[..100], &way[117..]);
        encoder.begin(kernel.entry);
        before.iter().for_each(|executed| encoder.execute(*executed));
        encoder.lose_packets();
        after.iter().for_each(|executed| encoder.execute(*executed));
        let (decoded, found) = decode(&encoder.finish(), &kernel.code());
        assert_eq!(decoded.losses, Losses { lost_packets: 1, ..Losses::default() }, "{target}");
        assert_eq!(addresses(&found), addresses_of(&[before, after].concat()), "{target}");
    }
}

#[test]
fn a_cut_stream_has_the_start_of_the_way() {
    for (target, kernel) in &*KERNELS {
        let way = kernel.way(20);
        let stream = stream(target, kernel, &way);
        let (decoded, found) = decode(&stream[..stream.len() / 2], &kernel.code());
        assert_eq!(decoded.losses.waves_without_end, 1, "{target}");
        let found = addresses(&found);
        assert!(found.len() > way.len() / 3 && addresses_of(&way).starts_with(&found), "{target}");
    }
}

#[test]
fn without_code_the_records_belong_to_no_instruction() {
    for (target, kernel) in &*KERNELS {
        let (decoded, found) = decode(&stream(target, kernel, &kernel.way(3)), &[]);
        assert!(decoded.totals.is_empty() && decoded.records > 50, "{target}");
        assert_eq!((decoded.losses.unattributed, found.waves.len()), (decoded.records, 1));
        assert!(decoded.losses.unknown_addresses.contains(&(LOAD_ADDRESS + kernel.entry)));
    }
}

#[test]
fn markers_for_rgp_change_no_time() {
    for (target, kernel) in &*KERNELS {
        let stream = stream(target, kernel, &kernel.way(1000));
        let announce = |entry| {
            assert_eq!(entry, LOAD_ADDRESS + kernel.entry);
            Announcement {
                hash: 0x1111_2222_3333_4444,
                name: Some("fives".into()),
                workgroups: None,
            }
        };
        let mut marked = stream[..if target.starts_with("gfx9") { 8 } else { 0 }].to_vec();
        assert_eq!(with_rgp_markers(&mut &stream[..], &announce, &mut marked).unwrap(), 1);
        let [before, after] = [&stream, &marked].map(|stream| decode(stream, &kernel.code()));
        assert!(before.0 == after.0 && before.1.records == after.1.records, "{target}");

        let start: String = marked[..200].iter().rev().map(|byte| format!("{byte:02x}")).collect();
        let writes = start.match_indices("c34").map(|(at, _)| &start[at - 8..at + 4]);
        let mut writes: Vec<_> = writes.collect();
        writes.reverse();
        let bind = "0000008cc342 33334444c343 11112222c342";
        let name = "00003005c342 00000008c343 65766966c342 00000073c343";
        let dispatch = "00000000c342 00000000c343 00000000c342";
        assert_eq!(writes.join(" "), [bind, name, dispatch].join(" "), "{target}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The same tokens are decoded as gfx11 and gfx12 by changing the version in the header.
    #[test]
    fn damage_leaves_no_record_uncounted(
        changes in prop::collection::vec((8..4000_usize, any::<u8>()), 1..300),
        version in 1..5_u8,
    ) {
        for (target, kernel) in &*KERNELS {
            let mut stream = stream(target, kernel, &kernel.way(12));
            changes.iter().for_each(|(at, byte)| stream[*at] = *byte);
            if !target.starts_with("gfx9") {
                (stream[0], stream[1]) = (0x11 | version << 7, stream[1] & 0xe0 | version >> 1);
            }
            let (decoded, found) = decode(&stream, &kernel.code());
            let hits: u64 = decoded.totals.values().map(|totals| totals.hits).sum();
            let records = found.records.values().flatten();
            let traps = records.filter(|(it, _)| it.category == wavetap_sqtt::Category::Trap).count();
            prop_assert_eq!(hits + decoded.losses.unattributed + traps as u64, decoded.records);
            let announce = |_| Announcement::default();
            prop_assert!(with_rgp_markers(&mut &stream[..], &announce, &mut Vec::new()).is_ok());
        }
    }
}
