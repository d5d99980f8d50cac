//! Rows as CSV, JSON, Parquet, or the cells of a table.

use std::io::{self, Write};
use std::ops::ControlFlow;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::WriterBuilder;
use datafusion::arrow::json::writer::LineDelimited;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;
use wavetap_profile::inert;

/// A format that rows are written in as they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// With a header. Null is an empty cell.
    Csv,
    /// An array with an object for each row.
    Json,
    Parquet,
}

/// Takes the result of a query.
pub trait Output {
    fn start(&mut self, schema: SchemaRef) -> io::Result<()>;
    /// Returns whether more rows are wanted.
    fn add(&mut self, rows: &RecordBatch) -> io::Result<ControlFlow<()>>;
    fn finish(&mut self) -> io::Result<()>;
}

/// Each format encodes a batch into a buffer first, so that a failed write keeps its own I/O error.
pub(crate) fn writer<'a>(format: Format, out: &'a mut dyn Write) -> Box<dyn Output + 'a> {
    match format {
        Format::Csv => Box::new(Csv(out)),
        Format::Json => Box::new(Json { out, has_rows: false }),
        Format::Parquet => Box::new(Parquet { out, writer: None }),
    }
}

/// The text of each cell of each row, or `None` for null.
fn cells(rows: &RecordBatch) -> io::Result<Vec<Vec<Option<String>>>> {
    let mut all = vec![Vec::new(); rows.num_rows()];
    for column in rows.columns() {
        let texts =
            ArrayFormatter::try_new(column, &FormatOptions::new()).map_err(io::Error::other)?;
        let nulls = column.logical_nulls();
        for (place, row) in all.iter_mut().enumerate() {
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(place));
            let text = is_valid.then(|| texts.value(place).try_to_string());
            row.push(text.transpose().map_err(io::Error::other)?);
        }
    }
    Ok(all)
}

/// The first rows of a result, as text.
#[derive(Default)]
pub struct Grid {
    /// The name of each column, and whether it holds numbers.
    pub columns: Vec<(String, bool)>,
    /// `None` is null.
    pub rows: Vec<Vec<Option<String>>>,
    /// Whether the result has more rows.
    pub is_cut: bool,
}

impl Grid {
    /// A table is laid out in memory, and nobody reads a longer one.
    pub const MOST_ROWS: usize = 10_000;
}

impl Output for Grid {
    fn start(&mut self, schema: SchemaRef) -> io::Result<()> {
        self.columns.extend(
            schema.fields().iter().map(|it| (it.name().clone(), it.data_type().is_numeric())),
        );
        Ok(())
    }

    fn add(&mut self, rows: &RecordBatch) -> io::Result<ControlFlow<()>> {
        self.rows.extend(cells(rows)?);
        self.is_cut = self.rows.len() > Self::MOST_ROWS;
        self.rows.truncate(Self::MOST_ROWS);
        Ok(if self.is_cut { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Csv<'a>(&'a mut dyn Write);

impl Output for Csv<'_> {
    fn start(&mut self, schema: SchemaRef) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(schema.fields().iter().map(|field| inert(field.name()).into_owned()))?;
        self.0.write_all(&csv.into_inner().map_err(|error| error.into_error())?)
    }

    fn add(&mut self, rows: &RecordBatch) -> io::Result<ControlFlow<()>> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        for row in cells(rows)? {
            let text = |(cell, column): (Option<String>, &datafusion::arrow::array::ArrayRef)| {
                match cell {
                    Some(text) if !column.data_type().is_numeric() => inert(&text).into_owned(),
                    cell => cell.unwrap_or_default(),
                }
            };
            csv.write_record(row.into_iter().zip(rows.columns()).map(text))?;
        }
        self.0
            .write_all(&csv.into_inner().map_err(|error| error.into_error())?)
            .map(ControlFlow::Continue)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

struct Json<'a> {
    out: &'a mut dyn Write,
    has_rows: bool,
}

impl Output for Json<'_> {
    fn start(&mut self, _: SchemaRef) -> io::Result<()> {
        Ok(())
    }

    fn add(&mut self, rows: &RecordBatch) -> io::Result<ControlFlow<()>> {
        let mut lines =
            WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
        lines.write(rows).map_err(io::Error::other)?;
        let mut text = Vec::new();
        for line in lines.into_inner().split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
        {
            text.extend(if std::mem::replace(&mut self.has_rows, true) { b",\n" } else { b"[\n" });
            text.extend(line);
        }
        self.out.write_all(&text).map(ControlFlow::Continue)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.out.write_all(if self.has_rows { b"\n]\n" } else { b"[]\n" })?;
        self.out.flush()
    }
}

struct Parquet<'a> {
    out: &'a mut dyn Write,
    writer: Option<ArrowWriter<Vec<u8>>>,
}

impl Output for Parquet<'_> {
    fn start(&mut self, schema: SchemaRef) -> io::Result<()> {
        let properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        self.writer = Some(ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?);
        Ok(())
    }

    fn add(&mut self, rows: &RecordBatch) -> io::Result<ControlFlow<()>> {
        if let Some(writer) = &mut self.writer {
            writer.write(rows)?;
            self.out.write_all(&std::mem::take(writer.inner_mut()))?;
        }
        Ok(ControlFlow::Continue(()))
    }

    fn finish(&mut self) -> io::Result<()> {
        if let Some(writer) = self.writer.take() {
            self.out.write_all(&writer.into_inner()?)?;
        }
        self.out.flush()
    }
}
