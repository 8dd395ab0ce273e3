//! Writes contracts with one table for each function and one line for each fact, so that any line can be copied into a
//! hints file and changed there.

use super::{DIRECTIONS, EXTRAS, GLOBAL, OPS, RESULT, SOURCES, Words, natural_default};
use crate::api::Constant;
use crate::contract::{
    Callback, Contracts, Domain, Fact, Fate, FileAction, FunctionContract, Holder, Jump, ParamContract, Product,
    Relation, Role, Size, Source, Term, Test, Transfer, Validation, Values, Variadic,
};

pub fn contracts(contracts: &Contracts) -> String {
    let mut out = Lines::default();
    for (id, contract) in &contracts.functions {
        out.heading(&format!("functions.{}", key(id)));
        out.function(contract);
    }
    for (name, fields) in &contracts.records {
        out.heading(&format!("records.{}", key(name)));
        fields.iter().for_each(|(field, fact)| out.fact(&key(field), Some(fact), role));
    }
    if !contracts.passes_as.is_empty() {
        out.heading("passes_as");
        contracts.passes_as.iter().for_each(|(kind, fact)| out.fact(&key(kind), Some(fact), |kinds| names(kinds)));
    }
    out.0
}

#[derive(Default)]
pub struct Lines(String);

impl Lines {
    fn heading(&mut self, path: &str) {
        self.0 += &format!("{}[{path}]\n", if self.0.is_empty() { "" } else { "\n" });
    }

    pub fn fact<T>(&mut self, path: &str, fact: Option<&Fact<T>>, write: impl Fn(&T) -> Inline) {
        let Some(Fact { value, source, evidence, agreed, against }) = fact else { return };
        let clue = |claim: &T, source: &Source, evidence: &Option<String>| {
            write(claim).with("source", word(SOURCES, source)).with_text("evidence", evidence)
        };
        let lost = list(against, |lost| clue(&lost.claim, &lost.source, &lost.evidence).finish());
        let table = clue(value, source, evidence)
            .with_some("agreed", (!agreed.is_empty()).then(|| list(agreed, |source| word(SOURCES, source))))
            .with_some("against", (!against.is_empty()).then_some(lost));
        self.0 += &format!("{path} = {}\n", table.finish());
    }

    fn function(&mut self, contract: &FunctionContract) {
        contract.write(self, "");
        for (name, contract) in &contract.params {
            let path = format!("params.{}", key(name));
            if *contract == ParamContract::default() {
                self.0 += &format!("{path} = {{}}\n");
            }
            contract.write(self, &format!("{path}."));
        }
    }
}

/// An inline table, as its finished `key = value` pairs.
#[derive(Default)]
pub struct Inline(Vec<String>);

impl Inline {
    pub fn is(value: impl ToString) -> Self {
        Self::default().with("is", value)
    }

    pub fn named(word: &str) -> Self {
        Self::is(quote(word))
    }

    fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.0.push(format!("{key} = {}", value.to_string()));
        self
    }

    fn with_some(self, key: &str, value: Option<impl ToString>) -> Self {
        value.into_iter().fold(self, |table, value| table.with(key, value))
    }

    fn with_text(self, key: &str, text: &Option<String>) -> Self {
        self.with_some(key, text.as_deref().map(quote))
    }

    fn with_numbers(self, key: &str, numbers: &[i64]) -> Self {
        self.with_some(key, (!numbers.is_empty()).then(|| list(numbers, i64::to_string)))
    }

    fn finish(self) -> String {
        format!("{{ {} }}", self.0.join(", "))
    }
}

fn quote(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        '\n' => "\\n".to_owned(),
        _ if letter.is_control() => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn key(name: &str) -> String {
    let bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if bare { name.to_owned() } else { quote(name) }
}

pub fn list<T>(items: &[T], write: impl Fn(&T) -> String) -> String {
    format!("[{}]", items.iter().map(write).collect::<Vec<_>>().join(", "))
}

pub fn names(names: &[String]) -> Inline {
    Inline::is(list(names, |name| quote(name)))
}

fn spelling<T: PartialEq>(words: Words<T>, value: &T) -> &'static str {
    words.iter().find(|(_, other)| other == value).map(|&(word, _)| word).expect("every value has a word")
}

