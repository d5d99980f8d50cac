//! `wavetap grafana`

#[cfg(feature = "grafana")]
mod load;

use std::path::PathBuf;

#[cfg(feature = "grafana")]
pub use load::run;

use crate::input::CountedInput;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    input: CountedInput,
    /// The database, as postgres://USER@HOST:PORT/DATABASE; a password may be in PGPASSWORD
    #[arg(long, value_name = "URL")]
    postgres: String,
    /// The profile's name in the dashboard; a loaded profile with the same name is replaced
    /// [default: the file name and a checksum of its path]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Where to write the dashboard, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "wavetap-dashboard.json")]
    output: PathBuf,
}

#[cfg(not(feature = "grafana"))]
pub fn run(_: Options) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("this wavetap was built without Grafana; build it with `--features grafana`")
}
