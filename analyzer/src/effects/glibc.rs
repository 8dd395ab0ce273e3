//! The variants that glibc's headers put in place of a standard function: fortified, unlocked, 64-bit, or of a C standard.

use std::ops::Range;

/// Where a fortified function takes a flag or an object's size among the standard arguments. The others take it last.
const EXTRA_ARGUMENTS: &[(Range<usize>, &str)] = &[
    (0..1, "printf vprintf wprintf vwprintf"),
    (1..2, "fprintf vfprintf fwprintf vfwprintf dprintf vdprintf asprintf vasprintf obstack_printf obstack_vprintf"),
    (1..2, "syslog vsyslog fread fgets fgetws"),
    (1..3, "sprintf vsprintf"),
    (2..4, "snprintf vsnprintf swprintf vswprintf"),
    (3..4, "recv recvfrom"),
];

/// The name that the standard gives to one of the C library's variants of a function.
pub fn plain_name(symbol: &str) -> &str {
    let name = ["__isoc99_", "__isoc23_"].iter().find_map(|prefix| symbol.strip_prefix(prefix)).unwrap_or(symbol);
    let fortified = ["_chk", "_2"].iter().find_map(|suffix| name.strip_prefix("__")?.strip_suffix(suffix));
    let name = fortified.unwrap_or(name);
    ["64", "_unlocked"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// The positions of a variant's arguments that come before or between the standard function's.
pub fn extra_arguments(symbol: &str) -> Range<usize> {
    let name = plain_name(symbol);
    let listed = EXTRA_ARGUMENTS.iter().find(|(_, names)| names.split(' ').any(|known| known == name));
    listed.filter(|_| symbol.ends_with("_chk")).map_or(0..0, |(extra, _)| extra.clone())
}
