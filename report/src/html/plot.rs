//! Coverage over time. The lines are an SVG that stretches, and the labels are HTML, so they keep their size.

use super::figures::{duration, grouped};
use crate::Sample;

const TICKS: u32 = 4;
/// The side of the SVG's own square of coordinates.
pub const SIDE: f64 = 1000.0;

pub struct Plot {
    /// Each line's points.
    pub public: String,
    pub lazy: String,
    /// The path of the horizontal rules.
    pub grid: String,
    /// Each axis's labels, from its origin.
    pub edges: Vec<String>,
    pub times: Vec<String>,
}

impl Plot {
    /// `None` if there are no samples.
    pub fn new(samples: &[Sample]) -> Option<Self> {
        let most = samples.iter().map(|sample| sample.covered.max(sample.lazy_only)).max()?;
        let top = round_step(most as f64 / f64::from(TICKS)) * f64::from(TICKS);
        let end = samples.last()?.seconds.max(0.1);
        let line = |value: fn(&Sample) -> usize| {
            let point = |sample: &Sample| (sample.seconds / end * SIDE, SIDE - value(sample) as f64 / top * SIDE);
            let mut points: Vec<_> = samples.iter().map(point).map(|(x, y)| format!("{x:.0},{y:.0}")).collect();
            points.dedup();
            format!("0,{SIDE} {}", points.join(" "))
        };
        let ticks = || (0..=TICKS).map(|tick| f64::from(tick) / f64::from(TICKS));
        Some(Self {
            public: line(|sample| sample.covered),
            lazy: line(|sample| sample.lazy_only),
            grid: ticks().map(|share| format!("M0 {}H{SIDE}", SIDE * share)).collect(),
            edges: ticks().map(|share| grouped((top * share) as u64)).collect(),
            times: ticks().map(|share| duration(end * share)).collect(),
        })
    }
}

/// The smallest round whole number that is at least `step`.
fn round_step(step: f64) -> f64 {
    let power = 10f64.powf(step.max(1.0).log10().floor());
    let rounds = [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0].map(|factor| (factor * power).ceil());
    rounds.into_iter().find(|&round| round >= step).unwrap_or(10.0 * power)
}
