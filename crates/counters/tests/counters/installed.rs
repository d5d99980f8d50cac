//! The definitions that come with ROCm. The files here are our own samples of each format.

use std::fs;

use tempfile::TempDir;
use wavetap_counters::{BlockInstance, Catalogue, Definition, Readings, Sources};

use crate::evaluation::count;
use crate::shape;

const LISTED: &str = "\
rocprofiler-sdk:
  counters-schema-version: 1
  counters:
  - name: SQ_WAVES
    description: Waves,
      on two lines.
    properties: []
    definitions:
    - {architectures: [gfx90a, gfx1300], block: SQ, event: 44}
  - name: HALF_WAVES
    definitions:
    - architectures: [gfx90a, gfx1300]
      expression: reduce(SQ_WAVES,sum)*0.5
";

const KEYED: &str = "\
SQ_WAVES:
  architectures:
    gfx90a/gfx1300:
      block: SQ
      event: 44
  description: Waves, on two lines.
HALF_WAVES:
  architectures:
    gfx1300/gfx90a:
      expression: reduce(SQ_WAVES,sum)*0.5
";

const EVENTS: &str = "\
<gfx9>
  # A remark.
  <metric name=\"SQ_WAVES\" block=SQ event=44 descr=\"Waves, on two lines.\"></metric>
</gfx9>
<gfx90a base=\"gfx9\"></gfx90a>
<gfx1300 base=\"gfx9\"></gfx1300>
";

const FORMULAS: &str = "\
#include \"gfx_metrics.xml\"
<shared_expr><metric name=\"HALF_WAVES\" expr=SQ_WAVES*0.5 descr=\"a < b\"></metric></shared_expr>
<gfx90a base=\"shared_expr\"></gfx90a>
<gfx1300 base=\"shared_expr\"></gfx1300>
<global><metric name=\"NOT_FOR_ALL\" expr=ELSEWHERE></metric></global>
";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn read(files: &[(&str, &str)]) -> Result<Sources, String> {
    Sources::with_definitions(folder(files).path()).map_err(|error| error.to_string())
}

fn mi210_with_formulas(formulas: &[(&str, &str)]) -> Catalogue {
    let metric = |(name, formula): &(_, _)| format!("<metric name={name} expr=\"{formula}\"/>\n");
    let text = format!("<gfx90a>{}</gfx90a>", formulas.iter().map(metric).collect::<String>());
    read(&[("metrics.xml", &text)]).unwrap().catalogue("gfx90a").unwrap().with_shape(shape(8, 104))
}

#[test]
fn every_form_gives_the_same_counters() {
    let as_windows_saves = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let (saved_yaml, saved_xml) = (as_windows_saves(LISTED), as_windows_saves(FORMULAS));
    let of_sdk = FORMULAS.split_once('\n').unwrap().1.replace("SQ_WAVES", "reduce(SQ_WAVES,sum)");
    let forms: [&[(&str, &str)]; 6] = [
        &[("share/rocprofiler-sdk/counter_defs.yaml", LISTED)],
        &[("config.yaml", &saved_yaml)],
        &[("counter_defs.yaml", KEYED)],
        &[("lib/rocprofiler/metrics.xml", FORMULAS), ("lib/rocprofiler/gfx_metrics.xml", EVENTS)],
        &[("metrics.xml", &saved_xml), ("gfx_metrics.xml", EVENTS)],
        &[("derived_counters.xml", &of_sdk), ("basic_counters.xml", EVENTS)],
    ];
    for files in forms {
        let sources = read(files).unwrap();
        for arch in ["gfx90a", "gfx1300"] {
            let gpu = sources.catalogue(arch).unwrap();
            let waves = gpu.get("SQ_WAVES").unwrap();
            assert_eq!(waves.definition, Definition::Event(44), "{files:?}");
            assert_eq!((&*waves.description, &*waves.unit), ("Waves, on two lines.", "waves"));
            assert_eq!(gpu.left_out(), []);

            let (plan, mut readings) = (gpu.plan(&["HALF_WAVES"]).unwrap(), Readings::default());
            for engine in 0..3 {
                readings.add(
                    &plan.passes[0].events[0],
                    BlockInstance { engine, ..BlockInstance::default() },
                    3.0,
                );
            }
            assert_eq!(gpu.total("HALF_WAVES", &readings), Ok(4.5));
            assert_eq!(gpu.get("TCC_HIT").is_some(), arch == "gfx90a");
        }
        assert!(sources.catalogue("gfx1301").is_err());
    }
}

