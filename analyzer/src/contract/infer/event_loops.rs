//! An event loop waits for as long as anything is pending, so drivers run it only where it can be told not to.

use super::subject::*;
use super::{Inference, role_of, words};
use crate::contract::{Fact, FunctionContract, Role, Source};

impl Inference<'_> {
    pub fn event_loop(&self, subject: &Subject, contract: &mut FunctionContract) {
        let own = words::split(&subject.declaration.name);
        let Some(verb) = own.last().filter(|verb| words::is(verb, words::RUNS_LOOP)) else { return };
        let mut numbers = subject.slots.iter().filter(|slot| matches!(role_of(contract, slot), Some(Role::Number(_))));
        let last = numbers.next_back();
        if contract.exclude.is_some() || !self.effects.may_wait(&subject.declaration.symbol) {
            return;
        }
        let defined = self.api.families.iter().flat_map(|family| &family.constants);
        let mut flags = defined.chain(self.api.enums.values().flatten());
        let flag =
            flags.find(|flag| words::has(&flag.name, words::NO_WAITING) && words::has(&flag.name, &format!("*{verb}")));
        let (slot, role) = match (last, flag) {
            (Some(slot), Some(flag)) => (slot, Role::Fixed(flag.name.clone())),
            (Some(slot), None) if slot.is_named(words::TIMEOUT) => (slot, super::numbers::exactly(0)),
            _ => {
                contract.exclude = Some(Fact::new("it waits for events".to_owned(), Source::Name));
                return;
            }
        };
        contract.params.entry(slot.name().to_owned()).or_default().role = Some(Fact::new(role, Source::Name));
    }
}
