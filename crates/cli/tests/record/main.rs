//! `wavetap record`, end to end: real HIP programs on the real ROCm runtimes over the virtual node,
//! compared with the driver's own ledger of what ran.

mod advice;
mod capture;
mod cluster;
mod cuda;
mod cuda_clients;
mod cuda_measuring;
mod dependencies;
mod faults;
mod folder;
mod frameworks;
mod harness;
mod identity;
mod installed;
mod interruptions;
mod jobs;
mod loss;
mod markers;
mod measuring;
mod memory_checker;
mod mpi;
mod options;
mod other_tools;
mod processes;
mod queues;
mod rocprof_habits;
mod server;
mod signals;
mod software;
mod stacks;
mod tiny_llama;
mod tracks;
mod unnoticed;
mod work;
