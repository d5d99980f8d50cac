//! The folder `ui_output_agent_*_dispatch_*` that rocprofv3 writes for its viewer.
//!
//! `code.json` stands for the folder. The layouts are those of rocprofiler-sdk's `lib/att-tool`.

use std::collections::HashMap;
use std::io::Read;

use wavetap_profile::{Instruction, Wave};

use crate::frame::{Claim, Format, Holds, Import, Input, Richness, Stop};
use crate::instructions::{decoded, listing::Listing};
use crate::json::{self, Cursor, Fault, Value};

pub const FORMAT: Format = Format { recognise, read };

fn recognise(input: &Input) -> Option<Claim> {
    let mut cursor = Cursor::new(json::without_mark(json::head(input)?), 0);
    let is_code = cursor.first_key().ok()?? == b"code";
    // Its rows start with the text, and have ten members or more.
    let has_rows = match cursor.take(b'[').ok()? {
        true => cursor.value().is_ok_and(|row| row.elements().count() >= 10),
        false => json::has_key(input.head(), "header") && input.name() == "code.json",
    };
    let (holds, richness) = (Holds::Instructions, Richness::Totals);
    (is_code && has_rows).then(|| Claim { tool: "rocprofv3", run: String::new(), holds, richness })
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let (text, outcome) = input.whole_text()?;
    let (mut cursor, mut listing) = (Cursor::new(&text, 0), Listing::default());
    let mut bad_rows = 0;
    let mut read_code = |cursor: &mut Cursor<'_>| {
        cursor.first_key()?;
        each_element(cursor, |row| bad_rows += u64::from(add_row(row, &mut listing).is_none()))
    };
    let outcome = outcome.and(read_code(&mut cursor).map_err(|_| Stop::Damaged(stopped(&cursor))));
    if bad_rows > 0 {
        import.report_damage(&format!("{bad_rows} of its rows are not valid instructions"));
    }
    if outcome.is_ok() || !listing.is_empty() {
        let path = std::path::absolute(input.path())?;
        let named = input.path().parent().filter(|folder| folder.file_name().is_some());
        let mut trace = decoded::begin(named.or(path.parent()).unwrap_or(&path), import);
        let mut waves = Waves { input, import, all: Vec::new() };
        waves.read_occupancy();
        trace.arch = waves.read_traced().map(|family| format!("gfx{family}"));
        trace.waves = waves.all;
        decoded::add(listing.into_trace(trace, import), import);
    }
    outcome
}

fn stopped(cursor: &Cursor<'_>) -> String {
    format!("at byte {}: it is cut short, or not JSON", cursor.position())
}

/// Calls `add` for each element of an array, or skips a `null`. Elements before any damage are
/// kept.
fn each_element<'a>(cursor: &mut Cursor<'a>, mut add: impl FnMut(Value<'a>)) -> Result<(), Fault> {
    if !cursor.take(b'[')? {
        return cursor.value().map(drop);
    }
    while !cursor.take(b']')? {
        add(cursor.value()?);
        cursor.take(b',')?;
    }
    Ok(())
}

fn add_row(row: Value<'_>, listing: &mut Listing) -> Option<()> {
    let cells: Vec<_> = row.elements().collect();
    let [text, _, _, source, code_object, address, hits, latency, stall, idle] =
        *cells.first_chunk()?;
    let instruction = Instruction {
        code_object: code_object.number(),
        address: Some(address.number()?),
        hits: Some(hits.number()?),
        latency: Some(latency.number()?),
        stall: stall.number(),
        idle: idle.number(),
        ..Instruction::default()
    };
    let [text, source] = [text, source].map(|cell| cell.text().unwrap_or_default());
    listing.add(text.trim(), &source, None, instruction);
    Some(())
}

struct Waves<'a, 'b, 'sink> {
    input: &'a Input,
    import: &'a mut Import<'b, 'sink>,
    all: Vec<Wave>,
}

