//! Plans as C or C++. The plan says what is called, with what and under which rules. The emitters choose how that is written.
//!
//! One piece of code writes a call and its arguments. Entry drivers, sequence drivers and reproducers differ only in
//! where objects are kept and where values come from, so a reproducer means what its driver meant.

mod args;
mod call;
mod callbacks;
mod entry;
mod reproducer;
mod sequence;
mod slots;
mod writer;

pub use reproducer::reproducer;

use crate::plan::{CallId, DriverKind, Plan};
use callbacks::Callbacks;
use fuzzwright_analyzer::api::{Api, Language};
use writer::{Names, Writer, identifier, identifiers, in_comment};

/// The header that every driver includes.
pub const HEADER: &str = include_str!("fuzzwright.h");
pub const HEADER_NAME: &str = "fuzzwright.h";

/// The source of a driver, which is also its exported harness.
pub fn driver(plan: &Plan, api: &Api) -> String {
    let functions = function_names(plan);
    let unit = Unit { plan, callbacks: Callbacks::of(&plan.calls), functions, jumps: plan.jumps() };
    let mut w = Writer::default();
    unit.callbacks.write(&mut w, plan.language, true);
    let about = match plan.kind {
        DriverKind::Entry => {
            entry::write(&mut w, &unit);
            format!(
                "Fuzzes {}.\n *\n * An input is a document, so any sample file is a seed. An optional trailer sets the other \
                 arguments, and\n * asks for the optional calls.",
                in_comment(&plan.entries.join(", "))
            )
        }
        DriverKind::Sequence if let Some(script) = &plan.script => {
            sequence::script::write(&mut w, &unit, script);
            sequence::script::ABOUT.to_owned()
        }
        DriverKind::Sequence => {
            sequence::write(&mut w, &unit);
            "Fuzzes the order of calls.\n *\n * An input is a list of calls, which take their objects from a pool of live \
             ones. A call that would break\n * the library's rules is skipped."
                .to_owned()
        }
    };
    let body = w.finish();
    format!(
        "/* {about} Each hexadecimal key is the hash of a call's name: see {HEADER_NAME}.\n *\n * Written by fuzzwright.\n \
         */\n{}{}#include \"{HEADER_NAME}\"\n\n{body}",
        includes(plan, api, &body),
        sequence::settings(plan)
    )
}

/// The name of the driver's own function for each of the plan's calls.
pub fn function_names(plan: &Plan) -> Vec<String> {
    let mut names = Names::default();
    plan.calls.iter().map(|call| names.fresh(&format!("call_{}", identifier(&call.label)))).collect()
}

/// What the parts of one driver share.
struct Unit<'a> {
    plan: &'a Plan,
    callbacks: Callbacks<'a>,
    /// The name of the driver's function for each call.
    functions: Vec<String>,
    jumps: bool,
}

impl Unit<'_> {
    fn function(&self, id: CallId) -> &str {
        &self.functions[id.0]
    }

    /// The fuzzer's entry point, with the library's own set-up and shutdown around `run`.
    fn test_one_input(&self, w: &mut Writer, begin: &str, run: impl FnOnce(&mut Writer)) {
        let linkage = if self.plan.language == Language::Cxx { "extern \"C\" " } else { "" };
        w.open(format!("{linkage}int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)"));
        w.line(begin);
        let ready: Vec<_> = self.plan.init.iter().map(|id| format!("{}() == FW_OK", self.function(*id))).collect();
        if !ready.is_empty() {
            w.open(format!("if ({})", ready.join(" && ")));
        }
        run(w);
        self.plan.shutdown.iter().for_each(|id| w.line(format!("{}();", self.function(*id))));
        if !ready.is_empty() {
            w.close();
        }
        w.line("fw_end();");
        w.line("return 0;");
        w.close();
    }
}

/// What must come before `body` for it to compile, ending with a blank line.
fn includes(plan: &Plan, api: &Api, body: &str) -> String {
    let mut text = api.prelude(&identifiers(body).map(str::to_owned).collect());
    text.truncate(text.trim_end().len());
    text.push_str("\n\n");
    for (header, used) in [("sstream", "stringstream"), ("string", "std::string"), ("utility", "std::move")] {
        if plan.language == Language::Cxx && body.contains(used) {
            text.push_str(&format!("#include <{header}>\n"));
        }
    }
    if plan.calls.iter().any(|call| api.function(&call.function).is_some_and(|function| function.deprecated)) {
        text.push_str("#pragma GCC diagnostic ignored \"-Wdeprecated-declarations\"\n");
    }
    text
}

fn hex(key: u32) -> String {
    format!("{key:#010x}")
}
