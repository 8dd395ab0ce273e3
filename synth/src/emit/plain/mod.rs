//! Programs that a person might have written: one function that makes a fixed list of calls, and needs no header of ours.
//!
//! All that must be released is declared at the top and released after `done:`, so any call can leave by one `goto`.

mod args;
mod call;

use super::args::Scope;
use super::callbacks::Callbacks;
use super::slots::Slots;
use super::writer::{Names, Writer, identifiers};
use super::{includes, injection, paragraphs};
use crate::plan::*;
use crate::trace::Operands;
use fuzzwright_analyzer::api::{Api, Language};
use std::collections::BTreeMap;

const HELPERS: &str = include_str!("helpers.h");
const DONE: &str = "goto done;";

/// Each system header, with the words that call for it.
const SYSTEM: [(&str, &str); 8] = [
    ("fcntl.h", "O_RDWR"),
    ("setjmp.h", "setjmp jmp_buf"),
    ("stdint.h", "uint8_t int64_t uint64_t intptr_t SIZE_MAX INT64_MIN"),
    ("stdio.h", "snprintf SEEK_SET fopen"),
    ("stdlib.h", "malloc calloc realloc free NULL size_t"),
    ("string.h", "memcpy memset strlen"),
    ("unistd.h", "close"),
    ("memory> <vector", "fw_owned"),
];

/// One call of a program.
pub struct Told<'a> {
    pub call: &'a Call,
    pub step: &'a Step,
    pub operands: Operands,
    /// The numbers that vary, by key, each with the values among which `choice` picks.
    pub varied: BTreeMap<u16, Vec<i64>>,
    pub choice: String,
    /// It is made only if these hold.
    pub conditions: Vec<String>,
    pub stakes: Stakes,
    /// Whether the program ends if the call's inspection rejects the object.
    pub heeds_inspection: bool,
    /// Whether only the clean-up follows.
    pub is_last: bool,
}

/// What a call's failure means for the rest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stakes {
    Ends,
    /// The program goes on, unless the library throws or jumps.
    Optional,
    /// The program goes on however the call ends.
    None,
}

pub struct Program<'a> {
    language: Language,
    callbacks: &'a Callbacks<'a>,
    pub slots: &'a Slots<'a>,
    names: Names,
    /// Whether documents are the fuzzer's `data` and `size`, so that sizes cannot be trusted.
    fuzzed: bool,
    /// Whether the library has a way to jump to the program's own buffer, and to any buffer.
    jumps_here: bool,
    jumps: bool,
    /// The buffers whose jumps lead to `done`.
    armed: Vec<String>,
    /// The names of the long strings that have been declared.
    literals: BTreeMap<Vec<u8>, String>,
    top: Writer,
    body: Writer,
    /// What follows the release of the objects, and then the memory and files to release, oldest first.
    after: Writer,
    releases: Vec<String>,
}

impl<'a> Program<'a> {
    pub fn new(plan: &Plan, calls: &[&Call], callbacks: &'a Callbacks, slots: &'a Slots, fuzzed: bool) -> Self {
        let jumps_here = calls.iter().flat_map(|call| call.all_args()).any(Arg::jumps);
        let jumps = jumps_here || calls.iter().any(|call| call.jumps_inside.is_some());
        let (mut top, mut names) = (Writer::default(), slots.names.clone());
        calls.iter().for_each(|call| super::args::reserve_words(call, &mut names));
        names.reserve("close done fclose fopen calloc open unlink write");
        slots.declare_needed(&mut top, jumps);
        let (armed, literals, body, after, releases) = Default::default();
        let language = plan.language;
        Self {
            language,
            callbacks,
            slots,
            names,
            fuzzed,
            jumps_here,
            jumps,
            armed,
            literals,
            top,
            body,
            after,
            releases,
        }
    }

    pub fn add(&mut self, told: &Told<'a>) {
        let text = self.tell(told);
        self.body.append(&text);
    }

    /// Adds a call that is made once every object has been released.
    pub fn add_last(&mut self, told: &Told<'a>) {
        let text = self.tell(told);
        self.after.append(&text);
    }

    /// Ends the program unless the slot holds an object.
    pub fn require(&mut self, slot: SlotId) {
        self.body.line(format!("if ({}) {DONE}", self.slots.empty(slot)));
    }

    /// Declares a flag that lasts from one input to the next.
    pub fn flag(&mut self, wanted: &str) -> String {
        let name = self.names.fresh(wanted);
        self.top.line(format!("static int {name};"));
        name
    }

