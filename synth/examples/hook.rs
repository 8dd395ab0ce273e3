//! Writes both builds of a library, without lazy hooks and with them, and prints the flags that compile them.
//!
//! Usage: `hook LIB.bc PLAIN.bc HOOKED.bc`

use fuzzwright_synth::{instrument, lazy};
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [library, plain, hooked] = &paths[..] else { return Err("usage: hook LIB.bc PLAIN.bc HOOKED.bc".into()) };
    instrument::instrument(library, plain)?;
    lazy::hook(plain, &[], hooked)?;
    println!("{}", instrument::COMPILE_FLAGS.join(" "));
    Ok(())
}
