//! The functions that a driver gives the library to call.

use super::writer::{Names, Writer, declare};
use crate::plan::{Acknowledgement, Action, Call, Callback, FileAction, Subclass, Value};
use fuzzwright_analyzer::api::Language;

/// Each distinct callback, with the name of its function.
#[derive(Default)]
pub struct Callbacks<'a> {
    all: Vec<(&'a Callback, String)>,
    /// Whether a read or a write may be made to come up short.
    pub fallible: bool,
}

impl<'a> Callbacks<'a> {
    pub fn of(calls: impl IntoIterator<Item = &'a Call>) -> Self {
        let (mut all, mut names) = (Self::default(), Names::default());
        for arg in
            calls.into_iter().inspect(|call| all.fallible |= call.fallible).flat_map(Call::all_args).collect::<Vec<_>>()
        {
            if let Value::Callback(callback) = &arg.value
                && !all.all.iter().any(|(other, _)| *other == callback)
            {
                all.all.push((callback, names.fresh(&format!("harness_{}", callback.name))));
            }
        }
        all
    }

    pub fn name(&self, callback: &Callback) -> &str {
        self.all.iter().find(|(other, _)| *other == callback).map_or("NULL", |(_, name)| name)
    }

    /// The variable that holds what a callback with several answers returns.
    pub fn answer(&self, callback: &Callback) -> String {
        format!("{}_answer", self.name(callback))
    }

    /// The variable that says which of the library's functions a callback calls next, from 1.
    pub fn reentry(&self, callback: &Callback) -> String {
        format!("{}_calls", self.name(callback))
    }

    /// The statements by which it calls the library. It does so once, lest the two go on calling each other.
    fn calls_back(&self, callback: &Callback, params: &[String]) -> Vec<String> {
        let which = self.reentry(callback);
        let call = |((function, passed), number): (&(String, Vec<usize>), usize)| {
            let args: Vec<_> = passed.iter().map(|at| params[*at].as_str()).collect();
            format!("if ({which} == {number}) {which} = 0, (void){function}({});", args.join(", "))
        };
        callback.reenters.iter().zip(1..).map(call).collect()
    }

    /// `in_driver` says whether they have the driver header's helpers, or those of a plain program.
    pub fn write(&self, w: &mut Writer, language: Language, in_driver: bool) {
        let home = (in_driver, in_driver && !w.silent);
        for (callback, name) in &self.all {
            if matches!(&callback.does, Action::Answer(answers) if answers.len() > 1) {
                w.line(format!("static int64_t {};", self.answer(callback)));
                w.blank();
            }
            if !callback.reenters.is_empty() {
                w.line(format!("static int {};", self.reentry(callback)));
                w.blank();
            }
            let mut names = Names::default();
            callback.reenters.iter().for_each(|(function, _)| names.reserve(function));
            callback.params.iter().map(|(ty, _)| ty).chain(&callback.returns).for_each(|ty| names.reserve(ty));
            let params: Vec<_> = callback.params.iter().map(|(_, name)| names.fresh(name)).collect();
            let mut declared: Vec<_> = callback.params.iter().zip(&params).map(|((ty, _), p)| declare(ty, p)).collect();
            if callback.variadic {
                declared.push("...".to_owned());
            }
            let list = if declared.is_empty() { "void".to_owned() } else { declared.join(", ") };
            w.open(format!(
                "static {}",
                declare(callback.returns.as_deref().unwrap_or("void"), &format!("{name}({list})"))
            ));
            let released =
                callback.releases.iter().map(|(at, release)| format!("if ({0}) {release}({0});", params[*at]));
            let body: Vec<_> = self
                .calls_back(callback, &params)
                .into_iter()
                .chain(released)
                .chain(self.body(callback, &params, &mut names, language, home))
                .collect();
            let used =
                |param: &&String| body.iter().any(|line| super::writer::identifiers(line).any(|id| id == *param));
            let unused: Vec<_> = params.iter().filter(|param| !used(param)).map(|p| format!("(void){p};")).collect();
            if !unused.is_empty() {
                w.list("", &unused, " ", "");
            }
            body.iter().for_each(|line| w.line(line));
            w.close();
            w.blank();
        }
    }

