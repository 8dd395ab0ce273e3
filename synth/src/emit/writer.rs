//! Indented C text, and the spelling of declarations, names and literals.

pub use fuzzwright_model::syntax::{declare, identifier, identifiers, pointer_to};
use std::collections::BTreeSet;

/// Source text, written a line at a time.
#[derive(Default)]
pub struct Writer {
    text: String,
    depth: usize,
    /// The text is for export, so it leaves no notes for the runtime.
    pub silent: bool,
}

impl Writer {
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text.push_str(&"    ".repeat(self.depth));
        self.text.push_str(line.as_ref());
        self.text.push('\n');
    }

    /// A line that only the runtime needs.
    pub fn note(&mut self, line: impl AsRef<str>) {
        if !self.silent {
            self.line(line);
        }
    }

    /// Adds what another writer wrote, at this one's depth.
    pub fn append(&mut self, text: &str) {
        text.lines().for_each(|line| if line.is_empty() { self.blank() } else { self.line(line) });
    }

    pub fn blank(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") && !self.text.ends_with("{\n") {
            self.text.push('\n');
        }
    }

    pub fn label(&mut self, label: &str) {
        self.text.push_str(label);
        self.text.push_str(":\n");
    }

    pub fn comment(&mut self, text: &str) {
        self.line(format!("/* {} */", in_comment(text)));
    }

    pub fn open(&mut self, head: impl AsRef<str>) {
        self.line(format!("{} {{", head.as_ref()).trim_start());
        self.depth += 1;
    }

    /// Closes one block and opens the next, as `else` and `catch` do.
    pub fn reopen(&mut self, head: &str) {
        self.depth -= 1;
        self.open(format!("}} {head}"));
    }

    pub fn close(&mut self) {
        self.close_with("");
    }

    pub fn close_with(&mut self, tail: &str) {
        self.depth -= 1;
        self.line(format!("}}{tail}"));
    }

    /// An `if` around some statements.
    pub fn when(&mut self, condition: &str, statements: &[String]) {
        if let [statement] = statements {
            return self.line(format!("if ({condition}) {statement}"));
        }
        self.open(format!("if ({condition})"));
        statements.iter().for_each(|statement| self.line(statement));
        self.close();
    }

    /// `head`, the items and `tail` on one line if they fit, else wrapped.
    pub fn list(&mut self, head: &str, items: &[String], separator: &str, tail: &str) {
        let (mut line, mut empty) = (head.to_owned(), true);
        for (index, item) in items.iter().enumerate() {
            if !empty && self.depth * 4 + line.len() + item.len() > WIDTH {
                self.line(line.trim_end());
                line = " ".repeat(8);
            }
            line.push_str(item);
            line.push_str(if index + 1 < items.len() { separator } else { "" });
            empty = false;
        }
        self.line(line + tail);
    }

    pub fn finish(self) -> String {
        self.text
    }
}

const WIDTH: usize = 116;

/// Text from the library, made unable to end a comment or a line.
pub fn in_comment(text: &str) -> String {
    text.replace("*/", "* /").replace("/*", "/ *").replace(|c: char| c.is_control() || c == '\\', " ")
}

/// The comment that opens a file. Long lines are wrapped, and keep their indentation.
pub fn opening_comment(lines: &[String]) -> String {
    let mut text = String::new();
    for line in lines.iter().map(|line| in_comment(line)) {
        let mut row = " *".to_owned();
        for word in line.split(' ') {
            if row.len() + word.len() >= WIDTH {
                text += &format!("{row}\n");
                row = format!(" *{}", &line[..line.len() - line.trim_start().len()]);
            }
            row += &format!(" {word}");
        }
        text += &format!("{}\n", row.trim_end());
    }
    text.strip_prefix(" *").map_or_else(String::new, |text| format!("/*{text} */\n"))
}

/// Hands out identifiers that clash with nothing.
#[derive(Clone, Default)]
pub struct Names(BTreeSet<String>);

/// Keywords of either language, macros of the C library, and the names that emitted code uses for itself.
const RESERVED: &str = "alignas alignof and asm auto bitand bitor bool break case catch char class compl concept const \
    constexpr continue decltype default delete do double else enum errno explicit export extern false float for free \
    friend goto if inline int linux long main malloc memcpy memset mutable namespace new noexcept not operator or \
    private protected public realloc register requires restrict return setjmp short signed sizeof static std stderr \
    stdin stdout strlen struct switch template this throw true try typedef typeid typename typeof union unix unsigned \
    using virtual void volatile while xor";

impl Names {
    /// Keeps every identifier in `text` from being handed out.
    pub fn reserve(&mut self, text: &str) {
        self.0.extend(identifiers(text).map(str::to_owned));
    }

    pub fn fresh(&mut self, wanted: &str) -> String {
        let base = if wanted == "this" { "self".to_owned() } else { identifier(wanted) };
        let free = |name: &String| !self.0.contains(name) && !RESERVED.split(' ').any(|word| word == name);
        let name = std::iter::once(base.clone()).chain((2..).map(|n| format!("{base}{n}"))).find(free).unwrap_or(base);
        self.0.insert(name.clone());
        name
    }
}

pub fn integer(value: i64) -> String {
    if value == i64::MIN { "INT64_MIN".to_owned() } else { value.to_string() }
}

/// String literals that together hold exactly these bytes.
pub fn literals(bytes: &[u8]) -> Vec<String> {
    let mut pieces = vec![String::from('"')];
    for (index, &byte) in bytes.iter().enumerate() {
        if pieces.last().is_some_and(|piece| piece.len() > 90) {
            pieces.push(String::from('"'));
        }
        let digit_follows = bytes.get(index + 1).is_some_and(u8::is_ascii_digit);
        let escaped = match byte {
            b'\n' => "\\n".to_owned(),
            b'\t' => "\\t".to_owned(),
            // A second question mark could make a trigraph.
            b'?' if index > 0 && bytes[index - 1] == b'?' => "\\?".to_owned(),
            b'"' | b'\\' => format!("\\{}", byte as char),
            b' '..=b'~' => (byte as char).to_string(),
            _ if digit_follows => format!("\\{byte:03o}"),
            _ => format!("\\{byte:o}"),
        };
        pieces.last_mut().into_iter().for_each(|piece| piece.push_str(&escaped));
    }
    pieces.into_iter().map(|piece| piece + "\"").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_keep_every_byte_apart() {
        assert_eq!(literals(b"a\x001\xff\"??/\n"), [r#""a\0001\377\"?\?/\n""#]);
    }

    #[test]
    fn names_avoid_keywords_and_each_other() {
        let mut names = Names::default();
        names.reserve("form *");
        assert_eq!(["class", "form", "a.b", "a_b"].map(|name| names.fresh(name)), ["class2", "form2", "a_b", "a_b2"]);
    }

    #[test]
    fn library_text_cannot_end_a_comment() {
        assert_eq!(in_comment("a */ b\n"), "a * / b ");
    }
}
