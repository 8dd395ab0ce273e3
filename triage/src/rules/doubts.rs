//! Steps of a failing program that nobody vouches for, although no contract is known to forbid them.

use super::{lifetime, producers};
use crate::gate::Doubt;
use crate::lab::{Failure, Fault, Lab, preparations, unusual};
use fuzzwright_model::api::{Origin, Shape};
use fuzzwright_model::contract::{Contracts, Product, Role, Source};
use fuzzwright_model::crash::Place;
use fuzzwright_model::library::Function;
use fuzzwright_model::plan::{Action, Arg, Callback, Callee, Extent, Number, Release, SlotId, Value, When};
use fuzzwright_model::trace::Executed;
use fuzzwright_model::words;
use std::collections::BTreeSet;

/// Gives the subject of the doubt, and the doubt in words.
type Rule = fn(&Lab, &Failure) -> Option<(String, String)>;

const RULES: [(&str, Rule); 11] = [
    ("outside-the-library", outside_the_library),
    ("warned-of", warned_of),
    ("unread-obligation", unread_obligation),
    ("maybe-internal", maybe_internal),
    ("guessed-argument", guessed_argument),
    ("several-jobs", several_jobs),
    ("mixed-options", mixed_options),
    ("asserted-argument", asserted_argument),
    ("after-a-refusal", after_a_refusal),
    ("earlier-data", earlier_data),
    ("outlived-its-source", outlived_its_source),
];
/// A comment that is longer than this speaks of many things, so a sentence counts only if it names an argument or a call.
const LONG_COMMENT: usize = 600;

pub fn first(lab: &Lab, failure: &Failure) -> Option<Doubt> {
    RULES.iter().find_map(|&(rule, find)| find(lab, failure).map(|(subject, text)| Doubt { rule, subject, text }))
}

/// Those that hold however well the calls are vouched for.
pub fn about_the_failing_call(lab: &Lab, failure: &Failure) -> Option<Doubt> {
    let mut rules =
        RULES.iter().filter(|(rule, _)| ["outside-the-library", "warned-of", "maybe-internal"].contains(rule));
    rules.find_map(|&(rule, find)| find(lab, failure).map(|(subject, text)| Doubt { rule, subject, text }))
}

fn outside_the_library(_: &Lab, failure: &Failure) -> Option<(String, String)> {
    let text = match failure.fault {
        _ if failure.stack.is_empty() => "no frame of the library is on the stack",
        Fault::Unknown => "the report is of a kind that no rule knows",
        Fault::GaveUp => "the library ends the process on purpose, which may be how it reports errors",
        _ => return None,
    };
    Some((failure.function().to_owned(), text.to_owned()))
}

/// The failing function is one that its authors do not vouch for.
fn warned_of(lab: &Lab, failure: &Failure) -> Option<(String, String)> {
    let function = lab.case.library.api.function(&lab.call(failure.running()?).function)?;
    let text = match words::sentences(&function.doc).find(|it| words::says(&words::flatten(it), words::WARNS)) {
        Some(sentence) => format!("the documentation of `{}` warns: \"{sentence}\"", function.id),
        None if words::has(&function.name, words::UNCHECKED) => {
            format!("the name of `{}` leaves checks to its caller", function.id)
        }
        None if function.deprecated => {
            format!("`{}` is deprecated, perhaps for a rule that it cannot check", function.id)
        }
        None => return None,
    };
    Some((function.id.clone(), text))
}

