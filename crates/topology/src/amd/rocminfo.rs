//! Reads the output of `rocminfo`, which rocprof also saves as `*.sysinfo.txt`.

use super::{Node, assemble, models};
use crate::{FormatError, GpuUuid, HsaAgent, KfdNode, Machine, RuntimeNode, Shape, Source};

impl Machine {
    /// Reads rocminfo output. Its `Node` is the runtime's node id. That is also used as the KFD
    /// node, which is correct unless a container or cgroup hid an earlier GPU.
    pub fn from_rocminfo(text: &str) -> Result<Self, FormatError> {
        let mut warnings = Vec::new();
        let text = as_displayed(text);
        let mut agents = split_agents(&text, &mut warnings);
        if agents.is_empty() {
            return Err(FormatError::Unrecognised);
        }
        if !text.to_ascii_lowercase().contains("*** done ***") {
            if agents.len() > 1 {
                agents.pop_if(|last| last.field("Pool Info").is_none());
            }
            warnings.push("the rocminfo output is cut short, so GPUs may be missing".to_owned());
        }
        let nodes = agents.iter().map(Agent::to_node).collect::<Result<Vec<_>, _>>()?;

        let mut ids: Vec<_> = nodes.iter().map(|node| node.id.0).collect();
        ids.sort_unstable();
        ids.dedup();
        let missing = ids.iter().zip(0..).find(|(id, expected)| **id != *expected);
        let mut machine = assemble(nodes, Source::Rocminfo);
        machine.warnings.extend(warnings);
        if let Some((_, node)) = missing {
            machine.warnings.push(format!(
                "node {node} is not in the rocminfo output, as when ROCR_VISIBLE_DEVICES was set; \
                 numbers count the listed GPUs only, and SMI indices are unknown"
            ));
            for device in &mut machine.devices {
                device.gpu.smi = None;
            }
        }
        Ok(machine)
    }
}

/// Removes rocminfo's colour codes, and normalises the spaces and line ends that a web page or an
/// editor changed.
fn as_displayed(text: &str) -> String {
    let is_parameter = |c: char| c.is_ascii_digit() || c == ';';
    let pieces = text.split("\x1b[").enumerate().map(|(index, piece)| {
        let after_code = piece.trim_start_matches(is_parameter).strip_prefix('m');
        after_code.filter(|_| index > 0).unwrap_or(piece)
    });
    pieces.collect::<String>().replace('\u{a0}', " ").replace("\r\n", "\n").replace('\r', "\n")
}

/// The `name: value` lines under one `Agent N` heading. Indentation is ignored: pasting loses it.
struct Agent<'a> {
    number: u32,
    line: usize,
    fields: Vec<(&'a str, &'a str)>,
}

fn split_agents<'a>(text: &'a str, warnings: &mut Vec<String>) -> Vec<Agent<'a>> {
    let mut agents: Vec<Agent> = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        if let Some(agent) = agent_heading(line) {
            if agents.last().is_some_and(|last| last.number >= agent) {
                warnings.push(format!(
                    "another rocminfo listing starts at line {number}; the first is used"
                ));
                break;
            }
            agents.push(Agent { number: agent, line: number, fields: Vec::new() });
        } else if let (Some(agent), Some((name, value))) = (agents.last_mut(), line.split_once(':'))
        {
            agent.fields.push((name.trim(), value.trim()));
        }
    }
    agents
}

fn agent_heading(line: &str) -> Option<u32> {
    let (word, number) = line.trim().split_once(char::is_whitespace)?;
    number.trim().parse().ok().filter(|_| word.eq_ignore_ascii_case("agent"))
}

impl Agent<'_> {
    fn to_node(&self) -> Result<Node, FormatError> {
        let id = self.required_number("Node")?;
        let node = Node {
            runtime_node: Some(RuntimeNode(id)),
            listed_agent: Some(HsaAgent(self.number)),
            name: self.field("Marketing Name").filter(|name| !name.is_empty()).map(str::to_owned),
            ..Node::new(KfdNode(id))
        };
        match self.required("Device Type")?.to_ascii_uppercase().as_str() {
            "CPU" => Ok(Node { cpu_cores: self.required_number("Compute Unit")?.max(1), ..node }),
            "GPU" => self.to_gpu_node(node),
            // An NPU, which rocminfo calls a DSP.
            _ => Ok(node),
        }
    }

    fn to_gpu_node(&self, node: Node) -> Result<Node, FormatError> {
        let arch = self.required("Name")?.to_ascii_lowercase();
        let target = self.fields.iter().map(|(_, value)| *value).find(|v| v.starts_with("amdgcn-"));
        let state = |feature| Some(target?.split_once(feature)?.1.starts_with('+'));
        let count = |name| self.field(name).and_then(decimal_part).filter(|count| *count != 0);
        Ok(Node {
            is_gpu: true,
            features: models::features(&arch, state(":sramecc"), state(":xnack")),
            arch: Some(arch),
            uuid: self.field("Uuid").and_then(GpuUuid::from_text),
            device_id: self.field("Chip ID").and_then(decimal_part),
            location_id: self.field("BDFID").map(|_| self.required_number("BDFID")).transpose()?,
            shape: Shape {
                dies: None,
                shader_engines: count("Shader Engines"),
                arrays_per_engine: count("Shader Arrs. per Eng."),
                compute_units: count("Compute Unit"),
                simds_per_cu: count("SIMDs per CU"),
                wave_size: count("Wavefront Size"),
                waves_per_cu: count("Max Waves Per CU"),
                megahertz: count("Max Clock Freq. (MHz)"),
                ..Shape::default()
            },
            // The first pool is the GPU's memory, in KB.
            memory_bytes: self
                .field("Size")
                .and_then(decimal_part::<u64>)
                .and_then(|kb| kb.checked_mul(1024)),
            ..node
        })
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
    }

    fn required(&self, name: &str) -> Result<&str, FormatError> {
        let missing = format!("has no \"{name}\"; save the whole output of rocminfo");
        self.field(name).ok_or_else(|| self.damaged(&missing))
    }

    fn required_number(&self, name: &str) -> Result<u32, FormatError> {
        let value = self.required(name)?;
        decimal_part(value)
            .ok_or_else(|| self.damaged(&format!("has {value:?} for \"{name}\", not a number")))
    }

    fn damaged(&self, problem: &str) -> FormatError {
        FormatError::Damaged {
            line: self.line,
            problem: format!("agent {} {problem}", self.number),
        }
    }
}

/// 29711 from `29711(0x740f)`.
fn decimal_part<T: std::str::FromStr>(value: &str) -> Option<T> {
    value.split('(').next()?.trim().parse().ok()
}
