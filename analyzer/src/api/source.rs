//! Source text as tokens and comments, and the rules that say which comment describes which declaration.
//!
//! libclang attaches only comments that come before a declaration, and misreads headers that put the description
//! below. So the rules are our own, and go by layout: a comment belongs to what it touches.

use std::ops::Range;
use std::path::Path;

/// Larger files are generated tables, not something a person documented.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// One file, lexed without preprocessing.
pub struct LexedFile {
    text: Vec<u8>,
    /// The offset at which each line starts.
    lines: Vec<usize>,
    tokens: Vec<Range<usize>>,
    /// A run of one-line comments counts as one.
    comments: Vec<Range<usize>>,
}

/// A preprocessor line.
pub struct Directive {
    pub span: Range<usize>,
    /// Those after the `#`.
    pub tokens: Vec<String>,
}

impl LexedFile {
    pub fn open(path: &Path) -> std::io::Result<LexedFile> {
        let metadata = std::fs::metadata(path)?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
            return Err(std::io::Error::other("it is not a source file of ordinary size"));
        }
        std::fs::read(path).map(LexedFile::new)
    }

    pub fn new(text: Vec<u8>) -> LexedFile {
        let breaks = text.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(at, _)| at + 1);
        let lines = std::iter::once(0).chain(breaks).collect();
        let mut source = LexedFile { text, lines, tokens: Vec::new(), comments: Vec::new() };
        let mut at = 0;
        while at < source.text.len() {
            let rest = &source.text[at..];
            let span = at..at + lexeme_length(rest);
            at = span.end;
            if rest.starts_with(b"//") || rest.starts_with(b"/*") {
                source.add_comment(span);
            } else if !rest[0].is_ascii_whitespace() && rest[0] != b'\\' {
                source.tokens.push(span);
            }
        }
        source
    }

    fn add_comment(&mut self, span: Range<usize>) {
        let continued = self.comments.last().cloned().filter(|last| {
            let aligned = self.starts_line(last.start) || self.column(last.start) == self.column(span.start);
            let adjacent = self.text[last.end..span.start].trim_ascii().is_empty();
            let one_line = |span: &Range<usize>| self.newlines(span.clone()) == 0;
            let last_line = self.text[self.line_start(last.end).max(last.start)..last.end].trim_ascii_start();
            let alike = last_line.starts_with(&self.text[span.start..span.start + 2]) && one_line(&span);
            aligned && adjacent && alike && self.newlines(last.end..span.start) == 1
        });
        match (continued, self.comments.last_mut()) {
            (Some(_), Some(last)) => last.end = span.end,
            _ => self.comments.push(span),
        }
    }

    fn slice(&self, span: &Range<usize>) -> String {
        String::from_utf8_lossy(&self.text[span.clone()]).into_owned()
    }

    fn newlines(&self, span: Range<usize>) -> usize {
        self.line_of(span.end).saturating_sub(self.line_of(span.start))
    }

    /// Counted from 0.
    fn line_of(&self, at: usize) -> usize {
        self.lines.partition_point(|&start| start <= at) - 1
    }

    fn line_start(&self, at: usize) -> usize {
        self.lines[self.line_of(at)]
    }

    fn column(&self, at: usize) -> usize {
        at - self.line_start(at)
    }

    fn starts_line(&self, at: usize) -> bool {
        self.text[self.line_start(at)..at].iter().all(u8::is_ascii_whitespace)
    }

    fn tokens_in(&self, span: Range<usize>) -> &[Range<usize>] {
        let from = self.tokens.partition_point(|token| token.start < span.start);
        &self.tokens[from..self.tokens.partition_point(|token| token.start < span.end).max(from)]
    }

    fn next_token(&self, at: usize) -> Option<&Range<usize>> {
        self.tokens_in(at..usize::MAX).first()
    }

    fn next_comment(&self, at: usize) -> Option<&Range<usize>> {
        self.comments.get(self.comments.partition_point(|comment| comment.start < at))
    }

    /// The comment above the function `name`, if that is still defined on `line`.
    pub fn heading_of(&self, name: &str, line: u32) -> String {
        let Some(&start) = (line as usize).checked_sub(1).and_then(|index| self.lines.get(index)) else {
            return String::new();
        };
        let end = self.lines.get(line as usize).copied().unwrap_or(self.text.len());
        let named = |token: &Range<usize>| token.len() > 2 && name.contains(&self.slice(token));
        if self.tokens_in(start..end).iter().any(named) { self.heading(start) } else { String::new() }
    }

    pub fn token_at(&self, at: usize) -> Option<String> {
        self.next_token(at).map(|token| self.slice(token))
    }

    pub fn identifiers(&self) -> impl Iterator<Item = &str> {
        let tokens = self.tokens.iter().filter_map(|token| std::str::from_utf8(&self.text[token.clone()]).ok());
        tokens.filter(|token| is_identifier(token))
    }

    pub fn directives(&self) -> impl Iterator<Item = Directive> {
        let hashes = self.tokens.iter().filter(|token| self.text[token.start] == b'#' && self.starts_line(token.start));
        hashes.map(|hash| self.directive_from(hash.start, hash.end))
    }

    /// The tokens of each declaration or statement, without the directives among them.
    pub fn statements(&self) -> impl Iterator<Item = Vec<String>> {
        let directives: Vec<_> = self.directives().map(|directive| directive.span).collect();
        let is_code = move |token: &&Range<usize>| {
            let next = directives.get(directives.partition_point(|span| span.end <= token.start));
            next.is_none_or(|span| token.start < span.start)
        };
        let statements = self.tokens.split(|token| matches!(self.text[token.start], b';' | b'{' | b'}'));
        statements.map(move |tokens| tokens.iter().filter(&is_code).map(|token| self.slice(token)).collect())
    }

    /// The directive that contains the offset `at`.
    pub fn directive_at(&self, at: usize) -> Directive {
        let hash = self.tokens_in(0..at).iter().rfind(|token| self.text[token.start] == b'#');
        hash.map_or_else(|| self.directive_from(at, at), |hash| self.directive_from(hash.start, hash.end))
    }

    fn directive_from(&self, start: usize, mut end: usize) -> Directive {
        let mut tokens = Vec::new();
        for token in self.tokens_in(end..usize::MAX) {
            let mut lines = self.text[end..token.start].split(|&byte| byte == b'\n');
            lines.next_back();
            if lines.any(|line| !line.trim_ascii_end().ends_with(b"\\")) {
                break;
            }
            tokens.push(self.slice(token));
            end = token.end;
        }
        Directive { span: start..end, tokens }
    }

    /// Whether `span` holds anything but comments and preprocessor conditions.
    pub fn has_code(&self, span: Range<usize>) -> bool {
        self.tokens_in(span).iter().any(|token| matches!(self.text[token.start], b';' | b'{' | b'}'))
    }

    pub fn has_blank_line(&self, span: Range<usize>) -> bool {
        let mut lines = self.text.get(span.clone()).unwrap_or_default().split_inclusive(|&byte| byte == b'\n');
        let mut at = span.start + lines.next().map_or(0, <[u8]>::len);
        lines.any(|line| {
            at += line.len();
            let in_comment = self.comments.partition_point(|comment| comment.start < at).checked_sub(1);
            line.ends_with(b"\n")
                && line.trim_ascii().is_empty()
                && in_comment.is_none_or(|index| self.comments[index].end < at)
        })
    }

    /// Whether `span` holds a comment on lines of its own.
    pub fn has_heading(&self, span: Range<usize>) -> bool {
        let from = self.comments.partition_point(|comment| comment.start < span.start);
        self.comments[from..].iter().take_while(|c| c.start < span.end).any(|comment| self.starts_line(comment.start))
    }

    /// The description of the declaration that starts at `start`.
    pub fn describe(&self, start: usize) -> String {
        let start = start.min(self.text.len());
        let end = self.end_of_declaration(start);
        let below = self.comment_below(end);
        let above = self.comment_above(start).filter(|(_, touches)| *touches || below.is_none());
        let parts = [above.map(|(comment, _)| comment), self.comment_beside(end), below];
        let texts: Vec<String> = parts.into_iter().flatten().map(|comment| clean(&self.slice(comment))).collect();
        texts.join("\n").trim().to_owned()
    }

    /// The comment above the definition or directive that starts at `start`.
    pub fn heading(&self, start: usize) -> String {
        let comment = self.comment_above(start.min(self.text.len()));
        comment.map(|(comment, _)| clean(&self.slice(comment))).unwrap_or_default()
    }

    /// The description of a run of directives, which may be above it or below.
    pub fn describe_run(&self, run: Range<usize>) -> String {
        let after = self.comment_beside(run.end).map_or(run.end, |beside| beside.end);
        let below = self.comment_below(after);
        let above = self.comment_above(run.start).filter(|(_, touches)| *touches || below.is_none());
        let only = self.comment_beside(run.end).filter(|_| self.newlines(run.clone()) == 0);
        let comment = above.map(|(comment, _)| comment).or(below).or(only);
        comment.map(|comment| clean(&self.slice(comment))).unwrap_or_default()
    }

    /// The description of the parameter whose name is at `name`.
    pub fn describe_parameter(&self, name: usize) -> String {
        let name = name.min(self.text.len());
        let beside = self.next_comment(name).filter(|comment| {
            let between = self.tokens_in(name..comment.start);
            let separator = between.iter().position(|token| self.text[token.start] == b',');
            let ends_line = self.next_token(comment.end).is_none_or(|next| self.newlines(comment.end..next.start) > 0);
            // After the closing parenthesis, a comment is about the parameter only if that has the line to itself.
            let closed = between.iter().any(|token| self.text[token.start] == b';');
            let alone = || self.tokens_in(self.line_start(name)..name).iter().all(|t| self.text[t.start] != b'(');
            self.newlines(name..comment.start) == 0
                && separator.is_none_or(|at| at + 1 == between.len() && ends_line)
                && (!closed || alone())
        });
        let before = || {
            let separator = self.tokens_in(0..name).iter().rfind(|token| b"(,".contains(&self.text[token.start]))?;
            let comment = self.next_comment(separator.end).filter(|comment| comment.end <= name)?;
            (self.starts_line(comment.start) || self.newlines(comment.end..name) == 0).then_some(comment)
        };
        beside.or_else(before).map(|comment| clean(&self.slice(comment))).unwrap_or_default()
    }

    fn end_of_declaration(&self, start: usize) -> usize {
        let mut depth = 0u32;
        for token in self.tokens_in(start..usize::MAX) {
            match self.text[token.start] {
                b'{' => depth += 1,
                b'}' if depth > 1 => depth -= 1,
                b'}' => return token.end,
                b';' if depth == 0 => return token.end,
                _ => {}
            }
        }
        self.text.len()
    }

    /// The nearest comment above `start` that describes nothing else, and whether no blank line lies between.
    fn comment_above(&self, start: usize) -> Option<(&Range<usize>, bool)> {
        let comment = &self.comments[self.comments.partition_point(|comment| comment.end <= start).checked_sub(1)?];
        // Export macros, return types and conditions may come between, but no other declaration or definition.
        let between = self.tokens_in(comment.end..start);
        let defines = between.iter().any(|token| matches!(&self.text[token.clone()], b"define" | b"include"));
        if defines || self.has_code(comment.end..start) || !self.starts_line(comment.start) {
            return None;
        }
        let touches = !self.has_blank_line(comment.end..start);
        let previous = self.tokens_in(0..comment.start).last().filter(|token| self.text[token.start] == b';');
        let taken = previous.is_some_and(|previous| self.comment_below(previous.end) == Some(comment));
        (!taken).then_some((comment, touches))
    }

    fn comment_beside(&self, end: usize) -> Option<&Range<usize>> {
        let on_the_line = |comment: &&Range<usize>| self.newlines(end..comment.start) == 0;
        self.next_comment(end).filter(on_the_line).filter(|comment| !self.has_code(end..comment.start))
    }

    /// A comment that starts on the line after `end`, and is not the heading of what follows it.
    fn comment_below(&self, end: usize) -> Option<&Range<usize>> {
        let comment = self.next_comment(end)?;
        if self.newlines(end..comment.start) != 1 || !self.tokens_in(end..comment.start).is_empty() {
            return None;
        }
        let next = self.next_token(comment.end);
        let following = next.into_iter().chain(self.next_comment(comment.end)).map(|span| span.start).min();
        let points_back = self.text.get(comment.start + 3) == Some(&b'<');
        let closes = next.is_none_or(|token| self.text[token.start] == b'}');
        (points_back || closes || following.is_some_and(|at| self.has_blank_line(comment.end..at))).then_some(comment)
    }
}

