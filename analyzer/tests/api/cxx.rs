//! C++, with headers and without.

use crate::fixture::*;
use fuzzwright_analyzer::api::{Api, Form, Language, Shape, Standard};
use fuzzwright_intake::Build;
use std::sync::LazyLock;

static FIXTURE: LazyLock<(Api, Api)> = LazyLock::new(|| {
    let fixture = Fixture::compile(&[test_lib("api/classes/lib.cc")], &["-O1"]);
    let from_debug_info = fixture.read(&Build::default());
    fixture.run(&from_debug_info, "int one = 1; return plain_sum(&one, 1) - 1 + geo::v2::area(\"\", {});");
    (fixture.read(&with_headers(&[test_lib("api/classes/include")])), from_debug_info)
});

#[test]
fn public_members_that_link_are_listed() {
    let expected = [
        "geo::Circle::Circle(int)",
        "geo::Circle::kind",
        "geo::Circle::move(geo::Point)",
        "geo::Circle::move(int, int)",
        "geo::Circle::outline",
        "geo::Circle::parse",
        "geo::Circle::radius",
        "geo::Scene::Scene",
        "geo::Scene::add",
        "geo::Shape::kind",
        "geo::Shape::~Shape",
        "geo::Stack<geo::Point>::Stack",
        "geo::Stack<geo::Point>::push",
        "geo::Stack<geo::Point>::size",
        "geo::area(const std::string &, const std::vector<geo::Point> &)",
        "geo::area(geo::Point)",
        "plain_sum",
    ];
    assert_eq!(ids(&FIXTURE.0), expected);
    assert_eq!((FIXTURE.0.language, &FIXTURE.0.c_includes[..]), (Language::Cxx, &["<plain.h>".to_owned()][..]));
}

#[test]
fn methods_have_this_defaults_and_ir_arguments() {
    let function = |id| FIXTURE.0.function(id).unwrap();
    let outline = function("geo::Circle::outline");
    assert_eq!(
        declared_params(outline)[..3],
        ["const geo::Circle *this", "std::string_view style", "std::shared_ptr<geo::Shape> clip"]
    );
    assert_eq!(ir_indices(outline), [Some(1), Some(2), Some(4), None, Some(5)]);
    assert!(matches!(&outline.returns.shape, Shape::Standard(Standard::Vector(of)) if of.spelling == "geo::Point"));
    let constructor = function("geo::Circle::Circle(int)");
    assert!(constructor.params[0].has_default && constructor.params[0].ir_index == Some(1));
    assert_eq!(
        function("geo::Circle::move(int, int)").params.iter().map(|p| p.has_default).collect::<Vec<_>>(),
        [false, false, true]
    );
    assert_eq!(function("geo::Shape::kind").form, Form::Method { class: "geo::Shape".into(), is_virtual: true });
    let parse = function("geo::Circle::parse");
    let pointees: Vec<_> = parse.params.iter().map(|param| param.ty.pointee().unwrap().shape.clone()).collect();
    assert_eq!(
        (&parse.form, pointees),
        (&Form::Function, [Standard::InputStream, Standard::Container].map(Shape::Standard).to_vec())
    );
}

#[test]
fn classes_say_what_a_caller_may_do() {
    let api = &FIXTURE.0;
    let traits =
        |name: &str| (api.records[name].is_abstract, api.records[name].is_aggregate, api.records[name].copyable);
    assert_eq!(traits("geo::Shape"), (true, false, false));
    assert_eq!(traits("geo::Circle"), (false, false, false));
    assert_eq!(traits("geo::Scene"), (false, false, false));
    assert_eq!(traits("geo::Point"), (false, true, true));
    assert_eq!(traits("geo::Stack<geo::Point>"), (false, false, true));
    assert_eq!(api.records["geo::Circle"].bases, ["geo::Shape"]);
    let square = &api.enums["geo::Shape::Kind"][1];
    assert_eq!((square.name.as_str(), square.value), ("geo::Shape::Kind::Square", 200));
    assert_eq!(api.families.iter().map(|family| family.constants.len()).collect::<Vec<_>>(), [2]);
}

#[test]
fn free_functions_need_no_headers() {
    let expected = [
        "geo::v2::area(const std::string &, const std::vector<geo::v2::Point> &)",
        "geo::v2::area(geo::v2::Point)",
        "plain_sum",
    ];
    assert_eq!(ids(&FIXTURE.1), expected);
}

#[test]
fn the_dialect_follows_the_headers() {
    let dialects = [
        ("template <class T> concept Any = true; int parse(int text);", "c++23", "c++23"),
        ("int parse(int text) throw(int);", "c++14", "c++14"),
        ("#ifndef __cplusplus\nint parse(int new);\n#else\n#error C only\n#endif", "", "gnu11"),
    ];
    for (header, built_as, dialect) in dialects {
        let source = match header.rsplit_once("int parse").filter(|_| !built_as.is_empty()) {
            Some((_, rest)) => format!("int parse{} {{ return text; }}", rest.trim_end_matches(';')),
            None => "int helper() { return 0; } extern \"C\" int parse(int) { return helper(); }".to_owned(),
        };
        let flag = format!("-std={}", if built_as.is_empty() { "c++17" } else { built_as });
        let (fixture, tree) = Fixture::from_text(&[("lib.cc", &source), ("lib.h", header)], &[&flag]);
        let api = fixture.read(&with_headers(&[tree.path().join("lib.h")]));
        assert_eq!((api.dialect.as_str(), ids(&api)), (dialect, vec!["parse"]));
    }
}
