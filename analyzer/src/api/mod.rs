//! The public interface in source types, from headers or else from debug info.

mod model;
mod prelude;
mod spelling;

pub use model::*;
