//! Instruction traces as flat tables, with their streams and code objects as files beside them.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use super::reader::{ListedFile, damage};
use super::tables::{PartFile, Table};
use super::writer::Files;
use super::{RAW, file_stem, parquet_file};
use crate::{
    Blob, Catalog, CodeObject, GpuId, Instruction, InstructionTrace, NameId, ProcessId, RawStream,
    StallReason, Wave,
};

/// A row that belongs to a trace. It repeats the trace's keys, so that queries need no join.
#[derive(Clone, Default)]
pub struct Of<T> {
    pub gpu: GpuId,
    pub process: ProcessId,
    pub kernel: Option<NameId>,
    pub dispatch: Option<u64>,
    /// The trace's index in its part.
    pub trace: u32,
    /// The row's index in its list. For a stall reason, the index of its instruction.
    pub position: u32,
    pub row: T,
}

/// The row of a trace itself.
#[derive(Clone, Default)]
pub struct TraceRow {
    pub trace: u32,
    pub unit: String,
    /// The trace without its instructions, waves, streams and code objects.
    pub head: InstructionTrace,
}

/// A row whose content is in a file of the part's folder under `raw/`.
#[derive(Clone, Default)]
pub struct WithFile<T> {
    pub file: String,
    pub bytes: u64,
    pub of: T,
}

/// How many rows are collected for one file.
const FILE_ROWS: usize = 256 << 10;

impl Files {
    pub(super) fn write_traces(&mut self, catalog: &Catalog) -> io::Result<()> {
        let heads = catalog.traces.iter().zip(0..).map(|(whole, trace)| {
            let InstructionTrace { process, gpu, kernel, dispatch, correlation, .. } = *whole;
            let InstructionTrace { start_ns, method, sample_period, .. } = *whole;
            let head = InstructionTrace {
                process,
                gpu,
                kernel,
                dispatch,
                correlation,
                start_ns,
                method,
                sample_period,
                arch: whole.arch.clone(),
                ..InstructionTrace::default()
            };
            TraceRow { trace, unit: method.unit().to_owned(), head }
        });
        self.write(&heads.collect::<Vec<_>>(), catalog)?;
        self.write_rows(catalog, |trace| trace.instructions.iter().cloned().zip(0..))?;
        self.write_rows(catalog, |trace| {
            trace.instructions.iter().zip(0..).flat_map(|(instruction, position)| {
                instruction.stall_reasons.iter().map(move |reason| (reason.clone(), position))
            })
        })?;
        self.write_rows(catalog, |trace| trace.waves.iter().copied().zip(0..))?;

        // Dispatches share their code objects.
        let mut names = HashMap::new();
        for trace in &catalog.traces {
            let streams = trace.streams.iter().map(|stream| (&stream.content, "att"));
            let objects = trace.code_objects.iter().map(|object| (&object.content, "hsaco"));
            for (content, extension) in streams.chain(objects) {
                if !names.contains_key(content) {
                    let name = format!("{:05}.{extension}", names.len());
                    self.write_raw(&name, &content.read()?)?;
                    names.insert(content, name);
                }
            }
        }
        fn filed<T: Clone>(names: &HashMap<&Blob, String>, of: &T, content: &Blob) -> WithFile<T> {
            WithFile { file: names[content].clone(), bytes: content.size(), of: of.clone() }
        }
        self.write_rows(catalog, |trace| {
            trace.streams.iter().map(|it| filed(&names, it, &it.content)).zip(0..)
        })?;
        self.write_rows(catalog, |trace| {
            trace.code_objects.iter().map(|it| filed(&names, it, &it.content)).zip(0..)
        })
    }

    fn write_rows<'a, T, Rows: Iterator<Item = (T, u32)>>(
        &mut self,
        catalog: &'a Catalog,
        rows_of: impl Fn(&'a InstructionTrace) -> Rows,
    ) -> io::Result<()>
    where
        Of<T>: Table,
    {
        let mut held = Vec::new();
        for (whole, trace) in catalog.traces.iter().zip(0..) {
            let InstructionTrace { gpu, process, kernel, dispatch, .. } = *whole;
            for (row, position) in rows_of(whole) {
                held.push(Of { gpu, process, kernel, dispatch, trace, position, row });
                if held.len() == FILE_ROWS {
                    self.write(&std::mem::take(&mut held), catalog)?;
                }
            }
        }
        self.write(&held, catalog)
    }

