//! Gathers what a workspace holds into a [`Report`], which `fuzzwright-report` renders.

mod coverage;
mod gather;
mod obstacle;
mod warnings;

pub use fuzzwright_report::*;
pub use gather::{Detail, gather};