pub fn word<T: PartialEq>(words: Words<T>, value: &T) -> String {
    quote(spelling(words, value))
}

fn constant(Constant { name, value }: &Constant) -> String {
    if *name == value.to_string() { name.clone() } else { quote(&format!("{name} = {value}")) }
}

pub fn test(Test { op, value }: &Test) -> Inline {
    Inline::named(&format!("{} {value}", spelling(OPS, op)))
}

fn term(term: &Term) -> String {
    match term {
        Term::Constant(value) => value.to_string(),
        Term::Param(name) => name.clone(),
        Term::Field { param, field } => format!("{param}.{field}"),
        Term::Call { function, params } if term.operation().is_some() => params.join(&format!(" {function} ")),
        Term::Call { function, params } => format!("{function}({})", params.join(", ")),
    }
}

/// A term as it stands beside an operator.
pub fn operand(side: &Term) -> String {
    if side.operation().is_some() { format!("({})", term(side)) } else { term(side) }
}

pub fn factor(factor: &Term) -> String {
    if matches!(factor, Term::Constant(_)) { term(factor) } else { quote(&term(factor)) }
}

pub fn validation(Validation { function, passes }: &Validation) -> Inline {
    Inline::named(&format!("{function} {} {}", spelling(OPS, &passes.op), passes.value))
}

pub fn relation(Relation { left, op, right }: &Relation) -> String {
    quote(&format!("{} {} {}", term(left), spelling(OPS, op), term(right)))
}

pub fn role(role: &Role) -> Inline {
    match role {
        Role::Number(values) => number(values),
        Role::Fixed(expression) => Inline::named("fixed").with("value", quote(expression)),
        Role::Buffer(size) => sized("buffer", size),
        Role::Output(size) => sized("output", size),
        Role::Length => Inline::named("length"),
        Role::Inside(buffer) => Inline::named("inside").with("of", quote(buffer)),
        Role::Offset(buffer) => Inline::named("offset").with("of", quote(buffer)),
        Role::String => Inline::named("string"),
        Role::Strings(count) => Inline::named("strings").with_text("count", count),
        Role::Rows(count) => Inline::named("rows").with_text("count", count),
        Role::Format => Inline::named("format"),
        Role::Out(None) => Inline::named("out"),
        Role::Out(Some(value)) => product(Inline::named("out"), "holds", value),
        Role::Struct => Inline::named("struct"),
        Role::Object(kind) => Inline::named("object").with("kind", quote(kind)),
        Role::Initialized { kind, destructor } => {
            Inline::named("initialized").with("kind", quote(kind)).with_text("destructor", destructor)
        }
        Role::Callback(value) => callback(value),
        Role::UserData => Inline::named("user-data"),
        Role::Path(direction) => Inline::named("path").with("direction", word(DIRECTIONS, direction)),
        Role::Stream(direction) => Inline::named("stream").with("direction", word(DIRECTIONS, direction)),
        Role::Descriptor(direction) => Inline::named("descriptor").with("direction", word(DIRECTIONS, direction)),
        Role::JumpBuffer => Inline::named("jump-buffer"),
        Role::Standard => Inline::named("standard"),
        Role::Mode(modes) => Inline::named("mode").with("choice", list(modes, |mode| quote(mode))),
        Role::Commit(lender) => Inline::named("commit").with("of", quote(lender)),
    }
}

fn number(Values { domain, default, compared }: &Values) -> Inline {
    let table = Inline::named("number");
    let table = match domain {
        Domain::Any => table,
        Domain::Range { min, max } => {
            table.with("min", min).with_some("max", Some(max).filter(|&&max| max != i64::MAX))
        }
        Domain::Choice(constants) => table.with("choice", list(constants, constant)),
        Domain::Flags(constants) => table.with("flags", list(constants, constant)),
    };
    table
        .with_some("default", (*default != natural_default(domain)).then_some(default))
        .with_numbers("compared", compared)
}

