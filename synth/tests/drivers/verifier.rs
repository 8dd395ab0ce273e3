//! A bad plan for each of the verifier's rules.

use crate::Subject;
use fuzzwright_synth::plan::*;
use fuzzwright_synth::verify::verify;

#[test]
fn each_rule_catches_its_fault() {
    let good = Subject::new("cases/14-compile-match-free").entry("wild_match");
    let check = |expected: &str, spoil: &dyn Fn(&mut Plan)| {
        let mut plan = good.clone();
        spoil(&mut plan);
        let faults = verify(&plan);
        assert!(faults.iter().any(|fault| fault.contains(expected)), "no `{expected}` in {faults:?}");
    };
    fn object(plan: &mut Plan) -> &mut Object {
        let Value::Object(object) = &mut plan.calls[1].args[0].value else { panic!("the pattern is an object") };
        object
    }
    assert_eq!(verify(&good), [""; 0]);
    check("its key is taken", &|plan| plan.calls[1].label = plan.calls[0].label.clone());
    check("has the key of another argument", &|plan| plan.calls[1].args[2].name = "text".into());
    check("not a block of memory", &|plan| plan.calls[1].args[1].value = Value::UserData);
    check("not another object", &|plan| object(plan).fate = Fate::Kept("text".into()));
    check("`gone` is not an argument", &|plan| {
        plan.calls[1].guards.push(Guard {
            left: Term::Arg("gone".into()),
            op: Op::Lt,
            right: Term::Constant(1),
            unsigned: false,
        });
    });
    check("default outside its range", &|plan| {
        plan.calls[1].args[2].value =
            Value::Number(Number::Range { min: 1, max: 2, default: 0, interesting: Vec::new() });
    });
    check("names no call", &|plan| plan.chains[0].steps[0].call = CallId(99));
    check("step 1 (call wild_match): slot0 has not been made", &|plan| plan.chains[0].steps.swap(0, 1));
    check("needs an object", &|plan| plan.chains[0].steps[1].uses.clear());
    check("is not a other", &|plan| object(plan).kind = "other".into());
    check("has no slot of its own", &|plan| plan.chains[0].steps[0].makes.clear());
    check("step 3 (call wild_match): slot0 was moved away", &|plan| {
        object(plan).fate = Fate::Moved(None);
        let again = plan.chains[0].steps[1].clone();
        plan.chains[0].steps.push(again);
    });
    check("cannot be given away here", &|plan| {
        object(plan).fate = Fate::Moved(None);
        plan.chains[0].steps[1].when = When::IfAsked;
    });
    check("out of order", &|plan| plan.calls[1].after = vec!["wild_free".into()]);
    check("out of order", &|plan| plan.calls[1].not_after = vec!["wild_compile".into()]);
    check("slot0 is released 0 times", &|plan| plan.chains[0].cleanup.clear());
}
