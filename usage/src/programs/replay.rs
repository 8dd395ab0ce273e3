//! Programs as inputs of the driver of recorded programs, and what a run of one shows.

use super::step::{Step, ThingId, find};
use super::{Miss, Program, Programs, Tally};
use fuzzwright_model::plan::{self, Plan};
use fuzzwright_model::script::{self, Manner, SLOTS};
use fuzzwright_model::trace::Trace;
use fuzzwright_wire::input::{self, Input, arg_key, number_bytes};
use fuzzwright_wire::message::MAX_INPUT;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// A driver can hold 4,096 blocks for one input, and a process may have few files open.
const MAX_BLOCKS: usize = 3800;
const BLOCKS_FOR_A_FILE: usize = 16;
const MAX_STEPS: usize = 3000;
/// Leaves room for the expected results, and for data to grow.
const MAX_BYTES: usize = MAX_INPUT / 16 * 13;
/// An index that leads from any block to memory that is not in use.
const WILD: i64 = 1_000_003;
const AFTERMATH: usize = 8;
const NEVER_RELEASED: usize = 0xffff;

type Planned<'p> = Result<&'p plan::Call, Miss>;

/// The call for each manner.
pub struct Calls<'p> {
    /// By function.
    known: HashMap<&'p str, Vec<(&'p Manner, Planned<'p>)>>,
}

impl<'p> Calls<'p> {
    /// `labels` has each manner's label in `plan`, if it could be planned. A call that has since left does not compile.
    pub fn new(manners: &'p [Manner], labels: &[Result<String, String>], plan: &'p Plan) -> Self {
        let calls: HashMap<_, _> = plan.calls.iter().map(|call| (&call.label, call)).collect();
        let mut known: HashMap<_, Vec<_>> = HashMap::new();
        for (manner, label) in manners.iter().zip(labels) {
            let call = label
                .as_ref()
                .map_err(|_| Miss::NoPlan)
                .and_then(|label| calls.get(label).copied().ok_or(Miss::DoesNotCompile));
            known.entry(manner.function.as_str()).or_default().push((manner, call));
        }
        Self { known }
    }

    pub(super) fn of(&self, step: &Step) -> Planned<'p> {
        let mut all = self.known.get(step.function()).into_iter().flatten();
        all.find(|(manner, _)| **manner == step.manner).map_or(Err(Miss::NoPlan), |(_, call)| *call)
    }
}

impl Programs<'_> {
    /// Each distinct manner.
    pub fn manners(&self) -> Vec<Manner> {
        let mut known: BTreeMap<&str, Vec<&Manner>> = BTreeMap::new();
        for step in self.all.iter().flat_map(|program| &program.steps) {
            let others = known.entry(step.function()).or_default();
            others.extend((!others.contains(&&step.manner)).then_some(&step.manner));
        }
        known.into_values().flatten().cloned().collect()
    }
}

/// How far a run of a program went as it was recorded.
#[derive(Clone, Debug, Default)]
pub struct Replayed {
    /// The steps before the first that did not end as it had.
    pub steps: usize,
    /// The results that are as they were, by step and name.
    agreed: Vec<(usize, String, i64)>,
    /// The steps that gave another.
    differing: BTreeSet<usize>,
}

impl<'a> Program<'a> {
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Leaves out the steps that have no call, those that need what these make, and those that an input has no room for.
    pub fn fit(&mut self, calls: &Calls, tally: &mut Tally) {
        let (mut made, mut blocks, mut bytes, mut steps, mut has_gap) = (BTreeSet::new(), 0, 0, 0, false);
        self.steps.retain_mut(|step| {
            let fits = calls.of(step).and_then(|call| {
                let has = |(arg, _): &(&plan::Arg, _)| find(&step.uses, &arg.name).is_some_and(|id| made.contains(id));
                call.objects().iter().all(has).then_some(call).ok_or(Miss::LostObject)
            });
            let fits = fits.and_then(|call| {
                let weight = |arg: &&plan::Arg| match arg.value {
                    plan::Value::File { .. } => BLOCKS_FOR_A_FILE,
                    plan::Value::Number(_) | plan::Value::Object(_) | plan::Value::Out(_) | plan::Value::Fixed(_) => 0,
                    _ => 1,
                };
                steps += 1;
                blocks += call.all_args().iter().map(weight).sum::<usize>();
                bytes += step.record(call).args.iter().map(|arg| arg.bytes.len() + 16).sum::<usize>();
                let has_room =
                    steps <= MAX_STEPS && blocks <= MAX_BLOCKS && made.len() + 16 < SLOTS && bytes <= MAX_BYTES;
                has_room.then_some(call).ok_or(if steps == 1 { Miss::TooLarge } else { Miss::TooLong })
            });
            match fits {
                Ok(call) => {
                    let products = call.made_objects();
                    step.twins.retain(|(_, id)| made.contains(id));
                    step.makes.retain(|(name, _)| products.iter().any(|(product, _)| product == name));
                    made.extend(step.makes.iter().map(|(_, id)| *id));
                }
                Err(why) => tally.miss(why, step.function(), step.counts),
            }
            has_gap |= fits.is_err();
            step.follows_a_gap |= has_gap;
            fits.is_ok()
        });
    }

