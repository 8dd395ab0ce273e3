//! Rules that a driver's binary does not have yet, kept by changing its inputs before they run.
//!
//! What runs is the changed input, and that is what gets saved, so a stored input needs no rule to be understood.

use crate::catalog::Catalog;
use crate::draft::{Draft, Field};
use crate::input::Layout;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Restriction {
    /// The call is not made.
    Never,
    /// A number is folded into a range, as the driver header would do it.
    Range { arg: u16, min: i64, max: i64 },
    /// A number is one of these, likewise. There is at least one.
    Choice { arg: u16, values: Vec<i64> },
    /// A number that is left out has this value.
    Default { arg: u16, value: i64 },
    /// One of these calls comes earlier in the input. It may yet fail, or be given another object.
    After(Vec<u32>),
    /// None of these calls comes earlier in the input, whichever object it is given.
    NotAfter(Vec<u32>),
}

/// Restrictions, each with the key of its call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Restrictions(Vec<(u32, Restriction)>);

impl FromIterator<(u32, Restriction)> for Restrictions {
    fn from_iter<T: IntoIterator<Item = (u32, Restriction)>>(restrictions: T) -> Self {
        let mut list = Vec::from_iter(restrictions);
        list.sort_by_key(|(call, _)| *call);
        Self(list)
    }
}

impl Restrictions {
    pub fn all(&self) -> &[(u32, Restriction)] {
        &self.0
    }

    fn of(&self, call: u32) -> impl Iterator<Item = &Restriction> {
        let from = &self.0[self.0.partition_point(|(key, _)| *key < call)..];
        from.iter().take_while(move |(key, _)| *key == call).map(|(_, restriction)| restriction)
    }

    pub fn forbids(&self, call: u32) -> bool {
        self.of(call).any(|restriction| *restriction == Restriction::Never)
    }

    /// Makes an input obey, and says whether that changed it. `draft` is only room to work in.
    pub fn apply(&self, catalog: &Catalog, draft: &mut Draft, input: &mut Vec<u8>) -> bool {
        if self.0.is_empty() || catalog.layout() == Layout::Raw {
            return false;
        }
        draft.load(catalog, input);
        let (mut step, mut changed) = (0, false);
        while step < draft.steps.len() {
            let call = catalog.call(draft.steps[step].shape);
            let follows = |keys: &[u32]| draft.steps[..step].iter().any(|s| keys.contains(&catalog.call(s.shape).key));
            let rules_out = |restriction: &Restriction| match restriction {
                Restriction::Never => true,
                Restriction::After(keys) => !follows(keys),
                Restriction::NotAfter(keys) => follows(keys),
                Restriction::Range { .. } | Restriction::Choice { .. } | Restriction::Default { .. } => false,
            };
            if (call.optional || catalog.layout() == Layout::Sequence) && self.of(call.key).any(rules_out) {
                draft.steps.remove(step);
                changed = true;
                continue;
            }
            for restriction in self.of(call.key) {
                if let Some((key, value)) = restriction.corrected(|key| draft.number(Field::Arg { step, key })) {
                    draft.set_number(Field::Arg { step, key }, value);
                    changed = true;
                }
            }
            step += 1;
        }
        if changed {
            draft.encode(catalog, input);
        }
        changed
    }
}

impl Restriction {
    /// The argument that must change and its new value, given the numbers of a call.
    fn corrected(&self, number: impl Fn(u16) -> Option<i64>) -> Option<(u16, i64)> {
        match *self {
            Self::Range { arg, min, max } => {
                let value = number(arg).filter(|value| !(min..=max).contains(value))?;
                Some((arg, min.wrapping_add((value as u64).checked_rem(max.abs_diff(min).wrapping_add(1))? as i64)))
            }
            Self::Choice { arg, ref values } => {
                let value = number(arg).filter(|value| !values.contains(value))?;
                Some((arg, values[(value as usize).checked_rem(values.len())?]))
            }
            Self::Default { arg, value } => number(arg).is_none().then_some((arg, value)),
            Self::Never | Self::After(_) | Self::NotAfter(_) => None,
        }
    }

