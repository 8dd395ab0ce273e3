//! Each of triage's rules, on a real driver with wrong contracts, and the worked examples.

use fuzzwright_analyzer::contract::Contracts;
use fuzzwright_analyzer::library::Library;
use fuzzwright_campaign::crash::{SanitizerReport, Symbolizer};
use fuzzwright_campaign::process::{Prober, Sandbox, link_runtime};
use fuzzwright_campaign::triage::{Bench, Diagnosis, Lesson, Needs, Outcome, Verdict, examine};
use fuzzwright_intake::{Build, Toolchain};
use fuzzwright_model::sketch::{Sketch, Stroke};
use fuzzwright_synth::emit;
use fuzzwright_synth::instrument::{COMPILE_FLAGS, instrument};
use fuzzwright_synth::plan::Plan;
use fuzzwright_synth::planner::{Request, plan};
use fuzzwright_triage::recording::{RecordingOracle, Writer};
use fuzzwright_wire::input::{Call, Input, arg_key, call_key};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

static PEERS: LazyLock<Rig> = LazyLock::new(|| Rig::new("peers", sequence()));
static BLAME: LazyLock<Rig> = LazyLock::new(|| Rig::new("blame", sequence()));
/// Set `UPDATE_RECORDINGS` and run all of these tests to rewrite what the triage crate's own tests replay.
static RECORDING: LazyLock<Mutex<(Writer, File)>> = LazyLock::new(|| {
    let root = repository().canonicalize().unwrap();
    let folders = [Path::new(env!("CARGO_TARGET_TMPDIR")), &repository(), &root, &std::env::temp_dir()];
    let mut writer = Writer::default();
    writer.private = folders.map(|folder| format!("{}/", folder.display())).into();
    Mutex::new((writer, File::create(root.join("triage/tests/blame.recording")).unwrap()))
});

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
        let plan = if variant == "injecting" { plan.with_failures() } else { plan };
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
        self.examine_with(input, &[], None)
    }

    fn examine_with(&self, input: &Input, outdated: &[&str], label: Option<String>) -> Outcome {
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
        let input = input.encode(self.plan.layout());
        let Some(label) = label else { return examine(&mut bench, &input).unwrap() };
        let (case, mut live) = bench.split();
        let mut recorder = RecordingOracle::new(&mut live, &case, &input);
        let outcome = fuzzwright_triage::examine(&case, &input, &mut recorder).unwrap();
        recorder.answers.label = label;
        let mut recording = RECORDING.lock().unwrap();
        let bytes = recording.0.encode(&case, recorder.answers).unwrap();
        recording.1.write_all(&bytes).unwrap();
        outcome
    }

    /// Examines a program, and checks the ruling: `misuse`, `bug`, `suspect` or `resource`, and the rule that decides.
    #[track_caller]
    fn ruled(&self, program: &str, ruling: &str) -> Outcome {
        let label = std::env::var_os("UPDATE_RECORDINGS").map(|_| format!("{ruling}: {program}"));
        let outcome = self.examine_with(&self.calls(program), &[], label);
        let found = outcome.ruling().map(|(verdict, rule)| format!("{verdict} {rule}"));
        assert_eq!(found.as_deref(), Some(ruling), "{program}: {outcome:?}");
        outcome
    }

    #[track_caller]
    fn passes(&self, program: &str) -> bool {
        matches!(self.examine(&self.calls(program)), Outcome::NotReproduced)
    }

    /// Calls written as `name argument=bytes ...`, with `;` between them. A driver skips what it does not know, so a
    /// misspelt name would test nothing.
    #[track_caller]
    fn calls(&self, program: &str) -> Input {
        let call = |text: &str| {
            let mut words = text.split_whitespace();
            let name = words.next().unwrap();
            let planned = self.plan.calls.iter().find(|call| call.key() == call_key(name));
            let args = planned.unwrap_or_else(|| panic!("the driver has no call `{name}`")).all_args();
            let mut call = Call::new(call_key(name));
            for (arg, bytes) in words.map(|word| word.split_once('=').unwrap()) {
                assert!(args.iter().any(|known| known.name == arg), "`{name}` has no argument `{arg}`");
                call.set(arg_key(arg), bytes.into());
            }
            call
        };
        Input { calls: program.split(';').map(call).collect(), ..Input::default() }
    }
}

