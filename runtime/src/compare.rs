//! Logs the operands of the library's comparisons during one run.

/// Link each driver with `-Wl,--wrap=SYMBOL` for each of these.
pub const WRAPPED: &[&str] = &[];
