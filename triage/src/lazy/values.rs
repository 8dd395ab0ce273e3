//! The values that a lazy driver built for one call, read back from its notes.

use fuzzwright_wire::lazy::{Access, Built, Site, locate};
use fuzzwright_wire::note::{self, Note};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

/// More than this many lines would not be read.
const MAX_LINES: usize = 60;
const MAX_SHOWN_BYTES: usize = 96;
const MAX_WORD: usize = 32;
const MAX_WORDS: usize = 24;

/// The last call that a run began, which for a crash is the one that crashed.
#[derive(Debug, Default)]
pub struct LazyCall {
    pub key: u32,
    /// In the order in which they were built.
    pub values: Vec<Built>,
}

/// Bytes that lie together in one object.
struct Stretch {
    address: u64,
    bytes: Vec<u8>,
}

impl LazyCall {
    pub fn last(notes: &[Note]) -> Self {
        let Some(start) = notes.iter().rposition(|note| note.tag == note::CALL) else { return Self::default() };
        Self { key: notes[start].key, values: notes[start..].iter().filter_map(Built::from_note).collect() }
    }

    /// The numbers that stand for the library's state or for a caller's choice. Single bytes among other fields count,
    /// and those of a buffer, which is an object that was read only as bytes, do not.
    pub fn numbers(&self) -> Vec<Built> {
        let is_field = |value: &Built| {
            let beside = |other: &Built| !is_data(other) && object(other.address) == object(value.address);
            value.site.access() == Access::Bytes && value.size == 1 && self.values.iter().any(beside)
        };
        self.values.iter().filter(|value| value.site.access() == Access::Number || is_field(value)).copied().collect()
    }

    /// The contents of each buffer, longest first. They may make documents for the public functions.
    pub fn documents(&self, input: &[u8]) -> Vec<Vec<u8>> {
        let mut buffers: BTreeMap<_, Vec<u8>> = BTreeMap::new();
        for run in self.runs(input) {
            let Some((object, Ok(offset))) =
                locate(run.address).map(|(object, offset)| (object, usize::try_from(offset)))
            else {
                continue;
            };
            let buffer = buffers.entry(object).or_default();
            buffer.resize(offset, 0);
            buffer.extend(run.bytes);
        }
        let mut documents: Vec<_> = buffers.into_values().filter(|buffer| buffer.len() > 1).collect();
        documents.sort_by_key(|document| std::cmp::Reverse(document.len()));
        documents
    }

    /// Each number in both byte orders and in decimal, and each short run of bytes.
    pub fn words(&self, input: &[u8]) -> Vec<Vec<u8>> {
        let mut words: Vec<_> = self.runs(input).into_iter().map(|run| run.bytes).collect();
        for value in self.numbers().iter().filter(|value| number(input, value) > 1) {
            let (number, size) = (number(input, value), value.size.min(8));
            let (little, big) = (number.to_le_bytes()[..size].to_vec(), number.to_be_bytes()[8 - size..].to_vec());
            words.extend([little, big, number.to_string().into_bytes()]);
        }
        words.retain(|word| (1..=MAX_WORD).contains(&word.len()));
        words.dedup();
        words.split_off(words.len().saturating_sub(MAX_WORDS))
    }

    fn runs(&self, input: &[u8]) -> Vec<Stretch> {
        let mut data: Vec<_> = self.values.iter().filter(|value| is_data(value)).collect();
        data.sort_by_key(|value| value.address);
        let mut runs: Vec<Stretch> = Vec::new();
        for value in data {
            let bytes = (value.position..value.position + value.size).map(|at| input.get(at).copied().unwrap_or(0));
            match runs.last_mut().filter(|run| run.address + run.bytes.len() as u64 == value.address) {
                Some(run) => run.bytes.extend(bytes),
                None => runs.push(Stretch { address: value.address, bytes: bytes.collect() }),
            }
        }
        runs
    }

    /// Where a value lies: `arg2`, or `object1+8`.
    pub fn name(&self, value: &Built) -> String {
        if value.address != 0 {
            return place(value.address);
        }
        let flag = if value.site.has(Site::ARGUMENT) { Site::ARGUMENT } else { Site::RESULT };
        let earlier = self.values.iter().take_while(|other| *other != value);
        let number = earlier.filter(|other| other.address == 0 && other.site.has(flag)).count() + 1;
        if flag == Site::ARGUMENT { format!("arg{number}") } else { format!("callback result {number}") }
    }

