//! Rules about the life of an object or of the process: what must be tested first, what comes too late, and what may be
//! done only once. The code seldom shows them, so most are read from sentences that name another function.

use super::ownership::kind_of;
use super::subject::*;
use super::words::{self, Said, phrases};
use super::{Inference, documented::clue, role_of};
use crate::api::Shape;
use crate::contract::*;
use crate::effects::{Root, Trait, Use};

/// The kind of the first object that a function takes, and its parameter.
fn taken<'c>(subject: &'c Subject, contract: &'c FunctionContract) -> Option<(&'c str, &'c str)> {
    subject.slots.iter().find_map(|slot| Some((kind_of(role_of(contract, slot))?, slot.name())))
}

fn made(contract: &FunctionContract) -> Option<&str> {
    let outs = contract.params.values().filter_map(|param| match &param.role.as_ref()?.value {
        Role::Out(product) => product.as_ref(),
        _ => None,
    });
    contract.returns.iter().map(|fact| &fact.value).chain(outs).find_map(|product| match product {
        Product::Object { kind, .. } => Some(kind.as_str()),
        _ => None,
    })
}

/// Adds to a list of facts, which the sentence then stands behind.
fn add<T: PartialEq>(list: &mut Option<Fact<Vec<T>>>, item: T, sentence: &str) {
    let fact = list.get_or_insert(Fact::new(Vec::new(), Source::Documentation));
    if !fact.value.contains(&item) {
        fact.value.push(item);
    }
    fact.evidence = Some(fact.evidence.iter().map(String::as_str).chain([sentence]).collect::<Vec<_>>().join(" "));
}

