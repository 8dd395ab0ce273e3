//! Plans fuzz drivers from contracts, verifies and emits them, and instruments the library.

pub mod lazy;
pub mod instrument;
