//! The function that a driver gives for a callback.

use super::*;

impl Members<'_> {
    pub(super) fn callback(&self, Param { name, ty, .. }: &Param, callback: &Callback) -> Option<plan::Callback> {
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
        Some(plan::Callback {
            releases: owned.filter(|_| matches!(does, Action::Answer(_))).collect(),
            name: ty.typedefs.first().unwrap_or(name).clone(),
            returns: (returns.shape != Shape::Void).then(|| holder(returns)),
            params: params.iter().map(|param| (declared(&param.ty), param.name.clone())).collect(),
            variadic: *variadic,
            does,
        })
    }
}

/// A parameter's type as a function's own declaration spells it.
fn declared(ty: &Type) -> String {
    if ty.typedefs.is_empty() && is_pointer(ty) { holder(ty) } else { ty.spelling.clone() }
}