pub fn is_identifier(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && token.bytes().all(is_word_byte)
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

/// The length of the token, comment or space that `text` starts with.
fn lexeme_length(text: &[u8]) -> usize {
    const OPERATORS: [&[u8]; 23] = [
        b"...", b"<<=", b">>=", b"##", b"->", b"<<", b">>", b"<=", b">=", b"==", b"!=", b"&&", b"||", b"++", b"--",
        b"::", b"+=", b"-=", b"*=", b"/=", b"|=", b"&=", b"^=",
    ];
    let until = |stop: fn(u8) -> bool| text.iter().position(|&byte| stop(byte)).unwrap_or(text.len());
    match text {
        [b'/', b'/', ..] => until(|byte| byte == b'\n'),
        [b'/', b'*', rest @ ..] => rest.windows(2).position(|pair| pair == b"*/").map_or(text.len(), |at| at + 4),
        [quote @ (b'"' | b'\''), ..] => {
            let mut at = 1;
            while at < text.len() && text[at] != *quote && text[at] != b'\n' {
                at += if text[at] == b'\\' { 2 } else { 1 };
            }
            // A lone apostrophe, as in the text of an `#error`, is a token by itself.
            if text.get(at) == Some(quote) { at + 1 } else { 1 }
        }
        [b'0'..=b'9', ..] => until(|byte| !is_word_byte(byte) && byte != b'.'),
        [first, ..] if is_word_byte(*first) => until(|byte| !is_word_byte(byte)),
        [first, ..] if first.is_ascii_whitespace() => until(|byte| !byte.is_ascii_whitespace()),
        _ => OPERATORS.iter().find(|operator| text.starts_with(operator)).map_or(1, |operator| operator.len()),
    }
}

/// A comment's text without its markers and margins.
fn clean(comment: &str) -> String {
    let lines = comment.lines().map(|line| {
        let line = line.trim();
        let line = line.strip_suffix("*/").map_or(line, |line| line.trim_end_matches('*'));
        let opened = line.strip_prefix("//").or_else(|| line.strip_prefix("/*"));
        let margin = || line.trim_start_matches('*');
        match opened {
            Some(line) => line.trim_start_matches(['/', '*', '!']).trim_start_matches('<').trim(),
            // A star that touches a word is a dereference, not a margin.
            None if margin().starts_with(|c: char| !c.is_whitespace()) => line,
            None => margin().trim(),
        }
    });
    lines.collect::<Vec<_>>().join("\n").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks the description of each `int NAME` in `text`.
    fn check(text: &str, describe: fn(&LexedFile, usize) -> String, expected: &[(&str, &str)]) {
        let source = LexedFile::new(text.into());
        for (name, doc) in expected {
            let start = text.find(&format!("int {name}")).unwrap();
            assert_eq!(describe(&source, start), *doc, "{name} in {text:?}");
        }
    }

    #[test]
    fn comments_go_with_what_they_touch() {
        let above =
            "/**\n * One.\n * *out is set.\n */\nAPI\nint a(void);\n// Two,\n// too.\nint b(void);\nint c(void);";
        check(above, LexedFile::describe, &[("a", "One.\n*out is set."), ("b", "Two,\ntoo."), ("c", "")]);
        let below =
            "/* Section */\n\nint a(void);\n/*\n One.\n\n More.\n*/\n\nint b(void);\n\n/* Three. */\n\nint c(void);";
        check(below, LexedFile::describe, &[("a", "One.\n\nMore."), ("b", ""), ("c", "Three.")]);
        let beside =
            "struct s {\n int a; // One,\n        // too.\n int b;\n int c; /**< Three. */\n // Four.\n int d;\n};";
        check(beside, LexedFile::describe, &[("a", "One,\ntoo."), ("b", ""), ("c", "Three."), ("d", "Four.")]);
    }

    #[test]
    fn parameters_have_their_own_comments() {
        let describe = |source: &LexedFile, start| source.describe_parameter(start + 4);
        check("void f(int a, /* One. */\n int b); /* Two. */", describe, &[("a", "One."), ("b", "Two.")]);
        check("void f(int a, /* out */ int b, int c /* n */); // F.", describe, &[("a", ""), ("b", "out"), ("c", "n")]);
        check("void f(int a); // F.", describe, &[("a", "")]);
    }

    #[test]
    fn directives_follow_continued_lines() {
        let source = LexedFile::new(b"#error don't\n# define F(x) \\\n  g(\"/*\", x) /* c */\nint y;".to_vec());
        let tokens = source.directives().nth(1).unwrap().tokens;
        assert_eq!(tokens.join(" "), "define F ( x ) g ( \"/*\" , x )");
    }

    #[test]
    fn any_text_can_be_described() {
        let mut state = 0x9e37_79b9_7f4a_7c15_u64;
        for _ in 0..2000 {
            let byte = |_| {
                state ^= state << 13;
                state ^= state >> 7;
                state ^= state << 17;
                b"/*/*\n\n \\\"';{}(,#a\xff"[(state % 18) as usize]
            };
            let source = LexedFile::new((0..24).map(byte).collect());
            for at in 0..26 {
                assert!(source.describe(at).len() + source.describe_parameter(at).len() < 300);
            }
            assert!(source.directives().all(|directive| directive.span.end <= 24));
        }
    }
}
