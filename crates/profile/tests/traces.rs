//! Instruction traces come back from a store as they went in.

use std::fs;

use wavetap_profile::store::Store;
use wavetap_profile::*;

fn read(store: &Store) -> Catalog {
    let mut catalog = Catalog::default();
    store.read_hosts(&mut catalog);
    store.read_part("one", &mut catalog, |_| true);
    catalog
}

#[test]
fn traces_and_their_raw_files_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (log, root) = (folder.path().join("log"), folder.path().join("profile"));
    fs::write(&log, b"..stream..").unwrap();
    let mut catalog = Catalog::default();
    let trace = InstructionTrace {
        gpu: catalog.add_gpu(GpuEntry { key: "gpu".into(), ..GpuEntry::default() }),
        process: catalog.add_process(Process { key: "p".into(), ..Process::default() }),
        kernel: Some(catalog.names.intern("copy")),
        dispatch: Some(3),
        instructions: vec![
            Instruction { address: Some(u64::MAX), hits: Some(0), ..Instruction::default() },
            Instruction {
                text: Some("s_endpgm".into()),
                stall_reasons: vec![StallReason { reason: "waitcnt".into(), samples: 2 }],
                ..Instruction::default()
            },
        ],
        waves: vec![Wave { simd: 2, begin_cycle: Some(9), ..Wave::default() }],
        streams: vec![RawStream { shader_engine: 1, content: Blob::in_file(&log, 2, 6) }],
        code_objects: vec![CodeObject {
            id: 7,
            load_address: Some(1 << 40),
            content: Blob::in_memory(*b"elf"),
        }],
        ..InstructionTrace::default()
    };
    catalog.traces = vec![trace.clone(), InstructionTrace { dispatch: None, ..trace }];
    let store = Store::create(&root).unwrap();
    store.add_part("one").unwrap().commit(&catalog).unwrap();
    fs::remove_file(log).unwrap();

    let mut back = read(&store);
    assert_eq!(back.findings, []);
    assert_eq!(fs::read_dir(root.join("raw/one")).unwrap().count(), 2);
    let stream = back.traces[1].streams[0].content.clone();
    assert_eq!(stream.read().unwrap(), b"stream");
    assert_eq!(back.traces[1].code_objects[0].content.read().unwrap(), b"elf");
    for trace in back.traces.iter_mut().chain(&mut catalog.traces) {
        trace.streams[0].content = Blob::default();
        trace.code_objects[0].content = Blob::default();
    }
    assert_eq!(back.traces, catalog.traces);

    fs::write(root.join("raw/one/00000.att"), b"STREAM").unwrap();
    assert!(stream.read().unwrap_err().to_string().contains("has changed"));
    fs::remove_file(root.join("raw/one/00000.att")).unwrap();
    assert_eq!(read(&store).findings[0].code, "damaged");
}
