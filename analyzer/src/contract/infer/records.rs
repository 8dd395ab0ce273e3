//! How a caller fills a struct, and which fields of an object it sets before each call.

use super::blocks::length_of;
use super::group::Group;
use super::subject::*;
use super::{Inference, role_of, words};
use crate::api::{Param, Record, Shape};
use crate::contract::{Callback, Fact, FunctionContract, Op, Product, Relation, Role, Size, Source, Term};
use crate::effects::{Path, Summary, Use, Uses};
use std::collections::BTreeMap;

/// At eight bytes to a pixel, a square of this side takes half of ample room.
const MAX_SIDE: i64 = 256;

type Fields = BTreeMap<String, Fact<Role>>;

impl<'a> Inference<'a> {
    pub fn records(&self, contracts: &mut [FunctionContract]) -> BTreeMap<String, Fields> {
        let mut records = BTreeMap::new();
        let mut pending: Vec<&str> = Vec::new();
        for (subject, contract) in self.subjects.iter().zip(&*contracts) {
            let filled = subject.slots.iter().filter(|slot| role_of(contract, slot) == Some(&Role::Struct));
            pending.extend(filled.filter_map(|slot| record_name(slot.ty())));
        }
        while let Some(name) = pending.pop() {
            let Some(record) = self.api.records.get(name).filter(|_| !records.contains_key(name)) else { continue };
            let fields = self.fields(name, record);
            let nested = record
                .fields
                .iter()
                .filter(|field| fields.get(&field.name).is_some_and(|role| role.value == Role::Struct));
            pending.extend(nested.filter_map(|field| record_name(&field.ty)));
            records.insert(name.to_owned(), fields);
        }
        for (&name, sites) in &self.kinds.sites {
            let Some(record) =
                self.api.records.get(name).filter(|record| record.is_aggregate && self.kinds.is_object(name))
            else {
                continue;
            };
            let fields = self.caller_fields(name, record);
            let mut used = Fields::new();
            for &(index, position) in sites {
                let slot = &self.subjects[index].slots[position];
                let mut sets = self.sets(index, position, record, &fields, &contracts[index]);
                leave_dimensions(&self.subjects[index], slot, &mut sets, &mut contracts[index]);
                used.extend(sets.iter().map(|name| (name.clone(), fields[name].clone())));
                if let Some(param) = contracts[index].params.get_mut(slot.name()).filter(|_| !sets.is_empty()) {
                    param.sets = Some(Fact::new(sets, Source::Code));
                }
            }
            if !used.is_empty() {
                records.insert(name.to_owned(), used);
            }
        }
        records
    }

    /// If a public struct is only ever made from another of its kind, the first must be one that the caller fills.
    pub fn open_closed_kinds(&self, contracts: &mut [FunctionContract]) {
        let is_kind = |role: &Role, name: &str| matches!(role, Role::Object(kind) if kind == name);
        for (&name, sites) in &self.kinds.sites {
            let roles =
                |index: usize| contracts[index].params.values().filter_map(|param| Some(&param.role.as_ref()?.value));
            let mut makers = sites.iter().filter(|site| self.kinds.initializers.contains_key(site)).peekable();
            let copies_only =
                makers.peek().is_some() && makers.all(|site| roles(site.0).any(|role| is_kind(role, name)));
            let returned = contracts
                .iter()
                .filter_map(|contract| contract.returns.as_ref())
                .any(|product| matches!(&product.value, Product::Object { kind, .. } if kind == name));
            for &(index, position) in sites.iter().filter(|_| copies_only && !returned) {
                let slot = &self.subjects[index].slots[position];
                let param = contracts[index]
                    .params
                    .get_mut(slot.name())
                    .filter(|_| target(slot.ty()).is_none_or(|to| to.is_const));
                if let Some(role) =
                    param.and_then(|param| param.role.as_mut()).filter(|role| is_kind(&role.value, name))
                {
                    role.value = Role::Struct;
                }
            }
        }
    }

    fn slots(&self, record: &'a Record, usage: &Summary) -> Vec<Slot<'a>> {
        let slot = |field: &'a Param| {
            // Bit-fields and members of a union share an offset, so what the code does there is not about one of them.
            let shared = field.bit_width.is_some() || record.is_union;
            Slot::new(field, Path::arg(u32::from(shared)).at(field.offset as i32), usage, self.effects)
        };
        record.fields.iter().map(slot).collect()
    }

