//! Works out from `--entry`, `--kind` and `--top` what to plan.

use crate::text::one_line;
use crate::workspace::{Kind, Settings};
use anyhow::{Result, bail};
use fuzzwright_analyzer::api::Declaration;
use fuzzwright_analyzer::library::{Function, Library};
use std::cmp::Reverse;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub entry: bool,
    pub sequence: bool,
    pub lazy: bool,
    /// The user asked for something that only a lazy driver can do, so they are built whatever it costs.
    pub lazy_demanded: bool,
    /// Declaration ids. Empty leaves the choice to the planner.
    pub entries: Vec<String>,
    /// Symbols. Empty leaves the choice to the planner.
    pub lazy_entries: Vec<String>,
}

impl Selection {
    pub fn new(settings: &Settings, library: &Library) -> Result<Self> {
        let wants = |kind| settings.kinds.is_empty() || settings.kinds.contains(&kind);
        let asks = |kind| settings.kinds.contains(&kind);
        let typed = !library.api.functions.is_empty();
        if !typed && !wants(Kind::Lazy) {
            bail!(
                "entry and sequence drivers need types: give --headers, compile the library with -g, or use --kind lazy"
            );
        }
        let mut selection = Self { lazy_demanded: asks(Kind::Lazy), ..Self::default() };
        for name in &settings.entries {
            selection.add_named(name, library, wants(Kind::Lazy))?;
        }
        if let Some(top) = settings.top {
            let mut ranked: Vec<_> = library.functions.iter().filter(|function| !function.foreign).collect();
            ranked.sort_by_key(|function| Reverse(function.priority.total()));
            let declared = |function: &&Function| library.api.functions.iter().find(|d| d.symbol == function.symbol);
            selection.entries.extend(ranked.iter().filter_map(declared).take(top).map(|found| found.id.clone()));
            selection.lazy_entries.extend(ranked.iter().take(top).map(|function| function.symbol.clone()));
        }
        let chosen = !settings.entries.is_empty() || settings.top.is_some();
        selection.entry = typed && wants(Kind::Entry) && !(chosen && selection.entries.is_empty());
        selection.sequence = typed && if chosen { asks(Kind::Sequence) } else { wants(Kind::Sequence) };
        selection.lazy = wants(Kind::Lazy) && !(chosen && selection.lazy_entries.is_empty());
        Ok(selection)
    }

    fn add_named(&mut self, name: &str, library: &Library, lazy_allowed: bool) -> Result<()> {
        let is_named = |d: &&Declaration| [d.id.as_str(), &d.symbol, bare(&d.id)].contains(&name);
        let named: Vec<_> = library.api.functions.iter().filter(is_named).collect();
        let is_defined = |f: &&Function| {
            [f.symbol.as_str(), &f.name, bare(&f.name)].contains(&name) || named.iter().any(|d| d.symbol == f.symbol)
        };
        let defined: Vec<_> = library.functions.iter().filter(is_defined).collect();
        let public =
            library.api.functions.iter().filter(|d| is_named(d) || defined.iter().any(|f| f.symbol == d.symbol));
        let public: Vec<_> = public.map(|declaration| declaration.id.clone()).collect();
        if public.is_empty() && defined.is_empty() {
            let names = library.functions.iter().filter(|function| !function.foreign).map(|f| bare(&f.name));
            let nearest = names.min_by_key(|other| strsim::damerau_levenshtein(name, other));
            let hint = nearest.map(|other| format!("did you mean `{}`? ", one_line(other, 100))).unwrap_or_default();
            bail!("--entry {name}: the library defines no such function; {hint}`fuzzwright rank` lists them all");
        }
        if public.is_empty() && !lazy_allowed {
            bail!("--entry {name}: it is not public, so only a lazy driver can call it; add --kind lazy");
        }
        self.lazy_demanded |= public.is_empty();
        self.entries.extend(public);
        self.lazy_entries.extend(defined.iter().map(|function| function.symbol.clone()));
        Ok(())
    }
}

/// A C++ name without its parameters.
fn bare(name: &str) -> &str {
    name.split(['(', '[']).next().filter(|bare| !bare.is_empty()).unwrap_or(name)
}
