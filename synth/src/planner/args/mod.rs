//! From a parameter's role and type to the way a driver builds it.

mod callbacks;
mod numbers;
mod structs;

use super::calls::{Binder, Unusable, handover};
use super::types::*;
use crate::plan::{
    self, Acknowledgement, Action, Arg, ClassFrom, Content, Extent, FileForm, Handover, Number, Pass, Value,
};
use fuzzwright_analyzer::api::{Api, Constant, Param, Shape, Standard, Type};
use fuzzwright_analyzer::contract::*;
use fuzzwright_model::syntax::pointer_to;

/// A parameter or field with what is known about it.
pub struct Parameter<'a> {
    pub param: &'a Param,
    pub role: &'a Role,
    pub guessed: bool,
    pub nullable: bool,
    pub fate: Option<&'a Fate>,
    pub sets: &'a [String],
    /// Its other facts. A field has none.
    pub known: Option<&'a ParamContract>,
}

impl<'a> Parameter<'a> {
    pub fn fact<T>(&self, which: fn(&ParamContract) -> &Option<Fact<T>>) -> Option<&'a T> {
        which(self.known?).as_ref().map(|fact| &fact.value)
    }
}

/// The members of one parameter list or one struct, which may refer to each other.
pub struct Members<'a> {
    pub binder: &'a Binder<'a>,
    /// Empty for parameters, `parameter.` for fields.
    pub prefix: String,
    pub all: Vec<Parameter<'a>>,
}

/// Bounds a number that a block's size is multiplied from, if its contract does not. A guess.
const MAX_FACTOR: i64 = 64;
/// The default and greatest sizes of an output block, in bytes. The default holds most outputs without being slow to
/// allocate for every input.
const ROOM: (u64, u64) = (4096, 1 << 16);
/// Structs nest no deeper than this, and have no more fields set than this. Both only bound a driver's size.
const MAX_NESTING: usize = 3;
const MAX_FIELDS: usize = 24;

