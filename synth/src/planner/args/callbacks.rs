//! The function that a driver gives for a callback.

use super::*;

impl Members<'_> {
    pub(super) fn callback(&self, member: &Parameter, callback: &Callback) -> Option<plan::Callback> {
        let Param { name, ty, .. } = member.param;
        let Shape::Function { returns, params, variadic } = &target(ty).unwrap_or(ty).shape else { return None };
        let pointer = |index: &usize| params.get(*index).filter(|param| is_pointer(&param.ty)).map(|_| *index);
        let numbers = |indices: &[usize]| {
            let is_number = |param: &Param| is_scalar(target(&param.ty).unwrap_or(&param.ty));
            let valid = indices.iter().all(|index| params.get(*index).is_some_and(is_number));
            (valid && !indices.is_empty()).then(|| indices.to_vec())
        };
        let reply = |transfer: &Transfer, jumps: bool| match transfer {
            Transfer::Count => Some(Acknowledgement::Count),
            Transfer::Void => Some(if jumps { Acknowledgement::JumpIfShort } else { Acknowledgement::ZerosIfShort }),
            Transfer::Status { count: Some(count), .. } if pointer(count).is_none() => None,
            Transfer::Status { ok, failed, count } => {
                Some(Acknowledgement::Status { ok: *ok, failed: *failed, count: *count })
            }
        };
        let does = match callback {
            Callback::Read { buffer, length, result } => Action::Read {
                buffer: pointer(buffer)?,
                length: numbers(length)?,
                reply: reply(result, self.binder.jumps)?,
            },
            Callback::Write { buffer, length, result } => {
                let (buffer, length, reply) = (pointer(buffer)?, numbers(length)?, reply(result, false)?);
                let seeks = |other: &Parameter| {
                    matches!(other.role, Role::Callback(Callback::File { does: FileAction::Seek { .. }, .. }))
                };
                // Without seeking, reading and writing are two streams.
                match self.all.iter().any(seeks) {
                    true => Action::Store { buffer, length, reply },
                    false => Action::Write { buffer, length, reply },
                }
            }
            Callback::Allocate { size } => Action::Allocate { size: numbers(size)? },
            Callback::Reallocate { pointer: at, size } => {
                Action::Reallocate { pointer: pointer(at)?, size: numbers(&[*size])?[0] }
            }
            Callback::Free { pointer: at } => Action::Free { pointer: pointer(at)? },
            Callback::Chunk { out } => {
                let left = target(&params[pointer(out)?].ty)?;
                let fits = if is_pointer(returns) { is_scalar(left) } else { is_scalar(returns) && is_pointer(left) };
                fits.then_some(Action::Chunk { out: *out, returns_length: is_scalar(returns) })?
            }
            Callback::File { does, result } => {
                match *does {
                    FileAction::Seek { offset, whence } => numbers(&[offset, whence.unwrap_or(offset)])?,
                    FileAction::Skip { offset } => numbers(&[offset])?,
                    FileAction::Tell | FileAction::Size | FileAction::End | FileAction::Close => Vec::new(),
                };
                Action::File { does: *does, reply: reply(result, false)? }
            }
            Callback::Fail => Action::Jump,
            Callback::Notify { results } => {
                Action::Answer(if is_scalar(returns) { results.clone() } else { Vec::new() })
            }
        };
        let owned = params.iter().enumerate().filter_map(|(index, param)| {
            let Shape::Record(kind) = &target(&param.ty).filter(|to| !to.is_const && is_pointer(&param.ty))?.shape
            else {
                return None;
            };
            Some((index, (*self.binder.delivered.get(kind.as_str())?).to_owned()))
        });
        let permitted = member.fact(|known| &known.may_call).into_iter().flatten();
        Some(plan::Callback {
            reenters: permitted.filter_map(|function| self.reentry(function, params)).collect(),
            releases: owned.filter(|_| matches!(does, Action::Answer(_))).collect(),
            name: ty.typedefs.first().unwrap_or(name).clone(),
            returns: (returns.shape != Shape::Void).then(|| holder(returns)),
            params: params.iter().map(|param| (declared(&param.ty), param.name.clone())).collect(),
            variadic: *variadic,
            does,
        })
    }

    /// A call that a callback can make with its own parameters alone, and that leaves the driver's objects as they were.
    fn reentry(&self, function: &str, own: &[Param]) -> Option<(String, Vec<usize>)> {
        let (declared, contract) = (self.binder.declaration(function)?, self.binder.contracts.functions.get(function)?);
        let changes_hands =
            |param: &ParamContract| param.fate.as_ref().is_some_and(|fate| fate.value != Fate::Disturbed);
        let is_free = contract.exclude.is_none() && contract.returns.is_none() && contract.requires.is_none();
        if !is_free
            || declared.form != fuzzwright_analyzer::api::Form::Function
            || contract.params.values().any(changes_hands)
        {
            return None;
        }
        let passed = declared.params.iter().map(|wanted| {
            let alike: Vec<_> = (0..own.len()).filter(|at| own[*at].ty.shape == wanted.ty.shape).collect();
            let named = alike.iter().find(|at| own[**at].name == wanted.name);
            named.or(alike.first().filter(|_| alike.len() == 1)).copied()
        });
        Some((declared.name.clone(), passed.collect::<Option<_>>()?))
    }
}

/// A parameter's type as a function's own declaration spells it.
fn declared(ty: &Type) -> String {
    if ty.typedefs.is_empty() && is_pointer(ty) { holder(ty) } else { ty.spelling.clone() }
}
