//! Whether wavetap works on this machine: the result of `wavetap doctor`.

mod privacy;
mod trial;

use std::path::Path;
use std::{env, fs, thread};

use indexmap::IndexMap;
use serde::Serialize;
use wavetap_topology::{Access, Device, Machine, Severity, Vendor, Visibility};

use privacy::Censor;
pub use trial::{Recorded, Trial, WRONG_RESULT};

/// The results, with private details removed so that they can go in a public bug report.
#[derive(Debug, Serialize)]
pub struct Checkup {
    /// Releases of wavetap, the system and the vendors' tools. `None` for what is not installed.
    pub versions: IndexMap<&'static str, Option<String>>,
    /// Drivers, permissions and masks.
    pub checks: Vec<Check>,
    pub gpus: Vec<CheckedGpu>,
}

/// A GPU, without what would identify its machine.
#[derive(Debug, Serialize)]
pub struct CheckedGpu {
    /// The name that `--gpu` accepts for this GPU.
    pub selector: String,
    pub name: Option<String>,
    pub arch: Option<String>,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    /// What was seen, or what went wrong.
    pub detail: String,
}

/// AMD's software that a recording would use. `None` for what is not installed.
pub struct AmdTools<'a> {
    /// The folder of ROCm's libraries.
    pub rocm: Option<&'a Path>,
    pub aqlprofile: Option<&'a Path>,
    pub rocprofv3: Option<&'a Path>,
}

impl Check {
    fn new(name: impl Into<String>, outcome: Result<String, String>) -> Self {
        let (name, passed) = (name.into(), outcome.is_ok());
        Self { name, passed, detail: outcome.unwrap_or_else(|failure| failure) }
    }

    /// The checks that need no GPU runtime.
    fn of_machine(visibility: &Visibility<'_>) -> Vec<Self> {
        let machine = visibility.machine;
        let count = |vendor| machine.devices.iter().filter(|it| it.is_from(vendor)).count();
        let (amd, nvidia) = (count(Vendor::Amd), count(Vendor::Nvidia));
        let found = [(amd, "AMD"), (nvidia, "NVIDIA")].into_iter().filter(|(count, _)| *count > 0);
        let found = found.map(|(count, vendor)| {
            format!("{count} {} from {vendor}", if count == 1 { "GPU" } else { "GPUs" })
        });
        let drivers = match amd + nvidia {
            0 => Err("Neither amdgpu nor NVIDIA's driver shows a GPU.".to_owned()),
            _ => Ok(Vec::from_iter(found).join(", ")),
        };
        let mut checks = vec![Self::new("driver", drivers)];
        let usable = visibility.hip.len() + visibility.cuda.len();
        let access = match machine.kfd_access {
            Access::NoPermission => Err("This user may not open /dev/kfd.".to_owned()),
            _ if usable == 0 => Err("This process can use none of the GPUs.".to_owned()),
            _ => Ok(format!("this process can use {usable}")),
        };
        checks.extend((amd + nvidia > 0).then(|| Self::new("access", access)));
        let problems = visibility.problems.iter().filter(|it| it.severity > Severity::Info);
        let problems = problems.map(|it| it.message.clone());
        let doubts = machine.warnings.iter().cloned().chain(problems);
        checks.extend(doubts.map(|text| Self::new("devices", Err(text))));
        checks
    }
}

impl CheckedGpu {
    fn new(device: &Device, checks: Vec<Check>) -> Self {
        let (name, arch) = (device.gpu.name.clone(), device.gpu.arch.clone());
        Self { selector: device.short_name(), name, arch, checks }
    }
}

impl Checkup {
    /// Checks the machine, and runs `trial` on all `devices` in parallel.
    pub fn run(
        visibility: &Visibility<'_>,
        devices: &[&Device],
        tools: &AmdTools<'_>,
        trial: &Trial<'_>,
    ) -> Self {
        let has_rocprofv3 = tools.rocprofv3.is_some();
        let gpus = thread::scope(|scope| {
            let start =
                |&device| (device, scope.spawn(move || trial.checks(device, has_rocprofv3)));
            let threads: Vec<_> = devices.iter().map(start).collect();
            let fault = |_| {
                vec![Check::new(
                    "kernel",
                    Err("The test failed because of a bug in wavetap.".into()),
                )]
            };
            (threads.into_iter())
                .map(|(device, thread)| {
                    CheckedGpu::new(device, thread.join().unwrap_or_else(fault))
                })
                .collect()
        });
        let machine = visibility.machine;
        let checks = Check::of_machine(visibility);
        let mut checkup = Self { versions: versions(machine, tools), checks, gpus };
        let users = ["USER", "LOGNAME"].into_iter().filter_map(|name| env::var(name).ok());
        checkup.censor(&Censor::new(users.chain(machine.host.clone())));
        checkup
    }

    pub fn failures(&self) -> usize {
        let all = self.checks.iter().chain(self.gpus.iter().flat_map(|gpu| &gpu.checks));
        all.filter(|check| !check.passed).count()
    }

    /// Removes private details from every string.
    fn censor(&mut self, censor: &Censor) {
        let mut texts: Vec<_> = self.versions.values_mut().flatten().collect();
        texts.extend(self.checks.iter_mut().map(|check| &mut check.detail));
        for CheckedGpu { selector, checks, .. } in &mut self.gpus {
            texts.push(selector);
            texts.extend(checks.iter_mut().map(|check| &mut check.detail));
        }
        texts.into_iter().for_each(|text| *text = censor.apply(text));
    }
}

/// The versions of the GPU runtimes are not here: they come from the recordings.
fn versions(machine: &Machine, tools: &AmdTools<'_>) -> IndexMap<&'static str, Option<String>> {
    let line = |path: &str| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let place = |tool: Option<&Path>| Some(tool?.canonicalize().ok()?.display().to_string());
    let mut versions = IndexMap::from([
        ("wavetap", Some(format!("{} on {}", env!("CARGO_PKG_VERSION"), env::consts::ARCH))),
        ("linux", line("/proc/sys/kernel/osrelease")),
    ]);
    if machine.devices.iter().any(|device| device.is_from(Vendor::Amd)) {
        // Only AMD's own package of the driver has a version.
        let driver = line("/sys/module/amdgpu/version").unwrap_or("built into Linux".to_owned());
        versions.insert("amdgpu", Some(driver));
        versions.insert("rocm", tools.rocm.map(|folder| folder.display().to_string()));
        versions.insert("aqlprofile", place(tools.aqlprofile));
        versions.insert("rocprofv3", place(tools.rocprofv3));
    }
    let nvidia = machine.nvidia_driver.map(|driver| driver.release.map(|it| it.to_string()));
    versions.extend(nvidia.map(|release| ("nvidia_driver", release)));
    versions
}
