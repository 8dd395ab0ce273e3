//! The rules. Each proposes hypotheses under its own name, and [`crate::gate`] decides.

pub mod doubts;
pub mod leaks;
pub mod lifetime;
pub mod memory;
pub mod numbers;
pub mod order;
pub mod producers;

use crate::gate::Hypothesis;
use crate::lab::{Failure, Lab};
use anyhow::Result;

/// What a group of rules proposes, likeliest first.
pub type Proposals = Result<Vec<Hypothesis>>;
pub type Rules = fn(&mut Lab, &Failure) -> Proposals;

/// Those for which the address at fault says enough, so that the input need not be cut down first.
pub const AT_SIGHT: [Rules; 3] = [leaks::at_sight, memory::at_sight, lifetime::at_sight];

/// Those for an input in which everything matters.
pub const MINIMAL: [Rules; 8] = [
    leaks::explain,
    lifetime::explain,
    memory::explain,
    numbers::null_argument,
    numbers::arbitrary_array,
    numbers::unusual_value,
    numbers::bad_default,
    order::explain,
];
