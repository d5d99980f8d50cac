//! `wavetap table`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};

use crate::destination::Destination;
use crate::input::Input;
use crate::output;
use crate::tables::Tables;

#[derive(clap::Args)]
pub struct Options {
    /// The table to write, such as dispatches, transfers, calls, ranges or metrics
    name: String,
    #[command(flatten)]
    input: Input,
    /// Only these columns, in this order
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let (input, name) = (options.input.query()?, options.name.to_lowercase());
    let destination = Destination::new(&options.output, options.input.files(&input))?;
    ensure!(
        !matches!(destination, Destination::StandardOutput) || !io::stdout().is_terminal(),
        "an Arrow stream is not text: give -o a file, or redirect the output"
    );
    let tables = Tables::open(&input, &|table| table == name)?;
    let table = tables.files.iter().find(|table| table.name == name).with_context(|| {
        let names = Vec::from_iter(tables.files.iter().map(|table| table.name));
        format!("there is no table {name}; the tables are {}", names.join(", "))
    })?;
    let all = table.stream_fields();
    let field = |column: &String| {
        all.iter().find(|field| field.name() == column).cloned().with_context(|| {
            let names = Vec::from_iter(all.iter().map(|field| &**field.name()));
            format!("{name} has no column {column}; its columns are {}", names.join(", "))
        })
    };
    let chosen = options.columns.iter().map(field).collect::<anyhow::Result<Vec<_>>>()?;
    let fields = if chosen.is_empty() { all.clone() } else { chosen };
    destination.write(|out| Ok(table.write_stream(fields, &tables.catalog, out)?))?;
    output::note_findings(&tables.findings());
    Ok(ExitCode::SUCCESS)
}
