//! Plans the driver of recorded programs: one call for each manner in which a function was called.

use super::Catalogue;
use super::calls::{Binder, each_arg};
use super::types::{holder, is_pointer, is_scalar};
use crate::plan::{Call, Callee, DriverKind, Extent, Number, Plan, Value};
use fuzzwright_analyzer::api::{Declaration, Form, Param, Shape, Type};
use fuzzwright_analyzer::contract::Contracts;
use fuzzwright_analyzer::library::Library;
use fuzzwright_model::script::{DRIVER_NAME, Field, HOLDER, Manner, Script};
use std::collections::BTreeMap;

/// The largest block that a program may ask for, in bytes.
const MAX_CAPACITY: u64 = 4 << 20;

/// A plan that lets any input run, and for each manner, the label of its call or why it has none.
pub fn recorded(library: &Library, contracts: &Contracts, manners: &[Manner]) -> (Plan, Vec<Result<String, String>>) {
    let catalogue = Catalogue::new(library, contracts, &mut BTreeMap::new());
    let (mut binder, mut calls) = (Binder::new(&library.api, contracts), Vec::<Call>::new());
    let labels = manners.iter().map(|manner| {
        let declared = binder.declaration(&manner.function).ok_or("it is not declared")?;
        let declared = as_called(declared, manner);
        binder.records = &manner.records;
        let mut call = binder.calls_under(&declared, &manner.contract)?.pop().ok_or("it has no call")?;
        manner.field.iter().for_each(|read| call.callee = Callee::Field(read.field.name.clone()));
        unfold(&mut call, &declared);
        if let Some(fault) = crate::verify::call_faults(&call).pop() {
            return Err(fault);
        }
        call.reach =
            catalogue.calls.iter().find(|other| other.function == call.function).map_or(0, |other| other.reach);
        let others = || calls.iter().filter(|other| other.function == call.function);
        if let Some(same) = others().find(|other| Call { label: call.label.clone(), ..(*other).clone() } == call) {
            return Ok(same.label.clone());
        }
        call.label = format!("{}#{}", call.label, others().count() + 1);
        Ok(calls.push_mut(call).label.clone())
    });
    let labels = labels.collect();
    let plan = catalogue.plan(DRIVER_NAME.to_owned(), DriverKind::Sequence, calls);
    (Plan { script: Some(Script::default()), ..plan }, labels)
}

/// The declaration of a function that takes just what this manner passes.
fn as_called(declared: &Declaration, manner: &Manner) -> Declaration {
    let params = declared.params.iter().chain(&manner.extras).cloned().collect();
    let called = Declaration { params, variadic: false, ..declared.clone() };
    let Some(Field { record, field }) = &manner.field else { return called };
    Declaration {
        id: format!("{record}.{}", field.name),
        symbol: String::new(),
        form: Form::Function,
        params: vec![Param::new(HOLDER, Type::new(record, Shape::Record(record.clone())).pointer())],
        returns: field.ty.clone(),
        ..called
    }
}

/// Lets every number through as the input gives it, and holds the result so that it can be compared.
fn unfold(call: &mut Call, declared: &Declaration) {
    each_arg(&mut call.args, &mut |arg| match &mut arg.value {
        Value::Number(Number::Real { range, .. }) => *range = None,
        Value::Number(number) => *number = Number::Any { default: 0, interesting: Vec::new() },
        Value::Memory { extent: Extent::Capacity { element, most, .. }, .. } => *most = MAX_CAPACITY / *element,
        _ => {}
    });
    let returns = &declared.returns;
    let is_function = returns.pointee().is_some_and(|to| matches!(to.shape, Shape::Function { .. }));
    if (is_scalar(returns) && !matches!(returns.shape, Shape::Float { .. })) || (is_pointer(returns) && !is_function) {
        call.result.get_or_insert_with(|| holder(returns));
    }
}
