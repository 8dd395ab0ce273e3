//! Finding LLVM, and saying what is missing.

use crate::project::Project;
use fuzzwright_intake::Toolchain;
use fuzzwright_intake::doctor::examine;

#[test]
fn a_healthy_machine_passes_every_check() {
    let project = Project::new();
    let examination = examine(Toolchain::find(), &project.root);
    assert!(examination.checks.iter().all(|check| check.outcome.is_ok()), "{examination:?}");
    assert!(examination.driver.unwrap().is_file());
}

#[test]
fn a_folder_without_clang_is_refused() {
    let project = Project::new();
    let examination = examine(Toolchain::at(&project.root), &project.root);
    assert!(examination.checks[0].outcome.as_ref().unwrap_err().contains("FUZZWRIGHT_LLVM"));
}

#[test]
fn a_missing_tool_is_named_with_its_package() {
    let project = Project::new();
    project.sh("mkdir bin; ln -s \"$(command -v clang)\" \"$(command -v clang++)\" bin");
    let message = Toolchain::at(&project.root).unwrap_err().to_string();
    assert!(message.contains("ld.lld is missing") && message.contains("apt-get install lld-22"), "{message}");
}
