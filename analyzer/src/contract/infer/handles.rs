//! Objects whose type says nothing: `void *` and integer handles.
//!
//! A `void *` is a handle if it is used as the struct that some function allocates and returns the same way. An integer
//! is one if it indexes a global table that some function fills while returning a number.

use super::kinds::ParamSite;
use super::subject::*;
use super::words;
use crate::api::{Shape, Type};
use crate::contract::{Fact, Source};
use crate::effects::{Path, Root, Use};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Handles {
    /// The kind of each parameter that takes a handle, or the address of one.
    pub params: BTreeMap<ParamSite, String>,
    /// The kind that each function returns.
    pub results: BTreeMap<usize, String>,
    /// Integer parameters whose handle is given up.
    pub released: BTreeSet<ParamSite>,
    /// The kinds that share a typedef, by that name.
    shared: BTreeMap<String, BTreeSet<String>>,
}

/// A place where a `void *` goes in or comes out.
struct Crossing {
    function: usize,
    /// `None` for the result.
    position: Option<usize>,
    layout: Option<u32>,
    makes: bool,
    /// It is treated as an object, not as bytes.
    uses: bool,
}

const UNNAMED: &str = "void *";

fn alias(ty: &Type) -> Option<&str> {
    let to = target(ty).filter(|to| to.shape == Shape::Void)?;
    Some(ty.typedefs.last().or(to.typedefs.last()).map_or(UNNAMED, String::as_str))
}

fn crossings<'a>(subjects: &[Subject<'a>]) -> BTreeMap<&'a str, Vec<Crossing>> {
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (function, subject) in subjects.iter().enumerate() {
        let summary = &subject.summary;
        // An allocator that can be replaced hides what becomes of its size behind a function pointer.
        let allocator = subject.is_named(words::ALLOCATES);
        let sized = allocator || subject.slots.iter().any(|slot| slot.now.has(Use::ALLOCATION_SIZE));
        if let Some(name) = alias(&subject.declaration.returns) {
            let layout = summary.of(Path::RESULT).record;
            let fresh = summary.returns.origins.iter().any(|origin| origin.path == Path::RESULT && origin.is_exact());
            let makes = fresh && (layout.is_some() || !sized || summary.members(Root::Result).next().is_some());
            found.entry(name).or_default().push(Crossing { function, position: None, layout, makes, uses: false });
        }
        for (position, slot) in subject.slots.iter().enumerate() {
            let indirect = target(slot.ty()).and_then(alias);
            let Some(name) = alias(slot.ty()).or(indirect) else { continue };
            if name == UNNAMED && position > 0 && slot.is_named(words::CALLERS_OWN) {
                continue;
            }
            let path = if indirect.is_some() { slot.path.at(0) } else { slot.path };
            let uses = summary.of(path);
            let makes = indirect.is_some() && uses.has(Use::ALLOCATED) && (uses.record.is_some() || !sized);
            let measured =
                summary.pairs.iter().any(|pair| pair.pointer == path && pair.number.is_param() && pair.limits);
            let object = uses.record.is_some() || (position == 0 && uses.has(Use::ACCESS | Use::FREED) && !measured);
            let crossing = Crossing { function, position: Some(position), layout: uses.record, makes, uses: object };
            found.entry(name).or_default().push(crossing);
        }
    }
    found
}

/// For a handle whose layout the code does not show, that of the functions whose names start most like its function's.
fn namesake(subjects: &[Subject], unknown: &Crossing, crossings: &[Crossing]) -> Option<u32> {
    let own = words::split(subjects[unknown.function].id());
    let mut closeness: BTreeMap<u32, usize> = BTreeMap::new();
    for (layout, other) in crossings.iter().filter_map(|other| Some((other.layout?, other))) {
        let shared = words::split(subjects[other.function].id()).iter().zip(&own).take_while(|(a, b)| a == b).count();
        closeness.entry(layout).and_modify(|most| *most = shared.max(*most)).or_insert(shared);
    }
    let most = *closeness.values().max()?;
    let mut closest = closeness.into_iter().filter(|(_, shared)| *shared == most);
    closest.next().filter(|_| closest.next().is_none()).map(|(layout, _)| layout)
}

impl Handles {
    pub fn new(subjects: &[Subject]) -> Self {
        let mut handles = Self::default();
        for (name, crossings) in crossings(subjects) {
            handles.pointers(subjects, name, &crossings);
        }
        handles.cursors(subjects);
        handles.integers(subjects);
        handles
    }

