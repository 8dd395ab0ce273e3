//! The shapes of calls that take a document apart piece by piece: places in it, room that it sizes, and iterators.

use super::group::Group;
use super::subject::*;
use super::{Inference, role_of, words};
use crate::api::Shape;
use crate::contract::{Fact, Fate, FunctionContract, Op, Product, Role, Size, Source, Term, Test};
use crate::effects::{Operand, Path, Root, Summary, Use};
use std::collections::{BTreeMap, BTreeSet};

impl Group<'_, '_> {
    pub fn is_place(&self, at: usize) -> bool {
        !self.is_record && is_place(self.summary, self.slots, at)
    }
}

/// Whether a number says which part of an object is meant, such as a row or a frame. It is held against the object's own
/// limit, so it starts at zero, and measures nothing of the caller's.
fn is_place(summary: &Summary, slots: &[Slot], at: usize) -> bool {
    let (object, slot) = (&slots[0], &slots[at]);
    let is_member = |path: Path| path.root == object.path.root && path.depth == 1;
    let is_size = is_size(slot.ty()) || slot.is_named(words::LENGTH) || slot.is_named(words::DIMENSION);
    let is_held = || summary.related.iter().any(|&(member, number)| is_member(member) && number == slot.path);
    if !is_integer(slot.ty()) || is_size || record_name(object.ty()).is_none() || !is_held() {
        return false;
    }
    let pairs = || summary.pairs.iter().filter(|pair| pair.number == slot.path);
    let is_below = summary.assertions.iter().any(|check| {
        (check.left, check.op) == (Operand::Value(slot.path, 0), Op::Lt)
            && matches!(check.right, Operand::Value(limit, _) if is_member(limit))
    });
    let is_coordinate = pairs().any(|pair| is_member(pair.pointer) && pair.factor && !pair.limits);
    slot.is_named(words::INDEX) || (!pairs().any(|pair| pair.pointer.is_param()) && (is_below || is_coordinate))
}

