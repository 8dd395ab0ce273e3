//! A fuzzing dictionary: the constants and strings that the code compares its input with, or looks it up in.
//!
//! Each source of evidence has a weight, and a token keeps the best that it earns. Messages and format strings are
//! recognized by their text and by where they go, and left out.

use crate::value::{Opcode, Predicate, Value};
use inkwell::module::Module;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A larger dictionary makes each of its tokens less likely to be tried.
const MAX_TOKENS: usize = 2000;
/// libFuzzer ignores longer words.
const MAX_LENGTH: usize = 64;

// The weights are guesses: only their order matters.
const COMPARED_TEXT: u32 = 100;
const SIGNATURE: u32 = 80;
const COMPARED_NUMBER: u32 = 70;
const SMALL_TABLE: u32 = 60;
const OTHER_STRING: u32 = 50;
const OTHER_BYTE_ORDER: u32 = 40;
const LARGE_TABLE: u32 = 30;
/// Often no token at all: a pair of bytes, a tiny array, or one way of a `switch`.
const DOUBTFUL: u32 = 20;

/// Best first.
pub(crate) fn collect(module: &Module<'_>) -> Vec<Vec<u8>> {
    let functions: Vec<_> = module.get_functions().map(|function| Value::of(module, function)).collect();
    let roles: HashMap<_, _> = functions.iter().map(|&function| (function, StringUse::of(function))).collect();
    let mut found = Weights::default();
    for &function in &functions {
        let mut runs = Runs::default();
        for instruction in function.instructions() {
            if let Some((subject, constants)) = equality(instruction) {
                match (loaded_byte(subject), &constants[..]) {
                    (Some(address), &[byte]) => runs.compare(place(module, address), byte as u8, &mut found),
                    (Some(address), _) => runs.branch(place(module, address), &constants, &mut found),
                    (None, _) => constants.iter().for_each(|&constant| found.number(subject, constant)),
                }
            } else if let Some(callee) = instruction.callee() {
                found.arguments(module, instruction, roles.get(&callee).copied().unwrap_or(StringUse::Other));
            }
        }
        runs.finish(&mut found);
    }
    for variable in module.get_globals() {
        found.table(module, Value::of(module, variable));
    }

    // Functions name themselves in their messages.
    let names: HashSet<_> = functions.iter().map(|function| function.name().into_bytes()).collect();
    let mut tokens: Vec<_> =
        found.0.into_iter().filter(|(token, score)| score.weight == COMPARED_TEXT || !names.contains(token)).collect();
    tokens.sort_by(|(a, a_score), (b, b_score)| (Reverse(a_score), a).cmp(&(Reverse(b_score), b)));
    tokens.into_iter().take(MAX_TOKENS).map(|(token, _)| token).collect()
}

/// What a function does with a string.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StringUse {
    Compares,
    Reports,
    Other,
}

impl StringUse {
    fn of(function: Value<'_>) -> Self {
        const REPORTING: [&str; 11] =
            ["print", "err", "warn", "assert", "fail", "debug", "puts", "getenv", "fatal", "panic", "throw"];
        /// Longer functions do more than compare.
        const MAX_INSTRUCTIONS: usize = 100;

        let compares = |instruction: Value<'_>| match instruction.callee() {
            Some(callee) => is_comparison(&callee.name()),
            None => instruction.predicate().is_some() && instruction.operands().all(|side| loaded_byte(side).is_some()),
        };
        let name = function.name().to_lowercase();
        if is_comparison(&name) {
            Self::Compares
        } else if REPORTING.iter().any(|word| name.contains(word)) {
            Self::Reports
        } else if function.instructions().nth(MAX_INSTRUCTIONS).is_none() && function.instructions().any(compares) {
            Self::Compares
        } else {
            Self::Other
        }
    }
}

fn is_comparison(name: &str) -> bool {
    const COMPARING: [&str; 9] = ["cmp", "compare", "equal", "strstr", "casestr", "memmem", "_with", "4find", "_zsteq"];
    COMPARING.iter().any(|word| name.contains(word))
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    weight: u32,
    uses: u32,
}

#[derive(Default)]
struct Weights(HashMap<Vec<u8>, Score>);

impl Weights {
    fn add(&mut self, token: &[u8], weight: u32) {
        if (2..=MAX_LENGTH).contains(&token.len()) && token.iter().any(|&byte| byte != 0) {
            let score = self.0.entry(token.to_vec()).or_default();
            *score = Score { weight: score.weight.max(weight), uses: score.uses + 1 };
        }
    }

