//! Each kind of bad input gets a message with its cause and its cure.

use crate::project::Project;
use fuzzwright_intake::{Build, SIZE_LIMIT};

#[track_caller]
fn check(project: &Project, prepare: &str, inputs: &[&str], expected: &[&str]) {
    project.sh(prepare);
    let message = project.gather(inputs).expect_err(prepare).to_string();
    assert!(expected.iter().all(|words| message.contains(words)), "{prepare}: {message}");
}

#[test]
fn missing_empty_and_irregular_files() {
    let project = Project::new();
    check(&project, "true", &["gone.bc"], &["gone.bc does not exist", "Check the path"]);
    check(&project, ": > empty.bc", &["empty.bc"], &["empty.bc is empty", "build it again"]);
    check(&project, "llvm-ar qc empty.a", &["empty.a"], &["empty.a is empty"]);
    check(&project, "mkdir hollow", &["hollow"], &["no C or C++ sources"]);
    check(&project, "mkfifo pipe", &["pipe"], &["not a regular file"]);
    let build = Build { headers: vec![project.path("gone.h")], ..Build::default() };
    assert!(project.gather_with(&["a.c"], &build).unwrap_err().to_string().contains("gone.h"));
}

#[test]
fn files_of_other_kinds() {
    let project = Project::new();
    check(&project, "echo hello > text.bc", &["text.bc"], &["is not LLVM bitcode: it is text", "-emit-llvm"]);
    check(&project, "gzip -c a.c > lib.gz", &["lib.gz"], &["unpack it first"]);
    check(&project, "true", &["tiny.h"], &["is a header", "--headers"]);
    check(&project, "echo 'define oops' > bad.ll", &["bad.ll"], &["not valid LLVM 22 IR", "bad.ll:1:"]);
    check(&project, "echo '#include <gone.h>' > bad.c", &["a.c", "bad.c"], &["bad.c does not compile", "gone.h", "-I"]);
}

#[test]
fn native_code_points_to_capture() {
    let project = Project::new();
    check(&project, "clang -fPIC -c a.c b.c", &["a.o"], &["native object", "fuzzwright capture"]);
    check(&project, "llvm-ar qc lib.a a.o b.o", &["lib.a"], &["native static library", "fuzzwright capture"]);
    check(&project, "clang -shared a.o b.o -o lib.so", &["lib.so"], &["native shared library", "fuzzwright capture"]);
    check(&project, "gcc -flto -c a.c", &["a.o"], &["gcc's own LTO", "fuzzwright capture"]);
}

#[test]
fn truncated_files() {
    let project = Project::new();
    project.sh("clang -g -c -emit-llvm a.c; llvm-ar qc lib.a a.bc; clang -fembed-bitcode -c a.c");
    for file in ["a.bc", "lib.a", "a.o"] {
        let bytes = project.read(file);
        for length in (9..bytes.len() - 4).step_by(37) {
            project.write("cut", &bytes[..length]);
            let message = project.gather(&["cut"]).unwrap_err().to_string();
            assert!(message.contains("is truncated"), "{file} cut to {length}: {message}");
        }
    }
    check(&project, "head -c 3 a.bc > cut", &["cut"], &["is truncated"]);
}

#[test]
fn flipped_bits_are_refused_or_harmless() {
    let project = Project::new();
    project.sh("clang -g -c -emit-llvm a.c");
    let bytes = project.read("a.bc");
    let mut refused = 0;
    for bit in (0..bytes.len() * 8).step_by(bytes.len() / 4 + 1) {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        project.write("damaged.bc", damaged);
        match project.gather(&["damaged.bc"]) {
            Ok(_) => drop(project.sh("opt -disable-output damaged.bc")),
            Err(error) => {
                assert!(error.to_string().contains("damaged.bc") && !error.to_string().contains('\n'), "{error}");
                refused += 1;
            }
        }
    }
    assert!(refused >= 5, "only {refused} were refused");
}

#[test]
fn a_corrupt_member_is_named() {
    let project = Project::new();
    project.sh("clang -c -emit-llvm a.c b.c; llvm-ar qc lib.a a.bc b.bc");
    let mut bytes = project.read("lib.a");
    let module = bytes.windows(4).rposition(|window| window == b"BC\xc0\xde").unwrap();
    bytes[module + 200..module + 400].fill(0xff);
    project.write("lib.a", bytes);
    check(&project, "true", &["lib.a"], &["lib.a(b.bc) is corrupt"]);
}

#[test]
fn bitcode_from_a_newer_llvm() {
    let project = Project::new();
    project.write("new.bc", stream_written_by("LLVM31.1.0"));
    check(&project, "true", &["new.bc"], &["written by LLVM 31", "clang 22 or older"]);
}

/// The least that counts as bitcode: blocks for the producer's name, a module and a string table.
fn stream_written_by(producer: &str) -> Vec<u8> {
    let pack = |fields: &[(usize, usize)]| {
        let bits: Vec<bool> =
            fields.iter().flat_map(|&(value, width)| (0..width).map(move |i| value >> i & 1 == 1)).collect();
        let mut bytes: Vec<u8> =
            bits.chunks(8).map(|bits| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit))).collect();
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        bytes
    };
    let block = |id, body: Vec<u8>| [pack(&[(1, 2), (id, 8), (2, 4)]), pack(&[(body.len() / 4, 32)]), body].concat();
    let mut record = vec![(3, 2), (1, 6), (producer.len(), 6)];
    record.extend(producer.bytes().map(usize::from).flat_map(|c| [(c & 31 | 32, 6), (c >> 5, 6)]));
    [b"BC\xc0\xde".to_vec(), block(13, pack(&record)), block(8, vec![0; 4]), block(23, vec![0; 4])].concat()
}

#[test]
fn bitcode_for_another_target() {
    let project = Project::new();
    for target in ["riscv64-unknown-linux-gnu", "i386-unknown-linux-gnu", "x86_64-apple-macosx11", "wasm32"] {
        let prepare = format!("clang --target={target} -c -emit-llvm a.c");
        check(&project, &prepare, &["a.bc"], &[target, "for this machine"]);
    }
    check(&project, "clang --target=wasm32 -S -emit-llvm a.c", &["a.ll"], &["wasm32", "another architecture"]);
}

#[test]
fn sanitized_bitcode() {
    let project = Project::new();
    for flag in ["-fsanitize=address", "-fsanitize=memory", "-fsanitize=thread"] {
        let prepare = format!("clang {flag} -c -emit-llvm a.c");
        check(&project, &prepare, &["a.bc"], &["already instrumented", &format!("without {flag}")]);
    }
}

#[test]
fn two_libraries_that_clash() {
    let project = Project::new();
    project.write("c.c", "int tiny_b(int n) { return 0; } int extra;");
    check(&project, "true", &["b.c", "c.c"], &["b.c and", "c.c both define `tiny_b`"]);
}

#[test]
fn a_thin_archive_whose_member_is_gone() {
    let prepare = "clang -c -emit-llvm a.c; llvm-ar qc --thin lib.a a.bc; rm a.bc";
    check(&Project::new(), prepare, &["lib.a"], &["a.bc does not exist"]);
}

#[test]
fn a_file_over_the_size_limit() {
    check(&Project::new(), &format!("truncate -s {} big.bc", SIZE_LIMIT * 64), &["big.bc"], &["limit of 1024 MiB"]);
}

#[test]
fn a_damaged_capture_record() {
    let prepare = "clang -c -emit-llvm a.c; echo '{' > a.bc.json";
    check(&Project::new(), prepare, &["a.bc"], &["a.bc.json", "Capture again"]);
}
