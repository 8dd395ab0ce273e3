//! The driver that runs recorded programs, and no others.
//!
//! Its inputs are sequence inputs. Each call is made as one recorded call was, in its own [`Manner`], and names its objects
//! by slot. The driver holds a hash of each program's *outline*, which is all of it but its data, and turns away any other
//! input. It stops a program at the first result that is not the recorded one, since the test may have gone another way from
//! there. So whatever an engine does to an input, it is either a recorded program with other data, or nothing.

use crate::api::Param;
use crate::contract::{Fact, FunctionContract, Role};
use fuzzwright_wire::input::{Call, Input, arg_key};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub const DRIVER_NAME: &str = "recorded";
/// How many objects one program may make. The driver has the same number.
pub const SLOTS: usize = 4096;

// Arguments that are no parameters. The space keeps them apart, and the driver has the same names.
/// The keys of the call's arguments that are data.
pub const VARIES: &str = "what varies";
/// 1 if the call is to succeed, which is the default, and -1 if it is to fail.
pub const OUTCOME: &str = "expected outcome";

/// The slot for a product, and in the next 16 bits, its turn to be released if the program stops early.
pub fn slot_of(product: &str) -> String {
    format!("{product} slot")
}

/// The number that a result or an out-parameter is to hold. Of a pointer, whether there is one.
pub fn value_of(result: &str) -> String {
    format!("{result} value")
}

/// The slot that holds a product already.
pub fn twin_of(product: &str) -> String {
    format!("{product} twin")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// By the label of a call, its arguments that are data in some program.
    pub data: BTreeMap<String, BTreeSet<String>>,
    /// By outline. `None` while programs are on trial, which lets any input run.
    pub programs: Option<BTreeMap<u64, Recorded>>,
}

/// A program that passed when it was replayed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    /// The test, and the place of its first call.
    pub origin: String,
    /// No call on its objects is left out, and none gave another result.
    pub is_whole: bool,
}

/// One way in which a function was called: its contract as that call shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manner {
    pub function: String,
    /// The variadic arguments, as parameters.
    pub extras: Vec<Param>,
    pub contract: FunctionContract,
    /// In the place of [`crate::contract::Contracts::records`].
    pub records: BTreeMap<String, BTreeMap<String, Fact<Role>>>,
    /// It is no call, but the reading of a field on the way to one. Its one parameter is [`HOLDER`].
    pub field: Option<Field>,
}

pub const HOLDER: &str = "holder";

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub record: String,
    pub field: Param,
}

/// What recorded programs mean for the other drivers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lead {
    pub routes: Vec<Route>,
    /// The kinds of object whose functions trust their callers, and so are not called in any order that an input likes.
    pub trusting: BTreeSet<String>,
}

/// A recorded program, folded to be the chain of an entry driver.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub legs: Vec<Leg>,
}

/// One call of a route. Its objects have numbers that mean something within the route only.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leg {
    pub label: String,
    pub takes_document: bool,
    /// It was made again and again, and gave this result.
    pub repeats: Option<i64>,
    pub uses: BTreeMap<String, usize>,
    pub makes: BTreeMap<String, usize>,
    pub numbers: BTreeMap<String, i64>,
    /// Names and modes, which need no escaping in a string literal.
    pub texts: BTreeMap<String, String>,
    pub nulls: Vec<String>,
}

/// The keys of a call's arguments that are data.
pub fn data_keys(call: &Call) -> impl Iterator<Item = u16> {
    let keys = call.arg(arg_key(VARIES)).unwrap_or_default().as_chunks().0.iter();
    keys.map(|key| u16::from_le_bytes(*key)).filter(|key| *key != arg_key(VARIES))
}

/// A 64-bit FNV-1a hash of everything in an input but its data.
pub fn outline(input: &Input) -> u64 {
    let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x100_0000_01b3);
    let mut hash = 0xcbf2_9ce4_8422_2325;
    for call in &input.calls {
        let data: Vec<_> = data_keys(call).collect();
        hash = mix(hash, call.key.into());
        for arg in call.args.iter().filter(|arg| !data.contains(&arg.key)) {
            hash = mix(mix(hash, arg.key.into()), arg.bytes.len() as u64);
            hash = arg.bytes.iter().fold(hash, |hash, &byte| mix(hash, byte.into()));
        }
    }
    hash
}
