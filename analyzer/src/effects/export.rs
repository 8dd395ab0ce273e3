//! Turns what a scan saw into a summary, in terms that callers can name and of a bounded size.

use super::path::{Map, Origin, Path, Root};
use super::scan::Scan;
use super::summary::{Pair, Store, Summary, Use, Uses};

/// These bound the cost of a call, and so keep the whole analysis linear. The shallowest entries are kept.
const MAX_DEEP_USES: usize = 96;
/// For each argument. Without it, a chain of calls that each advance a pointer names one more byte at every step.
const MAX_MEMBERS: usize = 384;
const MAX_GLOBAL_USES: usize = 48;
const MAX_STORES: usize = 64;
const MAX_PAIRS: usize = 48;

/// What is worth knowing about something two or more loads away.
const DEEP_FLAGS: Use = Use::FREED
    .with(Use::ALLOCATED)
    .with(Use::CHANGED)
    .with(Use::STRING)
    .with(Use::INCREMENTED)
    .with(Use::CLOSED)
    .with(Use::CALLED_LAST)
    .with(Use::FATAL_DEFAULT);

/// Where callers can find each block that the function allocated.
struct Anchors(Map<Root, Path>);

impl Anchors {
    fn new(returned: impl Iterator<Item = Origin>, stores: &[Store], uses: &Map<Path, Uses>) -> Self {
        let fresh = |path: &Path| matches!(path.root, Root::Fresh(..)) && path.depth == 0;
        let mut anchors =
            Self(returned.map(|origin| origin.path).filter(fresh).map(|path| (path.root, Path::RESULT)).collect());
        for _ in 0..3 {
            for store in stores.iter().filter(|store| fresh(&store.value)) {
                // A global left pointing at a block that is then freed, as an error log may be, does not hold it.
                let freed = uses.get(&store.value).is_some_and(|uses| uses.has(Use::FREED));
                let holds = |place: &Path| {
                    !(freed && matches!(place.root, Root::Global(_)) && place.depth == 1 && place.first > 0)
                };
                if let Some(place) = anchors.name(store.place).filter(holds) {
                    anchors.0.entry(store.value.root).or_insert(place);
                }
            }
        }
        anchors
    }

    fn name(&self, path: Path) -> Option<Path> {
        match path.root {
            Root::Arg(_) | Root::Global(_) => Some(path),
            Root::Fresh(..) => self.0.get(&path.root).map(|anchor| path.under(*anchor)),
            _ => None,
        }
    }

    /// As `name`, for a value that is stored at `place`.
    fn value(&self, value: Path, place: Path) -> Option<Path> {
        let Root::Fresh(..) = value.root else { return Some(value) };
        match self.name(value) {
            Some(Path::RESULT) => return Some(Path::RESULT).filter(|_| place.root != Root::Result),
            // Left in an out-parameter, and kept somewhere else too.
            Some(name) if name.is_near() && name.first == 0 && name.root != place.root => return Some(name),
            _ => {}
        }
        let holder = if let Root::Arg(index) = place.root { index + 1 } else { 0 };
        Some(Path::new(Root::Fresh(0, holder * 4 + u32::from(place.depth)))).filter(|_| place.depth == 1)
    }
}

impl Scan<'_> {
    /// Returns the summary, what was done to each [`Root::Field`], and the pairs among those.
    pub fn export(mut self) -> (Summary, Vec<(Path, Uses)>, Vec<Pair>) {
        let mut returns = self.returns();
        let mut stores: Vec<Store> = self.stores.keys().copied().collect();
        stores.sort_unstable_by_key(|store| (store.place.depth, *store));
        let anchors = Anchors::new(returns.origins.iter(), &stores, &self.uses);
        let returned = returns.origins.iter().filter_map(|origin| match origin.path.root {
            Root::Fresh(..) => Some(Origin { path: Path::RESULT, ..origin }),
            Root::Arg(_) | Root::Global(_) => Some(origin),
            _ => None,
        });
        returns.origins = returned.collect();

        let (fields, rest): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.uses).into_iter().partition(|(path, _)| matches!(path.root, Root::Field(_)));
        let (mut pairs, field_pairs): (Vec<_>, Vec<_>) =
            self.resolved_pairs().into_iter().partition(|pair| pair.pointer.is_arg());
        pairs.truncate(MAX_PAIRS);
        let summary = Summary {
            uses: visible_uses(rest, &anchors, self.flow.function.params),
            pairs,
            related: self.visible_relations(),
            stores: visible_stores(&stores, &anchors),
            assertions: self.assertions,
            traits: self.traits,
            returns,
        };
        (summary, fields, field_pairs)
    }

    /// The pairs, with each position replaced by what it is compared with.
    fn resolved_pairs(&self) -> Vec<Pair> {
        let mut pairs = Vec::new();
        for pair in self.pairs.keys() {
            pairs.push(*pair);
            let is_position = matches!(pair.number.root, Root::Counter(_)) || !(pair.limits || pair.factor);
            for bound in self.bounds.get(&pair.number).iter().filter(|_| is_position).flat_map(|bounds| bounds.iter()) {
                // Of two parameters that are compared, either may be the bound.
                if !(pair.number.is_param() && self.pairs.keys().any(|other| other.number == bound.path)) {
                    let (unit, factor) = (pair.unit.saturating_mul(bound.scale), pair.factor || bound.factor);
                    pairs.push(Pair { number: bound.path, limits: true, unit, factor, ..*pair });
                }
            }
        }
        let alike = |pair: &Pair| if pair.pointer.is_arg() { pair.number.is_arg() } else { pair.number.is_field() };
        pairs.retain(|pair| alike(pair) && pair.pointer != pair.number && pair.unit <= 1 << 16);
        pairs.sort_unstable_by_key(|pair| (pair.pointer.depth + pair.number.depth, *pair));
        pairs.dedup();
        pairs
    }

    fn visible_relations(&self) -> Vec<(Path, Path)> {
        let all =
            self.bounds.iter().flat_map(|(&a, bounds)| bounds.iter().map(move |b| (a.min(b.path), a.max(b.path))));
        let mut related: Vec<_> = all.filter(|(a, b)| a.is_arg() && b.is_arg() && a.depth + b.depth < 2).collect();
        related.sort_unstable_by_key(|&(a, b)| (a.depth + b.depth, a, b));
        related.dedup();
        related.truncate(MAX_PAIRS / 2);
        related
    }
}