impl Inference<'_> {
    pub fn protocols(&self, contracts: &mut [FunctionContract]) {
        for index in 0..contracts.len() {
            self.too_late(index, contracts);
            self.tested_first(index, contracts);
            self.once(index, &mut contracts[index]);
            contracts[index].acyclic = self.acyclic(index, contracts);
        }
    }

    /// The other function of this name, if it works on objects of this kind.
    fn sibling(&self, index: usize, name: &str, kind: &str, contracts: &[FunctionContract]) -> Option<usize> {
        let other = self.subjects.iter().position(|other| other.declaration.name == name)?;
        (other != index && taken(&self.subjects[other], &contracts[other])?.0 == kind).then_some(other)
    }

    /// "Must be called before `start`". A comment in the plural speaks of the bare declarations below it too.
    fn too_late(&self, index: usize, contracts: &mut [FunctionContract]) {
        let Some(above) = (0..=index).rfind(|&at| !self.subjects[at].declaration.doc.is_empty()) else { return };
        let Some((kind, _)) = taken(&self.subjects[index], &contracts[index]) else { return };
        let is_plain = |said: &Said| {
            let sentence = said.sentence;
            let is_alike = |at: usize| contracts[at].returns == contracts[above].returns;
            let shared = sentence.has(phrases::SEVERAL) && (above..=index).all(is_alike);
            !sentence.is_hedged() && !sentence.has(phrases::EVERY_TIME) && (above == index || shared)
        };
        let prose = &self.subjects[above].prose;
        let said = prose.find(phrases::COMES_BEFORE).into_iter().filter(|said| !said.denied);
        let found = said.chain(prose.find(phrases::NOT_AFTER)).filter(is_plain).find_map(|said| {
            let other = self.sibling(index, said.blanks[0], kind, contracts)?;
            Some((self.subjects[other].id().to_owned(), said.sentence))
        });
        let follows = |id: &String| contracts[index].after.as_ref().is_some_and(|after| after.value.contains(id));
        if let Some((id, sentence)) = found.filter(|(id, _)| !follows(id)) {
            add(&mut contracts[index].not_after, id, &sentence.text);
        }
    }

    /// A duty that names a test: of what the function is given, or else of what it makes.
    fn tested_first(&self, index: usize, contracts: &mut [FunctionContract]) {
        let subject = &self.subjects[index];
        for sentence in subject.prose.sentences.iter().filter(|sentence| words::obliges(&sentence.text)) {
            let test_of = |kind: &str, names: &str| {
                let mut others = sentence.words().filter_map(|word| self.sibling(index, word, kind, contracts));
                others.find(|&other| {
                    let other = &self.subjects[other];
                    let returns = &other.declaration.returns;
                    other.is_named(names) && (is_integer(returns) || returns.shape == Shape::Bool)
                })
            };
            let given = taken(subject, &contracts[index]).filter(|_| !sentence.has(phrases::DENIALS));
            let predicate =
                given.and_then(|(kind, param)| Some((&self.subjects[test_of(kind, words::PREDICATE)?], param)));
            let is_pure = |test: &Subject| test.slots.len() == 1 && !test.summary.traits.has(Trait::CHANGES);
            let validator = made(&contracts[index]).and_then(|kind| test_of(kind, words::VALIDATES));
            if let Some((test, param)) = predicate.filter(|(test, _)| is_pure(test) && !sentence.is_hedged()) {
                let left = Term::Call { function: test.id().to_owned(), params: vec![param.to_owned()] };
                let relation = Relation { left, op: Op::Ne, right: Term::Constant(0) };
                add(&mut contracts[index].requires, relation, &sentence.text);
            } else if let Some(other) = validator {
                let said = subject.prose.find(phrases::RETURNS).into_iter();
                let stated = said.filter(|said| std::ptr::eq(said.sentence, sentence)).find_map(|said| {
                    Some(Test { op: Op::Eq, value: said.blanks[0].parse().ok().filter(|_| !said.denied)? })
                });
                let fails =
                    contracts[other].fails.as_ref().map(|fails| Test { op: fails.value.op.negated(), ..fails.value });
                let passes = stated.or(fails).unwrap_or(Test { op: Op::Ne, value: 0 });
                let validation = Validation { function: self.subjects[other].id().to_owned(), passes };
                contracts[index].usable_if = Some(Fact::because(validation, Source::Documentation, &sentence.text));
            }
        }
    }

    /// A call that sets the whole library up, or ends it for good.
    fn once(&self, index: usize, contract: &mut FunctionContract) {
        let subject = &self.subjects[index];
        if taken(subject, contract).is_some() || made(contract).is_some() || contract.exclude.is_some() {
            return;
        }
        let said = |patterns| subject.prose.find(patterns).into_iter().find(|said| !said.denied);
        // A global that still points to what was freed cannot be set up again.
        let dangles = subject.summary.uses.iter().any(|(path, uses)| {
            matches!(path.root, Root::Global(_)) && path.depth == 1 && uses.has(Use::ALWAYS_FREED | Use::ALONE_FREED)
        }) && !subject.summary.uses.iter().any(|(_, uses)| uses.has(Use::CHANGED));
        let last =
            subject.prose.quote(phrases::NOTHING_AFTER).map(|text| Clue::because(true, Source::Documentation, text));
        let last = Fact::resolve(last.into_iter().chain(dangles.then(|| Clue::new(true, Source::Code))));
        if let Some(last) = last
            .filter(|_| subject.slots.is_empty() && contract.stage.as_ref().is_none_or(|it| it.value != Stage::Init))
        {
            contract.stage = Some(Fact::new(Stage::Shutdown, last.source));
            contract.once = Some(last);
        } else if let Some(said) = said(phrases::ONCE).filter(|said| !said.sentence.has(phrases::EVERY_TIME)) {
            contract.once = Some(clue(true, &said).into());
        }
    }

    /// Objects that count their references are never freed once they hold each other.
    fn acyclic(&self, index: usize, contracts: &[FunctionContract]) -> Option<Fact<bool>> {
        let role = |param: &'_ ParamContract| kind_of(param.role.as_ref().map(|fact| &fact.value)).map(str::to_owned);
        let fate = |param: &'_ ParamContract| param.fate.as_ref().map(|fact| fact.value.clone());
        let params = &contracts[index].params;
        let kind = params.values().find_map(|param| match fate(param)? {
            Fate::Kept(Holder::Param(holder)) => {
                role(param).filter(|kind| params.get(&holder).and_then(role).as_ref() == Some(kind))
            }
            _ => None,
        })?;
        let mut all = contracts.iter().flat_map(|contract| contract.params.values());
        let counted = all.any(|param| fate(param) == Some(Fate::Retained) && role(param).as_ref() == Some(&kind));
        let stated = self.subjects[index].prose.quote(phrases::NO_CYCLES);
        let stated = stated.map(|sentence| Clue::because(true, Source::Documentation, sentence));
        Fact::resolve(stated.into_iter().chain(counted.then(|| Clue::new(true, Source::Code))))
    }
}
