//! From a declaration and its contract to the ways a driver can call it.

mod echo;
mod products;
mod providers;
mod rules;
mod variadic;

pub use rules::handover;

use super::args::{Members, Parameter};
use super::types::*;
use crate::plan::{self, Arg, Call, Callee, Content, Extent, Made, Number, Pass, Release, ReleaseArg, Unwrap, Value};
use fuzzwright_analyzer::api::{Api, Declaration, Form, Language, Shape, Standard, Type};
use fuzzwright_analyzer::contract::*;
use fuzzwright_model::syntax::pointer_to;
use std::collections::{BTreeMap, BTreeSet};

/// Why a function cannot be called.
pub type Unusable = String;

pub struct Binder<'a> {
    pub api: &'a Api,
    pub contracts: &'a Contracts,
    /// How structs are filled: as the contracts say, or as one recorded call did.
    pub records: &'a BTreeMap<String, BTreeMap<String, Fact<Role>>>,
    /// Whether any function reports errors by `longjmp`.
    pub jumps: bool,
    has_shutdown: bool,
    declarations: BTreeMap<&'a str, &'a Declaration>,
    /// By kind, the destructor that its producers name.
    destructors: BTreeMap<&'a str, &'a String>,
    integer_kinds: BTreeSet<&'a str>,
    /// By kind, the destructor of each that no function hands out. Only a callback can be given one, and must release it.
    pub delivered: BTreeMap<&'a str, &'a str>,
}

fn value<T>(fact: &Option<Fact<T>>) -> Option<&T> {
    fact.as_ref().map(|fact| &fact.value)
}

impl<'a> Binder<'a> {
    pub fn new(api: &'a Api, contracts: &'a Contracts) -> Self {
        let declarations: BTreeMap<_, _> =
            api.functions.iter().map(|function| (function.id.as_str(), function)).collect();
        let (mut destructors, mut integer_kinds) = (BTreeMap::new(), BTreeSet::new());
        for (id, contract) in &contracts.functions {
            if let Some(Product::Object { kind, destructor: Some(destructor) }) = value(&contract.returns) {
                destructors.entry(kind.as_str()).or_insert(destructor);
            }
            for param in declarations.get(id.as_str()).map_or(&[][..], |function| &function.params) {
                match contract.params.get(&param.name).and_then(|param| value(&param.role)) {
                    Some(Role::Object(kind)) if is_scalar(&param.ty) => drop(integer_kinds.insert(kind.as_str())),
                    Some(Role::Out(Some(Product::Object { kind, destructor: Some(destructor) }))) => {
                        destructors.entry(kind.as_str()).or_insert(destructor);
                    }
                    _ => {}
                }
            }
        }
        let any = |test: fn(&FunctionContract) -> bool| contracts.functions.values().any(test);
        let jumps = any(|contract| contract.jumps.is_some());
        let restarts = |stage| {
            let repeatable = |contract: &FunctionContract| value(&contract.once) != Some(&true);
            contracts.functions.values().any(|contract| value(&contract.stage) == Some(&stage) && repeatable(contract))
        };
        let has_shutdown = restarts(Stage::Shutdown) && restarts(Stage::Init);
        let delivered = delivered(contracts, &declarations);
        Self {
            api,
            contracts,
            records: &contracts.records,
            jumps,
            has_shutdown,
            declarations,
            destructors,
            integer_kinds,
            delivered,
        }
    }

