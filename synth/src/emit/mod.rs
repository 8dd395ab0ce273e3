//! Plans as C or C++. The plan says what is called, with what and under which rules. The emitters choose how that is written.
//!
//! Drivers decode their arguments with the header's helpers. Reproducers and minimal harnesses are `plain` programs, which
//! have them written out. Both spell a call, its conditions and its results through one `Scope`.

mod args;
mod call;
mod callbacks;
mod entry;
mod injection;
mod minimal;
mod paragraphs;
mod plain;
mod reproducer;
mod sequence;
mod slots;
mod writer;

pub use minimal::minimal;
pub use reproducer::reproducer;

use crate::plan::{Call, CallId, DriverKind, Plan};
use callbacks::Callbacks;
use fuzzwright_analyzer::api::{Api, Language};
use std::collections::BTreeMap;
use writer::{Names, Writer, identifier, identifiers, opening_comment};

/// The header that every driver includes.
pub const HEADER: &str = include_str!("fuzzwright.h");
pub const HEADER_NAME: &str = "fuzzwright.h";

/// The source of a driver.
pub fn driver(plan: &Plan, api: &Api) -> String {
    source(plan, api, None, &[])
}

/// The same for export: its calls have names, and it leaves no notes for the runtime. `remarks` end its opening comment.
pub fn harness(plan: &Plan, api: &Api, keys: &mut KeyNames, remarks: &[String]) -> String {
    for call in &plan.calls {
        keys.by_key.entry(call.key()).or_insert_with(|| keys.names.fresh(&format!("CALL_{}", identifier(&call.label))));
    }
    source(plan, api, Some(keys), remarks)
}

/// The macros that stand for the keys of calls in a set of exported harnesses.
#[derive(Default)]
pub struct KeyNames {
    by_key: BTreeMap<u32, String>,
    names: Names,
}

impl KeyNames {
    /// The header for harnesses with this text: the helpers and the keys that they use, and no others.
    pub fn header(&self, sources: &str) -> String {
        let (opening, helpers) = HEADER.split_at(HEADER.find("#ifdef FUZZWRIGHT_RUNTIME").unwrap_or(0));
        let helpers = without_notes(&helpers[helpers.find("/* ---- Memory").unwrap_or(0)..]);
        let text: String = paragraphs::needed(&helpers, sources).iter().map(|it| format!("{it}\n\n")).collect();
        let used: std::collections::BTreeSet<_> = identifiers(sources).collect();
        let keys = self.by_key.iter().filter(|(_, name)| used.contains(name.as_str()));
        let mut keys: Vec<_> = keys.map(|(key, name)| format!("#define {name} {key:#010x}u\n")).collect();
        keys.sort();
        format!(
            "{opening}{text}/* ---- The keys of calls: the 32-bit FNV-1a hashes of their names. ---- */\n\n{}\n#endif\n",
            keys.concat()
        )
    }
}

/// Helpers without what they do for the runtime alone.
fn without_notes(helpers: &str) -> String {
    let mut in_runtime = false;
    let lines = helpers.lines().filter(|line| {
        let was_in_runtime = in_runtime;
        in_runtime = (in_runtime || *line == "#ifdef FUZZWRIGHT_RUNTIME") && *line != "#endif";
        !was_in_runtime && !in_runtime && !line.contains("FW_NOTE(")
    });
    lines.map(|line| format!("{line}\n")).collect()
}

fn source(plan: &Plan, api: &Api, keys: Option<&KeyNames>, remarks: &[String]) -> String {
    let functions = function_names(plan);
    let unit = Unit { plan, callbacks: Callbacks::of(&plan.calls), functions, keys, jumps: plan.jumps() };
    let mut w = Writer::default();
    w.silent = keys.is_some();
    if plan.injects() {
        w.append(&injection::helpers(plan.language, true));
        w.blank();
    }
    unit.callbacks.write(&mut w, plan.language, true);
    let (title, input) = match plan.kind {
        DriverKind::Entry => {
            entry::write(&mut w, &unit);
            let input = "An input is a document, so any sample file is a seed. An optional trailer sets the other \
                         arguments, and asks for the optional calls.";
            (format!("Fuzzes {}.", plan.entries.join(", ")), input)
        }
        DriverKind::Sequence if let Some(script) = &plan.script => {
            sequence::script::write(&mut w, &unit, script);
            (sequence::script::TITLE.to_owned(), sequence::script::INPUT)
        }
        DriverKind::Sequence => {
            sequence::write(&mut w, &unit);
            let input = "An input is a list of calls, which take their objects from a pool of live ones. A call that \
                         would break the library's rules is skipped.";
            ("Fuzzes the order of calls.".to_owned(), input)
        }
    };
    let mut about = vec![title, String::new(), format!("{input} See {HEADER_NAME} for the format."), String::new()];
    about.extend(remarks.iter().cloned().chain((!remarks.is_empty()).then(String::new)));
    about.push("Written by fuzzwright.".to_owned());
    let (body, settings) = (w.finish(), sequence::settings(plan));
    format!("{}{}{settings}#include \"{HEADER_NAME}\"\n\n{body}", opening_comment(&about), includes(plan, api, &body))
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
    keys: Option<&'a KeyNames>,
    jumps: bool,
}

impl Unit<'_> {
    fn key(&self, call: &Call) -> String {
        let name = self.keys.and_then(|keys| keys.by_key.get(&call.key()));
        name.cloned().unwrap_or_else(|| format!("{:#010x}", call.key()))
    }

    fn function(&self, id: CallId) -> &str {
        &self.functions[id.0]
    }

    /// The fuzzer's entry point, with the library's own set-up and shutdown around `run`.
    fn test_one_input(&self, w: &mut Writer, begin: &str, run: impl FnOnce(&mut Writer)) {
        let linkage = if self.plan.language == Language::Cxx { "extern \"C\" " } else { "" };
        w.open(format!("{linkage}int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)"));
        w.line(begin);
        if self.plan.injects() {
            w.line("fw_failing = 0;");
        }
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
