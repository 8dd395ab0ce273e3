//! Builds a test library, reads its interface, and checks it with the compiler.

use fuzzwright_analyzer::api::{self, Api, Declaration, Form, Language, Shape};
use fuzzwright_intake::{Build, Toolchain};
use inkwell::context::Context;
use inkwell::module::Module;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

pub fn test_lib(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../test-libs").join(path).canonicalize().unwrap()
}

pub fn with_headers(headers: &[PathBuf]) -> Build {
    Build { headers: headers.to_vec(), ..Build::default() }
}

pub struct Fixture {
    pub folder: TempDir,
    toolchain: Toolchain,
    bitcode: PathBuf,
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}

impl Fixture {
    /// `flags` come after `-g`, and so may override it.
    pub fn compile(sources: &[PathBuf], flags: &[&str]) -> Fixture {
        let (folder, toolchain) = (TempDir::new().unwrap(), Toolchain::find().unwrap());
        let bitcode = folder.path().join("lib.bc");
        let mut link = Command::new(toolchain.tool("llvm-link"));
        for (index, source) in sources.iter().enumerate() {
            let part = folder.path().join(format!("{index}.bc"));
            let mut clang = Command::new(toolchain.tool("clang"));
            clang.args(["-w", "-g", "-c", "-emit-llvm", "-I"]).arg(source.with_file_name("include"));
            run(clang.args(flags).arg(source).arg("-o").arg(&part));
            link.arg(part);
        }
        run(link.arg("-o").arg(&bitcode));
        Fixture { folder, toolchain, bitcode }
    }

    /// A library of the given files. Its source is the first.
    pub fn from_text(files: &[(&str, &str)], flags: &[&str]) -> (Fixture, TempDir) {
        let tree = TempDir::new().unwrap();
        for (name, text) in files {
            std::fs::create_dir_all(tree.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(tree.path().join(name), text).unwrap();
        }
        (Fixture::compile(&[tree.path().join(files[0].0)], flags), tree)
    }

    pub fn try_read(&self, build: &Build) -> Result<Api, api::Error> {
        let context = Context::create();
        let module = Module::parse_bitcode_from_path(&self.bitcode, &context).unwrap();
        api::read(&module, &self.bitcode, build, &self.toolchain)
    }

    /// Reads the interface, and checks that a program which uses all of it compiles without warnings and links.
    pub fn read(&self, build: &Build) -> Api {
        let api = self.try_read(build).unwrap();
        self.link(&api, build, &format!("{}int main(void) {{ return 0; }}\n", use_everything(&api)));
        api
    }

    /// Runs `statements`, which must return 0, as the body of `main`.
    pub fn run(&self, api: &Api, statements: &str) {
        run(&mut Command::new(self.link(api, &Build::default(), &format!("int main(void) {{ {statements} }}\n"))));
    }

    fn link(&self, api: &Api, build: &Build, code: &str) -> PathBuf {
        let is_c = api.language == Language::C;
        let used = code.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned).collect();
        let system = ["stdio.h", "stdlib.h", "string.h", "stdint.h", "setjmp.h", "unistd.h", "wchar.h"];
        let system: String = system.iter().map(|header| format!("#include <{header}>\n")).collect();
        let source = self.folder.path().join(if is_c { "caller.c" } else { "caller.cc" });
        std::fs::write(&source, format!("{}{system}{code}", api.prelude(&used))).unwrap();
        let program = source.with_extension("");
        let mut clang = Command::new(self.toolchain.tool(if is_c { "clang" } else { "clang++" }));
        clang.args(["-Wall", "-Wextra", "-Werror", "-Wno-deprecated", "-Wno-format-security", "-fuse-ld=lld", "-lm"]);
        // A library may come with a `main` of its own.
        clang.arg("-Wl,--allow-multiple-definition");
        run(clang.args(api.compile_flags(build)).arg(&source).arg(&self.bitcode).arg("-o").arg(&program));
        program
    }
}

/// Code that calls each function, and asserts each size, offset and constant.
fn use_everything(api: &Api) -> String {
    let mut code = String::new();
    for (number, function) in api.functions.iter().enumerate() {
        let params = function.params.iter().enumerate();
        let declared: Vec<String> = params.clone().map(|(at, param)| param.ty.declare(&format!("p{at}"))).collect();
        let arguments: Vec<String> = params
            .map(|(at, param)| match (api.language, &param.ty.shape) {
                (Language::C, _) | (_, Shape::Reference { rvalue: false, .. }) => format!("p{at}"),
                _ => format!("static_cast<decltype(p{at}) &&>(p{at})"),
            })
            .collect();
        let call = match &function.form {
            Form::Function => format!("{}({})", function.name, arguments.join(", ")),
            Form::Constructor { .. } => format!("new {}({})", function.name, arguments.join(", ")),
            _ => format!("p0->{}({})", function.name, arguments[1..].join(", ")),
        };
        let body = match function.returns.shape == Shape::Void || matches!(function.form, Form::Constructor { .. }) {
            true => format!("(void){call};"),
            false => format!("{} = {call}; (void)result;", function.returns.unqualified().declare("result")),
        };
        let declared = if declared.is_empty() { "void".to_owned() } else { declared.join(", ") };
        writeln!(code, "void use{number}({declared}) {{ {body} }}").unwrap();
    }
    for (name, record) in &api.records {
        let Some(size) = record.size else { continue };
        writeln!(code, "_Static_assert(sizeof({name}) == {size}, \"size\");").unwrap();
        for field in record.fields.iter().filter(|field| field.bit_width.is_none() && record.is_aggregate) {
            writeln!(code, "_Static_assert(__builtin_offsetof({name}, {}) == {}, \"\");", field.name, field.offset)
                .unwrap();
        }
    }
    for constant in api.families.iter().flat_map(|family| &family.constants).chain(api.enums.values().flatten()) {
        let (name, value) = (&constant.name, constant.value as u64);
        writeln!(code, "_Static_assert((unsigned long long)({name}) == {value}ull, \"value\");").unwrap();
    }
    code
}

pub fn ids(api: &Api) -> Vec<&str> {
    let mut ids: Vec<&str> = api.functions.iter().map(|function| function.id.as_str()).collect();
    ids.sort_unstable();
    ids
}

pub fn ir_indices(function: &Declaration) -> Vec<Option<u32>> {
    function.params.iter().map(|param| param.ir_index).collect()
}

pub fn declared_params(function: &Declaration) -> Vec<String> {
    function.params.iter().map(|param| param.ty.declare(&param.name)).collect()
}
