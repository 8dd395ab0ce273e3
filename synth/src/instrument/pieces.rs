//! Divides a module into pieces that can be compiled apart, each with a key that changes when its object would.
//!
//! A piece is a run of functions or of variables in the module's order. Where a run ends follows from names, so an edit moves
//! no boundary but those beside it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Range;

use fuzzwright_analyzer::listing::{Hashes, stem};
use inkwell::llvm_sys::LLVMValueKind::*;
use inkwell::module::{Linkage, Module};
use inkwell::values::GlobalValue;
use serde::{Deserialize, Serialize};

use super::flow::ControlFlow;
use super::ir::{self, Value};

/// The instructions in a usual piece: about a second's work for clang. Starting on one takes a tenth of that.
const USUAL: usize = 6_000;
/// Each piece is cut from the whole module, so a large module has larger ones.
const MAX_PIECES: usize = 128;
/// What a variable costs to compile, in instructions.
const VARIABLE: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Piece {
    pub key: u64,
    /// Roughly in proportion to the time that it takes to compile.
    pub weight: usize,
    pub functions: Vec<String>,
    pub variables: Vec<String>,
    pub aliases: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Division {
    /// In the order in which they must be linked. Empty if the module is to be compiled whole.
    pub pieces: Vec<Piece>,
    /// The symbols that pieces share, and that nothing else may see.
    pub locals: Vec<String>,
    /// By symbol, a hash of what each counted function does.
    pub behaviours: BTreeMap<String, u64>,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn is_local(global: GlobalValue<'_>) -> bool {
    Value::of(global).is_local()
}

fn is_emitted(global: &GlobalValue<'_>) -> bool {
    !global.is_declaration() && global.get_linkage() != Linkage::AvailableExternally
}

/// Strings and the like are numbered as they come, so one more would rename all later ones. This names them by content.
pub fn settle_names(module: &Module<'_>) {
    let is_numbered = |name: &str| name.is_empty() || name == ".str" || stem(name) != name;
    let variables = module.get_globals().filter(|it| is_local(*it) && it.get_comdat().is_none());
    let variables: Vec<_> = variables.map(|it| (it, Value::of(it).name())).filter(|it| is_numbered(&it.1)).collect();
    let mut counts = HashMap::<String, usize>::new();
    for (variable, name) in variables {
        let contents = variable.get_initializer().and_then(|contents| Value::of(contents).bytes().map(hash));
        let name = format!("{}.{:x}", stem(&name), contents.unwrap_or(0) as u32);
        let count = counts.entry(name.clone()).or_default();
        variable.set_name(&format!("{name}_{count}"));
        *count += 1;
    }
}

fn weight(flow: &ControlFlow<'_>) -> usize {
    flow.blocks.iter().map(|&block| ir::instructions(block).count()).sum()
}

/// Runs of the named weights, each about `usual` in all.
fn runs(items: &[(String, usize)], usual: usize) -> Vec<Range<usize>> {
    let (mut runs, mut start, mut total) = (Vec::new(), 0, 0);
    for (index, (name, weight)) in items.iter().enumerate() {
        total += weight;
        let is_chosen = hash(stem(name)) as usize % (usual / 2) < weight.next_power_of_two();
        if (total >= usual / 2 && is_chosen) || total >= 2 * usual || index + 1 == items.len() {
            runs.push(start..index + 1);
            (start, total) = (index + 1, 0);
        }
    }
    runs
}

/// A division that is planned before the module is instrumented, and gains what that adds.
pub struct Divider {
    division: Division,
    /// The flows of each of the first pieces.
    pub groups: Vec<Range<usize>>,
    /// By name, the piece of each function and variable that has one.
    homes: HashMap<String, usize>,
    is_divisible: bool,
    /// The hash of the whole module.
    whole: u64,
}

impl Divider {
    pub fn new(module: &Module<'_>, flows: &[ControlFlow<'_>], hashes: &Hashes) -> Self {
        let name = |global: GlobalValue| Value::of(global).name();
        let functions: Vec<_> = flows.iter().map(|flow| (Value::of(flow.function).name(), weight(flow))).collect();
        let total: usize = functions.iter().map(|(_, weight)| weight).sum();
        let usual = USUAL * total.div_ceil(USUAL * MAX_PIECES).next_power_of_two();
        let groups = runs(&functions, usual);
        let (division, homes) = Default::default();
        let mut divider = Self { division, groups, homes, is_divisible: true, whole: hashes.whole };
        for group in divider.groups.clone() {
            let (names, weights): (Vec<_>, Vec<usize>) = functions[group].iter().cloned().unzip();
            divider.open(Piece { weight: weights.iter().sum(), functions: names, ..Piece::default() });
        }
        // The last piece gets what the linker or the start-up code treats as a group.
        let is_free = |it: &GlobalValue| is_emitted(it) && it.get_comdat().is_none() && !name(*it).starts_with("llvm.");
        let mut variables = Vec::new();
        for variable in module.get_globals().filter(is_free) {
            match variable.get_initializer().and_then(|contents| labelled_function(Value::of(contents))) {
                Some(function) => divider.add(&function.name(), name(variable)),
                None => variables.push((name(variable), VARIABLE)),
            }
        }
        for run in runs(&variables, usual) {
            let names = variables[run.clone()].iter().map(|(name, _)| name.clone()).collect();
            divider.open(Piece { weight: VARIABLE * run.len(), variables: names, ..Piece::default() });
        }
        for (alias, target) in ir::aliases(module) {
            let Some(&home) = divider.homes.get(&target.name()) else { continue };
            divider.homes.insert(alias.name(), home);
            divider.division.pieces[home].aliases.push(alias.name());
        }

        for piece in &mut divider.division.pieces {
            let copies = copies_used(module, &piece.functions);
            piece.functions.extend(copies);
            let members = piece.functions.iter().chain(&piece.variables).chain(&piece.aliases);
            let exact: Vec<_> = members.map(|member| (member, hashes.exact.get(member))).collect();
            divider.is_divisible &= exact.iter().all(|(name, hash)| hash.is_some() && is_plain(name));
            piece.key = hash((hashes.settings, exact));
        }
        let behaviour = |(symbol, _): (String, usize)| Some((symbol.clone(), *hashes.behaviours.get(&symbol)?));
        divider.division.behaviours = functions.into_iter().filter_map(behaviour).collect();
        divider.is_divisible &= divider.groups.len() > 1 && !hashes.has_unplaced_code;
        divider
    }

    fn open(&mut self, piece: Piece) {
        let index = self.division.pieces.len();
        self.homes.extend(piece.functions.iter().chain(&piece.variables).map(|name| (name.clone(), index)));
        self.division.pieces.push(piece);
    }

    /// Puts a variable in the piece of a function.
    pub fn add(&mut self, function: &str, variable: String) {
        if let Some(&home) = self.homes.get(function) {
            self.homes.insert(variable.clone(), home);
            self.division.pieces[home].variables.push(variable);
        }
    }

    /// Gives the rest to a last piece, which any change to the module changes.
    pub fn finish(mut self, module: &Module<'_>) -> Division {
        let name = |global: GlobalValue| Value::of(global).name();
        let functions = || module.get_functions().map(|function| function.as_global_value());
        let is_left = |global: &GlobalValue| is_emitted(global) && !self.homes.contains_key(&name(*global));
        let aliases: Vec<_> = ir::aliases(module).map(|(alias, _)| alias.name()).collect();
        let last = Piece {
            key: self.whole,
            weight: VARIABLE,
            functions: functions().filter(|it| is_left(it) || Value::of(*it).is_copy()).map(name).collect(),
            variables: module.get_globals().filter(is_left).map(name).collect(),
            aliases: aliases.into_iter().filter(|alias| !self.homes.contains_key(alias)).collect(),
        };
        self.is_divisible &= last.functions.iter().chain(&last.variables).chain(&last.aliases).all(|it| is_plain(it));
        self.division.pieces.push(last);
        let is_hidden = |it: &GlobalValue| is_local(*it) || it.get_linkage() == Linkage::AvailableExternally;
        self.division.locals.extend(functions().filter(is_hidden).map(name));
        self.division.locals.extend(module.get_globals().filter(|it| is_local(*it)).map(name));
        self.division.locals.extend(ir::aliases(module).filter(|it| it.0.is_local()).map(|it| it.0.name()));
        if !self.is_divisible {
            (self.division.pieces, self.division.locals) = Default::default();
        }
        self.division
    }
}

/// Whether tools take the name as it stands in a list.
fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._$".contains(&byte))
}

/// The function whose labels a constant holds the addresses of.
fn labelled_function(constant: Value<'_>) -> Option<Value<'_>> {
    match constant.kind() {
        LLVMBlockAddressValueKind => constant.labelled_function(),
        LLVMConstantArrayValueKind | LLVMConstantStructValueKind | LLVMConstantExprValueKind => {
            constant.operands().find_map(labelled_function)
        }
        _ => None,
    }
}

/// The copies of other libraries' functions that these call, directly or not. A piece has its own, so as to inline them.
fn copies_used(module: &Module<'_>, functions: &[String]) -> Vec<String> {
    let (mut pending, mut found) = (functions.to_vec(), HashSet::new());
    while let Some(name) = pending.pop() {
        let blocks = module.get_function(&name).into_iter().flat_map(|function| function.get_basic_block_iter());
        let callees = blocks.flat_map(ir::instructions).filter_map(Value::callee).map(|(callee, _)| callee);
        pending.extend(callees.filter(|it| it.is_copy()).map(Value::name).filter(|name| found.insert(name.clone())));
    }
    let mut found = Vec::from_iter(found);
    found.sort_unstable();
    found
}
