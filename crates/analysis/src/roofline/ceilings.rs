//! The best ceiling that is known for each roof of a GPU.

use std::collections::BTreeMap;

use wavetap_counters::Product;
use wavetap_counters::metrics::{MetricSet, Output, Pairing, Value};
use wavetap_profile::units::figure;
use wavetap_profile::{Basis, Catalog, GpuId, Kept, Measured, Roof};
use wavetap_topology::{Gpu, HipOrdinal, Vendor};

use super::{Packing, Source};
use crate::metrics::properties::property;

/// The property for the mean clock of a GPU's kernels.
pub(super) const RUNNING_MHZ: &str = "running_mhz";

/// The roofs of one GPU.
#[derive(Default)]
pub(super) struct Ceilings {
    pub values: BTreeMap<Roof, f64>,
    pub sources: Vec<Source>,
    /// The data-sheet peaks. A kernel can exceed a benchmarked ceiling, but not these.
    pub peaks: BTreeMap<Roof, f64>,
    /// The peaks without packed instructions, for roofs whose counters count a packed instruction
    /// as a single operation.
    pub unpacked: BTreeMap<Roof, f64>,
    pub packing: BTreeMap<Roof, Packing>,
    /// The clock of the data-sheet roofs, if they were computed for the clock that the kernels ran
    /// at.
    pub running_mhz: Option<f64>,
}

/// What a GPU can do by its data sheet.
#[derive(Default)]
struct DataSheet {
    /// The product, its size and its clock.
    origin: String,
    peaks: BTreeMap<Roof, f64>,
    unpacked: BTreeMap<Roof, f64>,
}

impl Ceilings {
    /// `figures` are the GPU properties that were inferred from its counters.
    pub fn find(catalog: &Catalog, id: GpuId, kept: &Kept, figures: &BTreeMap<&str, f64>) -> Self {
        let (gpu, mut found) = (&catalog[id].gpu, Self::default());
        let in_profile = |id| catalog.ceilings.iter().filter(move |row| row.gpu == id);
        for row in in_profile(id).filter(|row| row.basis == Basis::Own) {
            found.offer(Basis::Own, row.hip, &row.source, [(row.roof, row.value)]);
        }
        for measured in kept.gpus.iter().filter(|measured| is_same_gpu(&measured.gpu, gpu)) {
            found.offer(Basis::Own, None, &when(measured), measured.ceilings.clone());
        }

        for row in in_profile(id).filter(|row| row.basis == Basis::SameModel) {
            found.offer(Basis::SameModel, row.hip, &row.source, [(row.roof, row.value)]);
        }
        for (other, _) in catalog.gpus().filter(|(_, other)| is_same_model(&other.gpu, gpu)) {
            for row in in_profile(other).filter(|row| row.basis == Basis::Own) {
                found.offer(Basis::SameModel, row.hip, &row.source, [(row.roof, row.value)]);
            }
        }
        for measured in kept.gpus.iter().filter(|measured| is_same_model(&measured.gpu, gpu)) {
            let key = measured.gpu.key().map(|key| format!("{key}, ")).unwrap_or_default();
            let origin = key + &when(measured);
            found.offer(Basis::SameModel, None, &origin, measured.ceilings.clone());
        }

        if let Some(DataSheet { origin, peaks, unpacked }) = data_sheet(catalog, id, figures) {
            found.offer(Basis::DataSheet, None, &origin, peaks.clone());
            (found.peaks, found.unpacked) = (peaks, unpacked);
        }
        Self { running_mhz: figures.get(RUNNING_MHZ).copied(), ..found }
    }

    /// Converts a roof to `packing`, whether its value was for packed or for unpacked instructions.
    pub fn pack(&mut self, roof: Roof, packing: Packing) {
        /// A benchmark without packed instructions exceeds the unpacked peak by less than this
        /// factor.
        const MARGIN: f64 = 1.1;
        let Some(unpacked) = self.unpacked.get(&roof) else { return };
        for value in
            [&mut self.values, &mut self.peaks].into_iter().filter_map(|it| it.get_mut(&roof))
        {
            *value *= match (*value > MARGIN * unpacked, packing) {
                (true, Packing::Unpacked) => 0.5,
                (false, Packing::Packed) => 2.0,
                _ => 1.0,
            };
        }
        self.packing.insert(roof, packing);
    }

    /// The ceilings and the peaks for a kernel that ran at `mhz`.
    pub fn at_clock(&self, mhz: Option<f64>) -> [BTreeMap<Roof, f64>; 2] {
        let factor = mhz.zip(self.running_mhz).map_or(1.0, |(own, usual)| own / usual);
        let is_clocked =
            |roof: Roof, value: f64| roof != Roof::Hbm && self.peaks.get(&roof) == Some(&value);
        let scaled = |(roof, value): (&Roof, &f64)| {
            (*roof, if is_clocked(*roof, *value) { value * factor } else { *value })
        };
        [&self.values, &self.peaks].map(|roofs| roofs.iter().map(scaled).collect())
    }

