//! Coverage over time. The lines are an SVG that stretches, and the labels are HTML, so they keep their size.

use super::page::{Page, grouped, percent};
use super::sources::Sources;
use crate::report::{Report, Sample};

const TICKS: u32 = 4;
/// The side of the SVG's own square of coordinates.
const SIDE: f64 = 1000.0;

pub fn section(page: &mut Page, report: &Report, _: &Sources) {
    let coverage = &report.coverage;
    let edges =
        |part: usize| format!("{} edges ({})", grouped(part as u64), percent(part as u64, coverage.edges as u64));
    page.element("p", &[("class", "legend")], |page| {
        page.leaf("span", "key public", &format!("Through public calls: {}", edges(coverage.covered)));
        if coverage.lazy_only > 0 {
            page.leaf("span", "key lazy", &format!("By lazy drivers only: {}", edges(coverage.lazy_only)));
        }
    });
    match coverage.timeline.last() {
        Some(last) => plot(page, &coverage.timeline, last.seconds, coverage.lazy_only > 0),
        None => _ = page.note("No driver has run yet."),
    }
    if coverage.lazy_only > 0 {
        page.note("A lazy driver can build states that no caller can, so its coverage is counted apart.");
    }
    if report.time.total() > 0.0 {
        let rows = report.time.rows().map(|(name, seconds)| format!("{name} {}", duration(seconds)));
        page.note(&format!("Where the time went: {}.", rows.join("; ")));
    }
}

fn plot(page: &mut Page, samples: &[Sample], seconds: f64, with_lazy: bool) {
    let most = samples.iter().map(|sample| sample.covered.max(sample.lazy_only)).max().unwrap_or(0);
    let (top, end) = (round_step(most as f64 / f64::from(TICKS)) * f64::from(TICKS), seconds.max(0.1));
    let line = |page: &mut Page, class, value: fn(&Sample) -> usize| {
        let point = |sample: &Sample| (sample.seconds / end * SIDE, SIDE - value(sample) as f64 / top * SIDE);
        let mut points: Vec<_> = samples.iter().map(point).map(|(x, y)| format!("{x:.0},{y:.0}")).collect();
        points.dedup();
        page.element("polyline", &[("class", class), ("points", &format!("0,{SIDE} {}", points.join(" ")))], |_| {});
    };
    let labels = |page: &mut Page, class, label: &dyn Fn(f64) -> String| {
        page.element("div", &[("class", class)], |page| {
            (0..=TICKS).for_each(|tick| _ = page.leaf("span", "", &label(f64::from(tick) / f64::from(TICKS))));
        });
    };
    page.element("figure", &[("class", "plot")], |page| {
        labels(page, "y", &|share| grouped((top * share) as u64));
        let frame = format!("0 0 {SIDE} {SIDE}");
        let attributes = [
            ("viewBox", frame.as_str()),
            ("preserveAspectRatio", "none"),
            ("role", "img"),
            ("aria-label", "Edges covered over time"),
        ];
        page.element("svg", &attributes, |page| {
            let grid: String =
                (0..=TICKS).map(|tick| format!("M0 {}H{SIDE}", SIDE * f64::from(tick) / f64::from(TICKS))).collect();
            page.element("path", &[("d", &grid)], |_| {});
            if with_lazy {
                line(page, "lazy", |sample| sample.lazy_only);
            }
            line(page, "public", |sample| sample.covered);
        });
        labels(page, "x", &|share| duration(end * share));
    });
}

/// The smallest round whole number that is at least `step`.
fn round_step(step: f64) -> f64 {
    let power = 10f64.powf(step.max(1.0).log10().floor());
    let rounds = [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0].map(|factor| (factor * power).ceil());
    rounds.into_iter().find(|&round| round >= step).unwrap_or(10.0 * power)
}

pub fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        ..600.0 => (seconds, "s"),
        ..36_000.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    let figure = format!("{value:.*}", usize::from(value < 10.0));
    format!("{}\u{a0}{unit}", figure.strip_suffix(".0").unwrap_or(&figure))
}
