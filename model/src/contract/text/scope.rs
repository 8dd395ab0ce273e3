//! Checks the names in a fact against the library, and reads the small expressions that facts hold.

use super::OPS;
use super::node::{Result, TomlNode};
use crate::api::{Api, Constant, Declaration, Param, Record, Shape, Type};
use crate::contract::{Op, Operator, Relation, Term, Test, Validation};

/// Bounds the reader's recursion.
const MAX_OPERATORS: usize = 32;

/// The names that a fact may use: those of the library, and the parameters of one function or the fields of one struct.
#[derive(Clone, Copy)]
pub struct Vocabulary<'a> {
    pub api: &'a Api,
    owner: &'a str,
    noun: &'static str,
    members: &'a [Param],
}

/// Finds a function by its id, or by its symbol or name where only one has that.
pub fn function<'a>(api: &'a Api, node: TomlNode, name: &str) -> Result<&'a Declaration> {
    if let Some(function) = api.functions.iter().find(|function| function.id == name) {
        return Ok(function);
    }
    let goes_by = |function: &&Declaration| {
        function.symbol == name || function.id.strip_prefix(name).is_some_and(|rest| rest.starts_with('('))
    };
    match api.functions.iter().filter(goes_by).collect::<Vec<_>>()[..] {
        [function] => Ok(function),
        [] if api.functions.is_empty() => Err(node
            .fault(format!("no public function is known, so none is named `{}`; give --headers", name.escape_debug()))),
        [] => {
            let problem = format!("the library has no public function `{}`", name.escape_debug());
            Err(node.unknown(problem, name, api.functions.iter().map(|function| function.id.as_str())))
        }
        ref overloads => {
            let ids: Vec<_> = overloads.iter().map(|function| function.id.as_str()).collect();
            Err(node.fault(format!("`{name}` is overloaded; use one of `{}`", ids.join("`, `"))))
        }
    }
}

impl<'a> Vocabulary<'a> {
    pub fn of_function(api: &'a Api, function: &'a Declaration) -> Self {
        Self { api, owner: &function.id, noun: "parameter", members: &function.params }
    }

    pub fn of_record(api: &'a Api, name: &'a str, record: &'a Record) -> Self {
        Self { api, owner: name, noun: "public field", members: &record.fields }
    }

