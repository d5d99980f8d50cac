//! A scratch folder to write profiles into and run the command in, and small tables for it.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub struct Folder(TempDir);

/// What `report --json` printed.
#[derive(Debug, PartialEq)]
pub struct Report(pub Value);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        Self::new().and(name, content)
    }

    pub fn and(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wavetap"));
        command.current_dir(&self.0).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Standard output of a command that must succeed.
    pub fn output(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Standard error of a command that must refuse.
    pub fn refusal(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status.code(), Some(2), "{}", String::from_utf8_lossy(&output.stdout));
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn report(&self, arguments: &[&str]) -> Report {
        let json = self.output(&[&["report", "--json"], arguments].concat());
        Report(serde_json::from_str(&json).unwrap())
    }

    /// The value of a metric or a counter on the first GPU.
    pub fn metric(&self, path: &str, name: &str) -> Option<f64> {
        let json = self.output(&["metrics", "--json", path, "--metric", name]);
        serde_json::from_str::<Value>(&json).unwrap()["gpus"][0]["metrics"][0]["value"].as_f64()
    }

    /// These columns of each row of an exported table, joined by blanks. Empty cells are `-`.
    pub fn rows(&self, table: &str, columns: &str) -> Vec<String> {
        let text = self.output(&["export", ".", "--format", "csv", "--table", table, "-o", "-"]);
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let header = reader.headers().unwrap().clone();
        let place = |name| header.iter().position(|own| own == name).expect(name);
        let pick = |row: csv::StringRecord| {
            let cells = columns.split(' ').map(|name| &row[place(name)]);
            cells.map(|cell| if cell.is_empty() { "-" } else { cell }).collect::<Vec<_>>().join(" ")
        };
        reader.records().map(Result::unwrap).map(pick).collect()
    }
}

impl Report {
    /// The dispatches, and their time.
    pub fn totals(&self) -> (u64, Option<u64>) {
        let totals = &self.0["totals"];
        (totals["dispatches"].as_u64().unwrap(), totals["kernel_ns"].as_u64())
    }

    pub fn list(&self, name: &str) -> &[Value] {
        self.0[name].as_array().unwrap()
    }

    pub fn total(&self, name: &str) -> u64 {
        self.0["totals"][name].as_u64().unwrap()
    }

    /// The kind and the time of each kind of transfer, sorted.
    pub fn transfers(&self) -> Vec<(&str, u64)> {
        let rows = self.list("transfers").iter();
        let mut rows: Vec<_> = rows
            .map(|it| (it["kind"].as_str().unwrap(), it["total_ns"].as_u64().unwrap()))
            .collect();
        rows.sort_unstable();
        rows
    }

    pub fn busy_gpus(&self) -> Vec<&Value> {
        self.list("gpus").iter().filter(|gpu| gpu["dispatches"] != 0).collect()
    }

    /// The key and the identity of each GPU that ran kernels.
    pub fn identities(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        self.busy_gpus()
            .iter()
            .map(|gpu| text(&gpu["gpu"]) + " " + &text(&gpu["identity"]))
            .collect()
    }

    /// The codes of the findings that are warnings or errors.
    pub fn problems(&self) -> Vec<&str> {
        let grave = self.list("findings").iter().filter(|finding| finding["severity"] != "info");
        grave.map(|finding| finding["code"].as_str().unwrap()).collect()
    }

    /// The message of the first finding with this code.
    pub fn message(&self, code: &str) -> &str {
        let finding = self.list("findings").iter().find(|finding| finding["code"] == code);
        finding.unwrap_or_else(|| panic!("no {code} in {}", self.0["findings"]))["message"]
            .as_str()
            .unwrap()
    }
}

/// When the tables' runs start. It is odd and above 2^53, so that a float would show.
pub const START: u64 = 13_386_742_234_691_895;

/// A kernel trace of ROCm 7 with a row for each agent. Row `n` starts `n` ms after `start` and
/// lasts 1002 + 2 `n` ns.
pub fn kernel_trace_from(start: u64, agents: &[&str]) -> String {
    let mut text =
        "\"Kind\",\"Agent_Id\",\"Queue_Id\",\"Stream_Id\",\"Thread_Id\",\"Dispatch_Id\",\
        \"Kernel_Id\",\"Kernel_Name\",\"Correlation_Id\",\"Start_Timestamp\",\"End_Timestamp\",\
        \"LDS_Block_Size\",\"Scratch_Size\",\"VGPR_Count\",\"Accum_VGPR_Count\",\"SGPR_Count\",\
        \"Workgroup_Size_X\",\"Workgroup_Size_Y\",\"Workgroup_Size_Z\",\
        \"Grid_Size_X\",\"Grid_Size_Y\",\"Grid_Size_Z\"\n"
            .to_owned();
    for (agent, row) in agents.iter().zip(0..) {
        let (id, start) = (row + 1, start + row * 1_000_000);
        text += &format!(
            "\"KERNEL_DISPATCH\",\"{agent}\",2,3,77,{id},9,\"scale(float*, int)\",{id},{start},{},\
             512,16,24,4,32,64,2,1,1024,8,1\n",
            start + 1002 + 2 * row
        );
    }
    text
}

pub fn kernel_trace(agents: &[&str]) -> String {
    kernel_trace_from(START, agents)
}

/// The totals of a [`kernel_trace`] with this many rows.
pub fn totals_of(rows: u64) -> (u64, Option<u64>) {
    (rows, Some(rows * (1001 + rows)))
}

/// An `agent_info.csv` with two CPU nodes and GPUs on these KFD nodes. Node `n` is on bus `n`, and
/// has the hash 1000 `n`.
pub fn agent_info(nodes: &[u32]) -> String {
    let mut text = "Node_Id,Logical_Node_Id,Agent_Type,Cpu_Cores_Count,Simd_Count,\
        Gfx_Target_Version,Location_Id,Domain,Gpu_Id\n0,0,CPU,8,0,0,0,0,0\n1,1,CPU,8,0,0,0,0,0\n"
        .to_owned();
    for (node, logical) in nodes.iter().zip(2..) {
        text += &format!("{node},{logical},GPU,0,416,90010,{},0,{}\n", node << 8, node * 1000);
    }
    text
}

/// rocprof's table, from ROCm 5.4, with one row of 500 ns for each id.
pub fn rocprof_table(ids: &[u32]) -> String {
    let mut text =
        "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,scr,arch_vgpr,\
        accum_vgpr,sgpr,wave_size,sig,obj,DispatchNs,BeginNs,EndNs,CompleteNs\n"
            .to_owned();
    for (id, row) in ids.iter().zip(0..) {
        let (start, end) = (START + row * 1000, START + row * 1000 + 500);
        text += &format!(
            "{row},\"add(int, int) [clone .kd]\",{id},1,0,42,43,4294967040,256,1024,8,16,4,32,64,\
             0x0,0x7f00,{start},{start},{end},{end}\n"
        );
    }
    text
}

/// rocprofv3's table of calls, with one row of 10 ns for each domain and function.
pub fn api_trace(calls: &[(&str, &str)]) -> String {
    let mut text =
        "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n"
            .to_owned();
    for ((domain, function), id) in calls.iter().zip(1..) {
        let start = START - 1000 + id * 20;
        text += &format!("\"{domain}\",\"{function}\",76,77,{id},{start},{}\n", start + 10);
    }
    text
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(content: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(content.as_ref(), 1).unwrap()
}
