//! Folded stacks, which flame graph tools read: a line for each stack, with its frames from the
//! outermost, and then its nanoseconds.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use wavetap_analysis::host::Source;
use wavetap_analysis::redaction::{Redactor, Text};
use wavetap_analysis::summary::{Weight, stack_times};
use wavetap_profile::{Finding, FrameKind, Severity};
use wavetap_query::Query;

pub fn write(
    query: &Query,
    weight: Weight,
    mut redactor: Redactor,
    mut out: impl Write,
) -> io::Result<Vec<Finding>> {
    let (times, catalog, filter) = stack_times(query, weight)?;
    // The format has no quotes.
    let mut plain = |text: &str| {
        redactor.redact(Text::Name, text).replace(|it: char| it == ';' || it.is_control(), " ")
    };
    let (mut lines, mut names) = (BTreeMap::<_, u64>::new(), FxHashMap::default());
    for ((process, stack, below), time) in times {
        let frames: Vec<_> = catalog.stacks.frames(process, stack).collect();
        let mut line = plain(
            &catalog[process].rank.map_or(catalog[process].label(), |rank| format!("rank {rank}")),
        );
        for frame in frames.into_iter().rev() {
            line.push(';');
            line += names.entry(frame).or_insert_with(|| match frame.function {
                Some(module) if frame.kind == FrameKind::Module => {
                    plain(&format!("nn.Module: {}", &catalog.names[module]))
                }
                _ => plain(&Source::of(frame, &catalog).to_string()),
            });
        }
        line.extend(below.map(|below| format!(";[{}]", plain(&below))));
        let sum = lines.entry(line).or_default();
        *sum = sum.saturating_add(time);
    }
    lines
        .iter()
        .filter(|it| *it.1 > 0)
        .try_for_each(|(line, time)| writeln!(out, "{line} {time}"))?;
    let lacks_stacks = catalog.stacks.is_empty();
    let mut findings = crate::kept_of(catalog, &filter).findings;
    let message = "The profile has no stacks. `wavetap record` records them, and PyTorch's profiler does with `with_stack=True`.";
    findings.extend(lacks_stacks.then(|| Finding::new(Severity::Warning, "no_groups", message)));
    Ok(findings)
}
