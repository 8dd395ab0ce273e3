//! What the functions of the C and C++ libraries, which have no hooks, do with the pointers that they are given.

use fuzzwright_analyzer::effects::{extra_arguments, plain_name};
use fuzzwright_wire::lazy::Access;
use std::ops::RangeInclusive;

/// How much of an argument is accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessSize {
    /// As many bytes as the argument at this position says.
    Counted(usize),
    Unknown,
}

/// Functions that take a block back to the allocator, which would not know one of the arena's.
pub fn is_deallocator(name: &str) -> bool {
    name == "free" || name.starts_with("_ZdlPv") || name.starts_with("_ZdaPv")
}

/// Functions by which a library refuses to go on. In a made-up state that is no news, so the call just ends.
pub fn gives_up(name: &str) -> bool {
    matches!(name, "__assert_fail" | "__assert_perror_fail" | "__assert" | "exit")
        || name.contains("__glibcxx_assert_fail")
}

/// The positions of the arguments whose product is the size that an allocating function is asked for.
pub fn allocation_factors(name: &str) -> &'static [usize] {
    match name {
        "malloc" => &[0],
        "calloc" => &[0, 1],
        "realloc" | "aligned_alloc" | "memalign" => &[1],
        "posix_memalign" => &[2],
        _ if name.starts_with("_Znwm") || name.starts_with("_Znam") => &[0],
        _ => &[],
    }
}

/// Functions by the positions at which they read a terminated string. What `printf` prints is taken to be one.
const TEXTS: &[(RangeInclusive<usize>, &str)] = &[
    (0..=0, "strlen strdup strchr strrchr strchrnul atoi atol atoll atof puts fputs perror getenv inet_addr"),
    (0..=0, "strtol strtoul strtoll strtoull strtoq strtouq strtod strtof strtold strtoimax strtoumax"),
    (0..=0, "open stat lstat access opendir vprintf"),
    (0..=1, "strcmp strcasecmp strcoll strverscmp strstr strcasestr strpbrk strspn strcspn strtok strtok_r strptime"),
    (0..=1, "strcat strncat strlcat sscanf vsscanf fopen"),
    (1..=1, "strcpy stpcpy strlcpy strxfrm strsep inet_pton fscanf vfscanf"),
    (1..=1, "vfprintf vdprintf vsprintf vasprintf vsyslog"),
    (2..=2, "strftime vsnprintf"),
    (0..=usize::MAX, "printf"),
    (1..=usize::MAX, "fprintf dprintf sprintf asprintf syslog"),
    (2..=usize::MAX, "snprintf"),
];

/// Functions by the position at which they take a stream, a `va_list` or another object of the C library's.
const OBJECTS: &[(usize, &str)] = &[
    (0, "fprintf vfprintf fscanf vfscanf fclose fflush fgetc getc feof ferror clearerr fseek fseeko ftell ftello"),
    (0, "rewind fileno setvbuf longjmp siglongjmp closedir readdir iconv iconv_close"),
    (1, "fputc putc fputs ungetc vprintf strerror_l"),
    (2, "fgets getline vfprintf vdprintf vsprintf vasprintf vsyslog vsscanf vfscanf"),
    (2, "strcoll_l strcasecmp_l strtod_l strtof_l strtold_l"),
    (3, "fread fwrite getdelim vsnprintf strncasecmp_l strxfrm_l strtol_l strtoul_l strtoll_l strtoull_l strptime_l"),
    (4, "strftime_l"),
];

