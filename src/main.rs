//! The `fuzzwright` command.

fn main() {}
