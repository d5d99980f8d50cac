//! Expands the placeholders of rocprofv3 and Nsight, such as `%pid%`, in a profile's name.

use std::env;
use std::path::PathBuf;

use anyhow::Context;
use regex::{Captures, Regex};
use wavetap_wire::Rank;

pub fn expand(path: PathBuf) -> anyhow::Result<PathBuf> {
    let rank = Rank::find(|name| env::var(name).ok());
    let Some(text) = path.to_str() else { return Ok(path) };
    let pattern =
        r"%q\{(\w+)\}|%env\{(\w+)\}%|%(pid|ppid|hostname|rank|size|job)%|%(p|h)(?:\b|(?<_>_))|%%";
    let variable = |name: &str| {
        env::var(name).with_context(|| {
            format!("the profile's name uses the variable {name}, which is not set")
        })
    };
    let value = |found: &Captures<'_>| -> anyhow::Result<String> {
        if let Some(name) = found.get(1).or(found.get(2)) {
            return variable(name.as_str());
        }
        let value = match found.get(3).or(found.get(4)).map(|key| key.as_str()) {
            Some("pid" | "p") => std::process::id().to_string(),
            Some("ppid") => std::os::unix::process::parent_id().to_string(),
            Some("hostname" | "h") => {
                std::fs::read_to_string("/proc/sys/kernel/hostname")?.trim().to_owned()
            }
            Some("rank") => rank.as_ref().map_or(0, |it| it.number).to_string(),
            Some("size") => rank.as_ref().and_then(|it| it.size).unwrap_or(1).to_string(),
            Some(_) => variable("SLURM_JOB_ID")?,
            None => "%".to_owned(),
        };
        Ok(value + found.name("_").map_or("", |underscore| underscore.as_str()))
    };
    let (mut expanded, mut done) = (String::new(), 0);
    for found in Regex::new(pattern)?.captures_iter(text) {
        let whole = found.get_match();
        expanded += &text[done..whole.start()];
        expanded += &value(&found)?;
        done = whole.end();
    }
    Ok((expanded + &text[done..]).into())
}
