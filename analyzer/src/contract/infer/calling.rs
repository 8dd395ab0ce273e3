//! Calls that need special handling: those that jump, take variadic arguments, or must not be made at all.

use super::subject::*;
use super::{Inference, role_of, words};
use crate::api::{Constant, Macro, Shape, Standard};
use crate::contract::{Callback, Domain, Extra, Fact, FunctionContract, Jump, Role, Source, Values, Variadic};
use crate::effects::{ANY, Root, Trait, Use};
use std::collections::BTreeMap;

/// For each function, the macros that call it, with the tokens of each argument.
pub type Wrappers<'a> = BTreeMap<&'a str, Vec<(&'a Macro, Vec<&'a [String]>)>>;

pub fn wrappers(macros: &[Macro]) -> Wrappers<'_> {
    let mut found = Wrappers::new();
    for wrapper in macros {
        for (at, pair) in wrapper.body.windows(2).enumerate() {
            if let Some(args) = (pair[1] == "(").then(|| arguments(&wrapper.body[at + 2..])).flatten() {
                found.entry(pair[0].as_str()).or_default().push((wrapper, args));
            }
        }
    }
    found
}

/// Splits the tokens after an opening parenthesis, up to the one that closes it.
fn arguments(tokens: &[String]) -> Option<Vec<&[String]>> {
    let (mut args, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, token) in tokens.iter().enumerate() {
        match token.as_str() {
            "(" => depth += 1,
            ")" if depth > 0 => depth -= 1,
            "," | ")" if depth == 0 => {
                args.push(&tokens[start..at]);
                start = at + 1;
                if token == ")" {
                    return Some(args);
                }
            }
            _ => {}
        }
    }
    None
}

