//! A call's arguments as constants, or as the fuzzer's own bytes.

use super::Teller;
use crate::emit::args::{as_size, constant, grouped};
use crate::emit::writer::{declare, integer, literals};
use crate::plan::*;
use fuzzwright_analyzer::api::Language;
use fuzzwright_wire::input::arg_key;

/// As in the driver header.
const AMPLE: usize = 1 << 20;
const ROWS: usize = 1024;
const MAX_LINES: usize = 8;
/// A string that is longer than this gets a line of its own.
const SHORT: usize = 50;

/// Expressions for some bytes and for their number.
#[derive(Clone)]
pub(super) struct Span {
    start: String,
    size: String,
}

fn known(size: &str) -> Option<usize> {
    size.parse().ok()
}

fn least(a: &str, b: &str) -> String {
    match (known(a), known(b)) {
        (Some(a), Some(b)) => a.min(b).to_string(),
        _ if a == b => a.to_owned(),
        _ => format!("{a} < {b} ? {a} : {b}"),
    }
}

/// An expression for a heap block of `size` bytes that starts with the first `used` of some content, and is zero after.
fn allocation(start: &str, used: &str, size: &str) -> String {
    match used {
        "0" if size == "0" => "malloc(0)".to_owned(),
        "0" => format!("calloc(1, {size})"),
        _ if used == size => format!("memcpy(malloc({size}), {start}, {size})"),
        _ => format!("memcpy(calloc(1, {size}), {start}, {used})"),
    }
}

