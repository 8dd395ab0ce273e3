//! Infers contracts from types, documentation, what the code does ([`crate::effects`]) and names. Each fact is stamped
//! with the weakest thing that it needs to be right.
//!
//! The passes run in order, each over the whole interface, since a fact about one function often rests on another: an
//! argument is moved only if its holder's destructor frees it. Where the evidence is weak they lean towards the rule
//! that cannot crash a correct library, even at the price of a leak or of some coverage.

mod blocks;
mod bounds;
mod callbacks;
mod calling;
mod codecs;
mod commits;
mod documented;
mod event_loops;
mod families;
mod fates;
mod group;
mod handles;
mod kinds;
mod memory;
mod numbers;
mod order;
mod ownership;
mod params;
mod preconditions;
mod products;
mod protocols;
mod ranges;
mod records;
mod reentry;
mod releases;
mod requests;
mod sorts;
mod stages;
mod status;
mod streams;
mod subject;

use super::{Callback, Contracts, Fact, FunctionContract, Role, Source, words};
use crate::api::{Api, Family, Origin};
use crate::effects::{Effects, Program};
use crate::library::Library;
use subject::{Slot, Subject};

/// What every pass may consult.
struct Inference<'a> {
    api: &'a Api,
    effects: &'a Effects,
    subjects: Vec<Subject<'a>>,
    kinds: kinds::Kinds<'a>,
    /// The runs of `#define`s, and the enums that are sets of flags.
    families: Vec<Family>,
    wrappers: calling::Wrappers<'a>,
    /// The source of facts that follow from types.
    declared: Source,
    one_means_success: bool,
    sizes_carry_errors: bool,
}

/// Gives every parameter of every declaration a role, and adds whatever else a caller must know.
pub fn infer(program: Program, library: &Library) -> Contracts {
    if library.api.functions.is_empty() {
        return Contracts::default();
    }
    infer_from(&Effects::of(program), library)
}

pub fn infer_from(effects: &Effects, library: &Library) -> Contracts {
    let (api, subjects) = (&library.api, Subject::all(library, effects));
    let inference = Inference {
        api,
        effects,
        kinds: kinds::Kinds::new(api, &subjects),
        families: families::all(api),
        wrappers: calling::wrappers(&api.macros),
        declared: if api.origin == Origin::Headers { Source::Header } else { Source::DebugInfo },
        one_means_success: status::one_means_success(&subjects),
        sizes_carry_errors: status::sizes_carry_errors(&subjects),
        subjects,
    };
    let mut contracts = inference.run();
    contracts.share_ranges(&effects.siblings(api), Source::Documentation);
    contracts
}

impl Inference<'_> {
    fn run(self) -> Contracts {
        let mut contracts: Vec<_> = (0..self.subjects.len()).map(|index| self.params(index)).collect();
        let owners = ownership::Owners::new(&self, &contracts);
        contracts.iter_mut().enumerate().for_each(|(index, contract)| owners.complete(index, contract));
        self.pair_by_name(&mut contracts);
        self.own_what_can_be_destroyed(&mut contracts);
        self.commits(&mut contracts);
        self.open_closed_kinds(&mut contracts);
        let records = self.records(&mut contracts);
        let params =
            contracts.iter().flat_map(|contract| contract.params.values()).filter_map(|param| param.role.as_ref());
        let mut roles = params.chain(records.values().flat_map(|fields| fields.values()));
        let jumps_given = roles.any(|role| matches!(role.value, Role::JumpBuffer | Role::Callback(Callback::Fail)));
        for (index, (subject, contract)) in self.subjects.iter().zip(&mut contracts).enumerate() {
            self.sized_by_bound(subject, contract);
            self.sized_by_object(subject, contract);
            self.status(index, contract);
            contract.jumps = self.jump(subject, jumps_given);
            let uncounted = || Fact::new("it frees an object that has a reference count".to_owned(), Source::Name);
            contract.exclude = self.exclusion(subject, contract).or(owners.uncounted.contains(&index).then(uncounted));
            self.variadic(subject, contract);
            self.codec_shapes(subject, contract);
            self.event_loop(subject, contract);
            self.reentry(subject, contract);
        }
        self.order(&mut contracts);
        self.protocols(&mut contracts);
        let mut positions = Vec::new();
        self.ranges(&mut contracts, &mut positions);
        self.subjects.iter().zip(&mut contracts).for_each(|(subject, contract)| self.limit_lengths(subject, contract));
        let functions = self.subjects.iter().map(|subject| subject.id().to_owned()).zip(contracts).collect();
        Contracts { functions, records, passes_as: self.kinds.passes_as.into_iter().chain(positions).collect() }
    }
}

fn role_of<'c>(contract: &'c FunctionContract, slot: &Slot) -> Option<&'c Role> {
    contract.params.get(slot.name())?.role.as_ref().map(|role| &role.value)
}
