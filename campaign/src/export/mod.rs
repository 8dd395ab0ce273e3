//! Hands drivers over as harnesses that need nothing of fuzzwright.

mod bundle;

pub use bundle::{Bundle, File, Harness};