    /// Leaves out one step, and those that need what it makes.
    pub fn leave_out(&mut self, at: usize, why: Miss, calls: &Calls, tally: &mut Tally) {
        let step = self.steps.remove(at);
        tally.miss(why, step.function(), step.counts);
        self.steps[at..].iter_mut().for_each(|later| later.follows_a_gap = true);
        self.fit(calls, tally);
    }

    /// The test and the line that a step comes from, and its function.
    pub fn place_of(&self, at: usize) -> String {
        let Step { seen, .. } = &self.steps[at];
        format!("{} at {}, call {} of {}, {}", seen.run.program, seen.call.site, at + 1, self.len(), seen.function.id)
    }

    /// Those of its first steps that pass an object and integers but no memory: the object's kind, the function and the place.
    pub fn numbered_steps<'p>(&self, calls: &Calls<'p>, steps: usize) -> Vec<(&'p str, &'p str, usize)> {
        let numbered = self.steps[..steps].iter().enumerate().filter_map(|(at, step)| {
            let call = calls.of(step).ok().filter(|call| {
                integers(call).next().is_some() && call.all_args().iter().all(|arg| arg.content().is_none())
            })?;
            Some((call.objects().first()?.1.kind.as_str(), call.function.as_str(), at))
        });
        numbered.collect()
    }

    /// An input in which one step's integers are far from any that was recorded. A few more steps follow, to show the harm.
    pub fn with_wild_numbers(&self, calls: &Calls, at: usize, steps: usize) -> Input {
        let mut input = self.input(calls, steps.min(at + AFTERMATH), None);
        for arg in calls.of(&self.steps[at]).into_iter().flat_map(integers) {
            input.calls[at].set(arg.key(), number_bytes(WILD));
        }
        input
    }

    /// The input for its first `steps`, which must have been fitted. It expects the results that a replay `agreed` on.
    pub fn input(&self, calls: &Calls, steps: usize, agreed: Option<&Replayed>) -> Input {
        let turns: BTreeSet<usize> = self.ends.values().copied().collect();
        let turns: HashMap<usize, usize> = turns.into_iter().zip(0..).collect();
        let (mut slots, mut used): (HashMap<ThingId, usize>, _) = Default::default();
        let mut records = Vec::new();
        for (step, call) in self.steps[..steps].iter().filter_map(|step| Some((step, calls.of(step).ok()?))) {
            let mut record = step.record(call);
            let mut set = |name: &str, number: usize| record.set(arg_key(name), number_bytes(number as i64));
            for (arg, _) in call.objects() {
                set(&arg.name, find(&step.uses, &arg.name).and_then(|id| slots.get(id)).copied().unwrap_or(SLOTS - 1));
            }
            for (name, _) in call.made_objects() {
                if let Some(twin) = find(&step.twins, name).and_then(|id| slots.get(id)) {
                    set(&script::twin_of(name), *twin);
                }
                // What the recorded call did not make ends the program, so all such things can share a few slots.
                let id = find(&step.makes, name);
                let slot: usize = if id.is_some() {
                    used
                } else {
                    used + 8 + call.args.iter().position(|arg| arg.name == name).unwrap_or(7) % 8
                };
                let turn = id.and_then(|id| turns.get(self.ends.get(id)?)).map_or(NEVER_RELEASED, |turn| *turn);
                set(&script::slot_of(name), slot | turn.min(NEVER_RELEASED) << 16);
                slots.extend(id.map(|id| (*id, slot)));
                used += usize::from(id.is_some());
            }
            let data: Vec<u8> = step.data_of(call).flat_map(|arg| arg.key().to_le_bytes()).collect();
            record.args.extend((!data.is_empty()).then(|| input::Arg { key: arg_key(script::VARIES), bytes: data }));
            record
                .args
                .extend((!step.ok).then(|| input::Arg { key: arg_key(script::OUTCOME), bytes: number_bytes(-1) }));
            records.push(record);
        }
        for (at, name, value) in agreed.into_iter().flat_map(|replayed| &replayed.agreed) {
            if let Some(record) = records.get_mut(*at) {
                record.set(arg_key(&script::value_of(name)), number_bytes(*value));
            }
        }
        Input { document: Vec::new(), calls: records }
    }

    /// Compares a run of its first steps with the recording.
    pub fn compare(&self, plan: &Plan, trace: &Trace) -> Replayed {
        let mut replayed = Replayed::default();
        let made = trace.calls.iter().filter(|executed| !plan.is_stage(executed.step.call));
        for (at, (step, executed)) in self.steps.iter().zip(made).enumerate() {
            if executed.ok != Some(step.ok) {
                break;
            }
            for (name, _) in plan.call(executed.step.call).answers() {
                let got = executed.operands.number(arg_key(&script::value_of(name)));
                match got.zip(find(&step.answers, name)) {
                    Some((got, recorded)) if is_same(got, *recorded) => {
                        replayed.agreed.push((at, name.to_owned(), got))
                    }
                    Some(_) if name == plan::RESULT => _ = replayed.differing.insert(at),
                    _ => {}
                }
            }
            replayed.steps = at + 1;
        }
        replayed
    }

    pub fn recorded(&self, replayed: &Replayed) -> script::Recorded {
        let origin = self.steps.first().map(|step| format!("{} at {}", step.seen.run.program, step.seen.call.site));
        let is_whole =
            replayed.differing.is_empty() && !self.steps[..replayed.steps].iter().any(|step| step.follows_a_gap);
        script::Recorded { origin: origin.unwrap_or_default(), is_whole }
    }

    /// Counts its calls, when the step after those that were replayed went wrong in this way.
    pub fn count(&self, replayed: &Replayed, why: Miss, tally: &mut Tally) {
        for (at, step) in self.steps.iter().enumerate() {
            match at.cmp(&replayed.steps) {
                std::cmp::Ordering::Less if !replayed.differing.contains(&at) => tally.replayed += step.counts,
                std::cmp::Ordering::Less => tally.miss(Miss::Differs, step.function(), step.counts),
                std::cmp::Ordering::Greater if matches!(why, Miss::Fails | Miss::Differs) => {
                    tally.miss(Miss::CutOff, self.steps[replayed.steps].function(), step.counts);
                }
                _ => tally.miss(why, step.function(), step.counts),
            }
        }
    }

    /// The label of each of its first steps' calls, with the arguments that are data.
    pub fn data<'p>(&self, calls: &Calls<'p>, steps: usize) -> Vec<(&'p str, Vec<String>)> {
        let made = self.steps[..steps].iter().filter_map(|step| Some((step, calls.of(step).ok()?)));
        made.map(|(step, call)| (call.label.as_str(), step.data_of(call).map(|arg| arg.name.clone()).collect()))
            .collect()
    }
}

impl Step<'_> {
    pub(super) fn data_of<'c>(&self, call: &'c plan::Call) -> impl Iterator<Item = &'c plan::Arg> {
        let is_streamed = |arg: &plan::Arg| find(&self.blocks, &arg.name).is_none();
        call.all_args()
            .into_iter()
            .filter(move |arg| self.bytes_for(arg).is_some() && (self.data.contains(&arg.name) || is_streamed(arg)))
    }
}

fn integers(call: &plan::Call) -> impl Iterator<Item = &plan::Arg> {
    call.args.iter().filter(|arg| matches!(arg.value, plan::Value::Number(plan::Number::Any { .. })))
}

/// A driver's variable may be wider than the test's was, so what lay beside that is left out of the comparison.
fn is_same(got: i64, recorded: i64) -> bool {
    got == recorded
        || [8, 16, 32].iter().any(|bits| {
            got >> bits == 0
                && (got ^ recorded) << (64 - bits) == 0
                && recorded >> bits != 0
                && !(0..1 << 32).contains(&recorded)
        })
}
