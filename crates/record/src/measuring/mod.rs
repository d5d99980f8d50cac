//! Recording with counters or instructions, which may take several runs of the program.
//!
//! The first run gives the profile's timeline, and also measures if one pass is enough. Otherwise
//! it runs undisturbed, and shows which GPUs and kernels to plan the passes for.

mod channels;
mod counterparts;
mod input_file;
mod job;
mod plan;
mod program_rocm;
mod replay;
mod rotation;
mod target;
mod tools;

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use wavetap_gpu_sys::kfd::{CounterClaim, CounterUser};
use wavetap_import::tracer_log::passes;
use wavetap_profile::units::{counted, listed};
use wavetap_profile::{Finding, Severity, readable_kernel_name};
use wavetap_topology::{HsaRuntime, Visibility};
use wavetap_wire::assignment::{Assignment, is_collective};

use crate::runner::Runner;
use crate::supervisor::Ended;
use crate::{Error, Request, rocprofv3, signals};
use counterparts::Processes;
pub use input_file::{InputFile, words};
pub use job::{Job, Measure, Numbers, Scope, TraceOptions, parse_buffer_size, parse_number};
pub(crate) use plan::Pass;
use plan::Plan;
use replay::Replay;
pub(crate) use target::Target;
pub use tools::Tools;

/// What to measure beside the timeline.
#[derive(Default)]
pub struct Measuring {
    /// Empty in a plain recording.
    pub jobs: Vec<Job>,
    /// The aqlprofile library that matches the program, if that can be told before it runs.
    pub aqlprofile: Option<std::path::PathBuf>,
    /// How long a kernel that runs alone may keep others waiting.
    pub patience: Duration,
    /// Whether the passes rotate over the dispatches of one run.
    pub rotates: bool,
}

/// The runs of a recording.
pub(crate) struct Series<'a> {
    request: &'a Request,
    visibility: &'a Visibility<'a>,
    jobs: Vec<Job>,
    /// The GPUs to measure in the first run, if one run is enough.
    at_once: Option<Vec<Target>>,
    /// How the runs after the first ended.
    pub statuses: Vec<ExitStatus>,
    pub findings: Vec<Finding>,
}

impl<'a> Series<'a> {
    /// Fails if no GPU of the program can measure a job, or if one rank would have to be rerun
    /// alone.
    pub fn new(
        request: &'a Request,
        visibility: &'a Visibility<'a>,
        is_rank: bool,
    ) -> Result<Self, Error> {
        let jobs = job::merged(&request.measuring.jobs);
        let targets = if jobs.is_empty() { Vec::new() } else { Target::reachable(visibility) };
        let plan = Plan::new(&jobs, &targets);
        let unfit =
            jobs.iter().find_map(|job| rocprofv3::refusal(request.rocprofv3.as_ref()?, job));
        let no_gpu = (!targets.is_empty()
            && !jobs.iter().all(|job| targets.iter().any(|it| job.has_gpu(it))))
        .then(|| "`gpu:` names none of the program's GPUs, which are numbered from 0".to_owned());
        if let Some(reason) = plan.mistake.or(unfit).or(no_gpu) {
            return Err(Error::Measuring(reason));
        }
        // One run is not enough with a kernel filter, since the tracer sees only symbols, or on
        // NVIDIA, since CUPTI cannot time a run that it measures.
        let rotates = request.measuring.rotates;
        if rotates {
            rotation::check(&jobs, &targets).map_err(Error::Measuring)?;
        }
        let is_enough = rotates
            || matches!(&plan.passes[..], [pass]
            if request.rocprofv3.is_some() || !pass.job.scope.names_kernels() && !targets.iter().any(Target::is_nvidia));
        if is_rank && !is_enough && !plan.passes.is_empty() {
            return Err(Error::Measuring(
                "this takes several runs of the program, and one rank cannot be run again alone; \
                 put `wavetap record` before the launcher, or use --rotate"
                    .to_owned(),
            ));
        }
        let at_once = is_enough.then_some(targets);
        Ok(Self { request, visibility, jobs, at_once, statuses: Vec::new(), findings: Vec::new() })
    }

    pub fn repeats_program(&self) -> bool {
        !self.jobs.is_empty() && self.at_once.is_none()
    }

