//! What a call hands back, and how it is released.

use serde::{Deserialize, Serialize};

/// Something that a call hands back, as its result or through an argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    pub what: Made,
    /// The pointer or integer type that holds it.
    pub ty: String,
    /// How to get that from the function's result.
    pub unwrap: Unwrap,
    /// `None` if it is borrowed.
    pub release: Option<Release>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Made {
    Object {
        kind: String,
        integer: bool,
        read_only: bool,
    },
    /// Released at once. `length` is the argument that holds its size, or `return`.
    Data {
        length: Option<String>,
        terminated: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unwrap {
    Itself,
    /// The result is a reference.
    Address,
    /// The result is an object of this class, by value.
    Boxed(String),
    /// The same, but it only points into other objects. It is borrowed from them, and deleted when the input ends.
    View(String),
    UniquePtr,
    /// The result is a `shared_ptr` of this type, which is kept until the input ends.
    SharedPtr(String),
}

/// How an owned product is given up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Release {
    Free,
    Delete,
    /// `symbol` is empty if `name` is a function-pointer variable.
    Call {
        name: String,
        symbol: String,
        args: Vec<ReleaseArg>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReleaseArg {
    /// The object, converted to this type, or the address of that.
    Object {
        ty: String,
        by_address: bool,
    },
    /// The object that the producer got as this argument.
    Context {
        arg: String,
        ty: String,
    },
    Fixed(String),
}

impl Product {
    pub fn kind(&self) -> Option<&str> {
        match &self.what {
            Made::Object { kind, .. } => Some(kind),
            Made::Data { .. } => None,
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.what, Made::Object { integer: true, .. })
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self.what, Made::Object { read_only: true, .. })
    }

    /// The producer's argument that its release needs too.
    pub fn context(&self) -> Option<&str> {
        let Some(Release::Call { args, .. }) = &self.release else { return None };
        args.iter().find_map(|arg| match arg {
            ReleaseArg::Context { arg, .. } => Some(arg.as_str()),
            _ => None,
        })
    }
}
