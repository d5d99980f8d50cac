//! However a log is sliced, its slices and its rest hold what the whole log does.

use std::fmt::Debug;
use std::path::Path;
use std::{fs, io};

use wavetap_profile::{Batch, Builder, Catalog, Sink};
use wavetap_wire::log::*;

use super::{Sieve, Slice};
use crate::tracer_log::{Log, REST_EXTENSION};

/// The largest distance, in records, between two records that are logged back to back.
const LAG: usize = 40;
const SEGMENT_RECORDS: usize = 300;
// The ids of names.
const KERNEL: u32 = 1;
const NCCL_KERNEL: u32 = 2;
const FUNCTION: u32 = 3;
const ALL_REDUCE: u32 = 4;
const OPERATOR: u32 = 5;
const ERROR: u32 = 6;

/// Every row as text.
#[derive(Default)]
struct Rows(Vec<String>);

impl Sink for Rows {
    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        fn texts<T: Debug>(rows: &[T]) -> Vec<String> {
            rows.iter().map(|row| format!("{row:?}")).collect()
        }
        self.0.extend(match batch {
            Batch::Dispatches(rows) => texts(rows),
            Batch::Counters(counters) => texts(&[counters]),
            Batch::Transfers(rows) => texts(rows),
            Batch::Unfinished(rows) => texts(rows),
            Batch::Calls(rows) => texts(rows),
            Batch::Ranges(rows) => texts(rows),
            Batch::Collectives(rows) => texts(rows),
            Batch::Samples(rows) => texts(rows),
            Batch::ThreadSamples(rows) => texts(rows),
            Batch::Messages(rows) => texts(rows),
        });
        Ok(())
    }
}

/// A program that does a little of everything, and in which much goes wrong.
struct Program {
    random: u64,
    records: Vec<Record>,
    /// Records that come at some later time, in this order.
    pending: Vec<Record>,
    time: u64,
    id: u64,
}