#[test]
fn rocprofs_formulas_mean_what_they_meant() {
    let gpu = mi210_with_formulas(&[
        ("FIRST_FOUR", "sum(TCC_HIT,4)"),
        ("BUSIEST", "max(TA_TA_BUSY,16)"),
        ("LEFT_TO_RIGHT", "SQ_WAVES-3-2"),
        ("RESIDENT", "SQ_LEVEL_WAVES*0+SQ_ACCUM_PREV_HIRES"),
    ]);
    let mut readings = Readings::default();
    count(&gpu, &mut readings, "TCC_HIT", f64::from);
    for (name, each) in [
        ("TA_TA_BUSY", 2.0),
        ("SQ_WAVES", 1.0),
        ("SQ_LEVEL_WAVES", 1.0),
        ("SQ_LEVEL_WAVES_ACCUM", 5.0),
    ] {
        count(&gpu, &mut readings, name, |_| each);
    }
    let values = ["FIRST_FOUR", "BUSIEST", "LEFT_TO_RIGHT", "RESIDENT"];
    assert_eq!(values.map(|name| gpu.total(name, &readings).unwrap()), [6.0, 16.0, 3.0, 40.0]);
}

#[test]
fn a_bad_definition_is_left_out_with_its_reason() {
    let doubling: Vec<_> =
        (0..40).map(|n| (format!("D{n}"), format!("D{0}+D{0}", n + 1))).collect();
    let mut formulas: Vec<_> = doubling.iter().map(|(name, text)| (&**name, &**text)).collect();
    formulas.extend([("D40", "1"), ("LOOP", "1+LOOP"), ("CUT", "1+"), ("LOST", "NOTHING*2")]);
    let gpu = mi210_with_formulas(&formulas);
    for (name, part) in [
        ("LOOP", "defined in terms of itself"),
        ("CUT", "at character 3"),
        ("LOST", "no counter \"NOTHING\""),
        ("D0", "4096 terms long"),
    ] {
        let (_, reason) = gpu.left_out().iter().find(|(other, _)| other == name).unwrap();
        assert!(gpu.get(name).is_none() && reason.contains(part), "{name}: {reason}");
    }
    assert_eq!(gpu.total("D37", &Readings::default()), Ok(8.0));
}

#[test]
fn a_derived_counter_that_needs_too_many_slots_is_refused() {
    let gpu = mi210_with_formulas(&[("THREE", "GRBM_COUNT+GRBM_GUI_ACTIVE+GRBM_CP_BUSY")]);
    let message = gpu.plan(&["THREE"]).unwrap_err().to_string();
    assert!(message.contains("it needs 3 slots of GRBM, which has 2"), "{message}");
}

#[test]
fn a_file_that_is_something_else_is_refused_with_the_cause() {
    let (huge, deep) = ("#".repeat(9 << 20), format!("A: {}", "[".repeat(100_000)));
    for (name, text, part) in [
        ("notes.txt", "", "has none of counter_defs.yaml"),
        ("counter_defs.yaml", "", "does not hold ROCm's counter definitions"),
        ("counter_defs.yaml", "name,value\n1,2\n", "does not hold ROCm's counter definitions"),
        ("counter_defs.yaml", &deep, "does not hold ROCm's counter definitions"),
        ("counter_defs.yaml", &huge, "over 8 MiB"),
        ("metrics.xml", "<gfx9>\n<metric name=\"A", "line 2 has no end"),
        ("metrics.xml", "#include \"metrics.xml\"\n<gfx9>", "includes itself"),
        ("metrics.xml", FORMULAS, "gfx_metrics.xml"),
    ] {
        let message = read(&[(name, text)]).unwrap_err();
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_file_that_is_cut_anywhere_gives_counters_or_a_message() {
    for (name, text) in [("counter_defs.yaml", LISTED), ("metrics.xml", EVENTS)] {
        for end in 0..text.len() {
            match read(&[(name, &text[..end])]).map(|sources| sources.catalogue("gfx1300")) {
                Ok(Ok(gpu)) => assert!(gpu.get("SQ_WAVES").is_some()),
                Ok(Err(unknown)) => assert!(unknown.to_string().contains("gfx1300")),
                Err(message) => assert!(message.contains(name), "{message}"),
            }
        }
    }
}