/// The documentation of one of the calls lays a duty on the caller, and no fact was read from that sentence.
fn unread_obligation(lab: &Lab, failure: &Failure) -> Option<(String, String)> {
    let (api, calls) = (&lab.case.library.api, &failure.trace.calls);
    calls.iter().rev().find_map(|executed| {
        let function = api.function(&lab.call(executed).function)?;
        let contract = lab.case.contracts.functions.get(&function.id);
        let own = contract.map(|it| (function.id.clone(), it.clone()));
        let facts = Contracts { functions: own.into_iter().collect(), ..Contracts::default() }.to_toml();
        let understood: BTreeSet<_> = words::identifiers(&facts).collect();
        let sentence = words::sentences(&function.doc).find(|sentence| {
            let names: Vec<_> = words::identifiers(sentence).filter(|name| *name != function.name).collect();
            let is_made = |id: &&str| calls.iter().any(|made| lab.call(made).function == *id && made.ok != Some(false));
            let others: Vec<_> = names.iter().copied().filter(|name| api.function(name).is_some()).collect();
            let about_it = !others.is_empty() || function.params.iter().any(|param| names.contains(&&*param.name));
            // A hint on a parameter is the user's reading of what is said about it.
            let mut roles = names.iter().filter_map(|name| contract?.params.get(*name)?.role.as_ref());
            let hinted =
                roles.any(|role| role.source == Source::User) && others.iter().all(|it| understood.contains(it));
            // An earlier call has returned, so its duty counts only if it is about later calls, or sets a limit.
            let reaches = failure.running().is_none_or(|running| std::ptr::eq(running, executed))
                || !others.is_empty()
                || sentence.contains(|letter: char| letter.is_ascii_digit() || letter == '_')
                || words::has(sentence, words::LATER_OR_LIMIT);
            words::obliges(sentence)
                && (about_it || !is_about_unused_options(lab, executed, &names))
                && reaches
                && !hinted
                && (about_it || function.doc.len() < LONG_COMMENT)
                && !names.iter().all(|name| understood.contains(name))
                && (others.is_empty() || !others.iter().all(is_made) || words::has(sentence, "not never before"))
        })?;
        let sentence = sentence.split_whitespace().collect::<Vec<_>>().join(" ");
        Some((function.id.clone(), format!("the documentation of `{}` says: \"{sentence}\"", function.id)))
    })
}

/// Without headers, a function may be external only so that the library's other files can call it.
fn maybe_internal(lab: &Lab, failure: &Failure) -> Option<(String, String)> {
    let library = Some(lab.case.library).filter(|library| library.api.origin != Origin::Headers)?;
    let file = |function: &'_ Function| function.location.as_ref().map(|location| location.file.clone());
    let call = lab.call(failure.running()?);
    let (own, index) = library.functions.iter().zip(0..).find(|(function, _)| function.symbol == call.symbol)?;
    library.functions.iter().find(|other| other.callees.contains(&index) && file(other) != file(own))?;
    let text = format!("other files call `{}`, so it may be internal; --headers would settle that", call.function);
    Some((String::new(), text))
}

/// An argument that the driver cannot be sure it built as the library expects.
fn guessed_argument(lab: &Lab, failure: &Failure) -> Option<(String, String)> {
    let place = failure.report.region.as_ref().map(|region| &region.place);
    if matches!(place, Some(Place::Global(name)) if name.contains("fw_")) {
        let text = "it runs past room of the driver's own, whose size is a guess".to_owned();
        return Some((failure.function().to_owned(), text));
    }
    let through_pointer = failure.fault == Fault::Null || failure.report.kind == "SEGV";
    let (own, culprit) = (lab.overran_its_own(failure), lab.culprit(failure));
    let made_up = failure.trace.calls.iter().map(|executed| lab.call(executed)).find_map(|call| match &call.callee {
        Callee::Subclass(class) if class.methods.iter().any(|method| method.answer.is_some()) => Some((
            class.base.clone(),
            "the driver's own subclass returns values that it cannot know to be right".into(),
        )),
        Callee::Global(name) if culprit.is_some() => {
            Some((name.clone(), format!("`{name}` may say what form the caller's data must have")))
        }
        _ => None,
    });
    made_up.or(lab.arguments(failure).into_iter().find_map(|(_, executed, arg)| {
        let what = format!("`{}` for `{}`", arg.name, lab.call(executed).function);
        let has_pointers =
            arg.fields.iter().any(|field| !matches!(field.value, Value::Number(_) | Value::Array { .. }));
        let is_empty = executed.operands.bytes(arg.key()).is_none_or(<[u8]>::is_empty);
        let stands_for_struct =
            matches!(arg.value, Value::Memory { extent: Extent::Product(_), .. }) && arg.ty == "void *";
        let text = match &arg.value {
            // NULL or blank room cannot have misled the library about a block of its own, unless it was read as a struct.
            Value::Memory { .. } if is_empty && own && !stands_for_struct => return None,
            _ if arg.guessed => format!("the way to build {what} is a guess"),
            Value::Struct if has_pointers && through_pointer => format!("the driver filled the struct {what} itself"),
            Value::Struct
                if is_plug_in(executed, arg) && failure.running().is_some_and(|it| std::ptr::eq(it, executed)) =>
            {
                format!("the struct {what} describes code of the caller's, and the driver made it up")
            }
            Value::Memory { extent: Extent::Strings, .. } if !is_empty && !own => {
                format!("the list {what} may have to follow a pattern, such as pairs")
            }
            Value::Callback(Callback { does: Action::Answer(answers), returns: Some(_), .. })
                if answers.is_empty() && !own =>
            {
                format!("the callback {what} does nothing")
            }
            _ => return None,
        };
        Some((lab.call(executed).function.clone(), text))
    }))
}

