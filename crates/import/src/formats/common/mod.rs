//! Code that several importers share: the quirks of one tool, and filling in incomplete records.

pub mod copies;
pub mod disguises;
pub mod exported;
pub mod launches;
pub mod nested_frames;
pub mod nesting;
pub mod rocprof;
pub mod rocprof_sys;
pub mod sdk_agents;
pub mod warnings;