    fn pointers(&mut self, subjects: &[Subject], name: &str, crossings: &[Crossing]) {
        let users: Vec<_> = crossings.iter().filter(|crossing| crossing.uses && !crossing.makes).collect();
        // A typedef such as `voidp` stands for any memory, and is no more telling than none.
        let dedicated = name != UNNAMED && !words::has(name, words::ANY_POINTER);
        let layout = |maker: &Crossing| {
            let likeness =
                |user: &&&Crossing| words::likeness(subjects[maker.function].id(), subjects[user.function].id());
            let used = |layout: &u32| users.iter().any(|user| user.layout == Some(*layout));
            let nearest = || users.iter().filter(|user| user.layout.is_some()).rev().max_by_key(likeness)?.layout;
            if maker.layout.is_none() { nearest() } else { maker.layout.filter(|layout| used(layout) || dedicated) }
        };
        let frees =
            |user: &&Crossing| user.position.is_some_and(|at| subjects[user.function].slots[at].now.has(Use::FREED));
        let mut families: Vec<(Option<u32>, String)> = Vec::new();
        let makers = crossings.iter().filter(|crossing| crossing.makes);
        let makers: Vec<_> = makers
            .filter(|maker| {
                dedicated || layout(maker).is_some() || users.iter().any(|user| user.layout.is_none() && !frees(user))
            })
            .collect();
        for maker in &makers {
            if families.iter().all(|(known, _)| *known != layout(maker)) {
                families.push((layout(maker), format!("handle from {}", subjects[maker.function].id())));
            }
        }
        // A handle may also be lent, or come from a pool.
        let returned = crossings.iter().any(|crossing| crossing.position.is_none());
        if families.is_empty()
            && dedicated
            && returned
            && 2 * users.iter().filter(|user| user.layout.is_some()).count()
                >= crossings.iter().filter(|crossing| crossing.position.is_some()).count().max(1)
        {
            families.push((None, name.to_owned()));
        }
        match &mut families[..] {
            [] => return,
            [only] if dedicated => only.1 = name.to_owned(),
            [_] => {}
            several => _ = self.shared.insert(name.to_owned(), several.iter().map(|family| family.1.clone()).collect()),
        }
        let general = if let [only] = &families[..] { only.1.clone() } else { name.to_owned() };
        for crossing in crossings {
            let is_maker = makers.iter().any(|maker| std::ptr::eq(*maker, crossing));
            let layout = if is_maker { layout(crossing) } else { crossing.layout };
            let family = families.iter().find(|(known, _)| *known == layout && (is_maker || layout.is_some()));
            let family = family.or_else(|| {
                let unplaced = dedicated && layout.is_none() && !is_maker && !frees(&crossing);
                let named = namesake(subjects, crossing, crossings).filter(|_| unplaced)?;
                families.iter().find(|(known, _)| *known == Some(named))
            });
            let vague = dedicated || (crossing.uses && layout.is_none() && (families.len() == 1 || frees(&crossing)));
            let Some(kind) = family.map(|family| family.1.clone()).or(vague.then(|| general.clone())) else { continue };
            match crossing.position {
                Some(position) => self.params.insert((crossing.function, position), kind),
                None => self.results.insert(crossing.function, kind),
            };
        }
    }

    /// A borrowed `void *` says nothing of its layout. It is a handle if a function whose name ends in some word lends one
    /// from an object, and others take a `void *` of that name with no length, as with `map_iter` and `iter`.
    fn cursors(&mut self, subjects: &[Subject]) {
        let lends = |subject: &Subject| {
            let origins = &subject.summary.returns.origins;
            alias(&subject.declaration.returns).is_some()
                && !origins.is_empty()
                && origins.iter().all(|origin| origin.path != Path::RESULT)
        };
        let mut takers: BTreeMap<String, Vec<ParamSite>> = BTreeMap::new();
        for (index, subject) in subjects.iter().enumerate() {
            for (position, slot) in subject.slots.iter().enumerate().filter(|(_, slot)| alias(slot.ty()).is_some()) {
                let named = words::has(subject.id(), slot.name()) && !slot.is_named(words::CONTENT);
                let measured = subject.summary.pairs.iter().any(|pair| pair.pointer == slot.path);
                if named && !measured && !self.params.contains_key(&(index, position)) {
                    takers.entry(slot.name().to_owned()).or_default().push((index, position));
                }
            }
        }
        for (word, sites) in takers {
            let free = (0..subjects.len()).filter(|index| !self.results.contains_key(index));
            let lenders: Vec<_> =
                free.filter(|&at| lends(&subjects[at]) && words::has(subjects[at].id(), &word)).collect();
            if let Some(&first) = lenders.iter().find(|&&at| words::split(subjects[at].id()).last() == Some(&word)) {
                let kind = format!("handle from {}", subjects[first].id());
                self.results.extend(lenders.into_iter().map(|lender| (lender, kind.clone())));
                self.params.extend(sites.into_iter().map(|site| (site, kind.clone())));
            }
        }
    }

