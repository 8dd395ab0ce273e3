//! The code that fuzzwright links into each driver.

pub mod compare;

pub mod lazy;

pub mod mutate;

pub mod track;
pub mod pick;
