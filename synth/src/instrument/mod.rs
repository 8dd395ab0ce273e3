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
    // LLVM frees debug information only with its context.
    let is_large = bitcode.metadata().is_ok_and(|file| file.len() > LARGE);
    if is_large {
        let context = Context::create();
        let module = read(&context, bitcode)?;
        prepare::keep_only_lines(&module)?;
        write(&module, out)?;
    }
    let context = Context::create();
    let module = read(&context, if is_large { out } else { bitcode })?;
    if module.get_globals().any(|global| global.get_section() == Some(c"__sancov_cntrs")) {
        return Err(Error::Instrumented(bitcode.to_owned()));
    }
    let flows = counted_flows(&module, bitcode)?;
    let graph = graph::read(&flows);
    let mut divider = divide(&module, &flows, out)?;
    compares::add(&module, &flows, &mut divider)?;
    counters::add(&module, &flows, &mut divider)?;
    drop(flows);
    let division = divider.finish(&module);
    prepare::adopt_copies(&module);
    write(&module, out)?;
    Ok((graph, division))
}

/// [`Division::behaviours`] alone.
pub fn behaviours(bitcode: &Path, scratch: &Path) -> Result<BTreeMap<String, u64>, Error> {
    let context = Context::create();
    let module = read(&context, bitcode)?;
    let flows = counted_flows(&module, bitcode)?;
    Ok(divide(&module, &flows, &scratch.join("listing.ll"))?.finish(&module).behaviours)
}

/// The module's text passes through the file `spare`, since LLVM would hold two more copies of it as a string.
fn divide(module: &Module<'_>, flows: &[ControlFlow<'_>], spare: &Path) -> Result<Divider, Error> {
    pieces::settle_names(module);
    let text = module.print_to_file(spare).ok().and_then(|()| std::fs::read_to_string(spare).ok());
    Ok(Divider::new(module, flows, &text.ok_or_else(|| Error::Write(spare.to_owned()))?))
}

/// Brings a module to the shape that is counted, and returns its functions in the order of their counters.
fn counted_flows<'c>(module: &Module<'c>, bitcode: &Path) -> Result<Vec<ControlFlow<'c>>, Error> {
    prepare::sanitize(module);
    prepare::normalize(module)?;
    masks::narrow(module)?;
    let flows: Vec<ControlFlow> = prepare::definitions(module).into_iter().map(ControlFlow::of).collect();
    if flows.is_empty() { Err(Error::Empty(bitcode.to_owned())) } else { Ok(flows) }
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
