//! A lazy driver as plain data.

mod verify;

pub use verify::verify;

use fuzzwright_wire::input::{Layout, call_key};
use fuzzwright_wire::schema::Schema;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LazyPlan {
    pub name: String,
    /// The demangled name of the function in each of `calls`.
    pub entries: Vec<String>,
    pub order: Order,
    pub calls: Vec<LazyCall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Every call, one after another, each with objects of its own.
    InTurn,
    /// One call, which the input's first byte picks.
    Chosen,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LazyCall {
    pub symbol: String,
    /// One for each parameter in the IR, which need not match those in the source.
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Argument {
    /// An integer. The code compares it with `constants`, so the input can name those in one byte.
    Number { bits: u32, constants: Vec<u64> },
    /// A new object. The input may choose NULL if it is `nullable`, or a place near another `related` pointer.
    Pointer { nullable: bool, related: bool },
    /// Any other value, such as a float, a vector or a struct: it is loaded from a new object.
    Loaded,
}

impl LazyPlan {
    /// The library's functions that the driver calls.
    pub fn symbols(&self) -> Vec<String> {
        self.calls.iter().map(|call| call.symbol.clone()).collect()
    }

    /// A lazy input has no structure that a mutator could know in advance.
    pub fn schema(&self) -> Schema {
        Schema { layout: Layout::Raw, calls: Vec::new() }
    }

    /// Inputs that make each call with NULL and zero throughout, with objects and ones, and with objects and the first
    /// constant that each number is compared with.
    pub fn starting_inputs(&self) -> Vec<Vec<u8>> {
        let picks: Vec<Vec<u8>> = match self.order {
            Order::InTurn => vec![Vec::new()],
            Order::Chosen => (0..self.calls.len()).map(|index| vec![index as u8]).collect(),
        };
        picks.iter().flat_map(|pick| [0, 1, 0x80].map(|byte| [&pick[..], &[byte; 32]].concat())).collect()
    }
}

impl LazyCall {
    /// Identifies the call in the driver's notes.
    pub fn key(&self) -> u32 {
        call_key(&self.symbol)
    }

    /// The function in the hooked library that makes this call for the driver.
    pub fn entry_symbol(&self) -> String {
        format!("fuzzwright.entry.{}", self.symbol.trim_start_matches('\x01'))
    }
}

impl fmt::Display for LazyPlan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = match self.order {
            Order::InTurn => "calls in turn",
            Order::Chosen => "calls the one that the input's first byte picks",
        };
        writeln!(out, "lazy driver {} {order}:", self.name)?;
        for (name, call) in self.entries.iter().zip(&self.calls) {
            writeln!(out, "  {name}")?;
            for (number, argument) in (1..).zip(&call.arguments) {
                writeln!(out, "    arg{number} = {argument}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number { bits, constants } => {
                write!(out, "any i{bits}")?;
                for (index, constant) in constants.iter().enumerate() {
                    write!(out, "{} {constant:#x}", if index == 0 { ", often" } else { "" })?;
                }
                Ok(())
            }
            Self::Pointer { nullable, related } => {
                let null = if *nullable { ", or NULL" } else { "" };
                write!(out, "a new object{null}{}", if *related { ", or near another pointer" } else { "" })
            }
            Self::Loaded => write!(out, "a value loaded from a new object"),
        }
    }
}
