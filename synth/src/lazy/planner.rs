//! Chooses the functions that lazy drivers call, and how each argument is made.

use super::sites::ValueTests;
use super::{Argument, Error, LazyCall, LazyPlan, Order};
use fuzzwright_analyzer::bitcode;
use fuzzwright_analyzer::library::{Function, Library};
use fuzzwright_analyzer::value::Value;
use fuzzwright_wire::input::call_key;
use inkwell::context::Context;
use inkwell::module::Module;
use std::collections::HashSet;
use std::path::Path;

// Each driver costs a link and a trial, so breadth comes from the two that hold many calls. All three are guesses.
const SINGLE_DRIVERS: usize = 2;
const IN_TURN_CALLS: usize = 8;
const CHOSEN_CALLS: usize = 256;

/// Symbols that get no call, each with the reason.
pub type Skipped = Vec<(String, String)>;

/// Plans a driver for each of `entries`, which are symbols or names, and one that calls them in turn. With none given,
/// it takes the functions that rank highest, and adds a driver in which the input picks among many.
pub fn plan(bitcode: &Path, library: &Library, entries: &[String]) -> Result<(Vec<LazyPlan>, Skipped), Error> {
    let context = Context::create();
    let module = bitcode::load(&context, bitcode)?;
    let mut skipped = Skipped::new();
    for entry in entries.iter().filter(|entry| !library.functions.iter().any(|function| is_named(function, entry))) {
        skipped.push((entry.clone(), "the bitcode does not define it".to_owned()));
    }
    let asked_for = |function: &Function| entries.iter().any(|entry| is_named(function, entry));
    for function in library.functions.iter().filter(|function| function.foreign && asked_for(function)) {
        skipped.push((function.symbol.clone(), "it belongs to the standard library or the compiler".to_owned()));
    }

    let mut calls = Vec::new();
    let mut keys = HashSet::new();
    for function in library.ranked().into_iter().filter(|function| entries.is_empty() || asked_for(function)) {
        let call = match call(&module, function) {
            Ok(_) if calls.len() == CHOSEN_CALLS => Err("it ranks too low for a lazy driver; name it with --entry"),
            Ok(call) if call.arguments.is_empty() && entries.is_empty() => Err("it takes no arguments"),
            Ok(call) if !keys.insert(call.key()) => Err("its key is the same as another function's"),
            other => other,
        };
        match call {
            Ok(call) => calls.push((function.name.clone(), call)),
            Err(why) => skipped.push((function.symbol.clone(), why.to_owned())),
        }
    }

    let driver = |name: String, order, calls: &[(String, LazyCall)]| {
        let (entries, calls) = calls.iter().cloned().unzip();
        LazyPlan { name, entries, order, calls }
    };
    let (singles, in_turn) =
        if entries.is_empty() { (SINGLE_DRIVERS, IN_TURN_CALLS) } else { (usize::MAX, usize::MAX) };
    let mut plans: Vec<_> = calls
        .chunks(1)
        .take(singles)
        .map(|one| driver(driver_name(&one[0].0, &one[0].1), Order::InTurn, one))
        .collect();
    if calls.len() > 1 {
        plans.push(driver("lazy__in_turn".to_owned(), Order::InTurn, &calls[..calls.len().min(in_turn)]));
    }
    if calls.len() > singles {
        plans.push(driver("lazy__any".to_owned(), Order::Chosen, &calls));
    }
    Ok((plans, skipped))
}

fn is_named(function: &Function, entry: &str) -> bool {
    function.symbol == entry || function.name == entry || function.name.split('(').next() == Some(entry)
}

fn driver_name(name: &str, call: &LazyCall) -> String {
    let bare = name.replace("(anonymous namespace)::", "").replace("::", "_");
    let words = bare.chars().take_while(|&letter| letter != '(').take(60);
    let words: String = words.map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect();
    // Overloads, and anything else that lost letters above, are told apart by the symbol's hash.
    let plain = words == call.symbol && !words.starts_with('_');
    if plain { format!("lazy_{words}") } else { format!("lazy_{words}_{:08x}", call_key(&call.symbol)) }
}

fn call(module: &Module<'_>, function: &Function) -> Result<LazyCall, &'static str> {
    let defined = module.get_function(&function.symbol).ok_or("it has no name in the bitcode")?;
    if function.symbol == "main" {
        return Err("it is a program's main function");
    }
    if defined.get_type().is_var_arg() {
        return Err("a lazy driver cannot pass variable arguments");
    }
    let value = Value::of(module, defined);
    let argument = |parameter: Value<'_>| {
        let uses = ValueTests::of(parameter);
        match parameter.bits() {
            Some(bits @ ..=64) => Argument::Number { bits, constants: uses.constants },
            None if parameter.is_pointer() => Argument::Pointer { nullable: uses.nullable, related: uses.related },
            _ => Argument::Loaded,
        }
    };
    let arguments = (0..).map_while(|index| value.parameter(index)).map(argument).collect();
    Ok(LazyCall { symbol: function.symbol.clone(), arguments })
}
