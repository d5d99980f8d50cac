use std::time::Duration;

use wavetap_profile::*;
use wavetap_query::{Filter, Selection};

use super::*;

/// Two GPUs, and one process that was recorded from 1000 to 9000.
struct Fixture {
    catalog: Catalog,
    gpus: [GpuId; 2],
    process: ProcessId,
    batches: Vec<Batch<'static>>,
}

impl Fixture {
    fn new() -> Self {
        let mut catalog = Catalog::default();
        let gpus = ["a", "b"]
            .map(|key| catalog.add_gpu(GpuEntry { key: key.into(), ..GpuEntry::default() }));
        let process = catalog.add_process(Process { key: "p".into(), ..Process::default() });
        catalog.windows.push(Window { process, start_ns: 1000, end_ns: 9000 });
        Self { catalog, gpus, process, batches: Vec::new() }
    }

    fn lane(&self, gpu: usize) -> Lane {
        Lane { gpu: self.gpus[gpu], process: self.process, ..Lane::default() }
    }

    fn kernel(mut self, gpu: usize, name: &str, times: Option<(i64, i64)>) -> Self {
        let (kernel, (start_ns, end_ns)) = (self.catalog.names.intern(name), times.unzip());
        let row =
            Dispatch { lane: self.lane(gpu), kernel, start_ns, end_ns, ..Dispatch::default() };
        self.batches.push(Batch::Dispatches(vec![row].leak()));
        self
    }

    fn copy(mut self, bytes: Option<u64>, start: i64, end: i64) -> Self {
        let row = Transfer {
            lane: self.lane(0),
            bytes,
            start_ns: Some(start),
            end_ns: Some(end),
            ..Transfer::default()
        };
        self.batches.push(Batch::Transfers(vec![row].leak()));
        self
    }

    fn calls(mut self, name: &str, spans: impl IntoIterator<Item = (i64, i64)>) -> Self {
        let (name, process) = (self.catalog.names.intern(name), self.process);
        let call = |(start_ns, end_ns)| Call { process, name, start_ns, end_ns, ..Call::default() };
        self.batches.push(Batch::Calls(Vec::from_iter(spans.into_iter().map(call)).leak()));
        self
    }

    fn range(mut self, name: &str, start_ns: i64, end_ns: i64) -> Self {
        let (name, process) = (self.catalog.names.intern(name), self.process);
        self.batches.push(Batch::Ranges(
            vec![Range { process, name, start_ns, end_ns, ..Range::default() }].leak(),
        ));
        self
    }

    fn summary(self) -> Summary {
        self.filtered(Selection::default())
    }

    fn filtered(self, selection: Selection) -> Summary {
        let (mut filter, mut summarizer) =
            (selection.settle(&self.catalog).unwrap(), Summarizer::default());
        // Each batch goes to its own fork, as each stored file does.
        for batch in self.batches {
            let mut fork = summarizer.fork();
            filter.feed(&[batch], &self.catalog, &mut fork).unwrap();
            summarizer.merge(fork).unwrap();
        }
        summarizer.finish(&self.catalog, &filter, 2)
    }
}

#[test]
fn overlapping_kernels_add_up_in_kernel_time_and_not_in_busy_time() {
    let summary = Fixture::new()
        .kernel(0, "short", Some((2050, 2150)))
        .kernel(0, "long", Some((2000, 2100)))
        .kernel(0, "long", Some((2200, 2500)))
        .summary();
    let gpus: Vec<_> =
        summary.gpus.iter().map(|gpu| (gpu.dispatches, gpu.kernel_ns, gpu.busy_ns)).collect();
    assert_eq!(gpus, [(3, Some(500), Some(450)), (0, Some(0), Some(0))]);
    let KernelSummary { name, time, share, .. } = &summary.kernels[0];
    assert_eq!(
        (&name[..], time.min_ns, time.mean_ns, time.max_ns, *share),
        ("long", Some(100), Some(200), Some(300), Some(0.8))
    );
}

#[test]
fn what_was_not_measured_is_not_zero() {
    let mut fixture = Fixture::new().kernel(0, "untimed", None);
    fixture
        .catalog
        .findings
        .push(Finding::new(Severity::Warning, "kernels_missing", "").on(fixture.gpus[1]));
    let summary = fixture.summary();
    assert_eq!(
        (summary.totals.dispatches, summary.totals.kernel_ns, summary.totals.launches),
        (1, None, None)
    );
    assert_eq!([summary.gpus[0].busy_ns, summary.gpus[1].busy_ns], [None, None]);
}

#[test]
fn a_rate_counts_only_the_copies_whose_size_is_known() {
    let summary = Fixture::new().copy(Some(500), 2000, 2100).copy(None, 3000, 3900).summary();
    let TransferSummary { count, bytes, without_size, bytes_per_second, .. } = summary.transfers[0];
    assert_eq!(
        (count, bytes, without_size, bytes_per_second),
        (2, Some(500), 1, Some(5_000_000_000))
    );
}

