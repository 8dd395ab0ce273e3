//! The forms that a fact's value takes in a file. Facts of one form share its reading, its checks and its writing.

use super::node::{Result, Table, TomlNode};
use super::role::{product, role};
use super::scope::Vocabulary;
use super::write::{self, Inline};
use super::{EXTRAS, GLOBAL, RESULT, STAGES};
use crate::api::{Declaration, Param};
use crate::contract::*;

pub struct Notation<T> {
    pub read: fn(TomlNode, &Standpoint) -> Result<T>,
    pub write: fn(&T) -> Inline,
}

/// Where a value stands.
pub struct Standpoint<'a, 'n> {
    /// The other keys of its fact.
    pub table: &'a Table<'n>,
    pub scope: Vocabulary<'a>,
    pub function: &'a Declaration,
    pub param: Option<&'a Param>,
}

impl<'a> Standpoint<'a, '_> {
    fn param(&self) -> &'a Param {
        self.param.expect("only facts about a parameter have this form")
    }
}

pub const FLAG: Notation<bool> = Notation { read: |is, _| is.flag(), write: |flag| Inline::is(flag) };
pub const REASON: Notation<String> = Notation { read: |is, _| reason(is), write: |reason| Inline::named(reason) };
pub const STAGE: Notation<Stage> =
    Notation { read: |is, _| is.word(STAGES), write: |stage| Inline::is(write::word(STAGES, stage)) };
pub const TEST: Notation<Test> = Notation { read: |is, at| at.scope.test(is), write: write::test };
pub const TERM: Notation<Term> =
    Notation { read: |is, at| at.scope.term(is), write: |term| Inline::is(write::factor(term)) };
pub const VALIDATION: Notation<Validation> =
    Notation { read: |is, at| at.scope.validation(is), write: write::validation };
pub const JUMP: Notation<Jump> = Notation { read: |is, at| jump(is, at.table, at.scope), write: write::jump };
pub const FATE: Notation<Fate> = Notation { read: |is, at| fate(is, at.table, at.scope), write: write::fate };
pub const ROLE: Notation<Role> =
    Notation { read: |is, at| role(is, at.table, at.scope, at.param()), write: write::role };
pub const PRODUCT: Notation<Product> = Notation {
    read: |is, at| product(is, at.table, at.scope),
    write: |value| write::product(Inline::default(), "is", value),
};
pub const VARIADIC: Notation<Variadic> =
    Notation { read: |is, at| variadic(is, at.table, at.scope, at.function), write: write::extras };
pub const RELATIONS: Notation<Vec<Relation>> = Notation {
    read: |is, at| is.list(|item| at.scope.relation(item)),
    write: |relations| Inline::is(write::list(relations, write::relation)),
};
pub const FUNCTIONS: Notation<Vec<String>> =
    Notation { read: |is, at| is.list(|item| at.scope.function(item)), write: |ids| write::names(ids) };
pub const FIELDS: Notation<Vec<String>> = Notation {
    read: |is, at| is.list(|item| at.scope.fields(item, at.param())?.name(item)),
    write: |fields| write::names(fields),
};
pub const KEYS: Notation<Vec<String>> =
    Notation { read: |is, at| is.list(|item| fact_key(item, at.function)), write: |keys| write::names(keys) };

fn reason(is: TomlNode) -> Result<String> {
    match is.flag() {
        Ok(true) => Ok("excluded by a hint".to_owned()),
        Ok(false) => Err(
            is.fault("`exclude` cannot be false; to have an excluded function called, write `ignore = [\"exclude\"]`")
        ),
        Err(_) => is.text().map(str::to_owned),
    }
}

fn fact_key(node: TomlNode, function: &Declaration) -> Result<String> {
    let of_params = function
        .params
        .iter()
        .flat_map(|param| ParamContract::KEYS.iter().map(move |key| format!("params.{}.{key}", param.name)));
    let keys: Vec<_> = FunctionContract::KEYS
        .iter()
        .filter(|key| **key != "ignore")
        .map(|key| key.to_string())
        .chain(of_params)
        .collect();
    let text = node.text()?;
    let unknown = || {
        node.unknown(
            format!("`{}` can have no fact `{}`", function.id, text.escape_debug()),
            text,
            keys.iter().map(String::as_str),
        )
    };
    keys.iter().find(|key| *key == text).cloned().ok_or_else(unknown)
}

fn fate(is: TomlNode, table: &Table, scope: Vocabulary) -> Result<Fate> {
    let holder = || {
        Ok(match scope.name_or(table.need("by")?, &[RESULT, GLOBAL])? {
            name if name == RESULT => Holder::Result,
            name if name == GLOBAL => Holder::Global,
            name => Holder::Param(name),
        })
    };
    type Read = fn(Result<Holder>) -> Result<Fate>;
    let read = is.word::<Read>(&[
        ("disturbed", |_| Ok(Fate::Disturbed)),
        ("kept", |holder| holder.map(Fate::Kept)),
        ("owned", |holder| holder.map(Fate::Moved)),
        ("destroyed", |_| Ok(Fate::Destroyed)),
        ("retained", |_| Ok(Fate::Retained)),
    ])?;
    read(holder())
}

fn jump(is: TomlNode, table: &Table, scope: Vocabulary) -> Result<Jump> {
    if is.word(&[("given", true), ("inside", false)])? {
        return Ok(Jump::Given);
    }
    Ok(Jump::Inside {
        param: scope.name(table.need("param")?)?,
        expression: table.need("expression")?.text()?.to_owned(),
    })
}

fn variadic(is: TomlNode, table: &Table, scope: Vocabulary, function: &Declaration) -> Result<Variadic> {
    if !function.variadic {
        return Err(is.fault(format!("`{}` takes no variable arguments", function.id)));
    }
    type Read = fn(&Table, Vocabulary) -> Result<Variadic>;
    let read = is.word::<Read>(&[
        ("counted", |table, scope| {
            Ok(Variadic::Counted { count: scope.name(table.need("count")?)?, each: table.need("each")?.word(EXTRAS)? })
        }),
        ("terminated", |table, _| Ok(Variadic::Terminated { each: table.need("each")?.word(EXTRAS)? })),
        ("requests", |table, scope| {
            let requests = table.need("requests")?.list(|request| {
                let table = request.table()?;
                let code = scope.constant(table.need("code")?)?;
                let takes = table.optional("takes", |node| node.list(|extra| extra.word(EXTRAS)))?;
                table.finish().map(|()| (code, takes.unwrap_or_default()))
            })?;
            Ok(Variadic::Requests { code: scope.name(table.need("code")?)?, requests })
        }),
    ])?;
    read(table, scope)
}
