//! Properties of the input format, of schemas and of starting inputs, over seeded random cases.

use fuzzwright_wire::catalog::Catalog;
use fuzzwright_wire::draft::{Draft, Field};
use fuzzwright_wire::input::{Arg, Call, Input, Layout, TRAILER_MARK, arg_key, call_key, number, number_bytes};
use fuzzwright_wire::random::Random;
use fuzzwright_wire::schema::{ArgForm, ArgShape, CallShape, Schema};
use fuzzwright_wire::seed::{Seeder, documents, starting_inputs, with_document};

const LAYOUTS: [Layout; 3] = [Layout::Entry, Layout::Sequence, Layout::Raw];

fn for_each_seed(cases: u64, mut property: impl FnMut(u64, &mut Random)) {
    (0..cases).for_each(|seed| property(seed, &mut Random::new(seed)));
}

fn list<T>(random: &mut Random, most: usize, mut item: impl FnMut(&mut Random, usize) -> T) -> Vec<T> {
    (0..random.small(most + 1)).map(|at| item(random, at)).collect()
}

/// Mostly small bytes, so that they often read as known keys and lengths that fit.
fn any_bytes(random: &mut Random) -> Vec<u8> {
    let mut bytes = list(random, 300, |random, _| if random.one_in(2) { 0 } else { random.small(256) as u8 });
    if random.one_in(4) {
        bytes.extend((random.small(400) as u32).to_le_bytes().iter().chain(TRAILER_MARK));
    }
    bytes
}

fn any_input(random: &mut Random, layout: Layout) -> Input {
    let args = |random: &mut Random| {
        list(random, 4, |random, _| Arg { key: random.below(4) as u16, bytes: any_bytes(random) })
    };
    let calls = list(random, 6, |random, _| Call { key: random.below(8) as u32, args: args(random) });
    Input {
        document: if layout == Layout::Sequence { Vec::new() } else { any_bytes(random) },
        calls: if layout == Layout::Raw { Vec::new() } else { calls },
    }
}

fn any_form(random: &mut Random) -> ArgForm {
    let values = list(random, 3, |random, _| random.word() as i64);
    match random.below(8) {
        0 => ArgForm::Number { min: i64::MIN, max: random.word() as i64, default: -1, interesting: values },
        1 => ArgForm::Choice(values),
        2 => ArgForm::Flags(values),
        3 => ArgForm::Float,
        4 => ArgForm::Bytes { text: random.one_in(2), document: random.one_in(2) },
        _ => ArgForm::Object { kind: random.below(4) as u16, nullable: random.one_in(4), consumed: false },
    }
}

fn any_schema(random: &mut Random, layout: Layout) -> Schema {
    let calls = list(random, 24, |random, key| CallShape {
        key: key as u32,
        args: list(random, 3, |random, key| ArgShape { key: key as u16, form: any_form(random) }),
        optional: random.one_in(2),
        makes: list(random, 2, |random, _| random.below(4) as u16),
        makes_owned: random.one_in(2),
        after: list(random, 1, |random, _| random.below(6) as u32),
        reach: random.word() as u32,
    });
    Schema { layout, calls }
}

#[test]
fn stored_inputs_keep_their_meaning() {
    assert_eq!((call_key("a"), arg_key("a")), (0xe40c_292c, 0xcd20));
    let call = Call { key: 0x0403_0201, args: vec![Arg { key: 0x0605, bytes: vec![7] }] };
    let input = Input { document: b"doc".to_vec(), calls: vec![call] };
    assert_eq!(input.encode(Layout::Entry), b"doc\x01\x02\x03\x04\x04\x05\x06\x01\x07\x09\0\0\0FWT1");
}

#[test]
fn an_input_survives_encoding() {
    for_each_seed(3000, |seed, random| {
        let layout = LAYOUTS[random.below(3)];
        let input = any_input(random, layout);
        assert_eq!(Input::decode(layout, &input.encode(layout)), input, "seed {seed}");
    });
}

#[test]
fn any_bytes_decode_to_an_input_that_encodes_to_the_same_meaning() {
    let mut with_calls = 0;
    for_each_seed(3000, |seed, random| {
        let layout = LAYOUTS[random.below(3)];
        let input = Input::decode(layout, &any_bytes(random));
        with_calls += usize::from(!input.calls.is_empty());
        assert_eq!(Input::decode(layout, &input.encode(layout)), input, "seed {seed}");
    });
    assert!(with_calls > 500);
}

#[test]
fn a_number_survives_encoding() {
    for_each_seed(1000, |_, random| {
        let value = random.word() as i64 >> random.below(64);
        assert_eq!(number(&number_bytes(value)), value);
    });
}

#[test]
fn a_draft_drops_unknown_calls_and_leaves_the_rest_unchanged() {
    let (mut draft, mut out, mut edited) = (Draft::default(), Vec::new(), 0);
    for_each_seed(1000, |seed, random| {
        let catalog = Catalog::new(any_schema(random, Layout::Sequence));
        let mut input = any_input(random, Layout::Sequence);
        draft.load(&catalog, &input.encode(Layout::Sequence));
        input.calls.retain(|call| catalog.shape_of(call.key).is_some());
        if let Some(call) = input.calls.first_mut() {
            call.set(9, number_bytes(-2));
            draft.set_number(Field::Arg { step: 0, key: 9 }, -2);
            edited += 1;
        }
        draft.encode(&catalog, &mut out);
        assert_eq!(Input::decode(Layout::Sequence, &out), input, "seed {seed}");
    });
    assert!(edited > 200);
}

