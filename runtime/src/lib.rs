//! The code that fuzzwright links into each driver.
//!
//! The campaign's build script compiles this crate by itself, so it may use `std`, the wire formats and the scheduler,
//! and nothing else. The `entry` module is where to start reading.

pub mod compare;
mod coverage;
mod entry;
mod fuzz;
mod heap;
mod host;
pub mod lazy;
mod link;
pub mod mutate;
pub mod pick;
mod probe;
mod sys;
pub mod track;