impl<'a> Members<'a> {
    pub fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn get(&self, name: &str) -> Option<&Parameter<'a>> {
        self.all.iter().find(|member| member.param.name == name)
    }

    /// The block whose size `name` gives. Where several share one length, an input decides it.
    fn measured_by(&self, name: &str) -> Option<(&Parameter<'a>, &'a Size)> {
        let blocks = self.all.iter().filter_map(|member| match member.role {
            Role::Buffer(size) | Role::Output(size) => Some((member, size)),
            _ => None,
        });
        let measured =
            blocks.filter(|(_, size)| matches!(size, Size::Length { param, .. } | Size::End(param) if param == name));
        measured.min_by_key(|(member, _)| matches!(member.role, Role::Output(_)))
    }

    fn is_factor(&self, name: &str) -> bool {
        self.all.iter().any(|member| match member.role {
            Role::Buffer(Size::Product(terms)) | Role::Output(Size::Product(terms)) => {
                terms.iter().any(|term| term.mentions(name))
            }
            _ => false,
        })
    }

    pub fn bind(&self, member: &Parameter<'a>) -> Result<Arg, Unusable> {
        let (name, ty) = (&member.param.name, &member.param.ty);
        let mut arg = Arg {
            guessed: member.guessed && !is_scalar(ty),
            survives_failure: member.fact(|known| &known.survives_failure) == Some(&true),
            ..Arg::new(self.path(name), holder(ty), Value::UserData)
        };
        let bound = self.derived(member, &mut arg).or_else(|| self.value(member, &mut arg));
        arg.value = bound.ok_or_else(|| format!("no way is known to build `{name}`, of type `{}`", ty.spelling))?;
        let handover = match member.fate {
            Some(Fate::Moved(_)) => handover(member).or(Some(Handover::OnSuccess)),
            Some(Fate::Destroyed) => handover(member).or(Some(Handover::Always)),
            _ => None,
        };
        arg.given_away = handover.filter(|_| match arg.value {
            Value::Memory { ref extent, .. } => !matches!(extent, Extent::Ample | Extent::Rows),
            Value::File { form, .. } => form != FileForm::Path,
            Value::Struct => arg.pass == Pass::Value,
            _ => false,
        });
        Ok(arg)
    }

    /// A member that another's contract speaks for.
    fn derived(&self, member: &Parameter, arg: &mut Arg) -> Option<Value> {
        let (name, ty) = (&member.param.name, &member.param.ty);
        let counted = self.all.iter().find(|other| matches!(other.role, Role::Strings(Some(count)) if count == name));
        if let Some(list) = counted {
            scalar_place(ty, arg)?;
            return Some(Value::LengthOf { block: self.path(&list.param.name), unit: 1 });
        }
        if self.all.iter().any(|other| matches!(other.role, Role::Rows(Some(count)) if count == name)) {
            scalar_place(ty, arg)?;
            return Some(Value::Number(Number::Range { min: 1, max: 64, default: 16, interesting: Vec::new() }));
        }
        let capacity = |other: &Parameter| other.fact(|known| &known.room).is_some_and(|room| room.mentions(name));
        if *member.role == Role::Length && self.measured_by(name).is_none() && self.all.iter().any(capacity) {
            let max = limits(scalar_place(ty, arg)?, None).1.min(ROOM.1 as i64);
            return Some(Value::Number(Number::Range {
                min: 0,
                max,
                default: max.min(ROOM.0 as i64),
                interesting: Vec::new(),
            }));
        }
        let (block, size) = self.measured_by(name)?;
        let block = self.path(&block.param.name);
        match size {
            Size::Length { unit, .. } => scalar_place(ty, arg).map(|_| Value::LengthOf { block, unit: (*unit).max(1) }),
            _ => (depth(ty) == 1).then_some(Value::EndOf(block)),
        }
    }

    fn value(&self, member: &Parameter<'a>, arg: &mut Arg) -> Option<Value> {
        let (api, ty) = (self.binder.api, &member.param.ty);
        let memory = |content, extent| Value::Memory { content, extent, or_null: false };
        let inline_array = !self.prefix.is_empty() && matches!(ty.shape, Shape::Array { .. });
        if inline_array {
            let filled = !matches!(member.role, Role::Output(_) | Role::Fixed(_)) && is_plain_data(ty, api);
            return filled.then_some(Value::Array { terminated: *member.role == Role::String });
        }
        Some(match member.role {
            Role::Fixed(expression) => Value::Fixed(expression.clone()),
            Role::Number(values) => Value::Number(self.number(member, scalar_place(ty, arg)?, values)),
            Role::Length => {
                scalar_place(ty, arg)?;
                Value::Fixed("0".to_owned())
            }
            Role::Buffer(Size::Unknown) | Role::String if depth(ty) == 0 || self.is_class(ty) => {
                let from = if *member.role == Role::String { ClassFrom::String } else { ClassFrom::Characters };
                Value::Class { class: class_place(ty, arg), from, content: Content::Argument }
            }
            Role::Buffer(size) => self.block(member, arg, size, Content::Argument)?,
            Role::Output(size) => self.block(member, arg, size, Content::Blank)?,
            Role::Inside(block) => {
                self.get(block).filter(|_| depth(ty) == 1).map(|_| Value::Inside(self.path(block)))?
            }
            Role::Offset(block) => {
                scalar_place(ty, arg)?;
                let unit = target(&self.get(block)?.param.ty).map_or(1, |element| size_of(element, api));
                Value::OffsetIn { block: self.path(block), unit }
            }
            Role::String => {
                let width = size_of(cursor_place(ty, arg)?, api).min(4);
                Value::Memory {
                    content: Content::Argument,
                    extent: Extent::Terminated { width },
                    or_null: member.nullable,
                }
            }
            Role::Mode(modes) => (depth(ty) == 1).then(|| memory(Content::Argument, Extent::Mode(modes.clone())))?,
            Role::Commit(lender) => self.commit(ty, lender)?,
            Role::Strings(_) if depth(ty) == 2 => memory(Content::Argument, Extent::Strings),
            Role::Rows(_) if depth(ty) == 2 => {
                arg.guessed = true;
                memory(Content::Argument, Extent::Rows)
            }
            Role::Strings(_) | Role::Rows(_) => return None,
            Role::Format => Value::Fixed(format!("({})\"text\"", arg.ty)),
            Role::Out(product) => self.out(member, arg, product.as_ref())?,
            Role::Struct => self.plain_struct(member, arg)?,
            Role::Initialized { kind, destructor } => {
                let product = Product::Object { kind: kind.clone(), destructor: destructor.clone() };
                self.initialized(member, arg, &product)?
            }
            Role::Object(kind) => self.object(member, arg, kind)?,
            Role::Callback(callback) => Value::Callback(self.callback(member, callback)?),
            Role::UserData if is_scalar(ty) => Value::Fixed("0".to_owned()),
            Role::UserData => is_pointer(ty).then_some(Value::UserData)?,
            Role::Path(_) if !is_pointer(ty) || target(ty).is_some_and(|to| size_of(to, api) > 1) => return None,
            Role::Path(direction) => file(FileForm::Path, *direction),
            Role::Stream(direction) => file(FileForm::Stream, *direction),
            Role::Descriptor(direction) => file(FileForm::Descriptor, *direction),
            Role::JumpBuffer => {
                if !matches!(ty.shape, Shape::Pointer(_)) {
                    (arg.ty, arg.pass) = ("jmp_buf *".to_owned(), Pass::Dereferenced);
                }
                Value::JumpBuffer
            }
            Role::Standard => self.standard(ty, arg)?,
        })
    }

    fn commit(&self, ty: &Type, lender: &str) -> Option<Value> {
        let object =
            self.all.iter().find(|member| matches!(member.role, Role::Object(_)) && depth(&member.param.ty) == 1)?;
        let lender = self.binder.declaration(lender).filter(|lender| is_scalar(ty) && is_pointer(&lender.returns))?;
        let fits = matches!(&lender.params[..], [first, size] if first.ty.shape == object.param.ty.shape && is_scalar(&size.ty));
        let plan::Callee::Function(lender) = super::calls::callee(lender, self.binder.api)? else { return None };
        fits.then(|| Value::Commit { lender, object: self.path(&object.param.name), content: Content::Argument })
    }

    fn is_class(&self, ty: &Type) -> bool {
        matches!(&target(ty).unwrap_or(ty).shape, Shape::Record(name)
            if self.binder.api.records.get(name).is_some_and(|record| record.size.is_some() && !record.is_aggregate))
    }

    fn block(&self, member: &Parameter<'a>, arg: &mut Arg, size: &Size, mut content: Content) -> Option<Value> {
        let (api, ty) = (self.binder.api, &member.param.ty);
        // `T **` with a count of pointers is an array of them, as is `T *[N]`. Otherwise it is a cursor.
        let listed = matches!(size, Size::Length { unit: 8, .. }) || matches!(ty.shape, Shape::Array { .. });
        let of_pointers = depth(ty) > 1 && listed;
        let element = if of_pointers { target(ty)? } else { cursor_place(ty, arg)? };
        if !is_plain_data(element, api) {
            arg.guessed |= content != Content::Blank;
            content = Content::Blank;
        }
        let element = size_of(element, api);
        let extent = match size {
            Size::Length { param, .. } | Size::End(param) => {
                let length = &self.get(param)?.param;
                let unit = if let Size::Length { unit, .. } = size { (*unit).max(1) } else { element };
                let element = element.max(unit);
                let counted = target(&length.ty).filter(|_| matches!(size, Size::Length { .. })).unwrap_or(&length.ty);
                let most = limits(counted, length.bit_width).1.min(i64::from(i32::MAX)) as u64 * unit / element;
                match content {
                    _ if self.measured_by(param)?.0.param.name != member.param.name => {
                        Extent::Product(vec![plan::Term::Arg(self.path(param)), plan::Term::Constant(unit as i64)])
                    }
                    Content::Blank => {
                        let elements = |bytes: u64| (bytes / element).max(1).min(most);
                        Extent::Capacity { element, default: elements(ROOM.0), most: elements(ROOM.1) }
                    }
                    _ => Extent::Exact { element, most },
                }
            }
            Size::Product(terms) if !terms.is_empty() => {
                Extent::Product(terms.iter().map(|term| self.term(term)).collect::<Option<_>>()?)
            }
            Size::Product(_) | Size::Unknown => {
                arg.guessed = true;
                Extent::Ample
            }
        };
        // Where the block gives its own length, no content is an empty block.
        let or_null = member.nullable && content != Content::Blank && matches!(size, Size::Product(_) | Size::Unknown);
        Some(Value::Memory { content, extent, or_null })
    }

    pub fn term(&self, term: &Term) -> Option<plan::Term> {
        if let Some((left, operator, right)) = term.operation() {
            return Some(plan::Term::Arithmetic(Box::new(self.term(&left)?), operator, Box::new(self.term(&right)?)));
        }
        let path = |name: &String| self.get(name).map(|_| self.path(name));
        Some(match term {
            Term::Constant(value) => plan::Term::Constant(*value),
            Term::Param(name) => plan::Term::Arg(path(name)?),
            Term::Field { param, field } => plan::Term::Field { arg: path(param)?, field: field.clone() },
            Term::Call { function, params } => plan::Term::Call {
                callee: match self.binder.declaration(function) {
                    Some(function) => crate::planner::calls::callee(function, self.binder.api)?,
                    None => self.binder.api.macro_params(function).map(|_| plan::Callee::Function(function.clone()))?,
                },
                args: params.iter().map(path).collect::<Option<_>>()?,
            },
        })
    }

    fn object(&self, member: &Parameter<'a>, arg: &mut Arg, kind: &str) -> Option<Value> {
        let ty = &member.param.ty;
        let holder_arg = |holder: &Holder| match holder {
            Holder::Param(name) if *name != member.param.name && matches!(self.get(name)?.role, Role::Object(_)) => {
                Some(self.path(name))
            }
            _ => None,
        };
        let mut fate = match member.fate {
            None | Some(Fate::Retained) => plan::Fate::Used,
            Some(Fate::Disturbed) => plan::Fate::Disturbed,
            Some(Fate::Kept(holder)) => holder_arg(holder).map_or(plan::Fate::Used, plan::Fate::Kept),
            Some(Fate::Moved(holder)) => plan::Fate::Moved(holder_arg(holder)),
            Some(Fate::Destroyed) => plan::Fate::Destroyed,
        };
        let mut handle = ty;
        let smart = &target(ty).filter(|_| is_reference(ty)).unwrap_or(ty);
        let object = match (&ty.shape, &smart.shape) {
            (_, Shape::Standard(Standard::UniquePtr(to))) => {
                (arg.pass, fate) = (Pass::UniquePtr(holder(smart)), plan::Fate::Destroyed);
                Some(&**to)
            }
            (_, Shape::Standard(Standard::SharedPtr(to))) => {
                arg.pass = Pass::SharedPtr(holder(smart));
                let first = self.all.first().and_then(|first| holder_arg(&Holder::Param(first.param.name.clone())));
                fate = first.map_or(plan::Fate::Used, plan::Fate::Kept);
                Some(&**to)
            }
            (Shape::Pointer(to) | Shape::Reference { to, .. }, _)
                if matches!(to.shape, Shape::Pointer(_))
                    || is_scalar(to) && depth(ty) == 1 && !self.binder.is_pointer_kind(kind) =>
            {
                (handle, arg.ty) = (to, holder(to));
                arg.pass = if is_reference(ty) { return None } else { Pass::Address };
                None
            }
            (Shape::Reference { to, rvalue }, _) => {
                arg.pass = if *rvalue { Pass::Moved } else { Pass::Dereferenced };
                Some(&**to)
            }
            (Shape::Record(name), _) => {
                arg.pass = if self.binder.api.records.get(name)?.copyable { Pass::Dereferenced } else { Pass::Moved };
                Some(ty)
            }
            (Shape::Pointer(_) | Shape::Array { .. } | Shape::Int { .. }, _) => None,
            _ => return None,
        };
        if let Some(object) = object {
            arg.ty = pointer_to(&object.spelling);
        }
        if arg.pass == Pass::Moved {
            fate = plan::Fate::Spent;
        }
        let pointee = object.or(target(handle));
        if let Some(Shape::Record(record)) = pointee.filter(|pointee| !pointee.is_const).map(|pointee| &pointee.shape) {
            arg.fields = self.fields(arg, record, Some(member.sets));
        }
        let integer = object.is_none() && is_scalar(handle);
        let nullable = member.nullable && !integer && object.is_none() && arg.fields.is_empty();
        let writes = fate.consumes() || pointee.is_none_or(|pointee| !pointee.is_const);
        Some(Value::Object(plan::Object { kind: kind.to_owned(), integer, nullable, writes, fate }))
    }

    fn standard(&self, ty: &Type, arg: &mut Arg) -> Option<Value> {
        let held = target(ty).unwrap_or(ty);
        let Shape::Standard(standard) = &held.shape else { return None };
        let mut class = class_place(ty, arg);
        // A pointer to a writable value is nearly always for output.
        let output = is_pointer(ty) && !held.is_const;
        let from = match standard {
            Standard::InputStream => {
                class = "std::istringstream".to_owned();
                ClassFrom::String
            }
            Standard::OutputStream => {
                class = "std::ostringstream".to_owned();
                ClassFrom::Nothing
            }
            Standard::String | Standard::StringView => ClassFrom::Characters,
            Standard::Vector(_) if output => ClassFrom::Nothing,
            Standard::Vector(of) if matches!(of.shape, Shape::Standard(Standard::String | Standard::StringView)) => {
                ClassFrom::Lines
            }
            Standard::Vector(of) if of.shape != Shape::Bool && is_plain_data(of, self.binder.api) => {
                ClassFrom::Elements(holder(of))
            }
            Standard::Vector(_) | Standard::Container => ClassFrom::Nothing,
            Standard::UniquePtr(to) | Standard::SharedPtr(to) if !held.is_const && target(ty).is_some() => {
                let Shape::Record(kind) = &to.shape else { return None };
                let what = plan::Made::Object { kind: kind.clone(), integer: false, read_only: to.is_const };
                let product =
                    plan::Product { what, ty: pointer_to(&to.spelling), unwrap: plan::Unwrap::Itself, release: None };
                return Some(Value::Holder { class, product });
            }
            _ => return None,
        };
        let content = if from == ClassFrom::Nothing { Content::Blank } else { Content::Argument };
        Some(Value::Class { class, from, content })
    }
}

