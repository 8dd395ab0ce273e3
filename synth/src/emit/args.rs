//! The variables of one call, and the statements by which a driver builds them from its input.

use super::callbacks::Callbacks;
use super::writer::{Names, Writer, declare, integer, literals};
use crate::plan::*;
use fuzzwright_analyzer::api::Language;

use std::collections::BTreeMap;

/// The variables of one call.
pub struct Scope<'a> {
    pub call: &'a Call,
    pub language: Language,
    pub callbacks: &'a Callbacks<'a>,
    /// Whether sizes are worked out so that they cannot overflow.
    wary: bool,
    pub names: Names,
    /// For each argument, an expression of its `ty`.
    pub values: BTreeMap<&'a str, String>,
    /// For each block of memory, expressions for its start and for the size that the library is told.
    pub blocks: BTreeMap<&'a str, (String, String)>,
    /// In a plain program, the content of each array in a struct: its start, its size, and whether it is a string.
    pub arrays: BTreeMap<&'a str, (String, String, bool)>,
    /// The fields that are still to be set, each with its struct.
    unset: Vec<(&'a Arg, &'a Arg)>,
}

/// A call is skipped if one of its blocks would be larger than this many bytes.
const MAX_BLOCK: &str = "4 * FW_AMPLE";

impl<'a> Scope<'a> {
    pub fn new(call: &'a Call, language: Language, callbacks: &'a Callbacks<'a>, mut names: Names) -> Self {
        reserve_words(call, &mut names);
        let unset =
            call.all_args().into_iter().flat_map(|arg| arg.fields.iter().map(move |field| (arg, field))).collect();
        let (values, blocks, arrays) = Default::default();
        Self { call, language, callbacks, wary: true, names, values, blocks, arrays, unset }
    }

    pub fn plain(call: &'a Call, language: Language, callbacks: &'a Callbacks<'a>, names: Names, wary: bool) -> Self {
        Self { wary, ..Self::new(call, language, callbacks, names) }
    }

    pub fn value(&self, arg: &str) -> &str {
        self.values.get(arg).map_or("NULL", String::as_str)
    }

    /// A driver's `fw_bytes` variable for a block.
    pub fn block(&self, arg: &str) -> &str {
        self.blocks.get(arg).map_or("NULL", |(start, _)| start.trim_end_matches(".data"))
    }

    /// Converts a `void *`, which only C++ needs to be told.
    pub fn typed(&self, ty: &str, untyped: &str) -> String {
        if self.language == Language::C { untyped.to_owned() } else { format!("({ty}){untyped}") }
    }

    /// Declares a variable for the argument.
    pub fn bind(&mut self, w: &mut Writer, arg: &'a Arg, initial: &str) {
        let name = self.names.fresh(&arg.name);
        w.line(format!("{} = {initial};", declare(&arg.ty, &name)));
        self.values.insert(&arg.name, name);
    }

    /// Gives the argument this value, in a variable unless it is passed as it is.
    pub fn define(&mut self, w: &mut Writer, arg: &'a Arg, expression: String) {
        if arg.pass != Pass::Value {
            self.bind(w, arg, &expression);
        } else {
            self.values.insert(&arg.name, expression);
        }
    }

    /// Builds everything but the objects, which must be in `values` already. `skip` leaves the call out.
    pub fn build(&mut self, w: &mut Writer, skip: &str) {
        let args = self.call.all_args();
        for arg in &args {
            if let Value::Number(number) = &arg.value {
                self.scalar(w, arg, number);
            }
        }
        for group in self.stages() {
            group.iter().for_each(|arg| self.independent(w, arg, skip));
            for arg in &args {
                if self.is_due(arg) {
                    let chosen = self.chosen(w, arg);
                    self.dependent(w, arg, &chosen);
                }
            }
            self.fill_ready(w);
        }
        args.iter().for_each(|arg| self.widen(w, arg, skip));
        self.guard(w, skip);
        if let Some(Echo { arg, object, getter }) = &self.call.echo {
            let (own, ty) = (self.names.fresh(&format!("own_{arg}")), self.call.arg(arg).map_or("", |arg| &arg.ty));
            w.line(format!(
                "{} = fw_range(\"{ECHOES}\", 0, 0, 1) ? {getter}({}) : NULL;",
                declare(ty, &own),
                self.value(object)
            ));
            self.values.insert(arg, format!("{own} ? {own} : ({ty}){}", self.value(arg)));
        }
    }

