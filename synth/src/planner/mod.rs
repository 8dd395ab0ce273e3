//! From contracts to plans.
//!
//! First every declaration becomes a [`Call`], or gets the reason why it cannot. Then calls whose objects nothing can
//! make are dropped. Entry and sequence plans are selections from what is left.

mod args;
mod calls;
mod chain;
mod entry;
mod reach;
mod recorded;
mod reuse;
mod routes;
mod sequence;
mod stages;
mod types;

pub use recorded::recorded;

use crate::plan::{Call, CallId, DriverKind, Extent, Fate, Plan, Value, fits};
use calls::Binder;
use fuzzwright_analyzer::api::Origin;
use fuzzwright_analyzer::contract::{Contracts, Stage};
use fuzzwright_analyzer::library::Library;
use fuzzwright_model::script::Lead;
use reach::{CallReach, Functions};
use std::collections::{BTreeMap, BTreeSet};

/// Which drivers are wanted.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The functions to write entry drivers for, by id. If there are none, the planner chooses.
    pub entries: Vec<String>,
    pub entry: bool,
    pub sequence: bool,
    /// Drivers that exist already, and are planned again if they still can be.
    pub keep: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Planned {
    /// Entry plans, best first, then sequence plans.
    pub plans: Vec<Plan>,
    /// By symbol, why no entry or sequence driver can call a public function.
    pub skipped: BTreeMap<String, String>,
}

pub fn plan(library: &Library, contracts: &Contracts, request: &Request) -> Planned {
    plan_following(library, contracts, request, &Lead::default())
}

/// The same, after recorded programs have been replayed.
pub fn plan_following(library: &Library, contracts: &Contracts, request: &Request, lead: &Lead) -> Planned {
    let mut planned = Planned::default();
    let catalogue =
        Catalogue { trusting: lead.trusting.clone(), ..Catalogue::new(library, contracts, &mut planned.skipped) };
    for call in catalogue.calls.iter().filter(|call| catalogue.is_trusting(call)) {
        let why = "the functions on its object trust their callers, and no recorded program calls it";
        planned.skipped.insert(call.symbol.clone(), why.to_owned());
    }
    if request.entry {
        planned.plans.extend(entry::plans(&catalogue, request));
    }
    if request.entry && request.entries.is_empty() {
        planned.plans.extend(routes::plans(&catalogue, &lead.routes));
        planned.plans.extend(reuse::plan(&catalogue, &planned.plans));
    }
    if request.sequence {
        planned.plans.extend(sequence::plans(&catalogue));
    }
    planned
}

/// Every call that a driver can make.
struct Catalogue<'a> {
    library: &'a Library,
    /// In header order.
    calls: Vec<Call>,
    init: Vec<Call>,
    shutdown: Vec<Call>,
    passes_as: BTreeMap<String, Vec<String>>,
    reach: CallReach<'a>,
    /// For each call, the functions that it can reach.
    reached: Vec<Functions>,
    /// For each call, the functions that it may run or leave the address of.
    mentions: Vec<Functions>,
    /// The same, for the library's set-up.
    set_up: Functions,
    /// For each call, how many rounds of other calls must come before it.
    level: Vec<usize>,
    /// By kind, the calls that make something that passes as it.
    makers: BTreeMap<String, Vec<usize>>,
    /// By kind, the calls that give such an object a stream of bytes.
    sources: BTreeMap<String, Vec<usize>>,
    fitness: Vec<f64>,
    /// The kinds of [`Lead::trusting`].
    trusting: BTreeSet<String>,
}

