//! Reads the interfaces of the libraries in `test-libs/api`, and compiles callers against what was read.

mod cxx;
mod debug_info;
mod fixture;
mod headers;