    fn write_raw(&mut self, name: &str, content: &[u8]) -> io::Result<()> {
        parquet_file::write_bytes(&self.path(RAW, name)?, content)?;
        let crc32 = crc32fast::hash(content);
        self.written.push(PartFile { table: RAW.into(), file: name.into(), rows: 0, crc32 });
        Ok(())
    }
}

/// The tables in reading order: each refers to earlier ones.
const TABLES: [&str; 7] = [
    RAW,
    TraceRow::NAME,
    <Of<Instruction>>::NAME,
    <Of<StallReason>>::NAME,
    <Of<Wave>>::NAME,
    <Of<WithFile<RawStream>>>::NAME,
    <Of<WithFile<CodeObject>>>::NAME,
];

/// Whether [`read`] takes care of this table.
pub fn reads(table: &str) -> bool {
    TABLES.contains(&table)
}

/// Adds the traces of one part, whose files are `files`.
pub fn read(root: &Path, part: &str, files: &[PartFile], catalog: &mut Catalog) {
    let path_of = |file: &PartFile| root.join(&file.table).join(part).join(file_stem(&file.file));
    let raw = files.iter().filter(|file| file.table == RAW);
    let raw: HashMap<_, _> = raw.map(|file| (file.file.as_str(), file)).collect();
    let blob = |name: &str, bytes, catalog: &mut Catalog| {
        let Some(file) = raw.get(name) else { return Blob::default() };
        let path = path_of(file);
        if path.metadata().ok().is_none_or(|found| found.len() != bytes) {
            catalog.findings.push(damage(&path, "is missing or cut short"));
        }
        Blob::stored(path, bytes, file.crc32)
    };
    let mut traces = Traces::default();
    for file in TABLES.iter().flat_map(|name| files.iter().filter(|file| file.table == *name)) {
        let source = ListedFile { path: path_of(file), listed: file.clone() };
        match file.table.as_str() {
            TraceRow::NAME => source.read(catalog, |_, rows: Vec<TraceRow>| {
                traces.0.extend(rows.into_iter().map(|row| (row.trace, row.head)));
            }),
            <Of<Instruction>>::NAME => {
                traces.add(&source, catalog, |trace, _, row, _| trace.instructions.push(row));
            }
            <Of<StallReason>>::NAME => traces.add(&source, catalog, |trace, position, row, _| {
                if let Some(instruction) = trace.instructions.get_mut(position) {
                    instruction.stall_reasons.push(row);
                }
            }),
            <Of<Wave>>::NAME => {
                traces.add(&source, catalog, |trace, _, row, _| trace.waves.push(row));
            }
            <Of<WithFile<RawStream>>>::NAME => {
                traces.add(&source, catalog, |trace, _, row: WithFile<RawStream>, catalog| {
                    let content = blob(&row.file, row.bytes, catalog);
                    trace.streams.push(RawStream { content, ..row.of });
                });
            }
            <Of<WithFile<CodeObject>>>::NAME => {
                traces.add(&source, catalog, |trace, _, row: WithFile<CodeObject>, catalog| {
                    let content = blob(&row.file, row.bytes, catalog);
                    trace.code_objects.push(CodeObject { content, ..row.of });
                });
            }
            _ => {}
        }
    }
    catalog.traces.extend(traces.0.into_values());
}

#[derive(Default)]
struct Traces(std::collections::BTreeMap<u32, InstructionTrace>);

impl Traces {
    fn add<T>(
        &mut self,
        source: &ListedFile,
        catalog: &mut Catalog,
        mut add: impl FnMut(&mut InstructionTrace, usize, T, &mut Catalog),
    ) where
        Of<T>: Table,
    {
        source.read(catalog, |catalog, rows: Vec<Of<T>>| {
            for Of { trace, position, row, .. } in rows {
                if let Some(trace) = self.0.get_mut(&trace) {
                    add(trace, position as usize, row, catalog);
                }
            }
        });
    }
}
