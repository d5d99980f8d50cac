//! Looks up the symbol, source line and disassembly of a trace's instructions in its code objects.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use wavetap_codeobj::{AmdObject, Cubin, Disassembler, Listing, SourceLine};
use wavetap_profile::{
    Catalog, Finding, Instruction, InstructionTrace, Severity, readable_kernel_name,
};

pub(super) const NO_DISASSEMBLER: &str = "no_disassembler";

/// The longest AMD instruction, in bytes.
const LONGEST: u64 = 20;

/// Fills in the symbol, source and text of the rows that have a code object and an address.
pub fn describe(catalog: &mut Catalog, trace: &mut InstructionTrace) {
    let InstructionTrace { code_objects, instructions, arch, gpu, kernel, .. } = trace;
    let mut findings = Vec::new();
    for code_object in code_objects {
        let is_own = |row: &&mut Instruction| {
            row.code_object == Some(code_object.id) && row.address.is_some()
        };
        let mut rows: Vec<_> = instructions.iter_mut().filter(is_own).collect();
        if rows.is_empty() {
            continue;
        }
        // The code that produced these addresses has already read the object and reported any
        // error.
        let Ok(file) = code_object.content.read() else { continue };
        if let Ok(cubin) = Cubin::parse(&file) {
            let kernel = kernel.map(|name| &catalog.names[name]);
            let code = (&*file, &cubin);
            findings.extend(super::sass::describe(instructions, code_object.id, code, kernel));
            continue;
        }
        let Ok(object) = AmdObject::parse(&file) else { continue };
        rows.sort_by_key(|row| row.address);
        name_functions(&object, &mut rows);
        if let Err(fault) = place_in_source(&object, &mut rows) {
            let message = format!("Code object {} gives no source lines: {fault}.", code_object.id);
            findings.push(Finding::new(Severity::Warning, "no_source_lines", message));
        }
        let stated = [&object.processor, arch, &catalog[*gpu].gpu.arch].into_iter().flatten();
        let Some(processor) = stated.map(|name| processor_for(name)).next() else { continue };
        findings.extend(disassemble(&object, processor, &mut rows));
    }
    findings.retain(|finding| !catalog.findings.contains(finding));
    catalog.findings.extend(findings);
}

/// Disassembles instructions that still lack text, since this machine may have a better
/// disassembler than the one that recorded the profile.
pub fn fill_in_text(catalog: &mut Catalog) {
    catalog.findings.retain(|finding| finding.code != NO_DISASSEMBLER);
    let mut traces = std::mem::take(&mut catalog.traces);
    for trace in &mut traces {
        if trace.instructions.iter().any(lacks_text) {
            describe(catalog, trace);
        }
    }
    catalog.traces = traces;
}

/// Padding and data among the code have no text, and need none.
fn lacks_text(row: &Instruction) -> bool {
    row.text.is_none() && row.hits.max(row.samples) > Some(0)
}

fn address(row: &Instruction) -> u64 {
    row.address.unwrap_or(0)
}

fn name_functions(object: &AmdObject<'_>, rows: &mut [&mut Instruction]) {
    let mut names = HashMap::<u64, Arc<str>>::new();
    for row in rows.iter_mut().filter(|row| row.symbol.is_none()) {
        row.symbol = object.function_at(address(row)).map(|function| {
            let name = names.entry(function.address);
            name.or_insert_with(|| readable_kernel_name(&function.name).into()).clone()
        });
    }
}

fn place_in_source(
    object: &AmdObject<'_>,
    rows: &mut [&mut Instruction],
) -> Result<(), wavetap_codeobj::Fault> {
    let addresses: Vec<_> = rows.iter().map(|row| address(row)).collect();
    let mut texts = HashMap::new();
    for (row, lines) in rows.iter_mut().zip(object.source_lines(&addresses)?) {
        set_source(row, &lines, &mut texts);
    }
    Ok(())
}

/// Sets the source location of `row`. `texts` interns the strings that rows share.
pub(super) fn set_source(
    row: &mut Instruction,
    lines: &[SourceLine],
    texts: &mut HashMap<String, Arc<str>>,
) {
    let mut shared =
        |text: String| texts.entry(text).or_insert_with_key(|it| (**it).into()).clone();
    let Some((own, calls)) = lines.split_first() else { return };
    (row.source_file, row.source_line) = (Some(shared(own.file.clone())), own.line);
    let calls = calls.iter().filter_map(|call| Some(format!("{}:{}", call.file, call.line?)));
    let calls = calls.collect::<Vec<_>>().join("\n");
    row.inlined_at = (!calls.is_empty()).then(|| shared(calls));
}

/// A stream gives only the GPU family, so use a member that has the family's common opcodes.
fn processor_for(arch: &str) -> &str {
    match arch.split(':').next().unwrap_or(arch) {
        "gfx9" => "gfx942",
        "gfx10" => "gfx1030",
        "gfx11" => "gfx1100",
        "gfx12" => "gfx1200",
        processor => processor,
    }
}

/// Caches disassembly, since dispatches share code and a disassembler is slow to start.
struct Listings {
    disassembler: Disassembler,
    known: HashMap<(String, Vec<u8>), Listing>,
}

static LISTINGS: LazyLock<Mutex<Listings>> = LazyLock::new(|| {
    Mutex::new(Listings { disassembler: installed_disassembler(), known: HashMap::new() })
});

/// The disassemblers of this machine.
pub fn installed_disassembler() -> Disassembler {
    // If `ROCM_PATH` is not set, ROCm may have been installed with pip.
    Disassembler::find(&|name| match name {
        "ROCM_PATH" => wavetap_topology::rocm_roots().next().map(Into::into),
        _ => std::env::var_os(name),
    })
}

fn disassemble(
    object: &AmdObject<'_>,
    processor: &str,
    rows: &mut [&mut Instruction],
) -> Option<Finding> {
    let mut listings = LISTINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let Listings { disassembler, known } = &mut *listings;
    for stretch in rows.chunk_by_mut(|a, b| address(b) - address(a) <= LONGEST) {
        let (first, last) = (address(stretch[0]), address(stretch[stretch.len() - 1]));
        let lacking = stretch.iter().filter(|row| lacks_text(row));
        let wanted: Vec<_> = lacking.map(|row| address(row) - first).collect();
        let Some(code) = object.code_from(first).filter(|_| !wanted.is_empty()) else { continue };
        let code = &code[..code.len().min((last - first + LONGEST) as usize)];
        let listing = known
            .entry((processor.to_owned(), code.to_vec()))
            .or_insert_with(|| disassembler.list(processor, code, &wanted));
        for row in stretch.iter_mut().filter(|row| row.text.is_none()) {
            row.text = listing.get(&(address(row) - first)).map(|text| text.as_str().into());
        }
    }
    rows.iter().any(|row| lacks_text(row)).then(|| {
        let message = format!(
            "Instructions for {processor} are shown without their text, because no disassembler \
             here knows them. Their figures are complete. {}",
            disassembler.advice(processor)
        );
        Finding::new(Severity::Warning, NO_DISASSEMBLER, message)
    })
}
