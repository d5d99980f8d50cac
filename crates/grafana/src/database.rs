//! Replaces the rows of one profile, all or nothing.

use postgres::{Client, Transaction};
use serde_json::Value;
use wavetap_analysis::redaction::Redactor;
use wavetap_profile::program_of;

use crate::rows::{Rows, TABLES};
use crate::{Error, Results, connection};

/// The advisory lock that serialises loads, since `IF NOT EXISTS` does not guard against a race.
const LOCK: i64 = i64::from_be_bytes(*b"wavetap\0");
const ROWS_AT_ONCE: usize = 5_000;

pub struct Database(Client);

impl Database {
    /// Connects to a URL in psql's syntax. Errors never contain the password.
    pub fn connect(url: &str) -> Result<Self, Error> {
        connection::open(url).map(Self)
    }

    /// Stores `results` in one transaction, replacing any profile of this name. Returns the
    /// profile's number, which stays the same across loads.
    pub fn replace(
        &mut self,
        name: &str,
        results: &Results,
        redactor: Redactor,
    ) -> Result<i64, Error> {
        replace(&mut self.0, name, results, redactor).map_err(Error::Load)
    }
}

fn replace(
    client: &mut Client,
    name: &str,
    results: &Results,
    mut redactor: Redactor,
) -> Result<i64, postgres::Error> {
    let mut transaction = client.transaction()?;
    transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&LOCK])?;
    create_missing(&mut transaction)?;
    let command = results.summary.runs.iter().find_map(|run| program_of(run.command.as_deref()?));
    let profile: i64 = transaction
        .query_one(
            "INSERT INTO wavetap.profiles (name, command, loaded_at) VALUES ($1, $2, now())
             ON CONFLICT (name) DO UPDATE SET command = $2, loaded_at = now() RETURNING profile",
            &[&storable(name), &command.map(storable)],
        )?
        .try_get(0)?;
    let rows = Rows::of(results);
    for (table, rows_of) in TABLES {
        let table = format!("wavetap.{table}");
        transaction.execute(&format!("DELETE FROM {table} WHERE profile = $1"), &[&profile])?;
        let insert = format!(
            "INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1::text::json)"
        );
        let mut rows = rows_of(&rows).map(|row| stored(row, profile)).peekable();
        while rows.peek().is_some() {
            let some: Value = rows.by_ref().take(ROWS_AT_ONCE).collect();
            transaction.execute(&insert, &[&redactor.redact_json(&some.to_string())])?;
        }
    }
    transaction.commit().map(|()| profile)
}

/// Checks first, because `IF NOT EXISTS` needs the CREATE privilege even when everything exists.
fn create_missing(transaction: &mut Transaction<'_>) -> Result<(), postgres::Error> {
    let found = transaction.query_one(
        "SELECT to_regnamespace('wavetap') IS NOT NULL, $1::text[] <@ array(
             SELECT tablename::text FROM pg_tables WHERE schemaname = 'wavetap')",
        &[&TABLES.map(|(table, _)| table)],
    )?;
    if !found.try_get(0)? {
        transaction.batch_execute("CREATE SCHEMA wavetap")?;
    }
    if !found.try_get(1)? {
        transaction.batch_execute(include_str!("schema.sql"))?;
    }
    Ok(())
}

/// Prepares a row for `json_populate_recordset`, which ignores keys that are not columns.
fn stored(mut row: Value, profile: i64) -> Value {
    if let Some(cells) = row.as_object_mut() {
        cells.retain(|_, cell| !cell.is_array() && !cell.is_object());
        for cell in cells.values_mut() {
            if let Value::String(text) = cell {
                *text = storable(text);
            }
        }
        cells.insert("profile".to_owned(), profile.into());
    }
    row
}

/// PostgreSQL's text cannot hold a NUL.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
