//! Ranges, known by the names of their ends.

use crate::api::{Api, Declaration, Shape};
use crate::words;

impl Api {
    /// Whether a function gives the end of a container's range: it is the `end` of some `begin`.
    pub fn ends_range(&self, function: &Declaration) -> bool {
        let stem = |function: &Declaration, list| {
            let mut words = words::split(&function.name);
            words.pop().filter(|last| words::is(last, list) && function.params.len() == 1).map(|_| words)
        };
        let is_position = matches!(function.returns.shape, Shape::Pointer(_) | Shape::Record(_));
        stem(function, words::END).filter(|_| is_position).is_some_and(|own| {
            let alike = |other: &&Declaration| {
                other.returns == function.returns
                    && other.params.first().map(|first| &first.ty) == Some(&function.params[0].ty)
            };
            self.functions.iter().filter(alike).any(|other| stem(other, words::BEGIN).as_ref() == Some(&own))
        })
    }
}
