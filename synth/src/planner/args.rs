//! From a parameter's role and type to the way a driver builds it.

use super::calls::{Binder, Unusable};
use super::types::*;
use crate::emit::pointer_to;
use crate::plan::{self, Action, Arg, ClassFrom, Content, Extent, FileForm, Number, Pass, Reply, Value};
use fuzzwright_analyzer::api::{Api, Constant, Param, Shape, Standard, Type};
use fuzzwright_analyzer::contract::*;

/// A parameter or field with what is known about it.
pub struct Member<'a> {
    pub param: &'a Param,
    pub role: &'a Role,
    pub guessed: bool,
    pub nullable: bool,
    pub fate: Option<&'a Fate>,
    pub sets: &'a [String],
}

/// The members of one parameter list or one struct, which may refer to each other.
pub struct Members<'a> {
    pub binder: &'a Binder<'a>,
    /// Empty for parameters, `parameter.` for fields.
    pub prefix: String,
    pub all: Vec<Member<'a>>,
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

    fn get(&self, name: &str) -> Option<&Member<'a>> {
        self.all.iter().find(|member| member.param.name == name)
    }

    /// The block whose size `name` gives. Where several share one length, an input decides it.
    fn measured_by(&self, name: &str) -> Option<(&Member<'a>, &'a Size)> {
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
                terms.iter().any(|term| match term {
                    Term::Param(param) => param == name,
                    Term::Call { params, .. } => params.iter().any(|param| param == name),
                    _ => false,
                })
            }
            _ => false,
        })
    }

    pub fn bind(&self, member: &Member<'a>) -> Result<Arg, Unusable> {
        let (name, ty) = (&member.param.name, &member.param.ty);
        let mut arg = Arg {
            name: self.path(name),
            ty: holder(ty),
            pass: Pass::Value,
            value: Value::UserData,
            fields: Vec::new(),
            guessed: member.guessed && !is_scalar(ty),
            given_away: false,
        };
        let bound = self.derived(member, &mut arg).or_else(|| self.value(member, &mut arg));
        arg.value = bound.ok_or_else(|| format!("no way is known to build `{name}`, of type `{}`", ty.spelling))?;
        arg.given_away = matches!(member.fate, Some(Fate::Moved(_) | Fate::Destroyed))
            && match arg.value {
                Value::Memory { ref extent, .. } => !matches!(extent, Extent::Ample | Extent::Rows),
                Value::File { form, .. } => form != FileForm::Path,
                Value::Struct => arg.pass == Pass::Value,
                _ => false,
            };
        Ok(arg)
    }

    /// A member that another's contract speaks for.
    fn derived(&self, member: &Member, arg: &mut Arg) -> Option<Value> {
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
        let (block, size) = self.measured_by(name)?;
        let block = self.path(&block.param.name);
        match size {
            Size::Length { unit, .. } => scalar_place(ty, arg).map(|_| Value::LengthOf { block, unit: (*unit).max(1) }),
            _ => (depth(ty) == 1).then_some(Value::EndOf(block)),
        }
    }

    fn value(&self, member: &Member<'a>, arg: &mut Arg) -> Option<Value> {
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
            Role::Callback(callback) => Value::Callback(self.callback(member.param, callback)?),
            Role::UserData if is_scalar(ty) => Value::Fixed("0".to_owned()),
            Role::UserData => is_pointer(ty).then_some(Value::UserData)?,
            Role::Path(_) if !is_pointer(ty) => return None,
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

    fn is_class(&self, ty: &Type) -> bool {
        matches!(&target(ty).unwrap_or(ty).shape, Shape::Record(name)
            if self.binder.api.records.get(name).is_some_and(|record| record.size.is_some() && !record.is_aggregate))
    }

    fn number(&self, member: &Member, ty: &Type, values: &Values) -> Number {
        let (default, interesting) = (values.default, values.compared.clone());
        let (mut low, mut high) = limits(ty, member.param.bit_width);
        let declared = match &ty.shape {
            Shape::Enum(name) => self.binder.api.enums.get(name).filter(|constants| !constants.is_empty()),
            _ => None,
        };
        let choice = |constants: &[Constant]| {
            let mut choices = constants.to_vec();
            choices.sort_by_key(|choice| choice.value != default);
            Number::Choice(choices)
        };
        match (&values.domain, declared) {
            (Domain::Range { min, max }, _) if matches!(ty.shape, Shape::Float { .. }) => {
                return Number::Real { range: Some((*min, *max)), default };
            }
            _ if matches!(ty.shape, Shape::Float { .. }) => return Number::Real { range: None, default },
            (Domain::Choice(constants), _) if !constants.is_empty() => return choice(constants),
            (Domain::Flags(flags), _) if !flags.is_empty() => {
                let mut flags: Vec<_> = flags.iter().filter_map(|flag| safe_flag(flag, self.binder.api)).collect();
                flags.extend(flags.is_empty().then(|| Constant { name: "0".to_owned(), value: 0 }));
                return Number::Flags { flags, default };
            }
            (Domain::Range { min, max }, _) => (low, high) = ((*min).clamp(low, high), (*max).clamp(low, high)),
            (_, Some(constants)) => return choice(constants),
            _ if self.is_factor(&member.param.name) => high = high.min(MAX_FACTOR.max(default)),
            _ if high > i64::from(u16::MAX) => return Number::Any { default, interesting },
            _ => {}
        }
        if self.is_factor(&member.param.name) {
            low = low.max(0);
        }
        let high = high.max(low);
        if (low, high) == (i64::MIN, i64::MAX) {
            return Number::Any { default, interesting };
        }
        Number::Range { min: low, max: high, default: default.clamp(low, high), interesting }
    }

    fn block(&self, member: &Member<'a>, arg: &mut Arg, size: &Size, mut content: Content) -> Option<Value> {
        let (api, ty) = (self.binder.api, &member.param.ty);
        // `T **` with a count of pointers is an array of them. Otherwise it is a cursor.
        let of_pointers = depth(ty) > 1 && matches!(size, Size::Length { unit: 8, .. });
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
        Some(Value::Memory { content, extent, or_null: false })
    }

    pub fn term(&self, term: &Term) -> Option<plan::Term> {
        let path = |name: &String| self.get(name).map(|_| self.path(name));
        Some(match term {
            Term::Constant(value) => plan::Term::Constant(*value),
            Term::Param(name) => plan::Term::Arg(path(name)?),
            Term::Field { param, field } => plan::Term::Field { arg: path(param)?, field: field.clone() },
            Term::Call { function, params } => plan::Term::Call {
                callee: super::calls::callee(self.binder.declaration(function)?, self.binder.api)?,
                args: params.iter().map(path).collect::<Option<_>>()?,
            },
        })
    }

    fn out(&self, member: &Member<'a>, arg: &mut Arg, product: Option<&Product>) -> Option<Value> {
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
    fn struct_place<'t>(&self, ty: &'t Type, arg: &mut Arg) -> Option<&'t str> {
        let record = target(ty).unwrap_or(ty);
        let Shape::Record(name) = &record.shape else { return None };
        self.binder.api.records.get(name).filter(|record| record.size.is_some() && record.is_aggregate)?;
        let spelling = record.unqualified().spelling;
        arg.ty = pointer_to(if spelling.contains('(') { return None } else { &spelling });
        arg.pass = if is_pointer(ty) { Pass::Value } else { Pass::Dereferenced };
        Some(name)
    }

    fn plain_struct(&self, member: &Member<'a>, arg: &mut Arg) -> Option<Value> {
        let (api, ty) = (self.binder.api, &member.param.ty);
        let name = self.struct_place(ty, arg)?;
        let record = target(ty).unwrap_or(ty);
        if !self.binder.contracts.records.contains_key(name) && is_plain_data(record, api) {
            let extent = Extent::Product(vec![plan::Term::Constant(size_of(record, api) as i64)]);
            return Some(Value::Memory { content: Content::Argument, extent, or_null: false });
        }
        arg.fields = self.fields(arg, name, None);
        Some(Value::Struct)
    }

    fn initialized(&self, member: &Member<'a>, arg: &mut Arg, product: &Product) -> Option<Value> {
        let ty = &member.param.ty;
        let name = self.struct_place(target(ty).map(|_| ty)?, arg)?;
        arg.fields = self.fields(arg, name, Some(member.sets));
        let pointer =
            Type { spelling: arg.ty.clone(), shape: Shape::Pointer(Box::new(target(ty)?.clone())), ..ty.clone() };
        Some(Value::Initialized(self.binder.product(product, &Type { is_const: false, ..pointer }, self)?))
    }

    /// The fields of `record` that have roles, or just those in `only`, which are then required.
    fn fields(&self, parent: &Arg, record: &str, only: Option<&[String]>) -> Vec<Arg> {
        let (Some(declared), Some(roles)) =
            (self.binder.api.records.get(record), self.binder.contracts.records.get(record))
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
            Some(Member { param, role, guessed, nullable, fate: None, sets: &[] })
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

    fn object(&self, member: &Member<'a>, arg: &mut Arg, kind: &str) -> Option<Value> {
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

    fn callback(&self, Param { name, ty, .. }: &Param, callback: &Callback) -> Option<plan::Callback> {
        let Shape::Function { returns, params, variadic } = &target(ty).unwrap_or(ty).shape else { return None };
        let pointer = |index: &usize| params.get(*index).filter(|param| is_pointer(&param.ty)).map(|_| *index);
        let numbers = |indices: &[usize]| {
            let valid = indices.iter().all(|index| params.get(*index).is_some_and(|param| is_scalar(&param.ty)));
            (valid && !indices.is_empty()).then(|| indices.to_vec())
        };
        let reply = |transfer: &Transfer, jumps: bool| match transfer {
            Transfer::Count => Some(Reply::Count),
            Transfer::Void => Some(if jumps { Reply::JumpIfShort } else { Reply::ZerosIfShort }),
            Transfer::Status { count: Some(count), .. } if pointer(count).is_none() => None,
            Transfer::Status { ok, failed, count } => Some(Reply::Status { ok: *ok, failed: *failed, count: *count }),
        };
        let does = match callback {
            Callback::Read { buffer, length, result } => Action::Read {
                buffer: pointer(buffer)?,
                length: numbers(length)?,
                reply: reply(result, self.binder.jumps)?,
            },
            Callback::Write { buffer, length, result } => {
                Action::Write { buffer: pointer(buffer)?, length: numbers(length)?, reply: reply(result, false)? }
            }
            Callback::Allocate { size } => Action::Allocate { size: numbers(size)? },
            Callback::Reallocate { pointer: at, size } => {
                Action::Reallocate { pointer: pointer(at)?, size: numbers(&[*size])?[0] }
            }
            Callback::Free { pointer: at } => Action::Free { pointer: pointer(at)? },
            Callback::Fail => Action::Jump,
            Callback::Notify { results } => {
                Action::Answer(if is_scalar(returns) { results.clone() } else { Vec::new() })
            }
        };
        Some(plan::Callback {
            name: ty.typedefs.first().unwrap_or(name).clone(),
            returns: (returns.shape != Shape::Void).then(|| holder(returns)),
            params: params.iter().map(|param| (declared(&param.ty), param.name.clone())).collect(),
            variadic: *variadic,
            does,
        })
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

/// The flag under its name if it has just one, unless it may switch off a check that fuzzed data would fail.
fn safe_flag(flag: &Constant, api: &Api) -> Option<Constant> {
    let aliases: Vec<_> = api.constants_equal_to(flag.value).filter(|_| flag.is_nameless()).collect();
    let named = if let [only] = aliases[..] { only } else { flag };
    (!flag.waives_a_check() && !aliases.iter().any(|alias| alias.waives_a_check())).then(|| named.clone())
}

/// A parameter's type as a function's own declaration spells it.
fn declared(ty: &Type) -> String {
    if ty.typedefs.is_empty() && is_pointer(ty) { holder(ty) } else { ty.spelling.clone() }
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
