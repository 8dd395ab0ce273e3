//! Summaries of the C, POSIX and C++ standard libraries.
//!
//! Each function is described by a letter for each argument, then `>` and letters for the call as a whole.
//!
//! | argument | | call | |
//! |---|---|---|---|
//! | `s` `f` | string, format | `+` | returns new memory |
//! | `r` `w` | bytes read, written | `0` | returns its first argument |
//! | `n` `N` | their count, in bytes or wide characters | `~` | returns a pointer into its first argument |
//! | `x` | a factor of their count | `m` | returns one of its arguments |
//! | `R` `W` `e` | read, written without a bound; one pointer written | `*` | leaves new memory in its first argument |
//! | `a` `F` | allocation size, freed | `j` `t` | jumps, throws |
//! | `p` `P` `q` | path read, written, only named | `b` | blocks or starts a process |
//! | `i` `o` `c` | stream read, written, closed | `!` | never returns |
//! | `d` `D` `C` `u` | descriptor read, written, closed, only used | | |
//! | `J` `k` `-` | jump buffer, callback, nothing | | |

use super::glibc::{extra_arguments, plain_name};
use super::path::{ANY, Origin, Path, Root};
use super::summary::{Pair, Store, Summary, Trait, Use, Uses};

const MODELS: &[(&str, &str)] = &[
    ("a>+", "malloc valloc _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwmSt11align_val_t"),
    ("aa>+", "calloc"),
    ("-a>+", "aligned_alloc memalign"),
    ("e-a>*", "posix_memalign"),
    ("Fa>+", "realloc"),
    ("Faa>+", "reallocarray"),
    ("F", "free _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t"),
    ("s>+", "strdup wcsdup"),
    ("rn>+", "strndup"),
    ("ef>*", "asprintf vasprintf"),
    ("wrn>0", "memcpy memmove strncpy llvm.memcpy llvm.memmove"),
    ("Wrn>0", "strncat"),
    ("wrn>~", "mempcpy stpncpy"),
    ("wsn", "strlcpy strlcat strxfrm"),
    ("wrN>0", "wmemcpy wmemmove wcsncpy"),
    ("w-n>0", "memset llvm.memset"),
    ("w-N>0", "wmemset"),
    ("wns", "strftime"),
    ("wn", "bzero explicit_bzero getrandom getentropy gethostname getcwd arc4random_buf"),
    ("rrn", "memcmp bcmp strncmp strncasecmp"),
    ("rrN", "wmemcmp wcsncmp"),
    ("r-n>~", "memchr memrchr"),
    ("r-N>~", "wmemchr"),
    ("rnR>~", "memmem"),
    ("rn", "strnlen"),
    ("s", "strlen wcslen atoi atol atoll atof getenv puts perror inet_addr"),
    ("ss", "strcmp strcasecmp strcoll strspn strcspn wcscmp wcscasecmp fnmatch"),
    ("sf", "sscanf vsscanf"),
    ("if", "fscanf vfscanf"),
    ("s>~", "strchr strrchr strchrnul wcschr wcsrchr"),
    ("ss>~", "strstr strcasestr strpbrk wcsstr strtok strtok_r"),
    ("Ws>0", "strcpy strcat wcscpy wcscat"),
    ("Ws>~", "stpcpy"),
    ("se", "strtol strtoul strtoll strtoull strtod strtof strtold strtoimax strtoumax"),
    ("-sW", "inet_pton"),
    ("f", "printf vprintf warn warnx vwarn vwarnx"),
    ("of", "fprintf vfprintf"),
    ("Df", "dprintf vdprintf"),
    ("-f", "syslog vsyslog"),
    ("-f>!", "err errx verr verrx"),
    ("Wf", "sprintf vsprintf"),
    ("wnf", "snprintf vsnprintf"),
    ("wxxk", "qsort"),
    ("-rxxk", "bsearch"),
    ("ps", "fopen freopen"),
    ("p", "open opendir"),
    ("-p", "openat"),
    ("P", "creat"),
    ("q", "unlink remove mkdir rmdir access stat lstat chmod chown chdir truncate realpath dlopen"),
    ("qwn", "readlink"),
    ("qq", "rename link symlink"),
    ("us", "fdopen"),
    ("wxxi", "fread"),
    ("rxxo", "fwrite"),
    ("wni>0", "fgets"),
    ("i", "fgetc getc feof"),
    ("-i", "ungetc"),
    ("eei", "getline"),
    ("ee-i", "getdelim"),
    ("-o", "fputc putc"),
    ("so", "fputs"),
    ("c", "fclose"),
    ("dwn", "read pread recv recvfrom"),
    ("Drn", "write pwrite send sendto"),
    ("-a--d", "mmap"),
    ("u", "lseek fstat fcntl ioctl dup fsync isatty ftruncate setsockopt getsockopt"),
    ("C", "close"),
    ("J>j!", "longjmp _longjmp siglongjmp"),
    (">t!", "__cxa_throw __cxa_rethrow"),
    (">!", "exit _exit _Exit quick_exit abort __assert_fail __assert llvm.trap _ZSt9terminatev"),
    (">b", "sleep usleep nanosleep pause fork vfork system popen execv execve execvp execl execlp wait waitpid"),
    (">b", "accept sigwait getchar daemon kill raise alarm"),
    ("-->m", "llvm.umin llvm.umax llvm.smin llvm.smax llvm.usub.sat llvm.uadd.sat llvm.uadd.with llvm.sadd.with"),
    ("->m", "llvm.abs llvm.expect llvm.threadlocal.address llvm.launder __dynamic_cast"),
    ("", "llvm. ferror fflush fseek fseeko ftell ftello rewind fileno clearerr tolower toupper __errno_location"),
];

