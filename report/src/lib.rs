//! A finished [`Report`], rendered for people and programs. Its JSON is what `serde` makes of it.
//! Nothing here knows a workspace or starts a process.

pub mod html;
mod model;
pub mod sarif;
pub mod terminal;

pub use model::*;

/// The name under which it was released.
#[doc(hidden)]
pub use self::EdgeCounts as Coverage;
