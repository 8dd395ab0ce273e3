//! Objects in local variables, as entry drivers and reproducers hold them.

use super::args::reserve_words;
use super::call::release;
use super::writer::{Names, Writer, declare};
use crate::plan::{Arg, Chain, Plan, SlotId};
use fuzzwright_analyzer::api::Language;

/// The variables for a chain's slots.
pub struct Slots<'a> {
    chain: &'a Chain,
    variables: Vec<String>,
    language: Language,
    /// Whether casts are left out where C should need none.
    pub is_brief: bool,
    /// Every name that is taken in the function that holds them.
    pub names: Names,
}

impl<'a> Slots<'a> {
    pub fn new(plan: &Plan, chain: &'a Chain) -> Self {
        let mut names = Names::default();
        names.reserve("data size");
        chain.steps.iter().for_each(|step| reserve_words(plan.call(step.call), &mut names));
        // Those that calls are given get the plainest names.
        let is_passed = |index: &usize| chain.steps.iter().any(|step| step.uses.values().any(|used| used.0 == *index));
        let mut order: Vec<_> = (0..chain.slots.len()).collect();
        order.sort_by_key(|index| (!is_passed(index), !chain.cleanup.contains(&SlotId(*index))));
        let mut variables = vec![String::new(); order.len()];
        order.into_iter().for_each(|index| variables[index] = names.fresh(&chain.slots[index].name));
        Self { chain, variables, language: plan.language, is_brief: false, names }
    }

    fn ids(&self) -> impl Iterator<Item = SlotId> {
        (0..self.variables.len()).map(SlotId)
    }

    fn declaration(&self, slot: SlotId, qualifier: &str) -> String {
        let name = format!("{qualifier}{}", self.name(slot));
        format!("{} = {};", declare(&self.chain.slots[slot.0].product.ty, &name), self.null(slot))
    }

    pub fn declare_all(&self, w: &mut Writer) {
        self.ids().for_each(|slot| w.line(self.declaration(slot, "")));
    }

    /// A variable that is set after `setjmp` and read after the jump must be volatile.
    pub fn declare_needed(&self, w: &mut Writer, jumps: bool) {
        for slot in self.ids().filter(|slot| self.is_needed(*slot)) {
            w.line(self.declaration(slot, if jumps { "volatile " } else { "" }));
        }
    }

    /// Whether its object is passed to a call, or released.
    pub fn is_needed(&self, slot: SlotId) -> bool {
        self.chain.cleanup.contains(&slot)
            || self.chain.steps.iter().any(|step| step.uses.values().any(|used| *used == slot))
    }

    pub fn name(&self, slot: SlotId) -> &str {
        &self.variables[slot.0]
    }

    fn null(&self, slot: SlotId) -> String {
        let product = &self.chain.slots[slot.0].product;
        if product.is_integer() { format!("({})-1", product.ty) } else { "NULL".to_owned() }
    }

    /// The condition that the slot holds an object.
    pub fn filled(&self, slot: SlotId) -> String {
        let name = self.name(slot);
        if self.chain.slots[slot.0].product.is_integer() {
            format!("{name} != {}", self.null(slot))
        } else {
            name.into()
        }
    }

    /// The condition that it does not.
    pub fn empty(&self, slot: SlotId) -> String {
        let name = self.name(slot);
        if self.chain.slots[slot.0].product.is_integer() {
            format!("{name} == {}", self.null(slot))
        } else {
            format!("!{name}")
        }
    }

    /// The statement that empties the slot.
    pub fn clear(&self, slot: SlotId) -> String {
        format!("{} = {};", self.name(slot), self.null(slot))
    }

    /// The slot's object, or NULL, as the type that an argument wants.
    pub fn passed(&self, slot: Option<&SlotId>, arg: &Arg) -> String {
        let Some(&slot) = slot else {
            return if self.language == Language::C { "NULL".to_owned() } else { format!("({})nullptr", arg.ty) };
        };
        let product = &self.chain.slots[slot.0].product;
        let same_kind = arg.object().is_some_and(|object| product.kind() == Some(&object.kind));
        // Every spelling of a pointer to one struct is the same type, but for `const`.
        let is_same_struct =
            same_kind && self.is_brief && product.kind().is_some_and(|kind| kind.starts_with("struct "));
        let converts = product.ty == arg.ty
            || (is_same_struct && !product.is_read_only())
            || (same_kind && arg.ty.strip_prefix("const ") == Some(&product.ty));
        if converts { self.name(slot).to_owned() } else { format!("({}){}", arg.ty, self.name(slot)) }
    }

    pub fn release_owned(&self, w: &mut Writer) {
        for &id in &self.chain.cleanup {
            let slot = &self.chain.slots[id.0];
            let context = slot.context.map_or("NULL", |context| self.name(context));
            w.when(&self.filled(id), &Vec::from_iter(release(&slot.product, self.name(id), context)));
        }
    }
}