    fn integers(&mut self, subjects: &[Subject]) {
        let mut tables: BTreeMap<u32, Vec<ParamSite>> = BTreeMap::new();
        for (index, subject) in subjects.iter().enumerate() {
            let first = subject.slots.iter().enumerate().filter(|(_, slot)| is_integer(slot.ty()));
            for (position, slot) in first.filter(|(position, slot)| *position == 0 || own_typedef(slot.ty()).is_some())
            {
                slot.now.table.into_iter().for_each(|table| tables.entry(table).or_default().push((index, position)));
            }
        }
        for (table, mut sites) in tables {
            let root = Root::Global(table);
            let does = |subject: &Subject, flags: Use| subject.summary.parts(root).any(|(_, uses)| uses.has(flags));
            let mut makers = Vec::new();
            for (index, subject) in subjects.iter().enumerate() {
                let takes = sites.iter().any(|site| site.0 == index);
                if (takes && !subject.is_named(words::DUPLICATES)) || !does(subject, Use::ASSIGNED) {
                    continue;
                }
                let written = |slot: &Slot| target(slot.ty()).is_some_and(is_integer) && slot.now.has(Use::WRITE);
                if is_integer(&subject.declaration.returns) && subject.summary.returns.varies {
                    makers.push((index, None, &subject.declaration.returns));
                } else if let Some(position) = subject.slots.iter().position(written) {
                    makers.extend(target(subject.slots[position].ty()).map(|ty| (index, Some(position), ty)));
                }
            }
            let releases = |&(index, _): &ParamSite| {
                let subject = &subjects[index];
                let empties = does(subject, Use::FREED) || does(subject, Use::ZEROED);
                subject.slots.len() == 1 && empties && !does(subject, Use::ALLOCATED)
            };
            let strength = |&(index, _): &ParamSite| {
                let subject = &subjects[index];
                let freed = subject.summary.parts(root).filter(|(_, uses)| uses.has(Use::FREED)).count();
                (subject.is_named(words::DESTROY), freed, !does(subject, Use::ASSIGNED))
            };
            let release = sites.iter().copied().filter(releases).max_by_key(strength);
            let Some(&(first, _, ty)) =
                makers.first().filter(|maker| release.is_some() || own_typedef(maker.2).is_some())
            else {
                continue;
            };
            let kind = own_typedef(ty).map_or_else(|| format!("handle from {}", subjects[first].id()), str::to_owned);
            for (index, subject) in subjects.iter().enumerate() {
                let same = |slot: &Slot| {
                    is_integer(slot.ty())
                        && (own_typedef(slot.ty()) == Some(&kind)
                            || (slot.now.table == Some(table)
                                && slot.ty() == subjects[sites[0].0].slots[sites[0].1].ty()
                                && slot.now.compared == subjects[sites[0].0].slots[sites[0].1].now.compared
                                && !slot.now.compared.is_empty()))
                };
                let more: Vec<_> =
                    (0..subject.slots.len()).filter(|&at| same(&subject.slots[at])).map(|at| (index, at)).collect();
                sites.extend(more);
            }
            for (index, position, _) in makers {
                match position {
                    Some(position) => self.params.insert((index, position), kind.clone()),
                    None => self.results.insert(index, kind.clone()),
                };
            }
            self.params.extend(sites.into_iter().map(|site| (site, kind.clone())));
            self.released.extend(release);
        }
    }

    pub fn passes_as(&self) -> Vec<(String, Fact<Vec<String>>)> {
        let general = |(name, kinds): (&String, &BTreeSet<String>)| {
            kinds.iter().map(|kind| (kind.clone(), Fact::new(vec![name.clone()], Source::Code))).collect::<Vec<_>>()
        };
        self.shared.iter().flat_map(general).collect()
    }
}

/// The typedef of an integer type, unless it is one of the standard ones.
fn own_typedef(ty: &Type) -> Option<&str> {
    ty.typedefs.first().map(String::as_str).filter(|name| !words::has(name, words::PLAIN_INTEGER))
}
