//! One pass over each function's instructions: what it dereferences, calls and takes the address of.

use crate::value::{Opcode, Value};
use inkwell::module::Module;
use std::collections::{BTreeSet, HashMap, HashSet};

/// Library functions that read or write memory through their arguments, by the start of their names.
const MEMORY_FUNCTIONS: &[&str] = &[
    "mem",
    "str",
    "stp",
    "wmem",
    "wcs",
    "bcmp",
    "bcopy",
    "bzero",
    "sprintf",
    "snprintf",
    "vsprintf",
    "vsnprintf",
    "sscanf",
    "fread",
    "fgets",
    "read",
    "pread",
    "recv",
    "realloc",
];

/// What one function does. Functions are indices into the list given to [`scan`].
#[derive(Debug, Default)]
pub(crate) struct Caller {
    pub dereferences: u64,
    pub memory_calls: u64,
    /// One for each call by name, so a callee may come twice.
    pub calls: Vec<u32>,
    /// For each indirect call, an index into [`CallGraph::targets`].
    pub indirect_calls: Vec<u32>,
    pub references: Vec<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct CallGraph {
    pub nodes: Vec<Caller>,
    /// Sets of address-taken functions that share a type.
    pub targets: Vec<Vec<u32>>,
}

pub(crate) fn scan<'m>(module: &'m Module<'_>, functions: &[Value<'m>]) -> CallGraph {
    let mut constants = Constants { index: functions.iter().copied().zip(0..).collect(), mentions: HashMap::new() };
    let mut signatures = HashMap::new();
    let mut graph = CallGraph::default();

    for &function in functions {
        let mut node = Caller::default();
        let mut mentioned = Vec::new();
        for instruction in function.instructions() {
            let Some(callee) = instruction.callee() else {
                node.dereferences += u64::from(accessed_address(instruction).is_some_and(may_be_invalid));
                mentioned.extend(instruction.operands().filter(holds_addresses));
                continue;
            };
            mentioned.extend(instruction.arguments().filter(holds_addresses));
            if let Some(&index) = constants.index.get(&callee) {
                node.calls.push(index);
            } else if callee.is_function() {
                node.memory_calls += u64::from(is_memory_call(instruction, &callee.name()));
            } else if !callee.is_inline_asm() {
                let next = signatures.len() as u32;
                node.indirect_calls.push(*signatures.entry(instruction.signature()).or_insert(next));
            }
        }
        node.references = constants.functions_in(mentioned).into_iter().collect();
        graph.nodes.push(node);
    }

    let variables = module.get_globals().map(|global| Value::of(module, global));
    let mut taken = constants.functions_in(variables.filter(|global| !global.name().starts_with("llvm.")).collect());
    taken.extend(graph.nodes.iter().flat_map(|node| &node.references));
    graph.targets = vec![Vec::new(); signatures.len()];
    for function in taken {
        if let Some(&set) = signatures.get(&functions[function as usize].signature()) {
            graph.targets[set as usize].push(function);
        }
    }
    graph
}

fn accessed_address(instruction: Value<'_>) -> Option<Value<'_>> {
    match instruction.opcode()? {
        Opcode::LLVMLoad | Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg => instruction.operand(0),
        Opcode::LLVMStore => instruction.operand(1),
        _ => None,
    }
}

/// A fixed place in a local or global variable is plain stack traffic or a named value, and cannot be out of bounds.
fn may_be_invalid(address: Value<'_>) -> bool {
    let mut base = address;
    while base.opcode() == Some(Opcode::LLVMGetElementPtr) {
        match base.operand(0) {
            Some(inner) if inner != address && base.operands().skip(1).all(Value::is_constant) => base = inner,
            _ => return true,
        }
    }
    !base.is_variable() && base.opcode() != Some(Opcode::LLVMAlloca)
}

fn is_memory_call(call: Value<'_>, name: &str) -> bool {
    if let Some(intrinsic) = name.strip_prefix("llvm.") {
        // The compiler also uses these to initialize and copy local variables.
        let fixed = |argument: Value<'_>| {
            if argument.is_pointer() { !may_be_invalid(argument) } else { argument.is_constant() }
        };
        return intrinsic.starts_with("mem") && !call.arguments().all(fixed);
    }
    // Fortified and versioned forms: `__memcpy_chk`, `__isoc99_sscanf`.
    let name = name.trim_start_matches('_').trim_start_matches("isoc99_").trim_start_matches("isoc23_");
    call.arguments().any(Value::is_pointer) && MEMORY_FUNCTIONS.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether a value is a constant that is, or may lead to, the address of a function.
fn holds_addresses(value: &Value<'_>) -> bool {
    value.is_constant() && (value.is_function() || value.operand(0).is_some())
}

/// Finds functions in constants, remembering each table so that it is walked once.
struct Constants<'m> {
    index: HashMap<Value<'m>, u32>,
    /// The functions and variables that a variable's initializer names.
    mentions: HashMap<Value<'m>, Vec<Value<'m>>>,
}

impl<'m> Constants<'m> {
    fn functions_in(&mut self, mut pending: Vec<Value<'m>>) -> BTreeSet<u32> {
        let mut found = BTreeSet::new();
        let mut seen = HashSet::new();
        while let Some(value) = pending.pop() {
            if !seen.insert(value) {
                continue;
            }
            if value.is_function() {
                found.extend(self.index.get(&value));
            } else if value.is_variable() {
                pending.extend(self.mentions.entry(value).or_insert_with(|| globals_in(value)).iter());
            } else if !is_label(value) {
                pending.extend(value.operands().filter(holds_addresses));
            }
        }
        found
    }
}

/// A `blockaddress` names its function without letting anything call it.
fn is_label(value: Value<'_>) -> bool {
    value.operands().any(|operand| !operand.is_constant())
}

fn globals_in(variable: Value<'_>) -> Vec<Value<'_>> {
    let mut found = HashSet::new();
    let mut pending: Vec<_> = variable.operands().collect();
    while let Some(value) = pending.pop() {
        if value.is_function() {
            found.insert(value);
        } else if value.is_variable() {
            // Strings are by far the most common, and lead nowhere.
            found.extend(value.operand(0).filter(holds_addresses).map(|_| value));
        } else if !is_label(value) {
            pending.extend(value.operands().filter(holds_addresses));
        }
    }
    found.into_iter().collect()
}