    pub fn member(self, node: TomlNode, name: &str) -> Result<&'a Param> {
        self.members.iter().find(|member| member.name == name).ok_or_else(|| {
            let problem = format!("`{}` has no {} `{}`", self.owner, self.noun, name.escape_debug());
            node.unknown(problem, name, self.members.iter().map(|member| member.name.as_str()))
        })
    }

    /// The parameter or field that a string names.
    pub fn name(self, node: TomlNode) -> Result<String> {
        Ok(self.member(node, node.text()?)?.name.clone())
    }

    /// The same, unless it is one of these keywords.
    pub fn name_or(self, node: TomlNode, keywords: &[&str]) -> Result<String> {
        let text = node.text()?;
        if keywords.contains(&text) {
            return Ok(text.to_owned());
        }
        self.name(node)
            .map_err(|fault| node.fault(format!("{} (`{}` is allowed too)", fault.message, keywords.join("` or `"))))
    }

    /// The fields of the struct that a parameter is or points to.
    pub fn fields(self, node: TomlNode, param: &'a Param) -> Result<Vocabulary<'a>> {
        let record = match &innermost(&param.ty).shape {
            Shape::Record(name) => self.api.records.get_key_value(name),
            _ => None,
        };
        let fault = || node.fault(format!("`{}` is a `{}`, which has no public fields", param.name, param.ty.spelling));
        record.map(|(name, record)| Vocabulary::of_record(self.api, name, record)).ok_or_else(fault)
    }

    /// A function, or a public variable: one may point to a function, or be an object that drivers use.
    pub fn function(self, node: TomlNode) -> Result<String> {
        let text = node.text()?;
        match self.api.variables.iter().any(|variable| variable.name == text) {
            true => Ok(text.to_owned()),
            false => Ok(function(self.api, node, text)?.id.clone()),
        }
    }

    pub fn destructor(self, node: TomlNode) -> Result<String> {
        let text = node.text()?;
        if ["free", "delete"].contains(&text) { Ok(text.to_owned()) } else { self.function(node) }
    }

    /// A number, `"NAME = number"`, or the name of one of the library's constants.
    pub fn constant(self, node: TomlNode) -> Result<Constant> {
        if node.is_integer() {
            return node.integer().map(|value: i64| Constant { name: value.to_string(), value });
        }
        let text = node.text()?;
        match text.rsplit_once('=').and_then(|(name, value)| Some((name.trim(), integer(value)?))) {
            Some((name, value)) => Ok(Constant { name: name.to_owned(), value }),
            None => self.known_constant(node, text.trim()).cloned(),
        }
    }

    /// A number, or the name of one of the library's constants.
    pub fn value(self, node: TomlNode) -> Result<i64> {
        if node.is_integer() { node.integer() } else { self.value_in(node, node.text()?) }
    }

    /// A comparison of the result, such as `"< 0"`.
    pub fn test(self, node: TomlNode) -> Result<Test> {
        let text = node.text().unwrap_or_default().trim();
        let found = OPS.iter().find_map(|&(sign, op)| Some((op, text.strip_prefix(sign)?)));
        let (op, value) = found.ok_or_else(|| node.expected("a comparison such as \"< 0\" or \"!= 1\""))?;
        Ok(Test { op, value: self.value_in(node, value)? })
    }

    /// A comparison of two terms, such as `"index < list.count"`.
    pub fn relation(self, node: TomlNode) -> Result<Relation> {
        let text = node.text()?.replace("->", ".");
        let (left, op, right) = sides(&text).ok_or_else(|| node.expected("a comparison such as \"index < count\""))?;
        Ok(Relation { left: self.term_in(node, left)?, op, right: self.term_in(node, right)? })
    }

    /// A function and a test of its result, such as `"doc_validate == 1"`.
    pub fn validation(self, node: TomlNode) -> Result<Validation> {
        let expected = || node.expected("a function and a comparison, such as \"doc_validate == 1\"");
        let (name, op, value) = sides(node.text()?).ok_or_else(expected)?;
        let function = function(self.api, node, name.trim())?.id.clone();
        Ok(Validation { function, passes: Test { op, value: self.value_in(node, value)? } })
    }

    pub fn term(self, node: TomlNode) -> Result<Term> {
        if node.is_integer() {
            node.integer().map(Term::Constant)
        } else {
            self.term_in(node, &node.text()?.replace("->", "."))
        }
    }

    fn term_in(self, node: TomlNode, text: &str) -> Result<Term> {
        let text = text.trim();
        if text.matches(['+', '-', '*', '/', '(']).count() > MAX_OPERATORS {
            return Err(node.fault(format!("`{}` has more than {MAX_OPERATORS} operators", node.key)));
        }
        if let Some((left, operator, right)) = last_operation(text) {
            let (left, right) = (self.term_in(node, left)?, self.term_in(node, right)?);
            if operator == Operator::Over && !matches!(right, Term::Constant(1..)) {
                return Err(node.fault(format!("`{}` may divide only by a positive number", node.key)));
            }
            return Ok(left.with(operator, right));
        }
        if let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            return self.term_in(node, inner);
        }
        let member = |name: &str| self.member(node, name.trim());
        if let Some((name, params)) = text.strip_suffix(')').and_then(|call| call.rsplit_once('(')) {
            let params = params.split(',').filter(|param| !param.trim().is_empty());
            let params: Vec<_> = params.map(|param| Ok(member(param)?.name.clone())).collect::<Result<_>>()?;
            let (id, takes) = match (function(self.api, node, name.trim()), self.api.macro_params(name.trim())) {
                (Ok(function), _) => {
                    let needed = function.params.iter().filter(|param| !param.has_default).count();
                    (function.id.as_str(), needed..=function.params.len())
                }
                (Err(_), Some(takes)) => (name.trim(), takes.len()..=takes.len()),
                (Err(fault), None) => return Err(fault),
            };
            if !takes.contains(&params.len()) {
                return Err(node.fault(format!("`{id}` has {} parameters, not {}", takes.end(), params.len())));
            }
            return Ok(Term::Call { function: id.to_owned(), params });
        }
        if let Some((param, field)) = text.split_once('.') {
            let param = member(param)?;
            let field = self.fields(node, param)?.member(node, field)?;
            return Ok(Term::Field { param: param.name.clone(), field: field.name.clone() });
        }
        member(text)
            .map(|param| Term::Param(param.name.clone()))
            .or_else(|fault| self.value_in(node, text).map(Term::Constant).or(Err(fault)))
    }

    fn value_in(self, node: TomlNode, text: &str) -> Result<i64> {
        integer(text).map_or_else(|| self.known_constant(node, text.trim()).map(|constant| constant.value), Ok)
    }

    fn known_constant(self, node: TomlNode, name: &str) -> Result<&'a Constant> {
        let all =
            || self.api.enums.values().flatten().chain(self.api.families.iter().flat_map(|family| &family.constants));
        all().find(|constant| constant.name == name).ok_or_else(|| {
            let problem = format!("the library has no constant `{}` (a number will do)", name.escape_debug());
            node.unknown(problem, name, all().map(|constant| constant.name.as_str()))
        })
    }
}

