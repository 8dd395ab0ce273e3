//! Makes text that came from the library safe to use in a file name.

use crate::checksum::checksum;
pub use fuzzwright_model::text::*;

/// Leaves room for an extension and a suffix such as `_seed_corpus.zip`.
const MAX_FILE_NAME: usize = 96;

/// A name of letters, digits, `_` and `-`. A name that is one already is unchanged, and different names stay different.
pub fn file_name(name: &str) -> String {
    let safe = |(index, c): (usize, char)| if c.is_ascii_alphanumeric() || (c == '-' && index > 0) { c } else { '_' };
    let clean: String = name.chars().take(MAX_FILE_NAME).enumerate().map(safe).collect();
    if clean == name && !name.is_empty() {
        return clean;
    }
    format!("{}_{:08x}", &clean[..clean.len().min(MAX_FILE_NAME - 9)], checksum(name.as_bytes()) as u32)
}

/// A file that a person wrote: UTF-8, or what its byte order mark says. A stray byte, as in a comment, is replaced.
pub(crate) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_are_safe_distinct_and_stable() {
        let long = "x".repeat(300);
        let names = ["parse_v2", "../up", "._/up", "-rf", "", "a b", "a::b", "é", &long].map(file_name);
        assert_eq!(names[0], "parse_v2");
        for (index, name) in names.iter().enumerate() {
            assert!(!name.starts_with('-') && !name.contains(['/', '.', ' ']) && name.len() <= MAX_FILE_NAME);
            assert!(!names[..index].contains(name));
            assert_eq!(&file_name(name), name);
        }
    }
}
