//! AQL packets: `hsa_kernel_dispatch_packet_t` and `hsa_amd_ext_kernel_dispatch_packet_t`.

use super::Signal;

const VENDOR_SPECIFIC: u8 = 0;
const KERNEL_DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const EXTENDED_DISPATCH_FORMAT: u8 = 3;
/// The barrier bit.
const WAIT_FOR_EARLIER: u8 = 1;

/// A packet of any type, with the fields of a dispatch.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Packet {
    kind: u8,
    /// The barrier bit, and then the scopes of the two fences.
    fences: u8,
    /// The format, in a packet of AMD's own.
    format: u8,
    setup: u8,
    workgroup: [u16; 3],
    reserved: u16,
    grid: [u32; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
    arguments: u64,
    dependency: u64,
    pub completion: Signal,
}

impl Packet {
    /// A barrier that waits for nothing, to fill a slot.
    pub const NOTHING: Self = {
        // SAFETY: a packet is integers.
        let zeros: Self = unsafe { std::mem::zeroed() };
        Self { kind: BARRIER_AND, ..zeros }
    };

    pub fn is_dispatch(&self) -> bool {
        self.kind == KERNEL_DISPATCH || self.is_extended_dispatch()
    }

    fn is_extended_dispatch(&self) -> bool {
        self.kind == VENDOR_SPECIFIC && self.format == EXTENDED_DISPATCH_FORMAT
    }

    /// The same packet with another signal.
    pub fn completing(&self, completion: Signal) -> Self {
        Self { completion, ..*self }
    }

    /// A barrier packet that completes this packet's signal once all earlier packets have finished.
    pub fn completing_barrier(&self) -> Self {
        const RELEASE_SCOPE: u8 = 0b11 << 3;
        let fences = WAIT_FOR_EARLIER | self.fences & RELEASE_SCOPE;
        Self { kind: BARRIER_AND, fences, completion: self.completion, ..Self::default() }
    }

    /// The same packet with the barrier bit set, so that it waits for all earlier packets.
    pub fn after_earlier(&self) -> Self {
        Self { fences: self.fences | WAIT_FOR_EARLIER, ..*self }
    }

    /// Adds the header that aqlprofile leaves out of its command packets.
    pub fn as_commands(&self) -> Self {
        let header = Self { kind: VENDOR_SPECIFIC, fences: WAIT_FOR_EARLIER, ..*self };
        header.completing(Signal::default())
    }

    /// A barrier that completes once all earlier packets have finished and `dependency` is 0. It
    /// fences at system scope, which makes host and GPU memory coherent.
    pub fn fence(dependency: Signal, completion: Signal) -> Self {
        /// `HSA_FENCE_SCOPE_SYSTEM` to acquire, and to release.
        const SYSTEM_SCOPES: u8 = 2 << 1 | 2 << 3;
        let header =
            u64::from_le_bytes([BARRIER_AND, WAIT_FOR_EARLIER | SYSTEM_SCOPES, 0, 0, 0, 0, 0, 0]);
        // SAFETY: a packet is 64 bytes of integers. These are `hsa_barrier_and_packet_t`.
        unsafe { std::mem::transmute([header, dependency.0, 0, 0, 0, 0, 0, completion.0]) }
    }

    pub fn workgroup(&self) -> [u32; 3] {
        self.workgroup.map(u32::from)
    }

    /// The grid size in work-items.
    pub fn grid(&self) -> [u64; 3] {
        if !self.is_extended_dispatch() {
            return self.grid.map(u64::from);
        }
        // The same bytes hold the number of clusters, and then the workgroups in each.
        let clusters = [self.grid[0], self.grid[1] & 0xffff, self.grid[1] >> 16];
        let cluster = self.grid[2].to_le_bytes();
        [0, 1, 2].map(|axis| {
            u64::from(clusters[axis]) * u64::from(cluster[axis]) * u64::from(self.workgroup[axis])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_of_clusters_is_given_in_work_items() {
        assert_eq!(size_of::<Packet>(), 64);
        let grid = [10, 3 << 16 | 2, u32::from_le_bytes([4, 1, 2, 0xff])];
        let packet = Packet { format: 3, workgroup: [64, 2, 1], grid, ..Packet::default() };
        assert!(packet.is_dispatch());
        assert_eq!(packet.grid(), [2560, 4, 6]);
        assert!(!Packet { format: 2, ..packet }.is_dispatch());
    }
}
