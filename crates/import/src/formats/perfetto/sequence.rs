//! A writer's incremental state, which later packets rely on: interned strings, the default track
//! and the clock.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use wavetap_profile::TransferKind;

use super::arguments::{Arguments, Key, Value};
use super::category::Category;
use super::messages::*;
use super::pytorch::Stage;
use crate::formats::NAME_LOST;

#[derive(Default)]
pub struct Sequence {
    categories: FxHashMap<u64, Category>,
    names: FxHashMap<u64, Rc<str>>,
    keys: FxHashMap<u64, Key>,
    texts: FxHashMap<u64, Rc<str>>,
    stages: FxHashMap<u64, Rc<str>>,
    /// The interned id of the launch argument that holds the register count.
    registers: Option<u64>,
    pub default_track: u64,
    default_clock: Option<u32>,
    clocks: Clocks,
}

impl Sequence {
    /// Applies the definitions in `packet`. `shared` has the clocks that all sequences share.
    pub fn update(&mut self, packet: &TracePacket, shared: &mut Clocks) {
        if packet.incremental_state_cleared
            || packet.sequence_flags & SEQ_INCREMENTAL_STATE_CLEARED != 0
        {
            *self = Self { clocks: std::mem::take(&mut self.clocks), ..Self::default() };
        }
        if let Some(defaults) = &packet.trace_packet_defaults {
            self.default_clock = defaults.timestamp_clock_id;
            self.default_track =
                defaults.track_event_defaults.as_ref().map_or(0, |it| it.track_uuid);
        }
        if let Some(interned) = &packet.interned_data {
            let with_text = |it: &InternedString| (it.iid, text(&it.str));
            let categories = interned.event_categories.iter();
            self.categories.extend(categories.map(|it| (it.iid, Category::named(&it.str))));
            self.names.extend(interned.event_names.iter().map(with_text));
            self.stages.extend(interned.gpu_specifications.iter().map(with_text));
            let registers =
                interned.compute_arg_names.iter().find(|it| it.str == b"registers_per_thread");
            self.registers = registers.map(|it| it.iid).or(self.registers);
            let keys = interned.debug_annotation_names.iter();
            self.keys.extend(keys.filter_map(|it| Some((it.iid, Key::named(&it.str)?))));
            self.texts.extend(interned.debug_annotation_string_values.iter().map(with_text));
        }
        let readings = packet.clock_snapshot.as_ref().map_or(&[][..], |it| &it.clocks);
        let boot = readings.iter().find(|it| it.clock_id == CLOCK_BOOTTIME).map(nanoseconds);
        let by_other = |it: &ClockReading| {
            shared.0.get(&it.clock_id).map(|clock| nanoseconds(it).wrapping_add(clock.offset))
        };
        let boot = boot.or_else(|| readings.iter().find_map(by_other));
        for reading in readings {
            let is_own = SEQUENCE_CLOCKS.contains(&reading.clock_id);
            let clock = Clock {
                unit: reading.unit_multiplier_ns.max(1),
                offset: boot.map_or(0, |boot| boot.wrapping_sub(nanoseconds(reading))),
                last: reading.is_incremental.then_some(reading.timestamp),
            };
            if is_own { &mut self.clocks } else { &mut *shared }.0.insert(reading.clock_id, clock);
        }
    }

    /// The time of `packet` since boot. Call this for every packet, since a clock may be
    /// incremental.
    pub fn time(&mut self, packet: &TracePacket, shared: &mut Clocks) -> Option<i64> {
        let id = packet.timestamp_clock_id.or(self.default_clock).unwrap_or(CLOCK_BOOTTIME);
        let mut reading = packet.timestamp?;
        let is_own = SEQUENCE_CLOCKS.contains(&id);
        let Some(clock) = if is_own { &mut self.clocks } else { shared }.0.get_mut(&id) else {
            return (!is_own).then_some(reading as i64);
        };
        if let Some(last) = &mut clock.last {
            reading = last.wrapping_add(reading);
            *last = reading;
        }
        Some(reading.wrapping_mul(clock.unit).wrapping_add(clock.offset) as i64)
    }

    pub fn category(&self, event: &TrackEvent) -> Category {
        match (event.categories.first(), event.category_iids.first()) {
            (Some(name), _) => Category::named(name),
            (_, Some(iid)) => self.categories.get(iid).copied().unwrap_or(Category::Lost),
            (None, None) => Category::Other,
        }
    }

    pub fn name(&self, event: &TrackEvent) -> Rc<str> {
        let interned = || self.names.get(&event.name_iid?).cloned();
        event.name.as_deref().map(text).or_else(interned).unwrap_or_else(|| NAME_LOST.into())
    }

    /// The name of the stage that `event` is in, such as `Kernel`.
    pub fn stage(&self, event: &GpuRenderStageEvent) -> &str {
        self.stages.get(&event.stage_iid).map_or("", |name| name)
    }

    pub fn work(
        &self,
        event: &GpuRenderStageEvent,
        transfer: Option<TransferKind>,
        start_ns: i64,
    ) -> Stage {
        let name = event.name_iid.and_then(|id| self.names.get(&id).cloned());
        let mut arguments = event.launch.iter().flat_map(|launch| &launch.args);
        let registers = arguments.find(|it| Some(it.name_iid) == self.registers);
        let name = name.unwrap_or_else(|| NAME_LOST.into());
        Stage::of(event, (name, transfer), start_ns, registers.and_then(|it| it.uint_value))
    }

    pub fn arguments(&self, event: &TrackEvent) -> Arguments {
        let argument = |annotation: &DebugAnnotation| {
            let key = match &annotation.name {
                Some(name) => Key::named(name)?,
                None => *self.keys.get(&annotation.name_iid?)?,
            };
            let number = annotation.int_value.or(annotation.uint_value.map(|it| it as i64));
            let value = match (number, &annotation.string_value) {
                (Some(number), _) => Value::Number(number),
                (_, Some(bytes)) => Value::Text(text(bytes)),
                _ if matches!(key, Key::Shapes | Key::Types) => {
                    Value::Text(listed(annotation).into())
                }
                _ => Value::Text(self.texts.get(&annotation.string_value_iid?)?.clone()),
            };
            Some((key, value))
        };
        Arguments(event.debug_annotations.iter().filter_map(argument).collect())
    }
}

#[derive(Default)]
pub struct Clocks(FxHashMap<u32, Clock>);

struct Clock {
    unit: u64,
    /// A wrapping offset from this clock's nanoseconds to nanoseconds since boot.
    offset: u64,
    /// The latest reading, if the clock is incremental.
    last: Option<u64>,
}

impl Clocks {
    /// The Unix time of the boot.
    pub fn unix_offset(&self) -> Option<i64> {
        Some(self.0.get(&CLOCK_REALTIME)?.offset.wrapping_neg() as i64).filter(|it| *it != 0)
    }
}

fn nanoseconds(reading: &ClockReading) -> u64 {
    reading.timestamp.wrapping_mul(reading.unit_multiplier_ns.max(1))
}

/// As PyTorch's JSON has it: `[[16, 512], []]`, `["float", ""]`.
fn listed(value: &DebugAnnotation) -> String {
    match (value.int_value.or(value.uint_value.map(|it| it as i64)), &value.string_value) {
        (Some(number), _) => number.to_string(),
        (_, Some(bytes)) => format!("{:?}", text(bytes)),
        _ => format!("[{}]", Vec::from_iter(value.array_values.iter().map(listed)).join(", ")),
    }
}

pub fn text(bytes: &[u8]) -> Rc<str> {
    String::from_utf8_lossy(bytes).into()
}
