//! Hands out identifiers that clash neither with each other nor with the system's headers.
//!
//! A library's files may each have their own `struct state`, or their own `uint` or `getline`. One driver declares
//! them side by side, so the later ones get a suffix. Type names never reach the linker, so this is harmless.

use crate::api::Language;
use crate::api::headers::SystemNames;
use std::collections::HashMap;

/// Words that C code may use as names and a driver may not.
const CXX_KEYWORDS: &str = "and bitand bitor catch class compl concept delete explicit export friend mutable namespace \
    new not operator or private protected public requires template this throw try typeid typename using virtual xor";
const GNU_KEYWORDS: &str = "asm inline restrict typeof";

/// C keeps the tags of structs, unions and enums apart from other names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Space {
    Tag,
    Ordinary,
}

pub struct TypeNames {
    language: Language,
    system: SystemNames,
    /// What each name that has been handed out stands for.
    meanings: HashMap<(Space, String), String>,
}

impl TypeNames {
    pub fn new(language: Language, system: SystemNames) -> Self {
        TypeNames { language, system, meanings: HashMap::new() }
    }

    /// Whether the system's headers declare `name` as a function, typedef, variable or constant.
    pub fn is_system(&self, name: &str) -> bool {
        self.system.ordinary.contains(name) || self.is_forbidden(name)
    }

    pub fn is_system_tag(&self, name: &str) -> bool {
        self.system.tags.contains(name)
    }

    /// Whether not even a field or parameter may be called `name`.
    pub fn is_forbidden(&self, name: &str) -> bool {
        let among = |words: &str| words.split(' ').any(|word| word == name);
        self.system.macros.contains(name)
            || among(GNU_KEYWORDS)
            || self.language == Language::Cxx && among(CXX_KEYWORDS)
    }

    /// A name for a field or parameter.
    pub fn local(&self, name: &str) -> String {
        if self.is_forbidden(name) { format!("{name}_") } else { name.to_owned() }
    }

    /// A name like `wanted` in the namespace `scope`, and whether it is new. Equal meanings get the same name.
    pub fn claim(&mut self, space: Space, scope: &str, wanted: &str, meaning: &str) -> (String, bool) {
        let is_c = self.language == Language::C;
        let key_space = if is_c { space } else { Space::Ordinary };
        let mut name = wanted.to_owned();
        for attempt in 2.. {
            let as_tag = (space == Space::Tag || !is_c) && self.system.tags.contains(&name);
            let as_ordinary = key_space == Space::Ordinary && self.system.ordinary.contains(&name);
            if !self.is_forbidden(&name) && !(scope.is_empty() && (as_tag || as_ordinary)) {
                let key = (key_space, format!("{scope}{name}"));
                match self.meanings.get(&key) {
                    Some(known) if known == meaning => return (name, false),
                    Some(_) => {}
                    None => {
                        self.meanings.insert(key, meaning.to_owned());
                        break;
                    }
                }
            }
            name = format!("{wanted}_{attempt}");
        }
        (name, true)
    }
}
