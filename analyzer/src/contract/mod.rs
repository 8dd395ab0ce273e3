//! What a caller owes the library, and what it gets back.

mod infer;

pub use fuzzwright_model::contract::*;
pub use fuzzwright_model::words;
pub use infer::infer;
pub(crate) use infer::infer_from;
