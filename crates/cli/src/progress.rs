//! The bar that a long read shows on a terminal.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wavetap_import::Progress;

/// The bar appears only after this long.
const PATIENCE: Duration = Duration::from_millis(300);

/// The bar is cleared when the last clone of the returned `Progress` is dropped.
pub fn bar() -> Progress {
    if !io::stderr().is_terminal() {
        return Progress::default();
    }
    let style =
        ProgressStyle::with_template("reading {wide_bar} {percent}% of {decimal_total_bytes}");
    let bar = ProgressBar::no_length().with_style(style.expect("a valid template"));
    let (bar, start) = (bar.with_finish(ProgressFinish::AndClear), Instant::now());
    Progress::new(move |done, total| {
        if start.elapsed() > PATIENCE {
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
        }
    })
}