#[test]
fn a_gap_is_explained_by_the_call_and_the_innermost_range_that_fill_it() {
    let summary = Fixture::new()
        .kernel(0, "k", Some((2000, 2100)))
        .copy(None, 2500, 3000)
        .kernel(0, "k", Some((4000, 4100)))
        .kernel(0, "k", Some((4110, 4200)))
        .calls("free", [(3000, 3300)])
        .calls("allocate", [(3300, 3550), (3600, 3850)])
        .range("epoch", 1000, 8000)
        .range("load", 2900, 3900)
        .range("too brief", 3100, 3200)
        .summary();
    let name = |activity: &Option<HostActivity>| {
        activity.as_ref().map(|it| (it.name.clone(), it.overlap_ns))
    };
    let gaps: Vec<_> = summary
        .idle_gaps
        .iter()
        .map(|gap| (gap.offset_ns, gap.duration_ns, name(&gap.call), name(&gap.range)))
        .collect();
    let expected = [
        (2000, 1000, Some(("allocate".into(), 500)), Some(("load".into(), 900))),
        (1100, 400, None, Some(("epoch".into(), 400))),
    ];
    assert_eq!(gaps, expected);
}

#[test]
fn a_long_call_is_still_found_among_very_many_short_ones() {
    let summary = Fixture::new()
        .kernel(0, "k", Some((2000, 2100)))
        .kernel(0, "k", Some((4000, 4100)))
        .calls("wait", [(2100, 3900)])
        .calls("brief", (0..300_000).map(|index| (5000, 5001 + index % 7)))
        .summary();
    let gap = &summary.idle_gaps[0];
    assert_eq!((&gap.call.as_ref().unwrap().name[..], gap.ignored_below_ns > 0), ("wait", true));
}

#[test]
fn time_that_was_not_recorded_is_no_idle_gap() {
    let mut fixture =
        Fixture::new().kernel(0, "k", Some((2000, 2100))).kernel(0, "k", Some((20_000, 20_100)));
    fixture.catalog.windows.push(Window {
        process: fixture.process,
        start_ns: 19_000,
        end_ns: 21_000,
    });
    assert!(fixture.summary().idle_gaps.is_empty());
}

#[test]
fn filters_choose_by_gpu_name_and_start() {
    let fixture = || {
        Fixture::new()
            .kernel(0, "gemm", Some((2000, 3500)))
            .kernel(0, "add", Some((4000, 4100)))
            .kernel(1, "gemm", Some((4500, 4510)))
    };
    let kept = |summary: Summary| {
        (summary.gpus.len(), summary.totals.kernel_ns.unwrap(), summary.idle_gaps.len())
    };
    assert_eq!(kept(fixture().summary()), (2, 1610, 1));
    let gpu = Selection { gpus: "b".parse().ok(), ..Selection::default() };
    assert_eq!(kept(fixture().filtered(gpu)), (1, 10, 0));
    assert_eq!(kept(fixture().filtered(kernels("^ge"))), (2, 1510, 0));
    assert_eq!(kept(fixture().filtered(between(2000, Some(3500)))), (2, 100, 0));
}

fn kernels(pattern: &str) -> Selection {
    Selection { kernel: pattern.parse().ok(), ..Selection::default() }
}

fn between(from: u64, to: Option<u64>) -> Selection {
    let (from, to) = (Some(Duration::from_nanos(from)), to.map(Duration::from_nanos));
    Selection { from, to, ..Selection::default() }
}

#[test]
fn time_that_was_not_recorded_is_not_idle_under_a_time_filter() {
    let busy = |fixture: Fixture, from, to| {
        let summary = fixture.filtered(between(from, to));
        let codes = Vec::from_iter(summary.findings.into_iter().map(|it| it.code));
        (summary.gpus[0].busy_ns, summary.gpus[0].idle, codes.join(" "))
    };
    let plain = || Fixture::new().kernel(0, "k", Some((2000, 3000)));
    let unrecorded = (None, false, "time_not_recorded".to_owned());
    assert_eq!(busy(plain(), 4000, Some(5000)), (Some(0), true, String::new()));
    assert_eq!(busy(plain(), 4000, None), (Some(0), true, String::new()));
    assert_eq!(busy(plain(), 999_000, None), unrecorded);
    assert_eq!(busy(plain(), 7000, Some(999_000)), (None, false, String::new()));
    assert_eq!(busy(plain(), 1200, Some(1500)), (Some(300), false, String::new()));
    assert_eq!(busy(plain().kernel(0, "k", None), 4000, Some(5000)).0, None);

    let two_windows = || {
        let mut fixture = plain();
        fixture.catalog.windows.push(Window {
            process: fixture.process,
            start_ns: 20_000,
            end_ns: 21_000,
        });
        fixture
    };
    assert_eq!(busy(two_windows(), 10_000, Some(15_000)), unrecorded);
    assert_eq!(busy(two_windows(), 7000, Some(15_000)).0, None);

    // Another process is recorded for longer than the one that uses the GPU.
    let mut fixture = plain();
    let process = fixture.catalog.add_process(Process { key: "q".into(), ..Process::default() });
    fixture.catalog.windows.push(Window { process, start_ns: 1000, end_ns: 50_000 });
    assert_eq!(busy(fixture, 10_000, Some(15_000)), (None, false, String::new()));
}

