//! AMD's tables of kernels. Each tool names the same columns in its own way.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{CountedDispatch, Dispatch, GpuId, Lane, NameId, Process, ProcessId};
use wavetap_topology::{Gpu, KfdGpuId, RuntimeNode, Vendor};

use super::table::{Column, CsvRow, Header, Meanings, Shape, Table, TextId, Texts, plain_number};
use super::{ceilings, counters, rocprofv3, workload};
use crate::frame::{DeviceId, Import, Stop};

pub struct Columns {
    number: Column,
    dispatch_id: Column,
    gpu: Column,
    name: Column,
    pid: Column,
    /// `rocpd convert` joins processes in one file, and tells them apart by this.
    guid: Column,
    stream: Column,
    queue: Column,
    submitted: Column,
    start: Column,
    end: Column,
    correlation: Column,
    grid: [Column; 3],
    workgroup: [Column; 3],
    lds: Column,
    scratch: Column,
    vgprs: Column,
    agprs: Column,
    sgprs: Column,
    /// In a table with a row for each counter or die, what the rows of one dispatch share.
    repeated_for: Column,
    pub counter: Column,
    numbering: Numbering,
}

/// What a table's GPU column means.
#[derive(Clone, Copy)]
pub enum Numbering {
    /// rocprofv3's agent numbers.
    Agent,
    Ordinal,
    /// The runtime's node, or where rocprofv2 writes that instead, the driver's hash.
    Node,
    OrdinalOrNode,
}

pub struct Entry {
    dispatch: Dispatch,
    submitted_ns: Option<i64>,
    dispatch_id: Option<u64>,
    name: TextId,
    place: RowOwner,
    /// The number of its dispatch, where several rows may have that.
    repeat: Option<u64>,
}

/// What a row says of its process and its GPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RowOwner {
    pub pid: Option<u32>,
    pub guid: Option<TextId>,
    pub id: DeviceId,
}

pub fn read(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let mut columns = Columns::find(&table.header);
    let mut places = Places::new(table);
    let workload = workload::claim(table).map(|_| workload::Workload::beside(table.input, ""));
    if let Some(workload) = &workload {
        columns.numbering = workload.numbering(&table.header);
        workload.describe(import, &mut places);
        if columns.counter.is_some() {
            // The rows of one dispatch are from as many processes as there were passes.
            (columns.pid, columns.guid) = (None, None);
        }
    }
    let is_zero =
        |row: &mut CsvRow<'_, '_>| (row.integer(columns.gpu) == Some(0_u32)).then_some(());
    if matches!(columns.numbering, Numbering::Node)
        && !table.first_rows(Shape::default(), is_zero).is_empty()
    {
        columns.numbering = Numbering::Ordinal;
    }
    let (names, seen, rows) = Default::default();
    let mut kernels = Kernels { places, names, seen, rows };
    let is_counted = workload.is_some() || !counters::columns(&table.header).is_empty();
    let outcome = match import.wants_counters() {
        true if columns.counter.is_some() => {
            counters::read_long(table, import, &columns, &mut kernels)
        }
        true if is_counted => counters::read_wide(table, import, &columns, &mut kernels),
        _ => table.read(
            import,
            columns.shape(),
            |row| columns.read(row),
            |import, texts, entry| _ = kernels.add(import, texts, entry),
        ),
    };
    if workload.is_some() && import.wants_counters() {
        ceilings::add(table.input.beside("roofline.csv"), import, &kernels.places.gpus());
    }
    outcome
}

/// Takes the rows of one table in order.
pub struct Kernels {
    places: Places,
    names: Meanings<NameId>,
    seen: FxHashSet<(RowOwner, u64, TextId)>,
    rows: u64,
}

impl Kernels {
    /// Adds the dispatch of a row, unless an earlier row had the same dispatch.
    #[inline]
    fn add(&mut self, import: &mut Import<'_, '_>, texts: &Texts, entry: Entry) -> Dispatch {
        let Entry { dispatch, submitted_ns, dispatch_id, name, place, repeat } = entry;
        let (process, gpu) = self.places.find(import, texts, place);
        let kernel = self.names.of(name, texts, |name| import.kernel_name(name));
        let dispatch =
            Dispatch { lane: Lane { gpu, process, ..dispatch.lane }, kernel, ..dispatch };
        if repeat.is_none_or(|number| self.seen.insert((place, number, name))) {
            import.add_numbered_dispatch(dispatch, dispatch_id, submitted_ns);
        }
        dispatch
    }

