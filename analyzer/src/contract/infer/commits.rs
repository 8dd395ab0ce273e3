//! Pairs of calls that take a document without being given it: one lends room, and the other is told how much was filled.

use super::subject::*;
use super::{Inference, role_of};
use crate::contract::{Fact, FunctionContract, Product, Role, Source};
use crate::effects::{Path, Use};

impl Inference<'_> {
    pub fn commits(&self, contracts: &mut [FunctionContract]) {
        let both = || self.subjects.iter().zip(&*contracts);
        let lenders: Vec<_> = both().filter(|(subject, contract)| lends(subject, contract)).collect();
        let commit = |(index, (subject, contract)): (usize, (&Subject, &FunctionContract))| {
            let [object, length, rest @ ..] = &subject.slots[..] else { return None };
            if !is_integer(length.ty()) || !rest.iter().all(|slot| is_number(slot.ty())) || lends(subject, contract) {
                return None;
            }
            // The length moves on the very member that the room was found by.
            let advances = |member: Path| {
                let place = member.under(object.path);
                subject.summary.of(place).has(Use::INCREMENTED)
                    && subject.summary.stores.iter().any(|store| store.value == length.path && store.place == place)
            };
            let (lender, _) = lenders.iter().find(|(lender, known)| {
                let is_member = |path: &Path| path.root == lender.slots[0].path.root && path.depth == 1;
                let offsets = |block: Path| {
                    let pairs = lender.summary.pairs.iter().filter(move |pair| pair.pointer == block && !pair.limits);
                    pairs.map(|pair| pair.number).chain([block])
                };
                let mut members = lender.summary.returns.origins.iter().flat_map(|origin| offsets(origin.path));
                role_of(known, &lender.slots[0]) == role_of(contract, object)
                    && members.any(|member| is_member(&member) && advances(member))
            })?;
            Some((index, length.name().to_owned(), lender.id().to_owned()))
        };
        for (index, length, lender) in both().enumerate().filter_map(commit).collect::<Vec<_>>() {
            contracts[index].params.entry(length).or_default().role =
                Some(Fact::new(Role::Commit(lender), Source::Code));
        }
    }
}

/// Whether a function returns writable bytes in an object, which it makes as large as it is asked to.
fn lends(subject: &Subject, contract: &FunctionContract) -> bool {
    let [object, size] = &subject.slots[..] else { return false };
    let is_owned = matches!(
        contract.returns.as_ref().map(|product| &product.value),
        Some(Product::Object { .. } | Product::Data { destructor: Some(_), .. })
    );
    matches!(role_of(contract, object), Some(Role::Object(_)))
        && target(&subject.declaration.returns).is_some_and(|to| is_byte(to) && !to.is_const)
        && is_integer(size.ty())
        && size.now.has(Use::ALLOCATION_SIZE | Use::RELATED)
        && !is_owned
}
