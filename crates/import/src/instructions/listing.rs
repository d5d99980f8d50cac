//! The rows of AMD's decoded listings, which mix instructions with the names of functions.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetap_profile::units::counted;
use wavetap_profile::{Finding, Instruction, InstructionTrace, Severity, readable_kernel_name};

use super::kernels;
use crate::frame::Import;

#[derive(Default)]
pub struct Listing {
    rows: Vec<ListingLine>,
    sources: Sources,
}

struct ListingLine {
    /// Orders rows that have no address.
    line: Option<u64>,
    /// False if the row names a function.
    is_instruction: bool,
    instruction: Instruction,
}

impl Listing {
    /// Adds a row that has `text`, and `source` where the tool puts the source line.
    pub fn add(&mut self, text: &str, source: &str, line: Option<u64>, mut row: Instruction) {
        let comment = text.strip_prefix(';').map(str::trim);
        match comment {
            // Comments other than function names contain spaces, or start like LLVM's `%bb.1:`.
            Some(name) if name.contains([' ', '%']) || name.is_empty() => return,
            Some(name) => row.symbol = Some(readable_kernel_name(name).into()),
            None if text.ends_with(':') && row.hits < Some(1) => return,
            None => {
                row.text = (!text.is_empty()).then(|| text.into());
                self.sources.place(source, &mut row);
            }
        }
        if let Some(line) = line.filter(|_| row.source_file.is_none()) {
            self.sources.place(&format!("(assembly):{line}"), &mut row);
        }
        self.rows.push(ListingLine { line, is_instruction: comment.is_none(), instruction: row });
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Returns `trace` with these instructions and the kernel that they belong to.
    pub fn into_trace(
        mut self,
        trace: InstructionTrace,
        import: &mut Import<'_, '_>,
    ) -> InstructionTrace {
        // A spreadsheet may have sorted them by cost.
        self.rows.sort_by_key(|row| {
            (row.instruction.code_object, row.instruction.address, row.line, row.is_instruction)
        });
        let (mut function, mut instructions) = ((None, None), Vec::new());
        for ListingLine { is_instruction, instruction: mut row, .. } in self.rows {
            if !is_instruction {
                function = (row.code_object, row.symbol);
            } else {
                row.symbol = function.1.clone().filter(|_| function.0 == row.code_object);
                instructions.push(row);
            }
        }
        let impossible = |row: &&Instruction| {
            row.stall.zip(row.latency).is_some_and(|(stall, latency)| stall > latency)
                || (row.hits == Some(0) && row.latency > Some(0))
        };
        if let count @ 1.. = instructions.iter().filter(impossible).count() {
            let message = format!(
                "{} impossible values: cycles without hits, or more stall cycles than total \
                 latency. The file was changed or decoded wrongly.",
                counted(count as u64, "instruction has", "instructions have"),
            );
            import.report(Finding::new(Severity::Warning, "impossible_values", message));
        }
        let has_run = |row: &&Instruction| row.hits > Some(0) && row.symbol.is_some();
        let kernel = kernels::ends(&instructions).max_by_key(|row| row.hits);
        let kernel = kernel.or_else(|| instructions.iter().find(has_run));
        let kernel = kernel.and_then(|row| row.symbol.as_deref()).map(|name| import.name(name));
        InstructionTrace { kernel, instructions, ..trace }
    }
}

/// The source lines of a file's instructions, each held once.
#[derive(Default)]
pub struct Sources {
    places: FxHashMap<String, Source>,
    files: FxHashMap<String, Arc<str>>,
}

/// The source file, line and inlining call sites of an [`Instruction`].
type Source = (Option<Arc<str>>, Option<u32>, Option<Arc<str>>);

impl Sources {
    /// Gives `row` the source that AMD's tools write as `own.h:7 -> caller.hip:12`
    /// (`Instruction::separator` in rocprofiler-sdk's `code_printing.hpp`).
    pub fn place(&mut self, written: &str, row: &mut Instruction) {
        let source = self.places.entry(written.to_owned()).or_insert_with(|| {
            let mut places = written.split(" -> ").filter_map(file_and_line);
            let own = places.next();
            let calls: Vec<_> = places.map(|(file, line)| format!("{file}:{line}")).collect();
            let shared = |file: &str| self.files.entry(file.into()).or_insert(file.into()).clone();
            (
                own.map(|(file, _)| file).map(shared),
                own.map(|(_, line)| line).filter(|line| *line > 0),
                (!calls.is_empty()).then(|| calls.join("\n").into()),
            )
        });
        (row.source_file, row.source_line, row.inlined_at) = source.clone();
    }
}

/// From `file:line` or `file:line:column`, perhaps with a remark after it.
fn file_and_line(place: &str) -> Option<(&str, u32)> {
    place.match_indices(':').find_map(|(colon, _)| {
        let line = place[colon + 1..].split([':', ' ']).next()?;
        let line = if line == "?" { 0 } else { line.parse().ok()? };
        Some((place[..colon].trim_start_matches([';', ' ']), line))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_keeps_the_calls_that_it_was_inlined_through() {
        let mut row = Instruction::default();
        Sources::default().place("/a b/hip.h:7:3 -> k.hip:12 -> k.hip:40 (x)", &mut row);
        assert_eq!((row.source_file.as_deref(), row.source_line), (Some("/a b/hip.h"), Some(7)));
        assert_eq!(row.inlined_at.as_deref(), Some("k.hip:12\nk.hip:40"));
        Sources::default().place("Unrecognized code object id, PC:0x7f00", &mut row);
        assert_eq!(row, Instruction::default());
    }
}
