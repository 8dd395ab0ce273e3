//! Writes HTML so that text stays text: markup can only come from literals, and everything else is escaped.

use crate::text::printable;

pub type Attributes<'a> = &'a [(&'static str, &'a str)];

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn finish(self) -> String {
        self.0
    }

    pub fn markup(&mut self, markup: &'static str) -> &mut Self {
        self.0.push_str(markup);
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        for letter in printable(text).chars() {
            match letter {
                '&' => self.0.push_str("&amp;"),
                '<' => self.0.push_str("&lt;"),
                '>' => self.0.push_str("&gt;"),
                '"' => self.0.push_str("&quot;"),
                _ => self.0.push(letter),
            }
        }
        self
    }

    pub fn element(&mut self, tag: &'static str, attributes: Attributes, content: impl FnOnce(&mut Self)) -> &mut Self {
        self.markup("<").markup(tag);
        for (name, value) in attributes.iter().filter(|(_, value)| !value.is_empty()) {
            self.markup(" ").markup(name).markup("=\"").text(value).markup("\"");
        }
        content(self.markup(">"));
        self.markup("</").markup(tag).markup(">")
    }

    /// An element that holds only text.
    pub fn leaf(&mut self, tag: &'static str, class: &str, text: &str) -> &mut Self {
        self.element(tag, &[("class", class)], |page| _ = page.text(text))
    }

    pub fn link(&mut self, anchor: &str, text: &str) -> &mut Self {
        self.element("a", &[("href", &format!("#{anchor}"))], |page| _ = page.text(text))
    }

    /// A sentence in which `backticks` mark code.
    pub fn prose(&mut self, text: &str) -> &mut Self {
        for (index, piece) in text.split('`').enumerate() {
            if index % 2 == 1 {
                self.leaf("code", "", piece)
            } else {
                self.text(piece)
            };
        }
        self
    }

    pub fn note(&mut self, text: &str) -> &mut Self {
        self.element("p", &[("class", "note")], |page| _ = page.prose(text))
    }

    /// Preformatted text, folded under a title.
    pub fn listing(&mut self, title: &str, text: &str, open: bool) -> &mut Self {
        self.element("details", &[("open", if open { "open" } else { "" })], |page| {
            page.leaf("summary", "", title).leaf("pre", "", text.trim_end());
        })
    }

    /// A table with a row for each item. A heading that starts with `#` is over numbers. The page's script shortens a
    /// long table, and gives it a filter.
    pub fn table<T>(
        &mut self,
        headings: &[&str],
        items: impl IntoIterator<Item = T>,
        mut row: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        self.markup("<div class=\"table\"><table><thead><tr>");
        for heading in headings {
            self.leaf("th", if heading.starts_with('#') { "number" } else { "" }, heading.trim_start_matches('#'));
        }
        self.markup("</tr></thead><tbody>\n");
        for item in items {
            self.element("tr", &[], |page| row(page, item)).markup("\n");
        }
        self.markup("</tbody></table></div>\n")
    }

    pub fn cell(&mut self, content: impl FnOnce(&mut Self)) -> &mut Self {
        self.element("td", &[], content)
    }

    pub fn number_cell(&mut self, number: u64) -> &mut Self {
        self.leaf("td", "number", &grouped(number))
    }

    /// The shares of `total` that public calls and lazy drivers cover, side by side, then the first as a figure.
    pub fn bar(&mut self, covered: u32, lazy_only: u32, total: u32) -> &mut Self {
        let title =
            format!("{covered} of {total} blocks through public calls, and {lazy_only} more by lazy drivers only");
        self.element("span", &[("class", "meter"), ("title", &title)], |page| {
            page.element("span", &[("class", "bar")], |page| {
                for (class, part) in
                    [("public", covered), ("lazy", lazy_only)].into_iter().filter(|&(_, part)| part > 0)
                {
                    let style = format!("width:{}", percent(part.into(), total.into()).replace("<1", "1"));
                    page.element("i", &[("class", class), ("style", &style)], |_| {});
                }
            });
            page.leaf("span", "figure", &percent(covered.into(), total.into()));
        })
    }
}

/// A number with its thousands marked.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Rounded down, so that 100% means all, and 0% means none.
pub fn percent(part: u64, total: u64) -> String {
    match part * 100 / total.max(1) {
        0 if part > 0 => "<1%".to_owned(),
        share => format!("{share}%"),
    }
}
