//! What a workspace holds, gathered into a [`Report`] and rendered for people and programs.

mod coverage;
mod gather;
pub mod html;
mod model;
pub mod sarif;
pub mod terminal;
mod warnings;

pub use gather::{Detail, gather};
pub use model::*;