    /// The role of every field that a caller could fill.
    fn fields(&self, name: &str, record: &'a Record) -> Fields {
        let nothing = Summary::default();
        let usage = self.kinds.usage.get(name).unwrap_or(&nothing);
        let slots = self.slots(record, usage);
        let prose = words::Prose::new("", &record.fields);
        let mut group = Group::new(self, name, &slots, usage, &prose);
        (group.is_record, group.has_body, group.reads_into) = (true, !usage.uses.is_empty(), false);
        for (at, slot) in slots.iter().enumerate() {
            let kind = self.kinds.of_type(slot.ty()).filter(|_| is_pointer(slot.ty()));
            group.roles[at] = kind.map(|kind| Fact::new(Role::Object(kind), self.declared));
        }
        group.assign();
        let mut fields = Fields::new();
        for (slot, role) in slots.iter().zip(group.roles) {
            let role = role.or_else(|| self.embedded(name, slot));
            let is_array = matches!(slot.ty().shape, Shape::Array { .. });
            let unsafe_in_union = record.is_union && !is_number(slot.ty());
            let reserved =
                slot.ty().shape == Shape::Standard(crate::api::Standard::JmpBuf) || slot.is_named(words::UNUSED);
            if let Some(role) = role.filter(|role| {
                !reserved && !unsafe_in_union && (!is_array || matches!(role.value, Role::Buffer(_) | Role::String))
            }) {
                fields.insert(slot.name().to_owned(), role);
            }
        }
        fields
    }

