//! The `.hatchet` file of Triton's Proton: a tree of scopes with sums for each kernel, and a table
//! of GPUs.

use wavetap_profile::{Process, ProcessId, Total, TotalOf};
use wavetap_topology::{Gpu, Vendor};

use crate::frame::{Claim, DeviceId, Format, Import, Input, Richness, Stop, limits};
use crate::json::{self, Cursor, Fault, Value};

pub const FORMAT: Format = Format { recognise, read };

fn recognise(input: &Input) -> Option<Claim> {
    let head = json::without_mark(json::head(input)?).trim_ascii_start();
    let is_tree = ["children", "frame", "metrics"].iter().all(|key| json::has_key(head, key));
    (head.starts_with(b"[") && is_tree).then(|| Claim::whole_run("Proton", input, Richness::Totals))
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let (text, outcome) = input.whole_text()?;
    let mut cursor = Cursor::forgiving(&text, 0);
    let document = match cursor.value() {
        Ok(document) => document,
        Err(Fault::TooDeep) => {
            return Err(Stop::PastLimit(format!("it nests over {} levels deep", limits::NESTING)));
        }
        Err(_) => {
            let place = format!("at byte {}: its tree is cut or corrupt", cursor.position());
            return outcome.and(Err(Stop::Damaged(place)));
        }
    };
    let mut parts = document.elements();
    let (mut nodes, devices) = (Vec::from_iter(parts.next()), parts.next().unwrap_or_default());
    let (process, mut has_totals) = (import.process(Process::default()), false);
    while let Some(node) = nodes.pop() {
        nodes.extend(node.get("children").elements());
        has_totals |= add_kernel(node, devices, process, import).is_some();
    }
    if has_totals {
        import.report_only_totals();
    }
    outcome
}

/// Adds the total of a kernel node. Scopes have no count, and are skipped.
fn add_kernel(
    node: Value<'_>,
    devices: Value<'_>,
    process: ProcessId,
    import: &mut Import<'_, '_>,
) -> Option<()> {
    let metrics = node.get("metrics");
    let metric = |new, old| metrics.get(new).or(metrics.get(old));
    let total = Total {
        of: TotalOf::Kernel,
        count: metric("count", "Count").number().filter(|count| (1..1 << 40).contains(count))?,
        total_ns: metric("time (ns)", "Time (ns)").number(),
        name: import.kernel_name(&node.get("frame").get("name").text()?),
        process,
        ..Total::default()
    };
    let runtime = metric("device_type", "DeviceType").text().unwrap_or_default();
    let number = metric("device_id", "DeviceId").number::<u32>();
    let gpu = |import: &mut Import<'_, '_>| {
        let label = number.map(|number| number.to_string()).unwrap_or_default();
        let device = devices.get(&runtime).get(&label);
        let arch = device.get("arch").text();
        let (vendor, id, arch) = match &*runtime {
            "CUDA" => (
                Some(Vendor::Nvidia),
                number.map(DeviceId::Visible),
                arch.map(|it| format!("sm_{it}")),
            ),
            // One release cuts `gfx1100` to `gfx110`.
            "HIP" => (
                Some(Vendor::Amd),
                number.map(DeviceId::Ordinal),
                arch.filter(|it| it.len() > 6 || !it.starts_with("gfx1")),
            ),
            _ => (None, None, None),
        };
        let compute_units = device.get("num_sms").number();
        let known = Gpu { vendor, arch, compute_units, ..Gpu::default() };
        Some(import.gpu(process, id.unwrap_or(DeviceId::Unstated), &label, &known))
    };
    import.add_total(total, gpu).then_some(())
}
