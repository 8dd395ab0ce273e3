//! How a driver builds one argument.

use super::{Product, Term};
use crate::api::Constant;
pub use crate::contract::FileAction;
use serde::{Deserialize, Serialize};

/// An argument of a call, or a field of one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arg {
    /// The parameter's name, or `parameter.field`. Names the argument in inputs, through its hash.
    pub name: String,
    /// The type of the value that the driver builds.
    pub ty: String,
    pub pass: Pass,
    pub value: Value,
    /// The fields that are set before the call.
    pub fields: Vec<Arg>,
    /// Nothing supports this way of building it, so no `bug` may rest on it.
    pub guessed: bool,
    /// Whether the library frees or closes the memory or file, and when. For an object, see [`Arg::handover`].
    pub given_away: Option<Handover>,
    /// What the library leaves in it is released even if the call fails.
    pub survives_failure: bool,
    /// The size of a block that is larger than its content. The call is skipped if the content does not fit.
    #[serde(default)]
    pub room: Option<Term>,
}

/// When the library takes over memory, a file or an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Handover {
    OnSuccess,
    Always,
}

/// How the built value becomes the argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pass {
    Value,
    /// Among variadic arguments, where nothing converts it.
    Variadic,
    Address,
    Dereferenced,
    /// Dereferenced, as an rvalue.
    Moved,
    /// In a `unique_ptr` of this type.
    UniquePtr(String),
    /// In a `shared_ptr` of this type that does not own it.
    SharedPtr(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// A C expression.
    Fixed(String),
    Number(Number),
    /// A block of memory. With `or_null`, no content means NULL.
    Memory {
        content: Content,
        extent: Extent,
        or_null: bool,
    },
    /// The size of the named block, in units of so many bytes.
    LengthOf {
        block: String,
        unit: u64,
    },
    /// A pointer just past the named block.
    EndOf(String),
    /// A pointer into the named block.
    Inside(String),
    /// An offset that is at most the named block's size, in units of so many bytes.
    OffsetIn {
        block: String,
        unit: u64,
    },
    /// An array inside a struct.
    Array {
        terminated: bool,
    },
    /// A zeroed variable for the library to write to.
    Out(Option<Product>),
    /// An empty smart pointer of this class, on the heap, in which the library leaves an object.
    Holder {
        class: String,
        product: Product,
    },
    /// A struct on the heap, zero but for its fields.
    Struct,
    /// The same, which the call makes into an object.
    Initialized(Product),
    Object(Object),
    Callback(Callback),
    UserData,
    File {
        form: FileForm,
        content: Content,
    },
    JumpBuffer,
    /// A C++ object on the heap, of the class that `ty` points to.
    Class {
        class: String,
        from: ClassFrom,
        content: Content,
    },
    /// The length of the content, which is first copied to the room that a function lends.
    Commit {
        /// The function, which is given the named object and the length.
        lender: String,
        object: String,
        content: Content,
    },
}

/// Where the bytes of a block or a file come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// None: the library writes them.
    Blank,
    Argument,
    /// What the call is there to process. An entry driver passes the input's document by default.
    Document,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    /// As many whole elements as the content has, up to `most`.
    Exact { element: u64, most: u64 },
    /// Characters of this width, and a terminator.
    Terminated { width: u64 },
    /// A string that starts as one of these does. Other content picks one of them.
    Mode(Vec<String>),
    /// One string a line, in an array that ends with NULL. Its size is their number.
    Strings,
    /// As many elements as the input chooses, up to `most`.
    Capacity { element: u64, default: u64, most: u64 },
    /// The product of these, in bytes.
    Product(Vec<Term>),
    /// Far more than the library should need.
    Ample,
    /// Many pointers to ample rows.
    Rows,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Number {
    Any {
        default: i64,
        interesting: Vec<i64>,
    },
    Range {
        min: i64,
        max: i64,
        default: i64,
        interesting: Vec<i64>,
    },
    /// The first is the default.
    Choice(Vec<Constant>),
    Flags {
        flags: Vec<Constant>,
        default: i64,
    },
    Real {
        range: Option<(i64, i64)>,
        default: i64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub kind: String,
    /// The handle is an integer, not a pointer.
    pub integer: bool,
    pub nullable: bool,
    /// The call may change it.
    pub writes: bool,
    pub fate: Fate,
}

/// What becomes of an object. Holders are arguments of the same call; what a call makes depends on all of them anyway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Used,
    /// What was borrowed from it goes stale.
    Disturbed,
    /// It may only be released afterwards.
    Spent,
    /// It must outlive the holder.
    Kept(String),
    /// If the call succeeds, it belongs to the holder, or to the library.
    Moved(Option<String>),
    Destroyed,
    /// The caller gains another reference.
    Retained(Box<Product>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileForm {
    Path,
    Stream,
    Descriptor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ClassFrom {
    Nothing,
    /// A pointer to characters and their number.
    Characters,
    /// A `std::string`.
    String,
    /// A range of elements of this type.
    Elements(String),
    /// A range of C strings.
    Lines,
}

/// A function of the driver's own, for the library to call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Callback {
    /// What the library calls it: its type's name, or else the parameter's.
    pub name: String,
    /// `None` for `void`.
    pub returns: Option<String>,
    /// Each as a type and a name.
    pub params: Vec<(String, String)>,
    pub variadic: bool,
    pub does: Action,
    /// The parameters that it is given to own, each with the function that releases it.
    pub releases: Vec<(usize, String)>,
    /// The library's functions that it may call, each with those of its own parameters that it passes on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reenters: Vec<(String, Vec<usize>)>,
}

/// Indices count the callback's own parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Read {
        buffer: usize,
        length: Vec<usize>,
        reply: Acknowledgement,
    },
    Write {
        buffer: usize,
        length: Vec<usize>,
        reply: Acknowledgement,
    },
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
    Jump,
    /// Returns the one of these that the input chooses, or zero if there is none.
    Answer(Vec<i64>),
    /// As `Write`, into the file that the other callbacks read and seek in.
    Store {
        buffer: usize,
        length: Vec<usize>,
        reply: Acknowledgement,
    },
    /// Lends the rest of the file. It returns the address or the length, and leaves the other in `out`.
    Chunk {
        out: usize,
        returns_length: bool,
    },
    File {
        does: FileAction,
        reply: Acknowledgement,
    },
}

