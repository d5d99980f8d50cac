//! What the recorder tells each process, through the environment.

use std::env;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

use crate::HostClock;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The folder in which each process creates its log.
    pub logs: PathBuf,
    /// The run that the processes are part of.
    pub run: String,
    /// Work is recorded if it is launched in this time range, on the clock of [`now`](crate::now).
    pub window: Range<u64>,
    /// The id of the boot that the window's times count from, and that boot's Unix time.
    pub boot: (String, u64),
    /// How long an exiting process waits for its GPUs.
    pub exit_timeout: Duration,
    /// Whether calls into the HSA runtime are recorded too.
    pub hsa_calls: bool,
    /// Whether `logs` holds an [`Assignment`](crate::assignment::Assignment).
    pub measures: bool,
    /// The file of the latest [`Request`](crate::capture::Request).
    pub requests: PathBuf,
    /// Whether recording is off until it is asked for.
    pub paused: bool,
    /// If given, a process records only while it has a range of this name open.
    pub range: Option<String>,
    /// Whether PyTorch's operators are recorded.
    pub torch: bool,
    /// Whether calls are recorded with their stacks.
    pub stacks: bool,
}

impl Settings {
    /// The environment variable that holds the settings. A process without it is not recorded.
    pub const VARIABLE: &str = "WAVETAP_TRACER";

    /// The value for [`VARIABLE`](Self::VARIABLE).
    pub fn encode(&self) -> OsString {
        let Range { start, end } = self.window;
        let exit_ms = self.exit_timeout.as_millis().min(u32::MAX.into());
        let Self { hsa_calls, measures, paused, torch, stacks, .. } = self;
        let mut text = format!(
            "{start},{end},{},{exit_ms},{hsa_calls},{measures},{paused},{torch},{stacks},",
            self.boot.1
        )
        .into_bytes();
        let range = self.range.as_deref().unwrap_or_default();
        let [logs, requests] = [&self.logs, &self.requests].map(|it| it.as_os_str().as_bytes());
        // Each field is prefixed with its length, since it may contain any bytes.
        for field in [self.boot.0.as_bytes(), self.run.as_bytes(), range.as_bytes(), logs, requests]
        {
            text.extend(format!("{}:", field.len()).bytes().chain(field.iter().copied()));
        }
        OsString::from_vec(text)
    }

    /// Converts the window to the times of `clock`, which may belong to another host.
    pub fn on(mut self, clock: &HostClock) -> Self {
        if self.boot.0 != clock.boot {
            let moved = |time: u64| match time {
                0 | u64::MAX => time,
                _ => time.saturating_add(self.boot.1).saturating_sub(clock.unix_offset),
            };
            self.window = moved(self.window.start)..moved(self.window.end);
        }
        self
    }

    /// The settings that the recorder gave this process, if it is being recorded.
    pub fn from_environment() -> Option<Self> {
        Self::decode(&env::var_os(Self::VARIABLE)?)
    }

    fn decode(text: &std::ffi::OsStr) -> Option<Self> {
        fn parse<T: std::str::FromStr>(rest: &mut &[u8], end: u8) -> Option<T> {
            let word = rest.split_off(..=rest.iter().position(|byte| *byte == end)?)?;
            str::from_utf8(word.split_last()?.1).ok()?.parse().ok()
        }
        let rest = &mut text.as_bytes();
        let mut number = || parse::<u64>(rest, b',');
        let (window, booted_at, exit_ms) = (number()?..number()?, number()?, number()?);
        let mut flag = || parse::<bool>(rest, b',');
        let (hsa_calls, measures, paused) = (flag()?, flag()?, flag()?);
        let (torch, stacks) = (flag()?, flag()?);
        let mut field = || {
            let length = parse(rest, b':')?;
            Some(OsString::from_vec(rest.split_off(..length)?.to_vec()))
        };
        let mut text = || field()?.into_string().ok();
        let (boot, run, range) = (text()?, text()?, text()?);
        Some(Self {
            window,
            boot: (boot, booted_at),
            exit_timeout: Duration::from_millis(exit_ms),
            hsa_calls,
            measures,
            paused,
            torch,
            stacks,
            run,
            range: Some(range).filter(|name| !name.is_empty()),
            logs: field()?.into(),
            requests: field()?.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_survive_commas_and_the_way_to_another_host() {
        let settings = Settings {
            logs: "/a,b/ c".into(),
            run: "n1-7".into(),
            window: 5..u64::MAX,
            boot: ("b".into(), 1000),
            exit_timeout: Duration::from_secs(2),
            hsa_calls: true,
            measures: false,
            requests: "/a,b".into(),
            paused: true,
            range: Some("3:step, all".into()),
            torch: false,
            stacks: true,
        };
        assert_eq!(Settings::decode(&settings.encode()), Some(settings.clone()));
        let host =
            |boot: &str| HostClock { host: "n2".into(), boot: boot.into(), unix_offset: 900 };
        assert_eq!(settings.clone().on(&host("b")).window, 5..u64::MAX);
        assert_eq!(settings.on(&host("another")).window, 105..u64::MAX);
        assert_eq!(Settings::decode("1,2".as_ref()), None);
    }
}
