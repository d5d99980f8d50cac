//! Findings about what a thread trace is missing.

use wavetap_profile::units::{counted, grouped};
use wavetap_profile::{Finding, Severity};
use wavetap_sqtt::{Decoded, Family, Losses};

use super::objects::Objects;
use super::passes::Stream;

pub fn of(dispatch: Option<u64>, streams: &[Stream], objects: &Objects) -> Vec<Finding> {
    let trace = dispatch.map_or("The trace".into(), |it| format!("The trace of dispatch {it}"));
    let (mut findings, mut losses, mut decoded) = (Vec::new(), Losses::default(), Vec::new());
    for Stream { shader_engine: engine, decoded: outcome, .. } in streams {
        let fault = match outcome {
            Ok(whole) => {
                losses += &whole.losses;
                decoded.push((*engine, whole));
                whole.losses.read_error.clone()
            }
            Err(fault) => Some(fault.to_string()),
        };
        findings.extend(fault.map(|fault| {
            let message = format!("{trace} is damaged for shader engine {engine}: {fault}.");
            Finding::new(Severity::Error, "damaged", message)
        }));
    }
    let records = decoded.iter().map(|(_, decoded)| decoded.records).sum();
    let mut warn = |code: &str, message: Option<String>| {
        let sentence = |message| format!("{trace} {message}");
        findings.extend(message.map(|it| Finding::new(Severity::Warning, code, sentence(it))));
    };
    let is_empty = records == 0 && !decoded.is_empty();
    warn("no_waves_traced", is_empty.then(|| no_records(&decoded, losses.is_cut)));
    warn("trace_packets_lost", lost_packets(&losses));
    warn("trace_cut_short", cut_short(&losses));
    warn("trace_incomplete", incomplete(&losses));
    warn("code_object_missing", missing_code(&losses, objects, records));
    warn("instructions_unattributed", unattributed(&losses, records));
    warn("waves_interrupted", interrupted(&losses));
    warn("trace_stalled", stalled(&losses));
    findings.extend(objects.inferred.iter().map(|id| inferred(*id, objects, records)));
    findings
}

/// Explains an empty trace, and says where the waves ran instead.
fn no_records(streams: &[(u32, &Decoded)], is_cut: bool) -> String {
    let header = streams[0].1.header;
    let unit_name =
        if header.family == Family::Gfx9 { "compute unit" } else { "work-group processor" };
    let traced = format!("{unit_name} {}", header.compute_unit);
    let places = streams.iter().flat_map(|(engine, decoded)| {
        decoded.waves.iter().map(move |(unit, waves)| (*waves, *unit, *engine))
    });
    let waves: u64 = places.clone().map(|(waves, ..)| waves).sum();
    // Only the first shader array can be traced.
    let choices = places.clone().filter(|(_, unit, _)| *unit < 128 && *unit != header.compute_unit);
    let best = choices.max_by_key(|(waves, unit, engine)| (*waves, !*unit, !*engine));
    let more = "launch more workgroups, so that every compute unit gets some";
    let ran = counted(waves, "wave", "waves");
    if is_cut {
        "has no instructions before the point where it is cut.".into()
    } else if waves == 0 {
        format!(
            "has no instructions, because no wave ran on the {} traced. Trace them all with \
             --trace-engines 0xffffffff (rocprofv3: --att-shader-engine-mask), or {more}.",
            counted(streams.len() as u64, "shader engine that was", "shader engines that were"),
        )
    } else if let Some((_, unit, engine)) = best {
        let mask = format!("{:#x}", 1u64 << engine.min(63));
        let reached = places.clone().any(|(_, unit, _)| unit == header.compute_unit);
        let why = match reached {
            true => format!("its {ran} missed the part of {traced} that was traced in detail"),
            false => format!("none of its {ran} ran on the traced {traced}"),
        };
        format!(
            "has no instructions, because {why}. Some ran on {unit_name} {unit} of shader engine \
             {engine}: try --trace-cu {unit} --trace-engines {mask} (rocprofv3: --att-target-cu \
             {unit} --att-shader-engine-mask {mask}), or {more}."
        )
    } else {
        format!(
            "has no instructions, because its {ran} missed the SIMD or the shader engine of \
             {traced} that was traced in detail. Choose others with --trace-simd and \
             --trace-engines (rocprofv3: --att-simd-select, --att-shader-engine-mask), or {more}."
        )
    }
}

fn lost_packets(losses: &Losses) -> Option<String> {
    (losses.lost_packets > 0).then(|| {
        format!(
            "lost packets {}, because the GPU produced them faster than it could write them. Hits \
             are too low, and times near a loss may be wrong. Trace fewer SIMDs or shader \
             engines.",
            counted(losses.lost_packets, "time", "times"),
        )
    })
}

