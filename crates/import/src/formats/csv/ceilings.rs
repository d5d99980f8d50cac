//! A workload's `roofline.csv`: a row of benchmark results for each HIP device.
//!
//! Its `device` column uses another numbering than the counter tables, so rows are matched to GPUs
//! through the machine's topology.

use wavetap_profile::{Basis, Ceiling, Finding, GpuId, Roof, Severity};
use wavetap_topology::HipOrdinal;

use super::table::{Header, Shape, Table, simplified};
use crate::frame::{DeviceId, Import, Input};
use crate::json::Value;

const COLUMNS: [(&str, Roof); 22] = [
    ("hbmbw", Roof::Hbm),
    ("mallbw", Roof::Llc),
    ("l2bw", Roof::L2),
    ("l1bw", Roof::L1),
    ("ldsbw", Roof::Lds),
    ("fp64flops", Roof::Fp64),
    ("fp32flops", Roof::Fp32),
    ("fp16flops", Roof::Fp16),
    ("bf16flops", Roof::Bf16),
    ("fp8flops", Roof::Fp8),
    ("i64ops", Roof::I64),
    ("i32ops", Roof::I32),
    ("i8ops", Roof::I8),
    ("mfmaf64flops", Roof::MatrixFp64),
    ("mfmaf32flops", Roof::MatrixFp32),
    ("mfmaf16flops", Roof::MatrixFp16),
    ("mfmabf16flops", Roof::MatrixBf16),
    ("mfmaf8flops", Roof::MatrixFp8),
    ("mfmaf6flops", Roof::MatrixFp6),
    ("mfmaf6f4flops", Roof::MatrixFp6),
    ("mfmaf4flops", Roof::MatrixFp4),
    ("mfmai8ops", Roof::MatrixI8),
];

type Results = Vec<(Roof, f64)>;

/// Gives each of `gpus` its row of a `roofline.csv`, if there is one.
pub fn add(table: Option<Input>, import: &mut Import<'_, '_>, gpus: &[(DeviceId, GpuId)]) {
    let Some(input) = &table else { return };
    let is_header = |header: &Header| header.column(&["device"]);
    let rows = Header::find(&input.text_head(), &["device"], is_header).map(|(header, device)| {
        let columns = COLUMNS.map(|(name, roof)| (roof, header.column(&[name])));
        Table { input, header }.first_rows(Shape::default(), |row| {
            let results = columns.map(|(roof, column)| (roof, row.value(column)));
            // The benchmark writes 0 for what the GPU cannot do, or what failed.
            let results: Results = results.into_iter().filter(|(_, value)| *value > 0.0).collect();
            Some((row.integer::<u32>(Some(device))?, results)).filter(|it| !it.1.is_empty())
        })
    });
    let (rows, path) = (rows.unwrap_or_default(), input.path().display());
    if rows.is_empty() {
        let message = format!(
            "{path} has no row with a device number and benchmark results, so it is not used."
        );
        return import.report(Finding::new(Severity::Warning, "ceilings_unreadable", message));
    }
    let name = input.path().file_name().unwrap_or_default().display();
    for &(id, gpu) in gpus {
        let Some(((device, results), basis, why)) = choose(&rows, id, gpu, import) else {
            continue;
        };
        let (hip, source) = (Some(HipOrdinal(*device)), format!("device {device} of {name}{why}"));
        let ceiling =
            |&(roof, value)| Ceiling { gpu, roof, value, hip, basis, source: source.clone() };
        let ceilings = &mut import.catalog().ceilings;
        let is_new = |row: &Ceiling| !ceilings.contains(row);
        let new: Vec<_> = results.iter().map(ceiling).filter(is_new).collect();
        ceilings.extend(new);
    }
}

/// Adds ceilings from a JSON copy of the first row of `roofline.csv`, which does not name its GPU.
pub fn add_from_json(row: Value<'_>, gpu: GpuId, import: &mut Import<'_, '_>) {
    let ceiling = |(name, value): (&[u8], Value<'_>)| {
        let (_, roof) = COLUMNS.into_iter().find(|(known, _)| *known == simplified(name))?;
        let (value, source) =
            (value.real().filter(|it| *it > 0.0)?, "the benchmark in the database".to_owned());
        Some(Ceiling { gpu, roof, value, hip: None, basis: Basis::SameModel, source })
    };
    import.catalog().ceilings.extend(row.members().filter_map(ceiling));
}

/// Chooses the row for a GPU, with the reason if it is another GPU's row.
fn choose<'a>(
    rows: &'a [(u32, Results)],
    id: DeviceId,
    gpu: GpuId,
    import: &Import<'_, '_>,
) -> Option<(&'a (u32, Results), Basis, String)> {
    let row = |device: usize| rows.iter().find(|row| row.0 as usize == device);
    let other = |row, why: &str| Some((row, Basis::SameModel, format!(", {why}")));
    let Some((devices, place)) = import.among_amd_gpus(gpu) else {
        return match id {
            // The benchmark ran with the visibility variables that the program had.
            DeviceId::Ordinal(device) | DeviceId::OrdinalOrNode(device @ 0) => {
                match row(device as usize) {
                    Some(own) => Some((own, Basis::Own, String::new())),
                    None => other(rows.first()?, &format!("which has no row for device {device}")),
                }
            }
            _ => {
                let why = format!("since only --topology can tell which device {id} is");
                other(rows.first()?, &why)
            }
        };
    };
    // With `--device N` there is just that row. Otherwise, missing rows mean that some GPUs were
    // hidden, so every index but 0 may have shifted down.
    let is_numbered_alike = rows.len() == devices.len() || rows.len() == 1 || place == 0;
    if let Some(own) = row(place).filter(|_| is_numbered_alike) {
        return Some((own, Basis::Own, String::new()));
    }
    let model = |place: usize| devices.get(place).map(|it| (&it.gpu.arch, it.gpu.compute_units));
    let is_alike = |row: &&(u32, Results)| model(row.0 as usize) == model(place);
    let why = format!("which has results for {} of {} GPUs", rows.len(), devices.len());
    other(row(place).into_iter().chain(rows).find(is_alike)?, &why)
}
