//! Benchmarks GPUs of this machine and keeps their ceilings: `wavetap roofline --measure`.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use wavetap_profile::units::figure;
use wavetap_profile::{Measured, Roof, Severity};
use wavetap_topology::{
    Device, Environment, Gpu, GpuKey, Machine, SelectError, Selection, Selector, Visibility,
};

use crate::Measurement;

/// The ceilings that were measured and saved, and what could not be measured.
#[derive(Default)]
pub struct Outcome {
    /// The ceilings of each GPU.
    pub measured: Vec<Measured>,
    /// Each message, with its severity and its GPU.
    pub failures: Vec<(Severity, Option<GpuKey>, String)>,
}

/// Why no ceilings were saved.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The selector names no GPU.
    #[error(transparent)]
    Selector(#[from] SelectError),
    /// No GPU is visible in this environment.
    #[error("there is no GPU to measure; `wavetap devices --explain` says why")]
    NoGpu,
    /// The profile is of another machine.
    #[error(
        "none of the profile's GPUs is known to be in this machine. `wavetap roofline --measure` \
         without a profile measures the local GPUs, and their ceilings apply to GPUs of the same model"
    )]
    OtherMachine,
    /// There is no default folder.
    #[error("set WAVETAP_CEILINGS to a folder for the ceilings")]
    NoFolder,
    /// The folder cannot be written.
    #[error("cannot save ceilings in {}; set WAVETAP_CEILINGS to another folder", .0.display())]
    Folder(PathBuf, #[source] io::Error),
    /// Every GPU failed, for these reasons.
    #[error("{}", .0.join("\n"))]
    AllFailed(Vec<String>),
}

/// Benchmarks the GPUs that `selector` picks, or all that the environment shows. `say` takes
/// progress notes.
pub fn of_selected(selector: Option<&Selector>, say: fn(String)) -> Result<Outcome, Error> {
    let (machine, environment) = (Machine::discover(), Environment::current());
    let visibility = Visibility::new(&machine, &environment);
    let devices = match selector {
        Some(selector) => Selection::new(&machine, &environment, selector)?.devices,
        None => [&visibility.hip[..], &visibility.cuda].concat(),
    };
    if devices.is_empty() {
        return Err(Error::NoGpu);
    }
    measure(&devices, &visibility, say)
}

/// Benchmarks the profile's GPUs that are in this machine.
pub fn of_profile(gpus: &[&Gpu], say: fn(String)) -> Result<Outcome, Error> {
    let machine = Machine::discover();
    let is_in_profile = |device: &&Device| {
        device.gpu.key().is_some_and(|key| gpus.iter().any(|gpu| gpu.key().as_ref() == Some(&key)))
    };
    let devices: Vec<_> = machine.devices.iter().filter(is_in_profile).collect();
    if devices.is_empty() {
        return Err(Error::OtherMachine);
    }
    measure(&devices, &Visibility::new(&machine, &Environment::current()), say)
}

/// Returns an error if no GPU gave a ceiling. Other GPUs' failures are listed in the [`Outcome`].
fn measure<'m>(
    devices: &[&'m Device],
    visibility: &Visibility<'m>,
    say: fn(String),
) -> Result<Outcome, Error> {
    let folder = Measured::folder().ok_or(Error::NoFolder)?;
    let cannot_keep = |cause| Error::Folder(folder.clone(), cause);
    std::fs::create_dir_all(&folder).map_err(cannot_keep)?;
    let mut outcome = Outcome::default();
    for device in devices {
        let gpu = &device.gpu;
        let model = gpu.name.as_ref().or(gpu.arch.as_ref()).map_or("a GPU", String::as_str);
        let name = format!("{} ({model})", device.short_name());
        let mut report = |severity, message| outcome.failures.push((severity, gpu.key(), message));
        say(format!("measuring {name}"));
        let Measurement { ceilings, copy_gbps, missing } =
            match crate::measure(gpu, visibility.view(device).hip) {
                Ok(measurement) => measurement,
                Err(error) => {
                    report(Severity::Error, format!("{name} was not measured: {error}"));
                    continue;
                }
            };
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (roof, reason) in missing {
            by_reason.entry(reason).or_default().push(roof.label());
        }
        for (reason, roofs) in by_reason {
            let roofs = roofs.join(", ");
            report(Severity::Warning, format!("Not measured on {name}: {roofs}, as {reason}."));
        }
        if let Some((read, copy)) = ceilings.get(&Roof::Hbm).zip(copy_gbps) {
            let (read, copy) = (figure(*read), figure(copy));
            say(format!(
                "memory: {read} GB/s read, {copy} GB/s in the runtime's device-to-device copy"
            ));
        }
        let date = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let measured = Measured { gpu: gpu.clone(), date, ceilings };
        let file = measured.save(&folder).map_err(cannot_keep)?;
        say(format!("wrote {}", file.display()));
        outcome.measured.push(measured);
    }
    if outcome.measured.is_empty() {
        return Err(Error::AllFailed(outcome.failures.into_iter().map(|it| it.2).collect()));
    }
    Ok(outcome)
}
