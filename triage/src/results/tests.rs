use super::*;
use crate::oracle::Ending;
use fuzzwright_model::api::Language;
use fuzzwright_model::plan::*;
use fuzzwright_wire::input::{Input, Layout};
use fuzzwright_wire::note::{self, Note};

type Function = fn(&[u8]) -> Option<Vec<u8>>;

/// An entry driver whose one call takes the document, and writes to a block.
fn plan(name: &str) -> Plan {
    let block = |name: &str, content, extent| {
        Arg::new(name.into(), "char *".into(), Value::Memory { content, extent, or_null: false })
    };
    let mut call = Call::new(name, name, Callee::Function(name.into()));
    call.args.push(block("in", Content::Document, Extent::Exact { element: 1, most: 65536 }));
    call.args.push(block("out", Content::Blank, Extent::Capacity { element: 1, default: 64, most: 65536 }));
    let step = Step { call: CallId(0), when: When::Always, uses: [].into(), makes: [].into() };
    let chains = vec![Chain { steps: vec![step], ..Chain::default() }];
    let (entries, init, shutdown, passes_as, script) = Default::default();
    let (name, kind, language) = (name.into(), DriverKind::Entry, Language::C);
    Plan { name, kind, language, entries, calls: vec![call], init, shutdown, chains, passes_as, script }
}

/// The document that is reported for this pair, among 40 plain ones and `odd`.
fn reported(encode: Function, samples: &[&[u8]], odd: &[&[u8]]) -> Option<Vec<u8>> {
    let decode: Function = |text| text.strip_prefix(b">").map(<[u8]>::to_vec);
    let plans = [plan("encode"), plan("decode")];
    let mut run = |name: &str, input: &[u8]| {
        let Input { document, calls } = Input::decode(Layout::Entry, input);
        let output = if name == "encode" { encode(&document) } else { decode(&document) };
        let returned = Note { tag: note::RETURN, key: calls[0].key, value: output.is_some().into(), ..Note::default() };
        let notes = vec![returned, Note { tag: note::OUTPUT, bytes: output.unwrap_or_default(), ..Note::default() }];
        Ok(Some(Probe { ending: Ending::Returned, report: None, notes, counters: Vec::new(), elapsed: Duration::ZERO }))
    };
    let plain = (0..40).map(|number| format!("text {number}").into_bytes());
    let documents: Vec<_> = plain.chain(odd.iter().map(|it| it.to_vec())).collect();
    let mut subject = Subject {
        plans: &[&plans[0], &plans[1]],
        samples: &samples.iter().map(|it| it.to_vec()).collect::<Vec<_>>(),
        documents: &mut |_| documents.clone(),
        run: &mut run,
        has_time: &|| true,
    };
    Inquiry::default().advance(&mut subject).unwrap().map(|(_, diagnosis)| diagnosis.input)
}

const LOSES_TILDES: Function = |text| Some(b">".iter().chain(text).copied().filter(|byte| *byte != b'~').collect());

#[test]
fn a_rare_breach_is_cut_down_and_reported() {
    assert_eq!(reported(LOSES_TILDES, &[b"sample"], &[b"more or less ~ so"]).unwrap(), b"~");
}

#[test]
fn a_correct_pair_and_a_refusal_are_no_breach() {
    assert_eq!(reported(|text| Some([b">", text].concat()), &[], &[b"a~b"]), None);
    assert_eq!(reported(|text| (!text.contains(&b'~')).then(|| [b">", text].concat()), &[], &[b"a~b"]), None);
}

#[test]
fn a_property_that_a_sample_or_most_documents_break_is_none() {
    assert_eq!(reported(LOSES_TILDES, &[b"sample~"], &[b"a~b"]), None);
    let many: Vec<_> = (0..60).map(|number| format!("~{number}")).collect();
    assert_eq!(reported(LOSES_TILDES, &[], &many.iter().map(String::as_bytes).collect::<Vec<_>>()), None);
}

#[test]
fn a_driver_that_has_changed_breaks_no_property() {
    static RUNS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    let changes: Function = |text| {
        let is_early = RUNS.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 40;
        Some([&b">"[..], if is_early { text } else { &text[..1] }].concat())
    };
    assert_eq!(reported(changes, &[], &[]), None);
}
