//! The runtime's static library, which the build script compiles and this binary carries.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};

/// Writes the runtime into `folder`, and gives the arguments that link it. They go after the objects, in a
/// `clang++ -fsanitize=address,fuzzer` command.
pub fn link_runtime(_folder: &Path) -> Result<Vec<OsString>> {
    bail!("not built yet")
}
