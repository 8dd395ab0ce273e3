//! Plans fuzz drivers from contracts, verifies and emits them, and instruments the library.

pub mod instrument;
pub mod lazy;

pub mod emit;
pub mod planner;

pub use fuzzwright_model::{plan, trace, verify};
