//! Reads rocprofv3's `agent_info.csv`: the KFD properties of each node that it could read.

use std::collections::HashMap;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::{Node, assemble};
use crate::{FormatError, KfdNode, LogicalNode, Machine, RuntimeNode, Source};

const REQUIRED_COLUMNS: [&str; 4] = ["node_id", "cpu_cores_count", "simd_count", "location_id"];

/// The columns that identify a GPU, and so must be exact. The 64-bit columns are not listed, since
/// a spreadsheet may round them.
const EXACT_COLUMNS: [&str; 8] = [
    "logical_node_id",
    "domain",
    "gpu_id",
    "drm_render_minor",
    "device_id",
    "gfx_target_version",
    "simd_per_cu",
    "capability",
];

impl Machine {
    /// Reads the text of an `agent_info.csv`.
    pub fn from_agent_info(text: &str) -> Result<Self, FormatError> {
        let mut nodes: Vec<Node> = Vec::new();
        for row in rows(text)? {
            let node = row.to_node()?;
            if nodes.last().is_some_and(|last| last.id == node.id) {
                return Err(row.damaged(format!("node {} is listed twice", node.id)));
            }
            nodes.push(node);
        }
        let renumbered = nodes.iter().any(|n| n.logical_node.is_some_and(|id| id.0 != n.id.0));
        let mut machine = assemble(nodes, Source::AgentInfo);
        if renumbered {
            machine.warnings.push(
                "a cgroup hid some GPUs from rocprofv3; they are not listed, and indices count the others only"
                    .to_owned(),
            );
        }
        Ok(machine)
    }
}

struct AgentRow {
    line: usize,
    /// By column name in lower case.
    cells: HashMap<String, String>,
}

/// The rows under the header, in node order. A spreadsheet may have changed the separator, or put
/// a title above.
fn rows(text: &str) -> Result<Vec<AgentRow>, FormatError> {
    let is_header = |line: &str| {
        let line = line.to_ascii_lowercase().replace(' ', "_");
        line.contains("node_id") && line.contains("agent_type")
    };
    let header =
        text.split(['\n', '\r']).find(|line| is_header(line)).ok_or(FormatError::Unrecognised)?;
    let (above, table) = text.split_at(text.find(header).unwrap_or(0));
    let header_line = above.matches('\n').count() + 1;
    let separator = [b',', b';', b'\t', b'|']
        .into_iter()
        .max_by_key(|separator| header.bytes().filter(|byte| byte == separator).count());
    let mut records = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .delimiter(separator.unwrap_or(b','))
        .from_reader(table.as_bytes())
        .into_records()
        .flatten();
    let header = records.next().unwrap_or_default();
    let columns: Vec<_> = header.iter().map(|name| name.to_lowercase().replace(' ', "_")).collect();
    let damaged = |line, problem| Err(FormatError::Damaged { line, problem });
    if let Some(name) = REQUIRED_COLUMNS.iter().find(|name| !columns.iter().any(|c| c == *name)) {
        return damaged(header_line, format!("the header has no column {name}"));
    }

    let named_columns = columns.iter().rposition(|name| !name.is_empty()).unwrap_or(0) + 1;
    let mut rows = Vec::new();
    for record in records.filter(|record: &StringRecord| record.iter().any(|cell| !cell.is_empty()))
    {
        let line = header_line + record.position().map_or(0, |at| at.line() as usize - 1);
        // Editors drop empty cells from the end of a row, and a CPU's last cell is empty.
        if record.len() + 1 < named_columns {
            return damaged(
                line,
                format!("expected {named_columns} cells, found {}", record.len()),
            );
        }
        let cells = columns.iter().cloned().zip(record.iter().map(str::to_owned)).collect();
        rows.push(AgentRow { line, cells });
    }
    if rows.is_empty() {
        return damaged(header_line, "there are no agents under the header".to_owned());
    }
    rows.sort_by_key(|row| row.number("node_id"));
    Ok(rows)
}

impl AgentRow {
    fn to_node(&self) -> Result<Node, FormatError> {
        let exact = |name: &str| {
            let Some(cell) = self.cells.get(name) else { return Ok(None) };
            let problem = || format!("expected a whole number for {name}, found {cell:?}");
            whole_number::<u32>(cell).map(Some).ok_or_else(|| self.damaged(problem()))
        };
        for name in REQUIRED_COLUMNS.iter().chain(&EXACT_COLUMNS) {
            exact(name)?;
        }
        let id = exact("node_id")?.ok_or_else(|| self.damaged("the row has no node_id".into()))?;
        let logical = exact("logical_node_id")?;
        Ok(Node {
            logical_node: logical.map(LogicalNode),
            runtime_node: logical.map(RuntimeNode),
            name: self.cells.get("product_name").filter(|name| !name.is_empty()).cloned(),
            ..Node::from_properties(KfdNode(id), |name| self.number(name))
        })
    }

    fn number(&self, name: &str) -> Option<u64> {
        whole_number(self.cells.get(name)?)
    }

    fn damaged(&self, problem: String) -> FormatError {
        FormatError::Damaged { line: self.line, problem }
    }
}

/// pandas writes 8 as `8.0`. An exponent is refused, since digits are then likely to be lost.
fn whole_number<T: std::str::FromStr>(cell: &str) -> Option<T> {
    cell.strip_suffix(".0").unwrap_or(cell).parse().ok()
}