fn sized(name: &str, size: &Size) -> Inline {
    let table = Inline::named(name);
    match size {
        Size::Length { param, unit } => table.with("length", quote(param)).with("unit", unit),
        Size::End(param) => table.with("end", quote(param)),
        Size::Product(terms) => table.with("bytes", list(terms, factor)),
        Size::Unknown => table,
    }
}

pub fn product(table: Inline, key: &str, product: &Product) -> Inline {
    match product {
        Product::Object { kind, destructor } => {
            table.with(key, quote("object")).with("kind", quote(kind)).with_text("destructor", destructor)
        }
        Product::Data { length, terminated, destructor } => table
            .with(key, quote("data"))
            .with_text("length", length)
            .with_some("terminated", terminated.then_some(true))
            .with_text("destructor", destructor),
    }
}

fn callback(callback: &Callback) -> Inline {
    let does = |word| Inline::named("callback").with("does", quote(word));
    let returning = |table: Inline, result: &Transfer| match result {
        Transfer::Count => table.with("result", quote("count")),
        Transfer::Void => table.with("result", quote("void")),
        Transfer::Status { ok, failed, count } => {
            table.with("result", quote("status")).with("ok", ok).with("failed", failed).with_some("count", *count)
        }
    };
    let transfer = |word, buffer: &usize, length: &[usize], result: &Transfer| {
        returning(does(word).with("buffer", buffer).with("length", list(length, usize::to_string)), result)
    };
    match callback {
        Callback::Read { buffer, length, result } => transfer("read", buffer, length, result),
        Callback::Write { buffer, length, result } => transfer("write", buffer, length, result),
        Callback::Allocate { size } => does("allocate").with("size", list(size, usize::to_string)),
        Callback::Reallocate { pointer, size } => does("reallocate").with("pointer", pointer).with("size", size),
        Callback::Free { pointer } => does("free").with("pointer", pointer),
        Callback::Fail => does("fail"),
        Callback::Notify { results } => does("notify").with_numbers("results", results),
        Callback::Chunk { out } => does("chunk").with("out", out),
        Callback::File { does: action, result } => {
            let (offset, whence) = match *action {
                FileAction::Seek { offset, whence } => (Some(offset), whence),
                FileAction::Skip { offset } => (Some(offset), None),
                FileAction::Tell | FileAction::Size | FileAction::End | FileAction::Close => (None, None),
            };
            returning(does(action.word()).with_some("offset", offset).with_some("whence", whence), result)
        }
    }
}

pub fn fate(fate: &Fate) -> Inline {
    let held = |word, holder: &Holder| {
        let by = match holder {
            Holder::Param(name) => name,
            Holder::Result => RESULT,
            Holder::Global => GLOBAL,
        };
        Inline::named(word).with("by", quote(by))
    };
    match fate {
        Fate::Disturbed => Inline::named("disturbed"),
        Fate::Kept(holder) => held("kept", holder),
        Fate::Moved(holder) => held("owned", holder),
        Fate::Destroyed => Inline::named("destroyed"),
        Fate::Retained => Inline::named("retained"),
    }
}

pub fn jump(jump: &Jump) -> Inline {
    match jump {
        Jump::Given => Inline::named("given"),
        Jump::Inside { param, expression } => {
            Inline::named("inside").with("param", quote(param)).with("expression", quote(expression))
        }
    }
}

pub fn extras(variadic: &Variadic) -> Inline {
    match variadic {
        Variadic::Counted { count, each } => {
            Inline::named("counted").with("count", quote(count)).with("each", word(EXTRAS, each))
        }
        Variadic::Terminated { each } => Inline::named("terminated").with("each", word(EXTRAS, each)),
        Variadic::Requests { code, requests } => {
            let lines = requests.iter().map(|(code, takes)| {
                let takes = list(takes, |extra| word(EXTRAS, extra));
                format!("  {},\n", Inline::default().with("code", constant(code)).with("takes", takes).finish())
            });
            Inline::named("requests")
                .with("code", quote(code))
                .with("requests", format!("[\n{}]", lines.collect::<String>()))
        }
    }
}
