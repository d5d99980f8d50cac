//! How each bundle of a program fits one GPU, if that GPU were the only one.

use std::collections::BTreeSet;

use wavetap_codeobj::{
    Bundle, Code, CodeFile, Container, CudaDevice, Device, FileKind, Fit, Platform, Program,
    Spread, Version,
};
use wavetap_topology::DeviceView;

/// Libraries that exist for a few GPUs only. rocBLAS and PyTorch link them, and take another path
/// on the other GPUs.
const OPTIONAL_LIBRARIES: [&str; 3] = ["libhipblaslt.", "libhipsparselt.", "libcusparseLt."];

/// One GPU and all the code that a program has for its vendor.
pub struct Coverage<'p> {
    pub view: DeviceView<'p>,
    pub platform: Platform,
    /// Whether the GPU's architecture is known. If not, `files` is empty.
    pub is_known: bool,
    /// Set if the runtime may have dropped support for this GPU: whether that is certain, and the
    /// reason.
    pub dropped: Option<(bool, String)>,
    /// The same files with the same bundles for every GPU of one platform.
    pub files: Vec<FileCoverage<'p>>,
}

/// The bundles of one file.
pub struct FileCoverage<'p> {
    pub file: &'p CodeFile,
    pub fits: Vec<(&'p Bundle, Fit<'p>)>,
    /// Whether this is a library that the checked file links.
    pub is_linked: bool,
    /// Whether the bundles that do not fit keep the program from running.
    pub is_fatal: bool,
}

impl<'p> Coverage<'p> {
    pub fn new(
        program: &'p Program,
        platform: Platform,
        view: DeviceView<'p>,
        device: Option<Device>,
        hip_versions: Option<[Version; 2]>,
    ) -> Self {
        let dropped = super::old_gpus::refusal(view.device, hip_versions);
        let mut coverage =
            Self { view, platform, is_known: device.is_some(), dropped, files: Vec::new() };
        let Some(device) = device else { return coverage };
        for (index, file) in program.files.iter().enumerate() {
            let bundles = file.bundles.iter().filter(|bundle| bundle.is_for(platform));
            let fits = bundles.map(|bundle| (bundle, bundle.fit(&device))).collect();
            let mut file = FileCoverage { file, fits, is_linked: index > 0, is_fatal: false };
            file.is_fatal =
                file.gaps().next().is_some() && !file.can_do_without(platform, hip_versions);
            coverage.files.extend((!file.fits.is_empty()).then_some(file));
        }
        coverage
    }

    /// Every bundle with its file.
    pub fn fits(&self) -> impl Iterator<Item = (&'p CodeFile, &'p Bundle, &Fit<'p>)> {
        let files = self.files.iter();
        files.flat_map(|file| file.fits.iter().map(|(bundle, fit)| (file.file, *bundle, fit)))
    }

    /// Whether the program would run if this were the only GPU, as far as that is known.
    pub fn suffices(&self) -> bool {
        !matches!(self.dropped, Some((true, _)))
            && self.fits().any(|(.., fit)| !fit.fails())
            && !self.files.iter().any(|file| file.is_fatal)
    }

    /// `node:8 (gfx90a)`.
    pub fn name(&self) -> String {
        format!("{} ({})", self.view.device.short_name(), self.arch())
    }

    pub fn arch(&self) -> &str {
        self.view.reported_arch.as_deref().unwrap_or("unknown")
    }
}

impl<'p> FileCoverage<'p> {
    /// The bundles that have no code for the GPU.
    pub fn gaps(&self) -> impl Iterator<Item = &(&'p Bundle, Fit<'p>)> {
        self.fits.iter().filter(|(_, fit)| fit.fails())
    }

    /// Whether the gaps look intended. Vendor libraries build some translation units for one GPU
    /// only and choose among them as they run. A gap in the user's own code is a mistake.
    fn can_do_without(&self, platform: Platform, hip_versions: Option<[Version; 2]>) -> bool {
        let containers = || self.gaps().map(|(bundle, _)| &bundle.container);
        if let Some([_, hip]) = hip_versions.filter(|_| platform == Platform::Amd)
            && containers().any(|container| Spread::of(container, hip) == Spread::WholeProgram)
        {
            return false;
        }
        let soname = self.file.links.soname.as_deref().unwrap_or_default().to_string_lossy();
        if self.is_linked && OPTIONAL_LIBRARIES.iter().any(|name| soname.starts_with(name)) {
            return true;
        }
        let lacks_folder = containers().any(|it| matches!(it, Container::KernelFolder { .. }));
        if lacks_folder || self.gaps().count() == self.fits.len() {
            return false;
        }
        match platform {
            Platform::Amd => self.is_linked,
            // An executable has such per-GPU translation units too if it links cuBLAS statically.
            Platform::Nvidia => {
                self.file.kind == FileKind::SharedLibrary || !self.one_gpu_takes_all()
            }
        }
    }

    /// Whether any NVIDIA GPU has code in every bundle.
    fn one_gpu_takes_all(&self) -> bool {
        let entries = self.fits.iter().flat_map(|(bundle, _)| &bundle.entries);
        let capabilities: BTreeSet<_> = entries
            .filter_map(|entry| match entry.code {
                Code::Cubin(target) | Code::Ptx { target, .. } => Some(target.capability),
                _ => None,
            })
            .collect();
        capabilities.into_iter().any(|capability| {
            let device = Device::Nvidia(CudaDevice::new(capability));
            self.fits.iter().all(|(bundle, _)| !bundle.fit(&device).fails())
        })
    }
}