    /// Returns how the first run ended. Fails only if that run could not be started.
    pub fn run(&mut self, runner: &Runner<'_>) -> io::Result<Ended> {
        let jobs = std::mem::take(&mut self.jobs);
        if jobs.is_empty() {
            return runner.run(1, None, std::process::Stdio::inherit());
        }
        let at_once = self.at_once.take().map(|targets| Plan::new(&jobs, &targets).passes);
        let at_once = at_once.and_then(rotation::in_one_run);
        let input = if at_once.is_some() || self.request.measuring.rotates {
            Replay::Live
        } else {
            Replay::new(&runner.store.logs())?
        };
        if at_once.is_none() {
            (runner.say)("pass 1: the timeline, without measuring");
        }
        let first = self.run_pass(runner, 1, at_once.as_ref(), &input)?;

        let targets = match self.request.rocprofv3 {
            Some(_) => Target::in_output(&rocprofv3::output_folder(runner.store), self.visibility),
            None => Target::in_logs(&runner.store.logs(), self.visibility),
        };
        let plan = Plan::new(&jobs, &targets);
        self.explain(&jobs, &targets, &plan, runner.say);
        if self.request.measuring.rotates {
            self.findings.extend(rotation::findings(&plan.passes));
        } else if at_once.is_none() {
            self.run_passes(runner, &plan.passes, &input, &first);
        }
        let mut measured = plan.passes.iter().flat_map(|pass| &pass.tasks);
        if at_once.is_some() && measured.any(|(target, _)| !target.is_nvidia()) {
            let message = "Measured kernels ran one at a time, so the timeline has more gaps and \
                           less overlap than a normal run.";
            self.findings.push(Finding::new(Severity::Info, "serialised", message));
        }
        Ok(first)
    }

