//! The rows that rocprof's `bin/tblextr.py` puts into all of its files but that are not events.

/// rocprof adds this call for each kernel, as the start of a flow arrow.
pub const MADE_UP_CALL: &str = "hsa_dispatch";

/// Whether an operation of a HIP trace, by its name, is a barrier rather than a kernel.
pub fn is_barrier(name: &[u8]) -> bool {
    matches!(name, b"Unknown command type" | b"<barrier packet>" | b"Marker" | b"InternalMarker")
}

/// Whether a type of HIP's commands, by its name, only waits or signals.
pub fn is_wait(operation: &str) -> bool {
    let name = operation.to_ascii_lowercase();
    is_barrier(operation.as_bytes())
        || ["barrier", "marker", "streamwait", "streamwrite"].iter().any(|word| name.contains(word))
}
