//! The frames of stacks, each with whose code it is.

use wavetap_profile::{Frame, FrameKind, Names, Origin, short_function_name};
use wavetap_stacks::LibraryOrigin;

/// Python packages through which a program gives its GPUs work.
const FRAMEWORKS: &str = "torch triton jax jaxlib cupy cupyx numba cuda tensorflow mpi4py";
/// Parts of PyTorch that tell it in a checkout.
const PYTORCH_FOLDERS: &str =
    "/torch/nn/ /torch/autograd/ /torch/optim/ /torch/cuda/ /torch/utils/ /torch/_";
/// PyTorch's traces leave out the folder that a module was found in. So these names must tell the
/// standard library and other packages from the user's code.
const STANDARD_LIBRARY: &str = "_collections_abc _compat_pickle _weakrefset abc argparse ast asyncio base64 \
    bisect codecs collections concurrent contextlib contextvars copy copyreg ctypes dataclasses datetime \
    decimal dis encodings enum fnmatch fractions functools genericpath glob gzip hashlib heapq hmac http \
    importlib inspect io json linecache logging multiprocessing numbers os pathlib pickle posixpath pprint \
    queue random re runpy selectors shutil signal socket socketserver sre_compile sre_parse ssl statistics \
    string subprocess tempfile textwrap threading tokenize traceback types typing unittest urllib uuid \
    warnings weakref";
const PACKAGES: &str = "PIL _pytest accelerate aiter apex bitsandbytes datasets deepspeed diffusers einops \
    fastapi flash_attn flashinfer huggingface_hub hydra lightning lightning_fabric megatron numpy omegaconf \
    packaging pandas peft pluggy psutil pydantic pytorch_lightning ray safetensors scipy sglang sympy timm \
    tokenizers torchaudio torchmetrics torchvision tqdm transformer_engine transformers typing_extensions \
    uvicorn vllm wandb xformers zmq";
/// Native functions that are linked or inlined into a program, and are not its own.
const RUNTIME_FUNCTIONS: &str =
    "_start __ std:: cuda libcudart hip_impl:: thrust:: cub:: rocprim:: Kokkos:: RAJA::";
const RUNTIME_HEADERS: &str =
    "/usr/include/ /include/c++/ /include/hip/ /opt/rocm /usr/local/cuda /rustc/ .cudafe1.";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// The package or module that a path below a folder of `sys.path` is in.
fn top_level(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap_or(path)
}

/// A frame of the Python function in the file with this path.
pub fn python(function: &str, file: &str, line: Option<u32>, names: &mut Names) -> Frame {
    let installed =
        ["/site-packages/", "/dist-packages/"].iter().find_map(|it| file.rsplit_once(it));
    let has_any = |folders: &str| folders.split(' ').any(|folder| file.contains(folder));
    let origin = match installed {
        Some((_, path)) if is_among(FRAMEWORKS, top_level(path)) => Origin::Runtime,
        Some(_) => Origin::Package,
        // That is also the code of `dataclasses`, and the start of a worker of `multiprocessing`.
        None if file == "<string>" && (function.contains("__") || line == Some(1)) => {
            Origin::Runtime
        }
        None if ["<string>", "<stdin>"].contains(&file) || file.starts_with("<ipython") => {
            Origin::Own
        }
        None if file.starts_with('<') || has_any(PYTORCH_FOLDERS) => Origin::Runtime,
        None if has_any("/lib/python3 /lib64/python3 /torchinductor_") => Origin::Runtime,
        // The script that pip writes for a package's command.
        None if file.rsplit_once("/bin/").is_some_and(|it| !it.1.contains('.')) => Origin::Package,
        None => Origin::Own,
    };
    let [function, file] = [function, file].map(|text| Some(names.intern(text)));
    Frame { kind: FrameKind::Python, origin, function, file, line, library: None }
}

