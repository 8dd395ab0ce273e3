//! Runs clang on the library, and reads what it and the linker say.
//!
//! Everything is made in a scratch folder and moved into place when it is whole.

pub(crate) mod messages;
pub(crate) mod pieces;
pub(crate) mod tool;

pub(crate) use messages::Undefined;
pub use messages::{faulty_functions, first_error};
pub use tool::Built;

use crate::workspace::Workspace;
use crate::workspace::files::{self, Artifact};
use anyhow::{Result, bail};
use fuzzwright_intake::{Build, Toolchain, to_bitcode};
use fuzzwright_synth::instrument::COMPILE_FLAGS;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

/// Compiles an instrumented module to `out`.
pub fn library(toolchain: &Toolchain, module: &Path, out: &Path, deadline: Option<Instant>) -> Result<Built> {
    let mut command = Command::new(toolchain.tool("clang"));
    command.args(COMPILE_FLAGS).args(["-c", "-x", "ir"]).arg(module).arg("-o").arg(out);
    match tool::run(&mut command, out.parent().unwrap_or(out), deadline)? {
        Built::Refused(log) => bail!("clang cannot compile the library: {}", first_error(&log)),
        built => Ok(built),
    }
}

/// Compiles an instrumented module into a workspace's object.
pub fn library_into(
    workspace: &Workspace,
    toolchain: &Toolchain,
    module: &Path,
    (object, key): (&Artifact, &str),
    deadline: Option<Instant>,
) -> Result<Built> {
    let scratch = workspace.scratch()?;
    let out = scratch.path().join("library.o");
    library(toolchain, module, &out, deadline)?
        .and_then(|| object.remake(key, |path| files::rename(&out, path)).map(|()| Built::Done))
}

/// Compiles a source file of the library to bitcode with UndefinedBehaviorSanitizer's checks.
pub fn with_ubsan(toolchain: &Toolchain, source: &Path, build: &Build, out: &Path) -> Result<Built> {
    let folders = build.include_dirs.iter().map(|folder| format!("-I{}", folder.display()));
    let defines = build.defines.iter().map(|define| format!("-D{define}"));
    let flags: Vec<_> = folders.chain(defines).chain(["-fsanitize=undefined".into()]).collect();
    match to_bitcode(toolchain, &std::path::absolute(source)?, &flags, out) {
        Ok(_) => Ok(Built::Done),
        Err(fuzzwright_intake::Error::Compile { detail, .. }) => Ok(Built::Refused(detail)),
        Err(error) => Err(error.into()),
    }
}

/// The non-system files that `source` includes. Empty if it does not preprocess, which compiling will report.
pub fn included(toolchain: &Toolchain, source: &Path, flags: &[String]) -> Result<Vec<PathBuf>> {
    let list = source.with_extension("d");
    let mut command = Command::new(toolchain.tool("clang"));
    command.args(flags).args(["-w", "-MM", "-MF"]).arg(&list).arg(source);
    if tool::run(&mut command, source.parent().unwrap_or(source), None)? != Built::Done {
        return Ok(Vec::new());
    }
    let rule =
        files::read_text(&list)?.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    Ok(rule.split_whitespace().skip(2).map(|path| path.replace('\0', " ").into()).collect())
}
