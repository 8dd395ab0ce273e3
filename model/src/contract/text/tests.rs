use crate::api::{Api, Constant, Declaration, Form, Macro, Param, Record, Shape, Type};
use crate::contract::{Contracts, Domain, Fact, Op, Role, Size, Source, Test};

const EVERY_FACT: &str = include_str!("every_fact.toml");

fn ty(shape: Shape) -> Type {
    Type { spelling: "int".to_owned(), typedefs: Vec::new(), is_const: false, shape }
}

fn pointer(shape: Shape) -> Shape {
    Shape::Pointer(Box::new(ty(shape)))
}

fn param(name: &str, shape: Shape) -> Param {
    let (name, ty, doc) = (name.to_owned(), ty(shape), String::new());
    Param { name, ty, has_default: false, nonnull: false, ir_index: None, offset: 0, bit_width: None, doc }
}

/// Every function is `(struct doc *doc, int *data, int n, void (*read)(int, int, int), ...)`.
fn api() -> Api {
    let int = || Shape::Int { bits: 32, signed: true, character: false };
    let callback =
        Shape::Function { returns: Box::new(ty(Shape::Void)), params: vec![param("a", int()); 3], variadic: false };
    let doc = param("doc", pointer(Shape::Record("struct doc".to_owned())));
    let params = vec![doc, param("data", pointer(int())), param("n", int()), param("read", pointer(callback))];
    let function = |id: &str| Declaration {
        id: id.to_owned(),
        name: id.to_owned(),
        symbol: format!("{id}_64"),
        form: Form::Function,
        params: params.clone(),
        returns: ty(int()),
        variadic: true,
        format: None,
        deprecated: false,
        doc: String::new(),
        file: String::new(),
    };
    let fields =
        (0..21).map(|at| param(&format!("f{at}"), pointer(Shape::Void))).chain([param("count", int())]).collect();
    Api {
        functions: ["open", "add", "close", "ns::Tree::size(int)", "ns::Tree::size(long)"].map(function).into(),
        records: [("struct doc".to_owned(), Record { fields, ..Record::default() })].into(),
        enums: [("mode".to_owned(), vec![Constant { name: "MODE_FAST".to_owned(), value: 1 }])].into(),
        macros: vec![Macro { name: "BOUND".to_owned(), params: Some(vec!["n".to_owned()]), body: Vec::new() }],
        ..Api::default()
    }
}

