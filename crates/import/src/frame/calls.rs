//! Classifies HIP and CUDA functions by name.

use wavetap_profile::CallKind;

/// The kind of a call to `function`, whose name may end in `_v7000`, `_ptsz` or `_spt`.
pub fn call_kind(function: &str) -> CallKind {
    let stem = function.split(['_', '(']).next().unwrap_or(function);
    let action = ["hip", "cuda", "cu"].iter().find_map(|runtime| stem.strip_prefix(runtime));
    match action.unwrap_or_default() {
        "GraphLaunch" => CallKind::GraphLaunch,
        "Launch"
        | "LaunchByPtr"
        | "LaunchKernel"
        | "LaunchKernelEx"
        | "LaunchKernelExC"
        | "LaunchCooperativeKernel"
        | "DrvLaunchKernelEx"
        | "ExtLaunchKernel"
        | "ModuleLaunchKernel"
        | "ModuleLaunchKernelExt"
        | "ModuleLaunchCooperativeKernel"
        | "ExtModuleLaunchKernel"
        | "HccModuleLaunchKernel" => CallKind::Launch,
        _ => CallKind::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kernel_launches_are_launches() {
        for name in ["hipExtModuleLaunchKernel", "cudaLaunchKernel_v7000", "cuLaunchKernelEx"] {
            assert_eq!(call_kind(name), CallKind::Launch, "{name}");
        }
        assert_eq!(call_kind("hipGraphLaunch_spt"), CallKind::GraphLaunch);
        for name in ["cudaLaunchHostFunc", "__hipPushCallConfiguration", "LaunchKernel", ""] {
            assert_eq!(call_kind(name), CallKind::Other, "{name}");
        }
    }
}
