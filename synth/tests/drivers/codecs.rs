//! With no hints, documents reach the decoders of a library that is shaped like a codec.

use crate::meaning::{improvised, observed};
use crate::rules::{library, printed};
use crate::{Subject, required_steps};
use fuzzwright_synth::plan::{Plan, When};
use fuzzwright_wire::input::{Call, Input, Layout, call_key};

fn calls(plan: &Plan, function: &str) -> bool {
    plan.calls.iter().any(|call| call.function == function)
}

#[test]
fn each_table_gets_a_driver_that_walks_its_frames() {
    let subject = observed(Subject::new("codecs"));
    let plans = subject.plan(&[], "").plans;
    let input = Input { document: b"27".to_vec(), calls: vec![Call::new(call_key("player_frame"))] };
    for (table, frames) in [("codec_plain", "frame 2, frame 7"), ("codec_runs", "frame 7, frame 7")] {
        let mut entries = plans.iter().filter(|plan| plan.chains.len() == 1);
        let plan = entries.find(|plan| required_steps(plan).starts_with(&[table, "player_init", "player_feed"]));
        assert_eq!(printed(&subject, plan.expect(table), &input.encode(Layout::Entry)), frames);
    }
}

#[test]
fn rows_are_read_in_turn_into_room_that_the_document_sizes() {
    let subject = observed(Subject::new("codecs"));
    let plan = subject.entry("sheet_read_row");
    assert_eq!(printed(&subject, &plan, &[200, 3]), "row 0, row 1, row 2");
    assert!(plan.to_string().contains("of sheet_row_size(s) bytes"), "{plan}");
    // The parser has set the width.
    assert_eq!([calls(&plan, "sheet_set_width"), calls(&plan, "sheet_set_ink")], [false, true]);
}

#[test]
fn an_object_from_the_callers_allocator_is_closed() {
    assert!(Subject::new("codecs").entry("arena_newroot").symbols().contains(&"arena_close".to_owned()));
}

#[test]
fn a_named_document_is_never_cut_into_chunks() {
    let (_folder, subject) = library(
        "void feed(box *b, const char *data, size_t n) { while (n--) b->state += *data++; }
        void load(box *b, const char *data, size_t n, const char *name) { feed(b, data, n); puts(name); }",
    );
    let is_chunked = |entry| subject.entry(entry).chains[0].steps.iter().any(|step| step.when == When::EachChunk);
    assert_eq!([is_chunked("feed"), is_chunked("load")], [true, false]);
}

#[test]
fn a_document_goes_through_its_wrapper_and_not_into_an_array_of_options() {
    let folder = tempfile::tempdir().unwrap();
    let declarations = "#include <stddef.h>
        typedef struct wad wad; typedef struct face face; typedef struct { int tag, value, from, to; } option;
        wad *wad_new(const char *data, size_t size); void wad_free(wad *w);
        face *face_blank(void); face *face_new(const wad *w); void face_free(face *f);
        int face_draw(face *f, const option *options, size_t count);";
    let cases: String =
        (1..60).map(|at| format!("if (f->size > {at} && f->data[{at}] == {at}) puts(\"{at}\");")).collect();
    let definitions = format!(
        "#include <stdlib.h>
        #include <string.h>
        struct wad {{ size_t size; char data[64]; }}; struct face {{ size_t size; char data[64]; }};
        wad *wad_new(const char *data, size_t size) {{
            wad *w = calloc(1, sizeof *w); memcpy(w->data, data, w->size = size < 64 ? size : 64); return w; }}
        void wad_free(wad *w) {{ free(w); }}
        face *face_blank(void) {{ return calloc(1, sizeof(face)); }}
        face *face_new(const wad *w) {{ face *f = face_blank(); if (w) memcpy(f, w, sizeof *f); return f; }}
        void face_free(face *f) {{ free(f); }}
        int face_draw(face *f, const option *options, size_t count) {{
            {cases} int sum = 0; while (count--) sum += options[count].value; return sum; }}"
    );
    let plan = improvised(folder.path(), declarations, &definitions).entry("face_draw");
    assert_eq!(required_steps(&plan), ["wad_new", "face_new", "face_draw"]);
    let carriers: Vec<_> = plan.calls.iter().filter(|call| call.document().is_some()).map(|call| &call.label).collect();
    assert_eq!(carriers, ["wad_new"]);
}

#[test]
fn a_count_that_may_be_minus_one_takes_the_rest() {
    let (_folder, subject) = library(
        "void add(box *b, const char *text, int text_length, int item_length) { \
         if (item_length == -1) item_length = text_length; \
         for (const char *end = text + item_length; text < end;) b->state += *text++; }",
    );
    let plan = subject.entry("add").to_string();
    assert!(plan.contains("item_length: -1 to 0"), "{plan}");
}

#[test]
fn an_allocator_that_is_copied_from_a_table_is_followed() {
    let folder = tempfile::tempdir().unwrap();
    let declarations =
        "typedef struct db db; db *db_open(void); int db_shut(db *d); int db_run(db *d, const char *text);";
    let definitions = "#include <stdlib.h>
        struct db { int state; };
        struct methods { void *(*take)(int); void (*give)(void *); };
        static void *take(int size) { long *block = calloc(1, size + 8); return block ? block + 1 : 0; }
        static void give(void *block) { free((long *)block - 1); }
        struct { int ready; struct methods methods; } settings;
        void configure(const struct methods *methods) { settings.methods = *methods; }
        static const struct methods usual = { take, give };
        db *db_open(void) { configure(&usual); return settings.methods.take(sizeof(db)); }
        int db_shut(db *d) { settings.methods.give(d); return 0; }
        int db_run(db *d, const char *text) { return d->state += *text; }";
    let plan = improvised(folder.path(), declarations, definitions).entry("db_run").to_string();
    assert!(plan.contains("for db_shut"), "{plan}");
}