impl Waves<'_, '_, '_> {
    /// Gives `member` each key of a file of the folder, with the cursor at its value.
    fn read_members(
        &mut self,
        name: &str,
        mut member: impl FnMut(&mut Vec<Wave>, &[u8], &mut Cursor<'_>) -> Result<(), Fault>,
    ) {
        let Some(input) = self.input.beside(name) else { return };
        let (text, outcome) = input.whole_text().unwrap_or_else(|stop| (Vec::new(), Err(stop)));
        let mut cursor = Cursor::new(&text, 0);
        let mut read = || {
            let mut key = cursor.first_key()?;
            while let Some(name) = key {
                member(&mut self.all, name, &mut cursor)?;
                key = cursor.next_key()?;
            }
            Ok::<_, Fault>(())
        };
        if read().is_err() || outcome.is_err() {
            let damage = format!(
                "reading {name} beside it stopped {}, so waves are missing",
                stopped(&cursor)
            );
            self.import.report_damage(&damage);
        }
    }

    /// For each shader engine, rows of time, compute unit, SIMD, slot, and 1 to start or 0 to end.
    fn read_occupancy(&mut self) {
        self.read_members("occupancy.json", |waves, key, cursor| {
            let Some(shader_engine) = number(key) else { return cursor.value().map(drop) };
            let mut running = HashMap::new();
            each_element(cursor, |row| {
                let cells: Vec<u64> = row.elements().map_while(Value::number).collect();
                let [time, unit, simd, slot, starts, ..] = cells[..] else { return };
                let [compute_unit, simd, slot] = [unit, simd, slot].map(|it| it as u32);
                let wave = Wave { shader_engine, compute_unit, simd, slot, ..Wave::default() };
                let place = (compute_unit, simd, slot);
                if starts == 1 {
                    running.insert(place, waves.len());
                    waves.push(Wave { begin_cycle: Some(time), ..wave });
                } else if let Some(index) = running.remove(&place) {
                    waves[index].end_cycle = Some(time);
                } else {
                    waves.push(Wave { end_cycle: Some(time), ..wave });
                }
            })
        });
    }

    /// Reads the waves that have their own files, and returns the GPU generation.
    fn read_traced(&mut self) -> Option<u32> {
        let (mut family, input) = (None, self.input);
        self.read_members("filenames.json", |waves, key, cursor| {
            let value = cursor.value()?;
            match key {
                b"gfxip" => family = value.number(),
                b"wave_filenames" => add_traced(value, input, waves),
                _ => {}
            }
            Ok(())
        });
        family
    }
}

fn number(key: &[u8]) -> Option<u32> {
    str::from_utf8(key).ok()?.parse().ok()
}

/// `files` lists each wave's file, begin and end, by shader engine, SIMD, slot and sequence number.
fn add_traced(files: Value<'_>, input: &Input, waves: &mut Vec<Wave>) {
    fn numbered(value: Value<'_>) -> impl Iterator<Item = (u32, Value<'_>)> {
        value.members().filter_map(|(key, value)| Some((number(key)?, value)))
    }
    let place = |it: &Wave| (it.shader_engine, it.compute_unit, it.simd, it.slot, it.begin_cycle);
    let known: HashMap<_, _> = waves.iter().map(place).zip(0..).collect();
    for (shader_engine, simds) in numbered(files) {
        for (simd, slots) in numbered(simds) {
            for (slot, turns) in numbered(slots) {
                let start = Wave { shader_engine, simd, slot, ..Wave::default() };
                for wave in numbered(turns).filter_map(|(_, file)| traced(file, input, start)) {
                    match known.get(&place(&wave)) {
                        Some(&index) => waves[index] = wave,
                        None => waves.push(wave),
                    }
                }
            }
        }
    }
}

/// Reads only the start of a wave's file, since the needed fields come before its long lists.
fn traced(entry: Value<'_>, input: &Input, start: Wave) -> Option<Wave> {
    let mut cells = entry.elements();
    let name = cells.next()?.text().filter(|name| !name.contains('/'))?;
    let mut head = Vec::new();
    input.beside(&name)?.open().ok()?.take(1024).read_to_end(&mut head).ok()?;
    let figure = |key: &str| json::first_value(&head, key)?.number::<u64>();
    Some(Wave {
        compute_unit: figure("cu")?.try_into().ok()?,
        begin_cycle: cells.next()?.number(),
        end_cycle: cells.next()?.number(),
        instructions: figure("num_insts"),
        ..start
    })
}
