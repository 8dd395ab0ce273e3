//! A schema, indexed to answer "which calls make this kind, and how long is the chain that leads to them?".
//!
//! Calls are named by their position in the schema, which is called their shape.

use crate::input::Layout;
use crate::schema::{ArgForm, CallShape, ObjectArg, ObjectKind, Schema};

/// The cost of a call whose objects nothing can make.
const UNREACHABLE: u32 = u32::MAX;
/// A borrowed product is often null, so it is worth this many more calls to get an owned one. A guess.
const BORROWED_COST: u32 = 3;

#[derive(Clone, Debug)]
pub struct Catalog {
    schema: Schema,
    /// Sorted by key.
    keys: Vec<(u32, usize)>,
    costs: Vec<u32>,
    /// By kind, cheapest first.
    makers: Vec<Vec<usize>>,
    /// By kind.
    users: Vec<Vec<usize>>,
}

impl Catalog {
    pub fn new(schema: Schema) -> Self {
        let mut keys: Vec<_> = schema.calls.iter().enumerate().map(|(shape, call)| (call.key, shape)).collect();
        keys.sort_unstable();
        keys.dedup_by_key(|&mut (key, _)| key);
        let kinds = schema.calls.iter().flat_map(|call| call.objects().map(|arg| arg.kind).chain(call.makes.clone()));
        let kinds = kinds.max().map_or(0, |kind| usize::from(kind) + 1);
        let (mut makers, mut users) = (vec![Vec::new(); kinds], vec![Vec::new(); kinds]);
        for (shape, call) in schema.calls.iter().enumerate() {
            call.makes.iter().for_each(|&kind| makers[usize::from(kind)].push(shape));
            call.objects().for_each(|arg| users[usize::from(arg.kind)].push(shape));
        }
        let costs = vec![UNREACHABLE; schema.calls.len()];
        let mut catalog = Self { schema, keys, costs, makers, users };
        catalog.settle_costs();
        let mut makers = std::mem::take(&mut catalog.makers);
        for list in &mut makers {
            list.retain(|&shape| catalog.is_reachable(shape));
            list.sort_by_key(|&shape| (catalog.product_cost(shape), std::cmp::Reverse(catalog.call(shape).reach)));
        }
        catalog.makers = makers;
        catalog
    }

    pub fn layout(&self) -> Layout {
        self.schema.layout
    }

    pub fn is_scripted(&self) -> bool {
        self.schema.is_scripted()
    }

    pub fn calls(&self) -> &[CallShape] {
        &self.schema.calls
    }

    pub fn call(&self, shape: usize) -> &CallShape {
        &self.schema.calls[shape]
    }

    pub fn shape_of(&self, key: u32) -> Option<usize> {
        self.keys.binary_search_by_key(&key, |&(key, _)| key).ok().map(|at| self.keys[at].1)
    }

    /// Whether some chain of calls provides all that this one needs.
    pub fn is_reachable(&self, shape: usize) -> bool {
        self.costs[shape] != UNREACHABLE
    }

    /// How long and how doubtful the best such chain is. Each link of it costs less than the next.
    pub fn cost(&self, shape: usize) -> u32 {
        self.costs[shape]
    }

    /// The calls whose product will do for this argument, cheapest first.
    pub fn makers(&self, arg: ObjectArg) -> impl Iterator<Item = usize> + Clone {
        let fits = move |&shape: &usize| !arg.consumed || self.call(shape).makes_owned;
        self.makers[usize::from(arg.kind)].iter().copied().filter(fits)
    }

    /// The calls that take an object of this kind.
    pub fn users(&self, kind: ObjectKind) -> &[usize] {
        &self.users[usize::from(kind)]
    }

    /// The calls of which one must come before this one.
    pub fn predecessors(&self, shape: usize) -> impl Iterator<Item = usize> + Clone {
        self.call(shape).after.iter().filter_map(|&key| self.shape_of(key))
    }

    fn product_cost(&self, shape: usize) -> u32 {
        self.costs[shape].saturating_add(if self.call(shape).makes_owned { 0 } else { BORROWED_COST })
    }

    fn settle_costs(&mut self) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for shape in 0..self.costs.len() {
                let call = self.call(shape);
                let objects = call.objects().filter(|arg| !arg.nullable);
                let objects = objects.map(|arg| self.makers(arg).map(|maker| self.product_cost(maker)).min());
                let earlier = self.predecessors(shape).map(|earlier| self.costs[earlier]).min();
                let needs = objects.chain((!call.after.is_empty()).then_some(earlier));
                let cost = needs.fold(own_cost(call), |sum, need| sum.saturating_add(need.unwrap_or(UNREACHABLE)));
                if cost < self.costs[shape] {
                    self.costs[shape] = cost;
                    changed = true;
                }
            }
        }
    }
}

/// One for the call, and more for each argument whose default, an empty string or NULL, is likely to make it fail.
fn own_cost(call: &CallShape) -> u32 {
    let doubts = call.args.iter().map(|arg| match arg.form {
        ArgForm::Bytes { document: true, .. } | ArgForm::Object { nullable: true, .. } => 2,
        ArgForm::Bytes { .. } => 1,
        _ => 0,
    });
    1 + doubts.sum::<u32>()
}
