//! Plans fuzz drivers from contracts, verifies and emits them, and instruments the library.

pub mod instrument;
pub mod lazy;

pub mod emit;
pub mod plan;
pub mod planner;
pub mod trace;
pub mod verify;
