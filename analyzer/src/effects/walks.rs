//! Pairs a pointer that moves through a loop with the numbers that end the loop.

use super::path::{ANY, Origin, Origins, Path, Root};
use super::program::{Arithmetic, Class, Instruction, Value};
use super::scan::Scan;
use super::summary::Pair;

impl Scan<'_> {
    /// Whether `value` is where an inner loop, stepping evenly, leaves the pointer of the outer loop at `outer`.
    fn is_inner_walk(&self, value: Value, outer: usize) -> bool {
        let function = self.flow.function;
        let mut pending = vec![value];
        for _ in 0..6 {
            let Some(next) = pending.pop() else { break };
            match function.definition(next) {
                Some(Instruction::Address { base, indices, .. }) if indices.is_empty() => pending.push(*base),
                Some(Instruction::Phi(incoming, _)) if next != Value::Result(outer as u32) => {
                    let steps = |value| match function.definition(value) {
                        Some(Instruction::Address { base, indices, .. }) => *base == next && indices.is_empty(),
                        _ => false,
                    };
                    if incoming.iter().any(|&(value, _)| steps(value)) {
                        return true;
                    }
                    pending.extend(incoming.iter().map(|&(value, _)| value));
                }
                _ => {}
            }
        }
        false
    }

    /// A pointer that moves on each turn of a loop is bounded by what bounds the loop's counters.
    pub fn walking_pointer(&mut self, at: usize, incoming: &[(Value, usize)]) {
        let (flow, this) = (self.flow, Value::Result(at as u32));
        let pointers = flow.of(this);
        let mut turns = incoming.iter().filter(|&&(_, from)| from >= self.block);
        let Some(&(next, _)) = turns.find(|(next, _)| flow.of(*next).iter().any(|origin| origin.offset == ANY)) else {
            return;
        };
        let (mut step, mut strides, mut value) = (0, Vec::new(), next);
        while let Some(Instruction::Address { base, offset, indices }) = flow.function.definition(value) {
            (step, value) = (offset.wrapping_add(step), *base);
            strides.extend(indices);
        }
        let is_stride = |(index, _): &(Value, u32)| flow.of(*index).only().is_some_and(|only| only.path.is_param());
        let jumps = !strides.iter().all(is_stride);
        strides.retain(is_stride);
        let unit = if value == this { step.unsigned_abs().clamp(1, 4096) as u32 } else { 1 };
        for &(stride, unit) in &strides {
            self.note_pairs(&pointers, &flow.of(stride), Pair::like(unit, false, true));
        }
        for phi in flow.function.blocks[self.block].code.clone() {
            let Instruction::Phi(incoming, Class::Int) = &flow.function.code[phi] else { continue };
            let counts_down = |&(value, _): &(Value, usize)| {
                matches!(
                    flow.function.definition(value),
                    Some(
                        Instruction::Binary(Arithmetic::Sub, ..)
                            | Instruction::Binary(Arithmetic::Add, _, Value::Int(..0))
                    )
                )
            };
            let by = incoming.iter().find_map(|&(value, from)| match flow.function.definition(value) {
                Some(Instruction::Binary(Arithmetic::Add, _, Value::Int(by))) if from >= self.block => Some(*by),
                _ => None,
            });
            let unit = (u64::from(unit) / by.map_or(u64::MAX, i64::unsigned_abs).max(1)).max(1) as u32;
            // A pointer that moves unevenly keeps step only with a count of what is left.
            let even = value == this && !jumps;
            let down = incoming.iter().any(counts_down);
            if by == Some(1) && self.is_inner_walk(value, at) {
                let rows = Origin::new(Path::new(Root::Counter(phi as u32))).into();
                self.note_pairs(&pointers, &rows, Pair::like(1, true, true));
            }
            if !(down || by.is_some()) || (!even && (!down || (jumps && by.is_some()))) {
                continue;
            }
            let mut numbers = Origins::from(Origin::new(Path::new(Root::Counter(phi as u32))));
            if incoming.iter().any(counts_down) {
                let starts = incoming.iter().filter(|&&(_, from)| from < self.block);
                starts.for_each(|&(start, _)| _ = numbers.add_all(flow.of(start).iter()));
            }
            self.note_pairs(&pointers, &numbers, Pair::like(unit, true, !strides.is_empty()));
        }
    }
}
