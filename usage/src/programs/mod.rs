//! From recordings to programs: the calls of one run that have objects in common, as a driver would make them.
//!
//! Data passes between calls by value, so only objects tie calls together. A call that no driver can make is left out with
//! the calls on what it made, and the program goes on without them. Whether it is still what was recorded is for a replay
//! to show.

mod callbacks;
pub(crate) mod extras;
mod fetch;
mod loops;
mod manner;
mod memory;
mod miss;
mod replay;
mod routes;
mod seeds;
pub(crate) mod step;
mod things;

pub use miss::{Miss, Tally};
pub use replay::{Calls, Replayed};

use crate::seen::{Declared, Seen};
use fuzzwright_model::api::{Api, Form, Shape};
use fuzzwright_model::contract::{Contracts, Fate, FunctionContract, Holder, Role, Source};
use fuzzwright_model::usage::{BlockId, End, Event, FileUse, Place, Run, Through, Usage, Value};
use std::collections::{BTreeMap, HashMap};
use step::{Step, ThingId};
use things::Things;

#[derive(Clone)]
pub struct Program<'a> {
    pub(crate) steps: Vec<Step<'a>>,
    /// For each of its objects, how many of the run's steps there were when it was released.
    ends: BTreeMap<ThingId, usize>,
}

pub struct Programs<'a> {
    pub all: Vec<Program<'a>>,
    /// The calls that are in no program.
    pub tally: Tally,
}

pub(crate) struct Context<'a> {
    api: &'a Api,
    contracts: &'a Contracts,
    declared: Declared<'a>,
    /// The files behind the `FILE`s of the present run.
    streams: HashMap<BlockId, &'a FileUse>,
}

impl<'a> Context<'a> {
    fn stream(&self, block: BlockId) -> Option<&'a FileUse> {
        self.streams.get(&block).copied()
    }

    /// The next time that the library opens a file by this name.
    fn opened(&self, seen: Seen<'a>, path: &[u8]) -> Option<&'a FileUse> {
        let mut later = seen.run.events.iter().skip(seen.index).filter_map(Event::call).flat_map(|call| &call.files);
        later.find(|used| used.through == Through::Opened && used.file.path.as_bytes() == path)
    }
}

impl<'a> Programs<'a> {
    pub fn of(usages: &'a [Usage], api: &'a Api, contracts: &'a Contracts) -> Self {
        let mut context = Context { api, contracts, declared: Declared::new(api), streams: HashMap::new() };
        let params = || contracts.functions.values().flat_map(|known| known.params.values());
        let counts_references =
            params().any(|param| param.fate.as_ref().is_some_and(|fate| fate.value == Fate::Retained));
        let mut programs = Self { all: Vec::new(), tally: Tally::default() };
        for (usage, run) in usages.iter().flat_map(|usage| usage.runs.iter().map(move |run| (usage, run))) {
            let files = run.calls().flat_map(|call| &call.files);
            context.streams = files
                .filter_map(|used| if let Through::Stream(block) = used.through { Some((block, used)) } else { None })
                .collect();
            let things = follow(&context, usage, run, counts_references, &mut programs.tally);
            programs.all.extend(split(things));
        }
        programs
    }
}

fn follow<'a>(
    context: &Context<'a>,
    usage: &'a Usage,
    run: &'a Run,
    counts_references: bool,
    tally: &mut Tally,
) -> Things<'a> {
    let (mut things, unknown) = (Things::default(), FunctionContract::default());
    for (index, event) in run.events.iter().enumerate() {
        let call = match event {
            Event::Call(call) if call.end != End::Never => call,
            Event::Call(_) => continue,
            Event::Free(block) => {
                things.released(*block, "free");
                continue;
            }
        };
        if let Some(function) = context.declared.get(&call.symbol) {
            let seen = Seen { usage, run, call, function, index };
            let known = context.contracts.functions.get(&function.id).unwrap_or(&unknown);
            let counts = u64::from(seen.succeeded(Some(known)));
            let read = match made_by_driver(&mut things, seen, known) {
                Some(Some(beside)) => {
                    things.steps[beside].counts += counts;
                    continue;
                }
                Some(None) if known.stage.is_some() => {
                    tally.replayed += counts;
                    continue;
                }
                Some(None) => Err(Miss::LostObject),
                None => admit(seen, known).and_then(|()| {
                    fetch::arguments(context, &mut things, seen);
                    manner::read(context, &things, seen, known)
                }),
            };
            match read {
                Ok((step, effects)) => {
                    things.add(step, effects, counts_references);
                    continue;
                }
                Err(why) => tally.miss(why, &function.id, counts),
            }
            let left = call.after.iter().flat_map(|snapshot| &snapshot.pointers).map(|(_, value)| value);
            left.chain(seen.result()).filter_map(Value::place).for_each(|place| things.lose(place));
        }
        things.touched.extend(call.args.iter().filter_map(Value::place).map(step::Identity::At));
        call.freed.iter().for_each(|block| things.freed_by_library(*block, None));
    }
    things
}

