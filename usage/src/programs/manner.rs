//! Works out, argument by argument, how a driver can make one recorded call.
//!
//! The contract's role stands wherever the recorded value goes with it. Otherwise the value decides: NULL is NULL, a thing
//! that an earlier call made is an object, and memory of unknown size gets an ample block with the recorded content.

use super::miss::Miss;
use super::step::{Identity, Step, seen_fact};
use super::things::{Effects, Things};
use super::{Context, callbacks, extras};
use crate::seen::{Seen, is_plain, is_scalar, number, shifted, size_of};
use fuzzwright_model::api::{Param, Shape, Standard, Type};
use fuzzwright_model::contract::*;
use fuzzwright_model::plan::RESULT;
use fuzzwright_model::script::Manner;
use fuzzwright_model::usage::{Owner, Place, Storage, Through, Value};
use std::collections::BTreeMap;

/// The planner sets no field that lies deeper.
const MAX_NESTING: usize = 3;

/// A parameter or a field, with its recorded value. A struct or an array that lies inside another has its address.
pub struct Member<'m> {
    pub param: &'m Param,
    pub known: Option<&'m Fact<Role>>,
    pub value: Value,
}

pub struct Reader<'a, 'r> {
    pub context: &'r Context<'a>,
    pub things: &'r Things<'a>,
    pub seen: Seen<'a>,
    pub step: Step<'a>,
    pub effects: Effects,
    /// By argument, the fields that the caller set.
    sets: BTreeMap<String, Vec<String>>,
    /// The data cannot vary safely, since the call is wrong on purpose or names a file in a way that no role describes.
    pub frozen: bool,
}

pub fn any_number() -> Role {
    Role::Number(Values { domain: Domain::Any, default: 0, compared: Vec::new() })
}

pub fn read<'a>(
    context: &Context<'a>,
    things: &Things<'a>,
    seen: Seen<'a>,
    known: &FunctionContract,
) -> Result<(Step<'a>, Effects), Miss> {
    let (extras, extra_roles) = extras::describe(context, things, seen)?;
    let contract = FunctionContract {
        returns: known.returns.clone(),
        fails: known.fails.clone(),
        jumps: known.jumps.clone(),
        requires: known.requires.clone().filter(|fact| fact.source == Source::User),
        ..FunctionContract::default()
    };
    let manner = Manner { function: seen.function.id.clone(), extras: extras.clone(), contract, ..Manner::default() };
    let step = Step::new(seen, seen.succeeded(Some(known)), manner);
    let mut reader =
        Reader { context, things, seen, step, effects: Effects::default(), sets: BTreeMap::new(), frozen: false };
    let named = seen.function.params.iter().map(|param| Member {
        param,
        known: known.params.get(&param.name).and_then(|known| known.role.as_ref()),
        value: seen.arg(param).clone(),
    });
    let variadic = extras.iter().zip(&extra_roles).zip(seen.extras());
    let variadic = variadic.map(|((param, role), value)| Member { param, known: Some(role), value: value.clone() });
    let members: Vec<_> = named.chain(variadic).collect();
    for member in &members {
        let (name, role) = (&member.param.name, reader.member("", member, &members)?);
        let before = known.params.get(name).filter(|_| !matches!(role, Role::Fixed(_)));
        let is_sized = matches!(role, Role::String | Role::Buffer(Size::Length { .. }));
        let param = ParamContract {
            fate: before.and_then(|before| before.fate.clone()).filter(|fate| fate.value != Fate::Disturbed),
            survives_failure: before.and_then(|before| before.survives_failure.clone()),
            room: before.and_then(|before| before.room.clone()).filter(|_| is_sized),
            sets: reader.sets.remove(name).map(seen_fact),
            role: Some(fact(member, role)),
            ..ParamContract::default()
        };
        reader.step.manner.contract.params.insert(name.clone(), param);
    }
    reader.result();
    let Reader { mut step, effects, frozen, .. } = reader;
    let is_allowed =
        |name: &String| known.params.get(name).and_then(|known| known.nullable.as_ref()).is_some_and(|fact| fact.value);
    let names_a_file = seen.call.files.iter().any(|used| used.through == Through::Opened)
        && !members.iter().any(|member| matches!(step.role(&member.param.name), Some(Role::Path(_))));
    if frozen || names_a_file || (!step.ok && !step.nulls.iter().all(is_allowed)) {
        step.data.clear();
    }
    Ok((step, effects))
}

