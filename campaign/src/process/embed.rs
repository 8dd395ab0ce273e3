//! The runtime's object file and the preloaded object, which the build script compiles and this binary carries.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{self, Path};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.o"));
pub const PRELOAD: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
/// The C library's calls that reach outside the process, as C macros, one a line.
pub const OUTSIDE_CALLS: &str = include_str!("preload/calls.inc");
/// The symbols that the runtime stands in front of, one a line.
const WRAPPED: &str = include_str!(concat!(env!("OUT_DIR"), "/wrapped.txt"));

/// Gathers the code of the driver and the library in one range, so that the runtime can tell when it is executing.
/// The driver's, which is in `client.o`, comes last, so that a change to it does not move the library's.
/// The debug information of Rust's `std` would only slow down every link.
const LINKER_SCRIPT: &str = "SECTIONS {
  .text.target : {
    fuzzwright_code_start = .;
    *(EXCLUDE_FILE(*libclang_rt.* *fuzzwright-runtime.o */client.o) .text .text.*)
    fuzzwright_driver_start = .;
    */client.o(.text .text.*)
    fuzzwright_code_end = .;
  }
  /DISCARD/ : { *fuzzwright-runtime.o(.debug_*) }
} INSERT BEFORE .text;
";

/// Writes the runtime into `folder`, and gives the arguments that link it. They go after the objects, in a
/// `clang++ -fsanitize=address,fuzzer` command.
pub fn link_runtime(folder: &Path) -> Result<Vec<OsString>> {
    let place = |name: &str, contents: &[u8]| {
        let file = path::absolute(folder)?.join(name);
        if fs::read(&file).ok().as_deref() != Some(contents) {
            write(folder, &file, contents).with_context(|| format!("cannot write {}", file.display()))?;
        }
        anyhow::Ok(OsString::from(file))
    };
    let wraps: String = WRAPPED.lines().map(|symbol| format!(",--wrap={symbol}")).collect();
    let script = place("fuzzwright-runtime.ld", LINKER_SCRIPT.as_bytes())?;
    Ok(vec![
        place("fuzzwright-runtime.o", OBJECT)?,
        "-T".into(),
        script,
        format!("-Wl{wraps},--export-dynamic-symbol=fuzzwright_outside").into(),
    ])
}

/// Another thread may be linking with the file, so it is replaced in one step.
fn write(folder: &Path, file: &Path, contents: &[u8]) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut temporary = NamedTempFile::new_in(folder)?;
    temporary.write_all(contents)?;
    temporary.persist(file)?;
    Ok(())
}
