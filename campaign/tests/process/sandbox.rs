//! Every attempt here is aimed at a file, listener or process that the test itself made.

use std::io::{BufRead, BufReader, ErrorKind};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use fuzzwright_campaign::crash::SanitizerReport;
use fuzzwright_campaign::process::{Ending, ProbeOptions, Prober, Sandbox};
use fuzzwright_wire::note::{OUTSIDE, Reach};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};
use tempfile::TempDir;

use crate::{Probing, REACHING};

const PATIENCE: Duration = Duration::from_secs(60);

/// Runs the driver as an ordinary program, whose filter differs from a probe's.
fn run_once(sandbox: &Sandbox, input: &str) {
    let scratch = TempDir::new().unwrap();
    fs::write(scratch.path().join("input"), input).unwrap();
    let finished = sandbox.run(&REACHING, &["input".into()], scratch.path(), PATIENCE).unwrap();
    assert!(finished.status.success() && finished.stderr.contains("Executed input"), "{input}: {}", finished.stderr);
}

#[test]
fn files_outside_the_scratch_folder_cannot_be_changed() {
    let outside = TempDir::new().unwrap();
    let (file, new) = (outside.path().join("file"), outside.path().join("new"));
    fs::write(&file, "precious").unwrap();
    let state =
        || fs::metadata(&file).map(|file| (file.mode(), file.nlink(), file.ctime(), file.ctime_nsec())).unwrap();
    let before = state();

    let mut probing = Probing::new(&REACHING);
    for word in "write truncate open-truncating unlink rename link symlink chmod fchmod chown utime".split(' ') {
        assert_eq!(probing.result(&format!("<{word}>{}", file.display())), -1, "{word}");
    }
    for word in ["write", "mkdir"] {
        assert_eq!(probing.result(&format!("<{word}>{}", new.display())), -1, "{word}");
    }
    assert!(probing.result(&format!("<read>{}", file.display())) >= 0);
    assert_eq!((fs::read_to_string(&file).unwrap().as_str(), state(), new.exists()), ("precious", before, false));

    run_once(&Sandbox::disabled(), &format!("<write>{}", new.display()));
    assert!(new.exists(), "the attempt does nothing even without the sandbox");
}

#[test]
fn the_scratch_folder_is_writable_within_limits_and_starts_empty() {
    let mut probing = Probing::new(&REACHING);
    assert_eq!(probing.result("<write>file"), 0);
    assert_eq!(probing.result("<read>file"), -1);
    assert_eq!(probing.result("<mkdir>folder"), 0);
    assert_eq!(probing.result("<fill>file"), -1);
    assert_eq!(probing.result("<stdin>"), -1);
}

#[test]
fn temporary_files_work_and_stay_in_the_scratch_folder() {
    let mut probing = Probing::new(&REACHING);
    let name = format!("/tmp/fuzzwright-test-{}", std::process::id());
    for input in ["<tmpfile>", "<mkstemp>", "<mkdtemp>", &format!("<spool>{name}")] {
        assert_eq!(probing.result(input), i64::from(b'x'), "{input}");
    }
    assert!(!Path::new(&name).exists());
}

#[test]
fn each_name_that_reaches_outside_is_noted_and_a_bad_pointer_still_only_fails() {
    let mut probing = Probing::new(&REACHING);
    for (input, reach, name) in
        [("<read>a", Reach::Reads, "a"), ("<unlink>b", Reach::Changes, "b"), ("<system>", Reach::Runs, "true")]
    {
        let notes = probing.run(input).notes.into_iter().filter(|note| note.tag == OUTSIDE);
        let named: Vec<_> = notes.map(|note| (Reach::from_number(note.value), note.bytes)).collect();
        assert_eq!(named, [(Some(reach), name.into())]);
    }
    assert_eq!(probing.result("<open-wild>"), i64::from(-libc::EFAULT));
}

#[test]
fn a_report_gets_out_of_a_library_that_closes_or_redirects_its_streams() {
    let (mut probing, scratch) = (Probing::new(&REACHING), TempDir::new().unwrap());
    for (failure, kind) in [("overflow", "heap-buffer-overflow"), ("assert", "ABRT")] {
        for input in ["closing", "redirecting"].map(|way| format!("<{way}>{failure}")) {
            fs::write(scratch.path().join("input"), &input).unwrap();
            let plain = Sandbox::new().unwrap().run(&REACHING, &["input".into()], scratch.path(), PATIENCE).unwrap();
            for report in [probing.run(&input).report, SanitizerReport::parse(&plain.stderr, &REACHING)] {
                let report = report.unwrap_or_else(|| panic!("{input}: {}", plain.stderr));
                assert_eq!((report.kind.as_str(), report.assertion.is_some()), (kind, failure == "assert"), "{input}");
            }
        }
    }
}

