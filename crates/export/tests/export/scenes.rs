//! Small profiles, and the means to export them.

use std::io;

use wavetap_export::{Format, export};
use wavetap_profile::store::Store;
use wavetap_profile::{
    Aliases, Builder, Call, Catalog, Dispatch, Finding, GpuEntry, GpuId, Lane, Process, ProcessId,
    Range, Severity, Transfer, TransferKind, Unfinished, Window,
};
use wavetap_query::Query;
use wavetap_topology::{Gpu, GpuUuid, HipOrdinal, KfdNode};

/// An epoch time, which an `f64` would round.
pub const EPOCH: i64 = 1_700_000_000_000_000_001;

pub const HOSTILE_NAMES: [&str; 10] = [
    "=cmd|' /C calc'!A0",
    "+1",
    "-1",
    "@SUM(A1)",
    "\ttab",
    "\rreturn",
    "a,\"b\"\nc\\",
    "\"}},{\"ph\":\"X\"",
    "</script>\u{1b}[2J\u{202e}",
    "k<é, 核, 🌊>",
];

pub fn try_export(
    scene: impl Fn(&mut Builder),
    format: Format,
    out: impl io::Write,
) -> io::Result<Vec<Finding>> {
    let folder = tempfile::tempdir()?;
    let mut part = Store::create(folder.path())?.add_imported_part()?;
    let mut builder = Builder::new(Catalog::default(), &mut part);
    scene(&mut builder);
    let catalog = builder.finish()?;
    part.commit(&catalog)?;
    export(&Query::new([folder.path().to_owned()]), format, &[], Default::default(), out)
}

pub fn exported(scene: impl Fn(&mut Builder), format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    try_export(scene, format, &mut bytes).unwrap();
    bytes
}

pub fn gpu(builder: &mut Builder, host: &str, index: u32) -> GpuId {
    let gpu = Gpu {
        host: Some(host.into()),
        name: Some("MI210".into()),
        arch: Some("gfx90a".into()),
        uuid: GpuUuid::from_amd(0xa0 + u64::from(index)),
        pci: format!("c{index}:00.0").parse().ok(),
        kfd_node: Some(KfdNode(index + 2)),
        ..Gpu::default()
    };
    builder.catalog.add_gpu(GpuEntry { key: gpu.key().unwrap().0, gpu, ..GpuEntry::default() })
}

pub fn process(builder: &mut Builder, host: &str, pid: u32) -> ProcessId {
    builder.catalog.add_process(Process {
        key: format!("{host}/{pid}"),
        host: Some(host.into()),
        pid: Some(pid),
        command: Some("./app".into()),
        ..Process::default()
    })
}

/// Stream 1 of one process on one GPU.
pub fn lane(builder: &mut Builder) -> Lane {
    let (gpu, process) = (gpu(builder, "n1", 0), process(builder, "n1", 70));
    Lane { gpu, process, stream: Some(1), queue: None }
}

/// Times count from [`EPOCH`], here and below.
pub fn kernel(builder: &mut Builder, lane: Lane, name: &str, (start, end): (i64, i64)) -> Dispatch {
    let (start_ns, end_ns) = (Some(EPOCH + start), Some(EPOCH + end));
    let kernel = builder.catalog.names.intern(name);
    Dispatch { lane, kernel, start_ns, end_ns, ..Dispatch::default() }
}

pub fn add_kernel(builder: &mut Builder, lane: Lane, name: &str, span: (i64, i64), id: u64) {
    let row = kernel(builder, lane, name, span);
    builder.add_dispatch(Dispatch { correlation: Some(id), ..row });
}

pub fn call(builder: &mut Builder, process: ProcessId, name: &str, span: (i64, i64)) -> Call {
    let (start_ns, end_ns) = (EPOCH + span.0, EPOCH + span.1);
    let name = builder.catalog.names.intern(name);
    Call { process, thread: 70, name, start_ns, end_ns, ..Call::default() }
}

