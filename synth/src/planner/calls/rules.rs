//! The rules about an object's life and a process's life that a call keeps.

use super::*;
use crate::plan::{Handover, Inspection};

impl Binder<'_> {
    pub(super) fn rules(
        &self,
        call: &mut Call,
        function: &Declaration,
        contract: &FunctionContract,
        members: &Members,
    ) -> Result<(), Unusable> {
        call.undoes = value(&contract.undoes).cloned().unwrap_or_default();
        call.acyclic = value(&contract.acyclic) == Some(&true);
        call.once = value(&contract.once) == Some(&true);
        for (arg, member) in call.args.iter_mut().zip(&members.all) {
            if let Some(object) = arg.object() {
                if matches!(member.fate, Some(Fate::Kept(Holder::Result) | Fate::Moved(Holder::Result))) {
                    call.held.push(arg.name.clone());
                }
                // A `unique_ptr` is gone either way.
                let depends = object.fate.consumes() && !matches!(arg.pass, Pass::UniquePtr(_));
                arg.given_away = handover(member).filter(|_| depends);
            }
            if let Some(room) = member.known.and_then(|known| known.room.as_ref()) {
                let plain = matches!(
                    arg.value,
                    Value::Memory { extent: Extent::Exact { .. } | Extent::Terminated { width: 1 }, .. }
                );
                arg.room = members.term(&room.value).filter(|_| plain && arg.pass == Pass::Value);
                if arg.room.is_none() && room.source == Source::User {
                    return Err(format!(
                        "`{}` has `room`, but is not a string or a buffer with its own length",
                        arg.name
                    ));
                }
            }
        }
        if let Some(validation) = value(&contract.usable_if) {
            let cannot =
                || format!("what it leaves must pass `{}`, which cannot be called on that", validation.function);
            call.inspection = Some(self.inspection(call, function, validation, members).ok_or_else(cannot)?);
        }
        Ok(())
    }

    fn inspection(
        &self,
        call: &Call,
        function: &Declaration,
        validation: &Validation,
        members: &Members,
    ) -> Option<Inspection> {
        let validator = self.declaration(&validation.function)?;
        let made = call.made_objects().into_iter().map(|(name, product)| (name, product.clone()));
        let given = call.objects().into_iter().filter(|(_, object)| !object.fate.consumes()).map(|(arg, object)| {
            let what = Made::Object { kind: object.kind.clone(), integer: object.integer, read_only: false };
            (arg.name.as_str(), plan::Product { what, ty: arg.ty.clone(), unwrap: Unwrap::Itself, release: None })
        });
        let known = &self.contracts.functions.get(&validator.id)?.params;
        let takes = |kind: &str| {
            validator.params.iter().any(|param| {
                let role = known.get(&param.name).and_then(|known| value(&known.role));
                matches!(role, Some(Role::Object(wanted)) if self.fits(kind, wanted)) && !is_reference(&param.ty)
            })
        };
        let (of, object) = made.chain(given).find(|(_, object)| object.kind().is_some_and(takes))?;
        let ty = match function.params.iter().find(|param| param.name == of) {
            Some(param) if matches!(call.arg(of)?.value, Value::Out(_)) => target(&param.ty)?,
            Some(param) => &param.ty,
            None => &function.returns,
        };
        let mut release = self.release(&validator.id, &object.what, ty, members)?;
        // A class that is made by value is held through a pointer already.
        if let (Release::Call { args, .. }, Shape::Record(_) | Shape::Reference { .. }) = (&mut release, &ty.shape) {
            for arg in args {
                if let ReleaseArg::Object { by_address, .. } = arg {
                    *by_address = false;
                }
            }
        }
        let passes = self.test(&validation.passes, &validator.returns)?;
        Some(Inspection { of: of.to_owned(), by: plan::Product { release: Some(release), ..object }, passes })
    }
}

/// When the caller loses an argument, where its contract says what a failure does to it.
pub fn handover(member: &Parameter) -> Option<Handover> {
    let survives = member.fact(|known| &known.survives_failure)?;
    Some(if *survives { Handover::OnSuccess } else { Handover::Always })
}
