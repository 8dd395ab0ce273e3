//! Faults in memory that the driver built for an argument.
//!
//! Where the driver only guessed at a size, running past it proves the guess wrong. Where it passed a buffer with its true
//! length, or a terminated string, the contract changes only if every input tried runs past it.

use super::Proposals;
use crate::gate::Prediction;
use crate::lab::{Culprit, Failure, Fault, Lab};
use crate::lesson::Teacher;
use crate::{stated, witness};
use fuzzwright_model::api::Shape;
use fuzzwright_model::contract::{Fate, Product, Role, Size, Source};
use fuzzwright_model::crash::Place;
use fuzzwright_model::plan::{Arg, Content, Extent, Handover, Made, Number, RESULT, Term, Value};
use fuzzwright_model::trace::Executed;
use fuzzwright_model::words;

/// Gives the argument far more room, and keeps the numbers beside it small.
fn ample<'l>(lab: &'l Lab, rule: &'static str, culprit: &Culprit, evidence: String) -> Teacher<'l> {
    let (Culprit { call, arg, .. }, args) = (*culprit, culprit.call.all_args());
    let mut teacher = lab.propose(rule, call, evidence);
    let points_in = |other: &&Arg| matches!(&other.value, Value::EndOf(of) | Value::Inside(of) if *of == arg.name);
    let is_list = matches!(arg.value, Value::Memory { extent: Extent::Strings, .. });
    let has_meaning = matches!(arg.value, Value::Out(Some(_)) | Value::Initialized(_) | Value::LengthOf { .. });
    if is_list || has_meaning || args.iter().any(points_in) {
        return teacher.exclude();
    }
    for length in args.into_iter().filter(|other| other.value.block() == Some(&arg.name)) {
        teacher = teacher.range(&length.name, 0, 64, 8);
    }
    let written = matches!(arg.value, Value::Out(_) | Value::Struct) || arg.content() == Some(Content::Blank);
    teacher.role(&arg.name, if written { Role::Output(Size::Unknown) } else { Role::Buffer(Size::Unknown) })
}

pub fn at_sight(lab: &mut Lab, failure: &Failure) -> Proposals {
    let Some(culprit) = lab.culprit(failure) else {
        return Ok(Teacher::all(
            [misread_result, junk_for_an_object, made_too_small].iter().find_map(|rule| rule(lab, failure)),
        ));
    };
    let Culprit { call, arg, size, .. } = culprit;
    let does = |rule, what: &str| {
        lab.propose(rule, call, format!("the library {what} the memory that the driver gave it for `{}`", arg.name))
    };
    let on_stack = failure.report.region.as_ref().is_some_and(|region| region.place == Place::Stack);
    let is_ample = matches!(arg.value, Value::Memory { extent: Extent::Ample | Extent::Rows, .. });
    let hinted = stated::by_user(lab.param(call, arg).and_then(|param| param.fate.as_ref())).is_some();
    let known_taken = !hinted && (arg.given_away == Some(Handover::Always) || arg.name.contains('.'));
    let too_few = format!("the size of `{}` was a guess, and {size} bytes were too few", arg.name);
    Ok(Teacher::all(match (failure.fault, &arg.value) {
        (Fault::Stale, Value::Initialized(_)) => {
            let freeing = lab.call_of(&failure.trace, &failure.freed_by, failure.trace.calls.len());
            let evidence = format!("it frees a struct that is the caller's own, as those from `{}` are", call.function);
            let freeing = freeing.map_or(call, |index| lab.call(&failure.trace.calls[index]));
            Some(lab.propose("frees-callers-memory", freeing, evidence).exclude())
        }
        (Fault::Stale, _) if is_ample || known_taken => Some(does("frees-callers-memory", "frees").exclude()),
        (Fault::Stale, _) => Some(does("frees-callers-memory", "frees").fate(&arg.name, Fate::Destroyed)),
        (Fault::BadFree, _) => Some(does("frees-callers-memory", "frees part of").exclude()),
        (Fault::OutOfBounds, Value::Memory { .. }) if on_stack => {
            Some(does("guessed-size", "takes for an array").exclude())
        }
        (Fault::OutOfBounds, Value::Out(_) | Value::Number(_) | Value::LengthOf { .. } | Value::UserData) => {
            Some(ample(lab, "guessed-size", &culprit, too_few))
        }
        (Fault::OutOfBounds, _) if arg.guessed && !is_ample => Some(ample(lab, "guessed-size", &culprit, too_few)),
        _ => None,
    }))
}

/// An initializer that overruns an object from another function is meant for a block that the caller has sized for it.
fn made_too_small<'l>(lab: &'l Lab, failure: &Failure) -> Option<Teacher<'l>> {
    let call = lab.call(failure.running().filter(|_| failure.fault == Fault::OutOfBounds && failure.report.write)?);
    let is_made = failure.held().iter().any(|slot| failure.trace.objects[slot.0].through == RESULT);
    let text = "it initializes more than an object that was made for other arguments has room for".to_owned();
    (is_made && words::has(&call.function, words::PREPARES))
        .then(|| lab.propose("made-too-small", call, text).exclude())
}

