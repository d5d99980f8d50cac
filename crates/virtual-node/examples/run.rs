//! Runs a command on a virtual node with four MI210, for trying wavetap without a GPU.

use std::env;
use std::process::ExitCode;

use wavetap_virtual_node::Node;

fn main() -> ExitCode {
    let mut arguments = env::args_os().skip(1);
    let Some(program) = arguments.next() else {
        eprintln!("usage: cargo run -p wavetap-virtual-node --example run -- COMMAND...");
        return ExitCode::from(2);
    };
    let node = Node::four_mi210().without_ledger().build();
    match node.command(&program).args(arguments).status() {
        Ok(status) => status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)),
        Err(error) => {
            eprintln!("cannot run {}: {error}", program.display());
            ExitCode::from(127)
        }
    }
}
