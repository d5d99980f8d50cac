//! Which of AMD's tools measures: rocprofv3 or the tracer with aqlprofile, and of which ROCm.
//!
//! Under another ROCm's rocprofv3, a program loads two runtimes and fails. The tracer uses the
//! aqlprofile beside whichever runtime the program loads, so it is the choice when in doubt.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use wavetap_topology::{HsaRuntime, Python, Visibility, rocm_libraries};
use wavetap_wire::assignment::AQLPROFILE;

use super::job::Job;
use super::program_rocm::ProgramRocm;
use crate::launcher::Member;
use crate::rocprofv3;

/// What can measure a program on this machine.
pub struct Tools {
    /// The rocprofv3 of the program's ROCm, or else one that is not known to belong to another
    /// ROCm.
    pub rocprofv3: Option<PathBuf>,
    /// The aqlprofile library, chosen by the same rule.
    pub aqlprofile: Option<PathBuf>,
    program: ProgramRocm,
}

impl Tools {
    /// Finds the tools that match the ROCm of `command`.
    pub fn find(command: &[OsString]) -> Self {
        let program = ProgramRocm::of(command);
        let runtime = program.runtime.as_ref();
        let is_tolerated = |tool: &PathBuf| runtime.is_none_or(|runtime| runtime.tolerates(tool));
        let rocprofv3 = (runtime.and_then(|runtime| runtime.program("rocprofv3")))
            .or_else(|| rocprofv3::installed().find(is_tolerated));
        let aqlprofile = (runtime.and_then(|runtime| runtime.library(&AQLPROFILE)))
            .or_else(|| rocm_libraries(&AQLPROFILE).find(is_tolerated));
        Self { rocprofv3, aqlprofile, program }
    }

    /// The library folder of the program's ROCm, if that can be told before it runs.
    pub fn rocm(&self) -> Option<&Path> {
        self.program.runtime.as_ref().map(HsaRuntime::folder)
    }

    /// The rocprofv3 for a feature that needs it, or why there is none.
    pub fn require_rocprofv3(&self) -> Result<PathBuf, String> {
        self.rocprofv3.clone().ok_or_else(|| match self.rocm().zip(rocprofv3::installed().next()) {
            Some((rocm, other)) => format!(
                "the program's ROCm, in {}, has no rocprofv3, and the program would fail under \
                 {}, which belongs to another ROCm. Install both from one source, such as pip's \
                 rocm package",
                rocm.display(),
                other.display()
            ),
            None => "rocprofv3 is not on PATH, in ROCM_PATH or in /opt/rocm; it comes with AMD's \
                     rocprofiler-sdk package"
                .to_owned(),
        })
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
            Some(found) if self.active_python_rejects(found) => Ok(None),
            Some(found) if !tracer_will_do => Ok(Some(found.clone())),
            Some(found) => {
                let can_do_all = jobs.iter().all(|job| rocprofv3::refusal(found, job).is_none());
                Ok((!has_nvidia && can_do_all && self.prefers(found)).then(|| found.clone()))
            }
            None if tracer_will_do || has_nvidia || !has_amd => Ok(None),
            None => Err(format!(
                "counters and instruction traces on AMD GPUs need rocprofv3 or {}, and neither was found{}.\n\
                 Install that ROCm's rocprofiler-sdk or hsa-amd-aqlprofile package (on Debian, \
                 libhsa-amd-aqlprofile64-1), or set ROCM_PATH.\n\
                 If the program brings that library itself, add --backend tracer",
                AQLPROFILE[0],
                self.rocm().map_or(String::new(), |rocm| format!(
                    " for the program's ROCm, in {}",
                    rocm.display()
                ))
            )),
        }
    }

    /// Whether the command is probably a script that starts the active Python, and that Python
    /// brings a different ROCm than this rocprofv3's.
    fn active_python_rejects(&self, rocprofv3: &Path) -> bool {
        let ProgramRocm { runtime, is_plain_python, .. } = &self.program;
        let mut brought = Python::active().take(1).filter_map(|python| python.hsa_runtime());
        runtime.is_none() && !is_plain_python && brought.any(|it| !it.tolerates(rocprofv3))
    }

    /// Whether rocprofv3 is a better choice than the tracer.
    fn prefers(&self, rocprofv3: &Path) -> bool {
        let ProgramRocm { runtime, is_plain_python, has_collectives } = &self.program;
        let is_the_programs =
            runtime.as_ref().map_or(*is_plain_python, |it| it.came_with(rocprofv3));
        // rocprofv3 serialises collectives too, which can deadlock them.
        let has_collectives = *has_collectives || Member::find().is_some();
        // The tracer needs the aqlprofile of ROCm 7.0.
        rocprofv3::is_before_rocm_7(rocprofv3) || (is_the_programs && !has_collectives)
    }
}
