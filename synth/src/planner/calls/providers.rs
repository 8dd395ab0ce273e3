//! Objects that no function makes: the library's public globals, and subclasses of its interfaces.

use super::*;
use crate::plan::{Override, Subclass};
use fuzzwright_analyzer::api::Param;
use fuzzwright_model::syntax::identifier;

impl Binder<'_> {
    /// Stand-ins for calls that would make the objects which `calls` take.
    pub fn providers(&self, calls: &[Call], is_defined: impl Fn(&str) -> bool) -> Vec<Call> {
        let taken = || calls.iter().flat_map(Call::objects);
        let wanted: BTreeSet<_> = taken().map(|(_, object)| object.kind.as_str()).collect();
        let made: BTreeSet<_> = calls.iter().flat_map(Call::products).filter_map(|(_, made)| made.kind()).collect();
        // An interface that only its own methods take is the library's to implement.
        let mut lacking: BTreeSet<_> =
            taken().filter(|(arg, _)| arg.name != "this").map(|(_, object)| object.kind.as_str()).collect();
        lacking.retain(|kind| !made.iter().any(|other| self.fits(other, kind)));
        let globals = self.api.variables.iter().filter_map(|variable| global(variable, &wanted));
        globals.chain(lacking.into_iter().filter_map(|kind| self.subclass(kind, &is_defined))).collect()
    }

    /// A class that implements an abstract one with methods that do nothing.
    fn subclass(&self, base: &str, is_defined: impl Fn(&str) -> bool) -> Option<Call> {
        self.api.records.get(base).filter(|record| record.is_abstract)?;
        let lacks_code = |function: &&Declaration| {
            matches!(&function.form, Form::Method { class, is_virtual: true } if self.fits(base, class))
                && !is_defined(&function.symbol)
        };
        let mut methods: Vec<Override> = Vec::new();
        for function in self.api.functions.iter().filter(lacks_code) {
            let (this, params) = function.params.split_first()?;
            let method = Override {
                returns: function.returns.spelling.clone(),
                name: function.name.clone(),
                params: params.iter().map(|param| param.ty.spelling.clone()).collect(),
                is_const: target(&this.ty)?.is_const,
                answer: match function.returns.shape {
                    Shape::Void => None,
                    Shape::Bool => Some("true".to_owned()),
                    Shape::Reference { .. } => return None,
                    _ => Some("{}".to_owned()),
                },
            };
            methods.extend(Some(method).filter(|method| !methods.contains(method)));
        }
        let name = format!("harness_{}", identifier(base));
        let callee = Callee::Subclass(Subclass { name: name.clone(), base: base.to_owned(), methods });
        Some(lender(&name, callee, base, pointer_to(base), false))
    }
}

/// A public global that is an object of a wanted kind, such as a table of an algorithm's functions.
fn global(variable: &Param, wanted: &BTreeSet<&str>) -> Option<Call> {
    let (object, address) = match &variable.ty.shape {
        Shape::Pointer(to) => (&**to, variable.name.clone()),
        _ => (&variable.ty, format!("&{}", variable.name)),
    };
    let Shape::Record(kind) = &object.shape else { return None };
    let ty = pointer_to(&object.spelling);
    wanted.contains(kind.as_str()).then(|| lender(&variable.name, Callee::Global(address), kind, ty, object.is_const))
}

fn lender(name: &str, callee: Callee, kind: &str, ty: String, read_only: bool) -> Call {
    let what = Made::Object { kind: kind.to_owned(), integer: false, read_only };
    Call {
        result: Some(ty.clone()),
        product: Some(plan::Product { what, ty, unwrap: Unwrap::Itself, release: None }),
        ..Call::new(name, "", callee)
    }
}
