//! Finds by experiment the few calls and values with which an entry driver's chain reaches most, and a corpus for that.

use super::choose;
use super::draft::{Exportable, MINIMAL_LINES, Outgoing};
use super::mend::Shop;
use super::stand::Stand;
use crate::project::sources;
use anyhow::Result;
use fuzzwright_model::sketch::{Sketch, Stroke};
use fuzzwright_synth::emit::{self, KeyNames};
use fuzzwright_synth::plan::{Call, Content, Number, Plan, Value, When};
use fuzzwright_synth::trace::{Executed, Trace};
use fuzzwright_wire::input::{self, Layout};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::time::Instant;

const MAX_HARNESSES: usize = 5;
/// How many drivers are tried for them.
const MAX_TRIED: usize = 8;
/// How many times they are planned again, to find a shorter way.
const MAX_DETOURS: usize = 4;
/// The lines that are kept for saying what is left out.
const SPARE_LINES: usize = 12;
/// How many of a driver's best inputs are read for the values that paid, and how many documents each idea is tried on.
const TRACED: usize = 120;
const TRIAL_DOCUMENTS: usize = 8;
/// The most ideas that are tried for one call, and the most that are kept.
const MAX_IDEAS: usize = 14;
const MAX_ROWS: usize = 6;
/// A call or a value must add one in so many of the edges, and half as much for each further line, and a harness one in so many of the export's.
const WORTH_A_LINE: usize = 200;
const WORTH_A_FILE: usize = 50;
const LEAST_GAIN: usize = 5;
/// The longest constant that is worth its place.
const MAX_CONSTANT: usize = 48;

type Edges = BTreeSet<u32>;

/// At most five minimal harnesses, the one that covers most first.
pub fn harnesses<'a>(shop: &mut Shop, drivers: &'a [Exportable], until: Instant) -> Result<Vec<Outgoing<'a>>> {
    shorten(shop, drivers);
    let (shop, project) = (&*shop, shop.compiler.project);
    let fits = |from: &&Exportable| chain_of(shop, from).is_some_and(|plan| is_short(shop, plan, &Sketch::default()));
    let (confined, mut usable): (Vec<_>, Vec<_>) =
        drivers.iter().filter(fits).partition(|it| it.names_outside.is_some());
    for Exportable { driver, names_outside, .. } in confined {
        let evidence = names_outside.as_deref().unwrap_or_default();
        shop.progress.note(&format!("left out {}, which only a full harness can confine: {evidence}", driver.name));
    }
    let first = choose::cover(&usable.iter().map(|from| &from.counters[..]).collect::<Vec<_>>());
    let first: Vec<_> = first.iter().map(|index| &usable[*index].driver.name).collect();
    usable.sort_by_key(|from| {
        (first.iter().position(|name| **name == from.driver.name).unwrap_or(usize::MAX), Reverse(from.counters.len()))
    });
    usable.truncate(MAX_TRIED);

    let (samples, mut drafts) = (sources::seeds(&project.workspace)?, Vec::new());
    for (index, from) in usable.iter().enumerate() {
        shop.progress.stage(&format!("simplifying {}", from.driver.name));
        // Those that come first matter most.
        let share = until.saturating_duration_since(Instant::now()) * 2 / (usable.len() - index + 1) as u32;
        let Some((driver, plan)) = shop.driver(&from.driver.name).zip(chain_of(shop, from)) else { continue };
        let Some(stand) = Stand::open(shop.compiler, shop.sandbox, driver)? else { continue };
        let mut search = Search { shop, from, plan, stand, until: Instant::now() + share / 2 };
        let sketch = search.sketch(&samples)?;
        search.until += share / 2;
        let others =
            drivers.iter().filter(|other| other.plan.layout() == Layout::Entry && !std::ptr::eq(*other, *from));
        let documents = samples.iter().map(Vec::as_slice).chain(documents(from)).chain(others.flat_map(documents));
        let (inputs, edges) = search.corpus(&sketch, documents)?;
        let mut harness = Outgoing::new(from, inputs, Some(sketch));
        harness.whole = plan.clone();
        drafts.push((harness, edges));
    }
    let (mut chosen, mut covered) = (Vec::new(), Edges::new());
    while chosen.len() < MAX_HARNESSES {
        let gains = drafts.iter().map(|(_, edges)| edges.difference(&covered).count()).enumerate().rev();
        let Some((best, _)) =
            gains.max_by_key(|(_, gain)| *gain).filter(|(_, gain)| gain * WORTH_A_FILE > covered.len())
        else {
            break;
        };
        let (harness, edges) = drafts.remove(best);
        covered.extend(edges);
        chosen.push(harness);
    }
    chosen.retain(|harness| harness.source(project, &mut KeyNames::default()).lines().count() <= MINIMAL_LINES);
    Ok(chosen)
}

