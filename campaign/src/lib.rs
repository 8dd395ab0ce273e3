//! Compiles, sandboxes, fuzzes and triages drivers in a workspace, and reports on them.

pub mod check;
mod checksum;
pub mod choose;
mod clang;
pub mod crash;
pub mod export;
pub mod import;
pub mod interrupt;
pub mod process;
pub mod progress;
pub mod project;
pub mod report;
pub mod session;
pub mod temporary;
pub mod text;
pub mod triage;
pub mod workspace;

/// Compiles the library, and compiles and links drivers and reproducers against it.
pub mod compile {
    pub use crate::clang::*;
    pub use crate::project::Compiler;
}
