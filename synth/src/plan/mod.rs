//! Every decision about an entry or sequence driver, as plain data.
//!
//! A plan is a table of [`Call`]s. An entry driver makes them in the fixed order of its [`Chain`]s, on objects held in
//! local variables. A sequence driver makes them in the order that its input gives, on objects picked from pools. Types
//! are C or C++ spellings: the planner has already decided what each means.

mod arg;
mod display;
mod schema;

pub use arg::*;

use fuzzwright_analyzer::api::Language;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub kind: DriverKind,
    pub language: Language,
    /// The functions that the driver exists to fuzz.
    pub entries: Vec<String>,
    pub calls: Vec<Call>,
    /// Made before anything else, for every input.
    pub init: Vec<CallId>,
    /// Made after everything else.
    pub shutdown: Vec<CallId>,
    /// An entry driver runs these in turn. A sequence driver has none.
    pub chains: Vec<Chain>,
    /// For a kind of object, the other kinds that it may be passed as.
    pub passes_as: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DriverKind {
    Entry,
    Sequence,
}

/// An index into [`Plan::calls`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallId(pub usize);

/// An index into [`Chain::slots`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SlotId(pub usize);

/// One way to call one function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Names the call in inputs, through its hash. The function's id, with a suffix if it is called in several ways.
    pub label: String,
    /// The function's id in contracts.
    pub function: String,
    pub symbol: String,
    pub callee: Callee,
    pub args: Vec<Arg>,
    /// The type in which the result is held, if the driver looks at it.
    pub result: Option<String>,
    pub product: Option<Product>,
    pub fails: Option<Test>,
    /// After a failure, the objects that were passed may only be released.
    pub fatal: bool,
    /// The call is made again for as long as its result passes this test.
    pub repeats: Option<Test>,
    /// The call may `longjmp` to a buffer inside this argument: the argument, and an expression with `{}` for it.
    pub jumps_inside: Option<(String, String)>,
    /// The call is made only if all of these hold.
    pub guards: Vec<Guard>,
    /// One of these functions must have succeeded on the first object.
    pub after: Vec<String>,
    /// None of these functions may have been called on the first object.
    pub not_after: Vec<String>,
    /// How many basic blocks it can reach.
    pub reach: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Callee {
    Function(String),
    /// Called on the first argument.
    Method(String),
    Constructor(String),
    /// No call at all: the expression for the address of a public global object.
    Global(String),
    /// Makes an object of a class that the driver defines, which lasts until the input ends.
    Subclass(Subclass),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subclass {
    pub name: String,
    pub base: String,
    pub methods: Vec<Override>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Override {
    pub returns: String,
    pub name: String,
    /// Their types.
    pub params: Vec<String>,
    pub is_const: bool,
    /// The expression that it returns, if any.
    pub answer: Option<String>,
}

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

/// A comparison of a call's result with a constant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    pub op: Op,
    /// A C expression.
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub left: Term,
    pub op: Op,
    pub right: Term,
    pub unsigned: bool,
}

/// A number that is known before the call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Term {
    Constant(i64),
    Arg(String),
    Field { arg: String, field: String },
    Call { callee: Callee, args: Vec<String> },
}

/// Calls in a fixed order, around one entry function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub entry: String,
    pub slots: Vec<Slot>,
    pub steps: Vec<Step>,
    /// The owned slots, in the order in which they are released.
    pub cleanup: Vec<SlotId>,
}

/// A variable that holds an object, or null until the object is made and after it is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    pub product: Product,
    /// The slot for [`ReleaseArg::Context`].
    pub context: Option<SlotId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub call: CallId,
    pub when: When,
    /// By argument. An object argument that is not listed is NULL.
    pub uses: BTreeMap<String, SlotId>,
    /// By argument, or [`RESULT`].
    pub makes: BTreeMap<String, SlotId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum When {
    /// The chain ends if the call fails.
    Always,
    /// Only if the input asks for it, and the objects that it needs are there.
    IfAsked,
    /// As [`When::IfAsked`], and then the step that would have made the same slot is left out.
    Instead,
    /// For each chunk of the document but the last, if the input asks for chunks.
    EachChunk,
}

/// Stands for the result where an argument's name is expected.
pub const RESULT: &str = "return";
/// The argument that limits a call that repeats. The space keeps it apart from parameters.
pub const ROUNDS: &str = "round limit";
pub const DEFAULT_ROUNDS: i64 = 256;
pub const MAX_ROUNDS: i64 = 8192;
/// The argument that gives the size of a chunk. The driver header has the same name.
pub const CHUNK_SIZE: &str = "chunk size";

impl Plan {
    pub fn call(&self, id: CallId) -> &Call {
        &self.calls[id.0]
    }

    pub fn ids(&self) -> impl Iterator<Item = CallId> + use<> {
        (0..self.calls.len()).map(CallId)
    }

    /// Whether the call runs at the start or the end of every input.
    pub fn is_stage(&self, id: CallId) -> bool {
        self.init.contains(&id) || self.shutdown.contains(&id)
    }