/// The plan of a driver that gives a document to one chain of calls.
fn chain_of<'s>(shop: &'s Shop, from: &Exportable) -> Option<&'s Plan> {
    let takes_document =
        |plan: &Plan| Sketch::default().pruned(plan).calls.iter().any(|call| call.document().is_some());
    shop.driver(&from.driver.name)?.plan().filter(|plan| plan.chains.len() == 1 && takes_document(plan))
}

/// Drivers favour a stream of callbacks over a file, for its speed. Where that takes too many lines, they do without.
fn shorten(shop: &mut Shop, drivers: &[Exportable]) {
    let callbacks = |call: &Call| call.all_args().iter().filter(|arg| matches!(arg.value, Value::Callback(_))).count();
    for _ in 0..MAX_DETOURS {
        let long = drivers
            .iter()
            .filter_map(|from| chain_of(shop, from))
            .filter(|plan| !is_short(shop, plan, &Sketch::default()));
        let wordy = long.filter_map(|plan| Sketch::default().pruned(plan).calls.into_iter().max_by_key(callbacks));
        let wordy: Vec<_> = wordy.filter(|call| callbacks(call) > 1).map(|call| call.function).collect();
        if wordy.is_empty() {
            return;
        }
        shop.shun(wordy);
    }
}

fn length(shop: &Shop, plan: &Plan, sketch: &Sketch) -> usize {
    emit::minimal(plan, sketch, &shop.compiler.project.library.api, &[]).lines().count()
}

fn is_short(shop: &Shop, plan: &Plan, sketch: &Sketch) -> bool {
    length(shop, plan, sketch) + SPARE_LINES <= MINIMAL_LINES
}

/// The documents in a driver's corpus, the most useful first.
fn documents<'a>(from: &'a Exportable) -> impl Iterator<Item = &'a [u8]> {
    from.corpus.ranked().into_iter().map(|(bytes, _)| input::split(Layout::Entry, bytes).0)
}

/// The way in which a call was made, or its default way.
fn stroke(call: &Call, executed: Option<&Executed>) -> Stroke {
    let (mut stroke, operands) = (Stroke::default(), executed.map(|executed| &executed.operands));
    let row = call.all_args().into_iter().filter_map(|arg| {
        let given = operands.and_then(|operands| operands.number(arg.key()));
        Some((arg.key(), given.unwrap_or(arg.number()?.default_bits())))
    });
    stroke.rows.push(row.collect());
    for arg in call.all_args().into_iter().filter(|arg| arg.content() == Some(Content::Argument)) {
        let given = operands.and_then(|operands| operands.bytes(arg.key()));
        stroke
            .bytes
            .extend(given.filter(|it| (1..=MAX_CONSTANT).contains(&it.len())).map(|it| (arg.key(), it.to_vec())));
    }
    stroke
}

struct Search<'s, 'a> {
    shop: &'s Shop<'a>,
    from: &'s Exportable<'s>,
    plan: &'s Plan,
    stand: Stand<'a>,
    until: Instant,
}

impl Search<'_, '_> {
    fn run(&mut self, sketch: &Sketch, document: &[u8]) -> Result<Option<Vec<u32>>> {
        Ok(self.stand.pass(&sketch.input(document).encode(Layout::Entry))?.map(|probe| probe.counters))
    }

    /// What the documents cover together. Nothing if one of them fails.
    fn edges(&mut self, sketch: &Sketch, documents: &[Vec<u8>]) -> Result<Edges> {
        let mut edges = Edges::new();
        for document in documents {
            let Some(counters) = self.run(sketch, document)? else { return Ok(Edges::new()) };
            edges.extend(counters);
        }
        Ok(edges)
    }

    /// The same, less the new edges that every document adds: a call that only stores constants tests nothing of them.
    fn telling(&mut self, sketch: &Sketch, documents: &[Vec<u8>], usual: &Edges) -> Result<Edges> {
        let (mut edges, mut gains) = (Edges::new(), Vec::new());
        for document in documents {
            let Some(counters) = self.run(sketch, document)? else { return Ok(Edges::new()) };
            gains.push(counters.iter().copied().filter(|counter| !usual.contains(counter)).collect::<Edges>());
            edges.extend(counters);
        }
        gains.retain(|gain| !gain.is_empty());
        edges.retain(|edge| gains.len() < 3 || !gains.iter().all(|gain| gain.contains(edge)));
        Ok(edges)
    }

