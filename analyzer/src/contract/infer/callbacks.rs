//! Classifies function pointers by their signatures, and by what the library does around calling them.

use super::group::Group;
use super::subject::*;
use super::words;
use crate::api::{Param, Shape, Type};
use crate::contract::{Callback, Fact, Role, Source, Transfer};
use crate::effects::{CALL, Use, Uses};

fn integers(params: &[Param]) -> Vec<usize> {
    (0..params.len()).filter(|&at| is_integer(&params[at].ty)).collect()
}

fn void_pointers(params: &[Param]) -> Vec<usize> {
    (0..params.len()).filter(|&at| is_void_pointer(&params[at].ty)).collect()
}

fn allocates(ty: &Type) -> bool {
    function_type(ty).is_some_and(|(returns, params)| {
        let sizes = integers(params);
        let sized = sizes
            .iter()
            .all(|&at| is_size(&params[at].ty) || matches!(params[at].ty.shape, Shape::Int { signed: false, .. }));
        is_void_pointer(returns) && (1..=2).contains(&sizes.len()) && sized && params.len() <= 4
    })
}

impl Group<'_, '_> {
    pub fn callback(&self, at: usize) -> Fact<Role> {
        let slot = &self.slots[at];
        let (callback, source) = function_type(slot.ty()).map_or((None, self.declared), |(returns, params)| {
            let names = {
                let typedefs = [Some(slot.ty()), target(slot.ty())].into_iter().flatten().flat_map(|ty| &ty.typedefs);
                typedefs.fold(slot.name().to_owned(), |names, name| format!("{names} {name}"))
            };
            let mut result = self.inference.effects.later_result(&slot.now);
            result.merge(self.summary.of(slot.path.at(CALL)));
            if self.must_not_return(slot, returns, &names) {
                let seen = slot.ever.has(Use::CALLED_LAST | Use::FATAL_DEFAULT)
                    || self.inference.effects.later(&slot.now).has(Use::FATAL_DEFAULT);
                return (Some(Callback::Fail), if seen { Source::Code } else { Source::Name });
            }
            let known = self
                .allocator(returns, params, &names)
                .or_else(|| self.transfer(slot, returns, params, &names, &result));
            let source = if known.is_some() { Source::Name } else { self.declared };
            (known.or_else(|| Some(self.notification(slot, returns, params))), source)
        });
        Fact::new(Role::Callback(callback.unwrap_or(Callback::Notify { results: Vec::new() })), source)
    }

    fn doc_of(&self, slot: &Slot) -> String {
        words::flatten(&format!("{} {}", self.doc, slot.param.doc))
    }

    fn must_not_return(&self, slot: &Slot, returns: &Type, names: &str) -> bool {
        let later = self.inference.effects.later(&slot.now);
        let fatal = slot.ever.has(Use::CALLED_LAST) && !slot.ever.has(Use::CALLED);
        let documented = words::says(&self.doc_of(slot), words::phrases::NEVER_RETURNS);
        returns.shape == Shape::Void
            && (fatal
                || later.has(Use::FATAL_DEFAULT)
                || slot.now.has(Use::FATAL_DEFAULT)
                || (documented && words::has(names, words::ERROR_HANDLER)))
    }

    fn allocator(&self, returns: &Type, params: &[Param], names: &str) -> Option<Callback> {
        let (sizes, pointers) = (integers(params), void_pointers(params));
        let sibling = self
            .slots
            .iter()
            .filter(|slot| allocates(slot.ty()))
            .find_map(|slot| function_type(slot.ty()))
            .map(|found| found.1);
        // Where the allocator takes its context is where the others take theirs.
        let context = sibling.and_then(|params| void_pointers(params).first().copied());
        let block = match pointers[..] {
            [only] => Some(only),
            [first, second] => Some(
                if context == Some(0) || (context.is_none() && words::has(&params[first].name, words::USER_DATA)) {
                    second
                } else {
                    first
                },
            ),
            _ => None,
        };
        if is_void_pointer(returns) && (1..=2).contains(&sizes.len()) && params.len() <= 4 {
            let resizes = pointers.len() == 2
                || words::has(names, words::REALLOCATOR)
                || (pointers.len() == 1
                    && sibling.is_some_and(|first| context.is_none() || first.len() < params.len()));
            return match block.filter(|_| resizes) {
                Some(pointer) => Some(Callback::Reallocate { pointer, size: sizes[sizes.len() - 1] }),
                None => (is_size(&params[sizes[0]].ty) || words::has(names, words::ALLOCATOR) || sibling.is_some())
                    .then_some(Callback::Allocate { size: sizes }),
            };
        }
        let frees = returns.shape == Shape::Void
            && sibling.is_some_and(|first| params.len() <= first.len() + 1)
            && params.iter().all(|param| is_pointer(&param.ty) || is_size(&param.ty));
        block.filter(|_| frees).map(|pointer| Callback::Free { pointer })
    }

