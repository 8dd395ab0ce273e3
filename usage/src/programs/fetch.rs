//! Objects that a test read out of a public field of another, which no call handed out.

use super::Context;
use super::step::{Identity, Step, seen_fact};
use super::things::{Effects, Things};
use crate::seen::Seen;
use fuzzwright_model::api::Shape;
use fuzzwright_model::contract::{FunctionContract, ParamContract, Product, Role};
use fuzzwright_model::plan::RESULT;
use fuzzwright_model::script::{Field, HOLDER, Manner};
use fuzzwright_model::usage::Place;

/// How many fields in a row are followed.
const MAX_DEPTH: usize = 64;

/// Adds the steps that read the call's objects from where the test found them.
pub fn arguments<'a>(context: &Context<'a>, things: &mut Things<'a>, seen: Seen<'a>) {
    let records = seen
        .function
        .params
        .iter()
        .filter(|param| param.ty.pointee().is_some_and(|to| matches!(to.shape, Shape::Record(_))));
    records
        .filter_map(|param| seen.arg(param).place())
        .for_each(|place| drop(fetch(context, things, seen, place, MAX_DEPTH)));
}

/// The kind of the object at a place, once the program has it.
fn fetch<'a>(
    context: &Context<'a>,
    things: &mut Things<'a>,
    seen: Seen<'a>,
    place: Place,
    depth: usize,
) -> Option<String> {
    if let Some(known) = things.latest(&Identity::At(place)) {
        return things.kind(known);
    }
    let at = seen.block(place)?.found_at.filter(|_| place.offset == 0)?;
    let holder = Place { offset: 0, ..at };
    let record = fetch(context, things, seen, holder, depth.checked_sub(1)?)?;
    let declared = context.api.records.get(&record).filter(|declared| !declared.is_union)?;
    let mut fields = declared.fields.iter().filter(|field| field.offset == at.offset);
    let (field, None) = (fields.next()?, fields.next()) else { return None };
    let Shape::Pointer(to) = &field.ty.shape else { return None };
    let Shape::Record(kind) = &to.shape else { return None };

    let object = ParamContract { role: Some(seen_fact(Role::Object(record.clone()))), ..ParamContract::default() };
    let returns = Some(seen_fact(Product::Object { kind: kind.clone(), destructor: None }));
    let contract =
        FunctionContract { returns, params: [(HOLDER.to_owned(), object)].into(), ..FunctionContract::default() };
    let field = Some(Field { record: record.clone(), field: field.clone() });
    let manner = Manner { function: seen.function.id.clone(), contract, field, ..Manner::default() };
    // The test may have looked at other fields first, to see what sort of object it is.
    let step = Step { counts: 0, follows_a_gap: true, ..Step::new(seen, true, manner) };
    let takes = vec![(HOLDER.to_owned(), Identity::At(holder), record)];
    things.add(
        step,
        Effects { takes, gives: vec![(RESULT.to_owned(), Identity::At(place))], ..Effects::default() },
        false,
    );
    Some(kind.clone())
}