    pub fn declaration(&self, id: &str) -> Option<&'a Declaration> {
        self.declarations.get(id).copied()
    }

    pub fn is_pointer_kind(&self, kind: &str) -> bool {
        !self.integer_kinds.contains(kind)
    }

    pub fn stage(&self, id: &str) -> Option<Stage> {
        let contract = self.contracts.functions.get(id)?;
        value(&contract.stage).copied().or((value(&contract.once) == Some(&true)).then_some(Stage::Init))
    }

    /// One call, or one for each request of a variadic function.
    pub fn calls(&self, function: &Declaration) -> Result<Vec<Call>, Unusable> {
        let contract = self.contracts.functions.get(&function.id).ok_or("nothing is known about how to call it")?;
        self.calls_under(function, contract)
    }

    pub fn calls_under(&self, function: &Declaration, contract: &FunctionContract) -> Result<Vec<Call>, Unusable> {
        if let Some(reason) = value(&contract.exclude).filter(|reason| !reason.is_empty()) {
            return Err(reason.clone());
        }
        let members = self.members(function, contract)?;
        let callee = callee(function, self.api).ok_or("it runs when an object is deleted")?;
        let mut call = Call {
            product: self.result(function, contract, &members)?,
            fails: value(&contract.fails).and_then(|test| self.test(test, &function.returns)),
            fatal: value(&contract.fatal) == Some(&true),
            repeats: value(&contract.repeats).and_then(|test| self.test(test, &function.returns)),
            jumps_inside: match value(&contract.jumps) {
                Some(Jump::Inside { param, expression }) => Some((param.clone(), expression.clone())),
                _ => None,
            },
            after: value(&contract.after).cloned().unwrap_or_default(),
            not_after: value(&contract.not_after).cloned().unwrap_or_default(),
            unrelated: value(&contract.unrelated) == Some(&true),
            ..Call::new(&function.id, &function.symbol, callee)
        };
        for member in &members.all {
            match members.bind(member) {
                Ok(arg) => call.args.push(arg),
                Err(_) if member.param.has_default => break,
                Err(_) if member.nullable && is_pointer(&member.param.ty) => call.args.push(fixed(member, "NULL")),
                Err(why) => return Err(why),
            }
        }
        if call.fails.is_none() && call.product.as_ref().is_some_and(plan::Product::is_integer) {
            call.fails = self.test(&Test { op: Op::Lt, value: 0 }, &function.returns);
        }
        call.result = match &call.product {
            Some(product) => Some(product.ty.clone()),
            None => (call.fails.is_some() || call.repeats.is_some()).then(|| holder(&function.returns)),
        };
        let advancing = call.args.iter().zip(&members.all).filter(|(arg, member)| {
            matches!(arg.value, Value::Number(_)) && member.fact(|known| &known.advances) == Some(&true)
        });
        call.advances = advancing.map(|(arg, _)| arg.name.clone()).collect();
        // The driver asks for the room itself, just before the call.
        if members.all.iter().any(|member| matches!(member.role, Role::Commit(lender) if call.after.contains(lender))) {
            call.after.clear();
        }
        self.guard(&mut call, contract, &members)?;
        self.retain(&mut call, &members);
        self.rules(&mut call, function, contract, &members)?;
        self.outlive(&mut call, &members)?;
        settle(&mut call, &members);
        call.echo = self.echo(&call);
        variadic::variants(call, function, contract, &members)
    }

    fn members<'m>(
        &'m self,
        function: &'m Declaration,
        contract: &'m FunctionContract,
    ) -> Result<Members<'m>, Unusable> {
        let mut all = Vec::new();
        for param in &function.params {
            let known = contract.params.get(&param.name).and_then(|known| Some((known, known.role.as_ref()?)));
            let Some((known, role)) = known else {
                if param.has_default {
                    break;
                }
                return Err(format!("nothing is known about `{}`, of type `{}`", param.name, param.ty.spelling));
            };
            let fate = value(&known.fate);
            if fate == Some(&Fate::Kept(Holder::Global)) && matches!(role.value, Role::Object(_)) {
                return Err(format!("it keeps `{}` in a global, which would outlive the input", param.name));
            }
            all.push(Parameter {
                param,
                role: &role.value,
                guessed: role.source == Source::Guess,
                nullable: value(&known.nullable) == Some(&true) && !param.nonnull,
                fate,
                sets: value(&known.sets).map_or(&[], Vec::as_slice),
                known: Some(known),
            });
        }
        Ok(Members { binder: self, prefix: String::new(), all })
    }

    fn fits(&self, kind: &str, wanted: &str) -> bool {
        kind == wanted
            || self.contracts.passes_as.get(kind).is_some_and(|kinds| kinds.value.iter().any(|k| k == wanted))
    }

    fn test(&self, test: &Test, ty: &Type) -> Option<plan::Test> {
        let value = match &ty.shape {
            // A size is negative if its top bit is set.
            Shape::Int { bits: 64, signed: false, .. } if (test.op, test.value) == (Op::Lt, 0) => {
                return Some(plan::Test { op: plan::Op::Gt, value: "SIZE_MAX / 2".to_owned() });
            }
            _ if is_unsigned(ty) && test.value <= 0 && matches!(test.op, Op::Lt | Op::Ge) => return None,
            Shape::Pointer(_) if test.value == 0 && matches!(test.op, Op::Eq | Op::Ne) => "NULL".to_owned(),
            Shape::Enum(name) => match self.api.enums.get(name)?.iter().find(|constant| constant.value == test.value) {
                Some(constant) => constant.name.clone(),
                None => format!("({}){}", holder(ty), test.value),
            },
            Shape::Int { signed: false, .. } if test.value < 0 => format!("({}){}", holder(ty), test.value),
            Shape::Int { .. } | Shape::Bool => test.value.to_string(),
            _ => return None,
        };
        Some(plan::Test { op: op(test.op), value })
    }

    fn guard(&self, call: &mut Call, contract: &FunctionContract, members: &Members) -> Result<(), Unusable> {
        let unsigned = |term: &Term| match term {
            Term::Param(name) => members.all.iter().any(|member| {
                member.param.name == *name
                    && !matches!(member.param.ty.shape, Shape::Int { bits: ..64, .. })
                    && is_unsigned(&member.param.ty)
            }),
            _ => term.operation().is_some(),
        };
        for Relation { left, op: relation, right } in value(&contract.requires).into_iter().flatten() {
            let term = |term| members.term(term).ok_or("it has a precondition that a driver cannot check");
            let guard = plan::Guard {
                left: term(left)?,
                op: op(*relation),
                right: term(right)?,
                unsigned: unsigned(left) || unsigned(right),
            };
            call.guards.push(guard);
        }
        Ok(())
    }

    /// Memory that a global goes on pointing to must outlast the input, as only ample blocks do. There are two exceptions:
    /// the library is shut down after each input, or the call is a parser, which keeps no more than where it failed.
    fn outlive(&self, call: &mut Call, members: &Members) -> Result<(), Unusable> {
        if self.has_shutdown || !call.made_objects().is_empty() {
            return Ok(());
        }
        let kept = call
            .args
            .iter_mut()
            .zip(&members.all)
            .filter(|(_, member)| member.fate == Some(&Fate::Kept(Holder::Global)));
        for (arg, _) in kept {
            match &mut arg.value {
                Value::Memory {
                    extent:
                        extent @ (Extent::Exact { .. } | Extent::Terminated { .. } | Extent::Mode(_) | Extent::Ample),
                    ..
                } => *extent = Extent::Ample,
                Value::Callback(_) | Value::UserData | Value::Fixed(_) | Value::JumpBuffer => {}
                _ => return Err(format!("it keeps `{}` in a global, which would outlive the input", arg.name)),
            }
        }
        Ok(())
    }

    /// A call that adds a reference makes one more thing to release, unless its result already stands for that.
    fn retain(&self, call: &mut Call, members: &Members) {
        for (arg, member) in call.args.iter_mut().zip(&members.all) {
            let Value::Object(object) = &mut arg.value else { continue };
            let returned = call.product.as_ref().filter(|product| product.kind() == Some(&object.kind));
            let Some(destructor) = self.destructors.get(object.kind.as_str()) else { continue };
            let reference = Product::Object { kind: object.kind.clone(), destructor: Some((*destructor).clone()) };
            if member.fate == Some(&Fate::Retained)
                && arg.pass == Pass::Value
                && let Some(product) = self.product(&reference, &member.param.ty, members)
            {
                object.fate = plan::Fate::Retained(Box::new(product));
                if returned.is_some() {
                    call.product = None;
                    call.result = call.result.take().filter(|_| call.fails.is_some() || call.repeats.is_some());
                }
            }
        }
    }
}

