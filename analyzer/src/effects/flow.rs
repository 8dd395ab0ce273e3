//! Works out the [`Origins`] of every value in one function.
//!
//! Memory that the function allocates, on the stack or the heap, is followed without regard to order: a load gives
//! everything that is ever stored there. Memory that the caller owns is not followed, but named by its path.

use super::path::{ANY, CALL, Map, Origin, Origins, Path, Root};
use super::program::{Arithmetic, CallSite, Class, Function, Instruction, MemoryAccess, Value};
use super::summary::Summary;
use super::{Context, FieldPlace};

/// Loops nested more deeply than this lose some origins.
const MAX_PASSES: usize = 5;

pub struct Flow<'a> {
    pub context: &'a Context<'a>,
    pub function: &'a Function,
    targets: &'a Map<usize, Vec<u32>>,
    values: Vec<Origins>,
    contents: Map<(Root, i32), Origins>,
    grew: bool,
}

fn is_private(path: Path) -> bool {
    path.depth == 0 && matches!(path.root, Root::Local(_) | Root::Fresh(..))
}

impl<'a> Flow<'a> {
    pub fn new(context: &'a Context<'a>, index: usize) -> Self {
        let function = &context.program.functions[index];
        let (values, targets) = (vec![Origins::default(); function.code.len()], &context.targets[index]);
        let mut flow = Self { context, function, targets, values, contents: Map::default(), grew: true };
        let loops = function.blocks.iter().enumerate().any(|(at, block)| block.successors.iter().any(|&to| to <= at));
        for _ in 0..MAX_PASSES {
            flow.grew = false;
            for (block, found) in function.blocks.iter().enumerate() {
                for at in found.code.clone() {
                    let origins = flow.evaluate(block, at);
                    flow.grew |= flow.values[at].add_all(origins.iter());
                }
            }
            if !flow.grew || (!loops && flow.contents.is_empty()) {
                break;
            }
        }
        flow
    }

    pub fn of(&self, value: Value) -> Origins {
        match value {
            Value::Result(index) => self.values[index as usize].clone(),
            Value::Arg(index) => Origin::new(Path::arg(index)).into(),
            Value::Global(index, offset) => Origin::new(Path::new(Root::Global(index))).plus(offset.into()).into(),
            Value::Function(index) => Origin::new(Path::new(Root::Code(index))).into(),
            Value::Int(_) | Value::Unknown => Origins::default(),
        }
    }