/// What a type points or refers to, through any number of levels.
pub fn innermost(ty: &Type) -> &Type {
    match &ty.shape {
        Shape::Pointer(to) | Shape::Reference { to, .. } | Shape::Array { of: to, .. } => innermost(to),
        _ => ty,
    }
}

/// The term that was written as this text, whose names have been checked already.
pub fn read_operand(text: &str) -> Term {
    let text = text.trim();
    if let Some((left, operator, right)) = last_operation(text) {
        read_operand(left).with(operator, read_operand(right))
    } else if let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        read_operand(inner)
    } else if let Some((function, params)) = text.strip_suffix(')').and_then(|call| call.rsplit_once('(')) {
        Term::Call { function: function.into(), params: params.split_terminator(", ").map(String::from).collect() }
    } else if let Some((param, field)) = text.split_once('.') {
        Term::Field { param: param.into(), field: field.into() }
    } else {
        integer(text).map_or_else(|| Term::Param(text.into()), Term::Constant)
    }
}

fn integer(text: &str) -> Option<i64> {
    let text = text.trim();
    text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |digits| i64::from_str_radix(digits, 16).ok())
}

fn sides(text: &str) -> Option<(&str, Op, &str)> {
    // The id of a C++ function may hold `<` or `>`, so an operator between spaces is looked for first.
    let mut signs = [" ", ""]
        .into_iter()
        .flat_map(|space| OPS.iter().map(move |&(sign, op)| (format!("{space}{sign}{space}"), op)));
    signs.find_map(|(sign, op)| text.split_once(&sign).map(|(left, right)| (left, op, right)))
}

/// Splits at the operator that is applied last.
fn last_operation(text: &str) -> Option<(&str, Operator, &str)> {
    [[Operator::Plus, Operator::Minus], [Operator::Times, Operator::Over]].into_iter().find_map(|operators| {
        let mut depth = 0;
        text.char_indices().rev().find_map(|(at, letter)| {
            depth += i32::from(letter == ')') - i32::from(letter == '(');
            let operator = operators.into_iter().find(|operator| operator.symbol() == letter && depth == 0)?;
            let is_sign = !text[..at].trim_end().ends_with(|last: char| last.is_alphanumeric() || "_)".contains(last));
            (!is_sign).then(|| (&text[..at], operator, &text[at + 1..]))
        })
    })
}