    fn sketch(&mut self, samples: &[Vec<u8>]) -> Result<Sketch> {
        let (plan, mut seen) = (self.plan, Vec::new());
        for (input, _) in self.from.corpus.ranked().into_iter().take(TRACED) {
            let probe = self.stand.pass(input)?;
            let document = input::split(Layout::Entry, input).0.to_vec();
            seen.extend(probe.map(|probe| (probe.counters.len(), Trace::read(plan, &probe.notes), document)));
        }
        seen.sort_by_key(|(edges, ..)| Reverse(*edges));
        let usual: Vec<_> =
            plan.chains[0].steps.iter().filter(|step| step.when == When::Always).map(|step| step.call).collect();
        let like = |trace: Option<&Trace>| {
            let made = |id| trace.and_then(|trace| trace.calls.iter().find(|executed| executed.step.call == id));
            Sketch(usual.iter().map(|id| (plan.call(*id).label.clone(), stroke(plan.call(*id), made(*id)))).collect())
        };

        // Sizes and formats must agree with each other, so the usual calls start from one input's values, or the defaults.
        let best: Vec<_> = seen.iter().take(4).map(|(.., document)| document.clone()).collect();
        let (plainest, mut sketch, mut most) = (like(None), like(None), 0);
        for start in [None].into_iter().chain(seen.iter().take(6).map(|(_, trace, _)| Some(trace))).map(like) {
            let edges = self.edges(&start, &best)?.len();
            if edges > most + most / 10 && is_short(self.shop, plan, &start) {
                (sketch, most) = (start, edges);
            }
        }
        let pool = samples.iter().take(TRACED / 2).chain(seen.iter().map(|(.., document)| document));
        let mut tried = Vec::new();
        for document in pool {
            tried.extend(self.run(&sketch, document)?.map(|counters| (counters, document.clone())));
        }
        let order = choose::cover(&tried.iter().map(|(counters, _)| &counters[..]).collect::<Vec<_>>());
        let trial: Vec<_> = order.into_iter().take(TRIAL_DOCUMENTS).map(|index| tried[index].1.clone()).collect();
        for (label, plain) in &plainest.0 {
            let tidied = self.tidied(&sketch, (label, sketch.stroke(label)), plain, &trial, &Edges::new())?;
            sketch.0.insert(label.clone(), tidied);
        }
        let ideas = self.ideas(&sketch, seen.iter().map(|(_, trace, _)| trace));
        self.elaborated(sketch, ideas, &trial)
    }

