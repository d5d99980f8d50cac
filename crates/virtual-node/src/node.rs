//! A virtual machine, and commands that run on it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::contract::{FOLDER_VARIABLE, LEDGER_FILE, SETTINGS_FILE, stream_file};
use crate::{Arch, Dispatch, Gpu, GpuBuilder, sysfs};

/// The tester's own settings that would change which GPUs and libraries a program finds.
const CLEARED_PREFIXES: [&str; 11] = [
    "AMD_",
    "CUDA_",
    "GPU_",
    "HIP_",
    "HSA_",
    "HSAKMT_",
    "LD_LIBRARY_PATH",
    "NCCL_",
    "RCCL_",
    "ROCP",
    "ROCR_",
];

/// The node's GPUs share no memory and it has no network, so RCCL's ranks use the host's shared
/// memory and the loopback interface. They do so even where a test makes up other hosts.
const RCCL_SETTINGS: [(&str, &str); 5] = [
    ("NCCL_HOSTID", "virtual-node"),
    ("NCCL_IB_DISABLE", "1"),
    ("NCCL_P2P_DISABLE", "1"),
    ("NCCL_RAS_ENABLE", "0"),
    ("NCCL_SOCKET_IFNAME", "=lo"),
];

/// A virtual machine with AMD GPUs. Its files are deleted when it is dropped.
#[derive(Debug)]
pub struct Node {
    folder: TempDir,
    gpus: Vec<Gpu>,
}

/// Describes a [`Node`].
#[derive(Debug, Clone)]
pub struct NodeBuilder {
    cpu_nodes: u32,
    gpus: Vec<GpuBuilder>,
    keeps_ledger: bool,
}

impl Node {
    /// Starts with two CPU nodes and no GPU.
    pub fn builder() -> NodeBuilder {
        NodeBuilder { cpu_nodes: 2, gpus: Vec::new(), keeps_ledger: true }
    }

    /// Two CPU nodes and GPUs of these architectures, with all defaults.
    pub fn with_gpus(archs: impl IntoIterator<Item = Arch>) -> Self {
        Self::builder().gpus(archs).build()
    }

    /// A real machine with eight CPU nodes and four MI210s, on which no GPU has the same index in
    /// HIP and in rocm-smi.
    pub fn four_mi210() -> NodeBuilder {
        let cards = [
            ("0000:e3:00.0", 0x0953_86f5_4b01_6a9b),
            ("0000:c3:00.0", 0x880b_91d0_40da_15d8),
            ("0000:83:00.0", 0x1d06_6510_e8fb_fe06),
            ("0000:a3:00.0", 0xe6dd_f7bf_9328_8dbb),
        ];
        let gpus = cards.map(|(pci, uuid)| Gpu::builder(Arch::Gfx90a).pci(pci).uuid(uuid));
        Self::builder().cpu_nodes(8).gpus(gpus)
    }

