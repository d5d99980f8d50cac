//! The kernels of programs, libraries, code objects and Triton's cache.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Deserialize;
use wavetap_codeobj::{Bundle, Code, CodeFile, CompiledKernel, Container, Fault, Resources};
use wavetap_profile::store::Store;
use wavetap_profile::units::listed;
use wavetap_profile::{Severity, readable_kernel_name};

use super::{KernelList, ListedKernel, Lister, Request};
use crate::diagnosis::Evidence;
use crate::findings::FindingSummary;
use crate::kernels::TypicalLaunch;

/// Why no kernels can be listed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The one file that was named cannot be read.
    #[error(transparent)]
    File(#[from] wavetap_codeobj::Error),
    /// No machine code for a GPU was found, or none for the processors that were asked for.
    #[error("{0}")]
    NoCode(String),
}

/// The JSON that Triton writes beside each kernel. Triton's LDS is all dynamic, so the code object
/// does not give its size.
#[derive(Deserialize)]
struct TritonMetadata {
    shared: u32,
    num_warps: u32,
}

/// `path` if it is a file of GPU code, or such files under it if it is a folder. Profiles are
/// skipped.
pub fn code_files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        let fault = CodeFile::read(path, &|_| None).err().map(|error| error.fault);
        let is_code = !matches!(fault, Some(Fault::UnknownFormat | Fault::NotAFile | Fault::Io(_)));
        return Vec::from_iter(is_code.then(|| path.to_owned()));
    }
    let entries = walkdir::WalkDir::new(path).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|it| !(it.file_type().is_dir() && Store::is_at(it.path())));
    let is_code = |path: &PathBuf| {
        path.extension()
            .is_some_and(|it| ["hsaco", "cubin", "co", "fatbin"].iter().any(|own| it == *own))
    };
    entries.flatten().map(walkdir::DirEntry::into_path).filter(is_code).collect()
}

/// The processor that machine code is for, without features.
fn arch_of(code: &Code) -> Option<String> {
    match code {
        Code::Amd { target, .. } => Some(target.processor.clone()),
        Code::Cubin(target) => Some(format!("sm_{}", target.capability)),
        _ => None,
    }
}

impl KernelList {
    /// The kernels in `paths`, and in the folders from which rocBLAS and hipBLASLt load their
    /// kernels.
    pub fn of_files(paths: &[PathBuf], request: &Request) -> Result<Self, Error> {
        let (mut files, mut problems, mut pending) = (Vec::new(), Vec::new(), Vec::from(paths));
        while let Some(path) = pending.pop() {
            match CodeFile::read(&path, &|name| std::env::var_os(name)) {
                Err(error) if paths == [path] => return Err(error.into()),
                Err(error) => problems.push(format!("{error}.")),
                Ok(file) => {
                    for bundle in &file.bundles {
                        match &bundle.container {
                            Container::KernelFolder { path } => pending.extend(code_files(path)),
                            Container::Kpack { .. } => problems.push(format!("{} keeps its code in kpack archives, whose kernels wavetap cannot list.", file.path.display())),
                            _ => {}
                        }
                    }
                    files.push(file);
                }
            }
        }
        check_targets(&files, request)?;

        let lister = Lister::new(request);
        let bundles =
            files.par_iter().flat_map(|file| file.bundles.par_iter().map(move |it| (file, it)));
        let (kernels, faults): (Vec<_>, Vec<_>) =
            bundles.map(|(file, bundle)| of_bundle(file, bundle, request, &lister)).unzip();
        let mut kernels = Vec::from_iter(kernels.into_iter().flatten());
        kernels.par_sort_by(|a, b| {
            let scratch =
                |it: &ListedKernel| Reverse((it.spills, it.launch.resources.scratch_bytes));
            (scratch(a), &a.name, &a.arch, a.launch.resources).cmp(&(
                scratch(b),
                &b.name,
                &b.arch,
                b.launch.resources,
            ))
        });
        // Each source file that uses a template has its own copy.
        kernels.dedup_by(|a, b| {
            (&a.name, &a.arch, a.launch.resources) == (&b.name, &b.arch, b.launch.resources)
        });

        let advice = kernels.iter().flat_map(|ListedKernel { name, arch, launch, .. }| {
            let arch = arch.as_deref().unwrap_or_default();
            let advice = Evidence {
                kernel: Some(name),
                arch,
                launch: Some(launch.clone()),
                ..Evidence::default()
            }
            .diagnose()
            .advice;
            advice.into_iter().map(move |mut it| {
                it.message += &format!(" (on {arch})");
                it
            })
        });
        let problems =
            BTreeSet::from_iter(problems.into_iter().chain(faults.into_iter().flatten()));
        let finding = |message| FindingSummary {
            code: "code_not_read".into(),
            severity: Severity::Warning,
            message,
            gpu: None,
            process: None,
        };
        Ok(Self {
            advice: advice.collect(),
            kernels,
            findings: problems.into_iter().map(finding).collect(),
        })
    }
}

