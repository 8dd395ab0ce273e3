//! What a workspace holds, gathered into a [`Report`] and rendered for people and programs.

mod coverage;
mod gather;
mod model;
pub mod terminal;

pub use gather::{Detail, gather};
pub use model::*;
