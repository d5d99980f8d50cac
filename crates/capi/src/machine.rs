//! A machine and its GPUs.

use std::collections::HashMap;
use std::ffi::{OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use wavetap_counters::Sources;
use wavetap_topology::{
    self as topology, Device, DeviceView, Environment, SelectError, Selector, Vendor, Visibility,
};

use crate::counters::Offer;
use crate::ffi::{self, Text, Texts, fill, item, output, required};
use crate::numbers::Numbers;
use crate::status::*;

/// A flag of `wavetap_options`: leave out the counters that an installed ROCm adds to wavetap's.
pub const WAVETAP_NO_ROCM: u64 = 1;

/// What to open. If every field but `size` is zero, this host is opened.
#[repr(C)]
pub struct Options {
    /// The `sizeof` of this struct.
    pub size: usize,
    /// The path of a saved machine: a KFD topology folder, rocminfo output or an agent_info.csv.
    pub topology: *const c_char,
    /// The path of a ROCm installation, or of a file of its counter definitions. These replace
    /// wavetap's definitions of the same name.
    pub definitions: *const c_char,
    /// `WAVETAP_NO_ROCM`, or 0.
    pub flags: u64,
}

/// The GPUs of a machine, under the masks that the environment had when it was opened.
pub struct Machine {
    pub(crate) topology: topology::Machine,
    environment: Environment,
    pub(crate) gpus: Vec<Gpu>,
    warnings: Texts,
}

/// One GPU: a card, a die of a package, or a partition. It belongs to its machine, which gives the
/// same pointer for it every time.
pub struct Gpu {
    pub(crate) device: Device,
    pub(crate) numbers: Numbers,
    pub(crate) offer: Arc<Offer>,
    selector: Text,
    vendor: Text,
    name: Text,
    arch: Text,
    uuid: Text,
    pci: Text,
    key: Text,
    hidden_by: Text,
}

/// The number of GPUs of a machine, and any warnings about it.
#[repr(C)]
pub struct MachineInfo {
    /// The `sizeof` of this struct.
    pub size: usize,
    /// The number of GPUs, including hidden ones. 0 is not an error.
    pub gpu_count: usize,
    /// The length of `warnings`.
    pub warning_count: usize,
    /// What could not be read, and what is probably wrong with the masks.
    pub warnings: *const *const c_char,
}

/// The identity of a GPU.
#[repr(C)]
pub struct GpuInfo {
    /// The `sizeof` of this struct.
    pub size: usize,
    /// A short name that `wavetap_gpu_from_selector` takes, such as "node:8".
    pub selector: *const c_char,
    /// "amd" or "nvidia".
    pub vendor: *const c_char,
    /// The product, such as "AMD Instinct MI210".
    pub name: *const c_char,
    /// The processor, such as "gfx90a" or "sm_90".
    pub arch: *const c_char,
    /// Such as "GPU-095386f54b016a9b". Several GPUs may share one.
    pub uuid: *const c_char,
    /// The address that lspci shows. The partitions of a device share it.
    pub pci: *const c_char,
    /// Its name in wavetap's profiles, from host, address and partition.
    pub key: *const c_char,
    /// What keeps this process from using the GPU. NULL if nothing does.
    pub hidden_by: *const c_char,
}

impl Machine {
    fn new(topology: topology::Machine, sources: Sources) -> Self {
        let environment = Environment::current();
        let visibility = Visibility::new(&topology, &environment);
        let problems = visibility.problems.iter().map(|problem| problem.message.clone());
        let unread = sources.problem.as_ref().map(ToString::to_string);
        let warnings = Texts::new(topology.warnings.iter().cloned().chain(problems).chain(unread));
        let (sources, mut offers) = (Arc::new(sources), HashMap::new());
        let gpu = |view: DeviceView| {
            let kind = (view.device.gpu.arch.clone(), view.device.shape);
            let offer = offers.entry(kind).or_insert_with_key(|(arch, shape)| {
                Arc::new(Offer::new(sources.clone(), arch.clone(), *shape))
            });
            Gpu::new(&visibility, &view, offer.clone())
        };
        let gpus = visibility.views().map(gpu).collect();
        Self { topology, environment, gpus, warnings }
    }

    /// The one GPU that passes `test`. `wanted` says in a message what was looked for.
    pub(crate) fn only(&self, wanted: &str, test: impl Fn(&Gpu) -> bool) -> Outcome<&Gpu> {
        match self.gpus.iter().filter(|gpu| test(gpu)).collect::<Vec<_>>()[..] {
            [gpu] => Ok(gpu),
            [] => Err(Failure::new(WAVETAP_NOT_FOUND, format!("no GPU matches {wanted}"))),
            ref several => {
                let names: Vec<_> = several.iter().map(|gpu| gpu.device.short_name()).collect();
                let message = format!("{wanted} could be any of {}", names.join(", "));
                Err(Failure::new(WAVETAP_AMBIGUOUS, message))
            }
        }
    }

    fn select(&self, text: &str) -> Outcome<&Gpu> {
        let selector: Selector = text.parse().map_err(Failure::invalid)?;
        let visibility = Visibility::new(&self.topology, &self.environment);
        let candidates: Vec<_> = visibility.views().map(|view| view.candidate()).collect();
        let places =
            selector.select(&candidates, self.environment.local_rank()).map_err(|error| {
                let status = match error {
                    SelectError::NoMatch { .. } => WAVETAP_NOT_FOUND,
                    SelectError::Ambiguous { .. } => WAVETAP_AMBIGUOUS,
                    SelectError::Withheld { .. } => WAVETAP_HIDDEN,
                    _ => WAVETAP_UNKNOWN,
                };
                Failure::new(status, error)
            })?;
        self.only(&format!("{text:?}"), |gpu| places.iter().any(|at| ptr::eq(gpu, &self.gpus[*at])))
    }
}

impl Gpu {
    fn new(visibility: &Visibility, view: &DeviceView, offer: Arc<Offer>) -> Self {
        let (device, gpu) = (view.device, &view.device.gpu);
        let vendor = |vendor| match vendor {
            Vendor::Amd => "amd",
            Vendor::Nvidia => "nvidia",
        };
        Self {
            device: device.clone(),
            numbers: Numbers::new(visibility, view),
            offer,
            selector: Text::new(device.short_name()),
            vendor: Text::optional(gpu.vendor.map(vendor)),
            name: Text::optional(gpu.name.as_ref()),
            arch: Text::optional(gpu.arch.as_ref()),
            uuid: Text::optional(gpu.uuid.as_ref().map(|uuid| uuid.as_str())),
            pci: Text::optional(gpu.pci.map(|pci| pci.to_string())),
            key: Text::optional(gpu.key().map(|key| key.0)),
            hidden_by: Text::optional(hidden_by(visibility, view)),
        }
    }
}

/// Why neither HIP nor CUDA shows a GPU.
pub(crate) fn hidden_by<'v>(visibility: &'v Visibility, view: &DeviceView) -> Option<&'v str> {
    let is_hidden = view.hip.is_none() && view.cuda.is_none();
    let otherwise = "the environment; `wavetap devices --explain` says how";
    is_hidden.then(|| visibility.withheld(view.device).unwrap_or(otherwise))
}