    /// One line for each argument, and then for each field of each object.
    pub fn describe(&self, input: &[u8]) -> String {
        let mut lines: Vec<(u64, String)> = Vec::new();
        for value in self.values.iter().filter(|value| !is_data(value)) {
            let shown = match (value.site.access(), value.value) {
                (Access::Pointer, 0) => "NULL".to_owned(),
                (Access::Pointer, address) => format!("&{}", place(address).trim_end_matches("+0")),
                (_, number @ 0..10) => format!("{number} (i{})", 8 * value.size),
                (_, number) => format!("{number} ({number:#x}, i{})", 8 * value.size),
            };
            lines.push((value.address, format!("{} = {shown}", self.name(value))));
        }
        for Stretch { address, bytes } in self.runs(input) {
            let cut = if bytes.len() > MAX_SHOWN_BYTES { "..." } else { "" };
            let shown = bytes[..bytes.len().min(MAX_SHOWN_BYTES)].escape_ascii();
            lines.push((address, format!("{} = \"{shown}\"{cut} ({} bytes)", place(address), bytes.len())));
        }
        lines.sort_by_key(|line| line.0);

        let mut text: String = lines.iter().take(MAX_LINES).map(|(_, line)| format!("  {line}\n")).collect();
        if lines.len() > MAX_LINES {
            writeln!(text, "  and {} more", lines.len() - MAX_LINES).ok();
        }
        text
    }
}

fn is_data(value: &Built) -> bool {
    matches!(value.site.access(), Access::Bytes | Access::Text)
}

fn object(address: u64) -> Option<usize> {
    locate(address).map(|(object, _)| object)
}

fn place(address: u64) -> String {
    locate(address)
        .map_or_else(|| format!("{address:#x}"), |(object, offset)| format!("object{}{offset:+}", object + 1))
}

/// The value of one of [`LazyCall::numbers`].
pub fn number(input: &[u8], value: &Built) -> u64 {
    if is_data(value) { input.get(value.position).copied().unwrap_or(0).into() } else { value.value }
}

/// The input with one of [`LazyCall::numbers`] changed to a value below 128, and everything after it still in step.
pub fn with_number(input: &[u8], value: &Built, number: u8) -> Vec<u8> {
    let encoding = encoding(input, value);
    let mut changed = input.to_vec();
    changed.resize(changed.len().max(encoding.end), 0);
    changed.splice(encoding, [number]);
    changed
}

fn encoding(input: &[u8], value: &Built) -> Range<usize> {
    let mut stream = fuzzwright_wire::lazy::Stream::new(input);
    stream.position = value.position;
    if is_data(value) {
        stream.byte();
    } else {
        stream.number(value.size, &[]);
    }
    value.position..stream.position
}

#[cfg(test)]
mod tests {
    use super::*;
    use fuzzwright_wire::lazy::{ARENA, HEADROOM, STRIDE};

    const INPUT: &[u8] = b"\xc0\x34\x12\x07ab";

    /// `f(&{ i32 0x1234, i8 7, &"ab" })`
    fn call() -> LazyCall {
        let [first, second] = [0, 1].map(|object| ARENA + (object * STRIDE + HEADROOM) as u64);
        let built = |access, flags, position, value, address, size| Built {
            site: Site::new(access, flags),
            position,
            value,
            address,
            size,
        };
        let values = vec![
            built(Access::Pointer, Site::ARGUMENT, 0, first, 0, 8),
            built(Access::Number, 0, 0, 0x1234, first, 4),
            built(Access::Bytes, 0, 3, 0, first + 4, 1),
            built(Access::Pointer, 0, 4, second, first + 8, 8),
            built(Access::Bytes, 0, 4, 0, second, 1),
            built(Access::Bytes, 0, 5, 0, second + 1, 1),
        ];
        LazyCall { key: 1, values }
    }

    #[test]
    fn values_are_shown_field_by_field() {
        let expected = r#"  arg1 = &object1
  object1+0 = 4660 (0x1234, i32)
  object1+4 = "\x07" (1 bytes)
  object1+8 = &object2
  object2+0 = "ab" (2 bytes)
"#;
        assert_eq!(call().describe(INPUT), expected);
    }

    #[test]
    fn a_byte_is_a_number_among_fields_and_data_in_a_buffer() {
        let numbers: Vec<_> = call().numbers().iter().map(|value| number(INPUT, value)).collect();
        assert_eq!(numbers, [0x1234, 7]);
        assert!(call().documents(INPUT).contains(&b"ab".to_vec()));
    }

    #[test]
    fn changing_a_number_keeps_later_values_in_step() {
        assert_eq!(with_number(INPUT, &call().numbers()[0], 1), b"\x01\x07ab");
    }
}