fn read(text: &str) -> Contracts {
    Contracts::from_toml(text, &api()).unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn every_kind_of_fact_survives_reading_and_writing() {
    assert_eq!(read(EVERY_FACT).to_toml(), EVERY_FACT);
}

#[test]
fn other_systems_line_endings_and_marks_are_read() {
    for text in [format!("\u{feff}{}", EVERY_FACT.replace('\n', "\r\n")), EVERY_FACT.replace('\n', "\r")] {
        assert_eq!(read(&text), read(EVERY_FACT));
    }
}

#[test]
fn hints_may_be_short() {
    let hints = read(
        r#"[functions.add_64]
        after = "open"
        fails = "!=MODE_FAST"
        exclude = true
        requires = "n<doc->count"
        params.data.role = { is = "buffer", length = "n" }
        params.n.role = { is = "number", choice = ["MODE_FAST"] }"#,
    );
    let add = &hints.functions["add"];
    assert_eq!(add.after, Some(Fact::new(vec!["open".to_owned()], Source::User)));
    assert_eq!(add.fails.as_ref().unwrap().value, Test { op: Op::Ne, value: 1 });
    assert!(add.exclude.is_some() && hints.to_toml().contains("[\"n < doc.count\"]"));
    let role = |name: &str| &add.params[name].role.as_ref().unwrap().value;
    assert_eq!(*role("data"), Role::Buffer(Size::Length { param: "n".to_owned(), unit: 4 }));
    assert!(
        matches!(role("n"), Role::Number(values) if values.default == 1 && matches!(values.domain, Domain::Choice(_)))
    );
}

#[test]
fn arithmetic_is_read_as_c_reads_it() {
    let written = read("functions.add.params.data.room = 'n-1 + 2*doc->count/4'").to_toml();
    assert!(written.contains("\"(n - 1) + ((2 * doc.count) / 4)\""), "{written}");
}

#[test]
fn each_fault_has_its_line_and_its_cure() {
    let cases = [
        ("[functions.opne]", "no public function `opne`; did you mean `open`?"),
        ("[functions.\"ns::Tree::size\"]", "overloaded; use one of `ns::Tree::size(int)`, `ns::Tree::size(long)`"),
        ("[functions.ns::Tree::size]", "in double quotes"),
        ("[function.open]", "unknown key `function`; did you mean `functions`?"),
        ("[records.doc]", "no struct `doc`; did you mean `struct doc`?"),
        ("exlude = \"x\"", "unknown key `exlude`; did you mean `exclude`?"),
        ("exclude = “x”", "use straight quotes"),
        ("exclude = false", "write `ignore = [\"exclude\"]`"),
        ("after = [\"clsoe\"]", "did you mean `close`?"),
        ("fails = -1", "must be a comparison such as \"< 0\" or \"!= 1\", not the number -1"),
        ("fails = \"== MODE_FST\"", "did you mean `MODE_FAST`?"),
        ("usable_if = \"close\"", "must be a function and a comparison"),
        ("params.data.room = \"4 / n\"", "may divide only by a positive number"),
        ("params.data.room = \"BOUND(n, n)\"", "`BOUND` has 1 parameters, not 2"),
        ("params.data.room = \"n +\"", "no parameter ``"),
        ("fatal = \"yes\"", "`fatal` must be true or false"),
        ("requires = \"n < doc.cuont\"", "`struct doc` has no public field `cuont`; did you mean `count`?"),
        ("ignore = \"params.doc.fat\"", "did you mean `params.doc.fate`?"),
        ("params.length.nullable = true", "no parameter `length`; use one of `doc`, `data`, `n`, `read`"),
        ("params.data = \"string\"", "as in `params.data.role = \"string\"`"),
        ("params.data.role = \"bufer\"", "`role` cannot be \"bufer\"; did you mean `buffer`?"),
        ("params.data.role = { is = \"buffer\", lenght = \"n\" }", "unknown key `lenght`; did you mean `length`?"),
        ("params.data.role = { is = \"buffer\", length = \"n\", end = \"doc\" }", "give `length` or `end`, not both"),
        ("params.data.role = { is = \"buffer\", length = \"data\" }", "cannot be its own `length`"),
        ("params.data.role = \"object\"", "`role` needs `kind` here"),
        ("params.data.role = { is = \"object\", knd = \"x\" }", "did you mean `kind`?"),
        ("params.n.role = \"string\"", "needs a pointer"),
        ("params.n.role = { is = \"number\", min = 5, max = 1 }", "more than `max`"),
        ("params.read.role = { is = \"callback\", does = \"free\", pointer = 3 }", "has 3 parameters, counted from 0"),
    ];
    for (line, expected) in cases {
        let message =
            Contracts::from_toml(&format!("[functions.add]\r\n\r\n{line}\r\n"), &api()).unwrap_err().to_string();
        assert!(message.starts_with("line 3: ") && message.contains(expected), "{line}\n{message}");
    }
}

#[test]
fn all_faults_are_reported_and_stored_facts_outlive_them() {
    let text = "[functions.gone]\nfatal = true\n[functions.add]\nafter = [\"gone\"]\nfatal = true\nparams.gone.nullable = true";
    let message = Contracts::from_toml(text, &api()).unwrap_err().to_string();
    assert_eq!(message.lines().map(|line| &line[..6]).collect::<Vec<_>>(), ["line 1", "line 4", "line 6"]);
    assert_eq!(Contracts::from_stored_toml(text, &api()).unwrap(), read("functions.add.fatal = true"));
}

#[test]
fn a_damaged_file_is_read_or_refused_without_a_panic() {
    let (api, mut refused) = (api(), 0);
    for at in (0..EVERY_FACT.len()).step_by(17) {
        let text = format!("{}é{}", &EVERY_FACT[..at], &EVERY_FACT[EVERY_FACT.len().min(at + at % 3)..]);
        refused += usize::from(Contracts::from_toml(&text, &api).is_err());
    }
    assert!(refused > 100);
}

#[test]
fn the_user_has_the_last_word_in_any_order() {
    let hints = read(
        r#"[functions.add]
        ignore = ["fails", "params.doc.fate"]
        fatal = false
        params.doc.role = { is = "buffer", length = "read" }"#,
    );
    let (mut hints_last, mut hints_first) = (read(EVERY_FACT), hints.clone());
    hints_last.overlay(&hints);
    hints_first.overlay(&read(EVERY_FACT));
    for add in [&hints_last.functions["add"], &hints_first.functions["add"]] {
        assert_eq!((&add.fails, &add.params["doc"].fate), (&None, &None));
        assert_eq!(add.fatal, Some(Fact::new(false, Source::User)));
        assert!(add.repeats.is_some() && add.params["data"].fate.is_some());
    }
    assert_eq!(hints_last.functions["add"].params["read"].role, Some(Fact::new(Role::Length, Source::User)));
}

#[test]
fn an_operation_gives_back_its_sides() {
    use crate::contract::{Operator, Term};
    let call = |params: &[&str]| Term::Call {
        function: "ns::size(const char *, int)".into(),
        params: params.iter().map(|param| param.to_string()).collect(),
    };
    let field = Term::Field { param: "list".into(), field: "count".into() };
    let nested = Term::Param("n".into()).with(Operator::Minus, Term::Constant(-2)).with(Operator::Times, field.clone());
    let sides = [Term::Constant(-1), call(&[]), call(&["text", "n"]), field, nested];
    for (left, right) in sides.iter().flat_map(|left| sides.iter().map(move |right| (left, right))) {
        let whole = left.clone().with(Operator::Minus, right.clone());
        assert_eq!(whole.operation(), Some((left.clone(), Operator::Minus, right.clone())));
    }
    assert!(sides[4].mentions("list") && sides[2].operation().is_none());
}