impl<'a> Catalogue<'a> {
    fn new(library: &'a Library, contracts: &Contracts, skipped: &mut BTreeMap<String, String>) -> Self {
        let contracts = &crate::verify::within_types(&library.api, contracts);
        let binder = Binder::new(&library.api, contracts);
        let passes_as = contracts.passes_as.iter().map(|(kind, others)| (kind.clone(), others.value.clone())).collect();
        let (mut calls, mut init, mut shutdown) = (Vec::new(), Vec::new(), Vec::new());
        for function in &library.api.functions {
            let checked = binder.calls(function).and_then(|calls| {
                match calls.iter().flat_map(crate::verify::call_faults).next() {
                    Some(fault) => Err(format!("its contracts do not agree: {fault}")),
                    None => Ok(calls),
                }
            });
            match checked {
                Err(why) => drop(skipped.insert(function.symbol.clone(), why)),
                Ok(found) => {
                    let alone = found.iter().all(|call| {
                        call.made_objects().is_empty()
                            && call.args.iter().all(|arg| arg.object().is_none() && !arg.guessed)
                    });
                    match binder.stage(&function.id).filter(|_| alone) {
                        Some(Stage::Init) => init.extend(found),
                        Some(Stage::Shutdown) => shutdown.extend(found),
                        None if found.iter().any(|call| call.once) => {
                            let why = "a process may call it only once, and drivers keep no object between inputs";
                            skipped.insert(function.symbol.clone(), why.to_owned());
                        }
                        None => calls.extend(found),
                    }
                }
            }
        }
        let mut refused = BTreeMap::new();
        if library.api.origin == Origin::Headers {
            let defined: BTreeSet<_> = library.functions.iter().map(|function| function.symbol.as_str()).collect();
            for call in binder.providers(&calls, |symbol| defined.contains(symbol)) {
                match contracts.functions.get(&call.function).and_then(|contract| contract.exclude.as_ref()) {
                    Some(why) => refused.extend(
                        made_kinds(&call, &passes_as)
                            .into_iter()
                            .map(|kind| (kind, format!("; `{}` would, but {}", call.function, why.value))),
                    ),
                    None => calls.push(call),
                }
            }
        }
        stages::settle(&mut init, &mut shutdown, skipped);
        for call in &mut calls {
            if init.iter().any(|first| call.after.contains(&first.function)) {
                call.after.clear();
            }
        }
        let (mut calls, level) = possible(calls, &passes_as, &refused, skipped);
        let reach = CallReach::new(library, &calls);
        let mentions: Vec<_> = calls.iter().map(|call| reach.mentions(call)).collect();
        let reached: Vec<_> = calls.iter().zip(&mentions).map(|(call, mentions)| reach.all(call, mentions)).collect();
        calls.iter_mut().zip(&reached).for_each(|(call, reached)| call.reach = reach.blocks(reached));
        let mut set_up = Functions::default();
        init.iter().for_each(|call| set_up.add(&reach.mentions(call)));
        let mut makers: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, call) in calls.iter().enumerate() {
            made_kinds(call, &passes_as).into_iter().for_each(|kind| makers.entry(kind).or_default().push(index));
        }
        let mut sources: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, call) in
            calls.iter().enumerate().filter(|(_, call)| chain::is_whole(call) && !changes_ownership(call))
        {
            let string = call
                .document()
                .is_some_and(|arg| matches!(arg.value, Value::Memory { extent: Extent::Terminated { .. }, .. }));
            if let Some((_, object)) = call.objects().first().filter(|(_, object)| object.writes && !string) {
                sources.entry(object.kind.clone()).or_default().push(index);
            }
        }
        let deprecated = |call: &Call| binder.declaration(&call.function).is_some_and(|function| function.deprecated);
        let fitness = calls.iter().map(|call| fitness(call) * if deprecated(call) { 0.5 } else { 1.0 }).collect();
        Self {
            library,
            calls,
            init,
            shutdown,
            passes_as,
            reach,
            reached,
            mentions,
            set_up,
            level,
            makers,
            sources,
            fitness,
            trusting: BTreeSet::new(),
        }
    }

    fn fits(&self, kind: &str, wanted: &str) -> bool {
        fits(&self.passes_as, kind, wanted)
    }

    /// Whether it takes an object of a kind that trusts its callers, other than to destroy it.
    fn is_trusting(&self, call: &Call) -> bool {
        call.objects().iter().any(|(_, object)| object.fate != Fate::Destroyed && self.trusting.contains(&object.kind))
    }

    fn makers(&self, kind: &str) -> impl Iterator<Item = usize> {
        self.makers.get(kind).into_iter().flatten().copied()
    }

    /// The calls that lend a table of functions of this kind, such as a codec's. What an object does depends on which.
    fn tables(&self, kind: &str) -> impl Iterator<Item = usize> {
        self.makers(kind).filter(|index| {
            let call = &self.calls[*index];
            call.args.is_empty()
                && call.product.as_ref().is_some_and(|made| made.release.is_none())
                && self.reach.is_table(call)
        })
    }

    /// The calls that would let this one be made.
    fn prerequisites(&self, call: &Call) -> impl Iterator<Item = usize> {
        let count = if call.after.is_empty() { 0 } else { self.calls.len() };
        (0..count).filter(|index| call.after.contains(&self.calls[*index].function))
    }

    /// A plan with these calls, and the library's set-up and shutdown.
    fn plan(&self, name: String, kind: DriverKind, mut calls: Vec<Call>) -> Plan {
        let mut stage = |stage: &[Call]| {
            let start = calls.len();
            calls.extend_from_slice(stage);
            (start..calls.len()).map(CallId).collect()
        };
        let (init, shutdown) = (stage(&self.init), stage(&self.shutdown));
        let (language, (entries, chains, passes_as, script)) = (self.library.api.language, Default::default());
        let mut plan = Plan { name, kind, language, entries, calls, init, shutdown, chains, passes_as, script };
        let used = plan.kinds().into_iter().filter_map(|kind| self.passes_as.get_key_value(kind));
        plan.passes_as = used.map(|(kind, others)| (kind.clone(), others.clone())).collect();
        plan
    }
}