    /// Other ways to make each call: with each of its choices, and as the traces made it.
    fn ideas<'t>(&self, base: &Sketch, traces: impl Iterator<Item = &'t Trace> + Clone) -> Vec<(String, Stroke)> {
        let (plan, mut ideas) = (self.plan, Vec::new());
        for step in plan.chains[0].steps.iter().filter(|step| matches!(step.when, When::Always | When::IfAsked)) {
            let call = plan.call(step.call);
            let made = traces
                .clone()
                .flat_map(|trace| &trace.calls)
                .filter(|it| it.step.call == step.call && it.ok == Some(true));
            let seen: Vec<_> = made.map(|executed| stroke(call, Some(executed))).collect();
            let usual = base.0.get(&call.label).cloned().unwrap_or_else(|| stroke(call, None));
            let mut own = vec![usual.clone()];
            for arg in call.all_args() {
                let values: Vec<_> = match &arg.value {
                    Value::Number(Number::Choice(all) | Number::Flags { flags: all, .. }) => {
                        all.iter().map(|it| it.value).collect()
                    }
                    _ => continue,
                };
                let was_seen = |value: &i64| seen.iter().any(|stroke| stroke.rows[0].get(&arg.key()) == Some(value));
                for value in values.into_iter().filter(was_seen) {
                    own.push_mut(usual.clone()).rows[0].insert(arg.key(), value);
                }
            }
            own.truncate(MAX_IDEAS * 2 / 3);
            let is_usual = step.when == When::Always;
            own.extend(
                seen.iter().map(|it| Stroke { bytes: if is_usual { &usual } else { it }.bytes.clone(), ..it.clone() }),
            );
            let mut known = HashSet::new();
            own.retain(|stroke| !seen.is_empty() && known.insert((stroke.rows.clone(), stroke.bytes.clone())));
            let own = own.into_iter().skip(usize::from(is_usual)).take(MAX_IDEAS);
            ideas.extend(own.enumerate().map(|(rank, stroke)| (rank, call.label.clone(), stroke)));
        }
        // If the time runs out, every call has had its likeliest ideas tried.
        ideas.sort_by_key(|(rank, ..)| *rank);
        ideas.into_iter().map(|(_, label, stroke)| (label, stroke)).collect()
    }

    fn with(base: &Sketch, label: &str, stroke: &Stroke) -> Sketch {
        let mut sketch = base.clone();
        sketch.0.insert(label.to_owned(), stroke.clone());
        sketch
    }

    /// A stroke with each value put back to the plain one, where that loses next to nothing of what it adds.
    fn tidied(
        &mut self,
        base: &Sketch,
        (label, mut stroke): (&str, Stroke),
        plain: &Stroke,
        trial: &[Vec<u8>],
        known: &Edges,
    ) -> Result<Stroke> {
        let mut gain = |stroke: &Stroke| {
            Ok::<_, anyhow::Error>(self.edges(&Self::with(base, label, stroke), trial)?.difference(known).count())
        };
        if stroke == *plain {
            return Ok(stroke);
        }
        let wanted = gain(&stroke)? * 19 / 20;
        let numbers = plain.rows[0].iter().filter(|(key, value)| stroke.rows[0].get(key) != Some(value));
        let changes: Vec<_> = numbers
            .map(|(key, value)| (*key, Some(*value)))
            .chain(stroke.bytes.keys().map(|key| (*key, None)))
            .collect();
        for (key, value) in changes {
            let mut plainer = stroke.clone();
            match value {
                Some(value) => drop(plainer.rows[0].insert(key, value)),
                None => plainer.bytes.retain(|other, bytes| *other != key || plain.bytes.get(other) == Some(bytes)),
            }
            if plainer != stroke && gain(&plainer)? >= wanted.max(1) {
                stroke = plainer;
            }
        }
        Ok(stroke)
    }

    /// Adds the ideas that pay, the best first, while the harness stays short.
    fn elaborated(&mut self, base: Sketch, ideas: Vec<(String, Stroke)>, trial: &[Vec<u8>]) -> Result<Sketch> {
        let (plan, usual, mut tried) = (self.plan, self.edges(&base, trial)?, Vec::new());
        for (label, stroke) in ideas {
            if Instant::now() < self.until {
                tried.push((self.telling(&Self::with(&base, &label, &stroke), trial, &usual)?, label, stroke));
            }
        }
        let (mut sketch, mut covered) = (base.clone(), usual.clone());
        loop {
            let gains = tried.iter().map(|(edges, ..)| edges.difference(&covered).count()).enumerate().rev();
            let pays = |(_, gain): &(usize, usize)| gain * WORTH_A_LINE > usual.len() && *gain >= LEAST_GAIN;
            let Some((best, _)) = gains.max_by_key(|(_, gain)| *gain).filter(pays) else { return Ok(sketch) };
            let (edges, label, idea) = tried.remove(best);
            let Some(call) = plan.calls.iter().find(|call| call.label == label) else { continue };
            let plain = base.0.get(&label).cloned().unwrap_or_else(|| stroke(call, None));
            let idea = self.tidied(&base, (&label, idea), &plain, trial, &covered)?;
            let mut longer = sketch.clone();
            let stroke = longer.0.entry(label.clone()).or_insert_with(|| Stroke { rows: Vec::new(), ..idea.clone() });
            stroke.rows.extend(idea.rows.into_iter().filter(|row| !sketch.stroke(&label).rows.contains(row)));
            stroke.sometimes |=
                !base.0.contains_key(&label) && usual.difference(&edges).count() * WORTH_A_LINE > usual.len();
            let is_modest = stroke.rows.len() <= MAX_ROWS;
            longer.spread();
            let price = length(self.shop, plan, &longer).saturating_sub(length(self.shop, plan, &sketch)).max(1);
            let is_modest =
                is_modest && edges.difference(&covered).count() * WORTH_A_LINE * 2 > usual.len() * (price + 1);
            // Two calls that each pay may not go together.
            if is_modest
                && is_short(self.shop, plan, &longer)
                && self.edges(&longer, trial)?.len() * 3 > usual.len() * 2
            {
                sketch = longer;
                covered.extend(edges);
            }
        }
    }

    /// Few of the documents that cover as much as all that there was time to try, and what that is.
    fn corpus<'d>(
        &mut self,
        sketch: &Sketch,
        documents: impl Iterator<Item = &'d [u8]>,
    ) -> Result<(Vec<Vec<u8>>, Edges)> {
        let (mut kept, mut covered, mut known) = (Vec::new(), Edges::new(), HashSet::new());
        let has_dials = sketch.0.values().any(|stroke| stroke.sometimes || stroke.rows.len() > 1);
        for document in documents.filter(|document| known.insert(*document)) {
            // A document that pays is tried a little longer too, which gives it other options.
            let (mut document, mut tries) = (document.to_vec(), 1);
            while tries > 0 && (Instant::now() < self.until || kept.is_empty()) {
                let counters = self.run(sketch, &document)?.unwrap_or_default();
                tries -= 1;
                if counters.iter().any(|counter| !covered.contains(counter)) {
                    covered.extend(&counters);
                    kept.push((counters, document.clone()));
                    tries = if has_dials { 3 } else { 0 };
                }
                document.push(b' ');
            }
        }
        let order = choose::cover(&kept.iter().map(|(counters, _)| &counters[..]).collect::<Vec<_>>());
        Ok((order.into_iter().map(|index| std::mem::take(&mut kept[index].1)).collect(), covered))
    }
}
