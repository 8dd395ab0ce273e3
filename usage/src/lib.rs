//! Records how a library's own tests, tools and examples call it, and learns from the recordings.

pub mod clues;
pub mod file;
pub mod programs;
pub mod record;
mod seen;
