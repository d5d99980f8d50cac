//! CUDA's devices and contexts, and the faults that end a context.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Mutex, OnceLock};

use wavetap_gpu_sys::cuda::{
    CAPABILITY_MAJOR, CAPABILITY_MINOR, Context, MULTIPROCESSOR_COUNT, PCI_BUS, PCI_DEVICE,
    PCI_DOMAIN, SUCCESS, Status,
};

use super::Cuda;
use crate::log::{Device, Fault, Ordinal};
use crate::system::{self, lock, now, text_in};

#[derive(Default)]
pub struct Devices {
    /// By ordinal.
    known: OnceLock<Vec<Known>>,
    state: Mutex<State>,
    /// How many contexts are being waited for.
    waits: AtomicU32,
}

pub struct Known {
    /// The driver's `CUdevice`.
    pub handle: c_int,
    pub description: Device,
}

#[derive(Default)]
struct State {
    contexts: Vec<(Context, u32)>,
    /// Pairs of CUPTI's device id and the log's. CUPTI's id is not guaranteed to be the ordinal.
    cupti_ids: Vec<(u32, u32)>,
    faulted: Vec<u32>,
}

impl Devices {
    /// Each context that calls were made in, with its device.
    pub fn contexts(&self) -> Vec<(Context, u32)> {
        lock(&self.state).contexts.clone()
    }

    pub fn are_being_waited_for(&self) -> bool {
        self.waits.load(Acquire) > 0
    }

    /// Called when CUPTI is released, since we then no longer see contexts being destroyed.
    pub fn forget_contexts(&self) {
        lock(&self.state).contexts.clear();
    }

    /// Returns the context's device, if that device has no other context.
    pub fn context_destroyed(&self, context: Context) -> Option<u32> {
        let state = &mut *lock(&self.state);
        let (_, device) = state.contexts.extract_if(.., |(known, _)| *known == context).last()?;
        // After a reset the device can fault anew.
        state.faulted.retain(|faulted| *faulted != device);
        state.contexts.iter().all(|(_, other)| *other != device).then_some(device)
    }
}

impl Cuda {
    /// Logs the devices, once the driver has started.
    pub(super) fn known_devices(&self) -> &[Known] {
        let mut count = 0;
        if self.devices.known.get().is_none() && (self.driver.device_count)(&mut count) != SUCCESS {
            return &[];
        }
        self.devices
            .known
            .get_or_init(|| (0..count).map(|ordinal| self.describe(ordinal)).collect())
    }

    /// The device with this id in the log.
    pub(super) fn known_device(&self, id: u32) -> Option<&Known> {
        self.known_devices().iter().find(|known| known.description.id == id)
    }

