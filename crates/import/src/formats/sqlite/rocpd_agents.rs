//! The CPUs and GPUs of a rocpd database.

use rustc_hash::FxHashMap;
use wavetap_profile::{GpuId, ProcessId};
use wavetap_topology::{Gpu, KfdNode, Vendor};

use super::database::Database;
use crate::formats::common::sdk_agents;
use crate::frame::{DeviceId, Import};
use crate::json::Value;

/// By id: each GPU, and `None` for other agents.
pub struct Agents {
    described: FxHashMap<i64, Option<Gpu>>,
    /// The SDK's handle for each agent, which thread trace files use to name it.
    handles: FxHashMap<i64, u64>,
    resolved: FxHashMap<(ProcessId, i64), Option<GpuId>>,
}

impl Agents {
    /// Reads `table`, and gives `import` the machine that it describes.
    pub fn read(database: &Database<'_>, table: &str, import: &mut Import<'_, '_>) -> Self {
        let (mut described, mut in_full) = (FxHashMap::default(), Vec::new());
        let mut handles = FxHashMap::default();
        let columns = ["id", "type", "absolute_index", "name", "product_name", "extdata"];
        database.scan(table, columns, |[id, kind, node, arch, product, details]| {
            // In rocprof-sys, `absolute_index` is just a running count, not the node.
            let own_node =
                details.text().and_then(|it| Value(it.as_bytes()).get("node_id").number());
            let gpu = Gpu {
                vendor: Some(Vendor::Amd),
                name: product.string(),
                arch: arch.string().filter(|arch| arch.starts_with("gfx")),
                kfd_node: own_node.or(node.number()).map(KfdNode),
                ..Gpu::default()
            };
            described.insert(id.id()?, (kind.text().as_deref() == Some("GPU")).then_some(gpu));
            let handle = details
                .text()
                .and_then(|it| Value(it.as_bytes()).get("id").get("handle").number::<u64>());
            handles.extend(id.id().zip(handle));
            // The table's own `uuid` column is only the PCI device id.
            in_full
                .extend(details.text().and_then(|text| sdk_agents::agent(Value(text.as_bytes()))));
            Some(())
        });
        if let Some(machine) = sdk_agents::machine(in_full) {
            import.set_machine(machine);
        }
        Self { described, handles, resolved: FxHashMap::default() }
    }

    /// Puts the idle GPUs into the profile too.
    pub fn list(&mut self, import: &mut Import<'_, '_>, process: ProcessId) {
        let mut ids: Vec<_> = self.described.keys().copied().collect();
        ids.sort_unstable();
        ids.into_iter().for_each(|id| _ = self.gpu(import, process, id));
    }

    /// The GPU that is agent `id`. `None` for a CPU.
    pub fn gpu(
        &mut self,
        import: &mut Import<'_, '_>,
        process: ProcessId,
        id: i64,
    ) -> Option<GpuId> {
        *self.resolved.entry((process, id)).or_insert_with(|| {
            let lost = Some(Gpu { vendor: Some(Vendor::Amd), ..Gpu::default() });
            let known = self.described.get(&id).unwrap_or(&lost).as_ref()?;
            // rocprofv3 uses the node as the row id, which is the only clue if the row is lost.
            let node = known.kfd_node.or(id.try_into().ok().map(KfdNode))?;
            let gpu = import.gpu(process, DeviceId::KfdNode(node), &id.to_string(), known);
            if let Some(handle) = self.handles.get(&id) {
                import.note_agent_handle(process, *handle, gpu);
            }
            Some(gpu)
        })
    }
}