#[test]
fn an_interpreter_that_every_call_can_reach_still_gets_its_document() {
    let folder = tempfile::tempdir().unwrap();
    let declarations = "#include <stddef.h>
        typedef struct store store; typedef struct query query;
        store *store_open(const char *filename); void store_close(store *s);
        int store_prepare(store *s, const char *text, size_t size, query **out);
        int query_step(query *q); void query_free(query *q); int store_checksum(const char *data, size_t size);";
    let cases: String = (1..60).map(|at| format!("if (q->code[{at}] == {at}) puts(\"{at}\");")).collect();
    let ways: String = (1..8).map(|at| format!("void way{at}(void) {{ way{}(); }}", at - 1)).collect();
    let definitions = format!(
        "#include <stdlib.h>
        #include <string.h>
        struct store {{ FILE *file; }}; struct query {{ char code[64]; }};
        query *idle; query *(*compile)(const char *, size_t);
        void way0(void) {{ if (idle) query_step(idle); }} {ways}
        store *store_open(const char *filename) {{
            store *s = calloc(1, sizeof *s); s->file = fopen(filename, \"r\"); return s; }}
        void store_close(store *s) {{ if (s->file) fclose(s->file); free(s); }}
        int store_prepare(store *s, const char *text, size_t size, query **out) {{
            if (!s->file) return 1; *out = compile(text, size); return 0; }}
        int query_step(query *q) {{ {cases} return 0; }}
        void query_free(query *q) {{ free(q); }}
        int store_checksum(const char *data, size_t size) {{
            int sum = 0; way7(); while (size--) sum += data[size]; return sum; }}"
    );
    let plans = improvised(folder.path(), declarations, &definitions).plan(&[], "").plans;
    let plan = plans.iter().find(|plan| plan.name == "entry_query_step").expect("no driver for the interpreter");
    assert_eq!(required_steps(plan), ["store_open", "store_prepare", "query_step"]);
    let carriers: Vec<_> = plan.calls.iter().filter(|call| call.document().is_some()).map(|call| &call.label).collect();
    assert_eq!(carriers, ["store_prepare"]);
    assert!(plan.to_string().contains("for query_free"), "{plan}");
}

#[test]
fn a_reader_keeps_the_dimensions_that_its_document_gave() {
    let folder = tempfile::tempdir().unwrap();
    let declarations = "#include <stddef.h>
        typedef struct { void *opaque; unsigned width, height; } picture;
        int picture_begin(picture *p, const unsigned char *data, size_t size);
        int picture_read(picture *p, void *pixels); void picture_free(picture *p);";
    let definitions = "#include <stdlib.h>
        #include <string.h>
        int picture_begin(picture *p, const unsigned char *data, size_t size) {
            if (size < 2) return 1;
            p->opaque = malloc(1); p->width = data[0]; p->height = data[1]; return 0; }
        int picture_read(picture *p, void *pixels) { memset(pixels, 1, p->width * p->height); return 0; }
        void picture_free(picture *p) { free(p->opaque); p->opaque = 0; }";
    let subject = improvised(folder.path(), declarations, definitions);
    let contract = &subject.contracts.functions["picture_read"];
    let written = subject.contracts.to_toml();
    assert!(written.contains(r#"["p.width <= 256", "p.height <= 256"]"#), "{written}");
    assert_eq!(contract.params["p"].sets, None);
}

#[test]
fn a_block_to_resize_is_no_document() {
    let (_folder, subject) = library(
        "void *grow(void *old, size_t size) { if (!size) puts(\"none\"); return realloc(old, size); }
        void feed(box *b, const char *data, size_t size) { while (size--) b->state += *data++; }",
    );
    let plans = subject.plan(&[], "").plans;
    assert_eq!(plans.iter().map(|plan| plan.name.as_str()).collect::<Vec<_>>(), ["entry_feed", "sequence"]);
}

#[test]
fn a_passing_mention_does_not_choose_a_destructor_that_needs_another_object() {
    let folder = tempfile::tempdir().unwrap();
    let declarations = "typedef struct pen pen; typedef struct ink ink;
        pen *pen_new(void);
        /* See also pen_destroy. */
        ink *ink_new(void);
        void pen_destroy(pen **p, ink **i); void ink_destroy(ink **i); int ink_mix(ink *i, const char *text);";
    let definitions = "#include <stdlib.h>
        struct pen { int width; }; struct ink { int colour; };
        pen *pen_new(void) { return calloc(1, sizeof(pen)); }
        ink *ink_new(void) { return calloc(1, sizeof(ink)); }
        void pen_destroy(pen **p, ink **i) { if (p) { if (i) free(*i); free(*p); } }
        void ink_destroy(ink **i) { free(*i); }
        int ink_mix(ink *i, const char *text) { return i->colour += *text; }";
    let plan = improvised(folder.path(), declarations, definitions).entry("ink_mix").to_string();
    assert!(plan.contains("for ink_destroy"), "{plan}");
}
