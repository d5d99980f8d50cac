//! What `ncu --csv` prints. The raw page has a row for each launch under a row of units, and the
//! details page a row for each launch and metric.

use std::collections::BTreeMap;

use wavetap_profile::{CountedDispatch, Dispatch, Finding, Lane, Process, Severity};
use wavetap_topology::{Gpu, PciAddress, Vendor};

use super::nsight_metrics::{Gathered, Metrics, Name, power_of_ten};
use super::table::{Column, Row, Shape, Table, TextId, Texts, simplified};
use crate::frame::{DeviceId, Import, Stop};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Metric {
    Duration,
    Registers,
    StaticShared,
    DynamicShared,
    Block,
    Grid,
    Stream,
    Device,
    Major,
    Minor,
    Processors,
    Memory,
    PciDomain,
    PciBus,
    PciDevice,
}

/// Each metric's name, and its label on the details page, without marks and in lower case.
const METRICS: [(Metric, &[&str]); 15] = [
    (Metric::Duration, &["gputimedurationsum", "duration", "gputimedurationavg"]),
    (Metric::Registers, &["launchregistersperthread", "registersperthread"]),
    (Metric::StaticShared, &["launchsharedmemperblockstatic", "staticsharedmemoryperblock"]),
    (Metric::DynamicShared, &["launchsharedmemperblockdynamic", "dynamicsharedmemoryperblock"]),
    (Metric::Block, &["launchblocksize", "blocksize"]),
    (Metric::Grid, &["launchgridsize", "gridsize"]),
    (Metric::Stream, &["stream"]),
    (Metric::Device, &["device", "deviceattributedeviceindex"]),
    (Metric::Major, &["deviceattributecomputecapabilitymajor"]),
    (Metric::Minor, &["deviceattributecomputecapabilityminor"]),
    (Metric::Processors, &["deviceattributemultiprocessorcount", "sms"]),
    (Metric::Memory, &["deviceattributetotalmemory"]),
    (Metric::PciDomain, &["deviceattributepcidomainid"]),
    (Metric::PciBus, &["deviceattributepcibusid"]),
    (Metric::PciDevice, &["deviceattributepcideviceid"]),
];

/// What one row says of a launch.
struct Launch {
    /// Its number, and its process id.
    id: (u64, Option<u32>),
    kernel: TextId,
    /// The program, the host, the compute capability and the product.
    texts: [Option<TextId>; 4],
    /// In threads, and in blocks.
    block: Option<[u64; 3]>,
    grid: Option<[u64; 3]>,
    metrics: BTreeMap<Metric, u64>,
    /// All its metrics, if counters are wanted.
    values: Vec<(Name, f64)>,
}

pub fn read(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let column = |name: &str| table.header.column(&[name]);
    let (id, pid, kernel) = (column("id"), column("processid"), column("kernelname"));
    let (block, grid) = (column("blocksize"), column("gridsize"));
    let texts = ["processname", "hostname", "cc", "deviceattributedisplayname"].map(column);
    let (metric, unit, value) = (column("metricname"), column("metricunit"), column("metricvalue"));
    let shape = Shape { name: None, fewest_cells: value.map(|value| value + 1) };
    let all_columns = 0..table.header.names().len();
    let row_of_units = table.first_rows(shape, |row| {
        let are_whole = all_columns.clone().map(|column| counts_whole(&row.str(Some(column))));
        row.str(id).is_empty().then(|| are_whole.collect::<Vec<_>>())
    });
    let table = &table.in_its_locale(shape, import, |row, column| match row_of_units.first() {
        Some(are_whole) => are_whole[column],
        None => counts_whole(&row.str(unit)),
    });
    let columns = METRICS.map(|(metric, names)| (metric, table.header.column(names)));
    let units = table.first_rows(shape, |row| {
        row.str(id).is_empty().then(|| columns.map(|(_, column)| power_of_ten(&row.str(column))))
    });
    let powers = units.first().copied().unwrap_or_default();

    let wanted = import.wants_counters().then(|| Metrics::of(table, shape));
    let mut launches = Launches::default();
    let outcome = table.read(
        import,
        shape,
        |row| {
            let id = (row.integer(id)?, row.integer(pid));
            let named = metric.map(|_| simplified(row.bytes(metric))).unwrap_or_default();
            let named = METRICS.iter().find(|(_, names)| names.contains(&named.as_str()));
            let named = named.map(|(metric, _)| ((*metric, value), power_of_ten(&row.str(unit))));
            let measure =
                |((metric, column), power)| Some((metric, row.measurement(column, power)?));
            Some(Launch {
                id,
                metrics: columns.into_iter().zip(powers).chain(named).filter_map(measure).collect(),
                values: wanted.as_ref().map(|metrics| metrics.read(row)).unwrap_or_default(),
                kernel: row.text(kernel),
                texts: texts.map(|column| row.optional_text(column)),
                block: dimensions(row, block),
                grid: dimensions(row, grid),
            })
        },
        |import, texts, launch| {
            launches.counters.learn(table, import, texts, &launch.values);
            launches.add(launch, texts);
        },
    );
    launches.import(import);
    outcome
}

