//! Chooses which driver gets the next slice of time.
//!
//! Each method gives the drivers weights, and the weights become shares. While one driver runs, all earn credit in
//! proportion to their shares and the one that runs pays; the next slice goes to the richest. So shares are met without
//! randomness, and the even part of every share means that no driver starves.
//!
//! `auto` treats the drivers as a bandit. A driver's weight is the rate at which it has lately found counters that no
//! driver had. The code it borders counts as a few finds not yet made, which is all that tells idle drivers apart.

use std::time::Duration;

use crate::importance::seeds::{rarity_factor, score_factor};
use crate::importance::{Importance, unadjusted_score};
use crate::reach::{Reach, Scoring};
use crate::{Aim, BlockId, Coverage, Graph, Method};

/// The part of the time that is shared evenly, whatever the weights.
const EVEN_PART: f64 = 0.1;
/// The most of the remainder that lazy drivers get together, since their coverage and their crashes prove less.
const LAZY_PART: f64 = 0.08;
/// A slice is this part of the time so far, within these bounds: short while much is changing, and cheap later.
const SLICES_PER_RUN: u32 = 100;
const SLICE_BOUNDS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(1));
/// "Lately" is this part of a driver's own time, and at least this many seconds.
const MEMORY: f64 = 0.25;
const LEAST_MEMORY: f64 = 0.06;
/// What a counter is worth when it is new to the driver but not to the campaign: it may be on the way to others.
const CATCHING_UP: f64 = 0.05;
/// The finds that a driver is credited with for bordering as much code as the mean driver.
const HOPE: f64 = 0.25;

/// A driver's position, for explaining it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DriverScore {
    /// The part of the time that it is due from now on.
    pub share: f64,
    pub elapsed: Duration,
    /// The counters that it was the first to hit.
    pub found: usize,
    /// Such counters for each second, lately.
    pub rate: f64,
    pub reach: Reach,
    /// FunAFL's score of the code it covers, over the mean driver's. Only `importance` sets it.
    pub importance: f64,
}

struct ScoredDriver {
    lazy: bool,
    active: bool,
    own: Coverage,
    blocks: Vec<BlockId>,
    /// Its entry points and covered blocks, less those that are known to border nothing.
    border: Vec<BlockId>,
    executions: u64,
    /// Finds and seconds, both fading with its own time.
    recent_finds: f64,
    recent_seconds: f64,
    credit: f64,
    /// Its part of the pull of what is aimed at.
    pull: f64,
    standing: DriverScore,
}

/// The drivers of a campaign, named by the order in which they were added, and the choice between them.
pub struct Drivers {
    method: Method,
    drivers: Vec<ScoredDriver>,
    /// By entry and sequence drivers, and by all drivers.
    covered: Coverage,
    covered_lazily: Coverage,
    importance: Option<Importance>,
    aim: Option<Aim>,
    elapsed: Duration,
    changed: bool,
}

impl Drivers {
    pub fn new(method: Method, graph: &Graph) -> Drivers {
        Drivers {
            method,
            drivers: Vec::new(),
            covered: Coverage::new(graph),
            covered_lazily: Coverage::new(graph),
            importance: (method == Method::Importance).then(|| Importance::new(graph)),
            aim: None,
            elapsed: Duration::ZERO,
            changed: false,
        }
    }

    /// Adds a driver that calls the functions with these `entries`.
    pub fn add(&mut self, graph: &Graph, entries: Vec<BlockId>, lazy: bool) -> usize {
        self.drivers.push(ScoredDriver {
            lazy,
            active: true,
            own: Coverage::new(graph),
            blocks: Vec::new(),
            border: entries,
            executions: 0,
            recent_finds: 0.0,
            recent_seconds: 0.0,
            credit: 0.0,
            pull: 0.0,
            standing: DriverScore::default(),
        });
        self.changed = true;
        self.share_out();
        self.drivers.len() - 1
    }

    /// Gives this `part` of the time to the drivers that reach the functions with these `entries`, or come nearest.
    pub fn aim(&mut self, graph: &Graph, entries: &[BlockId], part: f64) {
        (self.aim, self.changed) = (Aim::new(graph, entries, part), true);
    }

