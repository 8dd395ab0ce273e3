//! Reads sanitizer reports, and turns their addresses into source lines.

mod report;
mod symbolizer;

pub use report::{Leak, Place, Region, SanitizerReport};
pub use symbolizer::{Frame, Symbolizer};
