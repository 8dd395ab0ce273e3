//! Contracts as plain data. Functions are named by `Declaration::id`, and parameters and fields by their names.

mod fact;
mod overlay;
mod siblings;
mod table;
mod text;

pub use fact::{Clue, Fact, Source};
pub use table::{FunctionContract, ParamContract};
pub use text::HintError;

use std::collections::BTreeMap;

/// The kind of a pointer that is only there to be freed. No function makes one, so it is only passed to clean up.
pub const ALLOCATION: &str = "allocation";

/// A set of facts: inferred, learned by experiment, given by the user, or all three laid over each other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contracts {
    pub functions: BTreeMap<String, FunctionContract>,
    /// By record, then field: how a caller fills a struct. A field that is not listed stays zero.
    pub records: BTreeMap<String, BTreeMap<String, Fact<Role>>>,
    /// For a kind of object, the other kinds that it may be passed as, such as its base classes.
    pub passes_as: BTreeMap<String, Fact<Vec<String>>>,
}

/// What a parameter or field is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// An integer, enum, bool or float, or a pointer or reference to one that is read.
    Number(Values),
    /// A C expression that never varies: `NULL`, a version string, a `sizeof`.
    Fixed(String),
    /// Elements that the library reads. On a `T **` it is a cursor; on a class, a view made from pointer and length.
    Buffer(Size),
    /// Room for the library to write in.
    Output(Size),
    /// The length, capacity or end pointer that another parameter's [`Size`] names. Through a pointer, it is in/out.
    Length,
    /// A pointer to somewhere inside the named buffer.
    Inside(String),
    /// An offset, in elements, that is at most the length of the named buffer or string.
    Offset(String),
    /// Terminated, narrow or wide.
    String,
    /// An array of strings that ends with NULL. The named parameter, if any, is its count.
    Strings(Option<String>),
    /// An array of pointers to rows of unknown width. The named parameter, if any, is its count.
    Rows(Option<String>),
    /// A `printf` format.
    Format,
    /// A pointer or reference to one value that the library writes. If the library leaves something there, what.
    Out(Option<Product>),
    /// A plain struct or union, by value or address, filled as [`Contracts::records`] says.
    Struct,
    /// A live object of this kind: a pointer, a handle, a C++ reference or value, or the address of a pointer.
    Object(String),
    /// The caller's own zeroed struct, which this call makes into an object.
    Initialized {
        kind: String,
        destructor: Option<String>,
    },
    Callback(Callback),
    /// Handed back to callbacks, and never used by the library.
    UserData,
    Path(Direction),
    /// A `FILE *`.
    Stream(Direction),
    Descriptor(Direction),
    /// A `jmp_buf` that errors jump to.
    JumpBuffer,
    /// A value of the C++ standard library, built as its type says.
    Standard,
    /// A string that says how to open a file. It starts as one of these does, and the first is the default.
    Mode(Vec<String>),
    /// How many bytes the caller has put in the room that this function, given the same object and a size, lent it.
    Commit(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// How much memory a pointer must lead to.
#[derive(Clone, Debug, PartialEq)]
pub enum Size {
    /// The named parameter counts units of `unit` bytes.
    Length { param: String, unit: u64 },
    /// The named parameter points just past the end.
    End(String),
    /// At least the product of these, in bytes. Its parameters are ordinary numbers.
    Product(Vec<Term>),
    /// Not known, so drivers give far more than is likely to be needed.
    Unknown,
}

/// The values that a number may take.
#[derive(Clone, Debug, PartialEq)]
pub struct Values {
    pub domain: Domain,
    /// The least surprising legal value.
    pub default: i64,
    /// Constants that the code compares it with.
    pub compared: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Domain {
    Any,
    /// Inclusive.
    Range {
        min: i64,
        max: i64,
    },
    /// Exactly one of these.
    Choice(Vec<crate::api::Constant>),
    /// Any of these, or-ed together.
    Flags(Vec<crate::api::Constant>),
}

/// What becomes of an argument.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// Parts of the object may be freed or moved, so whatever was borrowed from it goes stale.
    Disturbed,
    /// The holder points to it from now on, so it must outlive the holder. The caller still owns it.
    Kept(Holder),
    /// The holder owns it from now on, unless the call fails.
    Moved(Holder),
    /// Freed, closed, finalized or unreferenced: the caller may not use it again.
    Destroyed,
    /// The caller gains one more reference, to be dropped by the object's destructor.
    Retained,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    Param(String),
    /// The object that the call returns or leaves in an out-parameter.
    Result,
    Global,
}

/// Something that a call hands back.
///
/// A destructor is a function's id, a public function-pointer variable, `free` or `delete`. Without one, the product is
/// borrowed from the objects that were passed.
#[derive(Clone, Debug, PartialEq)]
pub enum Product {
    Object {
        kind: String,
        destructor: Option<String>,
    },
    /// Memory that no other call needs as an object. `length` names the out-parameter with its size, or is `return`.
    Data {
        length: Option<String>,
        terminated: bool,
        destructor: Option<String>,
    },
}

/// A function that the library calls. Indices count the callback's own parameters from 0.
#[derive(Clone, Debug, PartialEq)]
pub enum Callback {
    /// Fills a buffer with the next input. The product of the `length` parameters is its capacity in bytes.
    Read {
        buffer: usize,
        length: Vec<usize>,
        result: Transfer,
    },
    Write {
        buffer: usize,
        length: Vec<usize>,
        result: Transfer,
    },
    /// The product of the `size` parameters is the size in bytes.
    Allocate {
        size: Vec<usize>,
    },
    Reallocate {
        pointer: usize,
        size: usize,
    },
    Free {
        pointer: usize,
    },
    /// Reports an error and must not return.
    Fail,
    /// Anything else. It may return any of these; the first lets the library go on. Empty means zero or NULL.
    Notify {
        results: Vec<i64>,
    },
    /// Lends the library the next piece of input. Of its address and its length, one is returned and the other is left
    /// in the out-parameter at this position.
    Chunk {
        out: usize,
    },
    /// Works on the file that the read and write callbacks beside it share. `result` says how it gives its number.
    File {
        does: FileAction,
        result: Transfer,
    },
}

/// What a callback does with a file, other than read or write it. Each yields a number, which is negative on failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum FileAction {
    /// Yields the new position. Without `whence`, the offset is from the start.
    Seek {
        offset: usize,
        whence: Option<usize>,
    },
    /// Moves from the present position, at most to the end, and yields how far.
    Skip {
        offset: usize,
    },
    Tell,
    Size,
    /// Yields 1 at the end of the file, and else 0.
    End,
    /// Yields 0.
    Close,
}