impl Program {
    fn below(&mut self, bound: u64) -> u64 {
        self.random =
            self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.random >> 33) % bound
    }

    fn log(&mut self, record: impl Into<Record>) {
        self.records.push(record.into());
    }

    fn new_id(&mut self) -> u64 {
        self.id += 1;
        self.id
    }

    fn call(&self, correlation: u64, launches: Launches) -> Call {
        let (correlation, start) = (Some(correlation), self.time);
        Call { name: FUNCTION, launches, correlation, start, device: Some(0), ..Call::default() }
    }

    fn kernel(&mut self, name: u32, correlation: Option<u64>) -> Work {
        let (id, device) = (self.new_id(), self.below(2) as u32);
        Work {
            id,
            device,
            correlation,
            kernel: Some(Kernel { name, ..Kernel::default() }),
            ..Work::default()
        }
    }

    fn finished(&self, work: &Work) -> Finished {
        Finished { id: work.id, start: self.time, end: self.time + 5 }
    }

    /// Logs work as on AMD: within its call, with the end logged later.
    fn submit(&mut self, work: Work) {
        self.pending.push(self.finished(&work).into());
        self.log(Work { submitted: Some(self.time), ..work });
    }

    /// Logs work as on NVIDIA: only after it has ended.
    fn report_later(&mut self, work: Work) {
        let finished = self.finished(&work);
        self.pending.extend([work.into(), finished.into()]);
    }

    fn step(&mut self) {
        self.time += 10;
        let (time, call) = (self.time, self.new_id());
        if self.below(2) == 0 {
            self.log(Caller { correlation: call, operator: OPERATOR, ..Caller::default() });
        }
        let kernel = self.kernel(KERNEL, Some(call));
        let copy = |whole_call| Transfer { bytes: Some(call), whole_call, ..Transfer::default() };
        let mut launches = Launches::Kernel;
        match self.below(100) {
            0..20 => self.submit(kernel),
            20..40 => self.report_later(kernel),
            40..46 => {
                launches = Launches::Graph;
                for _ in 0..3 {
                    let node = Some(GraphNode { captured: u64::MAX - self.below(3), replay: call });
                    let node = Work { graph: true, node, ..self.kernel(KERNEL, Some(call)) };
                    if call % 2 == 0 { self.submit(node) } else { self.report_later(node) }
                }
            }
            46..52 => {
                launches = Launches::Nothing;
                self.report_later(Work { kernel: None, transfer: Some(copy(false)), ..kernel });
            }
            52..58 => {
                launches = Launches::Nothing;
                for id in [self.new_id(), self.new_id()] {
                    self.submit(Work { id, kernel: None, transfer: Some(copy(true)), ..kernel });
                }
            }
            58..64 => return self.communicate(call),
            64..72 => {
                self.log(RangeOpened {
                    id: call,
                    name: "step".into(),
                    time,
                    ..RangeOpened::default()
                });
                return self.pending.push(RangeClosed { id: call, time: time + 7 }.into());
            }
            72..78 => {
                return self.log(Operator {
                    name: OPERATOR,
                    start: time,
                    duration: 3,
                    ..Operator::default()
                });
            }
            78..83 => return self.log(Allocated { device: call as u32 % 3, time, bytes: call }),
            83..86 => return self.log(Checkpoint { time }),
            86..88 => return self.log(Switched { time, records: call % 3 != 0 }),
            88..91 => return self.submit(Work { correlation: None, ..kernel }),
            // From here on something goes wrong.
            91 => return self.log(Call { error: Some(ERROR), ..self.call(call, launches) }),
            92 => return self.report_later(kernel),
            93 => self.log(kernel),
            94 => {
                self.pending.push(Finished { id: kernel.id, start: 0, end: 0 }.into());
                self.log(kernel);
            }
            95 => {
                let second = self.kernel(KERNEL, Some(call));
                [kernel, second].into_iter().for_each(|work| self.report_later(work));
            }
            96 => {
                let untied = self.kernel(NCCL_KERNEL, Some(call));
                self.submit(untied);
            }
            97 => launches = Launches::UnlessCaptured,
            _ => {}
        }
        self.log(self.call(call, launches));
    }

    /// A group of two calls, each with a kernel on a GPU of its own.
    fn communicate(&mut self, first: u64) {
        let launch = |correlation, device| Launch { correlation, device: Some(device) };
        let launches = vec![launch(first, 0), launch(self.new_id(), 1)];
        for Launch { correlation, device } in launches.clone() {
            let kernel = self.kernel(NCCL_KERNEL, Some(correlation));
            self.submit(Work { device: device.unwrap(), ..kernel });
            self.log(self.call(correlation, Launches::Kernel));
        }
        for ordinal in [Some(0), Some(1)] {
            let (time, launches) = (self.time, launches.clone());
            self.log(Collective {
                function: ALL_REDUCE,
                time,
                ordinal,
                launches,
                ..Collective::default()
            });
        }
    }

    fn run(seed: u64) -> Vec<Record> {
        let mut program = Self { random: seed, records: vec![], pending: vec![], time: 100, id: 0 };
        program.log(Process {
            host: "n1".into(),
            time: 100,
            window_end: u64::MAX,
            ..Process::default()
        });
        // The third is the first again, after a restart of its runtime.
        for (id, location) in [(0, 0xe300), (1, 0xc300), (2, 0xe300)] {
            program.log(Device { id, location, ..Device::default() });
            program.log(Ordinal { device: id, ordinal: id % 2 });
        }
        let names =
            ["k", "ncclDevKernel_AllReduce", "launch", "ncclAllReduce", "aten::mm", "error"];
        (1..).zip(names).for_each(|(id, text)| program.log(Name { id, text: text.into() }));
        // Two of a graph's three nodes are known from its capture.
        let (correlation, is_captured) = (u64::MAX, true);
        program.log(Caller { correlation, operator: FUNCTION, is_captured, ..Caller::default() });
        let launches = vec![Launch { correlation: correlation - 1, device: None }];
        program.log(Collective {
            function: ALL_REDUCE,
            launches,
            is_captured,
            ..Collective::default()
        });
        for step in 0..1000 {
            program.step();
            if program.below(40) == 0 {
                program.records.append(&mut program.pending);
            }
            if step == 900 && seed.is_multiple_of(2) {
                program.log(Exit { time: program.time });
            }
        }
        if !seed.is_multiple_of(3) {
            program.log(End { time: program.time });
        }
        program.records
    }
}

