//! C without headers.

use crate::fixture::*;
use fuzzwright_analyzer::api::Origin;
use fuzzwright_intake::Build;

#[test]
fn declared_structs_have_the_layout_that_the_library_expects() {
    let fixture = Fixture::compile(&[test_lib("api/abi/lib.c")], &[]);
    let api = fixture.read(&Build::default());
    assert_eq!((api.origin, ids(&api)), (Origin::DebugInfo, vec!["by_value", "out_of_registers", "outside", "walk"]));
    assert_eq!(api.records["struct session"].size, None);
    fixture.run(
        &api,
        "node n = {.bits = {.a = 7, .b = 1, .c = 20, .d = 100, .e = 1}, .wire.check = 3000, .high = 4};
         struct large r = by_value((struct small){0, 1}, (struct split){0, 2}, (struct large){{0, 0, 0, 0, 3}}, (struct mixed){0, 4}, 5);
         return walk(&n, 0, 0) != 3126 || memcmp(r.values, (long[]){1, 2, 3, 4, 5}, sizeof r.values);",
    );
}

#[test]
fn the_prelude_holds_only_what_is_needed() {
    let api = Fixture::compile(&[test_lib("api/abi/lib.c")], &[]).try_read(&Build::default()).unwrap();
    let expected = "struct split;\n\nstruct split {\n    const char *text;\n    long length;\n};\n\n\
        int out_of_registers(long a, long b, long c, long d, long e, struct split spilled, char *last);\n";
    assert_eq!(api.prelude(&["out_of_registers".to_owned()].into()), expected);
    assert_eq!(api.prelude(&["unknown".to_owned()].into()), "");
}

#[test]
fn clashing_names_are_kept_apart() {
    let fixture = Fixture::compile(&[test_lib("api/clash/one.c"), test_lib("api/clash/two.c")], &[]);
    let api = fixture.read(&Build::default());
    let state = |id| api.records[&api.function(id).unwrap().params[0].ty.spelling].size;
    assert_eq!((state("first"), state("second")), (Some(4), Some(24)));
    fixture.run(&api, &format!("return {}(0, 7) - 7;", api.function("getline").unwrap().name));
}

#[test]
fn without_types_there_is_no_interface() {
    for flag in ["-g0", "-gline-tables-only"] {
        let fixture = Fixture::compile(&[test_lib("api/abi/lib.c")], &[flag]);
        let api = fixture.try_read(&Build::default()).unwrap();
        assert_eq!((api.origin, api.functions.len()), (Origin::Nowhere, 0), "{flag}");
        assert!(fixture.read(&with_headers(&[test_lib("api/abi/lib.h")])).function("walk").is_some());
    }
}