fn delivered<'a>(
    contracts: &'a Contracts,
    declarations: &BTreeMap<&str, &'a Declaration>,
) -> BTreeMap<&'a str, &'a str> {
    let (mut destructors, mut made) = (BTreeMap::new(), BTreeSet::new());
    for (id, contract) in &contracts.functions {
        if let Some(Product::Object { kind, .. }) = value(&contract.returns) {
            made.insert(kind.as_str());
        }
        let plain = declarations.get(id.as_str()).filter(|function| function.form == Form::Function);
        let alone = plain.filter(|function| {
            contract.exclude.is_none() && matches!(&function.params[..], [only] if depth(&only.ty) == 1)
        });
        for param in contract.params.values() {
            match (value(&param.role), value(&param.fate), alone) {
                (Some(Role::Out(Some(Product::Object { kind, .. })) | Role::Initialized { kind, .. }), ..) => {
                    made.insert(kind);
                }
                (Some(Role::Object(kind)), Some(Fate::Destroyed), Some(function)) => {
                    destructors.entry(kind.as_str()).or_insert(function.name.as_str());
                }
                _ => {}
            }
        }
    }
    destructors.retain(|kind, _| !made.contains(kind));
    destructors
}

pub fn callee(function: &Declaration, api: &Api) -> Option<Callee> {
    let hidden =
        || function.name == function.symbol && api.macros.iter().any(|m| m.params.is_some() && m.name == function.name);
    match &function.form {
        // Parentheses reach the function behind a macro of the same name.
        Form::Function if hidden() => Some(Callee::Function(format!("({})", function.name))),
        Form::Function => Some(Callee::Function(function.name.clone())),
        Form::Method { .. } => Some(Callee::Method(function.name.clone())),
        Form::Constructor { class } => Some(Callee::Constructor(class.clone())),
        Form::Destructor { .. } => None,
    }
}