fn check_targets(files: &[CodeFile], request: &Request) -> Result<(), Error> {
    let codes = || {
        files.iter().flat_map(|file| &file.bundles).flat_map(|it| &it.entries).map(|it| &it.code)
    };
    let archs = Vec::from_iter(BTreeSet::from_iter(codes().filter_map(arch_of)));
    Err(Error::NoCode(match archs.iter().any(|arch| request.wants_arch(arch)) {
        true => return Ok(()),
        false if !archs.is_empty() => format!("there is no code for {}, only for {}", listed(&request.archs, 8), listed(&archs, 32)),
        false if codes().next().is_some() => "the code is PTX or SPIR-V, whose registers are allocated only at load time; compile it for a GPU, or name a profile of a run".to_owned(),
        false => "no GPU code was found; `wavetap check PROGRAM` lists the libraries that contain a program's kernels".to_owned(),
    }))
}

/// The bundle's kernels, and a message for each part that could not be read.
fn of_bundle(
    file: &CodeFile,
    bundle: &Bundle,
    request: &Request,
    lister: &Lister,
) -> (Vec<ListedKernel>, Vec<String>) {
    let (mut kernels, mut faults) = (Vec::new(), Vec::new());
    let metadata = (bundle.container == Container::Bare)
        .then(|| fs::read(file.path.with_extension("json")).ok())
        .flatten();
    let triton = metadata.and_then(|text| serde_json::from_slice::<TritonMetadata>(&text).ok());
    let is_wanted = |code: &Code| arch_of(code).is_some_and(|arch| request.wants_arch(&arch));
    let outcome = file.expand(bundle, &is_wanted, &mut |code, image| {
        let arch = arch_of(code).unwrap_or_default();
        for kernel in
            CompiledKernel::all_in(image).map_err(|fault| faults.push(fault)).unwrap_or_default()
        {
            let name = readable_kernel_name(&kernel.symbol).into_owned();
            if request.kernel.as_ref().is_none_or(|wanted| wanted.is_match(&name)) {
                let resources =
                    triton.as_ref().map_or(kernel.resources, |it| it.added_to(kernel.resources));
                let launch = TypicalLaunch::of_code(&arch, resources);
                kernels.push(ListedKernel {
                    name,
                    arch: Some(arch.clone()),
                    spills: launch.spills(),
                    launch,
                    file: Some(file.path.display().to_string()),
                    disassembly: lister.list(Some((&kernel, image))),
                    ..ListedKernel::default()
                });
            }
        }
    });
    let faults = faults.into_iter().chain(outcome.err());
    (
        kernels,
        faults
            .map(|fault| format!("Some kernels of {} are left out: {fault}.", file.path.display()))
            .collect(),
    )
}

impl TritonMetadata {
    fn added_to(&self, own: Resources) -> Resources {
        Resources {
            lds_bytes: own.lds_bytes.unwrap_or(0).checked_add(self.shared),
            workgroup_size: own
                .workgroup_size
                .or(own.wave_size.and_then(|it| it.checked_mul(self.num_warps))),
            ..own
        }
    }
}
