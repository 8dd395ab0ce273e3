//! The arguments that follow a variadic function's named ones.

use super::*;

/// A variadic function gets a call of its own for at most this many requests.
const MAX_REQUESTS: usize = 96;
/// How many arguments follow a count, or come before a terminator.
const EXTRAS: usize = 4;

pub(super) fn variants(
    mut call: Call,
    function: &Declaration,
    contract: &FunctionContract,
    members: &Members,
) -> Result<Vec<Call>, Unusable> {
    let extra = |index: usize, extra: Extra| {
        let name = format!("extra{}", index + 1);
        let number = Value::Number(Number::Any { default: 0, interesting: Vec::new() });
        match extra {
            Extra::Int => plain(name, "int", number),
            Extra::Long => plain(name, "long", number),
            Extra::Double => plain(name, "double", Value::Number(Number::Real { range: None, default: 0 })),
            Extra::String => {
                let extent = Extent::Terminated { width: 1 };
                let string = Value::Memory { content: Content::Argument, extent, or_null: false };
                Arg { pass: Pass::Variadic, ..plain(name, "char *", string) }
            }
            Extra::Out => Arg { pass: Pass::Address, ..plain(name, "uint64_t", Value::Out(None)) },
        }
    };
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
            call.args.extend([extra(0, Extra::String), extra(1, Extra::Int)]);
        }
        (None, None) => return Err("nothing is known about its variadic arguments".to_owned()),
        (Some(Variadic::Counted { count, each }), _) => {
            let range = Number::Range { min: 0, max: EXTRAS as i64, default: 1, interesting: Vec::new() };
            set(&mut call, count, Value::Number(range))?;
            call.args.extend((0..EXTRAS).map(|index| extra(index, *each)));
        }
        (Some(Variadic::Terminated { each }), _) => {
            call.args.extend((0..EXTRAS).map(|index| extra(index, *each)));
            call.args.push(plain("terminator".to_owned(), "void *", Value::Fixed("(void *)0".to_owned())));
        }
        (Some(Variadic::Requests { code, requests }), _) => {
            let one = |(request, extras): &(fuzzwright_analyzer::api::Constant, Vec<Extra>)| {
                let mut call = Call { label: format!("{}[{}]", call.label, request.name), ..call.clone() };
                set(&mut call, code, Value::Fixed(request.name.clone()))?;
                call.args.extend(extras.iter().enumerate().map(|(index, each)| extra(index, *each)));
                Ok(call)
            };
            return requests.iter().take(MAX_REQUESTS).map(one).collect();
        }
    }
    Ok(vec![call])
}
