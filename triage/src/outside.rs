//! Finds out which bytes of an input became the name of a file, a command or a host, by changing them.
//!
//! An argument that gets there whole, whatever it holds, is such a name and is given that role. If only a piece does,
//! the argument is a document that names things, and no role can make it harmless.

use super::lab::{Lab, TIMEOUT};
use super::{Case, Lesson};
use crate::oracle::{Oracle, ProbeOptions, TimeLeft};
use anyhow::Result;
use fuzzwright_model::contract::{Direction, Role, Source};
use fuzzwright_model::plan::{Arg, Extent, Value};
use fuzzwright_model::trace::{Executed, Trace};
use fuzzwright_wire::input::Input;
use fuzzwright_wire::note::{OUTSIDE, Reach};

/// No parser would pass this on in one piece.
const WHOLE: &[u8] = b"fw marker=<1>,{'a'}";
/// Stands in for a piece of a name.
const PIECE: &[u8] = b"qzjx";
const MAX_EXPERIMENTS: usize = 48;
/// How many of the places where a piece of a name occurs are tried.
const MAX_PLACES: usize = 3;

pub enum Watched {
    Role(Lesson),
    /// Holds the evidence.
    Inside(String),
}

type Names = Vec<(Reach, Vec<u8>)>;

struct NameWatch<'b, 'a> {
    lab: Lab<'b, 'a>,
    input: Input,
    /// What the unchanged input names.
    names: Names,
    experiments: usize,
}

pub fn watch(case: &Case, input: &[u8], oracle: &mut dyn Oracle) -> Result<Vec<Watched>> {
    let plan = case.plan;
    let input = Input::decode(plan.layout(), input);
    let mut watch = NameWatch { lab: Lab::new(*case, oracle), input, names: Names::new(), experiments: 0 };
    let (trace, names) = watch.run(&watch.input.clone())?;
    if names.is_empty() {
        return Ok(Vec::new());
    }
    watch.names = names;
    let mut found = Vec::new();
    for executed in trace.calls.iter().rev() {
        for arg in plan.call(executed.step.call).all_args().into_iter().filter(|arg| arg.carries_data()) {
            found.extend(watch.argument(executed, arg)?);
        }
    }
    Ok(found)
}

impl NameWatch<'_, '_> {
    fn run(&mut self, input: &Input) -> Result<(Trace, Names)> {
        let plan = self.lab.plan;
        let options = ProbeOptions { timeout: TIMEOUT / 4, leaks: false };
        let notes = self.lab.oracle.run(&input.encode(plan.layout()), options)?.notes;
        let outside = notes.iter().filter(|note| note.tag == OUTSIDE);
        let names = outside.filter_map(|note| Some((Reach::from_number(note.value)?, note.bytes.clone()))).collect();
        Ok((Trace::read(plan, &notes), names))
    }

    /// What is done with the new names that hold `marker`, when the argument is `bytes`. The gravest comes last.
    fn reaches(&mut self, executed: &Executed, arg: &Arg, bytes: Vec<u8>, marker: &[u8]) -> Result<Vec<Reach>> {
        self.experiments += 1;
        if self.experiments > MAX_EXPERIMENTS || self.lab.oracle.time_left() == TimeLeft::None {
            return Ok(Vec::new());
        }
        let mut input = self.input.clone();
        self.lab.change(&mut input, executed, arg.key(), Some(bytes));
        let names = self.run(&input)?.1.into_iter();
        let marked = names.filter(|named| places(&named.1, marker).next().is_some() && !self.names.contains(named));
        let mut reaches: Vec<_> = marked.map(|(reach, _)| reach).collect();
        reaches.sort();
        Ok(reaches)
    }

    fn argument(&mut self, executed: &Executed, arg: &Arg) -> Result<Option<Watched>> {
        let (call, bytes) = (self.lab.call(executed), executed.operands.bytes(arg.key()).unwrap_or_default());
        let mut pieces: Vec<(usize, usize)> = Vec::new();
        for (_, name) in &self.names {
            let length = name.len().min(PIECE.len());
            for start in [name.len() - length, 0, (name.len() - length) / 2] {
                let new = places(bytes, &name[start..][..length]).take(MAX_PLACES).map(|at| (at, length));
                pieces.extend(new.filter(|piece| !pieces.contains(piece)).collect::<Vec<_>>());
            }
        }
        let evidence = |part: &str, reach| format!("{part}`{}` of {} became {}", arg.name, call.function, noun(reach));

        let is_string = matches!(arg.value, Value::Memory { extent: Extent::Terminated { width: 1 }, .. });
        if is_string && self.lab.role(call, arg).is_some_and(|role| role.source != Source::User) {
            let reaches = self.reaches(executed, arg, WHOLE.to_vec(), WHOLE)?;
            let role = match reaches[..] {
                [] => None,
                [.., Reach::Connects] => Some(Role::Fixed("\"localhost\"".into())),
                [.., Reach::Runs] => Some(Role::Fixed("\"true\"".into())),
                [Reach::Reads, ..] => Some(Role::Path(Direction::Read)),
                _ => Some(Role::Path(Direction::Write)),
            };
            if let Some((role, &reach)) = role.zip(reaches.last()) {
                let teacher = self.lab.propose("reaches-outside", call, evidence("", reach));
                return Ok(Some(Watched::Role(teacher.role(&arg.name, role).done().lesson)));
            }
        }
        for (at, length) in pieces {
            let mut changed = bytes.to_vec();
            changed[at..][..length].copy_from_slice(&PIECE[..length]);
            if let Some(&reach) = self.reaches(executed, arg, changed, &PIECE[..length])?.last() {
                return Ok(Some(Watched::Inside(evidence("bytes in ", reach))));
            }
        }
        Ok(None)
    }
}

fn noun(reach: Reach) -> &'static str {
    match reach {
        Reach::Reads => "the name of a file that the library reads",
        Reach::Changes => "the name of a file that the library changes",
        Reach::Runs => "a command",
        Reach::Connects => "the name of a host",
    }
}

fn places<'b>(bytes: &'b [u8], piece: &'b [u8]) -> impl Iterator<Item = usize> + 'b {
    (0..bytes.len()).filter(move |&at| !piece.is_empty() && bytes[at..].starts_with(piece))
}