fn cut_short(losses: &Losses) -> Option<String> {
    let unfinished = match losses.waves_without_end {
        0 => String::new(),
        waves => format!(", before the end of {}", counted(waves, "wave", "waves")),
    };
    let cause = match losses {
        Losses { is_cut: true, .. } => "A stream is truncated: copy its file again.",
        Losses { waves_without_end: 0, .. } => return None,
        Losses { lost_packets: 1.., .. } => "The lost packets may be why.",
        _ => "If its buffer was full, raise --trace-buffer (rocprofv3: --att-buffer-size).",
    };
    Some(format!("stops early{unfinished}. The part before that is included. {cause}"))
}

fn incomplete(losses: &Losses) -> Option<String> {
    let Losses { waves_without_start, stray_tokens, impossible_tokens, .. } = *losses;
    // The last instructions issued by a truncated wave lack their second token.
    let stray_tokens = stray_tokens.saturating_sub(4 * losses.waves_without_end);
    let parts = [
        (waves_without_start, "wave whose start it lacks", "waves whose start it lacks"),
        (stray_tokens, "token that fits no wave", "tokens that fit no wave"),
        (impossible_tokens, "token that cannot be right", "tokens that cannot be right"),
    ];
    let parts = parts.iter().filter(|(count, ..)| *count > 0);
    let parts: Vec<_> = parts.map(|(count, one, many)| counted(*count, one, many)).collect();
    (!parts.is_empty()).then(|| {
        format!(
            "has {}, which could not be attributed to instructions. The trace began while waves \
             were running, or it is damaged.",
            parts.join(" and ")
        )
    })
}

fn missing_code(losses: &Losses, objects: &Objects, records: u64) -> Option<String> {
    let faulty = |(id, fault)| format!("code object {id} is unusable: {fault}");
    let mut causes: Vec<_> = objects.faults.iter().map(faulty).collect();
    let absent = losses.missing_code_objects.iter().filter(|id| !objects.faults.contains_key(id));
    causes.extend(absent.map(|id| {
        format!("code object {id} is missing (rocprofv3 writes it as *code_object_id_{id}.out)")
    }));
    if let Some(address) = losses.unknown_addresses.first() {
        causes.push(match objects.offered.is_empty() {
            true => format!("waves ran code at {address:#x}, and there is no code object"),
            false => format!(
                "waves ran code at {address:#x}, and no code object could be matched to that \
                 address"
            ),
        });
    }
    (lacks_code(losses) && losses.unattributed > 0).then(|| {
        format!(
            "lacks code: {}. {} of its {} records belong to no instruction, and are left out of \
             the totals. Keep the code objects beside the streams.",
            causes.join("; "),
            grouped(losses.unattributed),
            grouped(records),
        )
    })
}

fn lacks_code(losses: &Losses) -> bool {
    !losses.missing_code_objects.is_empty() || !losses.unknown_addresses.is_empty()
}

fn unattributed(losses: &Losses, records: u64) -> Option<String> {
    let left_out = format!(
        "{} of its {} records belong to no instruction",
        grouped(losses.unattributed),
        grouped(records)
    );
    if losses.mismatches > 0 {
        let cause = match losses.lost_packets {
            0 => "The code objects may be from another build, or the stream damaged",
            _ => "The lost packets may be why",
        };
        let times = counted(losses.mismatches, "time", "times");
        Some(format!("did not fit the code {times}, and {left_out}. {cause}."))
    } else {
        let is_unexplained = losses.unattributed > 0 && !lacks_code(losses);
        is_unexplained.then(|| format!("does not show where all its waves were: {left_out}."))
    }
}

fn interrupted(losses: &Losses) -> Option<String> {
    (losses.traps > 0).then(|| {
        format!(
            "shows {}. Time in the trap handler or off the GPU is not attributed to any \
             instruction.",
            counted(losses.traps, "trap or context switch", "traps or context switches"),
        )
    })
}

fn stalled(losses: &Losses) -> Option<String> {
    (losses.trace_stalls > 0).then(|| {
        format!(
            "stalled the GPU {} to avoid losing packets, so some waits are longer than without \
             tracing. Trace fewer SIMDs or shader engines.",
            counted(losses.trace_stalls, "time", "times"),
        )
    })
}

fn inferred(id: u64, objects: &Objects, records: u64) -> Finding {
    let address = objects.offered[&id].load_address.unwrap_or_default();
    let evidence = if records > 0 { " and its instructions fit their records" } else { "" };
    let message = format!(
        "The streams do not say where code object {id} was loaded. It was taken to be at \
         {address:#x}, the only place where the waves begin at a kernel{evidence}."
    );
    Finding::new(Severity::Info, "load_address_inferred", message)
}