impl FileAction {
    pub fn word(self) -> &'static str {
        match self {
            FileAction::Seek { .. } => "seek",
            FileAction::Skip { .. } => "skip",
            FileAction::Tell => "tell",
            FileAction::Size => "size",
            FileAction::End => "eof",
            FileAction::Close => "close",
        }
    }
}

/// What a callback that works on a file returns.
#[derive(Clone, Debug, PartialEq)]
pub enum Transfer {
    /// The number of bytes, or of items if `length` has two factors.
    Count,
    /// Nothing: it moves the whole length, or fails by [`Callback::Fail`]'s route if there is one.
    Void,
    /// A status. The count goes to the `count` out-parameter if there is one; otherwise a short read is a failure.
    Status { ok: i64, failed: i64, count: Option<usize> },
}

/// A comparison of a call's result with a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Test {
    pub op: Op,
    pub value: i64,
}

impl Test {
    pub fn accepts(self, result: i64) -> bool {
        match self.op {
            Op::Eq => result == self.value,
            Op::Ne => result != self.value,
            Op::Lt => result < self.value,
            Op::Le => result <= self.value,
            Op::Gt => result > self.value,
            Op::Ge => result >= self.value,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Op {
    /// The comparison that holds exactly when this one does not.
    pub fn negated(self) -> Self {
        match self {
            Op::Eq => Op::Ne,
            Op::Ne => Op::Eq,
            Op::Lt => Op::Ge,
            Op::Le => Op::Gt,
            Op::Gt => Op::Le,
            Op::Ge => Op::Lt,
        }
    }

    /// The same comparison with its sides exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Op::Lt => Op::Gt,
            Op::Le => Op::Ge,
            Op::Gt => Op::Lt,
            Op::Ge => Op::Le,
            Op::Eq | Op::Ne => self,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub left: Term,
    pub op: Op,
    pub right: Term,
}

impl Relation {
    /// Reads a condition of C on this function's parameters, if a contract can state it.
    pub fn of_condition(text: &str, api: &crate::api::Api, function: &crate::api::Declaration) -> Option<Self> {
        let text = text.trim();
        let truth = |text, op| Some(Self { left: Term::parse(text, api, function)?, op, right: Term::Constant(0) });
        match text.strip_prefix('!') {
            Some(rest) => truth(rest, Op::Eq),
            None => text::relation(text, api, function).or_else(|| truth(text, Op::Ne)),
        }
    }
}

/// A number that a caller can work out before the call.
#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Constant(i64),
    /// A parameter's value. For an object, its address.
    Param(String),
    /// A public field of a parameter.
    Field {
        param: String,
        field: String,
    },
    /// A public macro, or a function without side effects, applied to these parameters. Or an operator, applied to two
    /// terms as hints write them: see [`Term::operation`].
    Call {
        function: String,
        params: Vec<String>,
    },
}

impl Term {
    /// Reads a term as a hint would give it for this function.
    pub fn parse(text: &str, api: &crate::api::Api, function: &crate::api::Declaration) -> Option<Self> {
        text::term(text, api, function)
    }

    pub fn with(self, operator: Operator, right: Term) -> Self {
        Term::Call { function: operator.symbol().into(), params: [self, right].iter().map(text::operand).collect() }
    }

    /// What [`Term::with`] made it from. It is worked out as sizes are: without a sign, and without wrapping round.
    pub fn operation(&self) -> Option<(Term, Operator, Term)> {
        let Term::Call { function, params } = self else { return None };
        let mut operators = [Operator::Plus, Operator::Minus, Operator::Times, Operator::Over].into_iter();
        let operator = operators.find(|operator| function.chars().eq([operator.symbol()]))?;
        let [left, right] = &params[..] else { return None };
        Some((text::read_operand(left), operator, text::read_operand(right)))
    }

    /// Whether it is worked out from this parameter.
    pub fn mentions(&self, name: &str) -> bool {
        if let Some((left, _, right)) = self.operation() {
            return left.mentions(name) || right.mentions(name);
        }
        match self {
            Term::Constant(_) => false,
            Term::Param(param) | Term::Field { param, .. } => param == name,
            Term::Call { params, .. } => params.iter().any(|param| param == name),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Operator {
    Plus,
    Minus,
    Times,
    Over,
}

impl Operator {
    pub fn symbol(self) -> char {
        match self {
            Operator::Plus => '+',
            Operator::Minus => '-',
            Operator::Times => '*',
            Operator::Over => '/',
        }
    }
}

/// A function that looks an object over, and the results by which it passes.
#[derive(Clone, Debug, PartialEq)]
pub struct Validation {
    pub function: String,
    pub passes: Test,
}

/// Where a `longjmp` lands.
#[derive(Clone, Debug, PartialEq)]
pub enum Jump {
    /// At the buffer given as a [`Role::JumpBuffer`], or wherever a [`Callback::Fail`] sends it.
    Given,
    /// At a buffer inside an object: a C expression, with `{}` standing for the parameter.
    Inside { param: String, expression: String },
}

/// A call that other calls rely on although it hands them no object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Init,
    Shutdown,
}

/// What follows the named parameters. A [`Role::Format`] needs no entry.
#[derive(Clone, Debug, PartialEq)]
pub enum Variadic {
    /// As many of `each` as the named parameter says.
    Counted { count: String, each: Extra },
    /// Any number of `each`, then NULL or zero.
    Terminated { each: Extra },
    /// The named parameter is a request code, which decides the rest.
    Requests { code: String, requests: Vec<(crate::api::Constant, Vec<Extra>)> },
}

/// One variadic argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    Int,
    Long,
    Double,
    String,
    /// A pointer to room for one value of up to 8 bytes.
    Out,
    /// An `int` that counts the elements of the nearest [`Extra::Elements`], looking forwards first.
    Count,
    /// The same, as a `long`.
    LongCount,
    /// A pointer to plain elements of 1, 2, 4 or 8 bytes. With no count, there are far more than should be needed.
    Elements(u8),
    Null,
}
