//! The folder that Omniperf or rocprof-compute writes: `pmc_perf.csv` joins the passes that its
//! other tables hold one by one, and `sysinfo.csv` describes the host and its kind of GPU.

use std::collections::BTreeMap;

use wavetap_profile::{GpuId, Process};
use wavetap_topology::Gpu;

use super::dispatches::{Numbering, Places};
use super::table::{Header, Shape, Table, simplified};
use crate::frame::grouping::WORKLOAD_TOOL;
use crate::frame::{Claim, DeviceId, Holds, Import, Input, Richness};
use crate::json::Value;

/// Each GPU property, and its name in Omniperf 1.x or a later rocprof-compute.
const PROPERTIES: [(&str, &str); 20] = [
    ("se_per_gpu", "numse"),
    ("cu_per_gpu", "numcu"),
    ("simd_per_cu", "numsimd"),
    ("sqc_per_gpu", "numsqc"),
    ("wave_size", "wavesize"),
    ("max_waves_per_cu", "maxwavespercu"),
    ("workgroup_max_size", "maxworkgroupsize"),
    ("max_sclk", "sclk"),
    ("max_mclk", "mclk"),
    ("cur_sclk", "cursclk"),
    ("cur_mclk", "curmclk"),
    ("total_l2_chan", "l2banks"),
    ("lds_banks_per_cu", "ldsbanks"),
    ("pipes_per_gpu", "numpipes"),
    ("num_xcd", "numxcd"),
    ("num_hbm_channels", "nummemorychannels"),
    ("hbm_bw", "hbmbw"),
    ("gpu_l1", "l1"),
    ("gpu_l2", "l2"),
    ("chip_id", "gpuchipid"),
];

/// The one row of `sysinfo.csv`, by column. It is empty if that file is not there.
#[derive(Default)]
pub struct Workload {
    cells: BTreeMap<String, String>,
    numbers: BTreeMap<String, f64>,
}

/// The claim for a table that holds a single pass.
pub fn claim_of_pass() -> Claim {
    let run = "pmc_perf".to_owned();
    Claim { tool: WORKLOAD_TOOL, run, holds: Holds::Kernels, richness: Richness::Counters }
}

/// Claims a table of kernels if it is part of a workload.
pub fn claim(table: &Table<'_>) -> Option<Claim> {
    let (input, header) = (table.input, &table.header);
    let is_in_workload =
        || ["sysinfo.csv", "pmc_perf.csv"].iter().any(|name| input.beside(name).is_some());
    let is_one_pass = |stem: &str| {
        // When PyTorch's operators are traced, each pass is copied under one of the last two
        // prefixes.
        [
            "pmc_perf_",
            "SQ_",
            "SQC_",
            "results_pmc_perf",
            "results_SQ",
            "ml_api_trace_",
            "torch_trace_",
        ]
        .iter()
        .any(|start| stem.starts_with(start))
    };
    let (run, richness) = match input.stem() {
        "pmc_perf" => ("pmc_perf", Richness::Table),
        stem if (stem == "timestamps" || is_one_pass(stem)) && is_in_workload() => {
            return Some(claim_of_pass());
        }
        // Only rocprof-compute drops the queue from rocprofv2's columns, or mixes in rocprof's.
        stem if header.has(&["gpuid", "gridsize"])
            && (header.has(&["obj"]) || !header.has(&["queueid"])) =>
        {
            (stem, Richness::Table)
        }
        _ => return None,
    };
    Some(Claim { tool: WORKLOAD_TOOL, run: run.to_owned(), holds: Holds::Kernels, richness })
}

impl Workload {
    /// Reads the `sysinfo.csv` in `folder`, which is relative to the folder of `input`.
    pub fn beside(input: &Input, folder: &str) -> Self {
        let read = || {
            let input = &input.beside(&format!("{folder}sysinfo.csv"))?;
            let is_header = |header: &Header| header.column(&["gpuarch", "gpusoc"]);
            let (header, _) = Header::find(&input.text_head(), &["gpu"], is_header)?;
            let table = Table { input, header };
            let names = table.header.names().iter().enumerate();
            let rows = table.first_rows(Shape::default(), |row| {
                let cells = names
                    .clone()
                    .map(|(column, name)| (name.clone(), row.str(Some(column)).into_owned()));
                let cells = cells.filter(|(_, cell)| !cell.is_empty()).collect();
                let number =
                    |(column, name): (usize, &String)| (name.clone(), row.value(Some(column)));
                Some(Self { cells, numbers: names.clone().map(number).collect() })
            });
            rows.into_iter().next()
        };
        read().unwrap_or_default()
    }

