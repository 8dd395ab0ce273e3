//! Collects the source text that stands in for a header.

use crate::api::Snippet;
use crate::api::source::is_identifier;

/// Includes come first, then the bare tags, so that anything may point at anything. The rest keep the order in which
/// they were added, which must be after whatever they use by value.
#[derive(Default)]
pub struct Snippets {
    includes: Vec<Snippet>,
    tags: Vec<Snippet>,
    definitions: Vec<Snippet>,
}

impl Snippets {
    /// Notes that the system's `header` declares `name`.
    pub fn include(&mut self, header: &str, name: &str) {
        let text = format!("#include <{header}>");
        match self.includes.iter_mut().find(|snippet| snippet.text == text) {
            Some(snippet) if snippet.declares.iter().any(|known| known == name) => {}
            Some(snippet) => snippet.declares.push(name.to_owned()),
            None => self.includes.push(Snippet { declares: vec![name.to_owned()], needs: Vec::new(), text }),
        }
    }

    pub fn announce(&mut self, scope: &str, keyword: &str, tag: &str) {
        let text = within(scope, format!("{keyword} {tag};"));
        self.tags.push(Snippet { declares: vec![tag.to_owned()], needs: Vec::new(), text });
    }

    /// `spellings` are those of the types that `text` uses.
    pub fn define(&mut self, scope: &str, declares: Vec<String>, spellings: &[String], text: String) {
        let words = spellings.iter().flat_map(|spelling| spelling.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let mut needs: Vec<String> = words.filter(|word| is_identifier(word)).map(str::to_owned).collect();
        needs.sort();
        needs.dedup();
        self.definitions.push(Snippet { declares, needs, text: within(scope, text) });
    }

    pub fn finish(mut self) -> Vec<Snippet> {
        self.includes.sort_by(|a, b| a.text.cmp(&b.text));
        self.includes.into_iter().chain(self.tags).chain(self.definitions).collect()
    }
}

/// `scope` is empty, or ends in `::`.
fn within(scope: &str, text: String) -> String {
    match scope.strip_suffix("::") {
        Some(namespace) if text.contains('\n') => format!("namespace {namespace} {{\n{text}\n}}"),
        Some(namespace) => format!("namespace {namespace} {{ {text} }}"),
        None => text,
    }
}
