//! The findings of `wavetap check`, apart from the verdict for each GPU.

use wavetap_codeobj::{Fault, Platform, Program};
use wavetap_topology::{Problem, Severity, Visibility};

use super::coverage::Coverage;
use super::mixed_node::Harm;
use super::verdict::describe_gaps;
use super::{file_name, listed};

pub const MIXED_NODE: &str = "mixed_node";

/// A program that links one of these can get GPU code that is in none of its files.
const RUNTIMES: [&str; 7] = [
    "libamdhip64",
    "libhiprtc",
    "libhsa-runtime",
    "libOpenCL",
    "libcuda.",
    "libcudart",
    "libnvrtc",
];

/// The findings, most severe first. `harms` has one item for each of `gpus`.
pub fn list(
    program: &Program,
    visibility: &Visibility,
    gpus: &[&Coverage],
    harms: &[Option<Harm>],
) -> Vec<Problem> {
    let mut findings = visibility.problems.clone();
    // A runtime that fails to start shows no GPU, which is an error only if no other GPU is left.
    findings.iter_mut().for_each(|it| it.severity = it.severity.min(Severity::Warning));
    let mut add = |severity, code, message: String| {
        if !findings.iter().any(|finding| finding.message == message) {
            findings.push(Problem { code, severity, message, fix: Vec::new() });
        }
    };

    if let Some(message) = lack_of_code(program) {
        add(Severity::Error, "no_gpu_code", message);
    }
    if gpus.is_empty() {
        let message = match visibility.machine.devices.len() {
            0 => "This machine has no GPU. Describe another machine with --topology.",
            _ => "No GPU is visible. `wavetap devices --explain` says why.",
        };
        add(Severity::Error, "no_visible_gpu", message.to_owned());
    }
    let harmed = || gpus.iter().zip(harms).filter_map(|(gpu, harm)| Some((gpu, harm.as_ref()?)));
    if let Some((_, Harm { rule, is_certain, remedy, .. })) =
        harmed().max_by_key(|(_, it)| it.is_certain)
    {
        let culprits = listed(harmed().map(|(_, harm)| &harm.culprit));
        let victims = listed(harmed().map(|(gpu, _)| gpu.name()));
        let (severity, verb) =
            if *is_certain { (Severity::Error, "will") } else { (Severity::Warning, "may") };
        let message = format!("{rule}, so {culprits} {verb} break the supported {victims}.");
        add(severity, MIXED_NODE, Vec::from_iter([&*message].into_iter().chain(*remedy)).join(" "));
    }
    for gpu in gpus.iter().filter(|gpu| gpu.suffices()) {
        for file in gpu.files.iter().filter(|file| file.gaps().next().is_some()) {
            // Most of NVIDIA's libraries have such gaps on every GPU.
            let severity = match gpu.platform {
                Platform::Amd => Severity::Warning,
                Platform::Nvidia if file.is_linked => continue,
                Platform::Nvidia => Severity::Info,
            };
            let gaps = describe_gaps(file, gpu, false);
            add(
                severity,
                "partial_code",
                format!("{gaps}. Those kernels will fail if they are launched."),
            );
        }
    }
    for library in &program.missing {
        let message = format!(
            "{}, which {} links, was not found, so it was not checked. Add its folder to \
             LD_LIBRARY_PATH.",
            library.name,
            file_name(&library.needed_by)
        );
        add(Severity::Warning, "library_not_found", message);
    }
    for error in &program.unreadable {
        // The loader accepts a library that is merely unusual, but not a damaged one.
        let is_unusual = matches!(error.fault, Fault::Unsupported(_));
        let severity = if is_unusual { Severity::Warning } else { Severity::Error };
        add(severity, "library_unreadable", format!("A library was not checked: {error}."));
    }
    for warning in &visibility.machine.warnings {
        add(Severity::Warning, "machine", warning.clone());
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

fn lack_of_code(program: &Program) -> Option<String> {
    let mut bundles = program.files.iter().flat_map(|file| &file.bundles);
    if bundles.any(|bundle| bundle.platform().is_some()) {
        return None;
    }
    let name = file_name(&program.files.first()?.path);
    let hint = match RUNTIMES.into_iter().find(|runtime| program.links(runtime)) {
        Some(runtime) => format!(
            "It links {}, so it may compile code or load it from other files as it runs",
            runtime.trim_end_matches('.')
        ),
        None => "It may load a library with GPU code as it runs, as Python does".to_owned(),
    };
    Some(format!(
        "{name} has no GPU code for ROCm or CUDA, nor does anything that it links, so nothing was \
         checked. {hint}; check that file directly."
    ))
}
