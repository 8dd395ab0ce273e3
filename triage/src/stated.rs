//! What the user's hints and the library's documentation state, which no lesson may explain away.
//!
//! A statement of which values or sizes are legal points at the library. Any other may be incomplete, or blamed by mistake.

use super::Lesson;
use super::lab::{Failure, Fault, Lab};
use fuzzwright_model::contract::{Domain, Fact, Role, Size, Source};
use fuzzwright_model::plan::{Arg, Call, Extent, Term, Value};
use fuzzwright_model::verify;

pub struct Statement {
    pub text: String,
    /// It says exactly what a caller may give, and the failing call kept to that.
    pub firm: bool,
}

/// The statement that a lesson would contradict.
pub fn against(lab: &Lab, failure: &Failure, lesson: &Lesson) -> Option<Statement> {
    let overrun = lab.culprit(failure).filter(|_| failure.fault == Fault::OutOfBounds);
    let size = overrun.filter(|culprit| !is_about_other_arguments(lesson, &sizing(culprit.call, culprit.arg)));
    let size = size.and_then(|culprit| {
        let fact = lab.role(culprit.call, culprit.arg).filter(|fact| binds(fact) && !is_open(&fact.value))?;
        Some(quote(fact, &format!("the role of `{}`", culprit.arg.name), is_exact(&fact.value)))
    });
    let recorded = || {
        let forbids = !verify::against_recorded(lab.case.contracts, &lesson.contracts).is_empty();
        forbids.then(|| Statement { text: "the library's own tests make such a call".to_owned(), firm: false })
    };
    size.or_else(|| limited_value(lab, lesson)).or_else(recorded).or_else(|| {
        let key = lab.case.contracts.hint_against(&lesson.contracts)?;
        Some(Statement { text: format!("a hint gives `{key}`"), firm: false })
    })
}

pub fn by_user<T>(fact: Option<&Fact<T>>) -> Option<&T> {
    fact.filter(|fact| fact.source == Source::User).map(|fact| &fact.value)
}

/// A comment that only calls something a string or a buffer has not said how much of it is needed.
fn binds(fact: &Fact<Role>) -> bool {
    fact.source == Source::User || (fact.source == Source::Documentation && is_exact(&fact.value))
}

fn quote<T>(fact: &Fact<T>, what: &str, firm: bool) -> Statement {
    let text = match fact.evidence.as_ref().filter(|_| fact.source == Source::Documentation) {
        Some(sentence) => format!("the documentation gives {what} ({sentence})"),
        None => format!("a hint gives {what}"),
    };
    Statement { text, firm }
}

fn is_open(role: &Role) -> bool {
    matches!(role, Role::Buffer(Size::Unknown) | Role::Output(Size::Unknown) | Role::Rows(_))
}

/// Whether a role says exactly which values, or how much memory, a caller may give.
fn is_exact(role: &Role) -> bool {
    match role {
        Role::Buffer(size) | Role::Output(size) => *size != Size::Unknown,
        Role::Number(values) => values.domain != Domain::Any,
        _ => false,
    }
}

/// The statement that allows a number, or a NULL, which the lesson would forbid.
fn limited_value(lab: &Lab, lesson: &Lesson) -> Option<Statement> {
    let (known, taught) = (lab.case.contracts, &lesson.contracts);
    let values = |name: &str, old: Option<&Fact<Role>>| {
        let old = old.filter(|old| binds(old) && is_exact(&old.value))?;
        // "At least 1" leaves the other end to the caller's good sense.
        let open =
            matches!(&old.value, Role::Number(values) if matches!(values.domain, Domain::Range { max: 4096.., .. }));
        (old.source == Source::User || !open).then(|| quote(old, &format!("the values of `{name}`"), true))
    };
    let mut params = taught.functions.iter().flat_map(|(id, new)| new.params.iter().map(move |param| (id, param)));
    let mut fields = taught.records.iter().flat_map(|(record, new)| new.keys().map(move |field| (record, field)));
    let of_param = params.find_map(|(id, (name, new))| {
        let old = known.functions.get(id)?.params.get(name)?;
        let allows_null =
            |fact: &&Fact<bool>| fact.value && matches!(fact.source, Source::User | Source::Documentation);
        let null = old.nullable.as_ref().filter(allows_null).filter(|_| new.nullable.is_some());
        let null = null.map(|fact| quote(fact, &format!("NULL for `{name}`"), fact.source == Source::User));
        new.role.as_ref().and_then(|_| values(name, old.role.as_ref())).or(null)
    });
    of_param.or_else(|| fields.find_map(|(record, field)| values(field, known.records.get(record)?.get(field))))
}

/// A block, and the arguments that its size is given by or worked out from.
fn sizing<'a>(call: &'a Call, block: &'a Arg) -> Vec<&'a str> {
    let terms = match &block.value {
        Value::Memory { extent: Extent::Product(terms), .. } => &terms[..],
        _ => &[],
    };
    let is_length =
        |arg: &&Arg| matches!(&arg.value, Value::LengthOf { block: of, .. } | Value::EndOf(of) if *of == block.name);
    let args = call.all_args().into_iter().filter(is_length).chain([block]).map(|arg| &arg.name);
    let fields = terms.iter().filter_map(|term| if let Term::Field { field, .. } = term { Some(field) } else { None });
    let names = args.chain(terms.iter().flat_map(Term::args)).chain(fields);
    names.filter_map(|name| name.rsplit('.').next()).collect()
}

/// Whether the lesson gives a role to some parameter or field, and to none of these.
pub fn is_about_other_arguments(lesson: &Lesson, names: &[&str]) -> bool {
    let params = lesson.contracts.functions.values().flat_map(|function| &function.params);
    let params = params.filter(|(_, param)| param.role.is_some()).map(|(name, _)| name);
    let taught: Vec<_> = params.chain(lesson.contracts.records.values().flat_map(|fields| fields.keys())).collect();
    !taught.is_empty() && taught.iter().all(|name| !names.contains(&name.as_str()))
}
