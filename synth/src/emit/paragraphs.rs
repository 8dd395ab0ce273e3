//! Picks the helpers that a program uses out of a text of them.

use super::writer::identifiers;
use std::collections::BTreeSet;

/// The paragraphs of `helpers` that `code` needs, in their order. A paragraph declares the names that appear first in it.
pub fn needed<'a>(helpers: &'a str, code: &str) -> Vec<&'a str> {
    let mut declared = BTreeSet::new();
    let paragraphs = helpers.split("\n\n").map(|text| {
        let own: Vec<_> = names(text).filter(|name| declared.insert(*name)).collect();
        (text.trim_end(), own)
    });
    let paragraphs: Vec<_> = paragraphs.collect();
    let (mut wanted, mut kept) = (names(code).collect::<BTreeSet<_>>(), Vec::new());
    for (text, own) in paragraphs.into_iter().rev() {
        if own.iter().any(|name| wanted.contains(name)) {
            wanted.extend(names(text));
            kept.insert(0, text);
        }
    }
    kept
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().flat_map(|line| line.split("/*").next());
    code.flat_map(identifiers).filter(|word| word.starts_with("fw_") || word.starts_with("FW_"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_helper_brings_what_it_needs_and_no_more() {
        let helpers = "/* fw_c */\nenum { FW_A, FW_B };\n\nint fw_unused;\n\nint fw_c = FW_B;\n";
        assert_eq!(super::needed(helpers, "return fw_c;"), ["/* fw_c */\nenum { FW_A, FW_B };", "int fw_c = FW_B;"]);
    }
}
