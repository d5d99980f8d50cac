//! The stored rows of a database that may be damaged or hostile.
//!
//! Tables are only scanned in storage order and looked up by row id. No view, trigger, index or
//! computed column of the file is ever run, so the work is bounded by the file's size.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::{ErrorCode, Row, Statement};
use rustc_hash::FxHashMap;

use super::cell::Cell;
use super::file::DatabaseFile;
use crate::frame::{Input, limits};

/// The rough size of an event row and the rows that it refers to. An exact count would need a scan.
const TYPICAL_ROW_BYTES: u64 = 128;
/// A row takes a pointer, a size, an id and a header. More rows than fit mean pages in a loop.
const SMALLEST_ROW_BYTES: u64 = 5;
/// How often a scan looks for the next readable row before it gives the table up.
const MOST_GAPS: usize = 10_000;

pub struct Database<'input> {
    pub input: &'input Input,
    /// For the progress bar.
    rows_seen: std::cell::Cell<u64>,

    file: DatabaseFile,
    tables: Vec<String>,
    /// For each damaged table, the first thing found wrong.
    damaged_tables: RefCell<BTreeMap<String, String>>,
}

struct Column {
    name: String,
    is_row_id: bool,
}

impl<'input> Database<'input> {
    pub fn open(mut file: DatabaseFile, input: &'input Input) -> rusqlite::Result<Self> {
        let connection = &file.connection;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, limits::STRING_BYTES as i32)?;
        connection.execute_batch("PRAGMA cell_size_check = ON")?;
        if let Err(problem) = connection.prepare("SELECT 1 FROM sqlite_master").map(drop) {
            if file.damage.is_empty() {
                file.damage.push(format!("its list of tables is corrupt{}", reason(&problem)));
            }
            // This setting makes SQLite continue with a truncated file or a partial schema.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        }
        // One transaction for all, or each look-up would start its own.
        connection.execute_batch("BEGIN")?;
        let tables = vec!["sqlite_master".to_owned()];
        let (rows_seen, damaged_tables) = Default::default();
        let mut database = Self { input, rows_seen, file, tables, damaged_tables };
        let mut tables = Vec::new();
        database.scan("sqlite_master", ["name", "sql"], |[name, sql]| {
            if sql.text().is_some_and(|sql| sql.starts_with("CREATE TABLE")) {
                tables.push(name.text()?.into_owned());
            }
            Some(())
        });
        database.tables = tables;
        Ok(database)
    }

    pub fn tables(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().map(String::as_str)
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables().any(|name| name.eq_ignore_ascii_case(table))
    }

    pub fn has_column(&self, table: &str, column: &str) -> bool {
        self.column_names(table).any(|name| name.eq_ignore_ascii_case(column))
    }

    pub fn column_names(&self, table: &str) -> impl Iterator<Item = String> + use<> {
        self.columns(table).into_iter().map(|column| column.name)
    }

    /// A table whose first row is unreadable counts as having rows.
    pub fn has_rows(&self, table: &str) -> bool {
        self.select(table, &[], ">=").is_some_and(|mut rows| rows.exists([i64::MIN]) != Ok(false))
    }

    /// What was found wrong so far, each as a clause about "it".
    pub fn damage(&self) -> Vec<String> {
        let tables = self.damaged_tables.borrow();
        let tables = tables.iter().map(|(table, what)| format!("its table {table} {what}"));
        self.file.damage.iter().cloned().chain(tables).collect()
    }

    /// Calls `visit` for each readable row. `visit` returns `None` for an invalid row, which counts
    /// as damage.
    ///
    /// An absent table has no rows, and an absent column is null.
    pub fn scan<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut visit: impl FnMut([Cell<'_>; N]) -> Option<()>,
    ) {
        self.scan_with_ids(table, columns, |_, cells| visit(cells));
    }

    fn scan_with_ids<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut visit: impl FnMut(i64, [Cell<'_>; N]) -> Option<()>,
    ) {
        let Some(mut statement) = self.select(table, &columns, ">=") else { return };
        let mut rows_left = self.file.bytes / SMALLEST_ROW_BYTES;
        let (mut from, mut last, mut rows_read) = (i64::MIN, None, 0_u64);
        for _ in 0..MOST_GAPS {
            let Ok(mut rows) = statement.query([from]) else { return };
            let problem = loop {
                let row = match rows.next() {
                    Ok(Some(row)) if rows_left > 0 => row,
                    Ok(Some(_)) => return self.note(table, || "has pages in a loop".into()),
                    Ok(None) => return,
                    Err(problem) => break problem,
                };
                rows_left -= 1;
                self.advance();
                let id: i64 = row.get(0).unwrap_or_default();
                let is_in_order = id >= from && last.replace(id) < Some(id);
                if is_in_order && visit(id, cells(row)).is_some() {
                    rows_read += 1;
                } else {
                    self.note(table, || format!("has an unusable row after {rows_read} rows"));
                }
            };
            drop(rows);
            let resumption = next_readable(&mut statement, last.unwrap_or(0).max(from));
            self.note(table, || {
                let rest = if resumption.is_some() { "has a gap" } else { "stops" };
                format!("{rest} after {rows_read} rows{}", reason(&problem))
            });
            let Some(id) = resumption else { return };
            from = id;
        }
    }

    /// Finds the rows of `table` by their `key`, which takes memory only if it is not the row id.
    pub fn index<const N: usize>(
        &self,
        table: &str,
        key: &str,
        columns: [&str; N],
    ) -> Index<'_, N> {
        let is_key = |column: &Column| column.is_row_id && column.name.eq_ignore_ascii_case(key);
        let row_ids = (!self.columns(table).iter().any(is_key)).then(|| {
            let mut row_ids = FxHashMap::default();
            self.scan_with_ids(table, [key], |row_id, [key]| {
                row_ids.extend(key.number::<i64>().map(|key| (key, row_id)));
                Some(())
            });
            row_ids
        });
        let statement = self.select(table, &columns, "=");
        Index { database: self, table: table.to_owned(), statement, row_ids }
    }

    /// The stored columns. SQLite leaves computed ones out of this list.
    fn columns(&self, table: &str) -> Vec<Column> {
        let (mut columns, mut keys) = (Vec::new(), 0);
        let add = |row: &Row<'_>| {
            let [name, kind, _, _, key] = cells(row);
            let is_key = key.number() != Some(0);
            keys += usize::from(is_key);
            let is_integer = kind.text().is_some_and(|kind| kind.eq_ignore_ascii_case("integer"));
            let name = name.text().unwrap_or_default().into_owned();
            columns.push(Column { name, is_row_id: is_key && is_integer });
            Ok(())
        };
        if self.has(table)
            && let Err(problem) = self.file.connection.pragma(None, "table_info", table, add)
        {
            self.note(table, || format!("cannot be read{}", reason(&problem)));
        }
        columns.iter_mut().for_each(|column| column.is_row_id &= keys == 1);
        columns
    }