    /// Uses `values` for the roofs that have no ceiling yet.
    fn offer(
        &mut self,
        basis: Basis,
        hip: Option<HipOrdinal>,
        origin: &str,
        values: impl IntoIterator<Item = (Roof, f64)>,
    ) {
        let description = match basis {
            Basis::Own => format!("measured on this GPU: {origin}"),
            Basis::SameModel => format!("measured on a GPU of the same model: {origin}"),
            Basis::DataSheet => format!("from the data sheet: {origin}"),
        };
        for (roof, value) in values {
            if value > 0.0 && value.is_finite() && !self.values.contains_key(&roof) {
                self.values.insert(roof, value);
                match self.sources.iter_mut().find(|source| source.description == description) {
                    Some(source) => source.roofs.push(roof),
                    None => {
                        let description = description.clone();
                        self.sources.push(Source { basis, hip, description, roofs: vec![roof] });
                    }
                }
            }
        }
    }
}

/// A GPU's peaks by its data sheet.
pub fn peaks(catalog: &Catalog, id: GpuId) -> BTreeMap<Roof, f64> {
    data_sheet(catalog, id, &BTreeMap::new()).unwrap_or_default().peaks
}

/// The peaks of one compute unit of the GPU's architecture. Their ratios hold for any product.
pub fn unit_peaks(catalog: &Catalog, id: GpuId) -> BTreeMap<Roof, f64> {
    let unit = BTreeMap::from([("cu_per_gpu", 1.0), ("max_sclk", 1000.0)]);
    data_sheet(catalog, id, &unit).unwrap_or_default().peaks
}

fn when(measured: &Measured) -> String {
    format!("by --measure on {}", measured.date.split('T').next().unwrap_or_default())
}

/// A PCI address is not enough, since other hosts have the same addresses. Nor is a UUID, which
/// dies may share.
fn is_same_gpu(one: &Gpu, other: &Gpu) -> bool {
    fn agree<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> Option<bool> {
        Some(one.as_ref()? == other.as_ref()?)
    }
    let at_one_address = agree(&one.pci, &other.pci);
    let on_one_host = agree(&one.host, &other.host);
    let by_place = at_one_address == Some(true) && on_one_host == Some(true);
    agree(&one.uuid, &other.uuid).unwrap_or(by_place)
        && one.partition == other.partition
        && [at_one_address, agree(&one.arch, &other.arch)].iter().all(|it| *it != Some(false))
        && agree(&one.compute_units, &other.compute_units) != Some(false)
}

fn is_same_model(one: &Gpu, other: &Gpu) -> bool {
    let model = |gpu: &Gpu| Some((gpu.name.clone()?, gpu.arch.clone()?, gpu.compute_units?));
    model(one).is_some_and(|one| Some(one) == model(other))
}

/// The data-sheet peaks, for the GPU's own size and clock if the profile has those.
fn data_sheet(catalog: &Catalog, id: GpuId, figures: &BTreeMap<&str, f64>) -> Option<DataSheet> {
    let gpu = &catalog[id].gpu;
    let arch = gpu.arch.as_deref()?;
    let own = |name: &str| property(catalog, id, name).or_else(|| figures.get(name).copied());
    let product = Product::find(arch, gpu.name.as_deref(), property(catalog, id, "cu_per_gpu"));
    let known = |name: &str| match name {
        // A partition has its product's name, but only some of its CUs.
        "cu_per_gpu" if gpu.partition.is_some() => own(name),
        _ => own(name).or_else(|| product?.property(name)),
    };
    let set = MetricSet::for_arch(arch)?;
    let [peaks, unpacked] = ["peak.", "unpacked."].map(|prefix| {
        let (roofs, program) = set.compile_terms(prefix, Pairing::Levels, &known);
        let peak = |(roof, output): (&&str, &Output)| match output.value {
            Value::Overall(step) => {
                Some((Roof::from_word(roof)?, program.overall(step, &|_| None)?))
            }
            _ => None,
        };
        roofs.iter().zip(&program.outputs).filter_map(peak).collect()
    });

    let units = if gpu.vendor == Some(Vendor::Nvidia) { "SMs" } else { "CUs" };
    let size = known("cu_per_gpu").map(|count| format!(", {} {units}", figure(count)));
    let clock = own("device__attribute_clock_rate").map(|khz| khz / 1e3).or(known("max_sclk"));
    let running =
        own(RUNNING_MHZ).map(|mhz| format!(" at the {} MHz that the kernels ran at", figure(mhz)));
    let clock = running.or(clock.map(|mhz| format!(" at {} MHz", figure(mhz))));
    let name = match product.map(|product| product.name) {
        Some(name) if gpu.name.as_ref().is_some_and(|own| own.contains(name)) => name.to_owned(),
        Some(name) => format!("{arch} as in {name}"),
        None => arch.to_owned(),
    };
    Some(DataSheet {
        origin: [Some(name), size, clock].into_iter().flatten().collect(),
        peaks,
        unpacked,
    })
}
