//! Turns jobs into passes. Each GPU has its own plan, and all GPUs share the runs of the program.

use std::collections::{BTreeMap, BTreeSet};

use wavetap_counters::{Catalogue, Event, PlanError, nvidia};
use wavetap_profile::readable_kernel_name;
use wavetap_wire::assignment::{Counter, Instructions, Property, Task, is_collective};

use super::job::{Job, Measure, TraceOptions};
use super::target::Target;

/// What one run of the program measures.
pub struct Pass<'a> {
    pub job: &'a Job,
    pub tasks: Vec<(Target, Task)>,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub passes: Vec<Pass<'a>>,
    /// What some GPU cannot do, each as a clause.
    pub refusals: BTreeSet<String>,
    /// A refusal of something that no GPU can do.
    pub mistake: Option<String>,
    /// The metrics whose counters are in more than one pass.
    pub split: BTreeSet<String>,
}

/// One GPU's passes, and the reason for each counter or set name that it refuses.
#[derive(Clone, Default)]
struct Share {
    tasks: Vec<Task>,
    refused: BTreeMap<String, String>,
    split: Vec<String>,
}

/// The key in [`Share::refused`] when the whole job is refused.
const EVERYTHING: &str = "";

impl Job {
    /// The kernels to measure, among those that `target` ran. `None` before the first run.
    pub(super) fn kernels<'a>(
        &self,
        target: &'a Target,
    ) -> Option<impl Iterator<Item = &'a String>> {
        let is_wanted = |kernel: &&String| self.scope.has_kernel(&readable_kernel_name(kernel));
        Some(target.kernels.as_ref()?.iter().filter(is_wanted))
    }

    pub(super) fn has_gpu(&self, target: &Target) -> bool {
        let gpus = self.scope.gpus.as_ref();
        gpus.is_none_or(|gpus| target.hsa_index.is_some_and(|index| gpus.contains(&index)))
    }

    fn has_work_on(&self, target: &Target) -> bool {
        self.has_gpu(target)
            && self.kernels(target).is_none_or(|mut all| all.any(|kernel| !is_collective(kernel)))
    }
}

impl<'a> Plan<'a> {
    pub fn new(jobs: &'a [Job], targets: &[Target]) -> Self {
        let mut plan = Self::default();
        jobs.iter().for_each(|job| plan.add(job, targets));
        plan
    }

    fn add(&mut self, job: &'a Job, targets: &[Target]) {
        let mut shares = Vec::<(&Target, Share)>::new();
        for target in targets.iter().filter(|target| job.has_work_on(target)) {
            let twin =
                shares.iter().find(|(it, _)| (&it.arch, it.shape) == (&target.arch, target.shape));
            let share =
                twin.map(|(_, share)| share.clone()).unwrap_or_else(|| match &job.measure {
                    Measure::Counters(words) => counters(words, target),
                    Measure::Instructions(options) => instructions(options, target),
                });
            shares.push((target, share));
        }
        let first = self.passes.len();
        for (target, share) in &shares {
            for (word, reason) in &share.refused {
                let refuses = |it: &Share| it.tasks.is_empty() || it.refused.contains_key(word);
                if shares.iter().all(|(_, share)| refuses(share)) {
                    self.mistake.get_or_insert_with(|| reason.clone());
                }
                self.refusals.insert(reason.clone());
            }
            self.split.extend(share.split.iter().cloned());
            for (task, position) in share.tasks.iter().zip(first..) {
                if position == self.passes.len() {
                    self.passes.push(Pass { job, tasks: Vec::new() });
                }
                self.passes[position]
                    .tasks
                    .push(((*target).clone(), addressed(task.clone(), target)));
            }
        }
    }
}

fn addressed(task: Task, target: &Target) -> Task {
    let (shape, (domain, location)) = (&target.shape, target.place);
    let property =
        |(name, value): &(String, f64)| Property { name: name.clone(), value: (*value).into() };
    Task {
        domain,
        location,
        arch: target.arch.clone(),
        shape: [
            shape.dies,
            shape.shader_engines,
            shape.arrays_per_engine,
            shape.compute_units,
            shape.simds_per_cu,
            shape.wave_size,
        ],
        properties: target.properties.iter().map(property).collect(),
        ..task
    }
}

impl Share {
    fn nothing(reason: impl ToString) -> Self {
        Self { refused: [(EVERYTHING.to_owned(), reason.to_string())].into(), ..Self::default() }
    }

    fn of(task: Task) -> Self {
        Self { tasks: vec![task], ..Self::default() }
    }
}

