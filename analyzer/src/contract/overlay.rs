//! Lays one set of facts over another.

use super::{Contracts, Fact, FunctionContract, ParamContract, Source};

impl Contracts {
    /// Replaces each fact for which `other` has one, except that only a user's fact replaces a user's fact.
    pub fn overlay(&mut self, other: &Contracts) {
        for (id, contract) in &other.functions {
            self.functions.entry(id.clone()).or_default().overlay(contract);
        }
        for (name, fields) in &other.records {
            let record = self.records.entry(name.clone()).or_default();
            for (field, fact) in fields {
                if yields(record.get(field), fact) {
                    record.insert(field.clone(), fact.clone());
                }
            }
        }
        for (kind, fact) in &other.passes_as {
            if yields(self.passes_as.get(kind), fact) {
                self.passes_as.insert(kind.clone(), fact.clone());
            }
        }
    }
}

impl FunctionContract {
    fn overlay(&mut self, other: &Self) {
        let Self { params, returns, fails, fatal, repeats, jumps, stage, after, not_after, requires, variadic, exclude } = other;
        for (name, contract) in params {
            self.params.entry(name.clone()).or_default().overlay(contract);
        }
        lay(&mut self.returns, returns);
        lay(&mut self.fails, fails);
        lay(&mut self.fatal, fatal);
        lay(&mut self.repeats, repeats);
        lay(&mut self.jumps, jumps);
        lay(&mut self.stage, stage);
        lay(&mut self.after, after);
        lay(&mut self.not_after, not_after);
        lay(&mut self.requires, requires);
        lay(&mut self.variadic, variadic);
        lay(&mut self.exclude, exclude);
    }
}

impl ParamContract {
    fn overlay(&mut self, other: &Self) {
        let Self { role, nullable, fate, sets } = other;
        lay(&mut self.role, role);
        lay(&mut self.nullable, nullable);
        lay(&mut self.fate, fate);
        lay(&mut self.sets, sets);
    }
}

fn yields<T>(below: Option<&Fact<T>>, above: &Fact<T>) -> bool {
    above.source == Source::User || below.is_none_or(|fact| fact.source != Source::User)
}

fn lay<T: Clone>(below: &mut Option<Fact<T>>, above: &Option<Fact<T>>) {
    if above.as_ref().is_some_and(|fact| yields(below.as_ref(), fact)) {
        below.clone_from(above);
    }
}
