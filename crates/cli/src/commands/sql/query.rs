//! Opens the inputs as SQL tables, runs the query, and writes its rows.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use wavetap_profile::store::TableFiles;
use wavetap_profile::units::grouped;
use wavetap_query::Query as Input;
use wavetap_sql::{Format, Grid, JOB_SUMMARY, Query, can_address, may_read};
use wavetap_terminal::table::{Heading, Table, cell};
use wavetap_terminal::text::plain;

use super::{FormatName, Options};
use crate::destination::Destination;
use crate::output;
use crate::tables::Tables;

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let of_file = || FormatName::from_str(options.output.extension()?.to_str()?, true).ok();
    let flagged =
        options.json.then_some(FormatName::Json).or(options.csv.then_some(FormatName::Csv));
    let format = options.format.or(flagged).or_else(of_file).unwrap_or(FormatName::Table);
    let input = options.input.query()?;
    let destination = Destination::new(&options.output, options.input.files(&input))?;
    let is_terminal =
        matches!(destination, Destination::StandardOutput) && io::stdout().is_terminal();
    ensure!(format != FormatName::Parquet || !is_terminal, "Parquet is not text: give -o a file");

    let cluster = options.cluster.as_deref();
    let source = tables_for(&input, &options.query, cluster)?;
    let lacks_work = input.selection.kernel.is_some();
    let query = Query { lacks_work, ..query_over(&source, &options.query, cluster) };
    match format {
        FormatName::Table => destination.write(|out| Ok(write!(out, "{}", table(&query)?)?)),
        FormatName::Csv => destination.write_text(|out| Ok(query.write(Format::Csv, out)?)),
        FormatName::Json => destination.write(|out| Ok(query.write(Format::Json, out)?)),
        FormatName::Parquet => destination.write(|out| Ok(query.write(Format::Parquet, out)?)),
    }?;
    output::note_findings(&source.findings());
    Ok(ExitCode::SUCCESS)
}

/// `wavetap report --cluster`
pub fn job_summary(input: &Input, url: &str, json: bool) -> anyhow::Result<ExitCode> {
    let source = tables_for(input, JOB_SUMMARY, Some(url))?;
    let (query, findings) = (query_over(&source, JOB_SUMMARY, Some(url)), source.findings());
    if json {
        let mut rows = Vec::new();
        query.write(Format::Json, &mut rows)?;
        let ranks: serde_json::Value = serde_json::from_slice(&rows)?;
        let findings = wavetap_analysis::findings::all(&source.catalog, &Default::default(), &[]);
        output::print_json(&serde_json::json!({"job": {"ranks": ranks}, "findings": findings}))?;
    } else {
        output::print(table(&query)?)?;
        output::note_findings(&findings);
    }
    Ok(ExitCode::SUCCESS)
}

fn table(query: &Query<'_>) -> anyhow::Result<Table> {
    let mut grid = Grid::default();
    query.run(&mut grid)?;
    if grid.columns.iter().map(|(name, _)| name).eq(["plan_type", "plan"]) {
        grid.rows = grid.rows.iter().flat_map(|row| lines_of_plan(row)).collect();
    }
    let names: Vec<_> =
        grid.columns.iter().map(|(name, is_number)| (plain(name), *is_number)).collect();
    let headings =
        names.iter().map(
            |(name, is_number)| if *is_number { Heading::Right(name) } else { Heading::Left(name) },
        );
    let mut table = Table::new(&Vec::from_iter(headings));
    grid.rows.iter().for_each(|row| table.row(row.iter().map(|text| cell(text.as_ref()))));
    if grid.is_cut {
        let most = grouped(Grid::MOST_ROWS as u64);
        output::note(format_args!(
            "warning: a table shows the first {most} rows; --format csv gives all"
        ));
    }
    Ok(table)
}

/// Splits a row of `explain`, which has the whole plan in one cell, into a row for each line.
fn lines_of_plan(row: &[Option<String>]) -> impl Iterator<Item = Vec<Option<String>>> {
    let lines = row[1].iter().flat_map(|plan| plan.lines());
    lines.map(|line| vec![row[0].clone(), Some(line.to_owned())])
}

fn tables_for(input: &Input, query: &str, cluster: Option<&str>) -> anyhow::Result<Tables> {
    let is_read = |table: &str| may_read(query, table);
    if cluster.is_none() {
        return Tables::open_where(input, &is_read, can_address);
    }
    // Check only that the files exist: verifying checksums would read all the data on this machine.
    let is_sound = |table: &TableFiles| !is_read(table.name) || table.is_there();
    Tables::in_place(input, &is_sound, can_address)?.context(
        "--cluster takes one finished and undamaged wavetap profile, with no filter; `wavetap \
         import` can make one on the shared file system",
    )
}

fn query_over<'a>(tables: &'a Tables, text: &'a str, cluster: Option<&'a str>) -> Query<'a> {
    Query { text, tables: &tables.files, catalog: &tables.catalog, cluster, lacks_work: false }
}
