//! What a driver did with one input, rebuilt from the notes that its header left.
//!
//! A sequence driver's objects depend on what the library returned, so an input alone does not say which calls were made
//! on what. The trace does, and both reproducers and experiments start from it.

use crate::plan::*;
use fuzzwright_wire::input::arg_key;
use fuzzwright_wire::note::{self, Note};
use std::collections::BTreeMap;

// The tags that the driver header adds to those in `wire::note`.
const NUMBER: u32 = 4;
const BLOCK: u32 = 5;
const PICK: u32 = 6;
const MADE: u32 = 7;
const RELEASE: u32 = 9;
const BYTES: u32 = 10;
const LEFT: u32 = 11;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The calls that were made, without those that were skipped.
    pub calls: Vec<Executed>,
    /// Indexed by [`SlotId`].
    pub objects: Vec<Handle>,
    /// Whether the driver got as far as releasing what was left.
    pub cleaning: bool,
    /// The objects that a sequence driver began to release, in order.
    pub released: Vec<SlotId>,
}

#[derive(Clone, Debug)]
pub struct Executed {
    pub step: Step,
    pub operands: Operands,
    /// `None` if it never ended.
    pub ok: Option<bool>,
    /// Which of a sequence input's records it came from.
    pub record: usize,
    pub blocks: Vec<ArgBlock>,
    /// If it failed, the address that it left in each out-parameter, by key.
    pub left: BTreeMap<u16, u64>,
}

/// The values that a call decoded, by the key of their argument.
#[derive(Clone, Debug, Default)]
pub struct Operands {
    numbers: BTreeMap<u16, i64>,
    bytes: BTreeMap<u16, Vec<u8>>,
}

/// Memory that the driver built for an argument.
#[derive(Clone, Debug)]
pub struct ArgBlock {
    pub key: u16,
    pub address: u64,
    pub size: u64,
}

/// An object that the driver held.
#[derive(Clone, Debug)]
pub struct Handle {
    pub address: u64,
    /// An index into [`Trace::calls`].
    pub made_by: usize,
    /// The producer's argument, or [`RESULT`].
    pub through: String,
    pub product: Product,
}

impl Operands {
    pub fn new(numbers: BTreeMap<u16, i64>, bytes: BTreeMap<u16, Vec<u8>>) -> Self {
        Self { numbers, bytes }
    }

    pub fn number(&self, key: u16) -> Option<i64> {
        self.numbers.get(&key).copied()
    }

    pub fn bytes(&self, key: u16) -> Option<&[u8]> {
        self.bytes.get(&key).map(Vec::as_slice)
    }

    /// Whether the call was given what a getter gave for its own object.
    pub fn echoes(&self) -> bool {
        self.number(arg_key(ECHOES)) == Some(1)
    }
}

impl Trace {
    pub fn read(plan: &Plan, notes: &[Note]) -> Self {
        let mut reader =
            Reader { plan, trace: Self::default(), open: false, records: 0, position: None, slots: BTreeMap::new() };
        notes.iter().for_each(|note| reader.take(note));
        reader.trace
    }

    /// The call that was running when the driver stopped: between its rounds, or after it returned, it is still the last.
    pub fn running(&self) -> Option<usize> {
        let last = self.calls.len().checked_sub(1)?;
        (!self.cleaning || self.calls[last].ok.is_none()).then_some(last)
    }

    /// The last call in which an allocation was to fail, and which.
    pub fn injection(&self) -> Option<(&Executed, i64)> {
        let asked =
            self.calls.iter().filter_map(|executed| Some((executed, executed.operands.number(arg_key(FAILING))?)));
        asked.rev().find(|(_, count)| *count != 0)
    }

    /// The calls as a chain over one slot for each object.
    pub fn chain(&self, plan: &Plan) -> Chain {
        let slots = self.objects.iter().map(|handle| ChainSlot {
            name: slot_name(&plan.calls, &handle.product),
            product: handle.product.clone(),
            context: handle.product.context().and_then(|arg| self.calls[handle.made_by].step.uses.get(arg).copied()),
        });
        let steps = self.calls.iter().map(|executed| executed.step.clone()).collect();
        let mut chain = Chain { slots: slots.collect(), steps, ..Chain::default() };
        chain.order_cleanup(&plan.calls);
        let place = |slot: &SlotId| self.released.iter().position(|other| other == slot).unwrap_or(usize::MAX);
        chain.cleanup.sort_by_key(place);
        chain
    }
}

