//! Visits the ids in a run, and moves a run into a usage with only the blocks and bytes that it still uses.

use fuzzwright_model::usage::*;
use std::collections::HashMap;

pub enum Id<'a> {
    Block(&'a mut BlockId),
    Bytes(&'a mut BytesId),
}

pub fn each_id(event: &mut Event, visit: &mut dyn FnMut(Id)) {
    match event {
        Event::Call(call) => each_id_of_call(call, visit),
        Event::Free(block) => visit(Id::Block(block)),
    }
}

fn each_id_of_call(call: &mut Call, visit: &mut dyn FnMut(Id)) {
    let results = if let End::Returned(values) = &mut call.end { &mut values[..] } else { &mut [] };
    let mut values: Vec<&mut Value> = call.args.iter_mut().chain(results).collect();
    for snapshot in call.before.iter_mut().chain(&mut call.after) {
        visit(Id::Block(&mut snapshot.block));
        visit(Id::Bytes(&mut snapshot.bytes));
        values.extend(snapshot.pointers.iter_mut().map(|(_, value)| value));
    }
    for value in values {
        if let Value::Pointer(place) = value {
            visit(Id::Block(&mut place.block));
        }
    }
    for used in &mut call.files {
        used.file.bytes.iter_mut().for_each(|bytes| visit(Id::Bytes(bytes)));
        if let Through::Stream(block) = &mut used.through {
            visit(Id::Block(block));
        }
    }
    call.freed.iter_mut().for_each(|block| visit(Id::Block(block)));
    call.callbacks.iter_mut().for_each(|callback| each_id_of_call(callback, visit));
    call.events.iter_mut().for_each(|event| each_id(event, visit));
}

/// Runs that share one table of bytes.
#[derive(Default)]
pub struct Store {
    pub runs: Vec<Run>,
    pub bytes: Vec<Vec<u8>>,
    by_digest: HashMap<[u8; 20], BytesId>,
}

impl Store {
    /// `bytes` is the table that the run's ids are for.
    pub fn add(&mut self, mut run: Run, bytes: &[Vec<u8>]) {
        let mut moved = vec![None; bytes.len()];
        let mut adopt = |id: &mut BytesId| {
            *id = *moved[id.0 as usize].get_or_insert_with(|| self.intern(&bytes[id.0 as usize]));
        };
        run.files.iter_mut().filter_map(|file| file.bytes.as_mut()).for_each(&mut adopt);

        let old = std::mem::take(&mut run.blocks);
        let mut numbers = vec![None; old.len()];
        let mut number = |id: &mut BlockId, blocks: &mut Vec<Block>| {
            *id = *numbers[id.0 as usize].get_or_insert_with(|| {
                blocks.push(old[id.0 as usize].clone());
                BlockId(blocks.len() as u32 - 1)
            });
        };
        for event in &mut run.events {
            each_id(event, &mut |id| match id {
                Id::Block(id) => number(id, &mut run.blocks),
                Id::Bytes(id) => adopt(id),
            });
        }
        let mut next = 0;
        while let Some(block) = run.blocks.get(next) {
            if let Some(mut place) = block.found_at {
                number(&mut place.block, &mut run.blocks);
                run.blocks[next].found_at = Some(place);
            }
            next += 1;
        }
        self.runs.push(run);
    }

    fn intern(&mut self, bytes: &[u8]) -> BytesId {
        *self.by_digest.entry(sha1_smol::Sha1::from(bytes).digest().bytes()).or_insert_with(|| {
            self.bytes.push(bytes.into());
            BytesId(self.bytes.len() as u32 - 1)
        })
    }
}
