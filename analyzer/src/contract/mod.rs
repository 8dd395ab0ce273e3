//! What a caller owes the library, and what it gets back.

mod model;

pub use model::*;
