//! Decides which types are objects, and which functions begin and end their lives.
//!
//! A record is an object if callers cannot see into it, if the library allocates it, or if one function prepares it and
//! others rely on that. Any other record is plain data that a caller fills.

use super::handles::Handles;
use super::subject::*;
use super::{sorts, words};
use crate::api::{Api, Form, Origin, Record, Shape, Standard, Type};
use crate::contract::{Fact, Source};
use crate::effects::{Path, Root, Summary, Use};
use std::collections::{BTreeMap, BTreeSet};

/// A function's index among the subjects, and the position of one of its parameters.
pub type ParamSite = (usize, usize);

#[derive(Default)]
pub struct Kinds<'a> {
    pub handles: Handles,
    /// Every parameter that is, or points to, each record.
    pub sites: BTreeMap<&'a str, Vec<ParamSite>>,
    /// What all functions together do to each record whose fields are public, as argument 0.
    pub usage: BTreeMap<&'a str, Summary>,
    objects: BTreeSet<&'a str>,
    /// The kind of a parameter where a record serves several families of functions.
    families: BTreeMap<ParamSite, String>,
    /// By function, how many of its first words only name the sort of its object.
    stems: BTreeMap<usize, usize>,
    /// Each with its finalizer.
    pub initializers: BTreeMap<ParamSite, Option<usize>>,
    pub finalizers: BTreeSet<ParamSite>,
    pub passes_as: BTreeMap<String, Fact<Vec<String>>>,
}

