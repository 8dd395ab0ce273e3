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
    /// Every name that is taken in the function that holds them.
    pub names: Names,
}

impl<'a> Slots<'a> {
    pub fn declare(w: &mut Writer, plan: &Plan, chain: &'a Chain) -> Self {
        let mut names = Names::default();
        names.reserve("data size");
        chain.steps.iter().for_each(|step| reserve_words(plan.call(step.call), &mut names));
        let variables = chain.slots.iter().map(|slot| names.fresh(&slot.name)).collect();
        let slots = Self { chain, variables, language: plan.language, names };
        for (index, slot) in chain.slots.iter().enumerate() {
            w.line(format!("{} = {};", declare(&slot.product.ty, &slots.variables[index]), slots.null(SlotId(index))));
        }
        slots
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
        let converts = product.ty == arg.ty || (same_kind && arg.ty.strip_prefix("const ") == Some(&product.ty));
        if converts { self.name(slot).to_owned() } else { format!("({}){}", arg.ty, self.name(slot)) }
    }

    pub fn release_all(&self, w: &mut Writer) {
        let read = |slot: &SlotId| self.chain.steps.iter().any(|step| step.uses.values().any(|used| used == slot));
        for unread in
            (0..self.variables.len()).map(SlotId).filter(|slot| !read(slot) && !self.chain.cleanup.contains(slot))
        {
            w.line(format!("(void){};", self.name(unread)));
        }
        for &id in &self.chain.cleanup {
            let slot = &self.chain.slots[id.0];
            let context = slot.context.map_or("NULL", |context| self.name(context));
            w.when(&self.filled(id), &Vec::from_iter(release(&slot.product, self.name(id), context)));
        }
    }
}