/// How a read or write callback says how much it moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Acknowledgement {
    Count,
    /// It cannot, so a short read jumps out.
    JumpIfShort,
    /// It cannot, so a short read is made up with zeros.
    ZerosIfShort,
    Status {
        ok: i64,
        failed: i64,
        count: Option<usize>,
    },
}

impl Arg {
    /// An argument that is passed as it is built, with no fields and no rules.
    pub fn new(name: String, ty: String, value: Value) -> Self {
        Self {
            name,
            ty,
            pass: Pass::Value,
            value,
            fields: Vec::new(),
            guessed: false,
            given_away: None,
            survives_failure: false,
            room: None,
        }
    }

    pub fn key(&self) -> u16 {
        fuzzwright_wire::input::arg_key(&self.name)
    }

    pub fn object(&self) -> Option<&Object> {
        match &self.value {
            Value::Object(object) => Some(object),
            _ => None,
        }
    }

    /// When the caller loses its object, if it does. Unless `given_away` says otherwise, a call that fails still destroys
    /// an object, but does not take one over.
    pub fn handover(&self) -> Option<Handover> {
        match self.object()?.fate {
            Fate::Destroyed => self.given_away.or(Some(Handover::Always)),
            Fate::Moved(_) => self.given_away.or(Some(Handover::OnSuccess)),
            _ => None,
        }
    }

    /// Whether it gives the library a way to jump back to the driver.
    pub fn jumps(&self) -> bool {
        match &self.value {
            Value::Callback(Callback { does, .. }) => {
                matches!(does, Action::Jump | Action::Read { reply: Acknowledgement::JumpIfShort, .. })
            }
            value => *value == Value::JumpBuffer,
        }
    }

    /// Where its bytes come from, if it has any.
    pub fn content(&self) -> Option<Content> {
        match &self.value {
            Value::Memory { content, .. }
            | Value::File { content, .. }
            | Value::Class { content, .. }
            | Value::Commit { content, .. } => Some(*content),
            Value::Array { .. } => Some(Content::Argument),
            Value::Callback(Callback { does: Action::Read { .. } | Action::Chunk { .. }, .. }) => {
                Some(Content::Document)
            }
            _ => None,
        }
    }

    /// Whether it brings bytes of the input to the call. Blank room for an output does not.
    pub fn carries_data(&self) -> bool {
        self.content().is_some_and(|content| content != Content::Blank)
    }

    /// For a callback that may call the library: the name of the number that says which function, from 1, and its range.
    pub fn reentry(&self) -> Option<(String, Number)> {
        let Value::Callback(Callback { reenters, .. }) = &self.value else { return None };
        let number = Number::Range { min: 0, max: reenters.len() as i64, default: 0, interesting: Vec::new() };
        (!reenters.is_empty()).then(|| (format!("{} calls", self.name), number))
    }

    /// The number that the input chooses for it, if there is one. An offset is also cut to fit its block.
    pub fn number(&self) -> Option<Number> {
        let up_to = |max: u64, default: u64| Number::Range {
            min: 0,
            max: max as i64,
            default: default as i64,
            interesting: Vec::new(),
        };
        match &self.value {
            Value::Number(number) => Some(number.clone()),
            Value::Memory { extent: Extent::Capacity { default, most, .. }, .. } => Some(up_to(*most, *default)),
            Value::Inside(_) | Value::OffsetIn { .. } => Some(up_to(4096, 0)),
            Value::Callback(Callback { does: Action::Answer(answers), .. }) if answers.len() > 1 => {
                Some(Number::Choice(answers.iter().map(|&value| Constant { name: value.to_string(), value }).collect()))
            }
            _ => None,
        }
    }
}

impl Value {
    /// The block of memory that this value follows from.
    pub fn block(&self) -> Option<&str> {
        match self {
            Value::LengthOf { block, .. }
            | Value::OffsetIn { block, .. }
            | Value::EndOf(block)
            | Value::Inside(block) => Some(block),
            _ => None,
        }
    }
}

impl Number {
    /// What a missing argument stands for, as inputs and traces hold it.
    pub fn default_bits(&self) -> i64 {
        match self {
            Number::Any { default, .. } | Number::Range { default, .. } | Number::Flags { default, .. } => *default,
            Number::Choice(choices) => choices.first().map_or(0, |choice| choice.value),
            Number::Real { default, .. } => (*default as f64).to_bits() as i64,
        }
    }
}

impl Fate {
    /// Whether the caller must own the object, and loses it.
    pub fn consumes(&self) -> bool {
        matches!(self, Fate::Moved(_) | Fate::Destroyed)
    }
}
