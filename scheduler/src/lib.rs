//! Scores and chooses drivers and inputs from a control-flow graph and coverage sets.
//!
//! Nothing here reads a file or a clock, and the crate has no dependencies, because it is also compiled into the
//! runtime that is linked into each driver.

pub mod graph;
mod policy;

pub use graph::{Block, BlockId, DecodeError, Function, Graph, Location, Statistics};
pub use policy::{Method, Policy, UnknownPolicy};
