//! Each of triage's rules, on a real driver with wrong contracts, and the worked examples.

use fuzzwright_analyzer::contract::Contracts;
use fuzzwright_analyzer::library::Library;
use fuzzwright_campaign::crash::{SanitizerReport, Symbolizer};
use fuzzwright_campaign::process::{Prober, Sandbox, link_runtime};
use fuzzwright_campaign::triage::{Bench, Needs, Outcome, Verdict, examine};
use fuzzwright_intake::{Build, Toolchain};
use fuzzwright_synth::emit;
use fuzzwright_synth::instrument::{COMPILE_FLAGS, instrument};
use fuzzwright_synth::plan::Plan;
use fuzzwright_synth::planner::{Request, plan};
use fuzzwright_wire::input::{Call, Input, arg_key, call_key};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

static BLAME: LazyLock<Rig> = LazyLock::new(|| Rig::new("blame", sequence()));

/// One driver of one library, built.
struct Rig {
    toolchain: Toolchain,
    source: PathBuf,
    folder: PathBuf,
    library: Library,
    contracts: Contracts,
    plan: Plan,
}

fn sequence() -> Request {
    Request { sequence: true, ..Request::default() }
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn run(toolchain: &Toolchain, tool: &str, folder: &Path, args: &[impl AsRef<OsStr>]) {
    let done = Command::new(toolchain.tool(tool)).current_dir(folder).args(args).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
}

impl Rig {
    fn new(name: &str, request: Request) -> Self {
        Self::with(name, "usual", request, "")
    }

    /// A `variant` that believes `more` too.
    fn with(name: &str, variant: &str, request: Request, more: &str) -> Self {
        Self::hinted(name, variant, request, more, "")
    }

    fn hinted(name: &str, variant: &str, request: Request, more: &str, hints: &str) -> Self {
        let (toolchain, source) = (Toolchain::find().unwrap(), repository().join("test-libs").join(name));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("triage").join(name).join(variant);
        fs::create_dir_all(&folder).unwrap();
        let clang = |args: &[&str]| {
            let include = format!("-I{}", source.join("include").display());
            run(&toolchain, "clang", &folder, &[&["-g", "-w", &include], args].concat());
        };
        clang(&["-O0", "-emit-llvm", "-c", source.join("lib.c").to_str().unwrap(), "-o", "lib.bc"]);
        let build = Build { headers: vec![source.join("include")], ..Build::default() };
        let (library, mut contracts) =
            fuzzwright_analyzer::analyze(&folder.join("lib.bc"), &build, &toolchain).unwrap();
        if let Ok(believed) = fs::read_to_string(source.join("believed.toml")) {
            contracts = Contracts::from_toml(&believed, &library.api).unwrap();
            contracts.overlay(&Contracts::from_toml(more, &library.api).unwrap());
            // These stand for what inference found, which triage may correct.
            let inferred = contracts.to_toml().replace(r#"source = "user""#, r#"source = "header""#);
            contracts = Contracts::from_toml(&inferred, &library.api).unwrap();
        }
        contracts.overlay(&Contracts::from_toml(hints, &library.api).unwrap());
        let plan = plan(&library, &contracts, &request).plans.remove(0);
        instrument(&folder.join("lib.bc"), &folder.join("counted.bc")).unwrap();
        clang(&[COMPILE_FLAGS, &["-c", "counted.bc", "-o", "lib.o"][..]].concat());
        fs::write(folder.join(emit::HEADER_NAME), emit::HEADER).unwrap();
        fs::write(folder.join("driver.c"), emit::driver(&plan, &library.api)).unwrap();
        clang(&["-fsanitize=address", "-DFUZZWRIGHT_RUNTIME", "-c", "driver.c"]);
        let link = ["-fsanitize=address,fuzzer", "-fuse-ld=lld", "driver.o", "lib.o", "-o", "driver"].map(Into::into);
        run(&toolchain, "clang++", &folder, &[link.to_vec(), link_runtime(&folder).unwrap()].concat());
        Self { toolchain, source, folder, library, contracts, plan }
    }

    fn examine(&self, input: &Input) -> Outcome {
        self.examine_with(input, &[])
    }

    fn examine_with(&self, input: &Input, outdated: &[&str]) -> Outcome {
        let (sandbox, scratch, binary) =
            (Sandbox::new().unwrap(), tempfile::tempdir().unwrap(), self.folder.join("driver"));
        let symbolizer = || Symbolizer::new(&self.toolchain.tool("llvm-symbolizer"));
        let confirm = &mut |source: &str| {
            let (folder, include) = (tempfile::tempdir()?, self.source.join("include"));
            let (program, object) = (folder.path().join("reproducer"), self.folder.join("lib.o"));
            fs::write(folder.path().join("reproducer.c"), source)?;
            let flags = [
                "-Wall",
                "-Wextra",
                "-Werror",
                "-fsanitize=address",
                "-fuse-ld=lld",
                "reproducer.c",
                "-o",
                "reproducer",
                "-I",
            ];
            let paths = [include.as_os_str(), object.as_os_str()];
            run(&self.toolchain, "clang", folder.path(), &[&flags.map(OsStr::new)[..], &paths].concat());
            let log = sandbox.run(&program, &[], scratch.path(), Duration::from_secs(60))?.stderr;
            let Some(report) = SanitizerReport::parse(&log, &program) else { return Ok(None) };
            let frames = symbolizer().frames(&program, &report.stack)?;
            Ok(Some((report, frames)))
        };
        let mut bench = Bench {
            library: &self.library,
            contracts: &self.contracts,
            plan: &self.plan,
            binary: &binary,
            prober: &mut Prober::start(&sandbox, &binary, scratch.path()).unwrap(),
            symbolizer: &mut symbolizer(),
            confirm,
            known: &|_| None,
            leaked: true,
            outdated: &outdated.iter().map(|function| function.to_string()).collect(),
            deadline: Instant::now() + Duration::from_secs(600),
        };
        examine(&mut bench, &input.encode(self.plan.layout())).unwrap()
    }
}

/// Calls written as `name argument=bytes ...`, with `;` between them.
fn calls(program: &str) -> Input {
    let call = |text: &str| {
        let mut words = text.split_whitespace();
        let mut call = Call::new(call_key(words.next().unwrap()));
        words.filter_map(|word| word.split_once('=')).for_each(|(name, bytes)| call.set(arg_key(name), bytes.into()));
        call
    };
    Input { calls: program.split(';').map(call).collect(), ..Input::default() }
}

/// Checks that the program is put down to misuse of `function`, and that the contract learned has this text.
#[track_caller]
fn misuse(program: &str, function: &str, contract: &str) {
    match BLAME.examine(&calls(program)) {
        Outcome::Misuse(lesson) => {
            let learned = lesson.contracts.to_toml();
            assert!(lesson.function == function && learned.contains(contract), "{learned}");
        }
        other => panic!("{program}: {other:?}"),
    }
}

#[track_caller]
fn finding(program: &str, expected: (Verdict, &str, Needs)) -> Input {
    let Outcome::Finding(found) = BLAME.examine(&calls(program)) else { panic!("{program} is no finding") };
    assert_eq!((found.verdict, found.function.as_str(), found.needs), expected, "{}", found.reason);
    Input::decode(BLAME.plan.layout(), &found.input)
}

#[test]
fn memory_that_the_driver_sized_wrongly_is_misuse() {
    misuse("port_stamp", "port_stamp", r#"params.out.role = { is = "output""#);
    misuse("port_context context=abcdefgh", "port_context", "is an object and not bytes");
    misuse("port_utf8_size data=\u{e9}", "port_utf8_size", r#"params.data.role = { is = "string""#);
    misuse("plug_new; plug_init count=\x02", "plug_init", "made for other arguments");
    assert!(matches!(BLAME.examine(&calls("port_split text=a")), Outcome::NotReproduced));
    misuse("port_between from=a", "port_between", "exclude");
    misuse("port_key key=abc", "port_key", r#"params.key.role = { is = "buffer""#);
    misuse("port_title text=abc", "port_title", r#"params.text.role = { is = "string""#);
    misuse("port_tag", "port_tag", r#"params.tag.role = { is = "buffer", source"#);
    misuse("port_sum text=abc count=\x07", "port_sum", r#"params.count.role = { is = "offset", of = "text""#);
}

#[test]
fn an_argument_that_nothing_checks_is_misuse() {
    misuse("port_reader; port_peek index=\x05", "port_peek", "min = 0, max = 3");
    misuse("port_reader; plug_new; port_insert where=\x05", "port_insert", "min = 0, max = 1");
    misuse("port_extend", "port_extend", "min = 0, max = 0");
    misuse("port_reader; port_grow text=!; port_cell", "port_cell", "fits the state of `p`");
    misuse("port_named", "port_named", "params.name.nullable = { is = false");
    misuse("port_look_up data=\x02a flags=\x03", "port_look_up", r#"flags = ["PORT_FAST = 1"]"#);
}

#[test]
fn state_that_the_driver_did_not_set_up_is_misuse() {
    misuse("port_reader; port_send data=a", "port_send", r#"after = { is = ["port_connect"]"#);
    misuse("port_writer; port_read", "port_read", r#"not_after = { is = ["port_writer"]"#);
    misuse("port_reader; port_try fail=\x01; port_depth", "port_try", "fatal = { is = true");
    misuse("port_reader; port_close; port_put text=a", "port_put", r#"not_after = { is = ["port_close"]"#);
    misuse("port_reader; port_close; port_line", "port_line", r#"not_after = { is = ["port_close"]"#);
}

#[test]
fn a_wrong_idea_of_ownership_is_misuse() {
    misuse("port_reader; plug_new; port_adopt", "port_adopt", r#"params.g.fate = { is = "owned", by = "p""#);
    misuse("port_reader; plug_new; port_borrow", "port_borrow", "exclude");
    misuse("port_reader; parcel_init; port_swallow", "port_swallow", r#"params.box.fate = { is = "destroyed""#);
    misuse("port_reader; port_lend", "port_lend", r#"{ is = "initialized", kind = "parcel", source"#);
    misuse("port_load", "port_load", r#"params.file.fate = { is = "destroyed""#);
    misuse("parcel_init; parcel_destroy", "parcel_destroy", "exclude");
    misuse("port_consume text=a", "port_consume", r#"params.text.fate = { is = "destroyed""#);
    misuse("port_reader; port_label", "port_label", r#"returns = { is = "data", source"#);
    misuse("port_version", "port_version", r#"returns = { is = "data", terminated = true, source"#);
}

#[test]
fn a_leak_of_what_the_driver_was_handed_held_or_gave_away_is_misuse() {
    misuse("port_describe; port_reader; port_depth", "port_describe", r#"destructor = "free""#);
    misuse("port_reader; port_spare; port_depth", "port_spare", r#"destructor = "plug_free""#);
    misuse("port_reader; port_show text=a", "port_show", r#"params.text.fate = { is = "kept", by = "p""#);
    misuse("port_writer; port_fit", "port_fit", r#"not_after = { is = ["port_writer"]"#);
    misuse("port_names_get", "port_names_get", r#"destructor = "port_names_free""#);
    misuse("port_reader; port_eject", "port_eject", r#"params.p.fate = { is = "owned""#);
    misuse("plug_new; plug_hold", "plug_hold", r#"params.g.fate = { is = "retained""#);
}

#[test]
fn what_a_failed_call_leaves_is_released_unless_it_may_dangle() {
    misuse("plug_open mode=\x01", "plug_open", "params.opened.survives_failure = { is = true");
    misuse("port_dump", "port_dump", "params.bytes.survives_failure = { is = true");
    misuse("port_dump", "port_dump", r#"holds = "data", destructor = "free""#);
    let rig = Rig::with("blame", "failed", sequence(), "functions.plug_open.params.opened.survives_failure = true");
    assert!(matches!(rig.examine(&calls("plug_open mode=\x01")), Outcome::NotReproduced));
    let Outcome::Misuse(lesson) = rig.examine(&calls("plug_open mode=\x02")) else { panic!("no lesson") };
    assert!(!lesson.contracts.functions["plug_open"].params["opened"].survives_failure.as_ref().unwrap().value);
}

#[test]
fn a_null_argument_is_not_blamed_if_an_object_fails_too() {
    misuse("port_writer; port_plug_pins", "port_plug_pins", r#"not_after = { is = ["port_writer"]"#);
}

#[test]
fn a_cure_that_only_turns_the_failing_call_aside_teaches_nothing() {
    misuse("twig_coded; twig_resume", "twig_resume", r#"not_after = { is = ["twig_coded"]"#);
    finding("twig_new; twig_sprout; twig_weigh t=\x01", (Verdict::Suspect, "twig_weigh", Needs::Arguments));
}

#[test]
fn a_call_that_frees_parts_of_an_object_is_not_given_one_of_them() {
    let program = calls("twig_new; twig_sprout; twig_graft stock=\x01");
    let Outcome::Misuse(lesson) = BLAME.examine(&program) else { panic!("no lesson") };
    assert!(lesson.contracts.functions["twig_graft"].unrelated.as_ref().unwrap().value);
    let rig = Rig::with("blame", "unrelated", sequence(), &lesson.contracts.to_toml());
    assert!(matches!(rig.examine(&program), Outcome::NotReproduced));
}

#[test]
fn every_related_pair_among_three_objects_is_considered() {
    misuse("twig_new; twig_sprout; twig_sprout; twig_splice stock=\x01", "twig_splice", "unrelated");
}

#[test]
fn a_position_remembered_from_other_data_is_no_bug() {
    finding("twig_new; twig_mark text=ab!; twig_quote text=a", (Verdict::Suspect, "twig_quote", Needs::Data));
    finding("twig_new; twig_mark text=ab!; twig_quote text=?", (Verdict::Bug, "twig_quote", Needs::Data));
}

#[test]
fn shared_memory_is_blamed_on_the_call_that_kept_a_pointer() {
    misuse("twig_new; twig_view; twig_compare; twig_prune", "twig_view", "params.of.fate");
}

#[test]
fn a_failure_waits_for_the_rebuild_only_if_it_needs_a_call_that_will_change() {
    let waits = |function| {
        let program = calls("plug_new; port_reader; port_close; port_line");
        matches!(BLAME.examine_with(&program, &[function]), Outcome::Outdated)
    };
    assert_eq!(["port_line", "port_close", "plug_new"].map(waits), [true, true, false]);
}

#[test]
fn a_struct_that_a_call_leaves_blank_is_no_object() {
    assert!(matches!(BLAME.examine(&calls("port_writer; port_receive; parcel_first")), Outcome::NotReproduced));
    assert!(matches!(BLAME.examine(&calls("port_writer; port_next")), Outcome::NotReproduced));
    let Outcome::Finding(found) = BLAME.examine(&calls("parcel_init; parcel_twin; parcel_peek text=!")) else {
        panic!("no finding")
    };
    let source = found.reproducer.unwrap();
    assert!(source.contains("goto done;") && source.contains("done:"), "{source}");
}

#[test]
fn a_leaked_object_gets_the_destructor_of_its_kind_even_if_the_driver_has_no_other_of_them() {
    let request = Request { entry: true, entries: vec!["port_spare".to_owned()], ..Request::default() };
    let rig =
        Rig::with("blame", "entry", request, "functions.plug_new.exclude = true\nfunctions.plug_open.exclude = true");
    let Outcome::Misuse(lesson) = rig.examine(&Input::default()) else { panic!("no lesson") };
    assert!(lesson.contracts.to_toml().contains(r#"destructor = "plug_free""#), "{lesson:?}");
}

#[test]
fn one_input_teaches_of_all_its_leaks() {
    let Outcome::Misuse(lesson) = BLAME.examine(&calls("port_describe; port_reader; port_spare")) else {
        panic!("no lesson")
    };
    assert_eq!(lesson.contracts.functions.keys().collect::<Vec<_>>(), ["port_describe", "port_spare"]);
}

#[test]
fn a_call_that_fails_on_most_producers_gets_only_the_others() {
    let extra = ["port_closed", "port_dummy", "port_idle"].map(|name| {
        format!("[functions.{name}]\nreturns = {{ is = 'object', kind = 'port', destructor = 'port_free' }}\n")
    });
    let rig = Rig::with("blame", "producers", sequence(), &extra.concat());
    let Outcome::Misuse(lesson) = rig.examine(&calls("port_writer; port_read")) else { panic!("no lesson") };
    assert_eq!(lesson.contracts.functions["port_read"].after.as_ref().unwrap().value, ["port_reader"]);
}

#[test]
fn a_cure_does_not_explain_a_real_bug_away() {
    let minimized =
        finding(r"port_reader; port_depth; port_parse data=padding\", (Verdict::Bug, "port_parse", Needs::Data));
    assert_eq!(minimized, calls(r"port_parse data=\"));
    finding("port_reader; port_checked index=\x04", (Verdict::Bug, "port_checked", Needs::Arguments));
    misuse("port_header data=ab", "port_header", "size >= 1");
    let outcome = BLAME.examine(&calls("parcel_init; parcel_spoil text=!; parcel_twin"));
    assert!(matches!(outcome, Outcome::Finding(_)), "{outcome:?}");
    finding("port_reader; port_trim; port_first", (Verdict::Bug, "port_first", Needs::Arguments));
}

#[test]
fn an_underflow_is_not_blamed_on_the_block_that_lies_before() {
    let Outcome::Finding(found) = BLAME.examine(&calls("port_before text=<fifteen-letters")) else {
        panic!("no finding")
    };
    assert!(
        found.verdict == Verdict::Bug && found.report.contains("16 bytes before 16-byte region"),
        "{}",
        found.report
    );
}

#[test]
fn what_may_break_an_unwritten_rule_is_a_suspect() {
    finding(r"port_old data=a\", (Verdict::Suspect, "port_parse", Needs::Data));
    finding("port_permute data=a order=\x02", (Verdict::Suspect, "port_permute", Needs::Data));
    finding(r"port_warned data=a\", (Verdict::Suspect, "port_parse", Needs::Data));
    finding("port_reader; port_pairs names=a", (Verdict::Suspect, "port_pairs", Needs::Data));
    finding("port_reader; port_name name=shared; port_append text=a", (Verdict::Suspect, "port_append", Needs::Data));
}

#[test]
fn an_overrun_after_other_calls_on_a_type_with_two_jobs_is_a_suspect() {
    let extra = "[functions.port_mirror]\nreturns = { is = 'object', kind = 'port', destructor = 'port_unmirror' }\n\
                 [functions.port_echo]\nparams.p.role = { is = 'object', kind = 'port' }\nparams.text.role = 'string'\n\
                 [functions.port_unmirror_text]\nparams.p.role = { is = 'object', kind = 'port' }\nparams.text.role = 'string'\n";
    let rig = Rig::with("blame", "jobs", sequence(), extra);
    let Outcome::Finding(found) = rig.examine(&calls("port_reader; port_close; port_echo text=!")) else {
        panic!("no finding")
    };
    assert!(found.verdict == Verdict::Suspect && found.reason.contains("several purposes"), "{}", found.reason);
    for (producer, verdict) in [("port_reader", Verdict::Suspect), ("port_mirror", Verdict::Bug)] {
        let outcome = rig.examine(&calls(&format!("{producer}; port_unmirror_text text=!")));
        assert!(matches!(&outcome, Outcome::Finding(found) if found.verdict == verdict), "{outcome:?}");
    }
}

#[test]
fn a_guess_makes_a_suspect_and_a_leak_is_a_resource_problem() {
    finding("port_guess data=abc", (Verdict::Suspect, "port_guess", Needs::Data));
    finding("tally_new text=!", (Verdict::Suspect, "tally_finish", Needs::Data));
    finding("port_lose", (Verdict::Resource, "port_lose", Needs::Arguments));
}

#[test]
fn calls_that_take_no_data_are_not_said_to_need_only_data() {
    finding("shelf_new; shelf_clear", (Verdict::Bug, "shelf_free", Needs::Arguments));
}

#[test]
fn a_length_with_no_data_may_have_to_fit_room_that_was_asked_for() {
    finding("shelf_new; shelf_stack; shelf_commit", (Verdict::Suspect, "shelf_commit", Needs::Arguments));
    finding("shelf_new; shelf_stack; shelf_take; shelf_top", (Verdict::Suspect, "shelf_top", Needs::Arguments));
    finding("shelf_new; shelf_stack; shelf_skim", (Verdict::Bug, "shelf_skim", Needs::Arguments));
}

#[test]
fn two_values_of_one_enumeration_may_have_to_go_together() {
    let linked = |program| match BLAME.examine(&calls(program)) {
        Outcome::Finding(found) => (found.verdict, found.reason.contains("`key` and `target` for `shelf_link`")),
        other => panic!("{program}: {other:?}"),
    };
    assert_eq!(linked("shelf_new; shelf_link target=\x01; shelf_title"), (Verdict::Suspect, true));
    assert_eq!(linked("shelf_new; shelf_link key=\x01 target=\x01; shelf_mark"), (Verdict::Bug, false));
}

#[test]
fn turning_a_switch_on_is_no_misuse_but_a_position_has_a_range() {
    finding("sheet_print dither=\x07", (Verdict::Bug, "paint", Needs::Arguments));
    misuse("sheet_skip lines=\x02", "sheet_skip", "min = 0, max = 0");
}

#[test]
fn an_optional_block_is_null_without_content_and_then_no_guess() {
    finding("sheet_reduce text=!", (Verdict::Bug, "paint", Needs::Data));
    finding("sheet_reduce text=? weights=a", (Verdict::Suspect, "paint", Needs::Data));
    assert!(matches!(BLAME.examine(&calls("sheet_blank")), Outcome::NotReproduced), "a document is never left out");
}

#[test]
fn a_step_that_is_always_taken_casts_no_doubt_if_it_needs_no_data() {
    let extra = "[functions.port_mirror]\nreturns = { is = 'object', kind = 'port', destructor = 'port_unmirror' }\n\
                 [functions.port_tint]\nparams.p.role = { is = 'object', kind = 'port' }\nparams.text.role = 'string'\n";
    let request = Request { entry: true, entries: vec!["port_put".to_owned()], ..Request::default() };
    let rig = Rig::with("blame", "idle", request, extra);
    let Outcome::Finding(found) = rig.examine(&calls("port_tint text=!")) else { panic!("no finding: {}", rig.plan) };
    assert_eq!(found.verdict, Verdict::Bug, "{}", found.reason);
    assert!(found.reproducer.unwrap().contains("port_put("));
}

#[test]
fn a_lesson_about_a_field_outdates_the_call_that_takes_the_struct() {
    let Outcome::Misuse(lesson) = BLAME.examine(&calls("sheet_turn style.turn=\x05")) else { panic!("no lesson") };
    assert!(lesson.contracts.functions.is_empty() && lesson.contracts.to_toml().contains("min = 0, max = 3"));
    assert_eq!(lesson.changed_functions(), ["sheet_turn"]);
}

#[test]
fn a_leak_met_again_before_the_rebuild_teaches_nothing_new() {
    let mut rig = Rig::with("blame", "again", sequence(), "");
    let program = calls("port_reader; port_show text=a");
    let Outcome::Misuse(first) = rig.examine(&program) else { panic!("no lesson") };
    rig.contracts.overlay(&first.contracts);
    let Outcome::Misuse(second) = rig.examine(&program) else { panic!("no lesson") };
    assert_eq!(second.contracts.to_toml(), first.contracts.to_toml());
}

#[test]
fn what_a_hint_states_is_never_explained_away() {
    let hints = r#"[functions]
        port_stamp.params.out.role = { is = "output", bytes = 39 }
        port_header.params.data.role = { is = "buffer", length = "size" }
        port_peek.params.index.role = { is = "number", max = 5 }
        port_named.params.name.nullable = true
        sheet_skip.params.lines.role = "number"
        port_line.not_after = "port_trim"
        port_consume.ignore = "params.text.fate"
        port_sum.params.text.role = "string""#;
    let rig = Rig::hinted("blame", "hinted", sequence(), "", hints);
    for (program, verdict) in [
        ("port_stamp", Verdict::Bug),
        ("port_header data=ab", Verdict::Bug),
        ("port_reader; port_peek index=\x05", Verdict::Bug),
        ("port_named", Verdict::Bug),
        ("sheet_skip lines=\x02", Verdict::Suspect),
        ("port_reader; port_close; port_line", Verdict::Suspect),
        ("port_consume text=a", Verdict::Suspect),
    ] {
        let Outcome::Finding(found) = rig.examine(&calls(program)) else { panic!("{program} is no finding") };
        let expected = (verdict, verdict == Verdict::Suspect);
        assert_eq!((found.verdict, found.reason.contains("a hint gives")), expected, "{program}: {}", found.reason);
    }
    let outcome = rig.examine(&calls("port_sum text=abc count=\x07"));
    assert!(matches!(outcome, Outcome::Misuse(_)), "no hint is about `count`: {outcome:?}");
}

/// Set `UPDATE_EXAMPLES` to rewrite them.
#[test]
fn the_examples_are_what_fuzzwright_writes() {
    let request = Request { entry: true, entries: vec!["quoter_escape".to_owned()], ..Request::default() };
    let rig = Rig::new("cases/15-option-enum", request);
    let input = Input { document: b"say \"hello\" & go".to_vec(), ..calls("quoter_set_style style=\x1e") };
    let Outcome::Finding(found) = rig.examine(&input) else { panic!("the planted bug is no finding") };
    assert_eq!(found.verdict, Verdict::Bug);
    let harness = emit::driver(&rig.plan, &rig.library.api);
    for (file, text) in [("entry_quoter_escape.c", harness), ("reproducer.c", found.reproducer.unwrap())] {
        let path = repository().join("examples").join(file);
        if std::env::var_os("UPDATE_EXAMPLES").is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
}
