//! Lazy drivers: they call any function, and its arguments are built as it first reads them (IntelliGen, Algorithm 3).
//!
//! [`plan`] chooses the functions, [`hook`] makes the one build of the library that all lazy drivers share, and
//! [`emit`] writes each driver as IR. The hooks call into the runtime, and `fuzzwright_wire::lazy` is their contract.

mod allocator;
mod emit;
mod entry;
mod hooks;
mod ir;
mod libc;
mod planner;
mod sites;

pub use emit::emit;
pub use fuzzwright_model::lazy::{Argument, LazyCall, LazyPlan, Order, verify};
pub use hooks::hook;
pub use planner::{Skipped, plan};

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Bitcode(#[from] fuzzwright_analyzer::bitcode::Error),
    #[error("cannot write {}: check that its folder exists and has room", .0.display())]
    Write(PathBuf),
    #[error("the plan of {name} is not valid: {}; run `fuzzwright synth` again", faults.join("; "))]
    Plan { name: String, faults: Vec<String> },
    #[error("LLVM could not build a lazy driver: {0}")]
    Llvm(String),
}

impl From<inkwell::builder::BuilderError> for Error {
    fn from(error: inkwell::builder::BuilderError) -> Self {
        Self::Llvm(error.to_string())
    }
}