    /// The library functions that the driver calls.
    pub fn symbols(&self) -> Vec<String> {
        let mut symbols = BTreeSet::new();
        for call in &self.calls {
            symbols.insert(&call.symbol);
            for (_, product) in call.products() {
                if let Some(Release::Call { symbol, .. }) = &product.release {
                    symbols.insert(symbol);
                }
            }
        }
        symbols.into_iter().filter(|symbol| !symbol.is_empty()).cloned().collect()
    }

    pub fn extension(&self) -> &'static str {
        match self.language {
            Language::C => "c",
            Language::Cxx => "cc",
        }
    }

    /// Whether an object of one kind may be passed where another is wanted.
    pub fn fits(&self, kind: &str, wanted: &str) -> bool {
        fits(&self.passes_as, kind, wanted)
    }

    /// Whether the library is ever given a way to jump back to the driver.
    pub fn jumps(&self) -> bool {
        self.calls.iter().flat_map(Call::all_args).any(Arg::jumps)
    }
}

pub(crate) fn fits(passes_as: &BTreeMap<String, Vec<String>>, kind: &str, wanted: &str) -> bool {
    kind == wanted || passes_as.get(kind).is_some_and(|kinds| kinds.iter().any(|other| other == wanted))
}

impl Call {
    /// A call with no arguments, result or rules.
    pub fn new(function: &str, symbol: &str, callee: Callee) -> Self {
        Self {
            label: function.to_owned(),
            function: function.to_owned(),
            symbol: symbol.to_owned(),
            callee,
            args: Vec::new(),
            result: None,
            product: None,
            fails: None,
            fatal: false,
            repeats: None,
            jumps_inside: None,
            guards: Vec::new(),
            after: Vec::new(),
            not_after: Vec::new(),
            reach: 0,
        }
    }

    pub fn key(&self) -> u32 {
        fuzzwright_wire::input::call_key(&self.label)
    }

    /// The arguments, each followed by its fields.
    pub fn all_args(&self) -> Vec<&Arg> {
        fn visit<'a>(args: &'a [Arg], out: &mut Vec<&'a Arg>) {
            for arg in args {
                out.push(arg);
                visit(&arg.fields, out);
            }
        }
        let mut out = Vec::new();
        visit(&self.args, &mut out);
        out
    }

    pub fn arg(&self, name: &str) -> Option<&Arg> {
        self.all_args().into_iter().find(|arg| arg.name == name)
    }

    /// The objects that it takes.
    pub fn objects(&self) -> Vec<(&Arg, &Object)> {
        self.all_args().into_iter().filter_map(|arg| Some((arg, arg.object()?))).collect()
    }

    /// What it hands back, by argument or [`RESULT`].
    pub fn products(&self) -> Vec<(&str, &Product)> {
        let through_args = self.args.iter().filter_map(|arg| match &arg.value {
            Value::Out(Some(product)) | Value::Initialized(product) | Value::Holder { product, .. } => {
                Some((arg.name.as_str(), product))
            }
            Value::Object(Object { fate: Fate::Retained(product), .. }) => Some((arg.name.as_str(), &**product)),
            _ => None,
        });
        self.product.iter().map(|product| (RESULT, product)).chain(through_args).collect()
    }

    /// The products that are objects.
    pub fn made_objects(&self) -> Vec<(&str, &Product)> {
        self.products().into_iter().filter(|(_, product)| product.kind().is_some()).collect()
    }

    /// The first argument that takes a document.
    pub fn document(&self) -> Option<&Arg> {
        self.all_args().into_iter().find(|arg| arg.content() == Some(Content::Document))
    }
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

impl Op {
    pub fn symbol(self) -> &'static str {
        match self {
            Op::Eq => "==",
            Op::Ne => "!=",
            Op::Lt => "<",
            Op::Le => "<=",
            Op::Gt => ">",
            Op::Ge => ">=",
        }
    }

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
}

impl Term {
    /// The arguments that it is worked out from.
    pub fn args(&self) -> &[String] {
        match self {
            Term::Constant(_) => &[],
            Term::Arg(arg) | Term::Field { arg, .. } => std::slice::from_ref(arg),
            Term::Call { args, .. } => args,
        }
    }
}

impl Chain {
    /// Orders the owned slots for release: newest first, but nothing before a slot that depends on it.
    pub fn order_cleanup(&mut self, calls: &[Call]) {
        let mut needs = BTreeSet::new();
        for step in &self.steps {
            needs.extend(step.makes.values().flat_map(|made| step.uses.values().map(|used| (*made, *used))));
            for (arg, object) in calls[step.call.0].objects() {
                if let Fate::Kept(holder) | Fate::Moved(Some(holder)) = &object.fate {
                    needs.extend(step.uses.get(holder).copied().zip(step.uses.get(&arg.name).copied()));
                }
            }
        }
        let mut left: Vec<_> = (0..self.slots.len()).rev().map(SlotId).collect();
        self.cleanup.clear();
        while !left.is_empty() {
            let free = |slot: &SlotId| left.iter().all(|other| other == slot || !needs.contains(&(*other, *slot)));
            let next = left.remove(left.iter().position(free).unwrap_or(0));
            if self.slots[next.0].product.release.is_some() {
                self.cleanup.push(next);
            }
        }
    }
}
