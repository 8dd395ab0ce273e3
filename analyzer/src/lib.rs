//! Reads bitcode and headers into plain data: functions, types, priorities and contracts.

pub mod api;

pub mod contract;

pub mod library;
