//! Writes contracts in one line for each function or record, which is short enough to read against a header.

use fuzzwright_analyzer::api::{Api, Constant};
use fuzzwright_analyzer::contract::*;

/// `name(param: role, ...) -> product; fact; ...` for each function, then `record { field: role, ... }`.
pub fn lines(api: &Api, contracts: &Contracts) -> Vec<String> {
    let mut lines = Vec::new();
    for declaration in &api.functions {
        let contract = &contracts.functions[&declaration.id];
        let params =
            declaration.params.iter().map(|found| format!("{}: {}", found.name, param(&contract.params[&found.name])));
        lines.push(format!("{}({}){}", declaration.id, params.collect::<Vec<_>>().join(", "), facts(contract)));
    }
    for (name, fields) in &contracts.records {
        let fields: Vec<_> = fields.iter().map(|(name, fact)| format!("{name}: {}", role(fact))).collect();
        lines.push(format!("{name} {{ {} }}", fields.join(", ")));
    }
    lines.extend(
        contracts.passes_as.iter().map(|(kind, others)| format!("{kind} passes as {}", others.value.join(", "))),
    );
    lines.iter().map(|line| line.replace('"', "")).collect()
}

fn param(contract: &ParamContract) -> String {
    let mut text = contract.role.as_ref().map_or_else(|| "NO ROLE".to_owned(), role);
    text.extend(contract.nullable.as_ref().map(|fact| if fact.value { "|null" } else { "|not null" }));
    text.extend(contract.fate.as_ref().map(|fate| format!(" {:?}", fate.value)));
    text.extend(contract.survives_failure.as_ref().map(|fact| if fact.value { " on success" } else { " always" }));
    text.extend(contract.room.as_ref().map(|room| format!(" in {}", term(&room.value))));
    text.extend(contract.advances.as_ref().map(|_| " advances"));
    text.extend(contract.sets.as_ref().map(|sets| format!(" sets{:?}", sets.value)));
    text
}

fn constants(all: &[Constant]) -> String {
    let shown: Vec<_> = all.iter().take(4).map(|constant| constant.name.as_str()).collect();
    shown.join(" ") + if all.len() > 4 { " ..." } else { "" }
}

fn size(size: &Size) -> String {
    match size {
        Size::Length { param, unit: 1 } => param.clone(),
        Size::Length { param, unit } => format!("{param}*{unit}"),
        Size::End(end) => format!("..{end}"),
        Size::Product(terms) => terms.iter().map(term).collect::<Vec<_>>().join("*"),
        Size::Unknown => String::new(),
    }
}

fn term(term: &Term) -> String {
    if let Some((left, operator, right)) = term.operation() {
        return format!("({} {} {})", self::term(&left), operator.symbol(), self::term(&right));
    }
    match term {
        Term::Constant(constant) => constant.to_string(),
        Term::Param(name) => name.clone(),
        Term::Field { param, field } => format!("{param}.{field}"),
        Term::Call { function, params } => format!("{function}({})", params.join(", ")),
    }
}

fn product(product: &Product) -> String {
    let (what, destructor) = match product {
        Product::Object { kind, destructor } => (format!("<{kind}>"), destructor),
        Product::Data { terminated: true, destructor, .. } => ("text".to_owned(), destructor),
        Product::Data { length, destructor, .. } => (format!("data[{}]", length.as_deref().unwrap_or("")), destructor),
    };
    format!("{what}/{}", destructor.as_deref().unwrap_or("borrowed"))
}

fn role(fact: &Fact<Role>) -> String {
    let text = match &fact.value {
        Role::Number(Values { domain, default, .. }) => {
            let domain = match domain {
                Domain::Any => "any".to_owned(),
                Domain::Range { min, max } => format!("{min}..{max}"),
                Domain::Choice(all) => format!("choice({})", constants(all)),
                Domain::Flags(all) => format!("flags({})", constants(all)),
            };
            if *default == 0 { domain } else { format!("{domain}={default}") }
        }
        Role::Buffer(found) => format!("Buffer[{}]", size(found)),
        Role::Output(found) => format!("Output[{}]", size(found)),
        Role::Object(kind) => format!("<{kind}>"),
        Role::Initialized { kind, destructor } => format!("Init<{kind}>/{}", destructor.as_deref().unwrap_or("none")),
        Role::Out(None) => "Out".to_owned(),
        Role::Out(Some(found)) => format!("Out {}", product(found)),
        Role::Callback(callback) => format!("{callback:?}"),
        other => format!("{other:?}"),
    };
    if fact.source == Source::Guess { text + "?" } else { text }
}

fn facts(contract: &FunctionContract) -> String {
    let test = |name: &str, fact: &Fact<Test>| format!("; {name} {:?} {}", fact.value.op, fact.value.value);
    let relation = |found: &Relation| format!("; requires {} {:?} {}", term(&found.left), found.op, term(&found.right));
    let mut text = String::new();
    text.extend(contract.returns.as_ref().map(|fact| format!(" -> {}", product(&fact.value))));
    text.extend(contract.fails.as_ref().map(|fact| test("fails", fact)));
    text.extend(contract.fatal.as_ref().map(|_| "; fatal"));
    text.extend(contract.repeats.as_ref().map(|fact| test("repeats", fact)));
    text.extend(contract.jumps.as_ref().map(|fact| format!("; jumps {:?}", fact.value)));
    text.extend(contract.stage.as_ref().map(|fact| format!("; stage {:?}", fact.value)));
    text.extend(contract.once.as_ref().map(|_| "; once"));
    text.extend(contract.usable_if.as_ref().map(|Fact { value: Validation { function, passes }, .. }| {
        format!("; usable if {function} {:?} {}", passes.op, passes.value)
    }));
    text.extend(contract.acyclic.as_ref().map(|_| "; acyclic"));
    text.extend(contract.undoes.as_ref().map(|fact| format!("; undoes {:?}", fact.value)));
    text.extend(contract.after.as_ref().map(|fact| format!("; after {:?}", fact.value)));
    text.extend(contract.not_after.as_ref().map(|fact| format!("; not after {:?}", fact.value)));
    text.extend(contract.requires.iter().flat_map(|fact| &fact.value).map(relation));
    text.extend(contract.variadic.as_ref().map(|fact| match &fact.value {
        Variadic::Requests { code, requests } => {
            let requests: Vec<_> = requests.iter().map(|(code, extras)| format!("{} {extras:?}", code.name)).collect();
            format!("; requests by {code}: {}", requests.join(", "))
        }
        other => format!("; {other:?}"),
    }));
    text.extend(contract.exclude.as_ref().map(|fact| format!("; excluded: {}", fact.value)));
    text
}