#[test]
fn a_gpu_that_ran_other_kernels_is_not_idle() {
    let fixture = Fixture::new().kernel(0, "k", Some((2000, 3000)));
    let summary = fixture.filtered(kernels("other"));
    assert_eq!([summary.gpus[0].idle, summary.gpus[1].idle], [false, true]);
}

impl Fixture {
    fn pushed(mut self, name: &str, thread: u32, spans: &[(i64, i64)]) -> Self {
        let (name, process) = (self.catalog.names.intern(name), self.process);
        let range =
            |&(start_ns, end_ns)| Range { process, thread, name, start_ns, end_ns, depth: Some(0) };
        self.batches.extend(spans.iter().map(|span| Batch::Ranges(vec![range(span)].leak())));
        self
    }

    /// A kernel or a transfer that `aten::mm` launches at `time`, and that starts 4000 ns later.
    fn launched(mut self, time: i64, transfer: Option<TransferKind>, duration: i64) -> Self {
        let (name, correlation) = (self.catalog.names.intern("aten::mm"), Some(time as u64));
        let (lane, caller) = (self.lane(0), Caller { operator: Some(name), ..Caller::default() });
        let (start_ns, end_ns) = (Some(time + 4000), Some(time + 4000 + duration));
        self.batches.push(match transfer {
            Some(kind) => Batch::Transfers(
                vec![Transfer {
                    lane,
                    kind,
                    start_ns,
                    end_ns,
                    correlation,
                    caller,
                    ..Transfer::default()
                }]
                .leak(),
            ),
            None => Batch::Dispatches(
                vec![Dispatch {
                    lane,
                    start_ns,
                    end_ns,
                    correlation,
                    caller,
                    ..Dispatch::default()
                }]
                .leak(),
            ),
        });
        let call = Call {
            process: self.process,
            name,
            start_ns: time,
            end_ns: time + 1,
            correlation,
            ..Call::default()
        };
        self.batches.push(Batch::Calls(vec![call].leak()));
        self
    }
}

#[test]
fn a_range_within_another_of_its_name_adds_no_time() {
    let own_thread = [(2100, 2200), (2000, 3000), (3000, 3500), (2000, 2900)];
    let fixture = Fixture::new().pushed("copy", 1, &own_thread).pushed("copy", 2, &[(2100, 2400)]);
    let ranges = fixture.range("request", 1000, 5000).range("request", 2000, 3000).summary().ranges;
    let figures = ranges.iter().map(|it| (it.count, it.nested, it.time.total_ns, it.time.mean_ns));
    assert_eq!(
        Vec::from_iter(figures),
        [(2, 0, Some(5000), Some(2500)), (5, 2, Some(1800), Some(600))]
    );
}

#[test]
fn an_operator_is_counted_by_its_calls() {
    let fixture = || {
        (Fixture::new().pushed("aten::mm", 0, &[(1100, 1200), (1200, 1300), (1400, 1500)]))
            .launched(1110, Some(TransferKind::Fill), 2)
            .launched(1120, None, 98)
            .launched(1200, Some(TransferKind::Fill), 2)
            .launched(1220, None, 78)
            .launched(1410, Some(TransferKind::HostToDevice), 900)
    };
    // The second filter keeps the work, and neither its launches nor their ranges.
    for summary in [fixture().summary(), fixture().filtered(between(3000, None))] {
        let OperatorSummary { count, time, .. } = &summary.operators[0];
        assert_eq!((*count, time.total_ns, time.min_ns), (3, Some(1080), Some(80)));
    }
    let (Fixture { catalog, batches, .. }, mut summarizer) =
        (fixture(), Summarizer::grouping(Some(GroupBy::Operator)));
    batches.into_iter().for_each(|batch| summarizer.accept(&catalog, batch).unwrap());
    let groups = summarizer.finish(&catalog, &Filter::default(), 0).groups.unwrap();
    assert_eq!(
        Vec::from_iter(groups.iter().map(|it| (it.transfer, it.count, it.time.mean_ns))),
        [(Some(TransferKind::HostToDevice), 1, Some(900)), (None, 2, Some(90))]
    );
}
