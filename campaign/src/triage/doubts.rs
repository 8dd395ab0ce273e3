//! What may keep a failure that no contract explains from being a `bug`.
//!
//! A library can have rules that neither its header nor its code shows, so the absence of a known rule proves little. A
//! failure counts only if something points at the library: other data passes through the same calls, the library sized the
//! memory in the same call, it checks a number and gets the check wrong, or it loses track of its own heap memory within
//! one object.

use super::lab::{Failure, Fault, Lab};
use super::minimize::DataCure;
use super::{Evidence, arguments, lifetime, memory, order};
use crate::crash::Place;
use anyhow::Result;
use fuzzwright_analyzer::api::{Origin, Shape};
use fuzzwright_analyzer::contract::{Product, words};
use fuzzwright_analyzer::library::Function;
use fuzzwright_synth::plan::{Action, Arg, Callback, Callee, Content, Extent, RESULT, Release, SlotId, Value, When};
use fuzzwright_synth::trace::{Executed, Handle};
use std::collections::BTreeSet;

pub fn gather(lab: &mut Lab, failure: &Failure, evidence: &mut Evidence) -> Result<()> {
    let rules = [about_arguments, about_function, about_access, about_family, about_earlier_data, about_pairs];
    evidence.doubts.extend(rules.into_iter().find_map(|rule| rule(lab, failure)));
    if evidence.doubts.is_empty() {
        let doubt = about_calls(lab, failure, evidence)?;
        evidence.doubts.extend(doubt.map(str::to_owned));
    }
    Ok(())
}

/// The failing function is one that its authors do not vouch for.
fn about_function(lab: &Lab, failure: &Failure) -> Option<String> {
    let function = lab.bench.library.api.function(&lab.call(failure.running()?).function)?;
    if words::has(&function.name, "unsafe unchecked") {
        return Some(format!("the name of `{}` says that its caller must check the input", function.id));
    }
    if words::says(&words::flatten(&function.doc), "might crash|may crash|will crash|trusted input only") {
        return Some(format!("the comment on `{}` warns of a rule that it does not check", function.id));
    }
    function.deprecated.then(|| format!("`{}` is deprecated, perhaps for a rule that it cannot check", function.id))
}

/// Without headers, a function may be external only so that the library's other files can call it.
fn about_access(lab: &Lab, failure: &Failure) -> Option<String> {
    let library = Some(lab.bench.library).filter(|library| library.api.origin != Origin::Headers)?;
    let file = |function: &'_ Function| function.location.as_ref().map(|location| location.file.clone());
    let call = lab.call(failure.running()?);
    let (own, index) = library.functions.iter().zip(0..).find(|(function, _)| function.symbol == call.symbol)?;
    let shared = library.functions.iter().any(|other| other.callees.contains(&index) && file(other) != file(own));
    let name = &call.function;
    shared.then(|| {
        format!("other files of the library call `{name}`, so it may be internal; --headers would settle that")
    })
}

/// A type is released in several ways, and a call is named for another of them than its object's, as `conn_send` is for
/// `send_close` on an object that `receive_close` releases.
fn about_family(lab: &Lab, failure: &Failure) -> Option<String> {
    let calls = failure.trace.calls.iter();
    calls.flat_map(|executed| executed.step.uses.values().map(move |slot| (executed, slot))).find_map(
        |(executed, slot)| {
            let (function, product) = (&lab.call(executed).function, &failure.trace.objects[slot.0].product);
            let Some(Release::Call { name: own, .. }) = &product.release else { return None };
            let suggests = |one: &str, other: &str| {
                words::split(one).iter().any(|word| words::has(function, word) && !words::has(other, word))
            };
            let other = destructors(lab, product.kind())
                .into_iter()
                .find(|other| suggests(other, own) && !suggests(own, other))?;
            Some(format!("by its name, `{function}` is meant for objects that `{other}` releases, and not `{own}`"))
        },
    )
}

