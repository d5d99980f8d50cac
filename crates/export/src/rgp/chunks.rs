//! The chunks of an RGP file, by the offsets of `sqtt_file_format.h` in AMD's PAL.
//!
//! What a profile does not know is 0.

use wavetap_profile::GpuEntry;
use wavetap_sqtt::{Family, Header};
use wavetap_waves::Occupancy;

/// Readers divide by clock rates, which a trace does not have. At this rate a cycle is a
/// nanosecond.
const CLOCK_HZ: u64 = 1_000_000_000;

/// A code object, as the file lists it.
pub struct Loaded {
    pub file: Vec<u8>,
    pub address: u64,
    pub hash: u64,
}

/// A structure that is being filled in.
struct Fields(Vec<u8>);

impl Fields {
    /// A chunk header of `size` bytes, which `rest` more bytes of data will follow.
    fn chunk(kind: u8, index: u8, [major, minor]: [u32; 2], size: usize, rest: usize) -> Self {
        let id = u32::from_le_bytes([kind, index, 0, 0]);
        Self(vec![0; size]).words(0, &[id, major << 16 | minor, (size + rest) as u32])
    }

    fn bytes(mut self, at: usize, bytes: &[u8]) -> Self {
        self.0[at..at + bytes.len()].copy_from_slice(bytes);
        self
    }

    fn words(self, at: usize, words: &[u32]) -> Self {
        self.bytes(at, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
    }

    fn longs(self, at: usize, longs: &[u64]) -> Self {
        self.bytes(at, &longs.iter().flat_map(|long| long.to_le_bytes()).collect::<Vec<_>>())
    }

    /// Writes a zero-terminated string into a field of `size` bytes.
    fn text(self, at: usize, size: usize, text: &str) -> Self {
        let fits = (0..size).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0);
        self.bytes(at, &text.as_bytes()[..fits])
    }
}

pub fn file_header() -> Vec<u8> {
    Fields(vec![0; 56]).bytes(0, b"B00P").words(4, &[1, 5, 1, 56]).0
}

pub fn cpu() -> Vec<u8> {
    Fields::chunk(7, 0, [0, 0], 112, 0).longs(88, &[CLOCK_HZ]).0
}

/// `engines` are the traced shader engines. The compute unit count runs up to the last unit that
/// ran waves.
pub fn asic(gpu: &GpuEntry, arch: &str, family: Family, engines: &[Occupancy]) -> Vec<u8> {
    let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| arch.starts_with(prefix));
    // `SqttGfxIpLevel`, and the waves and vector registers of a SIMD, as LLVM has them.
    let (level, waves, vgprs) = match family {
        Family::Gfx9 if is(&["gfx90a", "gfx94", "gfx95"]) => (5, 8, 512),
        Family::Gfx9 => (5, 10, 256),
        Family::Gfx10 if is(&["gfx101"]) => (7, 20, 1024),
        Family::Gfx10 => (9, 16, 1024),
        Family::Gfx11 if is(&["gfx1151"]) => (13, 16, 1536),
        Family::Gfx11 if is(&["gfx115"]) => (13, 16, 1024),
        Family::Gfx11 if is(&["gfx1102", "gfx1103"]) => (12, 16, 1024),
        Family::Gfx11 => (12, 16, 1536),
        Family::Gfx12 => (16, 16, 1536),
    };
    let is_gfx9 = family == Family::Gfx9;
    let (simds, sgprs) = if is_gfx9 { (4, 800) } else { (2, 128 * waves) };
    let steps = if is_gfx9 { [4, 4, 16, 16] } else { [4, 8, 128, 128] };
    let units = |array: u8| {
        let all = engines.iter().flat_map(|engine| &engine.compute_units);
        let last = all.filter(|unit| *unit / 128 == array).map(|unit| u32::from(unit % 128)).max();
        last.map_or(0, |last| (last + 1) * if is_gfx9 { 1 } else { 2 }).min(16)
    };
    let units = [units(0).max(1), units(1)];
    let mask = ((1 << units[1]) - 1) << 16 | ((1 << units[0]) - 1);
    let count = engines.iter().map(|engine| engine.shader_engine.min(31) + 1).max().unwrap_or(1);
    Fields::chunk(0, 0, [0, 5], 768, 0)
        .longs(24, &[CLOCK_HZ, CLOCK_HZ])
        .words(48, &[vgprs, sgprs, count, units[0] + units[1], simds, waves])
        .words(72, &steps)
        .words(88, &[8, 2, level])
        .longs(128, &[gpu.gpu.memory_bytes.unwrap_or(0)])
        .words(148, &[if is(&["gfx95"]) { 160 << 10 } else { 64 << 10 }])
        .text(152, 256, gpu.gpu.name.as_deref().unwrap_or(arch))
        .longs(424, &[100_000_000, CLOCK_HZ, CLOCK_HZ])
        .words(456, &[512])
        .words(460, &vec![mask; count as usize])
        .0
}

/// The API chunk, which says HIP. `detailed` is a mask of the shader engines whose instructions
/// were traced.
pub fn api(detailed: u32) -> Vec<u8> {
    let chunk = Fields::chunk(3, 0, [0, 2], 560, 0).words(16, &[5]);
    chunk.words(544, &[u32::from(detailed != 0), 0, detailed]).0
}

/// The description of a stream of `size` bytes, and the start of its chunk. `at` is where in the
/// file these go.
pub fn before_stream(index: u8, engine: u32, header: Header, size: usize, at: usize) -> Vec<u8> {
    // `SqttVersion`
    let version = match header.family {
        Family::Gfx9 => 6,
        Family::Gfx10 => 7,
        Family::Gfx11 => 11,
        Family::Gfx12 => 12,
    };
    let unit = u32::from(header.compute_unit % 128);
    let description = Fields::chunk(1, index, [0, 2], 32, 0).words(16, &[engine, version, 1, unit]);
    let data = Fields::chunk(2, index, [0, 0], 24, size).words(16, &[at as u32 + 56, size as u32]);
    [description.0, data.0].concat()
}

/// The code objects, where they were loaded, and the hashes by which markers name them.
pub fn code(objects: &[Loaded], name: &str, at: usize) -> Vec<u8> {
    let file = |object: &Loaded| {
        let size = object.file.len().next_multiple_of(4);
        Fields(vec![0; 4 + size]).words(0, &[size as u32]).bytes(4, &object.file)
    };
    let load = |it: &Loaded| Fields(vec![0; 40]).longs(8, &[it.address, it.hash, it.hash]);
    let pipeline = |it: &Loaded| Fields(vec![0; 88]).longs(0, &[it.hash; 3]).text(24, 64, name);
    let mut chunks = Vec::new();
    let mut list = |kind, major, record_size: Option<usize>, record: &dyn Fn(&Loaded) -> Fields| {
        let records: Vec<_> = objects.iter().flat_map(|object| record(object).0).collect();
        let size = record_size.unwrap_or(32 + records.len());
        let fields = [at + chunks.len(), 0, size, objects.len()].map(|field| field as u32);
        chunks.extend(Fields::chunk(kind, 0, [major, 0], 32, records.len()).words(16, &fields).0);
        chunks.extend(records);
    };
    list(9, 0, None, &file);
    list(10, 1, Some(40), &load);
    list(11, 0, Some(88), &pipeline);
    chunks
}