    fn tell(&mut self, told: &Told<'a>) -> String {
        let mut names = std::mem::take(&mut self.names);
        let label = names.fresh(&format!("after_{}", told.call.function.split('(').next().unwrap_or_default()));
        let scope = Scope::plain(told.call, self.language, self.callbacks, names, self.fuzzed);
        let ends = told.stakes == Stakes::Ends || (told.stakes == Stakes::Optional && told.call.fatal);
        let exit = if ends { DONE.to_owned() } else { format!("goto {label};") };
        let mut teller =
            Teller { program: self, told, scope, exit, w: Writer::default(), handed: Vec::new(), roomy: Vec::new() };
        teller.build();
        teller.invoke();
        let (text, names) = (teller.w.finish(), teller.scope.names);
        self.names = names;

        let (mut w, leaves) = (Writer::default(), text.contains(&format!("goto {label};")));
        let condition = (!told.conditions.is_empty()).then(|| format!("if ({})", told.conditions.join(" && ")));
        let catches = told.stakes == Stakes::None && self.language == Language::Cxx;
        match condition {
            Some(condition) if text.lines().count() == 1 && !text.starts_with("if ") && !catches => {
                w.line(format!("{condition} {}", text.trim_end()));
            }
            None if !leaves && !catches => w.append(&text),
            condition => {
                w.open(condition.into_iter().chain(catches.then(|| "try".into())).collect::<Vec<_>>().join(" "));
                w.append(&text);
                w.close_with(if catches { " catch (...) {}" } else { "" });
            }
        }
        if leaves {
            w.line(format!("{label}:;"));
        }
        w.finish()
    }

    /// The whole file. `head` opens the function, and `first` are its first lines.
    pub fn finish(self, plan: &Plan, api: &Api, head: &str, first: &[String]) -> String {
        let mut end = Writer::default();
        self.slots.release_owned(&mut end);
        end.append(&self.after.finish());
        let (top, body) = (self.top.finish(), self.body.finish());
        if identifiers(&body).any(|word| word == "fw_own") {
            end.line("while (!fw_owned.empty()) fw_owned.pop_back();");
        }
        self.releases.iter().rev().for_each(|release| end.line(release));
        let end = end.finish();
        let body = if end.is_empty() { body.replace(DONE, "return 0;") } else { body };

        let mut w = Writer::default();
        w.open(head);
        first.iter().for_each(|line| w.line(line));
        w.append(&top);
        w.blank();
        if self.language == Language::Cxx {
            w.open("try");
            w.append(&body);
            w.close_with(" catch (...) {}");
        } else {
            w.append(&body);
        }
        w.blank();
        if body.contains(DONE) {
            w.label("done");
        }
        w.append(&end);
        w.line("return 0;");
        w.close();
        arrange(plan, api, self.callbacks, &w.finish(), !self.fuzzed)
    }
}

/// Writes one call.
struct Teller<'p, 'a> {
    program: &'p mut Program<'a>,
    told: &'p Told<'a>,
    scope: Scope<'a>,
    /// The statement that leaves the call.
    exit: String,
    w: Writer,
    /// The statements by which the program lets go of what the library takes over.
    handed: Vec<(Handover, String)>,
    /// The blocks whose room is worked out last, each with its content and the size that this needs.
    roomy: Vec<(&'a Arg, args::Span, String)>,
}

/// Puts the function together with the includes, callbacks and helpers that it needs.
fn arrange(plan: &Plan, api: &Api, callbacks: &Callbacks, function: &str, comes_first: bool) -> String {
    let mut w = Writer::default();
    callbacks.write(&mut w, plan.language, false);
    let own = w.finish() + function;
    let helpers = paragraphs::needed(HELPERS, &own);
    let injects = identifiers(&own).any(|word| word == "fw_failing" || word == "fw_fails");
    let injection = if injects { injection::helpers(plan.language, false) + "\n" } else { String::new() };
    let parts: Vec<_> = helpers.into_iter().chain(own[..own.len() - function.len()].split_terminator("\n\n")).collect();
    let is_long = |part: &&str| part.contains('\n');
    let (long, short): (Vec<_>, Vec<_>) = parts.iter().copied().partition(is_long);
    let mut before: String = short.iter().map(|line| format!("{line}\n")).collect();
    let definitions: String = long.iter().map(|part| format!("\n{part}\n")).collect();
    let text = if comes_first {
        let heads = long.iter().filter_map(|part| part.lines().next()?.strip_suffix(" {"));
        let is_named = |head: &&str| {
            identifiers(function).any(|word| {
                (word.starts_with("fw_") || word.starts_with("harness_")) && head.contains(&format!("{word}("))
            })
        };
        before.extend(heads.filter(is_named).map(|head| format!("{head};\n")));
        format!("{before}\n{function}{definitions}")
    } else {
        format!("{before}{definitions}\n{function}")
    };
    let text = injection + text.trim_start();
    let words: Vec<_> = identifiers(&text).collect();
    let system = SYSTEM.iter().filter(|(_, signs)| signs.split(' ').any(|sign| words.contains(&sign)));
    let system = system.flat_map(|(headers, _)| headers.split("> <")).map(|header| format!("#include <{header}>\n"));
    let public = includes(plan, api, &own);
    format!("{}\n{}\n{}", public.trim_end(), system.collect::<String>(), text.trim_start())
}
