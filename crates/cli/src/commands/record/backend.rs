//! The options of `wavetap record` that decide between the tracer and rocprofv3.

use std::ffi::OsString;

use anyhow::{bail, ensure};
use wavetap_record::Request;
use wavetap_record::measuring::Tools;
use wavetap_record::rocprofv3::{Sampling, SamplingMethod, check_period};
use wavetap_topology::Visibility;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Recording through rocprofv3")]
pub struct Options {
    /// Which tool records [default: the tracer; for counters and instructions, the rocprofv3 of the
    /// program's ROCm]
    #[arg(long)]
    backend: Option<Backend>,
    /// Sample the program counters of all kernels on AMD GPUs
    #[arg(long, alias = "pc-sampling-beta-enabled")]
    pc_sampling: bool,
    /// The PC sampling method [default: stochastic on MI300 and later from ROCm 7.0 on, otherwise
    /// host_trap]
    #[arg(long, value_name = "METHOD", ignore_case = true)]
    pc_sampling_method: Option<Method>,
    /// The interval between PC samples: microseconds for host_trap [default: 1000], cycles for
    /// stochastic [default: 1048576]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pc_sampling_interval: Option<u64>,
    /// The interval's unit, as in rocprofv3. Each method has only one unit, so this implies the
    /// method
    #[arg(long, hide = true, value_parser = ["time", "cycles"])]
    pc_sampling_unit: Option<String>,
    /// Pass one argument on to rocprofv3, such as --rocprofv3-arg=--mangled-kernels
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    rocprofv3_arg: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Backend {
    /// wavetap's built-in tracer
    Tracer,
    /// AMD's rocprofv3, whose output is converted to a wavetap profile
    Rocprofv3,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    #[value(name = "host_trap", alias = "host-trap")]
    HostTrap,
    Stochastic,
}

/// rocprofv3 flags that the user may not pass: wavetap must control the output's path and format.
const OUR_FLAGS: [&str; 7] =
    ["--", "-d", "--output-directory", "-o", "--output-file", "-f", "--output-format"];

impl Options {
    /// Chooses the backend, and stores it in `request` with its arguments.
    pub fn settle(self, request: &mut Request, visibility: &Visibility<'_>) -> anyhow::Result<()> {
        let sampling = self.sampling();
        let for_tracer = first_set([
            (request.paused, "--paused"),
            (request.range.is_some(), "--range"),
            (request.torch, "--torch"),
            (request.measuring.rotates, "--rotate"),
            (self.backend == Some(Backend::Tracer), "--backend tracer"),
        ]);
        let for_rocprofv3 = first_set([
            (sampling.is_some(), "--pc-sampling"),
            (!self.rocprofv3_arg.is_empty(), "--rocprofv3-arg"),
            (self.backend == Some(Backend::Rocprofv3), "--backend rocprofv3"),
        ]);
        let jobs = &request.measuring.jobs;
        // Return early, because finding the tools means reading the program and its libraries.
        if jobs.is_empty() && for_rocprofv3.is_none() {
            return Ok(());
        }
        ensure!(
            sampling.is_none() || jobs.is_empty(),
            "a GPU cannot sample while it collects counters or a thread trace; record them \
             separately"
        );
        ensure!(
            sampling.is_none() || !visibility.hip.is_empty() || visibility.cuda.is_empty(),
            "--pc-sampling is for AMD GPUs; on NVIDIA, --instructions takes samples"
        );
        let tools = Tools::find(&request.command);
        let chosen = match (for_tracer, for_rocprofv3) {
            (Some(one), Some(other)) => {
                bail!("{one} needs wavetap's tracer, and {other} needs rocprofv3")
            }
            (Some(_), None) => Ok(None),
            (None, Some(_)) => tools.require_rocprofv3().map(Some),
            (None, None) => tools.choose(jobs, visibility),
        };
        request.rocprofv3 = chosen.map_err(anyhow::Error::msg)?;
        if let Some(rocprofv3) = &request.rocprofv3 {
            check_period(rocprofv3, request).map_err(anyhow::Error::msg)?;
        }
        request.measuring.aqlprofile = tools.aqlprofile;

        if let Some((sampling, rocprofv3)) = sampling.zip(request.rocprofv3.as_ref()) {
            let seen = visibility.views().filter(|view| view.hip.is_some());
            let archs: Vec<_> = seen.filter_map(|view| view.device.gpu.arch.as_deref()).collect();
            let arguments = sampling.arguments(rocprofv3, &archs).map_err(anyhow::Error::msg)?;
            request.rocprofv3_arguments.extend(arguments.into_iter().map(OsString::from));
        }
        for argument in self.rocprofv3_arg {
            let text = argument.to_string_lossy();
            let flag = text.split('=').next().unwrap_or_default();
            ensure!(
                !OUR_FLAGS.contains(&flag),
                "{flag} cannot be passed on: rocprofv3's files are kept in the profile, under raw/"
            );
            request.rocprofv3_arguments.push(argument);
        }
        Ok(())
    }

    fn sampling(&self) -> Option<Sampling> {
        let by_unit = |unit| if unit == "time" { Method::HostTrap } else { Method::Stochastic };
        let method = self.pc_sampling_method.or(self.pc_sampling_unit.as_deref().map(by_unit));
        let method = method.map(|method| match method {
            Method::HostTrap => SamplingMethod::HostTrap,
            Method::Stochastic => SamplingMethod::Stochastic,
        });
        let interval = self.pc_sampling_interval;
        let is_wanted = self.pc_sampling || method.is_some() || interval.is_some();
        is_wanted.then_some(Sampling { method, interval })
    }
}

fn first_set<const N: usize>(flags: [(bool, &'static str); N]) -> Option<&'static str> {
    flags.into_iter().find_map(|(is_set, flag)| is_set.then_some(flag))
}