impl Inference<'_> {
    pub fn exclusion(&self, subject: &Subject, contract: &FunctionContract) -> Option<Fact<String>> {
        let summary = &subject.summary;
        let is_list = |slot: &Slot| {
            [Some(slot.ty()), target(slot.ty())]
                .iter()
                .flatten()
                .any(|ty| ty.shape == Shape::Standard(Standard::VaList))
        };
        let replaces_allocator = summary.stores.iter().any(|store| {
            let Root::Global(global) = store.place.root else { return false };
            store.value.is_arg() && store.place.depth == 1 && self.effects.holds_allocator(global)
        });
        let takes_allocator = subject.slots.iter().any(|slot| {
            let allocates = matches!(
                role_of(contract, slot),
                Some(Role::Callback(Callback::Allocate { .. } | Callback::Reallocate { .. }))
            );
            allocates
                && summary
                    .stores
                    .iter()
                    .any(|store| store.value == slot.path && matches!(store.place.root, Root::Global(_)))
        });
        let (reason, source) = match () {
            () if subject.slots.iter().any(is_list) => ("it takes a va_list", self.declared),
            () if summary.traits.has(Trait::NEVER_RETURNS) && !summary.traits.has(Trait::JUMPS | Trait::THROWS) => {
                ("it ends the process", Source::Code)
            }
            () if summary.traits.has(Trait::BLOCKS) => ("it sleeps, waits or starts a process", Source::Code),
            () if replaces_allocator || takes_allocator => {
                ("it replaces the allocator of the whole library", Source::Code)
            }
            () if subject.declaration.name == "main" => ("it is a program, not a part of the library", Source::Name),
            () => return None,
        };
        Some(Fact::new(reason.to_owned(), source))
    }

    /// `given` says whether a caller can hand the library a jump buffer or a handler that does not return.
    pub fn jump(&self, subject: &Subject, given: bool) -> Option<Fact<Jump>> {
        if !subject.summary.traits.has(Trait::JUMPS) {
            return None;
        }
        let inside = subject.slots.iter().find_map(|slot| {
            let name = record_name(slot.ty())?;
            let field = self
                .api
                .records
                .get(name)?
                .fields
                .iter()
                .find(|field| field.ty.shape == Shape::Standard(Standard::JmpBuf));
            let by_macro = self.api.macros.iter().find(|found| {
                found.params.as_ref().is_some_and(|params| params.len() == 1)
                    && words::has(&found.name, words::JUMP_BUFFER)
                    && !found.body.iter().any(|token| token.ends_with("setjmp"))
            });
            let by_function = self.subjects.iter().find(|other| {
                let gives =
                    target(&other.declaration.returns).is_some_and(|to| to.shape == Shape::Standard(Standard::JmpBuf));
                gives && matches!(&other.slots[..], [only] if record_name(only.ty()) == Some(name))
            });
            let expression = field
                .map(|field| format!("{{}}->{}", field.name))
                .or_else(|| by_function.filter(|_| !given).map(|other| format!("*{}({{}})", other.declaration.name)))
                .or_else(|| by_macro.filter(|_| !given).map(|found| format!("{}({{}})", found.name)))?;
            Some(Jump::Inside { param: slot.name().to_owned(), expression })
        });
        Some(Fact::new(inside.unwrap_or(Jump::Given), Source::Code))
    }

    pub fn variadic(&self, subject: &Subject, contract: &mut FunctionContract) {
        if !subject.declaration.variadic
            || subject.slots.iter().any(|slot| role_of(contract, slot) == Some(&Role::Format))
        {
            return;
        }
        let taken = subject.summary.of(subject.rest.at(ANY));
        let classes = [Use::HOLDS_POINTER, Use::HOLDS_FLOAT, Use::HOLDS_LONG].map(|class| taken.has(class));
        let each = match classes {
            [true, false, false] if taken.has(Use::WRITE) && !taken.has(Use::READ) => Some(Extra::Out),
            [true, false, false] if taken.record.is_none() => Some(Extra::String),
            [false, true, false] => Some(Extra::Double),
            [false, false, true] => Some(Extra::Long),
            [false, false, false] => Some(Extra::Int),
            _ => None,
        };
        let last = subject.slots.iter().rev().find(|slot| matches!(role_of(contract, slot), Some(Role::Number(_))));
        let count = subject
            .slots
            .iter()
            .rev()
            .find(|slot| is_integer(slot.ty()) && (slot.now.has(Use::LOOP_BOUND) || slot.is_named(words::COUNT)));
        let requests = last
            .map(|slot| (slot, self.read_requests(subject, slot, self.requests(subject, slot))))
            .filter(|(_, requests)| !requests.is_empty());
        let (variadic, limited) = match (requests, count, each) {
            (Some((slot, requests)), ..) => {
                let domain = Domain::Choice(requests.iter().map(|request| request.0.clone()).collect());
                let values = Values { domain, default: requests[0].0.value, compared: Vec::new() };
                (Variadic::Requests { code: slot.name().to_owned(), requests }, Some((slot, values)))
            }
            (None, Some(slot), Some(each)) => {
                let values = Values { domain: Domain::Range { min: 0, max: 8 }, default: 2, compared: Vec::new() };
                (Variadic::Counted { count: slot.name().to_owned(), each }, Some((slot, values)))
            }
            (None, None, Some(each)) if taken.has(Use::TESTED) || !taken.has(Use::EXPOSED) => {
                (Variadic::Terminated { each }, None)
            }
            _ => {
                contract.exclude.get_or_insert(Fact::new(
                    "what its variadic arguments must be is not known".to_owned(),
                    Source::Code,
                ));
                return;
            }
        };
        // What each request takes is read from its name.
        let source = match &variadic {
            Variadic::Counted { .. } if count.is_some_and(|slot| slot.now.has(Use::LOOP_BOUND)) => Source::Code,
            Variadic::Terminated { .. } if taken.has(Use::TESTED) => Source::Code,
            _ => Source::Name,
        };
        if let Some((slot, values)) = limited {
            contract.params.entry(slot.name().to_owned()).or_default().role =
                Some(Fact::new(Role::Number(values), source));
        }
        contract.variadic = Some(Fact::new(variadic, source));
    }

    /// The request codes that a function switches on, each with the arguments that its macro or its name gives it.
    fn requests(&self, subject: &Subject, code: &Slot) -> Vec<(Constant, Vec<Extra>)> {
        let taken = subject.summary.of(subject.rest.at(ANY));
        let defined =
            self.api.families.iter().flat_map(|family| &family.constants).chain(self.api.enums.values().flatten());
        let handled =
            defined.filter(|constant| code.now.compared.contains(&constant.value) && code.now.compared.len() > 1);
        let own = |constant: &&Constant| match &code.ty().shape {
            Shape::Enum(name) => self.api.enums.get(name).is_some_and(|constants| constants.contains(constant)),
            _ => constant.value > 16 || words::has(&constant.name, words::REQUEST),
        };
        let request = |constant: &Constant| {
            let wrapper = self
                .api
                .macros
                .iter()
                .find(|found| found.params.is_some() && found.body.first() == Some(&constant.name));
            let text = wrapper.map(|found| found.body[1..].join(" ")).unwrap_or_default();
            let numeric = words::has(&constant.name, words::NUMBER_REQUEST);
            let calls = words::has(&constant.name, words::CALLBACK_REQUEST);
            let extras = match () {
                () if words::has(&constant.name, words::QUERY) => vec![Extra::Out],
                () if words::has(&text, words::POINTER) => return None,
                () if words::has(&constant.name, words::TEXT_REQUEST) && taken.has(Use::READ) => {
                    vec![Extra::String]
                }
                // A string is harmless as a number or as user data, and the code shows no struct that it could be taken for.
                () if wrapper.is_none() && taken.has(Use::STRING) && taken.record.is_none() && !numeric && !calls => {
                    vec![Extra::String]
                }
                // Any other request may take a pointer, unless its macro or the code says that none does.
                () if wrapper.is_none() && taken.has(Use::READ | Use::CALLED) && !numeric => return None,
                () => vec![if taken.has(Use::HOLDS_LONG) { Extra::Long } else { Extra::Int }],
            };
            Some((constant.clone(), extras))
        };
        let mut requests: Vec<_> = handled.filter(own).filter_map(request).collect();
        requests.sort_by_key(|request| request.0.value);
        requests.dedup_by_key(|request| request.0.value);
        requests
    }
}
