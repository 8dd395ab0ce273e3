//! Reads what the compiler and the linker said: what to tell the user, and which call is to blame.

use crate::text::one_line;
use fuzzwright_analyzer::demangle;
use std::collections::BTreeMap;
use std::fmt;

const SYMBOLS_NAMED: usize = 8;

/// The first error, without the folder of the file that it is in.
pub fn first_error(log: &str) -> String {
    let line = log.lines().find(|line| line.contains("error:")).or(log.lines().next()).unwrap_or("no message");
    let place = line.split(' ').next().unwrap_or_default();
    one_line(&line[place.rfind('/').map_or(0, |slash| slash + 1)..], 300)
}

/// Each undefined symbol in lld's messages, with the lines that say where it is used.
fn undefined(log: &str) -> impl Iterator<Item = (&str, &str)> {
    log.split("error: undefined ").skip(1).filter_map(|part| part.split_once("symbol: ")?.1.split_once('\n'))
}

/// The error of a library that needs symbols which nothing defines.
#[derive(Debug)]
pub(crate) struct Undefined(pub Vec<String>);

impl Undefined {
    /// Those that the linker's `log` says `object` needs, if there are any.
    pub(crate) fn in_log(log: &str, object: &str) -> Option<Self> {
        let user = format!("{object}:(");
        let symbols: Vec<_> =
            undefined(log).filter(|(_, uses)| uses.contains(&user)).map(|(name, _)| name.to_owned()).collect();
        (!symbols.is_empty()).then_some(Self(symbols))
    }
}

impl fmt::Display for Undefined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().take(SYMBOLS_NAMED).map(|symbol| one_line(&demangle(symbol), 100)).collect();
        write!(f, "the library has undefined symbols: {}", names.join(", "))?;
        if self.0.len() > SYMBOLS_NAMED {
            write!(f, " and {} more", self.0.len() - SYMBOLS_NAMED)?;
        }
        write!(f, "; link the library that defines them with -l NAME (and -L DIR), or add its bitcode to LIB")
    }
}

impl std::error::Error for Undefined {}

/// The message for a `-l` that names nothing, if there is one.
pub fn missing_library(log: &str) -> Option<String> {
    let name = log.split_once("unable to find library ")?.1.lines().next()?;
    Some(format!("cannot find the library {name}; check its name, install it, or give its folder with -L DIR"))
}

/// The functions of the source file `file` that do not compile or link, by name, each with its first error.
pub fn faulty_functions(log: &str, file: &str, source: &str) -> BTreeMap<String, String> {
    let lines: Vec<&str> = source.lines().collect();
    let marker = format!("{file}:");
    let mut faults = BTreeMap::new();
    // An error inside a macro or a template is placed in the driver by a note after it, and a link error by a `>>>`.
    let mut unplaced = None;
    for line in log.lines() {
        if let Some((_, message)) = line.split_once("error: ") {
            unplaced = Some(one_line(message, 200));
        }
        let number = line.split_once(&marker).and_then(|(_, rest)| rest.split([':', ' ', ')']).next()?.parse().ok());
        let function = number.filter(|_| !line.starts_with("In file")).and_then(|number| enclosing(&lines, number));
        if let Some((function, message)) = function.and_then(|function| Some((function, unplaced.take()?))) {
            faults.entry(function.to_owned()).or_insert(message);
        }
    }
    faults
}

/// The name of the function around a line, in source whose functions start and end in the first column.
fn enclosing<'a>(lines: &[&'a str], number: usize) -> Option<&'a str> {
    let earlier = lines.get(..number)?.iter().rev().enumerate();
    let mut inside = earlier.take_while(|(back, line)| *back == 0 || **line != "}").map(|(_, line)| *line);
    let head = inside.find(|line| line.starts_with("static ") && line.contains('('))?;
    head.split('(').next()?.rsplit([' ', '*']).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str =
        "static int call_a(void) {\n  a();\n}\n\nstatic void *call_b(void) {\n  b();\n}\n\nint x = y;\n";

    fn blamed(log: &str) -> Vec<String> {
        faulty_functions(log, "d.c", SOURCE).into_iter().map(|(name, why)| format!("{name}: {why}")).collect()
    }

    #[test]
    fn an_error_is_blamed_on_the_function_that_holds_it() {
        assert_eq!(blamed("/s/d.c:6:3: error: no b\n/s/d.c:2:3: note: like this\n"), ["call_b: no b"]);
        assert_eq!(blamed("/i/lib.h:9:1: error: bad\n/s/d.c:2:3: note: in instantiation\n"), ["call_a: bad"]);
        assert_eq!(
            blamed("ld.lld: error: undefined symbol: a\n>>> referenced by d.c:2\n"),
            ["call_a: undefined symbol: a"]
        );
        assert!(blamed("/s/d.c:9:9: error: no y\n/s/d.c:99:1: error: eof\n").is_empty());
    }

    #[test]
    fn only_the_librarys_own_undefined_symbols_are_its_fault() {
        let log = "ld.lld: error: undefined symbol: helper\n>>> referenced by a.c:1\n>>>    /w/library.o:(f)\n\n\
                   ld.lld: error: undefined symbol: mine\n>>> referenced by d.c:2\n>>>    /s/client.o:(g)\n";
        let message = Undefined::in_log(log, "library.o").unwrap().to_string();
        assert!(message.contains("symbols: helper;") && message.contains("-l"), "{message}");
        assert!(Undefined::in_log(log, "other.o").is_none());
    }

    #[test]
    fn the_first_error_loses_its_folder() {
        assert_eq!(first_error("In file\n/a/b/d.c:1:2: error: use a/b\n"), "d.c:1:2: error: use a/b");
    }
}
