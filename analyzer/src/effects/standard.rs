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
//! | `W` `e` | written without a bound, one pointer written | `*` | leaves new memory in its first argument |
//! | `a` `F` | allocation size, freed | `j` `t` | jumps, throws |
//! | `p` `P` `q` | path read, written, only named | `b` | blocks or starts a process |
//! | `i` `o` `c` | stream read, written, closed | `!` | never returns |
//! | `d` `D` `C` `u` | descriptor read, written, closed, only used | | |
//! | `J` `k` `-` | jump buffer, callback, nothing | | |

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
    ("wrn>0", "memcpy memmove strncpy strncat llvm.memcpy llvm.memmove"),
    ("wrn>~", "mempcpy stpncpy"),
    ("wsn", "strlcpy strlcat strxfrm"),
    ("wrN>0", "wmemcpy wmemmove wcsncpy"),
    ("w-n>0", "memset llvm.memset"),
    ("wn", "bzero explicit_bzero getrandom getentropy gethostname getcwd arc4random_buf strftime"),
    ("rrn", "memcmp bcmp strncmp strncasecmp"),
    ("rrN", "wmemcmp wcsncmp"),
    ("r-n>~", "memchr memrchr"),
    ("r-N>~", "wmemchr"),
    ("rn>~", "memmem"),
    ("rn", "strnlen"),
    ("s", "strlen wcslen atoi atol atoll atof getenv puts perror inet_addr"),
    ("ss", "strcmp strcasecmp strcoll strspn strcspn wcscmp wcscasecmp sscanf vsscanf fnmatch"),
    ("s>~", "strchr strrchr strchrnul wcschr wcsrchr"),
    ("ss>~", "strstr strcasestr strpbrk wcsstr strtok strtok_r"),
    ("Ws>0", "strcpy strcat wcscpy wcscat"),
    ("Ws>~", "stpcpy"),
    ("se", "strtol strtoul strtoll strtoull strtod strtof strtold strtoimax strtoumax"),
    ("-sW", "inet_pton"),
    ("f", "printf vprintf"),
    ("of", "fprintf vfprintf"),
    ("Df", "dprintf vdprintf"),
    ("-f", "syslog vsyslog"),
    ("Wf", "sprintf vsprintf"),
    ("wnf", "snprintf vsnprintf"),
    ("wxxk", "qsort"),
    ("-rxxk", "bsearch"),
    ("ps", "fopen freopen"),
    ("p", "open opendir"),
    ("-p", "openat"),
    ("P", "creat"),
    ("q", "unlink remove mkdir rmdir access stat lstat chmod chown chdir truncate realpath readlink dlopen"),
    ("qq", "rename link symlink"),
    ("us", "fdopen"),
    ("wxxi", "fread"),
    ("rxxo", "fwrite"),
    ("wni>0", "fgets"),
    ("i", "fgetc getc fscanf vfscanf feof"),
    ("-i", "ungetc"),
    ("eei", "getline"),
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
    ("", "llvm. ferror fflush fseek ftell rewind fileno clearerr tolower toupper __errno_location"),
];

/// The name that the standard gives to one of the C library's variants of a function.
pub fn plain_name(symbol: &str) -> &str {
    let name = ["__isoc99_", "__isoc23_"].iter().find_map(|prefix| symbol.strip_prefix(prefix)).unwrap_or(symbol);
    let name = name.strip_suffix("_chk").and_then(|name| name.strip_prefix("__")).unwrap_or(name);
    ["64", "_unlocked"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

fn description(symbol: &str) -> Option<&'static str> {
    let name = plain_name(symbol);
    let matches = |known: &str| known == name || (known.starts_with("llvm.") && symbol.starts_with(known));
    if symbol.starts_with("__") && symbol.ends_with("printf_chk") {
        // These take a flag, and a size if they write to memory, before the format.
        return Some(match name.trim_start_matches('v') {
            "snprintf" => "wn--f",
            "sprintf" => "W--f",
            "fprintf" => "o-f",
            "printf" => "-f",
            _ => "--f",
        });
    }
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
    let args: Vec<_> = (0..).map(Path::arg).zip(args.chars()).collect();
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
        'r' => Use::UNCHECKED | Use::READ | Use::INDEXED,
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
