//! TOML values that know where they stand, and the messages for those that are wrong.

use std::cell::RefCell;

use toml::de::DeValue;

use super::Words;

/// A list of valid names is given in full up to this length.
const MAX_LISTED: usize = 24;

pub struct HintFault {
    /// An offset into the text.
    pub at: usize,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, HintFault>;

/// A value, with the key that it stands under.
#[derive(Clone, Copy)]
pub struct TomlNode<'a> {
    pub key: &'a str,
    value: &'a DeValue<'a>,
    at: usize,
}

impl<'a> TomlNode<'a> {
    pub fn root(value: &'a DeValue<'a>) -> Self {
        Self { key: "", value, at: 0 }
    }

    pub fn fault(self, message: impl Into<String>) -> HintFault {
        HintFault { at: self.at, message: message.into() }
    }

    /// `problem` is followed by the valid name that is nearest to `name`, and by all of them if they are few.
    pub fn unknown<'n>(self, problem: String, name: &str, valid: impl IntoIterator<Item = &'n str>) -> HintFault {
        let valid: Vec<_> = valid.into_iter().collect();
        let likeness = |other: &str| {
            let (name, other) = (name.to_lowercase(), other.to_lowercase());
            let part = other.contains(&name) || name.contains(&other);
            strsim::normalized_damerau_levenshtein(&name, &other) + if part { 0.25 } else { 0.0 }
        };
        let nearest = valid.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        self.fault(match nearest {
            None => format!("{problem}; it has none"),
            Some(nearest) if likeness(nearest) >= 0.5 => format!("{problem}; did you mean `{nearest}`?"),
            Some(_) if valid.len() <= MAX_LISTED => format!("{problem}; use one of `{}`", valid.join("`, `")),
            Some(nearest) => format!("{problem}; the nearest is `{nearest}`"),
        })
    }

    pub fn expected(self, what: &str) -> HintFault {
        let found = match self.value {
            DeValue::String(text) => format!("the string {text:?}"),
            DeValue::Integer(number) => format!("the number {number}"),
            DeValue::Float(_) => "a fraction".to_owned(),
            DeValue::Boolean(value) => value.to_string(),
            DeValue::Datetime(_) => "a date".to_owned(),
            DeValue::Array(_) => "a list".to_owned(),
            DeValue::Table(_) => "a table".to_owned(),
        };
        self.fault(format!("`{}` must be {what}, not {found}", self.key.escape_debug()))
    }

    pub fn text(self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.expected("a string in quotes"))
    }

    pub fn flag(self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn integer<T: TryFrom<i64>>(self) -> Result<T> {
        let number = self.value.as_integer().ok_or_else(|| self.expected("a whole number"))?;
        let value = i64::from_str_radix(number.as_str(), number.radix()).ok().and_then(|value| T::try_from(value).ok());
        value.ok_or_else(|| self.fault(format!("{number} is out of range for `{}`", self.key)))
    }

    pub fn is_integer(self) -> bool {
        self.value.is_integer()
    }

    /// One of a fixed set of words.
    pub fn word<T: Copy>(self, words: Words<T>) -> Result<T> {
        let text = self.text()?;
        let found = words.iter().find(|(word, _)| *word == text).map(|&(_, value)| value);
        let problem = || format!("`{}` cannot be {text:?}", self.key.escape_debug());
        found.ok_or_else(|| self.unknown(problem(), text, words.iter().map(|&(word, _)| word)))
    }

    /// A single value will do for a list of one.
    pub fn list<T>(self, read: impl Fn(TomlNode<'a>) -> Result<T>) -> Result<Vec<T>> {
        match self.value {
            DeValue::Array(items) => items
                .iter()
                .map(|item| read(TomlNode { value: item.get_ref(), at: item.span().start, ..self }))
                .collect(),
            _ => Ok(vec![read(self)?]),
        }
    }

    pub fn entries(self) -> Result<Vec<TomlNode<'a>>> {
        let table = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        Ok(table
            .iter()
            .map(|(key, value)| TomlNode { key: key.get_ref(), value: value.get_ref(), at: key.span().start })
            .collect())
    }

    pub fn table(self) -> Result<Table<'a>> {
        Ok(Table { node: self, entries: self.entries()?, asked: RefCell::default() })
    }

    /// A fact's value and its table. A bare value has an empty table.
    pub fn fact(self) -> Result<(TomlNode<'a>, Table<'a>)> {
        match self.table() {
            Ok(table) => Ok((TomlNode { key: self.key, ..table.need("is")? }, table)),
            Err(_) => Ok((self, Table { node: self, entries: Vec::new(), asked: RefCell::default() })),
        }
    }
}