fn op(op: Op) -> plan::Op {
    match op {
        Op::Eq => plan::Op::Eq,
        Op::Ne => plan::Op::Ne,
        Op::Lt => plan::Op::Lt,
        Op::Le => plan::Op::Le,
        Op::Gt => plan::Op::Gt,
        Op::Ge => plan::Op::Ge,
    }
}

fn plain(name: String, ty: &str, value: Value) -> Arg {
    Arg::new(name, ty.to_owned(), value)
}

fn fixed(member: &Parameter, expression: &str) -> Arg {
    plain(member.param.name.clone(), &holder(&member.param.ty), Value::Fixed(expression.to_owned()))
}

/// Visits each argument and field.
pub fn each_arg(args: &mut [Arg], visit: &mut impl FnMut(&mut Arg)) {
    for arg in args {
        visit(arg);
        each_arg(&mut arg.fields, visit);
    }
}

pub fn set_content(arg: &mut Arg, to: Content) {
    if let Value::Memory { content, .. }
    | Value::File { content, .. }
    | Value::Class { content, .. }
    | Value::Commit { content, .. } = &mut arg.value
    {
        *content = to;
    }
}

/// The decisions that need the whole call: which argument is the document, and which objects cannot be NULL after all.
fn settle(call: &mut Call, members: &Members) {
    let mut needed: BTreeSet<String> = call.terms().into_iter().flat_map(plan::Term::args).cloned().collect();
    needed.extend(call.jumps_inside.iter().map(|(arg, _)| arg.clone()));
    // Nearly every call does nothing without its first object, so it may as well wait for one.
    let makes = !call.made_objects().is_empty();
    needed.extend(members.all.first().filter(|_| !makes).map(|first| first.param.name.clone()));
    for arg in call.all_args() {
        if let Some(plan::Fate::Kept(holder) | plan::Fate::Moved(Some(holder))) =
            arg.object().map(|object| &object.fate)
        {
            needed.insert(holder.clone());
        }
        if let Value::Commit { object, .. } = &arg.value {
            needed.insert(object.clone());
        }
    }
    let rank = |arg: &Arg| match (&arg.value, arg.content()?) {
        (_, Content::Blank) | (Value::Array { .. } | Value::Memory { extent: Extent::Mode(_), .. }, _) => None,
        (Value::Callback(_) | Value::Commit { .. }, _)
        | (Value::Memory { extent: Extent::Exact { element: 1, .. }, .. }, _) => Some(0),
        (Value::File { .. }, _) => Some(1),
        (Value::Class { .. }, _) => Some(if arg.pass == Pass::Value { 6 } else { 2 }),
        (Value::Memory { extent: Extent::Terminated { .. }, .. }, _) => {
            Some(if arg.name.contains('.') { 5 } else { 3 })
        }
        _ => Some(4),
    };
    let ranked = call.all_args().into_iter().filter_map(|arg| Some((rank(arg)?, arg.name.clone())));
    let document = ranked.min_by_key(|(rank, _)| *rank).map(|(_, name)| name);
    each_arg(&mut call.args, &mut |arg| {
        if let Value::Object(object) = &mut arg.value {
            object.nullable &= !needed.contains(&arg.name);
        }
        if Some(&arg.name) == document.as_ref() {
            set_content(arg, Content::Document);
            // A test of the main data for NULL is nearly always a refusal, and blank data takes the call further.
            if let Value::Memory { extent: Extent::Ample | Extent::Product(_), or_null, .. } = &mut arg.value {
                *or_null = false;
            }
        }
    });
    let numbers: Vec<_> = call
        .args
        .iter()
        .filter(|arg| matches!(arg.value, Value::Out(None) | Value::LengthOf { .. } | Value::Number(_)))
        .map(|arg| arg.name.clone())
        .collect();
    let counts = call.result.is_some() && call.product.is_none();
    let outs = call
        .args
        .iter_mut()
        .filter_map(|arg| if let Value::Out(product) = &mut arg.value { product.as_mut() } else { None });
    for product in outs.chain(&mut call.product) {
        if let Made::Data { length, .. } = &mut product.what {
            *length = length.take().filter(|length| numbers.contains(length) || (length == plan::RESULT && counts));
        }
    }
}
