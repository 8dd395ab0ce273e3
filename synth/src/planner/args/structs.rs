//! Out-parameters, and structs that the driver fills.

use super::*;

impl<'a> Members<'a> {
    pub(super) fn out(&self, member: &Parameter<'a>, arg: &mut Arg, product: Option<&Product>) -> Option<Value> {
        let ty = &member.param.ty;
        let written = target(ty)?;
        if is_scalar(written) || matches!(written.shape, Shape::Pointer(_)) {
            (arg.ty, arg.pass) = (holder(written), if is_reference(ty) { Pass::Value } else { Pass::Address });
            let product = product.map(|product| self.binder.product(product, written, self));
            return Some(Value::Out(if let Some(product) = product { Some(product?) } else { None }));
        }
        match (&written.shape, product) {
            (Shape::Standard(_), _) => self.standard(ty, arg),
            (Shape::Record(_), _) if self.is_class(ty) => {
                Some(Value::Class { class: class_place(ty, arg), from: ClassFrom::Nothing, content: Content::Blank })
            }
            (Shape::Record(_), Some(product @ Product::Object { .. })) => self.initialized(member, arg, product),
            (Shape::Record(_), _) if self.struct_place(ty, arg).is_some() => Some(Value::Struct),
            _ => self.block(member, arg, &Size::Unknown, Content::Blank),
        }
    }

    /// Makes the argument a pointer to a writable struct. Returns the struct's name.
    pub(super) fn struct_place<'t>(&self, ty: &'t Type, arg: &mut Arg) -> Option<&'t str> {
        let record = target(ty).unwrap_or(ty);
        let Shape::Record(name) = &record.shape else { return None };
        self.binder.api.records.get(name).filter(|record| record.size.is_some() && record.is_aggregate)?;
        let spelling = record.unqualified().spelling;
        arg.ty = pointer_to(if spelling.contains('(') { return None } else { &spelling });
        arg.pass = if is_pointer(ty) { Pass::Value } else { Pass::Dereferenced };
        Some(name)
    }

    pub(super) fn plain_struct(&self, member: &Parameter<'a>, arg: &mut Arg) -> Option<Value> {
        let (api, ty) = (self.binder.api, &member.param.ty);
        let name = self.struct_place(ty, arg)?;
        let record = target(ty).unwrap_or(ty);
        if !self.binder.records.contains_key(name) && is_plain_data(record, api) {
            let extent = Extent::Product(vec![plan::Term::Constant(size_of(record, api) as i64)]);
            return Some(Value::Memory { content: Content::Argument, extent, or_null: false });
        }
        arg.fields = self.fields(arg, name, None);
        Some(Value::Struct)
    }

    pub(super) fn initialized(&self, member: &Parameter<'a>, arg: &mut Arg, product: &Product) -> Option<Value> {
        let ty = &member.param.ty;
        let name = self.struct_place(target(ty).map(|_| ty)?, arg)?;
        arg.fields = self.fields(arg, name, Some(member.sets));
        let pointer =
            Type { spelling: arg.ty.clone(), shape: Shape::Pointer(Box::new(target(ty)?.clone())), ..ty.clone() };
        Some(Value::Initialized(self.binder.product(product, &Type { is_const: false, ..pointer }, self)?))
    }

    /// The fields of `record` that have roles, or just those in `only`, which are then required.
    pub(super) fn fields(&self, parent: &Arg, record: &str, only: Option<&[String]>) -> Vec<Arg> {
        let (Some(declared), Some(roles)) = (self.binder.api.records.get(record), self.binder.records.get(record))
        else {
            return Vec::new();
        };
        if parent.name.matches('.').count() >= MAX_NESTING {
            return Vec::new();
        }
        let sized_by = |name: &String| {
            roles.iter().any(|(block, role)| {
                only.is_none_or(|only| only.contains(block))
                    && matches!(&role.value, Role::Buffer(Size::Length { param, .. }) | Role::Output(Size::Length { param, .. }) if param == name)
            })
        };
        let wanted = declared.fields.iter().filter(|field| !field.ty.is_const);
        let wanted = wanted.filter(|field| only.is_none_or(|only| only.contains(&field.name)) || sized_by(&field.name));
        let all = wanted.filter_map(|param| {
            let role = roles.get(&param.name);
            let guessed = role.is_some_and(|role| role.source == Source::Guess);
            let role = role.map(|role| &role.value).or(sized_by(&param.name).then_some(&Role::Length))?;
            let nullable = only.is_none() && matches!(role, Role::Object(_));
            Some(Parameter { param, role, guessed, nullable, fate: None, sets: &[], known: None })
        });
        let members =
            Members { binder: self.binder, prefix: format!("{}.", parent.name), all: all.take(MAX_FIELDS).collect() };
        let mut fields: Vec<_> = members.all.iter().filter_map(|member| members.bind(member).ok()).collect();
        // The address of a local would dangle, and a length needs its block.
        let blocks: Vec<_> =
            fields.iter().filter(|f| matches!(f.value, Value::Memory { .. })).map(|f| f.name.clone()).collect();
        fields.retain(|field| {
            field.pass != Pass::Address && field.value.block().is_none_or(|block| blocks.iter().any(|b| b == block))
        });
        fields
    }
}