fn description(symbol: &str) -> Option<&'static str> {
    let name = plain_name(symbol);
    let matches = |known: &str| known == name || (known.starts_with("llvm.") && symbol.starts_with(known));
    let listed = MODELS.iter().find(|(_, names)| names.split(' ').any(matches)).map(|model| model.0);
    listed.or_else(|| {
        let standard = ["_ZNSt", "_ZNKSt", "_ZSt", "_ZNS"].iter().any(|prefix| symbol.starts_with(prefix));
        let endings = [
            ("EmmPKcm", "W--rn"),
            ("PKcl", "Wrn"),
            ("EPKcm", "Wrn"),
            ("EPKcmRKS3_", "Wrn"),
            ("EPKc", "Ws"),
            ("EPKcRKS3_", "Ws"),
            ("EPKcSt13_Ios_Openmode", "Wp"),
        ];
        match standard {
            true if symbol.contains("__throw_") => Some(">t!"),
            true => endings.iter().find(|(ending, _)| symbol.ends_with(ending)).map(|model| model.1),
            false => None,
        }
    })
}

/// What a function without a body does. An unknown one may do anything with its arguments but free them.
pub fn summary(symbol: &str, params: u32) -> Summary {
    let mut summary = Summary::default();
    let Some(description) = description(symbol) else {
        let escapes = Uses { flags: Use::ESCAPES, ..Uses::default() };
        summary.uses = (0..params).map(|index| (Path::arg(index), escapes.clone())).collect();
        return summary;
    };
    let (args, call) = description.split_once('>').unwrap_or((description, ""));
    let extra = extra_arguments(symbol);
    let positions = (0..).filter(|&position| !extra.contains(&(position as usize)));
    let args: Vec<_> = positions.map(Path::arg).zip(args.chars()).collect();
    for &(path, letter) in &args {
        let extent = if letter == 'e' { 8 } else { 0 };
        summary.uses.push((path, Uses { flags: argument(letter), extent, ..Uses::default() }));
        if matches!(letter, 'r' | 'w') {
            for &(number, count) in args.iter().filter(|(_, count)| matches!(count, 'n' | 'N' | 'x')) {
                let unit = if count == 'N' { 4 } else { 1 };
                summary.pairs.push(Pair { pointer: path, number, unit, limits: true, factor: count == 'x' });
            }
        }
        if "FPioqdDcC".contains(letter) {
            summary.traits |= Trait::CHANGES;
        }
    }
    let first = Origin::new(Path::arg(0));
    for letter in call.chars() {
        match letter {
            '+' => summary.returns.origins = Origin::new(Path::RESULT).into(),
            '0' => summary.returns.origins = first.into(),
            '~' => summary.returns.origins = Origin { offset: ANY, ..first }.into(),
            'm' => summary.returns.origins = args.iter().map(|arg| Origin::new(arg.0)).collect(),
            '*' => {
                let value = Path::new(Root::Fresh(0, 0));
                summary.stores.push(Store { value, place: first.path.at(0), pointer: true, exact: true });
            }
            'j' => summary.traits |= Trait::JUMPS,
            't' => summary.traits |= Trait::THROWS,
            'b' => summary.traits |= Trait::BLOCKS,
            _ => summary.traits |= Trait::NEVER_RETURNS,
        }
    }
    summary
}

