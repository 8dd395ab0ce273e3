//! Makes a plan smaller, without changing what the rest of it does with an input.

use super::*;

impl Plan {
    /// The plan with only the calls that `keep` accepts, and without the steps that need what the others made.
    ///
    /// `keep` is asked about each step of a chain, and about each call that is in none.
    pub fn keeping(&self, keep: impl Fn(CallId, Option<&Step>) -> bool) -> Plan {
        let mut chains: Vec<_> = self.chains.iter().map(|chain| self.shortened(chain, &keep)).collect();
        chains.retain(|chain| !chain.steps.is_empty());
        let is_in = |chains: &[Chain], id| chains.iter().flat_map(|chain| &chain.steps).any(|step| step.call == id);
        let is_kept = |id: &CallId| if is_in(&self.chains, *id) { is_in(&chains, *id) } else { keep(*id, None) };
        let kept: Vec<_> = self.ids().filter(is_kept).collect();
        let renumbered = |id: &CallId| kept.binary_search(id).ok().map(CallId);
        for step in chains.iter_mut().flat_map(|chain| &mut chain.steps) {
            step.call = renumbered(&step.call).unwrap_or(step.call);
        }
        let calls: Vec<_> = kept.iter().map(|id| self.call(*id).clone()).collect();
        chains.iter_mut().for_each(|chain| chain.order_cleanup(&calls));
        let is_called = |entry: &&String| calls.iter().any(|call| call.function == **entry);
        Plan {
            name: self.name.clone(),
            kind: self.kind,
            language: self.language,
            entries: self.entries.iter().filter(is_called).cloned().collect(),
            init: self.init.iter().filter_map(renumbered).collect(),
            shutdown: self.shutdown.iter().filter_map(renumbered).collect(),
            passes_as: self.passes_as.clone(),
            script: self.script.clone(),
            calls,
            chains,
        }
    }

    fn shortened(&self, chain: &Chain, keep: &impl Fn(CallId, Option<&Step>) -> bool) -> Chain {
        let mut short = Chain { entry: chain.entry.clone(), ..Chain::default() };
        let (mut slots, mut lost) = (BTreeMap::new(), Vec::new());
        for step in &chain.steps {
            let call = self.call(step.call);
            let lacks = |(arg, object): &(&Arg, &Object)| {
                !object.nullable && step.uses.get(&arg.name).is_some_and(|slot| !slots.contains_key(slot))
            };
            let is_made = |function: &String| short.steps.iter().any(|step| self.call(step.call).function == *function);
            let is_unprepared = call.after.iter().any(|f| lost.contains(&f)) && !call.after.iter().any(is_made);
            if !keep(step.call, Some(step)) || call.objects().iter().any(lacks) || is_unprepared {
                lost.push(&call.function);
                continue;
            }
            let mut step = step.clone();
            step.uses = step.uses.into_iter().filter_map(|(arg, slot)| Some((arg, *slots.get(&slot)?))).collect();
            for slot in step.makes.values_mut() {
                let context = chain.slots[slot.0].context.and_then(|context| slots.get(&context).copied());
                *slot = *slots.entry(*slot).or_insert_with(|| {
                    short.slots.push(ChainSlot { context, ..chain.slots[slot.0].clone() });
                    SlotId(short.slots.len() - 1)
                });
            }
            short.steps.push(step);
        }
        short
    }

    /// Gives one number of one call other values to choose from.
    pub fn set_number(&mut self, label: &str, name: &str, number: &Number) {
        fn visit(args: &mut [Arg], name: &str, number: &Number) {
            for arg in args {
                match &mut arg.value {
                    Value::Number(old) if arg.name == name => *old = number.clone(),
                    _ => visit(&mut arg.fields, name, number),
                }
            }
        }
        self.calls.iter_mut().filter(|call| call.label == label).for_each(|call| visit(&mut call.args, name, number));
    }
}

/// A number that is narrowed for the first time keeps the values up to this.
const MODEST: i64 = 64;

impl Number {
    /// How many times a call that repeats may be made.
    pub fn rounds() -> Self {
        Number::Range { min: 1, max: MAX_ROUNDS, default: DEFAULT_ROUNDS, interesting: Vec::new() }
    }

    /// Which of a call's allocations fails.
    pub fn failing() -> Self {
        Number::Range { min: -40, max: 200, default: 0, interesting: vec![1, 2, 3, 4, -1, -2] }
    }

    /// Whether a driver can give it this value.
    pub fn allows(&self, value: i64) -> bool {
        match self {
            Number::Any { .. } | Number::Real { range: None, .. } => true,
            Number::Range { min, max, .. } => (*min..=*max).contains(&value),
            Number::Choice(choices) => choices.iter().any(|choice| choice.value == value),
            Number::Flags { flags, .. } => flags.iter().fold(value, |left, flag| left & !flag.value) == 0,
            Number::Real { range: Some((min, max)), .. } => {
                (*min as f64..=*max as f64).contains(&f64::from_bits(value as u64))
            }
        }
    }

    /// Whether it has only one value.
    pub fn is_fixed(&self) -> bool {
        match self {
            Number::Range { min, max, .. } | Number::Real { range: Some((min, max)), .. } => min == max,
            Number::Choice(choices) => choices.len() == 1,
            _ => false,
        }
    }

    /// Fewer values: the default is among them, and `value` is not. `None` if they are the same.
    pub fn avoiding(&self, value: i64) -> Option<Self> {
        let default = self.default_bits();
        let within = |min: i64, max: i64| {
            let (low, high) = (min.max(0).min(default), max.min(MODEST).max(default));
            let (min, max) = match value {
                _ if !(low..=high).contains(&value) => (low, high),
                _ if value < default => (default, high),
                _ => (low, default),
            };
            Number::Range { min, max, default, interesting: Vec::new() }
        };
        let narrower = match self {
            Number::Any { .. } => within(i64::MIN, i64::MAX),
            Number::Range { min, max, .. } => within(*min, *max),
            Number::Choice(choices) => Number::Choice(choices.iter().filter(|it| it.value != value).cloned().collect()),
            Number::Flags { flags, .. } => {
                let flags = flags.iter().filter(|flag| flag.value & value & !default == 0).cloned().collect::<Vec<_>>();
                if flags.is_empty() { within(default, default) } else { Number::Flags { flags, default } }
            }
            Number::Real { default, .. } => Number::Real { range: Some((*default, *default)), default: *default },
        };
        (value != default && !narrower.allows(value)).then_some(narrower)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_loses_its_extremes_first_and_never_its_default() {
        let range = |min, max| Number::Range { min, max, default: 8, interesting: Vec::new() };
        let any = Number::Any { default: 8, interesting: Vec::new() };
        assert_eq!(any.avoiding(-1), Some(range(0, 64)));
        assert_eq!(range(0, 64).avoiding(0), Some(range(8, 64)));
        assert_eq!(range(8, 64).avoiding(33), Some(range(8, 8)));
        assert_eq!(range(8, 8).avoiding(8), None);
    }
}