impl<'a> Kinds<'a> {
    pub fn new(api: &'a Api, subjects: &[Subject<'a>]) -> Self {
        let mut kinds = Self { handles: Handles::new(subjects), ..Self::default() };
        for (index, subject) in subjects.iter().enumerate() {
            for (position, slot) in subject.slots.iter().enumerate() {
                record_name(slot.ty())
                    .into_iter()
                    .for_each(|name| kinds.sites.entry(name).or_default().push((index, position)));
            }
        }
        let (made, mut lent) = produced(subjects);
        lent.extend(api.variables.iter().filter(|_| api.origin == Origin::Headers).filter_map(|v| record_name(&v.ty)));
        for (name, record) in &api.records {
            let sites = kinds.sites.get(name.as_str()).cloned().unwrap_or_default();
            let by_address = |&&(index, position): &&ParamSite| target(subjects[index].slots[position].ty()).is_some();
            let sites: Vec<ParamSite> = sites.iter().filter(by_address).copied().collect();
            if record.size.is_none() || !record.is_aggregate {
                kinds.objects.insert(name);
                let sorts = if record.size.is_none() { sorts::of(name, &sites, subjects) } else { Vec::new() };
                sorts.into_iter().for_each(|sort| kinds.add_sort(name, sort));
                continue;
            }
            let parts =
                sites.iter().map(|&(index, at)| (&*subjects[index].summary, Some(subjects[index].slots[at].path.root)));
            let usage = Summary::merged(parts);
            let life = Life { name, record, subjects, sites: &sites, usage: &usage };
            let freed = usage.of(Path::arg(0)).has(Use::FREED);
            let pointers = api.holds_pointers(record);
            let allocated = made.contains(name.as_str()) && (freed || pointers || life.is_stateful());
            let prepared = !record.system && kinds.prepare(&life, freed && made.contains(name.as_str()));
            if allocated
                || prepared
                || (pointers && lent.contains(name.as_str()) && !life.is_descriptor())
                || (freed && pointers)
            {
                kinds.objects.insert(name);
            }
            kinds.usage.insert(name, usage);
        }
        kinds.relate_records(api, subjects);
        kinds.passes_as.extend(kinds.handles.passes_as());
        kinds
    }

    fn add_sort(&mut self, record: &str, sort: sorts::Sort) {
        self.stems.extend(sort.takers.iter().map(|site| (site.0, sort.stem.len())));
        self.families.extend(sort.takers.into_iter().map(|site| (site, sort.kind.clone())));
        self.handles.results.extend(sort.makers.into_iter().map(|maker| (maker, sort.kind.clone())));
        self.passes_as.insert(sort.kind, Fact::new(vec![record.to_owned()], Source::Name));
    }

    /// Whether a function has a word of the list in its name, past those that name its sort.
    pub fn is_named(&self, index: usize, subject: &Subject, list: &str) -> bool {
        match self.stems.get(&index) {
            Some(&stem) => words::split(subject.id()).iter().skip(stem).any(|word| words::is(word, list)),
            None => subject.is_named(list),
        }
    }

    /// Finds a record's initializers and finalizers. Returns whether it is an object that callers provide the room for.
    fn prepare(&mut self, life: &Life, freed_whole: bool) -> bool {
        let mut finalizers = life.finalizers();
        // Where the library also frees such records whole, freeing parts of one is usually just an edit.
        finalizers.retain(|&site| {
            !freed_whole || life.at(site).0.is_named(words::DESTROY) && life.at(site).0.slots.len() == 1
        });
        let mut initializers = life.initializers(&finalizers);
        initializers.retain(|&site| !freed_whole || life.at(site).0.is_named("init*"));
        initializers.retain(|&site| {
            let (subject, slot) = life.at(site);
            !finalizers.is_empty()
                || subject
                    .summary
                    .stores
                    .iter()
                    .all(|store| store.value != slot.path || !store.exact || store.place.root == slot.path.root)
                    && slot.now.fields.is_empty()
        });
        if freed_whole && finalizers.is_empty() {
            return false;
        }
        if initializers.is_empty()
            || (finalizers.is_empty() && (!life.is_stateful() || life.is_property(&initializers)))
        {
            return false;
        }
        let ends: Vec<_> = initializers.iter().map(|&site| life.closest(site, &finalizers)).collect();
        let distinct: BTreeSet<_> = ends.iter().flatten().copied().collect();
        if distinct.len() > 1 {
            let distinct: Vec<_> = distinct.into_iter().collect();
            let kind = |end: ParamSite| format!("{} ended by {}", life.name, life.subjects[end.0].id());
            for &site in life.sites {
                let end = initializers.iter().position(|&other| other == site).map(|at| ends[at]);
                let end = end.unwrap_or_else(|| life.family(site, &distinct));
                self.families.extend(end.map(|end| (site, kind(end))));
            }
            for &end in &distinct {
                self.passes_as.insert(kind(end), Fact::new(vec![life.name.to_owned()], Source::Code));
            }
        }
        self.initializers.extend(initializers.iter().zip(ends).map(|(&site, end)| (site, end.map(|end| end.0))));
        self.finalizers.extend(finalizers);
        true
    }

    /// Lets a class pass as its bases, and a struct as one that it starts with.
    fn relate_records(&mut self, api: &'a Api, subjects: &[Subject]) {
        let taken: Vec<_> = self.sites.keys().filter_map(|name| api.records.get_key_value(*name)).collect();
        for name in self.objects.clone() {
            let record = &api.records[name];
            let mut others = ancestors(api, name);
            let mut source = if api.origin == Origin::Headers { Source::Header } else { Source::DebugInfo };
            for &(base, prefix) in
                taken.iter().filter(|(base, prefix)| *base != name && prefix.is_aggregate && !prefix.system)
            {
                let same =
                    |(a, b): (&crate::api::Param, &crate::api::Param)| a.name == b.name && a.ty.shape == b.ty.shape;
                let shared = (3..record.fields.len()).contains(&prefix.fields.len())
                    && prefix.fields.iter().zip(&record.fields).all(same);
                let embedded = record.fields.first().is_some_and(|first| first.ty.shape == Shape::Record(base.clone()));
                if (shared && !self.objects.contains(base.as_str()))
                    || (embedded && self.objects.contains(base.as_str()))
                {
                    others.push(base.clone());
                    source = if embedded { source } else { Source::Name };
                }
            }
            if !others.is_empty() {
                self.passes_as.insert(name.to_owned(), Fact::new(others, source));
            }
        }
        for &(base, record) in &taken {
            let is_base = self.passes_as.values().any(|others| others.value.contains(base));
            if let Some(usage) = self.usage.get(base.as_str()).filter(|_| is_base)
                && self.objects.insert(base)
            {
                let life = Life { name: base, record, subjects, sites: &self.sites[base.as_str()], usage };
                self.finalizers.extend(life.finalizers());
            }
        }
    }

    /// Whether callers provide the room for objects of this type.
    pub fn is_callers(&self, ty: &Type) -> bool {
        record_name(ty)
            .and_then(|name| self.sites.get(name))
            .is_some_and(|sites| sites.iter().any(|site| self.initializers.contains_key(site)))
    }

    pub fn is_object(&self, record: &str) -> bool {
        self.objects.contains(record)
    }

    /// The kind of object that a type is or leads to, if its record says so.
    pub fn of_type(&self, ty: &Type) -> Option<String> {
        if let Shape::Standard(Standard::UniquePtr(inner) | Standard::SharedPtr(inner)) = &ty.shape {
            return record_name(inner).map(str::to_owned);
        }
        record_name(ty).filter(|name| self.is_object(name)).map(str::to_owned)
    }

    pub fn of_param(&self, site: ParamSite, ty: &Type) -> Option<String> {
        self.families.get(&site).or(self.handles.params.get(&site)).cloned().or_else(|| self.of_type(ty))
    }
}

