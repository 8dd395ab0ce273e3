//! Keeps a lesson from contradicting the user.
//!
//! No lesson replaces a hint, so one that tried would explain the same failure away for ever, with no change to the driver.
//! The failure is a finding instead. A hint that says which values are legal points at the library. Any other may be
//! incomplete, or blamed by mistake, so the lesson becomes a doubt.

use super::lab::{Failure, Fault, Lab};
use super::{Evidence, Lesson, memory};
use fuzzwright_analyzer::contract::{Domain, Fact, Role, Size, Source};
use fuzzwright_synth::plan::{Arg, Call, Extent, Term, Value};

/// The lesson, if the hints allow it. Otherwise `evidence` records why they do not.
pub fn admit(lab: &Lab, failure: &Failure, lesson: Lesson, evidence: &mut Evidence) -> Option<Lesson> {
    let overrun = memory::culprit(lab, failure).filter(|_| failure.fault == Fault::OutOfBounds);
    let stated = overrun.and_then(|culprit| Some((stated_role(lab, culprit.call, culprit.arg)?, culprit)));
    let (hint, firm) = match (stated, lab.bench.contracts.hint_against(&lesson.contracts)) {
        (Some((role, culprit)), _) if !is_about_other_arguments(&lesson, &sizing(culprit.call, culprit.arg)) => {
            (format!("the role of `{}`", culprit.arg.name), is_firm(role))
        }
        (_, Some(key)) => (format!("`{key}`"), limits_stated_values(lab, &lesson)),
        // Whatever else is blamed after the true cause was ruled out, such as the whole function, is blamed wrongly.
        _ => return (!evidence.hinted || is_about_other_arguments(&lesson, &[])).then_some(lesson),
    };
    if !std::mem::replace(&mut evidence.hinted, true) {
        evidence.breaks_a_hint = firm;
        let doubt = format!("a hint gives {hint}, but it may be misuse of `{}`: {}", lesson.function, lesson.evidence);
        evidence.doubts.extend((!firm).then_some(doubt));
    }
    None
}

/// The role that the user gave an argument, unless it leaves the size open.
fn stated_role<'l>(lab: &'l Lab, call: &Call, arg: &Arg) -> Option<&'l Role> {
    let is_open =
        |role: &&Role| matches!(role, Role::Buffer(Size::Unknown) | Role::Output(Size::Unknown) | Role::Rows(_));
    stated(lab.role(call, arg)).filter(|role| !is_open(role))
}

pub fn stated<T>(fact: Option<&Fact<T>>) -> Option<&T> {
    fact.filter(|fact| fact.source == Source::User).map(|fact| &fact.value)
}

/// Whether a role says exactly which values, or how much memory, a caller may give.
fn is_firm(role: &Role) -> bool {
    match role {
        Role::Buffer(size) | Role::Output(size) => *size != Size::Unknown,
        Role::Number(values) => values.domain != Domain::Any,
        _ => false,
    }
}

/// Whether the lesson would forbid a number, or a NULL, that a hint allows.
fn limits_stated_values(lab: &Lab, lesson: &Lesson) -> bool {
    let (known, taught) = (lab.bench.contracts, &lesson.contracts);
    let params = taught.functions.iter().any(|(id, function)| {
        function.params.iter().any(|(name, new)| {
            known.functions.get(id).and_then(|function| function.params.get(name)).is_some_and(|old| {
                (new.role.is_some() && stated(old.role.as_ref()).is_some_and(is_firm))
                    || (new.nullable.is_some() && stated(old.nullable.as_ref()) == Some(&true))
            })
        })
    });
    let mut fields =
        taught.records.iter().flat_map(|(name, new)| new.keys().map(|key| known.records.get(name)?.get(key)));
    params || fields.any(|old| stated(old).is_some_and(is_firm))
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
fn is_about_other_arguments(lesson: &Lesson, names: &[&str]) -> bool {
    let params = lesson.contracts.functions.values().flat_map(|function| &function.params);
    let params = params.filter(|(_, param)| param.role.is_some()).map(|(name, _)| name);
    let taught: Vec<_> = params.chain(lesson.contracts.records.values().flat_map(|fields| fields.keys())).collect();
    !taught.is_empty() && taught.iter().all(|name| !names.contains(&name.as_str()))
}
