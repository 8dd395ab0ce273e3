//! Documentation as sentences, and the search for stock phrases in them.
//!
//! A phrase says nothing until it is known what it is said of. That is the parameter whose entry it stands in, or else
//! the nearest one that the clause names before it. Where that is unclear, it is said of nothing.

use super::phrases::HEDGES;
use crate::api::Param;

/// Stands for the result among the names of parameters. It is a keyword of C, so no parameter has it.
pub const RESULT: &str = "return";
/// A parameter that is named more tokens than this before a phrase is seldom its subject. A guess.
const MAX_DISTANCE: usize = 9;

/// The documentation of one function or struct.
#[derive(Clone, Debug, Default)]
pub struct Prose {
    names: Vec<String>,
    pub sentences: Vec<Sentence>,
}

#[derive(Clone, Debug)]
pub struct Sentence {
    /// As written, on one line.
    pub text: String,
    /// The parameter, or [`RESULT`], whose entry it stands in.
    entry: Option<String>,
    tokens: Vec<String>,
}

/// A place where a phrase stands.
pub struct Said<'p> {
    pub sentence: &'p Sentence,
    /// Parameters, or [`RESULT`].
    pub subjects: Vec<&'p str>,
    /// The tokens that the pattern's `_`s stand for.
    pub blanks: Vec<&'p str>,
    /// The token after the phrase, or nothing.
    pub next: &'p str,
    /// Whether a `not` or its like comes just before.
    pub denied: bool,
}

impl Sentence {
    /// Whether one of its words is in the list, which is written as for [`super::has`].
    pub fn has(&self, list: &str) -> bool {
        self.words().any(|word| super::is(&word.to_lowercase(), list))
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.tokens.iter().map(String::as_str)
    }

    /// Whether it holds only at times, or only gives an example.
    pub fn is_hedged(&self) -> bool {
        self.has(HEDGES)
    }
}

impl Said<'_> {
    pub fn is_about(&self, name: &str) -> bool {
        self.subjects.contains(&name)
    }
}

impl Prose {
    pub fn new(doc: &str, params: &[Param]) -> Self {
        let mut prose = Self { names: params.iter().map(|param| param.name.clone()).collect(), sentences: Vec::new() };
        let (mut entry, mut text) = (None, String::new());
        for line in doc.lines().map(str::trim) {
            let heading = prose.entry_of(line);
            if heading.is_some() || line.is_empty() || line.starts_with(['@', '\\']) && !is_inline_markup(line) {
                prose.add(entry, &std::mem::take(&mut text));
                entry = heading;
            }
            text = format!("{text} {line}");
        }
        prose.add(entry, &text);
        params.iter().for_each(|param| prose.add(Some(param.name.clone()), &param.doc));
        prose
    }

    /// What a line starts the entry of: `@param[in] size`, `:param size:`, `@size:`, `size -` or `@return`.
    fn entry_of(&self, line: &str) -> Option<String> {
        let tokens = tokens(line);
        let mut words = tokens.iter().map(String::as_str).skip_while(|&token| token == "-");
        let first = words.next()?;
        let tagged = line.starts_with(['@', '\\', ':']);
        let is_name = |word: &&str| self.names.iter().any(|name| name == word);
        let name = match if first == ":" { words.next()? } else { first } {
            "param" | "arg" if tagged => {
                let rest: Vec<_> = words.collect();
                let after = if rest.first() == Some(&"[") { rest.iter().position(|&word| word == "]")? + 1 } else { 0 };
                rest.get(after).copied().filter(is_name)?
            }
            "return" | "returns" | "retval" | "result" if tagged => RESULT,
            word => Some(word).filter(is_name).filter(|_| {
                let rest = line.split_once(word).map_or("", |(_, rest)| rest.trim_start_matches(['`', '*']));
                rest.trim_start().starts_with(':') || rest.starts_with(" - ") || rest.starts_with("  ")
            })?,
        };
        Some(name.to_owned())
    }

    fn add(&mut self, entry: Option<String>, text: &str) {
        let words: Vec<_> = text.split_whitespace().collect();
        let ends = |word: &&str| {
            word.ends_with(['.', '!'])
                && !word.ends_with("..")
                && !["e.g.", "i.e."].contains(&word.trim_start_matches('('))
        };
        for sentence in words.split_inclusive(ends).map(|words| words.join(" ")) {
            self.sentences.push(Sentence { tokens: tokens(&sentence), text: sentence, entry: entry.clone() });
        }
    }

    /// Whether an identifier stands anywhere in it.
    pub fn names(&self, identifier: &str) -> bool {
        self.sentences.iter().any(|sentence| sentence.words().any(|word| word == identifier))
    }

    /// The first sentence that holds any of the `|`-separated phrases.
    pub fn quote(&self, phrases: &str) -> Option<&str> {
        let mut texts = self.sentences.iter().map(|sentence| sentence.text.as_str());
        texts.find(|text| super::says(&text.to_lowercase(), phrases))
    }

