//! Scores and chooses drivers and inputs from a control-flow graph and coverage sets.
//!
//! [`reach`] and [`importance`] are the two published methods. [`Drivers`] and [`Inputs`] apply them, and their own
//! mixes, at the two levels. Nothing here reads a file or a clock, and the crate has no dependencies, because it is
//! also compiled into the runtime that is linked into each driver.

mod aim;
mod blockers;
mod coverage;
mod drivers;
pub mod graph;
pub mod importance;
mod inputs;
mod policy;
mod random;
pub mod reach;

pub use aim::Aim;
pub use blockers::{Blocker, blockers};
pub use coverage::Coverage;
pub use drivers::{DriverScore, Drivers};
pub use graph::{Block, BlockId, DecodeError, Function, Graph, Location, Statistics};
pub use inputs::{Inputs, Seed};
pub use policy::{Method, Policy, UnknownPolicy};
pub use random::SplitMix;

/// The name under which it was released.
#[doc(hidden)]
pub use self::SplitMix as Random;

/// The name under which it was released.
#[doc(hidden)]
pub use self::DriverScore as Standing;