/// Writes a log, and returns the number of its last segment.
fn write(log: &Path, records: &[Record]) -> u32 {
    let files: Vec<_> = records.chunks(SEGMENT_RECORDS).collect();
    let last = files.len() as u32 - 1;
    for (number, records) in (0..).zip(files) {
        let mut bytes = if number == 0 { Header::new(0).encode() } else { Vec::new() };
        let next = (number < last).then(|| Continued { segment: number + 1 }.into());
        records.iter().chain(&next).for_each(|record| record.encode(&mut bytes));
        fs::write(if number == 0 { log.to_owned() } else { segment_path(log, number) }, bytes)
            .unwrap();
    }
    last
}

fn read(log: &Path, known: Catalog, rows: &mut Rows) -> Catalog {
    let mut builder = Builder::new(known, rows);
    Log::open(log).unwrap().unwrap().read_rest(&mut builder);
    builder.finish().unwrap()
}

#[test]
fn slices_and_rest_give_the_events_and_findings_of_the_whole_log() {
    for seed in 0..12 {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("n1-0-100.log");
        let last = write(&log, &Program::run(seed));
        let (mut expected, mut found) = (Rows::default(), Rows::default());
        let whole = read(&log, Catalog::default(), &mut expected);
        // With the same ids for the same names.
        let known = || {
            let mut catalog = Catalog::default();
            catalog.names = whole.names.clone();
            catalog
        };

        for next_segment in (1..=last).step_by(1 + seed as usize % 3) {
            let slice = Slice::choose_with(Sieve::with_lag(LAG), &log, next_segment, &|| false);
            let mut builder = Builder::new(known(), &mut found);
            let rest = slice.unwrap().convert(&mut builder, &|| false).unwrap();
            assert_eq!(builder.finish().unwrap().findings, []);
            fs::write(log.with_extension(REST_EXTENSION), rest).unwrap();
            (1..next_segment).for_each(|number| _ = fs::remove_file(segment_path(&log, number)));
        }
        assert!(found.0.len() > expected.0.len() / 2, "{} of {}", found.0.len(), expected.0.len());
        let sliced = read(&log, known(), &mut found);

        expected.0.sort();
        found.0.sort();
        let difference =
            found.0.iter().zip(&expected.0).find(|(found, expected)| found != expected);
        assert_eq!((difference, found.0.len()), (None, expected.0.len()), "seed {seed}");
        assert_eq!(sliced.findings, whole.findings, "seed {seed}");
        assert_eq!((sliced.windows, sliced.pauses), (whole.windows, whole.pauses));
    }
}

#[test]
fn a_segment_that_is_gone_is_damage_and_so_is_a_log_without_its_slices() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("n1-0-100.log");
    write(&log, &Program::run(1));
    let has_damage = |words: &str| {
        let catalog = crate::tracer_log::tests::read_file(&log, &mut Rows::default()).unwrap();
        catalog.findings.iter().any(|it| it.code == "damaged" && it.message.contains(words))
    };
    assert!(!has_damage(""));
    fs::remove_file(segment_path(&log, 4)).unwrap();
    assert!(has_damage("000004.segment"));

    let mut rows = Rows::default();
    let mut builder = Builder::new(Catalog::default(), &mut rows);
    let rest = Slice::choose(&log, 2, &|| false).unwrap().convert(&mut builder, &|| false).unwrap();
    fs::write(log.with_extension(REST_EXTENSION), rest).unwrap();
    assert!(has_damage("name the profile's folder"));
}
