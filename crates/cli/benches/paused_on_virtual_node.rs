//! What a launch costs its thread while recording is paused, beside the same program alone, under
//! the real ROCm runtimes on the virtual node. The two take turns, batch by batch.
//!
//!     cargo bench -p wavetap --bench paused_on_virtual_node

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use wavetap_virtual_node::{Arch, Build, Gpu, Node, Rocm};

/// Each process has a speed of its own, by where its memory lies.
const PROCESS_PAIRS: usize = 21;
/// The 6th and the 16th of 21 values bound the median with 97% confidence.
const INTERVAL: [usize; 2] = [5, 15];
const BATCHES: usize = 200;

struct Program(Child, BufReader<ChildStdout>);

impl Program {
    fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    /// Nanoseconds a launch.
    fn batch(&mut self) -> f64 {
        let mut line = String::new();
        writeln!(self.0.stdin.as_ref().unwrap()).unwrap();
        self.1.read_line(&mut line).unwrap();
        line.trim().parse().unwrap()
    }
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let values = sorted(values);
    values[values.len() / 2]
}

fn main() {
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let wavetap = std::env::var("WAVETAP").unwrap_or(env!("CARGO_BIN_EXE_wavetap").to_owned());
    let gpu = Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::ZERO);
    let (node, scratch) =
        (Node::builder().gpu(gpu).without_ledger().build(), tempfile::tempdir().unwrap());
    for rocm in Rocm::under_test() {
        let program = Build::new("benches/programs/launch_time.hip", rocm).executable();
        let pair = |_| {
            let mut record = node.command(&wavetap);
            record.args(["record", "--paused", "--force", "-o"]).arg(scratch.path()).arg(&program);
            let mut both =
                [Program::start(&mut node.command(&program)), Program::start(&mut record)];
            let times: Vec<_> = (0..BATCHES).map(|_| both.each_mut().map(Program::batch)).collect();
            both.iter_mut().for_each(|program| assert!(program.0.wait().unwrap().success()));
            [0, 1].map(|side| median(times.iter().map(|pair| pair[side])))
        };
        let pairs: Vec<_> = (0..PROCESS_PAIRS).map(pair).collect();
        let ratios = sorted(pairs.iter().map(|[bare, paused]| paused / bare));
        let ([bare, paused], [low, high]) = (
            [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side]))),
            INTERVAL.map(|place| ratios[place]),
        );
        println!(
            "ROCm {rocm}: CPU time a launch: bare {bare:.0} ns, paused {paused:.0} ns; \
             ratio {:.3} ({low:.3} to {high:.3}, {PROCESS_PAIRS} pairs)",
            median(ratios.iter().copied()),
        );
    }
}