/// A wild access, by a call that got bytes for an opaque pointer that nothing measures. They were followed as a pointer.
fn junk_for_an_object<'l>(lab: &'l Lab, failure: &Failure) -> Option<Teacher<'l>> {
    let index = failure.trace.running().filter(|_| failure.report.kind == "SEGV")?;
    let (executed, call) = (&failure.trace.calls[index], lab.call(&failure.trace.calls[index]));
    let arg = call.args.iter().find(|arg| {
        let opaque = lab
            .declared(call, arg)
            .is_some_and(|ty| matches!(&ty.shape, Shape::Pointer(to) if to.shape == Shape::Void && !to.is_const));
        let unmeasured = match &arg.value {
            Value::Memory { extent: Extent::Product(terms), .. } => matches!(terms[..], [Term::Constant(_)]),
            value => matches!(value, Value::Memory { extent: Extent::Ample, .. }),
        };
        opaque && unmeasured && executed.operands.bytes(arg.key()).is_some_and(|bytes| !bytes.is_empty())
    })?;
    let teacher = lab.propose("junk-for-an-object", call, format!("`{}` is an object and not bytes", arg.name));
    let blank = lab.changed(failure, index, arg.key(), Some(Vec::new()));
    Some(teacher.exclude().predicts(blank, Prediction::Changes))
}

/// The driver itself faulted while reading a result as a string or a sized block.
fn misread_result<'l>(lab: &'l Lab, failure: &Failure) -> Option<Teacher<'l>> {
    let in_driver = failure.fault == Fault::OutOfBounds && failure.stack.is_empty() && !failure.in_deallocator;
    let call = lab.call(failure.running().filter(|executed| executed.ok.is_some() && in_driver)?);
    let read = |what: &Made| matches!(what, Made::Data { length, terminated } if *terminated || length.is_some());
    let (through, _) = call.products().into_iter().find(|(_, product)| read(&product.what))?;
    let teacher = lab.propose("misread-result", call, "its result is shorter than the driver took it to be".into());
    Some(teacher.product(through, |product| match product {
        Some(Product::Data { destructor, .. }) => Some(Product::Data { length: None, terminated: false, destructor }),
        other => other,
    }))
}

