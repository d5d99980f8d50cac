//! Who may use an AMD GPU's counters: requests to the driver (`AMDKFD_IOC_PROFILER` in
//! `kfd_ioctl.h`), and a claim among wavetap's own processes.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

const GET_VERSION: u32 = 0x8008_4B01;
/// The request's number in AMD's own package of the driver, and from KFD 1.23 on.
const PROFILER: [u32; 2] = [0xC028_4B86, 0xC028_4B28];
// `kfd_profiler_ops`.
const LOCK_COUNTERS: u32 = 0;
const CONTROL_LIMITER: u32 = 3;

/// A setting of the driver that lasts until this is dropped, or the process ends.
pub struct Setting {
    kfd: File,
    gpu_id: u32,
    operation: u32,
    /// The values that restore the earlier setting.
    earlier: [u32; 2],
}

impl Setting {
    /// aqlprofile's commands turn on the shaders' counters only for the queue that runs them. With
    /// this lock, the driver turns them on for every queue.
    pub fn count_all_queues(gpu_id: u32) -> io::Result<Self> {
        Self::apply(gpu_id, LOCK_COUNTERS, [1, 1], [0, 0])
    }

    /// Turns off the Peak TOPS Limiter of MI300-class GPUs, under which some counters read 0.
    /// `None` if the GPU at this PCI address does not have it on.
    pub fn without_limiter(gpu_id: u32, domain: u32, location: u32) -> Option<io::Result<Self>> {
        // Only the first partition is a PCI device.
        let (bus, device) = (location >> 8 & 0xff, location >> 3 & 0x1f);
        let path =
            format!("/sys/bus/pci/devices/{domain:04x}:{bus:02x}:{device:02x}.0/ptl/ptl_enable");
        let is_on = fs::read_to_string(path).is_ok_and(|state| state.trim() == "enabled");
        is_on.then(|| Self::apply(gpu_id, CONTROL_LIMITER, [0, 0], [1, 0]))
    }

    fn apply(gpu_id: u32, operation: u32, values: [u32; 2], earlier: [u32; 2]) -> io::Result<Self> {
        let kfd = File::options().read(true).write(true).open("/dev/kfd")?;
        request(&kfd, operation, gpu_id, values).map(|()| Self { kfd, gpu_id, operation, earlier })
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        let _ = request(&self.kfd, self.operation, self.gpu_id, self.earlier);
    }
}

fn request(kfd: &File, operation: u32, gpu_id: u32, values: [u32; 2]) -> io::Result<()> {
    let ask = |request: u32, words: &mut [u32; 10]| {
        // SAFETY: neither request has a longer argument, nor a pointer in it.
        let status = unsafe { libc::ioctl(kfd.as_raw_fd(), request as _, words.as_mut_ptr()) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    let mut version = [0; 10];
    ask(GET_VERSION, &mut version)?;
    let mut settings = [operation, 0, gpu_id, values[0], values[1], 0, 0, 0, 0, 0];
    ask(PROFILER[usize::from(version[..2] >= [1, 23][..])], &mut settings)
}

/// How a process uses the counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CounterUser {
    /// Starts and stops the counters around each kernel. The processes of a recording take turns.
    Recording,
    /// Leaves the counters running, and reads them at any time.
    Live,
}

/// A claim on a GPU's counters. A GPU has one set of counter registers, and the driver does not
/// stop one user from resetting another's.
///
/// The claim is a lock on one byte of a file that every user of the driver can read, so it works
/// across processes and users, and is released when its process ends.
pub struct CounterClaim(#[expect(dead_code, reason = "it holds the lock")] Option<File>);

impl CounterClaim {
    /// Claims the GPU at this PCI address, or says who has it.
    pub fn take(user: CounterUser, domain: u32, location: u32) -> Result<Self, CounterUser> {
        Self::take_in(
            Path::new("/sys/class/kfd/kfd/topology/generation_id"),
            user,
            domain,
            location,
        )
    }

    /// Like [`take`](Self::take), but locks `file`.
    pub fn take_in(
        file: &Path,
        user: CounterUser,
        domain: u32,
        location: u32,
    ) -> Result<Self, CounterUser> {
        let Ok(file) = File::open(file) else { return Ok(Self(None)) };
        let lock = |command, kind: i32, user: CounterUser| {
            let l_start = (i64::from(domain) << 32 | i64::from(location)) * 2 + user as i64;
            let mut lock = libc::flock {
                l_type: kind as _,
                l_whence: libc::SEEK_SET as _,
                l_start,
                l_len: 1,
                l_pid: 0,
            };
            // SAFETY: both commands take this structure.
            let status = unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) };
            status == 0 && i32::from(lock.l_type) != libc::F_UNLCK
        };
        // Take our lock before checking for others, so that if two processes race, at least one
        // sees the other.
        lock(libc::F_OFD_SETLK, libc::F_RDLCK, user);
        let rivals = [CounterUser::Recording, CounterUser::Live].into_iter();
        let mut rivals = rivals.filter(|rival| [*rival, user].contains(&CounterUser::Live));
        match rivals.find(|rival| lock(libc::F_OFD_GETLK, libc::F_WRLCK, *rival)) {
            Some(rival) => Err(rival),
            None => Ok(Self(Some(file))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CounterUser::{Live, Recording};
    use super::*;

    #[test]
    fn only_the_processes_of_recordings_share_a_gpus_counters() {
        let file = std::env::current_exe().unwrap();
        let take = |user, location| CounterClaim::take_in(&file, user, 0, location);
        let recordings = [take(Recording, 1).unwrap(), take(Recording, 1).unwrap()];
        assert_eq!(take(Live, 1).err(), Some(Recording));
        let _on_another_gpu = take(Live, 2).unwrap();
        drop(recordings);
        let _live = take(Live, 1).unwrap();
        assert_eq!([Live, Recording].map(|user| take(user, 1).err()), [Some(Live); 2]);
    }
}
