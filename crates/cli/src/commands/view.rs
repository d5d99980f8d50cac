//! `wavetap view`, and the same viewer as a file for `wavetap export`.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wavetap_analysis::redaction::Redactor;
use wavetap_profile::units::counted;
use wavetap_query::Query;
use wavetap_terminal::text::plain;
use wavetap_web::{Contents, Server, Viewer};

use super::report::By;
use crate::destination::Destination;
use crate::input::Input;
use crate::output;

/// A fixed port, used whenever it is free, so that an SSH tunnel can stay open between runs.
const USUAL_PORT: u16 = 9283;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    extras: Extras,
    #[command(flatten)]
    address: Address,
}

/// What the viewer shows only on request.
#[derive(clap::Args)]
pub struct Extras {
    /// Also show what changed since this profile; repeat it for more runs
    #[arg(long, value_name = "PATH")]
    pub baseline: Vec<PathBuf>,
    /// Also group the GPU time by range, operator, grid, source line, function or module
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    pub by: Option<By>,
}

impl Extras {
    fn baselines(&self, query: &Query) -> Vec<Query> {
        self.baseline.iter().map(|path| query.beside(path.clone())).collect()
    }
}

#[derive(clap::Args)]
pub struct Address {
    /// The port to listen on, or 0 for any [default: 9283, or any if that is taken]
    #[arg(long)]
    port: Option<u16>,
    /// The address to listen on. With 0.0.0.0, other machines can connect
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    listen: IpAddr,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let Options { input, extras, address } = options;
    let query = input.query()?;
    serve(&address, &extras.baselines(&query), &[query], extras.by)
}

/// Shows the first run of `new`, and what changed since the runs of `old` if there are any.
pub fn serve(
    address: &Address,
    old: &[Query],
    new: &[Query],
    by: Option<By>,
) -> anyhow::Result<ExitCode> {
    let server = bind(address.listen, address.port)?;
    let first_view = if old.is_empty() { "" } else { "#diff" };
    let viewer = open(&new[0], by)?.with_diff(old, new)?;
    output::print(server.url() + first_view + "\n")?;
    let address = server.address();
    if address.ip().is_loopback() {
        let user = std::env::var("USER").map(|user| user + "@").unwrap_or_default();
        let host = wavetap_topology::host_name().unwrap_or_else(|| "HOST".to_owned());
        let near_end = if address.ip() == Ipv4Addr::LOCALHOST {
            address.port().to_string()
        } else {
            address.to_string()
        };
        output::note(format_args!(
            "open this URL in a browser; Ctrl+C stops the viewer\n\
             To open it from another machine, first run there: \
             ssh -N -L {near_end}:{address} {user}{host}"
        ));
    } else {
        output::note(
            "open this URL in a browser; Ctrl+C stops the viewer\n\
             Anyone on the network who has the URL can read the profile, and nothing is \
             encrypted. An SSH tunnel is safer: leave out --listen to see how.",
        );
    }
    match server.serve(viewer).context("cannot serve the viewer")? {}
}

pub fn export(
    query: &Query,
    extras: &Extras,
    redactor: Redactor,
    with_source: bool,
    destination: &Destination,
) -> anyhow::Result<ExitCode> {
    let viewer =
        open(query, extras.by)?.with_diff(&extras.baselines(query), std::slice::from_ref(query))?;
    let contents = destination
        .write(|out| Ok(wavetap_web::write_file(&viewer, redactor, with_source, out)?))?;
    let Some(Contents { left_out, source_lines }) = contents else { return Ok(ExitCode::SUCCESS) };
    if !left_out.is_empty() {
        output::note(format_args!(
            "left out to keep the file small (`wavetap view` shows all):\n  {}",
            left_out.join("\n  ")
        ));
    }
    if with_source && source_lines.is_empty() {
        output::note(
            "the file has no source code: none of the profile's source files is on this machine",
        );
    } else if with_source {
        let taken = source_lines.iter().map(|(file, lines)| {
            format!("\n  {} of {}", counted(lines.len() as u64, "line", "lines"), plain(file))
        });
        output::note(format_args!("the file has this source code:{}", String::from_iter(taken)));
    }
    Ok(ExitCode::SUCCESS)
}

fn bind(address: IpAddr, port: Option<u16>) -> anyhow::Result<Server> {
    let wanted = SocketAddr::new(address, port.unwrap_or(USUAL_PORT));
    match Server::bind(wanted) {
        Err(error) if error.kind() == ErrorKind::AddrInUse && port.is_none() => {
            Server::bind(SocketAddr::new(address, 0))
        }
        outcome => outcome,
    }
    .with_context(|| format!("cannot listen on {wanted}; choose another --port or --listen"))
}

fn open(query: &Query, by: Option<By>) -> anyhow::Result<Viewer> {
    Ok(Viewer::open(query, by.map(Into::into), output::note)?)
}
