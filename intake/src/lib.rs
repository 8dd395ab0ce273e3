//! Turns a library as its user has it, a build or any form of bitcode, into one module.
//!
//! This crate does not link LLVM. LLVM's reader can crash on damaged input, so files are identified by the small
//! parsers in `format`, and everything else is left to LLVM's tools, in child processes.

mod build;
pub mod capture;
mod checked;
mod child;
mod compile;
pub mod doctor;
mod error;
pub mod format;
mod gather;
mod header_only;
mod headers;
mod limits;
mod link;
mod recipe;
mod strip;
mod toolchain;

pub use build::{Build, Recorded};
pub use compile::{SANITIZER_AWARE, to_bitcode, to_quick_object};
pub use error::Error;
pub use gather::{Gathered, gather};
pub use limits::{LLVM_VERSION, SIZE_LIMIT};
pub use recipe::Recipe;
pub use toolchain::Toolchain;
