//! The thread trace of one dispatch as a file of the Radeon GPU Profiler.

mod chunks;

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::io::{self, Read, Write};

use rustc_hash::FxBuildHasher;
use wavetap_profile::units::{counted, listed};
use wavetap_profile::{
    Batch, Catalog, Columns, Dispatch, Finding, InstructionTrace, RawStream, Severity, Sink,
};
use wavetap_query::Query;
use wavetap_sqtt::{Announcement, Family, Header, with_rgp_markers};
use wavetap_waves::Streams;

use self::chunks::Loaded;

/// Offsets in the file are signed and have 32 bits.
const MAX_BYTES: usize = i32::MAX as usize;

/// RGP's limit for the text of a marker.
const MAX_NAME_CHARACTERS: usize = 1000;

pub fn write(query: &Query, with_source: bool, out: &mut impl Write) -> io::Result<Vec<Finding>> {
    let mut profile = query.open(Columns::NONE.and_all::<Dispatch>())?;
    let catalog = crate::kept_of(profile.catalog.clone(), &profile.filter);
    let mut traces: Vec<_> = catalog.traces.iter().filter(|it| !it.streams.is_empty()).collect();
    traces.sort_by_cached_key(|trace| {
        Reverse(
            trace.instructions.iter().filter_map(|row| row.latency).fold(0, u64::saturating_add),
        )
    });
    let trace = *traces.first().ok_or_else(|| {
        io::Error::other(
            "an RGP file is made from a raw thread trace, and the input has none, or the options \
             leave none. Give it the .att files and code objects of `rocprofv3 --att`, or a \
             profile of `wavetap record --instructions` on an AMD GPU",
        )
    })?;
    let mut launch = DispatchSizeFinder { trace, workgroups: None };
    if trace.correlation.is_some() {
        profile.scan(&mut launch)?;
    }
    let mut findings = catalog.findings.clone();
    findings.extend(others_left_out(&traces));
    let objects = loaded_objects(trace, with_source)?;
    findings.extend(write_trace(&catalog, trace, &objects, launch.workgroups, out)?);
    Ok(findings)
}

fn write_trace(
    catalog: &Catalog,
    trace: &InstructionTrace,
    objects: &[Loaded],
    workgroups: Option<[u32; 3]>,
    out: &mut impl Write,
) -> io::Result<Vec<Finding>> {
    let kernel = trace.kernel.map(|name| catalog.names[name].chars().take(MAX_NAME_CHARACTERS));
    let name: Option<String> = kernel.map(Iterator::collect);
    let announce = |entry: u64| {
        let object = objects.iter().filter(|it| it.address <= entry).max_by_key(|it| it.address);
        Announcement { hash: object.map_or(0, |it| it.hash), name: name.clone(), workgroups }
    };
    let rewrite = |stream: &RawStream, out: &mut dyn Write| {
        with_rgp_markers(&mut stream.content.open()?, &announce, out)
    };

    // A stream's size precedes it in the file. So each stream is rewritten twice, to avoid keeping
    // it in memory.
    let (decoder, mut engines, mut streams) = (Streams::open(trace)?, Vec::new(), Vec::new());
    let mut dispatches = 0;
    for (stream, index) in trace.streams.iter().zip(0..=u8::MAX) {
        let (mut start, mut size) = ([0; 8], Size(0));
        dispatches += rewrite(stream, &mut size)?;
        stream.content.open()?.read_exact(&mut start)?;
        engines.push(decoder.occupancy(index.into(), 0)?);
        streams.push((index, stream, Header::parse(&start).map_err(io::Error::other)?, size.0));
    }
    let family = streams[0].2.family;
    let arch = trace.arch.clone().unwrap_or_else(|| family.to_string());
    let detailed = trace.waves.iter().filter(|wave| wave.instructions.is_some());
    let detailed =
        detailed.fold(0, |mask, it| mask | 1u32.checked_shl(it.shader_engine).unwrap_or(0));
    let asic = chunks::asic(&catalog[trace.gpu], &arch, family, &engines);
    let start = [chunks::file_header(), chunks::cpu(), asic, chunks::api(detailed)].concat();

    let mut at = start.len();
    let mut before = Vec::new();
    for &(index, stream, header, size) in &streams {
        let chunks = chunks::before_stream(index, stream.shader_engine, header, size, at);
        at += chunks.len() + size;
        before.push(chunks);
    }
    let code = chunks::code(objects, name.as_deref().unwrap_or_default(), at);
    if at + code.len() > MAX_BYTES {
        return Err(io::Error::other(
            "an RGP file holds 2 GiB at most, and this trace is larger. Trace fewer shader engines",
        ));
    }
    out.write_all(&start)?;
    for ((_, stream, ..), chunks) in streams.iter().zip(before) {
        out.write_all(&chunks)?;
        rewrite(stream, out)?;
    }
    out.write_all(&code)?;
    Ok(caveats(family, &arch, objects, dispatches))
}