    /// A tag and then its numbers, as a message holds it.
    pub(crate) fn to_numbers(&self) -> Vec<i64> {
        let keys = |tag, keys: &[u32]| [tag].into_iter().chain(keys.iter().map(|&key| key.into())).collect();
        match self {
            Self::Never => vec![0],
            Self::Range { arg, min, max } => vec![1, (*arg).into(), *min, *max],
            Self::Choice { arg, values } => [&[2, (*arg).into()], &values[..]].concat(),
            Self::Default { arg, value } => vec![3, (*arg).into(), *value],
            Self::After(earlier) => keys(4, earlier),
            Self::NotAfter(earlier) => keys(5, earlier),
        }
    }

    pub(crate) fn from_numbers(numbers: &[i64]) -> Option<Self> {
        let keys = |keys: &[i64]| keys.iter().map(|&key| key as u32).collect();
        Some(match *numbers {
            [0] => Self::Never,
            [1, arg, min, max] => Self::Range { arg: arg as u16, min, max },
            [2, arg, ref values @ ..] => Self::Choice { arg: arg as u16, values: values.to_vec() },
            [3, arg, value] => Self::Default { arg: arg as u16, value },
            [4, ref earlier @ ..] => Self::After(keys(earlier)),
            [5, ref earlier @ ..] => Self::NotAfter(keys(earlier)),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Restriction::*;
    use super::*;
    use crate::input::{Call, Input, number, number_bytes};
    use crate::schema::{CallShape, Schema};

    type Calls<'a> = &'a [(u32, Option<i64>)];

    /// Calls have the keys 1 to 3 and one number, whose key is 0. An entry driver always makes the first.
    fn check(layout: Layout, restrictions: &[(u32, Restriction)], before: Calls, after: Calls) {
        let calls = (1..=3).map(|key| CallShape { key, optional: key > 1, ..CallShape::default() }).collect();
        let (catalog, restrictions) = (Catalog::new(Schema { layout, calls }), restrictions.iter().cloned());
        let call = |&(key, value): &(u32, Option<i64>)| {
            let mut call = Call::new(key);
            value.into_iter().for_each(|value| call.set(0, number_bytes(value)));
            call
        };
        let document = if layout == Layout::Entry { b"text".to_vec() } else { Vec::new() };
        let mut bytes = Input { document: document.clone(), calls: before.iter().map(call).collect() }.encode(layout);
        let restrictions: Restrictions = restrictions.collect();
        assert_eq!(restrictions.apply(&catalog, &mut Draft::default(), &mut bytes), before != after);
        assert!(!restrictions.apply(&catalog, &mut Draft::default(), &mut bytes));
        let input = Input::decode(layout, &bytes);
        assert_eq!(input.calls.iter().map(|call| (call.key, call.arg(0).map(number))).collect::<Vec<_>>(), after);
        assert_eq!(input.document, document);
    }

    #[test]
    fn numbers_are_brought_within_bounds() {
        let range = [(2, Range { arg: 0, min: -2, max: 7 }), (1, Choice { arg: 0, values: vec![10, 20] })];
        let before = [(2, Some(7)), (2, Some(13)), (2, Some(-3)), (2, None), (1, Some(5)), (3, Some(99))];
        let after = [(2, Some(7)), (2, Some(1)), (2, Some(1)), (2, None), (1, Some(20)), (3, Some(99))];
        check(Layout::Sequence, &range, &before, &after);
        check(Layout::Sequence, &range, &after, &after);
        check(Layout::Entry, &[(1, Default { arg: 0, value: 4 })], &[], &[(1, Some(4))]);
    }

    #[test]
    fn calls_that_are_ruled_out_are_dropped() {
        let bare = |keys: &[u32]| keys.iter().map(|&key| (key, None)).collect::<Vec<_>>();
        check(Layout::Sequence, &[(2, After(vec![1]))], &bare(&[2, 1, 2]), &bare(&[1, 2]));
        check(Layout::Sequence, &[(2, NotAfter(vec![2, 3]))], &bare(&[2, 2, 1]), &bare(&[2, 1]));
        check(Layout::Sequence, &[(1, Never), (2, After(vec![1]))], &bare(&[1, 2, 3]), &bare(&[3]));
        check(Layout::Entry, &[(1, Never), (2, Never)], &[(1, Some(1)), (2, None)], &[(1, Some(1))]);
    }
}
