//! What PyTorch says of a collective. The keys are those of `torch/csrc/profiler/util.h`.

use wavetap_profile::{Collective, Operation};

use crate::frame::Import;
use crate::json::{Value, decode};

/// The operator whose arguments describe a collective. Its kernels may repeat them.
pub const OPERATOR: &[u8] = b"record_param_comms";
/// How the name of the range around a call of NCCL or RCCL begins.
pub const MARK: &[u8] = b"nccl:";

/// From the `args` of [`OPERATOR`] or of a kernel.
pub fn described(arguments: Value<'_>, import: &mut Import<'_, '_>) -> Option<Collective> {
    let operation = Operation::in_name(&arguments.get("Collective name").text()?);
    let counts = ["In msg nelems", "Out msg nelems"].map(|key| arguments.get(key).number::<u64>());
    let element = element_bytes(&decode(arguments.get("dtype").unquoted()));
    let group = arguments.get("Process Group Name").text();
    Some(Collective {
        operation,
        bytes: counts.into_iter().flatten().max().and_then(|count| count.checked_mul(element?)),
        communicator: group.map(|name| import.name(&format!("group {name}"))),
        size: arguments.get("Group size").number(),
        sequence: arguments.get("Seq").number(),
        peer: arguments.get("Dst Rank").or(arguments.get("Src Rank")).number(),
        ..Collective::default()
    })
}

/// From a [`MARK`], whose `args` have the shape of the input if shapes were recorded.
pub fn marked(name: &str, arguments: Value<'_>) -> Collective {
    let operation = Operation::in_name(name);
    let bytes = || {
        let [shape, kind] =
            ["Input Dims", "Input type"].map(|it| arguments.get(it).elements().next());
        let element = element_bytes(&kind?.text()?)?;
        shape?.elements().try_fold(element, |bytes, size| bytes.checked_mul(size.number()?))
    };
    // The larger buffer of a gather is the output, so the input shape does not give its size.
    let bytes = bytes().filter(|_| !matches!(operation, Operation::AllGather | Operation::Gather));
    Collective { operation, bytes, ..Collective::default() }
}

/// The element size for the name of a `ScalarType` or of its C++ type.
fn element_bytes(name: &str) -> Option<u64> {
    Some(match &*name.trim_start_matches("c10::").to_lowercase() {
        "byte" | "char" | "bool" | "signed char" | "unsigned char" => 1,
        "half" | "bfloat16" | "short" | "short int" => 2,
        "float" | "int" => 4,
        "double" | "long" | "long int" | "complexfloat" => 8,
        "complexdouble" => 16,
        other => other.starts_with("float8").then_some(1)?,
    })
}
