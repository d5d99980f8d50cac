//! What `ncu --csv` prints. The raw page has a row for each launch under a row of units, and the
//! details page a row for each launch and metric.

use std::collections::BTreeMap;

use super::nsight_metrics::{Metrics, Name, Names, power_of_ten};
use super::table::{Column, CsvRow, Shape, Table, TextId, simplified};
use crate::formats::nsight_compute::{Launches, METRICS, Metric, ProfiledLaunch};
use crate::frame::{Import, Stop};

/// What one row says of a launch.
struct LaunchRow {
    /// Its number, and its process id.
    id: (u64, Option<u32>),
    kernel: TextId,
    /// The program, the host, the compute capability and the product.
    texts: [Option<TextId>; 4],
    /// The block size in threads, and the grid size in blocks.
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
    let (mut names, mut gathered, mut by_id) = (Names::default(), Vec::new(), BTreeMap::new());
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
            Some(LaunchRow {
                id,
                metrics: columns.into_iter().zip(powers).chain(named).filter_map(measure).collect(),
                values: wanted.as_ref().map(|metrics| metrics.read(row)).unwrap_or_default(),
                kernel: row.text(kernel),
                texts: texts.map(|column| row.optional_text(column)),
                block: dimensions(row, block),
                grid: dimensions(row, grid),
            })
        },
        |import, texts, row| {
            let index = *by_id.entry(row.id).or_insert_with(|| {
                let [command, host, capability, product] =
                    row.texts.map(|text| Some(texts.get(text?)).filter(|it| !it.is_empty()));
                let LaunchRow { id: (number, pid), block, grid, .. } = row;
                let kernel = texts.get(row.kernel);
                let (metrics, values) = Default::default();
                gathered.push(ProfiledLaunch {
                    number,
                    pid,
                    command,
                    host,
                    kernel,
                    capability,
                    product,
                    block,
                    grid,
                    metrics,
                    values,
                });
                gathered.len() - 1
            });
            let named = |(name, value)| (names.of(name, table, texts, import), value);
            gathered[index].values.extend(row.values.into_iter().map(named));
            gathered[index].metrics.extend(row.metrics);
        },
    );
    let mut launches = Launches::default();
    gathered.iter().for_each(|launch| _ = launches.add(launch, import));
    launches.finish(import);
    outcome
}

/// Whether ncu prints values in this unit without a fraction.
fn counts_whole(unit: &str) -> bool {
    ["", "ns", "nsecond", "byte", "byte/block", "inst", "sector", "request", "thread", "block"]
        .contains(&unit)
}

/// From `(256, 1, 1)`.
fn dimensions(row: &CsvRow<'_, '_>, column: Column) -> Option<[u64; 3]> {
    let cell = row.str(column);
    let sizes = cell.trim_matches(['(', ')']).split(',').map(|size| size.trim().parse().ok());
    sizes.collect::<Option<Vec<_>>>()?.try_into().ok()
}