    /// Like `add`, for a row with counters. Without a `number`, the row index is used.
    pub fn add_counted(
        &mut self,
        import: &mut Import<'_, '_>,
        texts: &Texts,
        entry: Entry,
        number: Option<u64>,
    ) -> CountedDispatch {
        let number = number.unwrap_or(self.rows);
        self.rows += 1;
        CountedDispatch { number, dispatch: self.add(import, texts, entry) }
    }
}

pub fn refuse_without_names(_: &Table<'_>, _: &mut Import<'_, '_>) -> Result<(), Stop> {
    Err(Stop::Damaged("at its header, which lacks the column of the kernels' names".to_owned()))
}

/// Whether the table comes from a timing run, not one slowed by counter collection.
pub fn is_trace(header: &Header) -> bool {
    let columns = Columns::find(header);
    columns.start.is_some() && columns.counter.is_none() && counters::columns(header).is_empty()
}

impl Columns {
    fn find(header: &Header) -> Self {
        let column = |names: &[&str]| header.column(names);
        // If only the product of the dimensions is given, it goes into x.
        let sizes = |name: &str, short: &str| {
            let axis = |axis| column(&[&format!("{name}{axis}")]);
            [axis('x').or(column(&[name, short])), axis('y'), axis('z')]
        };
        let counter = column(&["countername"]);
        let numbering = match column(&["agentid"]) {
            Some(_) => Numbering::Agent,
            // The registers' columns changed in the release in which ordinals became nodes.
            None if header.has(&["fbar"]) => Numbering::Ordinal,
            None if header.has(&["index"]) && !header.has(&["archvgpr"]) => {
                Numbering::OrdinalOrNode
            }
            None => Numbering::Node,
        };
        Self {
            number: column(&["dispatchid", "index", "correlationid"]),
            dispatch_id: column(&["dispatchid"]),
            gpu: column(&["agentid", "gpuid"]),
            name: column(&["kernelname"]),
            pid: column(&["processid", "pid"]),
            guid: column(&["guid"]),
            stream: column(&["streamid"]),
            queue: column(&["queueid"]),
            submitted: column(&["dispatchns"]),
            start: column(&["starttimestamp", "beginns"]),
            end: column(&["endtimestamp", "stoptimestamp", "endns"]),
            correlation: column(&["correlationid"]),
            grid: sizes("gridsize", "grd"),
            workgroup: sizes("workgroupsize", "wgr"),
            lds: column(&["ldsblocksize", "groupsegmentsize", "ldsperworkgroup", "lds"]),
            scratch: column(&["scratchsize", "privatesegmentsize", "scratchperworkitem", "scr"]),
            vgprs: column(&["vgprcount", "archvgpr", "vgpr"]),
            agprs: column(&["accumvgprcount", "accumvgpr"]),
            sgprs: column(&["sgprcount", "sgpr"]),
            repeated_for: counter
                .or(column(&["countervalue", "xccindex"]))
                .and(column(&["dispatchid", "correlationid"])),
            counter,
            numbering,
        }
    }

    pub fn shape(&self) -> Shape {
        Shape { name: self.name, fewest_cells: None }
    }

    pub fn number(&self, row: &mut CsvRow<'_, '_>) -> Option<u64> {
        plain_number(row.bytes(self.number)).or_else(|| row.measurement(self.number, 0))
    }

    pub fn read(&self, row: &mut CsvRow<'_, '_>) -> Option<Entry> {
        let id = match self.numbering {
            Numbering::Agent => rocprofv3::agent(row, self.gpu)?,
            numbering => row.integer(self.gpu).map_or(DeviceId::Unstated, |it| numbering.id(it)),
        };
        // A row of sums or units that was added in a spreadsheet.
        if id == DeviceId::Unstated && !row.bytes(self.name).iter().any(u8::is_ascii_alphabetic) {
            return None;
        }
        let (start_ns, end_ns) = row.times(self.start, self.end);
        let dispatch = Dispatch {
            lane: Lane {
                stream: row.integer(self.stream),
                queue: row.integer(self.queue),
                ..Lane::default()
            },
            start_ns,
            end_ns,
            correlation: row.integer(self.correlation).filter(|id| *id != 0),
            grid: [row.integer(self.grid[0]), row.integer(self.grid[1]), row.integer(self.grid[2])],
            workgroup: [
                row.integer(self.workgroup[0]),
                row.integer(self.workgroup[1]),
                row.integer(self.workgroup[2]),
            ],
            lds_bytes: row.integer(self.lds),
            scratch_bytes: row.integer(self.scratch),
            vgprs: row.integer(self.vgprs),
            agprs: row.integer(self.agprs),
            sgprs: row.integer(self.sgprs),
            ..Dispatch::default()
        };
        Some(Entry {
            dispatch,
            submitted_ns: self.submitted.and_then(|_| row.str(self.submitted).parse().ok()),
            dispatch_id: plain_number(row.bytes(self.dispatch_id)),
            name: row.text(self.name),
            place: RowOwner { pid: row.integer(self.pid), guid: row.optional_text(self.guid), id },
            repeat: row.integer(self.repeated_for),
        })
    }
}

