//! The first invariant: declared types hold.

use super::Breach;
use crate::api::{Api, Shape, Type};
use crate::contract::{Contracts, Fact, Product, Role, Source};
use crate::words;
use std::borrow::Cow;
use std::collections::BTreeSet;

/// The facts that contradict a declared type. The user's are not checked, since the user outranks the types.
pub fn against_types(api: &Api, contracts: &Contracts) -> Vec<Breach> {
    let declared = || api.functions.iter().filter_map(|found| Some((found, contracts.functions.get(&found.id)?)));
    let makers =
        declared().filter(|(_, contract)| matches!(contract.returns, Some(Fact { value: Product::Object { .. }, .. })));
    let handles: BTreeSet<_> = makers.filter_map(|(function, _)| handle_name(&function.returns)).collect();
    let fault = |ty: &Type, role: &Fact<Role>| {
        role_fault(api, &handles, ty, &role.value).filter(|_| role.source != Source::User)
    };
    let mut breaches = Vec::new();
    for (function, contract) in declared() {
        for param in &function.params {
            let role = contract.params.get(&param.name).and_then(|known| known.role.as_ref());
            let fault = role.and_then(|role| fault(&param.ty, role));
            breaches.extend(fault.map(|why| Breach::new(&function.id, format!("params.{}.role", param.name), why)));
        }
        if contract.returns.as_ref().is_some_and(|fact| fact.source != Source::User) && api.ends_range(function) {
            breaches.push(Breach::new(&function.id, "returns", "the end of a range is not an element"));
        }
    }
    for (name, roles) in &contracts.records {
        for field in api.records.get(name).iter().flat_map(|record| &record.fields) {
            let fault = roles.get(&field.name).and_then(|role| fault(&field.ty, role));
            breaches.extend(fault.map(|why| Breach::new(name, &field.name, why)));
        }
    }
    breaches
}

/// The contracts without what [`against_types`] finds: such a field stays zero, such a result is not used, and a function
/// with such a parameter is not called.
pub fn within_types<'c>(api: &Api, contracts: &'c Contracts) -> Cow<'c, Contracts> {
    let mut sound = Cow::Borrowed(contracts);
    for Breach { place, key, why } in against_types(api, contracts) {
        let sound = sound.to_mut();
        match sound.functions.get_mut(&place) {
            Some(function) if key == "returns" => function.returns = None,
            Some(function) if key.starts_with("params.") => {
                let reason = format!("`{key}` contradicts the declared type, as {why}; give the role with --hints");
                function.exclude = Some(Fact::new(reason, Source::Header));
            }
            _ => _ = sound.records.get_mut(&place).and_then(|fields| fields.remove(&key)),
        }
    }
    sound
}

fn role_fault(api: &Api, handles: &BTreeSet<&str>, ty: &Type, role: &Role) -> Option<&'static str> {
    let (Shape::Pointer(to) | Shape::Reference { to, .. }) = &ty.shape else { return None };
    let is_text = matches!(role, Role::String | Role::Strings(_) | Role::Format | Role::Path(_));
    let is_bytes = matches!(role, Role::Buffer(_) | Role::Rows(_) | Role::Number(_));
    let is_made_up = is_text || is_bytes || matches!(role, Role::Output(_) | Role::Out(_) | Role::Struct);
    let Shape::Record(name) = &to.shape else {
        let is_handle = handle_name(ty).is_some_and(|name| handles.contains(name));
        return (is_handle && is_made_up).then_some("a handle must be one that the library made");
    };
    let record = api.records.get(name)?;
    match record.size {
        None if is_made_up => Some("an opaque pointer must be an object that the library made, or NULL"),
        Some(_) if is_text => Some("a struct is not a string"),
        Some(_) if is_bytes && record.is_aggregate && api.holds_pointers(record) => {
            Some("a struct that holds pointers is not raw bytes")
        }
        _ => None,
    }
}

/// The typedef that gives a `void *` a meaning of its own.
fn handle_name(ty: &Type) -> Option<&str> {
    let Shape::Pointer(to) = &ty.shape else { return None };
    let name = ty.typedefs.last().or(to.typedefs.last())?;
    (to.shape == Shape::Void && !words::has(name, words::ANY_POINTER)).then_some(name)
}
