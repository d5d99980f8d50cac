//! Formats that wavetap recognises but does not read, each with advice on getting one that it does.

use crate::frame::Input;

/// What a file is, and what to do with it.
#[derive(Clone, Copy, Debug)]
pub struct Unread {
    pub what: &'static str,
    pub remedy: &'static str,
}

const RECORD_AGAIN: &str = "record the program with `wavetap record`";

/// An archive counts only if the user named it, since a folder may hold archives of anything.
pub fn identify(input: &Input) -> Option<Unread> {
    let (name, head) = (input.name(), input.head());
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let has = |text: &str| memchr::memmem::find(head, text.as_bytes()).is_some();
    let is_sqlite = head.starts_with(b"SQLite format 3");
    let (what, remedy) = if head.starts_with(super::nsys_report::MAGIC) {
        (
            "a report of Nsight Systems, which only nsys can read",
            "put nsys on PATH or name it in WAVETAP_NSYS, and wavetap converts the report; \
             conda-forge's nsight-compute has one that needs no GPU. Or run `nsys export --type \
             sqlite FILE` where it was recorded, and open that",
        )
    } else if ends(&[".qdstrm"]) {
        (
            "an unfinished report of Nsight Systems",
            "finish it with `nsys import FILE`, and open the .nsys-rep",
        )
    } else if ends(&[".nvvp", ".nvprof"])
        || is_sqlite && has("CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL")
    {
        ("a profile of nvprof", "convert it with `nsys import FILE`, and open the .nsys-rep")
    } else if has("Section: GPU Speed Of Light") && has("Context ") {
        (
            "the text that ncu prints",
            "open the .ncu-rep that `ncu -o NAME` writes, or the output of `ncu --csv`",
        )
    } else if ends(&[".otf2"]) {
        (
            "an OTF2 trace",
            "if it is from rocprofv3, run that with `--output-format rocpd`; otherwise record the program with `wavetap record`",
        )
    } else if ends(&[".cubex"]) {
        ("a profile of Score-P", RECORD_AGAIN)
    } else if head.starts_with(b"HPCTOOLKIT") {
        ("a database of HPCToolkit", RECORD_AGAIN)
    } else if ends(&[".hatchet_msgpack"]) {
        (
            "a profile of Proton in MessagePack",
            "have Proton write its default format, with `proton.finalize(output_format=\"hatchet\")`",
        )
    } else if head.starts_with(b"/* CTF 1.8") {
        ("a CTF trace", "if it is from rocprofv2, run that with `--plugin perfetto`")
    } else if input.is_named
        && (head.starts_with(b"PK\x03\x04") || head.get(257..262) == Some(b"ustar"))
    {
        ("an archive", "unpack it, and open the folder")
    } else {
        return None;
    };
    Some(Unread { what, remedy })
}
