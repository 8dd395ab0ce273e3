//! What a caller owes the library, and what it gets back.

mod model;
mod overlay;
mod text;

pub use model::*;
pub use text::HintError;
