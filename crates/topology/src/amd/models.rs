//! What a PCI device id or a processor name says about an AMD GPU.

use crate::Features;

/// An Instinct accelerator. Saved topologies have no product names, and hosts have old lists.
#[derive(Clone, Copy, Debug)]
pub(super) struct Instinct {
    pub name: &'static str,
    /// Compute units of the whole device, on models that can be partitioned.
    pub whole_compute_units: Option<u32>,
    pub two_dies: bool,
    pub virtual_function: bool,
}

/// The ids are those of libdrm's `data/amdgpu.ids`.
pub(super) fn instinct(device_id: u16) -> Option<Instinct> {
    let (name, whole_compute_units) = match device_id {
        0x738c | 0x738e => ("AMD Instinct MI100", None),
        0x7408 => ("AMD Instinct MI250X", None),
        0x740c => ("AMD Instinct MI250X/MI250", None),
        0x740f => ("AMD Instinct MI210", None),
        0x7410 => ("AMD Instinct MI210 VF", None),
        0x74a0 => ("AMD Instinct MI300A", Some(228)),
        0x74a1 => ("AMD Instinct MI300X", Some(304)),
        0x74a2 | 0x74b6 => ("AMD Instinct MI308X", Some(80)),
        0x74a5 => ("AMD Instinct MI325X", Some(304)),
        0x74a8 => ("AMD Instinct MI308X HF", Some(80)),
        0x74a9 | 0x74bd => ("AMD Instinct MI300X HF", Some(304)),
        0x74b5 => ("AMD Instinct MI300X VF", Some(304)),
        0x74b9 => ("AMD Instinct MI325X VF", Some(304)),
        0x75a0 => ("AMD Instinct MI350X", Some(256)),
        0x75a3 => ("AMD Instinct MI355X", Some(256)),
        0x75b0 => ("AMD Instinct MI350X VF", Some(256)),
        0x75b3 => ("AMD Instinct MI355X VF", Some(256)),
        _ => return None,
    };
    Some(Instinct {
        name,
        whole_compute_units,
        two_dies: matches!(device_id, 0x7408 | 0x740c),
        virtual_function: matches!(device_id, 0x7410 | 0x74b0..=0x74bf | 0x75b0..=0x75bf),
    })
}

/// The name that a source gave, unless it is libdrm's placeholder and the model is known.
pub(super) fn product_name(given: Option<&str>, model: Option<Instinct>) -> Option<String> {
    let given = given.filter(|name| !matches!(*name, "" | "unknown"));
    let specific = given.filter(|name| *name != "AMD Radeon Graphics");
    specific.or(model.map(|model| model.name)).or(given).map(str::to_owned)
}

/// The chip name and the gfx target of a card from before Vega. Such cards are known by their chip
/// name.
fn old_chip(device_id: u16) -> Option<(&'static str, &'static str)> {
    Some(match device_id {
        0x1304..=0x131d => ("Kaveri", "gfx700"),
        0x67a0..=0x67bf => ("Hawaii", "gfx701"),
        0x9870..=0x9877 => ("Carrizo", "gfx801"),
        0x6920..=0x6939 => ("Tonga", "gfx802"),
        0x7300..=0x730f => ("Fiji", "gfx803"),
        0x67c0..=0x67df | 0x6fdf => ("Polaris10", "gfx803"),
        0x67e0..=0x67ff => ("Polaris11", "gfx803"),
        0x6980..=0x699f => ("Polaris12", "gfx803"),
        0x694c..=0x694f => ("VegaM", "gfx803"),
        _ => return None,
    })
}

/// `AMD Radeon R9 Fury Series (Fiji)`, or without a product `AMD Fiji`. Later cards keep their names.
pub(super) fn with_old_chip(product: Option<String>, device_id: Option<u16>) -> Option<String> {
    let Some((chip, _)) = device_id.and_then(old_chip) else { return product };
    Some(match product {
        Some(product) if product.contains(chip) => product,
        Some(product) => format!("{product} ({chip})"),
        None => format!("AMD {chip}"),
    })
}

/// `gfx90a` from 9, 0 and 10.
pub(crate) fn arch_name(major: u32, minor: u32, stepping: u32) -> String {
    format!("gfx{major}{minor:x}{stepping:x}")
}

/// The gfx target, for Linux kernels that do not report `gfx_target_version`. The ranges cover the
/// ids of `gfxip_lookup_table` in libhsakmt's `topology.c`.
pub(super) fn arch_of_old_device(device_id: u16) -> Option<&'static str> {
    Some(match device_id {
        0x6860..=0x687f => "gfx900",
        0x15d8 | 0x15dd => "gfx902",
        0x69a0..=0x69af => "gfx904",
        0x66a0..=0x66af => "gfx906",
        0x7388..=0x7390 => "gfx908",
        0x7408..=0x7410 => "gfx90a",
        0x15e7 | 0x1636 | 0x1638 | 0x164c => "gfx90c",
        0x7310..=0x731f => "gfx1010",
        0x7360..=0x7362 => "gfx1011",
        0x7340..=0x7347 => "gfx1012",
        0x73a0..=0x73bf => "gfx1030",
        0x73c0..=0x73df => "gfx1031",
        0x73e0..=0x73ff => "gfx1032",
        _ => old_chip(device_id)?.1,
    })
}

/// Whether some release of ROCr from 6.2 on has this processor in `core/runtime/isa.cpp`.
pub(crate) fn runtime_knows(arch: &str) -> bool {
    const KNOWN: &str = "700 701 702 801 802 803 805 810 900 902 904 906 908 909 90a 90c 940 941 \
        942 950 1010 1011 1012 1013 1030 1031 1032 1033 1034 1035 1036 1100 1101 1102 1103 1150 \
        1151 1152 1153 1200 1201";
    KNOWN.split(' ').any(|digits| arch.strip_prefix("gfx") == Some(digits))
}

/// Whether each process may choose its xnack state, by the kernel's `KFD_SUPPORT_XNACK_PER_PROCESS`.
pub(crate) fn has_xnack_per_process(arch: &str) -> bool {
    arch == "gfx90a" || can_be_partitioned(arch)
}

/// MI300 and later, which the driver can split into compute partitions.
pub(super) fn can_be_partitioned(arch: &str) -> bool {
    arch.starts_with("gfx94") || arch.starts_with("gfx95")
}

/// CDNA processors have no display engine.
pub(crate) fn is_compute_only(arch: &str) -> bool {
    matches!(arch, "gfx908" | "gfx90a") || can_be_partitioned(arch)
}

/// Keeps only the features that the processor supports, according to ROCr's `core/runtime/isa.cpp`.
pub(crate) fn features(arch: &str, sramecc: Option<bool>, xnack: Option<bool>) -> Features {
    let has_sramecc = arch == "gfx906" || is_compute_only(arch);
    let has_xnack = matches!(arch, "gfx801" | "gfx810")
        || arch.starts_with("gfx9")
        || arch.starts_with("gfx101");
    Features { sramecc: sramecc.filter(|_| has_sramecc), xnack: xnack.filter(|_| has_xnack) }
}