/// The same for a path from which the folder of `sys.path` has been cut off.
pub fn python_in_trace(function: &str, file: &str, line: Option<u32>, names: &mut Names) -> Frame {
    let (frame, top) = (python(function, file, line, names), top_level(file));
    if is_among(FRAMEWORKS, top) || is_among(STANDARD_LIBRARY, top) {
        Frame { origin: Origin::Runtime, ..frame }
    } else if is_among(PACKAGES, top) {
        Frame { origin: Origin::Package, ..frame }
    } else {
        frame
    }
}

/// The frame of a PyTorch module.
pub fn module(name: &str, names: &mut Names) -> Frame {
    Frame { kind: FrameKind::Module, function: Some(names.intern(name)), ..Frame::default() }
}

/// Whose code the library at `path` is.
pub fn origin_of_library(path: &str) -> Origin {
    match LibraryOrigin::of(path) {
        LibraryOrigin::Tracer | LibraryOrigin::Runtime => Origin::Runtime,
        LibraryOrigin::Package => Origin::Package,
        LibraryOrigin::Own => Origin::Own,
    }
}

/// A frame of an unknown function in the library at `path`.
pub fn in_library(path: &str, names: &mut Names) -> Frame {
    let library = Some(names.intern(path.rsplit('/').next().unwrap_or(path)));
    Frame { origin: origin_of_library(path), library, ..Frame::default() }
}

/// The same frame with a function, given by its symbol or its name, and with its source.
pub fn native(
    library: Frame,
    function: &str,
    file: Option<&str>,
    line: Option<u32>,
    names: &mut Names,
) -> Frame {
    let function = short_function_name(function);
    let is_runtimes = RUNTIME_FUNCTIONS.split(' ').any(|start| function.starts_with(start))
        || function.contains("__device_stub_")
        || file.is_some_and(|file| RUNTIME_HEADERS.split(' ').any(|folder| file.contains(folder)));
    // A program's own `cuda_step` is not the runtime's `cudaMalloc`.
    let is_namesake =
        function.starts_with("cuda") && file.is_some_and(|it| !it.contains("/include/"));
    Frame {
        origin: if is_runtimes && !is_namesake { Origin::Runtime } else { library.origin },
        function: Some(names.intern(&function)),
        file: file.map(|file| names.intern(file)),
        line,
        ..library
    }
}

#[cfg(test)]
mod tests {
    use wavetap_profile::Origin::*;

    use super::*;

    #[test]
    fn only_the_users_python_is_their_own() {
        let names = &mut Names::default();
        for (file, origin) in [
            ("/opt/torch/.venv/lib/python3.12/site-packages/torch/nn/modules/module.py", Runtime),
            ("/venv/lib/python3.12/site-packages/transformers/generation/utils.py", Package),
            ("/usr/lib/python3.12/threading.py", Runtime),
            ("<frozen importlib._bootstrap>", Runtime),
            ("/venv/bin/vllm", Package),
            ("/home/me/torch/queue.py", Own),
        ] {
            assert_eq!(python("f", file, Some(3), names).origin, origin, "{file}");
        }
        let in_trace = ["threading.py", "torch/optim/adam.py", "transformers/a.py", "lab/net.py"];
        let origins = in_trace.map(|file| python_in_trace("f", file, None, names).origin);
        assert_eq!(origins, [Runtime, Runtime, Package, Own]);
    }

    #[test]
    fn what_a_compiler_puts_into_a_program_is_not_its_own() {
        let names = &mut Names::default();
        let program = in_library("/home/me/app", names);
        for (function, file, origin) in [
            ("_Z9pack_halod", Some("/home/me/halo.cpp"), Own),
            ("cuda_step", Some("/home/me/halo.cu"), Own),
            ("cudaMalloc", None, Runtime),
            ("_Z22__device_stub__stencilPd", Some("/home/me/halo.cpp"), Runtime),
            ("operator[]", Some("/usr/include/c++/12/bits/stl_vector.h"), Runtime),
        ] {
            assert_eq!(native(program, function, file, None, names).origin, origin, "{function}");
        }
    }
}