/// Launches in the order of the file, each with its texts: the kernel's name, then the others.
#[derive(Default)]
struct Launches {
    all: Vec<(Launch, String, [Option<String>; 4])>,
    by_id: BTreeMap<(u64, Option<u32>), usize>,
    counters: Gathered,
}

impl Launches {
    fn add(&mut self, launch: Launch, texts: &Texts) {
        let index = *self.by_id.entry(launch.id).or_insert(self.all.len());
        match self.all.get_mut(index) {
            Some((known, ..)) => {
                known.metrics.extend(launch.metrics);
                known.values.extend(launch.values);
            }
            None => {
                let others =
                    launch.texts.map(|text| Some(texts.get(text?)).filter(|it| !it.is_empty()));
                let kernel = texts.get(launch.kernel);
                self.all.push((launch, kernel, others));
            }
        }
    }

    fn import(mut self, import: &mut Import<'_, '_>) {
        let mut time = 0_i64;
        for (launch, kernel, [command, host, capability, product]) in self.all {
            // ncu calls the machine that it runs on by its loopback address.
            let host = host.filter(|host| !["127.0.0.1", "localhost"].contains(&host.as_str()));
            let process =
                import.process(Process { pid: launch.id.1, host, command, ..Process::default() });
            let device = launch.number(Metric::Device);
            let id = device.map_or(DeviceId::Unstated, DeviceId::Visible);
            let gpu = import.gpu(
                process,
                id,
                &device.unwrap_or(0).to_string(),
                &launch.gpu(capability, product),
            );
            let duration =
                launch.metrics.get(&Metric::Duration).and_then(|it| i64::try_from(*it).ok());
            let start_ns = duration.map(|_| time);
            time = time.saturating_add(duration.unwrap_or(0));
            let lane = Lane { gpu, process, stream: launch.number(Metric::Stream), queue: None };
            let (kernel, end_ns) = (import.kernel_name(&kernel), duration.map(|_| time));
            let dispatch = Dispatch { lane, kernel, start_ns, end_ns, ..launch.sizes() };
            import.add_dispatch(dispatch);
            let row = CountedDispatch { number: launch.id.0, dispatch };
            self.counters.add(import, row, &launch.values);
        }
        import.add_readings(self.counters.readings);
        if time > 0 {
            let message = "Nsight Compute gives how long each kernel took and not when it ran, so its \
                           kernels are laid end to end. Only their durations mean anything.";
            import.report(Finding::new(Severity::Info, "durations_only", message));
        }
    }
}

impl Launch {
    fn number(&self, metric: Metric) -> Option<u32> {
        (*self.metrics.get(&metric)?).try_into().ok()
    }

    fn sizes(&self) -> Dispatch {
        let axes = |axes: Option<[u64; 3]>, product| {
            axes.map_or([self.metrics.get(&product).copied(), None, None], |axes| axes.map(Some))
        };
        let (block, grid) = (axes(self.block, Metric::Block), axes(self.grid, Metric::Grid));
        let shared = self.number(Metric::StaticShared).zip(self.number(Metric::DynamicShared));
        Dispatch {
            grid: [0, 1, 2].map(|axis| grid[axis]?.checked_mul(block[axis]?)),
            workgroup: block.map(|size| size?.try_into().ok()),
            lds_bytes: shared.and_then(|(fixed, dynamic)| fixed.checked_add(dynamic)),
            vgprs: self.number(Metric::Registers),
            ..Dispatch::default()
        }
    }

    fn gpu(&self, capability: Option<String>, name: Option<String>) -> Gpu {
        let version = self.number(Metric::Major).zip(self.number(Metric::Minor));
        // A spreadsheet makes 9 of 9.0.
        let written = capability.and_then(|text| {
            let (major, minor) = text.split_once(['.', ',']).unwrap_or((&text, "0"));
            major.parse().ok().zip(minor.get(..1)?.parse().ok())
        });
        let pci = || {
            let (bus, device) = (self.number(Metric::PciBus)?, self.number(Metric::PciDevice)?);
            let domain = self.number(Metric::PciDomain)?;
            Some(PciAddress {
                domain,
                bus: bus.try_into().ok()?,
                device: device.try_into().ok()?,
                function: 0,
            })
        };
        Gpu {
            vendor: Some(Vendor::Nvidia),
            name,
            arch: version.or(written).map(|(major, minor)| format!("sm_{major}{minor}")),
            pci: pci(),
            compute_units: self.number(Metric::Processors),
            memory_bytes: self.metrics.get(&Metric::Memory).copied(),
            ..Gpu::default()
        }
    }
}

/// Whether ncu prints values in this unit without a fraction.
fn counts_whole(unit: &str) -> bool {
    ["", "ns", "nsecond", "byte", "byte/block", "inst", "sector", "request", "thread", "block"]
        .contains(&unit)
}

/// From `(256, 1, 1)`.
fn dimensions(row: &Row<'_, '_>, column: Column) -> Option<[u64; 3]> {
    let cell = row.str(column);
    let sizes = cell.trim_matches(['(', ')']).split(',').map(|size| size.trim().parse().ok());
    sizes.collect::<Option<Vec<_>>>()?.try_into().ok()
}
