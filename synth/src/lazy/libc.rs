//! What the functions of the C and C++ libraries, which have no hooks, do with the pointers that they are given.

use fuzzwright_wire::lazy::Access;

/// How much of an argument is accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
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

/// What a call of `name` does with the pointer at `position`, or `None` if that needs no hook.
pub fn access(name: &str, position: usize) -> Option<(Access, Extent)> {
    use Access::{Bytes, Escape, Opaque, Text, Write, WroteText};
    use Extent::{Counted, Unknown};

    if is_deallocator(name) || name == "realloc" || name.starts_with("__sanitizer_") {
        return None;
    }
    let name = plain(name);
    Some(match (name, position) {
        ("memcpy" | "memmove" | "mempcpy" | "memset" | "strncpy" | "stpncpy", 0) => (Write, Counted(2)),
        ("memcpy" | "memmove" | "mempcpy" | "memcmp" | "bcmp" | "memchr" | "memrchr" | "write", _) => {
            (Bytes, Counted(2))
        }
        ("memmem", 0) => (Bytes, Counted(1)),
        ("memmem", _) => (Bytes, Counted(3)),
        ("bzero" | "explicit_bzero", _) => (Write, Counted(1)),
        ("read" | "pread" | "pread64", _) => (Write, Counted(2)),
        ("strnlen" | "strndup", _) => (Text, Counted(1)),
        ("strncmp" | "strncasecmp" | "strncpy" | "stpncpy", _) | ("strncat", 1) => (Text, Counted(2)),
        ("strcpy" | "stpcpy" | "sprintf" | "vsprintf", 0) => (WroteText, Unknown),
        ("snprintf" | "vsnprintf" | "strftime", 0) | ("sscanf", 2..) | ("strtok_r", 2) => (Escape, Unknown),
        (_, 1) if name.starts_with("strto") && !name.starts_with("strtok") => (Escape, Unknown),
        ("fprintf" | "vfprintf" | "fscanf" | "fclose" | "fflush" | "fgetc" | "getc" | "feof" | "ferror", 0)
        | ("fseek" | "fseeko" | "fseeko64" | "ftell" | "ftello" | "ftello64" | "rewind" | "fileno" | "setvbuf", 0)
        | ("longjmp" | "siglongjmp" | "closedir" | "readdir" | "iconv" | "iconv_close", 0)
        | ("fputc" | "putc" | "fputs" | "ungetc", 1)
        | ("fgets", 2)
        | ("fread" | "fwrite", 3) => (Opaque, Unknown),
        ("puts" | "fputs" | "sscanf" | "getenv" | "fopen" | "fopen64" | "open" | "open64" | "perror" | "stpcpy", _)
        | ("stat" | "stat64" | "lstat" | "access" | "opendir", 0)
        | ("inet_pton", 1) => (Text, Unknown),
        _ if name.starts_with("str") || name.starts_with("ato") || name.ends_with("printf") => (Text, Unknown),
        _ if name.starts_with("llvm.") => return None,
        _ => (Escape, Unknown),
    })
}

/// Whether the function takes NULL where it takes a string.
pub fn allows_null(name: &str) -> bool {
    ["printf", "strtok", "perror", "_l"].iter().any(|word| plain(name).contains(word))
}

/// The name without the marks of an intrinsic, a fortified form or a C standard's version.
fn plain(name: &str) -> &str {
    if let Some(intrinsic) = name.strip_prefix("llvm.").filter(|rest| rest.starts_with("mem")) {
        return intrinsic.split('.').next().unwrap_or(intrinsic);
    }
    let name = name.trim_start_matches('_');
    let name = name.strip_prefix("isoc99_").or_else(|| name.strip_prefix("isoc23_")).unwrap_or(name);
    name.strip_suffix("_chk").unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_function_is_modelled_alike() {
        for name in ["memcpy", "__memcpy_chk", "llvm.memcpy.p0.p0.i64", "llvm.memcpy.inline.p0.p0.i64"] {
            assert_eq!(access(name, 0), Some((Access::Write, Extent::Counted(2))), "{name}");
            assert_eq!(access(name, 1), Some((Access::Bytes, Extent::Counted(2))), "{name}");
        }
        assert_eq!(access("__isoc23_strtol", 0), Some((Access::Text, Extent::Unknown)));
        assert_eq!(access("__isoc23_strtol", 1), Some((Access::Escape, Extent::Unknown)));
        assert_eq!(access("llvm.lifetime.start.p0", 0), None);
    }
}
