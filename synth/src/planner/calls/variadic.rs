//! The arguments that follow a variadic function's named ones.

use super::*;

/// A variadic function gets a call of its own for at most this many requests.
const MAX_REQUESTS: usize = 96;
/// How many arguments follow a count, or come before a terminator.
const EXTRAS: usize = 4;
/// The longest array, which any type of count can hold once it is promoted. A guess.
const MAX_ELEMENTS: u64 = 4096;

pub(super) fn variants(
    mut call: Call,
    function: &Declaration,
    contract: &FunctionContract,
    members: &Members,
) -> Result<Vec<Call>, Unusable> {
    let set = |call: &mut Call, name: &str, value: Value| {
        let arg =
            call.args.iter_mut().find(|arg| arg.name == name).ok_or("its variadic contract names no parameter")?;
        arg.value = value;
        Ok::<_, Unusable>(())
    };
    let format = members.all.iter().find(|member| *member.role == Role::Format);
    match (value(&contract.variadic), format) {
        _ if !function.variadic => {}
        (None, Some(format)) => {
            let literal = format!("({})\"%s %d\"", holder(&format.param.ty));
            set(&mut call, &format.param.name, Value::Fixed(literal))?;
            call.args.extend(extras(&[Extra::String, Extra::Int]));
        }
        (None, None) => return Err("nothing is known about its variadic arguments".to_owned()),
        (Some(Variadic::Counted { count, each }), _) => {
            let range = Number::Range { min: 0, max: EXTRAS as i64, default: 1, interesting: Vec::new() };
            set(&mut call, count, Value::Number(range))?;
            call.args.extend(extras(&[*each; EXTRAS]));
        }
        (Some(Variadic::Terminated { each }), _) => {
            call.args.extend(extras(&[*each; EXTRAS]));
            call.args.push(plain("terminator".to_owned(), "void *", Value::Fixed("(void *)0".to_owned())));
        }
        (Some(Variadic::Requests { code, requests }), _) => {
            let one = |(request, takes): &(fuzzwright_analyzer::api::Constant, Vec<Extra>)| {
                let mut call = Call { label: format!("{}[{}]", call.label, request.name), ..call.clone() };
                set(&mut call, code, Value::Fixed(request.name.clone()))?;
                call.args.extend(extras(takes));
                Ok(call)
            };
            return requests.iter().take(MAX_REQUESTS).map(one).collect();
        }
    }
    Ok(vec![call])
}

fn extras(takes: &[Extra]) -> Vec<Arg> {
    let name = |index: usize| format!("extra{}", index + 1);
    // The array that the argument at this place counts, and the size of its elements.
    let counted = |at: usize| {
        let mut nearest = (at..takes.len()).chain((0..at).rev());
        nearest.find_map(|other| match (takes[at], takes[other]) {
            (Extra::Count | Extra::LongCount, Extra::Elements(unit)) => Some((other, u64::from(unit.max(1)))),
            _ => None,
        })
    };
    let extra = |(at, extra): (usize, &Extra)| {
        let number = match counted(at) {
            Some((array, unit)) => Value::LengthOf { block: name(array), unit },
            None => Value::Number(Number::Any { default: 0, interesting: Vec::new() }),
        };
        let block = |ty, extent| {
            let guessed = extent == Extent::Ample;
            let memory = Value::Memory { content: Content::Argument, extent, or_null: false };
            Arg { pass: Pass::Variadic, guessed, ..plain(name(at), ty, memory) }
        };
        match extra {
            Extra::Int | Extra::Count => plain(name(at), "int", number),
            Extra::Long | Extra::LongCount => plain(name(at), "long", number),
            Extra::Double => plain(name(at), "double", Value::Number(Number::Real { range: None, default: 0 })),
            Extra::String => block("char *", Extent::Terminated { width: 1 }),
            Extra::Out => Arg { pass: Pass::Address, ..plain(name(at), "uint64_t", Value::Out(None)) },
            Extra::Elements(_) => match (0..takes.len()).filter_map(counted).find(|(array, _)| *array == at) {
                Some((_, element)) => block("void *", Extent::Exact { element, most: MAX_ELEMENTS }),
                None => block("void *", Extent::Ample),
            },
            Extra::Null => plain(name(at), "void *", Value::Fixed("(void *)0".to_owned())),
        }
    };
    takes.iter().enumerate().map(extra).collect()
}
