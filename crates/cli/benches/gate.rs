//! How often `diff --fail-above 5%` fails a run that is the same as its baseline, and how often it
//! passes one that was made worse. The arguments are recordings of one program, run unchanged:
//!
//!     cargo bench -p wavetap --bench gate -- run-1 run-2 run-3 run-4

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use wavetap_analysis::diff::{Diff, Run, RunFold};
use wavetap_profile::{Batch, Catalog, Dispatch, Event, NameId, Sink};
use wavetap_query::Filter;

const LIMIT: f64 = 0.05;

/// Makes a run's kernels worse, given the one with the most time.
type Change = fn(&mut Vec<Dispatch>, NameId);

const CHANGES: [(&str, Change); 8] = [
    ("unchanged", |_, _| {}),
    ("all kernels take 10% longer", |rows, _| stretch(rows.iter_mut(), 0.10)),
    ("the top kernel takes 10% longer", |rows, top| stretch(named(rows, top), 0.10)),
    ("every 20th launch of it takes 5 times as long", |rows, top| {
        stretch(named(rows, top).step_by(20), 4.0);
    }),
    ("one launch of it stalls for 10% of all kernel time", |rows, top| {
        let stall = rows.iter().map(duration).sum::<i64>() / 10;
        named(rows, top).take(1).for_each(|row| lengthen(row, stall));
    }),
    ("8 launches of it stall for 1 s", |rows, top| {
        named(rows, top).step_by(3).take(8).for_each(|row| lengthen(row, 1_000_000_000));
    }),
    ("it does not run", |rows, top| rows.retain(|row| row.kernel != top)),
    ("the second half of the run is missing", |rows, _| rows.truncate(rows.len() / 2)),
];

fn duration(row: &Dispatch) -> i64 {
    row.span().map_or(0, |span| span.end - span.start)
}

fn lengthen(row: &mut Dispatch, by: i64) {
    row.end_ns = row.end_ns.map(|end| end + by);
}

fn stretch<'a>(rows: impl Iterator<Item = &'a mut Dispatch>, share: f64) {
    rows.for_each(|row| lengthen(row, (duration(row) as f64 * share).round() as i64));
}

fn named(rows: &mut [Dispatch], name: NameId) -> impl Iterator<Item = &mut Dispatch> {
    rows.iter_mut().filter(move |row| row.kernel == name)
}

#[derive(Default)]
struct Kernels(Vec<Dispatch>);

impl Sink for Kernels {
    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        if let Batch::Dispatches(rows) = batch {
            self.0.extend(rows);
        }
        Ok(())
    }
}

fn changed(rows: &[Dispatch], catalog: &Catalog, change: Change) -> Run {
    let (mut rows, mut times) = (rows.to_vec(), HashMap::<_, i64>::new());
    rows.sort_by_key(|row| row.start_ns);
    rows.iter().for_each(|row| *times.entry(row.kernel).or_default() += duration(row));
    change(&mut rows, times.into_iter().max_by_key(|(_, time)| *time).expect("a kernel").0);
    let mut fold = RunFold::default();
    fold.accept(catalog, Batch::Dispatches(&rows)).unwrap();
    fold.finish(catalog, &Filter::default())
}

fn main() {
    let read = |path: PathBuf| {
        let mut kernels = Kernels::default();
        let catalog = wavetap_query::read(&[path], &mut kernels);
        (kernels.0, catalog.unwrap())
    };
    let paths = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let recordings: Vec<_> = paths.map(PathBuf::from).map(read).collect();
    let runs = |change| -> Vec<_> {
        recordings.iter().map(|(rows, catalog)| changed(rows, catalog, change)).collect()
    };
    let baselines = runs(CHANGES[0].1);
    println!("Checks that failed, with 1 old run and with 3:");
    for (name, change) in CHANGES {
        let news = runs(change);
        let [one, three] = [1, 3].map(|count| {
            let (mut failed, mut all) = (0, 0);
            for (first, old) in baselines.windows(count).enumerate() {
                for new in news[..first].iter().chain(&news[first + count..]) {
                    let diff = Diff::new(old, std::slice::from_ref(new));
                    failed += usize::from(diff.gate(LIMIT, &[]).is_none_or(|gate| !gate.passes()));
                    all += 1;
                }
            }
            format!("{failed} of {all}")
        });
        println!("{one:>10}  {three:>10}  {name}");
    }
}
