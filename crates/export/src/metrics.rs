//! Metrics as CSV: a row for each metric of each GPU, L2 channel and kernel, or of each dispatch.

use std::io::{self, Write};

use wavetap_analysis::metrics::{
    DispatchMetrics, GpuMetrics, Metric, MetricColumns, Metrics, Reading, Request,
};
use wavetap_profile::{Catalog, NameId, inert};
use wavetap_query::Query;

const HEADER: &str = "gpu kernel channel dispatches id table name unit value min max peak \
    percent_of_peak peer_name impossible missing samples unweighted operator shapes";
const DISPATCH_HEADER: &str = "gpu process dispatch kernel operator shapes id unit value";

/// Writes the table. `kernel` and `channel` are empty in rows that cover all kernels or channels.
pub fn write_csv(metrics: &Metrics, out: impl Write) -> io::Result<()> {
    let mut csv = ::csv::Writer::from_writer(out);
    csv.write_record(HEADER.split(' ')).map_err(cause)?;
    for gpu in &metrics.gpus {
        let whole =
            Scope { gpu, kernel: "", channel: None, dispatches: gpu.dispatches, caller: [None; 2] };
        for metric in &gpu.metrics {
            whole.row(&mut csv, metric, &metric.reading)?;
            for (number, channel) in metric.channels.iter().flatten().enumerate() {
                let (id, value, min, max) =
                    (metric.reading.id.clone(), channel.value, channel.min, channel.max);
                let reading =
                    Reading { id, value, min, max, samples: channel.samples, ..Reading::default() };
                Scope { channel: Some(number), ..whole }.row(&mut csv, metric, &reading)?;
            }
        }
        for kernel in &gpu.kernels {
            let caller = [&kernel.launch.operator, &kernel.launch.shapes].map(Option::as_deref);
            let scope =
                Scope { kernel: &kernel.name, dispatches: kernel.dispatches, caller, ..whole };
            for (metric, reading) in gpu.metrics.iter().zip(kernel.metrics.iter()) {
                scope.row(&mut csv, metric, &reading)?;
            }
        }
    }
    csv.flush()
}

/// Streams a row for each counted dispatch and metric. Returns the profile's catalog and the number
/// of rows.
pub fn write_dispatch_csv(
    query: &Query,
    request: Request,
    out: impl Write,
) -> io::Result<(Catalog, usize)> {
    let (mut csv, mut count) = (::csv::Writer::from_writer(out), 0);
    csv.write_record(DISPATCH_HEADER.split(' ')).map_err(cause)?;
    let write = |catalog: &Catalog, MetricColumns { dispatches, metrics }: MetricColumns<'_>| {
        count += dispatches.len() * metrics.len();
        dispatches.iter().enumerate().try_for_each(|(row, counted)| {
            let (own, name) = (&counted.dispatch, |name: NameId| inert(&catalog.names[name]));
            let place = (
                inert(&catalog[own.lane.gpu].key),
                inert(&catalog[own.lane.process].key),
                counted.number,
            );
            let names =
                (name(own.kernel), own.caller.operator.map(name), own.caller.shapes.map(name));
            metrics.iter().try_for_each(|(id, unit, values)| {
                let value = Some(values[row]).filter(|value| value.is_finite());
                csv.serialize((&place, &names, id, unit, value)).map_err(cause)
            })
        })
    };
    let (catalog, _) = query.feed(&mut DispatchMetrics::new(request, write))?;
    csv.flush().map(|()| (catalog, count))
}

/// What a row is about.
struct Scope<'a> {
    gpu: &'a GpuMetrics,
    kernel: &'a str,
    channel: Option<usize>,
    dispatches: u64,
    /// The operator and its shapes.
    caller: [Option<&'a str>; 2],
}

impl Scope<'_> {
    fn row(
        &self,
        csv: &mut ::csv::Writer<impl Write>,
        metric: &Metric,
        reading: &Reading,
    ) -> io::Result<()> {
        let Reading {
            id, value, min, max, samples, percent_of_peak, impossible, unweighted, ..
        } = reading;
        let row = (
            (inert(&self.gpu.gpu), inert(self.kernel), self.channel, self.dispatches),
            (&**id, metric.table, inert(&metric.name), &metric.unit),
            (value, min, max, metric.peak, percent_of_peak),
            (metric.peer_name, impossible, &metric.missing, samples, unweighted),
            self.caller.map(|name| name.map(inert)),
        );
        csv.serialize(row).map_err(cause)
    }
}

/// Keeps the I/O error's kind, which the `csv` crate's conversion hides. Callers use it to detect a
/// closed pipe.
fn cause(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