fn visible_uses(seen: Vec<(Path, Uses)>, anchors: &Anchors, params: u32) -> Vec<(Path, Uses)> {
    let mut named: Map<Path, Uses> = Map::default();
    for (path, mut uses) in seen {
        let Some(name) = anchors.name(path) else { continue };
        if let Root::Fresh(..) = path.root {
            // What happens to a new block is no demand on the caller, and frees nothing that the caller had.
            let flags = uses.flags.only(Use::PLACE).without(Use::EXPOSED);
            uses = Uses { flags, record: uses.record, assigned: uses.assigned, extent: uses.extent, ..Uses::default() };
        }
        let variadic = name.root == Root::Arg(params);
        let in_list = name.depth == 2 && matches!(name.first, 8 | 16) && uses.has(Use::EXPOSED) && name.last < 0;
        if name.depth >= 2 && !variadic && !in_list && name.last != super::path::CALL && !uses.has(DEEP_FLAGS) {
            continue;
        }
        named.entry(name).or_default().merge(&uses);
    }
    let mut all: Vec<_> = named.into_iter().filter(|(_, uses)| uses != Uses::NONE).collect();
    all.sort_unstable_by_key(|(path, uses)| (!uses.has(Use::FREED | Use::NEEDED), path.depth, *path));
    let (mut deep, mut globals, mut members) = (0, 0, Map::<Root, usize>::default());
    all.retain(|(path, _)| match path.root {
        Root::Global(_) => {
            globals += 1;
            globals <= MAX_GLOBAL_USES
        }
        _ if path.depth >= 2 => {
            deep += 1;
            deep <= MAX_DEEP_USES
        }
        root if path.depth == 1 => {
            let count = members.entry(root).or_default();
            *count += 1;
            *count <= MAX_MEMBERS
        }
        _ => true,
    });
    all.shrink_to_fit();
    all.sort_unstable_by_key(|entry| entry.0);
    all
}

fn visible_stores(seen: &[Store], anchors: &Anchors) -> Vec<Store> {
    let visible = seen.iter().filter_map(|store| {
        let place = anchors.name(store.place)?;
        let value = anchors.value(store.value, place)?;
        let useful = match value.root {
            Root::Arg(_) if value.depth == 0 => store.pointer || place.depth == 1,
            // A part of one argument that can now be reached from another.
            Root::Arg(_) => value.root != place.root && (place.depth == 1 || (value.is_near() && value.first == 0)),
            Root::Global(_) => place.depth == 1 && place.first == 0 && place.is_arg(),
            Root::Fresh(..) => !matches!(place.root, Root::Global(_)),
            _ => true,
        };
        useful.then_some(Store { value, place, ..*store })
    });
    let mut stores: Vec<_> = visible.collect();
    let importance = |store: &Store| match store.value.root {
        Root::Result => 0,
        Root::Arg(_) if store.value.depth == 0 && store.pointer => store.place.depth,
        _ => 3 + store.value.depth,
    };
    stores.sort_unstable_by_key(|store| (importance(store), *store));
    stores.dedup();
    // No one value may crowd out the others.
    let mut counts: Map<(Path, Root), usize> = Map::default();
    stores.retain(|store| {
        let count = counts.entry((store.value, store.place.root)).or_default();
        *count += 1;
        *count <= MAX_STORES / 6
    });
    stores.truncate(MAX_STORES);
    stores
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_keeps_a_bounded_number_of_members_and_every_one_that_is_freed() {
        let member = |arg, offset, flags| (Path::arg(arg).at(offset), Uses { flags, ..Uses::default() });
        let bytes = (0..3000).map(|offset| member(0, offset, Use::EXPOSED));
        let wanted = [member(0, 0, Use::EXPOSED), member(0, 4000, Use::FREED), member(1, 8, Use::EXPOSED)];
        let kept = visible_uses(bytes.chain(wanted.clone()).collect(), &Anchors(Map::default()), 2);
        assert_eq!(kept.len(), MAX_MEMBERS + 1);
        assert!(wanted.iter().all(|entry| kept.contains(entry)));
    }
}