fn loaded_objects(trace: &InstructionTrace, with_source: bool) -> io::Result<Vec<Loaded>> {
    let placed = trace.code_objects.iter().filter_map(|it| Some((it.load_address?, &it.content)));
    placed
        .map(|(address, content)| {
            let mut file = content.read()?;
            if !with_source {
                wavetap_codeobj::strip_debug_information(&mut file);
            }
            Ok(Loaded { hash: FxBuildHasher.hash_one((address, &file)), address, file })
        })
        .collect()
}

fn caveats(family: Family, arch: &str, objects: &[Loaded], dispatches: u32) -> Vec<Finding> {
    let gfx9 = match family {
        Family::Gfx9 => format!(
            ", so do not expect it to load this trace of {arch}. `wavetap isa` and --format \
             perfetto show it"
        ),
        _ => String::new(),
    };
    let untested = format!(
        "RGP itself could not be run to test this export: only the structure of the file was \
         checked. Current RGP lists no gfx9 GPU (Vega, MI100 to MI350){gfx9}."
    );
    let is_elf = |object: &Loaded| object.file.starts_with(b"\x7fELF\x02\x01");
    let lacks = [
        (dispatches == 0, "The streams show no dispatch, so the file has no event for RGP."),
        (objects.is_empty(), "The file has no code object, so RGP has no instructions to show."),
        (
            !objects.iter().all(is_elf),
            "A code object has a blank ELF header, which RGP may refuse.",
        ),
    ];
    let lacks = lacks.into_iter().filter(|(applies, _)| *applies);
    let lacks = lacks.map(|(_, text)| Finding::new(Severity::Warning, "rgp_incomplete", text));
    lacks.chain([Finding::new(Severity::Warning, "rgp_untested", untested)]).collect()
}

fn others_left_out(traces: &[&InstructionTrace]) -> Option<Finding> {
    let number = |it: &&InstructionTrace| it.dispatch.map_or("?".into(), |it| it.to_string());
    let (kept, others) = traces.split_first().filter(|(_, others)| !others.is_empty())?;
    let message = format!(
        "An RGP file holds one dispatch. This one has dispatch {}, which took the most cycles, \
         and leaves out {} ({}). Choose with --dispatch, --kernel or --gpu.",
        number(kept),
        counted(others.len() as u64, "other", "others"),
        listed(&others.iter().map(number).collect::<Vec<_>>(), 5),
    );
    Some(Finding::new(Severity::Warning, "export_partial", message))
}

/// Looks for the size of the dispatch that was traced.
struct DispatchSizeFinder<'a> {
    trace: &'a InstructionTrace,
    workgroups: Option<[u32; 3]>,
}

impl Sink for DispatchSizeFinder<'_> {
    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        let Batch::Dispatches(rows) = batch else { return Ok(()) };
        let InstructionTrace { process, correlation, kernel, .. } = *self.trace;
        let key = (process, correlation, kernel);
        for row in
            rows.iter().filter(|it| (it.lane.process, it.correlation, Some(it.kernel)) == key)
        {
            let [x, y, z] = row.blocks().map(|count| count?.try_into().ok());
            self.workgroups = x.zip(y).zip(z).map(|((x, y), z)| [x, y, z]);
        }
        Ok(())
    }
}

/// Counts what is written to it.
struct Size(usize);

impl Write for Size {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
