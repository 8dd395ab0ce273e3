//! Each test makes a small project in a temporary folder and gives it to `gather` or `capture`.

mod arguments;
mod bad_input;
mod capture;
mod forms;
mod project;
mod toolchain;
