//! What names and comments suggest. Names only break ties, or stand in where there is no code to read.

/// The lower-case words of an identifier in any style. Digits part words and are dropped.
pub fn split(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let mut words = vec![String::new()];
    for (at, &letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).map_or('_', |before| letters[before]);
        let starts_word = letter.is_uppercase()
            && (before.is_lowercase() || letters.get(at + 1).is_some_and(|next| next.is_lowercase()));
        if starts_word || !letter.is_alphabetic() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphabetic()) {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether a word of `name` is in the space-separated `list`. There, `*len` is any word with that ending, `len*`
/// any with that start, and `*len*` any with that inside.
pub fn has(name: &str, list: &str) -> bool {
    split(name).iter().any(|word| is(word, list))
}

pub fn is(word: &str, list: &str) -> bool {
    list.split(' ').any(|entry| match (entry.strip_prefix('*'), entry.strip_suffix('*')) {
        (Some(_), Some(_)) => word.contains(entry.trim_matches('*')),
        (Some(ending), _) => word.ends_with(ending),
        (_, Some(start)) => word.starts_with(start),
        _ => word == entry,
    })
}

/// How much of `b` also appears in `a`, from 0 to 100.
pub fn likeness(a: &str, b: &str) -> i32 {
    let (first, second) = (split(a), split(b));
    let related =
        |a: &String, b: &String| a == b || (a.len().min(b.len()) >= 3 && (a.starts_with(b) || b.starts_with(a)));
    let shared = second.iter().filter(|word| first.iter().any(|other| related(word, other))).count();
    (100 * shared / second.len().max(1)) as i32
}

/// A comment in lower case, on one line.
pub fn flatten(doc: &str) -> String {
    doc.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Whether a flattened comment holds any of the `|`-separated phrases.
pub fn says(doc: &str, phrases: &str) -> bool {
    !doc.is_empty() && phrases.split('|').any(|phrase| doc.contains(phrase))
}

pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

pub const LENGTH: &str = "*len *length *size sz *count cnt n nb num* *bytes nchars nitems nelem* nmemb nsamples cap \
                          capacity avail* room argc cb cch max";
pub const NOT_LENGTH: &str = "*flag *flags *option *options opts mode type kind index idx *offset off pos position \
                              start id level code version enc encoding format fd line value seed port family";

pub const INDEX: &str = "index idx which nth slot row col column";
pub const WIDTH: &str = "*width w cols columns";
pub const HEIGHT: &str = "*height h rows lines";
pub const STRIDE: &str = "*stride *pitch";
pub const OUTPUT: &str = "out* dst dest* result* to target";
pub const USER_DATA: &str = "user* *opaque ctx ctxt context arg cookie closure priv* client* baton payload";
/// In the name of a `void *` type that stands for any memory.
pub const ANY_POINTER: &str = "void* ptr pointer gpointer";
pub const PATH: &str = "*path filename fname pathname file";
pub const DESTROY: &str = "*free *destroy *delete del *close release unref decref dispose end fini* cleanup deinit \
                           term terminate drop done discard uninit shutdown";
pub const CREATE: &str = "new create* make *open alloc* dup* copy clone parse* read* load* compile build init*";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_names_in_every_style() {
        assert_eq!(split("XMLParser_setUTF8Mode"), ["xml", "parser", "set", "utf", "mode"]);
        assert!(has("srcLen", LENGTH) && has("buflen", LENGTH) && !has("lend", LENGTH));
        assert!(has("gzwrite64", "*write*") && has("xreallocator", "*realloc*") && !has("writ", "*write*"));
    }
}
