//! Writes a made-up profile for benchmarks: eight ranks, each of which launches kernels on its GPU.
//!
//! `generate FOLDER EVENTS [stacks]`. Half of the events are calls, and the others their kernels.
//! With `stacks`, each call has a stack of 8 frames, and each thread a sample every millisecond.

use std::error::Error;
use std::path::Path;

use wavetap_profile::store::Store;
use wavetap_profile::{
    Builder, Call, CallKind, Catalog, Dispatch, Frame, FrameKind, GpuEntry, Lane, Process,
    ProcessId, Run, Stack, ThreadSample, Window,
};

const RANKS: u32 = 8;
const KERNELS: u64 = 200;
const PERIOD_NS: i64 = 12_000;
const SAMPLE_NS: i64 = 1_000_000;
/// The number of distinct stacks in each process, and of frames in each stack.
const LINES: i64 = 20;
const DEPTH: u32 = 8;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, folder, events, options @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: generate FOLDER EVENTS [stacks]".into());
    };
    let launches = events.parse::<u64>()? / u64::from(2 * RANKS);
    let store = Store::create(Path::new(folder))?;
    let mut hosts = Catalog::default();
    for rank in 0..RANKS {
        let mut part = store.add_part(&format!("rank-{rank}"))?;
        let mut builder = Builder::new(hosts, &mut part);
        add_rank(&mut builder, rank, launches, options == ["stacks"]);
        let catalog = builder.finish()?;
        part.commit(&catalog)?;
        hosts = catalog.hosts_only();
    }
    store.tidy();
    Ok(())
}

fn add_rank(builder: &mut Builder<'_>, rank: u32, launches: u64, has_stacks: bool) {
    let catalog = &mut builder.catalog;
    let key = format!("rank {rank}");
    catalog.runs.push(Run { key: key.clone(), tool: "a generator".into(), ..Run::default() });
    let process = catalog.add_process(Process { key, rank: Some(rank), ..Process::default() });
    let gpu = catalog.add_gpu(GpuEntry { key: format!("generated {rank}"), ..GpuEntry::default() });
    let end_ns = PERIOD_NS * (launches as i64 + 2);
    catalog.windows.push(Window { process, start_ns: 0, end_ns });
    let name = catalog.names.intern("hipLaunchKernel");
    let kernels: Vec<_> = (0..KERNELS).map(|n| catalog.names.intern(&format!("k{n}"))).collect();
    let stack_at =
        |time_ns: i64| has_stacks.then_some(DEPTH * (1 + (time_ns / SAMPLE_NS % LINES) as u32) - 1);
    if has_stacks {
        add_stacks(catalog, process);
        for start_ns in (0..end_ns - SAMPLE_NS).step_by(SAMPLE_NS as usize) {
            let (end_ns, stack) = (start_ns + SAMPLE_NS, stack_at(start_ns));
            let sample =
                ThreadSample { process, start_ns, end_ns, stack, ..ThreadSample::default() };
            builder.add_thread_sample(ThreadSample { samples: Some(1), ..sample });
        }
    }
    for launch in 0..launches {
        let noise = (launch + u64::from(rank)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let start_ns = launch as i64 * PERIOD_NS + (noise % 1000) as i64;
        let (end_ns, correlation, kind) = (start_ns + 3000, Some(launch), CallKind::Launch);
        builder.add_call(Call {
            process,
            name,
            kind,
            start_ns,
            end_ns,
            correlation,
            stack: stack_at(start_ns),
            ..Call::default()
        });
        builder.add_dispatch(Dispatch {
            lane: Lane { gpu, process, stream: Some(launch as u32 / 16 % 2), queue: None },
            kernel: kernels[(noise % KERNELS) as usize],
            start_ns: Some(end_ns),
            end_ns: Some(end_ns + 2000 + (noise % 9000) as i64),
            correlation,
            ..Dispatch::default()
        });
    }
}

/// All the stacks share their outer frames.
fn add_stacks(catalog: &mut Catalog, process: ProcessId) {
    let file = Some(catalog.names.intern("train.py"));
    for id in 0..LINES as u32 * DEPTH {
        let depth = id % DEPTH;
        let function = Some(catalog.names.intern(&format!("f{depth}")));
        let line = Some(if depth < DEPTH / 2 { depth } else { id } + 1);
        let frame = Frame { kind: FrameKind::Python, function, file, line, ..Frame::default() };
        catalog.stacks.add(Stack { process, id, parent: (depth > 0).then(|| id - 1), frame });
    }
}
