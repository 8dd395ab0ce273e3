//! Drivers and their reproducers keep the rules about states, processes, ownership and sizes that hints state.

use crate::Subject;
use crate::meaning::{build, build_driver, improvised, run, sequence_of};
use fuzzwright_synth::plan::Plan;
use fuzzwright_synth::trace::Trace;
use fuzzwright_synth::{emit, verify};
use fuzzwright_wire::input::{Arg, Call, Input, Layout, arg_key, call_key};
use tempfile::TempDir;

/// A library of numbered boxes, and of the functions that `definitions` adds, one to a line.
pub fn library(definitions: &str) -> (TempDir, Subject) {
    let folder = tempfile::tempdir().unwrap();
    let heads = definitions.lines().filter_map(|line| Some(format!("{};\n", line.split_once(" {")?.0)));
    let declarations = format!(
        "#include <stddef.h>\n#define BOUND(n) (3 * (n))\ntypedef struct box box;\nbox *box_new(void);\n\
         void box_free(box *b);\n{}",
        heads.collect::<String>()
    );
    let boxes = r#"#include <malloc.h>
        struct box { int id, state; };
        static int count;
        box *box_new(void) { box *b = calloc(1, sizeof *b); if (b) b->id = ++count; return b; }
        void box_free(box *b) { printf("free %d\n", b->id); free(b); }
    "#;
    let subject = improvised(folder.path(), &declarations, &format!("{boxes}{definitions}"));
    (folder, subject)
}

/// What the library prints under the driver, and then under the reproducer of that run too.
pub fn printed(subject: &Subject, plan: &Plan, input: &[u8]) -> String {
    assert_eq!(verify::verify(plan), [""; 0]);
    build_driver(subject, "driver", plan);
    let (lines, notes) = run(subject, "driver", input);
    let source = emit::reproducer(plan, &Trace::read(plan, &notes), &subject.library.api, &[]);
    build(subject, "reproducer", &source, &[]);
    assert_eq!(run(subject, "reproducer", &[]).0, lines, "{source}");
    lines.join(", ")
}

/// A sequence input from lines such as `put outer=1 inner=0`, with one byte for each argument.
fn program(lines: &[&str]) -> Vec<u8> {
    let call = |line: &&str| {
        let mut words = line.split(' ');
        let mut call = Call::new(call_key(words.next().unwrap()));
        let args = words.filter_map(|word| word.split_once('='));
        call.args.extend(args.map(|(name, value)| Arg { key: arg_key(name), bytes: vec![value.parse().unwrap()] }));
        call
    };
    Input { calls: lines.iter().map(call).collect(), ..Input::default() }.encode(Layout::Sequence)
}

#[test]
fn an_object_that_fails_its_check_is_only_released() {
    let (_folder, subject) = library(
        r#"int box_sound(const box *b, int *why) { *why = 0; printf("check %d\n", b->id); return b->id != 1; }
        void box_use(box *b) { printf("use %d\n", b->id); }"#,
    );
    let hints = "functions.box_new.usable_if = 'box_sound == 1'";
    let input = sequence_of(&["box_new", "box_use", "box_new", "box_use"]);
    assert_eq!(printed(&subject, &subject.sequence(hints), &input), "check 1, check 2, use 2, free 2, free 1");
    assert_eq!(printed(&subject, &subject.plan(&["box_use"], hints).plans[0], b""), "check 1, free 1");
}

#[test]
fn a_call_may_undo_another() {
    let (_folder, subject) = library(
        r#"void set(box *b) { b->state = puts("set"); }
        void start(box *b) { b->state = puts("start"); }
        void step(box *b) { b->state = puts("step"); }
        void stop(box *b) { b->state = puts("stop"); }"#,
    );
    let hints = "[functions]\nset.not_after = 'start'\nstep.after = 'start'\nstop.undoes = 'start'";
    let input = sequence_of(&["box_new", "step", "start", "set", "step", "stop", "step", "set"]);
    assert_eq!(printed(&subject, &subject.sequence(hints), &input), "start, step, stop, set, free 1");
    assert_eq!(verify::verify(&subject.plan(&["step"], hints).plans[0]), [""; 0]);
}

#[test]
fn a_process_is_set_up_once_and_never_shut_down_for_good() {
    let (_folder, subject) =
        library("void begin(int level) { printf(\"begin %d\\n\", level); }\nvoid end(void) { puts(\"end\"); }");
    let hints = "[functions]\nbegin.stage = 'init'\nend = { stage = 'shutdown', once = true }";
    let plan = subject.sequence(hints);
    assert_eq!(subject.plan(&[], hints).skipped["end"], "it shuts the library down, and nothing may follow it");
    assert_eq!(printed(&subject, &plan, &sequence_of(&["end", "begin", "box_new"])), "begin 0, free 1");
    let twice = "int main(void) { LLVMFuzzerTestOneInput(NULL, 0); return LLVMFuzzerTestOneInput(NULL, 0); }\n";
    let source = format!("#undef FUZZWRIGHT_RUNTIME\n{}{twice}", emit::driver(&plan, &subject.library.api));
    build(&subject, "twice", &source, &[]);
    assert_eq!(run(&subject, "twice", &[]).0, ["begin 0"]);
}

