//! Finds the functions that set up or shut down the whole library.

use super::order::MAX_STEPS;
use super::subject::*;
use super::{Inference, words};
use crate::contract::{Fact, FunctionContract, Role, Source, Stage};
use crate::effects::{Path, Root, Trait, Use, Uses};
use std::collections::BTreeSet;

impl Inference<'_> {
    pub fn stages(&self, contracts: &mut [FunctionContract]) {
        let globals = |subject: &'_ Subject, wanted: &dyn Fn(&Uses) -> bool| -> BTreeSet<Path> {
            let starts_empty = |path: &Path| {
                let Root::Global(global) = path.root else { return false };
                path.depth == 1 && path.first >= 0 && !self.effects.is_initialized(global)
            };
            subject
                .summary
                .uses
                .iter()
                .filter(|(path, uses)| starts_empty(path) && wanted(uses))
                .map(|entry| entry.0)
                .collect()
        };
        let relied_on = |flags: Use| -> BTreeSet<Path> {
            self.subjects
                .iter()
                .flat_map(|subject| globals(subject, &|uses| uses.has(flags) && !uses.has(Use::ASSIGNED)))
                .collect()
        };
        let (trusted, checked) = (relied_on(Use::UNCHECKED), relied_on(Use::ALWAYS_TESTED));
        let standalone = |index: usize, contracts: &[FunctionContract]| {
            let takes_object = contracts[index].params.values().any(|param| {
                matches!(param.role, Some(Fact { value: Role::Object(_) | Role::Initialized { .. }, .. }))
            });
            !takes_object && contracts[index].returns.is_none() && contracts[index].exclude.is_none()
        };
        // A global that many functions set is set up on first use.
        let setters =
            |path: &Path| self.subjects.iter().filter(|subject| subject.summary.of(*path).has(Use::ASSIGNED)).count();
        let [trusted, checked] = [trusted, checked]
            .map(|paths| paths.into_iter().filter(|path| setters(path) <= MAX_STEPS).collect::<BTreeSet<_>>());
        // A flag is a reason to initialize only if a good part of the library refuses to work without it.
        let testers =
            |path: &Path| self.subjects.iter().filter(|subject| subject.summary.of(*path).has(Use::TESTED)).count();
        let checked: BTreeSet<_> =
            checked.into_iter().filter(|path| 8 * testers(path) >= self.subjects.len()).collect();
        let mut prepared = BTreeSet::new();
        for (index, subject) in self.subjects.iter().enumerate() {
            let set = globals(subject, &|uses| {
                uses.has(Use::ASSIGNED)
                    && !uses.has(Use::NEEDED)
                    && !uses.has(Use::LEFT_EMPTY) | uses.has(Use::ALLOCATED)
            });
            let named = subject.is_named(words::SETS_UP);
            let documented = words::says(
                &subject.doc,
                "before anything else|before any other|before using|call first|called first\
                 |call this first|called once before",
            );
            let plain = subject.slots.iter().all(|slot| is_number(slot.ty()));
            let needed = !set.is_disjoint(&trusted) && (plain || named)
                || !set.is_disjoint(&checked) && (subject.slots.is_empty() || named && plain);
            if standalone(index, contracts)
                && !subject.is_named(words::DESTROY)
                && !subject.is_named(words::ASKS)
                && (needed || (documented && plain && subject.summary.traits.has(Trait::CHANGES)))
            {
                let covered = !set.is_empty() && set.is_subset(&prepared) && !documented;
                if !covered {
                    contracts[index].stage =
                        Some(Fact::new(Stage::Init, if needed { Source::Code } else { Source::Header }));
                    prepared.extend(set);
                }
            }
        }
        let needed: BTreeSet<_> =
            prepared.iter().filter(|path| trusted.contains(path) || checked.contains(path)).copied().collect();
        for (index, subject) in self.subjects.iter().enumerate() {
            let undone = globals(subject, &|uses| {
                uses.has(Use::FREED | Use::ZEROED | Use::DECREMENTED) && !uses.has(Use::ALLOCATED)
            });
            let ends =
                !undone.is_disjoint(&needed) || (!undone.is_disjoint(&prepared) && subject.is_named(words::DESTROY));
            if subject.slots.is_empty() && standalone(index, contracts) && contracts[index].stage.is_none() && ends {
                contracts[index].stage = Some(Fact::new(Stage::Shutdown, Source::Code));
            }
        }
    }
}
