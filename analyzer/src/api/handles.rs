//! Handles that are declared with one star too many.
//!
//! With `typedef void *pen; pen *pen_new(void);`, a `pen *` is the object itself, and not the address of a `pen`. The
//! sign is that the library hands out a `pen *` and never passes a plain `pen`. Such a typedef is taken to name `void`,
//! so that nothing later takes the handle for an out-parameter or an array.

use super::{Api, Shape, Type};
use fuzzwright_model::words;
use std::collections::BTreeSet;

pub fn drop_extra_stars(api: &mut Api) {
    let (mut handed_out, mut plain) = (BTreeSet::new(), BTreeSet::new());
    for function in &api.functions {
        let params = || function.params.iter().map(|param| &param.ty);
        let places = params().filter_map(pointee).chain([&function.returns]);
        handed_out.extend(places.filter_map(|place| alias(api, pointee(place)?)));
        plain.extend(params().chain([&function.returns]).filter_map(|ty| alias(api, ty)));
    }
    let fields = api.records.values().flat_map(|record| &record.fields);
    plain.extend(fields.filter_map(|field| alias(api, &field.ty)));
    let starred: BTreeSet<_> = handed_out.difference(&plain).map(|&name| name.to_owned()).collect();
    let functions = api
        .functions
        .iter_mut()
        .flat_map(|function| function.params.iter_mut().map(|param| &mut param.ty).chain([&mut function.returns]));
    let fields = api.records.values_mut().flat_map(|record| &mut record.fields).map(|field| &mut field.ty);
    functions.chain(fields).for_each(|ty| flatten(ty, &starred));
}

fn pointee(ty: &Type) -> Option<&Type> {
    if let Shape::Pointer(to) = &ty.shape { Some(to) } else { None }
}

/// The library's own name for a pointer to something that callers cannot see.
fn alias<'a>(api: &Api, ty: &'a Type) -> Option<&'a str> {
    let opaque = match &pointee(ty)?.shape {
        Shape::Record(name) => api.records.get(name).is_some_and(|record| record.size.is_none()),
        shape => *shape == Shape::Void,
    };
    ty.typedefs.last().map(String::as_str).filter(|name| opaque && !words::has(name, words::ANY_POINTER))
}

fn flatten(ty: &mut Type, starred: &BTreeSet<String>) {
    let Shape::Pointer(to) = &mut ty.shape else { return };
    if to.typedefs.last().is_some_and(|name| starred.contains(name)) {
        to.shape = Shape::Void;
    } else {
        flatten(to, starred);
    }
}