    /// The arguments in two groups. A size may be worked out from structs and from other blocks, so those come first.
    pub fn stages(&self) -> [Vec<&'a Arg>; 2] {
        let sized = |arg: &&Arg| matches!(arg.value, Value::Memory { extent: Extent::Product(_), .. });
        let (late, early) = self.call.all_args().into_iter().partition(sized);
        [early, late]
    }

    /// Sets the fields whose values are there. Inner structs are filled before they are copied into outer ones.
    pub fn fill_ready(&mut self, w: &mut Writer) {
        let ready = self.unset.extract_if(.., |(_, field)| self.values.contains_key(field.name.as_str()));
        let mut ready: Vec<_> = ready.collect();
        ready.sort_by_key(|(_, field)| std::cmp::Reverse(field.name.matches('.').count()));
        // A struct that the program has just made is zero already.
        ready.retain(|(parent, field)| parent.object().is_some() || self.passed(field) != "0");
        ready.into_iter().for_each(|(parent, field)| self.assign(w, parent, field));
    }

    pub fn reads_file(&self) -> bool {
        self.call.all_args().iter().any(|arg| matches!(arg.value, Value::Callback(_)) && arg.content().is_some())
    }

    /// Moves an argument's content to a block with the room that it needs.
    fn widen(&mut self, w: &mut Writer, arg: &Arg, skip: &str) {
        let Some(room) = &arg.room else { return };
        let (size, block) = (self.names.fresh(&format!("{}_room", arg.name)), self.block(&arg.name).to_owned());
        w.line(format!("size_t {size} = (size_t){};", self.term(room)));
        let lacks =
            if matches!(arg.value, Value::Memory { extent: Extent::Terminated { .. }, .. }) { "<=" } else { "<" };
        w.when(&format!("{size} {lacks} {block}.size || {size} > {MAX_BLOCK}"), &[skip.to_owned()]);
        w.note(format!("{block}.key = fw_key(\"{}\");", arg.name));
        w.line(format!("if ({block}.data) {block}.data = fw_padded({block}, {size}).data;"));
    }

    /// Takes the `exit` unless every precondition holds.
    pub fn guard(&self, w: &mut Writer, exit: &str) {
        self.call.guards.iter().for_each(|guard| self.check(w, guard, exit));
    }

    pub fn check(&self, w: &mut Writer, guard: &Guard, exit: &str) {
        let side = |term: &Term| match (term, guard.unsigned) {
            (Term::Constant(value), _) if *value >= 0 => self.term(term),
            (_, true) => format!("(uint64_t){}", self.term(term)),
            (_, false) => format!("(int64_t){}", self.term(term)),
        };
        let broken = format!("{} {} {}", side(&guard.left), guard.op.negated().symbol(), side(&guard.right));
        w.when(&broken, &[exit.to_owned()]);
    }

    pub fn place(&self, parent: &Arg, field: &Arg) -> String {
        format!("{}->{}", grouped(self.value(&parent.name)), field.name.rsplit('.').next().unwrap_or_default())
    }

    pub fn assign(&self, w: &mut Writer, parent: &Arg, field: &Arg) {
        let place = self.place(parent, field);
        if let Some((start, size, terminated)) = self.arrays.get(field.name.as_str()) {
            let room = format!("sizeof {place}{}", if *terminated { " - 1" } else { "" });
            let copy = (size != "0").then(|| format!("memcpy({place}, {start}, {size} < {room} ? {size} : {room});"));
            return copy.into_iter().for_each(|line| w.line(line));
        }
        w.line(match field.value {
            Value::Array { terminated } => {
                let spare = if terminated { " - 1" } else { "" };
                format!("fw_fill({place}, sizeof {place}{spare}, {});", self.value(&field.name))
            }
            _ => format!("{place} = {};", self.passed(field)),
        });
    }