    fn body(
        &self,
        callback: &Callback,
        p: &[String],
        names: &mut Names,
        language: Language,
        (in_driver, sharing): (bool, bool),
    ) -> Vec<String> {
        let number = |at: usize| format!("{}{}", if callback.params[at].0.ends_with('*') { "*" } else { "" }, p[at]);
        let product = |factors: &[usize]| {
            factors.iter().map(|&index| format!("(size_t){}", number(index))).collect::<Vec<_>>().join(" * ")
        };
        let give = |value: &str| match &callback.returns {
            Some(ty) => format!("return ({ty})({value});"),
            None => format!("(void)({value});"),
        };
        let zero = || match (&callback.returns, language) {
            (None, _) => Vec::new(),
            (Some(_), Language::Cxx) => vec!["return {};".to_owned()],
            (Some(ty), Language::C) => vec![format!("return ({ty}){{0}};")],
        };
        let jump = if in_driver { "longjmp(*fw_on_error(), 1);" } else { "longjmp(fw_on_error, 1);" };
        match &callback.does {
            Action::Read { buffer, length, reply }
            | Action::Write { buffer, length, reply }
            | Action::Store { buffer, length, reply } => {
                let (buffer, wanted, moved) = (&p[*buffer], product(length), names.fresh("moved"));
                let (mut lines, tried) =
                    (Vec::new(), format!("{wanted}{}", if self.fallible { " >> fw_fails()" } else { "" }));
                if matches!(callback.does, Action::Read { .. }) {
                    lines.push(format!("size_t {moved} = fw_read({buffer}, {tried});"));
                } else if matches!(callback.does, Action::Store { .. }) {
                    lines.push(format!("size_t {moved} = fw_write({buffer}, {tried});"));
                } else {
                    lines.push(format!("size_t {moved} = {tried};"));
                    lines.extend(sharing.then(|| format!("fw_wrote({buffer}, {moved});")));
                }
                let short = format!("{moved} < {wanted}");
                match (reply, &length[..]) {
                    (Acknowledgement::Count, [item, _]) => {
                        lines.push(give(&format!("{0} ? {moved} / {0} : 0", p[*item])))
                    }
                    (Acknowledgement::Count, _) => lines.push(give(&moved)),
                    (Acknowledgement::Status { ok, count: Some(count), .. }, _) => {
                        lines.push(format!("*{} = {moved};", p[*count]));
                        lines.push(give(&ok.to_string()));
                    }
                    (Acknowledgement::Status { ok, failed, .. }, _) => {
                        lines.push(give(&format!("{short} ? {failed} : {ok}")))
                    }
                    (Acknowledgement::JumpIfShort | Acknowledgement::ZerosIfShort, _) => {
                        if *reply == Acknowledgement::JumpIfShort {
                            lines.push(format!("if ({short}) {jump}"));
                        } else if matches!(callback.does, Action::Read { .. }) {
                            lines.push(format!(
                                "if ({short}) memset((char *){buffer} + {moved}, 0, {wanted} - {moved});"
                            ));
                        } else if !sharing || matches!(callback.does, Action::Store { .. }) {
                            lines.push(format!("(void){moved};"));
                        }
                        lines.extend(zero());
                    }
                }
                lines
            }
            Action::Chunk { out, returns_length } => {
                let chunk = names.fresh("chunk");
                let (data, size) = (format!("{chunk}.data"), format!("{chunk}.size"));
                let left = match returns_length {
                    true => format!("memcpy((void *){}, &{data}, sizeof {data});", p[*out]),
                    false => format!("*{} = {size};", p[*out]),
                };
                vec![format!("fw_bytes {chunk} = fw_chunk();"), left, give(if *returns_length { &size } else { &data })]
            }
            Action::File { does, reply } => {
                let yielded = match *does {
                    FileAction::Seek { offset, whence } => {
                        let whence = whence.map_or("SEEK_SET".to_owned(), |at| format!("(int){}", number(at)));
                        format!("fw_seek((int64_t){}, {whence})", number(offset))
                    }
                    FileAction::Skip { offset } => format!("fw_skip((int64_t){})", number(offset)),
                    FileAction::Tell => "fw_file.position".to_owned(),
                    FileAction::Size => "fw_file.content.size".to_owned(),
                    FileAction::End => "fw_file.position >= fw_file.content.size".to_owned(),
                    FileAction::Close => "0".to_owned(),
                };
                let Acknowledgement::Status { ok, failed, count } = reply else { return vec![give(&yielded)] };
                let value = names.fresh("value");
                let mut lines = vec![format!("int64_t {value} = (int64_t)({yielded});")];
                lines.extend(count.map(|count| format!("if ({value} >= 0) *{} = {value};", p[count])));
                lines.push(give(&format!("{value} < 0 ? {failed} : {ok}")));
                lines
            }
            // The hook may stand for `calloc`, and zeros do no harm if it does not.
            Action::Allocate { size } => vec![give(&format!("calloc(1, {})", product(size)))],
            Action::Reallocate { pointer, size } => {
                // Some libraries free through this hook, and NULL too.
                let (pointer, size) = (&p[*pointer], &p[*size]);
                vec![give(&format!("{pointer} || {size} ? realloc({pointer}, {size}) : NULL"))]
            }
            Action::Free { pointer } => [vec![format!("free((void *){});", p[*pointer])], zero()].concat(),
            Action::Jump => vec![jump.to_owned()],
            Action::Answer(answers) => match answers[..] {
                [] => zero(),
                [only] => vec![give(&only.to_string())],
                _ => vec![give(&self.answer(callback))],
            },
        }
    }
}

/// Defines a subclass where it is made, so that if it does not compile, only that call is left out.
pub fn subclass(w: &mut Writer, Subclass { name, base, methods }: &Subclass) {
    w.line(format!("struct {name} final : {base} {{"));
    for method in methods {
        let head = declare(&method.returns, &format!("{}({})", method.name, method.params.join(", ")));
        let body = method.answer.as_ref().map_or_else(String::new, |answer| format!(" return {answer}; "));
        w.line(format!("    {head}{} noexcept override {{{body}}}", if method.is_const { " const" } else { "" }));
    }
    w.line("};");
}