    /// Takes a driver out of the choice, or puts it back.
    pub fn set_active(&mut self, driver: usize, active: bool) {
        self.drivers[driver].active = active;
        self.changed = true;
        self.share_out();
    }

    /// Records a slice. One of no length adds coverage without counting it as a find.
    pub fn record(&mut self, graph: &Graph, index: usize, elapsed: Duration, executions: u64, counters: &[u32]) {
        let driver = &mut self.drivers[index];
        let mut blocks = driver.own.blocks(graph, counters);
        blocks.retain(|&block| !driver.own.contains(block));
        let new_to_it = driver.own.extend(graph, &blocks);
        let new_to_all = self.covered_lazily.extend(graph, &blocks);
        let found = if driver.lazy { new_to_all } else { self.covered.extend(graph, &blocks) };
        driver.border.extend(&blocks);
        driver.blocks.extend(&blocks);
        driver.executions += executions;
        driver.standing.found += found;
        driver.standing.elapsed += elapsed;
        self.elapsed += elapsed;
        self.changed |= !blocks.is_empty();
        if let Some(importance) = &mut self.importance {
            importance.hit(&driver.blocks, executions);
        }
        if !elapsed.is_zero() {
            let seconds = elapsed.as_secs_f64();
            let kept = (-seconds / (MEMORY * driver.standing.elapsed.as_secs_f64()).max(LEAST_MEMORY)).exp();
            driver.recent_finds = kept * driver.recent_finds + found as f64 + CATCHING_UP * (new_to_it - found) as f64;
            driver.recent_seconds = kept * driver.recent_seconds + seconds;
            driver.standing.rate = driver.recent_finds / driver.recent_seconds;
            self.settle(index, seconds);
        }
        self.share_out();
    }

    /// Whether [`Drivers::rescore`] would change anything.
    pub fn is_stale(&self) -> bool {
        self.method != Method::Uniform
            && (self.changed || self.importance.as_ref().is_some_and(|importance| importance.is_due(self.elapsed)))
    }

    /// Searches the graph again for what each driver borders. This is the only step that is not cheap.
    pub fn rescore(&mut self, graph: &Graph) {
        self.changed = false;
        for (lazy, covered) in [(false, &self.covered), (true, &self.covered_lazily)] {
            let mut group: Vec<_> = self.drivers.iter_mut().filter(|d| d.active && d.lazy == lazy).collect();
            group.iter_mut().for_each(|driver| driver.border.retain(|&block| covered.borders(graph, block)));
            let reaches = Scoring::new(graph, covered, group.iter().map(|driver| &driver.border[..])).finish(graph);
            group.into_iter().zip(reaches).for_each(|(driver, reach)| driver.standing.reach = reach);
        }
        self.drivers.iter_mut().for_each(|driver| driver.pull = 0.0);
        for (block, pull) in self.aim.as_mut().map(|aim| aim.pulls(graph, &self.covered)).unwrap_or_default() {
            let holds = |driver: &ScoredDriver| driver.active && !driver.lazy && driver.own.contains(block);
            let holders = self.drivers.iter().filter(|driver| holds(driver)).count() as f64;
            self.drivers.iter_mut().filter(|driver| holds(driver)).for_each(|driver| driver.pull += pull / holders);
        }
        if let Some(importance) = &mut self.importance {
            if importance.is_due(self.elapsed) {
                importance.adjust(graph, self.elapsed);
            }
            // With no filtering between drivers, the adjusted and the unadjusted score have an equal say.
            let score = |blocks| (importance.score(blocks) + unadjusted_score(graph, blocks)) / 2.0;
            let scores: Vec<f64> = self.drivers.iter().map(|driver| score(&driver.blocks)).collect();
            let mean = scores.iter().sum::<f64>() / scores.len() as f64;
            self.drivers
                .iter_mut()
                .zip(scores)
                .for_each(|(d, score)| d.standing.importance = score_factor(score, mean));
        }
        self.share_out();
    }

