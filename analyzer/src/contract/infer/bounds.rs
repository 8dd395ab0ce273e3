//! An output gets exactly the room that a function of the library promises is enough, so that a wrong promise shows.

use super::subject::*;
use super::words::{self, phrases};
use super::{Inference, role_of};
use crate::contract::{Clue, Fact, FunctionContract, Role, Size, Source, Term};

impl Inference<'_> {
    pub fn sized_by_bound(&self, subject: &Subject, contract: &mut FunctionContract) {
        let is_open = |slot: &&Slot| {
            role_of(contract, slot) == Some(&Role::Output(Size::Unknown)) && target(slot.ty()).is_some_and(is_byte)
        };
        let [block] = subject.slots.iter().filter(is_open).collect::<Vec<_>>()[..] else { return };
        let own = words::split(&subject.declaration.name);
        let clue = |bound: &Subject| {
            let passed = bound.slots.iter().map(|wanted| {
                let given =
                    subject.slots.iter().find(|slot| slot.name() == wanted.name() && slot.name() != block.name())?;
                (given.ty().shape == wanted.ty().shape).then(|| given.name().to_owned())
            });
            let params = passed.collect::<Option<Vec<_>>>().filter(|params| !params.is_empty())?;
            let room = Role::Output(Size::Product(vec![Term::Call { function: bound.id().to_owned(), params }]));
            let name = &bound.declaration.name;
            let stated = subject.prose.find(phrases::HAS_ROOM).into_iter().find(|said| {
                let is_whole = !said.sentence.words().any(|word| ["+", "*", "plus", "times"].contains(&word));
                said.blanks == [name]
                    && said.is_about(block.name())
                    && !said.denied
                    && !said.sentence.is_hedged()
                    && is_whole
            });
            let (measure, rest): (Vec<_>, Vec<_>) =
                words::split(name).into_iter().partition(|word| words::is(word, words::BOUND));
            match stated {
                Some(said) => Some(Clue::because(room, Source::Documentation, &said.sentence.text)),
                None => (!measure.is_empty() && rest == own).then(|| Clue::because(room, Source::Name, name)),
            }
        };
        let bounds =
            self.subjects.iter().filter(|other| is_integer(&other.declaration.returns) && other.id() != subject.id());
        if let Some(fact) = Fact::resolve(bounds.filter_map(clue)) {
            contract.params.entry(block.name().to_owned()).or_default().role = Some(fact);
        }
    }
}
