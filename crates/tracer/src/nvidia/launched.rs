//! What is known of a launch when it is made, kept until CUPTI's records of it have come.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use super::functions::Function;
use super::graphs::Node;
use crate::log::GraphNode;
use crate::system::lock;

/// More than the records that CUPTI's buffers can hold.
const MOST: usize = 1 << 17;

pub enum Details {
    /// A kernel that shares its symbol with a different, earlier kernel.
    Namesake(Function),
    /// The nodes of a graph, and how often they had been launched before.
    Graph(Arc<[Node]>, u64),
}

#[derive(Default)]
pub struct Launched {
    /// By correlation id, each with the time of its launch.
    all: Mutex<VecDeque<(u64, u64, Details)>>,
    any: AtomicBool,
}

impl Launched {
    pub fn add(&self, correlation: u64, time: u64, details: Details) {
        let all = &mut *lock(&self.all);
        if all.len() == MOST {
            all.pop_front();
        }
        all.insert(all.partition_point(|it| it.0 < correlation), (correlation, time, details));
        self.any.store(true, Release);
    }

    /// Drops the launches before `time`, whose records have all been logged.
    pub fn forget_before(&self, time: u64) {
        let all = &mut *lock(&self.all);
        while all.pop_front_if(|it| it.1 < time).is_some() {}
        self.any.store(!all.is_empty(), Release);
    }

    /// The function and the node of a record. `usual` is the function that a kernel's symbol stands
    /// for, and `node` has CUPTI's ids of the graph and of the node.
    pub fn look_up(
        &self,
        correlation: u64,
        usual: Option<Function>,
        node: Option<(u32, u64)>,
    ) -> (Option<Function>, Option<GraphNode>) {
        let exact = || {
            let all = self.any.load(Acquire).then(|| lock(&self.all))?;
            let (function, node) =
                match &all[all.binary_search_by_key(&correlation, |it| it.0).ok()?].2 {
                    Details::Namesake(function) => (Some(*function), None),
                    Details::Graph(nodes, replay) => {
                        // A node's id is the graph's id in the upper half and the node's index in
                        // the lower. A child graph has a different id.
                        let (_, id) = node.filter(|(graph, id)| id >> 32 == u64::from(*graph))?;
                        let Node { function, captured_call } = *nodes.get(id as u32 as usize)?;
                        (
                            function,
                            captured_call.map(|captured| GraphNode { captured, replay: *replay }),
                        )
                    }
                };
            // The program may have changed the graph in a way that we do not follow.
            let symbol = |function: Option<Function>| function.map(|it| it.symbol);
            (symbol(function) == symbol(usual)).then_some((function, node))
        };
        exact().unwrap_or((usual, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_found_by_its_position_and_trusted_only_if_its_symbol_agrees() {
        let function = |symbol, name| {
            Some(Function { symbol, name, local_bytes: 0, code_object: None, is_namesake: false })
        };
        let nodes = [(None, 70), (function(1, 2), 71)];
        let nodes = nodes.map(|(function, call)| Node { function, captured_call: Some(call) });
        let launched = Launched::default();
        launched.add(9, 100, Details::Graph(nodes.into(), 4));
        let found = |usual, id| {
            let (function, node) = launched.look_up(9, usual, Some((3, id)));
            (function.map(|it| it.name), node.map(|it| (it.captured, it.replay)))
        };
        assert_eq!(found(None, 3 << 32), (None, Some((70, 4))));
        assert_eq!(found(function(1, 1), 3 << 32 | 1), (Some(2), Some((71, 4))));
        assert_eq!(found(function(5, 5), 3 << 32 | 1), (Some(5), None));
        assert_eq!(found(function(1, 1), 4 << 32 | 1), (Some(1), None));
        launched.forget_before(101);
        assert_eq!(found(None, 3 << 32), (None, None));
    }
}
