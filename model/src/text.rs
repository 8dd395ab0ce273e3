//! Makes text that came from the library safe to print, or to put in a command.

/// Text with everything that could move a terminal's cursor or reorder its characters spelled out. Lines are kept.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if misleads(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// Whether a character could move a terminal's cursor, or reorder the text around it.
pub fn misleads(c: char) -> bool {
    let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && c != '\n' && c != '\t')
}

/// Printable text on one line of at most `width` characters.
pub fn one_line(text: &str, width: usize) -> String {
    let line = printable(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    if line.chars().count() <= width {
        return line;
    }
    line.chars().take(width.saturating_sub(3)).chain("...".chars()).collect()
}

/// A word as it must be typed in a shell.
pub fn shell_word(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).expect("only a NUL can be refused").into_owned()
}

/// A count with its noun: `1 driver`, `2 drivers`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_controls_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\u{202e}\r\né"), "a\\u{1b}[2J\\u{202e}\\r\né");
        assert_eq!(one_line("one\n two  three", 10), "one two...");
    }

    #[test]
    fn words_are_quoted_only_when_they_must_be() {
        assert_eq!([shell_word("out/a.c"), shell_word("it's $x")], ["out/a.c", r#""it's "'$x'"#]);
    }
}
