//! The copy kernels of ROCr itself, with which it loads large code objects into VRAM.

use super::packet::Kernel;
use crate::memory::Memory;

/// Does the copy, unless the kernel is ROCr's third, which fills.
///
/// The arguments are `KernelArgs` in ROCr's `amd_blit_kernel.h`: the source and destination at
/// which each phase starts, and then those at which the last one ends. A copy has four phases if
/// both have the same alignment, and otherwise two.
///
/// # Safety
/// The kernel is one of ROCr's own, and is running.
pub unsafe fn run(kernel: &Kernel, memory: &Memory) {
    let phases = memory.host_pointer::<[u64; 2]>(kernel.arguments_address);
    // SAFETY: promised by the caller. The arguments of all three are in one union.
    unsafe {
        let ([source, destination], second) = (phases.read(), phases.add(1).read());
        let distance = destination.wrapping_sub(source);
        if second[1].wrapping_sub(second[0]) != distance {
            return;
        }
        let [source_end, _] = phases.add(if distance.is_multiple_of(4) { 4 } else { 2 }).read();
        let bytes = (source_end - source) as usize;
        memory.host_pointer::<u8>(destination).copy_from(memory.host_pointer(source), bytes);
    }
}