/// Plans the counters and sets in `words` for one GPU. On a mixed node, each GPU collects those
/// that it has.
fn counters(words: &[String], target: &Target) -> Share {
    let catalogue = match Catalogue::for_arch(&target.arch) {
        // The program may bring the only CUPTI of the machine.
        _ if target.is_nvidia() => {
            nvidia::catalogue(&target.arch).unwrap_or_else(|_| nvidia::without_list(&target.arch))
        }
        Ok(catalogue) => catalogue.with_shape(target.shape),
        Err(error) => return Share::nothing(error),
    };
    let (mut share, mut words) = (Share::default(), words.to_vec());
    while !words.is_empty() {
        let error = match catalogue.plan(&words) {
            Ok(plan) if target.is_nvidia() => {
                share.tasks = plan.passes.into_iter().map(nvidia_task).collect();
                break;
            }
            Ok(plan) => {
                let task = |pass: wavetap_counters::Pass| {
                    let mut counters: Vec<_> =
                        pass.events.iter().map(|it| counter(it, &pass.events)).collect();
                    // Values that depend only on the GPU's size still need a pass, and a pass needs
                    // an event.
                    if counters.is_empty() {
                        counters.extend(
                            catalogue
                                .events("GRBM_COUNT")
                                .iter()
                                .flatten()
                                .map(|it| counter(it, &[])),
                        );
                    }
                    Task { counters, values: pass.values, ..Task::default() }
                };
                share.split = plan.split.into_iter().map(|split| split.name).collect();
                share.tasks = plan.passes.into_iter().map(task).collect();
                break;
            }
            Err(error) => error,
        };
        let name = match &error {
            PlanError::Unknown { name, .. }
            | PlanError::Impossible { name, .. }
            | PlanError::TooLarge { name, .. } => name,
            PlanError::Empty => EVERYTHING,
        };
        if words.extract_if(.., |word| word == name).count() == 0 {
            return Share::nothing(error);
        }
        share.refused.insert(name.to_owned(), error.to_string());
    }
    share
}

fn counter(event: &Event, pass: &[Event]) -> Counter {
    let (number, accumulation) = event.selection(pass);
    Counter { name: event.name.clone(), block: event.block.clone(), event: number, accumulation }
}

/// CUPTI takes metrics by name, and evaluates them itself.
fn nvidia_task(pass: wavetap_counters::Pass) -> Task {
    let counter = |name| Counter { name, ..Counter::default() };
    Task { counters: pass.values.into_iter().map(counter).collect(), ..Task::default() }
}

/// The defaults are rocprofv3's, except that RDNA traces the first SIMD, which every kernel
/// reaches.
fn instructions(options: &TraceOptions, target: &Target) -> Share {
    let Target { arch, shape, .. } = target;
    let is_gfx9 = arch.starts_with("gfx9");
    let settings = Instructions {
        compute_unit: options.compute_unit.unwrap_or(1),
        shader_engines: options.shader_engines.unwrap_or(1),
        simds: options.simds.unwrap_or(if is_gfx9 { 0xf } else { 0 }),
        buffer_bytes: options.buffer_bytes.unwrap_or(256 << 20),
        sample_period: options.sample_period,
    };
    let engines = shape.shader_engines.unwrap_or(32).min(32);
    let refusal = match settings {
        _ if target.is_nvidia() => {
            return Share::of(Task { instructions: Some(settings), ..Task::default() });
        }
        Instructions { compute_unit: 16.., .. } => {
            "--trace-cu is an index within a shader engine, from 0 to 15".to_owned()
        }
        Instructions { shader_engines, .. } if shader_engines.trailing_zeros() >= engines => {
            format!(
                "--trace-engines must have a bit for one of the {engines} shader engines of {arch}"
            )
        }
        Instructions { simds: 0 | 16.., .. } if is_gfx9 => {
            format!("on {arch}, --trace-simd is a mask of the four SIMDs, from 0x1 to 0xf")
        }
        // rocprofv3's default is 0xf on RDNA too, and input files have it.
        Instructions { simds, .. } if !is_gfx9 && simds > 3 && simds != 0xf => {
            format!("on {arch}, --trace-simd is the number of one SIMD, from 0 to 3")
        }
        _ => {
            let shader_engines = settings.shader_engines & u32::MAX >> (32 - engines);
            let instructions = Some(Instructions { shader_engines, ..settings });
            return Share::of(Task { instructions, ..Task::default() });
        }
    };
    Share::nothing(refusal)
}
