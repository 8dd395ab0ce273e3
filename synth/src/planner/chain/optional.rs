//! The steps that run only if the input asks for them.

use super::*;

/// These bound a driver's size. Beyond them, the sequence driver covers the rest.
const MAX_OPTIONS: usize = 40;
const MAX_CONSUMERS: usize = 12;
/// How many more consumers are chosen for what they run within so many calls.
const MAX_NEAR_CONSUMERS: usize = 4;
const NEAR: usize = 3;
const MAX_EXTRA_OBJECTS: usize = 2;
const MAX_SOURCES: usize = 2;
const MAX_ALTERNATIVES: usize = 4;
/// A call that is fitter than this has no argument that is guessed or slow.
const SURE: f64 = 0.8;

impl Builder<'_> {
    /// Adds the optional steps.
    pub fn elaborate(&mut self) {
        self.add_alternatives();
        self.add_extra_objects();
        self.add_options();
        self.add_consumers();
    }

    /// The input may ask for another producer in place of the one that scored best.
    fn add_alternatives(&mut self) {
        let catalogue = self.catalogue;
        for usual in
            self.chain.steps.clone().into_iter().filter(|step| step.call.0 != self.target && step.makes.len() == 1)
        {
            let Some(slot) = usual.makes.values().next().copied() else { continue };
            let (made, function) = (self.chain.slots[slot.0].clone(), &self.call(&usual).function);
            let mut others: Vec<_> = catalogue.makers(made.product.kind().unwrap_or_default()).collect();
            others.sort_by(|a, b| self.maker_score(*b, true).total_cmp(&self.maker_score(*a, true)));
            let mut added = 0;
            for other in others {
                let (call, at) = (&catalogue.calls[other], self.position(usual.call.0));
                let [(through, product)] = call.made_objects()[..] else { continue };
                let relied_on = |step: &Step| {
                    self.call(step).after.contains(function) && !self.call(step).after.contains(&call.function)
                };
                let carries = self.carriers.contains(&usual.call.0);
                let copies = call.objects().iter().any(|(_, object)| product.kind() == Some(&object.kind));
                let fits =
                    *product == made.product && product.context().is_none() && !copies && (!carries || is_whole(call));
                let usable = fits
                    && added < MAX_ALTERNATIVES
                    && catalogue.fitness[other] > SURE
                    && !self.chain.steps.iter().any(relied_on);
                if let Some(uses) = self.bind(other, at).filter(|_| usable) {
                    let makes = BTreeMap::from([(through.to_owned(), slot)]);
                    self.chain.steps.insert(at, Step { call: CallId(other), when: When::Instead, uses, makes });
                    self.carriers.extend(carries.then_some(other));
                    added += 1;
                }
            }
        }
    }

    /// Where a step takes NULL for an object, such as a context with options, the input may ask for a real one.
    fn add_extra_objects(&mut self) {
        let catalogue = self.catalogue;
        let wanted = self
            .chain
            .steps
            .iter()
            .flat_map(|step| self.call(step).objects().into_iter().map(|(arg, object)| (step.call.0, arg, object)));
        let mut wanted: Vec<_> = wanted
            .filter(|(_, _, object)| object.nullable && matches!(object.fate, Fate::Used | Fate::Kept(_)))
            .collect();
        wanted.sort_by_key(|(index, ..)| std::cmp::Reverse(catalogue.calls[*index].reach));
        let mut added = 0;
        for (user, arg, object) in wanted {
            let at = self.position(user);
            if self.slot_for(object, at, &self.chain.steps[at].uses).is_none() && added < MAX_EXTRA_OBJECTS {
                let simple = catalogue.makers(&object.kind).filter(|maker| {
                    let call = &catalogue.calls[*maker];
                    catalogue.level[*maker] == 0
                        && call.product.as_ref().is_some_and(|made| {
                            (made.release.is_some() || call.callee.is_provider()) && self.serves(made, object)
                        })
                });
                let Some(maker) =
                    simple.min_by_key(|maker| catalogue.calls[*maker].args.len()).filter(|maker| !self.has(*maker))
                else {
                    continue;
                };
                self.insert(at, maker, When::IfAsked, BTreeMap::new());
                added += 1;
            }
            let at = self.position(user);
            if let Some(slot) = self.slot_for(object, at, &self.chain.steps[at].uses) {
                self.chain.steps[at].uses.insert(arg.name.clone(), slot);
            }
        }
    }

    /// Small calls that change an object, each placed before the first large step that uses the object.
    fn add_options(&mut self) {
        let catalogue = self.catalogue;
        let large = catalogue.calls[self.target].reach / 3;
        let sets = |call: &Call| {
            let takes_value =
                |arg: &Arg| arg.number().is_some() || arg.carries_data() || matches!(arg.value, Value::Callback(_));
            let returns_value =
                call.product.is_some() || call.args.iter().any(|arg| matches!(arg.value, Value::Out(_)));
            let reads_elsewhere = call.all_args().iter().any(|arg| match &arg.value {
                Value::File { content, .. } => *content != Content::Blank,
                Value::Callback(Callback { does, .. }) => {
                    !matches!(does, Action::Answer(_) | Action::Write { .. } | Action::Jump)
                }
                _ => false,
            });
            let void = catalogue
                .library
                .api
                .function(&call.function)
                .is_some_and(|function| function.returns.shape == fuzzwright_analyzer::api::Shape::Void);
            let first_changes = call.objects().first().is_some_and(|(_, object)| object.writes);
            first_changes
                && !returns_value
                && !reads_elsewhere
                && (void || call.all_args().into_iter().any(takes_value))
        };
        let mut options: Vec<_> = (0..catalogue.calls.len()).filter(|index| sets(&catalogue.calls[*index])).collect();
        options
            .retain(|index| catalogue.reach.blocks(&catalogue.reach.direct(&catalogue.calls[*index])) <= large.max(40));
        // What a parser calls to fill in the object that it makes is not the driver's to overwrite.
        for gate in self.gates() {
            let filling = catalogue.reach.direct(&catalogue.calls[gate]);
            options.retain(|index| {
                let call = &catalogue.calls[*index];
                let is_made = |kind| catalogue.makers(kind).any(|maker| maker == gate);
                !(catalogue.reach.is_among(call, &filling) && is_made(&call.objects()[0].1.kind))
            });
        }
        // First what fills the target's other objects, and callbacks, since it may depend on those. Then plain switches,
        // which change its path most surely.
        let others = catalogue.calls[self.target].objects().into_iter().skip(1);
        let sources = others.flat_map(|(_, object)| catalogue.sources.get(&object.kind).into_iter().flatten().copied());
        let mut sources: Vec<_> = sources.filter(|index| options.contains(index)).collect();
        sources.sort_by(|a, b| self.source_score(*b).total_cmp(&self.source_score(*a)));
        sources.truncate(MAX_SOURCES);
        options.sort_by_cached_key(|index| {
            let args = catalogue.calls[*index].all_args();
            let calls_back = args.iter().any(|arg| matches!(arg.value, Value::Callback(_)));
            (
                !calls_back && !sources.contains(index),
                catalogue.calls[*index].reach <= 1,
                args.iter().filter(|arg| arg.content().is_some() || arg.guessed).count(),
            )
        });
        let mut added = 0;
        for index in options {
            let end = self.position(self.target);
            let Some(slot) =
                self.bind(index, end).and_then(|uses| uses.get(&catalogue.calls[index].objects()[0].0.name).copied())
            else {
                continue;
            };
            let uses_it = |step: &Step| step.when == When::Always && step.uses.values().any(|used| *used == slot);
            let mut users = (0..=end)
                .filter(|at| uses_it(&self.chain.steps[*at]) && self.call(&self.chain.steps[*at]).reach >= large);
            if let Some((at, uses)) =
                users.find_map(|at| Some((at, self.bind(index, at)?))).filter(|_| added < MAX_OPTIONS)
            {
                self.insert(at, index, When::IfAsked, uses);
                added += 1;
            }
        }
    }

    /// Nearly every call can reach a collector or an interpreter by some long way. These go straight there.
    fn near_consumers(&self, candidates: Vec<usize>) -> Vec<usize> {
        let (calls, reach) = (&self.catalogue.calls, &self.catalogue.reach);
        let mut near = Functions::default();
        self.chain.steps.iter().for_each(|step| near.add(&reach.near(self.call(step), NEAR)));
        let least = calls[self.target].reach / 10;
        let gain = |index: usize| {
            let blocks = reach.near(&calls[index], NEAR);
            let new: u32 = blocks.iter().filter(|f| !near.contains(*f)).map(|f| reach.weight(f)).sum();
            (new > least).then(|| (f64::from(new) * self.catalogue.fitness[index], index))
        };
        let mut gains: Vec<_> =
            candidates.into_iter().filter(|index| self.catalogue.fitness[*index] > SURE).filter_map(gain).collect();
        gains.sort_by(|a, b| b.0.total_cmp(&a.0));
        gains.dedup_by_key(|(_, index)| &calls[*index].function);
        gains.into_iter().take(MAX_NEAR_CONSUMERS).map(|(_, index)| index).collect()
    }

    /// Calls that take what the chain has made, chosen for the code that they add.
    fn add_consumers(&mut self) {
        let catalogue = self.catalogue;
        let (mut reached, start) = (self.reached(), self.chain.steps.len());
        let mut chosen = Vec::new();
        let mut candidates: Vec<_> = (0..catalogue.calls.len())
            .filter(|index| self.bind(*index, start).is_some_and(|uses| !uses.is_empty()))
            .collect();
        while chosen.len() < MAX_CONSUMERS {
            let gain = |index: usize| {
                let new: u32 = catalogue.reached[index]
                    .iter()
                    .filter(|f| !reached.contains(*f))
                    .map(|f| catalogue.reach.weight(f))
                    .sum();
                f64::from(new) * catalogue.fitness[index]
            };
            let Some((at, _)) = candidates
                .iter()
                .map(|index| gain(*index))
                .enumerate()
                .rev()
                .max_by(|a, b| a.1.total_cmp(&b.1))
                .filter(|best| best.1 >= 1.0)
            else {
                break;
            };
            chosen.push(candidates.remove(at));
            reached.add(&catalogue.reached[chosen[chosen.len() - 1]]);
        }
        chosen.extend(self.near_consumers(candidates));
        // Headers tend to list functions in the order of their use. What may free parts of an object goes last.
        let disturbs =
            |index: &usize| catalogue.calls[*index].objects().iter().any(|(_, object)| object.fate == Fate::Disturbed);
        chosen.sort_by_key(|index| (disturbs(index), *index));
        for index in chosen {
            let in_order = self.in_order(&catalogue.calls[index], self.chain.steps.len(), true, true);
            if let Some(uses) = self.bind(index, start).filter(|_| in_order) {
                self.insert(self.chain.steps.len(), index, When::IfAsked, uses);
            }
        }
    }
}
