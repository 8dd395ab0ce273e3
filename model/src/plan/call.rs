//! One call: its callee, its arguments, and the conditions around it.

use super::{Arg, Content, Fate, Number, Object, Pass, Product, RESULT, Release, Value};
pub use crate::contract::Operator;
use serde::{Deserialize, Serialize};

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
    /// The numbers that go up by one each time it is made again.
    #[serde(default)]
    pub advances: Vec<String>,
    /// The call may `longjmp` to a buffer inside this argument: the argument, and an expression with `{}` for it.
    pub jumps_inside: Option<(String, String)>,
    /// The call is made only if all of these hold.
    pub guards: Vec<Guard>,
    /// One of these functions must have succeeded on the first object.
    pub after: Vec<String>,
    /// None of these functions may have been called on the first object.
    pub not_after: Vec<String>,
    /// None of its objects may depend on another.
    pub unrelated: bool,
    /// Once it succeeds, its objects count as not having been through these functions.
    #[serde(default)]
    pub undoes: Vec<String>,
    /// It is skipped if an object that it keeps or takes holds its new holder already.
    #[serde(default)]
    pub acyclic: bool,
    /// The arguments that its products hold.
    #[serde(default)]
    pub held: Vec<String>,
    /// It is made for the first input only, and counts as made for the others.
    #[serde(default)]
    pub once: bool,
    #[serde(default)]
    pub inspection: Option<Inspection>,
    /// The input may have one of its allocations or transfers fail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fallible: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub echo: Option<Echo>,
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
    /// No call either: this field of the first argument.
    Field(String),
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

/// If the input asks for it, the string `arg` is what `getter` gives for the call's own `object`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    pub arg: String,
    pub object: String,
    pub getter: String,
}

/// A second call, made at once if the first succeeds. An object that does not pass it may only be released.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// The argument that holds the object, or [`RESULT`].
    pub of: String,
    /// The object, with the second call in the place of its release.
    pub by: Product,
    pub passes: Test,
}

impl Inspection {
    /// The name and the symbol of the function that is called.
    pub fn function(&self) -> (&str, &str) {
        match &self.by.release {
            Some(Release::Call { name, symbol, .. }) => (name, symbol),
            _ => ("", ""),
        }
    }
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
    Arithmetic(Box<Term>, Operator, Box<Term>),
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
            advances: Vec::new(),
            jumps_inside: None,
            guards: Vec::new(),
            after: Vec::new(),
            not_after: Vec::new(),
            unrelated: false,
            undoes: Vec::new(),
            acyclic: false,
            held: Vec::new(),
            once: false,
            inspection: None,
            fallible: false,
            echo: None,
            reach: 0,
        }
    }

    /// The conditions around it, as a person reads them.
    pub(super) fn write_rules(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        for guard in &self.guards {
            writeln!(f, "  only if {} {} {}", guard.left, guard.op.symbol(), guard.right)?;
        }
        for (words, test) in [("fails if", &self.fails), ("repeats while", &self.repeats)] {
            if let Some(test) = test {
                writeln!(f, "  {words} the result {} {}", test.op.symbol(), test.value)?;
            }
        }
        for (words, functions) in
            [("only after", &self.after), ("never after", &self.not_after), ("undoes", &self.undoes)]
        {
            if !functions.is_empty() {
                writeln!(f, "  {words} any of {}", functions.join(", "))?;
            }
        }
        if let Some(inspection @ Inspection { of, passes, .. }) = &self.inspection {
            writeln!(f, "  {of} is usable if {} {} {}", inspection.function().0, passes.op.symbol(), passes.value)?;
        }
        let rules = [
            (self.unrelated, "only on unrelated objects"),
            (self.acyclic, "never so as to close a cycle"),
            (self.once, "once in a process"),
            (self.fatal, "a failure is fatal"),
            (self.fallible, "an allocation may be made to fail"),
        ];
        rules.iter().filter(|(holds, _)| *holds).try_for_each(|(_, words)| writeln!(f, "  {words}"))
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

    /// Every number that is worked out before it: the sides of its guards, and the sizes of its blocks.
    pub fn terms(&self) -> Vec<&Term> {
        let mut terms: Vec<_> = self.guards.iter().flat_map(|guard| [&guard.left, &guard.right]).collect();
        for arg in self.all_args() {
            if let Value::Memory { extent: super::Extent::Product(factors), .. } = &arg.value {
                terms.extend(factors);
            }
            terms.extend(&arg.room);
        }
        terms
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

    /// Whether this product is there whenever the call succeeds. An out-parameter may be left empty.
    pub fn always_makes(&self, product: &str) -> bool {
        !matches!(self.arg(product).map(|arg| &arg.value), Some(Value::Out(_) | Value::Holder { .. }))
    }

    /// The numbers and pointers that it gives back, by argument or [`RESULT`], each with whether it is a pointer.
    pub fn answers(&self) -> Vec<(&str, bool)> {
        let result = self.result.as_ref().filter(|_| self.product.is_none()).map(|ty| (RESULT, ty));
        let written = self.args.iter().filter(|arg| match &arg.value {
            Value::Out(product) => product.as_ref().is_none_or(|product| !product.is_integer()),
            value => {
                matches!(value, Value::Number(Number::Any { .. }) | Value::LengthOf { .. }) && arg.pass == Pass::Address
            }
        });
        let is_real = |ty: &String| ty.ends_with("double") || ty.ends_with("float");
        let all =
            result.into_iter().chain(written.map(|arg| (arg.name.as_str(), &arg.ty))).filter(|(_, ty)| !is_real(ty));
        all.map(|(name, ty)| (name, ty.contains('*'))).collect()
    }

    /// The first argument that takes a document.
    pub fn document(&self) -> Option<&Arg> {
        self.all_args().into_iter().find(|arg| arg.content() == Some(Content::Document))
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
    pub fn args(&self) -> Vec<&String> {
        match self {
            Term::Constant(_) => Vec::new(),
            Term::Arg(arg) | Term::Field { arg, .. } => vec![arg],
            Term::Call { args, .. } => args.iter().collect(),
            Term::Arithmetic(left, _, right) => [left.args(), right.args()].concat(),
        }
    }

    /// The functions and macros that it calls.
    pub fn callees(&self) -> Vec<&Callee> {
        match self {
            Term::Constant(_) | Term::Arg(_) | Term::Field { .. } => Vec::new(),
            Term::Call { callee, .. } => vec![callee],
            Term::Arithmetic(left, _, right) => [left.callees(), right.callees()].concat(),
        }
    }
}