#[test]
fn a_schema_survives_encoding_and_a_cut_one_is_refused() {
    for_each_seed(500, |seed, random| {
        let schema = any_schema(random, LAYOUTS[seed as usize % 3]);
        let mut bytes = schema.encode();
        assert_eq!(Schema::decode(&bytes).as_ref(), Some(&schema), "seed {seed}");
        assert_eq!(Schema::decode(&bytes[..random.below(bytes.len())]), None, "seed {seed}");
        let at = random.below(bytes.len());
        bytes[at] ^= 0x80;
        assert_ne!(Schema::decode(&bytes), Some(schema), "seed {seed}");
    });
}

/// The keys of the calls that a sequence driver would make, if every call succeeded.
fn calls_made(schema: &Schema, input: &[u8]) -> Vec<u32> {
    let (mut made, mut kinds) = (Vec::new(), Vec::new());
    for call in Input::decode(Layout::Sequence, input).calls {
        let shape = &schema.calls[call.key as usize];
        let ordered = shape.after.is_empty() || shape.after.iter().any(|key| made.contains(key));
        if ordered && shape.objects().all(|arg| arg.nullable || kinds.contains(&arg.kind)) {
            made.push(call.key);
            kinds.extend(&shape.makes);
        }
    }
    made
}

#[test]
fn the_starting_inputs_make_every_call_that_can_be_made() {
    let mut chains = 0;
    for_each_seed(500, |seed, random| {
        let schema = any_schema(random, Layout::Sequence);
        let runs: Vec<_> = starting_inputs(&schema).iter().map(|input| calls_made(&schema, input)).collect();
        chains += runs.iter().filter(|run| run.len() > 2).count();
        // Going through all the calls once for each call makes every one that can be made.
        let all = (0..schema.calls.len().pow(2)).map(|at| Call::new((at % schema.calls.len()) as u32)).collect();
        for key in calls_made(&schema, &Input { document: Vec::new(), calls: all }.encode(Layout::Sequence)) {
            assert!(runs.iter().any(|run| run.contains(&key)), "seed {seed}: call {key}");
        }
    });
    assert!(chains > 200);
}

#[test]
fn an_owned_producer_is_preferred_to_a_borrowed_one() {
    let object = ArgShape { key: 0, form: ArgForm::Object { kind: 0, nullable: false, consumed: false } };
    let maker = |key, makes_owned| CallShape { key, makes: vec![0], makes_owned, ..CallShape::default() };
    let user = CallShape { key: 2, args: vec![object], ..CallShape::default() };
    let schema = Schema { layout: Layout::Sequence, calls: vec![maker(0, false), maker(1, true), user] };
    let first = starting_inputs(&schema).iter().map(|input| calls_made(&schema, input)).find(|run| run.contains(&2));
    assert_eq!(first, Some(vec![1, 2]));
}

#[test]
fn a_document_that_is_put_in_comes_out() {
    let mut embedded = 0;
    for_each_seed(1500, |seed, random| {
        let schema = any_schema(random, LAYOUTS[seed as usize % 3]);
        let document = [b"<".to_vec(), any_bytes(random)].concat();
        let input = with_document(&schema, &document, random.below(4) as u64);
        if schema.layout != Layout::Sequence || !input.is_empty() {
            assert!(documents(&schema, &input).contains(&document), "seed {seed}");
            embedded += usize::from(schema.layout == Layout::Sequence);
        }
    });
    assert!(embedded > 50);
}

#[test]
fn a_parsed_document_goes_on_to_the_calls_that_use_the_result() {
    let arg = |form| vec![ArgShape { key: 0, form }];
    let tree = |consumed| arg(ArgForm::Object { kind: 0, nullable: false, consumed });
    let document = arg(ArgForm::Bytes { text: true, document: true });
    let calls = vec![
        CallShape { key: 0, args: document, makes: vec![0], makes_owned: true, ..CallShape::default() },
        CallShape { key: 1, args: tree(true), reach: 90, ..CallShape::default() },
        CallShape { key: 2, args: tree(false), reach: 5, ..CallShape::default() },
        CallShape { key: 3, args: tree(false), reach: 50, ..CallShape::default() },
    ];
    let schema = Schema { layout: Layout::Sequence, calls };
    assert_eq!(calls_made(&schema, &with_document(&schema, b"[]", 0)), [0, 3, 2]);
}

#[test]
fn documents_share_out_the_optional_calls_of_an_entry() {
    let calls = (0..5).map(|key| CallShape { key, optional: key > 0, ..CallShape::default() }).collect();
    let mut seeder = Seeder::new(&Schema { layout: Layout::Entry, calls });
    let mut asked = |part| -> Vec<u32> {
        let inputs = seeder.with_each_option(b"text", part, 2).into_iter();
        let inputs = inputs.map(|input| Input::decode(Layout::Entry, &input));
        inputs.inspect(|input| assert_eq!(input.document, b"text")).map(|input| input.calls[0].key).collect()
    };
    assert_eq!([asked(0), asked(1), asked(2)], [[1, 3], [2, 4], [1, 3]]);
}
