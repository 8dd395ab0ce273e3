//! Sets aside a library's own `malloc` and `operator new`, and sees whether it expects them to fail.
//!
//! A definition of one of these takes the place of AddressSanitizer's in the whole process, and then no block has guards.
//! So the definition gets a private name, and its callers get a declaration, which the sanitizer's runtime satisfies. The
//! analyses and the compiled library both see the module that way. An allocator that has only other names stays.

use crate::symbol::{SET_ASIDE, demangle};
use crate::value::{Opcode, Value};
use inkwell::GlobalVisibility;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::llvm_sys::comdat::LLVMSetComdat;
use inkwell::llvm_sys::core::{LLVMAliasSetAliasee, LLVMReplaceAllUsesWith};
use inkwell::module::{Linkage, Module};
use inkwell::values::{AsValueRef, FunctionValue, GlobalValue};

/// These share one heap, so they go together. Without `malloc` or `free`, the rest are only wrappers of the system's.
const C_FAMILY: [&str; 12] = [
    "malloc",
    "free",
    "calloc",
    "realloc",
    "reallocarray",
    "cfree",
    "memalign",
    "aligned_alloc",
    "posix_memalign",
    "valloc",
    "pvalloc",
    "malloc_usable_size",
];

/// Sends every use of the allocator that `module` defines to the system's.
pub fn set_aside(module: &Module<'_>) {
    let aliases: Vec<_> = Value::aliases(module).filter_map(|alias| Some((alias, alias.operand(0)?))).collect();
    let functions = module.get_functions().map(|function| Value::of(module, function));
    let mut own: Vec<_> = functions
        .chain(aliases.iter().map(|&(alias, _)| alias))
        .filter(|value| value.unaliased().is_defined())
        .filter(|value| C_FAMILY.contains(&value.name().as_str()) || is_replaceable_operator(&value.name()))
        // SAFETY: the first is a function or an alias, and the second is a function.
        .map(|value| unsafe { (GlobalValue::new(value.raw()), FunctionValue::new(value.unaliased().raw())) })
        .filter(|(global, _)| !matches!(global.get_linkage(), Linkage::Internal | Linkage::Private))
        .filter_map(|(global, body)| Some((Value::of(module, global).name(), global, body?)))
        .collect();
    if !own.iter().any(|(name, ..)| name == "malloc" || name == "free") {
        own.retain(|(name, ..)| is_replaceable_operator(name));
    }
    for (name, global, body) in own {
        global.set_name(&format!("{SET_ASIDE}{name}"));
        global.set_visibility(GlobalVisibility::Default);
        global.set_linkage(Linkage::Internal);
        let declaration = module.add_function(&name, body.get_type(), None);
        // SAFETY: both are pointers in one module, and `body` is a function. An alias may not point at a declaration, so
        // each gets back the target that it had.
        unsafe {
            LLVMSetComdat(body.as_value_ref(), std::ptr::null_mut());
            LLVMReplaceAllUsesWith(global.as_value_ref(), declaration.as_value_ref());
            for (alias, target) in aliases.iter().filter(|(_, target)| target.raw() == global.as_value_ref()) {
                LLVMAliasSetAliasee(alias.raw(), target.raw());
            }
        }
        forward(body, declaration);
    }
}

/// Makes `body` only call `target`, for those who know it by another name. Its old blocks become unreachable.
fn forward<'c>(body: FunctionValue<'c>, target: FunctionValue<'c>) {
    let Some(entry) = body.get_first_basic_block() else { return };
    let context = body.get_type().get_context();
    let builder = context.create_builder();
    builder.position_at_end(context.prepend_basic_block(entry, ""));
    let arguments: Vec<_> = body.get_param_iter().map(Into::into).collect();
    let call = builder.build_call(target, &arguments, "").expect("the builder has a position");
    let result = call.try_as_basic_value().basic();
    builder.build_return(result.as_ref().map(|value| value as _)).expect("the builder has a position");
    body.remove_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id("memory"));
}

/// The names of the definitions that [`set_aside`] found, as source code has them.
pub(crate) fn replaced(module: &Module<'_>) -> Vec<String> {
    let values = module.get_functions().map(|function| Value::of(module, function)).chain(Value::aliases(module));
    let mut names: Vec<_> = values.filter_map(|value| value.name().strip_prefix(SET_ASIDE).map(demangle)).collect();
    names.iter_mut().for_each(|name| name.truncate(name.find('(').unwrap_or(name.len())));
    names.sort();
    names.dedup();
    names
}

/// Whether the module allocates with `malloc` and its kin, and tests the result at least three times as often as it goes
/// straight through it. A result that is only stored or returned counts for neither.
pub(crate) fn is_checked(module: &Module<'_>) -> bool {
    let allocators = ["malloc", "calloc", "realloc"].into_iter().filter_map(|name| module.get_function(name));
    let uses: Vec<_> = allocators.flat_map(|function| Value::of(module, function).users()).collect();
    let (mut tested, mut blind) = (0, 0);
    for &call in uses.iter().filter(|user| user.is_call()) {
        let goes_through = |user: Value| match user.opcode() {
            Some(Opcode::LLVMLoad | Opcode::LLVMGetElementPtr) => true,
            Some(Opcode::LLVMStore) => user.operand(1) == Some(call),
            _ => user.is_call() && user.callee().is_some_and(|callee| callee.name().starts_with("llvm.mem")),
        };
        if call.users().any(|user| user.opcode() == Some(Opcode::LLVMICmp)) {
            tested += 1;
        } else if call.users().any(goes_through) {
            blind += 1;
        }
    }
    !uses.is_empty() && tested >= 3 * blind
}

/// Whether this is one of the forms of the global `operator new` or `operator delete` that the C++ runtime defines.
fn is_replaceable_operator(symbol: &str) -> bool {
    let starts = ["_Znwm", "_Znam", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"];
    let ends = ["", "St11align_val_t", "RKSt9nothrow_t", "St11align_val_tRKSt9nothrow_t"];
    starts.iter().filter_map(|start| symbol.strip_prefix(start)).any(|rest| ends.contains(&rest))
}
