//! Faults in memory that the driver built for an argument.
//!
//! Where the driver only guessed at a size, running past it proves the guess wrong. Where it passed a buffer with its true
//! length, or a terminated string, the contract changes only if every input tried runs past it.

use super::lab::{Failure, Fault, Lab, Trial};
use super::{Evidence, Lesson, hints, lifetime};
use crate::crash::Place;
use anyhow::Result;
use fuzzwright_analyzer::api::Shape;
use fuzzwright_analyzer::contract::{Fate, Product, Role, Size, Source, words};
use fuzzwright_synth::plan::{Arg, Call, Content, Extent, Handover, Made, Number, RESULT, SlotId, Term, Value};
use fuzzwright_wire::input::number_bytes;

/// The argument whose memory the fault lies in.
pub struct Culprit<'a> {
    pub index: usize,
    pub call: &'a Call,
    pub arg: &'a Arg,
    pub size: u64,
}

pub fn culprit<'a>(lab: &Lab<'_, 'a>, failure: &Failure) -> Option<Culprit<'a>> {
    let region = failure.report.region.as_ref()?;
    let running = failure.trace.running();
    lab.arguments(failure).into_iter().find_map(|(index, executed, arg)| {
        let owns = match (&region.place, &arg.value) {
            (Place::Heap, _) => {
                executed.blocks.iter().any(|block| block.key == arg.key() && block.address == region.start)
            }
            (Place::Global(name), value) => *value == Value::UserData && name.contains("fw_user_data"),
            (Place::Stack, Value::Out(_) | Value::Number(_) | Value::LengthOf { .. } | Value::Memory { .. }) => {
                let named = |line: &str| line.contains("<== Memory access") && names_variable(line, &arg.name);
                let in_driver = failure.report.text.lines().any(named) && failure.allocated_by.is_empty();
                Some(index) == running && in_driver && arg.pass == fuzzwright_synth::plan::Pass::Address
            }
            (Place::Stack, _) => false,
        };
        owns.then(|| Culprit { index, call: lab.call(executed), arg, size: region.size })
    })
}

