//! Times decoding and totalling real thread traces on one core, and shows the memory that it takes.
//!
//! `cargo bench -p wavetap-sqtt [-- CASE]`

#[allow(dead_code)]
#[path = "../tests/sqtt/cases.rs"]
mod cases;

use std::io::{self, Read};
use std::process::ExitCode;
use std::{env, fs};

use cases::Case;
use wavetap_sqtt::{Family, Header};

const CASES: [&str; 5] = [
    "gfx950_rocprofv3_randn",
    "gfx950_rocprofv3_mul",
    "gfx1100_tg_rand_gemm",
    "gfx1200_tg_gemm1024",
    "gfx1201_tg_handwritten",
];
const TARGET_MB_PER_S: f64 = 100.0;
const RUNS: usize = 5;

/// The largest stream of each case is played over and over, as one stream of this length.
const BYTES: usize = 200_000_000;

fn main() -> io::Result<ExitCode> {
    let chosen = env::args().skip(1).find(|word| word != "--bench").unwrap_or_default();
    println!("| Trace | MB | Records | MB/s | Records/s | Peak memory, MB |");
    println!("|---|---|---|---|---|---|");
    let mut target_met = true;
    for name in CASES.iter().filter(|name| name.contains(&chosen)) {
        let Some(folder) = wavetap_virtual_node::shared_data(format!("data/thread-traces/{name}"))
        else {
            continue;
        };
        let case = Case::read(&folder);
        let stream = case.streams.iter().map(|it| &it.bytes[..]).max_by_key(|it| it.len());
        let (stream, code) = (stream.unwrap_or_default(), case.code());
        let is_gfx9 = Header::parse(stream).map_err(io::Error::other)?.family == Family::Gfx9;
        let (header, body) = stream.split_at(if is_gfx9 { 8 } else { 0 });
        let (times, mut records, mut seconds) = (BYTES / body.len(), 0, Vec::new());
        for _ in 0..RUNS {
            let mut source = header.chain(Repeated { body, rest: &[], times });
            let start = cpu_seconds()?;
            let decoded =
                wavetap_sqtt::decode(&mut source, &code, &mut ()).map_err(io::Error::other)?;
            seconds.push(cpu_seconds()? - start);
            records = decoded.totals.values().map(|totals| totals.hits).sum();
            assert_eq!(records, decoded.records, "every record is attributed");
        }
        seconds.sort_by(f64::total_cmp);
        let (megabytes, median) = ((times * body.len()) as f64 / 1e6, seconds[RUNS / 2]);
        let (speed, millions) = (megabytes / median, records as f64 / 1e6);
        println!(
            "| {name} | {megabytes:.0} | {millions:.0} M | {speed:.0} | {:.0} M | {:.0} |",
            millions / median,
            peak_megabytes()?
        );
        target_met &= speed >= TARGET_MB_PER_S;
    }
    Ok(if target_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Repeated<'a> {
    body: &'a [u8],
    rest: &'a [u8],
    times: usize,
}

impl Read for Repeated<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rest.is_empty() && self.times > 0 {
            (self.rest, self.times) = (self.body, self.times - 1);
        }
        self.rest.read(buffer)
    }
}

/// This thread's CPU time, which other work on the machine does not affect.
fn cpu_seconds() -> io::Result<f64> {
    // The figure is brought up to date when the scheduler runs.
    std::thread::yield_now();
    first_number(&fs::read_to_string("/proc/thread-self/schedstat")?).map(|ns| ns / 1e9)
}

fn peak_megabytes() -> io::Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    first_number(status.split_once("VmHWM:").unwrap_or_default().1).map(|kib| kib * 1024e-6)
}

fn first_number(text: &str) -> io::Result<f64> {
    text.split_whitespace().next().unwrap_or_default().parse().map_err(io::Error::other)
}