pub fn add_call(builder: &mut Builder, process: ProcessId, name: &str, span: (i64, i64), id: u64) {
    let row = call(builder, process, name, span);
    builder.add_call(Call { correlation: Some(id), ..row });
}

pub fn add_range(builder: &mut Builder, name: &str, span: (i64, i64), depth: Option<u32>) {
    let (process, name) = (process(builder, "n1", 70), builder.catalog.names.intern(name));
    let (start_ns, end_ns) = (EPOCH + span.0, EPOCH + span.1);
    builder.add_range(Range { process, thread: 70, name, start_ns, end_ns, depth });
}

/// One of everything, on four GPUs: a busy one, one with a queue, one that hangs and an idle one.
pub fn tour(builder: &mut Builder) {
    let first = lane(builder);
    let process = first.process;
    let second = Lane { gpu: gpu(builder, "n1", 1), stream: None, queue: Some(4), process };
    let third = Lane { gpu: gpu(builder, "n1", 2), ..first };
    gpu(builder, "n1", 3);

    add_range(builder, "inner", (0, 600), Some(1));
    add_range(builder, "outer", (0, 600), Some(0));
    add_range(builder, "mark", (250, 250), None);
    add_range(builder, "load", (50, 400), None);
    add_range(builder, "save", (300, 700), None);

    add_call(builder, process, "hipLaunchKernel", (100, 150), 1);
    let scale = Dispatch {
        correlation: Some(1),
        grid: [Some(1000), Some(1), Some(1)],
        workgroup: [Some(256), Some(1), Some(1)],
        lds_bytes: Some(4096),
        scratch_bytes: Some(0),
        vgprs: Some(24),
        sgprs: Some(16),
        ..kernel(builder, first, "scale", (160, 361))
    };
    builder.add_dispatch(scale);

    add_call(builder, process, "hipGraphLaunch", (200, 240), 2);
    add_kernel(builder, second, "node_c", (500, 600), 2);
    add_kernel(builder, second, "node_b", (350, 500), 2);
    add_kernel(builder, second, "node_a", (300, 400), 2);

    add_call(builder, process, "hipMemcpy", (400, 480), 3);
    let transfer = |kind, start, end| Transfer {
        lane: first,
        kind,
        start_ns: Some(EPOCH + start),
        end_ns: Some(EPOCH + end),
        bytes: Some(1 << 33),
        ..Transfer::default()
    };
    let copy = transfer(TransferKind::HostToDevice, 410, 470);
    builder.add_transfer(Transfer {
        correlation: Some(3),
        destination_gpu: Some(first.gpu),
        ..copy
    });
    builder.add_transfer(transfer(TransferKind::Fill, 470, 490));

    let error = Some(builder.catalog.names.intern("hipErrorInvalidValue"));
    let refused = call(builder, process, "hipMemset", (500, 510));
    builder.add_call(Call { error, correlation: Some(4), ..refused });

    add_call(builder, process, "hipModuleLaunchKernel", (900, 920), 5);
    let name = Some(builder.catalog.names.intern("spin"));
    let (submitted_ns, correlation) = (Some(EPOCH + 910), Some(5));
    builder.add_unfinished(Unfinished { lane: third, name, submitted_ns, correlation });

    // The catalog is complete only at the end.
    let catalog = &mut builder.catalog;
    for (start, end) in [(0, 700), (800, 1000)] {
        catalog.windows.push(Window { process, start_ns: EPOCH + start, end_ns: EPOCH + end });
    }
    let hip = Some(HipOrdinal(1));
    catalog.aliases.push(Aliases { gpu: first.gpu, process, hip, ..Aliases::default() });
    catalog.findings.push(Finding::new(Severity::Warning, "unfinished", "spin never ended."));
}

pub fn hostile(builder: &mut Builder) {
    let lane = lane(builder);
    builder.catalog[lane.gpu].gpu.name = Some(HOSTILE_NAMES[7].into());
    for (name, start) in HOSTILE_NAMES.into_iter().zip(0..) {
        add_kernel(builder, lane, name, (start, start + 1), 0);
    }
}