    fn run_passes(&mut self, runner: &Runner<'_>, all: &[Pass<'_>], input: &Replay, first: &Ended) {
        let (logs, last) = (runner.store.logs(), all.len() as u32 + 1);
        let processes = Processes::of_first_run(&logs);
        let mut stop = first.was_interrupted().then(|| "it was interrupted".to_owned());
        for (pass, number) in all.iter().zip(2..) {
            if let Some(reason) = stop.take().or_else(|| {
                runner
                    .signals
                    .were_asked_to_end(Duration::ZERO)
                    .then(|| "it was interrupted".to_owned())
            }) {
                let message = format!(
                    "The recording stopped before pass {number} of {last}, because {reason}. The \
                     measurements of that pass and later ones are missing."
                );
                return self.warn("passes_left_out", message);
            }
            (runner.say)(&format!("pass {number} of {last}: {}", pass.summary()));
            let ended = match self.run_pass(runner, number, Some(pass), input) {
                Ok(ended) => ended,
                Err(error) => {
                    let message = format!(
                        "Pass {number} of {last} could not be started ({error}), so it and those after it are missing."
                    );
                    return self.warn("passes_left_out", message);
                }
            };
            self.statuses.push(ended.status);
            if ended.status != first.status {
                let (this, first) = (signals::ending(ended.status), signals::ending(first.status));
                self.warn(
                    "pass_failed",
                    format!("In pass {number} the program {this}, and in the first it {first}."),
                );
            }
            let gave = processes.rename(&passes::folder(&logs, number));
            if gave.strangers > 0 {
                let strangers = counted(gave.strangers, "process", "processes");
                let message = format!(
                    "Pass {number} measured {strangers} that the first pass did not have; those \
                     measurements are left out. The program must start the same processes each \
                     time it is run."
                );
                self.warn("dispatch_missing_from_pass", message);
            }
            let next_is_alike =
                all.get(number as usize - 1).is_some_and(|next| std::ptr::eq(next.job, pass.job));
            if ended.was_interrupted() {
                stop = Some("it was interrupted".to_owned());
            } else if gave.has_refusal && !gave.has_measurements && next_is_alike {
                stop = Some("the previous pass could measure nothing".to_owned());
            }
        }
    }

    fn run_pass(
        &self,
        runner: &Runner<'_>,
        number: u32,
        pass: Option<&Pass<'_>>,
        input: &Replay,
    ) -> io::Result<Ended> {
        if let Some(pass) = pass.filter(|_| self.request.rocprofv3.is_none()) {
            let folder = passes::folder(&runner.store.logs(), number);
            fs::create_dir_all(&folder)?;
            self.assignment(pass).write(&folder)?;
        }
        // Claim the counters for rocprofv3. The tracer claims them itself, on whichever host it
        // runs.
        let tasks =
            pass.filter(|_| self.request.rocprofv3.is_some()).into_iter().flat_map(|it| &it.tasks);
        let claims: Result<Vec<_>, _> = (tasks.filter(|(_, task)| task.instructions.is_none()))
            .map(|(_, task)| CounterClaim::take(CounterUser::Recording, task.domain, task.location))
            .collect();
        let _claims = claims.map_err(|_| {
            io::Error::other("a program is reading the GPU's counters through wavetap's C library")
        })?;
        runner.run(number, pass, input.restart()?)
    }

    fn assignment(&self, Pass { job, tasks }: &Pass<'_>) -> Assignment {
        let symbols = tasks.iter().filter_map(|(target, _)| job.kernels(target)).flatten();
        let symbols: BTreeSet<_> =
            symbols.map(|it| it.strip_suffix(".kd").unwrap_or(it).to_owned()).collect();
        let ranges = |numbers: &Option<Numbers>| numbers.clone().map(|it| it.0).unwrap_or_default();
        let Measuring { aqlprofile, patience, rotates, .. } = &self.request.measuring;
        let words = |pattern: &Option<_>| {
            pattern.as_ref().filter(|_| *rotates).and_then(rotation::words).unwrap_or_default()
        };
        Assignment {
            tasks: tasks.iter().map(|(_, task)| task.clone()).collect(),
            kernels: (job.scope.names_kernels() && !rotates).then(|| symbols.into_iter().collect()),
            occurrences: ranges(&job.scope.launches),
            sequence: ranges(&job.scope.dispatches),
            // A process finds the aqlprofile beside its runtime by itself, and must not get another
            // ROCm's.
            library: (aqlprofile.as_ref().filter(|path| HsaRuntime::beside(path).is_none()))
                .map(|path| path.to_string_lossy().into_owned()),
            patience_ms: patience.as_millis().try_into().unwrap_or(u64::MAX),
            rotates: *rotates,
            words: words(&job.scope.include),
            skipped_words: words(&job.scope.exclude),
        }
    }

    /// Reports which of the first run's work is not measured, and why.
    fn explain(&mut self, jobs: &[Job], targets: &[Target], plan: &Plan<'_>, say: &dyn Fn(&str)) {
        let names = |kernels: BTreeSet<&String>| -> Vec<_> {
            kernels.into_iter().map(|kernel| readable_kernel_name(kernel).into_owned()).collect()
        };
        let mut collectives = BTreeSet::new();
        for job in jobs.iter().filter(|_| !targets.is_empty()) {
            let gpus = targets.iter().filter(|target| job.has_gpu(target));
            let wanted: BTreeSet<_> =
                gpus.filter_map(|target| job.kernels(target)).flatten().collect();
            if wanted.is_empty() {
                let all = names(
                    targets.iter().flat_map(|target| target.kernels.iter().flatten()).collect(),
                );
                let message = format!(
                    "No kernel was measured, because none matches the filter. The program ran {}.",
                    listed(&all, 5)
                );
                self.warn("not_measured", message);
            }
            collectives.extend(wanted.into_iter().filter(|kernel| is_collective(kernel)));
        }
        if !collectives.is_empty() {
            let mut message = format!(
                "Collectives are not measured, since they wait for other kernels and would never end if they ran alone: {}.",
                listed(&names(collectives), 3)
            );
            if self.request.rocprofv3.is_some() {
                message += " rocprofv3 still runs each GPU's kernels one at a time, so two communicators on one GPU can deadlock. With --backend tracer they cannot.";
            }
            say(&message);
            self.findings.push(Finding::new(Severity::Info, "collectives_skipped", message));
        }
        for (target, why) in targets.iter().filter_map(|it| Some((it, it.hindrance.as_ref()?))) {
            let message = format!("Do not trust what the {} measured: {why}.", target.arch);
            self.warn("counters_asleep", message);
        }
        let tool =
            self.request.rocprofv3.as_deref().or(self.request.measuring.aqlprofile.as_deref());
        let mut tasks = plan.passes.iter().flat_map(|pass| &pass.tasks);
        if let Some(why) = tasks.find_map(|(_, task)| channels::why_partly_read(task, tool)) {
            self.warn("channels_unread", why.to_owned());
        }
        for refusal in &plan.refusals {
            self.warn("not_measured", format!("Some measurements are missing: {refusal}."));
        }
        if let Some(tool) =
            self.request.rocprofv3.as_ref().filter(|it| !rocprofv3::takes_definitions(it))
        {
            let own = rocprofv3::needing_definitions(tool, &plan.passes);
            if !own.is_empty() {
                let message = format!(
                    "These counters need the rocprofv3 of ROCm 7.0 or later, and were left out: \
                     {}.",
                    listed(&own, 5)
                );
                self.warn("not_measured", message);
            }
        }
        if !plan.split.is_empty() {
            let message = format!(
                "The counters of these metrics are from more than one pass, so they are accurate \
                 only if the program does the same work in each run: {}.",
                listed(&Vec::from_iter(&plan.split), 5)
            );
            self.findings.push(Finding::new(Severity::Info, "metrics_split", message));
        }
    }

    fn warn(&mut self, code: &str, message: String) {
        self.findings.push(Finding::new(Severity::Warning, code, message));
    }
}

impl Pass<'_> {
    pub(crate) fn traces_instructions(&self) -> bool {
        matches!(self.job.measure, Measure::Instructions(_))
    }

    fn summary(&self) -> String {
        let describe =
            |(target, task): &(Target, wavetap_wire::assignment::Task)| match task.instructions {
                Some(_) => format!("instructions on {}", target.arch),
                None => format!(
                    "{} on {}",
                    counted(task.counters.len() as u64, "counter", "counters"),
                    target.arch
                ),
            };
        listed(&Vec::from_iter(self.tasks.iter().map(describe).collect::<BTreeSet<_>>()), 4)
    }
}
