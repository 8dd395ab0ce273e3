//! An entry driver that uses its object twice, with a reset in between.
//!
//! Sequence drivers may do the same, but seldom get both uses deep. Here both take the document, unless the input gives the
//! first its own.

use super::Catalogue;
use crate::plan::*;
use fuzzwright_model::words;

/// The driver for the first of these plans whose object can be reset.
pub fn plan(catalogue: &Catalogue, plans: &[Plan]) -> Option<Plan> {
    plans.iter().filter(|plan| plan.chains.len() == 1).find_map(|plan| again(catalogue, plan))
}

fn again(catalogue: &Catalogue, plan: &Plan) -> Option<Plan> {
    let chain = &plan.chains[0];
    let is_entry = |step: &Step| step.when == When::Always && plan.call(step.call).function == chain.entry;
    let last = chain.steps.iter().rposition(is_entry)?;
    let (arg, object) = *plan.call(chain.steps[last].call).objects().first()?;
    let slot = *chain.steps[last].uses.get(&arg.name)?;
    let made = chain.steps.iter().rposition(|step| step.makes.values().any(|made| *made == slot))?;
    let first_use: Vec<_> = chain.steps[made + 1..=last].iter().filter(|step| step.when == When::Always).collect();
    // What the first use makes or lends to the object would have to outlive the reset, or not.
    let is_plain = |call: &Call| call.objects().iter().all(|(_, it)| matches!(it.fate, Fate::Used | Fate::Disturbed));
    let is_repeatable = |step: &&Step| step.makes.is_empty() && is_plain(plan.call(step.call));
    let is_read = first_use.iter().any(|step| plan.call(step.call).document().is_some());
    if !is_read || !first_use.iter().all(is_repeatable) || chain.slots[slot.0].product.release.is_none() {
        return None;
    }
    let resets = |call: &&Call| {
        matches!(call.objects()[..], [(_, it)] if it.writes && catalogue.fits(&object.kind, &it.kind))
            && words::has(call.function.split('(').next().unwrap_or_default(), words::RESETS)
            && call.products().is_empty()
            && is_plain(call)
            && !call.all_args().iter().any(|arg| arg.guessed)
            && !catalogue.is_trusting(call)
    };
    let reset = catalogue.calls.iter().filter(resets).max_by_key(|call| call.reach)?;

    let mut reusing = Plan { name: format!("reuse_{}", plan.name.trim_start_matches("entry_")), ..plan.clone() };
    let mut earlier: Vec<_> = first_use.iter().map(|step| (plan.call(step.call).clone(), step.uses.clone())).collect();
    // A document that is refused leaves the object in a state that the reset must cope with as well.
    if let Some((entry, _)) = earlier.last_mut().filter(|(it, _)| !it.fatal && it.products().is_empty()) {
        entry.fails = None;
        entry.result.take_if(|_| entry.repeats.is_none());
    }
    earlier.push((reset.clone(), [(reset.objects()[0].0.name.clone(), slot)].into()));
    for (index, (call, uses)) in earlier.into_iter().enumerate() {
        let step = Step { call: CallId(reusing.calls.len()), when: When::Always, uses, makes: Default::default() };
        reusing.calls.push(Call { label: format!("{} at first", call.label), ..call });
        reusing.chains[0].steps.insert(made + 1 + index, step);
    }
    crate::verify::verify(&reusing).is_empty().then_some(reusing)
}