/// A table with fixed keys. It remembers which were asked for, so the code that reads it is the list of valid keys.
pub struct Table<'a> {
    node: TomlNode<'a>,
    entries: Vec<TomlNode<'a>>,
    asked: RefCell<Vec<&'static str>>,
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &'static str) -> Option<TomlNode<'a>> {
        self.asked.borrow_mut().push(key);
        self.entries.iter().find(|entry| entry.key == key).copied()
    }

    pub fn optional<T>(&self, key: &'static str, read: impl FnOnce(TomlNode<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn need(&self, key: &'static str) -> Result<TomlNode<'a>> {
        self.get(key).ok_or_else(|| {
            match self.strays().find(|entry| strsim::damerau_levenshtein(entry.key, key) <= key.len() / 3) {
                Some(entry) => {
                    entry.fault(format!("unknown key `{}`; did you mean `{key}`?", entry.key.escape_debug()))
                }
                None => {
                    let (name, rest) = (self.node.key.escape_debug(), if key == "is" { "" } else { "is = ..., " });
                    self.node.fault(format!("`{name}` needs `{key}` here, as in `{name} = {{ {rest}{key} = ... }}`"))
                }
            }
        })
    }

    /// At most one of these keys, with its value.
    pub fn one_of(&self, keys: &[&'static str]) -> Result<Option<TomlNode<'a>>> {
        match keys.iter().filter_map(|key| self.get(key)).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [node] => Ok(Some(node)),
            [first, second, ..] => Err(second.fault(format!("give `{}` or `{}`, not both", first.key, second.key))),
        }
    }

    /// A fault for each key that was never asked for.
    pub fn unknown_keys(&self) -> Vec<HintFault> {
        let mut valid = self.asked.borrow().clone();
        valid.sort_unstable();
        valid.dedup();
        let fault = |entry: TomlNode| {
            entry.unknown(format!("unknown key `{}`", entry.key.escape_debug()), entry.key, valid.iter().copied())
        };
        self.strays().map(fault).collect()
    }

    pub fn finish(&self) -> Result<()> {
        self.unknown_keys().into_iter().next().map_or(Ok(()), Err)
    }

    fn strays(&self) -> impl Iterator<Item = TomlNode<'a>> {
        self.entries.iter().copied().filter(|entry| !self.asked.borrow().contains(&entry.key))
    }
}

/// The parser's complaint, with the cure for the slips that a hints file invites.
pub fn syntax_fault(text: &str, error: &toml::de::Error) -> HintFault {
    let at = error.span().map_or(0, |span| span.start);
    let line = text.split('\n').nth(text.bytes().take(at).filter(|&byte| byte == b'\n').count()).unwrap_or("").trim();
    let code = line.split('#').next().unwrap_or("");
    let cure = if code.contains(['“', '”', '‘', '’']) {
        "; use straight quotes"
    } else if code.contains(|letter: char| letter.is_whitespace() && !letter.is_ascii()) {
        "; the line holds a non-breaking or other unusual space"
    } else if code.starts_with('[') && !code.contains('"') && code.contains([':', ' ', '(']) {
        "; put a name that holds `::`, `(` or a space in double quotes"
    } else {
        ""
    };
    let shown: String = line.chars().take(80).map(|letter| if letter.is_control() { '?' } else { letter }).collect();
    HintFault { at, message: format!("`{shown}` is not valid TOML: {}{cure}", error.message().replace('\n', ", ")) }
}
