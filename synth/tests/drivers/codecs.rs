//! With no hints, documents reach the decoders of a library that is shaped like a codec.

use crate::meaning::observed;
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