    /// From an object with the same columns.
    pub fn from_json(row: Value<'_>) -> Self {
        let cell = |(name, value): (&[u8], Value<'_>)| {
            Some((simplified(name), value.text().or_else(|| Some(value.real()?.to_string()))?))
        };
        let number = |(name, value): (&[u8], Value<'_>)| Some((simplified(name), value.real()?));
        Self {
            cells: row.members().filter_map(cell).collect(),
            numbers: row.members().filter_map(number).collect(),
        }
    }

    /// If `database` is a pass under a workload's `out`, gives `gpus` that workload's properties
    /// and roofline ceilings.
    pub fn describe_gpus_of_pass(
        database: &Input,
        gpus: &[(DeviceId, GpuId)],
        import: &mut Import<'_, '_>,
    ) {
        let is_workload =
            |folder: &&str| database.beside(&format!("{folder}sysinfo.csv")).is_some();
        let Some(folder) = ["../../", "../../../"].into_iter().find(is_workload) else { return };
        for (name, value) in Self::beside(database, folder).properties() {
            gpus.iter().for_each(|(_, gpu)| import.catalog().add_property(*gpu, name, value));
        }
        super::ceilings::add(database.beside(&format!("{folder}roofline.csv")), import, gpus);
    }

    /// What `GPU_ID` means depends on the profiler that rocprof-compute drove, which shows in the
    /// columns, and for rocprof on the release of ROCm.
    pub fn numbering(&self, header: &Header) -> Numbering {
        let release = self.get(&["rocmversion", "hostrocmver"]).and_then(|version| {
            let mut numbers = version.split(['.', '-']).map(|number| number.parse::<u32>().ok());
            Some((numbers.next()??, numbers.next()??))
        });
        match release {
            // Taken as it is from rocprofv3's database (`rocpd_data.py`).
            _ if header.has(&["countername"]) => Numbering::Node,
            // Rewritten from rocprofv3's tables (`utils.py`).
            _ if header.has(&["kernelid"]) => Numbering::Ordinal,
            _ if !header.has(&["obj"]) => Numbering::Node,
            Some(release) if release < (5, 4) => Numbering::Ordinal,
            Some(_) => Numbering::Node,
            None if header.has(&["fbar"]) => Numbering::Ordinal,
            None => Numbering::Node,
        }
    }

    /// Adds what is known of the run, its process and its GPU.
    pub fn describe(&self, import: &mut Import<'_, '_>, places: &mut Places) {
        let command = self.get(&["command"]);
        import.run().command.clone_from(&command);
        places.process = Process {
            host: self.get(&["hostname"]),
            command,
            runtimes: self
                .get(&["rocmversion", "hostrocmver"])
                .map(|version| format!("ROCm {version}")),
            ..Process::default()
        };
        // The model may carry a stepping, as in `MI300X_A1`.
        let model = self.get(&["gpumodel", "name"]).map(|model| model.to_uppercase());
        let model = model.as_deref().and_then(|model| model.split('_').next());
        places.gpu = Gpu {
            name: model
                .filter(|model| model.starts_with("MI"))
                .map(|model| format!("AMD Instinct {model}")),
            arch: self.get(&["gpuarch", "gpusoc"]),
            compute_units: self.get(&["cupergpu", "numcu"]).and_then(|count| count.parse().ok()),
            ..places.gpu.clone()
        };
        places.properties = self.properties();
    }

    fn properties(&self) -> Vec<(&'static str, f64)> {
        let property = |(name, other): (&'static str, &str)| {
            let own = self.numbers.get(&simplified(name.as_bytes()));
            Some((name, *own.or_else(|| self.numbers.get(other))?))
        };
        PROPERTIES.into_iter().filter_map(property).collect()
    }

    fn get(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.cells.get(*name)).cloned()
    }
}