/// The source of a role matters only where it is a guess, on which no `bug` may rest.
fn fact(member: &Member, role: Role) -> Fact<Role> {
    let is_guess = member.known.is_some_and(|known| known.source == Source::Guess && known.value == role);
    Fact::new(role, if is_guess { Source::Guess } else { Source::Usage })
}

impl<'a> Reader<'a, '_> {
    fn member(&mut self, prefix: &str, member: &Member, all: &[Member]) -> Result<Role, Miss> {
        let (name, ty) = (format!("{prefix}{}", member.param.name), &member.param.ty);
        let known = member.known.map(|fact| &fact.value);
        if is_scalar(ty) {
            return self.scalar(name, member);
        }
        match (&member.value, known) {
            // The driver's own handler is the only way back from an error, whatever the test did about one.
            (_, Some(role @ (Role::Callback(Callback::Fail) | Role::JumpBuffer))) => Ok(role.clone()),
            (Value::Null, Some(Role::Length)) if !ty.pointee().is_some_and(is_counter) => Err(Miss::Argument),
            (Value::Null, _) => {
                self.step.nulls.push(name);
                Ok(Role::Fixed(if member.param.name.starts_with("extra") { "(void *)0" } else { "NULL" }.to_owned()))
            }
            (_, Some(Role::UserData)) => Ok(Role::UserData),
            (Value::Wild(address), _) if *address < 4096 || *address == u64::MAX => {
                Ok(Role::Fixed(format!("({}){}", ty.unqualified().spelling, *address as i64)))
            }
            (Value::Function { symbol, owner }, _) => callbacks::role(self, member, symbol, *owner),
            (Value::Pointer(place), _) => self.pointer(name, member, *place, all),
            _ => Err(Miss::Argument),
        }
    }

    fn scalar(&mut self, name: String, member: &Member) -> Result<Role, Miss> {
        let value = number(&member.value, &member.param.ty).ok_or(Miss::Argument)?;
        self.step.numbers.push((name.clone(), value));
        match member.known.map(|fact| &fact.value) {
            Some(Role::Object(kind)) if self.things.latest(&Identity::Handle(kind.clone(), value)).is_some() => {
                self.effects.takes.push((name, Identity::Handle(kind.clone(), value), kind.clone()));
                Ok(Role::Object(kind.clone()))
            }
            Some(Role::Object(_)) if self.step.ok => Err(Miss::UnknownObject),
            Some(Role::Descriptor(_)) if value >= 0 => {
                let through = member.param.ir_index.map(Through::Descriptor);
                let used = self.seen.call.files.iter().find(|used| Some(used.through) == through);
                self.file(name, Some(used.ok_or(Miss::File)?)).map(Role::Descriptor)
            }
            // A version or a size that a newer build may have changed.
            Some(Role::Fixed(expression)) if self.step.ok && expression.parse::<i64>().is_err() => {
                Ok(Role::Fixed(expression.clone()))
            }
            Some(role @ Role::Commit(_)) if self.step.ok => self.committed(name, value as usize).map(|()| role.clone()),
            Some(role @ Role::Offset(_)) if self.step.ok && value >= 0 => Ok(role.clone()),
            _ => Ok(any_number()),
        }
    }

    fn pointer(&mut self, name: String, member: &Member, place: Place, all: &[Member]) -> Result<Role, Miss> {
        let (ty, api, known) = (&member.param.ty, self.context.api, member.known.map(|fact| &fact.value));
        let (to, block) = (ty.pointee().unwrap_or(ty), self.seen.block(place).ok_or(Miss::Argument)?);
        let is_field = name.contains('.');
        if block.storage == Storage::Stream {
            self.effects.lends.push((name.clone(), place.block));
            return self.file(name, self.context.stream(place.block)).map(Role::Stream);
        }
        if is_field && matches!(ty.shape, Shape::Array { .. }) {
            let bytes = self.seen.bytes(place);
            self.step.blocks.push((name, bytes[..bytes.len().min(size_of(ty, api) as usize)].into()));
            return if is_plain(ty, api) { Ok(Role::Buffer(Size::Unknown)) } else { Err(Miss::ArrayOfStructs) };
        }
        let thing = self.things.latest(&Identity::At(place));
        let has_pointers = matches!(to.shape, Shape::Record(_)) && !is_plain(to, api);
        let is_hidden =
            block.owner == Owner::Library && to.shape == Shape::Void && self.seen.call.before(place.block).is_none();
        match (known, &to.shape) {
            (Some(Role::Fixed(expression)), _) if self.step.ok && expression != "NULL" => {
                Ok(Role::Fixed(expression.clone()))
            }
            (Some(Role::Length), _) if !is_counter(to) && !matches!(to.shape, Shape::Pointer(_)) => Ok(Role::Length),
            (Some(Role::Length | Role::Number(_)), _) if is_scalar(to) => {
                self.step.numbers.extend(number(&self.seen.load(place, to), to).map(|value| (name.clone(), value)));
                self.step.answers.extend(number(&self.seen.left(place, to), to).map(|value| (name, value)));
                Ok(any_number())
            }
            (Some(Role::Standard), Shape::Standard(standard)) => self.standard(name, standard, place),
            (Some(role @ Role::Initialized { .. }), Shape::Record(_)) => {
                self.fields(&name, to, place, true)?;
                self.effects.gives.extend(self.step.ok.then_some((name, Identity::At(place))));
                Ok(role.clone())
            }
            (Some(Role::Out(product)), Shape::Record(_)) if !is_field && !self.is_filled(to, place) => {
                self.effects.gives.extend(self.step.ok.then_some((name, Identity::At(place))));
                Ok(Role::Out(product.clone()))
            }
            (Some(Role::Object(_) | Role::Out(_)) | None, Shape::Pointer(_)) if !is_field => {
                self.cell(name, member, place)
            }
            (Some(Role::Out(product)), _) if is_scalar(to) && !is_field && self.holds_one(to, place) => {
                let left =
                    number(&self.seen.left(place, to), to).filter(|_| self.seen.callee_wrote(place, size_of(to, api)));
                if let (Some(Product::Object { kind, .. }), Some(handle)) = (product, left) {
                    self.effects.gives.push((name.clone(), Identity::Handle(kind.clone(), handle)));
                }
                self.step.answers.extend(left.map(|value| (name, value)));
                Ok(Role::Out(product.clone()))
            }
            (Some(Role::Object(kind)), _) if kind != ALLOCATION => self.object(name, to, place, kind.clone()),
            (_, shape) if (has_pointers || is_hidden) && (thing.is_some() || block.owner == Owner::Library) => {
                let record = if let Shape::Record(record) = shape { record } else { &ty.spelling };
                self.object(
                    name,
                    to,
                    place,
                    thing.and_then(|id| self.things.kind(id)).unwrap_or_else(|| record.clone()),
                )
            }
            (_, Shape::Record(_)) if has_pointers || known == Some(&Role::Struct) => {
                self.by_value(name, member, place, all)
            }
            _ => self.memory(name, member, place, all),
        }
    }

    /// Whether the callee wrote no more than one value at a place.
    fn holds_one(&self, ty: &Type, place: Place) -> bool {
        let size = size_of(ty, self.context.api);
        size == 8 || place.offset > 0 || !self.seen.callee_wrote(shifted(place, size), 1)
    }

    /// Whether the caller has put something in a struct that its contract takes for an output.
    fn is_filled(&self, ty: &Type, place: Place) -> bool {
        let size = size_of(ty, self.context.api);
        self.seen.caller_wrote(place, size) && !self.seen.callee_wrote(place, size)
    }

    /// A pointer to a pointer: the address of an object, or room for the call to leave one in.
    fn cell(&mut self, name: String, member: &Member, place: Place) -> Result<Role, Miss> {
        let (Some(to), known) = (member.param.ty.pointee(), member.known.map(|fact| &fact.value)) else {
            return Err(Miss::Argument);
        };
        let (held, left) = (self.seen.load(place, to).place().map(Identity::At), self.seen.left(place, to));
        let thing = held.as_ref().and_then(|held| self.things.latest(held));
        // An out-parameter holds whatever the last call left in it. Only a `void *` that stays borrowed is a cursor.
        let is_cursor = to.pointee().is_some_and(|to| to.shape == Shape::Void)
            && !name.starts_with("extra")
            && thing.is_some_and(|id| {
                let (born, through) = &self.things.all[id].born;
                self.things.steps[*born].function() == self.seen.function.id
                    && self.things.steps[*born].destructor(through).is_none()
            });
        match (held, known) {
            (Some(held), Some(Role::Object(_))) if thing.is_none() => {
                Err(if self.things.is_lost(&held) { Miss::LostObject } else { Miss::UnknownObject })
            }
            (Some(held), _) if is_cursor || matches!(known, Some(Role::Object(_))) => {
                let kind = if let Some(Role::Object(kind)) = known { kind } else { &to.spelling };
                self.effects.advances.extend(left.place().map(|left| (held.clone(), Identity::At(left))));
                self.effects.takes.push((name, held, kind.clone()));
                Ok(Role::Object(kind.clone()))
            }
            _ => {
                let given = left.place().filter(|_| self.step.ok && self.seen.callee_wrote(place, 8));
                self.effects.gives.extend(given.map(|given| (name.clone(), Identity::At(given))));
                self.step.answers.push((name, left.place().is_some().into()));
                Ok(Role::Out(if let Some(Role::Out(product)) = known { product.clone() } else { None }))
            }
        }
    }

    fn object(&mut self, name: String, ty: &Type, place: Place, kind: String) -> Result<Role, Miss> {
        let (identity, block) = (Identity::At(place), self.seen.block(place).ok_or(Miss::Argument)?);
        // A struct's first member has its address too.
        let size = |ty| size_of(ty, self.context.api);
        let is_whole =
            |id| self.things.kind(id).is_some() || self.things.room(id).is_none_or(|it| size(it) >= size(ty));
        if self.things.latest(&identity).is_some_and(is_whole) {
            self.fields(&name, ty, place, false)?;
            self.effects.takes.push((name, identity, kind.clone()));
            return Ok(Role::Object(kind));
        }
        let mut variables = self.context.api.variables.iter();
        if let Some(global) =
            variables.find(|variable| place.offset == 0 && block.symbol.as_ref() == Some(&variable.name))
        {
            return Ok(Role::Fixed(format!("(void *)&{}", global.name)));
        }
        let is_open = matches!(&ty.shape, Shape::Record(record)
            if self.context.api.records.get(record).is_some_and(|record| record.size.is_some() && record.is_aggregate));
        // Code of the client's own made it just as the library would, and the library may free it.
        let freeing = || self.seen.run.calls().any(|call| call.freed.contains(&place.block));
        let is_foreign = block.storage == Storage::Heap && is_open && freeing();
        if self.things.is_lost(&identity) {
            return Err(Miss::LostObject);
        } else if !is_open || block.owner == Owner::Library || is_foreign {
            return Err(Miss::UnknownObject);
        }
        // The test built it by hand.
        self.fields(&name, ty, place, true)?;
        if name.contains('.') {
            return Ok(Role::Struct);
        }
        self.effects.gives.extend(self.step.ok.then_some((name, identity)));
        Ok(Role::Initialized { kind, destructor: None })
    }

    /// A struct that the driver builds anew for this call.
    fn by_value(&mut self, name: String, member: &Member, place: Place, all: &[Member]) -> Result<Role, Miss> {
        let (api, ty) = (self.context.api, member.param.ty.pointee().unwrap_or(&member.param.ty));
        let size = size_of(ty, api);
        if is_plain(ty, api) {
            let bytes = self.seen.bytes(place);
            self.step.blocks.push((name.clone(), bytes[..bytes.len().min(size as usize)].into()));
            // Other drivers fill it field by field.
            let numbers =
                self.declared_fields(ty).iter().filter(|field| field.bit_width.is_none()).filter_map(|field| {
                    Some((
                        format!("{name}.{}", field.name),
                        number(&self.seen.load(shifted(place, field.offset), &field.ty), &field.ty)?,
                    ))
                });
            self.step.numbers.extend(numbers.collect::<Vec<_>>());
            let is_array = matches!(member.param.ty.shape, Shape::Pointer(_) | Shape::Array { .. })
                && place.offset == 0
                && self.seen.extent(place).is_some_and(|extent| extent > size && extent % size == 0);
            if is_array {
                self.step.blocks.pop();
                return self.memory(name, member, place, all);
            }
            return Ok(Role::Struct);
        }
        if self.counted(member, all).is_some_and(|bytes| bytes > size) {
            return Err(Miss::ArrayOfStructs);
        }
        self.fields(&name, ty, place, true)?;
        if self.step.ok && !name.contains('.') && !ty.is_const && self.seen.callee_wrote(place, size) {
            self.effects.gives.push((name, Identity::At(place)));
        }
        Ok(Role::Struct)
    }

    fn declared_fields(&self, ty: &Type) -> &'a [Param] {
        let Shape::Record(name) = &ty.shape else { return &[] };
        self.context.api.records.get(name).map_or(&[], |record| &record.fields)
    }

    /// Gives roles to the fields that the caller has set. A `new` struct starts as zeros, and has all its others set.
    fn fields(&mut self, name: &str, ty: &Type, place: Place, new: bool) -> Result<(), Miss> {
        let (api, seen) = (self.context.api, self.seen);
        let Shape::Record(record) = &ty.shape else { return Ok(()) };
        if name.matches('.').count() >= MAX_NESTING || (ty.is_const && !new) {
            return Ok(());
        }
        let roles = self.context.contracts.records.get(record);
        let planned = self
            .context
            .contracts
            .functions
            .get(&seen.function.id)
            .and_then(|known| known.params.get(name)?.sets.as_ref());
        let members =
            self.declared_fields(ty).iter().filter(|field| !field.ty.is_const && field.bit_width.is_none()).map(
                |param| {
                    let at = shifted(place, param.offset);
                    let is_inside = matches!(param.ty.shape, Shape::Record(_) | Shape::Array { .. });
                    let value = if is_inside { Value::Pointer(at) } else { seen.load(at, &param.ty) };
                    Member { param, known: roles.and_then(|roles| roles.get(&param.name)), value }
                },
            );
        let members: Vec<_> = members.collect();
        let is_set = |member: &Member| {
            let (at, size) = (shifted(place, member.param.offset), size_of(&member.param.ty, api));
            let bytes = &seen.bytes(at)[..seen.bytes(at).len().min(size as usize)];
            let is_blank = |blank| bytes.iter().all(|&byte| byte == blank);
            let has_pointer = matches!(member.value, Value::Pointer(to) if to != at)
                || matches!(member.value, Value::Function { .. });
            let is_new = seen.caller_wrote(at, size) || (new && !seen.callee_wrote(place, size_of(ty, api)));
            let is_needed = planned.is_some_and(|planned| planned.value.contains(&member.param.name));
            match member.known.map(|fact| &fact.value) {
                Some(Role::Callback(Callback::Fail)) if is_needed || new => true,
                _ if is_blank(fuzzwright_model::usage::UNSET) => false,
                _ if new => (is_new || is_needed) && (has_pointer || !is_blank(0)),
                _ => is_new,
            }
        };
        let mut set: Vec<&Member> = members.iter().filter(|member| is_set(member)).collect();
        // A block goes with its length, whichever of them was set.
        for member in &members {
            if let Some(Role::Buffer(Size::Length { param, .. }) | Role::Output(Size::Length { param, .. })) =
                member.known.map(|fact| &fact.value)
                && member.value.place().is_some()
                && set.iter().any(|other| [param, &member.param.name].contains(&&other.param.name))
            {
                set.retain(|other| ![param, &member.param.name].contains(&&other.param.name));
                set.extend(members.iter().filter(|other| [param, &member.param.name].contains(&&other.param.name)));
            }
        }
        let mut names = Vec::new();
        for member in set {
            // A field that cannot be built is left as it is. The replay shows whether it mattered.
            let Ok(role) = self.member(&format!("{name}."), member, &members) else { continue };
            let roles = self.step.manner.records.entry(record.clone()).or_default();
            roles.insert(member.param.name.clone(), fact(member, role));
            names.push(member.param.name.clone());
        }
        self.sets.insert(name.to_owned(), names);
        Ok(())
    }

    fn standard(&mut self, name: String, standard: &Standard, place: Place) -> Result<Role, Miss> {
        if *standard == Standard::String {
            // It starts with a pointer to its characters and their number.
            let text = self.seen.load(place, &Type::void().pointer()).place().ok_or(Miss::Argument)?;
            let length = fuzzwright_wire::input::number(self.seen.bytes(shifted(place, 8)));
            let bytes = self.seen.bytes(text).get(..length as usize).ok_or(Miss::TooLarge)?;
            self.step.blocks.push((name.clone(), bytes.into()));
            self.step.data.push(name);
        }
        Ok(Role::Standard)
    }

    fn result(&mut self) {
        let (returns, ok) = (&self.seen.function.returns, self.step.ok);
        let answer = match (self.seen.result(), self.step.product(RESULT)) {
            (Some(Value::Pointer(place)), _) => {
                self.effects.gives.extend(ok.then(|| (RESULT.to_owned(), Identity::At(*place))));
                Some(1)
            }
            (Some(Value::Int { value, .. }), Some(Product::Object { kind, .. })) if ok => {
                self.effects.gives.push((RESULT.to_owned(), Identity::Handle(kind, *value)));
                None
            }
            (Some(Value::Null), _) => Some(0),
            (value, _) => value.and_then(|value| number(value, returns)),
        };
        self.step.answers.extend(answer.map(|answer| (RESULT.to_owned(), answer)));
    }
}

fn is_counter(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Int { bits: 16.., .. })
}
