//! Metrics as CSV: a row for each metric of each GPU, L2 channel and kernel.

use std::io::{self, Write};

use wavetap_analysis::metrics::{GpuMetrics, Metric, Metrics, Reading};

use wavetap_profile::inert;

const HEADER: &str = "gpu kernel channel dispatches id table name unit value min max peak \
    percent_of_peak peer_name impossible missing samples";

/// Writes the table. `kernel` and `channel` are empty in the rows that are over all of them.
pub fn write_csv(metrics: &Metrics, out: impl Write) -> io::Result<()> {
    let mut csv = ::csv::Writer::from_writer(out);
    csv.write_record(HEADER.split(' ')).map_err(cause)?;
    for gpu in &metrics.gpus {
        let whole = Scope { gpu, kernel: "", channel: None, dispatches: gpu.dispatches };
        for metric in &gpu.metrics {
            whole.row(&mut csv, metric, &metric.reading)?;
            for (number, channel) in metric.channels.iter().flatten().enumerate() {
                let (id, value, min, max) =
                    (metric.reading.id.clone(), channel.value, channel.min, channel.max);
                let (samples, percent_of_peak) = (channel.samples, None);
                let reading =
                    Reading { id, value, min, max, samples, percent_of_peak, impossible: None };
                Scope { channel: Some(number), ..whole }.row(&mut csv, metric, &reading)?;
            }
        }
        for kernel in &gpu.kernels {
            let scope = Scope { kernel: &kernel.name, dispatches: kernel.dispatches, ..whole };
            for (metric, reading) in gpu.metrics.iter().zip(kernel.metrics.iter()) {
                scope.row(&mut csv, metric, &reading)?;
            }
        }
    }
    csv.flush()
}

/// What a row is about.
struct Scope<'a> {
    gpu: &'a GpuMetrics,
    kernel: &'a str,
    channel: Option<usize>,
    dispatches: u64,
}

impl Scope<'_> {
    fn row(
        &self,
        csv: &mut ::csv::Writer<impl Write>,
        metric: &Metric,
        reading: &Reading,
    ) -> io::Result<()> {
        let Reading { id, value, min, max, samples, percent_of_peak, impossible } = reading;
        let row = (
            (inert(&self.gpu.gpu), inert(self.kernel), self.channel, self.dispatches),
            (&**id, metric.table, inert(&metric.name), &metric.unit),
            (value, min, max, metric.peak, percent_of_peak),
            (metric.peer_name, impossible, &metric.missing, samples),
        );
        csv.serialize(row).map_err(cause)
    }
}

/// The library's own conversion hides the kind, by which callers tell a closed pipe.
fn cause(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
