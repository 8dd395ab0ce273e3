//! Reads a file of contracts. A fact with a fault is left out and the rest are still read, so that one pass shows the
//! user every fault.

use super::node::{Fault, Node, Result, Table};
use super::role::{product, role};
use super::scope::{self, Scope};
use super::{EXTRAS, GLOBAL, RESULT, SOURCES, STAGES};
use crate::api::{Api, Declaration, Param};
use crate::contract::{Clue, Contracts, Fact, Fate, FunctionContract, Holder, Jump, ParamContract, Source, Variadic};

const FUNCTION_FACTS: [&str; 12] = [
    "returns",
    "fails",
    "fatal",
    "repeats",
    "jumps",
    "stage",
    "after",
    "not_after",
    "unrelated",
    "requires",
    "variadic",
    "exclude",
];
const PARAM_FACTS: [&str; 5] = ["role", "nullable", "fate", "sets", "survives_failure"];

pub fn contracts(root: Node, api: &Api) -> (Contracts, Vec<Fault>) {
    let mut reader = Reader { api, faults: Vec::new() };
    let contracts = reader.file(root).unwrap_or_default();
    (contracts, reader.faults)
}

struct Reader<'a> {
    api: &'a Api,
    faults: Vec<Fault>,
}

impl Reader<'_> {
    fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|fault| self.faults.push(fault)).ok()
    }

    fn entries<'n>(&mut self, node: Option<Node<'n>>) -> Vec<Node<'n>> {
        node.and_then(|node| self.keep(node.entries())).unwrap_or_default()
    }

    fn fact<T>(&mut self, node: Option<Node>, read: impl Fn(Node, &Table) -> Result<T>) -> Option<Fact<T>> {
        let clue = |is: Node, table: &Table| {
            let source = table.optional("source", |node| node.word(SOURCES))?.unwrap_or(Source::User);
            let evidence = table.optional("evidence", Node::text)?.map(str::to_owned);
            let claim = read(is, table)?;
            table.finish().map(|()| Clue { claim, source, evidence })
        };
        let fact = node?.fact().and_then(|(is, table)| {
            let agreed = table.optional("agreed", |node| node.list(|source| source.word(SOURCES)))?;
            let lost = |node: Node| node.fact().and_then(|(is, table)| clue(is, &table));
            let against = table.optional("against", |node| node.list(lost))?;
            let winner = clue(is, &table)?.into();
            Ok(Fact { agreed: agreed.unwrap_or_default(), against: against.unwrap_or_default(), ..winner })
        });
        self.keep(fact)
    }

    fn file(&mut self, root: Node) -> Option<Contracts> {
        let (table, api, mut contracts) = (self.keep(root.table())?, self.api, Contracts::default());
        for node in self.entries(table.get("functions")) {
            if let Some(function) = self.keep(scope::function(api, node, node.key))
                && let Some(contract) = self.function(node, function)
                && contracts.functions.insert(function.id.clone(), contract).is_some()
            {
                self.faults
                    .push(node.fault(format!("`{}` has two tables, under different names; join them", function.id)));
            }
        }
        for node in self.entries(table.get("records")) {
            let unknown = || {
                node.unknown(
                    format!("the library has no struct `{}`", node.key.escape_debug()),
                    node.key,
                    api.records.keys().map(String::as_str),
                )
            };
            let Some(record) = self.keep(api.records.get(node.key).ok_or_else(unknown)) else { continue };
            let (scope, fields) =
                (Scope::of_record(api, node.key, record), contracts.records.entry(node.key.to_owned()).or_default());
            for node in self.entries(Some(node)) {
                if let Some(field) = self.keep(scope.member(node, node.key)) {
                    fields.extend(
                        self.fact(Some(node), |is, table| role(is, table, scope, field))
                            .map(|fact| (field.name.clone(), fact)),
                    );
                }
            }
        }
        for node in self.entries(table.get("passes_as")) {
            let kinds = self.fact(Some(node), |is, _| is.list(|kind| kind.text().map(str::to_owned)));
            contracts.passes_as.extend(kinds.map(|kinds| (node.key.to_owned(), kinds)));
        }
        self.faults.extend(table.unknown_keys());
        Some(contracts)
    }

    fn function(&mut self, node: Node, function: &Declaration) -> Option<FunctionContract> {
        let (table, scope) = (self.keep(node.table())?, Scope::of_function(self.api, function));
        let functions = |is: Node, _: &Table| is.list(|item| scope.function(item));
        let mut contract = FunctionContract {
            params: Default::default(),
            returns: self.fact(table.get("returns"), |is, table| product(is, table, scope)),
            fails: self.fact(table.get("fails"), |is, _| scope.test(is)),
            fatal: self.fact(table.get("fatal"), |is, _| is.flag()),
            repeats: self.fact(table.get("repeats"), |is, _| scope.test(is)),
            jumps: self.fact(table.get("jumps"), |is, table| jump(is, table, scope)),
            stage: self.fact(table.get("stage"), |is, _| is.word(STAGES)),
            after: self.fact(table.get("after"), functions),
            not_after: self.fact(table.get("not_after"), functions),
            unrelated: self.fact(table.get("unrelated"), |is, _| is.flag()),
            requires: self.fact(table.get("requires"), |is, _| is.list(|item| scope.relation(item))),
            variadic: self.fact(table.get("variadic"), |is, table| variadic(is, table, scope, function)),
            exclude: self.fact(table.get("exclude"), |is, _| reason(is)),
            ignore: self.fact(table.get("ignore"), |is, _| is.list(|item| fact_key(item, function))),
        };
        for node in self.entries(table.get("params")) {
            if let Some(param) = self.keep(scope.member(node, node.key)) {
                contract.params.extend(self.param(node, scope, param).map(|facts| (param.name.clone(), facts)));
            }
        }
        self.faults.extend(table.unknown_keys());
        Some(contract)
    }

    fn param(&mut self, node: Node, scope: Scope, param: &Param) -> Option<ParamContract> {
        let example = |_| node.expected(&format!("a table of facts, as in `params.{}.role = \"string\"`", param.name));
        let table = self.keep(node.table().map_err(example))?;
        let contract = ParamContract {
            role: self.fact(table.get("role"), |is, table| role(is, table, scope, param)),
            nullable: self.fact(table.get("nullable"), |is, _| is.flag()),
            fate: self.fact(table.get("fate"), |is, table| fate(is, table, scope)),
            sets: self.fact(table.get("sets"), |is, _| is.list(|item| scope.fields(item, param)?.name(item))),
            survives_failure: self.fact(table.get("survives_failure"), |is, _| is.flag()),
        };
        self.faults.extend(table.unknown_keys());
        Some(contract)
    }
}

