//! Turns the library's bitcode into a module with coverage counters, and the graph that those counters belong to.
//!
//! The instrumentation is SanitizerCoverage's (inline 8-bit counters, the table of addresses, comparison callbacks),
//! but it is added here and not by clang. All counters lie in one section of one object, numbered by the same walk that
//! builds the graph, so no linker can reorder or drop any of them.
//!
//! LINK: the object needs only `-fsanitize=address`. It defines, weakly, `uint8_t fuzzwright_trace_compares` (1 at
//! first; comparisons are traced while it is not 0) and `uint32_t fuzzwright_trace_hash` (updated on entry to every
//! function; set it to 1 before a run). Its counters are alone in the section `__sancov_cntrs`.

mod compares;
mod counters;
mod flow;
mod graph;
mod ir;
mod masks;
mod pieces;
mod prepare;
pub mod twin;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fuzzwright_analyzer::bitcode::trim_heap;
use fuzzwright_analyzer::listing::Hashes;
use fuzzwright_scheduler::Graph;
use inkwell::builder::BuilderError;
use inkwell::context::Context;
use inkwell::module::Module;

use flow::ControlFlow;
use pieces::Divider;
pub use pieces::{Division, Piece};
pub use prepare::RENAMED_MAIN;

/// What clang needs, besides `-c`, to turn the output of [`instrument`] or [`plain`] into an object.
///
/// The last three spare time on huge functions, such as an interpreter's loop. One selects the older way to track where
/// variables live, which nothing reads. One bounds the register allocator's search. One lets long-lived values go on
/// being coalesced, since what LLVM does in place of that is quadratic.
pub const COMPILE_FLAGS: &[&str] = &[
    "-O1",
    "-fsanitize=address",
    "-fPIE",
    "-w",
    "-mllvm=-experimental-debug-variable-locations=false",
    "-mllvm=-grow-region-complexity-budget=1000",
    "-mllvm=-large-interval-freq-threshold=1000000",
];

/// From this many bytes of bitcode, memory matters more than time.
const LARGE: u64 = 16 << 20;

/// Why a library could not be instrumented.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the bitcode in {}: {reason}", path.display())]
    Read { path: PathBuf, reason: String },
    #[error("cannot write {}: check that its folder exists and has room", .0.display())]
    Write(PathBuf),
    #[error("{} defines no functions: give the bitcode of the library itself", .0.display())]
    Empty(PathBuf),
    #[error("{} already has coverage instrumentation: build it without -fsanitize=fuzzer", .0.display())]
    Instrumented(PathBuf),
    #[error("LLVM could not instrument the library: {0}")]
    Llvm(String),
}

impl From<BuilderError> for Error {
    fn from(error: BuilderError) -> Self {
        Error::Llvm(error.to_string())
    }
}

/// Writes to `out` the module in `bitcode`, marked for AddressSanitizer and instrumented for libFuzzer.
pub fn instrument(bitcode: &Path, out: &Path) -> Result<Graph, Error> {
    Ok(instrument_in_pieces(bitcode, out)?.0)
}

/// The same, with how `out` may be divided for compiling.
pub fn instrument_in_pieces(bitcode: &Path, out: &Path) -> Result<(Graph, Division), Error> {
    let (context, is_large) = (Context::create(), bitcode.metadata().is_ok_and(|file| file.len() > LARGE));
    let (module, hashes) = if is_large {
        // LLVM frees debug information only with its context, and the text is as large again.
        let (first, text) = (Context::create(), out.with_extension("ll"));
        write(&shaped(&first, bitcode, &text)?, out)?;
        drop(first);
        trim_heap();
        let hashes = take_hashes(&text)?;
        trim_heap();
        (read(&context, out)?, hashes)
    } else {
        (shaped(&context, bitcode, out)?, take_hashes(out)?)
    };
    let flows = counted_flows(&module);
    let graph = graph::read(&flows);
    let mut divider = Divider::new(&module, &flows, &hashes);
    drop(hashes);
    compares::add(&module, &flows, &mut divider)?;
    counters::add(&module, &flows, &mut divider)?;
    drop(flows);
    let division = divider.finish(&module);
    prepare::adopt_copies(&module);
    trim_heap();
    write(&module, out)?;
    Ok((graph, division))
}

/// [`Division::behaviours`] alone.
pub fn behaviours(bitcode: &Path, scratch: &Path) -> Result<BTreeMap<String, u64>, Error> {
    let text = scratch.join("listing.ll");
    shaped(&Context::create(), bitcode, &text)?;
    trim_heap();
    Ok(take_hashes(&text)?.behaviours.into_iter().collect())
}

/// Reads a module and brings it to the shape that is counted. Its text goes to a file, since LLVM would hold two more copies
/// of it as a string.
fn shaped<'c>(context: &'c Context, bitcode: &Path, text: &Path) -> Result<Module<'c>, Error> {
    let module = read(context, bitcode)?;
    if module.get_globals().any(|global| global.get_section() == Some(c"__sancov_cntrs")) {
        return Err(Error::Instrumented(bitcode.to_owned()));
    }
    shape(&module, bitcode)?;
    pieces::settle_names(&module);
    module.print_to_file(text).map_err(|_| Error::Write(text.to_owned()))?;
    Ok(module)
}

fn shape(module: &Module<'_>, bitcode: &Path) -> Result<(), Error> {
    prepare::sanitize(module);
    prepare::normalize(module)?;
    masks::narrow(module)?;
    if prepare::definitions(module).is_empty() { Err(Error::Empty(bitcode.to_owned())) } else { Ok(()) }
}

/// A shaped module's functions, in the order of their counters.
fn counted_flows<'c>(module: &Module<'c>) -> Vec<ControlFlow<'c>> {
    prepare::definitions(module).into_iter().map(ControlFlow::of).collect()
}

/// Hashes a module's text, and removes its file.
fn take_hashes(path: &Path) -> Result<Hashes, Error> {
    let text = std::fs::read_to_string(path).and_then(|text| std::fs::remove_file(path).map(|()| text));
    Ok(Hashes::of(&text.map_err(|_| Error::Write(path.to_owned()))?))
}

/// Writes to `out` the module in `bitcode`, marked for AddressSanitizer and with its `main` renamed, but with no counters.
pub fn plain(bitcode: &Path, out: &Path) -> Result<(), Error> {
    let context = Context::create();
    let module = read(&context, bitcode)?;
    prepare::sanitize(&module);
    masks::narrow(&module)?;
    prepare::adopt_copies(&module);
    write(&module, out)
}

fn read<'c>(context: &'c Context, path: &Path) -> Result<Module<'c>, Error> {
    Module::parse_bitcode_from_path(path, context)
        .map_err(|reason| Error::Read { path: path.to_owned(), reason: reason.to_string() })
}

fn write(module: &Module<'_>, path: &Path) -> Result<(), Error> {
    module.verify().map_err(|faults| Error::Llvm(faults.to_string().lines().take(3).collect::<Vec<_>>().join(" ")))?;
    if module.write_bitcode_to_path(path) { Ok(()) } else { Err(Error::Write(path.to_owned())) }
}