/// Only root has anything to lose here.
#[test]
fn root_with_only_dockers_capabilities_starts_a_driver_in_another_users_folder() {
    const AS_DOCKER: &str = "FUZZWRIGHT_TEST_FOLDER";
    if let Some(folder) = env::var_os(AS_DOCKER).map(std::path::PathBuf::from) {
        let mut prober = Prober::start(&Sandbox::new().unwrap(), &folder.join("driver"), &folder).unwrap();
        let input = format!("<write>{}", folder.join("outside").display());
        let probe = prober.run(input.as_bytes(), ProbeOptions { timeout: PATIENCE, leaks: false }).unwrap();
        assert_eq!((probe.ending, folder.join("outside").exists()), (Ending::Returned, false));
        return;
    }
    let folder = TempDir::new().unwrap();
    fs::copy(&*REACHING, folder.path().join("driver")).unwrap();
    fs::set_permissions(&folder, PermissionsExt::from_mode(0o750)).unwrap();
    let mut command = Command::new("setpriv");
    if std::os::unix::fs::chown(&folder, Some(1234), Some(1234)).is_ok() {
        command.arg("--bounding-set=-dac_read_search");
    }
    command.arg(env::current_exe().unwrap()).arg("root_with_only_dockers").env(AS_DOCKER, folder.path());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
fn there_is_no_network() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let input = format!("<connect>{}", listener.local_addr().unwrap().port());
    assert_eq!(Probing::new(&REACHING).result(&input), -1);
    run_once(&Sandbox::new().unwrap(), &input);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    run_once(&Sandbox::disabled(), &input);
    listener.set_nonblocking(false).unwrap();
    listener.accept().unwrap();
}

#[test]
fn threads_start_but_processes_do_not() {
    let mut probing = Probing::new(&REACHING);
    assert_eq!(probing.result("<thread>"), 0);
    for input in ["<fork>", "<system>", "<exec>/bin/false", &format!("<exec>{}", REACHING.display())] {
        assert_eq!(probing.result(input), -1, "{input}");
    }
    run_once(&Sandbox::new().unwrap(), "<exec>/bin/false");
}

#[test]
fn a_flood_of_threads_is_killed_and_probing_goes_on() {
    let mut probing = Probing::new(&REACHING);
    assert_eq!(probing.run("<threads>").ending, Ending::OutOfMemory);
    assert_eq!(probing.result("<runs>"), 1);
}

#[test]
fn waiting_for_a_busy_thread_is_no_timeout() {
    assert_eq!(Probing::new(&REACHING).run("<await>").ending, Ending::Returned);
}

#[test]
fn other_processes_cannot_be_signalled() {
    let mut bystander = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let mut probing = Probing::new(&REACHING);
    for word in ["kill", "tgkill"] {
        let input = format!("<{word}>{}", bystander.id());
        assert_eq!(probing.result(&input), -1, "{word}");
        run_once(&Sandbox::new().unwrap(), &input);
    }
    assert!(bystander.wait().unwrap().success());
}

#[test]
fn a_program_that_runs_too_long_is_killed() {
    let scratch = TempDir::new().unwrap();
    fs::write(scratch.path().join("input"), "<block>").unwrap();
    let finished = Sandbox::new().unwrap().run(&REACHING, &["input".into()], scratch.path(), Duration::ZERO).unwrap();
    assert_eq!((finished.timed_out, finished.status.signal()), (true, Some(libc::SIGKILL)));
}

#[test]
fn a_kernel_without_landlock_is_refused() {
    // A filter on one thread stands in for such a kernel.
    let ask = || {
        let rules = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
        let missing = SeccompAction::Errno(libc::ENOSYS as u32);
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, missing, TargetArch::x86_64).unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        Sandbox::new().unwrap_err().to_string()
    };
    let message = thread::spawn(ask).join().unwrap();
    assert!(message.contains("Landlock") && message.contains("--no-sandbox"), "{message}");
}

/// The test runs a copy of itself as the campaign, with this variable naming the driver.
const AS_CAMPAIGN: &str = "FUZZWRIGHT_TEST_DRIVER";

#[test]
fn drivers_die_with_a_campaign_that_is_killed() {
    if let Some(binary) = env::var_os(AS_CAMPAIGN) {
        let mut prober = Prober::start(&Sandbox::new().unwrap(), binary.as_ref(), Path::new(".")).unwrap();
        eprintln!("started");
        prober.run(b"<block>", ProbeOptions { timeout: PATIENCE * 10, leaks: false }).ok();
        return;
    }
    let scratch = TempDir::new().unwrap();
    let mut campaign = Command::new(env::current_exe().unwrap())
        .args(["drivers_die_with_a_campaign_that_is_killed", "--nocapture"])
        .env(AS_CAMPAIGN, &*REACHING)
        .current_dir(&scratch)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(campaign.stderr.take().unwrap()).read_line(&mut String::new()).unwrap();

    // The fork server and its probe are the processes that work in a folder inside ours.
    let folder = scratch.path().canonicalize().unwrap();
    let drivers_number = |wanted: usize| {
        (0..6000).any(|_| {
            thread::sleep(PATIENCE / 6000);
            let folders =
                fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| entry.path().join("cwd").read_link());
            folders.filter(|cwd| cwd.parent() == Some(&folder)).count() == wanted
        })
    };
    let both_ran = drivers_number(2);
    campaign.kill().unwrap();
    campaign.wait().unwrap();
    assert!(both_ran && drivers_number(0));
}
