//! What a mutator and a dictionary need to know of a plan.

use super::*;
use fuzzwright_wire::input::{Layout, arg_key};
use fuzzwright_wire::schema::{ArgForm, ArgShape, CallShape, ObjectKind, SCRIPTED, Schema};

impl Plan {
    pub fn layout(&self) -> Layout {
        match self.kind {
            DriverKind::Entry => Layout::Entry,
            DriverKind::Sequence => Layout::Sequence,
        }
    }

    /// Every kind of object that is taken or made, in order.
    pub fn kinds(&self) -> Vec<&str> {
        let mut kinds = BTreeSet::new();
        for call in &self.calls {
            kinds.extend(call.objects().into_iter().map(|(_, object)| object.kind.as_str()));
            kinds.extend(call.products().into_iter().filter_map(|(_, product)| product.kind()));
        }
        kinds.into_iter().collect()
    }

    pub fn schema(&self) -> Schema {
        let calls = match self.kind {
            DriverKind::Sequence if let Some(script) = &self.script => {
                let calls = self.calls.iter().filter_map(|call| Some((call, script.data.get(&call.label)?)));
                calls.map(|(call, data)| CallShape { reach: SCRIPTED, ..data_shape(call, data) }).collect()
            }
            DriverKind::Sequence => {
                let kinds = self.kinds();
                self.ids().filter(|id| !self.is_stage(*id)).map(|id| self.pooled_shape(self.call(id), &kinds)).collect()
            }
            DriverKind::Entry => {
                let mut seen = BTreeSet::new();
                let steps = self.chains.iter().flat_map(|chain| &chain.steps).filter(|step| seen.insert(step.call));
                steps.map(|step| step_shape(self.call(step.call), step.when)).collect()
            }
        };
        Schema { layout: self.layout(), calls }
    }

    /// The keys of calls and arguments, so that any engine can build an input from them.
    pub fn dictionary(&self) -> Vec<Vec<u8>> {
        let mut words = BTreeSet::new();
        for call in self.schema().calls {
            words.insert([&call.key.to_le_bytes()[..], &[0]].concat());
            words.extend(call.args.iter().map(|arg| arg.key.to_le_bytes().to_vec()));
        }
        if self.kind == DriverKind::Entry {
            words.insert(fuzzwright_wire::input::TRAILER_MARK.to_vec());
        }
        words.into_iter().collect()
    }

    fn pooled_shape(&self, call: &Call, kinds: &[&str]) -> CallShape {
        let index = |kind: &str| kinds.iter().position(|other| *other == kind).unwrap_or(0) as ObjectKind;
        let mut shape = step_shape(call, When::IfAsked);
        let objects = call.objects().into_iter().map(|(arg, object)| ArgShape {
            key: arg.key(),
            form: ArgForm::Object {
                kind: index(&object.kind),
                nullable: object.nullable,
                consumed: object.fate.consumes(),
            },
        });
        shape.args.splice(0..0, objects);
        for (_, product) in call.products() {
            let Some(kind) = product.kind() else { continue };
            shape.makes.extend(kinds.iter().filter(|wanted| self.fits(kind, wanted)).map(|wanted| index(wanted)));
            shape.makes_owned |= product.release.is_some();
        }
        shape.after = self.calls.iter().filter(|other| call.after.contains(&other.function)).map(Call::key).collect();
        shape
    }
}

/// A call that a mutator may neither add nor leave out, and of which it knows only the data.
fn data_shape(call: &Call, data: &BTreeSet<String>) -> CallShape {
    let mut shape = step_shape(call, When::Always);
    shape.args.retain(|arg| data.iter().any(|name| arg_key(name) == arg.key));
    shape
}

fn step_shape(call: &Call, when: When) -> CallShape {
    let mut args: Vec<_> =
        call.all_args().into_iter().filter_map(|arg| Some(ArgShape { key: arg.key(), form: form(arg)? })).collect();
    let reentries = call.all_args().into_iter().filter_map(Arg::reentry);
    for (name, number) in reentries.chain(call.fallible.then(|| (FAILING.to_owned(), Number::failing()))) {
        let arg = Arg::new(name, String::new(), Value::Number(number));
        args.extend(form(&arg).map(|form| ArgShape { key: arg.key(), form }));
    }
    let mut add = |name, min, max, default| {
        args.push(ArgShape {
            key: arg_key(name),
            form: ArgForm::Number { min, max, default, interesting: Vec::new() },
        });
    };
    if call.repeats.is_some() {
        add(ROUNDS, 1, MAX_ROUNDS, DEFAULT_ROUNDS);
    }
    if call.echo.is_some() {
        add(ECHOES, 0, 1, 0);
    }
    if when == When::EachChunk {
        add(CHUNK_SIZE, 0, 4095, 0);
    }
    CallShape { key: call.key(), args, optional: when != When::Always, reach: call.reach, ..CallShape::default() }
}

fn form(arg: &Arg) -> Option<ArgForm> {
    let values = |constants: &[crate::api::Constant]| constants.iter().map(|c| c.value).collect();
    Some(match (arg.number(), arg.content()) {
        (Some(Number::Any { default, interesting }), _) => {
            ArgForm::Number { min: i64::MIN, max: i64::MAX, default, interesting }
        }
        (Some(Number::Range { min, max, default, interesting }), _) => {
            ArgForm::Number { min, max, default, interesting }
        }
        (Some(Number::Choice(choices)), _) => ArgForm::Choice(values(&choices)),
        (Some(Number::Flags { flags, .. }), _) => ArgForm::Flags(values(&flags)),
        (Some(Number::Real { .. }), _) => ArgForm::Float,
        (None, None | Some(Content::Blank)) => return None,
        (None, Some(content)) => ArgForm::Bytes {
            text: matches!(
                arg.value,
                Value::Memory { extent: Extent::Terminated { width: 1 } | Extent::Strings | Extent::Mode(_), .. }
            ),
            document: content == Content::Document,
        },
    })
}