impl Inference<'_> {
    pub fn codec_shapes(&self, subject: &Subject, contract: &mut FunctionContract) {
        if !subject.slots.first().is_some_and(|first| matches!(role_of(contract, first), Some(Role::Object(_)))) {
            return;
        }
        iterator(subject, contract);
        let place = (1..subject.slots.len()).find(|&at| is_place(&subject.summary, &subject.slots, at));
        if let Some(slot) = place.map(|at| &subject.slots[at]).filter(|_| contract.repeats.is_some()) {
            contract.params.entry(slot.name().to_owned()).or_default().advances = Some(Fact::new(true, Source::Code));
        }
    }

    /// Memory of no stated size, in a call named for a unit whose size another function gives: `read_row`, `row_size`.
    pub fn sized_by_object(&self, subject: &Subject, contract: &mut FunctionContract) {
        let is_open = |slot: &&Slot| {
            matches!(role_of(contract, slot), Some(Role::Buffer(Size::Unknown) | Role::Output(Size::Unknown)))
                && target(slot.ty()).is_some_and(is_byte)
        };
        let [block] = subject.slots.iter().filter(is_open).collect::<Vec<_>>()[..] else { return };
        let (object, own) = (&subject.slots[0], words::split(&subject.declaration.name));
        let measures = |other: &&Subject| {
            let mut unit = words::split(&other.declaration.name);
            let is_size = unit.pop().is_some_and(|last| words::is(&last, words::IN_BYTES));
            unit.retain(|word| !words::is(word, words::ASKS));
            is_size
                && is_integer(&other.declaration.returns)
                && matches!(&other.slots[..], [only] if record_name(only.ty()).is_some_and(|name| Some(name) == record_name(object.ty())))
                && unit.len() > 1
                && unit.last() == own.last()
                && unit.len() + 1 == own.len()
                && unit.iter().all(|word| own.contains(word))
        };
        let Some(measure) = self.subjects.iter().filter(measures).min_by_key(|other| other.id().len()) else { return };
        let size = Size::Product(vec![Term::Call {
            function: measure.id().to_owned(),
            params: vec![object.name().to_owned()],
        }]);
        let param = contract.params.entry(block.name().to_owned()).or_default();
        let fills = subject.is_named(words::FILLS) && block.now.has(Use::WRITE);
        let is_output = fills || matches!(param.role, Some(Fact { value: Role::Output(_), .. }));
        param.role = Some(Fact::new(if is_output { Role::Output(size) } else { Role::Buffer(size) }, Source::Name));
    }

    /// Where memory comes from an allocator that the caller chooses, no code shows who makes or frees an object. A kind
    /// that nothing destroys is then paired by name.
    pub fn pair_by_name(&self, contracts: &mut [FunctionContract]) {
        let kind_of = |role: Option<&Role>| if let Some(Role::Object(kind)) = role { Some(kind.clone()) } else { None };
        let params = contracts.iter().flat_map(|contract| contract.params.values());
        let destroyed = params.filter(|param| matches!(param.fate, Some(Fact { value: Fate::Destroyed, .. })));
        let ended: BTreeSet<_> =
            destroyed.filter_map(|param| kind_of(param.role.as_ref().map(|role| &role.value))).collect();
        for (index, closer) in self.subjects.iter().enumerate() {
            let [slot] = &closer.slots[..] else { continue };
            let closes = closer.returns_nothing() && (closer.is_named(words::FREES) || closer.is_named(words::CLOSE));
            let is_opaque = |kind: &String| self.api.records.get(kind).is_some_and(|record| record.size.is_none());
            let kind = kind_of(role_of(&contracts[index], slot));
            let Some(kind) = kind.filter(|kind| closes && is_opaque(kind) && !ended.contains(kind)) else { continue };
            let mut paired = false;
            for (maker, contract) in self.subjects.iter().zip(&mut *contracts) {
                let is_new = maker.is_named(words::MAKES)
                    && maker.slots.iter().all(|slot| kind_of(role_of(contract, slot)).is_none())
                    && maker.summary.returns.origins.iter().all(|from| !matches!(from.path.root, Root::Global(_)));
                let lent = Product::Object { kind: kind.clone(), destructor: None };
                if let Some(made) = contract.returns.as_mut().filter(|made| is_new && made.value == lent) {
                    let destructor = Some(closer.id().to_owned());
                    *made = Fact::new(Product::Object { kind: kind.clone(), destructor }, Source::Name);
                    paired = true;
                }
            }
            if paired {
                let fate = Some(Fact::new(Fate::Destroyed, Source::Name));
                contracts[index].params.entry(slot.name().to_owned()).or_default().fate = fate;
            }
        }
    }

    /// A kind with a destructor must have owners. If no call is known to give one away, those do that leave one of unknown
    /// origin in an out-parameter.
    pub fn own_what_can_be_destroyed(&self, contracts: &mut [FunctionContract]) {
        let roles = contracts.iter().flat_map(|contract| contract.params.values().flat_map(|param| &param.role));
        let left = roles.filter_map(|role| if let Role::Out(product) = &role.value { product.as_ref() } else { None });
        let returned = contracts.iter().filter_map(|contract| Some(&contract.returns.as_ref()?.value));
        let owned_kind = |product: &Product| match product {
            Product::Object { kind, destructor: Some(_) } => Some(kind.clone()),
            _ => None,
        };
        let owned: BTreeSet<_> = left.chain(returned).filter_map(owned_kind).collect();
        let mut destructors = BTreeMap::new();
        for (subject, contract) in self.subjects.iter().zip(&*contracts) {
            if let [slot] = &subject.slots[..]
                && let Some(Role::Object(kind)) = role_of(contract, slot).filter(|_| subject.is_named(words::DESTROY))
                && contract.params[slot.name()].fate.as_ref().is_some_and(|fate| fate.value == Fate::Destroyed)
                && !owned.contains(kind)
            {
                destructors.entry(kind.clone()).or_insert(subject.id());
            }
        }
        for (_, contract) in self.subjects.iter().zip(contracts).filter(|(maker, _)| !maker.is_named(words::ASKS)) {
            for role in contract.params.values_mut().flat_map(|param| &mut param.role) {
                if let (Role::Out(Some(Product::Object { kind, destructor })), Source::Name) =
                    (&mut role.value, role.source)
                    && let Some(name) = destructors.get(kind)
                {
                    *destructor = Some((*name).to_owned());
                }
            }
        }
    }
}

/// A call that lends one item after another, and keeps its place in a pointer of the caller's that starts as NULL.
fn iterator(subject: &Subject, contract: &mut FunctionContract) {
    let [_, cursor] = &subject.slots[..] else { return };
    let Some(held) = target(cursor.ty()).filter(|held| is_void_pointer(held) && !held.is_const) else { return };
    let uses = subject.summary.of(cursor.path.at(0));
    let is_seen = uses.has(Use::EXPOSED) && uses.has(Use::ASSIGNED) && uses.has(Use::TESTED);
    let is_named =
        cursor.is_named(words::ITERATOR) || held.typedefs.iter().any(|name| words::has(name, words::ITERATOR));
    if !target(&subject.declaration.returns).is_some_and(|item| matches!(item.shape, Shape::Record(_)))
        || !(is_seen || is_named)
    {
        return;
    }
    let source = if is_seen { Source::Code } else { Source::Name };
    let param = contract.params.entry(cursor.name().to_owned()).or_default();
    (param.role, param.fate) = (Some(Fact::new(Role::Out(None), source)), None);
    contract.repeats = Some(Fact::new(Test { op: Op::Ne, value: 0 }, source));
}