/// Whether a struct holds several functions that do neither input nor output, and the failure needs its other fields.
fn is_plug_in(executed: &Executed, arg: &Arg) -> bool {
    let answers = |field: &&Arg| matches!(field.value, Value::Callback(Callback { does: Action::Answer(_), .. }));
    let has_bytes =
        |field: &Arg| field.carries_data() && executed.operands.bytes(field.key()).is_some_and(|it| !it.is_empty());
    let (functions, others): (Vec<_>, Vec<_>) = arg.fields.iter().partition(answers);
    functions.len() > 1 && others.into_iter().any(|field| has_bytes(field) || unusual(executed, field).is_some())
}

/// The ways in which objects of this kind are released. Readers and writers of one type have one each.
pub fn destructors<'a>(lab: &Lab<'_, 'a>, kind: Option<&str>) -> BTreeSet<&'a String> {
    let contracts = || lab.case.contracts.functions.values();
    let returned = contracts().filter_map(|contract| Some(&contract.returns.as_ref()?.value));
    let left = contracts().flat_map(|contract| contract.params.values()).filter_map(|param| {
        match &param.role.as_ref()?.value {
            Role::Out(product) => product.as_ref(),
            _ => None,
        }
    });
    let destructors = returned.chain(left).filter_map(|product| match product {
        Product::Object { kind: made, destructor } if Some(made.as_str()) == kind => destructor.as_ref(),
        _ => None,
    });
    destructors.collect()
}

/// A type is released in several ways, so it serves several purposes, and nothing ties these calls to this object's.
fn several_jobs(lab: &Lab, failure: &Failure) -> Option<(String, String)> {
    let trace = &failure.trace;
    let shaped = preparations(lab, failure).into_iter().any(|executed| !lab.is_planned(executed));
    trace.calls.iter().flat_map(|executed| executed.step.uses.values().map(move |slot| (executed, slot))).find_map(
        |(executed, slot)| {
            let (function, product) = (&lab.call(executed).function, &trace.objects[slot.0].product);
            let Some(Release::Call { name: own, .. }) = &product.release else { return None };
            let suggests = |one: &str, other: &str| {
                words::split(one).iter().any(|word| words::has(function, word) && !words::has(other, word))
            };
            let mut others = destructors(lab, product.kind()).into_iter().filter(|other| *other != own);
            let other = others.find(|other| (shaped || suggests(other, own)) && !suggests(own, other))?;
            let text = format!(
                "its object's type serves several purposes, and `{function}` may be for those that `{other}` releases"
            );
            Some((product.kind()?.to_owned(), text))
        },
    )
}

/// Each value of an enumeration is legal, but nothing says so of each pair that an earlier call is given.
fn mixed_options(lab: &Lab, failure: &Failure) -> Option<(String, String)> {
    preparations(lab, failure).into_iter().filter(|_| !lab.overran_its_own(failure)).find_map(|executed| {
        let call = lab.call(executed);
        let option = |arg: &Arg| match &lab.declared(call, arg)?.shape {
            Shape::Enum(name) => Some((name, executed.operands.number(arg.key())?)),
            _ => None,
        };
        let options: Vec<_> = call.args.iter().filter_map(option).collect();
        let (name, _) = options.iter().find(|one| options.iter().any(|it| it.0 == one.0 && it.1 != one.1))?;
        Some((call.function.clone(), format!("the `{name}` values for `{}` may have to go together", call.function)))
    })
}

/// A precondition may be asserted far down, where only some documents lead. It then names the caller's numbers alone.
fn asserted_argument(lab: &Lab, failure: &Failure) -> Option<(String, String)> {
    let (call, condition) = (lab.call(failure.running()?), failure.report.assertion.as_deref()?);
    let is_chosen = |name: &str| call.arg(name).is_some_and(|arg| matches!(arg.value, Value::Number(_)));
    let is_constant = |name: &&str| !name.contains(|letter: char| letter.is_lowercase()) || name.starts_with("0x");
    let mut names = words::identifiers(condition).filter(|name| !is_constant(name)).peekable();
    let first = *names.peek()?;
    names
        .all(is_chosen)
        .then(|| (call.function.clone(), format!("the assertion is about `{first}`, which the caller chose")))
}

