//! Reads the sensors of the program's GPUs while any of its processes on this host records.
//!
//! The recorder does this and not the tracer. That keeps NVML out of the program, and the recorder
//! can read the die that reports a package's power even if the program cannot see that die.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use wavetap_import::log_folder::{files_in, is_in_use};
use wavetap_import::tracer_log::{self, sensors};
use wavetap_profile::store::{Store, file_stem};
use wavetap_profile::{Builder, Catalog, Quantity};
use wavetap_topology::sensors::{Readings, Sensors};
use wavetap_topology::{Device, Visibility};
use wavetap_wire::assignment::TURN_EXTENSION;
use wavetap_wire::log::{self, Figure, Header, Name, Record, Sensed};
use wavetap_wire::{HostClock, now};

use crate::nanoseconds;

pub struct SensorReader {
    path: PathBuf,
    /// Dropped to end the thread.
    running: Sender<()>,
    thread: JoinHandle<io::Result<()>>,
}

struct Writer {
    sensors: Sensors,
    period: Duration,
    logs: PathBuf,
    host: String,
    clock: String,
    /// For each GPU, if ranks may share it: the file whose lock picks the rank that reads the
    /// sensors, and whether this rank holds the lock.
    claims: Vec<Option<(File, bool)>>,
    names: Vec<String>,
    frames: Vec<u8>,
}

impl SensorReader {
    /// `None` if there is nothing to read.
    pub fn start(
        store: &Store,
        run_key: &str,
        clock: &HostClock,
        visibility: &Visibility<'_>,
        period: Duration,
    ) -> Option<Self> {
        let views =
            visibility.views().filter(|view| view.hsa_agent.is_some() || view.cuda.is_some());
        let visible: Vec<_> = views.map(|view| view.device).collect();
        (!period.is_zero() && !visible.is_empty()).then_some(())?;
        let sensors = Sensors::open(visibility.machine, |it: &Device| visible.contains(&it));
        let claim = |gpu: &wavetap_topology::Gpu| {
            let name = format!("{}.{TURN_EXTENSION}", file_stem(&gpu.key()?.0));
            let is_rank = store.logs() != store.shared_logs();
            Some((is_rank.then(|| File::create(store.shared_logs().join(name)))?.ok()?, false))
        };
        let mut writer = Writer {
            claims: sensors.gpus().map(claim).collect(),
            sensors,
            period,
            logs: store.logs(),
            host: file_stem(&clock.host),
            clock: tracer_log::clock(clock).key,
            names: Vec::new(),
            frames: Header::new(0).encode(),
        };
        let path = store.logs().join(format!("{}.{}", file_stem(run_key), sensors::EXTENSION));
        let (running, ended) = mpsc::channel();
        let own_path = path.clone();
        let thread = thread::Builder::new().spawn(move || {
            let mut file = None;
            while ended.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                if writer.is_wanted() && writer.read_all() {
                    let file = match &mut file {
                        Some(file) => file,
                        none => none.insert(File::create_new(&own_path)?),
                    };
                    file.write_all(&std::mem::take(&mut writer.frames))?;
                }
            }
            Ok(())
        });
        Some(Self { path, running, thread: thread.ok()? })
    }

    /// Returns the log's path, and the error that cut the log short, if any.
    pub fn stop(self) -> (PathBuf, Option<io::Error>) {
        drop(self.running);
        let panicked = |_| Err(io::Error::other("a bug in wavetap"));
        (self.path, self.thread.join().unwrap_or_else(panicked).err())
    }
}

/// Turns a log of sensors into a part. `machine` has the GPUs and the clock of its host.
pub fn store_log(path: &Path, store: &Store, machine: &Catalog) -> io::Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let mut part = store.add_part(&sensors::part_name(path))?;
    let mut builder = Builder::new(machine.hosts_only(), &mut part);
    sensors::read(path, &mut builder)?;
    let catalog = builder.finish()?;
    part.commit(&catalog)?;
    fs::remove_file(path)
}

impl Writer {
    fn is_wanted(&self) -> bool {
        let is_recording = |path: &PathBuf| {
            let header = Header::of_file(path);
            header.is_some_and(|header| header.is_recording) && is_in_use(path)
        };
        let logs = files_in(&self.logs, log::EXTENSION);
        logs.iter().filter(|path| tracer_log::host(path) == self.host).any(is_recording)
    }

    /// Returns whether any GPU had a reading.
    fn read_all(&mut self) -> bool {
        let keys: Vec<_> = self.sensors.gpus().map(|gpu| gpu.key()).collect();
        let mut has_read = false;
        for (place, key) in keys.into_iter().enumerate() {
            let Some(key) = key.filter(|_| self.has_claim(place)) else { continue };
            let (time, readings) = (now(), self.sensors.read(place));
            let figures = self.figures(&readings);
            if !figures.is_empty() {
                let (gpu, clock) = (self.name(&key.0), self.name(&self.clock.clone()));
                let period = nanoseconds(self.period);
                Record::from(Sensed { gpu, clock, time, period, figures }).encode(&mut self.frames);
                has_read = true;
            }
        }
        has_read
    }

    /// Where files cannot be locked, each rank reads every GPU that it sees.
    fn has_claim(&mut self, place: usize) -> bool {
        let Some((file, is_held)) = &mut self.claims[place] else { return true };
        *is_held = *is_held || !matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        *is_held
    }

    fn figures(&mut self, readings: &Readings) -> Vec<Figure> {
        let cause = readings.throttling.and_then(|it| it.cause);
        let all = [
            (Quantity::Clock, readings.clock_mhz, None),
            (Quantity::MemoryClock, readings.memory_clock_mhz, None),
            (Quantity::Power, readings.power_w, None),
            (Quantity::Temperature, readings.temperature_c, None),
            (Quantity::Throttling, readings.throttling.map(|it| it.percent), cause),
            (Quantity::Memory, readings.memory_bytes, None),
        ];
        let figure = |(quantity, value, cause): (Quantity, Option<f64>, Option<&str>)| {
            let value = value?.into();
            Some(Figure {
                quantity: self.name(quantity.word()),
                value,
                cause: cause.map(|it| self.name(it)),
            })
        };
        all.into_iter().filter_map(figure).collect()
    }

    fn name(&mut self, text: &str) -> u32 {
        let place = self.names.iter().position(|known| known == text).unwrap_or_else(|| {
            let id = self.names.len();
            Record::from(Name { id: id as u32, text: text.to_owned() }).encode(&mut self.frames);
            self.names.push(text.to_owned());
            id
        });
        place as u32
    }
}