    /// The argument as it is written in the call.
    pub fn passed(&self, arg: &Arg) -> String {
        let value = self.value(&arg.name);
        let object = || value.strip_prefix('&').map_or_else(|| format!("*{value}"), str::to_owned);
        match &arg.pass {
            Pass::Value | Pass::Variadic => value.to_owned(),
            Pass::Address => format!("&{value}"),
            Pass::Dereferenced => object(),
            Pass::Moved => format!("std::move({})", object()),
            Pass::UniquePtr(ty) => format!("{ty}({value})"),
            Pass::SharedPtr(ty) => format!("{ty}({value}, [](const void *) {{}})"),
        }
    }

    pub fn term(&self, term: &Term) -> String {
        match term {
            Term::Constant(value) => integer(*value),
            Term::Arg(arg) => self.value(arg).to_owned(),
            Term::Field { arg, field } => format!("{}->{field}", grouped(self.value(arg))),
            Term::Call { callee, args } => {
                let (head, args) = self.head(callee, args.iter().filter_map(|arg| self.call.arg(arg)).collect());
                format!("{head}{})", args.join(", "))
            }
            Term::Arithmetic(left, operator, right) => {
                let (left, right) = (as_size(&self.term(left)), as_size(&self.term(right)));
                match operator {
                    _ if !self.wary => format!("({left} {} {right})", operator.symbol()),
                    Operator::Plus => format!("fw_plus({left}, {right})"),
                    Operator::Minus => format!("fw_minus({left}, {right})"),
                    Operator::Times => format!("fw_times({left}, {right})"),
                    Operator::Over => format!("fw_over({left}, {right})"),
                }
            }
        }
    }

    /// A call up to its opening parenthesis, and the arguments that follow.
    pub fn head(&self, callee: &Callee, mut args: Vec<&Arg>) -> (String, Vec<String>) {
        let head = match callee {
            Callee::Method(name) if !args.is_empty() => {
                format!("{}->{name}(", grouped(self.value(&args.remove(0).name)))
            }
            Callee::Function(name) | Callee::Method(name) => format!("{name}("),
            Callee::Constructor(class) => format!("new {class}("),
            Callee::Subclass(subclass) => format!("fw_own(new {}()", subclass.name),
            Callee::Field(name) => {
                format!(
                    "({}->{name}",
                    args.drain(..).next().map(|arg| grouped(self.value(&arg.name))).unwrap_or_default()
                )
            }
            Callee::Global(address) => format!("({address}"),
        };
        (head, args.into_iter().map(|arg| self.passed(arg)).collect())
    }

    fn scalar(&mut self, w: &mut Writer, arg: &'a Arg, number: &Number) {
        if w.silent && number.is_fixed() {
            let literal = grouped(&constant(number, number.default_bits(), &arg.ty));
            return self.bind(
                w,
                arg,
                &if self.language == Language::C { literal } else { format!("({}){literal}", arg.ty) },
            );
        }
        let name = self.names.fresh(&arg.name);
        let head = format!("{} = ({})", declare(&arg.ty, &name), arg.ty);
        if let Number::Flags { flags, default } = number {
            let flags: Vec<_> = flags.iter().map(|flag| flag.name.clone()).collect();
            w.list(&format!("{head}fw_flags(\"{}\", {default}, (int64_t)", arg.name), &flags, " | ", ");");
        } else {
            let decoded = self.number(w, &arg.name, number);
            w.line(format!("{head}{decoded};"));
        }
        self.values.insert(&arg.name, name);
    }

    /// An expression for the number that the input chooses.
    pub fn number(&mut self, w: &mut Writer, name: &str, number: &Number) -> String {
        match number {
            Number::Any { default, .. } => format!("fw_number(\"{name}\", {})", integer(*default)),
            Number::Range { min, max, default, .. } => {
                format!("fw_range(\"{name}\", {}, {}, {})", integer(*default), integer(*min), integer(*max))
            }
            Number::Flags { flags, default } => {
                format!("fw_flags(\"{name}\", {default}, {})", flags.iter().fold(0, |mask, flag| mask | flag.value))
            }
            Number::Real { range, default } => {
                let (min, max) = range.unwrap_or((1, 0));
                format!("fw_real(\"{name}\", {default}, {min}, {max})")
            }
            Number::Choice(choices) => {
                let table = self.names.fresh(&format!("{name}_choices"));
                let cast = if self.language == Language::Cxx { "(int64_t)" } else { "" };
                let items: Vec<_> = choices.iter().map(|choice| format!("{cast}{}", choice.name)).collect();
                w.list(&format!("static const int64_t {table}[] = {{"), &items, ", ", "};");
                format!("fw_choice(\"{name}\", {table}, {})", choices.len())
            }
        }
    }