    /// The functions that the call at instruction `at` may reach.
    pub fn targets(&self, at: usize) -> &'a [u32] {
        self.targets.get(&at).map_or(&[], Vec::as_slice)
    }

    pub fn callees(&self, at: usize) -> impl Iterator<Item = (&'a Function, &'a Summary)> + use<'a> {
        let context = self.context;
        let callee = |&index: &u32| (&context.program.functions[index as usize], &context.summaries[index as usize]);
        self.targets(at).iter().map(callee)
    }

    /// The number of the [`Root::Field`] that an access touches.
    pub fn field(&self, access: &MemoryAccess) -> Option<u32> {
        self.context.fields.get(&FieldPlace::of(access)?).copied()
    }

    /// What may be found `step` bytes past any of `holders`.
    pub fn load(&self, holders: &Origins, step: i32) -> Origins {
        let mut found = Origins::default();
        for holder in holders.iter() {
            let place = holder.place(step);
            if is_private(holder.path) {
                let loose = holder.loose || matches!(place.root, Root::Fresh(..));
                for offset in [place.first, ANY] {
                    let held = self.contents.get(&(place.root, offset)).into_iter().flat_map(Origins::iter);
                    found.add_all(held.map(|origin| Origin { loose: loose || origin.loose, ..origin }));
                }
            }
            let named = match place.root {
                Root::Arg(_) | Root::Fresh(..) => true,
                Root::Global(index) => !self.context.program.globals[index as usize].constant,
                Root::Field(_) => step == CALL && holder.path.depth == 0,
                _ => false,
            };
            if named {
                found.add(Origin { loose: holder.loose, ..Origin::new(place) });
            }
        }
        found
    }

    /// What a callee's root is in this function.
    fn root(&self, at: usize, call: &CallSite, callee: &Function, root: Root) -> Origins {
        match root {
            Root::Arg(index) if index < callee.params => {
                call.args.get(index as usize).map(|&arg| self.of(arg)).unwrap_or_default()
            }
            Root::Result => Origin::new(Path::new(Root::Fresh(at as u32, 0))).into(),
            Root::Fresh(_, which) => Origin::new(Path::new(Root::Fresh(at as u32, which + 1))).into(),
            Root::Global(_) | Root::Code(_) => Origin::new(Path::new(root)).into(),
            _ => Origins::default(),
        }
    }

    /// The pointers from which the last step of a callee's path is taken.
    pub fn holders(&self, at: usize, call: &CallSite, callee: &Function, path: Path) -> Origins {
        let steps = path.steps().take(usize::from(path.depth.saturating_sub(1)));
        steps.fold(self.root(at, call, callee, path.root), |holders, step| self.load(&holders, step))
    }

    /// What a callee's path is in this function.
    pub fn resolve(&self, at: usize, call: &CallSite, callee: &Function, path: Path) -> Origins {
        let holders = self.holders(at, call, callee, path);
        if path.depth == 0 { holders } else { self.load(&holders, path.last) }
    }

    fn store(&mut self, holders: &Origins, step: i32, values: &Origins) {
        for holder in holders.iter().filter(|holder| is_private(holder.path) && !values.is_empty()) {
            let place = holder.place(step);
            let values = values.iter().filter(|value| !matches!(value.path.root, Root::Field(_) | Root::Counter(_)));
            self.grew |= self.contents.entry((place.root, place.first)).or_default().add_all(values);
        }
    }

    fn evaluate(&mut self, block: usize, at: usize) -> Origins {
        match &self.function.code[at] {
            Instruction::Local => Origin::new(Path::new(Root::Local(at as u32))).into(),
            Instruction::Load(access) | Instruction::Adjust(access, _) => {
                let mut loaded = self.load(&self.of(access.address), 0);
                loaded.add_all(self.field(access).map(|field| Origin::new(Path::new(Root::Field(field)))));
                loaded
            }
            Instruction::Store(access, value) => {
                self.store(&self.of(access.address), 0, &self.of(*value));
                Origins::default()
            }
            Instruction::Address { base, offset, indices } => {
                self.of(*base).map(|origin| if indices.is_empty() { origin.plus(*offset) } else { origin.derived() })
            }
            Instruction::Cast { value, .. } => self.of(*value),
            Instruction::LowBit(value) => self.of(*value).map(Origin::derived),
            Instruction::Binary(kind, left, right) => self.arithmetic(*kind, *left, *right),
            Instruction::Phi(incoming, class) => {
                let mut found = Origins::default();
                if *class == Class::Int && incoming.iter().any(|&(_, from)| from >= block) {
                    found.add(Origin::new(Path::new(Root::Counter(at as u32))));
                }
                incoming.iter().for_each(|&(value, _)| _ = found.add_all(self.of(value).iter()));
                found
            }
            Instruction::Select { yes, no, .. } => self.of(*yes).iter().chain(self.of(*no).iter()).collect(),
            Instruction::Call(call) => self.call(at, call),
            _ => Origins::default(),
        }
    }

    fn arithmetic(&self, kind: Arithmetic, left: Value, right: Value) -> Origins {
        let (first, second) = (self.of(left), self.of(right));
        let both = first.iter().chain(second.iter());
        match (kind, right) {
            (Arithmetic::Add, Value::Int(by)) => first.map(|origin| origin.plus(by)),
            (Arithmetic::Sub, Value::Int(by)) => first.map(|origin| origin.plus(by.wrapping_neg())),
            // How the optimizer writes a truncation followed by an extension.
            (Arithmetic::And, Value::Int(0x7fff_ffff | 0xffff_ffff)) => first.clone(),
            (Arithmetic::Mul, Value::Int(by)) => first.map(|origin| origin.times(by.try_into().unwrap_or(1))),
            (Arithmetic::ShiftLeft, Value::Int(by @ 0..=8)) => first.map(|origin| origin.times(1 << by)),
            (Arithmetic::Div, Value::Int(by @ 1..)) => first.map(|origin| origin.divided(by)),
            (Arithmetic::ShiftRight, Value::Int(by @ 0..=32)) => first.map(|origin| origin.divided(1 << by)),
            (Arithmetic::Mul, _) => both.map(|origin| Origin { factor: true, ..origin.derived() }).collect(),
            (Arithmetic::Remainder, _) => second.map(Origin::derived),
            _ => both.map(Origin::derived).collect(),
        }
    }

    fn call(&mut self, at: usize, call: &CallSite) -> Origins {
        let mut result = Origins::default();
        match call.callee {
            Value::Function(_) => {}
            callee if call.returns == Class::Int => result = self.load(&self.of(callee), CALL),
            // An allocator that only the caller supplies.
            _ if call.like_allocator && self.targets(at).is_empty() => {
                result = Origin::new(Path::new(Root::Fresh(at as u32, 0))).into()
            }
            _ => {}
        }
        for (callee, summary) in self.callees(at) {
            if let ("llvm.va_start.p0", &[list]) = (callee.symbol.as_str(), call.args.as_slice()) {
                // The list points at the arguments on the stack and at those saved from registers.
                let rest = Origin::new(Path::arg(self.function.params)).derived().into();
                [8, 16].into_iter().for_each(|area| self.store(&self.of(list), area, &rest));
            }
            for store in summary.stores.iter().filter(|store| store.place.depth <= 2) {
                let holders = self.holders(at, call, callee, store.place);
                if holders.iter().any(|holder| is_private(holder.path)) {
                    let values = self.resolve(at, call, callee, store.value);
                    let values = if store.exact { values } else { values.map(Origin::derived) };
                    self.store(&holders, store.place.last, &values);
                }
            }
            for returned in summary.returns.origins.iter() {
                result.add_all(self.resolve(at, call, callee, returned.path).iter().map(|origin| Origin {
                    offset: origin.plus(returned.offset.into()).offset,
                    scale: origin.times(returned.scale).scale,
                    factor: origin.factor || returned.factor,
                    loose: origin.loose || returned.loose,
                    path: origin.path,
                }));
            }
        }
        result
    }
}
