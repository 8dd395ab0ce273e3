//! Callbacks that together stand for a file, and the string that says how it is opened.
//!
//! Such callbacks often share a type, so each is judged beside the others: by its own name, and else by what the library
//! does where it calls it.

use super::group::Group;
use super::subject::*;
use super::words;
use crate::api::{Param, Shape, Type};
use crate::contract::{Callback, Direction, Fact, FileAction, Role, Source, Transfer};
use crate::effects::{ANY, CALL, Sites, Use, Uses};

impl<'a> Group<'a, '_> {
    pub fn assign_streams(&mut self) {
        self.revise(Self::reader);
        self.revise(Self::direction_of);
        self.revise(Self::bystander);
        // Seeking makes a file of the stream, so it is found first.
        self.revise(Self::file_action);
        self.revise(Self::file_action);
        for at in 0..self.slots.len() {
            if let Some(mode) = self.mode(at) {
                self.roles[at] = Some(mode);
            }
        }
    }

    /// Offers each callback to a rule, which may give it another job.
    fn revise(&mut self, rule: fn(&Self, &Slot<'a>, &Callback) -> Option<(Callback, Source)>) {
        for (at, slot) in self.slots.iter().enumerate() {
            if let Some(Fact { value: Role::Callback(known), .. }) = &self.roles[at]
                && let Some((callback, source)) = rule(self, slot, known).filter(|(callback, _)| callback != known)
            {
                self.roles[at] = Some(Fact::new(Role::Callback(callback), source));
            }
        }
    }

    fn callbacks(&self) -> impl Iterator<Item = (&Slot<'a>, &Callback)> {
        self.slots.iter().zip(&self.roles).filter_map(|(slot, role)| match &role.as_ref()?.value {
            Role::Callback(callback) => Some((slot, callback)),
            _ => None,
        })
    }

    fn sites(&self, slot: &Slot) -> Sites<'_> {
        let stores = self.summary.stores.iter().filter(|store| store.value == slot.path && store.exact);
        let own = self.is_record.then_some(slot.param.offset as i32);
        let offsets: Vec<_> = stores.map(|store| store.place.last).chain(own).collect();
        let arity = function_type(slot.ty()).map_or(0, |(_, params)| params.len());
        self.inference.effects.sites(self.name, slot.path, &offsets, arity)
    }

    /// What the library does with the callback's result.
    fn result_uses(&self, slot: &Slot) -> Uses {
        let mut result = self.inference.effects.later_result(&slot.now);
        result.merge(self.summary.of(slot.path.at(CALL)));
        result
    }

    /// A reader that lends its bytes, or whose length is both the room and the count.
    fn reader(&self, slot: &Slot<'a>, known: &Callback) -> Option<(Callback, Source)> {
        let (returns, params) = function_type(slot.ty()).filter(|_| matches!(known, Callback::Notify { .. }))?;
        let leads_to_bytes = |ty: &Type| target(ty).is_some_and(is_byte);
        let lent = params.iter().position(|param| target(&param.ty).is_some_and(leads_to_bytes));
        let named = words::has(&names(slot), words::SOURCE);
        if !numbers(params).is_empty() || params.len() > 4 {
            return None;
        }
        let callback = match (counter(params), lent) {
            (Some(out), None) if leads_to_bytes(returns) && (named || target(returns)?.is_const) => {
                Callback::Chunk { out }
            }
            (None, Some(out)) if is_integer(returns) && named => Callback::Chunk { out },
            (Some(count @ 1..), None)
                if named && target(&params[count - 1].ty).is_some_and(|to| is_byte(to) && !to.is_const) =>
            {
                let result = self.status(returns, Some(count));
                Callback::Read { buffer: count - 1, length: vec![count], result }
            }
            _ => return None,
        };
        Some((callback, if named { Source::Name } else { self.declared }))
    }

    fn direction_of(&self, slot: &Slot<'a>, known: &Callback) -> Option<(Callback, Source)> {
        let (Callback::Read { buffer, length, result } | Callback::Write { buffer, length, result }) = known.clone()
        else {
            return None;
        };
        target(&function_type(slot.ty())?.1[buffer].ty).filter(|to| !to.is_const)?;
        let shared = self.slots.iter().filter(|other| other.ty().shape == slot.ty().shape).count() > 1;
        let unclear = shared || [words::SOURCE, words::SINK].iter().all(|list| words::has(&names(slot), list));
        let (reads, source) = match (slot.is_named(words::SOURCE), slot.is_named(words::SINK)) {
            _ if !unclear => return None,
            (true, false) => (true, Source::Name),
            (false, true) => (false, Source::Name),
            _ => (Some(self.sites(slot).fills(buffer)).filter(|votes| *votes != 0)? > 0, Source::Code),
        };
        Some((
            if reads { Callback::Read { buffer, length, result } } else { Callback::Write { buffer, length, result } },
            source,
        ))
    }

    /// A file has one reader. Beside it, a callback that takes a block and tells nothing only gives that block back.
    fn bystander(&self, slot: &Slot<'a>, known: &Callback) -> Option<(Callback, Source)> {
        let tells =
            |callback: &Callback| matches!(callback, Callback::Read { result, .. } if *result != Transfer::Void);
        let is_idle = matches!(known, Callback::Read { result: Transfer::Void, .. }) && !slot.is_named(words::SOURCE);
        (is_idle && self.callbacks().any(|(_, other)| tells(other)))
            .then(|| (Callback::Notify { results: Vec::new() }, self.declared))
    }

    fn file_action(&self, slot: &Slot<'a>, known: &Callback) -> Option<(Callback, Source)> {
        let (returns, params) = function_type(slot.ty()).filter(|_| matches!(known, Callback::Notify { .. }))?;
        let streams =
            self.callbacks().any(|(_, other)| matches!(other, Callback::Read { .. } | Callback::Write { .. }));
        let seeks =
            self.callbacks().any(|(_, other)| matches!(other, Callback::File { does: FileAction::Seek { .. }, .. }));
        let (numbers, out) = (numbers(params), counter(params));
        let is_wide = matches!(returns.shape, Shape::Int { bits: 64, .. });
        let by_name = |name: &str| match numbers[..] {
            [offset, ..] if words::has(name, words::SEEK) => {
                Some(FileAction::Seek { offset, whence: numbers.get(1).copied() })
            }
            _ if !streams => None,
            [offset] if words::has(name, words::SKIP) => Some(FileAction::Skip { offset }),
            [] if words::has(name, words::TELL) => Some(FileAction::Tell),
            [] if words::has(name, words::FILE_SIZE) => Some(FileAction::Size),
            [] if words::has(name, words::END_OF_FILE) => Some(FileAction::End),
            [] if words::has(name, words::CLOSE) => Some(FileAction::Close),
            _ => None,
        };
        let by_code = || match numbers[..] {
            [offset, whence] if streams => {
                let passed = self.sites(slot).constants(whence);
                (passed.contains(&0) && passed.iter().all(|value| (0..=2).contains(value)))
                    .then_some(FileAction::Seek { offset, whence: Some(whence) })
            }
            [] if !seeks || params.len() != 1 || !is_number(returns) => None,
            [] if self.sites(slot).is_called_to_end() => Some(FileAction::Close),
            [] => Some(if is_wide { FileAction::Size } else { FileAction::End }),
            _ => None,
        };
        if params.len() > 4 || numbers.len() > 2 || !(is_number(returns) || returns.shape == Shape::Void) {
            return None;
        }
        let named = by_name(slot.name()).or_else(|| by_name(&names(slot)));
        let (does, source) = named.map(|does| (does, Source::Name)).or_else(|| Some((by_code()?, Source::Code)))?;
        let uses = self.result_uses(slot);
        let only_tested = uses.has(Use::TESTED) && !uses.has(Use::RELATED | Use::SIGN_TESTED) && uses.fields.is_empty();
        let is_status = match does {
            FileAction::End => false,
            FileAction::Close => true,
            FileAction::Tell | FileAction::Size => out.is_some(),
            FileAction::Seek { .. } | FileAction::Skip { .. } => {
                out.is_some() || only_tested || !(is_wide || uses.has(Use::RELATED))
            }
        };
        let result = match returns.shape {
            Shape::Void if out.is_none() => Transfer::Void,
            _ if is_status => self.status(returns, out),
            _ => Transfer::Count,
        };
        Some((Callback::File { does, result }, source))
    }

    /// These callbacks stand in for the C library's, which return zero for success, unless their type says otherwise.
    fn status(&self, returns: &Type, count: Option<usize>) -> Transfer {
        let is_truth =
            returns.shape == Shape::Bool || returns.typedefs.iter().any(|name| words::has(name, words::BOOLEAN));
        let (ok, failed) = match &returns.shape {
            _ if is_truth => (1, 0),
            Shape::Enum(name) => {
                let find = |list| self.api.enums.get(name)?.iter().find(|constant| words::has(&constant.name, list));
                let [ok, failed] = [words::GO_ON, words::BAD].map(|list| find(list).map(|c| c.value));
                (ok.unwrap_or(0), failed.unwrap_or(1))
            }
            _ => (0, -1),
        };
        Transfer::Status { ok, failed, count }
    }

    fn mode(&self, at: usize) -> Option<Fact<Role>> {
        let slot = &self.slots[at];
        let is_unsized =
            matches!(self.roles[at].as_ref()?.value, Role::String | Role::Buffer(crate::contract::Size::Unknown));
        target(slot.ty()).filter(|to| is_unsized && is_text(to) && is_byte(to) && !self.is_record)?;
        let tells =
            |letter: u8| [0, ANY].iter().any(|at| self.summary.of(slot.path.at(*at)).compared.contains(&letter.into()));
        let file = self.roles.iter().flatten().find_map(|role| match role.value {
            Role::Path(direction) | Role::Descriptor(direction) => Some(direction),
            Role::Callback(Callback::Read { .. }) => Some(Direction::Read),
            _ => None,
        });
        let by_path = self.roles.iter().flatten().any(|role| matches!(role.value, Role::Path(_) | Role::Descriptor(_)));
        let source = match (tells(b'r') && tells(b'w'), slot.is_named(words::MODE)) {
            (true, named) if named || file.is_some() => Source::Code,
            (false, true) if by_path && !slot.ever.has(Use::TESTED) => Source::Name,
            _ => return None,
        };
        let mut modes = if file == Some(Direction::Write) && self.writes_out { vec!["w", "r"] } else { vec!["r", "w"] };
        modes.extend(tells(b'a').then_some("a"));
        Some(Fact::new(Role::Mode(modes.into_iter().map(str::to_owned).collect()), source))
    }
}

/// The callback's own name, and those of its type.
fn names(slot: &Slot) -> String {
    let typedefs = [Some(slot.ty()), target(slot.ty())].into_iter().flatten().flat_map(|ty| &ty.typedefs);
    typedefs.fold(slot.name().to_owned(), |names, name| format!("{names} {name}"))
}

fn numbers(params: &[Param]) -> Vec<usize> {
    (0..params.len())
        .filter(|&at| is_integer(&params[at].ty) || matches!(params[at].ty.shape, Shape::Enum(_)))
        .collect()
}

/// The parameter in which a number can be left.
fn counter(params: &[Param]) -> Option<usize> {
    params.iter().position(|param| target(&param.ty).is_some_and(|to| is_integer(to) && !to.is_const))
}
