//! Compressed offload bundles: `CompressedOffloadBundle` in LLVM's `Object/OffloadBundle.h`.

use std::io::{self, BufReader, Read};

use flate2::bufread::ZlibDecoder;

use super::offload_bundle::{Table, code_of_id};
use super::{check_expanded_size, device_elf, with_zstd};
use crate::error::{Fault, Result};
use crate::region::Region;
use crate::{Bundle, Code, Container, Entry};

pub const MAGIC: &[u8] = b"CCOB";

/// `llvm::compression::Format`.
const ZLIB: u16 = 0;
const ZSTD: u16 = 1;

/// The first code object follows the table after some padding. With more padding than this,
/// decompressing just to read its version is not worth it.
const MAX_PADDING: u64 = 64 << 10;

const WHAT: &str = "a compressed bundle";

struct Packed<'f> {
    version: u16,
    method: u16,
    header_size: u64,
    expanded_size: u64,
    stream: Region<'f>,
}

fn unknown(field: &str, value: u16) -> Fault {
    Fault::Unsupported(format!("{WHAT} has {field} {value}, which this wavetap cannot read"))
}

impl<'f> Packed<'f> {
    fn read(region: Region<'f>) -> Result<Self> {
        let header = region.header::<32>(WHAT)?;
        let (version, method) = (header.u16(4), header.u16(6));
        let (header_size, total_size, expanded_size) = match version {
            1 => (20, None, header.u32(8).into()),
            2 => (24, Some(header.u32(8).into()), header.u32(12).into()),
            3 => (32, Some(header.u64(8)), header.u64(16)),
            _ => return Err(unknown("version", version)),
        };
        let stream = region.part(0, total_size.unwrap_or(region.len()), WHAT)?.after(header_size);
        Ok(Self { version, method, header_size, expanded_size, stream })
    }
}

/// Gives `each` the code of every entry of the bundle at the start of `region`.
pub fn expand(region: Region, each: &mut dyn FnMut(&Code, &[u8])) -> Result<()> {
    let Packed { method, expanded_size, stream, .. } = Packed::read(region)?;
    check_expanded_size(expanded_size)?;
    let input = BufReader::new(stream.reader());
    let decoder: Box<dyn Read> = match method {
        ZSTD => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
        _ => Box::new(ZlibDecoder::new(input)),
    };
    let mut bundle = Vec::new();
    decoder.take(expanded_size).read_to_end(&mut bundle)?;
    for row in Table::read(&mut &bundle[..], region.start())?.rows {
        let image = bundle.get(row.offset as usize..).and_then(|it| it.get(..row.size as usize));
        let image =
            image.ok_or_else(|| Fault::Damaged(format!("{WHAT} is shorter than it says")))?;
        code_of_id(&row.id).filter(|_| !image.is_empty()).inspect(|code| each(code, image));
    }
    Ok(())
}

/// The bundle at the start of `region`, and its size there.
pub fn read(region: Region) -> Result<(Bundle, u64)> {
    let offset = region.start();
    let Packed { version, method, header_size, expanded_size, stream } = Packed::read(region)?;
    let input = BufReader::new(stream.reader());

    let (entries, stream_size) = match method {
        ZSTD => {
            let entries = with_zstd(|context| {
                let decoder = zstd::Decoder::with_context(input, context).single_frame();
                read_entries(decoder, offset, expanded_size)
            })?;
            (entries, if version == 1 { zstd_frame_size(stream)? } else { stream.len() })
        }
        ZLIB => {
            let mut decoder = ZlibDecoder::new(input);
            let entries = read_entries(&mut decoder, offset, expanded_size)?;
            // Version 1 states no size, and only expanding a zlib stream tells where it ends.
            if version == 1 {
                io::copy(&mut (&mut decoder).take(expanded_size), &mut io::sink()).map_err(
                    |error| Fault::Damaged(format!("the bundle at byte {offset}: {error}")),
                )?;
            }
            (entries, if version == 1 { decoder.total_in() } else { stream.len() })
        }
        _ => return Err(unknown("compression method", method)),
    };
    let container = Container::CompressedBundle { version };
    Ok((Bundle::new(container, offset, entries), header_size + stream_size))
}

/// Expands the table and the header of the first code object. One compiler run makes a whole
/// bundle, so that header gives the version of all.
fn read_entries(mut stream: impl Read, position: u64, expanded_size: u64) -> Result<Vec<Entry>> {
    let table = Table::read(&mut stream, position)?;
    if table.rows.iter().any(|row| row.offset.saturating_add(row.size) > expanded_size) {
        let message = format!("the bundle at byte {position} lists code beyond its end");
        return Err(Fault::Damaged(message));
    }
    let rows = table.rows.iter().filter(|row| row.size > 0);
    let mut codes: Vec<_> = rows.filter_map(|row| Some((row, code_of_id(&row.id)?))).collect();

    let objects = codes.iter().filter(|(_, code)| matches!(code, Code::Amd { .. }));
    let padding = objects.filter_map(|(row, _)| row.offset.checked_sub(table.size)).min();
    if let Some(padding) = padding.filter(|padding| *padding <= MAX_PADDING) {
        let mut bytes = Vec::new();
        stream
            .take(padding + device_elf::HEADER_SIZE as u64)
            .read_to_end(&mut bytes)
            .map_err(|error| Fault::Damaged(format!("the bundle at byte {position}: {error}")))?;
        let first = bytes.get(padding as usize..).and_then(device_elf::amd_code);
        for (_, code) in &mut codes {
            if let (Code::Amd { version, .. }, Some(Code::Amd { version: all, .. })) =
                (code, &first)
            {
                *version = *all;
            }
        }
    }
    Ok(codes.into_iter().map(|(_, code)| code.into()).collect())
}

/// Steps over the blocks of a frame without expanding them (RFC 8878, section 3.1.1).
fn zstd_frame_size(frame: Region) -> Result<u64> {
    const WHAT: &str = "a zstd frame";
    const RUN_LENGTH_BLOCK: u32 = 1;
    let descriptor = frame.header::<5>(WHAT)?.0[4];
    let single_segment = u64::from(descriptor >> 5 & 1);
    let window_bytes = 1 - single_segment;
    let dictionary_bytes = [0, 1, 2, 4][usize::from(descriptor & 3)];
    let content_size_bytes = [single_segment, 2, 4, 8][usize::from(descriptor >> 6)];
    let checksum_bytes = 4 * u64::from(descriptor >> 2 & 1);

    let mut size = 5 + window_bytes + dictionary_bytes + content_size_bytes;
    loop {
        let [low, middle, high] = frame.after(size).header(WHAT)?.0;
        let block = u32::from_le_bytes([low, middle, high, 0]);
        size += 3 + if block >> 1 & 3 == RUN_LENGTH_BLOCK { 1 } else { u64::from(block >> 3) };
        if block & 1 == 1 {
            return Ok(frame.part(0, size + checksum_bytes, WHAT)?.len());
        }
    }
}