    fn describe(&self, ordinal: c_int) -> Known {
        let (mut handle, mut name, mut uuid) = (0, [0; 256], [0; 16]);
        (self.driver.device)(&mut handle, ordinal);
        (self.driver.device_name)(&mut name, 256, handle);
        (self.driver.device_uuid)(&mut uuid, handle);
        let attribute = |attribute| {
            let mut value = 0;
            (self.driver.device_attribute)(&mut value, attribute, handle);
            value
        };
        let hex = format!("{:032x}", u128::from_be_bytes(uuid));
        let id = self.session.new_device_id();
        let description = Device {
            id,
            name: text_in(&name),
            arch: format!("sm_{}{}", attribute(CAPABILITY_MAJOR), attribute(CAPABILITY_MINOR)),
            uuid: format!(
                "GPU-{}",
                [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-")
            ),
            domain: attribute(PCI_DOMAIN),
            location: attribute(PCI_BUS) << 8 | attribute(PCI_DEVICE) << 3,
            compute_units: Some(attribute(MULTIPROCESSOR_COUNT)),
            agent: None,
        };
        self.session.log(description.clone());
        self.session.log(Ordinal { device: id, ordinal: ordinal.cast_unsigned() });
        Known { handle, description }
    }

    /// The device of the calling thread's context.
    pub(super) fn current_device(&self) -> Option<&Known> {
        let (known, mut handle) = (self.known_devices(), 0);
        ((self.driver.context_device)(&mut handle) == SUCCESS).then_some(())?;
        known.iter().find(|known| known.handle == handle)
    }

    pub(super) fn device_was_reset(&self, handle: c_int) {
        self.functions.forget_handles();
        let known = self.known_devices().iter().find(|known| known.handle == handle);
        known.inspect(|known| self.session.freed_all(known.description.id));
    }

    /// The log's device id for the calling thread's context, in a callback. `unique_id` is CUPTI's
    /// id for the context.
    pub(super) fn device_of_current(&self, context: Context, unique_id: u32) -> Option<u32> {
        thread_local! {
            static LAST: Cell<Option<([u32; 2], u32)>> = const { Cell::new(None) };
        }
        let key = [self.calls.generation(), unique_id];
        if let Some((_, device)) = LAST.get().filter(|(last, _)| *last == key) {
            return Some(device);
        }
        let device = (context != 0).then(|| self.current_device())??.description.id;
        let mut cupti_id = 0;
        let has_cupti_id = (self.cupti()?.api.device_id)(context, &mut cupti_id) == SUCCESS;
        let state = &mut *lock(&self.devices.state);
        if !state.contexts.contains(&(context, device)) {
            state.contexts.push((context, device));
        }
        if has_cupti_id && !state.cupti_ids.contains(&(cupti_id, device)) {
            state.cupti_ids.push((cupti_id, device));
        }
        LAST.set(Some((key, device)));
        Some(device)
    }

    /// The device that an activity record names. For a device that no call was made on, such as the
    /// far end of a peer copy, CUPTI's id is taken to be the ordinal.
    pub(super) fn device_of_record(&self, cupti_id: u32) -> Option<u32> {
        let observed =
            lock(&self.devices.state).cupti_ids.iter().find(|(id, _)| *id == cupti_id).copied();
        observed
            .map(|(_, device)| device)
            .or_else(|| Some(self.known_devices().get(cupti_id as usize)?.description.id))
    }

    /// Synchronizes each context that calls were made in. Each wait runs on a thread that can be
    /// abandoned, since CUDA has no wait with a timeout. `then` gets the context, its device and
    /// the status.
    pub(super) fn start_waiting_for_contexts(
        &'static self,
        then: fn(&'static Self, Context, u32, Status),
    ) {
        for (context, device) in self.devices.contexts() {
            self.devices.waits.fetch_add(1, AcqRel);
            let wait = move || {
                super::calls::ignore_this_thread();
                if (self.driver.set_context)(context) == SUCCESS {
                    let status = (self.driver.synchronize)();
                    self.session.guard(|| then(self, context, device, status));
                }
                self.devices.waits.fetch_sub(1, AcqRel);
            };
            if system::spawn(wait).is_err() {
                self.devices.waits.fetch_sub(1, AcqRel);
            }
        }
    }

    /// Logs a fault the first time a device returns a sticky error, after which its context runs
    /// nothing more.
    pub(super) fn note_if_fault(&self, status: Status, device: u32) {
        // The sticky `CUresult` errors, such as an uncorrectable ECC error, an illegal address or
        // leaked tensor memory.
        let is_fatal = matches!(status, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721);
        if is_fatal && !lock(&self.devices.state).faulted.contains(&device) {
            lock(&self.devices.state).faulted.push(device);
            let description = self.error_name(status);
            self.session.log(Fault {
                device: Some(device),
                queue: None,
                description,
                time: now(),
                earlier_work_is_logged: self.times_survive_faults(),
            });
            // The program is likely to abort, and CUPTI holds on to records that cannot complete.
            self.flush_by_force();
            self.session.flush();
        }
    }

    /// The runtime's codes are the driver's, and a few of its own.
    pub(super) fn error_name(&self, status: Status) -> String {
        let mut name = std::ptr::null();
        (self.driver.error_name)(status, &mut name);
        match status {
            9 => "cudaErrorInvalidConfiguration".to_owned(),
            52 => "cudaErrorMissingConfiguration".to_owned(),
            98 => "cudaErrorInvalidDeviceFunction".to_owned(),
            // SAFETY: the driver gives a string constant or nothing.
            _ => unsafe { system::text(name) }.unwrap_or_else(|| format!("CUDA error {status}")),
        }
    }
}
