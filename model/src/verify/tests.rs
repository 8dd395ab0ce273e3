use super::*;
use crate::api::{Api, Declaration, Form, Param, Record, Shape, Type};
use crate::contract::Contracts;
use crate::library::{Function, Library};

fn named(name: &str, shape: Shape) -> Type {
    Type { spelling: name.to_owned(), typedefs: vec![name.to_owned()], is_const: false, shape }
}

fn api() -> Api {
    let to = |name: &str| named(name, Shape::Record(name.to_owned())).pointer();
    let (int, handle) =
        (named("int", Shape::Int { bits: 32, signed: true, character: false }), named("pen", Shape::Void));
    let params = [("doc", to("doc")), ("icon", to("icon")), ("pen", handle.clone().pointer()), ("n", int)];
    let function = |id: &str| Declaration {
        id: id.to_owned(),
        name: id.to_owned(),
        symbol: id.to_owned(),
        form: Form::Function,
        params: params[..if id.starts_with("doc_") { 1 } else { 4 }]
            .iter()
            .map(|(name, ty)| Param::new(*name, ty.clone()))
            .collect(),
        returns: if id == "open" { handle.clone().pointer() } else { to("icon") },
        variadic: false,
        format: None,
        deprecated: false,
        doc: String::new(),
        file: String::new(),
    };
    let icon =
        Record { size: Some(8), is_aggregate: true, fields: vec![Param::new("doc", to("doc"))], ..Record::default() };
    Api {
        functions: ["open", "draw", "flush", "doc_begin", "doc_end"].map(function).into(),
        records: [("doc".to_owned(), Record::default()), ("icon".to_owned(), icon)].into(),
        ..Api::default()
    }
}

/// Each line is `function.key = value`, and is taken to come from the code.
fn inferred(facts: &[&str]) -> Contracts {
    let line = |fact: &&str| {
        let (key, value) = fact.split_once(" = ").unwrap();
        format!("functions.{key} = {{ source = 'code', is = {value} }}\n")
    };
    Contracts::from_toml(&facts.iter().map(line).collect::<String>(), &api()).unwrap_or_else(|error| panic!("{error}"))
}

fn keys(breaches: Vec<Breach>) -> Vec<String> {
    breaches.into_iter().map(|breach| format!("{}.{}", breach.place, breach.key)).collect()
}

const OPENS: &str = "open.returns = 'object', kind = 'pen'";

#[test]
fn a_role_may_not_contradict_its_type() {
    let faults = |fact| keys(against_types(&api(), &inferred(&[OPENS, fact])));
    for wrong in [
        "draw.params.icon.role = 'string'",
        "draw.params.icon.role = 'buffer'",
        "draw.params.doc.role = 'output'",
        "draw.params.pen.role = 'buffer'",
        "doc_end.returns = 'object', kind = 'icon'",
    ] {
        assert_eq!(faults(wrong), [wrong.split(' ').next().unwrap()]);
    }
    for right in ["draw.params.icon.role = 'struct'", "doc_begin.returns = 'object', kind = 'icon'"] {
        assert!(faults(right).is_empty(), "{right}");
    }
    let hint = Contracts::from_toml("functions.draw.params.icon.role = 'string'", &api()).unwrap();
    assert!(against_types(&api(), &hint).is_empty());
}

#[test]
fn a_call_that_succeeded_may_not_be_forbidden() {
    let args = [("n", Passed::Number(9)), ("doc", Passed::Null), ("pen", Passed::Block { bytes: 18 })];
    let call = Succeeded {
        function: "draw".to_owned(),
        args: args.map(|(name, passed)| (name.to_owned(), passed)).into(),
        earlier: Some(vec!["open".to_owned()]),
        result: Some(1),
    };
    let faults = |fact: &str| keys(against_usage(&inferred(&[fact]), &[call.clone(), call.clone()]));
    for (key, wrong, right) in [
        ("draw.params.n.role", "'number', min = 0, max = 8", "'number', min = 0, max = 9"),
        ("draw.params.pen.role", "'buffer', length = 'n', unit = 4", "'buffer', length = 'n', unit = 2"),
        ("draw.params.doc.nullable", "false", "true"),
        ("draw.after", "'flush'", "'open'"),
        ("draw.not_after", "'open'", "'flush'"),
        ("draw.requires", "'n < 9'", "'n <= 9'"),
        ("draw.fails", "'!= 0'", "'< 0'"),
    ] {
        assert_eq!(faults(&format!("{key} = {wrong}")), [key]);
        assert!(faults(&format!("{key} = {right}")).is_empty(), "{key}");
    }
}

#[test]
fn excluding_a_producer_costs_the_code_behind_its_users() {
    let code = |symbol: &str, blocks, callees: &[u32]| Function {
        symbol: symbol.to_owned(),
        blocks,
        callees: callees.into(),
        ..Function::default()
    };
    let functions = vec![
        code("open", 1, &[]),
        code("draw", 2, &[3, 4]),
        code("flush", 4, &[4]),
        code("fill", 8, &[]),
        code("shared", 16, &[]),
    ];
    let library = Library { functions, api: api(), ..Library::default() };
    let before = inferred(&[OPENS, "draw.params.pen.role = 'object', kind = 'pen'", "flush.fails = '< 0'"]);
    let after = |lesson| {
        let mut after = before.clone();
        after.overlay(&inferred(&[lesson]));
        cost(&library, &before, &after)
    };
    let uncallable = vec!["draw".to_owned(), "open".to_owned()];
    assert_eq!(after("open.exclude = 'it crashes'"), Cost { uncallable, blocks: 11, reachable: 31 });
    assert_eq!(after("open.after = 'draw'").blocks, 11);
    assert_eq!(after("flush.after = 'draw'"), Cost { reachable: 31, ..Cost::default() });
}

#[test]
fn what_contradicts_a_type_is_not_planned_from() {
    let known = inferred(&["draw.params.icon.role = 'string'", "doc_end.returns = 'object', kind = 'icon'"]);
    let sound = within_types(&api(), &known);
    assert!(sound.functions["draw"].exclude.as_ref().unwrap().value.contains("a struct is not a string"));
    assert_eq!(sound.functions["doc_end"], Default::default());
}

#[test]
fn a_lesson_may_not_forbid_what_usage_vouches_for() {
    let text = "functions.draw.params.n.role = { is = 'number', min = 2, max = 9, source = 'usage' }
                functions.draw.params.doc.nullable = { is = true, source = 'code', agreed = 'usage' }
                functions.flush.params.doc.nullable = { is = true, source = 'code' }";
    let known = Contracts::from_toml(text, &api()).unwrap();
    let faults = |lesson| keys(against_recorded(&known, &inferred(&[lesson])));
    for wrong in
        ["draw.exclude = 'it crashes'", "draw.params.n.role = 'number', max = 8", "draw.params.doc.nullable = false"]
    {
        assert_eq!(faults(wrong), [wrong.split(' ').next().unwrap()]);
    }
    for right in
        ["flush.exclude = 'it crashes'", "draw.params.n.role = 'number', max = 9", "flush.params.doc.nullable = false"]
    {
        assert!(faults(right).is_empty(), "{right}");
    }
}
