//! The tracks above the recorded lanes of the timeline. A new one is a file here, and a line in [`all`].

mod critical_path;
mod steps;

use wavetap_analysis::summary::Summary;
use wavetap_timeline::Track;

/// From the top. A track without slices is not shown.
pub fn all(summary: &Summary) -> Vec<Track> {
    vec![steps::track(summary), critical_path::track(summary)]
}
