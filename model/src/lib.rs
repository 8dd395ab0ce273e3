//! The plain data that fuzzwright's parts share. Nothing here knows LLVM, starts a process or opens a file.

pub mod api;
pub mod build;
pub mod contract;
pub mod crash;
pub mod lazy;
pub mod library;
pub mod plan;
pub mod script;
pub mod sketch;
pub mod syntax;
pub mod text;
pub mod trace;
pub mod usage;
pub mod verify;
pub mod words;