/// The records that some function hands out: newly allocated, and otherwise.
fn produced<'a>(subjects: &[Subject<'a>]) -> (BTreeSet<&'a str>, BTreeSet<&'a str>) {
    let (mut made, mut lent) = (BTreeSet::new(), BTreeSet::new());
    for subject in subjects {
        let origins = &subject.summary.returns.origins;
        let returns = &subject.declaration.returns;
        if let Some(name) = record_name(returns).filter(|_| target(returns).is_some()) {
            if origins.iter().any(|origin| origin.path.root == Root::Result) {
                made.insert(name);
            } else if !origins.iter().any(|origin| origin.path.is_param()) {
                lent.insert(name);
            }
        }
        for slot in &subject.slots {
            let Some(name) = target(slot.ty()).filter(|to| is_pointer(to)).and_then(record_name) else { continue };
            let place = subject.summary.of(slot.path.at(0));
            if place.has(Use::ALLOCATED) {
                made.insert(name);
            }
        }
    }
    (made, lent)
}

/// How the functions that take one record treat it.
struct Life<'a, 'b> {
    name: &'b str,
    record: &'b Record,
    subjects: &'b [Subject<'a>],
    sites: &'b [ParamSite],
    usage: &'b Summary,
}

impl<'a> Life<'a, '_> {
    fn at(&self, site: ParamSite) -> (&Subject<'a>, &Slot<'a>) {
        (&self.subjects[site.0], &self.subjects[site.0].slots[site.1])
    }

    fn members(&self, site: ParamSite, flags: Use) -> BTreeSet<i32> {
        let (subject, slot) = self.at(site);
        subject.summary.members(slot.path.root).filter(|(_, uses)| uses.has(flags)).map(|member| member.0).collect()
    }

    fn writable(&self) -> impl Iterator<Item = ParamSite> {
        self.sites.iter().copied().filter(|&site| target(self.at(site).1.ty()).is_some_and(|to| !to.is_const))
    }

    /// The members in which the library keeps memory of its own.
    fn owned(&self) -> BTreeSet<i32> {
        let parts = self.usage.members(Root::Arg(0));
        parts.filter(|(_, uses)| uses.has(Use::ALLOCATED | Use::FREED)).map(|member| member.0).collect()
    }

    /// Whether some function depends on what an earlier one left in the record.
    fn is_stateful(&self) -> bool {
        let updates = |site| !self.members(site, Use::EXPOSED).is_disjoint(&self.members(site, Use::CHANGED));
        let size = self.record.size.unwrap_or(0);
        let in_arrays = self.usage.pairs.iter().any(|pair| pair.pointer.depth == 0 && u64::from(pair.unit) == size);
        if in_arrays
            || (size <= 16 && self.record.fields.iter().all(|field| is_number(&field.ty)))
                && (self.record.fields.len() > 4 || size < 4)
        {
            return false;
        }
        let trusted = Use::EXPOSED;
        let mut members = self.usage.members(Root::Arg(0));
        let relied_on = members.any(|(_, uses)| {
            uses.has(trusted)
                && uses.has(Use::ASSIGNED)
                && uses.has(Use::INDEX | Use::ACCESS | Use::CALLED | Use::CALLED_LAST)
        });
        let has_handler = self.usage.members(Root::Arg(0)).any(|(_, uses)| uses.has(Use::FATAL_DEFAULT));
        let private =
            self.record.fields.iter().any(|field| words::says(&words::flatten(&field.doc), words::phrases::PRIVATE));
        relied_on || has_handler || private || self.writable().any(updates)
    }

    /// Whether the record only describes the caller's data, with nothing but text, numbers and arrays of them.
    fn is_descriptor(&self) -> bool {
        let plain = |ty: &Type| is_number(ty) || target(ty).is_some_and(is_number);
        self.record.fields.iter().all(|field| plain(&field.ty))
            && self.owned().is_empty()
            && self.record.fields.len() <= 4
    }

    /// Whether it is a value that callers get from another object and set on one, with nothing of the library's in it.
    fn is_property(&self, fillers: &[ParamSite]) -> bool {
        let plain = |ty: &Type| match &ty.shape {
            Shape::Array { of, .. } => is_number(of),
            _ => is_number(ty) || target(ty).is_some_and(|to| to.is_const && is_number(to)),
        };
        self.record.fields.iter().all(|field| plain(&field.ty))
            && self.sites.iter().all(|site| site.1 > 0)
            && self.writable().all(|site| fillers.contains(&site) && !self.at(site).0.is_named(words::STARTS))
    }

    fn finalizers(&self) -> Vec<ParamSite> {
        let frees = |site: ParamSite| {
            let (subject, slot) = self.at(site);
            let with_context =
                subject.slots.len() == 2 && subject.slots.iter().all(|slot| record_name(slot.ty()).is_some());
            let alone = subject.slots.len() == 1 || (with_context && subject.is_named(words::DESTROY));
            let closes = !self.members(site, Use::FREED | Use::CLOSED).is_empty()
                || (subject.frees_parts(slot) && subject.is_named(words::DESTROY));
            let plain = target(&subject.declaration.returns).is_none();
            alone && plain && closes && !slot.now.has(Use::FREED) && self.members(site, Use::ALLOCATED).is_empty()
        };
        let candidates: Vec<_> = self.writable().filter(|&site| frees(site)).collect();
        let freed = |site| self.members(site, Use::FREED | Use::CLOSED);
        let named = |site: ParamSite| self.at(site).0.is_named(words::DESTROY);
        let outdone = |site: ParamSite, other: ParamSite| {
            let (mine, theirs) = (freed(site), freed(other));
            let quiet = |site: ParamSite| self.at(site).0.returns_nothing();
            mine.is_subset(&theirs)
                && (named(site), mine.len(), quiet(site) || named(site))
                    < (named(other), theirs.len(), quiet(other) || named(other))
                || (mine.is_empty() && !theirs.is_empty())
        };
        candidates.iter().copied().filter(|&site| !candidates.iter().any(|&other| outdone(site, other))).collect()
    }

    fn initializers(&self, finalizers: &[ParamSite]) -> Vec<ParamSite> {
        let owned = self.owned();
        let is_hook = |offset: &i32| {
            let mut fields = self.record.fields.iter().filter(|field| field.offset == *offset as u64);
            fields.any(|field| function_type(&field.ty).is_some() || is_void_pointer(&field.ty))
        };
        let all_read =
            self.usage.members(Root::Arg(0)).filter(|(_, uses)| uses.has(Use::EXPOSED) && uses.has(Use::CHANGED));
        let state: BTreeSet<_> = all_read.map(|member| member.0).collect();
        let candidates =
            || self.writable().filter(|site| !finalizers.contains(site) && !self.at(*site).1.now.has(Use::FREED));
        let starts = |site: ParamSite| {
            let (subject, slot) = self.at(site);
            let (read, set) = (self.members(site, Use::EXPOSED), self.members(site, Use::CHANGED));
            let wiped = slot.now.has(Use::CLEARED) && u64::from(slot.now.extent) * 2 > self.record.size.unwrap_or(0);
            let allocates = !self.members(site, Use::ALLOCATED).is_empty();
            let covers = match owned.is_empty() {
                true => {
                    2 * set.intersection(&state).count() > state.len()
                        || (set.len() > 1 && (state.is_empty() || subject.is_named("init*")))
                }
                false => owned.is_subset(&set) || (allocates && 2 * owned.intersection(&set).count() >= owned.len()),
            };
            let updates = read.iter().any(|offset| {
                owned.contains(offset) || (set.contains(offset) && !is_hook(offset) && !wiped && !allocates)
            });
            (wiped || covers || (allocates && read.is_empty())) && !updates
        };
        let mut found: Vec<_> = candidates().filter(|&site| starts(site)).collect();
        // An inline function in a header, which only adds a version or the like to the call of one of those.
        let wraps = |site: &ParamSite| {
            let own = self.at(*site).0;
            !own.has_body && own.slots.len() == 1 && found.iter().any(|it| self.at(*it).0.id().starts_with(own.id()))
        };
        found.extend(candidates().filter(wraps).filter(|site| !found.contains(site)).collect::<Vec<_>>());
        if finalizers.is_empty() {
            return found;
        }
        // A record that starts out zeroed: what allocates into it, and trusts nothing that is there.
        let begins = |&site: &ParamSite| {
            !self.members(site, Use::ALLOCATED).is_empty() && self.members(site, Use::NEEDED).is_disjoint(&owned)
        };
        let unchecked = |&site: &ParamSite| !self.members(site, Use::UNCHECKED).is_disjoint(&owned);
        let named = candidates().filter(begins).filter(|&site| self.at(site).0.is_named(words::STARTS));
        let named: Vec<_> = named
            .filter(|site| {
                !found.contains(site)
                    && (found.is_empty() || !unchecked(site) && self.at(*site).0.is_named(words::PREPARES))
            })
            .collect();
        found.extend(named);
        if found.is_empty() { candidates().filter(begins).take(1).collect() } else { found }
    }

    /// The struct types that a function finds behind the record's own pointers.
    fn layouts(&self, site: ParamSite) -> BTreeSet<u32> {
        let (subject, slot) = self.at(site);
        let owned = self.owned();
        let members = subject.summary.members(slot.path.root).filter(|(offset, _)| owned.contains(offset));
        members.filter_map(|(_, uses)| uses.record).collect()
    }

    fn affinity(&self, site: ParamSite, end: ParamSite) -> (bool, bool, bool, i32) {
        let (subject, other) = (self.at(site).0, self.at(end).0);
        let same_layout = !self.layouts(site).is_disjoint(&self.layouts(end));
        let same_file = !subject.file.is_empty() && subject.file == other.file;
        let compatible = same_layout || self.layouts(site).is_empty() || self.layouts(end).is_empty();
        (compatible, same_file, same_layout, words::likeness(subject.id(), other.id()))
    }

    fn closest(&self, site: ParamSite, finalizers: &[ParamSite]) -> Option<ParamSite> {
        finalizers.iter().rev().copied().max_by_key(|&end| self.affinity(site, end))
    }

    /// The one finalizer that a function clearly goes with.
    fn family(&self, site: ParamSite, finalizers: &[ParamSite]) -> Option<ParamSite> {
        let best = self.closest(site, finalizers)?;
        let alone =
            finalizers.iter().all(|&other| other == best || self.affinity(site, other) < self.affinity(site, best));
        if finalizers.contains(&site) { Some(site) } else { alone.then_some(best) }
    }
}

/// Whether a class is only a view of characters, which a caller makes from a pointer and a length.
pub fn is_view(api: &Api, class: &str) -> bool {
    let small = api.records.get(class).is_some_and(|record| record.size == Some(16) && record.copyable);
    small
        && api.functions.iter().any(|function| {
            let builds = matches!(&function.form, Form::Constructor { class: built } if built == class);
            let [data, length] = &function.params[..] else { return false };
            builds && target(&data.ty).is_some_and(|to| to.is_const && is_byte(to)) && is_integer(&length.ty)
        })
}