    fn transfer(&self, slot: &Slot, returns: &Type, params: &[Param], names: &str, result: &Uses) -> Option<Callback> {
        let is_bytes = |at: usize| target(&params[at].ty).is_some_and(is_byte);
        let is_count = |at: usize| {
            params.get(at).is_some_and(|param| is_integer(&param.ty) && !words::has(&param.name, words::NOT_LENGTH))
        };
        let named = words::has(names, words::SOURCE) || words::has(names, words::SINK);
        let lone_context = |at: usize| {
            at == 0
                && is_void_pointer(&params[0].ty)
                && (params.iter().skip(1).all(|param| !is_pointer(&param.ty))
                    || void_pointers(params).len() == 1 && words::has(&params[0].name, words::USER_DATA)
                    || (1..params.len()).any(is_bytes) && !is_void_pointer(&params[params.len() - 1].ty))
        };
        let buffer = (0..params.len()).find(|&at| is_bytes(at) && is_count(at + 1) && !lone_context(at))?;
        let element = target(&params[buffer].ty)?;
        let both_sizes = is_count(buffer + 2) && is_size(&params[buffer + 1].ty) && is_size(&params[buffer + 2].ty);
        let length = if both_sizes { vec![buffer + 1, buffer + 2] } else { vec![buffer + 1] };
        let writes = element.is_const || words::has(names, words::SINK);
        let measured = is_size(&params[buffer + 1].ty) || words::has(&params[buffer + 1].name, words::LENGTH);
        if !(named
            || (measured && params.len() <= 4)
            || (!writes && result.has(Use::RELATED | Use::INDEX | Use::COUNT)))
            || target(returns).is_some()
        {
            return None;
        }
        let count =
            (0..params.len()).find(|&at| target(&params[at].ty).is_some_and(|to| is_integer(to) && !to.is_const));
        let doc = self.doc_of(slot);
        let counted = result.has(Use::RELATED | Use::SIZE) || words::says(&doc, words::phrases::GIVES_COUNT);
        let zero_is_good = words::says(&doc, words::phrases::GIVES_STATUS);
        let one_is_good = returns.shape == Shape::Bool || self.inference.one_means_success;
        let status = match one_is_good && !zero_is_good {
            true => Transfer::Status { ok: 1, failed: 0, count },
            false => {
                Transfer::Status { ok: 0, failed: if matches!(returns.shape, Shape::Enum(_)) { 1 } else { -1 }, count }
            }
        };
        let only_tested = result.has(Use::TESTED) && !result.has(Use::SIGN_TESTED) && result.fields.is_empty();
        let result = match returns.shape {
            Shape::Void => Transfer::Void,
            Shape::Int { .. } if count.is_none() && (counted || is_size(returns)) => Transfer::Count,
            Shape::Int { .. } if count.is_none() && !zero_is_good && !only_tested => Transfer::Count,
            _ => status,
        };
        Some(if writes {
            Callback::Write { buffer, length, result }
        } else {
            Callback::Read { buffer, length, result }
        })
    }

    fn notification(&self, slot: &Slot, returns: &Type, params: &[Param]) -> Callback {
        let doc = self.doc_of(slot);
        let compares =
            params.len() >= 2 && params[0].ty == params[1].ty && target(&params[0].ty).is_some_and(|to| to.is_const);
        let goes_on = words::says(
            &doc,
            "0 to stop|zero to stop|false to stop|1 to continue|true to continue\
             |non-zero to continue|nonzero to continue",
        ) && !words::says(&doc, words::phrases::NONZERO_STOPS);
        let results = match &returns.shape {
            Shape::Enum(name) => {
                let mut constants: Vec<_> = self.api.enums.get(name).into_iter().flatten().collect();
                constants.sort_by_key(|constant| (!words::has(&constant.name, words::GO_ON), constant.value < 0));
                constants.iter().take(8).map(|constant| constant.value).collect()
            }
            // Anything but zero would promise that a pointer was handed back.
            Shape::Int { .. }
                if compares
                    || params.iter().any(|param| {
                        target(&param.ty).is_some_and(|to| {
                            is_pointer(to) && !to.is_const && target(to).is_some_and(|inner| !is_text(inner))
                        })
                    }) =>
            {
                vec![0]
            }
            Shape::Bool => vec![1, 0],
            Shape::Int { .. }
                if goes_on
                    || (self.inference.one_means_success && !words::says(&doc, words::phrases::ZERO_GOES_ON)) =>
            {
                vec![1, 0]
            }
            Shape::Int { .. } if is_size(returns) => vec![0],
            Shape::Int { .. } => vec![0, 1],
            _ => Vec::new(),
        };
        Callback::Notify { results }
    }
}
