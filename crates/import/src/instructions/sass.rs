//! From the cubins of a trace to the addresses, the text and the source of its instructions.
//!
//! Every section of a cubin starts at 0. So an address is the offset in the kernel's own section,
//! as NVIDIA's tools print it, and any other section has its index in the upper 32 bits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use wavetap_codeobj::{Cubin, CubinFunction, ListedInstruction};
use wavetap_profile::{
    Catalog, Finding, Instruction, InstructionTrace, Severity, readable_kernel_name,
};

use super::describe::{NO_DISASSEMBLER, set_source};

type Listing = Result<Arc<[ListedInstruction]>, String>;

/// Caches disassembly by cubin hash and section, since dispatches share code.
static LISTINGS: LazyLock<Mutex<HashMap<(u64, u32), Listing>>> = LazyLock::new(Mutex::default);

/// The demangled name of a function, without the prefix of the kernel it was compiled into.
fn readable(symbol: &str) -> Arc<str> {
    (*readable_kernel_name(symbol.rsplit('$').next().unwrap_or(symbol))).into()
}

fn section_of_kernel(cubin: &Cubin<'_>, kernel: Option<&str>) -> Option<u32> {
    let is_it = |it: &&CubinFunction| Some(&*readable_kernel_name(&it.name)) == kernel;
    cubin.functions.iter().find(is_it).map(|function| function.section)
}

/// Computes addresses for rows that have a function symbol and an offset, as CUPTI reports them.
pub(crate) fn place(catalog: &mut Catalog, trace: &mut InstructionTrace) {
    let kernel = trace.kernel.map(|name| &catalog.names[name]);
    for code_object in &trace.code_objects {
        let Ok(file) = code_object.content.read() else { continue };
        let Ok(cubin) = Cubin::parse(&file) else { continue };
        let own = section_of_kernel(&cubin, kernel);
        let mut starts = HashMap::new();
        let start_of = |symbol: &str| {
            let named = cubin.functions.iter().filter(|it| readable(&it.name) == readable(symbol));
            let function = named.max_by_key(|function| Some(function.section) == own)?;
            let section = if Some(function.section) == own { 0 } else { function.section };
            Some(u64::from(section) << 32 | function.offset)
        };
        for row in trace.instructions.iter_mut().filter(|it| it.code_object == Some(code_object.id))
        {
            let Some(symbol) = row.symbol.clone() else { continue };
            let start = *starts.entry(symbol.clone()).or_insert_with(|| start_of(&symbol));
            match start.zip(row.address).and_then(|(start, offset)| start.checked_add(offset)) {
                Some(address) => row.address = Some(address),
                None => row.code_object = None,
            }
            row.symbol = Some(readable(&symbol));
        }
    }
    trace.instructions.sort_by_key(|row| (row.code_object, row.address));
    let unseen = trace.instructions.iter().filter(|row| row.code_object.is_none());
    for symbol in unseen.filter_map(|row| row.symbol.clone()).collect::<BTreeSet<_>>() {
        let message = format!(
            "The code of {symbol} was not kept, so its samples have offsets and no instructions. \
             Record with CUDA_MODULE_LOADING=LAZY, so that there is less code to keep."
        );
        let finding = Finding::new(Severity::Warning, "code_object_missing", message);
        if !catalog.findings.contains(&finding) {
            catalog.findings.push(finding);
        }
    }
}

/// Fills in the rows of one cubin. Also adds the unsampled instructions, which are needed to trace
/// a wait back to its load.
pub(super) fn describe(
    rows: &mut Vec<Instruction>,
    id: u64,
    (file, cubin): (&[u8], &Cubin<'_>),
    kernel: Option<&str>,
) -> Option<Finding> {
    let own = rows.iter().enumerate().filter(|(_, row)| row.code_object == Some(id));
    let places: BTreeMap<_, _> = own.filter_map(|(at, row)| Some((row.address?, at))).collect();
    let mut hasher = DefaultHasher::new();
    file.hash(&mut hasher);
    let mut failure = None;
    for upper in places.keys().map(|address| (address >> 32) as u32).collect::<BTreeSet<_>>() {
        let section = if upper == 0 { section_of_kernel(cubin, kernel) } else { Some(upper) };
        let Some(section) = section else { continue };
        let listing = (LISTINGS.lock().unwrap_or_else(PoisonError::into_inner))
            .entry((hasher.finish(), section))
            .or_insert_with(|| cubin.list(section, &|name| std::env::var_os(name)).map(Arc::from))
            .clone();
        let Ok(listing) = listing.map_err(|reason| failure = Some(reason)) else { continue };
        let (mut symbols, mut texts) = (HashMap::new(), HashMap::new());
        for ListedInstruction { offset, text, source } in &*listing {
            let address = u64::from(upper) << 32 | offset;
            let at = places.get(&address).copied().unwrap_or_else(|| {
                let (code_object, address, samples) = (Some(id), Some(address), Some(0));
                rows.push(Instruction { code_object, address, samples, ..Instruction::default() });
                rows.len() - 1
            });
            let row = &mut rows[at];
            row.text = Some(text.as_str().into());
            row.symbol = cubin.function_at(section, *offset).map(|function| {
                symbols.entry(function.offset).or_insert_with(|| readable(&function.name)).clone()
            });
            set_source(row, source, &mut texts);
        }
    }
    rows.sort_by_key(|row| (row.code_object, row.address));
    failure.map(|reason| {
        let message = format!(
            "NVIDIA instructions are shown without their text and source lines, because {reason}. \
             Their samples are complete. Put an nvdisasm as new as the GPU on PATH: it comes with \
             the CUDA toolkit, and with `conda install -c conda-forge cuda-nvdisasm`."
        );
        Finding::new(Severity::Warning, NO_DISASSEMBLER, message)
    })
}
