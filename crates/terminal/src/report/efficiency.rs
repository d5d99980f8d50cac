//! Kernel time by class, against the GPU's peaks.

use std::fmt::{self, Formatter};

use wavetap_profile::units::{bytes, duration, figure};

use super::Report;
use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell, percent};

impl Report<'_> {
    pub(super) fn efficiency(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let efficiency = &self.summary.efficiency;
        if efficiency.classes.iter().all(|class| class.rate.rated_ns == 0) {
            return Ok(());
        }
        let (classes, mut title) = self.first("Kernels by class", &efficiency.classes, 4);
        if efficiency.without_operator_ns > 0 {
            title += &format!("; {} has no operator", duration(efficiency.without_operator_ns));
        }
        let figures = ["Time", "%", "TFLOP/s", "Memory", "Of peak"].map(Right);
        let mut table = Table::new(&[&figures[..], &[Left(&title)]].concat());
        for class in classes {
            let is_partial =
                (1..class.total_ns - class.total_ns / 10).contains(&class.rate.rated_ns);
            let part =
                is_partial.then(|| format!(" (rates cover {})", duration(class.rate.rated_ns)));
            table.row([
                duration(class.total_ns),
                percent(class.share),
                cell(class.rate.flop_per_second.map(|rate| figure(rate / 1e12))),
                cell(class.rate.bytes_per_second.map(|rate| bytes(rate as u64) + "/s")),
                percent(class.rate.peak_share),
                class.class.phrase().to_owned() + &part.unwrap_or_default(),
            ]);
        }
        self.table(f, &table)
    }
}
