//! The route for flame graphs: of the whole profile, or of one GPU and a time range.

use std::io;
use std::time::Duration;

use serde::Deserialize;
use wavetap_analysis::summary::Flames;

use crate::routes::{Refusal, json, parse};
use crate::{Viewer, once};

#[derive(Deserialize)]
struct FlamesQuestion {
    /// As `--gpu` takes it.
    gpu: Option<String>,
    /// In nanoseconds from the start of the profile.
    from: Option<u64>,
    to: Option<u64>,
}

impl Viewer {
    pub(crate) fn whole_flames(&self) -> io::Result<&Flames> {
        once(&self.flames, || Ok(Flames::read(&self.query)?))
    }

    pub(crate) fn answer_with_flames(&self, question: &str) -> Result<String, Refusal> {
        let FlamesQuestion { gpu, from, to } = parse(question)?;
        if gpu.is_none() && from.or(to).is_none() {
            return json(self.whole_flames()?);
        }
        let mut query = self.query.clone();
        let selection = &mut query.selection;
        if let Some(gpu) = gpu {
            let gpus = gpu.parse().map_err(|error| Refusal::BadQuestion(format!("{error}")))?;
            selection.gpus = Some(gpus);
        }
        selection.from = selection.from.max(from.map(Duration::from_nanos));
        selection.to = selection.to.into_iter().chain(to.map(Duration::from_nanos)).min();
        json(Flames::read(&query).map_err(io::Error::from)?)
    }
}
