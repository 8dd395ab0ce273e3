//! Runs the mutator against small imaginary libraries, in a loop like libFuzzer's.

use std::collections::HashSet;

use fuzzwright_wire::input::{Call, Input, Layout, number};
use fuzzwright_wire::random::Random;
use fuzzwright_wire::schema::{ArgForm, ArgShape, CallShape, Schema};
use fuzzwright_wire::seed::starting_inputs;

use super::Mutator;
use super::calls::MAX_CALLS;
use crate::compare::{Excerpt, Log, Other};

const MAX_LEN: usize = 600;
/// The feature that a library reports when the input got all the way through.
const GOAL: u64 = u64::MAX;

/// What one run of a library showed.
#[derive(Default)]
struct Run {
    log: Log,
    features: Vec<u64>,
    succeeded: Vec<u32>,
}

impl Run {
    fn equal(&mut self, site: usize, width: usize, value: u64, other: Other) -> Option<()> {
        self.log.add_numbers(site, width, value, other);
        matches!(other, Other::Constant(other) | Other::Variable(other) if other == value)
            .then(|| self.features.push(site as u64))
    }

    fn same(&mut self, site: usize, seen: &[u8], wanted: &[u8]) -> Option<()> {
        if seen != wanted {
            self.log.add_strings(site, Excerpt::new(seen), Excerpt::new(wanted));
        }
        (seen == wanted).then(|| self.features.push(site as u64))
    }

    fn at_least(&mut self, site: usize, value: usize, least: usize) -> Option<()> {
        self.log.add_numbers(site, 8, value as u64, Other::Constant(least as u64));
        (value >= least).then(|| self.features.push(site as u64))
    }
}

/// Stands in for `LLVMFuzzerMutate`, and holds the mutator to its conditions.
fn engine(bytes: &mut Vec<u8>, limit: usize) {
    assert!(limit > 0 && bytes.len() <= limit);
    bytes.push(1);
    bytes.truncate(limit);
}

/// One keyword among very many.
fn tokens() -> Vec<Vec<u8>> {
    (0..20_000).map(|index| format!("noise{index}").into_bytes()).chain([b"DECLARATION".to_vec()]).collect()
}

/// Asserts that the library's goal is reached within `budget` executions, whatever the seed.
fn check(schema: &Schema, budget: usize, library: impl Fn(&Input, &mut Run) -> Option<()>) {
    'seeds: for seed in 0..6 {
        let (mut mutator, mut random) = (Mutator::new(schema.clone(), tokens(), seed), Random::new(seed));
        let (mut seeds, mut corpus, mut seen) = (starting_inputs(schema), vec![Vec::new()], HashSet::new());
        let (mut run, mut input) = (Run::default(), Vec::new());
        for _ in 0..budget {
            match seeds.pop() {
                Some(seed) => input = seed,
                None => {
                    let [parent, other] = [0; 2].map(|_| &corpus[corpus.len() - 1 - random.small(corpus.len())]);
                    mutator.mutate(parent, other, MAX_LEN, &mut engine, &mut input);
                }
            }
            run.log.clear();
            library(&Input::decode(schema.layout, &input), &mut run);
            if run.features.contains(&GOAL) {
                continue 'seeds;
            }
            run.succeeded.drain(..).for_each(|key| mutator.succeeded(key));
            if mutator.wants_trace().is_some() {
                mutator.compared(&run.log);
            }
            if run.features.drain(..).filter(|&feature| seen.insert(feature)).count() > 0 {
                mutator.found(&input);
                corpus.push(input.clone());
            }
        }
        panic!("seed {seed} got no further than {seen:?}");
    }
}

fn shape(key: u32, forms: &[ArgForm]) -> CallShape {
    let args = (0..).zip(forms).map(|(key, form)| ArgShape { key, form: form.clone() }).collect();
    CallShape { key, args, makes_owned: true, reach: 10, ..CallShape::default() }
}

const DOCUMENT: ArgForm = ArgForm::Bytes { text: false, document: true };
const NAME: ArgForm = ArgForm::Bytes { text: true, document: false };
const TABLE: ArgForm = ArgForm::Object { kind: 0, nullable: false, consumed: false };
const INT: ArgForm =
    ArgForm::Number { min: i32::MIN as i64, max: i32::MAX as i64, default: 3, interesting: Vec::new() };

fn entry_schema() -> Schema {
    let option = CallShape { optional: true, ..shape(1, &[INT, ArgForm::Flags(vec![1, 4, 64]), ArgForm::Float]) };
    Schema { layout: Layout::Entry, calls: vec![option, shape(2, &[DOCUMENT]), shape(3, &[DOCUMENT, NAME])] }
}

