//! The Perfetto traces of rocprofv3, rocprof-sys, Omnitrace, rocprofv2, PyTorch and
//! `wavetap export`.

mod arguments;
mod category;
mod events;
mod messages;
mod packets;
mod pytorch;
mod sequence;
mod slices;
mod tracks;

use wavetap_profile::units::{counted, listed};
use wavetap_profile::{Finding, Severity};

use self::category::Tool;
use self::events::Events;
use self::messages::{GPU_COUNTER_EVENT, GPU_RENDER_STAGE_EVENT};
use self::slices::{Slice, Slicer};
use super::common::{exported, rocprof_sys};
use crate::frame::{Claim, Format, Import, Input, Richness, Stop};

pub const FORMAT: Format = Format { recognise, read };

/// `TracingServiceImpl::kSyncMarker`, which the service writes among the first packets.
const SYNCHRONIZATION_MARKER: &[u8] =
    b"\x82\x47\x7a\x76\xb2\x8d\x42\xba\x81\xdc\x33\x32\x6d\x57\xa0\x79";
const MARKER_WITHIN_BYTES: usize = 4096;

fn recognise(input: &Input) -> Option<Claim> {
    let head = input.head();
    let mut start = head.windows(SYNCHRONIZATION_MARKER.len()).take(MARKER_WITHIN_BYTES);
    if !packets::starts_a_trace(head) && !start.any(|bytes| bytes == SYNCHRONIZATION_MARKER) {
        return None;
    }
    let (mut slicer, mut tool) = (Slicer::default(), None);
    // The head is cut, so this ends in damage.
    let _ = packets::for_each(head, &mut |packet| {
        tool = tool.or_else(|| slicer.add(packet)?.category.tool());
    });
    let tool = tool.or_else(|| slicer.take_rest().0.iter().find_map(|slice| slice.category.tool()));
    let tool = match tool.or(slicer.is_from_pytorch.then_some(Tool::PyTorch)) {
        Some(Tool::RocprofSys | Tool::Omnitrace) => {
            return Some(rocprof_sys::claim(input, Richness::Timeline));
        }
        Some(Tool::Wavetap) => exported::TOOL,
        // PyTorch's JSON trace has more detail, so it is read first.
        Some(Tool::PyTorch) => return Some(Claim::whole_run("PyTorch", input, Richness::Merged)),
        Some(Tool::Rocprofv2) => "rocprofv2",
        None if !input.stem().ends_with("_results") => "Perfetto",
        Some(Tool::Rocprofv3) | None => "rocprofv3",
    };
    Some(Claim::whole_run(tool, input, Richness::Timeline))
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let (mut slicer, mut events) = (Slicer::default(), Events::default());
    let mut of_pytorch = Vec::new();
    let mut add = |slice: Slice, slicer: &Slicer| match slicer.is_from_pytorch {
        // Its slices without a category repeat the waits, or are the profiler's own time.
        true => of_pytorch.extend(slice.category.tool().map(|_| slice)),
        false => events.add(import, slicer, slice),
    };
    let outcome = packets::for_each(input.open()?, &mut |packet| {
        slicer.add(packet).into_iter().for_each(|slice| add(slice, &slicer));
    });
    let (rest, unended) = slicer.take_rest();
    rest.into_iter().for_each(|slice| add(slice, &slicer));
    if slicer.is_from_pytorch {
        pytorch::add(of_pytorch, &mut slicer, import);
    }
    if events.is_from_omnitrace {
        import.run().tool = "Omnitrace".to_owned();
    }
    let path = input.path().display();
    if events.is_from_wavetap {
        exported::report_omissions(input, import);
    }
    let has_foreign_events = events.has_only_foreign_events();
    events.finish(import);
    if slicer.has_counters {
        import.report_not_taken("counter tracks");
    }
    if slicer.has_lost_packets {
        let message = format!(
            "{path} lacks events, because Perfetto's buffer filled up. Record with a larger one: \
             rocprofv3 --perfetto-buffer-size, or ROCPROFSYS_PERFETTO_BUFFER_SIZE_KB."
        );
        import.report(Finding::new(Severity::Warning, "records_dropped", message));
    }
    outcome?;
    report_unread(&slicer, has_foreign_events, input, import);
    let lack = if slicer.awaits_statistics {
        "the statistics that close a trace".to_owned()
    } else if unended > 0 && !slicer.has_lost_packets {
        format!("the end of {}", counted(unended, "kernel or copy", "kernels or copies"))
    } else {
        return Ok(());
    };
    Err(Stop::Damaged(format!("at the end of the file, which lacks {lack}")))
}

fn report_unread(
    slicer: &Slicer,
    has_only_foreign_events: bool,
    input: &Input,
    import: &mut Import<'_, '_>,
) {
    let mut packets = slicer.unread_packets.clone();
    if packets.remove(&GPU_COUNTER_EVENT).is_some() {
        import.report_not_taken("samples of GPU counters");
    }
    if let Some(count) = packets.remove(&GPU_RENDER_STAGE_EVENT) {
        import.report_unread_work(&counted(count, "GPU render stage", "GPU render stages"));
    } else if has_only_foreign_events {
        let message = format!(
            "{} is a Perfetto trace, but not of a profiler that wavetap knows. Its events were \
             read as ranges, since nothing tells which of them ran on a GPU.",
            input.path().display()
        );
        import.report(Finding::new(Severity::Warning, "not_traced", message));
    }
    if !packets.is_empty() {
        let count = counted(packets.values().sum(), "packet", "packets");
        let fields = listed(&Vec::from_iter(packets.keys()), 4);
        import.report_unknown(&format!("{count} of another kind (TracePacket field {fields})"));
    }
    if slicer.unread_events > 0 {
        let events = counted(slicer.unread_events, "track event", "track events");
        import.report_unknown(&format!("{events} of another type or clock"));
    }
}