impl Numbering {
    fn id(self, number: u32) -> DeviceId {
        /// The largest machines have under 100 nodes, and the hash has 16 bits.
        const MOST_NODES: u32 = 256;
        match self {
            _ if number >= MOST_NODES => DeviceId::KfdGpuId(KfdGpuId(number)),
            Self::Ordinal => DeviceId::Ordinal(number),
            Self::Agent => DeviceId::LogicalOrKfdNode(number),
            // Node 0 is a CPU, so a release that writes 0 writes ordinals.
            Self::Node if number > 0 => DeviceId::RuntimeNode(RuntimeNode(number)),
            Self::Node | Self::OrdinalOrNode => DeviceId::OrdinalOrNode(number),
        }
    }
}

/// The process and the GPU of each [`RowOwner`].
pub struct Places {
    /// What is known of every process and every GPU of the table.
    pub process: Process,
    pub gpu: Gpu,
    pub properties: Vec<(&'static str, f64)>,
    /// What the table writes before an agent's number.
    prefix: &'static str,
    known: FxHashMap<RowOwner, (ProcessId, GpuId)>,
    latest: Option<(RowOwner, (ProcessId, GpuId))>,
}

impl Places {
    pub fn new(table: &Table<'_>) -> Self {
        Self { prefix: rocprofv3::agent_prefix(table), ..Self::of_amd_gpus() }
    }

    pub fn of_amd_gpus() -> Self {
        let gpu = Gpu { vendor: Some(Vendor::Amd), ..Gpu::default() };
        let (process, properties, prefix, known, latest) = Default::default();
        Self { process, gpu, properties, prefix, known, latest }
    }

    /// The GPUs that were found, each with what the table calls it.
    pub fn gpus(&self) -> Vec<(DeviceId, GpuId)> {
        let mut gpus: Vec<_> = self.known.iter().map(|(at, (_, gpu))| (at.id, *gpu)).collect();
        gpus.sort_by_key(|(_, gpu)| *gpu);
        gpus.dedup();
        gpus
    }

    pub fn find(
        &mut self,
        import: &mut Import<'_, '_>,
        texts: &Texts,
        place: RowOwner,
    ) -> (ProcessId, GpuId) {
        self.find_or_add(import, place, || place.guid.map(|guid| texts.get(guid)))
    }

    /// Like [`find`](Self::find), for a file without pids. `name` distinguishes its process from
    /// those of other `Places`.
    pub fn find_by_device(
        &mut self,
        import: &mut Import<'_, '_>,
        id: DeviceId,
        name: Option<&str>,
    ) -> (ProcessId, GpuId) {
        self.find_or_add(import, RowOwner { pid: None, guid: None, id }, || name.map(str::to_owned))
    }

    #[inline]
    fn find_or_add(
        &mut self,
        import: &mut Import<'_, '_>,
        place: RowOwner,
        name: impl FnOnce() -> Option<String>,
    ) -> (ProcessId, GpuId) {
        if let Some((latest, found)) = self.latest
            && latest == place
        {
            return found;
        }
        let found = *self.known.entry(place).or_insert_with(|| {
            let described = Process { pid: place.pid, ..self.process.clone() };
            let process = import.process_called(name(), described);
            let label = format!("{}{}", self.prefix, place.id.number().unwrap_or(0));
            let gpu = import.gpu(process, place.id, &label, &self.gpu);
            for (name, value) in &self.properties {
                import.catalog().add_property(gpu, name, *value);
            }
            (process, gpu)
        });
        self.latest = Some((place, found));
        found
    }
}