    /// All GPUs, withheld ones too, in KFD's order.
    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    /// A command that runs on this node, as do its children.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if CLEARED_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.envs(self.environment());
        command
    }

    /// The variables that put a process on this node.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        let mut variables = vec![
            ("LD_PRELOAD", Self::driver_library().into()),
            (FOLDER_VARIABLE.to_str().expect("an ASCII name"), self.folder.path().into()),
        ];
        variables.extend(RCCL_SETTINGS.map(|(name, value)| (name, value.into())));
        variables
    }

    /// The driver, for a test that sets an `LD_PRELOAD` of its own.
    pub fn driver_library() -> &'static Path {
        Path::new(env!("DRIVER_LIBRARY"))
    }

    /// Every kernel that was started on this node so far, by any process, in order.
    ///
    /// The kernels with which HIP does some copies and fills are among them. ROCr's own, which run
    /// on its private queues, are not.
    pub fn ledger(&self) -> Vec<Dispatch> {
        let text = fs::read_to_string(self.host_path(LEDGER_FILE)).expect("a node with a ledger");
        // A running program may be halfway through the last line.
        let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        lines.map(|line| Dispatch::parse(line).expect("a dispatch")).collect()
    }

    /// Where the test itself finds a path of the node, such as `/sys/class/kfd/kfd/topology`.
    pub fn host_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.folder.path().join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Adds or replaces a file under `/sys` or `/dev/dri`.
    ///
    /// Once the node has anything in `/sys/class/drm` or `/sys/bus/pci/devices`, it hides the
    /// host's folder of that name.
    pub fn write_file(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        fs::write(self.make_parent_of(path), contents).expect("the node's folder is writable");
    }

    /// Makes a shader engine give the contents of an `.att` file for every thread trace.
    pub fn play_back(&self, gpu: &Gpu, shader_engine: u32, stream: &[u8]) {
        // On gfx9 the first 8 bytes are aqlprofile's.
        let header = if gpu.arch.is_rdna() { 0 } else { 8 };
        self.write_file(stream_file(gpu.gpu_id, shader_engine), &stream[header..]);
    }

    /// Adds a symbolic link. As in sysfs, `target` is relative.
    pub fn write_link(&self, path: impl AsRef<Path>, target: impl AsRef<Path>) {
        assert!(target.as_ref().is_relative(), "an absolute link would lead out of the node");
        std::os::unix::fs::symlink(target, self.make_parent_of(path)).expect("a new link");
    }

    fn make_parent_of(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.host_path(path);
        fs::create_dir_all(path.parent().expect("a file")).expect("the node's folder is writable");
        path
    }
}

impl NodeBuilder {
    /// The number of CPU nodes, which KFD numbers before the GPUs.
    pub fn cpu_nodes(self, count: u32) -> Self {
        assert!(count > 0, "a machine has a CPU");
        Self { cpu_nodes: count, ..self }
    }

    /// Adds a GPU, given as an [`Arch`] or a [`GpuBuilder`].
    pub fn gpu(self, gpu: impl Into<GpuBuilder>) -> Self {
        self.gpus([gpu])
    }

    /// Adds several GPUs.
    pub fn gpus(mut self, gpus: impl IntoIterator<Item = impl Into<GpuBuilder>>) -> Self {
        self.gpus.extend(gpus.into_iter().map(Into::into));
        self
    }

    /// Changes a GPU that was added before, such as one of a preset.
    pub fn change_gpu(
        mut self,
        position: usize,
        change: impl FnOnce(GpuBuilder) -> GpuBuilder,
    ) -> Self {
        self.gpus[position] = change(self.gpus[position].clone());
        self
    }

    /// Spares the driver a write for each kernel, for benchmarks and tests that limit file sizes.
    pub fn without_ledger(self) -> Self {
        Self { keeps_ledger: false, ..self }
    }

    /// Writes the node's files.
    pub fn build(self) -> Node {
        let place =
            |(gpu, position): (GpuBuilder, u32)| gpu.build(position, self.cpu_nodes + position);
        let gpus: Vec<Gpu> = self.gpus.into_iter().zip(0..).map(place).collect();
        let distinct = |key: fn(&Gpu) -> u32| gpus.iter().map(key).collect::<BTreeSet<_>>().len();
        assert_eq!(distinct(|gpu| gpu.gpu_id), gpus.len(), "each GPU needs its own gpu_id");
        assert_eq!(distinct(|gpu| gpu.render_minor), gpus.len(), "each GPU needs its own minor");

        // The driver knows the folder in the results of `realpath` only if its name has no link.
        let parent = std::env::temp_dir().canonicalize().expect("a folder for temporary files");
        let folder = TempDir::with_prefix_in("virtual-node-", parent).expect("a temporary folder");
        let node = Node { folder, gpus };
        sysfs::write(&node, self.cpu_nodes);
        let usable = node.gpus.iter().filter(|gpu| gpu.withheld.is_none());
        let settings: String = usable.map(|gpu| format!("{}\n", gpu.settings())).collect();
        node.write_file(SETTINGS_FILE, settings);
        if self.keeps_ledger {
            node.write_file(LEDGER_FILE, "");
        }
        node
    }
}