/// Lists the GPUs, without starting a GPU runtime. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_machine_open(
    options: *const Options,
    machine: Option<&mut MaybeUninit<*mut Machine>>,
) -> Status {
    guard(|| {
        let machine = output(machine, ptr::null_mut())?;
        // SAFETY: the header's rules for structs, and zeros are valid options.
        let options = unsafe { ffi::read(options) }?;
        if options.flags & !WAVETAP_NO_ROCM != 0 {
            return Err(Failure::invalid("a flag is set that needs a newer libwavetap"));
        }
        let [saved, definitions] = [options.topology, options.definitions].map(|path| {
            // SAFETY: each is null or a C string.
            unsafe { ffi::c_text(path) }.map(|path| Path::new(OsStr::from_bytes(path.to_bytes())))
        });
        let sources = match definitions {
            Some(path) => Sources::with_definitions(path)
                .map_err(|error| Failure::new(WAVETAP_UNREADABLE, error))?,
            None if options.flags & WAVETAP_NO_ROCM != 0 => Sources::default(),
            None => Sources::discover(),
        };
        let topology = topology::Machine::load_or_discover(saved)
            .map_err(|error| Failure::new(WAVETAP_UNREADABLE, error))?;
        *machine = Box::into_raw(Box::new(Machine::new(topology, sources)));
        Ok(())
    })
}

/// Frees a machine and its GPUs. NULL is ignored. Plans and readings stay usable.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_machine_close(machine: Option<Box<Machine>>) {
    drop(machine);
}

/// Gets the number of GPUs of a machine, and any warnings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_machine_describe(
    machine: Option<&Machine>,
    info: *mut MachineInfo,
) -> Status {
    guard(|| {
        let Machine { gpus, warnings, .. } = required(machine, "machine")?;
        let value = MachineInfo {
            size: 0,
            gpu_count: gpus.len(),
            warning_count: warnings.len(),
            warnings: warnings.as_ptr(),
        };
        // SAFETY: the header's rules for structs.
        unsafe { fill(info, value) }
    })
}

/// Gets the GPU at `index`, which must be below `gpu_count`. The index is not a device number of
/// any runtime.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_machine_gpu(
    machine: Option<&Machine>,
    index: usize,
    gpu: Option<&mut MaybeUninit<*const Gpu>>,
) -> Status {
    guard(|| {
        let gpu = output(gpu, ptr::null())?;
        *gpu = item(&required(machine, "machine")?.gpus, index, "GPU")?;
        Ok(())
    })
}

/// Gets the identity of a GPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_gpu_describe(gpu: Option<&Gpu>, info: *mut GpuInfo) -> Status {
    guard(|| {
        let gpu = required(gpu, "gpu")?;
        let value = GpuInfo {
            size: 0,
            selector: gpu.selector.as_ptr(),
            vendor: gpu.vendor.as_ptr(),
            name: gpu.name.as_ptr(),
            arch: gpu.arch.as_ptr(),
            uuid: gpu.uuid.as_ptr(),
            pci: gpu.pci.as_ptr(),
            key: gpu.key.as_ptr(),
            hidden_by: gpu.hidden_by.as_ptr(),
        };
        // SAFETY: the header's rules for structs.
        unsafe { fill(info, value) }
    })
}

/// Finds the one GPU that `selector` names, as for `wavetap --gpu`: a UUID, a PCI address, "hip:1".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_gpu_from_selector(
    machine: Option<&Machine>,
    selector: *const c_char,
    gpu: Option<&mut MaybeUninit<*const Gpu>>,
) -> Status {
    guard(|| {
        let gpu = output(gpu, ptr::null())?;
        // SAFETY: it is null or a C string.
        let selector = unsafe { ffi::text(selector, "selector") }?;
        *gpu = required(machine, "machine")?.select(selector)?;
        Ok(())
    })
}
