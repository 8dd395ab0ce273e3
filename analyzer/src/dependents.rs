//! What in a module cannot be linked without some symbols.

use crate::bitcode::{self, Error};
use crate::value::Value;
use inkwell::context::Context;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

/// The functions and variables that mention one of `symbols`, at any remove, each with the symbol that it leads to.
///
/// Nothing else can reach those symbols, even through a pointer. `None` if the library as a whole needs one: it is used
/// when the library is loaded or unloaded, or by code that only the code generator adds.
pub fn dependents(bitcode: &Path, symbols: &[String]) -> Result<Option<BTreeMap<String, String>>, Error> {
    let context = Context::create();
    let module = bitcode::parse(&context, bitcode)?;
    let (mut found, mut seen) = (BTreeMap::new(), HashSet::new());
    for symbol in symbols {
        let function = module.get_function(symbol).map(|function| Value::of(&module, function));
        let Some(root) = function.or_else(|| module.get_global(symbol).map(|global| Value::of(&module, global))) else {
            return Ok(None);
        };
        let mut pending = vec![root];
        while let Some(value) = pending.pop() {
            for user in value.users().map(|user| user.function().unwrap_or(user)).filter(|&user| seen.insert(user)) {
                match user.name().as_str() {
                    "llvm.global_ctors" | "llvm.global_dtors" => return Ok(None),
                    "" => {}
                    name => _ = found.insert(name.to_owned(), symbol.clone()),
                }
                pending.push(user);
            }
        }
    }
    Ok(Some(found))
}