/// For a call that a driver makes without being asked, the step that it goes with, if that is replayed: the release of plain
/// memory or of a C++ object. The library's set-up and shutdown go with none.
fn made_by_driver(things: &mut Things, seen: Seen, known: &FunctionContract) -> Option<Option<usize>> {
    let role = |name: &String| Some(&known.params.get(name)?.role.as_ref()?.value);
    let params = &seen.function.params;
    if matches!(seen.function.form, Form::Destructor { .. }) {
        return Some(seen.call.args.first().and_then(Value::place).and_then(|place| things.destructed(place)));
    }
    if known.stage.is_some() && known.returns.is_none() && params.iter().all(|param| seen.arg(param).place().is_none())
    {
        return Some(None);
    }
    let is_memory =
        |place: &Place| things.latest(&step::Identity::At(*place)).is_none_or(|id| things.kind(id).is_none());
    let is_loose = |name: &String| !matches!(role(name), Some(Role::Object(kind)) if kind != fuzzwright_model::contract::ALLOCATION);
    let loose = params.iter().filter(|param| {
        is_loose(&param.name)
            && param.ty.pointee().is_some_and(|to| !matches!(to.shape, Shape::Record(_) | Shape::Standard(_)))
    });
    let freed = loose
        .filter_map(|param| seen.arg(param).place())
        .filter(is_memory)
        .find(|place| seen.call.freed == [place.block]);
    let freed = freed.filter(|_| seen.function.returns.shape == Shape::Void)?;
    Some(things.released(freed.block, &seen.function.id))
}

fn admit(seen: Seen, known: &FunctionContract) -> Result<(), Miss> {
    // The recording shows what the variadic arguments are.
    let is_excluded = known.exclude.as_ref().is_some_and(|why| {
        !why.value.is_empty() && (why.source == Source::User || !extras::are_all_that_is_lacking(seen.function, known))
    });
    let is_kept = |name: &String| {
        known
            .params
            .get(name)
            .and_then(|param| param.fate.as_ref())
            .is_some_and(|fate| fate.value == Fate::Kept(Holder::Global))
    };
    let mut params = seen.function.params.iter();
    let installs = params.any(|param| is_kept(&param.name) && matches!(seen.arg(param), Value::Function { .. }));
    match () {
        () if !seen.matches() => Err(Miss::Changed),
        () if is_excluded => Err(Miss::Excluded),
        () if installs || known.once.as_ref().is_some_and(|once| once.value) => Err(Miss::GlobalState),
        () => Ok(()),
    }
}

/// Groups a run's steps by the objects that they share.
fn split(things: Things<'_>) -> Vec<Program<'_>> {
    let mut leaders: Vec<usize> = (0..things.steps.len()).collect();
    fn leader(leaders: &mut [usize], mut at: usize) -> usize {
        while leaders[at] != at {
            leaders[at] = leaders[leaders[at]];
            at = leaders[at];
        }
        at
    }
    for (at, step) in things.steps.iter().enumerate() {
        for (_, id) in step.uses.iter().chain(&step.twins) {
            let (one, other) = (leader(&mut leaders, at), leader(&mut leaders, things.all[*id].born.0));
            leaders[one.max(other)] = one.min(other);
        }
    }
    let mut programs: BTreeMap<usize, Program> = BTreeMap::new();
    for (at, step) in things.steps.into_iter().enumerate() {
        let empty = || Program { steps: Vec::new(), ends: BTreeMap::new() };
        let program = programs.entry(leader(&mut leaders, at)).or_insert_with(empty);
        program.ends.extend(step.makes.iter().filter_map(|(_, id)| Some((*id, things.all[*id].ended?))));
        program.steps.push(step);
    }
    programs.into_values().collect()
}

impl Program<'_> {
    /// How many of the library's counters the tests first hit in it.
    pub fn novelty(&self) -> u64 {
        self.steps.iter().map(|step| u64::from(step.seen.call.new_edges)).sum()
    }

    /// Counts its calls as missed.
    pub fn miss(&self, why: Miss, tally: &mut Tally) {
        self.steps.iter().for_each(|step| tally.miss(why, step.function(), step.counts));
    }
}
