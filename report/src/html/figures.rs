//! Numbers as the page shows them. A template passes a field by reference, and a call's result by value.

use fuzzwright_model::text;
use std::borrow::Borrow;
use std::fmt::Display;

pub fn count(number: impl Borrow<usize>, noun: &str) -> String {
    text::count(*number.borrow(), noun)
}

/// A whole number with its thousands marked.
pub fn grouped(number: impl Display) -> String {
    let mut digits = number.to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    digits
}

/// Rounded down, so that 100% means all, and 0% means none.
pub fn percent(part: &u64, total: &u64) -> String {
    match part * 100 / total.max(&1) {
        0 if *part > 0 => "<1%".to_owned(),
        share => format!("{share}%"),
    }
}

pub fn duration(seconds: impl Borrow<f64>) -> String {
    let seconds = *seconds.borrow();
    let (value, unit) = match seconds {
        ..600.0 => (seconds, "s"),
        ..36_000.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    let figure = format!("{value:.*}", usize::from(value < 10.0));
    format!("{}\u{a0}{unit}", figure.strip_suffix(".0").unwrap_or(&figure))
}

#[cfg(test)]
mod tests {
    #[test]
    fn thousands_are_marked() {
        assert_eq!(
            [0, 999, 1000, 123_456, 1_002_003].map(super::grouped),
            ["0", "999", "1,000", "123,456", "1,002,003"]
        );
    }
}