/// How well a call serves as a step: lower for each argument that is slow or guessed.
fn fitness(call: &Call) -> f64 {
    let penalties = call.all_args().into_iter().map(|arg| match arg.value {
        Value::File { .. } => 0.5,
        Value::Callback(_) if arg.content().is_some() => 0.9,
        _ if arg.guessed => 0.75,
        _ => 1.0,
    });
    penalties.product()
}

fn made_kinds(call: &Call, passes_as: &BTreeMap<String, Vec<String>>) -> BTreeSet<String> {
    let retained = |name: &str| call.arg(name).is_some_and(|arg| arg.object().is_some());
    let made =
        call.products().into_iter().filter(|(name, _)| !retained(name)).filter_map(|(_, product)| product.kind());
    made.flat_map(|kind| passes_as.get(kind).into_iter().flatten().cloned().chain([kind.to_owned()])).collect()
}

/// Keeps the calls whose objects and prerequisites other calls can supply, each with the round in which it first can be.
/// `refused` says, by kind, why a stand-in that would have made one is left out.
fn possible(
    calls: Vec<Call>,
    passes_as: &BTreeMap<String, Vec<String>>,
    refused: &BTreeMap<String, String>,
    skipped: &mut BTreeMap<String, String>,
) -> (Vec<Call>, Vec<usize>) {
    let (mut made, mut owned, mut called) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let mut status: Vec<Result<usize, String>> = vec![Err(String::new()); calls.len()];
    for round in 0.. {
        for (call, status) in calls.iter().zip(&mut status).filter(|(_, status)| status.is_err()) {
            let missing = call.objects().into_iter().find(|(_, object)| {
                !object.nullable && !if object.fate.consumes() { &owned } else { &made }.contains(&object.kind)
            });
            *status = match missing {
                Some((arg, object)) => {
                    let why = refused.get(&object.kind).map_or("", String::as_str);
                    Err(format!("no function that can be called makes a `{}` for `{}`{why}", object.kind, arg.name))
                }
                None if call.after.is_empty() || call.after.iter().any(|earlier| called.contains(earlier)) => Ok(round),
                None => Err(format!("it must follow `{}`, which cannot be called", call.after.join("` or `"))),
            };
        }
        let fresh: Vec<_> = calls.iter().zip(&status).filter(|(_, status)| **status == Ok(round)).collect();
        if fresh.is_empty() {
            break;
        }
        for (call, _) in fresh {
            made.extend(made_kinds(call, passes_as));
            if call.made_objects().iter().any(|(_, product)| product.release.is_some()) {
                owned.extend(made_kinds(call, passes_as));
            }
            called.insert(&call.function);
        }
    }
    let kept = calls.iter().zip(status).filter_map(|(call, status)| match status {
        Ok(round) => Some((call.clone(), round)),
        Err(why) => {
            skipped.insert(call.symbol.clone(), why);
            None
        }
    });
    kept.unzip()
}

/// Whether the call frees, takes or adds a reference to an object that it is given.
fn changes_ownership(call: &Call) -> bool {
    call.objects().iter().any(|(_, object)| !matches!(object.fate, Fate::Used | Fate::Disturbed | Fate::Kept(_)))
}