    fn chosen(&mut self, w: &mut Writer, arg: &Arg) -> String {
        arg.number().map(|number| self.number(w, &arg.name, &number)).unwrap_or_default()
    }

    /// An expression for the bytes that the input gives an argument.
    fn content(&self, arg: &Arg) -> String {
        if let Value::Memory { extent: Extent::Mode(modes), .. } = &arg.value {
            return format!("fw_mode(\"{}\", {})", arg.name, literals(modes.join(" ").as_bytes()).join(" "));
        }
        let source = match arg.content().unwrap_or(Content::Blank) {
            Content::Blank => "fw_blank",
            Content::Argument => "fw_argument",
            Content::Document => "fw_document",
        };
        format!("{source}(\"{}\")", arg.name)
    }

    /// Builds an argument that takes nothing from the input.
    pub fn simple(&mut self, w: &mut Writer, arg: &'a Arg) {
        match &arg.value {
            Value::Fixed(expression) if self.language == Language::Cxx && !expression.starts_with('"') => {
                self.define(w, arg, format!("({}){}", arg.ty, grouped(expression)));
            }
            Value::Fixed(expression) => self.define(w, arg, expression.clone()),
            Value::Out(_) => self.bind(w, arg, if self.language == Language::C { "0" } else { "{}" }),
            Value::UserData => self.define(w, arg, self.typed(&arg.ty, "fw_user_data()")),
            _ => {}
        }
    }

    fn independent(&mut self, w: &mut Writer, arg: &'a Arg, skip: &str) {
        match &arg.value {
            Value::Memory { extent, or_null, .. } => self.memory(w, arg, extent, *or_null, skip),
            Value::Array { .. } => {
                let content = self.content(arg);
                self.values.insert(&arg.name, content);
            }
            Value::Struct | Value::Initialized(_) => {
                let (blank, name) = (self.content(arg), self.names.fresh(&arg.name));
                let block = self.typed(&arg.ty, &format!("fw_padded({blank}, sizeof *{name}).data"));
                w.line(format!("{} = {block};", declare(&arg.ty, &name)));
                self.values.insert(&arg.name, name);
            }
            Value::Callback(callback) => {
                if arg.content().is_some() {
                    let content = self.content(arg);
                    w.line(format!("fw_open_file({content});"));
                } else if matches!(callback.does, Action::Store { .. }) && !self.reads_file() {
                    w.line("fw_open_file(fw_view(NULL, 0));");
                }
                if arg.number().is_some() {
                    let answer = self.chosen(w, arg);
                    w.line(format!("{} = {answer};", self.callbacks.answer(callback)));
                }
                if let Some((name, number)) = arg.reentry() {
                    let which = self.number(w, &name, &number);
                    w.line(format!("{} = (int){which};", self.callbacks.reentry(callback)));
                }
                self.define(w, arg, self.callbacks.name(callback).to_owned());
            }
            Value::Commit { lender, object, .. } => {
                let (content, name) = (self.content(arg), self.names.fresh(&format!("{}_data", arg.name)));
                let length = format!("({}){name}.size", arg.ty);
                w.line(format!("fw_bytes {name} = {content};"));
                w.when(&format!("!fw_commit({lender}({}, {length}), {name})", self.value(object)), &[skip.to_owned()]);
                self.define(w, arg, length);
            }
            Value::JumpBuffer => self.define(w, arg, "fw_on_error()".to_owned()),
            Value::File { form, content } => {
                let path = match content {
                    Content::Blank => "fw_output_path()".to_owned(),
                    _ => format!("fw_path({})", self.content(arg)),
                };
                let initial = match form {
                    FileForm::Path => format!("({}){path}", arg.ty),
                    FileForm::Stream => format!("fw_stream({path})"),
                    FileForm::Descriptor => format!("fw_descriptor({path})"),
                };
                self.bind(w, arg, &initial);
            }
            Value::Class { class, from, .. } => self.class(w, arg, class, from),
            Value::Holder { class, .. } => self.class(w, arg, class, &ClassFrom::Nothing),
            _ => self.simple(w, arg),
        }
    }

