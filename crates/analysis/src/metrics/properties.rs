//! The GPU properties that formulas need. Every view takes them from here.

use wavetap_codeobj::{Occupancy, Resources};
use wavetap_counters::Product;
use wavetap_profile::{Catalog, GpuId};

/// The channels of L2 on one die of an MI300 or MI350.
const CHANNELS_OF_DIE: f64 = 16.0;

/// A property as the profile gives it, corrected if the GPU's other properties contradict it.
pub(crate) fn property(catalog: &Catalog, gpu: GpuId, name: &str) -> Option<f64> {
    corrected(catalog, gpu, name).or(catalog.property(gpu, name)).or_else(|| {
        let device = &catalog[gpu].gpu;
        match name {
            "cu_per_gpu" => device.compute_units.filter(|count| *count > 0).map(f64::from),
            "max_waves_per_cu" => {
                let arch = device.arch.as_deref().filter(|arch| arch.starts_with("sm_"))?;
                let any = Resources { vgprs: Some(1), ..Resources::default() };
                Some(Occupancy::of(arch, &any)?.most_waves_per_cu.into())
            }
            // The data sheet's, if the profile names the product but not its memory clock.
            "hbm_bw" if catalog.property(gpu, "max_mclk").is_none() => {
                let arch = device.arch.as_deref().filter(|arch| arch.starts_with("gfx"))?;
                let model = device.name.as_deref().filter(|_| device.partition.is_none())?;
                let product = Product::find(arch, Some(model), None)?;
                model.contains(product.name).then(|| product.property(name))?
            }
            _ => None,
        }
    })
}

/// The properties that [`corrected`] may replace.
pub(super) const CORRECTABLE: [&str; 3] = ["num_xcd", "total_l2_chan", "hbm_bw"];

/// For a product that rocprof-compute does not know, it reports the properties of one die but the
/// CU count of the whole GPU. Returns the value for the whole GPU in that case.
pub(super) fn corrected(catalog: &Catalog, gpu: GpuId, name: &str) -> Option<f64> {
    let stated = catalog.property(gpu, CORRECTABLE.iter().find(|own| **own == name)?)?;
    let (device, cus) = (&catalog[gpu].gpu, property(catalog, gpu, "cu_per_gpu")?);
    let arch = device.arch.as_deref()?;
    let cus_of_die = match arch {
        "gfx940" | "gfx941" | "gfx942" => 38.0,
        "gfx950" => 32.0,
        _ => return None,
    };
    let dies = (cus / cus_of_die).ceil();
    (catalog.property(gpu, "num_xcd")? < dies).then_some(())?;
    let least = match name {
        "num_xcd" => dies,
        "total_l2_chan" => dies * CHANNELS_OF_DIE,
        _ => Product::find(arch, device.name.as_deref(), Some(cus))?.property(name)?,
    };
    (stated < least).then_some(least)
}

/// How messages name a property.
pub(super) fn described(name: &str) -> String {
    let words = match name {
        "max_sclk" => "the shader clock",
        "max_mclk" => "the memory clock",
        "cu_per_gpu" => "the number of CUs",
        "se_per_gpu" => "the number of shader engines",
        "num_xcd" => "the number of XCDs",
        "num_hbm_channels" => "the number of memory channels",
        "total_l2_chan" => "the number of L2 channels",
        "hbm_bw" => "the peak HBM bandwidth in GB/s",
        "max_waves_per_cu" => "the number of wave slots",
        _ => return name.to_owned(),
    };
    format!("{words} ({name})")
}
