//! The summary of a whole profile, kept in its store.

use std::io;

use wavetap_profile::store::Store;

use super::Summary;

/// Another release may work out other figures. Between releases, the last number counts such changes.
const NAME: &str = concat!("summary-", env!("CARGO_PKG_VERSION"), "-2");

impl Summary {
    /// How many idle gaps to ask for in a summary that is to be kept.
    pub const KEPT_GAPS: usize = 100;

    /// Keeps it as the summary of all that is now in `store`.
    pub fn keep_in(&self, store: &Store) -> io::Result<()> {
        store.write_cache(NAME, &serde_json::to_vec(self)?)
    }

    /// The summary of all of `store` with up to `most_gaps` idle gaps, if one was kept and holds.
    pub fn kept_in(store: &Store, most_gaps: usize) -> Option<Self> {
        let json = (most_gaps <= Self::KEPT_GAPS).then(|| store.read_cache(NAME))??;
        let mut summary: Self = serde_json::from_slice(&json).ok()?;
        summary.idle_gaps.truncate(most_gaps);
        for gpu in &mut summary.gpus {
            gpu.place = wavetap_profile::place(&gpu.gpu, &gpu.device).to_owned();
        }
        Some(summary)
    }
}