struct Reader<'a> {
    plan: &'a Plan,
    trace: Trace,
    /// Whether notes belong to the last of the trace's calls.
    open: bool,
    records: usize,
    /// The chain and step that an entry driver has reached.
    position: Option<(usize, usize)>,
    /// The object in each slot of that chain.
    slots: BTreeMap<SlotId, SlotId>,
}

impl Reader<'_> {
    fn take(&mut self, note: &Note) {
        if matches!(note.tag, note::CALL | note::CLEANUP) {
            self.trace.calls.pop_if(|last| last.ok.is_none());
            self.open = false;
        }
        match note.tag {
            note::CALL => return self.begin(note.key),
            note::CLEANUP => return self.end_chain(),
            RELEASE => return self.trace.released.extend(self.object(note.value)),
            _ => {}
        }
        let (key, picked, index) = (note.key as u16, self.object(note.value), self.trace.calls.len().wrapping_sub(1));
        let Some(executed) = self.trace.calls.last_mut().filter(|_| self.open) else { return };
        let call = self.plan.call(executed.step.call);
        match note.tag {
            note::RETURN => executed.ok = Some(note.value != 0),
            NUMBER => drop(executed.operands.numbers.insert(key, note.value as i64)),
            BYTES => drop(executed.operands.bytes.insert(key, note.bytes.clone())),
            BLOCK => executed.blocks.push(ArgBlock { key, address: note.address, size: note.size }),
            LEFT => drop(executed.left.insert(key, note.address)),
            PICK => {
                let arg = call.objects().into_iter().find(|(arg, _)| arg.key() == key);
                executed.step.uses.extend(arg.map(|(arg, _)| arg.name.clone()).zip(picked));
            }
            MADE => {
                let Some((name, product)) = call.made_objects().into_iter().find(|(name, _)| arg_key(name) == key)
                else {
                    return;
                };
                if note.address == 0 && !product.is_integer() {
                    return;
                }
                let id = SlotId(self.trace.objects.len());
                executed.step.makes.insert(name.to_owned(), id);
                let planned = self.position.and_then(|(chain, step)| self.plan.chains.get(chain)?.steps.get(step));
                self.slots.extend(planned.and_then(|step| Some((*step.makes.get(name)?, id))));
                let (through, product) = (name.to_owned(), product.clone());
                self.trace.objects.push(Handle { address: note.address, made_by: index, through, product });
            }
            _ => {}
        }
    }

    /// The header counts objects from 1, with 0 for NULL.
    fn object(&self, number: u64) -> Option<SlotId> {
        (1..=self.trace.objects.len() as u64).contains(&number).then(|| SlotId(number as usize - 1))
    }

    fn begin(&mut self, key: u32) {
        let id = self.plan.ids().find(|id| self.plan.call(*id).key() == key);
        let staged = id.is_some_and(|id| self.plan.is_stage(id));
        let record = self.records;
        // A sequence input may name a stage's key too, and the driver skips it.
        let in_input = !staged || (!self.trace.cleaning && self.trace.calls.len() >= self.plan.init.len());
        self.records += usize::from(in_input);
        let Some(call) = id else { return };
        let mut step = Step { call, when: When::Always, uses: BTreeMap::new(), makes: BTreeMap::new() };
        if self.plan.kind == DriverKind::Entry && !staged {
            let Some(planned) = self.advance(call) else { return };
            step.when = planned.when;
            step.uses.extend(planned.uses.iter().filter_map(|(arg, slot)| Some((arg.clone(), *self.slots.get(slot)?))));
            self.trace.cleaning = false;
        }
        let (operands, blocks, left) = Default::default();
        self.trace.calls.push(Executed { step, operands, ok: None, record, blocks, left });
        self.open = true;
    }

    /// Moves to the next step of the current chain that makes this call.
    fn advance(&mut self, call: CallId) -> Option<Step> {
        let (chain, at) = self.position.unwrap_or((0, usize::MAX));
        let steps = &self.plan.chains.get(chain)?.steps;
        let again = steps.get(at).is_some_and(|step| step.when == When::EachChunk);
        let from = if again { at } else { at.wrapping_add(1) };
        let found = from + steps[from.min(steps.len())..].iter().position(|step| step.call == call)?;
        self.position = Some((chain, found));
        Some(steps[found].clone())
    }

    fn end_chain(&mut self) {
        self.trace.cleaning = true;
        self.position = Some((self.position.map_or(0, |(chain, _)| chain) + 1, usize::MAX));
        self.slots.clear();
    }
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::ArgBlock as Block;
