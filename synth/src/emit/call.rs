//! The call itself: error jumps, exceptions, repetition, the status check, and what becomes of its results.

use super::args::{Scope, grouped};
use super::writer::{Writer, declare, identifiers};
use crate::plan::*;
use fuzzwright_analyzer::api::Language;

/// The statements that leave a call, which depend on what surrounds it.
pub struct Exits {
    pub failed: Vec<String>,
    pub fatal: Vec<String>,
}

impl Scope<'_> {
    /// Makes the call. Control passes the last statement only if it succeeded. Returns the variable with its result.
    ///
    /// `jumps` says whether the library may jump to the driver's own buffer.
    pub fn invoke(&mut self, w: &mut Writer, jumps: bool, exits: &Exits) -> String {
        let call = self.call;
        let escape = |exit: &[String]| [&["fw_failed(1);".to_owned()], exit].concat();
        let rounds = call.repeats.as_ref().map(|_| self.number(w, ROUNDS, &Number::rounds()));
        if call.fallible {
            let count = self.number(w, FAILING, &Number::failing());
            w.line(format!("int fw_wanted = (int){count};"));
            w.line("if (fw_wanted || fw_failing != -1) fw_failing = fw_wanted;");
        }
        if let Callee::Subclass(subclass) = &call.callee {
            super::callbacks::subclass(w, subclass);
        }
        self.disown(w, Handover::Always);
        if jumps {
            w.when("setjmp(*fw_on_error())", &escape(&exits.fatal));
        }
        if let Some((arg, expression)) = &call.jumps_inside {
            w.when(&format!("setjmp({})", expression.replace("{}", &grouped(self.value(arg)))), &escape(&exits.fatal));
        }
        let on_failure = if call.fatal { &exits.fatal } else { &exits.failed };
        let result = self.names.fresh("result");
        self.values.insert(RESULT, result.clone());
        let mut target = call.result.as_ref().map(|ty| declare(ty, &result));
        if let Some(declared) = target.as_mut().filter(|_| rounds.is_some() || self.language == Language::Cxx) {
            w.line(format!("{declared};"));
            declared.clone_from(&result);
        }
        let left = self.names.fresh("rounds");
        if let Some(rounds) = &rounds {
            w.open(format!("for (int64_t {left} = {rounds};;)"));
        }
        if call.fallible {
            w.line("fw_input.fallible = 1;");
        }
        if self.language == Language::Cxx {
            w.open("try");
            self.expression(w, target.as_deref());
            w.reopen("catch (...)");
            escape(on_failure).iter().for_each(|statement| w.line(statement));
            w.close();
        } else {
            self.expression(w, target.as_deref());
        }
        let left_behind = if w.silent { Vec::new() } else { self.notes_of_leftovers() };
        match self.failure(&result) {
            Some(failure) => {
                w.when(&format!("fw_failed({failure})"), &[left_behind, self.after_failure(on_failure)].concat())
            }
            None => w.line("fw_returned();"),
        }
        self.open_holders();
        self.restore_jumps(w);
        self.disown(w, Handover::OnSuccess);
        self.share_output(w, &result);
        self.release_data(w);
        if let Some(test) = &call.repeats {
            self.next_round(w, &format!("{result} {} {}", test.op.negated().symbol(), test.value), &left);
            w.close();
        }
        result
    }

    /// From now on, a smart pointer that the call has filled stands for its object.
    pub fn open_holders(&mut self) {
        for holder in self.call.args.iter().filter(|arg| matches!(arg.value, Value::Holder { .. })) {
            self.values.insert(&holder.name, format!("{}->get()", grouped(self.value(&holder.name))));
        }
    }

    fn expression(&self, w: &mut Writer, target: Option<&str>) {
        let ((head, args, tail), start) = (self.call_parts(), target.map_or_else(String::new, |it| format!("{it} = ")));
        w.list(&format!("{start}{head}"), &args, ", ", &format!("{tail};"));
    }

    /// The call as an expression: what comes before its arguments, those, and what comes after.
    pub fn call_parts(&self) -> (String, Vec<String>, String) {
        let (head, args) = self.head(&self.call.callee, self.call.args.iter().collect());
        let (before, after) = match self.call.product.as_ref().map(|product| &product.unwrap) {
            None | Some(Unwrap::Itself) => (String::new(), ""),
            Some(Unwrap::Address) => ("&".to_owned(), ""),
            Some(Unwrap::View(class)) => (format!("fw_own(new {class}("), "))"),
            Some(Unwrap::Boxed(class)) => (format!("new {class}("), ")"),
            Some(Unwrap::UniquePtr) => (String::new(), ".release()"),
            Some(Unwrap::SharedPtr(ty)) => (format!("fw_own(new {ty}("), "))->get()"),
        };
        (format!("{before}{head}"), args, format!("){after}"))
    }

    /// The condition under which the call has failed, if it can.
    pub fn failure(&self, result: &str) -> Option<String> {
        let null = self.call.product.as_ref().is_some_and(|product| !product.is_integer());
        let test = self.call.fails.as_ref().map(|test| format!("{result} {} {}", test.op.symbol(), test.value));
        // A struct that is filled from another object stays blank when there is nothing to fill it with.
        let fills = !self.call.objects().is_empty()
            && self.call.product.is_none()
            && !self.call.fatal
            && self.language == Language::C;
        let filled = self.call.args.iter().filter(|arg| fills && matches!(arg.value, Value::Initialized(_)));
        let blank = filled.map(|arg| format!("fw_is_blank({0}, sizeof *{0})", self.value(&arg.name)));
        let signs: Vec<_> = null.then(|| format!("!{result}")).into_iter().chain(test).chain(blank).collect();
        (!signs.is_empty()).then(|| signs.join(" || "))
    }

    /// After a success, the condition under which the inspected object may only be released, and that object.
    pub fn rejection(&self) -> Option<(String, String)> {
        let Inspection { of, by, passes } = self.call.inspection.as_ref()?;
        let (object, statement) = (self.value(of), self.release_now(by, self.value(of))?);
        let is_there = if by.is_integer() { String::new() } else { format!("{object} && ") };
        let (result, op) = (statement.trim_end_matches(';'), passes.op.negated().symbol());
        Some((format!("{is_there}{result} {op} {}", passes.value), untyped(by, object)))
    }

    /// The out-parameters that may hold the caller's memory after a failure, each with its release if that is known to be due.
    fn leftovers(&self) -> impl Iterator<Item = (&Arg, Option<String>)> {
        self.call.args.iter().filter_map(|arg| {
            let Value::Out(product) = &arg.value else { return None };
            let release = match product {
                Some(product) => {
                    Some(self.release_now(product, self.value(&arg.name)).filter(|_| !product.is_integer())?)
                }
                // Nothing is known of it, but it may turn out to be the caller's.
                None if arg.ty.ends_with('*') && identifiers(&arg.ty).all(|word| word != "const") => None,
                None => return None,
            };
            Some((arg, release.filter(|_| arg.survives_failure)))
        })
    }

    fn notes_of_leftovers(&self) -> Vec<String> {
        let unreleased = self.leftovers().filter(|(_, release)| release.is_none());
        unreleased.map(|(arg, _)| format!("fw_left(\"{}\", {});", arg.name, self.value(&arg.name))).collect()
    }

    /// Releases what a failed call left in its out-parameters, and then takes the `exit`.
    pub fn after_failure(&self, exit: &[String]) -> Vec<String> {
        let left =
            self.leftovers().filter_map(|(arg, release)| Some(format!("if ({}) {}", self.value(&arg.name), release?)));
        left.chain(exit.iter().cloned()).collect()
    }

    /// An initializer may have put back the library's own error handler.
    pub fn restore_jumps(&self, w: &mut Writer) {
        for arg in self.call.args.iter().filter(|arg| matches!(arg.value, Value::Initialized(_))) {
            for field in &arg.fields {
                if matches!(&field.value, Value::Callback(Callback { does: Action::Jump, .. })) {
                    self.assign(w, arg, field);
                }
            }
        }
    }

    /// Offers what the call wrote to the other drivers.
    fn share_output(&self, w: &mut Writer, result: &str) {
        for arg in self.call.all_args().into_iter().filter(|arg| arg.given_away.is_none()) {
            if let Some(size) = self.written(arg, result) {
                let block = self.block(&arg.name);
                w.note(format!("if ({size} <= {block}.size) fw_wrote({block}.data, {size});"));
            }
        }
        for (name, product) in self.call.products().into_iter().filter(|(_, product)| product.release.is_some()) {
            let (Made::Data { length, terminated }, value) = (&product.what, self.value(name)) else { continue };
            let size = match length {
                Some(length) => Some(format!("(size_t){}", self.value(length))),
                None => terminated.then(|| format!("strlen((const char *){value})")),
            };
            size.iter().for_each(|size| w.note(format!("if ({value}) fw_wrote({value}, {size});")));
        }
    }

    /// Releases the data that the call returned.
    pub fn release_data(&self, w: &mut Writer) {
        for (name, product) in self.call.products().into_iter().filter(|(_, product)| product.kind().is_none()) {
            let value = self.value(name);
            let mut statements = Vec::from_iter(self.release_now(product, value));
            if name == RESULT {
                statements.iter().for_each(|statement| w.line(statement));
            } else if !statements.is_empty() {
                statements.extend(self.call.repeats.as_ref().map(|_| format!("{value} = NULL;")));
                w.when(value, &statements);
            }
        }
    }

    fn disown(&self, w: &mut Writer, when: Handover) {
        for arg in self.call.all_args().into_iter().filter(|arg| arg.given_away == Some(when) && arg.object().is_none())
        {
            w.line(match arg.value {
                Value::File { form: FileForm::Descriptor, .. } => {
                    format!("fw_disown(fw_descriptor_item({}));", self.value(&arg.name))
                }
                _ => format!("fw_disown({});", self.value(&arg.name)),
            });
        }
    }

    fn release_now(&self, product: &Product, value: &str) -> Option<String> {
        release(product, value, product.context().map_or("NULL", |context| self.value(context)))
    }

    /// The argument that gives a block's length, and the struct that holds it if it is a field.
    fn length_of(&self, block: &Arg) -> Option<(&Arg, Option<&Arg>)> {
        let args = self.call.all_args();
        let length =
            *args.iter().find(|arg| matches!(&arg.value, Value::LengthOf { block: of, .. } if *of == block.name))?;
        Some((length, args.into_iter().find(|parent| parent.fields.contains(length))))
    }

    /// How many bytes the call says it wrote to a block.
    fn written(&self, block: &Arg, result: &str) -> Option<String> {
        let Value::Memory { extent: Extent::Capacity { element: 1, .. }, .. } = block.value else { return None };
        match self.length_of(block)? {
            (length, Some(parent)) if self.call.repeats.is_some() => {
                Some(format!("{}.size - (size_t){}", self.block(&block.name), self.place(parent, length)))
            }
            (length, None) if length.pass == Pass::Address => Some(format!("(size_t){}", self.value(&length.name))),
            (_, None) if self.call.result.is_some() && self.call.product.is_none() => Some(format!("(size_t){result}")),
            _ => None,
        }
    }

    /// Ends the loop, or makes fresh room for the next round.
    pub fn next_round(&self, w: &mut Writer, finished: &str, left: &str) {
        w.line(format!("if ({finished} || --{left} == 0) break;"));
        let blocks = self.call.all_args().into_iter().filter_map(|arg| match arg.value {
            Value::Memory { content, .. } => Some((arg, content == Content::Blank, self.length_of(arg)?)),
            _ => None,
        });
        let blocks: Vec<_> = blocks.collect();
        let idle = blocks.iter().filter_map(|(_, output, (length, parent))| {
            Some(format!("{} {} 0", self.place((*parent)?, length), if *output { "!=" } else { "==" }))
        });
        let idle: Vec<_> = idle.collect();
        if idle.len() > 1 {
            w.line(format!("if ({}) break;", idle.join(" && ")));
        }
        for (block, _, (length, parent)) in blocks.into_iter().filter(|(_, output, _)| *output) {
            match (parent, &length.value) {
                (Some(parent), _) => [block, length].into_iter().for_each(|field| self.assign(w, parent, field)),
                (None, Value::LengthOf { unit, .. }) if length.pass == Pass::Address => {
                    w.line(format!("{} = {};", self.value(&length.name), self.length(length, &block.name, *unit)));
                }
                (None, _) => {}
            }
        }
        for arg in self.call.advances.iter().filter_map(|name| self.call.arg(name)) {
            w.line(format!("{0} = ({1})({0} + 1);", self.value(&arg.name), arg.ty));
        }
        // This round may have used up what the next requires. Its products are kept if it is the last.
        self.guard(w, "break;");
        for (name, product) in self.call.made_objects() {
            let value = self.value(name);
            match (self.release_now(product, value), self.call.arg(name).map(|arg| &arg.value)) {
                (Some(statement), Some(Value::Out(_))) if !product.is_integer() => {
                    w.when(value, &[statement, format!("{value} = NULL;")]);
                }
                (Some(statement), _) => w.line(statement),
                (None, _) => {}
            }
        }
    }
}

/// The statement that releases an owned product. `object` is a variable of the product's type.
pub fn release(product: &Product, object: &str, context: &str) -> Option<String> {
    Some(match product.release.as_ref()? {
        Release::Free => format!("free((void *){object});"),
        Release::Delete => format!("delete {object};"),
        Release::Call { name, args, .. } => {
            let args = args.iter().map(|arg| match arg {
                ReleaseArg::Object { ty, by_address: false } if *ty == product.ty => object.to_owned(),
                ReleaseArg::Object { ty, by_address: false } => format!("({ty}){object}"),
                ReleaseArg::Object { ty, by_address: true } => format!("({ty})&{object}"),
                ReleaseArg::Context { ty, .. } => format!("({ty}){context}"),
                ReleaseArg::Fixed(expression) => expression.clone(),
            });
            format!("{name}({});", args.collect::<Vec<_>>().join(", "))
        }
    })
}

/// A handle as a `void *`.
pub fn untyped(product: &Product, value: &str) -> String {
    if product.is_integer() { format!("(void *)(intptr_t){value}") } else { value.to_owned() }
}