    /// Every place where one of the `|`-separated patterns stands. In a pattern, `a/b` is either word, `a?` may be
    /// absent, and `_` is any token.
    pub fn find<'p>(&'p self, patterns: &str) -> Vec<Said<'p>> {
        let patterns: Vec<Vec<_>> = patterns.split('|').map(|pattern| pattern.split(' ').collect()).collect();
        let mut found = Vec::new();
        for sentence in &self.sentences {
            let tokens = &sentence.tokens;
            for start in 0..tokens.len() {
                for (length, blanks) in patterns.iter().filter_map(|pattern| fit(pattern, &tokens[start..])) {
                    let next = tokens.get(start + length).map_or("", String::as_str);
                    let mut before = tokens[start.saturating_sub(3)..start].iter();
                    let denied = before.any(|word| super::is(&word.to_lowercase(), "not never no cannot t without"));
                    found.push(Said { sentence, subjects: self.subjects(sentence, start), blanks, next, denied });
                }
            }
        }
        found
    }

    fn subjects<'p>(&'p self, sentence: &'p Sentence, start: usize) -> Vec<&'p str> {
        let clause = sentence.tokens[..start].rsplit(|token| token == ";").next().unwrap_or_default();
        let param = |token: &String| {
            self.names
                .iter()
                .find(|name| *name == token && !["a", "in", "to", "from", "this"].contains(&token.as_str()))
        };
        let last = clause.iter().rposition(|token| param(token).is_some());
        if let Some(entry) = &sentence.entry {
            let is_own = last.is_none_or(|at| clause[at] == *entry || clause.len() - at > 3);
            return if is_own { vec![entry] } else { Vec::new() };
        }
        let result =
            clause.iter().rposition(|token| super::is(&token.to_lowercase(), "return returns returned result"));
        if result > last {
            return vec![RESULT];
        }
        let Some(last) = last.filter(|at| start.min(clause.len()) - at <= MAX_DISTANCE) else { return Vec::new() };
        // `x, y and z` are all subjects.
        let list =
            clause[..=last].iter().rev().take_while(|token| param(token).is_some() || *token == "and" || *token == ",");
        let list: Vec<_> = list.collect();
        let joined = if list.get(1).is_some_and(|token| *token == "and") { list.len() } else { 1 };
        list[..joined].iter().rev().filter_map(|token| param(token)).map(String::as_str).collect()
    }
}

/// Doxygen's `@p name` and its like, which may happen to start a line.
fn is_inline_markup(line: &str) -> bool {
    ["p ", "a ", "c ", "ref "].iter().any(|tag| line[1..].starts_with(tag))
}

/// How many tokens a pattern covers, and those that its blanks stand for.
fn fit<'t>(pattern: &[&str], tokens: &'t [String]) -> Option<(usize, Vec<&'t str>)> {
    let (mut at, mut blanks) = (0, Vec::new());
    for part in pattern {
        let (choices, optional) = part.strip_suffix('?').map_or((*part, false), |choices| (choices, true));
        match tokens.get(at) {
            Some(token) if choices == "_" => blanks.push(token.as_str()),
            Some(token) if choices.split('/').any(|word| word.eq_ignore_ascii_case(token)) => {}
            _ if optional => continue,
            _ => return None,
        }
        at += 1;
    }
    Some((at, blanks))
}

/// Words, numbers with their signs, and the punctuation that carries meaning. Markup is dropped.
fn tokens(text: &str) -> Vec<String> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let (mut found, mut rest) = (Vec::new(), text.replace("()", " "));
    for markup in ["@p ", "@a ", "@c ", "\\p ", "\\a ", "\\c ", "@ref ", "\\ref "] {
        rest = rest.replace(markup, "");
    }
    let (mut at, mut before) = (0, ' ');
    while let Some(first) = rest[at..].chars().next() {
        let tail = &rest[at + first.len_utf8()..];
        let signed = first == '-' && !is_word(before) && tail.starts_with(|next: char| next.is_ascii_digit());
        let more = match first {
            _ if is_word(first) || signed => tail.find(|letter| !is_word(letter)).unwrap_or(tail.len()),
            '.' => tail.len() - tail.trim_start_matches('.').len(),
            '<' | '>' => usize::from(tail.starts_with('=')),
            _ => 0,
        };
        let token = &rest[at..at + first.len_utf8() + more];
        // A star that touches a word is emphasis or a dereference, and one that stands alone or joins two multiplies.
        let multiplies =
            first == '*' && is_word(before) == tail.starts_with(is_word) && before != '*' && !tail.starts_with('*');
        if is_word(first) || multiplies || "-+/.,;:[]<>=^".contains(first) {
            found.push(token.to_owned());
        }
        (at, before) = (at + token.len(), token.chars().next_back().unwrap_or(first));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Shape, Type};

    /// What each use of the pattern is said of, with its blanks.
    fn check(doc: &str, pattern: &str, expected: &[&str]) {
        let ty = Type { spelling: String::new(), typedefs: Vec::new(), is_const: false, shape: Shape::Void };
        let prose = Prose::new(doc, &["x", "y", "out"].map(|name| Param::new(name, ty.clone())));
        let show = |said: &Said| [&said.subjects[..], &said.blanks].concat().join(" ");
        assert_eq!(prose.find(pattern).iter().map(show).collect::<Vec<_>>(), expected, "in {doc:?}");
    }

    #[test]
    fn a_phrase_belongs_to_the_entry_that_it_stands_in() {
        for entry in ["@param[in] y", "\\param y", "@y:", ":param y:", "y -", "- `y`:"] {
            check(
                &format!("Moves x.\n{entry} The row.\nFrom -1 to 7.\n\nFrom 2 to 3."),
                "from _ to _",
                &["y -1 7", "2 3"],
            );
        }
    }

    #[test]
    fn a_phrase_belongs_to_what_the_clause_names_before_it() {
        check("x is 0..7, and @p y is 1..3; z is 4..5.", "_ .. _", &["x 0 7", "y 1 3", "4 5"]);
        check("Both x and y may be NULL. Reads out and returns it or NULL.", "may be null|or null", &["x y", "return"]);
    }

    #[test]
    fn any_text_can_be_read() {
        check("é-1 *\n@\n\\é\n@param [in\n: …<=..", "é - _", &["1"]);
    }
}
