//! One Parquet file of a table.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Arc, Once};

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::statistics::Statistics;

use super::column::dictionary_of;
use super::tables::Table;
use crate::builder::BATCH_ROWS;
use crate::{Catalog, Span};

/// Columns whose values increase along a lane, so that delta encoding makes them small.
const RISING: [&str; 6] =
    ["start_ns", "end_ns", "submitted_ns", "called_ns", "correlation", "sequence"];

/// Rows are read once for each column, so this many at a time must fit the processor's L2 cache.
const CONVERTED_ROWS: usize = 2 << 10;

/// A file with at most this many rows is not compressed, since setting up compression for each
/// column would take most of the time.
const FEW_ROWS: usize = 64;

/// The rows of one file as columns, which need no catalog to be encoded.
pub struct Converted(Arc<Schema>, Vec<RecordBatch>);

impl Converted {
    pub fn new<T: Table>(rows: &[&T], catalog: &Catalog) -> io::Result<Self> {
        let batches = rows.chunks(CONVERTED_ROWS).map(|rows| T::to_arrow(rows, catalog));
        Ok(Self(T::to_arrow(&[], catalog)?.schema(), batches.collect::<io::Result<_>>()?))
    }

    /// Writes a new file, and waits until it is on disk.
    pub fn write(self, path: &Path) -> io::Result<()> {
        let properties = self.properties();
        write_batches(path, self.0, properties, &mut self.1.into_iter().map(Ok))
    }

    fn properties(&self) -> WriterPropertiesBuilder {
        match self.1.first().is_none_or(|batch| batch.num_rows() <= FEW_ROWS) {
            true => properties().set_compression(Compression::UNCOMPRESSED),
            false => properties(),
        }
    }
}

/// In the footer of a file that carries its own checksum. The CRC-32 follows in hexadecimal, and
/// is that of the file with [`BLANK_CHECKSUM`] in its place.
const CHECKSUM_LABEL: &str = "wavetap-crc32:";
const BLANK_CHECKSUM: &str = "00000000";

/// Encodes a small file that carries its own checksum, since no part's file list covers it.
pub fn encode_self_checking<T: Table>(rows: &[T], catalog: &Catalog) -> io::Result<Vec<u8>> {
    let blank = KeyValue::new("checksum".to_owned(), format!("{CHECKSUM_LABEL}{BLANK_CHECKSUM}"));
    let mut bytes = Vec::new();
    let columns = Converted::new(&Vec::from_iter(rows), catalog)?;
    let properties = columns.properties().set_key_value_metadata(Some(vec![blank]));
    encode_batches(&mut bytes, columns.0, properties, &mut columns.1.into_iter().map(Ok))?;
    fill_in_checksum(&mut bytes);
    Ok(bytes)
}

/// Opens a file that carries its own checksum, and fails on a mismatch. Files from the first
/// release have no checksum.
pub fn open_self_checking(path: &Path) -> io::Result<ParquetFile> {
    let stored = std::fs::read(path)?;
    let mut expected = stored.clone();
    fill_in_checksum(&mut expected);
    if stored == expected { ParquetFile::new(stored) } else { Err(changed()) }
}

fn fill_in_checksum(file: &mut [u8]) {
    let label = CHECKSUM_LABEL.as_bytes();
    let mut fields = file.windows(label.len() + BLANK_CHECKSUM.len());
    let Some(start) = fields.rposition(|field| field.starts_with(label)) else { return };
    let digits = start + label.len()..start + label.len() + BLANK_CHECKSUM.len();
    file[digits.clone()].copy_from_slice(BLANK_CHECKSUM.as_bytes());
    let checksum = format!("{:08x}", crc32fast::hash(file));
    file[digits].copy_from_slice(checksum.as_bytes());
}

pub fn changed() -> io::Error {
    io::Error::other("it has changed since it was written")
}

/// Writes a new file, and waits until it is on disk.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}

/// How every table is encoded.
pub fn properties() -> WriterPropertiesBuilder {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_data_page_row_count_limit(usize::MAX)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true);
    for column in RISING {
        properties = properties
            .set_column_dictionary_enabled(column.into(), false)
            .set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED)
            .set_column_statistics_enabled(column.into(), EnabledStatistics::Chunk);
    }
    properties
}

/// Writes a new file, and waits until it is on disk.
pub fn write_batches(
    path: &Path,
    schema: Arc<Schema>,
    properties: WriterPropertiesBuilder,
    batches: &mut dyn Iterator<Item = io::Result<RecordBatch>>,
) -> io::Result<()> {
    let mut file = File::create(path)?;
    encode_batches(&mut file, schema, properties, batches)?;
    file.sync_all()
}

fn encode_batches(
    out: &mut (dyn Write + Send),
    schema: Arc<Schema>,
    properties: WriterPropertiesBuilder,
    batches: &mut dyn Iterator<Item = io::Result<RecordBatch>>,
) -> io::Result<()> {
    // Without Arrow's own schema, other readers see plain text columns instead of dictionaries.
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(out, schema, options)?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    writer.close()?;
    Ok(())
}

pub fn checksum(path: &Path) -> io::Result<u32> {
    let mut file = BufReader::with_capacity(128 << 10, File::open(path)?);
    let mut checksum = crc32fast::Hasher::new();
    while let bytes @ [_, ..] = file.fill_buf()? {
        checksum.update(bytes);
        let length = bytes.len();
        file.consume(length);
    }
    Ok(checksum.finalize())
}