/// A call runs past its data, and needs another function to have put longer data through one of its objects. The object
/// may hold positions in that data, as the result of a search does.
fn about_earlier_data(lab: &Lab, failure: &Failure) -> Option<String> {
    let (calls, running) = (&failure.trace.calls, failure.trace.running()?);
    let culprit = memory::culprit(lab, failure).filter(|culprit| culprit.index == running)?;
    let is_passed = |slot: &SlotId| calls[running].step.uses.values().any(|used| used == slot);
    let (_, earlier, _) = lab.arguments(failure).into_iter().find(|(_, earlier, arg)| {
        lab.call(earlier).function != culprit.call.function
            && earlier.step.uses.values().any(is_passed)
            && arg.content().is_some()
            && earlier.operands.bytes(arg.key()).is_some_and(|bytes| bytes.len() as u64 > culprit.size)
    })?;
    Some(format!("`{}` may have to be the same data that `{}` got", culprit.arg.name, lab.call(earlier).function))
}

/// An earlier call got two different values of one enumeration, as a call that makes one key stand for another does. The
/// caller may have to choose two that go together.
fn about_pairs(lab: &Lab, failure: &Failure) -> Option<String> {
    if lab.overran_its_own(failure) {
        return None;
    }
    order::preparations(lab, failure).into_iter().rev().find_map(|executed| {
        let call = lab.call(executed);
        let enumerated = call.args.iter().filter_map(|arg| {
            let Shape::Enum(name) = &lab.declared(call, arg)?.shape else { return None };
            Some((&arg.name, name, executed.operands.number(arg.key())?))
        });
        let enumerated: Vec<_> = enumerated.collect();
        enumerated.iter().find_map(|(one, name, value)| {
            let (other, ..) = enumerated.iter().find(|(_, same, other)| same == name && other != value)?;
            Some(format!("`{one}` and `{other}` for `{}` may have to go together", call.function))
        })
    })
}

/// The first argument that the driver cannot be sure it built as the library expects.
fn about_arguments(lab: &Lab, failure: &Failure) -> Option<String> {
    let place = failure.report.region.as_ref().map(|region| &region.place);
    if matches!(place, Some(Place::Global(name)) if name.contains("fw_discarded")) {
        return Some("the room that the driver gives a destructor for its last result is a guess".to_owned());
    }
    let through_pointer = failure.fault == Fault::Null || failure.report.kind == "SEGV";
    lab.arguments(failure).into_iter().find_map(|(_, executed, arg)| {
        let what = format!("`{}` for `{}`", arg.name, lab.call(executed).function);
        let has_pointers =
            arg.fields.iter().any(|field| !matches!(field.value, Value::Number(_) | Value::Array { .. }));
        let is_empty = executed.operands.bytes(arg.key()).is_none_or(<[u8]>::is_empty);
        match &arg.value {
            // NULL was passed, so no guess at the block's form was used.
            Value::Memory { or_null: true, .. } if is_empty && lab.overran_its_own(failure) => None,
            _ if arg.guessed => Some(format!("the way to build {what} is a guess")),
            Value::Struct if has_pointers && through_pointer => {
                Some(format!("the driver filled the struct {what} itself"))
            }
            Value::Memory { extent: Extent::Strings, .. } if !is_empty => {
                Some(format!("the list {what} may have to follow a pattern, such as pairs"))
            }
            Value::Memory { content, .. } if holds_codes(lab, executed, arg, *content) => {
                Some(format!("the numbers in {what} may be positions or codes, which the caller must keep valid"))
            }
            Value::Callback(Callback { does: Action::Answer(answers), returns: Some(_), .. }) if answers.is_empty() => {
                Some(format!("the callback {what} does nothing"))
            }
            _ => None,
        }
    })
}

