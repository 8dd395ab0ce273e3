//! Contracts as TOML: what a workspace stores, and what a user writes as hints.
//!
//! A fact is a bare value, or a table with the value under `is`, any details, and its `source` and `evidence`.
//! Users keep hints files, so a key or word here may be added but never changed. `docs/contracts.md` lists them all.

pub mod form;
mod node;
mod read;
mod role;
mod scope;
#[cfg(test)]
mod tests;
mod write;

pub use read::Reading;
pub(super) use scope::read_operand;
pub use write::Lines;
pub(super) use write::operand;

use std::fmt;

use super::{Contracts, Direction, Extra, Op, Source, Stage, Term};
use crate::api::{Api, Declaration};

/// More faults than this are only counted.
const MAX_SHOWN: usize = 12;

/// Everything that is wrong with a file of contracts, one fault to a line.
#[derive(Debug, thiserror::Error)]
pub struct HintError {
    /// Line numbers and messages, in order.
    faults: Vec<(usize, String)>,
}

impl fmt::Display for HintError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.faults.iter().take(MAX_SHOWN).map(|(line, message)| format!("line {line}: {message}"));
        let rest = self.faults.len().checked_sub(MAX_SHOWN).filter(|&rest| rest > 0);
        out.write_str(&lines.chain(rest.map(|rest| format!("and {rest} more"))).collect::<Vec<_>>().join("\n"))
    }
}

impl HintError {
    fn new(text: &str, mut faults: Vec<node::HintFault>) -> Self {
        faults.sort_by_key(|fault| fault.at);
        let line = |at| 1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count();
        Self { faults: faults.into_iter().map(|fault| (line(fault.at), fault.message)).collect() }
    }
}

impl Contracts {
    pub fn to_toml(&self) -> String {
        write::contracts(self)
    }

    /// Reads a user's hints, checking every name against the library. A fact with no source is the user's.
    pub fn from_toml(text: &str, api: &Api) -> Result<Contracts, HintError> {
        match parse(text, api)? {
            (contracts, None) => Ok(contracts),
            (_, Some(error)) => Err(error),
        }
    }

    /// Reads stored facts, leaving out each one that names something that the library no longer has.
    pub fn from_stored_toml(text: &str, api: &Api) -> Result<Contracts, HintError> {
        parse(text, api).map(|(contracts, _)| contracts)
    }
}

pub(super) fn term(text: &str, api: &Api, function: &Declaration) -> Option<Term> {
    let value = toml::de::DeValue::String(text.into());
    scope::Vocabulary::of_function(api, function).term(node::TomlNode::root(&value)).ok()
}

pub(super) fn relation(text: &str, api: &Api, function: &Declaration) -> Option<super::Relation> {
    let value = toml::de::DeValue::String(text.into());
    scope::Vocabulary::of_function(api, function).relation(node::TomlNode::root(&value)).ok()
}

/// The facts that could be read, and what is wrong with the others. Fails only if the text is not TOML.
fn parse(text: &str, api: &Api) -> Result<(Contracts, Option<HintError>), HintError> {
    // Editors on other systems add a byte order mark, or end lines with a carriage return alone.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let root = toml::de::DeTable::parse(&text)
        .map_err(|error| HintError::new(&text, vec![node::syntax_fault(&text, &error)]))?;
    let root = toml::de::DeValue::Table(root.into_inner());
    let (contracts, faults) = read::contracts(node::TomlNode::root(&root), api);
    Ok((contracts, (!faults.is_empty()).then(|| HintError::new(&text, faults))))
}

/// How the values of a plain enum are spelled.
type Words<T> = &'static [(&'static str, T)];

const SOURCES: Words<Source> = &[
    ("guess", Source::Guess),
    ("name", Source::Name),
    ("debug-info", Source::DebugInfo),
    ("header", Source::Header),
    ("code", Source::Code),
    ("experiment", Source::Experiment),
    ("documentation", Source::Documentation),
    ("usage", Source::Usage),
    ("user", Source::User),
];
const DIRECTIONS: Words<Direction> = &[("read", Direction::Read), ("write", Direction::Write)];
const STAGES: Words<Stage> = &[("init", Stage::Init), ("shutdown", Stage::Shutdown)];
const EXTRAS: Words<Extra> = &[
    ("int", Extra::Int),
    ("long", Extra::Long),
    ("double", Extra::Double),
    ("string", Extra::String),
    ("out", Extra::Out),
    ("count", Extra::Count),
    ("long-count", Extra::LongCount),
    ("bytes", Extra::Elements(1)),
    ("shorts", Extra::Elements(2)),
    ("ints", Extra::Elements(4)),
    ("longs", Extra::Elements(8)),
    ("null", Extra::Null),
];
/// An operator comes before any that it starts with.
const OPS: Words<Op> = &[("==", Op::Eq), ("!=", Op::Ne), ("<=", Op::Le), (">=", Op::Ge), ("<", Op::Lt), (">", Op::Gt)];

/// Holders that are not parameters. They are keywords of C, so no parameter has such a name.
const RESULT: &str = "return";
const GLOBAL: &str = "static";

/// The default of a number for which none is written.
fn natural_default(domain: &super::Domain) -> i64 {
    match domain {
        super::Domain::Any | super::Domain::Flags(_) => 0,
        super::Domain::Range { min, max } => 0.max(*min).min(*max),
        super::Domain::Choice(constants) => constants.first().map_or(0, |constant| constant.value),
    }
}
