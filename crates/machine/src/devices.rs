//! Every GPU with its number in each runtime and tool: the result of `wavetap devices`.

use serde::Serialize;
use wavetap_topology::{
    Access, CpuNode, CudaOrdinal, Device, DeviceView, Features, Gpu, HipOrdinal, HsaAgent, Link,
    LogicalNode, MigInstance, OpenClIndex, Outcome, Problem, RuntimeNode, SelectError, Selector,
    Severity, Source, Step, Visibility,
};

/// The GPUs of a machine, as a process with a given environment sees them.
#[derive(Debug, Serialize)]
pub struct DeviceListing {
    /// Where the machine's description came from.
    pub source: Source,
    pub host: Option<String>,
    /// The KFD nodes that come before the GPUs.
    pub cpu_nodes: Vec<CpuNode>,
    /// Every GPU, hidden ones too.
    pub gpus: Vec<ListedGpu>,
    /// The filters, in the order that they apply.
    pub steps: Vec<FilterStep>,
    /// What is wrong with the description or the environment.
    pub findings: Vec<Problem>,
}

impl DeviceListing {
    /// Lists all GPUs, or those that `selector` picks, which here may be hidden ones.
    pub fn new(visibility: &Visibility, selector: Option<&Selector>) -> Result<Self, SelectError> {
        let machine = visibility.machine;
        let views = selected_views(visibility, selector)?;
        let doubts = machine.warnings.iter().map(|message| Problem {
            code: "topology_in_doubt",
            severity: Severity::Warning,
            message: message.clone(),
            fix: Vec::new(),
        });
        Ok(Self {
            source: machine.source,
            host: machine.host.clone(),
            cpu_nodes: machine.cpu_nodes.clone(),
            gpus: views.iter().map(ListedGpu::new).collect(),
            steps: visibility.steps.iter().map(FilterStep::new).collect(),
            findings: doubts.chain(visibility.problems.iter().cloned()).collect(),
        })
    }
}

/// All GPUs, or those that `selector` picks, hidden ones too.
pub(crate) fn selected_views<'m>(
    visibility: &Visibility<'m>,
    selector: Option<&Selector>,
) -> Result<Vec<DeviceView<'m>>, SelectError> {
    let views: Vec<_> = visibility.views().collect();
    let Some(selector) = selector else { return Ok(views) };
    let candidates: Vec<_> = views.iter().map(DeviceView::candidate).collect();
    let places = selector.select(&candidates, visibility.environment.local_rank())?;
    Ok(places.into_iter().map(|at| views[at].clone()).collect())
}

/// Whether it is known which physical GPU a device is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Identity {
    /// The driver identifies the GPU.
    #[default]
    Exact,
    /// Only its KFD node number can be read.
    Unresolved,
}

impl Identity {
    pub(crate) fn of(device: &Device) -> Self {
        if device.is_identified() { Self::Exact } else { Self::Unresolved }
    }
}

/// One GPU. A runtime's number is `None` where that runtime does not show it.
#[derive(Debug, Serialize)]
pub struct ListedGpu {
    #[serde(flatten)]
    pub gpu: Gpu,
    pub identity: Identity,
    /// The name that `--gpu` accepts for this GPU.
    pub selector: String,
    /// Whether this process may open it.
    pub access: Access,
    /// rocminfo's `Agent N`.
    pub hsa_agent: Option<HsaAgent>,
    pub hip: Option<HipOrdinal>,
    /// Its number on ROCm's OpenCL platform.
    pub opencl: Option<OpenClIndex>,
    pub cuda: Option<CudaOrdinal>,
    /// rocminfo's `Node`.
    pub runtime_node: Option<RuntimeNode>,
    /// rocprofv3's `Logical_Node_Id`.
    pub logical_node: Option<LogicalNode>,
    /// rocminfo's `BDFID`.
    pub location_id: Option<u32>,
    /// The `N` of `/dev/dri/cardN`.
    pub drm_card: Option<u32>,
    /// The `N` of `/dev/nvidiaN`.
    pub nvidia_minor: Option<u32>,
    /// Its UUID as HIP gives it.
    pub hip_uuid: Option<String>,
    /// The UUID as amd-smi prints it. `None` for a partition, where amd-smi's releases disagree.
    pub amd_smi_uuid: Option<String>,
    /// The target that the runtime matches code against.
    pub target: Option<String>,
    /// The features within `target`.
    pub features: Features,
    /// The NUMA node nearest to it.
    pub numa_node: Option<u32>,
    /// Whether it drives a display.
    pub display: Option<bool>,
    /// Whether it is an SR-IOV virtual function or a vGPU.
    pub virtual_function: bool,
    /// Set if this is a MIG instance: its position in the parent GPU.
    pub mig: Option<MigInstance>,
    /// Its xGMI hive, as text since JSON readers round 64-bit numbers.
    pub hive: Option<String>,
    pub links: Vec<Link>,
}

