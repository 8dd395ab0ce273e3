//! The code that fuzzwright links into each driver.

pub mod compare;

pub mod mutate;