/// `open`, `put(table, name)`, `seal(table)`, `get(table, name, mode)` and `close(table)`, among calls that do nothing.
fn sequence_schema() -> Schema {
    let mut calls = vec![
        CallShape { makes: vec![0], ..shape(1, &[]) },
        shape(2, &[TABLE, NAME]),
        shape(3, &[TABLE]),
        CallShape { after: vec![3], ..shape(4, &[TABLE, NAME, ArgForm::Choice(vec![10, 20, 30])]) },
        shape(5, &[ArgForm::Object { kind: 0, nullable: true, consumed: true }]),
    ];
    calls.extend((6..20).map(|key| shape(key, &[INT, DOCUMENT])));
    Schema { layout: Layout::Sequence, calls }
}

fn be32(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

#[test]
fn passes_signatures_tags_and_lengths() {
    check(&entry_schema(), 5000, |input, run| {
        let document = &input.document;
        run.at_least(1, document.len(), 300)?;
        run.same(2, &document[..8], b"\x89SIG\r\n\x1a\n")?;
        run.equal(3, 4, be32(document, 100)?, Other::Constant(0x4845_4144))?;
        run.equal(4, 4, u16::from_le_bytes([document[200], document[201]]).into(), Other::Constant(0xbeef))?;
        run.features.push(GOAL);
        Some(())
    });
}

#[test]
fn repairs_a_checksum_over_bytes_that_it_goes_on_changing() {
    check(&entry_schema(), 20_000, |input, run| {
        run.at_least(1, input.document.len(), 16)?;
        let (body, stored) = (&input.document[..12], be32(&input.document, 12)?);
        let sum = body.iter().fold(0x811c_9dc5u32, |sum, &byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        run.equal(2, 4, stored, Other::Variable(sum.into()))?;
        run.equal(3, 4, be32(body, 0)?, Other::Constant(0x1122_3344))?;
        run.equal(4, 4, be32(body, 8)?, Other::Constant(0x5566_7788))?;
        run.features.push(GOAL);
        Some(())
    });
}

#[test]
fn gets_several_fields_right_that_are_checked_together() {
    check(&Schema::default(), 5000, |input, run| {
        run.at_least(1, input.document.len(), 24)?;
        let field = |at: usize| {
            run.equal(at + 2, 4, be32(&input.document, at * 4)?, Other::Constant(0x0101_0101 * (at as u64 + 1)))
        };
        ((0..6).filter_map(field).count() == 6).then(|| run.features.push(GOAL))
    });
}

#[test]
fn completes_a_keyword_whose_letters_show_no_progress() {
    check(&Schema::default(), 3000, |input, run| {
        run.equal(1, 1, (*input.document.first()?).into(), Other::Constant(b'<'.into()))?;
        run.at_least(3, input.document.len(), 4)?;
        for (at, &letter) in (1..).zip(b"DECLARATION") {
            let seen = *input.document.get(at)?;
            run.log.add_numbers(2, 1, seen.into(), Other::Variable(letter.into()));
            (seen == letter).then_some(())?;
        }
        run.features.push(GOAL);
        Some(())
    });
}

#[test]
fn extends_a_keyword_that_runs_off_the_end() {
    check(&Schema::default(), 5000, |input, run| {
        for (at, &letter) in b"<!keyword".iter().enumerate() {
            run.equal(at + 1, 1, input.document.get(at).copied().unwrap_or(0).into(), Other::Constant(letter.into()))?;
        }
        run.same(20, input.document.get(9..)?, b" and its argument")?;
        run.features.push(GOAL);
        Some(())
    });
}

#[test]
fn sets_an_option_to_the_value_that_is_compared() {
    check(&entry_schema(), 5000, |input, run| {
        let option = input.calls.iter().find(|call| call.key == 1)?;
        run.features.push(0);
        run.equal(1, 4, (option.arg(0).map_or(3, number) as u32).into(), Other::Constant((-123_456i32 as u32).into()))?;
        let flags = number(option.arg(1)?) as u64;
        run.features.push(if flags == 65 { GOAL } else { 100 + flags });
        Some(())
    });
}

#[test]
fn tries_each_prefix_of_a_new_document() {
    let mut mutator = Mutator::new(entry_schema(), Vec::new(), 0);
    let document = b"{\"key\": [1, 2, 3]}";
    mutator.found(document);
    let (mut out, mut missing) = (Vec::new(), (1..document.len()).map(|len| &document[..len]).collect::<Vec<_>>());
    for _ in 0..2000 {
        mutator.mutate(b"unrelated", b"", MAX_LEN, &mut engine, &mut out);
        missing.retain(|prefix| *prefix != out);
    }
    assert_eq!(missing, Vec::<&[u8]>::new());
}

#[test]
fn builds_a_sequence_whose_names_match() {
    check(&sequence_schema(), 20_000, |input, run| {
        let (mut open, mut sealed, mut names) = (false, false, Vec::new());
        for call in &input.calls {
            let name = call.arg(1).unwrap_or_default();
            match call.key {
                1 => (open, sealed, names) = (true, false, Vec::new()),
                2 if open && !sealed && name.len() > 3 && !names.contains(&name) => names.push(name),
                3 if open => sealed = true,
                4 if sealed && names.len() > 1 && names[1] == name && call.arg(2) == Some(&[30]) => {
                    run.features.push(GOAL)
                }
                4 if sealed => {
                    run.features.push(1000 + u64::from(names.contains(&name)) + 2 * names.len().min(2) as u64)
                }
                5 => (open, sealed) = (false, false),
                _ => continue,
            }
            run.succeeded.push(call.key);
            run.features.push(u64::from(call.key) * 10 + names.len().min(2) as u64);
        }
        None
    });
}

/// How often each of two like calls is inserted, when both have succeeded 10,000 times and the first has also crashed.
fn insertions_after(crashes: u32) -> (usize, usize) {
    let mut mutator = Mutator::new(sequence_schema(), Vec::new(), 0);
    (0..10_000).for_each(|_| [6, 7].into_iter().for_each(|key| mutator.succeeded(key)));
    mutator.crashed(6, crashes);
    let (mut out, mut calls) = (Vec::new(), Vec::new());
    for _ in 0..10_000 {
        mutator.mutate(b"", b"", MAX_LEN, &mut engine, &mut out);
        calls.extend(Input::decode(Layout::Sequence, &out).calls);
    }
    let count = |key| calls.iter().filter(|call: &&Call| call.key == key).count();
    (count(6), count(7))
}

#[test]
fn a_call_that_keeps_crashing_is_inserted_less_but_still_inserted() {
    let (crashing, sound) = insertions_after(10_000);
    assert!(crashing > 0 && crashing * 8 < sound, "{crashing} against {sound}");
}

#[test]
fn a_call_with_a_rare_crash_is_still_searched_for_others() {
    let (crashing, sound) = insertions_after(50);
    assert!(crashing * 2 > sound, "{crashing} against {sound}");
}

#[test]
fn a_document_takes_pieces_mostly_from_those_of_its_own_call() {
    let input = |key: u32, byte: u8| {
        let mut call = Call::new(key);
        call.set(1, vec![byte; 24]);
        Input { calls: vec![call], ..Input::default() }.encode(Layout::Sequence)
    };
    let (mut mutator, mut out) = (Mutator::new(sequence_schema(), Vec::new(), 0), Vec::new());
    (6..20).for_each(|key| mutator.found(&input(key, 0xa0 + key as u8)));
    let (parent, mut own, mut foreign) = (input(6, b'x'), 0, 0);
    for _ in 0..20_000 {
        mutator.mutate(&parent, b"", MAX_LEN, &mut engine, &mut out);
        for call in Input::decode(Layout::Sequence, &out).calls.iter().filter(|call| call.key == 6) {
            let has = |run: &[u8]| call.arg(1).is_some_and(|bytes| bytes.windows(2).any(|pair| pair == run));
            own += usize::from(has(b"x\xa6"));
            foreign += usize::from(has(b"x\xa7"));
        }
    }
    assert!(foreign > 0 && own > 4 * foreign, "{own} against {foreign}");
}

#[test]
fn a_long_seed_is_not_cut_for_being_long() {
    let (mut mutator, mut out) = (Mutator::new(entry_schema(), Vec::new(), 0), Vec::new());
    let seed = vec![7; 20_000];
    let mut long = 0;
    for _ in 0..200 {
        mutator.mutate(&seed, b"", 1 << 20, &mut engine, &mut out);
        long += usize::from(out.len() > 19_000);
    }
    assert!(long > 150, "only {long} stayed long");
}

#[test]
fn any_parent_and_any_log_give_a_well_formed_input_within_the_limit() {
    let empty = |layout| Schema { layout, calls: Vec::new() };
    for schema in [entry_schema(), sequence_schema(), Schema::default(), empty(Layout::Entry), empty(Layout::Sequence)]
    {
        let mut mutator = Mutator::new(schema.clone(), vec![b"token".to_vec(), Vec::new(), vec![1; 300]], 1);
        let (mut random, mut log) = (Random::new(2), Log::new());
        let (mut parent, mut other, mut out) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..15_000 {
            let max_len = if random.one_in(50) { random.below(20) } else { MAX_LEN };
            mutator.mutate(&parent, &other, max_len, &mut engine, &mut out);
            assert!(out.len() <= max_len);
            if schema.layout == Layout::Sequence && !mutator.followed_up() {
                assert!(Input::decode(schema.layout, &out).calls.len() <= MAX_CALLS);
            }
            log.clear();
            for site in 0..4 {
                let [a, b] = [0; 2].map(|_| random.word() >> random.below(64));
                let value = be32(&out, random.below(out.len())).filter(|_| random.one_in(2)).unwrap_or(a);
                log.add_numbers(
                    site,
                    1 << site,
                    value,
                    [Other::Constant(b), Other::Variable(b), Other::Cases(&[0, u64::MAX])][random.below(3)],
                );
                log.add_strings(site, Excerpt::new(&out[random.below(out.len())..]), Excerpt::new(&other));
            }
            mutator.compared(&log);
            if random.one_in(20) {
                mutator.found(&out);
                other.clone_from(&out);
            }
            parent.clone_from(&out);
            if random.one_in(30) {
                parent.insert(random.below(parent.len()), random.word() as u8);
            }
        }
    }
}
