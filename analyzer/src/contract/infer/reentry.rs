//! Which of the library's functions a callback may call, where the documentation says so.

use super::subject::*;
use super::words::{Prose, phrases};
use super::{Inference, role_of};
use crate::contract::{Callback, Clue, Fact, FunctionContract, Role, Source};

impl Inference<'_> {
    pub fn reentry(&self, subject: &Subject, contract: &mut FunctionContract) {
        for slot in &subject.slots {
            if !matches!(role_of(contract, slot), Some(Role::Callback(Callback::Notify { .. }))) {
                continue;
            }
            let typedefs = [Some(slot.ty()), target(slot.ty())].into_iter().flatten().flat_map(|ty| &ty.typedefs);
            let docs = typedefs.filter_map(|name| self.api.callback_docs.get(name)).chain([&slot.param.doc]);
            let own = Prose::new(&docs.map(|doc| format!("{doc}\n\n")).collect::<String>(), &[]);
            // In the function's own text, the sentence must say whom it speaks of.
            let in_function = subject.prose.find(phrases::MAY_CALL).into_iter();
            let in_function =
                in_function.filter(|said| said.sentence.has(&format!("callback handler {}", slot.name())));
            let mut permits = own.find(phrases::MAY_CALL).into_iter().chain(in_function);
            let found = permits.find_map(|said| {
                let named = said.sentence.words().filter_map(|word| Some(self.api.function(word)?.id.clone()));
                let named: Vec<_> = named.collect();
                let is_plain = !said.denied && !said.sentence.has("not never cannot except unless but");
                (is_plain && !named.is_empty())
                    .then(|| Clue::because(named, Source::Documentation, &said.sentence.text))
            });
            contract.params.entry(slot.name().to_owned()).or_default().may_call = Fact::resolve(found);
        }
    }
}
