//! Writes a hypothesis: a patch to the contracts, and what should follow if it is right.

use super::Lesson;
use super::gate::{Hypothesis, Prediction};
use super::lab::Lab;
use fuzzwright_model::api::{Shape, Type};
use fuzzwright_model::contract::*;
use fuzzwright_model::plan::{Arg, Call, RESULT};
use fuzzwright_wire::input::Input;

impl Lesson {
    /// The functions that a rebuilt driver is known to call differently. A lesson about a struct's field names none itself.
    pub fn changed_functions(&self) -> Vec<String> {
        let fills_struct = (!self.contracts.records.is_empty()).then_some(&self.function);
        self.contracts.functions.keys().chain(fills_struct).cloned().collect()
    }
}

/// A hypothesis in the making.
pub struct Teacher<'l> {
    known: &'l Contracts,
    api: &'l fuzzwright_model::api::Api,
    lesson: Lesson,
    supported: bool,
    predictions: Vec<(Input, Prediction)>,
}

impl<'a> Lab<'_, 'a> {
    pub fn propose(&self, rule: &'static str, call: &Call, evidence: String) -> Teacher<'a> {
        let (function, kind) = (call.function.clone(), String::new());
        let lesson = Lesson { rule, function, kind, evidence, contracts: Contracts::default() };
        Teacher {
            known: self.case.contracts,
            api: &self.case.library.api,
            lesson,
            supported: true,
            predictions: Vec::new(),
        }
    }

    /// The functions that take an object of this kind.
    pub fn functions_on(&self, kind: &str) -> impl Iterator<Item = (&'a String, &'a FunctionContract)> {
        let takes = move |param: &ParamContract| matches!(&param.role, Some(Fact { value: Role::Object(it), .. }) if it == kind);
        self.case.contracts.functions.iter().filter(move |(_, contract)| contract.params.values().any(takes))
    }

    /// Whether a type, the code or a statement lists the values of an argument, and not only its name.
    pub fn is_declared_value(&self, call: &Call, arg: &Arg) -> bool {
        let is_listed = |role: &Fact<Role>| match &role.value {
            Role::Number(Values { domain: Domain::Choice(_) | Domain::Flags(_), .. }) => role.source.is_evidence(),
            Role::Number(Values { domain: Domain::Range { .. }, .. }) => role.is_firm(),
            _ => false,
        };
        self.declared(call, arg).is_some_and(|ty| matches!(ty.shape, Shape::Enum(_)))
            || self.role(call, arg).is_some_and(is_listed)
    }

    /// What is known of a parameter. Fields and variadic arguments have no contract of their own.
    pub fn param(&self, call: &Call, arg: &Arg) -> Option<&ParamContract> {
        self.case.contracts.functions.get(&call.function)?.params.get(&arg.name)
    }

    /// The fact that says what an argument or field is for.
    pub fn role(&self, call: &Call, arg: &Arg) -> Option<&Fact<Role>> {
        match field_of(&self.case.library.api, &call.function, &arg.name) {
            Some((record, field)) => self.case.contracts.records.get(record)?.get(field),
            None => self.param(call, arg)?.role.as_ref(),
        }
    }

    /// The declared type of a parameter.
    pub fn declared(&self, call: &Call, arg: &Arg) -> Option<&Type> {
        let function = self.case.library.api.function(&call.function)?;
        function.params.iter().find(|param| param.name == arg.name).map(|param| &param.ty)
    }
}

/// For an argument named `parameter.field`, the record and the field.
fn field_of<'a, 'n>(api: &'a fuzzwright_model::api::Api, function: &str, path: &'n str) -> Option<(&'a str, &'n str)> {
    let (owners, field) = path.rsplit_once('.')?;
    let (mut members, mut record) = (&api.function(function)?.params, "");
    for owner in owners.split('.') {
        let mut ty = &members.iter().find(|member| member.name == owner)?.ty;
        while let Shape::Pointer(to) | Shape::Reference { to, .. } | Shape::Array { of: to, .. } = &ty.shape {
            ty = to;
        }
        let Shape::Record(name) = &ty.shape else { return None };
        (members, record) = (&api.records.get(name)?.fields, name);
    }
    Some((record, field))
}

