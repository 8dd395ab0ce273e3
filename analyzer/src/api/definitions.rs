//! Completes declarations with what only their definitions know.

use super::metadata::Subprogram;
use super::source::LexedFile;
use super::spelling::name_uniquely;
use super::{Api, Form, abi};
use inkwell::module::Module;
use std::collections::{HashMap, HashSet};

/// Gives each parameter its name and IR argument, and takes missing comments from the source if it is still there.
pub fn complete(api: &mut Api, module: &Module) {
    let (mut sources, mut ids) = (HashMap::new(), HashSet::new());
    api.functions.retain_mut(|declaration| {
        if !ids.insert(declaration.id.clone()) {
            return false;
        }
        let function = module.get_function(&declaration.symbol).filter(|function| function.count_basic_blocks() > 0);
        let Some(function) = function else { return true };
        let matches = abi::assign(declaration, function, &api.records);
        // `int f();` in C hides the parameters, and a call that trusted it would pass none.
        if !matches && declaration.params.is_empty() && declaration.form == Form::Function {
            return false;
        }
        let Some(subprogram) = Subprogram::of(function) else { return true };
        if declaration.params.iter().any(|param| param.name.is_empty()) {
            let mut names = subprogram.parameter_names();
            let first = usize::from(matches!(declaration.form, Form::Constructor { .. }));
            for (position, param) in (first..).zip(&mut declaration.params).filter(|(_, param)| param.name.is_empty()) {
                param.name = names.remove(&position).unwrap_or_default();
            }
        }
        if let Some(file) = subprogram.node.file().filter(|_| declaration.doc.is_empty())
            && let Some(source) = sources.entry(file).or_insert_with_key(|file| LexedFile::open(file).ok())
        {
            declaration.doc = source.heading_of(&subprogram.node.name(), subprogram.line());
        }
        true
    });
    api.functions.iter_mut().for_each(|declaration| name_uniquely(&mut declaration.params));
}
