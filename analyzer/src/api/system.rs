//! Which header of the C library, POSIX or the C++ library declares a name.

/// Each header with the names that libraries most often take from it.
const DECLARERS: [(&str, &str); 25] = [
    ("stddef.h", "size_t ptrdiff_t wchar_t max_align_t NULL offsetof"),
    ("stdio.h", "FILE __FILE _IO_FILE fpos_t stdin stdout stderr printf fprintf snprintf EOF BUFSIZ FILENAME_MAX"),
    ("stdarg.h", "va_list __gnuc_va_list __builtin_va_list __va_list_tag va_start va_end"),
    ("stdbool.h", "bool true false"),
    ("stdint.h", "intptr_t uintptr_t intmax_t uintmax_t SIZE_MAX"),
    ("stdlib.h", "malloc calloc realloc free abort exit abs div_t ldiv_t"),
    ("string.h", "memcpy memmove memset memcmp memchr strlen strcmp strncmp strchr strcpy"),
    ("limits.h", "CHAR_BIT INT_MAX INT_MIN UINT_MAX LONG_MAX ULONG_MAX PATH_MAX"),
    ("assert.h", "assert static_assert"),
    ("errno.h", "errno"),
    ("setjmp.h", "jmp_buf sigjmp_buf __jmp_buf_tag setjmp longjmp"),
    ("time.h", "time_t clock_t tm timespec"),
    ("wchar.h", "wint_t mbstate_t"),
    ("uchar.h", "char16_t char32_t"),
    ("signal.h", "sig_atomic_t sigset_t siginfo_t sigaction"),
    ("sys/types.h", "ssize_t off_t mode_t pid_t uid_t gid_t dev_t ino_t u_char u_short u_int u_long"),
    ("sys/time.h", "timeval timezone"),
    ("sys/select.h", "fd_set"),
    ("sys/stat.h", "stat"),
    ("sys/uio.h", "iovec"),
    ("sys/socket.h", "socklen_t sa_family_t sockaddr sockaddr_storage msghdr"),
    ("netinet/in.h", "in_addr in6_addr sockaddr_in sockaddr_in6 in_addr_t in_port_t"),
    ("netdb.h", "hostent addrinfo servent"),
    ("dirent.h", "DIR dirent"),
    ("pthread.h", "pthread_t pthread_mutex_t pthread_cond_t pthread_rwlock_t pthread_key_t pthread_once_t"),
];

const CXX_DECLARERS: [(&str, &str); 10] = [
    ("string", "std string wstring basic_string to_string"),
    ("memory", "unique_ptr shared_ptr weak_ptr make_unique make_shared"),
    ("utility", "pair move forward swap"),
    ("algorithm", "min max sort find copy"),
    ("functional", "function hash"),
    ("stdexcept", "exception runtime_error logic_error invalid_argument out_of_range"),
    ("limits", "numeric_limits"),
    ("cstddef", "byte nullptr_t"),
    ("vector", "vector"),
    (
        "",
        "string_view map set list deque array tuple optional variant unordered_map unordered_set istream ostream mutex atomic",
    ),
];

fn look_up(table: &[(&str, &str)], name: &str) -> Option<String> {
    let (header, _) = table.iter().find(|(_, names)| names.split(' ').any(|known| known == name))?;
    // Most of the C++ library's classes have a header of their own name.
    Some(if header.is_empty() { name } else { header }.to_owned())
}

/// The headers that a driver may include, for its own needs or for the library's types.
pub fn c_headers() -> impl Iterator<Item = &'static str> {
    DECLARERS.iter().map(|(header, _)| *header).chain(["unistd.h", "fcntl.h", "math.h", "sys/mman.h"])
}

pub fn c_header_for(name: &str) -> Option<String> {
    let width = name.trim_start_matches('u').strip_prefix("int").and_then(|rest| rest.strip_suffix("_t"));
    let width = width.map(|width| width.trim_start_matches("_least").trim_start_matches("_fast"));
    if matches!(width, Some("8" | "16" | "32" | "64")) {
        return Some("stdint.h".to_owned());
    }
    look_up(&DECLARERS, name)
}

/// `name` is without its `std::`.
pub fn cxx_header_for(name: &str) -> Option<String> {
    look_up(&CXX_DECLARERS, name)
}
