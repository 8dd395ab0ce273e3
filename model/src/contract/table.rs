//! Every fact about a function or a parameter, one to a line.
//!
//! A line gives a fact its field, its key in files and in `ignore`, its place among the layers, and the [`form`] in which
//! it is read and written. Facts are written in this order.

use super::fact::Grounds;
use super::overlay::{Layer, lay, yields};
use super::text::{Lines, Reading, form};
use super::*;

macro_rules! facts {
    ($name:ident { $($(#[$doc:meta])* $key:ident: $value:ty = $form:ident,)* $(; $other:ident: $other_type:ty)? }) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name {
            $(pub $other: $other_type,)?
            $($(#[$doc])* pub $key: Option<Fact<$value>>,)*
        }

        impl $name {
            pub(super) const KEYS: &[&str] = &[$(stringify!($key)),*];

            pub(super) fn read(from: &mut Reading) -> Self {
                Self { $($other: Default::default(),)? $($key: from.fact(stringify!($key), form::$form),)* }
            }

            fn own_grounds(&self) -> impl Iterator<Item = Grounds<'_>> {
                [$(self.$key.as_ref().map(Fact::grounds)),*].into_iter().flatten()
            }

            pub(super) fn write(&self, to: &mut Lines, prefix: &str) {
                $(to.fact(&format!("{prefix}{}", stringify!($key)), self.$key.as_ref(), form::$form.write);)*
            }
        }

        impl Layer for $name {
            fn offered(&self, above: &Self) -> Vec<(&'static str, bool)> {
                let all = [$(above.$key.as_ref().map(|fact| (stringify!($key), yields(self.$key.as_ref(), fact)))),*];
                all.into_iter().flatten().collect()
            }

            fn cover(&mut self, above: &Self, is_ignored: impl Fn(&str) -> bool) {
                $(
                    lay(&mut self.$key, &above.$key);
                    self.$key.take_if(|fact| fact.source != Source::User && is_ignored(stringify!($key)));
                )*
            }
        }
    };
}

facts!(FunctionContract {
    /// Why no driver may call it.
    exclude: String = REASON,
    /// Facts that the user says are wrong, by key, as in `fails` or `params.item.fate`. [`Contracts::overlay`] drops them.
    ignore: Vec<String> = KEYS,
    stage: Stage = STAGE,
    /// A process may call it only once. If it shuts the library down, nothing may follow it.
    once: bool = FLAG,
    /// What the result is, if it is more than a number.
    returns: Product = PRODUCT,
    /// Which results mean failure. A null object always does.
    fails: Test = TEST,
    /// After a failure, the objects that were passed may only be destroyed.
    fatal: bool = FLAG,
    /// What it makes, or else its first object, may only be destroyed unless it then passes this check.
    usable_if: Validation = VALIDATION,
    /// The function does one step of a longer job. These results mean that there may be more to do.
    repeats: Test = TEST,
    /// The function may leave by `longjmp`.
    jumps: Jump = JUMP,
    /// One of these must have succeeded earlier on the first object passed.
    after: Vec<String> = FUNCTIONS,
    /// None of these may have been called earlier on the first object passed.
    not_after: Vec<String> = FUNCTIONS,
    /// Once it succeeds, the objects passed count as not having been through these.
    undoes: Vec<String> = FUNCTIONS,
    /// None of the objects passed may have been made from another of them, or be held by one.
    unrelated: bool = FLAG,
    /// It must not make an object hold itself, directly or through others.
    acyclic: bool = FLAG,
    /// Preconditions that tie arguments together. All must hold.
    requires: Vec<Relation> = RELATIONS,
    variadic: Variadic = VARIADIC,
    ; params: BTreeMap<String, ParamContract>
});

facts!(ParamContract {
    role: Role = ROLE,
    /// NULL is a legal argument.
    nullable: bool = FLAG,
    /// Absent, the argument is only used during the call.
    fate: Fate = FATE,
    /// For an object with public fields: those that the caller sets before this call, as in [`Contracts::records`].
    sets: Vec<String> = FIELDS,
    /// Whether the caller must release it after a failure: what is left in an out-parameter, or an argument that the call
    /// would have destroyed or taken over.
    survives_failure: bool = FLAG,
    /// For input that the library also writes in: how many bytes its block has in all.
    room: Term = TERM,
    /// For a number in a call that repeats: it goes up by one for each round.
    advances: bool = FLAG,
    /// For a callback: the library's functions that it may call.
    may_call: Vec<String> = FUNCTIONS,
});

impl FunctionContract {
    /// How each fact about the function or one of its parameters is known.
    pub(crate) fn grounds(&self) -> impl Iterator<Item = Grounds<'_>> {
        self.own_grounds().chain(self.params.values().flat_map(ParamContract::own_grounds))
    }

    /// The sentences of the documentation that its facts rest on, each once.
    pub fn quotes(&self) -> Vec<&str> {
        let stated = self.grounds().filter(|grounds| grounds.source == Source::Documentation);
        let mut seen = std::collections::BTreeSet::new();
        stated.filter_map(|grounds| grounds.evidence).filter(|sentence| seen.insert(*sentence)).collect()
    }
}