/// The driver went on with what a failed call had worked on. A chain ends when a step that it needs fails, and the next
/// one starts afresh. The library answers for its own memory even then.
fn after_a_refusal(lab: &Lab, failure: &Failure) -> Option<(String, String)> {
    let goes_on = |executed: &&Executed| lab.plan.chains.len() < 2 || executed.step.when != When::Always;
    let refused = failure.trace.calls.iter().rfind(|executed| executed.ok == Some(false)).filter(goes_on)?;
    let (function, jumped) =
        (&lab.call(refused).function, lab.plan.jumps() || lab.call(refused).jumps_inside.is_some());
    let own = failure.fault == Fault::Stale || (lab.is_own_memory(failure) && failure.report.write && !jumped);
    (failure.running().is_some() && !own)
        .then(|| (function.clone(), format!("it follows a call of `{function}` that failed")))
}

/// A call runs past its data, and needs another function to have put longer data through one of its objects. The object
/// may hold positions in that data, as the result of a search does.
fn earlier_data(lab: &Lab, failure: &Failure) -> Option<(String, String)> {
    let (running, culprit) = (failure.running()?, lab.culprit(failure)?);
    let is_passed = |slot: &SlotId| running.step.uses.values().any(|used| used == slot);
    let (_, earlier, _) = lab.arguments(failure).into_iter().find(|(_, earlier, arg)| {
        let is_longer = earlier.operands.bytes(arg.key()).is_some_and(|bytes| bytes.len() as u64 > culprit.size);
        is_longer && lab.call(earlier).function != culprit.call.function && earlier.step.uses.values().any(is_passed)
    })?;
    let function = &lab.call(earlier).function;
    Some((function.clone(), format!("`{}` may have to be the same data that `{function}` got", culprit.arg.name)))
}

/// A stale pointer in an object that was made from one of another kind, as a cursor is, or that lost a relative.
fn outlived_its_source(lab: &Lab, failure: &Failure) -> Option<(String, String)> {
    let trace = Some(&failure.trace).filter(|trace| failure.fault == Fault::Stale && trace.objects.len() > 1)?;
    let freeing = lab.call_of(trace, &failure.freed_by, trace.calls.len());
    let kind = |slot: &SlotId| trace.objects[slot.0].product.kind();
    // A call that is named for sharing has told its caller that the two objects have parts in common.
    let shares = |made: &&Executed| {
        words::has(&lab.call(made).function, words::SHARES) && made.step.uses.len() + made.step.makes.len() > 1
    };
    let shared = trace.calls.iter().find(shares).and_then(|made| made.step.uses.values().next().copied());
    let takes_both = shared.is_some() && failure.running().is_some_and(|running| running.step.uses.len() > 1);
    if freeing.is_some() && freeing == trace.running() && !takes_both {
        return None;
    }
    let used =
        failure.running().map_or(trace.released.clone(), |running| running.step.uses.values().copied().collect());
    let dependent = used.into_iter().find(|slot| {
        let maker = &trace.calls[trace.objects[slot.0].made_by];
        let stands_alone = (producers::is_said_to_copy(lab, lab.call(maker))
            || words::has(&lab.call(maker).function, words::COPIES))
            && trace.objects[slot.0].product.release.is_some();
        !stands_alone && maker.step.uses.values().any(|source| kind(source) != kind(slot) || lab.is_lent(trace, *slot))
    });
    let by_release = lifetime::in_release(lab, &failure.freed_by) && !lifetime::in_release(lab, &failure.stack);
    let by_release = by_release && !trace.calls.iter().any(|made| producers::is_said_to_copy(lab, lab.call(made)));
    let slot = dependent.or(shared).or(by_release.then_some(SlotId(0)))?;
    Some((kind(&slot)?.to_owned(), "it takes several objects, and one may have had to outlive another".to_owned()))
}

/// Whether these words name some of a call's options, and it was given none of those.
fn is_about_unused_options(lab: &Lab, executed: &Executed, names: &[&str]) -> bool {
    let mut used = Vec::new();
    for arg in &lab.call(executed).args {
        let Some(number @ (Number::Flags { flags: constants, .. } | Number::Choice(constants))) = &arg.number() else {
            continue;
        };
        let value = executed.operands.number(arg.key()).unwrap_or(number.default_bits());
        let mask = |constant: i64| if matches!(number, Number::Flags { .. }) { constant } else { -1 };
        let named = constants.iter().filter(|constant| names.contains(&constant.name.as_str()));
        used.extend(named.map(|constant| value & mask(constant.value) == constant.value));
    }
    !used.is_empty() && !used.contains(&true)
}