/// A file in memory whose footer has been read. String columns are read as dictionaries.
pub struct ParquetFile {
    file: Bytes,
    footer: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::new(std::fs::read(path)?)
    }

    pub fn new(content: Vec<u8>) -> io::Result<Self> {
        let file = Bytes::from(content);
        let footer = surviving(|| {
            let plain = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
            let fields: Vec<_> = plain.schema().fields().iter().map(|f| as_dictionary(f)).collect();
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            Ok(ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?)
        })?;
        Ok(Self { file, footer })
    }

    /// Reads the `columns` that the file has, in batches of `rows`.
    pub fn batches(
        &self,
        columns: &[&str],
        rows: usize,
    ) -> io::Result<impl Iterator<Item = io::Result<RecordBatch>> + use<>> {
        let mut reader = surviving(|| {
            let wanted =
                ProjectionMask::columns(self.footer.parquet_schema(), columns.iter().copied());
            let (file, footer) = (self.file.clone(), self.footer.clone());
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer);
            Ok(builder.with_projection(wanted).with_batch_size(rows).build()?)
        })?;
        Ok(std::iter::from_fn(move || {
            surviving(|| reader.next().transpose().map_err(io::Error::other)).transpose()
        }))
    }

    fn chunks(&self, column: &str) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let all = self.footer.metadata().row_groups().iter().flat_map(|group| group.columns());
        all.filter(move |chunk| chunk.column_descr().name() == column)
    }

    /// The least and the greatest value of a column, if its statistics say so and it has no null.
    pub fn extremes(&self, column: &str) -> Option<Span> {
        let of_chunk = |chunk: &ColumnChunkMetaData| match chunk.statistics()? {
            Statistics::Int64(it) if it.null_count_opt() == Some(0) => {
                Some(Span { start: *it.min_opt()?, end: *it.max_opt()? })
            }
            _ => None,
        };
        self.chunks(column).map(of_chunk).reduce(|a, b| Some(a?.hull(b?)))?
    }

    /// The values of a chunk's dictionary, if all its rows are dictionary-encoded.
    fn dictionary(&self, chunk: &ColumnChunkMetaData) -> io::Result<Option<Bytes>> {
        // A writer gives up on a dictionary that grows too large.
        if !chunk.page_encoding_stats_mask().is_some_and(|it| it.is_only(Encoding::RLE_DICTIONARY))
        {
            return Ok(None);
        }
        surviving(|| {
            let (file, rows) = (Arc::new(self.file.clone()), chunk.num_values() as usize);
            match SerializedPageReader::new(file, chunk, rows, None)?.get_next_page()? {
                Some(Page::DictionaryPage { buf, .. }) => Ok(Some(buf)),
                _ => Ok(None),
            }
        })
    }

    /// Whether a column is known to have nothing but nulls, which are slow to decode.
    pub fn is_empty(&self, column: &str) -> bool {
        /// A chunk of nulls is encoded as one run, however many rows it has.
        const MOST_BYTES: i64 = 100;
        self.chunks(column).all(|chunk| {
            chunk.uncompressed_size() <= MOST_BYTES
                && chunk.num_values() > FEW_ROWS as i64
                && self.dictionary(chunk).is_ok_and(|values| values.is_some_and(|it| it.is_empty()))
        })
    }

    /// All strings in a column. They are usually in its dictionary, and then no row is read.
    pub fn texts(&self, column: &str) -> io::Result<Vec<String>> {
        let mut texts = Vec::new();
        for chunk in self.chunks(column).filter(|it| it.column_type() == Type::BYTE_ARRAY) {
            let Some(buf) = self.dictionary(chunk)? else {
                for batch in self.batches(&[column], BATCH_ROWS)? {
                    texts.extend(used_texts(batch?.column(0)).map(str::to_owned));
                }
                break;
            };
            let mut rest = &buf[..];
            while let Some((length, more)) = rest.split_first_chunk()
                && let Some((text, more)) =
                    more.split_at_checked(u32::from_le_bytes(*length) as usize)
            {
                texts.push(str::from_utf8(text).map_err(io::Error::other)?.to_owned());
                rest = more;
            }
        }
        Ok(texts)
    }
}

/// The distinct strings that an array's rows use, in order of first use.
pub fn used_texts(array: &dyn Array) -> impl Iterator<Item = &str> {
    dictionary_of(array).into_iter().flat_map(|texts| {
        let mut is_new = vec![true; texts.len()];
        let keys = array.as_dictionary::<Int32Type>().keys_iter().flatten();
        let new = keys.filter(move |key| is_new.get_mut(*key).is_some_and(std::mem::take));
        new.map(|key| texts.value(key))
    })
}

pub fn as_dictionary(field: &Field) -> Field {
    match field.data_type() {
        DataType::Utf8 => field
            .clone()
            .with_data_type(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())),
        _ => field.clone(),
    }
}

/// The Parquet decoder panics on some damaged pages instead of returning an error.
fn surviving<T>(decode: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    // The user gets a finding, and need not see what looks like a crash.
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    outcome.unwrap_or_else(|_| Err(io::Error::other("its data is corrupt")))
}
