//! Ranking, the call graph and the dictionary, on small sources compiled by clang.

use fuzzwright_analyzer::library::{Function, Library};
use fuzzwright_intake::{Build, Toolchain};
use std::process::Command;

/// Analyzes `source`, compiled with `flags`. A `header` is given as the library's public one.
fn analyze(source: &str, flags: &[&str], header: Option<&str>) -> Library {
    let toolchain = Toolchain::find().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let [source_file, header_file, bitcode] = ["lib.c", "lib.h", "lib.bc"].map(|name| folder.path().join(name));
    std::fs::write(&source_file, source).unwrap();
    std::fs::write(&header_file, header.unwrap_or("")).unwrap();
    let mut clang = Command::new(toolchain.tool("clang"));
    clang.args(["-c", "-emit-llvm", "-w"]).args(flags).arg(&source_file).arg("-o").arg(&bitcode);
    assert!(clang.status().unwrap().success());
    let build = Build { headers: header.map(|_| header_file).into_iter().collect(), ..Build::default() };
    fuzzwright_analyzer::analyze(&bitcode, &build, &toolchain).unwrap().0
}

fn function<'a>(library: &'a Library, name: &str) -> &'a Function {
    library.functions.iter().find(|function| function.name == name).unwrap_or_else(|| panic!("no {name}"))
}

fn names<'a>(library: &'a Library, indices: &[u32]) -> Vec<&'a str> {
    indices.iter().map(|&index| library.functions[index as usize].name.as_str()).collect()
}

#[test]
fn optimization_does_not_change_priorities() {
    let source = "
        #include <string.h>
        int calls;
        int add(int a, int b) { int pair[2]; pair[0] = a; pair[1] = b; calls++; return pair[0] + pair[1]; }
        static int get(const int *p) { return *p; }
        void copy(char *to, const char *from, int *n) { memcpy(to, from, get(n)); to[0] = 1; }
        void twice(char *a, char *b, int *n) { copy(a, b, n); copy(b, a, n); }";
    for level in ["-O0", "-O2"] {
        let library = analyze(source, &[level], None);
        let ranked = library.ranked().into_iter().filter(|function| function.public);
        let ranked: Vec<_> = ranked.map(|function| (function.name.as_str(), function.priority.total())).collect();
        assert_eq!(ranked, [("twice", 6), ("copy", 3), ("add", 0)], "{level}");
    }
}

#[test]
fn a_cycle_counts_once_and_deep_graphs_saturate() {
    let mut source = "
        int odd(int *p);
        int even(int *p) { return *p ? odd(p + 1) : 1; }
        int odd(int *p) { return *p ? even(p + 1) : 0; }
        int f0(int *p) { return even(p); }"
        .to_owned();
    for level in 1..=70 {
        source += &format!("int f{level}(int *p) {{ return f{0}(p) + f{0}(p); }}\n", level - 1);
    }
    let library = analyze(&source, &[], None);
    let totals = ["even", "odd", "f0", "f3", "f70"].map(|name| function(&library, name).priority.total());
    assert_eq!(totals, [2, 2, 2, 16, u64::MAX]);
}

#[test]
fn an_indirect_call_reaches_address_taken_functions_of_its_type() {
    let source = "
        static int one(int *p) { return p[0]; }
        static int two(int *p) { return p[0] + p[1]; }
        static void other(int *p) { p[0] = p[1] = p[2] = 0; }
        int never_taken(int *p) { return p[0] + p[1] + p[2]; }
        static const struct { int (*f[2])(int *); void (*g)(int *); } table = {{one, two}, other};
        const void *methods(void) { return &table; }
        int apply(int (*f)(int *), int *p) { return f(p); }";
    let library = analyze(source, &[], None);
    let apply = function(&library, "apply");
    assert_eq!(names(&library, &apply.indirect_callees), ["one", "two"]);
    assert_eq!(apply.priority.from_callees, 2);
    assert_eq!(names(&library, &function(&library, "methods").references), ["one", "two", "other"]);
}

#[test]
fn headers_decide_what_is_public_and_otherwise_visibility_does() {
    let source = "
        static int local(void) { return 1; }
        __attribute__((visibility(\"hidden\"))) int hidden(void) { return local(); }
        int undeclared(void) { return 2; }
        int declared(const char *name) { return 3; }
        int main(void) { return 0; }";
    let public = |library: &Library| -> Vec<String> {
        library.functions.iter().filter(|function| function.public).map(|function| function.name.clone()).collect()
    };
    assert_eq!(public(&analyze(source, &[], None)), ["undeclared", "declared"]);

    let library = analyze(source, &["-g"], Some("int declared(const char *name);"));
    assert_eq!(public(&library), ["declared"]);
    assert_eq!(function(&library, "declared").signature, "int declared(const char *name)");
    assert_eq!(function(&library, "declared").location.as_ref().map(|at| at.line), Some(5));
}

#[test]
fn the_dictionary_has_syntax_and_no_messages() {
    let source = r#"
        #include <stdio.h>
        #include <string.h>
        const char *const keywords[] = {"select", "where"};
        const char *const errors[] = {"out of memory", "the file is too short", "bad chunk length", "eof"};
        const unsigned char signature[] = {0x89, 'I', 'M', 'G', 0x0d, 0x0a};
        struct reader { const char *at; };
        int parse(struct reader *r, const char *p, int i, unsigned tag) {
            if (r->at[0] == '<' && r->at[1] == '!' && r->at[2] == '-') return 1;
            if (p[i] == 'n' && p[i + 1] == 'i' && p[i + 2] == 'l') return 2;
            if (strncmp(p, "BEGIN:", 6) == 0) return 3;
            if (tag == 0x49484452) return 4;
            fprintf(stderr, "unknown tag %u in %s\n", tag, __func__);
            return puts("failed");
        }"#;
    for level in ["-O0", "-O2"] {
        let tokens = analyze(source, &[level], None).tokens;
        let shown: Vec<_> = tokens.iter().map(|token| token.escape_ascii().to_string()).collect();
        let mut sorted = shown.clone();
        sorted.sort();
        assert_eq!(sorted, ["<!-", "BEGIN:", "IHDR", "RDHI", r"\x89IMG\r\n", "nil", "select", "where"], "{level}");
        assert!(shown[..4].contains(&"BEGIN:".to_owned()), "{shown:?}");
    }
}

#[test]
fn only_an_allocator_that_would_replace_the_systems_is_set_aside() {
    let replaced = |source: &str, flags: &[&str]| analyze(source, flags, None).replaced_allocator;
    let pool = "static char pool[64]; void *take(unsigned long n) { return pool; } void free(void *p) {}
                void *malloc(unsigned long) __attribute__((alias(\"take\")));
                void give(void *) __attribute__((alias(\"free\")));";
    assert_eq!(replaced(pool, &[]), ["free", "malloc"]);
    let wrapper =
        "void *realloc(void *, long); void *reallocarray(void *p, long a, long b) { return realloc(p, a * b); }";
    assert!(replaced(wrapper, &[]).is_empty());
    let operators = "static char pool[64]; void *operator new[](unsigned long) { return pool; }
                     void *operator new(unsigned long, int arena) { return pool; }";
    assert_eq!(replaced(operators, &["-xc++"]), ["operator new[]"]);
}
