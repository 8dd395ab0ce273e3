//! Reads a file of contracts. A fact with a fault is left out and the rest are still read, so that one pass shows the
//! user every fault.

use super::SOURCES;
use super::form::{Form, Place};
use super::node::{Fault, Node, Result, Table};
use super::role::role;
use super::scope::{self, Scope};
use crate::api::{Api, Declaration, Param};
use crate::contract::{Clue, Contracts, Fact, FunctionContract, ParamContract, Source};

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
        let mut contract =
            FunctionContract::read(&mut Reading { reader: self, table: &table, scope, function, param: None });
        for node in self.entries(table.get("params")) {
            if let Some(param) = self.keep(scope.member(node, node.key)) {
                contract
                    .params
                    .extend(self.param(node, scope, function, param).map(|facts| (param.name.clone(), facts)));
            }
        }
        self.faults.extend(table.unknown_keys());
        Some(contract)
    }

    fn param(&mut self, node: Node, scope: Scope, function: &Declaration, param: &Param) -> Option<ParamContract> {
        let example = |_| node.expected(&format!("a table of facts, as in `params.{}.role = \"string\"`", param.name));
        let table = self.keep(node.table().map_err(example))?;
        let contract =
            ParamContract::read(&mut Reading { reader: self, table: &table, scope, function, param: Some(param) });
        self.faults.extend(table.unknown_keys());
        Some(contract)
    }
}

/// The table of one function or one parameter.
pub struct Reading<'a, 'r, 'n> {
    reader: &'a mut Reader<'r>,
    table: &'a Table<'n>,
    scope: Scope<'a>,
    function: &'a Declaration,
    param: Option<&'a Param>,
}

impl Reading<'_, '_, '_> {
    pub fn fact<T>(&mut self, key: &'static str, form: Form<T>) -> Option<Fact<T>> {
        let (scope, function, param) = (self.scope, self.function, self.param);
        self.reader.fact(self.table.get(key), |is, table| (form.read)(is, &Place { table, scope, function, param }))
    }
}