pub fn explain(lab: &mut Lab, failure: &Failure) -> Proposals {
    let Some(culprit) = lab.culprit(failure).filter(|_| failure.fault == Fault::OutOfBounds) else { return Ok(vec![]) };
    let Culprit { index, call, arg, size } = culprit;
    let (name, source) = (&arg.name, lab.role(call, arg).map(|role| role.source));
    // An end pointer can hardly be anything else, even if only its name says so.
    let has_end = call.args.iter().any(|other| matches!(&other.value, Value::EndOf(block) if block == name));
    let trusted = source.is_some_and(|source| !matches!(source, Source::Guess | Source::Experiment | Source::Name))
        || (source == Some(Source::Name) && has_end);
    let measured = lab.role(call, arg).is_some_and(|role| {
        [Source::Code, Source::User, Source::Documentation, Source::Usage].iter().any(|source| role.rests_on(*source))
    });
    let is_length = |other: &&Arg| matches!(&other.value, Value::LengthOf { block, .. } if block == name);
    let length = call.all_args().into_iter().find(is_length);
    let empty = failure.trace.calls[index].blocks.iter().any(|block| block.key == arg.key() && block.size == 0);
    let sized = matches!(arg.value, Value::Memory { extent: Extent::Exact { .. } | Extent::Terminated { .. }, .. });
    let needs_data = !sized && witness::needs_data(lab, failure)?;

    let lab = &*lab;
    let given = |content: &[u8]| lab.changed(failure, index, arg.key(), Some(content.to_vec()));
    let overrun_by = |teacher, contents: &[&[u8]]| {
        let overruns =
            |teacher, content: &&[u8]| Teacher::predicts(teacher, given(content), Prediction::Overruns(name.clone()));
        contents.iter().fold(teacher, overruns)
    };
    let always = || ample(lab, "always-overrun", &culprit, format!("every input tried runs past the end of `{name}`"));
    let doubt = |rule, text| lab.propose(rule, call, text).unsupported();
    let mut all = Vec::new();
    match &arg.value {
        Value::Memory { extent: Extent::Ample | Extent::Rows, .. } => {}
        Value::Memory { extent: Extent::Exact { .. }, .. } | Value::Class { .. } => {
            // If the function has just kept within such a block, it is the state that differs and not the size.
            let kept_within = |earlier: &Executed| {
                let has_block = earlier.blocks.iter().any(|block| block.key == arg.key() && block.size > 0);
                lab.call(earlier).function == call.function && has_block
            };
            let is_stateful = measured && failure.trace.calls[..index].iter().any(kept_within);
            let teacher = overrun_by(always(), &[&[0; 64], &[b'a'; 64], &[b' '; 1024]]);
            all.push(if is_stateful { teacher.unsupported() } else { teacher });
            // A parser that misses the end only inside some construct is another matter: plain text passes there.
            if arg.ty.contains("char") && !measured && !failure.report.write {
                let text = format!("`{name}` is read up to a terminator, whatever length it is given");
                let within = Role::Offset(name.rsplit('.').next().unwrap_or_default().to_owned());
                let teacher = lab.propose("read-as-string", call, text).role(name, Role::String);
                let teacher = length.iter().fold(teacher, |teacher, length| teacher.role(&length.name, within.clone()));
                let teacher = overrun_by(teacher, &[b"", b"a", b"11", &[b' '; 64], &[1; 1024]]);
                all.push(teacher.predicts(given(b"\0"), Prediction::Spares(name.clone())));
            }
            if !trusted && size <= 16 {
                let text = format!("`{name}` is overrun whenever it is short, whatever length it is given");
                all.push(overrun_by(ample(lab, "always-overrun", &culprit, text), &[b"", b"a", b"11"]));
            }
            if let Some(length) = length.filter(|_| empty) {
                let text = format!("an empty `{name}` is read past its end, and a longer one is not");
                let teacher = match length.name.contains('.') {
                    // No contract gives a field a minimum.
                    true => ample(lab, "empty-block", &culprit, text),
                    false => lab.propose("empty-block", call, text).at_least(&length.name, 1),
                };
                all.push(teacher.predicts(given(&[0; 256]), Prediction::Spares(name.clone())));
            }
            // A character that is cut short at the very end is a bug, and more text cures that.
            if let Some(length) = length.filter(|_| [&call.function, name].iter().any(|name| words::has(name, "*utf")))
            {
                let text = format!("the length of `{name}` counts characters, so it must be terminated");
                let teacher = lab.propose("counts-characters", call, text).role(name, Role::String);
                all.push(overrun_by(teacher.range(&length.name, 0, 64, 1), &["\u{e9}\u{e9} and more text".as_bytes()]));
            }
            let by_name = format!("only its name says which argument is the length of `{name}`");
            all.extend((!trusted).then(|| doubt("length-by-name", by_name)));
        }
        Value::Memory { extent: Extent::Terminated { width }, .. } => {
            let characters = (size / width) as i64 - 1;
            let counts = |other: &&Arg| matches!(other.value, Value::Number(Number::Any { .. } | Number::Range { .. }));
            for number in call.args.iter().filter(counts) {
                let text = format!("`{}` may be as large as `{name}` is long, but not two more", number.name);
                let teacher = lab.propose("hidden-length", call, text).role(&number.name, Role::Offset(name.clone()));
                let with = |value| lab.with_number(failure, index, number, value);
                all.push(
                    teacher
                        .predicts(with(characters), Prediction::Cures)
                        .predicts(with(characters + 2), Prediction::Stays),
                );
            }
            all.push(overrun_by(always(), &[b"a", b"1", b" "]));
            let bounds = |other: &&Arg| other.name != *name && (other.ty == arg.ty || other.number().is_some());
            all.extend(call.args.iter().find(bounds).filter(|_| !measured).map(|other| {
                doubt("length-by-name", format!("`{name}` may not be a string, but be bounded by `{}`", other.name))
            }));
            all.extend(
                failure.report.write.then(|| doubt("room-to-grow", format!("`{name}` may need room to grow in"))),
            );
        }
        Value::Memory { extent: Extent::Capacity { default, .. }, .. } => {
            let text = format!("`{name}` is overrun at {size} bytes, whatever its stated capacity");
            let least =
                |length: &Arg, room| lab.propose("least-capacity", call, text.clone()).at_least(&length.name, room);
            all.extend(length.filter(|_| empty).map(|length| least(length, 1)));
            if !trusted || !needs_data {
                let (length, roomy) =
                    (length.filter(|it| !it.name.contains('.')), lab.changed(failure, index, arg.key(), None));
                all.extend(length.map(|length| least(length, *default as i64).predicts(roomy, Prediction::Cures)));
                all.push(always());
            }
        }
        value => {
            let is_stated = match value {
                Value::Memory { extent: Extent::Product(terms), .. } => {
                    matches!((&terms[..], source), ([Term::Constant(_)], Some(Source::Header | Source::User)))
                }
                // With a number beside it, a pointer to a struct may be an array of them.
                _ => call.args.iter().all(|other| other.number().is_none()),
            };
            let text = format!("nothing states the size of `{name}`, and {size} bytes were too few");
            all.extend((!is_stated || !needs_data).then(|| ample(lab, "guessed-size", &culprit, text)));
        }
    }
    Ok(Teacher::all(all))
}
