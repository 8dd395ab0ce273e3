//! Reads a file of contracts. A fact with a fault is left out and the rest are still read, so that one pass shows the
//! user every fault.

use super::SOURCES;
use super::form::{Notation, Standpoint};
use super::node::{HintFault, Result, Table, TomlNode};
use super::role::role;
use super::scope::{self, Vocabulary};
use crate::api::{Api, Declaration, Param};
use crate::contract::{Clue, Contracts, Fact, FunctionContract, ParamContract, Source};

pub fn contracts(root: TomlNode, api: &Api) -> (Contracts, Vec<HintFault>) {
    let mut reader = Reader { api, faults: Vec::new() };
    let contracts = reader.file(root).unwrap_or_default();
    (contracts, reader.faults)
}

struct Reader<'a> {
    api: &'a Api,
    faults: Vec<HintFault>,
}

impl Reader<'_> {
    fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|fault| self.faults.push(fault)).ok()
    }

    fn entries<'n>(&mut self, node: Option<TomlNode<'n>>) -> Vec<TomlNode<'n>> {
        node.and_then(|node| self.keep(node.entries())).unwrap_or_default()
    }

    fn fact<T>(&mut self, node: Option<TomlNode>, read: impl Fn(TomlNode, &Table) -> Result<T>) -> Option<Fact<T>> {
        let clue = |is: TomlNode, table: &Table| {
            let source = table.optional("source", |node| node.word(SOURCES))?.unwrap_or(Source::User);
            let evidence = table.optional("evidence", TomlNode::text)?.map(str::to_owned);
            let claim = read(is, table)?;
            table.finish().map(|()| Clue { claim, source, evidence })
        };
        let fact = node?.fact().and_then(|(is, table)| {
            let agreed = table.optional("agreed", |node| node.list(|source| source.word(SOURCES)))?;
            let lost = |node: TomlNode| node.fact().and_then(|(is, table)| clue(is, &table));
            let against = table.optional("against", |node| node.list(lost))?;
            let winner = clue(is, &table)?.into();
            Ok(Fact { agreed: agreed.unwrap_or_default(), against: against.unwrap_or_default(), ..winner })
        });
        self.keep(fact)
    }

    fn file(&mut self, root: TomlNode) -> Option<Contracts> {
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
            let (scope, fields) = (
                Vocabulary::of_record(api, node.key, record),
                contracts.records.entry(node.key.to_owned()).or_default(),
            );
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

    fn function(&mut self, node: TomlNode, function: &Declaration) -> Option<FunctionContract> {
        let (table, scope) = (self.keep(node.table())?, Vocabulary::of_function(self.api, function));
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

    fn param(
        &mut self,
        node: TomlNode,
        scope: Vocabulary,
        function: &Declaration,
        param: &Param,
    ) -> Option<ParamContract> {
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
    scope: Vocabulary<'a>,
    function: &'a Declaration,
    param: Option<&'a Param>,
}

impl Reading<'_, '_, '_> {
    pub fn fact<T>(&mut self, key: &'static str, form: Notation<T>) -> Option<Fact<T>> {
        let (scope, function, param) = (self.scope, self.function, self.param);
        self.reader
            .fact(self.table.get(key), |is, table| (form.read)(is, &Standpoint { table, scope, function, param }))
    }
}
