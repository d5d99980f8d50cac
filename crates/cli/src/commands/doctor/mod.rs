//! `wavetap doctor`

mod trial;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::Context;
use wavetap_analysis::checkup::{Censor, Check, CheckedGpu, Checkup};
use wavetap_record::measuring::Tools;
use wavetap_terminal::checkup::Report;
use wavetap_topology::{Environment, Machine, Selection, Selector, Vendor, Visibility};

use crate::leftovers::Scratch;
use crate::output;
use crate::values::parse_time;
use trial::Trial;

#[derive(clap::Args)]
pub struct Options {
    /// Try only these GPUs [default: all that this environment shows]
    #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
    gpu: Option<Selector>,
    /// How long each run of the kernel may take
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "30s")]
    timeout: Duration,
    /// Keep the recordings in this new folder. Unlike the result, they name the host and the GPUs
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Be the program that is recorded, with its compiled kernel in this file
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
        return trial::launch(&visibility.view(device), &code, options.timeout);
    }

    let scratch = Scratch::new()?;
    if let Some(folder) = &options.keep {
        fs::create_dir(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let wavetap = env::current_exe().context("cannot find wavetap's own file")?;
    let tools = Tools::find(&[wavetap.clone().into()]);
    let folder = options.keep.as_deref().unwrap_or(scratch.path());
    let (wavetap, has_rocprofv3) = (&*wavetap, tools.rocprofv3.is_some());
    let gpus = thread::scope(|scope| {
        let start = |device| {
            let trial = Trial { wavetap, device, folder, timeout: options.timeout };
            scope.spawn(move || CheckedGpu::new(device, trial.checks(has_rocprofv3)))
        };
        let threads: Vec<_> = devices.iter().copied().map(start).collect();
        threads.into_iter().map(|thread| thread.join().ok()).collect::<Option<_>>()
    });

    let mut checkup = Checkup {
        versions: versions(&machine, &tools).into_iter().collect(),
        checks: Check::of_machine(&visibility),
        gpus: gpus.context("a check ended in a fault of wavetap's")?,
    };
    let users = ["USER", "LOGNAME"].into_iter().filter_map(|name| env::var(name).ok());
    checkup.censor(&Censor::new(users.chain(machine.host.clone())));
    match options.json {
        true => output::print_json(&checkup)?,
        false => output::print(Report(&checkup))?,
    }
    Ok(if checkup.failures() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Those of the GPU runtimes come from the recordings.
fn versions(machine: &Machine, tools: &Tools) -> Vec<(&'static str, Option<String>)> {
    let line = |path: &str| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let place = |tool: &Option<PathBuf>| {
        let path = tool.as_deref().map(Path::canonicalize)?.ok()?;
        Some(path.display().to_string())
    };
    let mut versions = vec![
        ("wavetap", Some(format!("{} on {}", env!("CARGO_PKG_VERSION"), env::consts::ARCH))),
        ("linux", line("/proc/sys/kernel/osrelease")),
    ];
    if machine.devices.iter().any(|device| device.is_from(Vendor::Amd)) {
        // Only AMD's own package of the driver has a version.
        let driver = line("/sys/module/amdgpu/version").unwrap_or("that of Linux".to_owned());
        versions.push(("amdgpu", Some(driver)));
        versions.push(("rocm", tools.rocm().map(|folder| folder.display().to_string())));
        versions.push(("aqlprofile", place(&tools.aqlprofile)));
        versions.push(("rocprofv3", place(&tools.rocprofv3)));
    }
    let nvidia = machine.nvidia_driver.map(|driver| driver.release.map(|it| it.to_string()));
    versions.extend(nvidia.map(|release| ("nvidia_driver", release)));
    versions
}