    /// The driver to run next among those that are `free`, and for how long. Drivers that have never run come first,
    /// and of those, any that are known to come near a target.
    pub fn next(&self, free: impl Fn(usize) -> bool) -> Option<(usize, Duration)> {
        let claim = |driver: &ScoredDriver| match driver.standing.elapsed.is_zero() {
            true if driver.pull > 0.0 => (3, driver.pull),
            true => (if driver.lazy { 1 } else { 2 }, driver.standing.reach.weighted),
            false => (0, driver.credit),
        };
        let candidates = self.drivers.iter().enumerate().filter(|&(index, driver)| driver.active && free(index));
        let (index, _) = candidates.map(|(index, d)| (index, claim(d))).reduce(|a, b| if b.1 > a.1 { b } else { a })?;
        Some((index, self.slice()))
    }

    pub fn standing(&self, driver: usize) -> DriverScore {
        self.drivers[driver].standing
    }

    fn slice(&self) -> Duration {
        (self.elapsed / SLICES_PER_RUN).clamp(SLICE_BOUNDS.0, SLICE_BOUNDS.1)
    }

    /// Makes `payer` pay everyone for `seconds`.
    fn settle(&mut self, payer: usize, seconds: f64) {
        // With several jobs a driver can be due more than the one core it can use. It must not save that up.
        let most = 2.0 * self.slice().as_secs_f64().max(seconds);
        self.drivers[payer].credit -= seconds;
        let mut active: Vec<_> = self.drivers.iter_mut().filter(|driver| driver.active).collect();
        active.iter_mut().for_each(|d| d.credit = (d.credit + d.standing.share * seconds).min(most));
        let mean = active.iter().map(|driver| driver.credit).sum::<f64>() / active.len() as f64;
        active.iter_mut().for_each(|driver| driver.credit -= mean);
    }

    fn share_out(&mut self) {
        let active = || self.drivers.iter().filter(|driver| driver.active);
        let count = active().count() as f64;
        let mean_executions = active().map(|driver| driver.executions as f64).sum::<f64>() / count;
        let mean_reach = active().map(|driver| driver.standing.reach.weighted).sum::<f64>() / count;
        let weight = |driver: &ScoredDriver| {
            let DriverScore { reach, importance, elapsed, .. } = driver.standing;
            match self.method {
                _ if !driver.active || elapsed.is_zero() => 0.0,
                Method::Uniform => 0.0,
                Method::Reach => reach.score(elapsed.as_secs_f64() / driver.executions.max(1) as f64),
                Method::Importance if reach.blocks == 0 => 0.0,
                Method::Importance => importance * rarity_factor(driver.executions as f64, mean_executions),
                Method::Auto if reach.blocks == 0 => 0.0,
                Method::Auto => {
                    (driver.recent_finds + HOPE * (reach.weighted / mean_reach).sqrt()) / driver.recent_seconds
                }
            }
        };
        let mut weights: Vec<f64> = self.drivers.iter().map(weight).collect();
        if let Some(aim) = &self.aim {
            let pulled: Vec<_> = self.drivers.iter().map(|it| if it.active { it.pull } else { 0.0 }).collect();
            Aim::blend(aim.part(), &mut weights, &pulled);
        }
        let total = |lazy| weights.iter().zip(&self.drivers).filter(|(_, d)| d.lazy == lazy).map(|(w, _)| w).sum();
        let (public, lazy): (f64, f64) = (total(false), total(true));
        let most_lazy = public * LAZY_PART / (1.0 - LAZY_PART);
        let lazy_scale = if public > 0.0 && lazy > most_lazy { most_lazy / lazy } else { 1.0 };
        let total = public + lazy * lazy_scale;
        for (driver, weight) in self.drivers.iter_mut().zip(weights) {
            let earned =
                if total > 0.0 { weight * if driver.lazy { lazy_scale } else { 1.0 } / total } else { 1.0 / count };
            driver.standing.share = if driver.active { EVEN_PART / count + (1.0 - EVEN_PART) * earned } else { 0.0 };
        }
    }
}