    /// The row id and `wanted`, of the rows whose id compares to the parameter by `comparison`.
    fn select(&self, table: &str, wanted: &[&str], comparison: &str) -> Option<Statement<'_>> {
        if !self.has(table) {
            return None;
        }
        let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let stored: Vec<_> = self.column_names(table).collect();
        let is_stored = |name: &str| stored.iter().any(|stored| stored.eq_ignore_ascii_case(name));
        // A column can shadow a name of the row id, which would turn each lookup into a scan.
        let id = ["_rowid_", "rowid", "oid"].into_iter().find(|name| !is_stored(name))?;
        let columns: String = (wanted.iter())
            .map(
                |name| {
                    if is_stored(name) { format!(", {}", quoted(name)) } else { ", NULL".into() }
                },
            )
            .collect();
        let from = quoted(table);
        let sql = format!("SELECT {id}{columns} FROM {from} NOT INDEXED WHERE {id} {comparison} ?");
        let note = |problem: &_| self.note(table, || format!("cannot be read{}", reason(problem)));
        self.file.connection.prepare(&sql).inspect_err(note).ok()
    }

    fn advance(&self) {
        let rows = self.rows_seen.get() + 1;
        self.rows_seen.set(rows);
        if rows.is_multiple_of(1 << 12) {
            self.input.advance_to(rows * TYPICAL_ROW_BYTES, self.file.bytes);
        }
    }

    fn note(&self, table: &str, what: impl FnOnce() -> String) {
        let mut damaged = self.damaged_tables.borrow_mut();
        if !damaged.contains_key(table) {
            damaged.insert(table.to_owned(), what());
        }
    }
}

/// The rows of one table, by key. See [`Database::index`].
pub struct Index<'db, const N: usize> {
    database: &'db Database<'db>,
    table: String,
    statement: Option<Statement<'db>>,
    row_ids: Option<FxHashMap<i64, i64>>,
}

impl<const N: usize> Index<'_, N> {
    /// What `read` makes of the row with this key, if there is one that can be read.
    pub fn get<T>(
        &mut self,
        key: impl Into<Option<i64>>,
        read: impl FnOnce([Cell<'_>; N]) -> Option<T>,
    ) -> Option<T> {
        let key = key.into()?;
        let row_id = self.row_ids.as_ref().map_or(Some(key), |ids| ids.get(&key).copied())?;
        let mut rows = self.statement.as_mut()?.query([row_id]).ok()?;
        let note = |problem: &_| {
            self.database.note(&self.table, || format!("lacks row {key}{}", reason(problem)));
        };
        read(cells(rows.next().inspect_err(note).ok()??))
    }
}

/// The cells after the first, which is the row's id.
fn cells<'row, const N: usize>(row: &'row Row<'_>) -> [Cell<'row>; N] {
    std::array::from_fn(|index| row.get_ref(index + 1).map_or(Cell::NULL, Cell::from))
}

/// The lowest id past the unreadable rows that follow `after`: found by doubling, then halving.
fn next_readable(rows: &mut Statement<'_>, after: i64) -> Option<i64> {
    let (mut bad, mut step) = (after, 1_i64);
    let mut good = loop {
        let id = bad.checked_add(step)?;
        if rows.exists([id]).is_ok() {
            break id;
        }
        (bad, step) = (id, step.saturating_add(step / 2 + 1));
    };
    while good - bad > 1 {
        let middle = bad + (good - bad) / 2;
        *if rows.exists([middle]).is_ok() { &mut good } else { &mut bad } = middle;
    }
    rows.exists([good]).ok()?.then_some(good)
}

/// SQLite's error message in parentheses, or nothing if it says only "corrupt".
fn reason(problem: &rusqlite::Error) -> String {
    match problem {
        rusqlite::Error::SqlInputError { msg, .. } => format!(" ({msg})"),
        _ if problem.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => String::new(),
        _ => format!(" ({problem})"),
    }
}
