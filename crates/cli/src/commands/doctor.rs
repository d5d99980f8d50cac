//! `wavetap doctor`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use anyhow::Context;
use wavetap_analysis::self_test::Evidence;
use wavetap_machine::checkup::{AmdTools, Checkup, Recorded, Trial, WRONG_RESULT};
use wavetap_probe::self_test;
use wavetap_record::measuring::Tools;
use wavetap_terminal::checkup::Report;
use wavetap_topology::{Environment, Gpu, Machine, Selection, Selector, Visibility};

use crate::leftovers::Scratch;
use crate::output;
use crate::values::parse_time;

#[derive(clap::Args)]
pub struct Options {
    /// Test only these GPUs [default: all visible GPUs]
    #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
    gpu: Option<Selector>,
    /// Time limit for each run of the test kernel
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "30s")]
    timeout: Duration,
    /// Keep the test recordings in this new folder. Unlike the printed result, they identify the
    /// host and the GPUs
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Act as the recorded test program, and keep its compiled kernel in this file
    #[arg(long, hide = true, requires = "gpu")]
    launch: Option<PathBuf>,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let (machine, environment) = (Machine::discover(), Environment::current());
    let visibility = Visibility::new(&machine, &environment);
    let devices = match &options.gpu {
        Some(selector) => Selection::new(&machine, &environment, selector)?.devices,
        None => [&visibility.hip[..], &visibility.cuda].concat(),
    };
    if let Some((code, device)) = options.launch.zip(devices.first()) {
        let hip = visibility.view(device).hip;
        return match self_test::run(&device.gpu, hip, &code, options.timeout) {
            Err(wrong @ wavetap_probe::Error::WrongWord(_)) => {
                output::note(wrong);
                Ok(WRONG_RESULT.into())
            }
            outcome => Ok(outcome.map(|()| ExitCode::SUCCESS)?),
        };
    }

    let scratch = Scratch::new()?;
    if let Some(folder) = &options.keep {
        fs::create_dir(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let wavetap = env::current_exe().context("cannot find the wavetap executable")?;
    let tools = Tools::find(&[wavetap.clone().into()]);
    let tools = AmdTools {
        rocm: tools.rocm(),
        aqlprofile: tools.aqlprofile.as_deref(),
        rocprofv3: tools.rocprofv3.as_deref(),
    };
    let trial = Trial {
        wavetap: &wavetap,
        folder: options.keep.as_deref().unwrap_or(scratch.path()),
        timeout: options.timeout,
        wave_counter: |gpu| self_test::waves(gpu).0,
        judge,
    };
    let checkup = Checkup::run(&visibility, &devices, &tools, &trial);
    match options.json {
        true => output::print_json(&checkup)?,
        false => output::print(Report(&checkup))?,
    }
    Ok(if checkup.failures() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn judge(profile: &Path, gpu: &Gpu, recorded: Recorded) -> Result<String, String> {
    let mut evidence = Evidence::new(self_test::KERNEL);
    let catalog = wavetap_query::read(&[profile.to_owned()], &mut evidence);
    let catalog = catalog.map_err(|error| error.to_string())?;
    match recorded {
        Recorded::Timeline => evidence.timeline(&catalog, gpu),
        Recorded::Counters => evidence.counters(&catalog, self_test::waves(gpu)),
        Recorded::Instructions => evidence.instructions(&catalog),
    }
}