/// Whether the failure needs arbitrary numbers in an array that is not plain data: one beside the document, or one whose
/// elements are named as codes are.
fn holds_codes(lab: &Lab, executed: &Executed, arg: &Arg, content: Content) -> bool {
    let Some(Shape::Pointer(element) | Shape::Array { of: element, .. }) =
        lab.declared(lab.call(executed), arg).map(|ty| &ty.shape)
    else {
        return false;
    };
    let named = element.typedefs.first().is_some_and(|name| words::has(name, "*type *kind *index *level *flag *flags"));
    let coded = match element.shape {
        Shape::Enum(_) => true,
        Shape::Int { bits, character, .. } => named || (bits > 8 && !character && content != Content::Document),
        _ => false,
    };
    coded && executed.operands.bytes(arg.key()).is_some_and(|bytes| bytes.iter().any(|byte| *byte != 0))
}

fn about_calls(lab: &mut Lab, failure: &Failure, evidence: &mut Evidence) -> Result<Option<&'static str>> {
    let (trace, running) = (&failure.trace, failure.trace.running());
    if failure.stack.is_empty() {
        return Ok(Some("no frame of the library is on the stack"));
    }
    if failure.fault == Fault::GaveUp {
        return Ok(Some("the library ends the process on purpose, which may be how it reports errors"));
    }
    if follows_a_failure(&trace.calls, lab.plan.chains.len()) && running.is_some() && failure.fault != Fault::Stale {
        return Ok(Some("it follows a call that failed"));
    }
    let is_global = |executed: &Executed| matches!(lab.call(executed).callee, Callee::Global(_));
    if trace.calls.iter().any(is_global) && memory::culprit(lab, failure).is_some() {
        return Ok(Some("one of the library's global objects may say what form the caller's data must have"));
    }
    let answers_blindly = |executed: &Executed| matches!(&lab.call(executed).callee, Callee::Subclass(class) if class.methods.iter().any(|method| method.answer.is_some()));
    if trace.calls.iter().any(answers_blindly) {
        return Ok(Some("the driver's own subclass returns values that it cannot know to be right"));
    }
    if evidence.breaks_a_hint {
        return Ok(None);
    }
    let used: Vec<_> = trace.calls.iter().flat_map(|executed| executed.step.uses.values()).collect();
    let lent = |handle: &Handle| {
        handle.product.release.is_none()
            && handle.through == RESULT
            && !trace.calls[handle.made_by].step.uses.is_empty()
    };
    let borrowed = used.iter().any(|slot| lent(&trace.objects[slot.0]));
    let (prepared, one_object) = (order::preparations(lab, failure).len(), trace.objects.len() <= 1);
    let natural = |executed: &Executed| !lab.plan.chains.is_empty() && executed.step.when != When::IfAsked;
    let in_its_setting = trace.calls.iter().all(natural);
    // Minimizing can empty a step that an entry driver always takes, but not remove it.
    let is_idle = |executed: &Executed| {
        let given = |arg: &Arg| executed.operands.bytes(arg.key()).is_some_and(|bytes| !bytes.is_empty());
        natural(executed) && lab.call(executed).document().is_some_and(|arg| !given(arg))
    };
    let shaped = !order::preparations(lab, failure).into_iter().all(is_idle);
    if !in_its_setting
        && trace.objects.iter().any(|handle| destructors(lab, handle.product.kind()).len() > 1)
        && (shaped || evidence.data_cure(lab, failure)? != DataCure::Own)
    {
        return Ok(Some(
            "its object's type serves several purposes, and these calls may not all be meant for this one",
        ));
    }
    if lab.overran_its_own(failure) && !borrowed {
        // A released function is unlikely to fail on the plainest call that anyone could make. And after calls on
        // several objects, the size may have come from one that another had emptied.
        let unusual = lab.arguments(failure).into_iter().any(|(_, made, arg)| arguments::unusual(made, arg).is_some());
        if (if prepared == 0 { unusual } else { one_object }) || evidence.needs_data(lab, failure)? {
            return Ok(None);
        }
    }
    if failure.fault == Fault::OutOfBounds && !evidence.wrong_check && arguments::needs_bare_length(lab, failure)? {
        return Ok(Some(
            "it needs a length that comes with no data, and may have to fit room that was asked for before",
        ));
    }
    let in_own_heap = !failure.allocated_by.is_empty()
        && failure.report.region.as_ref().is_some_and(|region| region.place == Place::Heap);
    let own_memory = in_own_heap && one_object && lifetime::held(failure).is_empty();
    match failure.fault {
        Fault::Stale if own_memory => return Ok(None),
        Fault::OutOfBounds if own_memory && prepared > 0 => return Ok(None),
        Fault::OutOfBounds | Fault::Division if evidence.wrong_check && one_object => return Ok(None),
        _ => {}
    }
    // A call that only reads an object, or releases it, must cope with any that a parser can make.
    let only_reads = running.is_none_or(|index| {
        let call = lab.call(&trace.calls[index]);
        call.objects().iter().all(|(_, object)| !object.writes)
            || !trace.calls[index].step.makes.is_empty()
            || in_own_heap
    });
    let state_matters = matches!(failure.fault, Fault::Null | Fault::Assertion);
    Ok(match evidence.data_cure(lab, failure)? {
        DataCure::Nothing => Some("no change of data cures it, so the calls themselves may be wrong"),
        DataCure::Emptiness if !(own_memory || trace.objects.is_empty()) => {
            Some("any data at all causes it, so the calls themselves may be wrong")
        }
        DataCure::Earlier if !in_its_setting && !only_reads => {
            Some("the failing call may not be meant for an object in this state")
        }

        _ if (prepared > 1 && !one_object) || (borrowed && prepared > 0) => {
            Some("it takes several calls on several objects, which may not be meant to go together")
        }
        _ if state_matters && (prepared > 1 || trace.objects.len() > 2) => {
            Some("it takes several calls, which may not be meant to go in this order")
        }
        _ if !one_object && !lifetime::held(failure).is_empty() => {
            Some("the memory at fault is an object that the caller held, which may be of the wrong sort for this call")
        }
        _ => None,
    })
}

