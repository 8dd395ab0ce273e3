//! What a variadic function takes for each value of its request code.
//!
//! The compiler has turned `va_arg` into arithmetic on the fields of the `va_list`, and the optimizer has mixed that of
//! different cases. So the function is run on paper, once for each code, with a list whose offsets are known. A branch
//! that depends on anything else goes both ways. Calls that are given the list are followed.
//!
//! Only paths that single the code out count: by a `case`, a test for equality, or a row of a table of functions. A code
//! that is looked up in a table of types is not understood, nor is a request with more than six arguments.

mod pointee;
mod walk;

pub use pointee::Pointee;

use super::Effects;
use super::program::Class;
use super::targets::Targets;
use std::collections::BTreeMap;
use walk::{Read, Walk};

/// More codes than this are not looked into.
const MAX_CODES: usize = 512;

/// One variadic argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Taken {
    Integer { bytes: u32 },
    Real,
    Pointer(Pointee),
}

impl Effects {
    /// For each value that the function tells apart in the IR argument `code`, what it then takes, if all paths agree.
    pub(crate) fn requests(&self, symbol: &str, code: u32) -> BTreeMap<i64, Option<Vec<Taken>>> {
        let Some(&function) = self.symbols.get(symbol) else { return BTreeMap::new() };
        let targets = Targets::new(&self.program);
        let mut survey = Walk::new(self, &targets, None);
        survey.start(function, code);
        let request = |&value: &i64| {
            let mut walk = Walk::new(self, &targets, Some(value));
            let paths = walk.start(function, code);
            (value, paths.and_then(|paths| agreed(&paths)).map(|reads| describe(&reads, &walk)))
        };
        survey.codes.iter().take(MAX_CODES).map(request).collect()
    }
}

/// The longest list, if each of the others is a start of it. A path that reports an error stops early.
fn agreed(paths: &[Vec<Read>]) -> Option<Vec<Read>> {
    let mut longest = paths.iter().max_by_key(|path| path.len())?.clone();
    for (read, other) in paths.iter().flat_map(|path| path.iter().enumerate()) {
        let known = &mut longest[read];
        if (known.place, known.class) != (other.place, other.class) {
            return None;
        }
        known.bytes = known.bytes.max(other.bytes);
    }
    // An argument whose value is never used is not loaded, so nothing is known of its type.
    let words = longest.iter().filter(|read| read.class != Class::Float);
    words.zip(0..).all(|(read, index)| read.place == 8 * index).then_some(longest)
}

fn describe(reads: &[Read], walk: &Walk) -> Vec<Taken> {
    let position = |place| reads.iter().position(|read| read.place == place);
    let taken = |read: &Read| match read.class {
        Class::Int => Taken::Integer { bytes: read.bytes },
        Class::Float => Taken::Real,
        Class::Pointer => Taken::Pointer(walk.uses.get(&read.place).map_or(Pointee::Unused, |u| u.pointee(position))),
        Class::Other => Taken::Pointer(Pointee::Unknown),
    };
    reads.iter().map(taken).collect()
}
