//! Prints the inferred contracts of a library, and how long inference took.
//!
//! `cargo run -p fuzzwright-analyzer --example contracts -- LIB.bc [HEADERS] [-IDIR] [-DNAME] [--toml] [--effects=SYMBOL]`
//!
//! With `--toml`, it prints each fact with its source and evidence. With `--effects`, it prints what that function's code
//! was found to do instead.

#[path = "../tests/contracts/brief.rs"]
mod brief;

use fuzzwright_analyzer::{
    bitcode, contract,
    effects::{Effects, lift},
    survey,
};
use fuzzwright_intake::{Build, Toolchain};
use inkwell::context::Context;
use std::path::PathBuf;
use std::time::Instant;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let path = PathBuf::from(args.next().ok_or("give the path of a bitcode file")?);
    let (mut build, mut symbols) = (Build::default(), Vec::new());
    let (toml, args): (Vec<_>, Vec<_>) = args.partition(|arg| arg == "--toml");
    for arg in args {
        match (arg.strip_prefix("-I"), arg.strip_prefix("-D"), arg.strip_prefix("--effects=")) {
            (Some(folder), ..) => build.include_dirs.push(folder.into()),
            (_, Some(define), _) => build.defines.push(define.to_owned()),
            (.., Some(symbol)) => symbols.push(symbol.to_owned()),
            _ => build.headers.push(std::path::absolute(arg)?),
        }
    }
    let context = Context::create();
    let module = bitcode::load(&context, &path)?;
    if !symbols.is_empty() {
        let effects = Effects::of(lift(&module));
        return symbols.iter().try_for_each(|symbol| print_effects(&effects, symbol));
    }
    let library = survey(&path, &build, &Toolchain::find()?)?;
    let start = Instant::now();
    let contracts = contract::infer(lift(&module), &library);
    eprintln!("inferred {} contracts in {:.2?}", contracts.functions.len(), start.elapsed());
    fuzzwright_model::verify::against_types(&library.api, &contracts).iter().for_each(|breach| eprintln!("{breach}"));
    let lines = if toml.is_empty() { brief::lines(&library.api, &contracts) } else { vec![contracts.to_toml()] };
    lines.iter().for_each(|line| println!("{line}"));
    Ok(())
}

fn print_effects(effects: &Effects, symbol: &str) -> Result<(), Box<dyn std::error::Error>> {
    let summary = effects.body(symbol).ok_or_else(|| format!("{symbol} is not defined"))?.summary;
    println!("{symbol}: {:?}", summary.traits);
    for (path, uses) in &summary.uses {
        println!(
            "  {path:?} {:?} extent {} struct {:?} compared {:?}",
            uses.flags, uses.extent, uses.record, uses.compared
        );
    }
    summary.pairs.iter().for_each(|pair| println!("  {pair:?}"));
    summary.stores.iter().for_each(|store| println!("  {store:?}"));
    summary.assertions.iter().for_each(|assertion| println!("  {assertion:?}"));
    println!("  related {:?}\n  {:?}", summary.related, summary.returns);
    Ok(())
}