/// Whether a call failed, and the driver went on with what that call had worked on. A chain ends when a step that it needs
/// fails, and the next one starts afresh.
fn follows_a_failure(calls: &[Executed], chains: usize) -> bool {
    let last_failed = calls.iter().rfind(|executed| executed.ok == Some(false));
    last_failed.is_some_and(|executed| chains < 2 || executed.step.when != When::Always)
}

/// The ways in which objects of this kind are released. Readers and writers of one type have one each.
fn destructors<'a>(lab: &Lab<'_, 'a>, kind: Option<&str>) -> BTreeSet<&'a String> {
    let products = lab.bench.contracts.functions.values().filter_map(|contract| contract.returns.as_ref());
    let destructors = products.filter_map(|product| match &product.value {
        Product::Object { kind: made, destructor } if Some(made.as_str()) == kind => destructor.as_ref(),
        _ => None,
    });
    destructors.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use fuzzwright_synth::plan::{CallId, Step};

    #[test]
    fn a_failure_that_ended_another_chain_casts_no_doubt() {
        let call = |when, ok| Executed {
            step: Step { call: CallId(0), when, uses: [].into(), makes: [].into() },
            operands: Default::default(),
            ok,
            record: 0,
            blocks: Vec::new(),
            left: [].into(),
        };
        let after = |failed: &[When], chains| {
            let calls = failed.iter().map(|&when| call(when, Some(false))).chain([call(When::Always, None)]);
            follows_a_failure(&Vec::from_iter(calls), chains)
        };
        assert!(!after(&[], 2) && !after(&[When::IfAsked, When::Always], 2));
        assert!(after(&[When::Always, When::IfAsked], 2) && after(&[When::Always], 0));
    }
}
