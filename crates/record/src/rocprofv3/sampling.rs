//! The options that make rocprofv3 sample program counters.

use std::path::Path;

use super::abilities::{is_before_rocm_7, lacks_option};

/// In cycles. rocprof-compute refuses shorter intervals too.
const SHORTEST_STOCHASTIC_INTERVAL: u64 = 1 << 16;

/// How an AMD GPU takes samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SamplingMethod {
    /// The driver interrupts the waves, every so many microseconds. From MI200 on.
    HostTrap,
    /// The hardware samples every so many cycles, with stall reasons. From MI300 on.
    Stochastic,
}

/// What the user has asked for. `None` for the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    pub method: Option<SamplingMethod>,
    /// Microseconds for host trap, cycles for stochastic.
    pub interval: Option<u64>,
}

impl Sampling {
    /// rocprofv3's arguments for a program that sees these architectures, or why it cannot sample.
    pub fn arguments(self, rocprofv3: &Path, archs: &[&str]) -> Result<Vec<String>, String> {
        if lacks_option(rocprofv3, "--pc-sampling-method") {
            let path = rocprofv3.display();
            return Err(format!("{path} cannot sample; install ROCm 6.4 or later"));
        }
        let has_hardware = |arch: &&str| arch.starts_with("gfx94") || arch.starts_with("gfx95");
        let is_too_old = is_before_rocm_7(rocprofv3);
        let is_stochastic = self.method.map_or_else(
            || !is_too_old && !archs.is_empty() && archs.iter().all(has_hardware),
            |method| method == SamplingMethod::Stochastic,
        );
        let (method, unit, interval) = match is_stochastic {
            true => ("stochastic", "cycles", self.interval.unwrap_or(1 << 20)),
            false => ("host_trap", "time", self.interval.unwrap_or(1000)),
        };
        if is_stochastic && is_too_old {
            return Err(format!(
                "{} does not support stochastic sampling; install ROCm 7.0 or later, or use \
                 --pc-sampling-method host_trap",
                rocprofv3.display()
            ));
        }
        if is_stochastic && (!interval.is_power_of_two() || interval < SHORTEST_STOCHASTIC_INTERVAL)
        {
            return Err(format!(
                "stochastic samples need an interval in cycles that is a power of two and at \
                 least {SHORTEST_STOCHASTIC_INTERVAL}"
            ));
        }
        let all = format!(
            "--pc-sampling-beta-enabled --pc-sampling-method {method} --pc-sampling-unit {unit} \
             --pc-sampling-interval {interval}"
        );
        Ok(all.split(' ').map(str::to_owned).collect())
    }
}
