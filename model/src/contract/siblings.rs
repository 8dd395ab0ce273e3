//! What is known of one parameter holds for its siblings, which reach the same code.

use super::{Contracts, Domain, Fact, Role, Source, Values};
use crate::library::Sibling;

impl Contracts {
    /// Narrows to each range that comes from `source` the siblings that have none as good.
    pub fn share_ranges(&mut self, siblings: &[Vec<Sibling>], source: Source) {
        let mut shared = Vec::new();
        for group in siblings {
            let mut known = group.iter().filter_map(|sibling| Some((sibling, self.role(sibling)?)));
            let is_range =
                |fact: &Fact<Role>| matches!(fact.value, Role::Number(Values { domain: Domain::Range { .. }, .. }));
            let Some((from, fact)) = known.find(|(_, fact)| fact.source == source && is_range(fact)) else { continue };
            let said = fact.evidence.as_deref().unwrap_or_default();
            let evidence = format!("{said} (of `{}` in `{}`, which reaches the same code)", from.param, from.function);
            let fact = Fact::because(fact.value.clone(), source, evidence.trim());
            shared.extend(group.iter().map(|sibling| (sibling, fact.clone())));
        }
        for (sibling, fact) in shared {
            let param =
                self.functions.get_mut(&sibling.function).and_then(|known| known.params.get_mut(&sibling.param));
            let is_open = |own: &&mut Fact<Role>| !own.is_firm() && own.source != source;
            let Some(own) = param.and_then(|param| param.role.as_mut()).filter(is_open) else { continue };
            let Some(((low, high), (min, max))) = bounds(&own.value).zip(bounds(&fact.value)) else { continue };
            let (low, high) = if own.source == Source::Guess { (i64::MIN, i64::MAX) } else { (low, high) };
            let (min, max) = (min.max(low), max.min(high));
            if let Role::Number(values) = &own.value
                && min <= max
                && (min, max) != (low, high)
            {
                let compared = values.compared.iter().copied().filter(|value| (min..=max).contains(value)).collect();
                let (domain, default) = (Domain::Range { min, max }, values.default.clamp(min, max));
                *own = Fact { value: Role::Number(Values { domain, default, compared }), ..fact };
            }
        }
    }

    fn role(&self, sibling: &Sibling) -> Option<&Fact<Role>> {
        self.functions.get(&sibling.function)?.params.get(&sibling.param)?.role.as_ref()
    }
}

fn bounds(role: &Role) -> Option<(i64, i64)> {
    match role {
        Role::Number(Values { domain: Domain::Range { min, max }, .. }) => Some((*min, *max)),
        Role::Number(Values { domain: Domain::Any, .. }) => Some((i64::MIN, i64::MAX)),
        _ => None,
    }
}