/// Checks that a rule puts the program down to misuse of `function`, and that the contract learned has this text.
#[track_caller]
fn misuse(program: &str, rule: &str, function: &str, contract: &str) {
    let lesson = lesson(&BLAME, program, rule);
    let learned = lesson.contracts.to_toml();
    assert!(lesson.function == function && learned.contains(contract), "{program}: {learned}");
}

#[track_caller]
fn lesson(rig: &Rig, program: &str, rule: &str) -> Lesson {
    let Outcome::Misuse(lesson) = rig.ruled(program, &format!("misuse {rule}")) else {
        panic!("{program} is no misuse")
    };
    lesson
}

#[track_caller]
fn found(rig: &Rig, program: &str, ruling: &str) -> Diagnosis {
    let Outcome::Finding(found) = rig.ruled(program, ruling) else { panic!("{program} is no finding") };
    assert_eq!(found.witness.is_some(), found.verdict == Verdict::Bug, "{program}");
    found
}

#[track_caller]
fn finding(program: &str, ruling: &str, function: &str, needs: Needs) -> Input {
    let found = found(&BLAME, program, ruling);
    assert_eq!((found.function.as_str(), found.needs), (function, needs), "{program}: {}", found.reason);
    Input::decode(BLAME.plan.layout(), &found.input)
}

#[test]
#[should_panic(expected = "the driver has no call `port_raeder`")]
fn a_misspelt_call_fails_its_test() {
    BLAME.passes("port_raeder");
}

