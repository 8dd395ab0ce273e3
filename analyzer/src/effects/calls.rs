//! Carries a callee's summary over to its caller.

use super::glibc::plain_name;
use super::path::{ANY, Origin, Origins, Path, Root};
use super::program::{CallSite, Function, Instruction, Value};
use super::scan::Scan;
use super::summary::{ArgumentFacts, Assertion, Operand, Summary, Trait, Use, Uses, note};

/// Copies of fewer bytes than this are mostly of numbers.
const SMALLEST_COPIED_STRUCT: u32 = 24;

/// How many bytes of `pointer` a standard function touches, if the call gives it constant counts.
fn fixed_extent(call: &CallSite, summary: &Summary, pointer: Path) -> Option<u32> {
    let mut pairs = summary.pairs.iter().filter(|pair| pair.pointer == pointer).peekable();
    let unit = pairs.peek()?.unit;
    pairs.try_fold(unit, |bytes, pair| {
        let Root::Arg(index) = pair.number.root else { return None };
        bytes.checked_mul(call.args.get(index as usize)?.constant()?.try_into().ok()?)
    })
}

impl Scan<'_> {
    pub fn call(&mut self, at: usize, call: &CallSite) {
        let flow = self.flow;
        let direct = matches!(call.callee, Value::Function(_));
        if !direct {
            self.indirect_call(at, call);
        }
        for (callee, summary) in flow.callees(at) {
            if callee.blocks.is_empty() && self.standard_call(call, callee) {
                continue;
            }
            if direct || !summary.traits.has(Trait::NEVER_RETURNS) {
                self.carry_uses(at, call, callee, summary);
                self.carry_relations(at, call, callee, summary);
            }
            let mut dropped = Trait::NEVER_RETURNS;
            if !self.reach[self.block].certain || !direct {
                dropped |= Trait::BLOCKS;
            }
            self.traits |= summary.traits.without(dropped);
        }
    }

    fn indirect_call(&mut self, at: usize, call: &CallSite) {
        let flow = self.flow;
        // In C++, most blocks that cannot return are throwing or unwinding.
        let last = self.cfg.doomed[self.block] && (!flow.function.symbol.starts_with("_Z") || self.aborts(self.block));
        let called = if last { Use::CALLED_LAST } else { Use::CALLED };
        self.apply(&flow.of(call.callee), called | Use::UNCHECKED | Use::NEEDED, Uses::NONE);
        // A virtual call seems to reach the traps that stand in for what an abstract class cannot do.
        let is_handler = |(callee, summary): (&Function, &Summary)| {
            summary.traits.has(Trait::NEVER_RETURNS)
                && !callee.symbol.starts_with("_Z")
                && !callee.symbol.starts_with("__cxa")
        };
        if last || flow.callees(at).any(is_handler) {
            self.traits |= Trait::JUMPS;
        }
        if flow.targets(at).is_empty() {
            self.traits |= Trait::CHANGES;
        }
        call.args.iter().for_each(|&arg| self.mark(&flow.of(arg), Use::HANDED_BACK));
    }

    fn literal(&self, value: Value) -> Option<&[u8]> {
        let Value::Global(index, 0) = value else { return None };
        self.flow.context.program.globals[index as usize].text.as_deref()
    }

    /// Handles what depends on a standard function's constant arguments. Returns whether nothing is left to do.
    fn standard_call(&mut self, call: &CallSite, callee: &Function) -> bool {
        let flow = self.flow;
        let name = callee.symbol.strip_prefix("llvm.").and_then(|name| name.split('.').next());
        let path = Use::PATH | Use::STRING | Use::ALWAYS_STRING | Use::READ | Use::UNCHECKED;
        let writes = |mode: Value| self.literal(mode).is_some_and(|mode| !mode.starts_with(b"r"));
        match (name.unwrap_or(plain_name(&callee.symbol)), call.args.as_slice()) {
            (name @ ("memset" | "memcpy" | "memmove"), &[to, from, Value::Int(bytes), ..]) => {
                let done = Uses { extent: bytes.clamp(0, 1 << 30) as u32, ..Uses::default() };
                let needed = Use::UNCHECKED | Use::NEEDED;
                if name != "memset" {
                    self.apply(&flow.of(from), Use::READ | needed, &done);
                }
                let targets = flow.of(to);
                self.apply(&targets, Use::WRITE | Use::CLEARED | needed, &done);
                targets.iter().for_each(|target| self.note_cleared(target, done.extent));
                if name != "memset" && done.extent >= SMALLEST_COPIED_STRUCT {
                    // The copy shares whatever the original points to.
                    let whole = flow
                        .of(from)
                        .iter()
                        .filter(|source| source.is_exact() && source.path.is_param())
                        .map(Origin::derived)
                        .collect();
                    self.note_stores(&whole, &targets, ANY, true);
                }
                // The optimizer merges stores to neighbouring members into one of these.
                let place = if from == Value::Int(0) { Use::ZEROED } else { Use::ASSIGNED | Use::COMPUTED };
                let most = if targets.only().is_some_and(|only| only.path.is_param()) { 1024 } else { 64 };
                for offset in (0..done.extent as i32).step_by(8).filter(|_| done.extent <= most) {
                    self.apply_to_place(&targets, offset, place, &[]);
                }
            }
            ("memcmp" | "bcmp", &[a, b, Value::Int(bytes)]) => {
                let done = Uses { extent: bytes.clamp(0, 1 << 30) as u32, ..Uses::default() };
                [a, b].into_iter().for_each(|side| self.apply(&flow.of(side), Use::READ | Use::UNCHECKED, &done));
            }
            ("fopen", &[name, mode]) if writes(mode) => self.apply(&flow.of(name), path | Use::OUTPUT, Uses::NONE),
            ("open", &[name, Value::Int(flags), ..]) if flags & 3 == 1 => {
                self.apply(&flow.of(name), path | Use::OUTPUT, Uses::NONE);
            }
            ("fdopen", &[descriptor, mode]) => {
                let direction = if writes(mode) { Use::OUTPUT } else { Use::INPUT };
                self.mark(&flow.of(descriptor), Use::DESCRIPTOR | Use::CLOSED | direction);
            }
            (name, args) => {
                if name.ends_with("printf") && args.len() > callee.params as usize && callee.params > 0 {
                    let (named, rest) = args.split_at(callee.params as usize);
                    self.formatted(named[named.len() - 1], rest);
                }
                return false;
            }
        }
        true
    }

    /// Marks the arguments that a literal format prints with `%s` and no precision.
    fn formatted(&mut self, format: Value, args: &[Value]) {
        let Some(format) = self.literal(format).map(|text| String::from_utf8_lossy(text).replace("%%", "")) else {
            return;
        };
        let mut args = args.iter();
        for directive in format.split('%').skip(1) {
            let end = directive.find(|c: char| c.is_ascii_alphabetic() && !"hlzjtL".contains(c)).unwrap_or(0);
            let arg = args.nth(directive[..end].matches('*').count());
            if let Some(&arg) = arg.filter(|_| directive[end..].starts_with('s') && !directive[..end].contains('.')) {
                let string = Use::STRING | Use::ALWAYS_STRING | Use::READ | Use::INDEXED | Use::UNCHECKED;
                self.apply(&self.flow.of(arg), string, Uses::NONE);
            }
        }
    }

    /// Whether the block ends by branching on the result of the call at `at`.
    fn decides_branch(&self, at: usize) -> bool {
        let function = self.flow.function;
        let Instruction::Branch(condition) = function.terminator(self.block) else { return false };
        function.comparisons(*condition).iter().any(|test| function.uncast(test.left) == Value::Result(at as u32))
    }

    /// What must hold here for a callee's guard to hold, or `None` if the call's constants rule that out.
    fn guard_at(&self, call: &CallSite, needed: ArgumentFacts) -> Option<ArgumentFacts> {
        let mut guard = self.reach[self.block].guard;
        for (position, &arg) in call.args.iter().enumerate().take(16) {
            for (zero, _) in
                [(true, needed.zero), (false, needed.nonzero)].into_iter().filter(|(_, bits)| bits >> position & 1 == 1)
            {
                match self.flow.function.uncast(arg) {
                    Value::Int(constant) if (constant == 0) != zero => return None,
                    Value::Arg(index) => guard.learn(index, zero),
                    _ => {}
                }
            }
        }
        Some(guard)
    }

    fn carry_uses(&mut self, at: usize, call: &CallSite, callee: &Function, summary: &Summary) {
        let flow = self.flow;
        let checks = self.decides_branch(at);
        let mut holders = (None, Origins::default());
        let mut tested = Vec::new();
        let outer = self.reach[self.block].guard;
        for (path, uses) in &summary.uses {
            let mut flags = uses.flags;
            self.reach[self.block].guard = outer;
            if flow.targets(at).len() > 1 {
                flags = flags.without(Use::CERTAIN);
                // One target among many that frees its argument is more likely a wrong target than a destructor.
                let frees = |(_, other): &(&Function, &Summary)| other.of(*path).has(Use::FREED);
                if flags.has(Use::FREED) && 2 * flow.callees(at).filter(frees).count() < flow.targets(at).len() {
                    flags = flags.without(Use::FREEING);
                }
            }
            let fixed = callee
                .blocks
                .is_empty()
                .then(|| fixed_extent(call, summary, *path))
                .flatten()
                .map(|extent| Uses { extent, ..Uses::default() });
            if fixed.is_some() {
                flags = flags.without(Use::INDEXED);
            }
            let guard = if flags.has(Use::FREED) { self.guard_at(call, uses.freed_if) } else { Some(outer) };
            self.reach[self.block].guard = guard.unwrap_or(outer);
            if guard.is_none() {
                flags = flags.without(Use::FREEING);
            }
            let key = (path.root, path.depth.max(1), if path.depth > 1 { path.first } else { 0 });
            if holders.0 != Some(key) {
                holders = (Some(key), flow.holders(at, call, callee, *path));
            }
            if holders.1.is_empty() {
                continue;
            }
            if path.depth > 0 && flags.has(Use::PLACE) {
                self.apply_to_place(&holders.1, path.last, flags, &uses.assigned);
            }
            let mut loaded = (path.depth > 0).then(|| flow.load(&holders.1, path.last));
            // An argument that is put in a larger struct is usually freed from there only if a flag beside it says so.
            if flags.has(Use::FREED) && summary.of(Path::new(path.root)).extent > 8 {
                loaded = loaded
                    .map(|values| values.map(|value| Origin { loose: value.loose || value.path.is_param(), ..value }));
            }
            let values = loaded.as_ref().unwrap_or(&holders.1);
            self.apply(values, flags, fixed.as_ref().unwrap_or(uses));
            if checks && flags.has(Use::TESTED) && !flags.has(Use::UNCHECKED) {
                tested.extend(values.iter().filter(|value| value.is_exact()).map(|value| value.path));
            }
        }
        self.reach[self.block].guard = outer;
        tested.into_iter().for_each(|path| self.note_test(path));
    }

    fn carry_relations(&mut self, at: usize, call: &CallSite, callee: &Function, summary: &Summary) {
        let flow = self.flow;
        let resolve = |path| flow.resolve(at, call, callee, path);
        for pair in &summary.pairs {
            self.note_pairs(&resolve(pair.pointer), &resolve(pair.number), *pair);
        }
        for &(a, b) in &summary.related {
            self.relate(&resolve(a), &resolve(b));
            for end in [a, b].into_iter().filter(|end| end.depth == 0 && !summary.of(*end).has(Use::ACCESS)) {
                if let Root::Arg(index) = end.root
                    && let Some(&arg) = call.args.get(index as usize)
                {
                    self.note_end(arg);
                }
            }
        }
        for store in &summary.stores {
            let values = resolve(store.value);
            let values = if store.exact { values } else { values.map(|value| value.derived()) };
            let holders = flow.holders(at, call, callee, store.place);
            self.note_stores(&values, &holders, store.place.last, store.pointer);
            let is_new = |value: Origin| matches!(value.path.root, Root::Fresh(..)) && value.path.depth == 0;
            if store.pointer && values.iter().any(is_new) {
                self.apply_to_place(&holders, store.place.last, Use::ALLOCATED, &[]);
            }
        }
        let (reach, direct) = (self.reach[self.block], matches!(call.callee, Value::Function(_)));
        for assertion in summary.assertions.iter().filter(|assertion| reach.certain || (!assertion.aborts && direct)) {
            let operand = |operand| match operand {
                Operand::Value(path, offset) => {
                    let only = resolve(path).only()?.plus(offset.into());
                    let decided =
                        matches!(only.path.root, Root::Arg(index @ 0..64) if reach.decided_by >> index & 1 == 1);
                    let near = reach.certain || only.path.depth == 0 || self.cfg.follows(self.block, 0);
                    Operand::of(only).filter(|_| near && !(decided && assertion.aborts))
                }
                constant => Some(constant),
            };
            if let (Some(left), Some(right)) = (operand(assertion.left), operand(assertion.right)) {
                note(&mut self.assertions, Assertion { left, right, ..*assertion });
            }
        }
    }
}
