//! Reads the files in `data/metrics`.

use super::family::Target;
use super::{Metric, MetricSet, Panel, Table, Unit};
use crate::expr::Expr;

const FILES: [&str; 13] = [
    include_str!("../../data/metrics/terms.txt"),
    include_str!("../../data/metrics/sol.txt"),
    include_str!("../../data/metrics/chart.txt"),
    include_str!("../../data/metrics/dispatch.txt"),
    include_str!("../../data/metrics/compute.txt"),
    include_str!("../../data/metrics/local_memory.txt"),
    include_str!("../../data/metrics/vector_memory.txt"),
    include_str!("../../data/metrics/l2.txt"),
    include_str!("../../data/metrics/diagnosis.txt"),
    include_str!("../../data/metrics/radeon.txt"),
    include_str!("../../data/metrics/gfx1250.txt"),
    include_str!("../../data/metrics/nvidia.txt"),
    include_str!("../../data/metrics/roofline.txt"),
];

const UNITS: [(&str, Unit); 10] = [
    ("vector", Unit::Vector),
    ("matrix", Unit::Matrix),
    ("fp64", Unit::Fp64),
    ("special", Unit::Special),
    ("scalar", Unit::Scalar),
    ("compute", Unit::Compute),
    ("lds", Unit::Lds),
    ("l1", Unit::L1),
    ("l2", Unit::L2),
    ("memory", Unit::Memory),
];

fn lines() -> impl Iterator<Item = &'static str> {
    FILES
        .iter()
        .flat_map(|file| file.lines())
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn heading(line: &'static str) -> Option<Table> {
    let (id, title) = line.strip_prefix('[')?.split_once(']')?;
    Some(Table { id, title: title.trim() })
}

pub(super) fn panels() -> Vec<Panel> {
    let mut panels: Vec<Panel> = Vec::new();
    for table in lines().filter_map(heading).filter(|table| !table.title.is_empty()) {
        match panels.last_mut() {
            Some(panel) if table.id.contains('.') => panel.tables.push(table),
            _ => panels.push(Panel { id: table.id, title: table.title, tables: Vec::new() }),
        }
    }
    for panel in panels.iter_mut().filter(|panel| panel.tables.is_empty()) {
        panel.tables.push(Table { id: panel.id, title: panel.title });
    }
    panels
}

pub(super) fn read(target: Target<'_>) -> Result<MetricSet, String> {
    let mut set = MetricSet::default();
    let (mut table, mut applies) = ("", false);
    for line in lines() {
        let at_line = |problem| format!("{problem}, in `{line}`");
        if let Some(opened) = heading(line) {
            table = opened.id;
        } else if let Some(words) = line.strip_prefix("for ") {
            applies = words.split(' ').any(|word| target.is(word));
        } else if applies && line.contains('|') {
            let mut metric = metric(line, table).map_err(at_line)?;
            metric.peer_name = metric.peer_name.filter(|_| target.is("cdna"));
            set.metrics.push(metric);
        } else if applies {
            let (name, text) = line.split_once(" = ").ok_or_else(|| at_line("no `=`".into()))?;
            if set.terms.insert(name, formula(text).map_err(at_line)?).is_some() {
                return Err(at_line("a second definition".into()));
            }
        }
    }
    let tables: Vec<_> = panels().into_iter().flat_map(|panel| panel.tables).collect();
    set.metrics.sort_by_cached_key(|metric| tables.iter().position(|it| it.id == metric.table));
    set.metrics = set.metrics.iter().map(|metric| completed(metric, &set)).collect();
    Ok(set)
}

fn formula(text: &str) -> Result<Expr, String> {
    text.parse().map_err(|error| format!("{error}"))
}

fn metric(line: &'static str, table: &'static str) -> Result<Metric, String> {
    let mut cells = line.split('|').map(str::trim);
    let [id, name, unit, text, peer_name, options] = [(); 6].map(|()| cells.next().unwrap_or(""));
    let panel = table.split_once('.').map_or(table, |(panel, _)| panel);
    let mut metric = Metric {
        panel,
        table,
        unit: unit.strip_suffix("/N").unwrap_or(unit),
        normalized: unit.ends_with("/N"),
        peer_name: Some(peer_name).filter(|name| !name.is_empty()),
        peak: (unit == "%").then_some(Expr::Number(100.0)),
        ..Metric::new(format!("{panel}.{id}").into(), name, formula(text)?)
    };
    for option in options.split_terminator(';').map(str::trim) {
        match option.split_once('=').unwrap_or((option, "")) {
            ("peak", text) => metric.peak = Some(formula(text)?),
            ("most", text) => metric.most = text.parse().map_err(|_| "no number after `most`")?,
            ("positive", _) => metric.positive = true,
            ("limit", text) => {
                let (word, what) = text.split_once(':').ok_or("no `:` in a limit")?;
                let unit = UNITS.iter().find(|(own, _)| *own == word).ok_or("no such unit")?;
                (metric.limit, metric.is_key) = (Some((unit.1, what)), true);
            }
            ("while_active", _) => metric.while_active = true,
            ("key", _) => metric.is_key = true,
            ("count", _) => metric.is_count = true,
            ("channels", _) => metric.per_channel = true,
            ("spread", _) => metric.spread = true,
            ("whole", _) => metric.whole = true,
            ("note", text) => metric.note = Some(text),
            _ => return Err(format!("no option `{option}`")),
        }
    }
    Ok(metric)
}

/// If a metric is an alias of another, fills in its empty name, unit and peak from the original.
fn completed(metric: &Metric, set: &MetricSet) -> Metric {
    let mut metric = metric.clone();
    let Expr::Name { name, .. } = &metric.formula else { return metric };
    let Some(original) = set.get(name).map(|it| completed(it, set)) else { return metric };
    if metric.name.is_empty() {
        metric.name = original.name;
    }
    if metric.unit.is_empty() {
        (metric.unit, metric.normalized) = (original.unit, original.normalized);
    }
    metric.is_count |= original.is_count;
    if metric.peak.is_none() {
        (metric.peak, metric.most) = (original.peak, original.most);
    }
    metric
}