impl ListedGpu {
    fn new(view: &DeviceView) -> Self {
        let device = view.device;
        let uuid = device.gpu.uuid.as_ref();
        let whole_model = device.pci_device_id.filter(|_| device.gpu.partition.is_none());
        Self {
            gpu: device.gpu.clone(),
            identity: Identity::of(device),
            selector: device.short_name(),
            access: device.access,
            hsa_agent: view.hsa_agent,
            hip: view.hip,
            opencl: view.opencl,
            cuda: view.cuda,
            runtime_node: device.runtime_node,
            logical_node: device.logical_node,
            location_id: device.location_id,
            drm_card: device.drm_card,
            nvidia_minor: device.nvidia_minor,
            hip_uuid: uuid.and_then(|uuid| uuid.hip_spelling()),
            amd_smi_uuid: uuid.zip(whole_model).and_then(|(uuid, id)| {
                uuid.amd_smi_spelling(id, device.amd_smi_numbers_partitions)
            }),
            target: view.target(),
            features: view.features,
            numa_node: device.numa_node,
            display: device.display,
            virtual_function: device.virtual_function,
            mig: device.mig.clone(),
            hive: device.hive.map(|hive| format!("{hive:#x}")),
            links: device.links.clone(),
        }
    }
}

/// A [`Step`] with its GPUs named by their [`ListedGpu::selector`].
#[derive(Debug, Serialize)]
pub struct FilterStep {
    /// The environment variable, or the name of a filter that is not a variable.
    pub filter: String,
    /// Whether `filter` is a variable.
    pub is_variable: bool,
    /// The variable's value, if it is set.
    pub value: Option<String>,
    /// The runtimes that the filter applies to.
    pub readers: &'static str,
    /// How each entry of a mask was read.
    pub entries: Vec<MaskEntry>,
    pub remarks: Vec<String>,
    /// Whether an entry keeps the runtime from starting.
    pub fails: bool,
    /// The GPUs that are left, in order.
    pub left: Vec<String>,
}

/// One of the comma-separated parts of a mask.
#[derive(Debug, Serialize)]
pub struct MaskEntry {
    pub text: String,
    /// `selects`, `is skipped`, `ends the list`, `stops the runtime` or `is not read`.
    pub outcome: &'static str,
    /// The GPU that the entry selects.
    pub gpu: Option<String>,
    /// Why the entry selects no GPU.
    pub reason: Option<String>,
}

impl FilterStep {
    fn new(step: &Step) -> Self {
        let entries = step.entries.iter().map(|entry| {
            let (outcome, gpu, reason) = match &entry.outcome {
                Outcome::Selects(device) => ("selects", Some(device.short_name()), None),
                Outcome::Skipped(reason) => ("is skipped", None, Some(reason)),
                Outcome::Stops(reason) => ("ends the list", None, Some(reason)),
                Outcome::Fails(reason) => ("stops the runtime", None, Some(reason)),
                Outcome::NotRead => ("is not read", None, None),
            };
            MaskEntry { text: entry.text.clone(), outcome, gpu, reason: reason.cloned() }
        });
        Self {
            filter: step.filter.clone(),
            is_variable: step.filter.contains('_'),
            value: step.value.clone(),
            readers: step.readers,
            entries: entries.collect(),
            remarks: step.remarks.clone(),
            fails: step.entries.iter().any(|entry| matches!(entry.outcome, Outcome::Fails(_))),
            left: step.left.iter().map(|device| device.short_name()).collect(),
        }
    }
}
