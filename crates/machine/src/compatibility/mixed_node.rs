//! How an AMD GPU without code stops HIP from loading code on the other GPUs, and which selection
//! of GPUs avoids that.

use std::ptr;

use wavetap_codeobj::{FileKind, Platform, Spread, Version};
use wavetap_topology::Machine;

use super::coverage::Coverage;

/// Another GPU keeps HIP from loading this GPU's code.
#[derive(Clone)]
pub struct Harm {
    /// The name of the GPU without code.
    pub culprit: String,
    /// False if it depends on which release of HIP it is.
    pub is_certain: bool,
    /// What HIP does, in a sentence without its full stop.
    pub rule: String,
    /// What to do, where hiding the culprit does not help.
    pub remedy: Option<&'static str>,
}

/// The harm to each of `gpus`, which are in HIP's order.
pub fn harms(gpus: &[&Coverage], hip_versions: Option<[Version; 2]>) -> Vec<Option<Harm>> {
    const CURRENT: Version = Version(u16::MAX, 0);
    let runtime = match hip_versions {
        Some(versions) => format!("HIP {}", release_name(versions)),
        None => "Current HIP".to_owned(),
    };
    let harm = |victim: usize| {
        let [oldest, newest] =
            hip_versions.unwrap_or([CURRENT; 2]).map(|hip| find_culprit(gpus, victim, hip));
        let is_certain = oldest.is_some() && newest.is_some();
        let (culprit, spread) = newest.or(oldest)?;
        let effect = match spread {
            Spread::WholeProgram => "gives up if any visible GPU has no code",
            Spread::AllGpus => "loads a bundle for no GPU if any visible GPU has no code in it",
            _ => "stops loading a bundle at the first visible GPU that has no code in it",
        };
        let subject =
            if is_certain { runtime.clone() } else { format!("{runtime}, in some releases,") };
        Some(Harm {
            culprit: culprit.name(),
            is_certain,
            rule: format!("{subject} {effect}"),
            remedy: None,
        })
    };
    (0..gpus.len()).map(harm).collect()
}

fn find_culprit<'c, 'p>(
    gpus: &[&'c Coverage<'p>],
    victim: usize,
    hip: Version,
) -> Option<(&'c Coverage<'p>, Spread)> {
    let own = gpus[victim];
    if own.platform != Platform::Amd || !own.suffices() {
        return None;
    }
    let mut others = gpus.iter().enumerate().filter(|(_, other)| other.platform == Platform::Amd);
    others.find_map(|(position, other)| {
        other.fits().zip(own.fits()).find_map(|((file, bundle, theirs), (.., ours))| {
            // A file of GPU code alone is loaded by `hipModuleLoad`, for one GPU at a time.
            if !theirs.fails() || ours.fails() || file.kind == FileKind::DeviceCode {
                return None;
            }
            match Spread::of(&bundle.container, hip) {
                Spread::None => None,
                Spread::LaterGpus if position > victim => None,
                spread => Some((*other, spread)),
            }
        })
    })
}

/// A selector for those of `gpus` that run the program when only they are visible.
pub fn remedy(
    gpus: &[&Coverage],
    machine: &Machine,
    hip_versions: Option<[Version; 2]>,
) -> Option<String> {
    let mut chosen: Vec<_> = gpus.iter().copied().filter(|gpu| gpu.suffices()).collect();
    let best =
        *chosen.iter().min_by_key(|gpu| gpu.fits().filter(|(.., fit)| fit.fails()).count())?;
    // A missing bundle that one GPU tolerates may still break another GPU. GPUs with the same
    // target miss the same bundles.
    if harms(&chosen, hip_versions).iter().any(Option::is_some) {
        chosen.retain(|gpu| gpu.view.target() == best.view.target());
    }
    let mut terms = Vec::new();
    for gpu in &chosen {
        let device = gpu.view.device;
        let mut alike = machine.devices.iter().filter(|other| other.gpu.arch == device.gpu.arch);
        let takes_all = alike.all(|it| chosen.iter().any(|gpu| ptr::eq(gpu.view.device, it)));
        let term = device.gpu.arch.clone().filter(|_| takes_all).unwrap_or(device.short_name());
        if !terms.contains(&term) {
            terms.push(term);
        }
    }
    Some(terms.join(","))
}

/// `6.3`, or `6.x` if the minor version is unknown.
pub fn release_name([oldest, newest]: [Version; 2]) -> String {
    if oldest == newest { oldest.to_string() } else { format!("{}.x", oldest.0) }
}