fn file(form: FileForm, direction: Direction) -> Value {
    Value::File { form, content: if direction == Direction::Read { Content::Argument } else { Content::Blank } }
}

/// Makes the argument a number, passed by address if need be. Returns the number's type.
fn scalar_place<'t>(ty: &'t Type, arg: &mut Arg) -> Option<&'t Type> {
    let scalar = Some(target(ty).unwrap_or(ty)).filter(|scalar| is_scalar(scalar))?;
    (arg.ty, arg.pass) = (holder(scalar), if is_pointer(ty) { Pass::Address } else { Pass::Value });
    Some(scalar)
}

/// Makes the argument a pointer to elements, passed by address if it is a cursor. Returns the elements' type.
fn cursor_place<'t>(ty: &'t Type, arg: &mut Arg) -> Option<&'t Type> {
    let element = target(ty).filter(|_| is_pointer(ty))?;
    let Shape::Pointer(inner) = &element.shape else { return Some(element) };
    (arg.ty, arg.pass) = (holder(element), Pass::Address);
    Some(inner)
}

/// Makes the argument a pointer to a C++ object on the heap. Returns its class.
fn class_place(ty: &Type, arg: &mut Arg) -> String {
    let class = holder(target(ty).unwrap_or(ty));
    arg.ty = pointer_to(&class);
    arg.pass = match ty.shape {
        Shape::Pointer(_) => Pass::Value,
        Shape::Reference { rvalue: false, .. } => Pass::Dereferenced,
        _ => Pass::Moved,
    };
    class
}