fn argument(letter: char) -> Use {
    let needed = Use::UNCHECKED | Use::NEEDED;
    let string = needed | Use::READ | Use::INDEXED | Use::STRING | Use::ALWAYS_STRING;
    match letter {
        's' => string,
        'f' => string | Use::FORMAT,
        'r' | 'R' => Use::UNCHECKED | Use::READ | Use::INDEXED,
        'w' | 'W' => Use::UNCHECKED | Use::WRITE | Use::INDEXED,
        'e' => Use::WRITE,
        'n' | 'N' | 'x' => Use::COUNT,
        'a' => Use::ALLOCATION_SIZE,
        'F' => Use::FREEING,
        'p' => string | Use::PATH | Use::INPUT,
        'P' => string | Use::PATH | Use::OUTPUT,
        'q' => string | Use::PATH,
        'i' => needed | Use::INPUT,
        'o' => needed | Use::OUTPUT,
        'c' => needed | Use::CLOSED,
        'd' => Use::DESCRIPTOR | Use::INPUT,
        'D' => Use::DESCRIPTOR | Use::OUTPUT,
        'C' => Use::DESCRIPTOR | Use::CLOSED,
        'u' => Use::DESCRIPTOR,
        'J' => needed | Use::JUMP_BUFFER,
        'k' => needed | Use::CALLED,
        _ => Use::NONE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The positions are those of the prototypes in glibc's `bits/*2.h`.
    #[test]
    fn each_variant_has_its_arguments_where_glibc_declares_them() {
        let (stream, format, count) = (Use::INPUT | Use::OUTPUT, Use::FORMAT, Use::COUNT);
        for (symbols, used, expected) in [
            ("__fread_chk __fread_unlocked_chk", count, &[2, 3][..]),
            ("__fread_chk __fread_unlocked_chk", stream, &[4]),
            ("fread fread_unlocked __fgets_chk __fgets_unlocked_chk", stream, &[3]),
            ("__fgets_chk __read_chk __recv_chk __pread64_chk __memcpy_chk __readlink_chk", count, &[2]),
            ("__snprintf_chk __getcwd_chk", count, &[1]),
            ("syslog __printf_chk sscanf __isoc99_sscanf __isoc23_vsscanf __isoc99_fscanf", format, &[1]),
            ("__syslog_chk __vsyslog_chk __fprintf_chk __dprintf_chk __vasprintf_chk", format, &[2]),
            ("__sprintf_chk", format, &[3]),
            ("__vsnprintf_chk", format, &[4]),
            ("__dprintf_chk", Use::DESCRIPTOR, &[0]),
            ("__asprintf_chk", Use::WRITE, &[0]),
            ("__open_2 __open64_2 __realpath_chk", Use::PATH, &[0]),
            ("__openat64_2", Use::PATH, &[1]),
        ] {
            for symbol in symbols.split(' ') {
                let summary = summary(symbol, 6);
                let found: Vec<_> = (0..6).filter(|&at| summary.of(Path::arg(at)).has(used)).collect();
                assert_eq!(found, expected, "{used:?} of {symbol}");
            }
        }
    }
}