impl Teacher<'_> {
    fn fact<T>(&self, value: T) -> Fact<T> {
        Fact::because(value, Source::Experiment, &self.lesson.evidence)
    }

    fn known(&self) -> Option<&FunctionContract> {
        self.known.functions.get(&self.lesson.function)
    }

    fn function(&mut self) -> &mut FunctionContract {
        self.lesson.contracts.functions.entry(self.lesson.function.clone()).or_default()
    }

    /// Fields and variadic arguments have no contract of their own.
    fn param(&mut self, arg: &str) -> Option<&mut ParamContract> {
        self.known()?.params.get(arg)?;
        Some(self.function().params.entry(arg.to_owned()).or_default())
    }

    pub fn role(mut self, arg: &str, role: Role) -> Self {
        let fact = self.fact(role);
        if let Some((record, field)) = field_of(self.api, &self.lesson.function, arg) {
            self.lesson.contracts.records.entry(record.to_owned()).or_default().insert(field.to_owned(), fact);
        } else if let Some(param) = self.param(arg) {
            param.role = Some(fact);
        }
        self
    }

    pub fn range(self, arg: &str, min: i64, max: i64, default: i64) -> Self {
        let values = Values {
            domain: Domain::Range { min, max },
            default: default.clamp(min, max.max(min)),
            compared: Vec::new(),
        };
        self.role(arg, Role::Number(values))
    }

    pub fn fate(mut self, arg: &str, fate: Fate) -> Self {
        let fact = self.fact(fate);
        self.param(arg).into_iter().for_each(|param| param.fate = Some(fact.clone()));
        self
    }

    /// The caller keeps what was thought to be taken over.
    pub fn not_taken(self, arg: &str) -> Self {
        let holder = match self.known().and_then(|known| known.params.get(arg)?.fate.clone()).map(|fact| fact.value) {
            Some(Fate::Moved(holder)) => holder,
            _ => Holder::Result,
        };
        self.fate(arg, Fate::Kept(holder))
    }

    pub fn not_null(mut self, arg: &str) -> Self {
        let fact = self.fact(false);
        self.param(arg).into_iter().for_each(|param| param.nullable = Some(fact.clone()));
        self
    }

    pub fn survives_failure(mut self, arg: &str, survives: bool) -> Self {
        let fact = self.fact(survives);
        self.param(arg).into_iter().for_each(|param| param.survives_failure = Some(fact.clone()));
        self
    }

    /// Changes what the call hands back through an argument or its result.
    pub fn product(mut self, through: &str, change: impl FnOnce(Option<Product>) -> Option<Product>) -> Self {
        let role = self.known().and_then(|known| known.params.get(through)?.role.clone()).map(|fact| fact.value);
        match role {
            Some(Role::Out(product)) => self.role(through, Role::Out(change(product))),
            Some(Role::Initialized { kind, destructor }) => match change(Some(Product::Object { kind, destructor })) {
                Some(Product::Object { kind, destructor }) => {
                    self.role(through, Role::Initialized { kind, destructor })
                }
                _ => self,
            },
            None if through == RESULT => {
                let product = change(self.known().and_then(|known| known.returns.clone()).map(|fact| fact.value));
                self.function().returns = product.map(|product| self.fact(product));
                self
            }
            _ => self.exclude(),
        }
    }

    /// Whether it is known by now that the caller releases what comes back this way.
    pub fn releases(&self, through: &str) -> bool {
        let product = self.known().and_then(|known| match known.params.get(through) {
            None => known.returns.as_ref().map(|fact| &fact.value),
            Some(ParamContract { role: Some(Fact { value: Role::Out(product), .. }), .. }) => product.as_ref(),
            Some(_) => None,
        });
        matches!(product, Some(Product::Object { destructor: Some(_), .. } | Product::Data { destructor: Some(_), .. }))
    }

    pub fn released_by(self, through: &str, release: Option<String>) -> Self {
        self.product(through, |product| match product {
            Some(Product::Object { kind, .. }) => Some(Product::Object { kind, destructor: release }),
            Some(Product::Data { length, terminated, .. }) => {
                Some(Product::Data { length, terminated, destructor: release })
            }
            None => Some(Product::Data { length: None, terminated: false, destructor: release }),
        })
    }

    pub fn fatal(mut self) -> Self {
        self.function().fatal = Some(self.fact(true));
        self
    }

    pub fn unrelated(mut self) -> Self {
        self.function().unrelated = Some(self.fact(true));
        self
    }

    pub fn after(mut self, function: &str, earlier: Vec<String>) -> Self {
        let fact = self.fact(earlier);
        self.lesson.contracts.functions.entry(function.to_owned()).or_default().after = Some(fact);
        self
    }

    pub fn not_after<'f>(mut self, functions: impl IntoIterator<Item = &'f str>) -> Self {
        let mut all = self.known().and_then(|known| known.not_after.clone()).map(|fact| fact.value).unwrap_or_default();
        for function in functions {
            if !all.iter().any(|other| other == function) {
                all.push(function.to_owned());
            }
        }
        self.function().not_after = Some(self.fact(all));
        self
    }

    pub fn at_least(self, arg: &str, min: i64) -> Self {
        let relation = Relation { left: Term::Param(arg.to_owned()), op: Op::Ge, right: Term::Constant(min) };
        if arg.contains('.') { self } else { self.requires(relation) }
    }

    pub fn requires(mut self, relation: Relation) -> Self {
        let mut all = self.known().and_then(|known| known.requires.clone()).map(|fact| fact.value).unwrap_or_default();
        all.retain(|other| *other != relation);
        all.push(relation);
        self.function().requires = Some(self.fact(all));
        self
    }

    /// The last resort.
    pub fn exclude(mut self) -> Self {
        let reason = format!("no legal way to call it was found: {}", self.lesson.evidence);
        self.function().exclude = Some(Fact::new(reason, Source::Experiment));
        self
    }

    /// It is right only if this input does as predicted.
    pub fn predicts(mut self, input: Input, prediction: Prediction) -> Self {
        self.predictions.push((input, prediction));
        self
    }

    /// Nothing speaks for it but that it might be so.
    pub fn unsupported(mut self) -> Self {
        self.supported = false;
        self
    }

    pub fn done(self) -> Hypothesis {
        Hypothesis { lesson: self.lesson, supported: self.supported, predictions: self.predictions }
    }

    pub fn all(teachers: impl IntoIterator<Item = Self>) -> Vec<Hypothesis> {
        teachers.into_iter().map(Self::done).collect()
    }
}