/// Whether a line of a frame's listing is about the driver's variable for this argument. A number after the name keeps it
/// apart from others, and inlining adds a suffix after a dot.
fn names_variable(line: &str, arg: &str) -> bool {
    let variable = line.split('\'').nth(1).and_then(|name| name.split('.').next());
    variable.and_then(|name| name.strip_prefix(arg)).is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Gives the argument far more room, and keeps the numbers beside it small.
fn ample(lab: &Lab, failure: &Failure, culprit: &Culprit, evidence: String) -> Option<Lesson> {
    let Culprit { call, arg, .. } = *culprit;
    let written = matches!(arg.value, Value::Out(_) | Value::Struct) || arg.content() == Some(Content::Blank);
    let mut teacher = lab.teach(failure, call, evidence);
    if matches!(
        arg.value,
        Value::Out(Some(_))
            | Value::Initialized(_)
            | Value::LengthOf { .. }
            | Value::Memory { extent: Extent::Strings, .. }
    ) || call
        .all_args()
        .iter()
        .any(|other| matches!(&other.value, Value::EndOf(block) | Value::Inside(block) if *block == arg.name))
    {
        return teacher.exclude().done();
    }
    for length in call.all_args().into_iter().filter(|other| other.value.block() == Some(&arg.name)) {
        teacher = teacher.range(&length.name, 0, 64, 8);
    }
    teacher.role(&arg.name, if written { Role::Output(Size::Unknown) } else { Role::Buffer(Size::Unknown) }).done()
}

/// The faults that need no experiment.
pub fn at_sight(lab: &Lab, failure: &Failure) -> Option<Lesson> {
    let Some(culprit) = culprit(lab, failure) else {
        return [misread_result, opaque_object, caller_sized_object].into_iter().find_map(|rule| rule(lab, failure));
    };
    let Culprit { call, arg, size, .. } = culprit;
    let teach = |what: &str| {
        lab.teach(failure, call, format!("the library {what} the memory that the driver gave it for `{}`", arg.name))
    };
    let on_stack = failure.report.region.as_ref().is_some_and(|region| region.place == Place::Stack);
    match (failure.fault, &arg.value) {
        (Fault::Stale, Value::Initialized(_)) => {
            let freeing = lab.call_of(&failure.trace, &failure.freed_by, failure.trace.calls.len());
            let evidence = format!("it frees a struct that is the caller's own, as those from `{}` are", call.function);
            lab.teach(failure, freeing.map_or(call, |index| lab.call(&failure.trace.calls[index])), evidence)
                .exclude()
                .done()
        }
        (Fault::Stale, Value::Memory { extent: Extent::Ample | Extent::Rows, .. }) => teach("frees").exclude().done(),
        (Fault::Stale, _) if hints::stated(lab.param(call, arg).and_then(|param| param.fate.as_ref())).is_some() => {
            teach("frees").fate(&arg.name, Fate::Destroyed).done()
        }
        (Fault::Stale, _) if arg.given_away == Some(Handover::Always) || arg.name.contains('.') => {
            teach("frees, and goes on using,").exclude().done()
        }
        (Fault::Stale, _) => teach("frees").fate(&arg.name, Fate::Destroyed).done(),
        (Fault::BadFree, _) => teach("frees part of").exclude().done(),
        (Fault::OutOfBounds, Value::Memory { .. }) if on_stack => teach("takes for an array").exclude().done(),
        (Fault::OutOfBounds, Value::Memory { extent: Extent::Ample | Extent::Rows, .. }) => None,
        (Fault::OutOfBounds, Value::Out(_) | Value::Number(_) | Value::LengthOf { .. } | Value::UserData) => ample(
            lab,
            failure,
            &culprit,
            format!("`{}` is used as more than the one value of {size} bytes that the driver gave", arg.name),
        ),
        (Fault::OutOfBounds, _) if arg.guessed => ample(
            lab,
            failure,
            &culprit,
            format!("the size of `{}` was a guess, and {size} bytes were too few", arg.name),
        ),
        _ => None,
    }
}

/// The driver itself faulted while reading a result as a string or a sized block.
fn misread_result(lab: &Lab, failure: &Failure) -> Option<Lesson> {
    let executed = failure.running()?;
    let (call, returned) =
        (lab.call(executed), executed.ok.is_some() && failure.stack.is_empty() && !failure.in_deallocator);
    let read = |what: &Made| matches!(what, Made::Data { length, terminated } if *terminated || length.is_some());
    let (through, _) = call
        .products()
        .into_iter()
        .find(|(_, product)| read(&product.what))
        .filter(|_| returned && failure.fault == Fault::OutOfBounds)?;
    let unsized_data = |product| match product {
        Some(Product::Data { destructor, .. }) => Some(Product::Data { length: None, terminated: false, destructor }),
        other => other,
    };
    lab.teach(failure, call, "its result is shorter than the driver took it to be".to_owned())
        .product(through, unsized_data)
        .done()
}

/// A `void *` that is read at fixed offsets, and then followed, is an object of a kind that nothing public was seen to make.
fn opaque_object(lab: &Lab, failure: &Failure) -> Option<Lesson> {
    let call = lab.call(failure.running().filter(|_| failure.report.kind == "SEGV")?);
    let untyped = |arg: &Arg| {
        lab.declared(call, arg).is_some_and(|ty| matches!(&ty.shape, Shape::Pointer(to) if to.shape == Shape::Void))
    };
    let fixed = |arg: &Arg| matches!(&arg.value, Value::Memory { extent: Extent::Product(terms), .. } if matches!(terms[..], [Term::Constant(8..)]));
    let arg =
        call.args.iter().find(|arg| untyped(arg) && fixed(arg) && hints::stated(lab.role(call, arg)).is_none())?;
    lab.teach(failure, call, format!("it follows pointers in `{}`, so that is an object and not bytes", arg.name))
        .exclude()
        .done()
}

/// An initializer that overruns an object from another function is meant for a block that the caller has sized for it.
fn caller_sized_object(lab: &Lab, failure: &Failure) -> Option<Lesson> {
    let call = lab.call(failure.running().filter(|_| failure.fault == Fault::OutOfBounds)?);
    let allocated = |slot: &SlotId| failure.trace.objects[slot.0].through == RESULT;
    (failure.report.write
        && words::has(&call.function, "*init")
        && !words::has(&call.function, "deinit uninit")
        && lifetime::held(failure).iter().any(allocated))
    .then(|| {
        let evidence = "it initializes more than an object that was made for other arguments has room for";
        lab.teach(failure, call, evidence.to_owned()).exclude().done()
    })?
}

pub fn explain(lab: &mut Lab, failure: &Failure, evidence: &mut Evidence) -> Result<Option<Lesson>> {
    let Some(culprit) = culprit(lab, failure).filter(|_| failure.fault == Fault::OutOfBounds) else { return Ok(None) };
    let Culprit { index, call, arg, size } = culprit;
    // An end pointer can hardly be anything else, even if only its name says so.
    let has_end = call.args.iter().any(|other| matches!(&other.value, Value::EndOf(block) if *block == arg.name));
    let trusted = lab.role(call, arg).is_some_and(|role| match role.source {
        Source::Name => has_end,
        source => !matches!(source, Source::Guess | Source::Experiment),
    });
    let length = call
        .all_args()
        .into_iter()
        .find(|other| matches!(&other.value, Value::LengthOf { block, .. } if *block == arg.name));
    let always = format!("every input tried runs past the end of `{}`", arg.name);
    let empty = failure.trace.calls[index].blocks.iter().any(|block| block.key == arg.key() && block.size == 0);
    match &arg.value {
        Value::Memory { extent: Extent::Ample | Extent::Rows, .. } => {}
        Value::Memory { extent: Extent::Exact { .. }, .. } | Value::Class { .. } => {
            if fails_on_all(lab, failure, &culprit, &[&[0; 64], &[b'a'; 64], &[b' '; 1024]])? {
                return Ok(ample(lab, failure, &culprit, always));
            }
            if is_read_as_string(lab, failure, &culprit)? {
                let evidence = format!("`{}` is read up to a terminator, whatever length it is given", arg.name);
                let teacher = lab.teach(failure, call, evidence).role(&arg.name, Role::String);
                let within = Role::Offset(arg.name.rsplit('.').next().unwrap_or_default().to_owned());
                return Ok(length
                    .into_iter()
                    .fold(teacher, |teacher, length| teacher.role(&length.name, within.clone()))
                    .done());
            }
            if !trusted && size <= 16 && fails_on_all(lab, failure, &culprit, &[b"", b"a", b"11"])? {
                let evidence = format!("`{}` is overrun whenever it is short, whatever length it is given", arg.name);
                return Ok(ample(lab, failure, &culprit, evidence));
            }
            if let Some(length) = length.filter(|_| empty)
                && !fails_on_all(lab, failure, &culprit, &[&[0; 256]])?
            {
                let evidence = format!("an empty `{}` is read past its end, and a longer one is not", arg.name);
                return Ok(match length.name.contains('.') {
                    // No contract gives a field a minimum.
                    true => ample(lab, failure, &culprit, evidence),
                    false => lab.teach(failure, call, evidence).at_least(&length.name, 1).done(),
                });
            }
            if counts_characters(lab, failure, &culprit)? {
                let evidence = format!("the length of `{}` counts characters, so it must be terminated", arg.name);
                let teacher = lab.teach(failure, call, evidence).role(&arg.name, Role::String);
                return Ok(length
                    .into_iter()
                    .fold(teacher, |teacher, length| teacher.range(&length.name, 0, 64, 1))
                    .done());
            }
            if !trusted {
                evidence.doubts.push(format!("only its name says which argument is the length of `{}`", arg.name));
            }
        }
        Value::Memory { extent: Extent::Terminated { width }, .. } => {
            if let Some(lesson) = hidden_length(lab, failure, &culprit, *width)? {
                return Ok(Some(lesson));
            }
            if fails_on_all(lab, failure, &culprit, &[b"a", b"1", b" "])? {
                return Ok(ample(lab, failure, &culprit, always));
            }
            let bounds = call.args.iter().find(|other| {
                other.name != arg.name && (other.ty == arg.ty || matches!(other.value, Value::Number(_)))
            });
            let scanned = lab.role(call, arg).is_some_and(|role| matches!(role.source, Source::Code | Source::User));
            evidence.doubts.extend(
                bounds
                    .filter(|_| !scanned)
                    .map(|other| format!("`{}` may not be a string, but be bounded by `{}`", arg.name, other.name)),
            );
            evidence.doubts.extend(failure.report.write.then(|| format!("`{}` may need room to grow in", arg.name)));
        }
        Value::Memory { extent: Extent::Capacity { .. }, .. } => {
            if let Some(length) = length.filter(|_| empty) {
                let evidence = format!("`{}` is written to even when it has no room at all", arg.name);
                return Ok(lab.teach(failure, call, evidence).at_least(&length.name, 1).done());
            }
            if !trusted || !evidence.needs_data(lab, failure)? {
                return minimum_capacity(lab, failure, &culprit, length, always);
            }
        }
        value => {
            let stated = match value {
                Value::Memory { extent: Extent::Product(terms), .. } => {
                    matches!(terms[..], [Term::Constant(_)])
                        && lab.role(call, arg).is_some_and(|role| matches!(role.source, Source::Header | Source::User))
                }
                // With a number beside it, a pointer to a struct may be an array of them.
                _ => call.args.iter().all(|other| other.number().is_none()),
            };
            if !stated || !evidence.needs_data(lab, failure)? {
                let evidence = format!("nothing states the size of `{}`, and {size} bytes were too few", arg.name);
                return Ok(ample(lab, failure, &culprit, evidence));
            }
        }
    }
    Ok(None)
}

fn fails_on_all(lab: &mut Lab, failure: &Failure, culprit: &Culprit, contents: &[&[u8]]) -> Result<bool> {
    for content in contents {
        let input = lab.changed(failure, culprit.index, culprit.arg.key(), Some(content.to_vec()));
        let overrun = match lab.run_any(input)? {
            Some(other) => self::culprit(lab, &other).is_some_and(|other| other.arg.name == culprit.arg.name),
            None => false,
        };
        if !overrun {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Text of any content is overrun unless it holds a terminator. A parser that misses the end only inside some construct is
/// another matter: plain text passes there.
fn is_read_as_string(lab: &mut Lab, failure: &Failure, culprit: &Culprit) -> Result<bool> {
    let unterminated: [&[u8]; 5] = [b"", b"a", b"11", &[b' '; 64], &[1; 1024]];
    let measured =
        lab.role(culprit.call, culprit.arg).is_some_and(|role| matches!(role.source, Source::Code | Source::User));
    Ok(culprit.arg.ty.contains("char")
        && !measured
        && !failure.report.write
        && fails_on_all(lab, failure, culprit, &unterminated)?
        && !fails_on_all(lab, failure, culprit, &[b"\0"])?)
}

/// A function of UTF text that overruns however much plain text follows a multi-byte character is counting characters. A
/// character that is cut short at the very end is another matter: that is a bug, and more text cures it.
fn counts_characters(lab: &mut Lab, failure: &Failure, culprit: &Culprit) -> Result<bool> {
    let named = [&culprit.call.function, &culprit.arg.name].iter().any(|name| words::has(name, "*utf"));
    Ok(named && fails_on_all(lab, failure, culprit, &["\u{e9}\u{e9} and then plain text".as_bytes()])?)
}

/// A number is a string's length if the string's own length passes and two more does not.
fn hidden_length(lab: &mut Lab, failure: &Failure, culprit: &Culprit, width: u64) -> Result<Option<Lesson>> {
    let Culprit { index, call, arg, size } = *culprit;
    let characters = (size / width) as i64 - 1;
    for number in
        call.args.iter().filter(|other| matches!(other.value, Value::Number(Number::Any { .. } | Number::Range { .. })))
    {
        let mut with =
            |value| lab.attempt(lab.changed(failure, index, number.key(), Some(number_bytes(value))), failure);
        if matches!(with(characters)?, Trial::Passed { .. }) && matches!(with(characters + 2)?, Trial::Same(_)) {
            let evidence = format!(
                "with {characters} characters in `{}`, `{}` may be {characters} but not two more",
                arg.name, number.name
            );
            return Ok(lab.teach(failure, call, evidence).role(&number.name, Role::Offset(arg.name.clone())).done());
        }
    }
    Ok(None)
}

/// The library takes a capacity but needs some room whatever it says.
fn minimum_capacity(
    lab: &mut Lab,
    failure: &Failure,
    culprit: &Culprit,
    length: Option<&Arg>,
    always: String,
) -> Result<Option<Lesson>> {
    let roomy = lab.changed(failure, culprit.index, culprit.arg.key(), None);
    let enough = culprit.arg.number().map_or(0, |number| number.default_bits());
    Ok(match (lab.attempt(roomy, failure)?, length) {
        (Trial::Passed { .. }, Some(length)) if !length.name.contains('.') => {
            let evidence = format!(
                "`{}` is overrun at {} bytes whatever its stated capacity, and not at {enough}",
                culprit.arg.name, culprit.size
            );
            lab.teach(failure, culprit.call, evidence).at_least(&length.name, enough).done()
        }
        _ => ample(lab, failure, culprit, always),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_variable_is_not_taken_for_one_whose_name_starts_alike() {
        let is_out = |name| super::names_variable(&format!("[32, 36) '{name}' (line 9) <== Memory access"), "out");
        assert_eq!(["out", "out2", "out.i", "out_len", "output"].map(is_out), [true, true, true, false, false]);
    }
}