fn reason(is: Node) -> Result<String> {
    match is.flag() {
        Ok(true) => Ok("excluded by a hint".to_owned()),
        Ok(false) => Err(
            is.fault("`exclude` cannot be false; to have an excluded function called, write `ignore = [\"exclude\"]`")
        ),
        Err(_) => is.text().map(str::to_owned),
    }
}

fn fact_key(node: Node, function: &Declaration) -> Result<String> {
    let of_params =
        function.params.iter().flat_map(|param| PARAM_FACTS.map(|key| format!("params.{}.{key}", param.name)));
    let keys: Vec<_> = FUNCTION_FACTS.map(str::to_owned).into_iter().chain(of_params).collect();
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

fn fate(is: Node, table: &Table, scope: Scope) -> Result<Fate> {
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

fn jump(is: Node, table: &Table, scope: Scope) -> Result<Jump> {
    if is.word(&[("given", true), ("inside", false)])? {
        return Ok(Jump::Given);
    }
    Ok(Jump::Inside {
        param: scope.name(table.need("param")?)?,
        expression: table.need("expression")?.text()?.to_owned(),
    })
}

fn variadic(is: Node, table: &Table, scope: Scope, function: &Declaration) -> Result<Variadic> {
    if !function.variadic {
        return Err(is.fault(format!("`{}` takes no variable arguments", function.id)));
    }
    type Read = fn(&Table, Scope) -> Result<Variadic>;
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
