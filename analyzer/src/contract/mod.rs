//! What a caller owes the library, and what it gets back.

mod infer;
mod model;
mod overlay;
mod text;

pub use infer::{infer, words};
pub use model::*;
pub use text::HintError;
