//! Finds the getter whose result a setter may be given back, as in `set_name(item, get_name(item))`.

use super::*;
use fuzzwright_model::words;

impl Binder<'_> {
    pub(super) fn echo(&self, call: &Call) -> Option<plan::Echo> {
        let [(holder, object)] = call.objects()[..] else { return None };
        let is_text = |arg: &&Arg| {
            let is_measured = call.args.iter().any(|other| other.value.block() == Some(&arg.name));
            let is_copied = arg.given_away.is_none() && arg.room.is_none() && arg.pass == plan::Pass::Value;
            matches!(arg.value, Value::Memory { extent: Extent::Terminated { width: 1 }, .. })
                && arg.ty.starts_with("const ")
                && is_copied
                && !is_measured
        };
        let [text] = call.args.iter().filter(is_text).collect::<Vec<_>>()[..] else { return None };
        let own = words::split(&call.function);
        let gives_it = |getter: &&Declaration| {
            let (Some(contract), [param]) = (self.contracts.functions.get(&getter.id), &getter.params[..]) else {
                return false;
            };
            let role = contract.params.get(&param.name).and_then(|known| value(&known.role));
            let is_lent =
                matches!(value(&contract.returns), Some(Product::Data { terminated: true, destructor: None, .. }));
            let is_free = contract.exclude.is_none()
                && contract.after.is_none()
                && contract.requires.is_none()
                && contract.jumps.is_none();
            let noun = |words: Vec<String>, verbs| {
                words.into_iter().filter(|word| !words::is(word, verbs)).collect::<Vec<_>>()
            };
            // Where the text says how long the result lasts, this may be just what it warns of.
            role == Some(&Role::Object(object.kind.clone()))
                && is_lent
                && is_free
                && getter.form == Form::Function
                && noun(words::split(&getter.name), words::ASKS) == noun(own.clone(), "set")
                && !words::has(&getter.doc, "until valid invalid*")
        };
        let is_setter = own.iter().any(|word| word == "set")
            && object.writes
            && !object.integer
            && holder.pass == plan::Pass::Value;
        let getter = self.api.functions.iter().filter(|_| is_setter).find(gives_it)?;
        Some(plan::Echo { arg: text.name.clone(), object: holder.name.clone(), getter: getter.name.clone() })
    }
}
