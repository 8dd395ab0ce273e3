//! The sandbox.
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Result, bail};

#[derive(Clone, Debug)]
pub struct Sandbox {}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stderr: String,
    pub timed_out: bool,
}

impl Sandbox {
    /// Fails, naming the cure, if the kernel cannot confine a process.
    pub fn new() -> Result<Self> {
        Ok(Self {})
    }

    /// For `--no-sandbox`: resource limits only.
    pub fn disabled() -> Self {
        Self {}
    }

    pub fn run(&self, _program: &Path, _args: &[OsString], _scratch: &Path, _timeout: Duration) -> Result<Finished> {
        bail!("not built yet")
    }
}
