//! How a driver holds and releases what a call hands back.

use super::*;

impl Binder<'_> {
    pub(super) fn result(
        &self,
        function: &Declaration,
        contract: &FunctionContract,
        members: &Members,
    ) -> Result<Option<plan::Product>, Unusable> {
        let Some(product) = value(&contract.returns).filter(|_| function.returns.shape != Shape::Void) else {
            let constructs = matches!(function.form, Form::Constructor { .. });
            return if constructs { Err("nothing is known about what it constructs".to_owned()) } else { Ok(None) };
        };
        match (self.product(product, &function.returns, members), product) {
            (Some(product), _) if matches!(function.form, Form::Constructor { .. }) => {
                Ok(Some(plan::Product { unwrap: Unwrap::Itself, ..product }))
            }
            (Some(product), _) => Ok(Some(product)),
            (None, Product::Object { destructor: Some(name), .. } | Product::Data { destructor: Some(name), .. })
                if is_pointer(&function.returns) || matches!(function.form, Form::Constructor { .. }) =>
            {
                Err(format!("its result must be released with `{name}`, which cannot be called"))
            }
            (None, _) => Ok(None),
        }
    }

    /// How to hold and release something of type `ty` that a function with these parameters makes.
    pub fn product(&self, product: &Product, ty: &Type, members: &Members) -> Option<plan::Product> {
        let (Product::Object { destructor, .. } | Product::Data { destructor, .. }) = product;
        let mut destructor = destructor.as_deref();
        let (held, unwrap) = match &ty.shape {
            Shape::Pointer(_) | Shape::Int { .. } => (holder(ty), Unwrap::Itself),
            _ if self.api.language == Language::C || matches!(product, Product::Data { .. }) => return None,
            Shape::Reference { to, rvalue: false } => (pointer_to(&to.spelling), Unwrap::Address),
            Shape::Record(_) if destructor.is_none() => (pointer_to(&holder(ty)), Unwrap::View(holder(ty))),
            Shape::Record(_) => {
                destructor = Some("delete");
                (pointer_to(&holder(ty)), Unwrap::Boxed(holder(ty)))
            }
            Shape::Standard(Standard::UniquePtr(to)) => (pointer_to(&to.spelling), Unwrap::UniquePtr),
            Shape::Standard(Standard::SharedPtr(to)) => {
                destructor = None;
                (pointer_to(&to.spelling), Unwrap::SharedPtr(holder(ty)))
            }
            _ => return None,
        };
        let what = match product {
            Product::Object { kind, .. } => Made::Object {
                kind: kind.clone(),
                integer: is_scalar(ty),
                read_only: destructor.is_none() && target(ty).is_some_and(|to| to.is_const),
            },
            Product::Data { .. } if !is_pointer(ty) => return None,
            Product::Data { length, terminated, .. } => Made::Data {
                length: length.clone(),
                terminated: *terminated && target(ty).is_some_and(|to| matches!(to.shape, Shape::Int { bits: 8, .. })),
            },
        };
        let release = match destructor {
            None => None,
            Some("free") => Some(Release::Free),
            Some("delete") => {
                let Shape::Record(class) = &target(ty).unwrap_or(ty).shape else {
                    return Some(plan::Product { what, ty: held, unwrap, release: Some(Release::Delete) });
                };
                Some(self.api.records.get(class).filter(|record| record.destructible).map(|_| Release::Delete)?)
            }
            Some(name) => Some(self.release(name, &what, ty, members)?),
        };
        Some(plan::Product { what, ty: held, unwrap, release })
    }

    pub(super) fn release(&self, name: &str, what: &Made, ty: &Type, producer: &Members) -> Option<Release> {
        let Some(function) = self.declaration(name) else {
            self.api.variables.iter().find(|variable| variable.name == name)?;
            let args = vec![ReleaseArg::Object { ty: "void *".to_owned(), by_address: false }];
            return Some(Release::Call { name: name.to_owned(), symbol: String::new(), args });
        };
        let contract = self.contracts.functions.get(name);
        if contract.and_then(|contract| contract.exclude.as_ref()).is_some_and(|fact| fact.source == Source::User) {
            return None;
        }
        let known = |index: usize| contract?.params.get(&function.params[index].name);
        let role = |index: usize| value(&known(index)?.role);
        let same_kind = |index: usize| match (role(index), what) {
            (Some(Role::Object(wanted)), Made::Object { kind, .. }) => self.fits(kind, wanted),
            (role, _) => !matches!(role, Some(Role::Object(_))) && is_pointer(&function.params[index].ty),
        };
        let destroyed = |index: usize| known(index).and_then(|known| value(&known.fate)) == Some(&Fate::Destroyed);
        let own = (0..function.params.len()).min_by_key(|&index| (!same_kind(index), !destroyed(index)))?;
        let args = function.params.iter().enumerate().map(|(index, param)| match role(index) {
            _ if index == own => {
                Some(ReleaseArg::Object { ty: holder(&param.ty), by_address: depth(&param.ty) == depth(ty) + 1 })
            }
            Some(Role::Object(wanted)) if !destroyed(index) => {
                let given =
                    producer.all.iter().find(|m| matches!(m.role, Role::Object(kind) if self.fits(kind, wanted)));
                match given {
                    Some(given) => Some(ReleaseArg::Context { arg: given.param.name.clone(), ty: holder(&param.ty) }),
                    None => {
                        (value(&known(index)?.nullable) == Some(&true)).then(|| ReleaseArg::Fixed("NULL".to_owned()))
                    }
                }
            }
            Some(Role::Fixed(expression)) => Some(ReleaseArg::Fixed(expression.clone())),
            Some(Role::Number(values)) if is_scalar(&param.ty) => {
                Some(ReleaseArg::Fixed(format!("({}){}", holder(&param.ty), values.default)))
            }
            // A destructor that also gives a last result, such as a digest, needs somewhere to put it.
            Some(Role::Out(None) | Role::Output(Size::Product(_) | Size::Unknown))
                if depth(&param.ty) == 1
                    && is_pointer(&param.ty)
                    && known(index).and_then(|known| value(&known.nullable)) != Some(&true) =>
            {
                Some(ReleaseArg::Fixed(format!("({})fw_discarded()", holder(&param.ty))))
            }
            _ => Some(ReleaseArg::Fixed(if is_pointer(&param.ty) { "NULL" } else { "0" }.to_owned())),
        });
        let args = args.collect::<Option<_>>()?;
        let (name, symbol) = (function.name.clone(), function.symbol.clone());
        Some(match function.form {
            Form::Destructor { .. } => Release::Delete,
            Form::Method { .. } => Release::Call {
                name: format!("[](auto *self, auto... rest) {{ return self->{name}(rest...); }}"),
                symbol,
                args,
            },
            _ => Release::Call { name, symbol, args },
        })
    }
}