#[test]
fn a_failure_decides_who_releases_an_object() {
    let (_folder, subject) = library(
        r#"int box_close(box *b) { if (!b->state++) return -1; puts("closed"); free(b); return 0; }
        int box_give(box *to, box *b) { printf("lost %d\n", b->id); free(b); return -to->id; }"#,
    );
    let hints = "[functions]\n\
        box_new.returns = { is = 'object', kind = 'struct box', destructor = 'box_free' }\n\
        box_close.params.b = { fate = 'destroyed', survives_failure = true }\n\
        box_give = { fails = '< 0', params.b = { fate = { is = 'owned', by = 'to' }, survives_failure = false } }";
    let plan = subject.sequence(hints);
    let input = ["box_new", "box_close", "box_new", "box_close", "box_close", "box_new", "box_give to=1"];
    assert_eq!(printed(&subject, &plan, &program(&input)), "closed, lost 3, free 1");
    assert_eq!(printed(&subject, &subject.plan(&["box_give"], hints).plans[0], b""), "lost 2, free 1");
}

#[test]
fn no_object_comes_to_hold_itself() {
    let (_folder, subject) =
        library(r#"void put(box *a, box *b) { a->state = printf("%d holds %d\n", a->id, b->id); }"#);
    let plan = subject.sequence("[functions.put]\nacyclic = true\nparams.b.fate = { is = 'kept', by = 'a' }");
    let input = ["box_new", "box_new", "box_new", "put a=2 b=1", "put a=1 b=0", "put a=0 b=1", "put a=2 b=0"];
    let expected = "1 holds 2, 2 holds 3, 1 holds 3, free 1, free 2, free 3";
    assert_eq!(printed(&subject, &plan, &program(&input)), expected);
}

#[test]
fn a_block_has_the_size_that_its_terms_give() {
    let (_folder, subject) = library(
        r#"size_t box_size(const box *b) { return 1000 * (size_t)b->id; }
        void pack(box *b, char *data, size_t n, char *out) { printf("%zu %d %d\n", n, data[0], data[199]); *out = (char)b->id; }"#,
    );
    let plan = subject.sequence(
        "[functions.pack.params]\ndata = { role = { is = 'buffer', length = 'n' }, room = '200 * n' }\n\
         out.role = { is = 'output', bytes = 'BOUND(n) + box_size(b) / 8 - 1' }",
    );
    let input = program(&["box_new", "pack data=7"]);
    assert_eq!(printed(&subject, &plan, &input), "1 7 0, free 1");
    let trace = Trace::read(&plan, &run(&subject, "driver", &input).1);
    let size = |name| trace.calls[1].blocks.iter().rfind(|block| block.key == arg_key(name)).unwrap().size;
    assert_eq!((size("data"), size("out")), (200, 127));
}

#[test]
fn a_request_gets_the_arguments_that_its_case_takes() {
    let (_folder, subject) = library(
        r#"#include <stdarg.h>
        static void list(va_list ap){ int n = va_arg(ap, int); short *s = va_arg(ap, short *); printf("%d of %d\n", n, s[n - 1]); }
        void box_set(box *b, int key, ...) { va_list ap; va_start(ap, key); if (key == b->id) list(ap); va_end(ap); }"#,
    );
    let requests = "[{ code = 1, takes = ['count', 'shorts', 'null'] }]";
    let hints = format!(
        "[functions.box_set]\nignore = 'exclude'\nvariadic = {{ is = 'requests', code = 'key', requests = {requests} }}"
    );
    let mut set = Call::new(call_key("box_set[1]"));
    set.args.push(Arg { key: arg_key("extra2"), bytes: vec![1, 0, 2, 0, 3, 1, 9] });
    let input = Input { calls: vec![Call::new(call_key("box_new")), set], ..Input::default() };
    assert_eq!(printed(&subject, &subject.sequence(&hints), &input.encode(Layout::Sequence)), "3 of 259, free 1");
}

#[test]
fn callbacks_share_one_file() {
    let (_folder, subject) = library(
        r#"void use(const char *mode, long (*read)(void *, char *, long), long (*write)(void *, char *, long), long (*seek)(void *, long, int), long (*size)(void *), int (*eof)(void *), int (*tell)(void *, long *)) { char text[9] = ""; long at = 0; seek(0, -2, SEEK_END); write(0, text + sprintf(text, "xyz") - 3, 3); printf("%s %ld %d %ld\n", mode, size(0), eof(0), seek(0, -9, SEEK_CUR)); seek(0, 1, SEEK_SET); read(0, text, 8); tell(0, &at); printf("%s %ld\n", text, at); }"#,
    );
    let hints = "[functions.use.params]\nmode.role = { is = 'mode', choice = ['rb', 'w'] }\n\
        tell.role = { is = 'callback', does = 'tell', result = 'status', ok = 0, failed = 1, count = 1 }";
    assert_eq!(printed(&subject, &subject.plan(&["use"], hints).plans[0], b"abcde"), "rb 6 1 -1, bcxyz 6");
    let plan = subject.sequence(hints);
    let modes = printed(&subject, &plan, &program(&["use mode=114", "use mode=1"]));
    assert_eq!(modes, "r 3 1 -1, yzz 3, w 3 1 -1, yzz 3");
}

#[test]
fn a_document_may_be_lent_or_committed() {
    let (_folder, subject) = library(
        r#"void pull(const char *(*read)(void *, size_t *)) { size_t n; for (const char *p; (p = read(0, &n));) printf("%.*s\n", (int)n, p); }
        char *box_room(box *b, int n) { static char room[8]; return n < 8 && b ? room : NULL; }
        void box_take(box *b, int n) { printf("%d %s\n", n, box_room(b, 0)); }"#,
    );
    assert_eq!(printed(&subject, &subject.plan(&["pull"], "").plans[0], b"abc"), "abc");
    let plan = subject.plan(&["box_take"], "functions.box_take.params.n.role = { is = 'commit', of = 'box_room' }");
    assert_eq!(printed(&subject, &plan.plans[0], b"abc"), "3 abc, free 1");
    assert_eq!(printed(&subject, &plan.plans[0], b"too much for it"), "free 1");
}
