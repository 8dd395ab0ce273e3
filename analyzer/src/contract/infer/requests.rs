//! Gives each request of a variadic function the arguments that its code takes.

use super::subject::{Slot, Subject};
use super::{Inference, words};
use crate::api::{Constant, Shape};
use crate::contract::Extra;
use crate::effects::{Pointee, Root, Taken};
use std::collections::{BTreeMap, BTreeSet};

type Request = (Constant, Vec<Extra>);

impl Inference<'_> {
    /// `named` is what macros and names suggest, which stands where the code shows nothing.
    pub fn read_requests(&self, subject: &Subject, code: &Slot, named: Vec<Request>) -> Vec<Request> {
        let Root::Arg(index @ ..64) = code.path.root else { return named };
        let found = self.effects.requests(&subject.declaration.symbol, index);
        let constants = self.request_names(code, &found.keys().copied().collect());
        let mut requests: BTreeMap<_, _> = named.into_iter().map(|request| (request.0.value, request)).collect();
        // Where the code is clear about most requests, one that it is not clear about takes something unusual.
        if 2 * found.values().flatten().filter(|taken| !taken.is_empty()).count() > found.len() {
            requests.retain(|value, _| found.get(value).is_some_and(Option::is_some));
        }
        for (value, taken) in found.iter().filter_map(|(value, taken)| Some((value, taken.as_ref()?))) {
            let (name, suggested) = requests.remove(value).unzip();
            let name = name.or_else(|| constants.get(value).map(|constant| (*constant).clone()));
            requests.extend(name.zip(extras(taken, &suggested.unwrap_or_default())).map(|request| (*value, request)));
        }
        requests.into_values().collect()
    }

    /// Many constants share a value. The names of requests stand together, and share a prefix.
    fn request_names(&self, code: &Slot, codes: &BTreeSet<i64>) -> BTreeMap<i64, &Constant> {
        let runs: Vec<_> = match &code.ty().shape {
            Shape::Enum(name) => self.api.enums.get(name).into_iter().collect(),
            _ => self.api.families.iter().map(|family| &family.constants).chain(self.api.enums.values()).collect(),
        };
        let fits =
            |constant: &&Constant| codes.contains(&constant.value) && !words::has(&constant.name, words::VERSION);
        let mut by_prefix: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for constant in runs.iter().copied().flatten().filter(fits) {
            by_prefix.entry(constant.name.split('_').next()).or_default().insert(constant.value);
        }
        let mut scored = Vec::new();
        for run in runs {
            let fitting: Vec<_> = run.iter().filter(fits).collect();
            let together = fitting.len() * fitting.len() / run.len().max(1);
            scored
                .extend(fitting.into_iter().map(|one| (together + by_prefix[&one.name.split('_').next()].len(), one)));
        }
        // The best comes last, and of equals the first in the header.
        scored.reverse();
        scored.sort_by_key(|(score, _)| *score);
        scored.into_iter().map(|(_, constant)| (constant.value, constant)).collect()
    }
}

fn extras(taken: &[Taken], suggested: &[Extra]) -> Option<Vec<Extra>> {
    let counted = |at: usize| {
        taken
            .iter()
            .filter(|other| matches!(other, Taken::Pointer(Pointee::Array { count, .. }) if *count == at))
            .count()
    };
    let arrays =
        taken.iter().filter(|one| matches!(one, Taken::Pointer(Pointee::Array { .. } | Pointee::Plain))).count();
    let extra = |(at, one): (usize, &Taken)| {
        Some(match *one {
            Taken::Integer { bytes } if counted(at) > 0 => [Extra::Count, Extra::LongCount][usize::from(bytes > 4)],
            Taken::Integer { bytes } => [Extra::Int, Extra::Long][usize::from(bytes > 4)],
            Taken::Real => Extra::Double,
            Taken::Pointer(Pointee::Value) => Extra::Out,
            Taken::Pointer(Pointee::String) => Extra::String,
            Taken::Pointer(Pointee::Plain) => Extra::Elements(8),
            // A count goes with the nearest array, so there must be no other.
            Taken::Pointer(Pointee::Array { unit: unit @ ..=8, .. }) if arrays == 1 => {
                Extra::Elements(unit.next_power_of_two() as u8)
            }
            Taken::Pointer(Pointee::Unused) => *suggested.get(at).filter(|s| **s == Extra::Out)?,
            Taken::Pointer(Pointee::Array { .. } | Pointee::Unknown) => return None,
        })
    };
    taken.iter().enumerate().map(extra).collect()
}
