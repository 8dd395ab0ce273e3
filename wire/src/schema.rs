//! What a mutator must know about a driver: its calls and their arguments, with nothing of the plan behind them.

use crate::input::Layout;

/// A kind of object. The numbers mean something within one schema only.
pub type Kind = u16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    pub layout: Layout,
    /// An entry driver makes these calls in this order, whatever the order in its trailer, and reads only the first
    /// record with each key.
    pub calls: Vec<CallShape>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallShape {
    pub key: u32,
    /// A missing argument takes its default, so a bare key is a whole call.
    pub args: Vec<ArgShape>,
    /// An entry driver makes an optional call only if the trailer has it, and any other call regardless.
    pub optional: bool,
    /// Every kind that the call's products can be passed as.
    pub makes: Vec<Kind>,
    /// Whether the caller owns what the call makes. Borrowed products are often null.
    pub makes_owned: bool,
    /// The call is skipped unless one of these succeeded earlier on its first object.
    pub after: Vec<u32>,
    /// How much code the call can reach, in basic blocks.
    pub reach: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ArgShape {
    pub key: u16,
    pub form: ArgForm,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ArgForm {
    /// Read with [`crate::input::number`]. The driver folds a value outside the range into it.
    Number { min: i64, max: i64, default: i64, interesting: Vec<i64> },
    /// A number that should be one of these.
    Choice(Vec<i64>),
    /// A number made of these, or-ed together.
    Flags(Vec<i64>),
    /// The eight bytes of a `double`.
    Float,
    /// Bytes or text. A `document` is what the call parses or processes, and is worth sharing between drivers. In an
    /// entry driver, a missing `document` argument is the input's own document.
    Bytes { text: bool, document: bool },
    /// Picks among the live objects of a kind: 0 is the newest, and larger numbers wrap round. [`NO_OBJECT`] asks for
    /// NULL if it is `nullable`. The call is skipped if there is none and it is not. `consumed` objects must be owned,
    /// and are gone afterwards.
    Object { kind: Kind, nullable: bool, consumed: bool },
}

/// The pick that asks for NULL.
pub const NO_OBJECT: i64 = 255;
