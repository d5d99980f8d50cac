//! The self-test on one GPU: first without recording, then under each kind of recording.
//!
//! Each run is a separate process started through the command line, so it fails as a user's would.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use wavetap_topology::{Device, Gpu, Vendor};

use super::Check;

/// The self-test's exit status if the kernel ran, and so can be recorded, but gave a wrong result.
pub const WRONG_RESULT: u8 = 3;
const SIGALRM: i32 = 14;

/// What a recording of the self-test was asked to hold.
#[derive(Clone, Copy)]
pub enum Recorded {
    /// The kernel, with its time and its launch.
    Timeline,
    /// The kernel's wave count.
    Counters,
    /// The instructions that ran.
    Instructions,
}

/// How the self-test is run.
pub struct Trial<'a> {
    /// The binary, whose `doctor --launch` is the self-test.
    pub wavetap: &'a Path,
    /// Where the recordings go.
    pub folder: &'a Path,
    /// How long each run of the kernel may take.
    pub timeout: Duration,
    /// The name of the counter that counts waves on a GPU.
    pub wave_counter: fn(&Gpu) -> &'static str,
    /// Reads the recording at a path, and says what it shows or what is wrong with it.
    pub judge: fn(&Path, &Gpu, Recorded) -> Result<String, String>,
}

impl Trial<'_> {
    pub(super) fn checks(&self, device: &Device, has_rocprofv3: bool) -> Vec<Check> {
        let bare = self.run(device, Command::new(self.wavetap).arg("run"));
        let status = bare.as_ref().ok().and_then(|output| output.status.code());
        let outcome = bare.and_then(|output| ended_with(&output, 0));
        let mut checks = vec![Check::new("kernel", outcome.map(|()| "its result is right".into()))];
        let Some(status) = status.filter(|it| [0, WRONG_RESULT.into()].contains(it)) else {
            return checks;
        };
        let recordings: [(_, _, &[&str]); 3] = [
            ("timeline", Recorded::Timeline, &[]),
            ("counters", Recorded::Counters, &["--counters", (self.wave_counter)(&device.gpu)]),
            ("instructions", Recorded::Instructions, &["--instructions"]),
        ];
        let has_two_backends = has_rocprofv3 && device.is_from(Vendor::Amd);
        for backend in ["tracer"].into_iter().chain(has_two_backends.then_some("rocprofv3")) {
            for (name, recorded, options) in recordings {
                let suffix = if backend == "tracer" { "" } else { "_by_rocprofv3" };
                let name = format!("{name}{suffix}");
                let profile = self.folder.join(format!("{}-{name}.wavetap", file_stem(device)));
                let mut record = Command::new(self.wavetap);
                record.args(["record", "--sensor-period", "0", "--backend", backend, "-o"]);
                record.arg(&profile).args(options);
                // The recorded program must exit with the same status as the unrecorded one.
                let outcome = (self.run(device, &mut record))
                    .and_then(|output| ended_with(&output, status))
                    .and_then(|()| (self.judge)(&profile, &device.gpu, recorded));
                checks.push(Check::new(name, outcome));
            }
        }
        checks
    }

    /// Runs the self-test under `starter`, which is `wavetap run` or `wavetap record`.
    fn run(&self, device: &Device, starter: &mut Command) -> Result<Output, String> {
        let gpu = ["--gpu".to_owned(), device.short_name()];
        starter.args(&gpu).arg("--").arg(self.wavetap).arg("doctor").args(&gpu);
        starter.arg("--timeout").arg(self.timeout.as_secs_f64().to_string());
        starter.arg("--launch").arg(self.folder.join(format!("{}.code", file_stem(device))));
        starter.output().map_err(|error| format!("wavetap cannot start itself: {error}"))
    }
}

fn file_stem(device: &Device) -> String {
    device.short_name().replace([':', '+', '/'], "_")
}

/// Checks the exit status. The error quotes the last lines of standard error.
fn ended_with(output: &Output, status: i32) -> Result<(), String> {
    const LINES: usize = 8;
    let said = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = said.lines().map(|line| line.trim_start_matches("wavetap: ")).collect();
    let said = lines[lines.len().saturating_sub(LINES)..].join(" ");
    match (output.status.code(), output.status.signal()) {
        (Some(code), _) if code == status => Ok(()),
        (_, Some(SIGALRM)) => Err(format!("The test did not finish within --timeout. {said}")),
        (Some(_), _) if !said.is_empty() => Err(said),
        _ => Err(format!("The test ended with {}. {said}", output.status)),
    }
}
