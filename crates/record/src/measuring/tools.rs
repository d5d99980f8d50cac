//! Which of AMD's tools measures: rocprofv3 where it can, and else the tracer with aqlprofile.

use std::env;
use std::path::{Path, PathBuf};

use wavetap_codeobj::Program;
use wavetap_topology::{Visibility, rocm_roots};
use wavetap_wire::assignment::AQLPROFILE;

use super::job::Job;
use crate::rocprofv3;

/// What can measure a program on this machine.
pub struct Tools {
    /// The installed rocprofv3.
    pub rocprofv3: Option<PathBuf>,
    /// The aqlprofile library beside the program's HSA runtime, or else an installed one.
    pub aqlprofile: Option<PathBuf>,
}

impl Tools {
    /// Looks for them.
    pub fn find(program: &Path) -> Self {
        let linked = Program::read(program, &|name| env::var_os(name)).map(|it| it.files);
        let is_hsa = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|it| it.as_encoded_bytes().starts_with(b"libhsa-runtime64"))
        };
        let hsa = linked.into_iter().flatten().map(|file| file.path).find(is_hsa);
        let system = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"].map(PathBuf::from);
        let folders = (hsa.and_then(|path| path.parent().map(Path::to_owned)).into_iter())
            .chain(rocprofv3::library_path())
            .chain(rocm_roots().map(|root| root.join("lib")))
            .chain(system);
        let mut paths = folders.flat_map(|folder| AQLPROFILE.map(|name| folder.join(name)));
        let aqlprofile =
            paths.find(|path| path.is_file()).and_then(|path| std::path::absolute(path).ok());
        Self { rocprofv3: rocprofv3::find(), aqlprofile }
    }

    /// The rocprofv3 to measure with, `None` for the tracer, or what to install.
    pub fn choose(
        &self,
        jobs: &[Job],
        visibility: &Visibility<'_>,
    ) -> Result<Option<PathBuf>, String> {
        let (has_amd, has_nvidia) = (!visibility.hip.is_empty(), !visibility.cuda.is_empty());
        let tracer_will_do = self.aqlprofile.is_some() || (has_nvidia && !has_amd);
        match &self.rocprofv3 {
            Some(found) if !tracer_will_do => Ok(Some(found.clone())),
            Some(found) => Ok((!has_nvidia
                && jobs.iter().all(|job| rocprofv3::refusal(found, job).is_none()))
            .then(|| found.clone())),
            None if tracer_will_do || has_nvidia || !has_amd => Ok(None),
            None => Err(format!(
                "counters and instruction traces on AMD GPUs need rocprofv3 or {}, and neither was found.\n\
                 Install AMD's rocprofiler-sdk or hsa-amd-aqlprofile package (on Debian, \
                 libhsa-amd-aqlprofile64-1), or set ROCM_PATH.\n\
                 If the program brings that library itself, add --backend tracer",
                AQLPROFILE[0]
            )),
        }
    }
}
