//! The metrics in Nsight Compute's tables, under NVIDIA's names and in base units.

use rustc_hash::FxHashMap;
use wavetap_profile::NameId;

use super::table::{Column, CsvRow, Shape, Table, TextId, Texts};
use crate::frame::Import;

/// The details page's labels, and the metrics that its sections show under them.
/// "Issue Slots Busy" is left out: some releases count active cycles for it, and others all.
#[rustfmt::skip]
const LABELS: [(&str, &str); 32] = [
    ("Duration", "gpu__time_duration.sum"),
    ("Elapsed Cycles", "gpc__cycles_elapsed.max"),
    ("SM Frequency", "gpc__cycles_elapsed.avg.per_second"),
    ("DRAM Frequency", "dram__cycles_elapsed.avg.per_second"),
    ("SM Active Cycles", "sm__cycles_active.avg"),
    ("Compute (SM) Throughput", "sm__throughput.avg.pct_of_peak_sustained_elapsed"),
    ("Compute (SM) [%]", "sm__throughput.avg.pct_of_peak_sustained_elapsed"),
    ("Memory Throughput", "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"),
    ("Memory [%]", "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"),
    ("DRAM Throughput", "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"),
    ("L1/TEX Cache Throughput", "l1tex__throughput.avg.pct_of_peak_sustained_active"),
    ("L2 Cache Throughput", "lts__throughput.avg.pct_of_peak_sustained_elapsed"),
    ("L1/TEX Hit Rate", "l1tex__t_sector_hit_rate.pct"),
    ("L2 Hit Rate", "lts__t_sector_hit_rate.pct"),
    ("Achieved Occupancy", "sm__warps_active.avg.pct_of_peak_sustained_active"),
    ("Theoretical Occupancy", "sm__maximum_warps_per_active_cycle_pct"),
    ("Executed Ipc Active", "sm__inst_executed.avg.per_cycle_active"),
    ("Executed Ipc Elapsed", "sm__inst_executed.avg.per_cycle_elapsed"),
    ("Block Limit Registers", "launch__occupancy_limit_registers"),
    ("Block Limit Shared Mem", "launch__occupancy_limit_shared_mem"),
    ("Block Limit Warps", "launch__occupancy_limit_warps"),
    ("Block Limit SM", "launch__occupancy_limit_blocks"),
    ("# SMs", "launch__sm_count"),
    ("Waves Per SM", "launch__waves_per_multiprocessor"),
    ("Avg. Active Threads Per Warp", "smsp__thread_inst_executed_per_inst_executed.ratio"),
    ("Executed Instructions", "smsp__inst_executed.sum"),
    // The labels of the 2020 releases.
    ("Memory Frequency", "dram__cycles_elapsed.avg.per_second"),
    ("SM [%]", "sm__throughput.avg.pct_of_peak_sustained_elapsed"),
    ("SOL FB", "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"),
    ("SOL DRAM", "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"),
    ("SOL L1/TEX Cache", "l1tex__throughput.avg.pct_of_peak_sustained_active"),
    ("SOL L2 Cache", "lts__throughput.avg.pct_of_peak_sustained_elapsed"),
];

/// Where a table has its metrics.
pub struct Metrics {
    /// On the raw page, each column with the power of ten of its unit.
    columns: Vec<(usize, i32)>,
    /// On the details page, the columns of the name, the unit and the value.
    details: [Column; 3],
}

/// How a table names a metric.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name {
    Column(usize),
    Label(TextId),
    /// A label, with a unit of bytes a second. "Memory Throughput" is also a percentage.
    Bandwidth(TextId),
}

impl Metrics {
    pub fn of(table: &Table<'_>, shape: Shape) -> Self {
        let (header, id) = (&table.header, table.header.column(&["id"]));
        let metrics: Vec<_> =
            (0..header.names().len()).filter(|at| header.written(*at).contains("__")).collect();
        let units = table.first_rows(shape, |row| {
            let powers = metrics.iter().map(|at| power_of_ten(&row.str(Some(*at))));
            row.str(id).is_empty().then(|| powers.collect::<Vec<_>>())
        });
        let powers = units.into_iter().next().unwrap_or_else(|| vec![0; metrics.len()]);
        Self {
            columns: metrics.into_iter().zip(powers).collect(),
            details: ["metricname", "metricunit", "metricvalue"].map(|it| header.column(&[it])),
        }
    }

    /// The metrics of a row that have numeric values.
    pub fn read(&self, row: &mut CsvRow<'_, '_>) -> Vec<(Name, f64)> {
        let [name, unit, value] = self.details;
        let unit = row.str(unit);
        let label = row.optional_text(name).map(|label| match unit.contains("byte/s") {
            true => Name::Bandwidth(label),
            false => Name::Label(label),
        });
        let own = |&(at, power)| Some((Name::Column(at), row.real(Some(at), power)?));
        let named = label.zip(row.real(value, power_of_ten(&unit)));
        self.columns.iter().filter_map(own).chain(named).collect()
    }
}

/// NVIDIA's names for the metrics of a table.
#[derive(Default)]
pub struct Names(FxHashMap<Name, NameId>);

impl Names {
    pub fn of(
        &mut self,
        name: Name,
        table: &Table<'_>,
        texts: &Texts,
        import: &mut Import<'_, '_>,
    ) -> NameId {
        *self.0.entry(name).or_insert_with(|| {
            let label = match name {
                Name::Column(column) => table.header.written(column).into_owned(),
                Name::Label(label) | Name::Bandwidth(label) => texts.get(label),
            };
            let known = LABELS.iter().find(|(own, _)| own.eq_ignore_ascii_case(&label));
            import.name(&match (name, known) {
                (Name::Bandwidth(_), Some(_)) => "dram__bytes.sum.per_second".to_owned(),
                (_, Some((_, metric))) => (*metric).to_owned(),
                (_, None) => metric_name(&label),
            })
        })
    }
}

/// Lower-cases a metric name, unless a unit and a group stand before it.
fn metric_name(written: &str) -> String {
    match written.split_once("__") {
        Some((unit, _)) if !unit.contains('.') => written.to_lowercase(),
        _ => written.to_owned(),
    }
}

/// The size of `unit` in base units, as a power of ten. The base units are the byte, the
/// nanosecond, and for rates the second. ncu's prefixes are all decimal.
pub fn power_of_ten(unit: &str) -> i32 {
    let nanoseconds = |unit: &str| match unit.trim_end_matches("econd") {
        "ns" => Some(0),
        "us" | "µs" => Some(3),
        "ms" => Some(6),
        "s" => Some(9),
        _ => None,
    };
    let prefix = |unit: &str| match unit.strip_suffix("byte").or(unit.strip_suffix("hz")) {
        Some("k") => 3,
        Some("m") => 6,
        Some("g") => 9,
        Some("t") => 12,
        Some("p") => 15,
        _ => 0,
    };
    let unit = unit.to_lowercase();
    let (above, below) = unit.split_once('/').unwrap_or((&unit, ""));
    let below = nanoseconds(below).map_or(prefix(below), |power| power - 9);
    nanoseconds(above).unwrap_or(prefix(above)) - below
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_come_to_bytes_nanoseconds_and_rates_a_second() {
        let units = ["usecond", "Kbyte/block", "Tbyte/s", "Ghz", "cycle/nsecond", "%/Kbyte", "%"];
        assert_eq!(units.map(power_of_ten), [3, 3, 12, 9, 9, -3, 0]);
    }
}
