//! The checked twin: the library with the assertions that its own build leaves out. It is compiled when first asked.

use super::{Rerun, rerun};
use crate::compile::{Compiler, Undefined};
use crate::crash::Frame;
use crate::interrupt;
use crate::process::Sandbox;
use crate::workspace::files;
use anyhow::Result;
use fuzzwright_intake::{Error, Recipe};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// The kinds of report with which a check ends a program: `abort`, and the two sorts of trap.
const STOPS: [&str; 3] = ["ABRT", "ILL", "TRAP"];

/// Held while a twin is compiled, so that other jobs wait for it and do not compile their own.
static COMPILING: Mutex<()> = Mutex::new(());

/// A check that stopped a program.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The condition that failed. For a check that is no `assert`, the last line that it printed, if any.
    pub assertion: String,
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// The flags that turn the check on, such as `-UNDEBUG`.
    pub switches: Vec<String>,
}

/// Runs a reproducer against the checked twin. `None` if no check stops it, if there is no twin, or if the compiler's
/// deadline passes. An assertion that the fuzzed build has too is reported like any other.
pub fn refusal(compiler: &Compiler, sandbox: &Sandbox, source: &str) -> Result<Option<Refusal>> {
    let switches = compile(compiler)?;
    if switches.is_empty() {
        return Ok(None);
    }
    let (object, flags) = (compiler.project.workspace.twin().path, [&compiler.flags[..], &switches].concat());
    match rerun(&Compiler { object, flags, ..compiler.clone() }, sandbox, source) {
        Ok(Rerun::Failed(crash)) if STOPS.contains(&&*crash.report.kind) && crash.report.exception.is_none() => {
            let printed = crash.report.text.lines().take_while(|line| !line.contains("==ERROR: ")).last();
            let assertion = crash.report.assertion.as_deref().or(printed).unwrap_or_default().to_owned();
            Ok(Some(Refusal { assertion, frames: crash.frames, switches }))
        }
        // The checks may need a library that the usual build does not.
        Err(error) if !error.is::<Undefined>() => Err(error),
        _ => Ok(None),
    }
}

/// Makes the twin if it is not made yet. Returns its switches, of which there are none if there is no twin.
fn compile(compiler: &Compiler) -> Result<Vec<String>> {
    let _alone = COMPILING.lock().unwrap_or_else(PoisonError::into_inner);
    let workspace = &compiler.project.workspace;
    let (recipe, twin) = (workspace.recipe(), workspace.twin());
    let Some(library) = workspace.bitcode().key().filter(|key| recipe.is_current(key)) else { return Ok(Vec::new()) };
    // The key is the library's, then the switches. An empty object records that there can be no twin.
    if let Some(switches) = twin.key().as_ref().and_then(|key| key.strip_prefix(&library)) {
        return Ok(switches.split_whitespace().map(String::from).collect());
    }
    let Some(recipe) = files::read_json::<Recipe>(&recipe.path)? else { return Ok(Vec::new()) };
    if !recipe.is_current() {
        return Ok(Vec::new());
    }
    // A reader's scratch folder may be on another file system.
    let (wanted, home) = (recipe.switches(), workspace.root());
    let scratch = if workspace.is_locked() { workspace.scratch()? } else { tempfile::tempdir_in(home)? };
    let out = scratch.path().join("twin.o");
    let stop = || interrupt::requested() || compiler.deadline.is_some_and(|deadline| Instant::now() >= deadline);
    let switches = match recipe.compile(compiler.toolchain, wanted, &out, &stop) {
        Err(Error::Interrupted) => return Ok(Vec::new()),
        // Ctrl-C ends the compiler too, which says nothing about the sources.
        Ok(_) if interrupt::requested() => return Ok(Vec::new()),
        result => result?,
    };
    let key = format!("{library} {}", switches.join(" "));
    twin.remake(&key, |path| if switches.is_empty() { files::write(path, "") } else { files::rename(&out, path) })?;
    Ok(switches)
}