    fn memory(&mut self, w: &mut Writer, arg: &'a Arg, extent: &Extent, or_null: bool, skip: &str) {
        let (name, mut content) = (self.names.fresh(&arg.name), self.content(arg));
        if or_null {
            w.line(format!("fw_bytes {name} = {content};"));
            content.clone_from(&name);
        }
        let block = match extent {
            Extent::Exact { element: 1, most } if *most >= u64::from(i32::MAX as u32) => {
                let lent = arg.ty.starts_with("const ") && arg.given_away.is_none();
                match lent && arg.content() == Some(Content::Document) {
                    true => format!("fw_constant({content})"),
                    false => format!("fw_buffer({content})"),
                }
            }
            Extent::Exact { element, most } => format!("fw_array({content}, {element}, {most})"),
            Extent::Terminated { width } => format!("fw_string({content}, {width})"),
            Extent::Mode(_) => format!("fw_string({content}, 1)"),
            Extent::Strings => format!("fw_strings({content})"),
            Extent::Capacity { element: 1, .. } => format!("fw_padded({content}, (size_t){})", self.chosen(w, arg)),
            Extent::Capacity { element, .. } => {
                format!("fw_padded({content}, {element} * (size_t){})", self.chosen(w, arg))
            }
            Extent::Product(terms) => {
                if let [Term::Constant(size)] = terms[..] {
                    format!("fw_padded({content}, {size})")
                } else {
                    let factors = terms.iter().map(|term| format!("(size_t){}", self.term(term)));
                    let size = factors.reduce(|a, b| format!("fw_times({a}, {b})")).unwrap_or_default();
                    let name = self.names.fresh(&format!("{}_size", arg.name));
                    w.line(format!("size_t {name} = {size};"));
                    w.when(&format!("{name} > {MAX_BLOCK}"), &[skip.to_owned()]);
                    format!("fw_padded({content}, {name})")
                }
            }
            Extent::Ample => format!("fw_ample({content})"),
            Extent::Rows => format!("fw_rows({content})"),
        };
        w.line(match or_null {
            true => format!("{name} = {name}.size ? {block} : fw_view(NULL, 0);"),
            false => format!("fw_bytes {name} = {block};"),
        });
        self.define(w, arg, self.typed(&arg.ty, &format!("{name}.data")));
        self.blocks.insert(&arg.name, (format!("{name}.data"), format!("{name}.size")));
    }

    fn class(&mut self, w: &mut Writer, arg: &'a Arg, class: &str, from: &ClassFrom) {
        let mut block = |make: &dyn Fn(&str) -> String| {
            let (content, name) = (self.content(arg), self.names.fresh(&format!("{}_data", arg.name)));
            w.line(format!("fw_bytes {name} = {};", make(&content)));
            name
        };
        let characters = |name: String| format!("(const char *){name}.data, {name}.size");
        let args = match from {
            ClassFrom::Nothing => String::new(),
            ClassFrom::Characters => characters(block(&|content| format!("fw_buffer({content})"))),
            ClassFrom::String => {
                format!("std::string({})", characters(block(&|content| format!("fw_buffer({content})"))))
            }
            ClassFrom::Elements(ty) => {
                let name = block(&|content| format!("fw_array({content}, sizeof({ty}), SIZE_MAX)"));
                format!("({ty} *){name}.data, ({ty} *){name}.data + {name}.size / sizeof({ty})")
            }
            ClassFrom::Lines => {
                let name = block(&|content| format!("fw_strings({content})"));
                format!("(char **){name}.data, (char **){name}.data + {name}.size")
            }
        };
        self.bind(w, arg, &format!("fw_own(new {class}({args}))"));
    }

    /// The size of a block in the units of an argument that gives its length.
    pub fn length(&self, arg: &Arg, block: &str, unit: u64) -> String {
        let size = self.blocks.get(block).map_or("0", |(_, size)| size);
        match (size.parse::<u64>(), unit) {
            (Ok(size), _) if self.language == Language::C && arg.pass != Pass::Variadic => (size / unit).to_string(),
            (_, 1) if arg.ty == "size_t" && !size.starts_with(char::is_numeric) => size.to_owned(),
            (_, 1) => format!("({}){}", arg.ty, grouped(size)),
            _ => format!("({})({size} / {unit})", arg.ty),
        }
    }