#[test]
fn memory_that_the_driver_sized_wrongly_is_misuse() {
    misuse("port_stamp", "guessed-size", "port_stamp", r#"params.out.role = { is = "output""#);
    misuse("port_context context=abcdefgh", "junk-for-an-object", "port_context", "is an object and not bytes");
    misuse(
        "port_utf8_size data=\u{e9}",
        "counts-characters",
        "port_utf8_size",
        r#"params.data.role = { is = "string""#,
    );
    misuse("plug_new; plug_init count=\x02", "made-too-small", "plug_init", "made for other arguments");
    assert!(BLAME.passes("port_split text=a"));
    misuse("port_between from=a", "always-overrun", "port_between", "exclude");
    misuse("port_key key=abc", "always-overrun", "port_key", r#"params.key.role = { is = "buffer""#);
    misuse("port_title text=abc", "read-as-string", "port_title", r#"params.text.role = { is = "string""#);
    misuse("port_tag", "always-overrun", "port_tag", r#"params.tag.role = { is = "buffer", source"#);
    misuse(
        "port_sum text=abc count=\x07",
        "hidden-length",
        "port_sum",
        r#"params.count.role = { is = "offset", of = "text""#,
    );
}

#[test]
fn an_argument_that_nothing_checks_is_misuse() {
    misuse("port_reader; port_peek index=\x05", "unchecked-number", "port_peek", "min = 0, max = 3");
    misuse("port_reader; plug_new; port_insert where=\x05", "unchecked-number", "port_insert", "min = 0, max = 1");
    misuse("port_extend", "bad-default", "port_extend", "min = 0, max = 0");
    misuse(
        "port_reader; port_grow text=!; port_cell",
        "asserted-precondition",
        "port_cell",
        "asserts `cell <= p->cells[0]`",
    );
    misuse("port_named", "null-argument", "port_named", "params.name.nullable = { is = false");
    misuse("port_look_up data=\x02a flags=\x03", "illegal-option", "port_look_up", r#"flags = ["PORT_FAST = 1"]"#);
}

#[test]
fn state_that_the_driver_did_not_set_up_is_misuse() {
    misuse("port_reader; port_send data=a", "too-early", "port_send", r#"after = { is = ["port_connect"]"#);
    misuse("port_writer; port_read", "wrong-producer", "port_read", r#"not_after = { is = ["port_writer"]"#);
    misuse("port_reader; port_try fail=\x01; port_depth", "fatal-failure", "port_try", "fatal = { is = true");
    misuse("port_reader; port_close; port_put text=a", "too-late", "port_put", r#"not_after = { is = ["port_close"]"#);
    misuse("port_reader; port_close; port_line", "too-late", "port_line", r#"not_after = { is = ["port_close"]"#);
}

#[test]
fn a_wrong_idea_of_ownership_is_misuse() {
    misuse(
        "port_reader; plug_new; port_adopt",
        "shared-memory",
        "port_adopt",
        r#"params.g.fate = { is = "owned", by = "p""#,
    );
    misuse("port_reader; plug_new; port_borrow", "shared-memory", "port_borrow", "exclude");
    misuse(
        "port_reader; parcel_init; port_swallow",
        "frees-its-argument",
        "port_swallow",
        r#"params.box.fate = { is = "destroyed""#,
    );
    misuse(
        "port_reader; port_lend",
        "borrowed-result",
        "port_lend",
        r#"{ is = "initialized", kind = "parcel", source"#,
    );
    misuse("port_load", "frees-callers-memory", "port_load", r#"params.file.fate = { is = "destroyed""#);
    misuse("parcel_init; parcel_destroy", "frees-callers-memory", "parcel_destroy", "exclude");
    misuse("port_consume text=a", "frees-callers-memory", "port_consume", r#"params.text.fate = { is = "destroyed""#);
    misuse("port_reader; port_label", "borrowed-result", "port_label", r#"returns = { is = "data", source"#);
    misuse("port_version", "borrowed-result", "port_version", r#"returns = { is = "data", terminated = true, source"#);
}

#[test]
fn a_leak_of_what_the_driver_was_handed_held_or_gave_away_is_misuse() {
    misuse("port_describe; port_reader; port_depth", "unreleased-result", "port_describe", r#"destructor = "free""#);
    misuse("port_reader; port_spare; port_depth", "unreleased-result", "port_spare", r#"destructor = "plug_free""#);
    misuse(
        "port_reader; port_show text=a",
        "not-taken-over",
        "port_show",
        r#"params.text.fate = { is = "kept", by = "p""#,
    );
    misuse("port_writer; port_fit", "wrong-producer", "port_fit", r#"not_after = { is = ["port_writer"]"#);
    misuse("port_names_get", "unreleased-result", "port_names_get", r#"destructor = "port_names_free""#);
    misuse("port_reader; port_eject", "outlived-release", "port_eject", r#"params.p.fate = { is = "owned""#);
    misuse("plug_new; plug_hold", "outlived-release", "plug_hold", r#"params.g.fate = { is = "retained""#);
}

#[test]
fn what_a_failed_call_leaves_is_released_unless_it_may_dangle() {
    misuse("plug_open mode=\x01", "left-by-failure", "plug_open", "params.opened.survives_failure = { is = true");
    misuse("port_dump", "left-by-failure", "port_dump", "params.bytes.survives_failure = { is = true");
    misuse("port_dump", "left-by-failure", "port_dump", r#"holds = "data", destructor = "free""#);
    let rig = Rig::with("blame", "failed", sequence(), "functions.plug_open.params.opened.survives_failure = true");
    assert!(rig.passes("plug_open mode=\x01"));
    let lesson = lesson(&rig, "plug_open mode=\x02", "left-by-failure");
    assert!(!lesson.contracts.functions["plug_open"].params["opened"].survives_failure.as_ref().unwrap().value);
}

#[test]
fn a_null_argument_is_not_blamed_if_an_object_fails_too() {
    misuse("port_writer; port_plug_pins", "wrong-producer", "port_plug_pins", r#"not_after = { is = ["port_writer"]"#);
}

#[test]
fn a_cure_that_only_turns_the_failing_call_aside_teaches_nothing() {
    misuse("twig_coded; twig_resume", "wrong-producer", "twig_resume", r#"not_after = { is = ["twig_coded"]"#);
    finding("twig_new; twig_sprout; twig_weigh t=\x01", "suspect no-witness", "twig_weigh", Needs::Arguments);
}

#[test]
fn a_call_that_frees_parts_of_an_object_is_not_given_one_of_them() {
    let program = BLAME.calls("twig_new; twig_sprout; twig_graft stock=\x01");
    let Outcome::Misuse(lesson) = BLAME.examine(&program) else { panic!("no lesson") };
    assert!(lesson.contracts.functions["twig_graft"].unrelated.as_ref().unwrap().value);
    let rig = Rig::with("blame", "unrelated", sequence(), &lesson.contracts.to_toml());
    assert!(matches!(rig.examine(&program), Outcome::NotReproduced));
}

#[test]
fn every_related_pair_among_three_objects_is_considered() {
    misuse("twig_new; twig_sprout; twig_sprout; twig_splice stock=\x01", "related-objects", "twig_splice", "unrelated");
}

#[test]
fn a_position_remembered_from_other_data_is_no_bug() {
    finding("twig_new; twig_mark text=ab!; twig_quote text=a", "suspect earlier-data", "twig_quote", Needs::Data);
    finding("twig_new; twig_mark text=ab!; twig_quote text=?", "bug only-data", "twig_quote", Needs::Data);
}

#[test]
fn shared_memory_is_blamed_on_the_call_that_kept_a_pointer() {
    misuse("twig_new; twig_view; twig_compare; twig_prune", "shared-memory", "twig_view", "params.of.fate");
}

#[test]
fn a_failure_waits_for_the_rebuild_only_if_it_needs_a_call_that_will_change() {
    let waits = |function| {
        let program = BLAME.calls("plug_new; port_reader; port_close; port_line");
        matches!(BLAME.examine_with(&program, &[function], None), Outcome::Outdated)
    };
    assert_eq!(["port_line", "port_close", "plug_new"].map(waits), [true, true, false]);
}

#[test]
fn a_struct_that_a_call_leaves_blank_is_no_object() {
    assert!(BLAME.passes("port_writer; port_receive; parcel_first"));
    assert!(BLAME.passes("port_writer; port_next"));
    let found = found(&BLAME, "parcel_init; parcel_twin; parcel_peek text=!", "bug only-data");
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
    let lesson = lesson(&BLAME, "port_describe; port_reader; port_spare", "unreleased-result");
    assert_eq!(lesson.contracts.functions.keys().collect::<Vec<_>>(), ["port_describe", "port_spare"]);
}

#[test]
fn a_call_that_fails_on_most_producers_gets_only_the_others() {
    let extra = ["port_closed", "port_dummy", "port_idle"].map(|name| {
        format!("[functions.{name}]\nreturns = {{ is = 'object', kind = 'port', destructor = 'port_free' }}\n")
    });
    let rig = Rig::with("blame", "producers", sequence(), &extra.concat());
    let lesson = lesson(&rig, "port_writer; port_read", "wrong-producer");
    assert_eq!(lesson.contracts.functions["port_read"].after.as_ref().unwrap().value, ["port_reader"]);
}

#[test]
fn a_cure_does_not_explain_a_real_bug_away() {
    let minimized =
        finding(r"port_reader; port_depth; port_parse data=padding\", "bug only-data", "port_parse", Needs::Data);
    assert_eq!(minimized, BLAME.calls(r"port_parse data=\"));
    finding("port_reader; port_checked index=\x04", "bug vouched-number", "port_checked", Needs::Arguments);
    misuse("port_header data=ab", "empty-block", "port_header", "size >= 1");
    let outcome = BLAME.examine(&BLAME.calls("parcel_init; parcel_spoil text=!; parcel_twin"));
    assert!(matches!(outcome, Outcome::Finding(_)), "{outcome:?}");
    finding("port_reader; port_trim; port_first", "bug own-memory", "port_first", Needs::Arguments);
}

#[test]
fn an_underflow_is_not_blamed_on_the_block_that_lies_before() {
    let found = found(&BLAME, "port_before text=<fifteen-letters", "bug only-data");
    assert!(
        found.verdict == Verdict::Bug && found.report.contains("16 bytes before 16-byte region"),
        "{}",
        found.report
    );
}

#[test]
fn what_may_break_an_unwritten_rule_is_a_suspect() {
    finding(r"port_old data=a\", "suspect warned-of", "port_parse", Needs::Data);
    finding("port_permute data=a order=\x02", "suspect arbitrary-array", "port_permute", Needs::Data);
    finding(r"port_warned data=a\", "suspect warned-of", "port_parse", Needs::Data);
    finding("port_reader; port_pairs names=a", "suspect guessed-argument", "port_pairs", Needs::Data);
    finding(
        "port_reader; port_name name=shared; port_append text=a",
        "suspect unvouched-state",
        "port_append",
        Needs::Data,
    );
}

#[test]
fn an_overrun_after_other_calls_on_a_type_with_two_jobs_is_a_suspect() {
    let extra = "[functions.port_mirror]\nreturns = { is = 'object', kind = 'port', destructor = 'port_unmirror' }\n\
                 [functions.port_echo]\nparams.p.role = { is = 'object', kind = 'port' }\nparams.text.role = 'string'\n\
                 [functions.port_unmirror_text]\nparams.p.role = { is = 'object', kind = 'port' }\nparams.text.role = 'string'\n";
    let rig = Rig::with("blame", "jobs", sequence(), extra);
    let found = found(&rig, "port_reader; port_close; port_echo text=!", "suspect several-jobs");
    assert!(found.verdict == Verdict::Suspect && found.reason.contains("several purposes"), "{}", found.reason);
    rig.ruled("port_reader; port_unmirror_text text=!", "suspect several-jobs");
    rig.ruled("port_mirror; port_unmirror_text text=!", "bug only-data");
}

#[test]
fn a_guess_makes_a_suspect_and_a_leak_is_a_resource_problem() {
    finding("port_guess data=abc", "suspect guessed-argument", "port_guess", Needs::Data);
    finding("tally_new text=!", "suspect guessed-argument", "tally_finish", Needs::Data);
    finding("port_lose", "resource leak", "port_lose", Needs::Arguments);
}

#[test]
fn calls_that_take_no_data_are_not_said_to_need_only_data() {
    finding("shelf_new; shelf_clear", "bug own-memory", "shelf_free", Needs::Arguments);
}

#[test]
fn a_length_with_no_data_may_have_to_fit_room_that_was_asked_for() {
    finding("shelf_new; shelf_stack; shelf_commit", "suspect bare-length", "shelf_commit", Needs::Arguments);
    finding("shelf_new; shelf_stack; shelf_take; shelf_top", "suspect bare-length", "shelf_top", Needs::Arguments);
    finding("shelf_new; shelf_stack; shelf_skim", "bug own-memory", "shelf_skim", Needs::Arguments);
    finding("slip_init; slip_skip; slip_find key=a", "suspect bare-length", "slip_find", Needs::Arguments);
}

#[test]
fn two_values_of_one_enumeration_may_have_to_go_together() {
    found(&BLAME, "shelf_new; shelf_link target=\x01; shelf_title", "suspect mixed-options");
    found(&BLAME, "shelf_new; shelf_link key=\x01 target=\x01; shelf_mark", "bug own-memory");
}

#[test]
fn an_assertion_about_the_callers_number_is_no_bug_however_deep_it_lies() {
    found(&BLAME, "sheet_separate data=!", "suspect asserted-argument");
}

#[test]
fn a_made_up_description_of_a_plug_in_proves_nothing() {
    assert!(found(&BLAME, "addon_register a.name=!", "suspect guessed-argument").reason.contains("describes code"));
}

#[test]
fn turning_a_switch_on_is_no_misuse_but_a_position_has_a_range() {
    finding("sheet_print dither=\x07", "bug vouched-number", "paint", Needs::Arguments);
    misuse("sheet_skip lines=\x02", "unchecked-number", "sheet_skip", "min = 0, max = 0");
}

#[test]
fn an_optional_block_is_null_without_content_and_then_no_guess() {
    finding("sheet_reduce text=!", "bug only-data", "paint", Needs::Data);
    finding("sheet_reduce text=? weights=a", "suspect arbitrary-array", "paint", Needs::Data);
    assert!(BLAME.passes("sheet_blank"), "a document is never left out");
}

#[test]
fn a_step_that_is_always_taken_casts_no_doubt_if_it_needs_no_data() {
    let extra = "[functions.port_mirror]\nreturns = { is = 'object', kind = 'port', destructor = 'port_unmirror' }\n\
                 [functions.port_tint]\nparams.p.role = { is = 'object', kind = 'port' }\nparams.text.role = 'string'\n";
    let request = Request { entry: true, entries: vec!["port_put".to_owned()], ..Request::default() };
    let rig = Rig::with("blame", "idle", request, extra);
    let found = found(&rig, "port_tint text=!", "bug only-data");
    assert_eq!(found.verdict, Verdict::Bug, "{}", found.reason);
    assert!(found.reproducer.unwrap().contains("port_put("));
}

#[test]
fn a_lesson_about_a_field_outdates_the_call_that_takes_the_struct() {
    let lesson = lesson(&BLAME, "sheet_turn style.turn=\x05", "unchecked-number");
    assert!(lesson.contracts.functions.is_empty() && lesson.contracts.to_toml().contains("min = 0, max = 3"));
    assert_eq!(lesson.changed_functions(), ["sheet_turn"]);
}

#[test]
fn a_leak_met_again_before_the_rebuild_teaches_nothing_new() {
    let mut rig = Rig::with("blame", "again", sequence(), "");
    let program = BLAME.calls("port_reader; port_show text=a");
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
    for program in ["port_stamp", "port_header data=ab", "port_reader; port_peek index=\x05", "port_named"] {
        found(&rig, program, "bug stated-value");
    }
    for program in ["sheet_skip lines=\x02", "port_reader; port_close; port_line", "port_consume text=a"] {
        assert!(found(&rig, program, "suspect contradicts-a-statement").reason.contains("a hint gives"));
    }
    let outcome = rig.examine(&rig.calls("port_sum text=abc count=\x07"));
    assert!(matches!(outcome, Outcome::Misuse(_)), "no hint is about `count`: {outcome:?}");
}

#[test]
fn a_library_answers_for_its_own_memory_among_valid_objects() {
    let rig = LazyLock::force(&PEERS);
    assert!(rig.contracts.functions["memo_copy"].params["m"].fate.is_none(), "the copy is said to be independent");
    found(rig, "memo_new; memo_add_tag tag=a; memo_copy; memo_add_tag m=\x01 tag=b; memo_length", "bug own-memory");
    found(rig, "style_new; style_set_prefix prefix=ab; page_new; page_set_text text=a!b; page_render", "bug only-data");
    let poured = "bag_new; bag_add; bag_new; bag_pour from=\x01";
    found(rig, &format!("{poured}; bag_clear; bag_has b=\x01"), "bug own-memory");
    let shared = poured.replace("bag_pour", "bag_pour_by_reference");
    found(rig, &format!("{shared}; bag_clear; bag_has b=\x01"), "suspect outlived-its-source");
    found(rig, &format!("{poured}; bag_refill from=\x01"), "bug own-memory");
    found(rig, &format!("{shared}; bag_refill from=\x01"), "suspect outlived-its-source");
    let released = rig.examine(&rig.calls(&format!("{poured}; bag_free; bag_has")));
    assert!(matches!(released, Outcome::Finding(_)), "moved memory is no loan: {released:?}");
}

#[test]
fn a_bare_length_may_not_fit_the_callers_data_and_sought_values_are_not_capped() {
    let outcome = PEERS.examine(&PEERS.calls("view_of; view_drop; view_sum"));
    assert!(matches!(outcome.ruling(), Some(("suspect" | "misuse", _))), "{outcome:?}");
    let role = format!("{:?}", PEERS.contracts.functions["tone_sum"].params["rate"].role);
    assert!(role.contains("Choice") && role.contains("22051"), "{role}");
}

#[test]
fn a_negative_number_that_two_calls_share_casts_no_doubt() {
    let rig = Rig::new("cases/16-use-after-free", sequence());
    let mut input = rig.calls("timerq_new; timerq_add; timerq_cancel; timerq_advance");
    // The same `int`, from different bytes.
    input.calls[1].set(arg_key("id"), vec![0xff; 4]);
    input.calls[2].set(arg_key("id"), vec![0xff; 8]);
    assert_eq!(rig.examine(&input).ruling(), Some(("bug", "own-memory")));
}

/// Set `UPDATE_EXAMPLES` to rewrite them.
#[test]
fn the_examples_are_what_fuzzwright_writes() {
    let request = Request { entry: true, entries: vec!["quoter_escape".to_owned()], ..Request::default() };
    let rig = Rig::new("cases/15-option-enum", request);
    let input = Input { document: b"say \"hello\" & go".to_vec(), ..rig.calls("quoter_set_style style=\x1e") };
    let Outcome::Finding(found) = rig.examine(&input) else { panic!("the planted bug is no finding") };
    assert_eq!(found.verdict, Verdict::Bug);
    let harness = emit::harness(&rig.plan, &rig.library.api, &mut Default::default(), &[]);
    let rows = [1, 2, 3].map(|style| [(arg_key("style"), style * 10)].into()).to_vec();
    let sketch = Sketch([("quoter_set_style".to_owned(), Stroke { rows, ..Stroke::default() })].into());
    let minimal = emit::minimal(&rig.plan, &sketch, &rig.library.api, &["Fuzzes quoter_escape.".to_owned()]);
    let reproducer = found.reproducer.unwrap();
    for (file, text) in [("entry_quoter_escape.c", harness), ("minimal.c", minimal), ("reproducer.c", reproducer)] {
        let path = repository().join("examples").join(file);
        if std::env::var_os("UPDATE_EXAMPLES").is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
}

#[test]
fn what_a_function_asserts_of_a_table_of_numbers_is_no_bug() {
    finding("sheet_weigh rows=ab", "suspect arbitrary-array", "sheet_weigh", Needs::Data);
}

#[test]
fn a_look_in_front_of_every_argument_is_no_bug() {
    finding("sheet_option name=a key=a", "suspect no-witness", "sheet_option", Needs::Data);
}

#[test]
fn a_shared_stand_in_is_no_producer_to_prefer() {
    lesson(&BLAME, "plug_new; plug_spare", "always-fails");
}

#[test]
fn a_stand_in_that_the_driver_frees_as_plain_memory_is_no_bug() {
    let believed = r#"
        [functions.plug_or_none]
        returns = { is = "object", kind = "plug", destructor = "port_forget" }
        [functions.port_forget]
        params.block.role = { is = "object", kind = "allocation" }
        params.block.fate = "destroyed"
    "#;
    let rig = Rig::with("blame", "injecting", sequence(), believed);
    let mut input = rig.calls("plug_or_none");
    input.calls[0].set(arg_key(fuzzwright_synth::plan::FAILING), vec![1]);
    let ruling = rig.examine(&input).ruling().map(|(verdict, rule)| format!("{verdict} {rule}"));
    assert_eq!(ruling.as_deref(), Some("suspect unvouched-cleanup"));

    // Nor is a destructor that frees its object although it fails.
    let mut input = rig.calls("shelf_new; shelf_close");
    input.calls[1].set(arg_key(fuzzwright_synth::plan::FAILING), vec![1]);
    let ruling = rig.examine(&input).ruling().map(|(verdict, rule)| format!("{verdict} {rule}"));
    assert_eq!(ruling.as_deref(), Some("suspect unvouched-cleanup"));
}

#[test]
fn a_length_that_an_earlier_call_kept_to_is_not_unlearned() {
    found(&BLAME, "shelf_new; shelf_pour data=a; shelf_pour data=b", "suspect always-overrun");
}

#[test]
fn a_duty_that_goes_with_an_option_casts_doubt_only_where_that_is_used() {
    finding(r"port_scan data=a\", "bug only-data", "port_parse", Needs::Data);
    finding(r"port_scan_fast data=a\", "suspect unread-obligation", "port_parse", Needs::Data);
}

#[test]
fn blank_bytes_in_place_of_a_struct_may_mislead_a_library_about_its_own_memory() {
    finding("port_event name=a", "suspect guessed-argument", "port_event", Needs::Data);
}