    fn number(&mut self, subject: Value<'_>, constant: i64) {
        let width = subject.bits().unwrap_or(0).min(64) as usize / 8;
        if width < 2 || (-256..256).contains(&constant) {
            return;
        }
        let value = constant as u64 & (u64::MAX >> (64 - 8 * width));
        // Limits and masks.
        if value.is_power_of_two() || value.wrapping_add(1).is_power_of_two() {
            return;
        }
        let length = (8 - value.leading_zeros() as usize / 8).next_multiple_of(2).min(width);
        let little = &value.to_le_bytes()[..length];
        let big: Vec<_> = little.iter().rev().copied().collect();
        let weight = if length >= 4 && is_text(little) { COMPARED_TEXT } else { COMPARED_NUMBER };
        // A wide load may be of the input itself, or of a field that was assembled from it in either order.
        let swapped = subject.callee().is_some_and(|callee| callee.name().starts_with("llvm.bswap"));
        let loaded = subject.opcode() == Some(Opcode::LLVMLoad);
        self.add(&big, if loaded { OTHER_BYTE_ORDER } else { weight });
        if !swapped {
            self.add(little, if loaded { weight } else { weight.min(COMPARED_NUMBER) });
        }
    }

    fn arguments(&mut self, module: &Module<'_>, call: Value<'_>, role: StringUse) {
        for bytes in call.arguments().filter_map(|argument| pointed_bytes(module, argument)) {
            match role {
                StringUse::Compares => {
                    let length = call.arguments().filter_map(Value::integer).find(|&length| length > 1);
                    let counted = length.and_then(|length| bytes.get(..length as usize));
                    self.add(counted.unwrap_or(unterminated(bytes)), COMPARED_TEXT);
                }
                StringUse::Other if is_keyword(unterminated(bytes)) => self.add(unterminated(bytes), OTHER_STRING),
                StringUse::Other | StringUse::Reports => {}
            }
        }
    }

    fn table(&mut self, module: &Module<'_>, variable: Value<'_>) {
        let Some(initializer) = variable.operand(0).filter(|_| !variable.name().starts_with("llvm.")) else { return };
        if let Some(bytes) = initializer.bytes() {
            return self.array(bytes);
        }
        let mut words = Vec::new();
        let mut pending = vec![initializer];
        while let Some(value) = pending.pop() {
            match value.bytes().or_else(|| pointed_bytes(module, value)) {
                Some(bytes) => words.push(unterminated(bytes)),
                // Position-independent tables hold differences of addresses, of which the first is the string's.
                None if !value.is_variable() && !value.is_function() => pending.extend(value.operands()),
                None => {}
            }
        }
        // The short entries in a table of messages are messages too.
        let keywords: Vec<_> = words.iter().filter(|word| is_keyword(word)).collect();
        if keywords.len() * 3 >= words.len() {
            let weight = if keywords.len() <= 100 { SMALL_TABLE } else { LARGE_TABLE };
            keywords.into_iter().for_each(|word| self.add(word, weight));
        }
    }

    /// An array of bytes is a signature if it is short and not a string, or a list of words with NULs between them.
    fn array(&mut self, bytes: &[u8]) {
        let words: Vec<_> = bytes.split(|&byte| byte == 0).filter(|word| !word.is_empty()).collect();
        if words.len() > 2 && words.iter().all(|word| is_text(word)) && bytes.len() > 3 * words.len() {
            words.into_iter().filter(|word| is_keyword(word)).for_each(|word| self.add(word, SMALL_TABLE));
        } else if (3..=16).contains(&bytes.len()) && !bytes.strip_suffix(&[0]).is_some_and(is_text) {
            // Lookup tables of small numbers are far more common than signatures.
            if bytes.iter().filter(|byte| byte.is_ascii_alphabetic()).count() >= 2 {
                self.add(bytes, SIGNATURE);
            } else if bytes.len() <= 4 {
                self.add(bytes, DOUBTFUL);
            }
        }
    }
}

/// Joins comparisons of single characters at consecutive offsets: `p[0] == '<' && p[1] == '!'`.
#[derive(Default)]
struct Runs(HashMap<u64, (i64, Vec<u8>)>);

impl Runs {
    fn compare(&mut self, (base, offset): (u64, i64), byte: u8, found: &mut Weights) {
        let (start, run) = self.0.entry(base).or_insert((offset, Vec::new()));
        let position = usize::try_from(offset.wrapping_sub(*start)).ok().filter(|&position| position <= run.len());
        if position != Some(run.len()) {
            Self::keep(run, found);
            // Another character at an offset that was already tested is an alternative with the same prefix.
            run.truncate(position.unwrap_or(0));
            if position.is_none() {
                *start = offset;
            }
        }
        run.push(byte);
    }

