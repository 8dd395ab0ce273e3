//! Reads sanitizer reports, and turns their addresses into source lines.

mod symbolizer;

pub use fuzzwright_model::crash::{Frame, Leak, Place, Region, SanitizerReport};
pub use symbolizer::Symbolizer;