/// What a call of `symbol` does with the pointer at `position`, or `None` if that needs no hook.
pub fn access(symbol: &str, position: usize) -> Option<(Access, AccessSize)> {
    use Access::{Bytes, Escape, Opaque, Text, Write, WroteText};
    use AccessSize::{Counted, Unknown};

    if is_deallocator(symbol) || symbol == "realloc" || symbol.starts_with("__sanitizer_") {
        return None;
    }
    let name = plain(symbol);
    let position = position - extra_arguments(symbol).filter(|&extra| extra < position).count();
    let lists = |names: &str, name| names.split(' ').any(|known| known == name);
    if OBJECTS.iter().any(|(at, names)| *at == position && lists(names, name)) {
        return Some((Opaque, Unknown));
    }
    // A function that ends in `_l` takes a locale last, and is otherwise the same.
    let name = name.strip_suffix("_l").unwrap_or(name);
    Some(match (name, position) {
        ("memcpy" | "memmove" | "mempcpy" | "memset" | "strncpy" | "stpncpy", 0) => (Write, Counted(2)),
        ("memcpy" | "memmove" | "mempcpy" | "memcmp" | "bcmp" | "memchr" | "memrchr" | "write" | "pwrite", _) => {
            (Bytes, Counted(2))
        }
        ("memmem", 0) => (Bytes, Counted(1)),
        ("memmem", _) => (Bytes, Counted(3)),
        ("bzero" | "explicit_bzero", _) => (Write, Counted(1)),
        ("read" | "pread", _) => (Write, Counted(2)),
        ("strnlen" | "strndup", _) => (Text, Counted(1)),
        ("strncmp" | "strncasecmp" | "strncpy" | "stpncpy", _) | ("strncat", 1) => (Text, Counted(2)),
        ("strcpy" | "stpcpy" | "sprintf" | "vsprintf", 0) => (WroteText, Unknown),
        _ if TEXTS.iter().any(|(at, names)| at.contains(&position) && lists(names, name)) => (Text, Unknown),
        _ if name.starts_with("llvm.") => return None,
        _ => (Escape, Unknown),
    })
}

/// Whether the function takes NULL where it takes a string.
pub fn allows_null(symbol: &str) -> bool {
    let name = plain(symbol);
    name.ends_with("printf") || matches!(name, "syslog" | "strtok" | "strtok_r" | "perror")
}

/// The name without the marks of an intrinsic, or of one of glibc's variants.
fn plain(symbol: &str) -> &str {
    match symbol.strip_prefix("llvm.").filter(|rest| rest.starts_with("mem")) {
        Some(intrinsic) => intrinsic.split('.').next().unwrap_or(intrinsic),
        None => plain_name(symbol).trim_start_matches('_'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_function_is_modelled_alike() {
        for name in ["memcpy", "__memcpy_chk", "llvm.memcpy.p0.p0.i64", "llvm.memcpy.inline.p0.p0.i64"] {
            assert_eq!(access(name, 0), Some((Access::Write, AccessSize::Counted(2))), "{name}");
            assert_eq!(access(name, 1), Some((Access::Bytes, AccessSize::Counted(2))), "{name}");
        }
        assert_eq!(access("__isoc23_strtol", 0), Some((Access::Text, AccessSize::Unknown)));
        assert_eq!(access("__isoc23_strtol", 1), Some((Access::Escape, AccessSize::Unknown)));
        assert_eq!(access("llvm.lifetime.start.p0", 0), None);
    }

    #[test]
    fn only_strings_that_are_read_are_text() {
        // A letter for each argument: text, written text, opaque, escapes, or no pointer.
        for (symbols, expected) in [
            ("strlcpy __strlcpy_chk strxfrm strsep", "et"),
            ("asprintf", "ett"),
            ("__asprintf_chk", "e-tt"),
            ("strftime", "e-te"),
            ("strerror_r", "-e"),
            ("strptime strtok_r __isoc99_sscanf", "tte"),
            ("strtod_l", "teo"),
            ("__sprintf_chk", "w--tt"),
            ("__vsnprintf_chk", "e---to"),
            ("__fread_chk __fread_unlocked_chk", "e---o"),
            ("__fgets_chk fread_unlocked", "e--o"),
            ("stream_open atomic_add swprintf", "ee"),
        ] {
            for symbol in symbols.split(' ') {
                let letter = |(position, wanted)| match access(symbol, position).unwrap().0 {
                    _ if wanted == '-' => '-',
                    Access::Text => 't',
                    Access::WroteText => 'w',
                    Access::Opaque => 'o',
                    Access::Escape => 'e',
                    other => panic!("{other:?} in {symbol}"),
                };
                assert_eq!(expected.chars().enumerate().map(letter).collect::<String>(), expected, "{symbol}");
            }
        }
        assert!(allows_null("__printf_chk") && !allows_null("strcoll_l"));
    }
}