    /// A `switch` ends a run, since the layout does not show which of its ways the next comparison follows.
    fn branch(&mut self, (base, offset): (u64, i64), cases: &[i64], found: &mut Weights) {
        let Some((start, run)) = self.0.remove(&base) else { return };
        Self::keep(&run, found);
        if let Some(prefix) = usize::try_from(offset.wrapping_sub(start)).ok().and_then(|length| run.get(..length)) {
            cases.iter().for_each(|&case| found.add(unterminated(&[prefix, &[case as u8]].concat()), DOUBTFUL));
        }
    }

    fn finish(self, found: &mut Weights) {
        self.0.values().for_each(|(_, run)| Self::keep(run, found));
    }

    fn keep(run: &[u8], found: &mut Weights) {
        let run = unterminated(run);
        found.add(
            run,
            match run.len() {
                3.. => COMPARED_TEXT,
                _ if is_text(run) => OTHER_BYTE_ORDER,
                _ => DOUBTFUL,
            },
        );
    }
}

/// The value that an instruction tests for equality with constants, and those constants.
fn equality(instruction: Value<'_>) -> Option<(Value<'_>, Vec<i64>)> {
    if instruction.opcode()? == Opcode::LLVMSwitch {
        return Some((instruction.operand(0)?, instruction.cases().collect()));
    }
    if !matches!(instruction.predicate()?, Predicate::LLVMIntEQ | Predicate::LLVMIntNE) {
        return None;
    }
    let (left, right) = (instruction.operand(0)?, instruction.operand(1)?);
    right.integer().map(|constant| (left, vec![constant])).or_else(|| Some((right, vec![left.integer()?])))
}

fn unextended(value: Value<'_>) -> Value<'_> {
    match value.opcode() {
        Some(Opcode::LLVMZExt | Opcode::LLVMSExt) => value.operand(0).unwrap_or(value),
        _ => value,
    }
}

/// The address that a character was loaded from.
fn loaded_byte(value: Value<'_>) -> Option<Value<'_>> {
    let value = unextended(value);
    (value.opcode()? == Opcode::LLVMLoad && value.bits()? == 8).then(|| value.operand(0))?
}

/// An address as the fingerprint of an expression and an offset from it. Unoptimized code computes the same
/// expression afresh for each character.
fn place(module: &Module<'_>, address: Value<'_>) -> (u64, i64) {
    let (base, mut offset) = address.split_offset(module);
    let mut hasher = DefaultHasher::new();
    match (base.opcode(), base.operand(0), base.operand(1).map(unextended), base.operand(2)) {
        (Some(Opcode::LLVMGetElementPtr), Some(array), Some(mut index), None) => {
            if let (Some(Opcode::LLVMAdd), Some(step)) = (index.opcode(), index.operand(1).and_then(Value::integer)) {
                offset = offset.wrapping_add(step);
                index = index.operand(0).map_or(index, unextended);
            }
            fingerprint(array, 6, &mut hasher);
            fingerprint(index, 6, &mut hasher);
        }
        _ => fingerprint(base, 6, &mut hasher),
    }
    (hasher.finish(), offset)
}

fn fingerprint(value: Value<'_>, depth: u32, hasher: &mut DefaultHasher) {
    match value.opcode() {
        Some(opcode @ (Opcode::LLVMLoad | Opcode::LLVMGetElementPtr | Opcode::LLVMZExt | Opcode::LLVMSExt))
            if depth > 0 =>
        {
            (opcode as u32).hash(hasher);
            value.operands().for_each(|operand| fingerprint(operand, depth - 1, hasher));
        }
        _ => value.hash(hasher),
    }
}

/// The bytes from a constant address to the end of its array.
fn pointed_bytes<'m>(module: &Module<'_>, pointer: Value<'m>) -> Option<&'m [u8]> {
    let (base, offset) = pointer.split_offset(module);
    base.is_variable().then(|| base.operand(0)?.bytes()?.get(usize::try_from(offset).ok()?..))?
}

fn unterminated(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// Whether text could be part of a format's syntax, and not prose, a format string or a source file's name.
fn is_keyword(text: &[u8]) -> bool {
    let prose = text.contains(&b' ') && text.iter().filter(|byte| byte.is_ascii_lowercase()).count() > 3;
    let format = text.windows(2).any(|pair| pair[0] == b'%' && (pair[1].is_ascii_alphanumeric() || pair[1] == b'.'));
    let source = [".c", ".h", ".cc", ".cpp"].iter().any(|extension| text.ends_with(extension.as_bytes()));
    is_text(text) && !prose && !format && !source && !text.contains(&b'\n')
}
