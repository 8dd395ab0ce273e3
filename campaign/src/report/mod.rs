//! What a workspace holds, gathered into a [`Report`] and rendered for people and programs.

mod model;

pub use model::*;
