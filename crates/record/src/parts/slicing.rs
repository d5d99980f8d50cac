//! Stores slices of logs that are still being written.

use std::io::{self, Write};
use std::{fs, thread};

use wavetap_import::log_folder::LogFiles;
use wavetap_import::tracer_log::slices::{self, Slice};
use wavetap_import::tracer_log::{self, REST_EXTENSION};
use wavetap_profile::store::Store;
use wavetap_profile::{Builder, Catalog};

use super::{Counter, Parts, Stored};

/// A log, and the segment before which its next slice ends.
pub type DueSlice = (LogFiles, u32);

/// A slice whose part has been committed.
struct Committed {
    stored: Stored,
    hosts: Catalog,
    /// Whether the log's rest file was replaced by the new one. Readers use the slice only if it
    /// was.
    replaced: io::Result<()>,
}

impl Parts<'_> {
    /// Stores a slice of each log, on up to `threads` threads, and returns each outcome.
    pub fn store_slices(
        &mut self,
        due: &[DueSlice],
        threads: usize,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Vec<io::Result<()>> {
        // A log's first slice runs alone: it names the log's GPUs, which are resolved against the
        // GPUs known so far.
        let is_later = |(log, _): &DueSlice| log.rest_bytes.is_some();
        let groups = due.chunk_by(|one, next| is_later(one) && is_later(next));
        let mut outcomes = Vec::new();
        for group in groups.flat_map(|group| group.chunks(threads.max(1))) {
            let parts = &*self;
            let commit = |(log, next_segment): &DueSlice| {
                if parts.stuck.contains(&log.path) {
                    return Err(io::Error::other("an earlier slice failed"));
                }
                let hosts = parts.hosts.get(&tracer_log::host(&log.path)).cloned();
                commit(parts.store, log, *next_segment, hosts.unwrap_or_default(), is_cancelled)
            };
            let committed: Vec<_> = thread::scope(|scope| {
                let spawn =
                    |slice| thread::Builder::new().spawn_scoped(scope, move || commit(slice));
                let workers: Vec<_> = group.iter().map(spawn).collect();
                let join = |worker: io::Result<thread::ScopedJoinHandle<'_, _>>| {
                    worker?.join().unwrap_or_else(|_| Err(io::Error::other("a bug in wavetap")))
                };
                workers.into_iter().map(join).collect()
            });
            for (slice, committed) in group.iter().zip(committed) {
                outcomes.push(committed.and_then(|committed| self.conclude(slice, committed)));
            }
        }
        outcomes
    }

    fn conclude(&mut self, (log, next_segment): &DueSlice, slice: Committed) -> io::Result<()> {
        self.hosts.insert(tracer_log::host(&log.path), slice.hosts);
        slice.replaced.inspect_err(|_| _ = self.stuck.insert(log.path.clone()))?;
        self.stored.add(slice.stored);
        log.remove_segments_before(*next_segment);
        Ok(())
    }
}

fn commit(
    store: &Store,
    log: &LogFiles,
    next_segment: u32,
    hosts: Catalog,
    is_cancelled: &dyn Fn() -> bool,
) -> io::Result<Committed> {
    let slice = Slice::choose(&log.path, next_segment, is_cancelled)?;
    let name = tracer_log::part_name(&log.path);
    let part = store.add_part(&slices::part_name(&name, slice.number))?;
    let mut stored = Stored::default();
    let mut counter = Counter::new(&mut stored, Some(Ok(part)));
    let mut builder = Builder::new(hosts, &mut counter);
    let rest = slice.convert(&mut builder, is_cancelled)?;
    let catalog = builder.finish()?;

    let draft = log.path.with_file_name(format!(".{name}.{REST_EXTENSION}"));
    let write = || {
        let mut file = fs::File::create(&draft)?;
        file.write_all(&rest)?;
        file.sync_all()?;
        counter.part.map_or(Ok(()), |part| part?.commit_events(&catalog))
    };
    write().inspect_err(|_| _ = fs::remove_file(&draft))?;
    let replaced = fs::rename(&draft, log.path.with_extension(REST_EXTENSION));
    Ok(Committed { stored, hosts: catalog.hosts_only(), replaced })
}
