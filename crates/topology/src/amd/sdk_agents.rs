//! The agents that rocprofiler-sdk writes into rocpd databases and JSON files.

use std::collections::HashMap;

use super::{Node, assemble};
use crate::{KfdNode, LogicalNode, Machine, RuntimeNode, Source};

/// One CPU or GPU, as rocprofiler-sdk describes it.
#[derive(Clone, Debug, Default)]
pub struct SdkAgent {
    /// `node_id`, `logical_node_id`, and the values of a KFD `properties` file.
    pub properties: HashMap<String, u64>,
    pub name: Option<String>,
    pub memory_bytes: Option<u64>,
}

impl Machine {
    /// The machine with these agents. Those without a `node_id` are left out.
    pub fn from_sdk_agents(agents: impl IntoIterator<Item = SdkAgent>) -> Self {
        let to_node = |SdkAgent { properties, name, memory_bytes }| {
            let property = |name: &str| properties.get(name).copied();
            let small = |name| u32::try_from(property(name)?).ok();
            Some(Node {
                logical_node: small("logical_node_id").map(LogicalNode),
                runtime_node: small("logical_node_id").map(RuntimeNode),
                name,
                memory_bytes,
                ..Node::from_properties(KfdNode(small("node_id")?), property)
            })
        };
        let mut nodes: Vec<_> = agents.into_iter().filter_map(to_node).collect();
        nodes.sort_by_key(|node| node.id);
        nodes.dedup_by_key(|node| node.id);
        assemble(nodes, Source::AgentInfo)
    }
}
