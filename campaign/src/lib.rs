//! Compiles, sandboxes, fuzzes and triages drivers in a workspace, and reports on them.

pub mod crash;

pub mod process;

pub mod choose;

pub mod export;

pub mod report;

pub mod triage;