    /// Whether the argument follows from a block that is there, and has yet to be built.
    pub fn is_due(&self, arg: &Arg) -> bool {
        arg.value.block().is_some_and(|block| self.blocks.contains_key(block)) && !self.values.contains_key(&*arg.name)
    }

    /// Builds such an argument. `chosen` is its offset, if it has one.
    pub fn dependent(&mut self, w: &mut Writer, arg: &'a Arg, chosen: &str) {
        let Some((block, (start, size))) = arg.value.block().and_then(|block| self.blocks.get_key_value(block)) else {
            return;
        };
        let size = grouped(size);
        let expression = match &arg.value {
            Value::LengthOf { unit, .. } => self.length(arg, block, *unit),
            Value::OffsetIn { .. } if chosen == "0" => format!("({})0", arg.ty),
            Value::OffsetIn { unit, .. } => {
                let count = if *unit == 1 { size } else { format!("{size} / {unit}") };
                return self.bind(w, arg, &format!("({})((size_t){chosen} % ({count} + 1))", arg.ty));
            }
            Value::Inside(_) => {
                let offset = format!("(size_t){chosen} % ({size} + !{size})");
                return self.bind(w, arg, &format!("({})((char *){start} + {offset})", arg.ty));
            }
            _ => format!("({})((char *){start} + {size})", arg.ty),
        };
        self.define(w, arg, expression);
    }
}

/// Keeps variables from hiding the types, constants and functions that the call names.
pub fn reserve_words(call: &Call, names: &mut Names) {
    names.reserve(call.callee.name());
    names.reserve(call.result.as_deref().unwrap_or_default());
    for arg in call.all_args() {
        names.reserve(&arg.ty);
        match &arg.value {
            Value::Fixed(expression) | Value::Commit { lender: expression, .. } => names.reserve(expression),
            Value::Number(Number::Choice(constants) | Number::Flags { flags: constants, .. }) => {
                constants.iter().for_each(|constant| names.reserve(&constant.name));
            }
            _ => {}
        }
    }
    call.terms().into_iter().flat_map(Term::callees).for_each(|callee| names.reserve(callee.name()));
    call.echo.iter().for_each(|echo| names.reserve(&echo.getter));
    call.inspection.iter().for_each(|inspection| names.reserve(inspection.function().0));
    for (_, product) in call.products() {
        if let Some(Release::Call { name, .. }) = &product.release {
            names.reserve(name);
        }
    }
}

/// A term as a `size_t`, which the result of arithmetic is already.
pub fn as_size(term: &str) -> String {
    if term.starts_with("((size_t)") || term.starts_with("fw_") { term.to_owned() } else { format!("(size_t){term}") }
}

/// The expression, in parentheses unless it is a single word.
pub fn grouped(expression: &str) -> String {
    let simple = expression.chars().all(|c| c.is_alphanumeric() || "_:.".contains(c));
    if simple { expression.to_owned() } else { format!("({expression})") }
}

/// A number as a person would write it.
pub fn constant(number: &Number, value: i64, ty: &str) -> String {
    match number {
        Number::Choice(choices) => {
            choices.iter().find(|choice| choice.value == value).map_or_else(|| integer(value), |c| c.name.clone())
        }
        Number::Flags { flags, .. } => {
            let (mut left, mut names) = (value, Vec::new());
            for flag in flags.iter().filter(|flag| flag.value != 0) {
                if left & flag.value == flag.value {
                    names.push(flag.name.clone());
                    left &= !flag.value;
                }
            }
            if left != 0 || names.is_empty() {
                names.push(integer(left));
            }
            names.join(" | ")
        }
        Number::Real { .. } => match f64::from_bits(value as u64) {
            real if real.is_nan() => "__builtin_nan(\"\")".to_owned(),
            real if real.is_infinite() => format!("{}__builtin_inf()", if real < 0.0 { "-" } else { "" }),
            real => format!("{real:?}"),
        },
        Number::Any { .. } if ty == "int" => integer((value as i32).into()),
        Number::Any { .. } if !(0..128).contains(&value) => format!("({ty}){}", integer(value)),
        Number::Any { .. } | Number::Range { .. } => integer(value),
    }
}