    /// The role of a field that is a struct, an array, or a pointer to one value.
    fn embedded(&self, record: &str, slot: &Slot) -> Option<Fact<Role>> {
        let declared = |role| Some(Fact::new(role, self.declared));
        match &slot.ty().shape {
            Shape::Record(inner) if !self.kinds.is_object(inner) => declared(Role::Struct),
            Shape::Array { of, len: Some(1..) } if is_text(of) => declared(Role::String),
            Shape::Array { of, len: Some(1..) } if is_number(of) => {
                declared(Role::Buffer(Size::Product(vec![Term::Constant(size_of(self.api, slot.ty()) as i64)])))
            }
            Shape::Pointer(to) => match &to.shape {
                Shape::Record(inner) if inner != record && slot.ever.has(Use::ACCESS) => declared(Role::Struct),
                _ if is_number(to) && slot.ever.has(Use::ACCESS) => {
                    Some(Fact::new(Role::Buffer(Size::Unknown), Source::Guess))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The fields of an object that are its caller's to set: those that the library reads but does not provide.
    fn caller_fields(&self, name: &str, record: &'a Record) -> Fields {
        let sites = &self.kinds.sites[name];
        let callers_own = sites.iter().any(|site| self.kinds.initializers.contains_key(site));
        // The fields of a common prefix are set through the structs that start with it.
        let is_prefix =
            !callers_own && self.kinds.passes_as.values().any(|others| others.value.iter().any(|other| other == name));
        let Some(usage) = self.kinds.usage.get(name).filter(|_| !is_prefix) else { return Fields::new() };

        let mut fields = self.fields(name, record);
        let slots = self.slots(record, usage);
        let private = |slot: &Slot| words::says(&words::flatten(&slot.param.doc), words::phrases::NOT_FOR_CALLERS);
        let provided = |slot: &Slot| {
            let anywhere = self.effects.later(&slot.now);
            let assigning = sites.iter().filter(|site| self.field_uses(site, slot.param).has(Use::ASSIGNED)).count();
            let reading = sites.iter().filter(|site| self.field_uses(site, slot.param).has(Use::EXPOSED)).count();
            (assigning, reading, anywhere)
        };
        let keep = |slot: &Slot, role: &Role| {
            let (assigning, reading, anywhere) = provided(slot);
            let owned = (slot.now.flags | anywhere.flags).has(Use::FREED) || slot.now.has(Use::ALLOCATED);
            let never_set = assigning == 0 && !anywhere.has(Use::ASSIGNED);
            match role {
                Role::Callback(Callback::Fail) => true,
                Role::Number(_) if callers_own && !private(slot) && is_shape(slot.param) => true,
                _ if private(slot) || reading == 0 => false,
                Role::Buffer(Size::Length { .. } | Size::End(_)) | Role::Output(Size::Length { .. } | Size::End(_)) => {
                    is_pointer(slot.ty())
                        && !owned
                        && (never_set
                            || (callers_own && slot.now.has(Use::INCREMENTED) && !self.set_by_call(sites, slot)))
                }
                Role::Number(_) | Role::Fixed(_) => {
                    let copied =
                        callers_own && record.fields.len() > 16 && reading > 1 && self.is_only_copied(sites, slot);
                    let constant = !slot.now.assigned.is_empty();
                    (callers_own && self.read_at_start(sites, slot) && !slot.is_named(words::DIAGNOSIS))
                        || ((never_set || copied) && !constant)
                }
                Role::Object(_) => callers_own && assigning == 0 && slot.now.has(Use::UNCHECKED),
                Role::Callback(Callback::Allocate { .. } | Callback::Reallocate { .. } | Callback::Free { .. }) => {
                    never_set && !slot.ever.has(Use::TESTED)
                }
                Role::Callback(_)
                | Role::UserData
                | Role::String
                | Role::Stream(_)
                | Role::Descriptor(_)
                | Role::Path(_) => {
                    callers_own && never_set && !owned && (*role != Role::UserData || !slot.ever.has(Use::TESTED))
                }
                _ => false,
            }
        };
        let mut kept: Vec<_> = slots
            .iter()
            .filter(|slot| fields.get(slot.name()).is_some_and(|role| keep(slot, &role.value)))
            .map(Slot::name)
            .collect();
        // Settings are declared together, so a number between two of them is one too.
        let is_setting =
            |slot: &Slot| fields.get(slot.name()).is_some_and(|role| matches!(role.value, Role::Number(_)));
        let between = slots.windows(3).filter(|three| {
            three.iter().all(is_setting)
                && kept.contains(&three[0].name())
                && kept.contains(&three[2].name())
                && provided(&three[1]).0 <= 2
        });
        kept.extend(between.map(|three| three[1].name()).collect::<Vec<_>>());
        let lengths: Vec<String> =
            kept.iter().filter_map(|name| length_of(&fields[*name].value)).map(str::to_owned).collect();
        fields.retain(|name, _| kept.contains(&name.as_str()) || lengths.contains(name));
        if !fields.values().any(|role| matches!(role.value, Role::Callback(_))) {
            fields.retain(|_, role| role.value != Role::UserData);
        }
        fields
    }

    /// Whether some public function stores one of its other parameters in the field.
    fn set_by_call(&self, sites: &[(usize, usize)], field: &Slot) -> bool {
        sites.iter().any(|&(index, position)| {
            let subject = &self.subjects[index];
            let place = subject.slots[position].path.at(field.param.offset as i32);
            let sets = subject.summary.stores.iter().any(|store| store.place == place && store.value.is_param());
            sets && !subject.summary.of(place).has(Use::EXPOSED)
        })
    }

    /// Whether the only functions that set a field copy it from another large struct.
    fn is_only_copied(&self, sites: &[(usize, usize)], field: &Slot) -> bool {
        let mut setters = sites.iter().filter(|site| self.field_uses(site, field.param).has(Use::ASSIGNED)).peekable();
        setters.peek().is_some()
            && setters.all(|site @ &(index, position)| {
                let others = self.subjects[index].slots.iter().enumerate().filter(|(at, _)| *at != position);
                let mut records = others.filter_map(|(_, slot)| self.api.records.get(record_name(slot.ty())?));
                records.any(|record| record.fields.len() > 16) && !self.field_uses(site, field.param).has(Use::EXPOSED)
            })
    }

    fn read_at_start(&self, sites: &[(usize, usize)], field: &Slot) -> bool {
        let mut starts = sites.iter().filter(|site| self.kinds.initializers.contains_key(site));
        starts.any(|site| self.field_uses(site, field.param).has(Use::EXPOSED))
    }

    fn field_uses(&self, &(index, position): &(usize, usize), field: &Param) -> &Uses {
        self.subjects[index].summary.of(self.subjects[index].slots[position].path.at(field.offset as i32))
    }

    /// Whether a setting may still be changed before this call. Once work has begun, buffers have been sized by it.
    fn may_configure(&self, site: (usize, usize), field: &Param) -> bool {
        let subject = &self.subjects[site.0];
        let object = subject.slots[site.1].path;
        let Some(sites) = record_name(subject.slots[site.1].ty()).and_then(|name| self.kinds.sites.get(name)) else {
            return false;
        };
        let starts = || sites.iter().filter(|site| self.kinds.initializers.contains_key(site));
        if starts().any(|start| self.field_uses(start, field).has(Use::EXPOSED)) {
            return self.kinds.initializers.contains_key(&site);
        }
        for &(index, at) in starts() {
            let start = &self.subjects[index];
            for (offset, initial) in start.summary.members(start.slots[at].path.root) {
                let checked = &subject.summary.of(object.at(offset)).compared;
                if let [state @ (2..)] = initial.assigned[..]
                    && !checked.is_empty()
                {
                    return checked.contains(&state);
                }
            }
        }
        let sizes = |site: &(usize, usize)| self.field_uses(site, field).has(Use::ALLOCATION_SIZE);
        let sized =
            sites.iter().any(sizes) || self.effects.later(self.field_uses(&site, field)).has(Use::ALLOCATION_SIZE);
        !sized || sizes(&site)
    }

    fn sets(
        &self,
        index: usize,
        position: usize,
        record: &Record,
        fields: &Fields,
        contract: &FunctionContract,
    ) -> Vec<String> {
        let subject = &self.subjects[index];
        let slot = &subject.slots[position];
        let initializes = matches!(role_of(contract, slot), Some(Role::Initialized { .. }));
        if self.kinds.finalizers.contains(&(index, position))
            || slot.now.has(Use::FREED)
            || target(slot.ty()).is_none_or(|to| to.is_const)
        {
            return Vec::new();
        }
        let wanted = |field: &&Param| {
            let uses = subject.summary.of(slot.path.at(field.offset as i32));
            match fields.get(&field.name).map(|role| &role.value) {
                Some(Role::Callback(Callback::Fail)) => initializes,
                Some(Role::Object(_) | Role::Callback(_) | Role::UserData) => {
                    initializes && (uses.has(Use::EXPOSED) || !uses.has(Use::CHANGED) && !slot.now.has(Use::CLEARED))
                }
                Some(Role::Buffer(_) | Role::Output(_)) => {
                    uses.has(Use::EXPOSED) && uses.has(Use::ACCESS | Use::INCREMENTED | Use::HANDED_BACK | Use::TESTED)
                }
                Some(Role::Length) | None => false,
                Some(Role::Number(_)) if is_shape(field) && initializes => !uses.has(Use::CHANGED),
                Some(Role::Number(_)) => uses.has(Use::EXPOSED) && self.may_configure((index, position), field),
                Some(_) => uses.has(Use::EXPOSED),
            }
        };
        let mut names: Vec<String> = record.fields.iter().filter(wanted).map(|field| field.name.clone()).collect();
        names.extend(names.clone().iter().filter_map(|name| length_of(&fields[name].value)).map(str::to_owned));
        names
    }
}

/// A call that reads into memory of unknown size takes its object's dimensions from the document. They are not the
/// caller's to change, and the call is made only for a picture that ample room will hold.
fn leave_dimensions(subject: &Subject, object: &Slot, sets: &mut Vec<String>, contract: &mut FunctionContract) {
    let fills = subject.is_named(words::FILLS) || subject.is_named("decode");
    let has_output = subject.slots.iter().any(|slot| role_of(contract, slot) == Some(&Role::Output(Size::Unknown)));
    if !fills || !has_output || !matches!(role_of(contract, object), Some(Role::Object(_))) {
        return;
    }
    for field in sets.extract_if(.., |field| words::has(field, words::DIMENSION)) {
        let left = Term::Field { param: object.name().to_owned(), field };
        let requires = contract.requires.get_or_insert(Fact::new(Vec::new(), Source::Name));
        requires.value.push(Relation { left, op: Op::Le, right: Term::Constant(MAX_SIDE) });
    }
}

/// A struct that is passed on through a function pointer hides its uses. Its dimensions are still the caller's to give, and
/// giving them is harmless if they turn out to be results.
fn is_shape(field: &Param) -> bool {
    ["width", "height", "format"].contains(&field.name.as_str())
}
