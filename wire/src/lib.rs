//! The input format of fuzzwright's drivers, and the messages between a driver and its campaign.

pub mod builder;

pub mod catalog;

pub mod draft;

pub mod input;

pub mod lazy;

pub mod message;

pub mod note;

pub mod restriction;

pub mod schema;

pub mod random;

pub mod seed;
