//! Lays one set of facts over another: learned over inferred, and the user's over both.

use super::{Contracts, Fact, FunctionContract, ParamContract, Role, Size, Source};

impl Contracts {
    /// Replaces each fact for which `other` has one. The user has the last word, whatever the order of the layers: only
    /// a user's fact replaces a user's fact, and a fact that the user said to ignore stays out.
    pub fn overlay(&mut self, other: &Contracts) {
        for (id, contract) in &other.functions {
            self.functions.entry(id.clone()).or_default().overlay(contract);
        }
        for (name, fields) in &other.records {
            let record = self.records.entry(name.clone()).or_default();
            let lengths = fields.values().filter_map(implied_length);
            for (field, fact) in lengths.chain(fields.iter().map(|(field, fact)| (field, fact.clone()))) {
                if yields(record.get(field), &fact) {
                    record.insert(field.clone(), fact);
                }
            }
        }
        for (kind, fact) in &other.passes_as {
            if yields(self.passes_as.get(kind), fact) {
                self.passes_as.insert(kind.clone(), fact.clone());
            }
        }
    }

    /// The key of a fact in `learned` that [`Contracts::overlay`] would turn away because of a hint.
    pub fn hint_against(&self, learned: &Contracts) -> Option<String> {
        let mut functions = learned.functions.iter();
        functions.find_map(|(id, above)| self.functions.get(id)?.hint_against(above)).or_else(|| {
            learned.records.iter().find_map(|(name, fields)| {
                let record = self.records.get(name)?;
                fields.iter().find(|(field, fact)| !yields(record.get(*field), fact)).map(|(field, _)| field.clone())
            })
        })
    }
}

/// The facts about one function or one parameter.
pub trait Layer {
    /// The keys of the facts that `above` has, each with whether it would replace this one's.
    fn offered(&self, above: &Self) -> Vec<(&'static str, bool)>;

    /// Lays each fact of `above` over this one's, then drops it if it is ignored and not the user's.
    fn cover(&mut self, above: &Self, is_ignored: impl Fn(&str) -> bool);
}

impl FunctionContract {
    fn hint_against(&self, other: &Self) -> Option<String> {
        let own = self.offered(other).into_iter();
        let nothing = ParamContract::default();
        let params = other.params.iter().flat_map(|(name, above)| {
            let below = self.params.get(name).unwrap_or(&nothing);
            below.offered(above).into_iter().map(move |(key, replaces)| (format!("params.{name}.{key}"), replaces))
        });
        let ignored = self.ignore.as_ref().map_or(&[][..], |fact| &fact.value);
        let mut offered = own.map(|(key, replaces)| (key.to_owned(), replaces)).chain(params);
        offered.find(|(key, replaces)| !replaces || ignored.contains(key)).map(|(key, _)| key)
    }

    fn overlay(&mut self, other: &Self) {
        lay(&mut self.ignore, &other.ignore);
        let ignored = self.ignore.clone().map(|fact| fact.value).unwrap_or_default();
        self.cover(other, |key| ignored.iter().any(|path| path == key));
        for (name, fact) in other.params.values().filter_map(|param| implied_length(param.role.as_ref()?)) {
            self.params.entry(name.clone()).or_default().role = Some(fact);
        }
        for name in other.params.keys() {
            self.params.entry(name.clone()).or_default();
        }
        let nothing = ParamContract::default();
        for (name, below) in &mut self.params {
            let above = other.params.get(name).unwrap_or(&nothing);
            let is_ignored = |key: &str| ignored.iter().any(|path| *path == format!("params.{name}.{key}"));
            below.cover(above, is_ignored);
        }
    }
}

/// A user who names a buffer's length need not also say that it is a length.
fn implied_length(role: &Fact<Role>) -> Option<(&String, Fact<Role>)> {
    let (Role::Buffer(size) | Role::Output(size)) = &role.value else { return None };
    let (Size::Length { param, .. } | Size::End(param)) = size else { return None };
    (role.source == Source::User).then(|| (param, Fact::new(Role::Length, Source::User)))
}

pub fn yields<T>(below: Option<&Fact<T>>, above: &Fact<T>) -> bool {
    above.source == Source::User || below.is_none_or(|fact| fact.source != Source::User)
}

pub fn lay<T: Clone>(below: &mut Option<Fact<T>>, above: &Option<Fact<T>>) {
    if above.as_ref().is_some_and(|fact| yields(below.as_ref(), fact)) {
        below.clone_from(above);
    }
}
