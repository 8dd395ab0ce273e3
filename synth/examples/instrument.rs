//! Instruments one library, for benchmarks: `instrument LIB.bc OUT.bc`. Writes the graph beside the output, and prints
//! the flags to compile it with.

use std::path::PathBuf;

use fuzzwright_synth::instrument::{COMPILE_FLAGS, instrument};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [bitcode, out] = &paths[..] else { return Err("usage: instrument LIB.bc OUT.bc".into()) };
    let graph = instrument(bitcode, out).map_err(|error| error.to_string())?;
    std::fs::write(out.with_extension("graph"), graph.encode())?;
    eprintln!("{} blocks, {} counters", graph.blocks(), graph.counters());
    println!("{}", COMPILE_FLAGS.join(" "));
    Ok(())
}
