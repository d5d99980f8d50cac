//! The functions of `aql_profile_v2.h`.

use std::ffi::{c_char, c_void};

use super::memory::Memory;
use crate::hsa::packet::Packet;
use crate::hsa::{AgentHandle, Status};
use crate::library::functions;

pub fn too_old(function: String) -> String {
    format!("this aqlprofile has no {function}. Install the aqlprofile of ROCm 7.0 or later")
}

type Allocate = extern "C" fn(&mut *mut u8, u64, u32, &Memory) -> Status;
type Release = unsafe extern "C" fn(*mut u8, &Memory);
type Copy = unsafe extern "C" fn(*mut u8, *const u8, usize, &Memory) -> Status;
type CountVisitor = unsafe extern "C" fn(Event, u64, u64, *mut c_void) -> Status;
type StreamVisitor = unsafe extern "C" fn(u32, *const u8, u64, *mut c_void) -> Status;

functions! {
    /// The functions for counters.
    Pmc {
        register_agent = c"aqlprofile_register_agent_info": unsafe extern "C" fn(&mut u64, &AgentInfo, u32) -> Status,
        info = c"aqlprofile_get_pmc_info": unsafe extern "C" fn(&List<u64, Event>, u32, &mut BlockQuery) -> Status,
        create_packets = c"aqlprofile_pmc_create_packets": unsafe extern "C" fn(&mut u64, &mut [Packet; 3], List<u64, Event>, Allocate, Release, Copy, &'static Memory) -> Status,
        delete_packets = c"aqlprofile_pmc_delete_packets": unsafe extern "C" fn(u64),
        iterate_data = c"aqlprofile_pmc_iterate_data": unsafe extern "C" fn(u64, CountVisitor, *mut c_void) -> Status,
    }
}

functions! {
    /// The functions for thread traces.
    Att {
        create_packets = c"aqlprofile_att_create_packets": unsafe extern "C" fn(&mut u64, &mut [Packet; 2], List<AgentHandle, [u32; 2]>, Allocate, Release, Copy, &'static Memory) -> Status,
        iterate_data = c"aqlprofile_att_iterate_data": unsafe extern "C" fn(u64, StreamVisitor, *mut c_void) -> Status,
        create_marker = c"aqlprofile_att_codeobj_marker": extern "C" fn(&mut Packet, &mut u64, Marker, Allocate, Release, &'static Memory) -> Status,
    }
}

/// `aqlprofile_agent_info_v1_t`.
#[repr(C)]
pub struct AgentInfo {
    pub arch: *const c_char,
    pub dies: u32,
    pub shader_engines: u32,
    pub compute_units: u32,
    pub arrays_per_engine: u32,
    pub domain: u32,
    pub location: u32,
}

/// `aqlprofile_pmc_profile_t` and `aqlprofile_att_profile_t`.
#[repr(C)]
pub struct List<Agent, Item> {
    agent: Agent,
    items: *const Item,
    count: u32,
}

impl<Agent, Item> List<Agent, Item> {
    pub fn new(agent: Agent, items: &[Item]) -> Self {
        Self { agent, items: items.as_ptr(), count: items.len() as u32 }
    }
}

/// `aqlprofile_pmc_event_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Event {
    pub index: u32,
    pub id: u32,
    pub accumulation: u32,
    pub block: u32,
}

/// `hsa_ven_amd_aqlprofile_id_query_t`.
#[repr(C)]
pub struct BlockQuery {
    pub name: *const c_char,
    pub id: u32,
    pub indices: u32,
}

/// `aqlprofile_att_codeobj_data_t`.
#[repr(C)]
pub struct Marker {
    pub id: u64,
    pub address: u64,
    pub size: u64,
    pub agent: AgentHandle,
    pub flags: u32,
}
