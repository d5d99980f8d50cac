//! The answer for one GPU, in words.

use std::collections::BTreeSet;

use serde::Serialize;
use wavetap_codeobj::{AmdFeature, Bundle, Code, Container, Fit, Mismatch, Platform, Program};
use wavetap_topology::{CudaOrdinal, Gpu, HipOrdinal};

use super::coverage::{Coverage, FileCoverage};
use super::mixed_node::Harm;
use super::{file_name, listed};
use crate::devices::Identity;

/// Whether the program runs on one visible GPU.
#[derive(Debug, Default, Serialize)]
pub struct GpuVerdict {
    #[serde(flatten)]
    pub gpu: Gpu,
    /// Always exact, since it comes from the machine.
    pub identity: Identity,
    /// The name that `--gpu` accepts for this GPU.
    pub selector: String,
    pub hip: Option<HipOrdinal>,
    pub cuda: Option<CudaOrdinal>,
    /// The target that the runtime matches code against.
    pub target: Option<String>,
    /// Whether the program's kernels load on it, with the other GPUs visible. `None`: not known.
    pub runs: Option<bool>,
    /// Why, and what to do.
    pub reason: String,
    /// The number of bundles for this GPU's vendor.
    pub bundles: usize,
    /// How many of those bundles have no code that this GPU can load.
    pub bundles_without_code: usize,
}

impl GpuVerdict {
    pub(super) fn new(program: &Program, coverage: &Coverage, harm: Option<&Harm>) -> Self {
        let view = &coverage.view;
        let (runs, mut reason) = judge(program, coverage, harm);
        if let Some(real) = view.device.gpu.arch.as_ref().filter(|real| *real != coverage.arch()) {
            reason += &format!(
                "; HSA_OVERRIDE_GFX_VERSION passes this {real} off as {}",
                coverage.arch()
            );
        }
        Self {
            gpu: view.device.gpu.clone(),
            identity: Identity::Exact,
            selector: view.device.short_name(),
            hip: view.hip,
            cuda: view.cuda,
            target: view.target(),
            runs,
            reason,
            bundles: coverage.fits().count(),
            bundles_without_code: coverage.fits().filter(|(.., fit)| fit.fails()).count(),
        }
    }

    pub fn fails(&self) -> bool {
        self.runs == Some(false)
    }
}

fn judge(program: &Program, coverage: &Coverage, harm: Option<&Harm>) -> (Option<bool>, String) {
    let mut platforms = program.files.iter().flat_map(|file| &file.bundles).map(Bundle::platform);
    let Some(platform) = platforms.find_map(|platform| platform) else {
        return (None, "no GPU code was found".to_owned());
    };
    if !coverage.is_known {
        return (None, "the GPU's architecture is not known".to_owned());
    }
    if coverage.files.is_empty() {
        let vendor = if platform == Platform::Amd { "AMD" } else { "NVIDIA" };
        return (Some(false), format!("all of the code is for {vendor} GPUs"));
    }
    if let Some((true, reason)) = &coverage.dropped {
        return (Some(false), reason.clone());
    }
    if !coverage.suffices() {
        let any_fatal = coverage.files.iter().any(|file| file.is_fatal);
        let files = coverage.files.iter().filter(|file| file.is_fatal || !any_fatal);
        let gaps: Vec<_> = files.map(|file| describe_gaps(file, coverage, true)).collect();
        return (Some(false), gaps.join("; "));
    }

    let loaded: BTreeSet<_> = (coverage.fits())
        .filter_map(|(.., fit)| match fit {
            Fit::Loads(code) | Fit::LoadsIf(code, _) => Some(*code),
            _ => None,
        })
        .collect();
    let loaded = listed(loaded.into_iter().map(|code| match code {
        Code::AmdSpirV | Code::Ptx { .. } => format!("{code} (compiled when loaded)"),
        _ => code.to_string(),
    }));
    if let Some(Harm { culprit, is_certain, .. }) = harm {
        let verb = if *is_certain { "keeps" } else { "may keep" };
        let reason = format!("has code for {loaded}, but {culprit} {verb} HIP from loading it");
        return (is_certain.then_some(false), reason);
    }
    if let Some((_, reason)) = &coverage.dropped {
        return (None, format!("has code for {loaded}, but {reason}"));
    }
    let provisos: BTreeSet<_> = (coverage.fits())
        .filter_map(
            |(.., fit)| if let Fit::LoadsIf(_, proviso) = fit { Some(proviso) } else { None },
        )
        .map(ToString::to_string)
        .collect();
    if !provisos.is_empty() {
        return (None, format!("loads {loaded} if {}", Vec::from_iter(provisos).join(" and ")));
    }
    match coverage.fits().filter(|(.., fit)| fit.fails()).count() {
        0 => (Some(true), format!("loads {loaded}")),
        gaps => {
            (Some(true), format!("loads {loaded}; {gaps} specialised bundles are for other GPUs"))
        }
    }
}

/// Says which bundles of `file` do not fit, and why the first does not.
pub fn describe_gaps(file: &FileCoverage, coverage: &Coverage, with_advice: bool) -> String {
    let (name, arch) = (file_name(&file.file.path), coverage.arch());
    let is_folder = |bundle: &Bundle| matches!(bundle.container, Container::KernelFolder { .. });
    let Some((bundle, fit)) = file.gaps().min_by_key(|(bundle, _)| !is_folder(bundle)) else {
        return String::new();
    };
    let (count, total) = (file.gaps().count(), file.fits.len());
    let scope = match count < total && !is_folder(bundle) {
        true => format!("{name}, in {count} of {total} bundles,"),
        false => name,
    };
    let others = || {
        let codes = file.gaps().flat_map(|(bundle, _)| &bundle.entries).map(|entry| &entry.code);
        match listed(BTreeSet::from_iter(codes)) {
            list if list.is_empty() => list,
            list => format!(", only for {list}"),
        }
    };
    let (cause, advice) = match (fit, &bundle.container) {
        (Fit::Refused(code, mismatch), _) => {
            (format!("has code for {code}, but it {mismatch}"), advice_on(mismatch, arch))
        }
        (_, Container::Kpack { searched }) => (
            format!("has no kpack archive with code for {arch}{}", others()),
            format!("install one as {}", listed(searched.iter().map(|path| path.display())))
                .replace("@GFXARCH@", arch),
        ),
        (_, Container::KernelFolder { path }) => (
            format!("has no kernels for {arch} in {}", path.display()),
            format!("install a build for {arch}"),
        ),
        _ => (
            format!("has no code for {arch}{}", others()),
            match coverage.platform {
                Platform::Amd => format!("build it with --offload-arch={arch}"),
                Platform::Nvidia => format!("build it with -arch={arch}"),
            },
        ),
    };
    if with_advice { format!("{scope} {cause}: {advice}") } else { format!("{scope} {cause}") }
}

fn advice_on(mismatch: &Mismatch, arch: &str) -> String {
    match mismatch {
        Mismatch::Feature(AmdFeature::Xnack, on) => {
            format!("set HSA_XNACK={}, or build it with --offload-arch={arch}", u8::from(*on))
        }
        Mismatch::Feature(..) => format!("build it with --offload-arch={arch}"),
        Mismatch::HipTooOld { .. } => "use a newer ROCm, or build it with this one".to_owned(),
        Mismatch::Obsolete(_) => "build it with a current compiler".to_owned(),
        Mismatch::DriverTooOld { .. } => {
            format!("update the driver, or build it with -arch={arch}")
        }
        Mismatch::Forbidden(_) => "unset that variable".to_owned(),
    }
}