impl<'a> Teller<'_, 'a> {
    pub(super) fn build(&mut self) {
        let (call, step, slots) = (self.told.call, self.told.step, self.program.slots);
        for (arg, _) in call.objects() {
            let (slot, handover) = (step.uses.get(&arg.name), arg.handover());
            self.handed.extend(handover.zip(slot).map(|(when, slot)| (when, slots.clear(*slot))));
            match handover {
                Some(Handover::Always) => self.scope.bind(&mut self.w, arg, &slots.passed(slot, arg)),
                _ => self.scope.define(&mut self.w, arg, slots.passed(slot, arg)),
            }
        }
        let args = call.all_args();
        for arg in &args {
            if let Value::Number(number) = &arg.value {
                self.scalar(arg, number);
            }
        }
        for group in self.scope.stages() {
            group.iter().for_each(|arg| self.independent(arg));
            args.iter().for_each(|arg| self.dependent(arg));
            self.scope.fill_ready(&mut self.w);
        }
        for (arg, Span { start, size: mut used }, needed) in std::mem::take(&mut self.roomy) {
            let room = self.size(arg, arg.room.as_slice());
            match self.program.fuzzed {
                true => self.w.line(format!("if ({room} < {needed}) {}", self.exit)),
                false => used = least(&used, &room),
            }
            self.w.line(format!("{} = {};", self.scope.block(&arg.name), allocation(&start, &used, &room)));
        }
        // The others held when the values were seen. The fault may lie in a test that the library answers.
        let is_open = |guard: &&Guard| {
            let varies = |name: &&String| known(self.scope.value(name)).is_none() && self.program.fuzzed;
            [&guard.left, &guard.right].iter().any(|term| !term.callees().is_empty() || term.args().iter().any(varies))
        };
        for guard in call.guards.iter().filter(is_open).collect::<Vec<_>>() {
            self.scope.check(&mut self.w, guard, &self.exit);
        }
    }

    fn is_cxx(&self) -> bool {
        self.program.language == Language::Cxx
    }

    /// The number's value, or the pick among its values. `spell` writes one.
    fn pick(&mut self, name: &str, ty: &str, number: &Number, spell: &dyn Fn(i64) -> String) -> String {
        let key = arg_key(name);
        let mut values = self.told.varied.get(&key).cloned().unwrap_or_default();
        values.extend(values.is_empty().then(|| self.told.operands.number(key).unwrap_or(number.default_bits())));
        values.iter_mut().filter(|value| !number.allows(**value)).for_each(|value| *value = number.default_bits());
        if values.iter().all(|value| *value == values[0]) {
            return spell(values[0]);
        }
        let table = self.scope.names.fresh(&format!("{name}_choices"));
        let head = format!("static const {}[] = {{", declare(ty.trim_start_matches("const "), &table));
        self.program.top.list(&head, &values.into_iter().map(spell).collect::<Vec<_>>(), ", ", "};");
        format!("{table}[{}]", self.told.choice)
    }

    pub(super) fn count(&mut self, name: &str, number: &Number) -> String {
        self.pick(name, "int", number, &integer)
    }

    fn chosen(&mut self, arg: &Arg) -> String {
        arg.number().map(|number| self.count(&arg.name, &number)).unwrap_or_default()
    }

    fn scalar(&mut self, arg: &'a Arg, number: &Number) {
        let casts = (self.is_cxx() || arg.pass == Pass::Variadic) && arg.ty != "int";
        let spell = |value| match constant(number, value, &arg.ty) {
            _ if arg.ty == "bool" && casts => (value != 0).to_string(),
            literal if casts && !literal.starts_with('(') => format!("({}){}", arg.ty, grouped(&literal)),
            literal => literal,
        };
        let value = self.pick(&arg.name, &arg.ty, number, &spell);
        let is_measured = self.told.call.terms().iter().any(|term| term.args().contains(&&arg.name));
        let is_plain = value.chars().all(|c| c.is_alphanumeric() || c == '_');
        if self.told.call.advances.contains(&arg.name) || (is_measured && !is_plain) || arg.pass == Pass::Address {
            self.scope.bind(&mut self.w, arg, &value);
        } else {
            self.scope.values.insert(&arg.name, value);
        }
    }

    fn is_fuzzed(&self, arg: &Arg) -> bool {
        self.program.fuzzed && arg.content() == Some(Content::Document)
    }

    fn bytes(&self, arg: &Arg) -> Vec<u8> {
        let given = self.told.operands.bytes(arg.key()).filter(|_| arg.carries_data()).unwrap_or_default();
        match &arg.value {
            Value::Memory { extent: Extent::Mode(modes), .. } if given.is_empty() => {
                modes.first().map(|mode| mode.as_bytes().to_vec()).unwrap_or_default()
            }
            _ => given.to_vec(),
        }
    }

    fn literal(&mut self, name: &str, bytes: &[u8]) -> Span {
        let start = match (&literals(bytes)[..], self.program.literals.get(bytes)) {
            ([short], _) if short.len() < SHORT => short.clone(),
            (_, Some(declared)) => declared.clone(),
            (pieces, None) => {
                let name = self.scope.names.fresh(&format!("{name}_bytes"));
                self.program.top.list(&format!("static const char {name}[] = "), pieces, " ", ";");
                self.program.literals.insert(bytes.to_vec(), name.clone());
                name
            }
        };
        Span { start, size: bytes.len().to_string() }
    }

    fn content(&mut self, arg: &Arg) -> Span {
        match self.is_fuzzed(arg) {
            true => Span { start: "data".to_owned(), size: "size".to_owned() },
            false => self.literal(&arg.name, &self.bytes(arg)),
        }
    }

    /// Declares something that is released at the end, and returns its name. `{}` in `release` stands for it.
    fn own(
        &mut self,
        wanted: &str,
        ty: &str,
        initial: &str,
        release: &str,
        late: bool,
        given: Option<Handover>,
    ) -> String {
        let name = self.scope.names.fresh(wanted);
        let none = if ty == "int" { "-1" } else { "NULL" };
        let changes = self.program.jumps && (late || given.is_some() || initial == "NULL");
        let declared = declare(ty, &format!("{}{name}", if changes { "volatile " } else { "" }));
        let initial = initial.replace("sizeof *{}", &format!("sizeof *{name}"));
        self.program.top.line(format!("{declared} = {};", if late { none } else { &initial }));
        if late {
            self.w.line(format!("{name} = {initial};"));
        }
        self.program.releases.push(release.replace("{}", &name));
        self.handed.extend(given.map(|when| (when, format!("{name} = {none};"))));
        name
    }

    fn block(&mut self, wanted: &str, allocation: &str) -> String {
        self.own(wanted, "void *", allocation, "free({});", false, None)
    }

    /// Gives an argument a value that the program holds in a variable, which may be cleared before the call.
    fn lend(&mut self, arg: &'a Arg, value: String) {
        match arg.given_away {
            Some(Handover::Always) => self.scope.bind(&mut self.w, arg, &value),
            _ => self.scope.define(&mut self.w, arg, value),
        }
    }

    fn independent(&mut self, arg: &'a Arg) {
        let echo = self.told.call.echo.as_ref().filter(|_| self.told.operands.echoes());
        match &arg.value {
            Value::Memory { extent, or_null, .. } if let Some(echo) = echo.filter(|echo| echo.arg == arg.name) => {
                self.memory(arg, extent, *or_null);
                let own = format!("{}({})", echo.getter, self.scope.value(&echo.object));
                self.scope
                    .values
                    .insert(&arg.name, format!("{own} ? {own} : ({}){}", arg.ty, self.scope.value(&arg.name)));
            }
            Value::Memory { extent, or_null, .. } => self.memory(arg, extent, *or_null),
            Value::Array { terminated } => {
                let Span { start, size } = self.content(arg);
                self.scope.arrays.insert(&arg.name, (start.clone(), size, *terminated));
                self.scope.values.insert(&arg.name, start);
            }
            Value::Struct | Value::Initialized(_) => {
                let initial = self.scope.typed(&arg.ty, "calloc(1, sizeof *{})");
                let release = if arg.ty.contains("const") { "free((void *){});" } else { "free({});" };
                let name = self.own(&arg.name, &arg.ty, &initial, release, false, arg.given_away);
                match arg.given_away {
                    Some(_) => self.scope.bind(&mut self.w, arg, &name),
                    None => drop(self.scope.values.insert(&arg.name, name)),
                }
            }
            Value::Callback(callback) => self.callback(arg, callback),
            Value::Commit { lender, object, .. } => {
                let (Span { start, size }, room) = (self.content(arg), self.scope.names.fresh("room"));
                self.w.line(format!("void *{room} = {lender}({}, ({}){size});", self.scope.value(object), arg.ty));
                self.w.line(format!("if (!{room}) {}", self.exit));
                self.w.line(format!("memcpy({room}, {start}, {size});"));
                self.scope.define(&mut self.w, arg, format!("({}){size}", arg.ty));
            }
            Value::JumpBuffer => self.scope.define(&mut self.w, arg, "&fw_on_error".to_owned()),
            Value::File { form, .. } => self.file(arg, *form),
            Value::Class { class, from, .. } => self.class(arg, class, from),
            Value::Holder { class, .. } => self.class(arg, class, &ClassFrom::Nothing),
            _ => self.scope.simple(&mut self.w, arg),
        }
    }

    fn callback(&mut self, arg: &'a Arg, callback: &Callback) {
        let opened = match (arg.content(), &callback.does) {
            (Some(_), does) => {
                let Span { mut start, size } = self.content(arg);
                // The library reads a chunk where it lies, and a literal has a byte to spare.
                if matches!(does, Action::Chunk { .. }) && !self.is_fuzzed(arg) {
                    start = self.block("chunk", &allocation(&start, &size, &size));
                }
                Some(format!("fw_open_file({start}, {size});"))
            }
            (None, Action::Store { .. }) if !self.scope.reads_file() => Some("fw_open_file(NULL, 0);".to_owned()),
            (None, _) => None,
        };
        opened.into_iter().for_each(|line| self.w.line(line));
        let callbacks = self.program.callbacks;
        if arg.number().is_some() {
            let answer = self.chosen(arg);
            self.w.line(format!("{} = {answer};", callbacks.answer(callback)));
        }
        if let Some((name, number)) = arg.reentry() {
            let which = self.count(&name, &number);
            self.w.line(format!("{} = {which};", callbacks.reentry(callback)));
        }
        self.scope.define(&mut self.w, arg, callbacks.name(callback).to_owned());
    }

    fn file(&mut self, arg: &'a Arg, form: FileForm) {
        let Span { start, size } = self.content(arg);
        let (initial, release) = (format!("fw_temporary_file({start}, {size})"), "if ({}) unlink({}), free({});");
        let (given, is_path) = (arg.given_away, form == FileForm::Path);
        let release = if is_path && given.is_some() { release } else { "unlink({}), free({});" };
        let path = self.own("path", "char *", &initial, release, false, given.filter(|_| is_path));
        let value = match form {
            FileForm::Path if arg.ty.ends_with("char *") && !arg.ty.contains("signed") => path,
            FileForm::Path => format!("({}){path}", arg.ty),
            FileForm::Stream => {
                self.own("file", "FILE *", &format!("fopen({path}, \"r+b\")"), "if ({}) fclose({});", false, given)
            }
            FileForm::Descriptor => {
                self.own("fd", "int", &format!("open({path}, O_RDWR)"), "if ({} >= 0) close({});", false, given)
            }
        };
        self.lend(arg, value);
    }

    /// The content as a string of characters of this width, and the size of that.
    fn text(&mut self, arg: &Arg, width: usize) -> Span {
        if self.is_fuzzed(arg) {
            let size = if width == 1 { "size".to_owned() } else { format!("size / {width} * {width}") };
            return Span { start: "data".to_owned(), size };
        }
        let bytes = self.bytes(arg);
        let count = bytes.chunks_exact(width).take_while(|character| character.iter().any(|byte| *byte != 0)).count();
        self.literal(&arg.name, &bytes[..count * width])
    }

    /// An array of the content's lines that ends with NULL, and their number.
    fn lines(&mut self, arg: &Arg) -> Span {
        let (bytes, mut items) = (self.bytes(arg), Vec::new());
        if self.is_fuzzed(arg) {
            items.push(self.block("line", &allocation("data", "size", "size + 1")));
        }
        for line in bytes.split_inclusive(|byte| *byte == b'\n').take(MAX_LINES) {
            let line = line.split(|byte| matches!(byte, 0 | b'\n')).next().unwrap_or_default();
            let (Span { start, .. }, size) = (self.literal("line", line), (line.len() + 1).to_string());
            items.push(self.block("line", &allocation(&start, &size, &size)));
        }
        let (start, size) = (self.scope.names.fresh(&format!("{}_lines", arg.name)), items.len().to_string());
        items.push("NULL".to_owned());
        self.program.top.list(&format!("void *{start}[] = {{"), &items, ", ", "};");
        Span { start, size }
    }

    /// The content, the size of the block that holds it, and the size that the library is told.
    fn measure(&mut self, arg: &Arg, extent: &Extent) -> (Span, String, String) {
        match extent {
            Extent::Exact { element, most } if !self.is_fuzzed(arg) => {
                let bytes = self.bytes(arg);
                let size = ((bytes.len() as u64 / element).min(*most) * element) as usize;
                let used = bytes[..size].iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
                let used = if size - used > SHORT / 2 { used } else { size };
                (self.literal(&arg.name, &bytes[..used]), size.to_string(), size.to_string())
            }
            Extent::Exact { element, most } => {
                let (mut content, most) = (self.content(arg), most.saturating_mul(*element));
                content.size = match element {
                    _ if most < AMPLE as u64 => format!("(size < {most} ? size / {element} * {element} : {most})"),
                    1 => content.size,
                    _ => format!("size / {element} * {element}"),
                };
                (content.clone(), content.size.clone(), content.size)
            }
            Extent::Terminated { .. } | Extent::Mode(_) => {
                let width = if let Extent::Terminated { width } = extent { *width as usize } else { 1 };
                let content = self.text(arg, width);
                let block =
                    known(&content.size).map_or(format!("{} + {width}", content.size), |n| (n + width).to_string());
                (content.clone(), block, content.size)
            }
            Extent::Strings => {
                let Span { start, size: count } = self.lines(arg);
                let size = format!("sizeof {start}");
                (Span { start, size: size.clone() }, size, count)
            }
            Extent::Capacity { element, .. } => {
                let count = self.chosen(arg);
                let size = known(&count)
                    .map_or(format!("{element} * (size_t){count}"), |n| (n * *element as usize).to_string());
                (self.content(arg), size.clone(), size)
            }
            Extent::Product(terms) => {
                let size = self.size(arg, terms);
                (self.content(arg), size.clone(), size)
            }
            Extent::Ample => {
                let mut content = self.content(arg);
                content.size = least(&content.size, &(AMPLE / 2).to_string());
                (content.clone(), "1 << 20".to_owned(), grouped(&content.size))
            }
            Extent::Rows => {
                let (Span { start, size }, rows) = (self.content(arg), self.scope.names.fresh("rows"));
                let row = self.block("row", &allocation(&start, &least(&size, &(AMPLE / 2).to_string()), "1 << 20"));
                self.program.top.line(format!("void *{rows}[{ROWS}];"));
                self.program.top.line(format!("for (int i = 0; i < {ROWS}; i++) {rows}[i] = {row};"));
                let size = format!("sizeof {rows}");
                (Span { start: rows, size: size.clone() }, size.clone(), size)
            }
        }
    }

    /// The product of some terms: a constant, or else a variable whose value has been capped.
    fn size(&mut self, arg: &Arg, terms: &[Term]) -> String {
        let factors: Vec<_> = terms.iter().map(|term| self.scope.term(term)).collect();
        if let Some(size) = factors.iter().try_fold(1_usize, |size, factor| size.checked_mul(known(factor)?)) {
            return size.to_string();
        }
        let (factors, name) = (factors.into_iter().filter(|factor| factor != "1"), format!("{}_size", arg.name));
        let name = self.scope.names.fresh(&name);
        let product = factors.map(|factor| as_size(&factor)).reduce(|a, b| match self.program.fuzzed {
            true => format!("fw_times({a}, {b})"),
            false => format!("{a} * {b}"),
        });
        self.w.line(format!("size_t {name} = {};", product.unwrap_or_default()));
        if self.program.fuzzed {
            self.w.line(format!("if ({name} > 4 << 20) {}", self.exit));
        }
        name
    }

    fn memory(&mut self, arg: &'a Arg, extent: &Extent, or_null: bool) {
        if or_null && !self.is_fuzzed(arg) && self.bytes(arg).is_empty() {
            self.scope.blocks.insert(&arg.name, ("NULL".to_owned(), "0".to_owned()));
            let null = if self.is_cxx() { format!("({})nullptr", arg.ty) } else { "NULL".to_owned() };
            return self.scope.define(&mut self.w, arg, null);
        }
        let (Span { start, size: given }, size, mut told) = self.measure(arg, extent);
        let is_text = matches!(extent, Extent::Terminated { width: 1 } | Extent::Mode(_));
        let is_lent = arg.ty.starts_with("const ") && arg.given_away.is_none() && arg.room.is_none();
        // Only the heap shows the sanitizer where a string ends, which matters for the call that fails.
        let is_constant = is_text && !self.is_fuzzed(arg) && (self.program.fuzzed || !self.told.is_last);
        if is_lent && (is_constant || (start == "data" && size == "size")) {
            let natural: &[&str] =
                if is_constant { &["const char *"] } else { &["const uint8_t *", "const unsigned char *"] };
            let fits = natural.contains(&arg.ty.as_str()) || (arg.ty == "const void *" && !self.is_cxx());
            self.scope.blocks.insert(&arg.name, (start.clone(), told));
            return self.scope.define(&mut self.w, arg, if fits { start } else { format!("({}){start}", arg.ty) });
        }
        let is_padded = matches!(extent, Extent::Capacity { .. } | Extent::Product(_));
        let mut used = if given == "0" || !is_padded { given } else { least(&given, &size) };
        if is_text && known(&used).is_some() {
            used.clone_from(&size);
        }
        let late = known(&size).is_none() && matches!(extent, Extent::Product(_));
        let initial = if arg.room.is_some() { "NULL".to_owned() } else { allocation(&start, &used, &size) };
        let name = self.own(&arg.name, "void *", &initial, "free({});", late, arg.given_away);
        if arg.room.is_some() {
            self.roomy.push((arg, Span { start, size: used }, size));
        }
        if is_text && self.is_fuzzed(arg) && arg.room.is_none() {
            told = format!("strlen((char *){name})");
        }
        let converts = !self.is_cxx() && arg.pass != Pass::Variadic && !self.is_in_term(arg);
        self.lend(arg, if converts { name.clone() } else { format!("({}){name}", arg.ty) });
        self.scope.blocks.insert(&arg.name, (name, told));
    }

    /// Whether a macro may look inside the argument.
    fn is_in_term(&self, arg: &Arg) -> bool {
        self.told.call.terms().iter().any(|term| term.args().contains(&&arg.name)) || !arg.fields.is_empty()
    }

    fn class(&mut self, arg: &'a Arg, class: &str, from: &ClassFrom) {
        let characters = |Span { start, size }: Span| match start.as_str() {
            "data" => format!("(const char *)data, {size}"),
            _ => format!("{start}, {size}"),
        };
        let args = match from {
            ClassFrom::Nothing => "{}".to_owned(),
            ClassFrom::String => format!("(std::string({}))", characters(self.content(arg))),
            ClassFrom::Characters
                if self.is_fuzzed(arg) || class == "std::string" || class.contains("basic_string<") =>
            {
                format!("({})", characters(self.content(arg)))
            }
            ClassFrom::Characters => {
                let Span { start, size } = self.content(arg);
                format!("((const char *){}, {size})", self.block("characters", &allocation(&start, &size, &size)))
            }
            ClassFrom::Elements(ty) => {
                let Span { start, size } = self.content(arg);
                let block = self.block("elements", &allocation(&start, &size, &size));
                format!("(({ty} *){block}, ({ty} *){block} + {size} / sizeof({ty}))")
            }
            ClassFrom::Lines => {
                let Span { start, size } = self.lines(arg);
                format!("((char **){start}, (char **){start} + {size})")
            }
        };
        let name = self.scope.names.fresh(&arg.name);
        self.program.top.line(format!("{class} {name}{args};"));
        match arg.pass {
            Pass::Address => self.scope.bind(&mut self.w, arg, &format!("&{name}")),
            _ => drop(self.scope.values.insert(&arg.name, format!("&{name}"))),
        }
    }

    /// Builds an argument that follows from a block, once the block is there.
    fn dependent(&mut self, arg: &'a Arg) {
        if self.scope.is_due(arg) {
            let chosen = self.chosen(arg);
            self.scope.dependent(&mut self.w, arg, &chosen);
        }
    }
}
